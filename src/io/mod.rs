//! Gauge files, the SciDAC volumes of propagators, and result files.
//!
//! Every rank reads its own sites. For writing, ranks gather them into aligned pieces, so that no
//! page has two writers. A collective call that fails over a file returns the same error on all
//! ranks. Links that are read have been verified: against the file's checksum and plaquette, and as
//! matrices of SU(3).
//!
//! A format's module knows only its framing, and sums it up as a `Payload`. Moving, converting and
//! checking the numbers is common to all formats.

mod arrangement;
mod atomic;
mod checksum;
mod encoding;
mod error;
mod fields;
mod fingerprint;
mod format;
mod functional;
mod gather;
mod hirep;
mod ildg;
mod lime;
mod load;
mod milc;
mod nersc;
mod openqcd;
mod payload;
mod pieces;
mod read;
mod sample;
mod scidac;
mod share;
mod shared_file;
mod store;
#[cfg(test)]
mod tests;
mod volume;
mod window;
mod write;
mod write_volume;

pub(crate) use atomic::{commit, temporary_for, write_atomically};
pub(crate) use encoding::{ByteOrder, Encoding, Precision};
pub(crate) use error::{Failure, ReadError, WriteError};
pub(crate) use fingerprint::fingerprint;
pub use format::Format;
pub(crate) use format::Save;
pub(crate) use load::{Loaded, NOT_SU3, Summary};
pub(crate) use read::GaugeFile;
pub(crate) use scidac::stated_weights;
pub(crate) use volume::{Data, Volume};
pub(crate) use write::{Target, write_buffer_bytes, write_gauge, write_weighted_gauge};
pub(crate) use write_volume::{NewRecord, write_volume};

/// The real numbers in the four links of a site.
pub(crate) const SITE_NUMBERS: usize = 72;

/// The date in every header, so that equal fields give equal files.
const DATE: &str = "Thu Jan  1 00:00:00 1970";
