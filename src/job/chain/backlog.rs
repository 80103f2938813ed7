//! Configurations that a chain has passed, and that lack a measurement: the deck has grown, a result
//! was lost or is to be overwritten, or the measurement failed.
//!
//! They are measured on their saved links, or on links that are made again (`repeat`). Everything is
//! collective.

use std::sync::Arc;

use tracing::warn;

use super::context::Chain;
use super::walk::Walk;
use super::{repeat, saved};
use crate::deck::Deck;
use crate::error::{JobError, Result};
use crate::folder::history::History;
use crate::folder::output::from_rank_0;
use crate::io::Save;
use crate::job::campaign::Campaign;
use crate::job::measuring::Subject;

const REGENERATE: &str = "--set run.regenerate=true";

/// The numbers before the chain's `front` that need work. The others are skipped.
pub fn find(chain: &Chain, campaign: &mut Campaign, front: usize) -> Vec<usize> {
    let generate = chain.generate;
    let state = campaign.earlier.checkpoint.as_ref();
    let begins_to_save = generate.save != Save::None
        && state.is_some_and(|state| state.save == Save::None.to_string() && state.number > 1);
    if begins_to_save && chain.has_sea() {
        warn!("generate.save was \"none\", so only the configurations from now on are saved");
    }
    let passed = 1..front.min(generate.configurations + 1);
    let unsaved: Vec<usize> = match begins_to_save && !chain.has_sea() {
        false => Vec::new(),
        true => from_rank_0(&**chain.job.comm, || {
            passed.clone().filter(|&n| !saved::path(chain, &generate.name_of(n)).exists()).collect()
        }),
    };
    let needs_work = |number: &usize| {
        let name = generate.name_of(*number);
        let is_done =
            campaign.earlier.results.contains_key(&name) && unsaved.binary_search(number).is_err();
        if is_done {
            campaign.skip(&name);
        }
        !is_done
    };
    passed.filter(needs_work).collect()
}

/// Works through these rising `numbers`.
pub fn work_off(chain: &Chain, campaign: &mut Campaign, numbers: &[usize]) -> Result<()> {
    let mut backlog = Backlog { chain, repeat: None, divergence: None };
    let outcome = numbers.iter().try_for_each(|&number| backlog.visit(campaign, number));
    match (&outcome, &mut backlog.repeat) {
        // A later job must not go on from links that are not the chain's.
        (Ok(()) | Err(JobError::Input(_) | JobError::Stopped(_)), _)
            if backlog.divergence.is_some() =>
        {
            repeat::forget(chain);
        }
        (Err(JobError::Stopped(_)), Some(walk)) => walk.checkpoint()?,
        (Ok(()), _) if !numbers.is_empty() => repeat::forget(chain),
        _ => {}
    }
    outcome
}

struct Backlog<'a> {
    chain: &'a Chain<'a>,
    /// The updates that are being repeated.
    repeat: Option<Walk<'a>>,
    /// Why repeating them again would be in vain.
    divergence: Option<String>,
}

impl<'a> Backlog<'a> {
    fn visit(&mut self, campaign: &mut Campaign, number: usize) -> Result<()> {
        let (chain, name) = (self.chain, &self.chain.generate.name_of(number));
        let history = campaign.history(name);
        let is_finished = campaign.earlier.results.contains_key(name);
        if !is_finished {
            let loaded = saved::load(chain, name, history.as_ref())
                .map_err(|error| with_remedy(error, chain));
            let Some(loaded) = campaign.failures.survive(name, loaded)? else { return Ok(()) };
            if let Some((gauge, links)) = loaded {
                self.repeat = None;
                let history = history.as_ref();
                let subject = Subject { links: &links, history, file: None, saved: None };
                return campaign.claim_and_measure(Some(&Arc::new(gauge)), subject).map(drop);
            }
            // The history alone makes a result without measurements.
            if let Some(history) = history.as_ref().filter(|_| !chain.job.deck.has_measurements()) {
                let links = &history.configuration;
                let subject = Subject { links, history: Some(history), file: None, saved: None };
                return campaign.claim_and_measure(None, subject).map(drop);
            }
        }
        let repeated = match self.repeat_to(campaign, number, history.as_ref()) {
            // Replacing the results that follow would leave a mixture that no job can mend.
            Err(JobError::Input(why))
                if self.divergence.is_some() && campaign.earlier.outdated.contains_key(name) =>
            {
                return Err(JobError::Input(format!("{why}; so the overwrite ends here")));
            }
            Err(refusal @ JobError::Input(_)) => {
                return campaign.failures.survive::<()>(name, Err(refusal)).map(drop);
            }
            repeated => repeated?,
        };
        chain.conclude(campaign, self.repeat.as_ref().expect("it has just arrived"), &repeated)
    }

    /// Repeats the updates up to a configuration, and returns its history. An error of input says why
    /// its links cannot be had.
    fn repeat_to(
        &mut self,
        campaign: &Campaign,
        number: usize,
        known: Option<&History>,
    ) -> Result<History> {
        let (chain, name) = (self.chain, self.chain.generate.name_of(number));
        // They have probably been archived, and the trajectories might take months.
        if chain.has_sea() && was_saved(chain, known) && !chain.job.deck.run.regenerate {
            return Err(JobError::Input(format!(
                "{} is missing; put it back, or have its trajectories repeated with {REGENERATE}",
                saved::path(chain, &name).display()
            )));
        }
        if let Some(why) = &self.divergence {
            return Err(JobError::Input(why.clone()));
        }
        if self.repeat.is_none() {
            self.repeat = Some(repeat::towards(chain, campaign, number)?);
            warn!("the links of {name} are not saved, so the updates before it are repeated");
        }
        let walk = self.repeat.as_mut().expect("it was just made");
        walk.advance()?;
        while walk.number() < number {
            walk.turn_to_next();
            walk.advance()?;
        }
        let arrival = chain.arrive(campaign, walk);
        if let Err(JobError::Input(why)) = &arrival {
            self.divergence = Some(why.clone());
        }
        arrival
    }
}

/// Whether the job that made the configuration with this history saved its links.
fn was_saved(chain: &Chain, history: Option<&History>) -> bool {
    let made_by = history.and_then(|known| Deck::stored(&[], &known.run.origin.deck));
    made_by.and_then(|deck| deck.generate).as_ref().unwrap_or(chain.generate).save != Save::None
}

fn with_remedy(error: JobError, chain: &Chain) -> JobError {
    let JobError::Input(why) = error else { return error };
    let how = if chain.has_sea() { format!(" and run with {REGENERATE}") } else { String::new() };
    JobError::Input(format!(
        "{why}; restore that file, or move it away{how} to have the links made again"
    ))
}
