//! Solving linear systems, for up to twelve columns together. Nothing here knows a quark action.
//!
//! A Krylov method sees an operator as a [`Linear`], and [`cg`] solves with any that is positive.
//! A [`Solver`] solves D x = b for a [`Fermion`]. `system` reduces that problem to the even sites.
//! `reliable` drives a Krylov method on it in low precision (`bicgstab`, `cgnr`, `positive`, or `gcr`
//! with the `multigrid`), and keeps each `right_hand_side` and its residual right in double. A column
//! counts as converged only on the true residual of the full operator. For a propagator, `slices`
//! then corrects the time slices that miss their `accuracy`, as a heavy quark's tail does.
//! `multishift` solves for many shifts of one operator at once. `eigen` finds the lowest modes of any
//! Hermitian operator, and with those of M†M, `deflation` speeds up CG.
//!
//! Each column has its own scalars, restarts and stop, so its bits do not depend on the other columns.

mod accuracy;
mod bicgstab;
mod cg;
mod cgnr;
mod choice;
mod columns;
mod deflation;
pub mod eigen;
mod fermion;
mod gcr;
mod krylov;
mod linear;
mod memory;
pub mod multigrid;
pub mod multishift;
mod outcome;
mod positive;
mod quark_field;
mod reliable;
mod right_hand_side;
mod settings;
mod slices;
mod system;
#[cfg(test)]
mod tests;

use std::cell::OnceCell;

use bicgstab::BiCgStab;
pub use cg::cg;
use cgnr::Cgnr;
pub use choice::{Choice, choose, considers_multigrid};
pub use deflation::Deflation;
pub use fermion::{Coarsenable, Fermion, OperatorSizes};
use krylov::{Krylov, Vectors};
pub use linear::{Linear, Workspace};
use memory::columns_that_fit;
use multigrid::{Multigrid, OuterGcr};
pub use outcome::{Progress, Report, SolveError};
use positive::PositiveCg;
pub use quark_field::QuarkField;
use reliable::{Iteration, Limits};
use right_hand_side::RightHandSide;
pub use settings::{Method, Settings};
pub use slices::{Resolved, Sources};
use system::EvenOdd;

use crate::lattice::Field;
use crate::runtime::{Precision, Result};

/// A method and the precision that it iterates in. Its operator is made when first needed.
struct Stage<'a> {
    method: Method,
    precision: Precision,
    operator: OnceCell<Box<dyn Linear + 'a>>,
}

/// Solves with the operator of one quark.
pub struct Solver<'a> {
    fermion: &'a dyn Fermion,
    settings: Settings,
    multigrid: Option<&'a Multigrid>,
    deflation: Option<&'a Deflation>,
    /// The methods to try, in turn.
    stages: Vec<Stage<'a>>,
    columns: usize,
}

impl<'a> Solver<'a> {
    /// The `multigrid` is that of this operator, and `Auto` then starts with it. Collective.
    ///
    /// # Panics
    /// If the method is `MultiShift`, or is `Multigrid` and there is none.
    pub fn new(
        fermion: &'a dyn Fermion,
        settings: Settings,
        multigrid: Option<&'a Multigrid>,
    ) -> Result<Self> {
        let is_wanted = |method| settings.method == Method::Auto || settings.method == method;
        let krylov = settings.without_multigrid(fermion.suits_bicgstab());
        let krylov_stage = |method| {
            let precision = settings.precision_of(method, fermion.lattice().device().is_gpu());
            Stage { method, precision, operator: OnceCell::new() }
        };
        let mut stages = Vec::new();
        if let Some(multigrid) = multigrid.filter(|_| is_wanted(Method::Multigrid)) {
            let operator: Box<dyn Linear + 'a> = Box::new(multigrid.operator());
            let precision = multigrid.outer_precision();
            stages.push(Stage { method: Method::Multigrid, precision, operator: operator.into() });
        }
        if krylov.method == Method::BiCgStab {
            stages.push(krylov_stage(Method::BiCgStab));
        }
        if is_wanted(Method::Cg) {
            stages.push(krylov_stage(Method::Cg));
        }
        let columns = columns_that_fit(fermion, &krylov, multigrid);
        let solver = Self { fermion, settings, multigrid, deflation: None, stages, columns };
        solver.operator(solver.stages.first().expect("the multigrid was set up"))?;
        Ok(solver)
    }

    /// The same, with these modes of this operator taken out of CG.
    pub fn with_deflation(self, deflation: Option<&'a Deflation>) -> Self {
        Self { deflation, ..self }
    }

    /// The most columns to pass to [`Solver::solve`] at once.
    pub fn columns(&self) -> usize {
        self.columns
    }

    /// The solution for each source, to the tolerance on the whole lattice. Each takes over the memory
    /// of the source before it, so that the device need not trade the work fields' blocks for larger
    /// ones. Collective.
    pub fn solve(
        &self,
        sources: Vec<QuarkField>,
        progress: Progress,
    ) -> Result<(Vec<QuarkField>, Report), SolveError> {
        let columns = sources.into_iter().map(|source| self.column(source));
        let mut columns = columns.collect::<Result<Vec<_>, _>>()?;
        let report = self.worst(self.converge(&mut columns, progress)?.into_iter());
        Ok((columns.into_iter().map(RightHandSide::into_solution).collect::<Result<_>>()?, report))
    }

    /// The solution for a source that is `b` on the even sites and zero on the odd ones, from a
    /// `guess` of its even part or else from zero. Collective.
    pub fn solve_even(
        &self,
        b: Field,
        guess: Option<Field>,
        progress: Progress,
    ) -> Result<(QuarkField, Report), SolveError> {
        let system = EvenOdd::on_even_sites(self.fermion, b)?;
        let mut column = RightHandSide::new(system, self.settings.tolerance)?.with_guess(guess);
        let report = self.converge(std::slice::from_mut(&mut column), progress)?[0];
        Ok((column.into_solution()?, report))
    }

    fn column(&self, source: QuarkField) -> Result<RightHandSide<'a>, SolveError> {
        RightHandSide::new(EvenOdd::new(self.fermion, source)?, self.settings.tolerance)
    }

    fn worst(&self, reports: impl Iterator<Item = Report>) -> Report {
        let method = self.stages[0].method;
        reports.fold(Report { method, iterations: 0, residual: 0.0 }, Report::merge)
    }

    /// Takes each column to its tolerance, and says how it fared. Collective.
    fn converge(
        &self,
        columns: &mut [RightHandSide],
        progress: Progress,
    ) -> Result<Vec<Report>, SolveError> {
        let max_iterations = self.settings.max_iterations;
        let mut method = self.stages[0].method;
        for stage in &self.stages {
            let mut open: Vec<_> =
                columns.iter_mut().filter(|column| column.is_open(max_iterations)).collect();
            if open.is_empty() {
                break;
            }
            if stage.method != method {
                tracing::info!(
                    "{} stalled on {} column(s); going on with {}",
                    method.name(),
                    open.len(),
                    stage.method.name()
                );
            }
            method = stage.method;
            self.run_stage(stage, &mut open, progress)?;
        }
        self.judge(columns, method)
    }

    /// Iterates until every column has converged or is given up. With deflation, the iteration pauses
    /// now and then for the low modes to be taken out again. Collective.
    fn run_stage(
        &self,
        stage: &Stage<'a>,
        open: &mut Vec<&mut RightHandSide>,
        progress: Progress,
    ) -> Result<(), SolveError> {
        let deflation = self.deflation.filter(|_| stage.method == Method::Cg);
        while !open.is_empty() {
            if let Some(deflation) = deflation {
                self.deflate(deflation, open)?;
            }
            self.iteration(stage, open.len())?.run(self.operator(stage)?, open, progress)?;
            open.retain(|column| {
                column.is_paused() && column.is_open(self.settings.max_iterations)
            });
        }
        Ok(())
    }

    /// The report of each column after the last `method`, or an error if any misses its tolerance. Collective.
    fn judge(&self, columns: &[RightHandSide], method: Method) -> Result<Vec<Report>, SolveError> {
        let Settings { tolerance, max_iterations, .. } = self.settings;
        let mut reports = Vec::new();
        let mut missed = false;
        let mut exhausted = false;
        for column in columns {
            let residual = column.true_residual()?;
            reports.push(Report { method, iterations: column.iterations, residual });
            if residual > column.tolerance {
                missed = true;
                exhausted |= column.iterations >= max_iterations;
            }
        }
        let report = self.worst(reports.iter().copied());
        match (missed, exhausted) {
            (false, _) => Ok(reports),
            (true, true) => Err(SolveError::NotConverged { report, tolerance }),
            (true, false) => Err(SolveError::Stalled { report, tolerance }),
        }
    }

    /// Solves for the modes' part of what each column lacks, and sets its next pause. Collective.
    fn deflate(&self, deflation: &Deflation, columns: &mut [&mut RightHandSide]) -> Result<()> {
        let residuals =
            columns.iter().map(|column| column.even_residual()).collect::<Result<_>>()?;
        let corrections = deflation.solve(self.fermion, residuals)?;
        let mut pairs = columns.iter_mut().zip(&corrections);
        pairs.try_for_each(|(column, correction)| column.improve(correction, Deflation::REDUCTION))
    }

    /// The stage's method, with its workspace for this number of columns. Collective.
    fn iteration(&self, stage: &Stage<'a>, columns: usize) -> Result<Iteration<'a>> {
        let mut vectors = Vectors::zero(self.fermion, stage.precision, columns);
        let method: Box<dyn Krylov + 'a> = match (stage.method, self.multigrid) {
            (Method::Multigrid, Some(multigrid)) => Box::new(OuterGcr::new(multigrid, &vectors)),
            (Method::Cg, _) if self.fermion.is_positive() => Box::new(PositiveCg::new(&vectors)?),
            (Method::Cg, _) => Box::new(Cgnr::new(&vectors)?),
            _ => Box::new(BiCgStab::new(self.operator(stage)?, &mut vectors)?),
        };
        let is_last = self.stages.last().is_some_and(|last| last.method == stage.method);
        let patience = method.patience(is_last);
        let limits = Limits { max_iterations: self.settings.max_iterations, patience };
        Ok(Iteration::new(method, vectors, limits))
    }

    fn operator<'s>(&self, stage: &'s Stage<'a>) -> Result<&'s dyn Linear> {
        if let Some(operator) = stage.operator.get() {
            return Ok(&**operator);
        }
        let operator = self.fermion.preconditioned(stage.precision)?;
        Ok(&**stage.operator.get_or_init(|| operator))
    }
}
