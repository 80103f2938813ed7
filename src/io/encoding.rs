//! How a link's bytes turn into numbers and back.

use std::fmt;
use std::ops::{Add, Mul, Sub};

use serde::{Deserialize, Serialize};

use crate::gauge::Link;
use crate::math::simd::{Element, Lanes, MAX_LANES, Simd, each, transpose};

/// The width of the numbers in a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
pub enum Precision {
    #[value(name = "32")]
    Single,
    #[value(name = "64")]
    Double,
}

impl Precision {
    /// The precision of 32 or 64 bits.
    pub fn from_bits(bits: usize) -> Option<Self> {
        [Self::Single, Self::Double].into_iter().find(|precision| precision.bits() == bits)
    }

    /// The inverse of [`Precision::letter`].
    pub(super) fn from_letter(letter: &str) -> Option<Self> {
        [Self::Single, Self::Double].into_iter().find(|precision| precision.letter() == letter)
    }

    /// As SciDAC files name it.
    pub fn letter(self) -> &'static str {
        match self {
            Self::Single => "F",
            Self::Double => "D",
        }
    }

    /// 32 or 64.
    #[inline]
    pub fn bits(self) -> usize {
        match self {
            Self::Single => 32,
            Self::Double => 64,
        }
    }

    /// Those of a real number.
    #[inline]
    pub(super) fn bytes(self) -> usize {
        self.bits() / 8
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum ByteOrder {
    Big,
    Little,
}

impl ByteOrder {
    #[inline]
    pub(super) fn word(self, bytes: [u8; 4]) -> u32 {
        match self {
            Self::Big => u32::from_be_bytes(bytes),
            Self::Little => u32::from_le_bytes(bytes),
        }
    }

    pub(super) fn bytes(self, word: u32) -> [u8; 4] {
        match self {
            Self::Big => word.to_be_bytes(),
            Self::Little => word.to_le_bytes(),
        }
    }
}

/// How a link is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Encoding {
    pub order: ByteOrder,
    pub precision: Precision,
    /// The rows kept of each matrix: 2 or 3.
    pub rows: usize,
}

impl fmt::Display for Encoding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let order = if self.order == ByteOrder::Big { "big" } else { "little" };
        write!(f, "{} bits, {order}-endian, {} rows", self.precision.bits(), self.rows)
    }
}

impl Encoding {
    /// Whole matrices, big-endian.
    pub(super) fn big_endian(precision: Precision) -> Self {
        Self { order: ByteOrder::Big, precision, rows: 3 }
    }

    /// The encoding of whole big-endian matrices that takes this number of bytes for a site.
    pub(super) fn with_site_bytes(bytes: u128) -> Option<Self> {
        let candidates = [Precision::Single, Precision::Double].map(Self::big_endian);
        candidates.into_iter().find(|encoding| encoding.site_bytes() as u128 == bytes)
    }

    pub(super) fn site_bytes(self) -> usize {
        4 * self.link_bytes()
    }

    #[inline]
    pub(super) fn link_bytes(self) -> usize {
        // A row is three complex numbers.
        self.rows * 6 * self.precision.bytes()
    }

    /// Fills `link` from the start of `bytes`.
    #[inline(always)]
    pub(super) fn decode(self, bytes: &[u8], link: &mut Link) {
        use {ByteOrder::*, Precision::*};
        match (self.precision, self.order) {
            (Single, Big) => get(bytes, self.rows, link, f32::from_be_bytes),
            (Single, Little) => get(bytes, self.rows, link, f32::from_le_bytes),
            (Double, Big) => get(bytes, self.rows, link, f64::from_be_bytes),
            (Double, Little) => get(bytes, self.rows, link, f64::from_le_bytes),
        }
    }

    /// The links that start at `offset` in each lane's bytes.
    #[inline(always)]
    pub(super) fn decode_block<S: Simd>(self, lanes: &[&[u8]], offset: usize) -> [S::F64; 18] {
        use {ByteOrder::*, Precision::*};
        match (self.precision, self.order) {
            (Single, Big) => gather::<S, _, _>(lanes, offset, self.rows, f32::from_be_bytes),
            (Single, Little) => gather::<S, _, _>(lanes, offset, self.rows, f32::from_le_bytes),
            (Double, Big) => gather::<S, _, _>(lanes, offset, self.rows, f64::from_be_bytes),
            (Double, Little) => gather::<S, _, _>(lanes, offset, self.rows, f64::from_le_bytes),
        }
    }

    /// Fills a link's `bytes`, and returns whether every number is finite in this precision.
    #[inline]
    pub(super) fn encode(self, link: &Link, bytes: &mut [u8]) -> bool {
        use {ByteOrder::*, Precision::*};
        match (self.precision, self.order) {
            (Single, Big) => put(link, bytes, |x| (x as f32).to_be_bytes()),
            (Single, Little) => put(link, bytes, |x| (x as f32).to_le_bytes()),
            (Double, Big) => put(link, bytes, f64::to_be_bytes),
            (Double, Little) => put(link, bytes, f64::to_le_bytes),
        }
        let limit = if self.precision == Single { f32::MAX.into() } else { f64::MAX };
        // False for NaN. Without an early exit, so that it vectorises.
        link.iter().fold(true, |all, x| all & (x.abs() <= limit))
    }

    /// What is read back after `link` is written.
    pub(super) fn round(self, link: &mut Link) {
        let bytes = &mut [0; size_of::<Link>()][..self.link_bytes()];
        self.encode(link, bytes);
        self.decode(bytes, link);
    }
}

#[inline(always)]
fn get<const N: usize, T: Into<f64>>(
    bytes: &[u8],
    rows: usize,
    link: &mut Link,
    number: impl Fn([u8; N]) -> T,
) {
    let words = bytes.as_chunks().0;
    // Loops of known length vectorise.
    let first_two = &words[..12];
    for i in 0..12 {
        link[i] = number(first_two[i]).into();
    }
    if rows == 2 {
        return complete(link, 0.0);
    }
    let third = &words[12..18];
    for i in 0..6 {
        link[12 + i] = number(third[i]).into();
    }
}

#[inline(always)]
fn gather<S: Simd, const N: usize, T: Element>(
    lanes: &[&[u8]],
    offset: usize,
    rows: usize,
    number: impl Fn([u8; N]) -> T + Copy,
) -> [S::F64; 18] {
    let zero = S::F64::splat(0.0);
    let mut links = [zero; 18];
    if rows == 2 {
        fill::<S, N, T, 12>(lanes, offset, number, &mut links);
        complete(&mut links, zero);
    } else {
        fill::<S, N, T, 18>(lanes, offset, number, &mut links);
    }
    links
}

/// Sets the first `REALS` registers, a square of numbers at a time. The last may overlap another.
#[inline(always)]
fn fill<S: Simd, const N: usize, T: Element, const REALS: usize>(
    lanes: &[&[u8]],
    offset: usize,
    number: impl Fn([u8; N]) -> T,
    links: &mut [S::F64; 18],
) {
    let width = S::F64::WIDTH;
    each!(I in [0, 1, 2, 3, 4, 5, 6, 7, 8] {
        if const { I * S::F64::WIDTH < REALS } {
            let first = (I * width).min(REALS - width);
            let mut square = [links[0]; _];
            for lane in 0..width {
                let words = &lanes[lane][offset..][..N * REALS].as_chunks().0[first..];
                let mut reals = [T::default(); MAX_LANES];
                for i in 0..width {
                    reals[i] = number(words[i]);
                }
                // SAFETY: no register is wider than `reals`.
                square[lane] = unsafe { S::F64::load(reals.as_ptr()) };
            }
            transpose::<S>(&mut square);
            links[I * width..first + width].copy_from_slice(&square[I * width - first..width]);
        }
    });
}

fn put<const N: usize>(link: &Link, bytes: &mut [u8], f: impl Fn(f64) -> [u8; N]) {
    for (number, word) in link.iter().zip(bytes.as_chunks_mut().0) {
        *word = f(*number);
    }
}

/// Sets the third row of an SU(3) matrix: the conjugate of the cross product of the other two.
#[inline(always)]
fn complete<T>(link: &mut [T; 18], zero: T)
where
    T: Copy + Add<Output = T> + Sub<Output = T> + Mul<Output = T>,
{
    for i in 0..3 {
        let (j, k) = (2 * ((i + 1) % 3), 2 * ((i + 2) % 3));
        let [a, b, c, d] = [&link[j..], &link[6 + k..], &link[k..], &link[6 + j..]];
        let re = (a[0] * b[0] - a[1] * b[1]) - (c[0] * d[0] - c[1] * d[1]);
        let im = (a[0] * b[1] + a[1] * b[0]) - (c[0] * d[1] + c[1] * d[0]);
        // Subtracting from zero keeps the zeros of unit and of absent links positive.
        (link[12 + 2 * i], link[13 + 2 * i]) = (re, zero - im);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_ieee_words_in_either_byte_order() {
        let cases: [(_, _, &[u8]); 4] = [
            (Precision::Single, ByteOrder::Big, &[0xbf, 0xc0, 0, 0]),
            (Precision::Single, ByteOrder::Little, &[0, 0, 0xc0, 0xbf]),
            (Precision::Double, ByteOrder::Big, &[0xbf, 0xf8, 0, 0, 0, 0, 0, 0]),
            (Precision::Double, ByteOrder::Little, &[0, 0, 0, 0, 0, 0, 0xf8, 0xbf]),
        ];
        for (precision, order, word) in cases {
            let encoding = Encoding { order, precision, rows: 3 };
            let mut bytes = vec![0; encoding.link_bytes()];
            let mut link = [0.0; 18];
            assert!(encoding.encode(&[-1.5; 18], &mut bytes));
            assert_eq!(bytes, word.repeat(18));
            encoding.decode(&bytes, &mut link);
            assert_eq!(link, [-1.5; 18]);
        }
    }
}
