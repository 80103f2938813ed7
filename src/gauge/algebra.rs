//! The Lie algebra su(3) in a kernel, and its exponential.

use std::array::from_fn;
use std::f64::consts::FRAC_1_SQRT_2;

use super::su3::Matrix;
use crate::runtime::trace::{Complex, Id, Int, Real, State, Value, repeat_until};

/// The series of the exponential ends at this power. For eigenvalues up to [`SMALL`], the next
/// term is below 3 × 10⁻¹⁸.
const ORDER: u32 = 10;
const SMALL: f64 = 0.125;

/// A traceless anti-Hermitian 3 × 3 matrix X, in eight reals: X₁₂, X₂₀, X₀₁, Im X₀₀ and Im X₁₁.
#[derive(Clone, Copy)]
pub struct Algebra([Real; 8]);

impl Algebra {
    /// `factor` times TA(M) = (M − M†)/2 − tr(M − M†)/6.
    pub fn part_of(Matrix(m): Matrix, factor: Real) -> Self {
        let half = factor * 0.5;
        let [a, b, c] = [0, 1, 2].map(others).map(|(i, j)| (m[i][j] - m[j][i].conj()) * half);
        let mean = Matrix(m).trace().im * (1.0 / 3.0);
        let [d, e] = [0, 1].map(|k| (m[k][k].im - mean) * factor);
        Self([a.re, a.im, b.re, b.im, c.re, c.im, d, e])
    }

    /// A sample of the weight exp(−`dot(X, X)`), from four with the weight exp(−|z|²).
    pub fn gaussian([a, b, c, d]: [Complex; 4]) -> Self {
        let [a, b, c] = [a, b, c].map(|z| z * FRAC_1_SQRT_2);
        let (third, eighth) = (d.re * FRAC_1_SQRT_2, d.im * (1.0 / 6f64.sqrt()));
        Self([a.re, a.im, b.re, b.im, c.re, c.im, eighth + third, eighth - third])
    }

    /// X itself.
    pub fn matrix(self) -> Matrix {
        anti_hermitian(self.off(), self.diagonal())
    }

    /// `factor` X.
    pub fn times(self, factor: Real) -> Self {
        Self(self.0.map(|x| x * factor))
    }

    /// `factor` [X, Y].
    pub fn commutator(self, other: Self, factor: Real) -> Self {
        Self::part_of(self.matrix() * other.matrix(), factor * 2.0)
    }

    /// `self + factor other`.
    pub fn plus_multiple(self, factor: Real, other: Self) -> Self {
        Self(from_fn(|i| other.0[i].mul_add(factor, self.0[i])))
    }

    /// −tr XY, which is positive for X = Y.
    pub fn dot(self, other: Self) -> Real {
        let ([x, y], [d, e]) = ([self, other].map(Self::off), [self, other].map(Self::diagonal));
        let off = Complex::dot(x.into_iter().zip(y.map(Complex::conj))).re;
        (0..3).fold(off * 2.0, |sum, k| d[k].mul_add(e[k], sum))
    }

    /// exp(X) M. Rounding grows with X, to 10⁻¹⁴ at eigenvalues of 8, the most that smearing brings.
    pub fn rotate(self, m: Matrix) -> Matrix {
        // Adding a small change to M rounds less than multiplying it by a matrix near 1.
        m.plus_product(self.exp_m1(), m)
    }

    /// exp(X) − 1, from the series of Y = X / 2ⁿ and n squarings. Both work on the coefficients of
    /// 1, Y and Y², since Y³ = det Y − tY with t = −tr Y²/2 (Cayley and Hamilton). Unlike the closed
    /// form, this has no special cases where eigenvalues meet.
    fn exp_m1(self) -> Matrix {
        // No eigenvalue's square exceeds two thirds of −tr X².
        let norm2 = self.dot(self);
        let excess = (norm2 * (2.0 / (3.0 * SMALL * SMALL))).max(1.0);
        let squarings = (excess.exponent() >> 1) + 1;
        let scale = Real::power_of_two(Int::from(0) - squarings);
        let y = self.times(scale);
        let off = y.off();
        let diagonal = y.diagonal();
        let t = norm2 * (scale * scale * 0.5);
        let norms = off.map(Complex::norm2);
        let cycle = (off[0] * off[1] * off[2]).im;
        let product = diagonal[0] * diagonal[1] * diagonal[2];
        // The determinant is i times this.
        let det =
            (0..3).fold(cycle.mul_add(2.0, -product), |s, k| diagonal[k].mul_add(norms[k], s));

        let term =
            |n: u32| if n == 0 { 0.0 } else { 1.0 / (1..=n).map(f64::from).product::<f64>() };
        let highest = [2, 1, 0].map(|below| Complex::new(term(ORDER - below), 0.0));
        let series = (0..ORDER - 2).rev().fold(highest, |[f0, f1, f2], n| {
            let linear = Complex::new(f2.re.mul_add(-t, f0.re), f2.im.mul_add(-t, f0.im));
            [Complex::new(f2.im.mul_add(-det, term(n)), f2.re * det), linear, f1]
        });
        // (1 + f)² − 1 = f (2 + f). A double's exponent bounds the rounds.
        let [f0, f1, f2] = repeat_until(513, series, |round, [f0, f1, f2]| {
            let cubic = f1 * f2 * 2.0;
            let quartic = f2 * f2;
            let det = Complex::new(0.0, det);
            let t = Complex::new(-t, 0.0);
            let two_plus = Complex::new(f0.re + 2.0, f0.im);
            let both = two_plus + f0;
            let squared = [
                Complex::dot([(cubic, det), (f0, two_plus)]),
                Complex::dot([(quartic, det), (cubic, t), (f1, both)]),
                Complex::dot([(quartic, t), (f1, f1), (f2, both)]),
            ];
            (squared, squarings.less(round + 2))
        });

        let mut m = Matrix::zero().0;
        for k in 0..3 {
            let (i, j) = others(k);
            let square = (off[i] * off[j]).conj() - off[k].times_i() * diagonal[k];
            m[i][j] = Complex::dot([(f2, square), (f1, off[k])]);
            m[j][i] = Complex::dot([(f2, square.conj()), (f1, -off[k].conj())]);
            let square = -diagonal[k].mul_add(diagonal[k], norms[i] + norms[j]);
            let linear = Complex::new(0.0, diagonal[k]);
            let square = Complex::new(square, 0.0);
            m[k][k] = f0.plus_dot([(f2, square), (f1, linear)]);
        }
        Matrix(m)
    }

    /// X₁₂, X₂₀ and X₀₁.
    fn off(self) -> [Complex; 3] {
        from_fn(|k| Complex::new(self.0[2 * k], self.0[2 * k + 1]))
    }

    /// The imaginary parts of the diagonal.
    fn diagonal(self) -> [Real; 3] {
        [self.0[6], self.0[7], -(self.0[6] + self.0[7])]
    }
}

/// The anti-Hermitian X with these X₁₂, X₂₀ and X₀₁, and these imaginary parts on its diagonal.
pub fn anti_hermitian(off: [Complex; 3], diagonal: [Real; 3]) -> Matrix {
    Matrix::from_fn(|i, j| match (j + 3 - i) % 3 {
        0 => Complex::new(0.0, diagonal[i]),
        1 => off[3 - i - j],
        _ => -off[3 - i - j].conj(),
    })
}

/// The two indices that follow `k` in a cycle.
fn others(k: usize) -> (usize, usize) {
    ((k + 1) % 3, (k + 2) % 3)
}

impl State for Algebra {
    fn each(&mut self, visit: &mut dyn FnMut(&mut Id)) {
        self.0.each(visit);
    }
}

impl Value for Algebra {
    const REALS: usize = 8;
    fn from_reals(next: &mut dyn FnMut() -> Real) -> Self {
        Self(Value::from_reals(next))
    }
}
