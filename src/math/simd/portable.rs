//! 128-bit registers as plain arrays, which the compiler turns into NEON on Arm.

use std::ops::{Add, Div, Mul, Neg, Sub};

use super::{Lanes, Permutation, Simd, Vectorised, Words};

struct Portable;

impl Simd for Portable {
    type F32 = F32x4;
    type F64 = F64x2;
    type U64 = U64x2;

    #[inline(always)]
    fn zip(F64x2(a): F64x2, F64x2(b): F64x2) -> [F64x2; 2] {
        [F64x2([a[0], b[0]]), F64x2([a[1], b[1]])]
    }

    #[inline(always)]
    fn apart<W: Vectorised>(work: W) -> W::Output {
        run(work)
    }
}

#[inline(never)]
pub(super) fn run<W: Vectorised>(work: W) -> W::Output {
    work.run::<Portable>()
}

macro_rules! lanewise {
    ($register:ident, |$i:ident| $lane:expr) => {{
        let mut result = $register(Default::default());
        for $i in 0..$register::WIDTH {
            result.0[$i] = $lane;
        }
        result
    }};
}

macro_rules! register {
    ($name:ident, $scalar:ty, $width:literal) => {
        #[derive(Clone, Copy)]
        #[repr(C, align(16))]
        struct $name([$scalar; $width]);

        register!(@operators $name: Add add, Sub sub, Mul mul, Div div);

        impl Neg for $name {
            type Output = Self;
            #[inline(always)]
            fn neg(self) -> Self {
                lanewise!($name, |i| -self.0[i])
            }
        }

        impl Lanes for $name {
            type Scalar = $scalar;
            #[inline(always)]
            fn splat(x: f64) -> Self {
                Self([x as $scalar; $width])
            }
            // Here x86 calls the maths library for each lane, and inlining that only slows the build.
            #[cfg_attr(target_arch = "x86_64", inline(never))]
            #[cfg_attr(not(target_arch = "x86_64"), inline(always))]
            fn mul_add(self, b: Self, c: Self) -> Self {
                lanewise!($name, |i| self.0[i].mul_add(b.0[i], c.0[i]))
            }
            #[inline(always)]
            fn sqrt(self) -> Self {
                lanewise!($name, |i| self.0[i].sqrt())
            }
            #[inline(always)]
            fn max(self, other: Self) -> Self {
                other.if_less(self, self, other)
            }
            #[inline(always)]
            fn abs(self) -> Self {
                lanewise!($name, |i| self.0[i].abs())
            }
            #[inline(always)]
            fn xor(self, other: Self) -> Self {
                lanewise!($name, |i| <$scalar>::from_bits(self.0[i].to_bits() ^ other.0[i].to_bits()))
            }
            #[inline(always)]
            fn if_less(self, bound: Self, yes: Self, no: Self) -> Self {
                lanewise!($name, |i| if self.0[i] < bound.0[i] { yes.0[i] } else { no.0[i] })
            }
            #[inline(always)]
            fn any(self) -> bool {
                self.0 != [0.0; $width]
            }
            #[inline(always)]
            fn permute(self, permutation: &Permutation) -> Self {
                let words = 4 / $width;
                lanewise!($name, |i| self.0[permutation.0[i * words] as usize / words % $width])
            }
            #[inline(always)]
            unsafe fn stream(self, to: *mut Self) {
                // SAFETY: the caller vouches for `to`.
                unsafe { to.write(self) }
            }
        }
    };
    (@operators $name:ident: $($operator:ident $method:ident),*) => {$(
        impl $operator for $name {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                lanewise!($name, |i| self.0[i].$method(other.0[i]))
            }
        }
    )*};
}

register!(F32x4, f32, 4);
register!(F64x2, f64, 2);

#[derive(Clone, Copy)]
#[repr(transparent)]
struct U64x2([u64; 2]);

macro_rules! words {
    ($($method:ident)*, $($shift:ident)*) => {
        $(#[inline(always)]
        fn $method(self, other: Self) -> Self {
            lanewise!(U64x2, |i| self.0[i].$method(other.0[i]))
        })*
        $(#[inline(always)]
        fn $shift(self, bits: u32) -> Self {
            lanewise!(U64x2, |i| self.0[i].$shift(bits))
        })*
    };
}

// SAFETY: it is such an array.
unsafe impl Words for U64x2 {
    #[inline(always)]
    fn splat(x: u64) -> Self {
        Self([x; 2])
    }
    words!(plus low_product and xor times, up down);
}
