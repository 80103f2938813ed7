//! Where a chain has come to, and its growth from there. Everything here is collective.

use std::fs;

use tracing::{info, warn};

use super::checkpoint::Position;
use super::context::Chain;
use super::walk::Walk;
use super::{repeat, saved};
use crate::comm::on_rank_0;
use crate::error::{JobError, Result};
use crate::folder::state::{self, ORPHANS};
use crate::gauge::Gauge;
use crate::job::campaign::Campaign;

/// How far a chain has come.
pub struct Front<'a> {
    /// The first configuration that it has not passed.
    pub number: usize,
    /// Absent if the deck ends before that.
    walk: Option<Walk<'a>>,
    /// If the walk must repeat trajectories first, the last configuration that they had reached.
    repeats_to: Option<usize>,
}

impl<'a> Front<'a> {
    fn at(walk: Walk<'a>) -> Self {
        Self { number: walk.number(), walk: Some(walk), repeats_to: None }
    }
}

impl<'a> Chain<'a> {
    /// The checkpoint, or a saved configuration beyond it, or else the start, whose links the caller
    /// may have at hand.
    pub fn find_front(&'a self, campaign: &Campaign, start: Option<Gauge>) -> Result<Front<'a>> {
        let generate = self.generate;
        let state = campaign.earlier.checkpoint.clone();
        let reached = state.as_ref().map_or(0, |state| state.number);
        let made = campaign.earlier.generated.keys().filter_map(|name| generate.number_of(name));
        let last = made.max().unwrap_or(0);
        if reached.max(last) > generate.configurations {
            return Ok(Front { number: reached.max(last), walk: None, repeats_to: None });
        }
        let start = start.filter(|_| state.is_none() && last == 0);
        let passed = state.as_ref().map_or(0, |state| state.configurations_reached(generate));
        let mut checkpoints = self.checkpoints("")?;
        if self.has_sea() && state.is_none() {
            self.keep_orphans()?;
        }

        // Without sea quarks, the few updates since a checkpoint are sure to lead the same way again.
        if passed < last && (self.has_sea() || state.is_none()) {
            let first = if self.has_sea() { last } else { 1 };
            if let Some((gauge, number)) = saved::last_exact(self, campaign, first..=last)? {
                info!("continuing from the configuration {}", generate.name_of(number));
                let at = Position::towards(number + 1);
                return Ok(Front::at(Walk::new(self, gauge, at, checkpoints)));
            }
            if self.has_sea() {
                let walk = repeat::towards(self, campaign, last)?;
                return Ok(Front { repeats_to: Some(last), ..Front::at(walk) });
            }
        }
        let (gauge, at) = match state {
            Some(state) => checkpoints.load(state, self.lattice)?,
            None => (start.map_or_else(|| self.start_links(), Ok)?, Position::towards(1)),
        };
        Ok(Front::at(Walk::new(self, gauge, at, checkpoints)))
    }

    /// Moves links that have lost their state out of the way of the next checkpoint. They may be all
    /// that is left of a long thermalisation.
    fn keep_orphans(&self) -> Result<()> {
        let folder = state::folder(self.output(), self.generate);
        let keep = || -> std::io::Result<()> {
            for entry in fs::read_dir(&folder)? {
                let name = entry?.file_name();
                if name.to_string_lossy().ends_with(".lime") {
                    let kept = folder.join(ORPHANS).join(&name);
                    fs::create_dir_all(folder.join(ORPHANS))?;
                    fs::rename(folder.join(&name), &kept)?;
                    warn!(
                        "the links of a checkpoint without its state are now {}; if they are whole, \
                         a chain of another generate.name can start from them",
                        kept.display()
                    );
                }
            }
            Ok(())
        };
        let failed = |error| format!("cannot write in {}: {error}", folder.display());
        on_rank_0(&**self.job.comm, || keep().map_err(failed)).map_err(JobError::Failed).map(drop)
    }

    /// Takes the chain from its front to its last configuration.
    pub fn grow(&'a self, campaign: &mut Campaign, front: Front<'a>) -> Result<()> {
        let mut walk = front.walk.expect("a front within the chain has links");
        let mut grow = || {
            loop {
                walk.advance()?;
                let history = self.arrive(campaign, &mut walk).inspect_err(|error| {
                    if matches!(error, JobError::Input(_)) {
                        repeat::forget(self);
                    }
                })?;
                if front.repeats_to == Some(walk.number()) {
                    walk.move_checkpoints(self.checkpoints("")?)?;
                    repeat::forget(self);
                }
                // Thermalising costs the most, and trajectories with sea quarks may not be repeatable.
                if walk.number() == 1 || self.has_sea() {
                    walk.checkpoint()?;
                }
                self.conclude(campaign, &walk, &history)?;
                if walk.number() == self.generate.configurations {
                    return Ok(());
                }
                walk.turn_to_next();
            }
        };
        match grow() {
            Err(stop @ JobError::Stopped(_)) => walk.checkpoint().and(Err(stop)),
            Ok(()) => walk.checkpoint(),
            failure => failure,
        }
    }
}
