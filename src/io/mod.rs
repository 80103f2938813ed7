//! Gauge files and result files.
//!
//! Links come and go as plain numbers: this rank's sites in local natural order, each with its
//! x, y, z and t links, row by row, real part first. Every rank reads and writes its own sites,
//! and a collective call that fails returns the same error on all ranks. Nothing here checks that
//! links are unitary.
//!
//! A format's file knows only its framing, and sums it up as a `Payload`. Moving, converting and
//! checksumming the numbers is common to all formats.

mod atomic;
mod checksum;
mod error;
mod fields;
mod fingerprint;
mod format;
mod ildg;
mod lime;
mod payload;
mod read;
mod runs;
mod scidac;
mod tally;
#[cfg(test)]
mod tests;
mod write;

pub(crate) use atomic::{commit, temporary_for, write_atomically};
pub(crate) use checksum::Checksum;
pub(crate) use error::{ReadError, WriteError};
pub(crate) use fingerprint::fingerprint;
pub(crate) use format::{Format, Precision};
pub(crate) use read::GaugeFile;
pub(crate) use write::write_gauge;

/// The real numbers in the four links of a site.
pub(crate) const SITE_NUMBERS: usize = 72;
