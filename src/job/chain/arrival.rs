//! What becomes of a configuration that a walk has reached. Everything here is collective.

use tracing::info;

use super::context::Chain;
use super::saved;
use super::walk::Walk;
use crate::error::{JobError, Result};
use crate::export::stored;
use crate::folder::configuration::Configuration;
use crate::folder::history::History;
use crate::folder::output::FAILED;
use crate::io::{self, Format, Save};
use crate::job::campaign::Campaign;
use crate::job::failures::Failures;
use crate::job::measuring::Subject;
use crate::progress::timed;

impl Chain<'_> {
    /// The history of the configuration that a walk has reached. An error of input says that the
    /// chain had other links there before.
    pub fn arrive(&self, campaign: &Campaign, walk: &mut Walk) -> Result<History> {
        let name = self.generate.name_of(walk.number());
        let describe = || Configuration::of(&name, walk.gauge());
        let (links, _) = timed(&self.job.device, &format!("describing {name}"), describe)?;
        let made = walk.history(links);
        match campaign.history(&name) {
            None => Ok(made),
            Some(known) if known.configuration.fingerprint == made.configuration.fingerprint => {
                Ok(known)
            }
            Some(_) => Err(JobError::Input(format!(
                "repeating the updates has led to other links than those of {name}, which are not \
                 saved; with sea quarks, only the release, back end, solvers and range that made a \
                 chain can repeat it"
            ))),
        }
    }

    /// Saves the configuration that a walk has reached, records it, and measures it if need be.
    pub fn conclude(&self, campaign: &mut Campaign, walk: &Walk, history: &History) -> Result<()> {
        let links = &history.configuration;
        let (name, result) = (&links.name, campaign.earlier.kept(&links.name));
        if result.is_some_and(|result| result.fingerprint.as_ref() != Some(&links.fingerprint))
            && !campaign.earlier.generated.contains_key(name)
            && !saved::holds_rounded(self, name, walk.gauge())?
        {
            let path = stored::path(self.output(), name);
            return Err(JobError::Input(format!(
                "{} belongs to other links than the chain's; choose another run.output, or measure \
                 again with --set run.overwrite=true",
                path.display()
            )));
        }
        let is_finished = campaign.earlier.results.contains_key(name);
        let saved = saved::save(self, name, walk.gauge())?;
        if !campaign.earlier.generated.contains_key(name) {
            self.job.output.write_json(&History::path(self.output(), name), history)?;
            campaign.earlier.generated.insert(name.clone(), links.fingerprint.clone());
        }
        if is_finished {
            saved.inspect(|path| info!("wrote {}", path.display()));
            campaign.skip(name);
            return Ok(());
        }
        let subject = Subject { links, history: Some(history), file: None, saved };
        if !campaign.claim_and_measure(Some(walk.gauge()), subject)?
            && self.generate.save == Save::None
        {
            // The next attempt, or the user's own, should not cost the updates again.
            self.job.output.prepare(FAILED)?;
            io::write_gauge(
                &Failures::links_path(self.output(), name),
                Format::Ildg,
                walk.gauge(),
            )?;
        }
        Ok(())
    }
}
