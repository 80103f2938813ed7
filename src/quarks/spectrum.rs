//! A quark's eigenvalues and the sign of its determinant, with a job's progress and errors. Everything here
//! is collective.

use super::polling::polled;
use super::quark::Quark;
use crate::action::QuarkOperator;
use crate::dirac::{self, Dirac, DiracError, Modes, SignError};
use crate::error::{JobError, Poll, Result};
use crate::params::{Checked, Fault};
use crate::progress::Progress;
use crate::solver::SolveError;

/// Refuses the eigenvalues of a `quark` that has no Hermitian operator.
pub fn check_quark(quark: &Quark) -> Checked<()> {
    let refusal = || {
        Fault::new("the eigenvalues of domain_wall quarks cannot be measured")
            .help("for those of their kernel, name a Wilson quark whose mass is -m5")
    };
    (!quark.is_domain_wall()).then_some(()).ok_or_else(refusal)
}

/// Refuses more eigenvalues than a `quark` on a lattice of this size has.
pub fn check_count(count: usize, quark: &Quark, size: [usize; 4], is_open: bool) -> Checked<()> {
    let most = dirac::dimension(size, is_open, quark.reals());
    let refusal =
        || Fault::at("count", format!("the operator has only {most} eigenvalues, not {count}"));
    (count <= most).then_some(()).ok_or_else(refusal)
}

/// Refuses the sign of a `quark` whose determinant has none.
pub fn check_sign(quark: &Quark) -> Checked<()> {
    if !quark.is_wilson() {
        return Err(Fault::new(format!(
            "the determinant of {} quarks is never negative",
            quark.action
        )));
    }
    let refusal =
        || Fault::new("only the determinant of a quark without a twisted mass has a sign");
    (!quark.is_twisted()).then_some(()).ok_or_else(refusal)
}

/// The `count` eigenpairs of the Hermitian operator that lie nearest to zero.
pub fn lowest_modes(
    operator: &QuarkOperator,
    count: usize,
    tolerance: f64,
    poll: Poll,
) -> Result<Modes> {
    let operator = operator.spectral().expect("the quark has been checked");
    let mut progress = Progress::new("finding eigenvalues".into(), count);
    let show = &mut |products, residual: f64| {
        progress.report(0, format_args!("{products} products, residual {residual:.1e}"))
    };
    polled(poll, show, |progress| operator.lowest_modes(count, &|_| tolerance, progress))
}

/// The sign of det D, given the `quark`'s operator.
pub fn determinant_sign(operator: &QuarkOperator, quark: &Quark, poll: Poll) -> Result<i8> {
    check_sign(quark)?;
    let dirac: &Dirac = operator.single().expect("a doublet is twisted");
    let sign = polled(poll, &mut |_, _| (), |progress| {
        match dirac.determinant_sign(quark.action().wilson().expect("it has a sign"), progress) {
            Err(SignError::Solve(error)) => Err(error),
            Err(SignError::Dirac(DiracError::Runtime(error))) => Err(SolveError::Runtime(error)),
            other => Ok(other),
        }
    })?;
    sign.map_err(|error| JobError::Failed(error.to_string()))
}
