//! Writing a gauge file: the ranks gather its pieces, store them under a temporary name and read
//! them back, and then rank 0 renames the file.
//!
//! The bytes follow from the links, the format and the encoding alone. They hold no time, no file
//! name and no other text of the user's.

use std::ops::Range;
use std::path::Path;

use rayon::prelude::*;

use super::arrangement::{Arrangement, wrapped};
use super::checksum::{Kind, Words};
use super::gather::Plan;
use super::load::first_over_ranks;
use super::pieces::{Pieces, overlap};
use super::store::{self, Store};
use super::{Encoding, Failure, Format, SITE_NUMBERS, WriteError};
use super::{hirep, ildg, milc, nersc, openqcd, scidac};
use crate::gauge::{Gauge, HostLinks};
use crate::lattice::{Geometry, natural};

/// The items that a thread encodes or checksums at a time.
const BATCH: usize = 64;

/// The kind of file to write.
#[derive(Clone, Copy, Debug)]
pub struct Target {
    pub format: Format,
    /// One of the format's.
    pub encoding: Encoding,
}

impl From<Format> for Target {
    /// Double precision, except in MILC's format.
    fn from(format: Format) -> Self {
        Self { format, encoding: format.encodings()[0] }
    }
}

/// Writes the links to `path`, as a [`Target`] or just a [`Format`] says. Collective.
///
/// The folder must exist and be shared by all ranks. A file at `path` is replaced only after the
/// new one has been read back from the storage and found whole.
pub fn write_gauge(path: &Path, target: impl Into<Target>, gauge: &Gauge) -> Result<(), Failure> {
    write_weighted_gauge(path, target, gauge, None)
}

/// The same, with a text that says what `weights` the links need. Only ILDG and SciDAC files have room for it.
pub fn write_weighted_gauge(
    path: &Path,
    target: impl Into<Target>,
    gauge: &Gauge,
    weights: Option<&str>,
) -> Result<(), Failure> {
    let target = target.into();
    assert!(target.format.encodings().contains(&target.encoding), "{target:?} cannot be written");
    let means = match target.format {
        Format::Ildg | Format::Scidac | Format::Milc => [0.0; 2],
        _ => [gauge.plaquette()?.total, gauge.link_trace()?],
    };
    let writer = Writer { target, gauge, links: gauge.on_host()?, means, weights };
    let length = writer.plan().pieces.length;
    let comm = gauge.lattice().comm();
    let result = store::create(path, length, comm, |path| writer.fill(path));
    Ok(result.map_err(|cause| WriteError::new(path, cause))?)
}

/// About the most memory that [`write_gauge`] takes on a rank, in bytes.
pub fn write_buffer_bytes(geometry: &Geometry) -> usize {
    let ranks = geometry.grid().iter().product();
    let length =
        (geometry.volume() as u64).saturating_mul((SITE_NUMBERS * size_of::<f64>()) as u64);
    // The piece in hand, and the first and the last, which wait for the checksum. Among several
    // ranks one of those is another's, and about three pieces' worth are on their way.
    let pieces = if ranks == 1 { 3 } else { 5 };
    pieces * Pieces::new(length, ranks).size as usize
}

struct Writer<'a> {
    target: Target,
    gauge: &'a Gauge,
    links: HostLinks<'a>,
    /// The plaquette and the link trace, if the header has them.
    means: [f64; 2],
    weights: Option<&'a str>,
}

impl Writer<'_> {
    /// Fills the file at `path`, and verifies it.
    fn fill(&self, path: &Path) -> Result<(), String> {
        let comm = self.gauge.lattice().comm();
        let plan = self.plan();
        let mut store = Store::new(path, plan.pieces, comm);
        let mut words = [0; 2];
        let mut not_finite = None;
        // The links of pieces with header or trailer, which need the checksum of all links.
        let mut waiting = Vec::new();
        for round in plan.rounds(comm.rank()) {
            let items = plan.gather(&round, comm, |own| self.encode(&plan, own, &mut not_finite));
            let Some(piece) = round.piece else { continue };
            words = self.add_to_checksum(words, &plan, piece, &items);
            let place = plan.link_bytes(piece);
            let links = overlap(&items, plan.offset(plan.items(piece).start), &place);
            if place == plan.pieces.bytes(piece) {
                store.write(piece, links);
            } else {
                waiting.push((piece, links.to_vec()));
            }
        }
        if let Some(site) = first_over_ranks(not_finite, self.geometry().size(), comm) {
            let bits = self.target.encoding.precision.bits();
            return Err(format!(
                "a link at the site (x, y, z, t) = {site:?} is NaN or infinite in {bits} bits"
            ));
        }

        let words = Kind::of(self.target.format).map_or(words, |kind| kind.over_ranks(words, comm));
        let (head, tail) = self.frame(words);
        for (piece, links) in waiting {
            let place = plan.pieces.bytes(piece);
            let parts = [overlap(&head, 0, &place), &links, overlap(&tail, plan.links.end, &place)];
            store.write(piece, &parts.concat());
        }
        store.verify()
    }

    fn plan(&self) -> Plan<'_> {
        let (head, tail) = self.frame([0; 2]);
        let links = head.len() as u64..head.len() as u64 + self.length();
        let pieces = Pieces::new(links.end + tail.len() as u64, self.gauge.lattice().comm().size());
        let arrangement = Arrangement::of(self.target.format);
        let item_bytes = arrangement.slots() * self.target.encoding.link_bytes();
        Plan { geometry: self.geometry(), arrangement, pieces, links, item_bytes }
    }

    fn geometry(&self) -> &Geometry {
        self.gauge.lattice().geometry()
    }

    /// The bytes of all links.
    fn length(&self) -> u64 {
        self.geometry().volume() as u64 * self.target.encoding.site_bytes() as u64
    }

    /// What stands before and after links with this checksum. Its length does not depend on that.
    fn frame(&self, words: Words) -> (Vec<u8>, Vec<u8>) {
        let Target { format, encoding } = self.target;
        let size = self.geometry().size();
        let [plaquette, _] = self.means;
        let head = match format {
            Format::Ildg => ildg::head(size, encoding.precision, self.weights, self.length()),
            Format::Scidac => scidac::head(size, encoding.precision, self.weights, self.length()),
            Format::Nersc => nersc::head(size, encoding, self.gauge.is_open(), self.means, words),
            Format::Hirep => hirep::head(size, plaquette),
            Format::Milc => milc::head(size, encoding.order, words),
            Format::Openqcd | Format::Ddalphaamg => openqcd::head(format, size, plaquette),
        };
        let is_lime = matches!(format, Format::Ildg | Format::Scidac);
        (head, if is_lime { scidac::tail(words) } else { Vec::new() })
    }

    /// The bytes of the items with these numbers in this rank's window. `not_finite` is lowered to
    /// the first site among them with a link that cannot be stored.
    fn encode(
        &self,
        plan: &Plan,
        numbers: Range<usize>,
        not_finite: &mut Option<[usize; 4]>,
    ) -> Vec<u8> {
        let window = plan.window();
        let encoding = self.target.encoding;
        let size = self.geometry().size();
        let order = |site: &[usize; 4]| natural(*site, size);
        let encode_item = |(number, bytes): (usize, &mut [u8])| {
            let item = window.item(numbers.start + number);
            let slots = bytes.chunks_exact_mut(encoding.link_bytes()).enumerate();
            let failed = slots.filter_map(|(slot, bytes)| {
                let (x, mu) = plan.arrangement.link(item, slot);
                let is_finite = encoding.encode(&self.links.at(x, mu), bytes);
                (!is_finite).then(|| wrapped(x, size))
            });
            failed.min_by_key(order)
        };
        let mut bytes = vec![0; numbers.len() * plan.item_bytes];
        let items = bytes.par_chunks_exact_mut(plan.item_bytes).enumerate().with_min_len(BATCH);
        let device = self.gauge.lattice().device();
        let first = device.install(|| items.filter_map(encode_item).min_by_key(order));
        *not_finite = not_finite.iter().copied().chain(first).min_by_key(order);
        bytes
    }

    /// Adds the gathered `items` of a piece, but for one that began in the piece before.
    fn add_to_checksum(&self, words: Words, plan: &Plan, piece: usize, items: &[u8]) -> Words {
        let Some(kind) = Kind::of(self.target.format) else { return words };
        let first = plan.items(piece).start;
        let skipped = usize::from(plan.offset(first) < plan.link_bytes(piece).start);
        let batches = items[skipped * plan.item_bytes..].par_chunks(BATCH * plan.item_bytes);
        let parts = batches.enumerate().map(|(batch, bytes)| {
            kind.of_run((first + skipped + batch * BATCH) as u64, bytes, self.target.encoding)
        });
        let device = self.gauge.lattice().device();
        let sum = device.install(|| parts.reduce(Words::default, |a, b| kind.combine(a, b)));
        kind.combine(words, sum)
    }
}
