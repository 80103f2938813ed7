//! Self-tuning: the trajectories of thermalisation choose the steps, levels, shifts and ranges.
//!
//! Every choice is a function of the trajectories before it, which a checkpoint holds, and none of a
//! clock. So a tuned chain has the same bits on any ranks, however it is stopped.
//!
//! | Part | What is tried |
//! |---|---|
//! | The first half | The plain `scheme`, whose shifts and steps follow the links |
//! | Up to 85% | Other schemes in turn, as many as there is time for. A hopeless one loses its turn |
//! | The rest | Whichever has cost the least so far for each accepted trajectory, by the `forecast` |

mod forecast;
mod scheme;
#[cfg(test)]
mod tests;

use std::rc::Rc;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use self::forecast::Samples;
use self::scheme::Scheme;
use super::operators::Operators;
use super::statistics::Statistics;
use super::{Flavours, Hmc, HmcError, Level, Poll, Seconds, Trajectory, factor_count};
use crate::gauge::Gauge;
use crate::math::rational::WIDEST;

/// The fewest trajectories that can tune a chain.
pub const FEWEST_TO_TUNE: usize = 20;

/// The fewest on which a scheme is judged, and those that set the steps while the links still drift.
const BLOCK: usize = 8;

/// A scheme is given up if, after this many trajectories, its price is this many times the plain one's.
const HOPELESS: (usize, f64) = (2, 3.0);

/// The trajectories between two measurements of the spectrum of two flavours.
const PROBE_INTERVAL: usize = 4;

/// The steps of the first trajectory, for each unit of its length and with five forces each.
const FIRST_STEPS: f64 = 6.0;

/// What thermalisation is to choose.
#[derive(Clone, Debug)]
pub struct Tuner {
    /// The share of accepted trajectories that it aims at.
    pub acceptance: f64,
    /// Whether the user has given the inner levels, so that only the outermost is chosen.
    pub keeps_levels: bool,
    /// For each sea quark, whether the user has given its range.
    pub keeps_range: Vec<bool>,
}

/// A choice.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tuning {
    /// The outermost first.
    pub levels: Vec<Level>,
    /// In the order of the sea.
    pub sea: Vec<SeaTuning>,
}

/// That for one sea quark.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SeaTuning {
    pub hasenbusch: Vec<f64>,
    pub levels: Vec<usize>,
    pub range: Option<[f64; 2]>,
}

/// What a trajectory has tried, and what else it has measured.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    scheme: Scheme,
    pub tuning: Tuning,
    /// For each sea quark, the extreme singular values of D̂ afterwards, if they were measured.
    spectra: Vec<Option<[f64; 2]>>,
}

/// A trajectory of the tuning, with its trial.
type Tried<'a> = (&'a Trajectory, &'a Trial);

fn tried(history: &[Trajectory]) -> Vec<Tried<'_>> {
    history.iter().filter_map(|one| Some((one, one.trial.as_ref()?))).collect()
}

impl Trial {
    /// Whether it can be one of this HMC.
    pub fn fits(&self, hmc: &Hmc) -> bool {
        self.tuning.fits(hmc) && self.spectra.len() == hmc.sea.len()
    }
}

impl Tuning {
    /// Whether it can be one of this HMC.
    pub fn fits(&self, hmc: &Hmc) -> bool {
        let is_sound = |[low, high]: [f64; 2]| WIDEST[0] <= low && low < high && high <= 1e10 * low;
        !self.levels.is_empty()
            && self.levels.iter().all(|level| level.steps > 0)
            && self.sea.len() == hmc.sea.len()
            && self.sea.iter().zip(&hmc.sea).all(|(own, quark)| {
                own.levels.len() == factor_count(own.hasenbusch.len(), quark.regulator)
                    && own.levels.iter().all(|&level| level < self.levels.len())
                    && own.range.is_none_or(is_sound)
            })
    }
}

impl Hmc {
    /// The same with a `tuning` that [fits](Tuning::fits) it. A range that the user has given stays.
    pub fn tuned(&self, tuning: &Tuning) -> Self {
        let mut tuned = Self { levels: tuning.levels.clone(), ..self.clone() };
        for (number, (quark, own)) in tuned.sea.iter_mut().zip(&tuning.sea).enumerate() {
            (quark.shifts, quark.levels) = (own.hasenbusch.clone(), own.levels.clone());
            if let (Flavours::Root(approximation), Some(range)) = (&mut quark.flavours, own.range)
                && !self.tuner().keeps_range[number]
            {
                approximation.range = range;
            }
        }
        tuned
    }

    /// The tuning with the most factors and poles that is to be expected, for predicting memory.
    pub fn largest_tuning(&self) -> Tuning {
        let mut tuning = Scheme::plain(self).tuning(self, &[], &[]);
        for (own, quark) in tuning.sea.iter_mut().zip(&self.sea) {
            if scheme::is_split_freely(self, quark) {
                own.hasenbusch = vec![1.0; scheme::MOST_SHIFTS];
                own.levels = vec![0; factor_count(scheme::MOST_SHIFTS, quark.regulator)];
            }
        }
        tuning
    }

    /// The next of `total` trajectories that tune the chain, after those of its `history`. Collective.
    pub fn update_and_tune(
        &self,
        gauge: &mut Arc<Gauge>,
        number: u32,
        history: &[Trajectory],
        total: usize,
        poll: Poll,
    ) -> Result<(Trajectory, Seconds), HmcError> {
        let (scheme, mut tuning) = self.next_trial(&tried(history), total);
        // The links must stay as they were if anything breaks off.
        let mut moved = gauge.clone();
        let (mut trajectory, seconds) = loop {
            match self.tuned(&tuning).update(&mut moved, number, 1, poll) {
                Err(error) => self.widen(&mut tuning, error)?,
                Ok(outcome) => break outcome,
            }
        };
        let mut of_roots = trajectory.spectra.iter().copied();
        let is_due = history.len().is_multiple_of(PROBE_INTERVAL);
        let mut spectra = Vec::new();
        for quark in &self.sea {
            spectra.push(match quark.flavours {
                Flavours::Root(_) => of_roots.next(),
                Flavours::Whole => None,
                Flavours::Two if is_due && scheme::is_split_freely(self, quark) => {
                    let statistics = &mut Statistics::new(moved.lattice(), 1, poll)?;
                    let on = Operators::new(Rc::new(quark.clone()), &moved, statistics)?;
                    match on.singular_range(statistics) {
                        Err(HmcError::Quark { .. }) => None,
                        range => Some(range?),
                    }
                }
                Flavours::Two => None,
            });
        }
        trajectory.trial = Some(Trial { scheme, tuning, spectra });
        *gauge = moved;
        Ok((trajectory, seconds))
    }

    /// What the whole `history` of the tuning has found best.
    pub fn best_tuning(&self, history: &[Trajectory]) -> Tuning {
        let (all, total) = (tried(history), history.len());
        self.with_steps(self.best_scheme(&all, total), &all, total)
    }

    /// The acceptance that the `history` promises for a `tuning` of its best scheme.
    pub fn expected_acceptance(&self, history: &[Trajectory], tuning: &Tuning) -> f64 {
        let (all, total) = (tried(history), history.len());
        samples(self.best_scheme(&all, total), &all, total).acceptance(tuning.levels[0].steps)
    }

    fn tuner(&self) -> &Tuner {
        self.tuner.as_ref().expect("this chain tunes itself")
    }

    /// Widens the range that an `error` complains of. Any other error is returned.
    fn widen(&self, tuning: &mut Tuning, error: HmcError) -> Result<(), HmcError> {
        let HmcError::Range { quark: name, measured, range } = &error else { return Err(error) };
        let wider = scheme::range_around([range[0].min(measured[0]), range[1].max(measured[1])]);
        let is_free = |n: usize| self.sea[n].name == *name && !self.tuner().keeps_range[n];
        let own = tuning
            .sea
            .iter_mut()
            .enumerate()
            .find(|(n, own)| is_free(*n) && own.range == Some(*range));
        match own.filter(|_| wider[0] <= measured[0] && measured[1] <= wider[1]) {
            Some((_, own)) => own.range = Some(wider),
            None => return Err(error),
        }
        Ok(())
    }

    fn next_trial(&self, all: &[Tried], total: usize) -> (Scheme, Tuning) {
        let scheme = match all.len().checked_sub(total / 2) {
            None => Scheme::plain(self),
            Some(since) => {
                let others = Scheme::plain(self).others(self, settled(all, total));
                let span = total * 7 / 20;
                let count = others.len().min(span / BLOCK);
                match since * count / span.max(1) {
                    turn if turn < count && !self.is_hopeless(others[turn], all, total) => {
                        others[turn]
                    }
                    _ => self.best_scheme(all, total),
                }
            }
        };
        (scheme, self.with_steps(scheme, all, total))
    }

    /// A light quark with a shift too few may need ten times the steps.
    fn is_hopeless(&self, scheme: Scheme, all: &[Tried], total: usize) -> bool {
        let [own, plain] = [scheme, Scheme::plain(self)].map(|scheme| samples(scheme, all, total));
        let target = self.tuner().acceptance;
        own.len() >= HOPELESS.0 && own.price(target) > HOPELESS.1 * plain.price(target)
    }

    /// Of those that have had their turn.
    fn best_scheme(&self, all: &[Tried], total: usize) -> Scheme {
        let (plain, target) = (Scheme::plain(self), self.tuner().acceptance);
        let others = plain.others(self, settled(all, total)).into_iter();
        let judged = others.filter(|&scheme| samples(scheme, all, total).len() >= BLOCK);
        let price = |scheme: Scheme| samples(scheme, all, total).price(target);
        judged.fold(plain, |best, other| if price(other) < price(best) { other } else { best })
    }

    /// A scheme's tuning, with the steps that its samples call for.
    fn with_steps(&self, scheme: Scheme, all: &[Tried], total: usize) -> Tuning {
        let recent = &all[all.len().saturating_sub(2 * BLOCK).min(total * 3 / 8)..];
        let has_settled = all.len() >= total / 2;
        let window = if has_settled {
            settled(all, total)
        } else {
            &all[all.len().saturating_sub(2 * BLOCK)..]
        };
        let mut tuning = scheme.tuning(self, window, recent);
        let own = samples(scheme, all, total);
        tuning.levels[0].steps = if own.len() > 0 {
            own.steps(self.tuner().acceptance)
        } else {
            // As many of the inner forces as the plain scheme last had.
            let last = all.iter().rfind(|(_, trial)| trial.scheme == Scheme::plain(self));
            let last = last.map(|(_, trial)| &trial.tuning);
            let forces = last.map_or(5.0 * FIRST_STEPS * self.length, Tuning::finest_quark_forces);
            (forces / tuning.finest_quark_forces()).ceil().max(1.0) as usize
        };
        tuning
    }
}

impl Tuning {
    /// The most that any quark's force is computed, or in a quenched chain those of the outermost level.
    fn finest_quark_forces(&self) -> f64 {
        let finest = self.sea.iter().flat_map(|quark| &quark.levels).max();
        Level::evaluations(&self.levels)[finest.copied().unwrap_or(0)]
    }
}

/// The last of the first half, which are taken to be near equilibrium.
fn settled<'a, 't>(all: &'a [Tried<'t>], total: usize) -> &'a [Tried<'t>] {
    &all[(total * 3 / 8).min(all.len())..(total / 2).min(all.len())]
}

/// The trajectories by which a scheme is judged.
fn samples<'t>(scheme: Scheme, all: &[Tried<'t>], total: usize) -> Samples<'t> {
    let first = all.len().saturating_sub(BLOCK).min(total * 3 / 8);
    Samples(all[first..].iter().copied().filter(|(_, trial)| trial.scheme == scheme).collect())
}
