// A pass over memory that does nothing but the steps of pass.cuh.
struct Arguments {
  pass::Arguments pass;
  u64 sites, columns;
};

KERNEL __launch_bounds__(128) fused(const __grid_constant__ Arguments a) {
  // Columns run fastest, so that a field which they share is read from memory once.
  const unsigned columns = a.columns, column = blockIdx.x % columns;
  const unsigned site = blockIdx.x / columns * 128 + threadIdx.x;
  pass::Terms terms;
  if (site < a.sites) pass::run(a.pass, column, site, nullptr, nullptr, terms);
  pass::add(a.pass, column, terms);
}
