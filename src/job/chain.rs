//! The Markov chain of `[generate]`.
//!
//! An update's number selects its random numbers, so a chain does not depend on where it is cut. From
//! an older checkpoint, or from none, the updates are repeated and the finished results are skipped.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use tracing::info;

use super::campaign::Campaign;
use super::checkpoint::{Checkpoints, Position};
use super::configuration::Configuration;
use super::error::{JobError, Result};
use super::finished::Marks;
use super::output::{CONFIGURATIONS, from_rank_0, in_the_way};
use super::progress::{Progress, timed};
use super::trajectories::{Cost, Trajectories};
use super::{Job, origin};
use crate::deck::{Action, Generate, Save};
use crate::export::stored::Chain;
use crate::gauge::{Gauge, GaugeAction};
use crate::io::{self, Failure, Format, GaugeFile};
use crate::lattice::Lattice;
use crate::math::random::Key;
use crate::update::Heatbath;

/// What a result says of the way to its configuration.
pub struct History {
    pub chain: Chain,
    pub cost: Option<Cost>,
}

/// Generates and measures what is not finished of a chain, which starts from `file` if there is
/// one. Collective.
pub fn run<'a>(
    campaign: &mut Campaign<'a>,
    chain: &'a Generate,
    file: Option<&GaugeFile>,
    lattice: &Lattice,
) -> Result<()> {
    let job = campaign.job;
    let mut checkpoints = Checkpoints::new(job, chain, lattice)?;
    if chain.save != Save::None {
        job.output.prepare(CONFIGURATIONS)?;
    }
    let (mut gauge, start) = origin::load(job, file, lattice)?;
    if let Some(file) = file {
        campaign.start_from(file, start.fingerprint)?;
    }
    let mut at = Position::towards(1);
    if let Some(state) = campaign.take_checkpoint(chain) {
        for number in 1..state.number.min(chain.configurations + 1) {
            campaign.skip(&chain.name_of(number))?;
        }
        if state.number > chain.configurations {
            return Ok(());
        }
        drop(gauge);
        (gauge, at) = checkpoints.load(state, lattice)?;
    }

    let (gauge, marks) = (Arc::new(gauge), campaign.marks());
    let hmc = Trajectories::new(job.deck, lattice.geometry().size());
    let mut walk = Walk { job, chain, gauge, at, marks, checkpoints, hmc, has_moved: false };
    match walk.run(campaign) {
        Err(stop @ JobError::Stopped(_)) => walk.checkpoint().and(Err(stop)),
        Ok(()) => walk.checkpoint(),
        failure => failure,
    }
}

/// A chain in motion.
struct Walk<'a> {
    job: &'a Job<'a>,
    chain: &'a Generate,
    gauge: Arc<Gauge>,
    at: Position,
    marks: Marks,
    checkpoints: Checkpoints<'a>,
    /// `None` for the heatbath.
    hmc: Option<Trajectories>,
    /// Whether this job has made an update.
    has_moved: bool,
}

impl Walk<'_> {
    fn run(&mut self, campaign: &mut Campaign) -> Result<()> {
        loop {
            self.advance()?;
            if self.at.number == 1 && self.job.deck.has_measurements() {
                // The first measurement is the likeliest to fail, and thermalising costs the most.
                self.checkpoint()?;
            }
            self.conclude(campaign).inspect_err(|error| {
                if !matches!(error, JobError::Stopped(_)) {
                    self.checkpoints.note_failure();
                }
            })?;
            if self.at.number == self.chain.configurations {
                return Ok(());
            }
            self.at = Position::towards(self.at.number + 1);
        }
    }

    /// Makes the updates that remain before the next configuration.
    fn advance(&mut self) -> Result<()> {
        let (job, chain) = (self.job, self.chain);
        let updates = chain.updates(self.at.number);
        let (count, done) = (updates.clone().count(), self.at.plaquette.len());
        if done == count {
            return Ok(());
        }
        let stage = format!("updating to {}", chain.name_of(self.at.number));
        // The HMC logs every update.
        let mut progress = self.hmc.is_none().then(|| Progress::new(stage.clone(), count));
        let walk = || {
            for update in updates.skip(done) {
                // Every job gets somewhere, however short its wall time.
                if self.has_moved {
                    job.stop.poll()?;
                }
                let start = Instant::now();
                let plaquette =
                    self.update(u32::try_from(update).expect("the deck limits updates"))?;
                self.at.plaquette.push(plaquette);
                self.has_moved = true;
                job.stop.note_progress();
                if let Some(progress) = &mut progress {
                    progress
                        .report(self.at.plaquette.len(), format_args!("plaquette {plaquette:.6}"));
                }
                if self.checkpoints.is_due_after(start.elapsed()) {
                    self.checkpoints.write(&self.gauge, &self.at, &self.marks)?;
                }
            }
            Ok(())
        };
        timed(&job.device, &stage, walk).map(drop)
    }

    /// Makes the update of this number, and returns the plaquette after it.
    fn update(&mut self, update: u32) -> Result<f64> {
        let (job, chain, start) = (self.job, self.chain, Instant::now());
        let Generate { beta, overrelaxation, .. } = *chain;
        let Some(hmc) = &mut self.hmc else {
            let key = Key::new(job.deck.run.seed, "heatbath", &chain.name);
            let gauge = Arc::get_mut(&mut self.gauge).expect("no operator outlives its use");
            Heatbath { action: gauge_action(chain.action), beta, overrelaxation, key }
                .update(gauge, update)?;
            let plaquette = gauge.plaquette()?.total;
            return plaquette.is_finite().then_some(plaquette).ok_or_else(|| {
                JobError::Failed(format!(
                    "the links are not finite after update {update} at generate.beta = {beta:?}"
                ))
            });
        };
        // A signal may break off a job's first trajectory, but the wall time may not.
        job.stop.insist();
        match hmc.advance(job, chain, &mut self.gauge, update, &self.at.trajectories) {
            Ok(trajectory) => {
                let plaquette = self.gauge.plaquette()?.total;
                hmc.log(update, &trajectory, plaquette, start.elapsed().as_secs_f64());
                self.at.trajectories.push(trajectory);
                Ok(plaquette)
            }
            // All ranks have come here, and the links before the trajectory are worth keeping.
            Err(failure @ JobError::Failed(_)) if self.has_moved => {
                self.checkpoint().and(Err(failure))
            }
            Err(error) => Err(error),
        }
    }

    /// Saves and measures the configuration that the links have become.
    fn conclude(&mut self, campaign: &mut Campaign) -> Result<()> {
        let cost = self.hmc.as_mut().map(|hmc| std::mem::take(&mut hmc.cost));
        let name = self.chain.name_of(self.at.number);
        let format = format(self.chain.save);
        let stage = format!("{} {name}", if format.is_some() { "saving" } else { "describing" });
        let ((links, is_finished, saved), _) = timed(&self.job.device, &stage, || {
            let links = Configuration::of(&name, &self.gauge)?;
            let is_finished = campaign.is_finished(&links)?;
            let saved = format.map_or(Ok(None), |format| self.save(&name, format))?;
            Ok((links, is_finished, saved))
        })?;
        if is_finished {
            saved.inspect(|path| info!("wrote {}", path.display()));
            return campaign.skip(&name);
        }
        let update = self.chain.updates(self.at.number).collect();
        let mut chain = Chain { update, plaquette: self.at.plaquette.clone(), ..Chain::default() };
        self.hmc.iter().for_each(|hmc| hmc.record(&self.at.trajectories, &mut chain));
        campaign.measure(
            &self.gauge,
            &links,
            None,
            Some(History { chain, cost }),
            Vec::from_iter(saved),
        )
    }

    /// Writes the links unless their file holds them already, and then returns its path. Other
    /// links there are refused without `run.overwrite`.
    fn save(&self, name: &str, format: Format) -> Result<Option<PathBuf>> {
        let (path, comm) = (self.job.output.path(CONFIGURATIONS).join(name), &**self.job.comm);
        if !self.job.deck.run.overwrite && from_rank_0(comm, || path.exists()) {
            let file = GaugeFile::open(&path, None, None, comm).map_err(Failure::from);
            let refusal = |how: &str| Err(JobError::Input(in_the_way(&path, how)));
            match file.and_then(|file| Ok((file.holds(&self.gauge)?, file.format()))) {
                Ok((true, stored)) if stored == format => return Ok(None),
                Ok((true, _)) => {}
                Ok((false, _)) => return refusal("holds other links"),
                Err(Failure::Read(error)) => {
                    return refusal(&format!("does not hold these links ({})", error.cause));
                }
                Err(failure) => return Err(failure.into()),
            }
        }
        io::write_gauge(&path, format, &self.gauge)?;
        Ok(Some(path))
    }

    fn checkpoint(&mut self) -> Result<()> {
        if self.checkpoints.is_at(&self.at) {
            return Ok(());
        }
        let write = || self.checkpoints.write(&self.gauge, &self.at, &self.marks);
        timed(&self.job.device, "the checkpoint", write).map(drop)
    }
}

pub fn gauge_action(action: Action) -> GaugeAction {
    match action {
        Action::Wilson => GaugeAction::Wilson,
        Action::Symanzik => GaugeAction::Symanzik,
        Action::Iwasaki => GaugeAction::Iwasaki,
    }
}

fn format(save: Save) -> Option<Format> {
    match save {
        Save::Ildg => Some(Format::Ildg),
        Save::Scidac => Some(Format::Scidac),
        Save::Nersc => Some(Format::Nersc),
        Save::Milc => Some(Format::Milc),
        Save::Openqcd => Some(Format::Openqcd),
        Save::None => None,
    }
}
