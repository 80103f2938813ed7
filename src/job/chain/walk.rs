//! A chain in motion: its links, its updates and its checkpoints. Everything here is collective.

use std::sync::Arc;
use std::time::Instant;

use super::checkpoint::{Checkpoints, Position};
use super::context::Chain;
use crate::deck::Generate;
use crate::error::{JobError, Result};
use crate::export::stored::{self, FORMAT};
use crate::folder::configuration::Configuration;
use crate::folder::history::{History, Run};
use crate::folder::output::from_rank_0;
use crate::gauge::Gauge;
use crate::job::trajectories::Trajectories;
use crate::math::random::Key;
use crate::progress::{Progress, timed};
use crate::update::Heatbath;

pub struct Walk<'a> {
    chain: &'a Chain<'a>,
    gauge: Arc<Gauge>,
    at: Position,
    checkpoints: Checkpoints<'a>,
    /// `None` for the heatbath.
    hmc: Option<Trajectories>,
    /// Whether it has made an update.
    has_moved: bool,
}

impl<'a> Walk<'a> {
    pub(super) fn new(
        chain: &'a Chain<'a>,
        gauge: Gauge,
        at: Position,
        checkpoints: Checkpoints<'a>,
    ) -> Self {
        let hmc = Trajectories::new(
            chain.job,
            chain.lattice.geometry(),
            chain.key(),
            chain.shares_staples(),
        );
        Self { chain, gauge: Arc::new(gauge), at, checkpoints, hmc, has_moved: false }
    }

    pub fn gauge(&self) -> &Arc<Gauge> {
        &self.gauge
    }

    /// Of the configuration that it has reached or is on the way to.
    pub fn number(&self) -> usize {
        self.at.number
    }

    /// Leaves the configuration that it has reached.
    pub fn turn_to_next(&mut self) {
        self.at =
            Position { tuning: self.at.tuning.take(), ..Position::towards(self.at.number + 1) };
    }

    /// Makes the updates that remain before the next configuration.
    pub fn advance(&mut self) -> Result<()> {
        let Chain { job, generate, .. } = *self.chain;
        let updates = generate.updates(self.at.number);
        let (count, done) = (updates.clone().count(), self.at.plaquette.len());
        if done == count {
            return Ok(());
        }
        self.recall_tuning()?;
        let stage = format!("updating to {}", generate.name_of(self.at.number));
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
                    self.checkpoints.write(&self.gauge, &self.at)?;
                }
            }
            Ok(())
        };
        timed(&job.device, &stage, walk).map(drop)
    }

    /// Takes the tuning from the history, if the walk has begun at saved links.
    fn recall_tuning(&mut self) -> Result<()> {
        let (chain, passed) = (self.chain, 1..self.at.number);
        let is_due = self.at.tuning.is_none() && !passed.is_empty();
        let Some(hmc) = self.hmc.as_ref().filter(|hmc| is_due && hmc.tunes_itself()) else {
            return Ok(());
        };
        let of =
            |number| History::read(chain.output(), &chain.generate.name_of(number))?.chain.tuning;
        self.at.tuning = from_rank_0(&**chain.job.comm, || {
            passed.rev().filter_map(of).find(|tuning| hmc.fits(tuning))
        });
        let why = "the chain has tuned itself, but neither its checkpoint nor its history says how; go on from its \
                   last configuration under another generate.name";
        self.at.tuning.as_ref().map(drop).ok_or_else(|| JobError::Input(why.into()))
    }

    /// Makes the update of this number, and returns the plaquette after it.
    fn update(&mut self, update: u32) -> Result<f64> {
        let (Chain { job, generate, .. }, start) = (self.chain, Instant::now());
        let Generate { beta, overrelaxation, .. } = **generate;
        let action = generate.coefficients();
        let Some(hmc) = &mut self.hmc else {
            let key = Key::new(job.deck.run.seed, "heatbath", self.chain.key());
            let gauge = Arc::get_mut(&mut self.gauge).expect("no operator outlives its use");
            Heatbath { action, beta, overrelaxation, key }.update(gauge, update)?;
            let plaquette = gauge.plaquette()?.total;
            return plaquette.is_finite().then_some(plaquette).ok_or_else(|| {
                JobError::Failed(format!(
                    "the links are not finite after update {update} at generate.beta = {beta:?}"
                ))
            });
        };
        // A signal may break off a job's first trajectory, but the wall time may not.
        job.stop.insist();
        let tuning = self.at.tuning.as_ref();
        match hmc.advance(job, generate, &mut self.gauge, update, &self.at.trajectories, tuning) {
            Ok(trajectory) => {
                let plaquette = self.gauge.plaquette()?.total;
                hmc.log(update, &trajectory, tuning, plaquette, start.elapsed().as_secs_f64());
                self.at.trajectories.push(trajectory);
                if hmc.tunes_itself() && update as usize == generate.thermalize {
                    self.at.tuning = Some(hmc.freeze(generate, &self.at.trajectories));
                }
                Ok(plaquette)
            }
            // All ranks have come here, and the links before the trajectory are worth keeping.
            Err(failure @ JobError::Failed(_)) if self.has_moved => {
                self.checkpoint().and(Err(failure))
            }
            Err(error) => Err(error),
        }
    }

    /// The history of the configuration that it has reached, which `links` describes.
    pub fn history(&mut self, links: Configuration) -> History {
        let update = self.chain.generate.updates(self.at.number).collect();
        let plaquette = self.at.plaquette.clone();
        let mut chain = stored::Chain { update, plaquette, ..stored::Chain::default() };
        let cost = self.hmc.as_mut().map(|hmc| {
            hmc.record(&self.at.trajectories, self.at.tuning.as_ref(), &mut chain);
            serde_json::json!(std::mem::take(&mut hmc.cost))
        });
        let run = Run { origin: self.chain.origin.clone(), hmc: cost };
        let number = Some(self.chain.generate.label_of(self.at.number) as u64);
        let configuration = Configuration { number, ..links };
        History { format: FORMAT, run, configuration, chain }
    }

    /// Writes a checkpoint among these, as it will from now on.
    pub fn move_checkpoints(&mut self, checkpoints: Checkpoints<'a>) -> Result<()> {
        self.checkpoints = checkpoints;
        self.checkpoint()
    }

    pub fn checkpoint(&mut self) -> Result<()> {
        if self.checkpoints.is_at(&self.at) {
            return Ok(());
        }
        let write = || self.checkpoints.write(&self.gauge, &self.at);
        timed(&self.chain.job.device, "the checkpoint", write).map(drop)
    }
}
