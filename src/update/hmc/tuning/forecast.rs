//! What the trajectories of one scheme say of its acceptance and its cost with any number of steps.

use super::Tried;
use crate::update::hmc::Level;

/// The acceptance may fall this far short of the target, since steps come whole.
const SHORTFALL: f64 = 0.04;

/// A larger |ΔH| is an instability, which follows no power of the step.
const UNSTABLE: f64 = 16.0;

/// The weight of a trajectory with other steps than those in question.
const EXTRAPOLATED: f64 = 0.25;

const MOST_STEPS: usize = 2000;

/// The cost of a force beside its solves, in iterations: of the gauge action, and of a quark.
const GAUGE_FORCE: f64 = 4.0;
const QUARK_FORCE: f64 = 20.0;

pub struct Samples<'t>(pub Vec<Tried<'t>>);

impl Samples<'_> {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// In equilibrium the acceptance is the mean of 2 / (1 + exp |ΔH|), since ΔH is exp ΔH times as likely
    /// as −ΔH. That scatters far less than the verdicts do.
    pub fn acceptance(&self, steps: usize) -> f64 {
        let (mut sum, mut weights) = (0.0, 0.0);
        for (trajectory, trial) in &self.0 {
            let error =
                if trajectory.ran_away { UNSTABLE } else { trajectory.delta_h.abs().min(UNSTABLE) };
            let ratio = trajectory.steps as f64 / steps as f64;
            let error = error * ratio.powi(trial.tuning.levels[0].integrator.order());
            let weight = if trajectory.steps == steps { 1.0 } else { EXTRAPOLATED };
            sum += weight * 2.0 / (1.0 + exponential(error));
            weights += weight;
        }
        sum / weights
    }

    /// The fewest steps that come near the `target`. They change by at most a factor of 2 upwards, and
    /// downwards by a quarter or by one.
    pub fn steps(&self, target: f64) -> usize {
        let last = self.0.last().map_or(1, |(trajectory, _)| trajectory.steps);
        let (least, most) = ((last * 3 / 4).max(1), (2 * last).min(MOST_STEPS));
        (least..most).find(|&steps| self.acceptance(steps) >= target - SHORTFALL).unwrap_or(most)
    }

    /// The cost of an accepted trajectory with those steps.
    pub fn price(&self, target: f64) -> f64 {
        let for_each_step = |(trajectory, trial): &Tried| {
            let evaluations = Level::evaluations(&trial.tuning.levels);
            let of_quarks = trial.tuning.sea.iter().flat_map(|quark| &quark.levels);
            let forces = GAUGE_FORCE * evaluations[evaluations.len() - 1]
                + QUARK_FORCE * of_quarks.map(|&level| evaluations[level]).sum::<f64>();
            let solves: usize = trajectory.terms.iter().map(|term| term.cost).sum();
            (forces + solves as f64) / trajectory.steps as f64
        };
        // A trajectory that ran away has stopped early.
        let whole = || self.0.iter().filter(|(trajectory, _)| !trajectory.ran_away);
        let cost = whole().map(for_each_step).sum::<f64>() / whole().count() as f64;
        let steps = self.steps(target);
        let price = cost * steps as f64 / self.acceptance(steps);
        if price.is_nan() { f64::INFINITY } else { price }
    }
}

/// exp x to a percent up to x = 4, with the same bits on every machine.
fn exponential(x: f64) -> f64 {
    (0..10).fold(1.0 + x / 1024.0, |power, _| power * power)
}
