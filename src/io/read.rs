//! Reading a gauge file: rank 0 makes sense of the framing, then every rank fetches its own sites.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::error::Cause;
use super::payload::Payload;
use super::runs::{CHUNK_SITES, runs};
use super::tally::Tally;
use super::{Checksum, Format, Precision, ReadError, SITE_NUMBERS, format};
use crate::comm::{Communicator, agree};
use crate::lattice::Geometry;

/// One rank's share of a gauge file.
#[derive(Clone, Debug, PartialEq)]
pub struct Links {
    /// 72 finite numbers for each site, in local natural order.
    pub numbers: Vec<f64>,
    /// The checksums that were verified; empty if the file has none.
    pub checksums: Vec<Checksum>,
}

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
    format: Format,
    payload: Payload,
}

impl GaugeFile {
    /// Reads the framing, and none of the links. Collective.
    ///
    /// A `format` or `size_hint` must agree with the file. Only a file that does not state its
    /// lattice needs the hint.
    pub fn open(
        path: &Path,
        format: Option<Format>,
        size_hint: Option<[usize; 4]>,
        comm: &dyn Communicator,
    ) -> Result<Self, ReadError> {
        let found = (comm.rank() == 0).then(|| Header::read(path, format, size_hint));
        let json = comm.broadcast(serde_json::to_vec(&found).expect("a header converts to JSON"));
        let header: Result<Header, Cause> =
            serde_json::from_slice(&json).expect("rank 0 sends a header or a cause");
        Ok(Self { path: path.into(), header: header.map_err(|cause| cause.in_file(path))? })
    }

    /// The format found. A file that is both ILDG and SciDAC counts as ILDG.
    pub fn format(&self) -> Format {
        self.header.format
    }

    /// The global extents, which may be odd.
    pub fn size(&self) -> [usize; 4] {
        self.header.payload.size
    }

    /// The precision of the stored numbers.
    pub fn precision(&self) -> Precision {
        self.header.payload.encoding.precision
    }

    /// Reads this rank's links, and verifies those of all ranks. Collective.
    pub fn read(&self, geometry: &Geometry, comm: &dyn Communicator) -> Result<Links, ReadError> {
        self.read_and_verify(geometry, comm).map_err(|cause| cause.in_file(&self.path))
    }

    fn read_and_verify(
        &self,
        geometry: &Geometry,
        comm: &dyn Communicator,
    ) -> Result<Links, Cause> {
        if geometry.size() != self.size() {
            return Err(Cause::WrongSize { found: self.size(), given: geometry.size() });
        }
        let (numbers, tally) = agree(comm, self.read_own_sites(geometry))?;
        let tally = tally.over_ranks(comm);

        // Damage can make NaNs too, so the checksum speaks first.
        let stated = self.header.payload.checksum;
        if let Some(stated) = stated.filter(|stated| stated.words != tally.words) {
            let [stated, computed] = [stated.words, tally.words].map(|words| {
                let named = stated.kind.named(words);
                named.iter().map(Checksum::to_string).collect::<Vec<_>>().join(", ")
            });
            return Err(Cause::Checksum { stated, computed });
        }
        if let Some(site) = tally.not_finite(self.size()) {
            return Err(Cause::NotFinite { site });
        }
        if stated.is_none() && comm.rank() == 0 {
            tracing::warn!("{} has no checksum, so damage may go unnoticed", self.path.display());
        }
        let checksums = stated.map_or(Vec::new(), |stated| stated.kind.named(stated.words));
        Ok(Links { numbers, checksums })
    }

    fn read_own_sites(&self, geometry: &Geometry) -> Result<(Vec<f64>, Tally), Cause> {
        let (file, length) = open_regular(&self.path)?;
        if length != self.header.length {
            return Err(Cause::Changed { before: self.header.length, now: length });
        }
        let mut numbers = zeros(geometry.local_volume() * SITE_NUMBERS)?;

        let Payload { offset, encoding, checksum, .. } = self.header.payload;
        let site_bytes = encoding.site_bytes();
        let nothing = Tally::new(checksum.map(|stated| stated.kind));
        let chunks = numbers.as_chunks_mut().0.par_chunks_mut(CHUNK_SITES).enumerate();
        let tallies = chunks.map_init(Vec::new, |buffer, (chunk, sites)| {
            let mut tally = nothing;
            for run in runs(geometry, chunk) {
                buffer.resize(run.sites.len() * site_bytes, 0);
                file.read_exact_at(buffer, offset + run.global * site_bytes as u64)?;
                let stored = (run.global..).zip(buffer.chunks_exact(site_bytes));
                for ((global, bytes), site) in stored.zip(&mut sites[run.sites]) {
                    tally.add(global, bytes, encoding.decode(bytes, site));
                }
            }
            Ok::<_, Cause>(tally)
        });
        let tally = tallies.try_reduce(|| nothing, |a, b| Ok(a.merge(b)))?;
        Ok((numbers, tally))
    }
}

impl Header {
    fn read(
        path: &Path,
        named: Option<Format>,
        size_hint: Option<[usize; 4]>,
    ) -> Result<Self, Cause> {
        let (file, length) = open_regular(path)?;
        let (format, payload) = format::describe(&file, length, named, size_hint)?;
        match size_hint {
            Some(given) if given != payload.size => {
                Err(Cause::WrongSize { found: payload.size, given })
            }
            _ => Ok(Self { length, format, payload }),
        }
    }
}

/// A regular file and its length. It looks first, since opening a pipe can block for ever.
fn open_regular(path: &Path) -> Result<(File, u64), Cause> {
    let metadata = path.metadata()?;
    if !metadata.is_file() {
        return Err(if metadata.is_dir() { Cause::Directory } else { Cause::NotAFile });
    }
    Ok((File::open(path)?, metadata.len()))
}

fn zeros(count: usize) -> Result<Vec<f64>, Cause> {
    let mut numbers = Vec::new();
    let bytes = (count * size_of::<f64>()) as u64;
    numbers.try_reserve_exact(count).map_err(|_| Cause::Memory { bytes })?;
    #[cfg(target_os = "linux")]
    ask_for_huge_pages(numbers.spare_capacity_mut());
    numbers.par_extend(rayon::iter::repeat_n(0.0, count));
    Ok(numbers)
}

/// Faulting in small pages takes longer than reading and decoding what goes into them.
#[cfg(target_os = "linux")]
fn ask_for_huge_pages(memory: &mut [std::mem::MaybeUninit<f64>]) {
    const HUGE_PAGE: usize = 2 << 20;
    let skipped = memory.as_ptr().align_offset(HUGE_PAGE).min(memory.len());
    let aligned = &mut memory[skipped..];
    let bytes = size_of_val(aligned) / HUGE_PAGE * HUGE_PAGE;
    // SAFETY: the range lies within `memory`, and this advice changes no content. A refusal only
    // costs time.
    unsafe { libc::madvise(aligned.as_mut_ptr().cast(), bytes, libc::MADV_HUGEPAGE) };
}
