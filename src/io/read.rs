//! Opening a gauge file: rank 0 makes sense of the framing, and tells the others.

use std::fs::{File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::error::Cause;
use super::payload::{Payload, Readings};
use super::share::Share;
use super::{Format, Precision, ReadError, format, sample, shared_file};
use crate::comm::Communicator;
use crate::lattice::Geometry;

/// A gauge file whose framing is sound. It holds no file descriptor, so many can be kept.
#[derive(Clone, Debug)]
pub struct GaugeFile {
    path: PathBuf,
    header: Header,
}

/// What rank 0 tells the others.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Header {
    length: u64,
    stamp: String,
    readings: Readings,
    is_open_in_time: bool,
}

impl GaugeFile {
    /// Reads the framing, and only such links as it takes to settle the lattice. Collective.
    ///
    /// A `format` or `size_hint` must agree with the file. Only a file that does not state its
    /// lattice needs the hint.
    pub fn open(
        path: &Path,
        format: Option<Format>,
        size_hint: Option<[usize; 4]>,
        comm: &dyn Communicator,
    ) -> Result<Self, ReadError> {
        let header = found_by_rank_0(comm, || Header::read(path, format, size_hint));
        Ok(Self { path: path.into(), header: header.map_err(|cause| cause.in_file(path))? })
    }

    /// The file, as the user named it.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The format found. A file that is both ILDG and SciDAC counts as ILDG. Between openQCD and
    /// DDalphaAMG, loading has the last word.
    pub fn format(&self) -> Format {
        self.header.readings.first.format
    }

    /// The global extents, which may be odd.
    pub fn size(&self) -> [usize; 4] {
        self.header.readings.first.size
    }

    /// The precision of the stored numbers.
    pub fn precision(&self) -> Precision {
        self.header.readings.first.encoding.precision
    }

    /// Whether the links are open in time. Loading finds the same, or refuses the file.
    pub fn is_open_in_time(&self) -> bool {
        self.header.is_open_in_time
    }

    /// Text that stays the same, on all ranks, as long as the file is untouched. Equal stamps mean
    /// equal links, at no cost. A copy has another stamp; then only the fingerprints can tell.
    pub fn stamp(&self) -> &str {
        &self.header.stamp
    }

    /// Brings this rank's share into the page cache, so that loading need not wait for the disk.
    /// It works on the calling thread alone, in 0.6 MB, and is not collective.
    pub fn prefetch(&self, geometry: &Geometry) {
        // Loading will meet any error again, and report it.
        let opened = open_regular(&self.path).and_then(|(file, _)| self.unchanged(file, geometry));
        let Ok(file) = opened else { return };
        let unchecked = Payload { checksum: None, ..self.header.readings.first.clone() };
        let share = Share::new(&file, &unchecked, geometry.origin(), geometry.local());
        let mut buffer = Vec::new();
        let _ = (0..share.window.chunks()).try_for_each(|i| share.read(i, &mut buffer).map(drop));
    }

    pub(super) fn readings(&self) -> &Readings {
        &self.header.readings
    }

    /// Opens the file on this rank, whose node may not have seen it yet.
    pub(super) fn reopen(&self, geometry: &Geometry) -> Result<File, Cause> {
        shared_file::once_visible(&self.path, || self.path.metadata())?;
        self.unchanged(open_regular(&self.path)?.0, geometry)
    }

    /// The file, if it is still as long as it was and has this lattice.
    fn unchanged(&self, file: File, geometry: &Geometry) -> Result<File, Cause> {
        if geometry.size() != self.size() {
            return Err(Cause::WrongSize { found: self.size(), given: geometry.size() });
        }
        let metadata = file.metadata()?;
        if metadata.len() != self.header.length {
            return Err(Cause::Changed { before: self.header.length, now: metadata.len() });
        }
        Ok(file)
    }
}

impl Header {
    fn read(
        path: &Path,
        named: Option<Format>,
        size_hint: Option<[usize; 4]>,
    ) -> Result<Self, Cause> {
        let (file, metadata) = open_regular(path)?;
        let readings = format::describe(&file, metadata.len(), named, size_hint)?;
        let found = readings.first.size;
        if let Some(given) = size_hint.filter(|&given| given != found) {
            return Err(Cause::WrongSize { found, given });
        }
        // Periodic links have no zero matrix, in whichever way they are read.
        let mut is_open_in_time = false;
        for payload in std::iter::once(&readings.first).chain(&readings.second) {
            is_open_in_time |= sample::is_open_in_time(&file, payload)?;
        }
        // No program can write to a file and set its time of change back.
        let state = (metadata.ino(), metadata.len(), metadata.ctime(), metadata.ctime_nsec());
        let state = serde_json::to_vec(&(state, &readings)).expect("a header converts to JSON");
        let stamp = format!("{:032x}", u128::from_le_bytes(Sha256::digest(state).as_chunks().0[0]));
        Ok(Self { length: metadata.len(), stamp, readings, is_open_in_time })
    }
}

/// What rank 0 makes of a file's framing, on all ranks. Collective.
pub(super) fn found_by_rank_0<T: Serialize + DeserializeOwned>(
    comm: &dyn Communicator,
    describe: impl FnOnce() -> Result<T, Cause>,
) -> Result<T, Cause> {
    let found = (comm.rank() == 0).then(describe);
    let json = comm.broadcast(serde_json::to_vec(&found).expect("the framing converts to JSON"));
    serde_json::from_slice(&json).expect("rank 0 sends the framing or a cause")
}

/// A regular file. It looks first, since opening a pipe can block for ever.
pub(super) fn open_regular(path: &Path) -> Result<(File, Metadata), Cause> {
    let metadata = path.metadata()?;
    if !metadata.is_file() {
        return Err(if metadata.is_dir() { Cause::Directory } else { Cause::NotAFile });
    }
    // On NFS only opening a file brings its length and its times up to date.
    let file = File::open(path)?;
    let metadata = file.metadata()?;
    Ok((file, metadata))
}
