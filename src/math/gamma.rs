//! The sixteen products of gamma matrices, in the DeGrand–Rossi basis.
//!
//! Γ(n) = γ_x^b₀ γ_y^b₁ γ_z^b₂ γ_t^b₃ for n = b₀ + 2b₁ + 4b₂ + 8b₃, so Γ(15) = γ₅. Each has one
//! element in every row, and that is a power of i.

use std::ops::{Mul, Neg};

use num_complex::Complex64;

/// Any matrix in spin.
pub type SpinMatrix = nalgebra::Matrix4<Complex64>;

/// For γ_x, γ_y, γ_z and γ_t, the column and the power of i of each row's element.
const GENERATORS: [[(usize, usize); 4]; 4] = [
    [(3, 1), (2, 1), (1, 3), (0, 3)],
    [(3, 2), (2, 0), (1, 0), (0, 2)],
    [(2, 1), (3, 3), (0, 3), (1, 1)],
    [(2, 0), (3, 0), (0, 0), (1, 0)],
];

/// The column of the one element in a row of γ_μ, and that element as a power of i.
pub(crate) const fn gamma_entry(mu: usize, row: usize) -> (usize, usize) {
    GENERATORS[mu][row]
}

/// Plus or minus Γ(index).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct GammaProduct {
    /// From 0 to 15.
    pub index: u8,
    /// Whether it is −Γ(index).
    pub negative: bool,
}

impl GammaProduct {
    /// γ₅ = diag(1, 1, −1, −1).
    pub const FIVE: Self = Self::new(15);

    /// Γ(index).
    pub const fn new(index: u8) -> Self {
        Self { index, negative: false }
    }

    /// Γ†. It is unitary, and its square is ±1.
    pub fn adjoint(self) -> Self {
        if (self * self).negative { -self } else { self }
    }

    /// All its elements.
    pub fn matrix(self) -> SpinMatrix {
        SpinMatrix::from_fn(|row, column| match self.element(row) {
            (own, power) if own == column => Complex64::I.powu(power.into()),
            _ => Complex64::ZERO,
        })
    }

    /// The column of this row's element, and the element as a power of i from 0 to 3.
    pub fn element(self, row: usize) -> (usize, u8) {
        assert!(self.index < 16, "there is no Gamma({})", self.index);
        let factors = (0..4).filter(|mu| self.index >> mu & 1 == 1);
        factors.fold((row, 2 * u8::from(self.negative)), |(row, power), mu| {
            let (column, more) = gamma_entry(mu, row);
            (column, (power + more as u8) % 4)
        })
    }
}

impl Mul for GammaProduct {
    type Output = Self;
    fn mul(self, other: Self) -> Self {
        // Each factor of `other` anticommutes its way past the later directions of `self`.
        let swaps: u32 = (1..4).map(|gap| ((self.index >> gap) & other.index).count_ones()).sum();
        let negative = self.negative ^ other.negative ^ (swaps % 2 == 1);
        Self { index: self.index ^ other.index, negative }
    }
}

impl Neg for GammaProduct {
    type Output = Self;
    fn neg(self) -> Self {
        Self { negative: !self.negative, ..self }
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use std::array::from_fn;

    use num_complex::Complex64;

    use super::GammaProduct;

    pub type Dense<const N: usize> = [[Complex64; N]; N];

    pub fn times<const N: usize>(a: Dense<N>, b: Dense<N>) -> Dense<N> {
        from_fn(|i| from_fn(|j| (0..N).map(|k| a[i][k] * b[k][j]).sum()))
    }

    fn diagonal(elements: [f64; 4]) -> Dense<4> {
        from_fn(|i| from_fn(|j| (elements[i] * f64::from(i == j)).into()))
    }

    /// The product of the explicit matrices.
    pub fn dense(gamma: GammaProduct) -> Dense<4> {
        let (o, l, i) = (Complex64::ZERO, Complex64::ONE, Complex64::I);
        let generators = [
            [[o, o, o, i], [o, o, i, o], [o, -i, o, o], [-i, o, o, o]],
            [[o, o, o, -l], [o, o, l, o], [o, l, o, o], [-l, o, o, o]],
            [[o, o, i, o], [o, o, o, -i], [-i, o, o, o], [o, i, o, o]],
            [[o, o, l, o], [o, o, o, l], [l, o, o, o], [o, l, o, o]],
        ];
        let factors = (0..4).filter(|mu| gamma.index & (1 << mu) != 0).map(|mu| generators[mu]);
        factors.fold(diagonal([if gamma.negative { -1.0 } else { 1.0 }; 4]), times)
    }

    #[test]
    fn elements_and_products_are_those_of_the_explicit_matrices() {
        assert_eq!(dense(GammaProduct::FIVE), diagonal([1.0, 1.0, -1.0, -1.0]));
        let all = || (0..16).map(GammaProduct::new).flat_map(|gamma| [gamma, -gamma]);
        for a in all() {
            let mut sparse = diagonal([0.0; 4]);
            for row in 0..4 {
                let (column, power) = a.element(row);
                sparse[row][column] = Complex64::I.powu(power.into());
            }
            assert_eq!(sparse, dense(a));
            all().for_each(|b| assert_eq!(dense(a * b), times(dense(a), dense(b))));
        }
    }
}
