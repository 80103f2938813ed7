//! Writing a SciDAC volume of several records. As for a gauge file, every page has one writer, and the
//! file is read back before it gets its name.

use std::ops::Range;
use std::path::Path;

use rayon::prelude::*;

use super::arrangement::Arrangement;
use super::checksum::{Kind, Words, of_scidac_sites};
use super::gather::Plan;
use super::pieces::{Pieces, overlap};
use super::store::{self, Store};
use super::window::Window;
use super::{Precision, WriteError, lime, scidac};
use crate::comm::agree;
use crate::lattice::{Lattice, natural};

/// Gives the reals of a site, by its number in the natural order of this rank's box.
pub type SiteNumbers<'a> = Box<dyn Fn(usize, &mut [f64]) + Sync + 'a>;

/// A field of quarks to write.
pub struct NewRecord<'a> {
    pub datatype: String,
    /// The XML element that describes it.
    pub description: String,
    /// Of a site.
    pub reals: usize,
    pub site: SiteNumbers<'a>,
}

/// Writes the records to `path`, behind the XML element that is the file's `description`. Returns their
/// checksums. Collective.
pub fn write_volume(
    path: &Path,
    lattice: &Lattice,
    description: &str,
    records: &[NewRecord],
    precision: Precision,
) -> Result<Vec<Words>, WriteError> {
    let writers: Vec<_> =
        records.iter().map(|record| Writer { record, lattice, precision }).collect();
    let write = || {
        let checksums = writers.iter().map(Writer::checksum).collect::<Result<Vec<_>, _>>()?;
        let layout = Layout::of(lattice, description, &writers, &checksums);
        let pieces = Pieces::new(layout.length, lattice.comm().size());
        let fill =
            |path: &Path| layout.fill(Store::new(path, pieces, lattice.comm()), pieces, &writers);
        store::create(path, layout.length, lattice.comm(), fill).map(|()| checksums)
    };
    write().map_err(|cause: String| WriteError::new(path, cause))
}

/// Where everything lies in the file.
struct Layout {
    /// What stands before each record's numbers, and after the last, with its position.
    frames: Vec<(u64, Vec<u8>)>,
    numbers: Vec<Range<u64>>,
    length: u64,
}

impl Layout {
    fn of(lattice: &Lattice, description: &str, writers: &[Writer], checksums: &[Words]) -> Self {
        let mut frame = scidac::file_head(lattice.geometry().size(), description);
        let mut frames = Vec::new();
        let mut numbers = Vec::new();
        let mut position = 0;
        for (writer, &checksum) in writers.iter().zip(checksums) {
            let length = (lattice.geometry().volume() * writer.site_bytes()) as u64;
            frame.extend(writer.head(length));
            let start = position + frame.len() as u64;
            frames.push((position, std::mem::replace(&mut frame, scidac::tail(checksum))));
            numbers.push(start..start + length);
            position = start + length;
        }
        let length = position + frame.len() as u64;
        frames.push((position, frame));
        Self { frames, numbers, length }
    }

    fn fill(&self, mut store: Store, pieces: Pieces, writers: &[Writer]) -> Result<(), String> {
        let comm = writers[0].lattice.comm();
        let plan = |(writer, links): (&Writer, Range<u64>)| Plan {
            geometry: writers[0].lattice.geometry(),
            arrangement: Arrangement::Natural,
            pieces,
            links,
            item_bytes: writer.site_bytes(),
        };
        let plans: Vec<_> = writers.iter().zip(self.numbers.clone()).map(plan).collect();
        let rounds: Vec<_> = plans.iter().map(|plan| plan.rounds(comm.rank())).collect();
        for round in 0..pieces.rounds() {
            let piece = rounds[0][round].piece;
            let place = piece.map_or(0..0, |piece| pieces.bytes(piece));
            let frame = |n: usize| overlap(&self.frames[n].1, self.frames[n].0, &place);
            let mut bytes = frame(0).to_vec();
            for (n, (plan, writer)) in plans.iter().zip(writers).enumerate() {
                let items = plan.gather(&rounds[n][round], comm, |sites| writer.encode(sites));
                let start = piece.map_or(0, |piece| plan.offset(plan.items(piece).start));
                bytes.extend_from_slice(overlap(&items, start, &place));
                bytes.extend_from_slice(frame(n + 1));
            }
            if let Some(piece) = piece {
                store.write(piece, &bytes);
            }
        }
        store.verify()
    }
}

struct Writer<'a> {
    record: &'a NewRecord<'a>,
    lattice: &'a Lattice,
    precision: Precision,
}

impl Writer<'_> {
    fn site_bytes(&self) -> usize {
        self.record.reals * self.precision.bytes()
    }

    fn head(&self, length: u64) -> Vec<u8> {
        let NewRecord { datatype, description, .. } = self.record;
        let precision = self.precision;
        let typesize = self.site_bytes();
        let kind = scidac::RecordKind { datatype, precision, spins: 4, typesize, count: 1 };
        [kind.descriptions(description), lime::header(scidac::DATA, 0, length)].concat()
    }

    /// Encodes a site of this rank, and says whether all its numbers are finite.
    fn encode_site(&self, site: usize, reals: &mut [f64], bytes: &mut [u8]) -> bool {
        (self.record.site)(site, reals);
        for (real, bytes) in reals.iter_mut().zip(bytes.chunks_mut(self.precision.bytes())) {
            if self.precision == Precision::Single {
                *real = f64::from(*real as f32);
                bytes.copy_from_slice(&(*real as f32).to_be_bytes());
            } else {
                bytes.copy_from_slice(&real.to_be_bytes());
            }
        }
        reals.iter().all(|real| real.is_finite())
    }

    fn encode(&self, sites: Range<usize>) -> Vec<u8> {
        let mut bytes = vec![0; sites.len() * self.site_bytes()];
        let each = bytes.par_chunks_mut(self.site_bytes()).zip(sites);
        let encode = |reals: &mut Vec<f64>, (bytes, site)| _ = self.encode_site(site, reals, bytes);
        self.lattice
            .device()
            .install(|| each.for_each_init(|| vec![0.0; self.record.reals], encode));
        bytes
    }

    /// It stands between the records, so it is found before any piece is written. Collective.
    fn checksum(&self) -> Result<Words, String> {
        let geometry = self.lattice.geometry();
        let window = Window::new(geometry.size(), geometry.origin(), geometry.local());
        let room = || (vec![0.0; self.record.reals], vec![0; self.site_bytes()]);
        let parts = (0..window.items()).into_par_iter().map_init(room, |(reals, bytes), site| {
            let number = natural(window.item(site), geometry.size());
            let is_finite = self.encode_site(site, reals, bytes);
            is_finite.then(|| of_scidac_sites(number as u64, bytes, bytes.len()))
        });
        let combine = |a, b| Some(Kind::Scidac.combine(a, b));
        let part = self.lattice.device().install(|| parts.try_reduce(Words::default, combine));
        let bits = self.precision.bits();
        let part = part.ok_or_else(|| format!("a number is NaN or infinite in {bits} bits"));
        Ok(Kind::Scidac.over_ranks(agree(self.lattice.comm(), part)?, self.lattice.comm()))
    }
}
