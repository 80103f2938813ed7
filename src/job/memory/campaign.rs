//! The memory of the lattice, its links, a chain and the measurements.

use super::stage::Stage;
use crate::deck::Deck;
use crate::io::write_buffer_bytes;
use crate::lattice::Geometry;
use crate::lattice::sitemap::SiteMap;
use crate::runtime::fused::Scalars;
use crate::runtime::reduction::scratch_bytes;
use crate::tasks::{Bytes, Footprint, LINKS, Schedule, Sizing};

/// What a measured number takes as text, in its row and in the result file.
const RESULT_NUMBER: usize = 2 * 22;

/// The sums of a column in the multigrid's largest pass.
const MULTIGRID_SLOTS: usize = 8;

/// The sites of a rank's box, without a halo and with one of each depth, and their padding.
#[derive(Clone, Copy)]
pub struct Sites {
    pub own: usize,
    pub halo_1: usize,
    pub halo_2: usize,
    slices: usize,
    /// The bytes of the buffers through which links are saved.
    saving: usize,
}

impl Sites {
    pub fn of(geometry: &Geometry) -> Self {
        let [own, halo_1, halo_2] = SiteMap::counts(geometry);
        Self {
            own,
            halo_1,
            halo_2,
            slices: geometry.size()[3],
            saving: write_buffer_bytes(geometry),
        }
    }

    /// The bytes of eight neighbours and the coordinates, which every site kernel reads.
    pub fn tables(self) -> usize {
        (8 + 2) * 4 * self.halo_2
    }

    pub fn bytes(self, Bytes([on_sites, with_halo, with_deep_halo]): Bytes) -> usize {
        on_sites * self.own + with_halo * self.halo_1 + with_deep_halo * self.halo_2
    }
}

fn has_rectangles(deck: &Deck) -> bool {
    deck.generate.as_ref().is_some_and(|chain| chain.coefficients().has_rectangles())
}

/// The links, and the tables of sites, which last as long as the job.
pub fn lasting(deck: &Deck, sites: Sites) -> Stage {
    // Rectangles reach two sites far, and their sweeps follow lists of sites.
    let links = match has_rectangles(deck) {
        true => LINKS * sites.halo_2 + 16 * sites.own,
        false => LINKS * sites.halo_1,
    };
    let (fields, site_map) = (links + sites.tables(), 2 * 4 * sites.halo_2);
    Stage { fields, mirrored: fields, operands: fields, heap: site_map }
}

/// What comes on top of that for each configuration.
pub fn configurations(
    deck: &Deck,
    schedule: &Schedule,
    sizing: &Sizing,
    sites: Sites,
) -> Vec<Stage> {
    if !deck.has_results() {
        return Vec::new();
    }
    let scratch = |slots| if sizing.on_gpu { scratch_bytes(slots) } else { 0 };
    let of_solver = |name: &String| {
        let quark = &deck.quarks[name];
        let together = sizing.of_operator(quark).columns_together().min(quark.columns());
        let columns = quark.solver.columns.min(sizing.columns).min(together);
        if sizing.multigrids.contains_key(name) {
            scratch(MULTIGRID_SLOTS * columns)
        } else {
            usize::from(sizing.on_gpu) * Scalars::gpu_bytes(columns)
        }
    };
    let of_solvers = deck.usage.quarks.iter().map(of_solver).max().unwrap_or(0);
    let footprints = schedule.footprints(sizing);
    let deepening = has_rectangles(deck).then_some(LINKS / 4 * sites.halo_1);
    let deepening = deepening.map(|fields| Stage { fields, ..Stage::default() });
    let measuring = footprints.iter().map(|task| {
        let buffers = if task.mirrored == Bytes::default() { 0 } else { sites.saving };
        let fields = sites.bytes(task.peak) + of_solvers;
        let heap = sites.bytes(task.heap) + buffers;
        Stage { fields, mirrored: sites.bytes(task.mirrored), heap, ..Stage::default() }
    });

    let largest = |of: &dyn Fn(&Footprint) -> usize| footprints.iter().map(of).max().unwrap_or(0);
    let of_kernels = largest(&|task| sites.bytes(task.operands));
    let operands = of_kernels + sites.tables() + scratch(largest(&|task| task.sums));
    // A chain writes its links and its results one after the other.
    let saving = if deck.generate.is_some() { sites.saving } else { 0 };
    let heap = saving.max(RESULT_NUMBER * deck.result_numbers(sites.slices));
    let writing = Stage { operands, heap, ..Stage::default() };
    deepening.into_iter().chain(measuring).chain([writing]).collect()
}
