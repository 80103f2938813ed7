//! Elementary functions, built from the tracer's arithmetic so that their bits depend on no maths
//! library. Each is good to a few units in the last place, and passes NaN on.

use std::f64::consts::{LN_2, LOG2_E, PI, SQRT_2};

use super::{Complex, Int, Real};

/// What `LN_2` lacks of ln 2.
const LN_2_REST: f64 = 2.319_046_813_846_299_6e-17;

impl Real {
    /// eˣ.
    pub fn exp(self) -> Self {
        let (n, rest) = self.max(-746.0).min(710.0).split_exponential();
        // Two factors reach the subnormal numbers and infinity, which one cannot.
        let half = (n * 0.5).round();
        (rest + 1.0) * Self::power_of_two(half.to_int()) * Self::power_of_two((n - half).to_int())
    }

    /// eˣ − 1, without cancellation near 0.
    pub fn exp_m1(self) -> Self {
        let (n, rest) = self.max(-40.0).min(710.0).split_exponential();
        let half_power = Self::power_of_two(n.to_int() - 1);
        rest.mul_add(half_power, half_power - 0.5) * 2.0
    }

    /// The whole n and the small r with eˣ = 2ⁿ(1 + r).
    fn split_exponential(self) -> (Self, Self) {
        let n = (self * LOG2_E).round();
        let x = n.mul_add(-LN_2_REST, n.mul_add(-LN_2, self));
        (n, (x * x).mul_add(x.polynomial((2..=13).map(|k| 1.0 / factorial(k))), x))
    }

    /// The natural logarithm: −∞ at 0, and NaN below.
    pub fn ln(self) -> Self {
        let subnormal = self.less(f64::MIN_POSITIVE);
        let normal = subnormal.select(self * (1u64 << 54) as f64, self);
        let exponent = normal.exponent();
        // x = 2ⁿm with m from 1/√2 to √2, and ln m = 2 artanh s.
        let doubled = normal * Self::power_of_two(Int::from(1) - exponent);
        let low = doubled.less(2.0 * SQRT_2);
        let m = doubled * low.select::<Self>(0.5.into(), 0.25.into());
        let n = (exponent + !low - Int::from(subnormal) * 54).to_real();
        let s = (m - 1.0) / (m + 1.0);
        let square = s * s;
        let tail = square * square.polynomial((1..=10).map(|k| 2.0 / f64::from(2 * k + 1)));
        // 2s = f − fs for the exact f = m − 1, so rounding in s enters only at second order.
        let ln_m = s.mul_add(tail - (m - 1.0), m - 1.0);
        let finite = n.mul_add(LN_2, n.mul_add(LN_2_REST, ln_m));
        let positive = self.less(f64::INFINITY).select(finite, self);
        let other = self.equals(0.0).select::<Self>(f64::NEG_INFINITY.into(), f64::NAN.into());
        self.less_or_equal(0.0).select(other, positive)
    }

    /// sin πx and cos πx: exact at multiples of ½, and NaN at infinity.
    pub fn sin_cos_pi(self) -> (Self, Self) {
        // Both reductions are exact.
        let within_turn = (self * 0.5).round().mul_add(-2.0, self);
        let quarters = (within_turn * 2.0).round();
        let angle = quarters.mul_add(-0.5, within_turn) * PI;
        let square = -(angle * angle);
        let odd = square.polynomial((1..=8).map(|k| 1.0 / factorial(2 * k + 1)));
        let sin = (angle * square).mul_add(odd, angle);
        let cos = square.polynomial((0..=8).map(|k| 1.0 / factorial(2 * k)));
        let quarters = quarters.to_int();
        let (sin, cos) = (quarters & 1).equals(0).select((sin, cos), (cos, -sin));
        (quarters & 2).equals(0).select((sin, cos), (-sin, -cos))
    }

    /// The polynomial with these coefficients, the constant one first.
    fn polynomial(self, coefficients: impl DoubleEndedIterator<Item = f64>) -> Self {
        let from_highest = coefficients.rev().map(Self::from);
        from_highest.reduce(|sum, next| sum.mul_add(self, next)).expect("there is a coefficient")
    }
}

impl Complex {
    /// The argument of a finite number over π: above −1, at most 1, and 0 for zero.
    pub(crate) fn arg_pi(self) -> Real {
        let (x, y) = (self.re.abs(), self.im.abs());
        let steep = x.less(y);
        let (small, large) = steep.select((x, y), (y, x));
        let ratio = small / large.equals(0.0).select(1.0.into(), large);
        // Past tan(π/8), count back from the diagonal, so that the series is short.
        let far = Real::from(SQRT_2 - 1.0).less(ratio);
        let tangent = far.select((ratio - 1.0) / (ratio + 1.0), ratio);
        let series =
            (-(tangent * tangent)).polynomial((0..=20).map(|k| 1.0 / f64::from(2 * k + 1)));
        let angle = (tangent * series).mul_add(1.0 / PI, Int::from(far).to_real() * 0.25);
        let angle = steep.select(0.5 - angle, angle);
        let angle = self.re.less(0.0).select(1.0 - angle, angle);
        self.im.less(0.0).select(-angle, angle)
    }
}

fn factorial(n: u32) -> f64 {
    (1..=n).map(f64::from).product()
}

#[cfg(test)]
mod tests {
    use super::super::tests::map;
    use super::*;
    use crate::testing::devices;

    /// sin πx, with the argument first brought exactly to where std's sine is well conditioned.
    fn sin_pi(x: f64) -> f64 {
        let rest = (PI * (x - x.round())).sin();
        if x.round() % 2.0 == 0.0 { rest } else { -rest }
    }

    #[test]
    fn functions_agree_with_std_and_have_the_same_bits_on_every_device() {
        let mut x = vec![0.0, 5e-324, f64::MAX, f64::INFINITY, f64::NAN, 709.78, 709.79, 745.0];
        x.extend((0..4000).map(|i| (f64::from(i) * 0.3634 - 744.0).exp()));
        x.extend((0..4000).map(|i| f64::from(i) * 0.000_937));
        x.extend((0..3000).map(|i| f64::from(i) * 0.25));
        x.extend((0..53).flat_map(|i| [1.0 + 0.5f64.powi(i), 1.0 - 0.5f64.powi(i)]));
        x.extend(x.clone().iter().map(|x| -x));
        let functions = |x: Real| {
            let (sin, cos) = x.sin_cos_pi();
            [x.exp(), x.exp_m1(), x.ln(), sin, cos]
        };
        let all: Vec<_> = devices().iter().map(|device| map(device, &x, functions)).collect();
        let same = |a: f64, b: f64| a == b || a.is_nan() && b.is_nan();
        for (i, &x) in x.iter().enumerate() {
            let cos = sin_pi(0.5 - (x - 2.0 * (x / 2.0).round()).abs());
            for (k, plain) in [x.exp(), x.exp_m1(), x.ln(), sin_pi(x), cos].into_iter().enumerate()
            {
                let (traced, ulp) = (all[0][i][k], plain.abs().next_up() - plain.abs());
                let close = same(traced, plain) || (traced - plain).abs() <= 3.0 * ulp;
                assert!(close, "function {k} of {x:e} is {plain:e}, not {traced:e}");
                assert!(all.iter().all(|other| same(other[i][k], traced)));
            }
        }
    }
}
