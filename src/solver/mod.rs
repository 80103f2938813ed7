//! Solving D x = b for up to twelve columns together.
//!
//! `system` reduces the problem to the even sites. `reliable` drives a Krylov method (`bicgstab` or
//! `cg`) on it in low precision, and keeps the solution and its residual right in double. A column
//! counts as converged only on the true residual of the full operator.
//!
//! Each column has its own scalars, restarts and stop, so its bits do not depend on its company.

mod bicgstab;
mod cg;
mod krylov;
mod reliable;
mod system;
#[cfg(test)]
mod tests;

use std::cell::OnceCell;

use bicgstab::BiCgStab;
use cg::Cg;
use krylov::Krylov;
use reliable::Column;
use system::EvenOdd;

use crate::dirac::{CLOVER_REALS, Dirac, MAX_COLUMNS, Operator, Precision, SPINOR_REALS, Spinor};
use crate::runtime::{self, Result};

/// Ordered by how late `Auto` resorts to them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Method {
    /// BiCGStab, then CG for the columns on which it stalls.
    Auto,
    BiCgStab,
    Cg,
}

impl Method {
    pub fn name(self) -> &'static str {
        ["auto", "bicgstab", "cg"][self as usize]
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub method: Method,
    /// On |b − D x| / |b|.
    pub tolerance: f64,
    /// For each column, of all methods together.
    pub max_iterations: usize,
    /// Of the inner iterations; `None` leaves the choice to the solver.
    pub precision: Option<Precision>,
    /// The most columns to solve together.
    pub columns: usize,
}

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
         {tolerance:.1e}; raise max_iterations, or check that the quark is not too light",
        .report.method.name(), .report.residual, .report.iterations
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
    stages: Vec<Stage>,
    columns: usize,
}

impl<'a> Solver<'a> {
    /// Collective.
    pub fn new(dirac: &'a Dirac, settings: Settings) -> Result<Self> {
        // A CPU spends more on converting 16-bit numbers than it saves on moving them, and CG
        // squares the condition number.
        let fastest = if dirac.exact().lattice().device().is_gpu() {
            Precision::Half
        } else {
            Precision::Single
        };
        let stage = |method, precision| Stage {
            method,
            precision: settings.precision.unwrap_or(precision),
            operator: OnceCell::new(),
        };
        let mut stages =
            vec![stage(Method::BiCgStab, fastest), stage(Method::Cg, Precision::Single)];
        stages.retain(|stage| settings.method == Method::Auto || settings.method == stage.method);
        let columns = columns_that_fit(dirac, stages[0].precision)
            .clamp(1, settings.columns.min(MAX_COLUMNS));
        let solver = Self { dirac, settings, stages, columns };
        solver.operator(&solver.stages[0])?;
        Ok(solver)
    }

    /// How many columns to pass to [`Solver::solve`] at once.
    pub fn columns(&self) -> usize {
        self.columns
    }

    /// The solution for each source. `progress` hears of the iterations so far and the worst
    /// residual. Collective.
    pub fn solve(
        &self,
        sources: &[Spinor],
        progress: &mut dyn FnMut(usize, f64),
    ) -> Result<(Vec<Spinor>, Report), SolveError> {
        let Settings { tolerance, max_iterations, .. } = self.settings;
        let systems = sources.iter().map(|source| EvenOdd::new(self.dirac.exact(), source));
        let mut columns =
            systems.map(|system| Column::new(system?, tolerance)).collect::<Result<Vec<_>, _>>()?;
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
            let krylov: &dyn Krylov =
                if method == Method::Cg { &Cg } else { &BiCgStab::new(operator)? };
            for batch in open.chunks_mut(MAX_COLUMNS) {
                reliable::iterate(operator, krylov, batch, max_iterations, progress)?;
            }
        }

        let mut report = Report { method, iterations: 0, residual: 0.0 };
        let (mut solutions, mut exhausted) = (Vec::new(), false);
        for column in columns {
            let iterations = column.iterations;
            let (solution, residual) = column.finish()?;
            report = report.merge(Report { method, iterations, residual });
            if residual <= tolerance {
                solutions.push(solution);
            } else {
                exhausted |= iterations >= max_iterations;
            }
        }
        match (solutions.len() == sources.len(), exhausted) {
            (true, _) => Ok((solutions, report)),
            (false, true) => Err(SolveError::NotConverged { report, tolerance }),
            (false, false) => Err(SolveError::Stalled { report, tolerance }),
        }
    }

    fn operator<'s>(&'s self, stage: &'s Stage) -> Result<&'s Operator> {
        match stage.operator.get() {
            _ if stage.precision == Precision::Double => Ok(self.dirac.exact()),
            Some(operator) => Ok(operator),
            None => {
                self.dirac.rounded(stage.precision).map(|made| stage.operator.get_or_init(|| made))
            }
        }
    }
}

/// The columns whose work fits on the device of every rank, beside the operator and a propagator.
fn columns_that_fit(dirac: &Dirac, precision: Precision) -> usize {
    let (exact, double) = (dirac.exact(), Precision::Double.site_bytes(SPINOR_REALS));
    let lattice = exact.lattice();
    // Bytes for each site of one parity.
    let links = 2
        * (72 * 8
            + 8 * exact.hopping.options().compression as usize * 8
            + 8 * 12 * precision.bytes());
    let clover = 2 * (2 * 8 * CLOVER_REALS + precision.site_bytes(CLOVER_REALS));
    let fixed =
        links + clover * usize::from(exact.inverse.is_some()) + (2 * MAX_COLUMNS + 3) * double;
    let per_column = 2 * double + krylov::bytes_per_site(precision);
    let room =
        lattice.device().capacity().map_or(usize::MAX, |bytes| bytes / lattice.half_volume());
    let mut negated = [-((room.saturating_sub(fixed) / per_column).min(MAX_COLUMNS) as i64)];
    lattice.comm().max(&mut negated);
    negated[0].unsigned_abs() as usize
}
