//! SU(2) in a kernel, and its heatbath distribution.

use std::ops::Mul;

use crate::runtime::trace::{Complex, Id, Int, Real, State, repeat_until};

/// The coupling at which both proposals are accepted equally often, 71% of the time. On its own
/// side, each does better than that.
pub const SWITCH: f64 = 1.69;

/// This many attempts all fail with a probability below 10⁻³⁴.
const ATTEMPTS: u32 = 64;

/// The draws that one sample may use.
pub const DRAWS: u32 = 1 + 2 * ATTEMPTS;

/// The matrix with the rows (a, b) and (−b*, a*).
#[derive(Clone, Copy)]
pub struct Su2 {
    pub a: Complex,
    pub b: Complex,
}

impl Su2 {
    pub fn identity() -> Self {
        Self { a: Complex::new(1.0, 0.0), b: Complex::new(0.0, 0.0) }
    }

    /// The k ≥ 0 and the V with Re tr RW = k Re tr RV / 2 for every R in SU(2).
    pub fn project(w: [[Complex; 2]; 2]) -> (Real, Self) {
        let (a, b) = (w[0][0] + w[1][1].conj(), w[0][1] - w[1][0].conj());
        let k = (a.norm2() + b.norm2()).sqrt();
        let inverse = 1.0 / k;
        // Any V will do where k vanishes, or where its square has lost digits to underflow.
        (k, k.less(1e-140).select(Self::identity(), Self { a: a * inverse, b: b * inverse }))
    }

    pub fn dagger(self) -> Self {
        Self { a: self.a.conj(), b: -self.b }
    }

    /// The matrix times a column.
    pub fn rotate(self, upper: Complex, lower: Complex) -> [Complex; 2] {
        [
            Complex::dot([(self.a, upper), (self.b, lower)]),
            Complex::dot([(-self.b.conj(), upper), (self.a.conj(), lower)]),
        ]
    }

    /// A matrix X from the Haar measure times exp(α Re tr X / 2), or `otherwise` if every attempt
    /// fails. `uniform` gives two numbers in (0, 1] for each draw below [`DRAWS`].
    pub fn sample(alpha: Real, otherwise: Self, uniform: impl Fn(Int) -> [Real; 2]) -> Self {
        // d = 1 − Re tr X / 2 has the density √(d(2 − d)) exp(−αd) on [0, 2]. Creutz (1980)
        // proposes from the exponential, and Kennedy and Pendleton (1985) from √d times it.
        let alpha = alpha.max(1e-100);
        let small = alpha.less(SWITCH);
        let inverse = 1.0 / alpha;
        let span = (alpha * -2.0).exp_m1();
        let never = alpha.less(0.0);
        let (d, accepted) = repeat_until(ATTEMPTS, (alpha, never), |attempt, _| {
            let ([u, test], [v, angle]) = (uniform(attempt * 2 + 1), uniform(attempt * 2 + 2));
            // Creutz needs ln(1 + z). Adding back what 1 + z rounds off keeps it right as α → 0.
            let z = u * span;
            let sum = z + 1.0;
            let (_, cos) = angle.sin_cos_pi();
            let rest = small.select(z - (sum - 1.0), cos * cos * v.ln());
            let d = -(small.select(sum, u).ln() + rest) * inverse;
            let accepted = (test * test).less_or_equal(small.select(d, 0.5.into()) * (2.0 - d));
            ((d, accepted), accepted)
        });
        let [height, angle] = uniform(0.into());
        let (radius2, z) = (d * (2.0 - d), height.mul_add(2.0, -1.0));
        let (sin, cos) = (angle * 2.0).sin_cos_pi();
        let a = Complex::new(1.0 - d, radius2.sqrt() * z);
        let b = Complex::new(cos, sin) * (radius2 * z.mul_add(-z, 1.0)).sqrt();
        accepted.select(Self { a, b }, otherwise)
    }
}

impl Mul for Su2 {
    type Output = Self;
    fn mul(self, other: Self) -> Self {
        let [a, lower] = self.rotate(other.a, -other.b.conj());
        Self { a, b: -lower.conj() }
    }
}

impl State for Su2 {
    fn each(&mut self, visit: &mut dyn FnMut(&mut Id)) {
        self.a.each(visit);
        self.b.each(visit);
    }
}
