//! AVX2 and AVX-512 registers.

use std::arch::x86_64::*;
use std::ops::{Add, Div, Mul, Neg, Sub};

use super::{Lanes, Permutation, Simd, Vectorised, Words};

/// Calls intrinsics of a register's instruction set.
macro_rules! intrinsic {
    ($call:expr) => {
        // SAFETY: a register type is used only below its `run_` function, whose caller detected
        // the instruction set.
        unsafe { $call }
    };
}

struct Avx2;
struct Avx512;

impl Simd for Avx2 {
    type F32 = F32x8;
    type F64 = F64x4;
    type U64 = U64x4;

    #[inline(always)]
    fn zip(F64x4(a): F64x4, F64x4(b): F64x4) -> [F64x4; 2] {
        let (even, odd) = intrinsic!((_mm256_unpacklo_pd(a, b), _mm256_unpackhi_pd(a, b)));
        intrinsic!([
            F64x4(_mm256_permute2f128_pd::<0x20>(even, odd)),
            F64x4(_mm256_permute2f128_pd::<0x31>(even, odd)),
        ])
    }

    #[inline(always)]
    fn apart<W: Vectorised>(work: W) -> W::Output {
        // SAFETY: this type is named only below `run_avx2`.
        unsafe { run_avx2(work) }
    }
}

impl Simd for Avx512 {
    type F32 = F32x16;
    type F64 = F64x8;
    type U64 = U64x8;

    #[inline(always)]
    fn zip(F64x8(a): F64x8, F64x8(b): F64x8) -> [F64x8; 2] {
        intrinsic!([
            F64x8(_mm512_permutex2var_pd(a, _mm512_setr_epi64(0, 8, 1, 9, 2, 10, 3, 11), b)),
            F64x8(_mm512_permutex2var_pd(a, _mm512_setr_epi64(4, 12, 5, 13, 6, 14, 7, 15), b)),
        ])
    }

    #[inline(always)]
    fn apart<W: Vectorised>(work: W) -> W::Output {
        // SAFETY: this type is named only below `run_avx512`.
        unsafe { run_avx512(work) }
    }
}

#[inline(never)]
#[target_feature(enable = "avx2,fma")]
pub(super) fn run_avx2<W: Vectorised>(work: W) -> W::Output {
    work.run::<Avx2>()
}

#[inline(never)]
#[target_feature(enable = "avx2,fma,avx512f,avx512dq,avx512bw,avx512vl")]
pub(super) fn run_avx512<W: Vectorised>(work: W) -> W::Output {
    work.run::<Avx512>()
}

macro_rules! register {
    (
        $name:ident($raw:ty) of $scalar:ty:
        $add:ident $sub:ident $mul:ident $div:ident $splat:ident $fma:ident $sqrt:ident $max:ident
        $and_not:ident $xor:ident $stream:ident,
        if_less |$a:ident, $b:ident, $yes:ident, $no:ident| $if_less:expr,
        differ |$c:ident, $d:ident| $differ:expr,
        permute |$e:ident, $words:ident| $permute:expr
    ) => {
        #[derive(Clone, Copy)]
        #[repr(transparent)]
        struct $name($raw);

        register!(@operators $name: Add add $add, Sub sub $sub, Mul mul $mul, Div div $div);

        impl Neg for $name {
            type Output = Self;
            #[inline(always)]
            fn neg(self) -> Self {
                self.xor(Self::splat(-0.0))
            }
        }

        impl Lanes for $name {
            type Scalar = $scalar;
            #[inline(always)]
            fn splat(x: f64) -> Self {
                Self(intrinsic!($splat(x as $scalar)))
            }
            #[inline(always)]
            fn mul_add(self, b: Self, c: Self) -> Self {
                Self(intrinsic!($fma(self.0, b.0, c.0)))
            }
            #[inline(always)]
            fn sqrt(self) -> Self {
                Self(intrinsic!($sqrt(self.0)))
            }
            #[inline(always)]
            fn max(self, other: Self) -> Self {
                Self(intrinsic!($max(self.0, other.0)))
            }
            #[inline(always)]
            fn abs(self) -> Self {
                Self(intrinsic!($and_not($splat(-0.0), self.0)))
            }
            #[inline(always)]
            fn xor(self, other: Self) -> Self {
                Self(intrinsic!($xor(self.0, other.0)))
            }
            #[inline(always)]
            fn if_less(self, bound: Self, yes: Self, no: Self) -> Self {
                let ($a, $b, $yes, $no) = (self.0, bound.0, yes.0, no.0);
                Self(intrinsic!($if_less))
            }
            #[inline(always)]
            fn any(self) -> bool {
                let ($c, $d) = (self.0, Self::splat(0.0).0);
                intrinsic!($differ) != 0
            }
            #[inline(always)]
            fn permute(self, permutation: &Permutation) -> Self {
                let ($e, $words) = (self.0, permutation.0.as_ptr());
                Self(intrinsic!($permute))
            }
            #[inline(always)]
            unsafe fn stream(self, to: *mut Self) {
                intrinsic!($stream(to.cast(), self.0))
            }
        }
    };
    (@operators $name:ident: $($operator:ident $method:ident $call:ident),*) => {$(
        impl $operator for $name {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(intrinsic!($call(self.0, other.0)))
            }
        }
    )*};
}

register! {
    F32x8(__m256) of f32:
    _mm256_add_ps _mm256_sub_ps _mm256_mul_ps _mm256_div_ps _mm256_set1_ps _mm256_fmadd_ps
    _mm256_sqrt_ps _mm256_max_ps _mm256_andnot_ps _mm256_xor_ps _mm256_stream_ps,
    if_less |a, b, yes, no| _mm256_blendv_ps(no, yes, _mm256_cmp_ps::<_CMP_LT_OQ>(a, b)),
    differ |a, b| _mm256_movemask_ps(_mm256_cmp_ps::<_CMP_NEQ_UQ>(a, b)),
    permute |a, words| _mm256_permutevar8x32_ps(a, _mm256_load_si256(words.cast()))
}

register! {
    F64x4(__m256d) of f64:
    _mm256_add_pd _mm256_sub_pd _mm256_mul_pd _mm256_div_pd _mm256_set1_pd _mm256_fmadd_pd
    _mm256_sqrt_pd _mm256_max_pd _mm256_andnot_pd _mm256_xor_pd _mm256_stream_pd,
    if_less |a, b, yes, no| _mm256_blendv_pd(no, yes, _mm256_cmp_pd::<_CMP_LT_OQ>(a, b)),
    differ |a, b| _mm256_movemask_pd(_mm256_cmp_pd::<_CMP_NEQ_UQ>(a, b)),
    permute |a, words| _mm256_castps_pd(_mm256_permutevar8x32_ps(
        _mm256_castpd_ps(a),
        _mm256_load_si256(words.cast())
    ))
}

register! {
    F32x16(__m512) of f32:
    _mm512_add_ps _mm512_sub_ps _mm512_mul_ps _mm512_div_ps _mm512_set1_ps _mm512_fmadd_ps
    _mm512_sqrt_ps _mm512_max_ps _mm512_andnot_ps _mm512_xor_ps _mm512_stream_ps,
    if_less |a, b, yes, no| _mm512_mask_blend_ps(_mm512_cmp_ps_mask::<_CMP_LT_OQ>(a, b), no, yes),
    differ |a, b| _mm512_cmp_ps_mask::<_CMP_NEQ_UQ>(a, b),
    permute |a, words| _mm512_permutexvar_ps(_mm512_load_si512(words.cast()), a)
}

register! {
    F64x8(__m512d) of f64:
    _mm512_add_pd _mm512_sub_pd _mm512_mul_pd _mm512_div_pd _mm512_set1_pd _mm512_fmadd_pd
    _mm512_sqrt_pd _mm512_max_pd _mm512_andnot_pd _mm512_xor_pd _mm512_stream_pd,
    if_less |a, b, yes, no| _mm512_mask_blend_pd(_mm512_cmp_pd_mask::<_CMP_LT_OQ>(a, b), no, yes),
    differ |a, b| _mm512_cmp_pd_mask::<_CMP_NEQ_UQ>(a, b),
    permute |a, words| _mm512_castps_pd(_mm512_permutexvar_ps(
        _mm512_load_si512(words.cast()),
        _mm512_castpd_ps(a)
    ))
}

macro_rules! words {
    ($name:ident($raw:ty): $splat:ident, $($method:ident $call:ident),*; $($shift:ident $by:ident),*) => {
        #[derive(Clone, Copy)]
        #[repr(transparent)]
        struct $name($raw);

        // SAFETY: the register is such an array.
        unsafe impl Words for $name {
            #[inline(always)]
            fn splat(x: u64) -> Self {
                Self(intrinsic!($splat(x as i64)))
            }
            $(#[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(intrinsic!($call(self.0, other.0)))
            })*
            $(#[inline(always)]
            fn $shift(self, bits: u32) -> Self {
                Self(intrinsic!($by(self.0, _mm_cvtsi32_si128(bits as i32))))
            })*
        }
    };
}

words! {
    U64x4(__m256i): _mm256_set1_epi64x,
    plus _mm256_add_epi64, low_product _mm256_mul_epu32, and _mm256_and_si256, xor _mm256_xor_si256;
    up _mm256_sll_epi64, down _mm256_srl_epi64
}

words! {
    U64x8(__m512i): _mm512_set1_epi64,
    plus _mm512_add_epi64, low_product _mm512_mul_epu32, and _mm512_and_si512, xor _mm512_xor_si512,
    times _mm512_mullo_epi64;
    up _mm512_sll_epi64, down _mm512_srl_epi64
}
