//! Sums of doubles without rounding, so that no order of addition can change them.
//!
//! A sum is a fixed-point number that spans the whole range of `f64`, in integer limbs that hold
//! 26-bit digits. The spare bits of each limb absorb 2³⁷ terms without a carry, and 32 digits fit
//! the 32-bit warp reduction of a GPU. `kernels/exact.cuh` fills the same words.

use super::simd::Lanes;

const DIGIT_BITS: u32 = 26;
const DIGIT_MASK: i64 = (1 << DIGIT_BITS) - 1;
/// Limb `k` has the weight 2^(26 k − 1074). The top three only ever receive carries.
pub const LIMBS: usize = 84;
/// Those that sums of single-precision terms reach, with their carries.
pub const FLOAT_LIMBS: std::ops::Range<usize> = 33..49;
const NANS: usize = LIMBS;
const PLUS_INFINITIES: usize = LIMBS + 1;
const MINUS_INFINITIES: usize = LIMBS + 2;

/// The integers in an [`ExactSum`]: the limbs, then counts of NaN, +∞ and −∞.
pub const WORDS: usize = LIMBS + 3;

/// An exact sum. Two sums are added by adding their words.
#[derive(Clone, Debug)]
pub struct ExactSum(pub [i64; WORDS]);

impl Default for ExactSum {
    fn default() -> Self {
        Self([0; WORDS])
    }
}

impl ExactSum {
    /// Adds one term.
    #[inline]
    pub fn add(&mut self, x: f64) {
        if !x.is_finite() {
            let infinities = if x > 0.0 { PLUS_INFINITIES } else { MINUS_INFINITIES };
            self.0[if x.is_nan() { NANS } else { infinities }] += 1;
            return;
        }
        let bits = x.to_bits();
        let exponent = (bits >> 52) as u32 & 0x7ff;
        let mantissa = bits & ((1 << 52) - 1) | u64::from(exponent != 0) << 52;
        let position = exponent.max(1) - 1;
        let (limb, shift) = ((position / DIGIT_BITS) as usize, position % DIGIT_BITS);
        let upper = (mantissa >> (DIGIT_BITS - shift)) as i64;
        let sign = bits as i64 >> 63 | 1;
        self.0[limb] += sign * ((mantissa << shift) as i64 & DIGIT_MASK);
        self.0[limb + 1] += sign * (upper & DIGIT_MASK);
        self.0[limb + 2] += sign * (upper >> DIGIT_BITS);
    }

    /// Adds the terms of another sum.
    pub fn merge(&mut self, other: &Self) {
        for (word, other) in self.0.iter_mut().zip(other.0) {
            *word += other;
        }
    }

    /// Propagates the carries, which leaves the sign in the top limb.
    pub fn carry(&mut self) {
        for k in 0..LIMBS - 1 {
            self.0[k + 1] += self.0[k] >> DIGIT_BITS;
            self.0[k] &= DIGIT_MASK;
        }
    }

    /// The sum, rounded to the nearest double.
    pub fn value(&self) -> f64 {
        match (self.0[NANS] > 0, self.0[PLUS_INFINITIES] > 0, self.0[MINUS_INFINITIES] > 0) {
            (false, false, false) => {}
            (false, true, false) => return f64::INFINITY,
            (false, false, true) => return f64::NEG_INFINITY,
            _ => return f64::NAN,
        }
        let mut sum = self.clone();
        sum.carry();
        let negative = sum.0[LIMBS - 1] < 0;
        if negative {
            sum.0 = sum.0.map(|limb| -limb);
            sum.carry();
        }
        let Some(top) = sum.0[..LIMBS].iter().rposition(|&limb| limb != 0) else { return 0.0 };
        // Four digits hold at least 79 bits; whatever lies below them only breaks ties.
        let low = top.saturating_sub(3);
        let digits = sum.0[low..=top].iter().rev().fold(0, |all, &d| all << DIGIT_BITS | d as u128);
        let sticky = sum.0[..low].iter().any(|&limb| limb != 0);
        let exponent = (low as u32 * DIGIT_BITS) as i64 - 1074;
        let power_of_two = |n: i64| f64::from_bits(((n + 1023) as u64) << 52);
        let magnitude = (digits | u128::from(sticky)) as f64
            * power_of_two(exponent / 2)
            * power_of_two(exponent - exponent / 2);
        if negative { -magnitude } else { magnitude }
    }
}

/// Three error-free floating-point bins for each lane, in front of an [`ExactSum`].
///
/// Adding to the bins is several times cheaper than adding to limbs, and the few terms that do not
/// fit go to the limbs, so the total is the same.
#[derive(Clone, Copy)]
pub struct Bins<V>([V; 3]);

impl<V: Lanes<Scalar = f64>> Bins<V> {
    /// Empty bins.
    #[inline(always)]
    pub fn new() -> Self {
        Self([V::splat(0.0); 3])
    }

    /// Adds every lane of `terms`.
    #[inline(always)]
    pub fn add(&mut self, terms: V, overflow: &mut ExactSum) {
        let mut bins = self.0;
        let mut rest = terms;
        for bin in &mut bins {
            // Knuth's TwoSum: the new bin plus the new rest is exactly the old pair's sum.
            let sum = *bin + rest;
            let taken = sum - *bin;
            rest = (*bin - (sum - taken)) + (rest - taken);
            *bin = sum;
        }
        // Overflow, infinity and NaN all leave a NaN rest.
        if rest.any() {
            add_all(overflow, &terms.to_array()[..V::WIDTH]);
        } else {
            self.0 = bins;
        }
    }

    /// The same for terms that were floats, which mostly fit the first bin.
    #[inline(always)]
    pub fn add_floats(&mut self, terms: V, overflow: &mut ExactSum) {
        let bin = self.0[0];
        let sum = self.0[0] + terms;
        if ((sum - bin - terms).abs() + (sum - terms - bin).abs()).any() {
            return self.add(terms, overflow);
        }
        self.0[0] = sum;
    }

    /// Moves the contents to `sum`.
    #[inline(always)]
    pub fn drain(self, sum: &mut ExactSum) {
        for bin in self.0 {
            add_all(sum, &bin.to_array()[..V::WIDTH]);
        }
    }
}

#[inline(never)]
fn add_all(sum: &mut ExactSum, terms: &[f64]) {
    terms.iter().for_each(|&term| sum.add(term));
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::math::simd::{Level, MAX_LANES, Simd, Vectorised};
    use crate::testing::seeded;

    fn sum(terms: &[f64]) -> f64 {
        let mut sum = ExactSum::default();
        add_all(&mut sum, terms);
        sum.value()
    }

    struct ThroughBins<'a>(&'a [f64], bool);

    impl Vectorised for ThroughBins<'_> {
        type Output = f64;
        #[inline(always)]
        fn run<S: Simd>(self) -> f64 {
            let (mut bins, mut sum) = (Bins::<S::F64>::new(), ExactSum::default());
            for terms in self.0.chunks(S::F64::WIDTH) {
                let mut padded = [0.0; MAX_LANES];
                padded[..terms.len()].copy_from_slice(terms);
                // SAFETY: no register is wider than `padded`.
                let terms = unsafe { S::F64::load(padded.as_ptr()) };
                if self.1 { bins.add_floats(terms, &mut sum) } else { bins.add(terms, &mut sum) }
            }
            bins.drain(&mut sum);
            sum.value()
        }
    }

    #[test]
    fn extremes_come_through() {
        assert_eq!(sum(&[f64::MAX, f64::MAX, 5e-324, -f64::MAX, -f64::MAX]), 5e-324);
        assert_eq!(sum(&[f64::MAX, f64::MAX]), f64::INFINITY);
        assert_eq!(sum(&[1.0, f64::NEG_INFINITY]), f64::NEG_INFINITY);
        assert!(sum(&[f64::INFINITY, f64::NEG_INFINITY]).is_nan());
        assert!(sum(&[1.0, f64::NAN]).is_nan());
        // A tie goes to even, unless anything at all lies below it.
        assert_eq!(sum(&[1.0, f64::EPSILON / 2.0]), 1.0);
        assert_eq!(sum(&[1.0, f64::EPSILON / 2.0, 1e-300]), 1.0 + f64::EPSILON);
    }

    proptest! {
        #![proptest_config(seeded(500))]

        #[test]
        fn two_terms_round_as_the_processor_does(a: u64, b: u64, near in 0..64u32) {
            let (a, b) = (f64::from_bits(a), f64::from_bits(a ^ b >> near));
            prop_assert!(sum(&[a, b]) == a + b || (a + b).is_nan() && sum(&[a, b]).is_nan());
        }

        #[test]
        fn sums_of_integers_are_exact(terms in prop::collection::vec((any::<i32>(), 0..80), 0..99)) {
            let terms: Vec<i128> = terms.iter().map(|&(m, shift)| i128::from(m) << shift).collect();
            let reals: Vec<f64> = terms.iter().map(|&term| term as f64).collect();
            prop_assert_eq!(sum(&reals), terms.iter().sum::<i128>() as f64);
        }

        #[test]
        fn bins_change_nothing(terms in prop::collection::vec(prop::num::f64::ANY, 0..99)) {
            for level in Level::available() {
                for terms in [terms.clone(), terms.iter().map(|x| (x.to_bits() as i16).into()).collect()] {
                    for as_floats in [false, true] {
                        prop_assert_eq!(level.run(ThroughBins(&terms, as_floats)).to_bits(), sum(&terms).to_bits());
                    }
                }
            }
        }
    }
}
