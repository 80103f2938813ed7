//! Adaptive aggregation multigrid, for up to twelve columns at once; see `docs/multigrid.md`.
//!
//! It preconditions GCR on the even sites with a `cycle`. The cycle, the `setup` and the `smoother`
//! are written once for any `level`: the `fine` one is a quark's operator, and each `coarse` one is
//! the Galerkin product of the one above with a `transfer`. All that is coarse lives in `panel`s.
//! A level whose blocks the ranks would cut has a `sharing` of its own, and `route`s lead there.

mod coarse;
mod cycle;
mod fine;
mod galerkin;
mod grid;
mod level;
mod memory;
mod panel;
mod plan;
mod route;
mod setup;
mod sharing;
mod smoother;
#[cfg(test)]
mod tests;
mod transfer;

use std::iter::successors;
use std::sync::Arc;

use cycle::{Cycle, CycleFields};
use fine::Fine;
pub use fine::FineLevel;
pub use memory::Bytes;
pub use plan::{MAX_COARSENINGS, MAX_VECTORS, Plan, PlanError};
use setup::Source;
use transfer::Transfer;

use super::gcr::Directions;
use super::krylov::{Krylov, Vectors};
use super::{Fermion, Linear, Method, Progress, Settings, SolveError};
use crate::lattice::Field;
use crate::runtime::{MAX_COLUMNS, Precision, Result};

/// The directions that the outer iteration keeps.
const KEPT: usize = 3;

/// The degree of the smoother on the finest level.
const DEGREE: usize = 8;

/// Called now and then during the set-up, which it may break off on all ranks alike.
type Poll<'a> = &'a mut dyn FnMut() -> Result<(), SolveError>;

/// The near-null vectors of all levels, as the transfers between them.
#[derive(Clone)]
pub struct Subspaces(Vec<Arc<Transfer>>);

/// The near-null vectors of the finest level themselves, which can follow links that move. There are
/// none at first.
#[derive(Default)]
pub struct NearNull(Vec<Vec<Field>>);

/// The multigrid of one quark's operator, of which it holds a copy.
pub struct Multigrid {
    fine: Fine,
    cycle: Cycle,
    bytes: Bytes,
}

impl Multigrid {
    /// For a plan whose first blocks the ranks leave whole. It finds near-null vectors, unless those
    /// of this plan are `known` for another operator; the nearer that is, the better they serve.
    /// Collective.
    pub fn new(
        fermion: &dyn Fermion,
        plan: &Plan,
        known: Option<&Subspaces>,
        settings: &Settings,
        progress: Progress,
    ) -> Result<Self, SolveError> {
        Self::from_sources(fermion, plan, settings, progress, |_, _| {
            Ok(match known {
                Some(Subspaces(transfers)) => {
                    transfers.iter().cloned().map(Source::Known).collect()
                }
                None => plan.0.iter().copied().map(Source::Adapted).collect(),
            })
        })
    }

    /// The same from the `vectors` of earlier links, which it brings up to date at about half the cost of
    /// finding them. Collective.
    pub fn following(
        fermion: &dyn Fermion,
        plan: &Plan,
        vectors: &mut NearNull,
        settings: &Settings,
        progress: Progress,
    ) -> Result<Self, SolveError> {
        Self::from_sources(fermion, plan, settings, progress, |fine, poll| {
            let mut sources = Vec::from_iter(plan.0.iter().copied().map(Source::Adapted));
            if let Some(&first) = plan.0.first() {
                sources[0] =
                    Source::Known(setup::follow(fine, DEGREE, first, &mut vectors.0, poll)?);
            }
            Ok(sources)
        })
    }

    fn from_sources(
        fermion: &dyn Fermion,
        plan: &Plan,
        settings: &Settings,
        progress: Progress,
        sources: impl FnOnce(&Fine, Poll) -> Result<Vec<Source>, SolveError>,
    ) -> Result<Self, SolveError> {
        let lattice = fermion.lattice();
        assert!(plan.cut_axis(lattice.geometry()).is_none(), "the ranks cut the first blocks");
        let on_gpu = lattice.device().is_gpu();
        let smoother = settings.precision_of(Method::Multigrid, on_gpu);
        let fine = Fine::new(fermion, smoother)?;
        let bytes = Bytes::of(plan, lattice.geometry(), smoother, on_gpu, fermion.sizes());
        let poll = &mut || progress(0, 1.0).continue_value().ok_or(SolveError::Interrupted);
        let room = MAX_COLUMNS * bytes.pooled * lattice.geometry().local_volume();
        let cycle = lattice.device().cycling(room, || {
            let sources = sources(&fine, poll)?;
            setup::cycle(&fine, DEGREE, &sources, poll)
        })?;
        Ok(Self { fine, cycle, bytes })
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> Bytes {
        self.bytes
    }

    /// Its near-null vectors, for the multigrid of a similar operator.
    pub fn subspaces(&self) -> Subspaces {
        let levels = successors(self.cycle.below.as_ref(), |below| below.cycle.below.as_ref());
        Subspaces(levels.map(|below| below.transfer.clone()).collect())
    }

    /// The M of the outer iteration.
    pub(super) fn operator(&self) -> &dyn Linear {
        &*self.fine.operator
    }

    pub(super) fn outer_precision(&self) -> Precision {
        self.fine.outer_precision()
    }
}

/// GCR on the finest level, with the multigrid's cycle as its preconditioner.
pub(super) struct OuterGcr<'a> {
    multigrid: &'a Multigrid,
    directions: Directions<Vec<Field>>,
    /// Absent after a column has left, since coarse panels hold all columns in one buffer.
    cycle_fields: Option<CycleFields<Vec<Field>>>,
    /// Each |r|² after the last step.
    squares: Vec<f64>,
}

impl<'a> OuterGcr<'a> {
    pub fn new(multigrid: &'a Multigrid, vectors: &Vectors) -> Self {
        Self {
            multigrid,
            directions: Directions::new(&vectors.r, KEPT),
            cycle_fields: None,
            squares: Vec::new(),
        }
    }
}

impl Krylov for OuterGcr<'_> {
    fn restart(&mut self, column: usize, _: &Field) -> Result<()> {
        self.directions.forget(column);
        Ok(())
    }

    /// The new residual is not orthogonal to the old directions, and no new one could mend that.
    fn resume(&mut self, column: usize, r: &Field, _: &Field, _: f64) -> Result<()> {
        self.restart(column, r)
    }

    fn step(&mut self, m: &dyn Linear, vectors: &mut Vectors) -> Result<()> {
        let Multigrid { fine, cycle, .. } = self.multigrid;
        let Vectors { correction, r, work } = vectors;
        let fields = self.cycle_fields.get_or_insert_with(|| cycle.fields(fine, r.len()));
        self.squares = self.directions.step([correction, r], &|_| true, &mut |[z, w], lead| {
            cycle.apply(fine, [z, w], lead, fields, work)?;
            m.apply(w, z, false, work)
        })?;
        Ok(())
    }

    fn squares(&mut self) -> Result<Vec<f64>> {
        Ok(std::mem::take(&mut self.squares))
    }

    fn runs_ahead(&self) -> bool {
        false
    }

    fn remove(&mut self, column: usize) -> Result<()> {
        self.directions.remove(column);
        self.cycle_fields = None;
        Ok(())
    }

    fn patience(&self, _: bool) -> usize {
        50
    }

    fn update_interval(&self, _: Precision, _: usize) -> f64 {
        // Single precision gives that much at a condition number of 10³, and three updates reach 10⁻¹⁰.
        3e-4
    }
}
