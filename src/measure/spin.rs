//! Products of gamma matrices in a kernel.

use crate::math::gamma::GammaProduct;
use crate::runtime::trace::{Complex, Int};

/// iⁿz, which costs nothing.
pub fn times_power_of_i(z: Complex, n: u8) -> Complex {
    (0..n).fold(z, |z, _| z.times_i())
}

/// A matrix that may differ from launch to launch, and whose row is chosen as the kernel runs.
///
/// It has four bits for each row: the element's column, then its power of i.
#[derive(Clone, Copy)]
pub struct Rows(Int);

impl Rows {
    pub fn parameter(gamma: GammaProduct) -> Self {
        let bits = |row: usize| {
            let (column, power) = gamma.element(row);
            (column as u32 + 4 * u32::from(power)) << (4 * row)
        };
        Self(Int::parameter((0..4).map(bits).sum()))
    }

    /// The column of this row's element, and the element.
    pub fn element(self, row: Int) -> (Int, Complex) {
        let bits = self.0 >> (row * 4);
        let power = |n: u32| Int::from(((bits >> 2) & 3).equals(n));
        let [re, im] = [0, 1].map(|n| (power(n) - power(n + 2)).to_real());
        (bits & 3, Complex::new(re, im))
    }
}
