//! Projections of a complex matrix onto SU(3), and onto U(3).
//!
//! Both of the former start from M = L diag(σ₁, σ₂, σ₃e^{iφ}) R with L and R in SU(3) and σ₁ ≥ σ₂ ≥ σ₃ ≥ 0, and
//! give W = L diag(e^{−iθ₁}, e^{−iθ₂}, e^{i(θ₁+θ₂)}) R. Then
//!
//!   Re tr W†M = σ₁ cos θ₁ + σ₂ cos θ₂ + σ₃ cos θ₃,  with θ₁ + θ₂ + θ₃ = φ,
//!
//! and the two differ only in how they share out φ. Unlike repeated maximisation in SU(2)
//! subgroups, this converges quadratically, and cannot end on a maximum that is only local.

use std::array::from_fn;

use super::su3::{ColourVector, Matrix, inner};
use crate::params::keywords;
use crate::runtime::trace::{Complex, Real, repeat_until};

/// Rows are orthogonal, and angles equal, if they miss by a few roundings.
const CONVERGED: f64 = 1e-15;

/// Rows become orthogonal in five or six sweeps at worst.
const SWEEPS: u32 = 32;

/// Newton's method takes 30 steps where the maximum is about to split in two, and else about four.
const NEWTON_STEPS: u32 = 64;

keywords! {
    /// Which W in SU(3) stands for a matrix M.
    Projection {
        /// The one with the largest Re tr W†M.
        Max,
        /// M (M†M)^(−1/2), divided by the cube root of its determinant that is nearest to 1.
        Polar,
    }
}

impl Projection {
    /// The projection of `m`, or `otherwise` if there is none because its rank is below 2.
    pub(super) fn of(self, m: Matrix, otherwise: Matrix) -> Matrix {
        let rows = orthogonal_rows(m);
        let (left, [first, second, third], right) = factors(m, rows);
        let phi = third.arg_pi();
        let [a, b] = match self {
            Self::Polar => [unit(phi * (1.0 / 3.0)); 2],
            Self::Max => {
                let smallest = third.norm2().sqrt();
                let ratios = [first, second].map(|sigma| (smallest / sigma.re).min(1.0));
                let phases = best_phases(phi.abs(), ratios);
                phi.less(0.0).select(phases.map(Complex::conj), phases)
            }
        };
        let phases = [a.conj(), b.conj(), a * b];
        let w = left * Matrix::from_fn(|i, j| phases[i] * right.0[i][j]);
        let [first, second] = [0, 1].map(|i| norm2(rows[i]));
        second.less_or_equal(first * (CONVERGED * CONVERGED)).select(otherwise, w)
    }
}

/// L, the diagonal and R, given the [`orthogonal_rows`] of `m`.
fn factors(m: Matrix, rows: [ColourVector; 3]) -> (Matrix, [Complex; 3], Matrix) {
    let right = Matrix(rows).reunitarised();
    let diagonal = from_fn(|i| inner(right.0[i], rows[i]));
    ((right * m.dagger()).reunitarised().dagger(), diagonal, right)
}

/// M = L diag(σ) R with L and R in U(3), if the rank of M is at least 2.
pub(crate) struct Singular {
    left: Matrix,
    values: [Real; 3],
    right: Matrix,
}

impl Singular {
    pub fn of(m: Matrix) -> Self {
        let (left, [first, second, third], Matrix([a, b, c])) = factors(m, orthogonal_rows(m));
        let smallest = third.norm2().sqrt();
        let phase = smallest.equals(0.0).select(Complex::new(1.0, 0.0), third * (1.0 / smallest));
        let right = Matrix([a, b, c.map(|z| z * phase)]);
        Self { left, values: [first.re, second.re, smallest], right }
    }

    /// W = M (M†M)^(−1/2), which keeps the phase of the determinant.
    pub fn unitary_part(&self) -> Matrix {
        self.left * self.right
    }

    /// The G′ for which Re tr G†δW = Re tr G′†δM, given the `gradient` G.
    pub fn pull_back(&self, gradient: Matrix) -> Matrix {
        let Matrix(g) = self.left.dagger() * gradient * self.right.dagger();
        let entry = |i: usize, j: usize| {
            (g[i][j] - g[j][i].conj()) * (1.0 / (self.values[i] + self.values[j]))
        };
        self.left * Matrix::from_fn(entry) * self.right
    }
}

/// e^{iπx}.
fn unit(x: Real) -> Complex {
    let (sin, cos) = x.sin_cos_pi();
    Complex::new(cos, sin)
}

fn norm2(row: ColourVector) -> Real {
    inner(row, row).re
}

/// The rows of L†M, which are orthogonal and fall in length, by Jacobi's rotations.
fn orthogonal_rows(m: Matrix) -> [ColourVector; 3] {
    const PAIRS: [(usize, usize); 3] = [(0, 1), (0, 2), (1, 2)];
    repeat_until(SWEEPS, m.0, |_, mut rows| {
        for (i, j) in PAIRS {
            [rows[i], rows[j]] = orthogonal_pair(rows[i], rows[j]);
        }
        let norms = rows.map(norm2);
        let [a, b, c] = PAIRS.map(|(i, j)| {
            let allowed = norms[i] * norms[j] * (CONVERGED * CONVERGED);
            allowed.less(inner(rows[i], rows[j]).norm2())
        });
        (rows, !(a | b | c))
    })
}

/// Two rows after the rotation in SU(2) that makes them orthogonal, and the first the longer.
fn orthogonal_pair(a: ColourVector, b: ColourVector) -> [ColourVector; 2] {
    let half_gap = (norm2(a) - norm2(b)) * 0.5;
    let overlap = inner(b, a);
    let radius = half_gap.mul_add(half_gap, overlap.norm2()).sqrt();
    // The leading eigenvector of the rows' Gram matrix, in whichever form has no cancellation.
    let large = Complex::new(radius + half_gap.abs(), 0.0);
    let vector = half_gap.less(0.0).select([overlap, large], [large, overlap.conj()]);
    let factor = 1.0 / (radius * large.re * 2.0).sqrt();
    let unchanged = [Complex::new(1.0, 0.0), Complex::new(0.0, 0.0)];
    // Any rotation will do where the radius vanishes, or its square has lost digits to underflow.
    let [u, v] = radius.less(1e-140).select(unchanged, vector.map(|z| z * factor));
    [(u.conj(), v.conj()), (-v, u)].map(|(p, q)| from_fn(|k| Complex::dot([(p, a[k]), (q, b[k])])))
}

/// e^{iθ₁} and e^{iθ₂} at the maximum, for φ/π from 0 to 1 and the ratios σ₃/σ₁ and σ₃/σ₂.
///
/// There all σᵢ sin θᵢ are equal, which makes the sum of the angles a concave function of θ₃.
/// Newton's method from θ₃ = 0 thus climbs to the first solution, which is the global maximum.
fn best_phases(phi: Real, ratios: [Real; 2]) -> [Complex; 2] {
    let start = (phi / (ratios[0] + ratios[1] + 1.0), [Complex::new(1.0, 0.0); 2]);
    let (_, phases) = repeat_until(NEWTON_STEPS, start, |_, (theta, _)| {
        let Complex { re: cos, im: sin } = unit(theta);
        let [a, b] = ratios.map(|ratio| {
            let rest = (1.0 - ratio) * (1.0 + ratio) * sin;
            Complex::new(rest.mul_add(sin, cos * cos).sqrt(), ratio * sin)
        });
        let missing = phi - theta - (a * b).arg_pi();
        let slope = cos.mul_add(ratios[0] / a.re + ratios[1] / b.re, 1.0);
        ((theta + missing / slope, [a, b]), !Real::from(CONVERGED).less(missing))
    });
    phases
}
