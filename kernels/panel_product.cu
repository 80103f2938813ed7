// Small matrices times the columns of a panel. src/solver/multigrid/panel/product defines ROWS,
// DEPTH, TERMS, TILES and SPLIT, and the arguments.
//
// A warp computes TILES x 8 rows of twelve columns. Its lane 4g + t holds row g of each tile, and
// columns t, t + 4 and t + 8. With a SPLIT above 1, the warps of a block share the terms, so that a
// small lattice too has enough loads in flight.
struct Arguments {
  Complex* out;
  const Complex *input, *halo, *added;
  const HalfPair* matrices;
  const unsigned* sources;
  u64 items, own, columns, first_term, end_term;
  float factor, added_factor;
};

constexpr unsigned GROUPS = ROWS / (8 * TILES), STEPS = DEPTH / 8;

// The products re re, re im, im re and im im of matrix and column.
typedef float Sums[TILES][3][4];

#if __CUDA_ARCH__ >= 800
// The tensor cores take the real parts of a tile as eight rows and the imaginary parts as eight more.
// Their 11 bits hold a matrix exactly, and a column as the sum of two numbers.
INLINE void multiply_tiles(Sums sums, const HalfPair* tiles, const Complex* input, unsigned lane, unsigned first, unsigned last) {
  unsigned b[3][2][2];
  UNROLL for (int n = 0; n < 3; n++) {
    const Pair pair = *(const Pair*)(input + min(first + 4 * n + lane / 8, last) * DEPTH + lane % 4 * 2);
    UNROLL for (int k = 0; k < 2; k++) {
      const float x = lane & 4 ? pair.v[k].im : pair.v[k].re;
      b[n][0][k] = __float_as_int(x) & 0xffffe000;
      b[n][1][k] = __float_as_int(x - __int_as_float(b[n][0][k]));
    }
  }
  UNROLL for (int i = 0; i < TILES; i++) {
    const uint2 words = __ldcs((const uint2*)tiles + 32 * i + lane);
    const Complex a0 = from_halves(words.x), a1 = from_halves(words.y);
    UNROLL for (int part = 0; part < 2; part++) UNROLL for (int n = 0; n < 3; n++) {
      float* c = sums[i][n];
      asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
          : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
          : "r"(__float_as_int(a0.re)), "r"(__float_as_int(a0.im)), "r"(__float_as_int(a1.re)), "r"(__float_as_int(a1.im)),
            "r"(b[n][part][0]), "r"(b[n][part][1]));
    }
  }
}
#else
INLINE void multiply_tiles(Sums sums, const HalfPair* tiles, const Complex* input, unsigned lane, unsigned first, unsigned last) {
  UNROLL for (int q = 0; q < 4; q++) UNROLL for (int n = 0; n < 3; n++) {
    const unsigned column = first + 4 * n + lane % 4;
    const Pair pair = ((const Pair*)(input + (column < last ? column : last) * DEPTH))[q];
    UNROLL for (int i = 0; i < TILES; i++) UNROLL for (int k = 0; k < 2; k++) {
      const HalfPair words = tiles[32 * i + lane / 4 * 4 + q];
      const Complex a = from_halves(words.v[k]), b = pair.v[k];
      float* c = sums[i][n];
      c[0] = fma(a.re, b.re, c[0]), c[1] = fma(a.re, b.im, c[1]), c[2] = fma(a.im, b.re, c[2]), c[3] = fma(a.im, b.im, c[3]);
    }
  }
}
#endif

// Adds up the sums of a block's warps in their order, and says whether this warp has the total.
INLINE bool meet(Complex (*own)[3], unsigned lane, unsigned share) {
#ifdef EMULATED
  static thread_local Complex shared[SPLIT][TILES][3][32];
#else
  __shared__ Complex shared[SPLIT][TILES][3][32];
#endif
  UNROLL for (int i = 0; i < TILES; i++) UNROLL for (int n = 0; n < 3; n++) shared[share][i][n][lane] = own[i][n];
#ifndef EMULATED
  __syncthreads();  // Of threads that run one after another, the last warp needs none.
#endif
  if (share != SPLIT - 1) return false;
  UNROLL for (int other = 0; other < SPLIT - 1; other++) UNROLL for (int i = 0; i < TILES; i++) UNROLL for (int n = 0; n < 3; n++)
    own[i][n].re += shared[other][i][n][lane].re, own[i][n].im += shared[other][i][n][lane].im;
  return true;
}

KERNEL __launch_bounds__(128) panel_product(const __grid_constant__ Arguments a) {
  const unsigned warp = thread_index() / 32 / SPLIT, share = threadIdx.x / 32 % SPLIT, lane = threadIdx.x % 32;
  const unsigned columns = a.columns, sheets = (columns + 11) / 12;
  const unsigned first = warp % sheets * 12, group = warp / sheets % GROUPS, item = warp / sheets / GROUPS;
  if (item >= a.items) return;

  Sums sums = {};
  _Pragma("unroll 1") for (unsigned term = a.first_term + share; term < a.end_term; term += SPLIT) {
    const u64 source = a.sources ? a.sources[item * TERMS + term] : item / TERMS * TERMS + term;
    const Complex* input = as_global(source < a.own ? a.input + source * columns * DEPTH : a.halo + (source - a.own) * columns * DEPTH);
    const HalfPair* tiles = as_global(a.matrices + (((u64)item * GROUPS + group) * TERMS + term) * STEPS * TILES * 32);
    _Pragma("unroll 4") for (unsigned step = 0; step < STEPS; step++)
      multiply_tiles(sums, tiles + step * TILES * 32, input + 8 * step, lane, first, columns - 1);
  }
  Complex total[TILES][3];
  UNROLL for (int i = 0; i < TILES; i++) UNROLL for (int n = 0; n < 3; n++)
    total[i][n] = {sums[i][n][0] - sums[i][n][3], sums[i][n][1] + sums[i][n][2]};
  if constexpr (SPLIT > 1) if (!meet(total, lane, share)) return;

  UNROLL for (int n = 0; n < 3; n++) {
    const unsigned column = first + 4 * n + lane % 4;
    if (column >= columns) break;
    const u64 start = ((u64)item * columns + column) * ROWS + group * 8 * TILES + lane / 4;
    Complex added[TILES] = {};
    if (a.added) UNROLL for (int i = 0; i < TILES; i++) added[i] = as_global(a.added)[start + 8 * i];
    UNROLL for (int i = 0; i < TILES; i++)
      as_global(a.out)[start + 8 * i] = {fma(a.added_factor, added[i].re, a.factor * total[i][n].re),
                                         fma(a.added_factor, added[i].im, a.factor * total[i][n].im)};
  }
}
