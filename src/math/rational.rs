//! Zolotarev's best rational approximation of 1/√x, as in Lüscher (2010), arXiv:1002.4232.

use std::f64::consts::FRAC_PI_2;

/// The widest range that a user may ask for.
pub const WIDEST: [f64; 2] = [1e-7, 1e3];

/// The product Π (x + ν²) / (x + μ²), with μ₁ < ν₁ < μ₂ < ….
#[derive(Clone, Debug, PartialEq)]
pub struct Rational {
    pub mu: Vec<f64>,
    pub nu: Vec<f64>,
}

/// The most factors that a user may ask for.
pub const MAX_POLES: usize = 40;

/// An approximation of 1/√x for √x within a range.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Approximation {
    pub range: [f64; 2],
    pub degree: Degree,
}

/// What sets its number of factors.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Degree {
    /// The relative error that it may have.
    Accuracy(f64),
    Poles(usize),
}

impl Approximation {
    pub fn rational(self) -> Rational {
        let [low, high] = self.range;
        match self.degree {
            Degree::Accuracy(accuracy) => Rational::inverse_root(self.range, accuracy),
            Degree::Poles(poles) => Rational::zolotarev(low / high, high, poles),
        }
    }

    /// The constant that brings its rational function nearest to 1/√x.
    pub fn normalisation(self) -> f64 {
        let rational = self.rational();
        2.0 / self.range.iter().map(|root| root * rational.at(root * root)).sum::<f64>()
    }
}

impl Rational {
    /// The product of the fewest factors that is a constant times 1/√x, within the relative error
    /// `accuracy`, for √x from `low` to `high`.
    ///
    /// # Panics
    /// Unless 10⁻¹⁰ `high` ≤ `low` < `high`, and `accuracy` is 10⁻¹² or more.
    pub fn inverse_root([low, high]: [f64; 2], accuracy: f64) -> Self {
        let is_accurate = |r: &Self| {
            // The error alternates between equal extremes, the first and the last at the ends.
            let [a, b] = [low, high].map(|root| root * r.at(root * root));
            (a - b).abs() <= accuracy * (a + b)
        };
        let mut candidates = (1..=100).map(|degree| Self::zolotarev(low / high, high, degree));
        candidates.find(is_accurate).expect("the range and the accuracy are within the limits")
    }

    fn zolotarev(ratio: f64, high: f64, degree: usize) -> Self {
        let parts = 2 * degree + 1;
        // cs(K − u) = k′ / cs(u), and near K the cotangent would lose digits.
        let root = |r: usize| match r.min(parts - r) {
            near if near == r => high * cs(r as f64 / parts as f64, ratio),
            near => high * ratio / cs(near as f64 / parts as f64, ratio),
        };
        let [mu, nu] = [0, 1].map(|odd| (1..=degree).rev().map(|r| root(2 * r - odd)).collect());
        Self { mu, nu }
    }

    pub fn at(&self, x: f64) -> f64 {
        self.mu.iter().zip(&self.nu).map(|(mu, nu)| (x + nu * nu) / (x + mu * mu)).product()
    }

    /// The products of the factors with μ below the first of the rising `cuts`, between each two,
    /// and above the last. Some may be empty.
    pub fn split(&self, cuts: &[f64]) -> Vec<Self> {
        let inner = cuts.iter().map(|&cut| self.mu.partition_point(|&mu| mu < cut));
        let ends: Vec<usize> = [0].into_iter().chain(inner).chain([self.mu.len()]).collect();
        let part = |of: &[f64], ends: &[usize]| of[ends[0]..ends[1]].to_vec();
        ends.windows(2).map(|e| Self { mu: part(&self.mu, e), nu: part(&self.nu, e) }).collect()
    }
}

pub fn squares(roots: &[f64]) -> Vec<f64> {
    roots.iter().map(|root| root * root).collect()
}

/// The r of Π (x + zero) / (x + pole) = 1 + Σ r / (x + pole).
pub fn residues(zeros: &[f64], poles: &[f64]) -> Vec<f64> {
    let factor =
        |k: usize, l: usize| (zeros[l] - poles[k]) / if l == k { 1.0 } else { poles[l] - poles[k] };
    (0..poles.len()).map(|k| (0..poles.len()).map(|l| factor(k, l)).product()).collect()
}

/// Jacobi's cn / sn at this `share` of the quarter period K, for the complementary modulus k′. By
/// Gauss's descending transformation, in a form that subtracts nothing.
fn cs(share: f64, complement: f64) -> f64 {
    let mut means = vec![(1.0, complement)];
    while let Some(&(a, b)) = means.last().filter(|(a, b)| a - b > 1e-15 * a) {
        means.push((0.5 * (a + b), (a * b).sqrt()));
    }
    let (limit, _) = means.pop().expect("the first pair is there");
    // c = a cs and dn at each level, from the last, where the functions are circular.
    let (mut c, mut dn, mut above) = (limit / (FRAC_PI_2 * share).tan(), 1.0, limit);
    for &(a, b) in means.iter().rev() {
        let square = c * c / above;
        (c, dn, above) = (c * dn, (b + square) / (a + square), a);
    }
    c
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded(100))]

        #[test]
        fn the_approximation_holds_throughout_its_range(
            decades in 0.001..10.0, high in 0.5..50.0, digits in 2.0..12.0f64, cut in 0.0..1.0,
        ) {
            let (low, accuracy) = (high * 0.1f64.powf(decades), 0.1f64.powf(digits));
            let r = Rational::inverse_root([low, high], accuracy);
            let roots = (0..=2000).map(|i| low * (high / low).powf(f64::from(i) / 2000.0));
            let values: Vec<f64> = roots.map(|root| root * r.at(root * root)).collect();
            let [least, most] = [f64::min, f64::max].map(|f| values.iter().copied().fold(values[0], f));
            // Each factor rounds a few times.
            prop_assert!((most - least) / (most + least) <= accuracy + 1e-14);

            let (x, mut product) = (low * high, 1.0);
            for part in r.split(&[cut, 2.0 * cut]) {
                let [zeros, poles] = [&part.nu, &part.mu].map(|v| v.iter().map(|a| a * a).collect::<Vec<_>>());
                let terms = residues(&zeros, &poles).into_iter().zip(&poles);
                product *= terms.fold(1.0, |sum, (residue, pole)| sum + residue / (x + pole));
            }
            prop_assert!((product / r.at(x) - 1.0).abs() < 1e-12);
        }
    }
}
