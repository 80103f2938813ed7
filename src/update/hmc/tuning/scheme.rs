//! The ways of splitting and nesting that a chain tries, and the shifts and ranges that spectra call for.

use serde::{Deserialize, Serialize};

use super::{SeaTuning, Tried, Tuning};
use crate::math::rational::WIDEST;
use crate::update::hmc::{Flavours, Hmc, Integrator, Level, SeaQuark, Splitting, factor_count};

pub const MOST_SHIFTS: usize = 6;

/// The shifts of D̂ rise from its smallest singular value to this by equal factors of about `RATIO`.
const TOP: f64 = 4.0;
const RATIO: f64 = 7.0;

/// The smallest singular value that is assumed before the first measurement, and the least that counts.
const FIRST_GUESS: f64 = 0.1;
const LEAST: f64 = 1e-4;

/// A force below this share of the largest quark force may go to a coarser level, if such forces have
/// this share of the cost.
const WEAK: f64 = 0.1;
const COSTLY: f64 = 0.3;

/// A range reaches this far beyond the singular values seen.
const MARGINS: [f64; 2] = [0.25, 1.2];

const OMF4: Level = Level { integrator: Integrator::Omf4, steps: 1 };

/// All of a tuning but its numbers.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scheme {
    /// Of the outermost level.
    integrator: Integrator,
    /// The shifts beyond those that the spectrum calls for.
    extra_shifts: i32,
    /// Whether the weak forces have the outermost level to themselves.
    is_nested: bool,
}

/// Whether a quark's shifts are for the tuning to choose.
pub fn is_split_freely(hmc: &Hmc, quark: &SeaQuark) -> bool {
    matches!(quark.flavours, Flavours::Two) && quark.shifts.is_empty() && !hmc.tuner().keeps_levels
}

/// The range for these extreme singular values.
pub fn range_around([low, high]: [f64; 2]) -> [f64; 2] {
    let high = two_digits(MARGINS[1] * high).min(WIDEST[1]);
    [two_digits(MARGINS[0] * low).max(WIDEST[0]).max(2e-10 * high), high]
}

/// So that a deck's line gives the very number.
fn two_digits(x: f64) -> f64 {
    format!("{x:.1e}").parse().expect("a number has been written")
}

impl Scheme {
    /// All quarks on one level of the user's integrator.
    pub fn plain(hmc: &Hmc) -> Self {
        Self { integrator: hmc.levels[0].integrator, extra_shifts: 0, is_nested: false }
    }

    /// Those worth a try after the `settled` trajectories of this one, the most promising first.
    pub fn others(self, hmc: &Hmc, settled: &[Tried]) -> Vec<Self> {
        let mut others = Vec::new();
        let is_free = !hmc.tuner().keeps_levels && self.integrator == Integrator::Omf4;
        let second_order = Self { integrator: Integrator::Omf2, ..self };
        let own = self.tuning(hmc, settled, &[]);
        for extra_shifts in [-1, 1] {
            let other = Self { extra_shifts, ..self };
            others.extend((other.tuning(hmc, settled, &[]) != own).then_some(other));
        }
        if is_free {
            others.insert(others.len().min(1), second_order);
        }
        if is_free && weak_factors(hmc, settled).is_some() {
            others.insert(0, Self { is_nested: true, ..second_order });
        }
        others
    }

    /// With one step. The `settled` trajectories give the shifts and the forces, and the `recent` ones
    /// the ranges.
    pub fn tuning(self, hmc: &Hmc, settled: &[Tried], recent: &[Tried]) -> Tuning {
        let mut levels = hmc.levels.clone();
        levels[0] = Level { integrator: self.integrator, steps: 1 };
        let weak = weak_factors(hmc, settled).filter(|_| self.is_nested);
        if weak.is_some() {
            levels.insert(1, OMF4);
        }
        let quark = |(number, quark): (usize, &SeaQuark)| {
            let mut own = SeaTuning {
                hasenbusch: quark.shifts.clone(),
                levels: quark.levels.clone(),
                range: None,
            };
            if is_split_freely(hmc, quark) {
                own.hasenbusch = self.shifts(quark, spectra(number, settled));
                own.levels = vec![0; factor_count(own.hasenbusch.len(), quark.regulator)];
            }
            if let Some(weak) = &weak {
                let level = |(place, _)| usize::from(place >= weak[number]);
                own.levels = own.levels.iter().enumerate().map(level).collect();
            }
            let seen = spectra(number, recent).reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1])]);
            let free = quark.approximation().filter(|_| !hmc.tuner().keeps_range[number]);
            own.range = free.map(|given| {
                let [low, high] =
                    seen.map_or([given.range[0].max(WIDEST[0]), given.range[1]], range_around);
                [quark.action.least_singular_value().unwrap_or(low), high]
            });
            own
        };
        Tuning { sea: hmc.sea.iter().enumerate().map(quark).collect(), levels }
    }

    fn shifts(self, quark: &SeaQuark, spectra: impl Iterator<Item = [f64; 2]>) -> Vec<f64> {
        let mut lowest = Vec::from_iter(spectra.map(|[low, _]| low));
        lowest.sort_by(f64::total_cmp);
        let own = lowest.get(lowest.len() / 2).unwrap_or(&FIRST_GUESS);
        let mu = quark.regulator.map_or(0.0, |r| r.mu);
        let bottom = (own * own + mu * mu).sqrt().max(LEAST);
        let rungs =
            std::iter::successors(Some(bottom * RATIO * RATIO.sqrt()), |rung| Some(rung * RATIO));
        let count = rungs.take_while(|&rung| rung < TOP).count() as i32 + self.extra_shifts;
        let count = if bottom < 0.5 * TOP { count.clamp(0, MOST_SHIFTS as i32) } else { 0 };
        let factor = root(TOP / bottom, count + 1);
        let shift = |rung: f64| {
            if quark.splitting == Splitting::Mass {
                (rung - bottom) / quark.action.pole_of_mass(1.0)
            } else {
                rung
            }
        };
        let mut shifts =
            Vec::from_iter((1..=count).map(|n| two_digits(shift(bottom * factor.powi(n)))));
        shifts.dedup();
        shifts.retain(|&shift| {
            shift > mu && quark.action.pauli_villars().is_none_or(|last| shift < last)
        });
        shifts
    }
}

/// The `n`th root of x ≥ 1 by bisection, which has the same bits on every machine.
fn root(x: f64, n: i32) -> f64 {
    let halve = |[low, high]: [f64; 2], _| {
        let middle = 0.5 * (low + high);
        if middle.powi(n) < x { [middle, high] } else { [low, middle] }
    };
    (0..40).fold([1.0, x.max(1.0)], halve)[0]
}

/// Those measured for the sea quark of this `number`.
fn spectra<'a>(number: usize, trials: &'a [Tried]) -> impl Iterator<Item = [f64; 2]> + 'a {
    trials.iter().filter_map(move |(_, trial)| trial.spectra[number])
}

/// For each sea quark, how many of its lightest factors are weak, if a level of their own would pay. The last
/// whole trajectory tells.
fn weak_factors(hmc: &Hmc, settled: &[Tried]) -> Option<Vec<usize>> {
    let (trajectory, trial) = settled.iter().rfind(|(trajectory, _)| !trajectory.ran_away)?;
    let mut terms = &trajectory.terms[1..];
    let largest = terms.iter().map(|term| term.force).fold(0.0, f64::max);
    let whole_cost: usize = terms.iter().map(|term| term.cost).sum();
    let (mut counts, mut cost) = (Vec::with_capacity(hmc.sea.len()), 0);
    for quark in &trial.tuning.sea {
        let own = terms.split_off(..quark.levels.len())?;
        let weak = own.iter().take_while(|term| term.force < WEAK * largest);
        cost += weak.clone().map(|term| term.cost).sum::<usize>();
        counts.push(weak.count());
    }
    (cost as f64 > COSTLY * whole_cost as f64).then_some(counts)
}
