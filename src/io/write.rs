//! Writing a gauge file: every rank stores its own sites, then rank 0 frames and renames the file.
//!
//! The bytes follow from the links, the format and the precision alone. They hold no time, no
//! file name and no other text of the user's.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::Path;

use rayon::prelude::*;

use super::checksum::Kind;
use super::payload::Encoding;
use super::runs::{CHUNK_SITES, runs};
use super::tally::Tally;
use super::{Format, Precision, SITE_NUMBERS, WriteError, atomic, ildg, scidac};
use crate::comm::{Communicator, agree};
use crate::lattice::Geometry;

/// Writes the links, of which `numbers` are this rank's, to `path`. Collective.
///
/// The folder must exist and be shared by all ranks. A file at `path` is replaced only on success.
pub fn write_gauge(
    path: &Path,
    format: Format,
    precision: Precision,
    geometry: &Geometry,
    comm: &dyn Communicator,
    numbers: &[f64],
) -> Result<(), WriteError> {
    assert_eq!(numbers.len(), geometry.local_volume() * SITE_NUMBERS);
    let result = write(path, format, precision, geometry, comm, numbers);
    // No rank may end the job before rank 0 has removed the temporary file.
    comm.barrier();
    result.map_err(|cause| WriteError::new(path, cause))
}

fn write(
    path: &Path,
    format: Format,
    precision: Precision,
    geometry: &Geometry,
    comm: &dyn Communicator,
    numbers: &[f64],
) -> Result<(), String> {
    let encoding = Encoding::big_endian(precision);
    let length = geometry.volume() as u64 * encoding.site_bytes() as u64;
    let head = match format {
        Format::Ildg => ildg::head(geometry.size(), precision, length),
        Format::Scidac => scidac::head(geometry.size(), precision, length),
    };
    let offset = head.len() as u64;

    let temporary = (comm.rank() == 0).then(|| atomic::temporary_for(path)).transpose();
    let temporary = agree(comm, temporary.map_err(|error| error.to_string()))?;
    let name = temporary.as_ref().and_then(|file| file.path().file_name()).unwrap_or_default();
    let shared = path.with_file_name(OsStr::from_bytes(&comm.broadcast(name.as_bytes().to_vec())));

    let file = File::options().write(true).open(shared).map_err(|error| {
        format!("rank {} cannot open it: {error}; use a folder that all ranks share", comm.rank())
    });
    let tally = file.and_then(|file| {
        write_own_sites(&file, offset, encoding, geometry, numbers).map_err(|e| e.to_string())
    });
    let tally = agree(comm, tally)?.over_ranks(comm);
    if let Some(site) = tally.not_finite(geometry.size()) {
        let bits = precision.bits();
        return Err(format!(
            "a link at the site (x, y, z, t) = {site:?} is NaN or infinite in {bits} bits"
        ));
    }

    let finished = temporary.map_or(Ok(()), |temporary| {
        temporary.as_file().write_all_at(&head, 0)?;
        temporary.as_file().write_all_at(&scidac::tail(tally.words), offset + length)?;
        atomic::commit(temporary, path)
    });
    agree(comm, finished.map_err(|error| error.to_string()))
}

fn write_own_sites(
    file: &File,
    offset: u64,
    encoding: Encoding,
    geometry: &Geometry,
    numbers: &[f64],
) -> io::Result<Tally> {
    let site_bytes = encoding.site_bytes();
    let nothing = Tally::new(Some(Kind::Scidac));
    let chunks = numbers.as_chunks().0.par_chunks(CHUNK_SITES).enumerate();
    let tallies = chunks.map_init(Vec::new, |buffer, (chunk, sites)| {
        let mut tally = nothing;
        for run in runs(geometry, chunk) {
            buffer.resize(run.sites.len() * site_bytes, 0);
            let stored = (run.global..).zip(buffer.chunks_exact_mut(site_bytes));
            for ((global, bytes), site) in stored.zip(&sites[run.sites]) {
                let finite = encoding.encode(site, bytes);
                tally.add(global, bytes, finite);
            }
            file.write_all_at(buffer, offset + run.global * site_bytes as u64)?;
        }
        Ok::<_, io::Error>(tally)
    });
    let tally = tallies.try_reduce(|| nothing, |a, b| Ok(a.merge(b)))?;
    // Each node has its own cache of a shared file.
    file.sync_data()?;
    Ok(tally)
}
