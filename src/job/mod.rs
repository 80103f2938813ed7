//! Running a deck: from its text to the files in its output folder.
//!
//! Everything here is collective. Whatever can be refused is refused before any work: the deck, the
//! headers of its files, the rank grid, the memory, an output folder that is in use or holds other
//! physics. Then come the deck's tests, and then each configuration with its measurements.

mod campaign;
mod chain;
mod check;
mod context;
mod convert;
mod cores;
mod exporting;
mod failures;
mod files;
mod grid;
mod inspect;
mod listing;
pub mod machine;
mod measuring;
mod memory;
mod origin;
mod preview;
mod selftests;
mod stop;
mod sweep;
mod trajectories;

use std::sync::Arc;
use std::time::Instant;

use tracing::{info, warn};

use self::campaign::Campaign;
use self::check::Ready;
pub use self::check::{deck_text, read_deck};
use self::context::Job;
pub use self::convert::convert;
pub use self::inspect::inspect;
use self::listing::Listing;
pub use self::memory::{admit_fields, admit_links};
pub use self::preview::preview;
use self::stop::Stop;
pub use self::stop::catch_signals;
use crate::comm::Comm;
use crate::deck::{Deck, Links};
use crate::error::Result;
use crate::folder::output::Output;
use crate::lattice::{Geometry, Lattice};
use crate::tasks::SAVED_FOLDERS;

/// Runs a deck. Its wall time counts from `start`, since many ranks can take a minute to find each
/// other. For that reason too, [`catch_signals`] comes before the ranks are started.
pub fn run(deck: &Deck, start: Instant, comm: &Comm) -> Result<()> {
    let Ready { files, geometry, device, multigrid_shortage } = check::before_work(deck, comm)?;
    let output = Output::claim(&deck.run.output, shares_its_folder(deck), &**comm)?;

    let version = env!("CARGO_PKG_VERSION");
    let ranks = comm.size();
    let threads = device.threads();
    info!("latqcd {version} on {}: {ranks} rank(s) with {threads} thread(s) each", device.name());
    let folders = SAVED_FOLDERS.map(|name| output.path(name));
    for folder in folders.iter().filter(|folder| deck.run.overwrite && folder.exists()) {
        warn!(
            "an overwrite removes nothing from {}; the files there that this deck does not save again \
             belong to the replaced results",
            folder.display()
        );
    }
    let stop = Stop::new(start, deck.run.wall_time, comm);
    let grid = geometry.as_ref().map(Geometry::grid);
    let job = Job { deck, comm, device, output, stop, multigrid_shortage, grid };
    job.device.install(|| match geometry {
        Some(geometry) => on_lattice(&job, geometry, &files, start),
        None => selftests::run(&job, None),
    })
}

/// Whether it only adds results of gauge files, which other jobs can do beside it.
fn shares_its_folder(deck: &Deck) -> bool {
    matches!(deck.links(), Some(Links::File(_) | Links::Files(_)))
        && deck.generate.is_none()
        && deck.has_results()
        && !deck.run.overwrite
}

fn on_lattice(job: &Job, geometry: Geometry, files: &Listing, start: Instant) -> Result<()> {
    let Job { deck, comm, ref device, .. } = *job;
    let (size, grid) = (geometry.size(), geometry.grid());
    let transports = machine::transports(deck.run.transport, &geometry, device, &**comm)?;
    let campaign = deck.has_results().then(|| Campaign::open(job, files, size)).transpose()?;
    let lattice = &Lattice::with_transports(geometry, comm.clone(), device, transports)?;
    info!("the lattice {size:?} lies on the rank grid {grid:?}");
    info!("start-up took {:.2} s", start.elapsed().as_secs_f64());

    // Nothing is measured on a machine that fails a test.
    let links = || origin::load(job, files.first(), lattice).map(|(gauge, _)| Arc::new(gauge));
    let tested = (!deck.dslash_tests.is_empty()).then(links).transpose();
    let tested = tested.and_then(|gauge| selftests::run(job, gauge));
    let Some(mut campaign) = campaign else { return tested };
    let outcome = tested.and_then(|()| match &deck.generate {
        Some(generate) => chain::run(&mut campaign, generate, files.first(), lattice),
        None => sweep::run(&mut campaign, files, lattice),
    });
    campaign.end(outcome)
}
