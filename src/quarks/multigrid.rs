//! Setting up a quark's multigrid, and whether `auto` takes one. Everything here is collective.

use tracing::{info, warn};

use super::polling::polled;
use super::quark::Quark;
use crate::error::{Poll, Result};
use crate::solver::multigrid::{Multigrid, Plan, Subspaces};
use crate::solver::{Choice, Fermion, Method, choose};

/// What the log adds where the ranks or the memory change the solver that `auto` takes.
pub const NOT_THE_SAME_BITS: &str = "results agree to the tolerance, not to the bit,";

/// The multigrid of an operator, with near-null vectors of its own unless they are `known`.
pub fn build_multigrid(
    fermion: &dyn Fermion,
    quark: &Quark,
    plan: &Plan,
    known: Option<&Subspaces>,
    poll: Poll,
) -> Result<Multigrid> {
    let settings = quark.solver.settings();
    polled(poll, &mut |_, _| (), |progress| {
        Multigrid::new(fermion, plan, known, &settings, progress)
    })
}

/// The plan of the multigrid of the quark called `name`, if it is to have one for this many
/// `propagators`. A `shortage` says why the memory would not do for that of `auto`.
pub fn choose_multigrid(
    name: &str,
    quark: &Quark,
    fermion: &dyn Fermion,
    propagators: usize,
    shortage: Option<&str>,
    poll: Poll,
) -> Result<Option<Plan>> {
    let plan = quark.multigrid_on(fermion.lattice().geometry());
    if quark.solver.method != Method::Auto || !quark.is_wilson() {
        return Ok(plan);
    }
    let Choice { is_multigrid, krylov, reason } = polled(poll, &mut |_, _| (), |progress| {
        choose(fermion, quark.solver.settings(), propagators, progress)
    })?;
    let krylov = krylov.name();
    if let Some(shortage) = shortage.filter(|_| is_multigrid) {
        warn!(
            "auto takes {krylov} for {name}, so {NOT_THE_SAME_BITS} with a run that has the memory for \
             multigrid, which would be faster: {shortage}"
        );
        return Ok(None);
    }
    let method = if is_multigrid { "multigrid" } else { krylov };
    info!("auto takes {method} for {name}: {reason}");
    Ok(plan.filter(|_| is_multigrid))
}
