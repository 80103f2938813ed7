// The baseline of the fill test: a thread for each double, and no view in between.
struct Arguments {
  double* to;
  u64 count;
  double value;
};

KERNEL raw_store(const __grid_constant__ Arguments a) {
  if (thread_index() < a.count) a.to[thread_index()] = a.value;
}
