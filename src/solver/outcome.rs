//! What a solve tells its caller: its progress, and a report or an error.

use std::ops::ControlFlow;

use super::Method;
use crate::runtime;

/// Hears of the iterations so far and the worst residual, and may break off on all ranks alike.
pub type Progress<'a> = &'a mut dyn FnMut(usize, f64) -> ControlFlow<()>;

/// How the worst column fared.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Report {
    /// The last method that any column needed.
    pub method: Method,
    /// Of all methods together.
    pub iterations: usize,
    /// The true residual, relative to the right-hand side.
    pub residual: f64,
}

impl Report {
    /// The worse of the two in each respect.
    pub fn merge(self, other: Self) -> Self {
        Self {
            method: self.method.max(other.method),
            iterations: self.iterations.max(other.iterations),
            residual: self.residual.max(other.residual),
        }
    }
}

/// Why a solve has failed. All but `Runtime` arise on every rank alike.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages document the variants")]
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
         iterations of {}; {}set a larger time_slice_tolerance",
        .report.iterations, .report.method.name(),
        if *.is_exhausted { "raise max_iterations, or " } else { "" }
    )]
    Tail { report: Report, accuracy: f64, is_exhausted: bool },
    #[error(
        "cg needs a Hermitian positive operator, but after {iterations} iterations p†Ap is no \
         positive number; solve A†A x = A†b instead"
    )]
    NotPositive { iterations: usize },
    #[error(
        "the eigenpairs did not converge: a residual stopped falling at {shortfall:.1e} times the tolerance, \
         which may be finer than the precision allows"
    )]
    NoEigenpairs { shortfall: f64 },
    #[error("the number of eigenpairs must be from 1 to {most}, not {count}")]
    EigenpairCount { count: usize, most: usize },
    #[error("eigenvectors are complex, so their fields have an even number of reals on a site")]
    NotComplex,
    #[error("the operator gave numbers that are not finite")]
    NotFiniteOperator,
    #[error("this quark action has no multigrid")]
    NoMultigrid,
    #[error("the solve was broken off")]
    Interrupted,
}
