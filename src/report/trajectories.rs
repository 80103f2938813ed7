//! What an HMC is tuned and checked by: ΔH, the acceptance, the forces and the iterations.

use std::collections::HashSet;

use serde::Serialize;

use super::chains::{Chains, Table};
use super::series::Estimate;
use crate::export::stored::{self, Chain};

/// A lower acceptance wastes time, and lets a chain stick.
const LOW_ACCEPTANCE: f64 = 0.6;

/// ⟨exp(−ΔH)⟩ is heavy-tailed, so only this many errors from 1 are worth a note.
const ERRORS_OFF: f64 = 4.0;

/// `hmc` in `report.json`. Its τ_int are in trajectories.
#[derive(Serialize)]
pub struct Trajectories {
    /// How many enter the means.
    pub trajectories: usize,
    /// How many of all ran away, and were rejected before their end.
    pub runaways: usize,
    pub acceptance: Estimate,
    pub exp_minus_delta_h: Estimate,
    pub delta_h: Observable,
    pub plaquette: Estimate,
    pub terms: Vec<Term>,
    pub spectra: Vec<Spectrum>,
    /// For every trajectory.
    pub accepted: Vec<bool>,
}

/// A mean, and the value in every trajectory, one chain after the other.
#[derive(Serialize)]
pub struct Observable {
    #[serde(flatten)]
    pub mean: Estimate,
    pub history: Vec<f64>,
}

#[derive(Serialize)]
pub struct Term {
    pub name: String,
    pub force: Observable,
    pub max_force: Observable,
    pub iterations: Observable,
}

#[derive(Serialize)]
pub struct Spectrum {
    pub quark: String,
    pub smallest: Observable,
    pub largest: Observable,
}

/// The `chain` of a result with trajectories.
pub struct Stretch {
    /// The index of its configuration.
    pub index: usize,
    pub is_thermalisation: bool,
    pub chain: Chain,
}

/// The trajectories of some chains.
struct Selection<'a> {
    stretches: Vec<&'a Stretch>,
    chains: &'a Chains,
    /// Whether there is nothing but thermalisation.
    is_early: bool,
}

impl Selection<'_> {
    /// Of the stretches that have these `values`, with the number of those that enter the mean.
    fn counted(&self, values: impl Fn(&Chain) -> Option<Vec<f64>>) -> Option<(Observable, usize)> {
        let mut history = Vec::new();
        let mut settled = Table::new();
        for Stretch { index, is_thermalisation, chain } in &self.stretches {
            let Some(values) = values(chain) else { continue };
            if self.is_early {
                settled.insert(*index, values[values.len() / 2..].into());
            } else if !is_thermalisation {
                settled.insert(*index, values.clone());
            }
            history.extend(values);
        }
        let series = self.chains.joined(&settled)?;
        Some((Observable { mean: series.estimate(), history }, series.len()))
    }

    fn observable(&self, values: impl Fn(&Chain) -> Option<Vec<f64>>) -> Option<Observable> {
        Some(self.counted(values)?.0)
    }

    /// The term at this `place` of `model`, over the stretches that have the same terms.
    fn term(&self, model: &Chain, place: usize) -> Option<Term> {
        let has_same_terms = |chain: &Chain| {
            chain.terms.iter().map(|term| &term.name).eq(model.terms.iter().map(|term| &term.name))
        };
        let of = |values: fn(&stored::Term) -> Vec<f64>| {
            self.observable(|chain| has_same_terms(chain).then(|| values(&chain.terms[place])))
        };
        Some(Term {
            name: model.terms[place].name.clone(),
            force: of(|term| term.force.clone())?,
            max_force: of(|term| term.max_force.clone())?,
            iterations: of(|term| term.iterations.iter().map(|&n| n as f64).collect())?,
        })
    }

    /// The spectrum at this `place` of `model`, over the stretches that have its quark there.
    fn spectrum(&self, model: &Chain, place: usize) -> Option<Spectrum> {
        let quark = &model.spectra[place].quark;
        let of = |values: fn(&stored::Spectrum) -> Vec<f64>| {
            self.observable(|chain| {
                chain.spectra.get(place).filter(|s| s.quark == *quark).map(values)
            })
        };
        Some(Spectrum {
            quark: quark.clone(),
            smallest: of(|spectrum| spectrum.smallest.clone())?,
            largest: of(|spectrum| spectrum.largest.clone())?,
        })
    }
}

impl Trajectories {
    /// The means leave out the thermalisation or, if there is nothing else, its first half.
    pub fn of(stretches: &[Stretch], chains: &Chains, notes: &mut Vec<String>) -> Option<Self> {
        let members: HashSet<_> = chains.members().collect();
        let stretches: Vec<_> = stretches.iter().filter(|s| members.contains(&s.index)).collect();
        let is_early = stretches.iter().all(|stretch| stretch.is_thermalisation);
        let all = Selection { stretches, chains, is_early };

        let (delta_h, trajectories) = all.counted(|chain| chain.delta_h.clone())?;
        let accepted = all.observable(|chain| {
            Some(chain.accepted.as_ref()?.iter().map(|&a| a.into()).collect())
        })?;
        // Past this the squares of the weights would overflow.
        let weight = |delta_h: &f64| (-delta_h).min(200.0).exp();
        let weights =
            all.observable(|chain| Some(chain.delta_h.as_ref()?.iter().map(weight).collect()))?;
        // Chains that are tuned differently have different terms; those of the last are shown.
        let last = &all.stretches.last()?.chain;
        let found = Self {
            trajectories,
            runaways: all.stretches.iter().map(|stretch| stretch.chain.runaways.len()).sum(),
            acceptance: accepted.mean,
            exp_minus_delta_h: weights.mean,
            delta_h,
            plaquette: all.observable(|chain| Some(chain.plaquette.clone()))?.mean,
            terms: (0..last.terms.len()).filter_map(|place| all.term(last, place)).collect(),
            spectra: (0..last.spectra.len())
                .filter_map(|place| all.spectrum(last, place))
                .collect(),
            accepted: accepted.history.iter().map(|&a| a == 1.0).collect(),
        };
        if is_early {
            let note =
                "the means of the trajectories are over the second half of the thermalisation";
            notes.push(note.into());
        }
        notes.extend(found.doubts());
        Some(found)
    }

    /// The means, with their names.
    pub fn averages(&self) -> [(&'static str, Estimate); 4] {
        [
            ("acceptance", self.acceptance),
            ("exp(−ΔH)", self.exp_minus_delta_h),
            ("ΔH", self.delta_h.mean),
            ("plaquette", self.plaquette),
        ]
    }

    fn doubts(&self) -> impl Iterator<Item = String> {
        let Estimate { value, error, .. } = self.exp_minus_delta_h;
        let is_off = error.is_some_and(|error| (value - 1.0).abs() > ERRORS_OFF * error);
        let off = (is_off && self.trajectories >= 20).then(|| {
            format!(
                "the mean of exp(−ΔH) is {}, and should be 1; the chain may not be thermalised, or \
                 its steps or its force_tolerance too coarse",
                self.exp_minus_delta_h
            )
        });
        let low = (self.acceptance.value < LOW_ACCEPTANCE).then(|| {
            let percent = 100.0 * self.acceptance.value;
            format!(
                "only {percent:.0}% of the trajectories were accepted; go on under another \
                 generate.name with more generate.hmc.steps"
            )
        });
        let runaways = (self.runaways > 0)
            .then(|| format!("{} of the trajectories ran away, and were rejected", self.runaways));
        off.into_iter().chain(low).chain(runaways)
    }
}
