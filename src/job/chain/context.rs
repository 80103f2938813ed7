//! What stays the same for all of a job's work on a chain.

use std::path::Path;

use super::checkpoint::Checkpoints;
use crate::deck::{Generate, Links};
use crate::error::{JobError, Result};
use crate::folder::history::Origin;
use crate::folder::output::CHECKPOINTS;
use crate::gauge::Gauge;
use crate::io::GaugeFile;
use crate::job::context::Job;
use crate::job::origin;
use crate::lattice::Lattice;

pub struct Chain<'a> {
    pub job: &'a Job<'a>,
    pub generate: &'a Generate,
    pub lattice: &'a Lattice,
    pub origin: Origin,
    /// The file that it starts from, if it has one that is still there.
    pub start: Option<&'a GaugeFile>,
}

impl<'a> Chain<'a> {
    pub fn output(&self) -> &'a Path {
        &self.job.deck.run.output
    }

    /// With sea quarks, the bits of an update depend on the back end and the solvers.
    pub fn has_sea(&self) -> bool {
        !self.job.deck.sea().is_empty()
    }

    /// A quenched chain of format 1, which has no key, keeps the rounding of its gauge force: after a
    /// kill it must reach its stored configurations again from an earlier checkpoint.
    pub fn shares_staples(&self) -> bool {
        self.origin.key.is_some() || self.has_sea()
    }

    /// The checkpoints in a `subfolder` of the chain's own.
    pub fn checkpoints(&'a self, subfolder: &str) -> Result<Checkpoints<'a>> {
        let folder = Path::new(CHECKPOINTS).join(&self.generate.name).join(subfolder);
        Checkpoints::new(self.job, self.generate, &self.origin, &folder, self.lattice)
    }

    /// The links before the first update.
    pub fn start_links(&self) -> Result<Gauge> {
        let loaded = match (self.start, self.job.deck.links()) {
            (Some(file), _) => origin::read(self.job, file, self.lattice),
            (None, Some(Links::File(path))) => Err(JobError::Input(format!(
                "its links are not saved, and the updates cannot be repeated without {}, from which \
                 the chain started; put that file back",
                path.display()
            ))),
            (None, _) => origin::start(self.job, self.key(), self.lattice),
        };
        Ok(loaded?.0)
    }

    pub fn key(&self) -> &str {
        self.origin.key.as_deref().unwrap_or(&self.generate.name)
    }
}
