//! Sums whose terms are rounded to two integers, which doubles add without rounding and hence in any
//! order.

use std::array::from_fn;

use num_complex::Complex64;

use crate::runtime::trace::{Complex, Real};

/// The high and the low integer of a real part, then those of the imaginary part.
pub type Sum = [Real; 4];

/// `sum` plus a scaled `term`, of which the low integer counts fractions of 1 / `low_unit`.
pub fn add_rounded(sum: Sum, term: Complex, low_unit: Real) -> Sum {
    let [re, im] = [term.re, term.im].map(|part| {
        let high = part.round();
        [high, ((part - high) * low_unit).round()]
    });
    from_fn(|k| sum[k] + [re, im][k / 2][k % 2])
}

/// The number that the integers of a [`Sum`] stand for. Doubles hold them exactly, and `low_unit` is a
/// power of two, so each part is rounded once.
#[inline]
pub fn value_of([a, b, c, d]: [i64; 4], low_unit: f64) -> Complex64 {
    let real = |high, low| high as f64 + low as f64 * low_unit.recip();
    Complex64::new(real(a, b), real(c, d))
}
