// Linear combinations and inner products of panels whose columns have PAIRS pairs of rows.
// src/solver/multigrid/panel/sums.rs defines that, MOST, and the arguments.
struct Combination {
  Pair* out;
  u64 items, columns, terms, keeps;
  const Pair* x[MOST];
  Complex factors[MOST][12];
};

struct Products {
  Accumulators totals;
  u64 items, columns, count;
  const Pair* x[MOST][2];
};

KERNEL panel_combine(const __grid_constant__ Combination a) {
  const u64 index = thread_index();
  const unsigned line = index / PAIRS, item = line / (unsigned)a.columns, column = line % (unsigned)a.columns;
  if (item >= a.items) return;
  Pair sum = {};
  if (a.keeps) sum = a.out[index];
  _Pragma("unroll 4") for (unsigned term = 0; term < a.terms; term++) {
    const Pair x = as_global(a.x[term])[index];
    UNROLL for (int i = 0; i < 2; i++) sum.v[i] = axpy(a.factors[term][column], x.v[i], sum.v[i]);
  }
  a.out[index] = sum;
}

// A block has one product of one column, so that its warps add to one slot.
KERNEL __launch_bounds__(128) panel_dots(const __grid_constant__ Products a) {
  const unsigned slots = a.count * a.columns, slot = blockIdx.x % slots;
  const unsigned product = slot / (unsigned)a.columns, column = slot % (unsigned)a.columns;
  const u64 item = blockIdx.x / slots * 128 + threadIdx.x;
  Complex sum = {};
  if (item < a.items) {
    const u64 start = (item * a.columns + column) * PAIRS;
    const Pair *x = as_global(a.x[product][0] + start), *y = as_global(a.x[product][1] + start);
    UNROLL for (int k = 0; k < PAIRS; k++) {
      const Pair left = x[k], right = y[k];
      UNROLL for (int i = 0; i < 2; i++) sum = axpy(conjugate(left.v[i]), right.v[i], sum);
    }
  }
  add_exact(a.totals, 2 * slot, sum.re), add_exact(a.totals, 2 * slot + 1, sum.im);
}
