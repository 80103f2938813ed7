// Panels of src/solver/multigrid/panel: [item][column][row] of complex numbers in single precision.
struct alignas(8) Complex { float re, im; };
typedef Chunk<Complex, 2> Pair;

// y + a x.
INLINE Complex axpy(Complex a, Complex x, Complex y) {
  return {fma(-a.im, x.im, fma(a.re, x.re, y.re)), fma(a.im, x.re, fma(a.re, x.im, y.im))};
}

INLINE Complex times(Complex a, Complex x) { return axpy(a, x, {0, 0}); }
INLINE Complex conjugate(Complex z) { return {z.re, -z.im}; }

// A matrix is stored in tiles of 8 x 8 half-precision numbers, row by row: two for each lane.
typedef Chunk<unsigned, 2> HalfPair;

#ifdef EMULATED
// A half-precision number has the bits of a float that is 2^112 times smaller, less 13 of them.
INLINE unsigned half_bits(float x) {
  const unsigned bits = __float_as_int(x * 0x1p-112f);
  return bits >> 16 & 0x8000 | (bits + 0x1000) >> 13 & 0x7fff;
}
INLINE float from_half(unsigned h) { return __int_as_float((h & 0x8000) << 16 | (h & 0x7fff) << 13) * 0x1p112f; }
INLINE unsigned to_halves(Complex z) { return half_bits(z.re) | half_bits(z.im) << 16; }
INLINE Complex from_halves(unsigned word) { return {from_half(word), from_half(word >> 16)}; }
#else
INLINE unsigned to_halves(Complex z) {
  unsigned word;
  asm("{.reg .f16 re, im; cvt.rn.f16.f32 re, %1; cvt.rn.f16.f32 im, %2; mov.b32 %0, {re, im};}" : "=r"(word) : "f"(z.re), "f"(z.im));
  return word;
}
INLINE Complex from_halves(unsigned word) {
  Complex z;
  asm("{.reg .f16 re, im; mov.b32 {re, im}, %2; cvt.f32.f16 %0, re; cvt.f32.f16 %1, im;}" : "=f"(z.re), "=f"(z.im) : "r"(word));
  return z;
}
#endif
