// Projects the spinors on the faces of the box into the halos of the neighbouring ranks.
// A block has 128 sites of one face and one column.
struct Arguments {
  u64 in[12], halo[8];
  u64 parity;
};

constexpr unsigned blocks_before(int d) {
  return d == 0 ? 0 : blocks_before(d - 1) + (has_halo((d - 1) / 2) ? face_room((d - 1) / 2) / 128 : 0);
}

// Packs what the neighbour's hop D reads, if this block is on that face.
template <int D> INLINE void pack(const Arguments& a, unsigned block, unsigned column) {
  constexpr int MU = D / 2;
  constexpr unsigned FIRST = blocks_before(D);
  if constexpr (has_halo(MU)) {
    const unsigned face = (block - FIRST) * 128 + threadIdx.x;
    if (block < FIRST || face >= SITES / extent(MU)) return;
    Position x;
    unsigned rest = 2 * face;
    UNROLL for (int nu = 0; nu < 4; nu++) if (nu != MU) x.x[nu] = rest % extent(nu), rest /= extent(nu);
    x.x[MU] = D % 2 ? extent(MU) - 1 : 0;
    x.x[MU == 0] += (x.x[0] + x.x[1] + x.x[2] + x.x[3] + a.parity) % 2;
    project_into<D ^ DAGGER>(HaloSite(a.halo[D], column * face_room(MU) + face), SpinorSite(a.in[column], x.index()));
  }
}

KERNEL __launch_bounds__(128) hop_pack(const __grid_constant__ Arguments a) {
  constexpr unsigned BLOCKS = blocks_before(8);
  const unsigned block = blockIdx.x % BLOCKS, column = blockIdx.x / BLOCKS;
  pack<0>(a, block, column), pack<1>(a, block, column), pack<2>(a, block, column), pack<3>(a, block, column);
  pack<4>(a, block, column), pack<5>(a, block, column), pack<6>(a, block, column), pack<7>(a, block, column);
}
