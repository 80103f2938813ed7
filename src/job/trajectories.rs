//! The trajectories of `[generate.hmc]`: the deck's settings, the log, and the result's `chain`.

use std::cell::Cell;
use std::ops::ControlFlow;
use std::sync::Arc;

use serde::Serialize;
use tracing::{info, warn};

use super::context::Job;
use crate::deck::{Deck, Generate};
use crate::error::{JobError, Result};
use crate::export::stored::{Chain, Spectrum, Term};
use crate::gauge::Gauge;
use crate::update::hmc::{Flavours, Hmc, HmcError, Seconds, Trajectory};

/// While a chain thermalises, a rejection with a larger ΔH than the first doubles its steps, and an
/// acceptance with a smaller |ΔH| than the second halves them again.
const FAR_OFF: [f64; 2] = [0.5, 0.2];
const MOST_DOUBLINGS: u32 = 4;

/// This many rejections in a row earn a warning.
const STUCK: usize = 10;

/// The chain's HMC on a lattice of this size, if that is its algorithm. It lacks the chain's key.
pub fn hmc(deck: &Deck, size: [usize; 4]) -> Option<Hmc> {
    let chain = deck.generate.as_ref()?;
    Some(chain.hmc.as_ref()?.build(chain.action, chain.beta, &deck.quarks, deck.run.seed, size))
}

/// The lines of `latqcd check` on the levels and their forces.
pub fn describe(hmc: &Hmc) -> Vec<String> {
    let mut names = hmc.term_names().into_iter();
    let mut forces = vec![Vec::new(); hmc.levels.len()];
    forces[hmc.levels.len() - 1].extend(names.next());
    for &level in hmc.sea.iter().flat_map(|quark| &quark.levels) {
        forces[level].extend(names.next());
    }
    let mut count = 1.0;
    let levels = hmc.levels.iter().zip(forces).enumerate().map(|(number, (level, forces))| {
        count *= (level.steps * level.integrator.forces_per_step()) as f64;
        let scheme = format!("{:?}", level.integrator).to_lowercase();
        let forces = match &forces[..] {
            [] => "no force".into(),
            _ => format!("{} evaluations of {}", count + 1.0, forces.join(", ")),
        };
        format!("  level {number}: {} step(s) of {scheme}, {forces}", level.steps)
    });
    let quarks = hmc.sea.iter().map(|quark| match quark.flavours {
        Flavours::Two => {
            let plan = quark.multigrid.as_ref().map(|plan| format!(", by a multigrid with {plan}"));
            format!("  two flavours of {}{}", quark.name, plan.unwrap_or_default())
        }
        Flavours::One { range, .. } => {
            format!("  one flavour of {}, by {} poles for {range:?}", quark.name, quark.poles())
        }
    });
    quarks.chain(levels).collect()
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
    pub fn new(deck: &Deck, size: [usize; 4], key: &str, shares_staples: bool) -> Option<Self> {
        let hmc = Hmc { key: key.into(), shares_staples, ..hmc(deck, size)? };
        Some(Self { hmc, cost: Cost::default(), rejections: 0 })
    }

    /// Makes this `update`, which follows the `earlier` ones since the last configuration. Unless
    /// it is a [`JobError::Device`], every rank has the same error, and the links are unchanged.
    pub fn advance(
        &mut self,
        job: &Job,
        chain: &Generate,
        gauge: &mut Arc<Gauge>,
        update: u32,
        earlier: &[Trajectory],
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
        let outcome = job
            .device
            .cycling(usize::MAX, || self.hmc.update(gauge, update, 1 << doublings, &poll));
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
    pub fn log(&mut self, update: u32, trajectory: &Trajectory, plaquette: f64, seconds: f64) {
        let Trajectory { delta_h, accepted, ran_away, steps, terms, spectra } = trajectory;
        let verdict = match (accepted, ran_away) {
            (true, _) => "accepted",
            (false, false) => "rejected",
            (false, true) => "rejected as a runaway",
        };
        let mut line = format!(
            "trajectory {update}: dH {delta_h:+.3e}, {verdict}, plaquette {plaquette:.6}, {steps} \
             steps, {seconds:.2} s"
        );
        for (name, term) in self.hmc.term_names().iter().zip(terms) {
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
    pub fn record(&self, all: &[Trajectory], chain: &mut Chain) {
        chain.delta_h = Some(all.iter().map(|one| one.delta_h).collect());
        chain.accepted = Some(all.iter().map(|one| one.accepted).collect());
        let runaways = chain.update.iter().zip(all).filter(|(_, one)| one.ran_away);
        chain.runaways = runaways.map(|(&update, _)| update).collect();
        chain.steps = Some(all.iter().map(|one| one.steps).collect());
        for (place, name) in self.hmc.term_names().into_iter().enumerate() {
            let terms = all.iter().map(|one| one.terms[place]);
            let (force, max_force, iterations) =
                terms.map(|term| (term.force, term.max_force, term.iterations)).collect();
            chain.terms.push(Term { name, force, max_force, iterations });
        }
        for (place, (quark, range)) in ranges(&self.hmc).enumerate() {
            let (smallest, largest) =
                all.iter().map(|one| <(_, _)>::from(one.spectra[place])).collect();
            chain.spectra.push(Spectrum { quark: quark.into(), range, smallest, largest });
        }
    }
}

/// Whether a checkpoint's trajectory has the terms and the spectra of this HMC.
pub fn could_make(hmc: &Hmc, trajectory: &Trajectory) -> bool {
    (trajectory.terms.len(), trajectory.spectra.len())
        == (hmc.term_names().len(), ranges(hmc).count())
}

/// The sea quarks of one flavour, with the ranges of their approximations.
fn ranges(hmc: &Hmc) -> impl Iterator<Item = (&str, [f64; 2])> {
    hmc.sea.iter().filter_map(|quark| match quark.flavours {
        Flavours::One { range, .. } => Some((&*quark.name, range)),
        Flavours::Two => None,
    })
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
