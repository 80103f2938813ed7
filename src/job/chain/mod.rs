//! The Markov chain of `[generate]`.
//!
//! An update's number selects its random numbers, so a chain does not depend on where it is cut. It
//! only ever grows at its *front*, which is its checkpoint. Configurations behind the front that lack
//! a measurement are measured on their saved links (`backlog`). Everything here is collective.

mod arrival;
mod backlog;
mod checkpoint;
mod context;
mod front;
mod key;
mod repeat;
mod saved;
mod walk;

use self::context::Chain;
use super::campaign::Campaign;
use super::context::Job;
use super::origin;
use crate::deck::Generate;
use crate::error::{JobError, Result};
use crate::folder::history::Origin;
use crate::folder::output::{CONFIGURATIONS, HISTORY};
use crate::folder::review::another_chain;
use crate::folder::state;
use crate::io::{GaugeFile, Save};
use crate::lattice::Lattice;

/// Generates and measures what is not finished of a chain.
pub fn run(
    campaign: &mut Campaign,
    generate: &Generate,
    start: Option<&GaugeFile>,
    lattice: &Lattice,
) -> Result<()> {
    let (job, begun) = (campaign.job, campaign.earlier.origin.as_ref());
    let first = start.map(|file| origin::read(job, file, lattice)).transpose()?;
    let (start_links, start_fingerprint) = first.map(|(g, links)| (g, links.fingerprint)).unzip();
    let origin = identify(job, generate, begun, start.zip(start_fingerprint), lattice)?;
    let chain = &Chain { job, generate, lattice, origin, start };

    let front = chain.find_front(campaign, start_links)?;
    campaign.begin()?;
    job.output.prepare(HISTORY)?;
    if generate.save != Save::None {
        job.output.prepare(CONFIGURATIONS)?;
    }
    let (failed, backlog): (Vec<_>, Vec<_>) = backlog::find(chain, campaign, front.number)
        .into_iter()
        .partition(|&number| campaign.failures.has_failed_before(&generate.name_of(number)));

    // The links of the front would take room meanwhile, and can be read again.
    let has_work = front.number <= generate.configurations;
    let front = backlog.is_empty().then_some(front);
    backlog::work_off(chain, campaign, &backlog)?;
    if has_work {
        let front = front.map_or_else(|| chain.find_front(campaign, None), Ok)?;
        chain.grow(campaign, front)?;
    }
    backlog::work_off(chain, campaign, &failed)
}

/// The origin of a new chain, or of one that has `begun` from the same `start`.
fn identify(
    job: &Job,
    generate: &Generate,
    begun: Option<&Origin>,
    start: Option<(&GaugeFile, String)>,
    lattice: &Lattice,
) -> Result<Origin> {
    let deck = job.deck.as_run();
    let Some(begun) = begun else {
        let start_fingerprint = start.map(|(_, fingerprint)| fingerprint);
        let key = key::of(job.deck, lattice.geometry().size(), start_fingerprint.as_deref());
        return Ok(Origin { deck, key: Some(key), start_fingerprint, overwrite: None });
    };
    if let Some((file, fingerprint)) = start
        && begun.start_fingerprint != Some(fingerprint)
    {
        let how = format!(
            "belongs to a chain from other links than those of gauge.file, {}",
            file.path().display()
        );
        let folder = state::folder(&job.deck.run.output, generate);
        return Err(JobError::Input(another_chain(&folder, &how, true)));
    }
    Ok(Origin { deck, ..begun.clone() })
}
