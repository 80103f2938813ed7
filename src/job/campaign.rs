//! What a job does with each configuration, wherever that comes from: it is skipped, or measured,
//! written and exported.
//!
//! A result file is the only sign that a configuration is finished. Exports are made from it, so a
//! later job can complete them whenever this one dies. Everything here is collective.

use std::collections::HashMap;
use std::fs;
use std::sync::Arc;
use std::time::Duration;

use tracing::{debug, info, warn};

use super::check;
use super::context::Job;
use super::exporting::Exporting;
use super::failures::Failures;
use super::listing::Listing;
use super::measuring::{Claim, Measuring, Offer, Subject};
use crate::comm::on_rank_0;
use crate::error::{JobError, Result};
use crate::export::stored::{self, FORMAT, LatestNumbering, NUMBERING, UNFINISHED, Unfinished};
use crate::export::{Layouts, Series, series_folders};
use crate::folder::draft::remove_spent_journals;
use crate::folder::earlier::{Copies, Earlier};
use crate::folder::history::{self, History};
use crate::folder::output::{
    FAILED, HISTORY, RESULTS, from_rank_0, remove_files, remove_unfinished,
};
use crate::folder::sharing::{Intent, Presence, Turn};
use crate::gauge::Gauge;
use crate::progress::{print, timed};

/// How fast results are taken to be read back, for the export that follows a stop.
const BYTES_PER_SECOND: f64 = 1e8;

pub struct Campaign<'a> {
    pub job: &'a Job<'a>,
    pub earlier: Earlier,
    pub failures: Failures<'a>,
    /// The number of each configuration of `gauge.files` that has one.
    pub numbers: HashMap<String, u64>,
    /// The files that are copies of measured ones, as far as that is known.
    pub copies: Copies,
    files: &'a Listing,
    size: [usize; 4],
    measuring: Measuring<'a>,
    /// On rank 0, until [`Campaign::begin`] has made the exports of it.
    series: Option<Series>,
    exporting: Option<Exporting<'a>>,
    /// On rank 0 of a job that shares its folder.
    presence: Option<Presence>,
    /// Whether another job is known to have worked in the folder beside this one.
    has_met_others: bool,
    /// The results that were not there before.
    added: usize,
    skipped: usize,
    /// The configurations that other jobs hold.
    pub left_to_others: usize,
}

impl<'a> Campaign<'a> {
    /// Finds where earlier jobs left the work, or refuses to mix this deck's with theirs.
    pub fn open(job: &'a Job<'a>, files: &'a Listing, size: [usize; 4]) -> Result<Self> {
        let mut campaign = Self {
            job,
            earlier: Earlier::default(),
            failures: Failures::open(job),
            numbers: HashMap::new(),
            copies: Copies::new(),
            files,
            size,
            measuring: Measuring::new(job),
            series: None,
            exporting: None,
            presence: None,
            has_met_others: false,
            added: 0,
            skipped: 0,
            left_to_others: 0,
        };
        if job.output.is_shared {
            let (turn, _) = campaign.take_turn()?;
            campaign.announce(turn.as_ref())?;
        }
        campaign.review()?;
        if campaign.earlier.unfinished.stuck && job.deck.run.wall_time.is_some() {
            warn!(
                "the last job finished nothing within its run.wall_time, so this one may take \
                 longer, until it has finished something; raise run.wall_time, or use more ranks"
            );
            job.stop.insist();
        }
        Ok(campaign)
    }

    /// Tells the jobs that are measuring in the folder what is known of this one, unless it contradicts
    /// one of them. Rank 0 has the `turn`.
    fn announce(&mut self, turn: Option<&Turn>) -> Result<()> {
        let (deck, output) = (self.job.deck, self.job.deck.run.output.display());
        let earlier = self.presence.take();
        let announce = || {
            let turn = turn.expect("rank 0 has the turn");
            let files = self.earlier.names.iter().zip(self.files.iter());
            let stamps = files.map(|(name, file)| (name.clone(), file.stamp().into())).collect();
            let intent = Intent { deck: deck.as_run(), lattice: self.size, stamps };
            turn.others.iter().try_for_each(|other| intent.suits(deck, other)).map_err(|why| {
                format!(
                    "another job is running in {output}, and {why}; let it end, or choose another \
                     run.output"
                )
            })?;
            turn.announce(&intent, earlier)
                .map_err(|error| format!("cannot write in {output}: {error}"))
        };
        self.presence = on_rank_0(&**self.job.comm, announce).map_err(JobError::Input)?;
        Ok(())
    }

    /// Compares the deck with the folder as that is now.
    pub fn review(&mut self) -> Result<()> {
        let (deck, comm) = (self.job.deck, &**self.job.comm);
        let (earlier, numbers) = check::review(deck, self.files, &self.copies, self.size, comm)?;
        let (by_name, series) = numbers.map(|numbers| (numbers.by_name, numbers.series)).unzip();
        self.numbers = from_rank_0(comm, || by_name).unwrap_or_default();
        self.series = series;
        self.measuring.overwrite.clone_from(&earlier.overwrite);
        let count =
            deck.generate.as_ref().map_or(earlier.names.len(), |chain| chain.configurations);
        self.failures.expect(count, !earlier.results.is_empty());
        self.earlier = earlier;
        Ok(())
    }

    /// Rank 0's turn among the jobs of the folder, and whether this is the only one.
    fn take_turn(&mut self) -> Result<(Option<Turn>, bool)> {
        let (output, comm) = (&self.job.deck.run.output, &**self.job.comm);
        let failed = |error| format!("cannot write in {}: {error}", output.display());
        let take = || Turn::take(output, self.presence.as_ref()).map_err(failed);
        let turn = on_rank_0(comm, take).map_err(JobError::Failed)?;
        let is_alone =
            from_rank_0(comm, || turn.as_ref().is_some_and(|turn| turn.others.is_empty()));
        self.has_met_others |= !is_alone;
        Ok((turn, is_alone))
    }

    /// Whether other jobs are alive, and each will leave what it holds as this one would.
    pub fn others_measure_alike(&mut self) -> Result<bool> {
        let (turn, is_alone) = self.take_turn()?;
        let deck = self.job.deck;
        let are_alike = || turn.iter().flat_map(|turn| &turn.others).all(|o| o.measures_as(deck));
        Ok(!is_alone && from_rank_0(&**self.job.comm, are_alike))
    }

    /// Puts the folder in order for this job's work. Whatever refuses the job comes before this, and
    /// so changes nothing.
    pub fn begin(&mut self) -> Result<()> {
        let (turn, is_alone) = self.take_turn()?;
        if self.job.output.is_shared {
            self.announce(turn.as_ref())?;
        }
        let (job, earlier) = (self.job, &self.earlier);
        let (output, comm) = (&job.deck.run.output, &**job.comm);
        job.output.prepare(RESULTS)?;
        on_rank_0(comm, || {
            earlier.superseded.iter().try_for_each(|name| history::set_aside(output, name))?;
            earlier.without_history.iter().try_for_each(|name| History::restore(output, name))
        })?;
        earlier.warnings().iter().for_each(|warning| warn!("{warning}"));
        if let Some(name) = earlier.overwrite.clone() {
            if earlier.unfinished.overwrite.is_some() {
                info!("continuing the overwrite that an earlier job began");
            }
            self.tell_next_job(|note| note.overwrite = Some(name))?;
        }
        if let Some(pattern) = job.deck.numbering() {
            let latest = LatestNumbering { format: FORMAT, pattern: pattern.to_string() };
            job.output.write_json(&job.output.path(NUMBERING), &latest)?;
        }
        let exporting = Exporting::open(job, &self.earlier, self.series.take(), is_alone)?;
        exporting.reserve_for_reading(2 * self.earlier.reading);
        let exporting = self.exporting.insert(exporting);
        if is_alone {
            remove_waste(job);
            exporting.catch_up(&self.earlier)?;
        }
        Ok(())
    }

    /// Leaves the folder in order, however the work has ended.
    pub fn end(mut self, outcome: Result<()>) -> Result<()> {
        match outcome {
            Ok(()) => {
                self.close(true)?;
                let verdict = self.failures.verdict();
                if verdict.is_err() && self.earlier.overwrite.is_some() {
                    self.tell_next_job(|note| note.stuck = false)?;
                } else if self.job.comm.rank() == 0 {
                    remove_files(&self.job.deck.run.output, |name| name == UNFINISHED);
                }
                verdict
            }
            Err(JobError::Stopped(reason)) => {
                let stuck = self.job.stop.is_stuck();
                self.tell_next_job(|note| note.stuck = stuck)?;
                self.close(false)?;
                Err(JobError::Stopped(reason + &self.failures.list()))
            }
            // No rank may wait for another now.
            Err(failure) => {
                self.exporting.iter().filter(|_| !self.has_met_others).for_each(Exporting::salvage);
                Err(failure)
            }
        }
    }

    /// The history of a configuration, if a chain of this folder has made it.
    pub fn history(&self, name: &str) -> Option<History> {
        self.earlier.generated.get(name)?;
        from_rank_0(&**self.job.comm, || History::read(&self.job.deck.run.output, name))
    }

    /// Passes over a finished configuration.
    pub fn skip(&mut self, name: &str) {
        debug!("{name} is finished");
        self.skipped += 1;
        self.failures.clear(name);
    }

    /// Asks for the configuration called `name`, whose gauge file has this `stamp`.
    pub fn claim(&mut self, name: &str, stamp: Option<&str>) -> Result<Offer> {
        let extends = !self.job.deck.run.overwrite || self.earlier.incomplete.contains_key(name);
        let offer = self.measuring.claim(name, stamp, extends)?;
        self.has_met_others |= !matches!(offer, Offer::Free(_));
        Ok(offer)
    }

    /// As [`Campaign::measure`], in a job that has its folder to itself.
    pub fn claim_and_measure(
        &mut self,
        gauge: Option<&Arc<Gauge>>,
        subject: Subject,
    ) -> Result<bool> {
        let name = &subject.links.name;
        match self.claim(name, None)? {
            Offer::Free(claim) => self.measure(*claim, gauge, subject),
            _ => Err(JobError::Input(format!("another job is measuring {name}; let it end"))),
        }
    }

    /// Measures what a configuration lacks, and writes its result and its exports. `gauge` may be
    /// absent if the deck measures nothing. Returns false if the measurement has failed.
    pub fn measure(
        &mut self,
        mut claim: Claim,
        gauge: Option<&Arc<Gauge>>,
        subject: Subject,
    ) -> Result<bool> {
        let (job, name) = (self.job, &subject.links.name);
        let outcome = self.measuring.run(&mut claim, gauge, &subject);
        if let Some(gpu) = job.device.cuda() {
            gpu.forget_idle_graphs();
        }
        let Some(measured) = self.failures.survive(name, outcome)? else { return Ok(false) };
        let exporting = self.exporting.as_mut().expect("the campaign has begun");
        timed(&job.device, "writing the result", || {
            if claim.extends {
                exporting.withdraw(name)?;
            }
            let bytes = self.measuring.write(&claim, &subject, &measured)?;
            exporting.reserve_for_reading(Duration::from_secs_f64(bytes as f64 / BYTES_PER_SECOND));
            exporting.add(name)
        })?;
        self.added += usize::from(!self.earlier.current.contains(name));
        claim.finish();
        self.failures.mend(name);
        job.stop.note_progress();

        let mut lines = vec![format!("{name}: plaquette {:.10}", subject.links.plaquette)];
        lines.extend(subject.history.and_then(|history| history.chain.summary()));
        lines.extend(measured.summary);
        let written = subject.saved.into_iter().chain([stored::path(&job.deck.run.output, name)]);
        lines.extend(written.map(|path| format!("wrote {}", path.display())));
        print(&**job.comm, &(lines.join("\n  ") + "\n")).map(|()| true)
    }

    /// Leaves the folder. The last job to do so completes the exports, as far as it `has_time`.
    fn close(&mut self, has_time: bool) -> Result<()> {
        let mut lines = Vec::new();
        if self.skipped > 0 {
            lines.push(format!(
                "skipped {} finished configuration(s); run.overwrite = true measures them again",
                self.skipped
            ));
        }
        if self.left_to_others > 0 {
            lines.push(format!("left {} configuration(s) to other jobs", self.left_to_others));
        }
        let (_turn, is_alone) = self.take_turn()?;
        self.presence = None;
        if is_alone && self.exporting.is_some() {
            if self.job.output.is_shared && self.exports_have_others(has_time) {
                self.review()?;
                let exporting = Exporting::open(self.job, &self.earlier, self.series.take(), true)?;
                let exporting = self.exporting.insert(exporting);
                if has_time {
                    exporting.catch_up(&self.earlier)?;
                }
            }
            lines.extend(self.exporting.as_mut().expect("it has begun").finish()?);
            remove_waste(self.job);
        }
        print(&**self.job.comm, &lines.into_iter().map(|line| line + "\n").collect::<String>())
    }

    /// Whether there are exports, and results of other jobs that they may not mirror. Unless the job
    /// `has_time`, only those of the flow count.
    fn exports_have_others(&self, has_time: bool) -> bool {
        let deck = self.job.deck;
        let known = self.earlier.current.len() + self.added;
        let has_met_others = self.has_met_others;
        from_rank_0(&**self.job.comm, || {
            let counts = |layouts: Layouts| layouts.openqcd || (has_time && layouts.hdf5);
            let has_exports =
                counts(check::layouts(deck)) || counts(Layouts::found_in(&deck.run.output));
            let has_more = || stored::names(&deck.run.output).is_ok_and(|all| all.len() != known);
            has_exports && (has_met_others || has_more())
        })
    }

    pub fn tell_next_job(&mut self, change: impl FnOnce(&mut Unfinished)) -> Result<()> {
        let note = &mut self.earlier.unfinished;
        let before = note.clone();
        change(note);
        if *note != before {
            note.format = FORMAT;
            self.job.output.write_json(&self.job.output.path(UNFINISHED), note)?;
        }
        Ok(())
    }
}

/// Removes what killed jobs have left, for a job that is alone in its folder. Not collective.
fn remove_waste(job: &Job) {
    let output = &job.deck.run.output;
    if job.comm.rank() == 0 {
        let folders = ["", RESULTS, HISTORY, FAILED].map(|name| output.join(name));
        folders.into_iter().chain(series_folders(output)).for_each(|f| remove_unfinished(&f));
        remove_spent_journals(output);
        // It goes only if it is empty.
        let _ = fs::remove_dir(output.join(FAILED));
    }
}
