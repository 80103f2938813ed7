//! What `method = "auto"` takes: multigrid, where its set-up pays for itself, and else a Krylov method.
//!
//! The choice follows from the global lattice, the deck and a trial on the configuration in hand.
//! Costs are counted in iterations of that method on twelve columns, and never timed.

use super::{Fermion, Method, Progress, QuarkField, Settings, SolveError, Solver};
use crate::math::random::Key;

/// On fewer sites BiCGStab is quick at any mass.
const SMALLEST_VOLUME: usize = 1 << 16;

/// What a multigrid's set-up costs, and its solve of a propagator to 10⁻¹⁰, with a margin for the
/// memory that they take.
const SET_UP: f64 = 300.0;
const SOLVE: f64 = 200.0;

/// The fall of the residual that the trial waits for.
const TRIAL: f64 = 1e-4;

/// A method, and the reason for it.
pub struct Choice {
    pub is_multigrid: bool,
    /// The method to take if multigrid is not.
    pub krylov: Method,
    /// For the log.
    pub reason: String,
}

/// Whether `auto` can take multigrid at all on a lattice of this size.
pub fn considers_multigrid(size: [usize; 4]) -> bool {
    size.iter().product::<usize>() >= SMALLEST_VOLUME
}

/// The choice for an operator that is to solve for this number of `propagators`. Collective.
pub fn choose(
    fermion: &dyn Fermion,
    settings: Settings,
    propagators: usize,
    progress: Progress,
) -> Result<Choice, SolveError> {
    let lattice = fermion.lattice();
    let krylov = settings.without_multigrid(fermion.suits_bicgstab()).method;
    if fermion.coarsenable().is_none() {
        let reason = SolveError::NoMultigrid.to_string();
        return Ok(Choice { is_multigrid: false, krylov, reason });
    }
    if !considers_multigrid(lattice.geometry().size()) {
        let reason = format!("multigrid does not pay on fewer than {SMALLEST_VOLUME} sites");
        return Ok(Choice { is_multigrid: false, krylov, reason });
    }
    // Either method gains digits at a steady rate.
    let digits = -settings.tolerance.log10();
    let break_even = SET_UP / propagators as f64 + SOLVE * digits / 10.0;
    let scale = (digits / -TRIAL.log10()).max(1.0);
    let trial = Settings {
        method: krylov,
        tolerance: TRIAL.max(settings.tolerance),
        max_iterations: (break_even / scale).ceil() as usize,
        ..settings
    };
    let mut noise = QuarkField::new(lattice, fermion.sizes().field_reals);
    noise.0.iter_mut().try_for_each(|part| part.fill_with_noise(Key::new(0, "trial", ""), 0))?;
    let solver = Solver::new(fermion, trial, None)?;
    let (is_multigrid, need) = match solver.solve(vec![noise], progress) {
        Ok((_, report)) => (false, format!("about {:.0}", report.iterations as f64 * scale)),
        Err(SolveError::NotConverged { .. } | SolveError::Stalled { .. }) => (true, "more".into()),
        Err(error) => return Err(error),
    };
    let reason = format!(
        "for {propagators} propagator(s) multigrid pays from {break_even:.0} iterations of \
         {} on, and a trial shows that it needs {need}",
        if krylov == Method::Cg { "CG" } else { "BiCGStab" }
    );
    Ok(Choice { is_multigrid, krylov, reason })
}
