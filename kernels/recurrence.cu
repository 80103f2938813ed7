// The body of a team that rounds one column's sums, clears their accumulators, and runs `routine`.
// src/runtime/vector/fused/recurrence.rs defines the constants: the terms fill COUNTED limbs from FIRST on.
struct Parameters {
  u64 tables[4];  // The length and the address of the rows, and of the reports.
  Accumulators totals;
};

// The limbs, and the three counts of what is not finite.
constexpr unsigned GATHERED = COUNTED + 3;

INLINE double power_of_two(int n) { return __longlong_as_double((i64)(n + 1023) << 52); }

// The nearest double, as ExactSum::value gives it. Digits of either sign need only one pass of carries.
INLINE double rounded_sum(i64* words) {
  const i64* odd = words + COUNTED;
  const double infinity = power_of_two(1024);
  if (odd[0] || odd[1] || odd[2]) return (odd[0] || odd[1] ? infinity : 0) - (odd[0] || odd[2] ? infinity : 0);
  i64 carry = 0;
  int top = 3;
  _Pragma("unroll 16") for (int limb = 0; limb < COUNTED; limb++) {
    const i64 word = words[limb] + carry;
    carry = (word + (1 << (DIGIT_BITS - 1))) >> DIGIT_BITS;
    words[limb] = word - carry * (1 << DIGIT_BITS);
    if (words[limb] && limb > top) top = limb;
  }
  // Four digits hold at least 77 bits; the sign of whatever lies below them only breaks ties.
  int below = 0;
  _Pragma("unroll 16") for (int limb = 0; limb < COUNTED; limb++) if (limb < top - 3 && words[limb]) below = words[limb] > 0 ? 1 : -1;
  const i64 upper = words[top] * (1 << DIGIT_BITS) + words[top - 1], lower = words[top - 2] * (1 << DIGIT_BITS) + words[top - 3];
  const int exponent = (FIRST + top - 3) * DIGIT_BITS - 1074;
  const double digits = fma((double)upper, power_of_two(2 * DIGIT_BITS), (double)lower + 0.25 * below);
  return digits * power_of_two(exponent / 2) * power_of_two(exponent - exponent / 2);
}

INLINE void body(const Team& team) {
  const Parameters& a = *(const Parameters*)team.parameters;
  for (unsigned i = team.member; i < SUMS * GATHERED; i += team.size) {
    const unsigned k = i % GATHERED, word = k < COUNTED ? FIRST + k : LIMBS + k - COUNTED;
    u64* const first = as_global(a.totals.words) + (team.rank * MAX_SUMS + i / GATHERED) * SLOT_WORDS + word;
    u64 parts[COPIES], total = 0;
    UNROLL for (unsigned copy = 0; copy < COPIES; copy++) parts[copy] = first[copy * a.totals.slots * SLOT_WORDS];
    UNROLL for (unsigned copy = 0; copy < COPIES; copy++) {
      total += parts[copy];
      if (parts[copy]) first[copy * a.totals.slots * SLOT_WORDS] = 0;
    }
    team.shared[i] = total;
  }
  team.barrier();
  double* const sums = as_global((double*)a.tables[1]) + team.rank * ROW + FIRST_SUM;
  for (unsigned sum = team.member; sum < SUMS; sum += team.size) sums[sum] = rounded_sum((i64*)team.shared + sum * GATHERED);
  team.barrier();
  if (team.member == 0) routine(a.tables, team.rank);
}
