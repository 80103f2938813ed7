//! Complex numbers in a kernel.

use std::ops::{Add, Mul, Neg, Sub};

use super::Real;
use super::program::{Code, Id, Kind, emit_many};

/// A complex number in a kernel. Conjugation, negation and multiplication by i are free.
#[derive(Clone, Copy, Debug)]
pub struct Complex {
    /// The real part.
    pub re: Real,
    /// The imaginary part.
    pub im: Real,
}

impl Complex {
    /// `re + i im`.
    pub fn new(re: impl Into<Real>, im: impl Into<Real>) -> Self {
        Self { re: re.into(), im: im.into() }
    }

    /// The complex conjugate.
    pub fn conj(self) -> Self {
        Self::new(self.re, -self.im)
    }

    /// `i * self`.
    pub fn times_i(self) -> Self {
        Self::new(-self.im, self.re)
    }

    /// The squared modulus.
    pub fn norm2(self) -> Real {
        self.im.mul_add(self.im, self.re * self.re)
    }

    /// Σ aᵢbᵢ, without conjugation. The fastest way to write sums of products.
    pub fn dot(terms: impl IntoIterator<Item = (Self, Self)>) -> Self {
        Self::accumulate(None, terms)
    }

    /// `self` + Σ aᵢbᵢ.
    pub fn plus_dot(self, terms: impl IntoIterator<Item = (Self, Self)>) -> Self {
        Self::accumulate(Some(self), terms)
    }

    fn accumulate(start: Option<Self>, terms: impl IntoIterator<Item = (Self, Self)>) -> Self {
        let numbers = start.into_iter().chain(terms.into_iter().flat_map(|(a, b)| [a, b]));
        let inputs: Vec<Id> = numbers.flat_map(|z| [z.re.0, z.im.0]).collect();
        if inputs.len() < 4 {
            return start.unwrap_or_else(|| Self::new(0.0, 0.0));
        }
        let mut outputs = emit_many(Code::ComplexDot, &inputs, Kind::Real, 2).map(Real);
        let mut next = || outputs.next().expect("two outputs");
        Self::new(next(), next())
    }
}

impl Add for Complex {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self::new(self.re + other.re, self.im + other.im)
    }
}

impl Sub for Complex {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self::new(self.re - other.re, self.im - other.im)
    }
}

impl Neg for Complex {
    type Output = Self;
    fn neg(self) -> Self {
        Self::new(-self.re, -self.im)
    }
}

impl Mul for Complex {
    type Output = Self;
    fn mul(self, other: Self) -> Self {
        Self::dot([(self, other)])
    }
}

impl<T: Into<Real>> Mul<T> for Complex {
    type Output = Self;
    fn mul(self, factor: T) -> Self {
        let factor = factor.into();
        Self::new(self.re * factor, self.im * factor)
    }
}
