//! Running the tasks that one configuration lacks, and writing its result. Everything here is
//! collective.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tracing::info;

use super::context::Job;
use super::machine::RunRecord;
use crate::comm::on_rank_0;
use crate::deck::{Deck, NeededFactor};
use crate::error::{JobError, Result};
use crate::export::names::FOLDER_MARK;
use crate::export::stored::{self, Chain, FORMAT};
use crate::folder::configuration::Configuration;
use crate::folder::draft::{Author, Base, Draft};
use crate::folder::history::History;
use crate::folder::output::{from_rank_0, write_json};
use crate::folder::physics::Physics;
use crate::gauge::Gauge;
use crate::io::GaugeFile;
use crate::tasks::{Context, Graph, RowId, Section};

/// The lists that every result has.
const ALWAYS: [&str; 2] = ["solves", "mesons"];

/// A result file.
#[derive(Serialize)]
struct ResultFile<'a, S> {
    format: u32,
    run: Run<'a>,
    configuration: &'a Configuration,
    #[serde(flatten)]
    sections: S,
    #[serde(skip_serializing_if = "Option::is_none")]
    chain: Option<&'a Chain>,
}

#[derive(Serialize)]
struct Run<'a> {
    #[serde(flatten)]
    record: RunRecord,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    earlier_decks: Vec<&'a str>,
    random_key: &'a str,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    wrong_slices: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    overwrite: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    file_stamp: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    start_fingerprint: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    chain_deck: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    hmc: Option<&'a Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    needed_weights: Option<Vec<NeededFactor>>,
}

/// A configuration, as its result describes it.
pub struct Subject<'a> {
    pub links: &'a Configuration,
    /// If a chain of this folder made it.
    pub history: Option<&'a History>,
    /// The file of `gauge.files` that holds it.
    pub file: Option<&'a GaugeFile>,
    /// The file that it has just been saved to.
    pub saved: Option<PathBuf>,
}

/// This job's hold on a configuration.
pub struct Claim {
    /// On rank 0.
    draft: Option<Draft>,
    /// Whether a result is there already.
    pub extends: bool,
}

/// What comes of asking for a configuration.
pub enum Offer {
    Free(Box<Claim>),
    HeldByAnother,
    /// By another job, since this one began.
    Finished,
}

/// The rows that a configuration has gained.
pub struct Measured {
    random_key: String,
    /// For standard output.
    pub summary: Vec<String>,
}

/// The measurements of a job's deck.
pub struct Measuring<'a> {
    job: &'a Job<'a>,
    graph: Graph<'a>,
    /// On rank 0, the rows of a result of this deck alone.
    rows: Vec<RowId>,
    /// Names this job's overwrite.
    pub overwrite: Option<String>,
    /// The time of the quickest configuration that had only one task.
    quickest: Option<Duration>,
}

/// What earlier jobs have done on a configuration.
#[derive(Serialize, Deserialize)]
struct Standing {
    /// For each goal of the graph.
    done: Vec<bool>,
    random_key: String,
}

impl<'a> Measuring<'a> {
    pub fn new(job: &'a Job<'a>) -> Self {
        let graph = job.deck.graph();
        let rows = if job.comm.rank() == 0 { graph.rows() } else { Vec::new() };
        Self { job, graph, rows, overwrite: None, quickest: None }
    }

    /// Asks for the configuration called `name`, whose file has this `stamp`. Its result is added to
    /// if the job `extends` it, and else replaced.
    pub fn claim(&self, name: &str, stamp: Option<&str>, extends: bool) -> Result<Offer> {
        let (output, comm) = (&self.job.deck.run.output, &**self.job.comm);
        let claim = || Draft::claim(output, name, extends, &Section::all_of(&self.rows));
        let failed = |error| format!("cannot take up {name} in {}: {error}", output.display());
        let draft =
            on_rank_0(comm, || claim().map_err(failed)).map_err(JobError::Failed)?.flatten();
        let found = from_rank_0(comm, || {
            let draft = draft.as_ref()?;
            let is_of_this_file =
                |base: &Base| stamp.is_some() && base.run.file_stamp.as_deref() == stamp;
            let is_finished = draft.base.as_ref().is_some_and(is_of_this_file)
                && !self.graph.done(&draft.rows).contains(&false);
            Some((is_finished, draft.base.is_some()))
        });
        Ok(match found {
            None => Offer::HeldByAnother,
            Some((true, _)) => Offer::Finished,
            Some((false, extends)) => Offer::Free(Box::new(Claim { draft, extends })),
        })
    }

    /// Runs the tasks that are not done. `gauge` may be absent if the deck has none.
    pub fn run(
        &mut self,
        claim: &mut Claim,
        gauge: Option<&Arc<Gauge>>,
        subject: &Subject,
    ) -> Result<Measured> {
        let (job, name) = (self.job, &subject.links.name);
        let start = Instant::now();
        let resume = || self.resume(claim.draft.as_mut().expect("rank 0 has the draft"), subject);
        let Standing { done, random_key } =
            from_rank_0(&**job.comm, resume).map_err(JobError::Input)?;
        let schedule = self.graph.schedule(&done);
        let Some(links) = gauge.filter(|_| schedule.goals() > 0) else {
            return Ok(Measured { random_key, summary: Vec::new() });
        };
        if schedule.goals() < done.len() {
            info!("{name} lacks {} of its {} measurement(s)", schedule.goals(), done.len());
        }
        // Of several tasks, those that end in time are kept.
        let is_all_or_nothing = done.len() == 1;
        if is_all_or_nothing {
            job.stop.poll_before(self.quickest.unwrap_or_default())?;
        }
        let context = Context {
            links,
            name,
            folder: &|name| job.output.prepare(name).map(|()| job.output.path(name)),
            seed: job.deck.run.seed,
            stream: &random_key,
            multigrid_shortage: job.multigrid_shortage.as_deref(),
            poll: &|| job.stop.poll(),
        };
        let summary = schedule.run(context, &mut |rows| {
            let add = || {
                let draft = claim.draft.as_mut().expect("rank 0 has the draft");
                let outcome = draft.add(rows);
                outcome.map_err(|error| format!("cannot write {}: {error}", draft.path().display()))
            };
            on_rank_0(&**job.comm, add).map_err(JobError::Failed)?;
            job.stop.note_progress();
            Ok(())
        })?;
        if is_all_or_nothing {
            self.quickest = Some(start.elapsed().min(self.quickest.unwrap_or(Duration::MAX)));
        }
        Ok(Measured { random_key, summary })
    }

    /// Takes up the rows of earlier jobs. Not collective.
    fn resume(&self, draft: &mut Draft, subject: &Subject) -> Result<Standing, String> {
        let (deck, links) = (self.job.deck, subject.links);
        if draft
            .base
            .as_ref()
            .is_some_and(|base| base.fingerprint.as_ref() != Some(&links.fingerprint))
        {
            return Err(format!(
                "{} belongs to other links; choose another run.output, or measure again with --set \
                 run.overwrite=true",
                stored::path(&deck.run.output, &links.name).display()
            ));
        }
        let random_key = random_key(deck, subject, draft.base.as_ref());
        let author =
            Author::new(deck.as_run(), &links.fingerprint, &random_key, self.overwrite.clone());
        let agree = |earlier: &str| Physics::agree(deck, earlier, links.lattice);
        let resumed = draft.resume(author, &self.rows, agree);
        resumed.map_err(|error| format!("cannot read {}: {error}", draft.path().display()))?;
        Ok(Standing { done: self.graph.done(&draft.rows), random_key })
    }

    /// Writes the result. Returns its length on rank 0.
    pub fn write(&self, claim: &Claim, subject: &Subject, measured: &Measured) -> Result<usize> {
        let job = self.job;
        let record = job.record();
        let write = || {
            let draft = claim.draft.as_ref().expect("rank 0 has the draft");
            let file = ResultFile {
                format: FORMAT,
                run: self.describe_run(record, draft, subject, &measured.random_key),
                configuration: subject.links,
                sections: draft.rows.sections(&self.rows, &ALWAYS),
                chain: subject.history.map(|history| &history.chain),
            };
            write_json(&stored::path(&job.deck.run.output, &subject.links.name), &file)
        };
        Ok(on_rank_0(&**job.comm, write)?.unwrap_or(0))
    }

    /// The `run` of a result. Not collective.
    fn describe_run<'r>(
        &'r self,
        record: RunRecord,
        draft: &'r Draft,
        subject: &Subject<'r>,
        random_key: &'r str,
    ) -> Run<'r> {
        let deck = self.job.deck;
        let base = draft.base.as_ref().map(|base| &base.run);
        // They define the rows that this deck does not ask for.
        let decks = base.filter(|_| draft.rows.has_more_than(&self.rows)).map(stored::Run::decks);
        let earlier_decks =
            decks.into_iter().flatten().filter(|&text| text != record.deck).collect();
        let origin = subject.history.map(|history| &history.run.origin);
        let beside =
            |file: &GaugeFile| History::factors_of(file.path(), subject.links, &deck.kinds());
        let needed = subject.file.filter(|_| origin.is_none()).and_then(beside);
        Run {
            record,
            earlier_decks,
            random_key,
            wrong_slices: draft.base.as_ref().is_some_and(|base| base.has_wrong_slices),
            overwrite: self.overwrite.as_deref().or(base.and_then(|run| run.overwrite.as_deref())),
            file_stamp: subject.file.map(GaugeFile::stamp),
            needed_weights: needed.or(base.and_then(|run| run.needed_weights.clone())),
            start_fingerprint: origin.and_then(|origin| origin.start_fingerprint.as_deref()),
            key: origin.and_then(|origin| origin.key.as_deref()),
            chain_deck: origin.filter(|_| deck.generate.is_none()).map(|origin| &*origin.deck),
            hmc: subject.history.and_then(|history| history.run.hmc.as_ref()),
        }
    }
}

impl Claim {
    /// Lets go of a configuration whose result is written.
    pub fn finish(self) {
        self.draft.into_iter().for_each(Draft::finish);
    }
}

/// What selects the random numbers of a configuration's sources, so that other links of its name get
/// others. Rows that are added to a result get those of its `base`.
fn random_key(deck: &Deck, subject: &Subject, base: Option<&Base>) -> String {
    if let Some(key) = base.and_then(|base| base.run.random_key.clone()) {
        return key;
    }
    let is_random = |base: &Base| {
        let earlier = Deck::stored(&deck.kinds(), &base.run.deck);
        earlier.is_some_and(|deck| {
            deck.usage.sources.iter().any(|name| deck.sources[name].is_random())
        })
    };
    // Results and chains that store no key have drawn from the name alone.
    let by_name = match subject.history {
        Some(history) => history.run.origin.key.is_none(),
        None => base.is_some_and(is_random),
    };
    let Configuration { name, fingerprint, .. } = subject.links;
    match by_name {
        true => name.clone(),
        false => format!("{}/{fingerprint}", name.rsplit(FOLDER_MARK).next().unwrap_or_default()),
    }
}
