//! How right each time slice of a propagator must be, and how its residual tells.
//!
//! The residual on slice t acts as a source of error there. Relative to the solution it is
//! ρ_t = c |b − D x|_t / |x|_t, with the action's normalisation c. The error travels outwards as
//! the solution does, so a slice inherits the ρ of all slices between it and the source. Near the
//! critical mass, the low modes of the operator also amplify it where it is.
//!
//! An operator whose hops are k times its diagonal passes on only ρ / k, but rounds k² times as coarsely.

use super::{Report, Settings, SolveError};

/// The accuracy of correlators at the default tolerance and below.
const FINEST: f64 = 1e-6;

/// Without `time_slice_tolerance`, a solve stands if its slices are right to this many tolerances,
/// as those of a light quark are.
const ACCEPTED_TOLERANCES: f64 = 1e4;

/// One that needs correcting anyway is taken to this many.
const CORRECTED_TOLERANCES: f64 = 1e2;

/// A slice's residual is not asked to be nearer to its rounding errors than this, unless the
/// accuracy itself is.
const ROUNDING: f64 = 1e-14;

/// Smaller residuals count as zero, since their squares would soon underflow.
const NEGLIGIBLE: f64 = 1e-150;

/// A slice that is this much smaller than both of its neighbours vanishes by a symmetry, as the middle one
/// can on free links. It holds only their rounding errors.
const CANCELLED: f64 = 1e-9;

/// What a solve leaves unsolved.
#[derive(Default)]
pub struct Leftover {
    /// The norm of c (b − D x) on each time slice. Empty if the source is zero.
    pub slices: Vec<f64>,
    /// How much larger than a residual its error is: the most that the solution moved between two
    /// reliable updates, over the residual at the first of them.
    pub gain: f64,
}

impl Leftover {
    /// An estimate of the relative error of a correlator on its worst slice, given the norms of the
    /// `solution` on each, and the operator's [stiffness](super::Fermion::stiffness).
    pub fn error(&self, solution: &[f64], stiffness: f64) -> f64 {
        let slices = self.slices.iter().zip(solution).filter(|&(&r, _)| r > NEGLIGIBLE);
        let ratios: Vec<f64> = slices.map(|(r, x)| r / x).collect();
        let inherited = 2.0 * ratios.iter().sum::<f64>() / stiffness;
        let amplified = self.gain.max(1.0) * ratios.into_iter().fold(0.0, f64::max);
        inherited.max(amplified)
    }
}

#[derive(Clone, Copy)]
pub struct Accuracy {
    /// The [`Leftover::error`] up to which a solve is left as it is, if the user has set no goal.
    accepted: Option<f64>,
    /// The relative accuracy of each slice of the solution, which corrections reach.
    goal: f64,
    stiffness: f64,
}

impl Accuracy {
    pub fn of(settings: &Settings, stiffness: f64) -> Self {
        if let Some(goal) = settings.time_slice_tolerance {
            return Self { accepted: None, goal, stiffness };
        }
        // However loose the tolerance, every slice keeps half of its digits.
        let tolerance = settings.tolerance;
        let within = |factor: f64| (factor * tolerance).min(tolerance.sqrt()).max(FINEST);
        // A baryon has three times the error of its quarks.
        Self {
            accepted: Some(within(ACCEPTED_TOLERANCES)),
            goal: within(CORRECTED_TOLERANCES) / 3.0,
            stiffness,
        }
    }

    /// Whether a first solve with this estimate of its error needs no closer look.
    pub fn accepts(self, error: f64) -> bool {
        self.accepted.is_some_and(|accepted| error <= accepted)
    }

    /// The norm of c (b − D x) that each slice may keep, given those of the solution, and the
    /// [`Leftover::gain`].
    pub fn allowed_residuals(self, solution: &[f64], gain: f64) -> Vec<f64> {
        let Self { goal, stiffness, .. } = self;
        let slices = solution.len();
        let rounding = ROUNDING * (0.1 * stiffness * stiffness).max(1.0);
        let floor = (goal * stiffness).min(rounding);
        // The error over ρ: amplified where it is, or inherited from all slices.
        let growth = gain.max(slices as f64 / stiffness).max(1.0);
        let share = (goal / growth).max(floor);
        let size = |t: usize| {
            let beside = solution[(t + 1) % slices].min(solution[(t + slices - 1) % slices]);
            if solution[t] < CANCELLED * beside { beside } else { solution[t] }
        };
        (0..slices).map(|t| (share * size(t)).max(NEGLIGIBLE)).collect()
    }

    /// The error of a column whose corrections have ended short of the goal, and whether for lack of iterations.
    pub fn missed(self, report: Report, is_exhausted: bool) -> SolveError {
        SolveError::Tail { report, accuracy: self.goal, is_exhausted }
    }
}
