// The pieces of the Wilson and clover operators on one site. The source that includes this defines
// the precision P, the local extents LX to LT, the axes with halos as the bits of HALOS, and DAGGER.
//
// A hop d = 2 mu goes forward along mu, and d + 1 backward. Projector q = 2 mu is 1 - gamma_mu, and
// q + 1 is 1 + gamma_mu. The arithmetic is that of src/dirac/hop/cpu, operation for operation.
typedef Format<P>::Real Real;
typedef Site<P, 24> SpinorSite;
typedef Site<P == DOUBLE ? DOUBLE : SINGLE, P == HALF ? 8 : 12> HaloSite;

constexpr unsigned SITES = (unsigned)LX * LY * LZ * LT / 2;
constexpr unsigned extent(int mu) { return mu == 0 ? LX : mu == 1 ? LY : mu == 2 ? LZ : LT; }
constexpr bool has_halo(int mu) { return HALOS >> mu & 1; }

// The sites of one parity on a face, rounded up to whole blocks of threads.
constexpr unsigned face_room(int mu) { return (SITES / extent(mu) + 127) / 128 * 128; }

// The upper spin s of projector q is psi[s] + i^power psi[partner].
constexpr int partner(int q, int s) { return q < 4 ? 3 - s : 2 + s; }
constexpr int power(int q, int s) {
  const int of_gamma = q / 2 == 0 ? 1 : q / 2 == 1 ? 2 - 2 * s : q / 2 == 2 ? 1 + 2 * s : 0;
  return (of_gamma + (q % 2 ? 0 : 2)) % 4;
}

// Part `part` (0 real, 1 imaginary) of i^k z is `sign` times part `source` of z.
constexpr int source(int k, int part) { return (part + k) % 2; }
constexpr int sign(int k, int part) { return (k - part + 4) % 4 == 0 || (k - part + 4) % 4 == 3 ? 1 : -1; }

struct Position {
  unsigned x[4];

  __forceinline__ Position() {}

  // The site with this index among those of its parity.
  __forceinline__ Position(unsigned index, unsigned parity) {
    x[1] = index / (LX / 2) % LY, x[2] = index / (LX / 2 * LY) % LZ, x[3] = index / (LX / 2 * LY * LZ);
    x[0] = 2 * (index % (LX / 2)) + (x[1] + x[2] + x[3] + parity) % 2;
  }

  __forceinline__ unsigned index() const { return (x[0] + LX * (x[1] + LY * (x[2] + LZ * x[3]))) / 2; }

  // Whether hop d leaves the rank's box.
  __forceinline__ bool at_edge(int d) const { return x[d / 2] == (d % 2 ? 0 : extent(d / 2) - 1); }

  __forceinline__ bool needs_halo() const {
    bool needs = false;
    UNROLL for (int d = 0; d < 8; d++) needs |= has_halo(d / 2) && at_edge(d);
    return needs;
  }

  // The index of the neighbour, given this site's own.
  __forceinline__ unsigned neighbour(unsigned index, int d) const {
    const int mu = d / 2, step = d % 2 ? -1 : 1;
    if (mu == 0) return index + (x[0] % 2 == d % 2 ? 0 : at_edge(d) ? step * (1 - LX / 2) : step);
    const int stride = LX / 2 * (mu > 1 ? LY : 1) * (mu > 2 ? LZ : 1);
    return index + step * stride * (at_edge(d) ? 1 - (int)extent(mu) : 1);
  }

  __forceinline__ unsigned face_index(int mu) const {
    unsigned index = 0;
    UNROLL for (int nu = 3; nu >= 0; nu--) if (nu != mu) index = index * extent(nu) + x[nu];
    return index / 2;
  }
};

// `base` plus the integers of the two upper spins of projector Q times a 16-bit spinor.
template <int Q> INLINE void project_integers(int* half, SpinorSite site, int base) {
  Words words[3];
  UNROLL for (int k = 0; k < 3; k++) words[k] = load_words<REUSED>(site.chunk(k));
  UNROLL for (int i = 0; i < 12; i++) {
    const int s = i / 6, part = i % 2, k = power(Q, s), a = i / 2, b = 3 * partner(Q, s) + a % 3;
    const int upper = add_half(base, words[a / 4].v[a % 4], part, 1);
    half[i] = add_half(upper, words[b / 4].v[b % 4], source(k, part), sign(k, part));
  }
}

// The two upper spins of projector Q times a spinor.
template <int Q> INLINE void project(Real* half, SpinorSite site) {
  if constexpr (P == HALF) {
    int bits[12];
    project_integers<Q>(bits, site, MAGIC_BITS);
    const float factor = site.factor();
    UNROLL for (int i = 0; i < 12; i++) half[i] = scaled(bits[i], factor);
  } else {
    Real psi[24];
    site.load<REUSED>(psi);
    UNROLL for (int i = 0; i < 12; i++) {
      const int s = i / 6, part = i % 2, k = power(Q, s);
      const Real lower = psi[6 * partner(Q, s) + i % 6 - part + source(k, part)];
      half[i] = sign(k, part) > 0 ? psi[i] + lower : psi[i] - lower;
    }
  }
}

// The same, into a halo. A sum of two 16-bit numbers has 17 bits, and rounding it would make the result
// depend on the ranks. So a site is twelve times the upper 16, a word of the lowest bits, and the factor.
template <int Q> INLINE void project_into(HaloSite to, SpinorSite site) {
  if constexpr (P == HALF) {
    int half[12];
    project_integers<Q>(half, site, 0);
    Words words[2] = {};
    UNROLL for (int j = 0; j < 6; j++) words[j / 4].v[j % 4] = __byte_perm(half[2 * j] >> 1, half[2 * j + 1] >> 1, 0x5410);
    UNROLL for (int i = 0; i < 12; i++) words[1].v[2] |= (half[i] & 1) << i;
    words[1].v[3] = __float_as_int(site.factor());
    UNROLL for (int k = 0; k < 2; k++) store_words<REUSED>(to.chunk(k), words[k]);
  } else {
    Real half[12];
    project<Q>(half, site);
    to.template store<REUSED>(half);
  }
}

template <class Halo> INLINE void load_halo(Real* half, Halo from) {
  if constexpr (P == HALF) {
    const Words words[2] = {load_words<STREAMED>(from.chunk(0)), load_words<STREAMED>(from.chunk(1))};
    UNROLL for (int i = 0; i < 12; i++) {
      const int bits = add_half(MAGIC_BITS | words[1].v[2] >> i & 1, words[i / 8].v[i / 2 % 4], i % 2, 2);
      half[i] = scaled(bits, __int_as_float(words[1].v[3]));
    }
  } else {
    from.template load<STREAMED>(half);
  }
}

// Adds `factor` times the four spins that belong to the two upper ones.
template <int Q> INLINE void reconstruct(Real* sum, const Real* half, Real factor) {
  UNROLL for (int i = 0; i < 12; i++) {
    const int s = i / 6, part = i % 2, k = (4 - power(Q, s)) % 4, lower = 6 * partner(Q, s) + i % 6;
    sum[i] = fma(factor, half[i], sum[i]);
    sum[lower] = fma(sign(k, part) > 0 ? factor : -factor, half[i - part + source(k, part)], sum[lower]);
  }
}

// z = a b, and z += a b, where a may be conjugated or negated by signs on its parts.
INLINE void multiply(Real* z, Real re, Real im, const Real* b) {
  const Real b0 = b[0], b1 = b[1];
  z[0] = fma(-im, b1, re * b0), z[1] = fma(im, b0, re * b1);
}
INLINE void multiply_add(Real* z, Real re, Real im, const Real* b) {
  z[0] = fma(-im, b[1], fma(re, b[0], z[0])), z[1] = fma(im, b[0], fma(re, b[1], z[1]));
}

INLINE void multiply_link(Real* to, const Real* u, const Real* half) {
  UNROLL for (int s = 0; s < 2; s++) UNROLL for (int i = 0; i < 3; i++) {
    multiply(to + 6 * s + 2 * i, u[6 * i], u[6 * i + 1], half + 6 * s);
    UNROLL for (int j = 1; j < 3; j++) multiply_add(to + 6 * s + 2 * i, u[6 * i + 2 * j], u[6 * i + 2 * j + 1], half + 6 * s + 2 * j);
  }
}

// The point of a sphere that belongs to a point of the unit ball; see src/dirac/links.rs.
template <int N> INLINE void unfold(Real* sphere, const Real* ball, Real& one_plus_first) {
  Real norm = ball[0] * ball[0];
  UNROLL for (int i = 1; i < N; i++) norm = fma(ball[i], ball[i], norm);
  const Real inverse = 1 / (1 + norm), cosine = (1 - norm) * inverse, factor = 4 * cosine * inverse;
  one_plus_first = 2 * cosine * cosine;
  sphere[0] = one_plus_first - 1;
  UNROLL for (int i = 0; i < N; i++) sphere[i + 1] = factor * ball[i];
}

INLINE void rows_from_eight(Real* u, const Real* stored) {
  Real shifted[2], unused, w[2], z[2];
  unfold<5>(u, stored, shifted[0]);
  unfold<3>(u + 8, stored + 5, unused);
  shifted[1] = u[1];
  multiply(w, u[2], -u[3], u + 8);
  multiply_add(w, u[4], -u[5], u + 10);
  const Real inverse = -1 / fma(shifted[1], shifted[1], fma(shifted[0], shifted[0], (Real)1e-30));
  multiply(z, shifted[0] * inverse, shifted[1] * inverse, w);
  multiply(u + 6, z[0], z[1], shifted);
  UNROLL for (int j = 1; j < 3; j++) multiply_add(u + 6 + 2 * j, z[0], z[1], u + 2 * j);
}

INLINE void third_row(Real* u) {
  UNROLL for (int k = 0; k < 3; k++) {
    const int i = 2 * ((k + 1) % 3), j = 2 * ((k + 2) % 3);
    Real* z = u + 12 + 2 * k;
    multiply(z, u[i], u[i + 1], u + 6 + j);
    multiply_add(z, -u[j], -u[j + 1], u + 6 + i);
    z[1] = -z[1];
  }
}

// Multiplies two spins by a Hermitian 6 x 6 block: six diagonals, then the lower entries by column.
// If it is TWISTED, the diagonals gain i mu.
template <bool TWISTED> INLINE void multiply_block(Real* psi, const Real* block, Real mu) {
  Real product[12];
  UNROLL for (int i = 0; i < 6; i++) {
    product[2 * i] = block[i] * psi[2 * i], product[2 * i + 1] = block[i] * psi[2 * i + 1];
    UNROLL for (int j = 0; j < 6; j++) {
      if (j == i) continue;
      const int column = j < i ? j : i, row = j < i ? i : j;
      const Real* entry = block + 6 + column * (11 - column) + 2 * (row - column - 1);
      multiply_add(product + 2 * i, entry[0], j < i ? entry[1] : -entry[1], psi + 2 * j);
    }
    if constexpr (TWISTED) {
      product[2 * i] = fma(mu, -psi[2 * i + 1], product[2 * i]);
      product[2 * i + 1] = fma(mu, psi[2 * i], product[2 * i + 1]);
    }
  }
  UNROLL for (int i = 0; i < 12; i++) psi[i] = product[i];
}

// Multiplies two spins by (A + i mu)^-1 or its adjoint, given its factors; see src/dirac/twisted.rs.
template <bool ADJOINT> INLINE void multiply_factors(Real* psi, const Real* block, Real own_mu) {
  const Real mu = ADJOINT ? -own_mu : own_mu, twice = mu + mu;
  Real z[12] = {};
  UNROLL for (int step = 0; step < 6; step++) {
    const int k = ADJOINT ? 5 - step : step;
    const Real* column = block + 6 + k * (11 - k);
    Real length = 1, share[2];
    Real dot[2] = {fma(twice, z[2 * k + 1], psi[2 * k]), fma(twice, -z[2 * k], psi[2 * k + 1])};
    UNROLL for (int j = 1; j < 6; j++) {
      if (j <= k) continue;
      const Real* l = column + 2 * (j - k - 1);
      const Real reflected[2] = {fma(twice, z[2 * j + 1], psi[2 * j]), fma(twice, -z[2 * j], psi[2 * j + 1])};
      length = fma(l[1], l[1], fma(l[0], l[0], length));
      multiply_add(dot, l[0], -l[1], reflected);
    }
    const Real p = block[k], q = mu * length, inverse = 1 / fma(q, q, p * p);
    multiply(share, p * inverse, -(q * inverse), dot);
    z[2 * k] += share[0], z[2 * k + 1] += share[1];
    UNROLL for (int j = 1; j < 6; j++)
      if (j > k) multiply_add(z + 2 * j, column[2 * (j - k - 1)], column[2 * (j - k - 1) + 1], share);
  }
  UNROLL for (int i = 0; i < 12; i++) psi[i] = z[i];
}
