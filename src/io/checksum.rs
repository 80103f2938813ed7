//! Checksums of links, built from parts that threads and ranks can combine in any order.

use std::fmt;

use serde::{Deserialize, Serialize};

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
}

impl Kind {
    /// The contribution of the site with this global number, from its bytes in the file.
    pub fn of_site(self, site: u64, bytes: &[u8]) -> Words {
        match self {
            Self::Scidac => {
                let crc = crc32fast::hash(bytes);
                [29, 31].map(|period| crc.rotate_left((site % period) as u32))
            }
        }
    }

    pub fn combine(self, a: Words, b: Words) -> Words {
        match self {
            Self::Scidac => [a[0] ^ b[0], a[1] ^ b[1]],
        }
    }

    pub fn named(self, words: Words) -> Vec<Checksum> {
        let names = match self {
            Self::Scidac => ["suma", "sumb"],
        };
        names.into_iter().zip(words).map(|(name, value)| Checksum { name, value }).collect()
    }
}
