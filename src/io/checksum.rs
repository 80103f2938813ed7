//! Checksums of links, built from parts that threads and ranks can combine in any order.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{ByteOrder, Encoding, Format};
use crate::comm::Communicator;
use crate::math::simd::{Level, Simd, Vectorised};

/// One named word of a file's checksum.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Checksum {
    /// The format's name for it.
    pub name: &'static str,
    /// Its value.
    pub value: u32,
}

impl fmt::Display for Checksum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} = {:08x}", self.name, self.value)
    }
}

/// A checksum, or the part of it that some sites contribute. No sites contribute zero.
pub type Words = [u32; 2];

/// The checksum that a file claims for its links.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Stated {
    pub kind: Kind,
    pub words: Words,
}

/// A way to checksum links.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Kind {
    /// Each site's CRC-32, rotated by its number modulo 29 and 31, and combined by XOR.
    Scidac,
    /// Each 32-bit word, rotated by its number modulo 29 and 31, and combined by XOR.
    Milc,
    /// The sum of the 32-bit words.
    Nersc,
}

impl Kind {
    /// That of a format, if it has a place for one.
    pub fn of(format: Format) -> Option<Self> {
        match format {
            Format::Ildg | Format::Scidac => Some(Self::Scidac),
            Format::Nersc => Some(Self::Nersc),
            Format::Milc => Some(Self::Milc),
            Format::Openqcd | Format::Ddalphaamg | Format::Hirep => None,
        }
    }

    /// The contribution of the sites from number `first` on, from their bytes in the file.
    pub fn of_run(self, first: u64, bytes: &[u8], encoding: Encoding) -> Words {
        let site_bytes = encoding.site_bytes();
        let words = bytes.as_chunks().0;
        match self {
            Self::Scidac => of_scidac_sites(first, bytes, site_bytes),
            Self::Milc => {
                // Words 29 × 31 apart are rotated alike, so they are combined first, in SIMD.
                let mut folded = [0; 29 * 31];
                for words in words.chunks(folded.len()) {
                    folded.iter_mut().zip(words).for_each(|(to, w)| *to ^= u32::from_ne_bytes(*w));
                }
                let folded = folded.iter().take(words.len());
                let folded = folded.map(|word| encoding.order.word(word.to_ne_bytes()));
                rotated(first * (site_bytes / 4) as u64, folded)
            }
            Self::Nersc => [Level::best().run(WordSum(words, encoding.order)), 0],
        }
    }

    pub fn combine(self, a: Words, b: Words) -> Words {
        match self {
            Self::Scidac | Self::Milc => [a[0] ^ b[0], a[1] ^ b[1]],
            Self::Nersc => [a[0].wrapping_add(b[0]), 0],
        }
    }

    /// The checksum of all ranks' parts. Collective.
    pub fn over_ranks(self, part: Words, comm: &dyn Communicator) -> Words {
        let parts = comm.all_gather(bytemuck::bytes_of(&part));
        parts.iter().fold([0; 2], |all, part| self.combine(all, bytemuck::pod_read_unaligned(part)))
    }

    pub fn named(self, words: Words) -> Vec<Checksum> {
        let names: &[_] = match self {
            Self::Scidac => &["suma", "sumb"],
            Self::Milc => &["sum29", "sum31"],
            Self::Nersc => &["nersc"],
        };
        names.iter().zip(words).map(|(&name, value)| Checksum { name, value }).collect()
    }
}

/// What the sites from number `first` on contribute to SciDAC's checksum.
pub fn of_scidac_sites(first: u64, bytes: &[u8], site_bytes: usize) -> Words {
    rotated(first, bytes.chunks_exact(site_bytes).map(crc32fast::hash))
}

/// The XORs of words that are numbered from `first`, each rotated by its number modulo 29 and 31.
fn rotated(first: u64, words: impl Iterator<Item = u32>) -> Words {
    (first..).zip(words).fold([0; 2], |[a, b], (number, word)| {
        [a ^ word.rotate_left((number % 29) as u32), b ^ word.rotate_left((number % 31) as u32)]
    })
}

/// Plain x86-64 has no instruction that swaps the bytes of a register's words.
struct WordSum<'a>(&'a [[u8; 4]], ByteOrder);

impl Vectorised for WordSum<'_> {
    type Output = u32;

    #[inline(always)]
    fn run<S: Simd>(self) -> u32 {
        let mut sum = 0u32;
        for word in self.0 {
            sum = sum.wrapping_add(self.1.word(*word));
        }
        sum
    }
}
