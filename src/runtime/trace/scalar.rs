//! The numbers of a kernel's body.

use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Rem, Shl, Shr, Sub};

use super::program::{Code, Id, IntOp, Kind, constant, emit, emit_many, parameter};

/// A double-precision real in a kernel.
#[derive(Clone, Copy, Debug)]
pub struct Real(pub(crate) Id);

/// A 32-bit unsigned integer in a kernel. Its arithmetic wraps around, shifts take their count
/// modulo 32, and a divisor of zero acts as one.
#[derive(Clone, Copy, Debug)]
pub struct Int(pub(crate) Id);

/// A truth value in a kernel.
#[derive(Clone, Copy, Debug)]
pub struct Flag(pub(crate) Id);

impl From<f64> for Real {
    /// A constant, which becomes part of the kernel's code.
    fn from(x: f64) -> Self {
        Self(constant(Kind::Real, x.to_bits()))
    }
}

impl From<u32> for Int {
    /// A constant, which becomes part of the kernel's code.
    fn from(n: u32) -> Self {
        Self(constant(Kind::Int, n.into()))
    }
}

impl From<Flag> for Int {
    /// 1 or 0.
    fn from(flag: Flag) -> Self {
        Self(flag.0)
    }
}

impl Real {
    /// A number that may differ from launch to launch without a new compilation.
    pub fn parameter(x: f64) -> Self {
        Self(parameter(Kind::Real, x.to_bits()))
    }

    /// `self * b + c`, rounded once.
    pub fn mul_add(self, b: impl Into<Self>, c: impl Into<Self>) -> Self {
        Self(emit(Code::MulAdd, &[self.0, b.into().0, c.into().0], Kind::Real))
    }

    /// The square root.
    pub fn sqrt(self) -> Self {
        Self(emit(Code::Sqrt, &[self.0], Kind::Real))
    }

    /// The absolute value.
    pub fn abs(self) -> Self {
        Self(emit(Code::Abs, &[self.0], Kind::Real))
    }

    /// The nearest integer, with ties to even.
    pub fn round(self) -> Self {
        Self(emit(Code::Round, &[self.0], Kind::Real))
    }

    /// `other` if it is greater, else `self`.
    pub fn max(self, other: impl Into<Self>) -> Self {
        let other = other.into();
        self.less(other).select(other, self)
    }

    /// `other` if it is less, else `self`.
    pub fn min(self, other: impl Into<Self>) -> Self {
        -(-self).max(-other.into())
    }

    /// `self < other`.
    pub fn less(self, other: impl Into<Self>) -> Flag {
        Flag(emit(Code::Less, &[self.0, other.into().0], Kind::Int))
    }

    /// `self <= other`.
    pub fn less_or_equal(self, other: impl Into<Self>) -> Flag {
        Flag(emit(Code::LessOrEqual, &[self.0, other.into().0], Kind::Int))
    }

    /// `self == other`.
    pub fn equals(self, other: impl Into<Self>) -> Flag {
        Flag(emit(Code::Equal, &[self.0, other.into().0], Kind::Int))
    }

    /// The integer part, in two's complement. Saturates; NaN gives 0.
    pub fn to_int(self) -> Int {
        Int(emit(Code::ToInt, &[self.0], Kind::Int))
    }

    /// ⌊log₂ |self|⌋ of a normal number, in two's complement.
    pub(crate) fn exponent(self) -> Int {
        Int(emit(Code::Exponent, &[self.0], Kind::Int))
    }

    /// 2ⁿ, for n from −1022 to 1023 in two's complement.
    pub(crate) fn power_of_two(n: Int) -> Self {
        Self(emit(Code::PowerOfTwo, &[n.0], Kind::Real))
    }
}

impl Int {
    /// A number that may differ from launch to launch without a new compilation.
    pub fn parameter(n: u32) -> Self {
        Self(parameter(Kind::Int, n.into()))
    }

    /// The value as a real, reading the bits as two's complement.
    pub fn to_real(self) -> Real {
        Real(emit(Code::ToReal, &[self.0], Kind::Real))
    }

    /// `self < other`, without sign.
    pub fn less(self, other: impl Into<Self>) -> Flag {
        Flag(emit(Code::Int(IntOp::Less), &[self.0, other.into().0], Kind::Int))
    }

    /// `self == other`.
    pub fn equals(self, other: impl Into<Self>) -> Flag {
        Flag(emit(Code::Int(IntOp::Equal), &[self.0, other.into().0], Kind::Int))
    }

    /// Philox4x32-10 of a counter and a key.
    pub(crate) fn philox(counter: [Self; 4], key: [Self; 2]) -> [Self; 4] {
        let inputs: Vec<Id> = counter.iter().chain(&key).map(|word| word.0).collect();
        let words: Vec<Id> = emit_many(Code::Philox, &inputs, Kind::Int, 4).collect();
        std::array::from_fn(|i| Self(words[i]))
    }
}

/// A count or an index as an [`Int::parameter`], so that a kernel is compiled once for all sizes.
pub fn number(n: usize) -> Int {
    Int::parameter(u32::try_from(n).expect("a kernel counts in 32 bits"))
}

/// The quotient and the remainder by a [`number`].
pub fn divide(n: Int, divisor: usize) -> (Int, Int) {
    let divisor = number(divisor);
    let quotient = n / divisor;
    (quotient, n - quotient * divisor)
}

impl Neg for Real {
    type Output = Self;
    fn neg(self) -> Self {
        Self(self.0.negated())
    }
}

impl Not for Flag {
    type Output = Self;
    fn not(self) -> Self {
        Self((Int::from(self) ^ 1).0)
    }
}

macro_rules! real_operators {
    ($($operator:ident $method:ident: $code:ident, |$b:ident| $operand:expr;)*) => {$(
        impl<T: Into<Real>> $operator<T> for Real {
            type Output = Self;
            fn $method(self, other: T) -> Self {
                let $b: Real = other.into();
                Self(emit(Code::$code, &[self.0, $operand.0], Kind::Real))
            }
        }

        impl $operator<Real> for f64 {
            type Output = Real;
            fn $method(self, other: Real) -> Real {
                Real::from(self).$method(other)
            }
        }
    )*};
}

real_operators! {
    Add add: Add, |b| b;
    Sub sub: Add, |b| (-b);
    Mul mul: Mul, |b| b;
    Div div: Div, |b| b;
}

macro_rules! int_operators {
    ($type:ident: $($operator:ident $method:ident $code:ident),*) => {$(
        impl<T: Into<$type>> $operator<T> for $type {
            type Output = Self;
            fn $method(self, other: T) -> Self {
                Self(emit(Code::Int(IntOp::$code), &[self.0, other.into().0], Kind::Int))
            }
        }
    )*};
}

int_operators!(Int: Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, Rem rem Rem);
int_operators!(Int: BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor, Shl shl Shl, Shr shr Shr);
int_operators!(Flag: BitAnd bitand And, BitOr bitor Or);
