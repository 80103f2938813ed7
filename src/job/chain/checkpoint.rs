//! The checkpoint of a chain: its links in double precision, and how far it has come.
//!
//! `state.json` names the file of the links by their fingerprint. New links are written beside the
//! old ones and read back, then the state is replaced, and only then do the old links go. So whenever a
//! job dies, the state and its links are both whole.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use tracing::{debug, info};

use crate::deck::Generate;
use crate::error::{JobError, Result};
use crate::export::stored::FORMAT;
use crate::folder::history::Origin;
use crate::folder::output::remove_files;
use crate::folder::state::{STATE, State, links_path, unusable};
use crate::gauge::Gauge;
use crate::io::{self, Failure, Format, GaugeFile};
use crate::job::context::Job;
use crate::job::trajectories::{could_make, hmc};
use crate::lattice::Lattice;
use crate::update::hmc::{Trajectory, Tuning};

/// A checkpoint is due when the updates since the last have taken this many times as long as it will.
/// So checkpoints add 5% to the updates, on any machine and file system.
const UPDATES_PER_WRITE: u32 = 20;

/// What a write is taken to cost until one has been timed.
const BYTES_PER_SECOND: f64 = 5e8;
const LATENCY: Duration = Duration::from_millis(10);

/// A point on the way to a configuration.
pub struct Position {
    pub number: usize,
    /// After each update since the previous configuration.
    pub plaquette: Vec<f64>,
    /// Those updates, if they are the HMC's.
    pub trajectories: Vec<Trajectory>,
    /// What a chain that tunes itself has chosen, once that is known.
    pub tuning: Option<Tuning>,
}

impl Position {
    pub fn towards(number: usize) -> Self {
        Self { number, plaquette: Vec::new(), trajectories: Vec::new(), tuning: None }
    }
}

/// Writes and reads the checkpoint of one chain, collectively.
pub struct Checkpoints<'a> {
    job: &'a Job<'a>,
    chain: &'a Generate,
    origin: &'a Origin,
    folder: PathBuf,
    /// The last that this job has written or verified.
    state: Option<State>,
    /// The time of the updates that a kill would lose.
    at_risk: Duration,
    /// The time of the last write.
    cost: Duration,
}

impl<'a> Checkpoints<'a> {
    /// The checkpoints in a `folder` of the output folder.
    pub fn new(
        job: &'a Job<'a>,
        chain: &'a Generate,
        origin: &'a Origin,
        folder: &Path,
        lattice: &Lattice,
    ) -> Result<Self> {
        job.output.prepare(folder)?;
        let bytes = lattice.geometry().volume() * io::SITE_NUMBERS * size_of::<f64>();
        let cost = LATENCY + Duration::from_secs_f64(bytes as f64 / BYTES_PER_SECOND);
        job.stop.reserve_for_checkpoint(2 * cost);
        let folder = job.output.path(folder);
        Ok(Self { job, chain, origin, folder, state: None, at_risk: Duration::ZERO, cost })
    }

    /// The verified links of `state`, and their place in the chain.
    pub fn load(&mut self, state: State, lattice: &Lattice) -> Result<(Gauge, Position)> {
        let path = links_path(&self.folder, &state.fingerprint);
        let refusal = |why: String| JobError::Input(unusable(&self.folder.join(STATE), &why));
        if hmc(self.job.deck, lattice.geometry().size()).is_some_and(|hmc| {
            state.trajectories.len() != state.plaquette.len()
                || !could_make(&hmc, &state.trajectories, state.tuning.as_ref())
        }) {
            return Err(refusal("its trajectories are not those of this chain".into()));
        }
        let file = GaugeFile::open(&path, Some(Format::Ildg), Some(state.lattice), lattice.comm());
        let loaded = match file.map_err(Failure::from).and_then(|file| file.load(lattice)) {
            Err(Failure::Read(error)) => return Err(refusal(error.to_string())),
            loaded => loaded?,
        };
        if loaded.summary.fingerprint != state.fingerprint {
            return Err(refusal(format!("{} holds other links", path.display())));
        }
        info!("continuing from the checkpoint after update {}", state.update);
        let (plaquette, trajectories) = (state.plaquette.clone(), state.trajectories.clone());
        let at = Position {
            number: state.number,
            plaquette,
            trajectories,
            tuning: state.tuning.clone(),
        };
        self.state = Some(state);
        Ok((loaded.gauge, at))
    }

    /// Whether a checkpoint at this position would say nothing new.
    pub fn is_at(&self, at: &Position) -> bool {
        self.state.as_ref().is_some_and(|state| {
            (state.number, state.plaquette.len()) == (at.number, at.plaquette.len())
                && state.save == self.chain.save.to_string()
        })
    }

    /// Notes the time of an `update`, and says whether to write a checkpoint now.
    pub fn is_due_after(&mut self, update: Duration) -> bool {
        self.at_risk += update;
        let mut due = [i64::from(self.at_risk >= UPDATES_PER_WRITE * self.cost)];
        self.job.comm.max(&mut due);
        due == [1]
    }

    pub fn write(&mut self, gauge: &Gauge, at: &Position) -> Result<()> {
        let (start, job) = (Instant::now(), self.job);
        let fingerprint = io::fingerprint(gauge)?;
        let links = links_path(&self.folder, &fingerprint);
        let has_moved = self.state.as_ref().is_none_or(|last| last.fingerprint != fingerprint);
        if has_moved {
            io::write_gauge(&links, Format::Ildg, gauge)?;
        }
        let state = State {
            format: FORMAT,
            run: self.origin.clone(),
            lattice: gauge.lattice().geometry().size(),
            fingerprint,
            save: self.chain.save.to_string(),
            update: self.chain.updates(at.number).start() + at.plaquette.len() - 1,
            number: at.number,
            plaquette: at.plaquette.clone(),
            trajectories: at.trajectories.clone(),
            tuning: at.tuning.clone(),
        };
        job.output.write_json(&self.folder.join(STATE), &state)?;
        if job.comm.rank() == 0 {
            remove_files(&self.folder, |name| name.ends_with(".lime") && !links.ends_with(name));
        }

        if has_moved {
            self.at_risk = Duration::ZERO;
            self.cost = start.elapsed();
        }
        job.stop.reserve_for_checkpoint(2 * self.cost);
        debug!("the checkpoint after update {} took {:.2?}", state.update, self.cost);
        self.state = Some(state);
        Ok(())
    }
}
