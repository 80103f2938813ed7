//! Arithmetic that needs no lattice, no I/O and no state.

pub(crate) mod dense;
pub(crate) mod exact;
pub(crate) mod gamma;
pub(crate) mod random;
pub(crate) mod rational;
pub(crate) mod simd;

/// The largest divisor of `number` up to `most`, which is at least 1.
pub(crate) fn largest_divisor(number: usize, most: usize) -> usize {
    (1..=most).rfind(|&n| number.is_multiple_of(n)).expect("1 divides all")
}
