// Fills contiguous doubles, two to a store. An unaligned first and an odd last are stored alone.
struct Arguments {
  double* to;
  u64 count;
  double value;
};

KERNEL fill(const __grid_constant__ Arguments a) {
  const u64 head = (u64)a.to / 8 % 2, pairs = (a.count - head) / 2, i = thread_index();
  if (i < pairs) as_global((Chunk<double, 2>*)(a.to + head))[i] = {{a.value, a.value}};
  if (i == 0 && head) a.to[0] = a.value;
  if (i == 0 && head + 2 * pairs < a.count) a.to[a.count - 1] = a.value;
}
