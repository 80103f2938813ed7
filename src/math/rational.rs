//! Rational approximations of x^−p.
//!
//! That of 1/√x is Zolotarev's, which is the best, as in Lüscher (2010), arXiv:1002.4232. Other powers are
//! interpolated where its error vanishes, which is nearly as good.

use std::f64::consts::FRAC_PI_2;

/// The widest range that a user may ask for.
pub const WIDEST: [f64; 2] = [1e-7, 1e3];

/// The product Π (x + ν²) / (x + μ²), with μ₁ < ν₁ < μ₂ < …. The last zero may be missing.
#[derive(Clone, Debug, PartialEq)]
pub struct Rational {
    pub mu: Vec<f64>,
    pub nu: Vec<f64>,
}

/// The most factors that a user may ask for.
pub const MAX_POLES: usize = 40;

/// An approximation of x^−`power` for √x within a range.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Approximation {
    /// Between 0 and 1.
    pub power: f64,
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
    /// The product that is a constant times the power. For an accuracy it has the fewest factors.
    ///
    /// # Panics
    /// Unless 10⁻¹⁰ `high` ≤ `low` < `high`, and the accuracy is 10⁻¹² or more.
    pub fn rational(self) -> Rational {
        let accuracy = match self.degree {
            Degree::Accuracy(accuracy) => accuracy,
            Degree::Poles(poles) => return self.with_poles(poles),
        };
        // No power needs fewer poles than the square root, less one.
        let fewest = if self.is_square_root() {
            1
        } else {
            Self { power: 0.5, ..self }.rational().mu.len().max(2) - 1
        };
        (fewest..=100)
            .map(|poles| self.with_poles(poles))
            .find(|rational| self.is_met_by(rational, accuracy))
            .expect("the range and the accuracy are within the limits")
    }

    fn is_square_root(self) -> bool {
        self.power == 0.5
    }

    fn with_poles(self, poles: usize) -> Rational {
        let [low, high] = self.range;
        if self.is_square_root() {
            Rational::zolotarev(low / high, high, poles)
        } else {
            Rational::interpolating(self.power, low / high, high, poles)
        }
    }

    /// Whether the relative error of `r`, at its best normalisation, is within `accuracy` on the range.
    fn is_met_by(self, r: &Rational, accuracy: f64) -> bool {
        let [low, high] = self.range;
        // Zolotarev's error alternates between equal extremes, the first and the last at the ends. Other powers
        // have theirs near his, so they are sampled four times as densely, and keep a margin.
        let (intervals, margin) =
            if self.is_square_root() { (1, 1.0) } else { (4 * (2 * r.mu.len() + 1), 0.9) };
        let inner = (1..intervals).map(|n| high * dn(n as f64 / intervals as f64, low / high));
        let ratios = [low, high].into_iter().chain(inner).map(|root| self.ratio(r, root));
        let (most, least) =
            ratios.fold((0.0, f64::MAX), |(most, least), x| (x.max(most), x.min(least)));
        most - least <= accuracy * (most + least) * margin
    }

    /// r(x) over x^−`power`, given √x.
    fn ratio(self, r: &Rational, root: f64) -> f64 {
        (if self.is_square_root() { root } else { root.powf(2.0 * self.power) }) * r.at(root * root)
    }

    /// The constant that brings its rational function nearest to the power.
    pub fn normalisation(self) -> f64 {
        let rational = self.rational();
        2.0 / self.range.iter().map(|&root| self.ratio(&rational, root)).sum::<f64>()
    }
}

impl Rational {
    /// 1/x exactly, with a zero and a pole at each of the rising `cuts`.
    pub fn inverse(cuts: &[f64]) -> Self {
        Self { mu: [&[0.0], cuts].concat(), nu: cuts.into() }
    }

    /// 1 over this one, which has all its zeros.
    pub fn reciprocal(&self) -> Self {
        Self { mu: self.nu.clone(), nu: self.mu.clone() }
    }

    /// Thiele's continued fraction of x^`power`. From the lowest point up, its terms are all positive, and give
    /// its zeros and poles to nearly every digit.
    fn interpolating(power: f64, ratio: f64, high: f64, degree: usize) -> Self {
        let count = 2 * degree + 1;
        let x = Vec::from_iter(
            (0..count).rev().map(|n| dn((n as f64 + 0.5) / count as f64, ratio).powi(2)),
        );
        let mut terms = Vec::from_iter(x.iter().map(|x| x.powf(power)));
        for k in 0..count {
            for j in k + 1..count {
                terms[j] = (x[j] - x[k]) / (terms[j] - terms[k]);
            }
        }
        // The fraction from its `first` term on has as many zeros above −y as it has negative tails there.
        let zeros_above = |y: f64, first: usize| {
            let tails = (first..count - 1).rev().scan(terms[count - 1], |tail, k| {
                *tail = terms[k] - (y + x[k]) / *tail;
                Some(*tail)
            });
            tails.filter(|&tail| tail < 0.0).count()
        };
        let root = |number: usize, first: usize| {
            // Bisection in the logarithm, which 70 steps take to the last bit.
            let halve = |[low, high]: [f64; 2], _| {
                let middle = (low * high).sqrt();
                if zeros_above(middle, first) > number { [low, middle] } else { [middle, high] }
            };
            high * (0..70).fold([1e-40, 1e20], halve)[1].sqrt()
        };
        let [mu, nu] = [0, 1].map(|first| (0..degree).map(|number| root(number, first)).collect());
        Self { mu, nu }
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
        let part = |of: &[f64], ends: &[usize]| of[ends[0]..ends[1].min(of.len())].to_vec();
        ends.windows(2).map(|e| Self { mu: part(&self.mu, e), nu: part(&self.nu, e) }).collect()
    }
}

pub fn squares(roots: &[f64]) -> Vec<f64> {
    roots.iter().map(|root| root * root).collect()
}

/// The r of Π (x + zero) / (x + pole) = 1 + Σ r / (x + pole). With one zero less, the 1 is missing.
pub fn residues(zeros: &[f64], poles: &[f64]) -> Vec<f64> {
    let factor = |k: usize, l: usize| {
        zeros.get(l).map_or(1.0, |zero| zero - poles[k])
            / if l == k { 1.0 } else { poles[l] - poles[k] }
    };
    (0..poles.len()).map(|k| (0..poles.len()).map(|l| factor(k, l)).product()).collect()
}

/// Jacobi's dn, with the arguments of [`cs`].
fn dn(share: f64, complement: f64) -> f64 {
    if share > 0.5 {
        return complement / dn(1.0 - share, complement);
    }
    let square = cs(share, complement).powi(2);
    ((square + complement * complement) / (square + 1.0)).sqrt()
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
            quarters in 1..4,
        ) {
            let (low, accuracy) = (high * 0.1f64.powf(decades), 0.1f64.powf(digits));
            let power = f64::from(quarters) / 4.0;
            let r = Approximation { power, range: [low, high], degree: Degree::Accuracy(accuracy) }.rational();
            let roots = (0..=2000).map(|i| low * (high / low).powf(f64::from(i) / 2000.0));
            let values: Vec<f64> = roots.map(|root| root.powf(2.0 * power) * r.at(root * root)).collect();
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
