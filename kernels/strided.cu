// Copies or fills by index: a thread for each element, in the order of the destination's memory.
struct Loop {
  u64 extent, to, from;
  // For n below 2^31, n / extent is (high word of n * multiplier, plus n) >> shift.
  unsigned multiplier, shift;
};

struct Arguments {
  double* to;
  const double* from;  // Null for a fill.
  double value;
  u64 count, depth, wide;
  Loop loops[8];  // The innermost first.
};

KERNEL strided(const __grid_constant__ Arguments a) {
  u64 rest = thread_index(), to = 0, from = 0;
  if (rest >= a.count) return;
  UNROLL for (int d = 0; d < 8; d++) {
    if (d == a.depth) break;
    const Loop& loop = a.loops[d];
    const unsigned low = rest;
    const u64 outer = a.wide ? rest / loop.extent : (__umulhi(low, loop.multiplier) + low) >> loop.shift;
    const u64 index = rest - outer * loop.extent;
    to += index * loop.to, from += index * loop.from, rest = outer;
  }
  a.to[to] = a.from ? a.from[from] : a.value;
}
