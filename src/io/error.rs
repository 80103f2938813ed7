//! Why a file could not be read or written. Errors hold plain data, so that ranks can share them.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{Encoding, Format};
use crate::runtime;

/// Why links were not read or written.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// Every rank knows.
    #[error(transparent)]
    Read(#[from] ReadError),
    /// Every rank knows.
    #[error(transparent)]
    Write(#[from] WriteError),
    /// Only this rank knows.
    #[error(transparent)]
    Device(#[from] runtime::Error),
}

/// A gauge file that cannot be used.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("cannot read the gauge file {path}: {cause}")]
pub struct ReadError {
    /// The file, as the user named it.
    pub path: String,
    /// What is wrong with it.
    pub cause: Cause,
}

/// What is wrong with a gauge file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub enum Cause {
    #[error("{0}")]
    System(String),
    #[error("it is a directory; name a file in it")]
    Directory,
    #[error("it is a pipe or a device, but ranks read at any position; copy it to a file")]
    NotAFile,
    #[error("it is empty")]
    Empty,
    #[error(
        "it is no ILDG, SciDAC, NERSC, MILC, openQCD, DDalphaAMG or HiRep file: it starts with \
         {0}; unpack it first if it is compressed"
    )]
    Unknown(String),
    #[error("it is {0}")]
    Unsupported(String),
    #[error(
        "it gives its stated plaquette both as an openQCD and as a DDalphaAMG file; name the \
         format, with gauge.format in a deck or with --input-format"
    )]
    Ambiguous,
    #[error("it is in the format {found}, not {named}; let the format be recognised")]
    WrongFormat { found: Format, named: Format },
    #[error(
        "it is truncated or damaged: {part} takes {needed} bytes from byte {offset}, but only \
         {left} are left; copy the file again"
    )]
    Truncated { part: String, offset: u64, needed: u64, left: u64 },
    #[error(
        "it is truncated or damaged: the lattice {size:?} in {encoding} takes {needed} bytes, but \
         its links have {room}; copy the file again"
    )]
    Length { size: [usize; 4], encoding: Encoding, needed: String, room: u64 },
    #[error("it is damaged: {0}")]
    Damaged(String),
    #[error("it holds no SU(3) gauge field: {0}")]
    NotGauge(String),
    #[error(
        "it is one part of a multi-file SciDAC volume, and holds only some of the sites; join the \
         parts into a single file, as QIO's qio-convert-mesh-singlefs does"
    )]
    MultiFile,
    #[error(
        "its plaquette is that of an openQCD lattice with Schrödinger-functional boundaries at one \
         end or both; the file lacks the last boundary's links, and latqcd has only periodic and \
         open boundaries"
    )]
    SchroedingerFunctional,
    #[error("it does not state its lattice; give lattice.size in a deck, or --size")]
    NoSize,
    #[error("its lattice is {found:?}, but lattice.size or the other files give {given:?}")]
    WrongSize { found: [usize; 4], given: [usize; 4] },
    #[error(
        "it does not state its lattice, and its {bytes} bytes of links do not make 288 or 576 \
         for each site of {given:?}; correct lattice.size"
    )]
    UnfitSize { bytes: u64, given: [usize; 4] },
    #[error("it had {before} bytes when opened and has {now} now; let its writer finish first")]
    Changed { before: u64, now: u64 },
    #[error(
        "it is damaged: it states the checksum {stated}, but its links give {computed}; copy the \
         file again"
    )]
    Checksum { stated: String, computed: String },
    #[error("a link at the site (x, y, z, t) = {site:?} holds NaN or infinity")]
    NotFinite { site: [usize; 4] },
    #[error(
        "its links are not SU(3) matrices: they miss by {miss}; {}store them without anisotropy, \
         boundary phases or unprojected smearing",
        if *intact { "" } else { "if the file is not damaged, " }
    )]
    NotSu3 { miss: String, intact: bool },
    #[error(
        "it is damaged: its header states the {what} {stated}, but its links, read in the format \
         {format}, give {computed}"
    )]
    Claim { what: String, format: Format, stated: f64, computed: f64 },
}

impl Cause {
    /// Refuses a file of `length` bytes that ends within the header of this format.
    pub(super) fn require_header(format: &str, needed: u64, length: u64) -> Result<(), Self> {
        if length >= needed {
            return Ok(());
        }
        Err(Self::Truncated {
            part: format!("the {format} header"),
            offset: 0,
            needed,
            left: length,
        })
    }

    pub(super) fn in_file(self, path: &Path) -> ReadError {
        ReadError { path: path.display().to_string(), cause: self }
    }
}

impl From<std::io::Error> for Cause {
    fn from(error: std::io::Error) -> Self {
        Self::System(error.to_string())
    }
}

/// Text from a file, made short and safe to print.
pub(super) fn quoted(text: &str) -> String {
    format!("{:?}", text.chars().take(60).collect::<String>())
}

/// A file that was not written. An earlier file of that name is untouched.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("cannot write {path}: {cause}")]
pub struct WriteError {
    /// The file's intended name.
    pub path: String,
    /// What went wrong.
    pub cause: String,
}

impl WriteError {
    pub(crate) fn new(path: &Path, cause: impl ToString) -> Self {
        Self { path: path.display().to_string(), cause: cause.to_string() }
    }
}
