//! The trajectories of `[generate.hmc]`: the deck's settings, the log, and the result's `chain`.

use std::cell::Cell;
use std::ops::ControlFlow;
use std::sync::Arc;

use indexmap::IndexSet;
use serde::Serialize;
use tracing::{info, warn};

use super::context::Job;
use crate::deck::{Deck, Generate};
use crate::error::{JobError, Result};
use crate::export::stored::{Chain, Spectrum, Term};
use crate::gauge::Gauge;
use crate::lattice::Geometry;
use crate::math::rational::Approximation;
use crate::solver::Method;
use crate::update::hmc::{
    Flavours, Hmc, HmcError, Level, Regulator, SeaQuark, Seconds, Trajectory, Tuning,
};

/// While a chain thermalises, a rejection with a larger ΔH than the first doubles its steps, and an
/// acceptance with a smaller |ΔH| than the second halves them again.
const FAR_OFF: [f64; 2] = [0.5, 0.2];
const MOST_DOUBLINGS: u32 = 4;

/// This many rejections in a row earn a warning.
const STUCK: usize = 10;

/// The chain's HMC on a lattice of this size, if that is its algorithm. It lacks the chain's key.
pub fn hmc(deck: &Deck, size: [usize; 4]) -> Option<Hmc> {
    let chain = deck.generate.as_ref()?;
    let options = chain.hmc.as_ref()?;
    Some(options.build(chain.coefficients(), chain.beta, &deck.quarks, deck.run.seed, size))
}

/// The same on these ranks.
pub fn hmc_on(deck: &Deck, geometry: &Geometry) -> Option<Hmc> {
    let chain = deck.generate.as_ref()?;
    let options = chain.hmc.as_ref()?;
    Some(options.build_on(chain.coefficients(), chain.beta, &deck.quarks, deck.run.seed, geometry))
}

/// The lines of `latqcd check` on the levels and their forces.
pub fn describe(hmc: &Hmc) -> Vec<String> {
    let mut names = hmc.term_names().into_iter();
    let mut forces = vec![Vec::new(); hmc.levels.len()];
    forces[hmc.levels.len() - 1].extend(names.next());
    for &level in hmc.sea.iter().flat_map(|quark| &quark.levels) {
        forces[level].extend(names.next());
    }
    let evaluations = Level::evaluations(&hmc.levels);
    let levels = hmc.levels.iter().zip(forces).enumerate().map(|(number, (level, forces))| {
        let scheme = format!("{:?}", level.integrator).to_lowercase();
        let forces = match &forces[..] {
            [] => "no force".into(),
            _ => format!("{} evaluations of {}", evaluations[number] + 1.0, forces.join(", ")),
        };
        format!("  level {number}: {} step(s) of {scheme}, {forces}", level.steps)
    });
    let quarks = hmc.sea.iter().map(|quark| format!("  {}", describe_quark(quark)));
    let Some(tuner) = &hmc.tuner else { return quarks.chain(levels).collect() };
    let tuning = format!(
        "  thermalisation tunes the trajectories for an acceptance of {:?}",
        tuner.acceptance
    );
    quarks.chain([tuning]).collect()
}

fn describe_quark(quark: &SeaQuark) -> String {
    let name = &quark.name;
    match quark.flavours {
        Flavours::Two => {
            let mut text = format!("two flavours of {name}");
            if let Some(Regulator { kind, mu }) = quark.regulator {
                text += &format!(", regulated by mu = {mu:?} of kind {kind}");
            }
            if let Some(plan) = &quark.multigrid {
                let when =
                    if quark.solver.method == Method::Auto { ", where that wins," } else { "" };
                text += &format!(", by a multigrid{when} with {plan}");
            }
            text
        }
        Flavours::Root(Approximation { range, power, .. }) => {
            let flavours = (power * quark.action.flavours_of_determinant() as f64) as usize;
            let what = match quark.action.flavours_of_field() {
                2 => "the doublet",
                _ => ["one flavour of", "two flavours of", "three flavours of"][flavours - 1],
            };
            format!("{what} {name}, by {} poles for {range:?}", quark.poles())
        }
        Flavours::Whole => format!("four flavours of {name}"),
    }
}

/// `run.hmc` in a result file: what this job's trajectories since the last result have cost.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Cost {
    trajectories: usize,
    seconds: Seconds,
    /// Between the host and the device of rank 0, either way.
    transferred_bytes: u64,
}

/// The HMC of a running job. Every method is collective.
pub struct Trajectories {
    hmc: Hmc,
    pub cost: Cost,
    /// The rejections since the last acceptance.
    rejections: usize,
}

impl Trajectories {
    pub fn new(job: &Job, geometry: &Geometry, key: &str, shares_staples: bool) -> Option<Self> {
        let mut hmc = hmc_on(job.deck, geometry)?;
        if let Some(shortage) = &job.multigrid_shortage
            && hmc.drop_optional_multigrids()
        {
            warn!(
                "auto takes no multigrid in trajectories, however light their quarks, so this chain may part from one that has the memory: {shortage}"
            );
        }
        let hmc = Hmc { key: key.into(), shares_staples, ..hmc };
        Some(Self { hmc, cost: Cost::default(), rejections: 0 })
    }

    pub fn tunes_itself(&self) -> bool {
        self.hmc.tuner.is_some()
    }

    pub fn fits(&self, tuning: &Tuning) -> bool {
        tuning.fits(&self.hmc)
    }

    /// The tuning that all trajectories of thermalisation have found, which it logs.
    pub fn freeze(&self, chain: &Generate, all: &[Trajectory]) -> Tuning {
        let tuning = self.hmc.best_tuning(all);
        let lines = chain.hmc.as_ref().expect("the chain has trajectories").lines(&tuning);
        let acceptance = 100.0 * self.hmc.expected_acceptance(all, &tuning);
        info!(
            "the chain is tuned for an acceptance of about {acceptance:.0}%, and goes on with\n{}",
            lines.trim_end()
        );
        tuning
    }

    /// Makes this `update`, which follows the `earlier` ones since the last configuration, with the chain's
    /// `tuning` once it has one. Unless it is a [`JobError::Device`], every rank has the same error, and the
    /// links are unchanged.
    pub fn advance(
        &mut self,
        job: &Job,
        chain: &Generate,
        gauge: &mut Arc<Gauge>,
        update: u32,
        earlier: &[Trajectory],
        tuning: Option<&Tuning>,
    ) -> Result<Trajectory> {
        let doublings = if update as usize <= chain.thermalize { doublings(earlier) } else { 0 };
        let stop = Cell::new(None);
        let poll = || match job.stop.poll() {
            Ok(()) => ControlFlow::Continue(()),
            Err(error) => {
                stop.set(Some(error));
                ControlFlow::Break(())
            }
        };
        let transferred = || {
            let traffic = job.device.traffic();
            traffic.uploaded_bytes + traffic.downloaded_bytes
        };
        let before = transferred();
        let outcome = job.device.cycling(usize::MAX, || match tuning {
            Some(tuning) => self.hmc.tuned(tuning).update(gauge, update, 1, &poll),
            None if self.tunes_itself() => {
                self.hmc.update_and_tune(gauge, update, earlier, chain.thermalize, &poll)
            }
            None => self.hmc.update(gauge, update, 1 << doublings, &poll),
        });
        let (trajectory, seconds) = outcome.map_err(|error| match error {
            HmcError::Runtime(error) => error.into(),
            HmcError::Interrupted => stop.take().expect("only a poll breaks off"),
            error => JobError::Failed(format!("trajectory {update}: {error}")),
        })?;
        self.cost.trajectories += 1;
        self.cost.seconds += seconds;
        self.cost.transferred_bytes += transferred() - before;
        Ok(trajectory)
    }

    /// Logs a trajectory that took this many `seconds` and left this `plaquette`.
    pub fn log(
        &mut self,
        update: u32,
        trajectory: &Trajectory,
        tuning: Option<&Tuning>,
        plaquette: f64,
        seconds: f64,
    ) {
        let Trajectory { delta_h, accepted, ran_away, steps, terms, spectra, .. } = trajectory;
        let verdict = match (accepted, ran_away) {
            (true, _) => "accepted",
            (false, false) => "rejected",
            (false, true) => "rejected as a runaway",
        };
        let mut line = format!(
            "trajectory {update}: dH {delta_h:+.3e}, {verdict}, plaquette {plaquette:.6}, {steps} \
             steps, {seconds:.2} s"
        );
        for (name, term) in as_run(&self.hmc, trajectory, tuning).term_names().iter().zip(terms) {
            line += &format!("; {name}: force {:.3}, max {:.3}", term.force, term.max_force);
            if term.iterations > 0 {
                line += &format!(", {} iterations", term.iterations);
            }
        }
        for ((name, _), [low, high]) in ranges(&self.hmc).zip(spectra) {
            line += &format!("; spectrum of {name}: {low:.4} to {high:.2}");
        }
        info!("{line}");
        self.rejections = if *accepted { 0 } else { self.rejections + 1 };
        if self.rejections > 0 && self.rejections.is_multiple_of(STUCK) {
            let remedy = if self.rejections >= update as usize {
                "the chain has never left its start, so begin one of another generate.name from other \
                 links, such as gauge.start = \"cold\" or a quenched field, or with more generate.hmc.steps"
            } else {
                "go on under another generate.name, with the last configuration as gauge.file, and with \
                 more generate.hmc.steps or a light quark split by hasenbusch"
            };
            warn!(
                "the last {} trajectories were rejected, so the links are not moving; {remedy}",
                self.rejections
            );
        }
    }

    /// Adds these trajectories to a result's `chain`.
    pub fn record(&self, all: &[Trajectory], tuning: Option<&Tuning>, chain: &mut Chain) {
        chain.tuning = tuning.cloned();
        chain.delta_h = Some(all.iter().map(|one| one.delta_h).collect());
        chain.accepted = Some(all.iter().map(|one| one.accepted).collect());
        let runaways = chain.update.iter().zip(all).filter(|(_, one)| one.ran_away);
        chain.runaways = runaways.map(|(&update, _)| update).collect();
        chain.steps = Some(all.iter().map(|one| one.steps).collect());
        // While a chain tunes itself its terms come and go, and an absent one has zeros.
        let each =
            Vec::from_iter(all.iter().map(|one| as_run(&self.hmc, one, tuning).term_names()));
        let last = tuning.map_or_else(|| self.hmc.clone(), |tuning| self.hmc.tuned(tuning));
        let names: IndexSet<_> = last.term_names().into_iter().chain(each.concat()).collect();
        for name in names {
            let place = |names: &Vec<String>| names.iter().position(|other| *other == name);
            let terms = all
                .iter()
                .zip(&each)
                .map(|(one, names)| place(names).map(|n| one.terms[n]).unwrap_or_default());
            let (force, max_force, iterations) =
                terms.map(|term| (term.force, term.max_force, term.iterations)).collect();
            chain.terms.push(Term { name, force, max_force, iterations });
        }
        for (place, (quark, range)) in ranges(&last).enumerate() {
            let (smallest, largest) =
                all.iter().map(|one| <(_, _)>::from(one.spectra[place])).collect();
            chain.spectra.push(Spectrum { quark: quark.into(), range, smallest, largest });
        }
    }
}

/// The HMC with which a trajectory was made, in a chain that may have a `tuning`.
fn as_run(hmc: &Hmc, trajectory: &Trajectory, tuning: Option<&Tuning>) -> Hmc {
    let tuning = trajectory.trial.as_ref().map(|trial| &trial.tuning).or(tuning);
    tuning.map_or_else(|| hmc.clone(), |tuning| hmc.tuned(tuning))
}

/// Whether a checkpoint's trajectories have the terms and the spectra of this HMC and `tuning`.
pub fn could_make(hmc: &Hmc, all: &[Trajectory], tuning: Option<&Tuning>) -> bool {
    let could_make = |one: &Trajectory| {
        one.trial.as_ref().is_none_or(|trial| hmc.tuner.is_some() && trial.fits(hmc))
            && (one.terms.len(), one.spectra.len())
                == (as_run(hmc, one, tuning).term_names().len(), ranges(hmc).count())
    };
    tuning.is_none_or(|tuning| hmc.tuner.is_some() && tuning.fits(hmc))
        && all.iter().all(could_make)
}

/// The sea quarks with rational functions, and their ranges.
fn ranges(hmc: &Hmc) -> impl Iterator<Item = (&str, [f64; 2])> {
    hmc.sea.iter().filter_map(|quark| Some((&*quark.name, quark.approximation()?.range)))
}

/// How often the steps are doubled after these first trajectories of a chain. Far from equilibrium
/// ΔH grows with the volume and keeps its sign, so the steps that suit later would never leave.
fn doublings(earlier: &[Trajectory]) -> u32 {
    earlier.iter().fold(0, |doublings, one| match one.accepted {
        false if one.ran_away || one.delta_h > FAR_OFF[0] => MOST_DOUBLINGS.min(doublings + 1),
        true if one.delta_h.abs() < FAR_OFF[1] => doublings.saturating_sub(1),
        _ => doublings,
    })
}
