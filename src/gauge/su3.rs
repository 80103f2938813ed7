//! Colour matrices and vectors in a kernel.

use std::array::from_fn;
use std::ops::{Add, Mul, Sub};

use crate::runtime::trace::{Complex, Id, Real, State, Value};

/// Three colours.
pub type ColourVector = [Complex; 3];

/// a†b.
pub fn inner(a: ColourVector, b: ColourVector) -> Complex {
    Complex::dot(a.map(Complex::conj).into_iter().zip(b))
}

/// A complex 3 × 3 matrix, by rows.
#[derive(Clone, Copy)]
pub struct Matrix(pub [ColourVector; 3]);

impl Matrix {
    /// The matrix with `element(row, column)` in each place.
    pub fn from_fn(element: impl Fn(usize, usize) -> Complex) -> Self {
        Self(from_fn(|i| from_fn(|j| element(i, j))))
    }

    /// The unit matrix.
    pub fn identity() -> Self {
        Self::from_fn(|i, j| Complex::new(f64::from(i == j), 0.0))
    }

    /// The matrix of SU(3) that starts with these two orthonormal rows.
    pub(crate) fn from_rows(a: ColourVector, b: ColourVector) -> Self {
        let cross = |i: usize, j: usize| Complex::dot([(a[i], b[j]), (-a[j], b[i])]).conj();
        Self([a, b, [cross(1, 2), cross(2, 0), cross(0, 1)]])
    }

    /// The matrix of SU(3) that Gram–Schmidt makes of the first two rows.
    pub fn reunitarised(self) -> Self {
        let normalised = |row: ColourVector| {
            let factor = 1.0 / inner(row, row).re.sqrt();
            row.map(|z| z * factor)
        };
        let (a, b) = (normalised(self.0[0]), self.0[1]);
        let overlap = inner(a, b);
        Self::from_rows(a, normalised(from_fn(|i| b[i].plus_dot([(-overlap, a[i])]))))
    }

    /// The determinant.
    pub fn determinant(self) -> Complex {
        let [a, b, c] = self.0;
        inner(Self::from_rows(a, b).0[2], c)
    }

    /// The Hermitian conjugate, which costs nothing.
    pub fn dagger(self) -> Self {
        Self::from_fn(|i, j| self.0[j][i].conj())
    }

    /// The sum of the diagonal.
    pub fn trace(self) -> Complex {
        self.0[0][0] + self.0[1][1] + self.0[2][2]
    }

    /// `self + factor a`.
    pub(crate) fn plus_multiple(self, factor: Real, a: Self) -> Self {
        Self::from_fn(|i, j| {
            let (z, a) = (self.0[i][j], a.0[i][j]);
            Complex::new(a.re.mul_add(factor, z.re), a.im.mul_add(factor, z.im))
        })
    }

    /// Re tr(`self` `other`†).
    pub(crate) fn overlap(self, other: Self) -> Real {
        let conjugates = other.0.into_iter().flatten().map(Complex::conj);
        Complex::dot(self.0.into_iter().flatten().zip(conjugates)).re
    }

    /// `self + a b`.
    pub(crate) fn plus_product(self, a: Self, b: Self) -> Self {
        Self::from_fn(|i, j| self.0[i][j].plus_dot((0..3).map(|k| (a.0[i][k], b.0[k][j]))))
    }
}

impl Add for Matrix {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self::from_fn(|i, j| self.0[i][j] + other.0[i][j])
    }
}

impl Sub for Matrix {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self::from_fn(|i, j| self.0[i][j] - other.0[i][j])
    }
}

impl Mul for Matrix {
    type Output = Self;
    fn mul(self, other: Self) -> Self {
        Self::from_fn(|i, j| Complex::dot((0..3).map(|k| (self.0[i][k], other.0[k][j]))))
    }
}

impl Mul<ColourVector> for Matrix {
    type Output = ColourVector;
    fn mul(self, vector: ColourVector) -> ColourVector {
        self.0.map(|row| Complex::dot(row.into_iter().zip(vector)))
    }
}

impl Mul<Real> for Matrix {
    type Output = Self;
    fn mul(self, factor: Real) -> Self {
        Self::from_fn(|i, j| self.0[i][j] * factor)
    }
}

impl State for Matrix {
    fn each(&mut self, visit: &mut dyn FnMut(&mut Id)) {
        self.0.each(visit);
    }
}

impl Value for Matrix {
    const REALS: usize = 18;
    fn from_reals(next: &mut dyn FnMut() -> Real) -> Self {
        Self(Value::from_reals(next))
    }
}
