// Rounds the items of a panel, or their adjoints, to the tiles that panel_product.cu reads.
struct Arguments {
  HalfPair* matrices;
  const Complex* from;
  u64 items, first_term, terms, adjoint;
};

KERNEL panel_pack(const __grid_constant__ Arguments a) {
  constexpr unsigned GROUPS = ROWS / (8 * TILES), STEPS = DEPTH / 8;
  const unsigned warp = thread_index() / 32, lane = threadIdx.x % 32, steps = a.terms * STEPS;
  const unsigned tile = warp % TILES, step = warp / TILES % steps, groups = warp / TILES / steps;
  const u64 item = groups / GROUPS;
  if (item >= a.items) return;
  const unsigned row = (groups % GROUPS * TILES + tile) * 8 + lane / 4;
  const Complex* from = a.from + item * ROWS * 8 * steps;
  HalfPair words;
  UNROLL for (int i = 0; i < 2; i++) {
    const unsigned k = 8 * step + lane % 4 * 2 + i;
    words.v[i] = to_halves(a.adjoint ? conjugate(from[row * 8 * steps + k]) : from[k * ROWS + row]);
  }
  a.matrices[((((u64)groups * TERMS + a.first_term) * STEPS + step) * TILES + tile) * 32 + lane] = words;
}
