// The body of the scratch test's teams. Between two barriers, a word that one member writes is
// touched by no other.
INLINE void body(const Team& team) {
  const u64 iterations = team.parameters[0], mark = team.parameters[1] + team.rank * team.size;
  volatile u64* const entries = team.scratch;
  const u64 words = team.scratch_words;
  u64* const counts = team.buffers[0];

  for (u64 i = team.member; i < words; i += team.size) entries[i] = 0;
  team.shared[team.member] = mark + team.member;
  team.barrier();

  for (u64 n = 0; n < iterations; n++)
    for (u64 i = team.member; i < words; i += team.size) entries[i] = entries[i] + 1;
  team.barrier();

  // Each member checks what another has written.
  const unsigned other = (team.member + 1) % team.size;
  u64 checked = 0, wrong = 0;
  for (u64 i = other; i < words; i += team.size) checked++, wrong += entries[i] != iterations;
  atomicAdd(counts + 0, checked);
  atomicAdd(counts + 1, wrong);
  atomicAdd(counts + 2, (u64)(team.shared[other] != mark + other));
}
