//! The gauge formats, and the way from a file's first bytes to the code that knows its framing.

use std::fmt;
use std::fs::File;
use std::os::unix::fs::FileExt;

use serde::{Deserialize, Serialize};

use super::error::Cause;
use super::payload::Payload;
use super::{fields, lime};

/// A format of gauge files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    /// The International Lattice Data Grid's format, with or without SciDAC records.
    Ildg,
    /// The single-file format of USQCD's QIO library.
    Scidac,
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Ildg => "ildg",
            Self::Scidac => "scidac",
        })
    }
}

/// The width of the numbers in a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Precision {
    /// IEEE 754 binary32.
    Single,
    /// IEEE 754 binary64.
    Double,
}

impl Precision {
    /// The precision of 32 or 64 bits.
    pub fn from_bits(bits: usize) -> Option<Self> {
        [Self::Single, Self::Double].into_iter().find(|precision| precision.bits() == bits)
    }

    /// 32 or 64.
    pub fn bits(self) -> usize {
        match self {
            Self::Single => 32,
            Self::Double => 64,
        }
    }
}

/// The first word of a MILC file, in either byte order.
const MILC_MAGIC: u32 = 20103;

/// Recognises a file of `length` bytes by its content, and finds its links.
pub(super) fn describe(
    file: &File,
    length: u64,
    named: Option<Format>,
    size_hint: Option<[usize; 4]>,
) -> Result<(Format, Payload), Cause> {
    let mut start = vec![0; length.min(16) as usize];
    file.read_exact_at(&mut start, 0)?;
    if start.is_empty() {
        Err(Cause::Empty)
    } else if start.starts_with(&lime::MAGIC) || lime::MAGIC.starts_with(&start) {
        fields::first_gauge_field(file, length, named, size_hint)
    } else if start.starts_with(b"BEGIN_HEADER") {
        Err(Cause::OtherFormat("NERSC".into()))
    } else if [MILC_MAGIC.to_be_bytes(), MILC_MAGIC.to_le_bytes()]
        .iter()
        .any(|m| start.starts_with(m))
    {
        Err(Cause::OtherFormat("MILC".into()))
    } else {
        Err(Cause::NotLime)
    }
}
