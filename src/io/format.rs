//! The gauge formats, and the way from a file's first bytes to the code that knows its framing.

use std::fmt;
use std::fs::File;
use std::os::unix::fs::FileExt;

use serde::{Deserialize, Serialize};

use super::error::Cause;
use super::payload::Readings;
use super::{ByteOrder, Encoding, Precision, fields, hirep, lime, milc, nersc, openqcd};

/// A format of gauge files.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum, schemars::JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    /// The International Lattice Data Grid's.
    Ildg,
    /// That of USQCD's QIO library, in one file.
    Scidac,
    /// The NERSC archive's.
    Nersc,
    /// MILC's own.
    Milc,
    /// What openQCD exports.
    Openqcd,
    /// DDalphaAMG's.
    Ddalphaamg,
    /// HiRep's.
    Hirep,
}

crate::params::keywords! {
    /// The format in which links are kept, if they are.
    Save { Ildg, Scidac, Nersc, Milc, Openqcd, None }
}

impl Save {
    pub fn format(self) -> Option<Format> {
        match self {
            Self::Ildg => Some(Format::Ildg),
            Self::Scidac => Some(Format::Scidac),
            Self::Nersc => Some(Format::Nersc),
            Self::Milc => Some(Format::Milc),
            Self::Openqcd => Some(Format::Openqcd),
            Self::None => None,
        }
    }
}

impl Format {
    /// The encodings that can be written. The first keeps the most, and is the most widely read.
    pub(crate) fn encodings(self) -> Vec<Encoding> {
        use {ByteOrder::*, Precision::*};
        let (precisions, rows, orders): (&[_], &[_], &[_]) = match self {
            Self::Ildg | Self::Scidac => (&[Double, Single], &[3], &[Big]),
            Self::Nersc => (&[Double, Single], &[3, 2], &[Big, Little]),
            Self::Milc => (&[Single], &[3], &[Big, Little]),
            Self::Openqcd | Self::Ddalphaamg => (&[Double], &[3], &[Little]),
            Self::Hirep => (&[Double], &[3], &[Big]),
        };
        let mut all = Vec::new();
        for &precision in precisions {
            for &rows in rows {
                all.extend(orders.iter().map(|&order| Encoding { order, precision, rows }));
            }
        }
        all
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// Recognises a file of `length` bytes by its content, and finds its links.
pub(super) fn describe(
    file: &File,
    length: u64,
    named: Option<Format>,
    size_hint: Option<[usize; 4]>,
) -> Result<Readings, Cause> {
    let mut start = vec![0; length.min(milc::HEADER_BYTES as u64) as usize];
    file.read_exact_at(&mut start, 0)?;
    let starts_like = |magic: &[u8]| start.starts_with(magic) || magic.starts_with(&start);
    let readings = if start.is_empty() {
        return Err(Cause::Empty);
    } else if starts_like(&lime::MAGIC) {
        // Such a file can answer to two names.
        return fields::first_gauge_field(file, length, named, size_hint).map(Readings::from);
    } else if starts_like(nersc::BEGIN.as_bytes()) {
        nersc::describe(file, length)?
    } else if let Some(encoding) = milc::encoding(&start)? {
        milc::describe(&start, encoding, length)?.into()
    } else if let Some(payload) = hirep::describe(&start, length)? {
        payload.into()
    } else {
        openqcd::describe(file, &start, length, named, size_hint)?
    };
    match (readings.first.format, named) {
        (found, Some(named)) if found != named => Err(Cause::WrongFormat { found, named }),
        _ => Ok(readings),
    }
}
