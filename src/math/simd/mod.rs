//! SIMD registers, for which code is written once and compiled for each instruction set.
//!
//! The register types are private: code gets at them only through [`Level::run`], and a `Level`
//! comes only from detection, so an instruction never runs on a processor that lacks it. Every
//! operation is exactly rounded and `mul_add` always fuses, so all levels give the same bits.
//!
//! A function generic over [`Lanes`] must be `#[inline(always)]` and free of closures, or it is
//! compiled without the instruction set and becomes very slow.

mod cache;
pub(crate) mod complex;
mod level;
mod portable;
mod words;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::ops::{Add, Div, Mul, Neg, Sub};

pub use cache::{
    prefetch, prefetch_bytes, prefetch_bytes_for_later, prefetch_bytes_once, store_fence,
};
pub use level::Level;
pub use words::Words;

/// The most lanes of any register.
pub const MAX_LANES: usize = 16;

/// A type in which fields store numbers. No two have the same size.
pub trait Element: Copy + Default + Send + Sync + 'static {
    /// The nearest value of this type; for `i16`, `x` must lie in its range.
    fn from_f32(x: f32) -> Self;
    /// As [`Element::from_f32`].
    fn from_f64(x: f64) -> Self;
    /// The nearest value of another type.
    fn to<T: Element>(self) -> T;
}

macro_rules! element {
    ($type:ty, |$a:ident| $from_f32:expr, |$b:ident| $from_f64:expr, $via:ident) => {
        impl Element for $type {
            #[inline(always)]
            fn from_f32($a: f32) -> Self {
                $from_f32
            }
            #[inline(always)]
            fn from_f64($b: f64) -> Self {
                $from_f64
            }
            #[inline(always)]
            fn to<T: Element>(self) -> T {
                T::$via(self.into())
            }
        }
    };
}

element!(f32, |x| x, |x| x as f32, from_f32);
element!(f64, |x| x.into(), |x| x, from_f64);
element!(i16, |x| (x + MAGIC_F32).to_bits() as i16, |x| (x + MAGIC_F64).to_bits() as i16, from_f32);

/// Adding 1.5 × 2^(mantissa bits) leaves the nearest integer in the low bits, and vectorises.
const MAGIC_F32: f32 = 12_582_912.0;
const MAGIC_F64: f64 = 6_755_399_441_055_744.0;

/// A rearrangement of the lanes of a register, as the source of each 32-bit word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(C, align(64))]
pub struct Permutation([u32; MAX_LANES]);

impl Permutation {
    /// Lane `i` takes lane `sources[i]`, for lanes of `bytes` each.
    #[inline(always)]
    pub fn new(sources: &[u32], bytes: usize) -> Self {
        let words = bytes / 4;
        let mut all = [0; MAX_LANES];
        for i in 0..MAX_LANES.min(words * sources.len()) {
            all[i] = sources[i / words] * words as u32 + (i % words) as u32;
        }
        Self(all)
    }
}

/// A register of reals.
pub trait Lanes:
    Copy
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
{
    /// The type of one lane.
    type Scalar: Element + Add<Output = Self::Scalar> + Mul<Output = Self::Scalar>;
    /// The number of lanes.
    const WIDTH: usize = size_of::<Self>() / size_of::<Self::Scalar>();
    /// How many of them the processor has.
    const REGISTERS: usize =
        if cfg!(target_arch = "x86_64") && size_of::<Self>() < 64 { 16 } else { 32 };

    /// `x`, rounded to the lanes' type, in every lane.
    fn splat(x: f64) -> Self;
    /// `self * b + c`, rounded once.
    fn mul_add(self, b: Self, c: Self) -> Self;
    /// The square root.
    fn sqrt(self) -> Self;
    /// `self` where it is greater than `other`, else `other`.
    fn max(self, other: Self) -> Self;
    /// The absolute value.
    fn abs(self) -> Self;
    /// The bitwise exclusive or, which with −0.0 flips the sign.
    fn xor(self, other: Self) -> Self;
    /// `yes` where `self < bound`, else `no`.
    fn if_less(self, bound: Self, yes: Self, no: Self) -> Self;
    /// Whether any lane is non-zero or NaN.
    fn any(self) -> bool;
    /// The lanes rearranged.
    fn permute(self, permutation: &Permutation) -> Self;

    /// Stores past the caches. [`store_fence`] must follow before another thread reads.
    ///
    /// # Safety
    /// `to` is aligned and valid for writes.
    unsafe fn stream(self, to: *mut Self);

    /// Loads and converts `WIDTH` consecutive numbers.
    ///
    /// # Safety
    /// They are valid for reads.
    #[inline(always)]
    unsafe fn load<T: Element>(from: *const T) -> Self {
        // SAFETY: the caller vouches for the numbers, and no register is wider than `lanes`.
        unsafe {
            if const { size_of::<T>() == size_of::<Self::Scalar>() } {
                return from.cast::<Self>().read_unaligned();
            }
            let mut lanes = [Self::Scalar::default(); MAX_LANES];
            for i in 0..Self::WIDTH {
                lanes[i] = from.add(i).read().to();
            }
            lanes.as_ptr().cast::<Self>().read_unaligned()
        }
    }

    /// Converts and stores `WIDTH` consecutive numbers.
    ///
    /// # Safety
    /// They are valid for writes.
    #[inline(always)]
    unsafe fn store<T: Element>(self, to: *mut T) {
        if const { size_of::<T>() == size_of::<Self::Scalar>() } {
            // SAFETY: the caller vouches for the numbers.
            return unsafe { to.cast::<Self>().write_unaligned(self) };
        }
        let lanes = (&raw const self).cast::<Self::Scalar>();
        for i in 0..Self::WIDTH {
            // SAFETY: the caller vouches for the numbers, and a register is an array of lanes.
            unsafe { to.add(i).write(lanes.add(i).read().to()) };
        }
    }

    /// Stores the integers nearest to `self * factor`, which must lie in their range.
    ///
    /// # Safety
    /// `WIDTH` numbers are valid for writes.
    #[inline(always)]
    unsafe fn store_rounded_product(self, factor: Self, to: *mut i16) {
        let single = size_of::<Self::Scalar>() == 4;
        let shifted =
            self.mul_add(factor, Self::splat(if single { MAGIC_F32.into() } else { MAGIC_F64 }));
        for i in 0..Self::WIDTH {
            // SAFETY: the caller vouches for the numbers, and a register is an array of lanes.
            unsafe {
                let lane = (&raw const shifted).cast::<Self::Scalar>().add(i);
                to.add(i).write(if single {
                    *lane.cast::<u32>() as i16
                } else {
                    *lane.cast::<u64>() as i16
                });
            }
        }
    }

    /// The lanes, followed by zeros.
    #[inline(always)]
    fn to_array(self) -> [f64; MAX_LANES] {
        let mut lanes = [0.0; MAX_LANES];
        // SAFETY: no register is wider than `lanes`.
        unsafe { self.store(lanes.as_mut_ptr()) };
        lanes
    }
}

/// The registers of one instruction set.
pub trait Simd {
    /// Single precision.
    type F32: Lanes<Scalar = f32>;
    /// Double precision, with half as many lanes.
    type F64: Lanes<Scalar = f64>;
    /// Integers, as many as doubles.
    type U64: Words;

    /// The lanes of `a` and of `b` by turns.
    fn zip(a: Self::F64, b: Self::F64) -> [Self::F64; 2];

    /// Runs `work` in a function of its own, where it has the processor's registers to itself.
    fn apart<W: Vectorised>(work: W) -> W::Output;
}

/// Work that is compiled once for each instruction set.
pub trait Vectorised {
    /// What the work returns.
    type Output;
    /// Does the work. Must be `#[inline(always)]`.
    fn run<S: Simd>(self) -> Self::Output;
}

/// Repeats a block with `$i` as a constant, where the compiler might leave a loop.
macro_rules! unroll {
    ($i:ident in [$($value:literal),*] $body:block) => {$({
        let $i: usize = $value;
        $body
    })*};
}

/// As [`unroll`], for a `$I` that generics or an `if const` take. A branch that is merely never taken
/// is first inlined in full, which the build pays for.
macro_rules! each {
    ($I:ident in [$($value:literal),*] $body:block) => {$({
        const $I: usize = $value;
        $body
    })*};
}

pub(crate) use {each, unroll};

/// Turns the first `WIDTH` registers, as the rows of a square, into its columns.
#[inline(always)]
pub fn transpose<S: Simd>(rows: &mut [S::F64; MAX_LANES / 2]) {
    let half = S::F64::WIDTH / 2;
    each!(ROUND in [0, 1, 2] {
        if const { 1 << ROUND < S::F64::WIDTH } {
            let before = *rows;
            each!(I in [0, 1, 2, 3] {
                if const { I < S::F64::WIDTH / 2 } {
                    [rows[2 * I], rows[2 * I + 1]] = S::zip(before[I], before[half + I]);
                }
            });
        }
    });
}

/// Makes the compiler load numbers again, where it would spill others to keep them in registers.
#[inline(always)]
pub fn reload() {
    std::hint::black_box(());
}
