// Adds up the copies of a reduction's accumulators, into memory that the host reads.
struct Arguments {
  Accumulators from;
  u64* to;
};

KERNEL fold(const __grid_constant__ Arguments a) {
  const u64 word = thread_index(), words = (u64)a.from.slots * SLOT_WORDS;
  if (word >= words) return;
  const bool is_maximum = word % SLOT_WORDS == MAXIMUM;
  u64 total = 0;
  _Pragma("unroll 16") for (unsigned copy = 0; copy < a.from.copies; copy++) {
    const u64 part = a.from.words[copy * words + word];
    total = !is_maximum ? total + part : part > total ? part : total;
  }
  a.to[word] = total;
}
