// A few linear operations and inner products of spinors, in one pass over memory.
// src/dirac/fused/gpu.rs defines the constants, and PROGRAM as a list of the statements below.
struct Arguments {
  Accumulators totals;
  u64 sites, columns;
  u64 fields[SLOTS][12];
  Word<Real> factors[FACTORS][12][2];
};

// z = a x + y, where z may be x or y.
INLINE void axpy(Real* z, const Word<Real>* a, const Real* x, const Real* y) {
  const Real re = a[0].v, im = a[1].v;
  UNROLL for (int i = 0; i < 24; i += 2) {
    const Real x0 = x[i], x1 = x[i + 1];
    z[i] = fma(-im, x1, fma(re, x0, y[i])), z[i + 1] = fma(im, x0, fma(re, x1, y[i + 1]));
  }
}

// The real or the imaginary part of one site's x^dagger y, as two chains that meet at the end.
template <int PART> INLINE Real dot(const Real* x, const Real* y) {
  Real first = 0, second = 0;
  UNROLL for (int i = 0; i < 24; i += 2) first = fma(x[i], y[i + PART], first), second = fma(x[i + 1], y[i + 1 - PART], second);
  return PART ? first - second : first + second;
}

#define LOAD(slot, precision, hint) Site<precision, 24>(a.fields[slot][column], site).load<hint>(v[slot]);
#define STORE(slot, precision) Site<precision, 24>(a.fields[slot][column], site).store<STREAMED>(v[slot]);
#define AXPY(z, factor, x, y) axpy(v[z], a.factors[factor][column], v[x], v[y]);
#define SCALE(z, factor, x) UNROLL for (int i = 0; i < 24; i++) v[z][i] = a.factors[factor][column][0].v * v[x][i];
#define DOT(sum, part, x, y) terms[sum] = dot<part>(v[x], v[y]);

KERNEL __launch_bounds__(128) fused(const __grid_constant__ Arguments a) {
  // Columns run fastest, so that a field which they share is read from memory once.
  const unsigned columns = a.columns, column = blockIdx.x % columns;
  const unsigned site = blockIdx.x / columns * 128 + threadIdx.x;
  if (site >= a.sites) return;
  Real v[SLOTS][24], terms[SUMS + 1];
  PROGRAM
  UNROLL for (int sum = 0; sum < SUMS; sum++) add_exact(a.totals, column * SUMS + sum, terms[sum]);
}
