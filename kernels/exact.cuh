// Exact sums and maxima, in the words of src/math/exact.rs. Threads meet only in integer atomics,
// so no launch shape and no order of arrival can change a result.
constexpr int DIGIT_BITS = 26, LIMBS = 84, MAXIMUM = LIMBS + 3, SLOT_WORDS = LIMBS + 4;

// Zeroed slots in device memory. Blocks spread over several copies, which `fold` adds up.
struct Accumulators {
  u64* words;
  unsigned slots, copies;

  __forceinline__ u64* slot(unsigned index) const {
    return words + ((u64)(blockIdx.x % copies) * slots + index) * SLOT_WORDS;
  }
};

// A finite double as three signed digits, the lowest of which belongs to `limb`.
struct Digits {
  int limb, low, middle, high;

  __forceinline__ explicit Digits(double x) {
    const u64 bits = __double_as_longlong(x);
    const unsigned exponent = (unsigned)(bits >> 52) & 0x7ff, mask = (1u << DIGIT_BITS) - 1;
    const u64 mantissa = (bits & ((1ull << 52) - 1)) | (u64)(exponent != 0) << 52;
    const unsigned position = exponent ? exponent - 1 : 0, shift = position % DIGIT_BITS;
    const u64 upper = mantissa >> (DIGIT_BITS - shift);
    const int sign = (i64)bits < 0 ? -1 : 1;
    limb = position / DIGIT_BITS;
    low = sign * (int)(((unsigned)mantissa << shift) & mask);
    middle = sign * (int)((unsigned)upper & mask);
    high = sign * (int)(upper >> DIGIT_BITS);
  }
};

INLINE bool is_finite(double x) { return ((u64)__double_as_longlong(x) >> 52 & 0x7ff) != 0x7ff; }

static __noinline__ void add_alone(u64* slot, double x) {
  if (!is_finite(x)) {
    atomicAdd(slot + LIMBS + (x != x ? 0 : x > 0 ? 1 : 2), 1ull);
  } else if (x != 0) {
    const Digits digits(x);
    atomicAdd(slot + digits.limb, (u64)(i64)digits.low);
    atomicAdd(slot + digits.limb + 1, (u64)(i64)digits.middle);
    atomicAdd(slot + digits.limb + 2, (u64)(i64)digits.high);
  }
}

#ifndef EMULATED
constexpr unsigned WARP = 0xffffffffu;

#if __CUDA_ARCH__ >= 800
INLINE int warp_sum(int a) { return __reduce_add_sync(WARP, a); }
INLINE int warp_max(int a) { return __reduce_max_sync(WARP, a); }
#else
INLINE int warp_sum(int a) {
  UNROLL for (int step = 16; step; step /= 2) a += __shfl_xor_sync(WARP, a, step);
  return a;
}
INLINE int warp_max(int a) {
  UNROLL for (int step = 16; step; step /= 2) a = max(a, __shfl_xor_sync(WARP, a, step));
  return a;
}
#endif

// Whether a whole warp is here, with one slot, and every lane is `ready`.
INLINE bool warp_agrees(unsigned index, bool ready) {
  if (__activemask() != WARP) return false;
  const unsigned first = __shfl_sync(WARP, index, 0);
  return __all_sync(WARP, ready && index == first);
}
#endif

// A whole warp calls this.
INLINE bool any_in_warp(bool condition) {
#ifdef EMULATED
  return condition;
#else
  return __any_sync(WARP, condition);
#endif
}

// Adds one term. A warp first adds its digits limb by limb, and then needs a single atomic.
INLINE void add_exact(const Accumulators& to, unsigned index, double x) {
  u64* slot = to.slot(index);
#ifndef EMULATED
  if (warp_agrees(index, is_finite(x))) {
    const Digits digits(x);
    const int first = -warp_max(x != 0 ? -digits.limb : -LIMBS);
    const int last = warp_max(x != 0 ? digits.limb + 2 : 0);
    if (last - first < 32) {
      const int lane = threadIdx.x % 32;
      int mine = 0;
      _Pragma("unroll 1") for (int limb = first; limb <= last; limb++) {
        const int k = limb - digits.limb;
        const int sum = warp_sum(k == 0 ? digits.low : k == 1 ? digits.middle : k == 2 ? digits.high : 0);
        if (limb - first == lane) mine = sum;
      }
      if (mine != 0) atomicAdd(slot + first + lane, (u64)(i64)mine);
      return;
    }
  }
#endif
  add_alone(slot, x);
}

// Adds a term from every lane of a whole warp to each of N slots.
template <int N> INLINE void add_from_warp(const Accumulators& to, unsigned first, const double* terms) {
  UNROLL for (int sum = 0; sum < N; sum++) add_exact(to, first + sum, terms[sum]);
}

#ifndef EMULATED
// a + b, and whether nothing was lost.
INLINE double checked_sum(double a, double b, bool& is_exact) {
  const double sum = a + b;
  is_exact &= sum - a == b && sum - b == a;
  return sum;
}

// A float has two digits. Those of nearly all lanes lie in the three limbs below the largest's.
static __noinline__ void add_digits(u64* slot, float term) {
  const int lane = threadIdx.x % 32, bits = __float_as_int(term), exponent = bits >> 23 & 0xff;
  const int magnitude = bits & 0x7fffff | 1 << 23, mantissa = bits < 0 ? -magnitude : magnitude;
  // The last bit weighs 2^(exponent - 150), and that of limb 0 weighs 2^-1074.
  const int limb = (exponent + 924) / DIGIT_BITS, shift = (exponent + 924) % DIGIT_BITS, top = warp_max(limb);
  const bool is_taken = (unsigned)(exponent - 1) < 254 && limb >= top - 1;
  const int low = is_taken ? mantissa << shift & (1 << DIGIT_BITS) - 1 : 0;
  const int high = is_taken ? mantissa >> (DIGIT_BITS - shift) : 0;
  const int lowest = warp_sum(limb == top ? 0 : low), middle = warp_sum(limb == top ? low : high);
  const int highest = warp_sum(limb == top ? high : 0), mine = lane == 0 ? lowest : lane == 1 ? middle : highest;
  if (lane < 3 && mine != 0) atomicAdd(slot + top - 1 + lane, (u64)(i64)mine);
  if (!is_taken) add_alone(slot, term);
}
#endif

// A warp's floats mostly add up exactly in a double. At each step a lane hands half of its sums to
// its partner, until each has one sum, so that all N take little more than one would.
template <int N> INLINE void add_from_warp(const Accumulators& to, unsigned first, const float* terms) {
  if constexpr (N > 32) {
    add_from_warp<32>(to, first, terms), add_from_warp<N - 32>(to, first + 32, terms + 32);
  } else if constexpr (N > 0) {
    u64* const slots = as_global(to.slot(first));
#ifdef EMULATED
    UNROLL for (int sum = 0; sum < N; sum++) add_alone(slots + sum * SLOT_WORDS, terms[sum]);
#else
    constexpr int PADDED = N > 16 ? 32 : N > 8 ? 16 : N > 4 ? 8 : N > 2 ? 4 : N, LANES = 32 / PADDED;
    const int lane = threadIdx.x % 32;
    double sums[PADDED];
    bool is_exact = true;
    UNROLL for (int sum = 0; sum < PADDED; sum++) sums[sum] = sum < N ? terms[sum] : 0;
    UNROLL for (int step = 16; step; step /= 2) {
      const int half = PADDED * step / 32;
      const bool keeps_upper = lane & step;
      UNROLL for (int k = 0; k < (half ? half : 1); k++) {
        if (step == 16 && half) {  // Floats move in one piece.
          const float lower = terms[k], upper = k + half < N ? terms[k + half] : 0;
          sums[k] = checked_sum(keeps_upper ? upper : lower, __shfl_xor_sync(WARP, keeps_upper ? lower : upper, step), is_exact);
        } else {
          const double lower = sums[k], upper = sums[k + half];
          sums[k] = checked_sum(keeps_upper ? upper : lower, __shfl_xor_sync(WARP, keeps_upper ? lower : upper, step), is_exact);
        }
      }
    }
    if (__all_sync(WARP, is_exact)) {
      const Digits digits(sums[0]);
      for (int k = lane % LANES; k < 3; k += LANES) {
        const int digit = k == 0 ? digits.low : k == 1 ? digits.middle : digits.high;
        if (digit != 0) atomicAdd(slots + lane / LANES * SLOT_WORDS + digits.limb + k, (u64)(i64)digit);
      }
    } else {
      UNROLL for (int sum = 0; sum < N; sum++) add_digits(slots + sum * SLOT_WORDS, terms[sum]);
    }
#endif
  }
}

// Three error-free bins in registers, for a thread that adds many terms.
struct Bins {
  double bin[3] = {0, 0, 0};

  __forceinline__ void add(const Accumulators& to, unsigned index, double x) {
    double sum[3], rest = x;
    UNROLL for (int i = 0; i < 3; i++) {
      sum[i] = bin[i] + rest;
      const double taken = sum[i] - bin[i];
      rest = (bin[i] - (sum[i] - taken)) + (rest - taken);
    }
    if (rest != 0) {  // also after an overflow, an infinity or a NaN
      add_alone(to.slot(index), x);
    } else {
      UNROLL for (int i = 0; i < 3; i++) bin[i] = sum[i];
    }
  }

  __forceinline__ void drain(const Accumulators& to, unsigned index) {
    UNROLL for (int i = 0; i < 3; i++) add_exact(to, index, bin[i]);
  }
};

// Doubles as integers of the same order, with NaN above all and 0 below all.
INLINE u64 ordered(double x) {
  const u64 bits = __double_as_longlong(x);
  return x != x ? ~0ull : bits >> 63 ? ~bits : bits | 1ull << 63;
}

INLINE void raise_maximum(const Accumulators& to, unsigned index, u64 key) {
#ifndef EMULATED
  if (warp_agrees(index, true)) {
    UNROLL for (int step = 16; step; step /= 2) key = max(key, __shfl_xor_sync(WARP, key, step));
    if (threadIdx.x % 32 != 0) return;
  }
#endif
  atomicMax(to.slot(index) + MAXIMUM, key);
}

