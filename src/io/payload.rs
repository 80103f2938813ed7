//! Where a file's links are, and how one site's bytes turn into numbers and back.

use num_complex::Complex64;
use serde::{Deserialize, Serialize};

use super::checksum::Stated;
use super::{Precision, SITE_NUMBERS};

/// The links of a file: all sites in natural order, without gaps.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Payload {
    /// The position of the first site in the file.
    pub offset: u64,
    pub size: [usize; 4],
    pub encoding: Encoding,
    pub checksum: Option<Stated>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum ByteOrder {
    Big,
    Little,
}

/// How a site is stored.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Encoding {
    pub order: ByteOrder,
    pub precision: Precision,
    /// The rows kept of each matrix: 2 or 3.
    pub rows: usize,
}

impl Encoding {
    /// Whole matrices, big-endian.
    pub fn big_endian(precision: Precision) -> Self {
        Self { order: ByteOrder::Big, precision, rows: 3 }
    }

    /// The encoding of whole big-endian matrices that takes so many bytes for a site.
    pub fn with_site_bytes(bytes: u128) -> Option<Self> {
        let candidates = [Precision::Single, Precision::Double].map(Self::big_endian);
        candidates.into_iter().find(|encoding| encoding.site_bytes() as u128 == bytes)
    }

    pub fn site_bytes(self) -> usize {
        4 * self.link_bytes()
    }

    fn link_bytes(self) -> usize {
        self.rows * 6 * self.precision.bits() / 8
    }

    /// Fills `site` from its bytes, and returns whether every number is finite.
    pub fn decode(self, bytes: &[u8], site: &mut [f64; SITE_NUMBERS]) -> bool {
        for (bytes, link) in bytes.chunks_exact(self.link_bytes()).zip(site.as_chunks_mut().0) {
            match (self.precision, self.order) {
                (Precision::Single, ByteOrder::Big) => get(bytes, link, f32::from_be_bytes),
                (Precision::Single, ByteOrder::Little) => get(bytes, link, f32::from_le_bytes),
                (Precision::Double, ByteOrder::Big) => get(bytes, link, f64::from_be_bytes),
                (Precision::Double, ByteOrder::Little) => get(bytes, link, f64::from_le_bytes),
            }
            if self.rows == 2 {
                complete(link);
            }
        }
        all_within(site, f64::MAX)
    }

    /// Fills `bytes` from a site, and returns whether every number is finite in this precision.
    pub fn encode(self, site: &[f64; SITE_NUMBERS], bytes: &mut [u8]) -> bool {
        use {ByteOrder::*, Precision::*};
        for (bytes, link) in bytes.chunks_exact_mut(self.link_bytes()).zip(site.as_chunks().0) {
            match (self.precision, self.order) {
                (Single, Big) => put(link, bytes, |x| (x as f32).to_be_bytes()),
                (Single, Little) => put(link, bytes, |x| (x as f32).to_le_bytes()),
                (Double, Big) => put(link, bytes, f64::to_be_bytes),
                (Double, Little) => put(link, bytes, f64::to_le_bytes),
            }
        }
        all_within(site, if self.precision == Single { f32::MAX.into() } else { f64::MAX })
    }
}

fn get<const N: usize, T: Into<f64>>(bytes: &[u8], link: &mut [f64; 18], f: impl Fn([u8; N]) -> T) {
    for (number, word) in link.iter_mut().zip(bytes.as_chunks().0) {
        *number = f(*word).into();
    }
}

fn put<const N: usize>(link: &[f64; 18], bytes: &mut [u8], f: impl Fn(f64) -> [u8; N]) {
    for (number, word) in link.iter().zip(bytes.as_chunks_mut().0) {
        *word = f(*number);
    }
}

/// False for NaN. Without an early exit, so that it vectorises.
fn all_within(site: &[f64; SITE_NUMBERS], limit: f64) -> bool {
    site.iter().fold(true, |all, x| all & (x.abs() <= limit))
}

/// Sets the third row of an SU(3) matrix: the conjugate of the cross product of the other two.
fn complete(link: &mut [f64; 18]) {
    let u: [Complex64; 6] = std::array::from_fn(|i| Complex64::new(link[2 * i], link[2 * i + 1]));
    for i in 0..3 {
        let (j, k) = ((i + 1) % 3, (i + 2) % 3);
        let cross = u[j] * u[3 + k] - u[k] * u[3 + j];
        (link[12 + 2 * i], link[13 + 2 * i]) = (cross.re, -cross.im);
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
            let (mut bytes, mut site) = (vec![0; encoding.site_bytes()], [0.0; SITE_NUMBERS]);
            assert!(encoding.encode(&[-1.5; SITE_NUMBERS], &mut bytes));
            assert_eq!(bytes, word.repeat(SITE_NUMBERS));
            assert!(encoding.decode(&bytes, &mut site));
            assert_eq!(site, [-1.5; SITE_NUMBERS]);
        }
    }
}
