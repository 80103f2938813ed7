//! A Markov chain in memory.

use std::ops::ControlFlow;
use std::sync::Arc;

use crate::deck::HmcOptions;
use crate::error::{JobError, Poll, Result, interruptible};
use crate::gauge::{Gauge, GaugeCoefficients};
use crate::math::random::Key;
use crate::params::{Named, checked};
use crate::quarks::Quark;
use crate::tasks::{Definitions, Usage};
use crate::update::Heatbath;
use crate::update::hmc::{self, FEWEST_TO_TUNE, Hmc, HmcError, Seconds, Trajectory};

/// Links, and the algorithm that updates them. Its random numbers follow from the seed, the start and
/// the action, and are the same on any ranks. Every method that computes is collective.
pub struct MarkovChain {
    links: Arc<Gauge>,
    algorithm: Algorithm,
    updates: u32,
}

enum Algorithm {
    Heatbath(Heatbath),
    Hmc { hmc: Box<Hmc>, options: HmcOptions },
}

/// What an update has done.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Update {
    /// The mean plaquette after it.
    pub plaquette: f64,
    /// Whether the links have changed, as they always do under the heatbath.
    pub accepted: bool,
    /// ΔH of a trajectory.
    pub delta_h: Option<f64>,
}

impl MarkovChain {
    /// A quenched chain, whose update is a heatbath sweep and four overrelaxation sweeps.
    pub fn heatbath(
        start: Gauge,
        action: impl Into<GaugeCoefficients>,
        beta: f64,
        seed: u64,
    ) -> Result<Self> {
        let action = action.into();
        let key = Key::new(seed, "heatbath", &key_of(&start, action, beta, "")?);
        let algorithm = Algorithm::Heatbath(Heatbath { action, beta, overrelaxation: 4, key });
        Ok(Self { links: Arc::new(start), algorithm, updates: 0 })
    }

    /// The same heatbath with this many overrelaxation sweeps. The HMC has none.
    #[must_use]
    pub fn with_overrelaxation(mut self, sweeps: usize) -> Self {
        if let Algorithm::Heatbath(heatbath) = &mut self.algorithm {
            heatbath.overrelaxation = sweeps;
        }
        self
    }

    /// A chain of trajectories. The entries of `options.sea` name these `quarks`.
    pub fn hmc(
        start: Gauge,
        (action, beta): (impl Into<GaugeCoefficients>, f64),
        options: &HmcOptions,
        quarks: &[(&str, Quark)],
        seed: u64,
    ) -> Result<Self> {
        let action = action.into();
        let (size, is_open) = (start.lattice().geometry().size(), start.is_open());
        let settle =
            |quark: &mut Quark| quark.settle().and_then(|()| quark.fits(Some(size), is_open));
        let quarks: Named<_> =
            quarks.iter().map(|(name, quark)| (name.to_string(), quark.clone())).collect();
        let quarks = &checked(&quarks, |quarks| quarks.settle(settle))?;
        let sources = &Named::default();
        let sinks = &Named::default();
        let usage = &Usage::default();
        let definitions = Definitions { quarks, sources, sinks, is_open, usage };
        let options = checked(options, |options| options.settle(&definitions))?;

        let mut hmc = options.build_on(action, beta, quarks, seed, start.lattice().geometry());
        let sea: Vec<_> =
            hmc.sea.iter().map(|quark| (&quark.action, quark.stout, quark.regulator)).collect();
        hmc.key = key_of(&start, action, beta, &format!("{sea:?}"))?;
        Ok(Self {
            links: Arc::new(start),
            algorithm: Algorithm::Hmc { hmc: Box::new(hmc), options },
            updates: 0,
        })
    }

    /// The links after the last update. Whatever was built on them keeps them through later ones.
    pub fn links(&self) -> &Arc<Gauge> {
        &self.links
    }

    /// Makes the next update. If that is [interrupted](crate::interrupt), the chain stays where it was.
    pub fn update(&mut self) -> Result<Update> {
        let (lattice, number) = (self.links.lattice().clone(), self.updates + 1);
        let poll = interruptible(&lattice);
        poll()?;
        let (accepted, delta_h) = match &self.algorithm {
            Algorithm::Heatbath(heatbath) => {
                if Arc::get_mut(&mut self.links).is_none() {
                    self.links = Arc::new(self.links.duplicate()?);
                }
                heatbath
                    .update(Arc::get_mut(&mut self.links).expect("they are its own"), number)?;
                (true, None)
            }
            Algorithm::Hmc { hmc, .. } if hmc.tuner.is_some() => {
                return Err(JobError::Input(
                    "with steps = \"auto\", a chain must `tune` itself before it updates".into(),
                ));
            }
            Algorithm::Hmc { hmc, .. } => {
                let trajectory =
                    trajectory(&poll, number, |poll| hmc.update(&mut self.links, number, 1, poll))?;
                (trajectory.accepted, Some(trajectory.delta_h))
            }
        };
        self.updates = number;
        Ok(Update { plaquette: self.links.plaquette()?.total, accepted, delta_h })
    }

    /// For `steps = "auto"`, thermalises with this many `trajectories`, which tune the chain. It returns the
    /// lines of a deck with what they have chosen. If it is interrupted, the links keep their last update.
    pub fn tune(&mut self, trajectories: usize) -> Result<String> {
        let (hmc, options) = match &mut self.algorithm {
            Algorithm::Hmc { hmc, options }
                if hmc.tuner.is_some() && trajectories >= FEWEST_TO_TUNE =>
            {
                (&mut **hmc, options)
            }
            _ => {
                return Err(JobError::Input(format!(
                    "only an HMC with steps = \"auto\" tunes itself, once, and on {FEWEST_TO_TUNE} trajectories or more"
                )));
            }
        };
        let lattice = self.links.lattice().clone();
        let (poll, mut history) = (interruptible(&lattice), Vec::new());
        while history.len() < trajectories {
            let number = self.updates + 1;
            let next = trajectory(&poll, number, |poll| {
                hmc.update_and_tune(&mut self.links, number, &history, trajectories, poll)
            })?;
            history.push(next);
            self.updates = number;
        }
        let tuning = hmc.best_tuning(&history);
        *hmc = Hmc { tuner: None, ..hmc.tuned(&tuning) };
        Ok(options.lines(&tuning))
    }
}

/// The trajectory of this `number` that `update` makes.
fn trajectory(
    poll: Poll,
    number: u32,
    update: impl FnOnce(hmc::Poll) -> Result<(Trajectory, Seconds), HmcError>,
) -> Result<Trajectory> {
    let goes_on = || poll().map_or(ControlFlow::Break(()), ControlFlow::Continue);
    update(&goes_on).map(|(trajectory, _)| trajectory).map_err(|error| match error {
        HmcError::Runtime(error) => error.into(),
        HmcError::Interrupted => JobError::Stopped(format!("trajectory {number} was interrupted")),
        error => JobError::Failed(format!("trajectory {number}: {error}")),
    })
}

/// The name of a chain's random numbers. It refuses an action that cannot be simulated.
fn key_of(start: &Gauge, action: GaugeCoefficients, beta: f64, sea: &str) -> Result<String> {
    let size = start.lattice().geometry().size();
    let least = action.smallest_extent();
    if !(beta.is_finite() && beta > 0.0) {
        return Err(JobError::Input(format!("beta is {beta}, but must be finite and above 0")));
    }
    let GaugeCoefficients { c1, cg } = action;
    if !(c1.is_finite() && cg.is_finite() && cg > 0.0) || (cg != 1.0 && !start.is_open()) {
        let rule = "c1 must be finite, and cg above 0, and 1 without open boundaries";
        return Err(JobError::Input(format!("{rule}; they are {c1} and {cg}")));
    }
    if size.iter().any(|&extent| extent < least) {
        let message = format!("this action needs extents of {least} or more, not {size:?}");
        return Err(JobError::Input(message));
    }
    Ok(format!("{} {c1} {cg} {beta} {sea}", start.fingerprint()?))
}
