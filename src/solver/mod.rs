//! Solving D x = b for up to twelve columns together.
//!
//! `system` reduces the problem to the even sites. `reliable` drives a Krylov method on it in low
//! precision (`bicgstab`, `cg`, or `gcr` with the `multigrid`), and keeps the solution and its residual
//! right in double. A column counts as converged only on the true residual of the full operator.
//! `slices` then corrects a heavy quark's tail, if that is asked for.
//!
//! Each column has its own scalars, restarts and stop, so its bits do not depend on its company.

mod bicgstab;
mod cg;
mod choice;
mod columns;
mod gcr;
mod krylov;
pub mod multigrid;
pub mod multishift;
mod reliable;
mod slices;
pub mod spectrum;
mod system;
#[cfg(test)]
mod tests;

use std::cell::OnceCell;
use std::ops::ControlFlow;
use std::rc::Rc;

use bicgstab::BiCgStab;
use cg::Cg;
pub use choice::{Choice, choose, considers_multigrid};
use krylov::Krylov;
use multigrid::Multigrid;
use reliable::{Column, Limits};
use system::EvenOdd;

use crate::dirac::{Dirac, MAX_COLUMNS, Operator, Precision, SPINOR_REALS, Spinor};
use crate::runtime::{self, Result};

/// Ordered by how late `Auto` resorts to them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Method {
    /// Multigrid if there is one, BiCGStab and CG, each for the columns on which the last stalls.
    Auto,
    Multigrid,
    BiCgStab,
    Cg,
}

impl Method {
    pub fn name(self) -> &'static str {
        ["auto", "multigrid", "bicgstab", "cg"][self as usize]
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub method: Method,
    /// On |b − D x| / |b|.
    pub tolerance: f64,
    /// The relative accuracy of each time slice of x.
    pub time_slice_tolerance: Option<f64>,
    /// For each column, of all methods together.
    pub max_iterations: usize,
    /// Of the inner iterations; `None` leaves the choice to the solver.
    pub precision: Option<Precision>,
    /// The most columns to solve together.
    pub columns: usize,
}

impl Settings {
    /// The precision in which a method iterates, or the multigrid smooths.
    pub fn precision_of(&self, method: Method, on_gpu: bool) -> Precision {
        // A CPU spends more on converting 16-bit numbers than it saves on moving them, and CG
        // squares the condition number.
        let is_half = on_gpu && method != Method::Cg;
        self.precision.unwrap_or(if is_half { Precision::Half } else { Precision::Single })
    }

    /// The bytes on each site that the first Krylov method needs at its peak, beside the operator,
    /// to solve for a propagator so many `columns` at a time. The propagator is included.
    pub fn bytes_per_site(&self, on_gpu: bool, has_clover: bool, columns: usize) -> usize {
        let precision = self.precision_of(self.method, on_gpu);
        Operator::rounded_bytes(precision, has_clover) * usize::from(precision != Precision::Double)
            + self.bytes_with(krylov::bytes_per_site(precision) / 2, columns)
    }

    /// The same without any operator, for a method that takes so much for each column.
    pub fn bytes_with(&self, column: usize, columns: usize) -> usize {
        let spinor = 8 * SPINOR_REALS;
        // A column has its source, but as yet no odd part of its solution. A correction adds a
        // source and a solution.
        let corrections = 2 * spinor * usize::from(self.time_slice_tolerance.is_some());
        let updates = 3 * spinor / 2;
        MAX_COLUMNS * spinor
            + updates
            + columns.min(self.columns) * (spinor / 2 + column + corrections)
    }
}

/// Hears of the iterations so far and the worst residual, and may break off on all ranks alike.
pub type Progress<'a> = &'a mut dyn FnMut(usize, f64) -> ControlFlow<()>;

/// How the worst column fared.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Report {
    /// The last method that any column needed.
    pub method: Method,
    pub iterations: usize,
    pub residual: f64,
}

impl Report {
    pub fn merge(self, other: Self) -> Self {
        Self {
            method: self.method.max(other.method),
            iterations: self.iterations.max(other.iterations),
            residual: self.residual.max(other.residual),
        }
    }
}

/// All but `Runtime` arise on every rank alike.
#[derive(Debug, thiserror::Error)]
pub enum SolveError {
    #[error(transparent)]
    Runtime(#[from] runtime::Error),
    #[error(
        "{} did not converge: the residual is {:.1e} after {} iterations, and the tolerance is \
         {tolerance:.1e}; {}",
        .report.method.name(), .report.residual, .report.iterations,
        if .report.method != Method::Cg && .report.residual >= 1.0 {
            "past the critical mass, try method = \"auto\" or \"cg\""
        } else {
            "raise max_iterations, or check that the quark is not too light"
        }
    )]
    NotConverged { report: Report, tolerance: f64 },
    #[error(
        "{} did not converge: the residual stopped falling at {:.1e} after {} iterations, and the \
         tolerance is {tolerance:.1e}; {}",
        .report.method.name(), .report.residual, .report.iterations,
        if .report.method == Method::Cg || .report.residual < 1e-13 {
            "the tolerance may be finer than the precision allows, or the operator singular"
        } else {
            "try method = \"auto\" or \"cg\""
        }
    )]
    Stalled { report: Report, tolerance: f64 },
    #[error("the source is not finite; if it is smeared, take more steps or a smaller width")]
    NotFinite,
    #[error(
        "some time slices have not reached time_slice_tolerance = {accuracy:.1e} after {} \
         iterations of {}; raise max_iterations, or ask for less accuracy",
        .report.iterations, .report.method.name()
    )]
    Tail { report: Report, accuracy: f64 },
    #[error("the solve was broken off")]
    Interrupted,
}

/// A column to solve, on which so many iterations were spent already.
struct Task {
    source: Rc<Spinor>,
    tolerance: f64,
    iterations: usize,
}

/// A method and the precision that it iterates in. Its operator is made when first needed.
struct Stage {
    method: Method,
    precision: Precision,
    operator: OnceCell<Operator>,
}

/// Solves with one Dirac operator.
pub struct Solver<'a> {
    dirac: &'a Dirac,
    settings: Settings,
    multigrid: Option<&'a Multigrid>,
    stages: Vec<Stage>,
    columns: usize,
}

impl<'a> Solver<'a> {
    /// Without a multigrid, which the method must not ask for. Collective.
    pub fn new(dirac: &'a Dirac, settings: Settings) -> Result<Self> {
        Self::with(dirac, settings, None)
    }

    /// The `multigrid` is that of this operator, and `Auto` then starts with it. Collective.
    pub fn with(
        dirac: &'a Dirac,
        settings: Settings,
        multigrid: Option<&'a Multigrid>,
    ) -> Result<Self> {
        let on_gpu = dirac.exact().lattice().device().is_gpu();
        let all = multigrid.map(|_| Method::Multigrid).into_iter();
        let all = all.chain([Method::BiCgStab, Method::Cg]);
        let stages = all.filter(|&method| [Method::Auto, method].contains(&settings.method));
        let stage = |method| {
            let precision = settings.precision_of(method, on_gpu);
            Stage { method, precision, operator: OnceCell::new() }
        };
        let (stages, columns) =
            (stages.map(stage).collect(), columns_that_fit(dirac, &settings, multigrid));
        let solver = Self { dirac, settings, multigrid, stages, columns };
        solver.operator(solver.stages.first().expect("the multigrid was set up"))?;
        Ok(solver)
    }

    /// How many columns to pass to [`Solver::solve`] at once.
    pub fn columns(&self) -> usize {
        self.columns
    }

    /// The solution for each source. Each takes over the memory of the source before it, so that
    /// the device need not trade the work fields' blocks for larger ones. Collective.
    pub fn solve(
        &self,
        sources: Vec<Spinor>,
        progress: Progress,
    ) -> Result<(Vec<Spinor>, Report), SolveError> {
        let Settings { tolerance, time_slice_tolerance, .. } = self.settings;
        let sources: Vec<_> = sources.into_iter().map(Rc::new).collect();
        let tails = time_slice_tolerance.map(|accuracy| (accuracy, sources.clone()));
        let tasks = sources.into_iter().map(|source| Task { source, tolerance, iterations: 0 });
        let mut solved = self.converge(tasks.collect(), progress)?;
        if let Some((accuracy, sources)) = tails {
            slices::refine(self, &sources, &mut solved, accuracy, progress)?;
        }
        let report = self.worst(solved.iter().map(|&(_, report)| report));
        Ok((solved.into_iter().map(|(solution, _)| solution).collect(), report))
    }

    fn worst(&self, reports: impl Iterator<Item = Report>) -> Report {
        let method = self.stages[0].method;
        reports.fold(Report { method, iterations: 0, residual: 0.0 }, Report::merge)
    }

    fn converge(
        &self,
        tasks: Vec<Task>,
        progress: Progress,
    ) -> Result<Vec<(Spinor, Report)>, SolveError> {
        let Settings { tolerance, max_iterations, .. } = self.settings;
        let mut columns = Vec::new();
        for task in tasks {
            let system = EvenOdd::new(self.dirac.exact(), task.source)?;
            let mut column = Column::new(system, task.tolerance)?;
            column.iterations = task.iterations;
            columns.push(column);
        }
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
            let operator = self.operator(stage)?;
            let krylov: &dyn Krylov = match (method, self.multigrid) {
                (Method::Multigrid, Some(multigrid)) => multigrid,
                (Method::Cg, _) => &Cg,
                _ => &BiCgStab::new(operator)?,
            };
            let is_last = std::ptr::eq(stage, &self.stages[self.stages.len() - 1]);
            let limits = Limits { max_iterations, patience: krylov.patience(is_last) };
            for batch in open.chunks_mut(MAX_COLUMNS) {
                let room = krylov.pooled_bytes(batch.len());
                let iterate = || reliable::iterate(operator, krylov, batch, limits, progress);
                operator.lattice().device().cycling(room, iterate)?;
            }
        }

        let (mut solved, mut missed, mut exhausted) = (Vec::new(), false, false);
        for column in columns {
            let (iterations, tolerance) = (column.iterations, column.tolerance);
            let (solution, residual) = column.finish()?;
            solved.push((solution, Report { method, iterations, residual }));
            if residual > tolerance {
                missed = true;
                exhausted |= iterations >= max_iterations;
            }
        }
        let report = self.worst(solved.iter().map(|&(_, report)| report));
        match (missed, exhausted) {
            (false, _) => Ok(solved),
            (true, true) => Err(SolveError::NotConverged { report, tolerance }),
            (true, false) => Err(SolveError::Stalled { report, tolerance }),
        }
    }

    fn operator<'s>(&'s self, stage: &'s Stage) -> Result<&'s Operator> {
        if let (Method::Multigrid, Some(multigrid)) = (stage.method, self.multigrid) {
            return Ok(multigrid.operator());
        }
        match stage.operator.get() {
            _ if stage.precision == Precision::Double => Ok(self.dirac.exact()),
            Some(operator) => Ok(operator),
            None => {
                self.dirac.rounded(stage.precision).map(|made| stage.operator.get_or_init(|| made))
            }
        }
    }
}

/// The columns whose work fits on the device of every rank, beside the links, the operator and the
/// spinor that sources are made from; at least one.
fn columns_that_fit(dirac: &Dirac, settings: &Settings, multigrid: Option<&Multigrid>) -> usize {
    let (exact, lattice) = (dirac.exact(), dirac.exact().lattice());
    let (device, has_clover) = (lattice.device(), exact.inverse.is_some());
    let operator = Dirac::bytes_per_site(exact.hopping.options().compression, has_clover);
    let fixed = 8 * (72 + SPINOR_REALS) + operator;
    let room = device.capacity().unwrap_or(usize::MAX) / lattice.geometry().local_volume();
    let work = |n: usize| match multigrid.map(Multigrid::bytes) {
        Some(bytes) => bytes.subspaces + bytes.operators + settings.bytes_with(bytes.column, n),
        None => settings.bytes_per_site(device.is_gpu(), has_clover, n),
    };
    let fits = |&n: &usize| fixed + work(n) <= room;
    let most = (1..=settings.columns.min(MAX_COLUMNS)).rfind(fits).unwrap_or(1);
    let mut negated = [-(most as i64)];
    lattice.comm().max(&mut negated);
    negated[0].unsigned_abs() as usize
}
