//! The memory that the plan needs, worked out from the deck alone.

use std::collections::HashSet;

use super::measure::{action, settings};
use super::plan::{Entry, Step, steps};
use crate::deck::{Deck, LinkScheme, LinkSmearing, Links};
use crate::dirac::{Compression, Dirac, SPINOR_REALS};
use crate::measure::COLUMNS;

/// Bytes on a site.
const MATRIX: usize = 8 * 18;
const LINKS: usize = 4 * MATRIX;
const SPINOR: usize = 8 * SPINOR_REALS;
const PROPAGATOR: usize = COLUMNS * SPINOR;

/// The bytes of some fields.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Footprint {
    /// For each of a rank's sites.
    pub on_sites: usize,
    /// For each site of its box with a halo one site deep.
    pub with_halo: usize,
}

/// What is alive at each peak of the plan, beside the configuration's links, if at most so many
/// `columns` are solved together.
pub fn stages(deck: &Deck, on_gpu: bool, columns: usize) -> Vec<Footprint> {
    let has_clover = |quark: &str| action(&deck.quarks[quark]).has_clover();
    // Links that are kept as a file has them may miss SU(3), and are then used whole.
    let whole =
        deck.gauge.as_ref().is_some_and(|g| !g.reunitarise && !matches!(g.links, Links::Start(_)));
    let compression = if whole { Compression::None } else { Compression::TwoRows };
    let operator = |quark: &str| Dirac::bytes_per_site(compression, has_clover(quark));

    let (mut alive, mut stages) = (Footprint::default(), Vec::new());
    for step in steps(deck) {
        let before = alive;
        let mut meanwhile = |on_sites: usize, with_halo: usize| {
            let (on_sites, with_halo) = (before.on_sites + on_sites, before.with_halo + with_halo);
            stages.push(Footprint { on_sites, with_halo });
        };
        match step {
            Step::Flow => meanwhile(4 * 8 * 8, 2 * 4 * 8 * compression as usize),
            Step::WilsonLoops => meanwhile(0, 12 * MATRIX),
            Step::SmearLinks(recipe) => {
                meanwhile(0, LINKS + smearing_work(recipe.0));
                alive.with_halo += LINKS;
            }
            // Building takes less than the solve that follows.
            Step::Build(quark) => alive.on_sites += operator(quark),
            Step::Solve(wanted) => {
                let settings = settings(&deck.quarks[wanted.quark].solver);
                let solver = settings.bytes_per_site(on_gpu, has_clover(wanted.quark), columns);
                meanwhile(SPINOR + solver, 0);
                alive.on_sites += PROPAGATOR;
            }
            Step::Smear(_) => {
                meanwhile(PROPAGATOR, 2 * SPINOR);
                alive.on_sites += PROPAGATOR;
            }
            Step::SmearInPlace(_) => meanwhile(0, 2 * SPINOR),
            Step::Contract(entry) => meanwhile(densities(entry), 0),
            Step::FreeLinks(_) => alive.with_halo -= LINKS,
            Step::FreeOperator(quark) => alive.on_sites -= operator(quark),
            Step::FreePropagator(_) => alive.on_sites -= PROPAGATOR,
        }
    }
    stages
}

/// The bytes on each site that one kernel of a contraction needs at once: one parity of its
/// propagators, and its densities.
pub fn operands(deck: &Deck) -> usize {
    let bytes = |entry: Entry| {
        entry.quarks.iter().collect::<HashSet<_>>().len() * PROPAGATOR / 2 + densities(entry)
    };
    Entry::all(deck).into_iter().map(bytes).max().unwrap_or(0)
}

/// The complex numbers that a pass leaves on a site.
fn densities(entry: Entry) -> usize {
    16 * if entry.is_baryon() { 4 } else { 16 }
}

/// The next step's links and, for HYP, two levels of decorated ones in two rows.
fn smearing_work(smearing: LinkSmearing) -> usize {
    let directions = if smearing.spatial { 3 } else { 4 };
    let decorated = match smearing.scheme {
        LinkScheme::Hyp { .. } => (directions - 2) * directions * (directions - 1),
        _ => 0,
    };
    directions * MATRIX + decorated * 8 * 12
}
