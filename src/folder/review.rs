//! Whether a deck may go on from what its output folder holds. It is the work of rank 0.
//!
//! Each file holds the deck that made it, so there is no index to get out of step. Three rules hold:
//!
//! - A chain's name belongs to that chain, whatever the options.
//! - No result may stay beside this deck's, or be added to, if it defines something otherwise.
//! - Only `run.overwrite` replaces a result. Then only what the same overwrite has made counts as
//!   finished, so that it too can be stopped and continued.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Instant, SystemTime};

use super::earlier::{Copies, Earlier, Record};
use super::history::{History, Origin};
use super::output::HISTORY;
use super::physics::Physics;
use super::replicas::{self, Stamped};
use super::state::{self, State};
use crate::deck::{Deck, Generate, Links};
use crate::export::stored::{self, LatestNumbering, Stored, UNFINISHED, Unfinished, Unreadable};
use crate::tasks::Section;

/// Compares a deck with its output folder, which need not exist. It writes nothing. `files` are the
/// deck's sound gauge files and then its bad ones.
pub fn review(
    deck: &Deck,
    files: &[Stamped],
    copies: &Copies,
    size: [usize; 4],
) -> Result<Earlier, String> {
    Review::new(deck, size).run(files, copies)
}

/// The refusal of a deck whose chain has the name of another, which `path` belongs to.
pub fn another_chain(path: &Path, how: &str, shares_the_ensemble: bool) -> String {
    let remedy = if shares_the_ensemble {
        "another generate.name; a chain of that name may have the last configuration as its gauge.file"
    } else {
        "another run.output"
    };
    format!(
        "{} {how}; nothing replaces a chain, so undo that change, or choose {remedy}",
        path.display()
    )
}

/// What a sound result says of itself.
struct Summary {
    name: String,
    /// Of its decks, the last first. `None` if this version cannot read one of them.
    physics: Option<Vec<Rc<Physics>>>,
    /// Whether a solve left slices unresolved that it would resolve today.
    is_unresolved: bool,
    record: Record,
    overwrite: Option<String>,
}

struct Review<'a> {
    deck: &'a Deck,
    output: &'a Path,
    physics: Physics,
    /// Of the stored decks, of which a folder has few.
    parsed: HashMap<(String, [usize; 4]), Option<Rc<Physics>>>,
    /// By the address of the physics, and whether the results are to be added to.
    verdicts: HashMap<(*const Physics, bool), Result<(), String>>,
    earlier: Earlier,
}

impl<'a> Review<'a> {
    fn new(deck: &'a Deck, size: [usize; 4]) -> Self {
        let (output, physics) = (&deck.run.output, Physics::of(deck, size));
        Self {
            deck,
            output,
            physics,
            parsed: HashMap::new(),
            verdicts: HashMap::new(),
            earlier: Earlier::default(),
        }
    }

    fn run(mut self, files: &[Stamped], copies: &Copies) -> Result<Earlier, String> {
        let unfinished = stored::read(&self.output.join(UNFINISHED)).ok().flatten();
        self.earlier.unfinished = unfinished.unwrap_or_default();
        self.earlier.latest_numbering = LatestNumbering::of(self.output).map(|p| p.to_string());
        if self.deck.run.overwrite {
            let begun = self.earlier.unfinished.overwrite.clone();
            self.earlier.overwrite = Some(begun.unwrap_or_else(new_name));
        }
        let start = Instant::now();
        let names = self.list(stored::RESULTS)?;
        let (mut summaries, mut damaged) = (Vec::new(), Vec::new());
        let mut generated = BTreeSet::from_iter(self.list(HISTORY)?);
        for name in names {
            match Stored::load(&stored::path(self.output, &name)) {
                Ok(Some(result)) => {
                    generated.extend(result.chain.as_ref().map(|_| name.clone()));
                    summaries.push(self.summarise(name, result));
                }
                Ok(None) => {}
                Err(fault) => damaged.push((name, fault)),
            }
        }
        self.earlier.reading = start.elapsed();

        if let Some(chain) = &self.deck.generate {
            self.read_checkpoint(chain)?;
        }
        generated.iter().try_for_each(|name| self.read_history(name))?;
        summaries.retain(|summary| !self.earlier.superseded.contains(&summary.name));
        self.earlier.names = self.names(files, copies, &summaries);
        self.sort_results(&summaries, damaged)?;
        Ok(self.earlier)
    }

    fn list(&self, folder: &str) -> Result<Vec<String>, String> {
        let folder = self.output.join(folder);
        stored::names_in(&folder).or_else(|error| match error.kind() {
            ErrorKind::NotFound | ErrorKind::NotADirectory => Ok(Vec::new()),
            _ => Err(format!("cannot list {}: {error}", folder.display())),
        })
    }

    fn summarise(&mut self, name: String, result: Stored) -> Summary {
        let is_unresolved = result.has_wrong_slices();
        let Stored { run, configuration, .. } = result;
        Summary {
            name,
            physics: run
                .decks()
                .map(|deck| self.parse(deck.into(), configuration.lattice))
                .collect(),
            is_unresolved,
            record: Record { fingerprint: configuration.fingerprint, file_stamp: run.file_stamp },
            overwrite: run.overwrite,
        }
    }

    fn parse(&mut self, deck: String, size: [usize; 4]) -> Option<Rc<Physics>> {
        let parse = |(text, size): &(String, _)| {
            Deck::stored(&self.deck.kinds(), text).map(|deck| Rc::new(Physics::of(&deck, *size)))
        };
        self.parsed.entry((deck, size)).or_insert_with_key(parse).clone()
    }

    /// Refuses the deck unless it makes the chain of this `origin`, which the file at `path` holds.
    fn check_chain(
        &mut self,
        path: &Path,
        origin: &Origin,
        size: [usize; 4],
    ) -> Result<(), String> {
        let earlier = self.parse(origin.deck.clone(), size).ok_or_else(|| unknown_deck(path))?;
        self.physics.is_the_chain_of(&earlier).map_err(|how| {
            another_chain(path, &how, self.physics.shares_the_ensemble_of(&earlier).is_ok())
        })
    }

    fn read_checkpoint(&mut self, chain: &Generate) -> Result<(), String> {
        let path = state::state_path(self.output, chain);
        let state = stored::load::<State>(&path).map_err(|fault| match fault {
            Unreadable::Damaged(_) => {
                state::unusable(&path, &format!("{} {fault}", path.display()))
            }
            _ => format!("{} {fault}", path.display()),
        })?;
        let Some(state) = state else { return Ok(()) };
        self.check_chain(&path, &state.run, state.lattice)?;
        if !state.fits(chain) {
            let why = format!("{} is damaged: its updates do not add up", path.display());
            return Err(state::unusable(&path, &why));
        }
        self.earlier.origin = Some(state.run.clone());
        self.earlier.checkpoint = Some(state);
        Ok(())
    }

    /// Notes a configuration that some chain has made, and refuses a deck that contradicts it.
    fn read_history(&mut self, name: &str) -> Result<(), String> {
        let Some(History { run, configuration, .. }) = History::read(self.output, name) else {
            return Ok(());
        };
        let (origin, size) = (run.origin, configuration.lattice);
        let has_own_file = History::has_own_file(self.output, name);
        let path =
            if has_own_file { History::path(self.output, name) } else { self.result_path(name) };
        if self.number_in_chain(name).is_some() {
            let verdict = self.check_chain(&path, &origin, size);
            let ours = self.earlier.origin.get_or_insert_with(|| origin.clone());
            // A checkpoint names an overwrite only if that began the chain anew.
            let is_older = ours.overwrite.is_some() && ours.overwrite != origin.overwrite;
            let is_other = verdict.is_err() || ours.start_fingerprint != origin.start_fingerprint;
            if is_older && is_other && self.earlier.checkpoint.is_some() {
                self.earlier.superseded.push(name.into());
                return Ok(());
            }
            verdict?;
        } else if let Some(earlier) = self.parse(origin.deck, size) {
            self.physics.shares_the_ensemble_of(&earlier).map_err(|how| {
                format!(
                    "{} {how}; a folder holds one ensemble, so choose another run.output",
                    path.display()
                )
            })?;
        }
        self.earlier.generated.insert(name.into(), configuration.fingerprint);
        self.earlier.without_history.extend((!has_own_file).then(|| name.into()));
        Ok(())
    }

    fn names(&self, files: &[Stamped], copies: &Copies, summaries: &[Summary]) -> Vec<String> {
        match self.deck.links() {
            _ if self.deck.generate.is_some() => Vec::new(),
            Some(Links::Start(start)) => vec![start.to_string()],
            _ => {
                let stored = summaries.iter().map(|s| (&*s.name, s.record.file_stamp.as_deref()));
                let copies = copies.iter().map(|(name, stamp)| (&**name, Some(&**stamp)));
                replicas::names(files, &stored.chain(copies).collect())
            }
        }
    }

    /// Finds the results that are finished, incomplete, outdated or damaged, and refuses those in the way.
    fn sort_results(
        &mut self,
        summaries: &[Summary],
        damaged: Vec<(String, Unreadable)>,
    ) -> Result<(), String> {
        let listed: HashSet<_> = self.earlier.names.iter().cloned().collect();
        let deck = self.deck;
        let is_wanted = |name: &str| match &deck.generate {
            Some(chain) => chain.number_of(name).is_some_and(|n| n <= chain.configurations),
            None => listed.contains(name),
        };
        // These come first, so that no message advises an overwrite that would then be refused.
        let (wanted, others): (Vec<_>, Vec<_>) = summaries.iter().partition(|s| is_wanted(&s.name));
        self.refuse_to_abandon(summaries, &others)?;
        self.refuse_a_mixture(&others)?;
        others.into_iter().for_each(|summary| self.keep(summary));

        let graph = deck.graph();
        let sections = Section::all_of(&graph.rows());
        for summary in wanted {
            let path = self.result_path(&summary.name);
            let entry = (summary.name.clone(), summary.record.clone());
            match self.contradiction(summary, true)? {
                None if !deck.run.overwrite || summary.overwrite == self.earlier.overwrite => {
                    let rows = || stored::rows(&path, &sections).unwrap_or_default();
                    let lacking = if deck.has_measurements() { graph.lacking(&rows()) } else { 0 };
                    self.earlier.lacking += lacking;
                    if lacking == 0 {
                        self.earlier.results.extend([entry]);
                    } else {
                        self.earlier.incomplete.extend([entry]);
                    }
                    self.keep(summary);
                }
                Some(how) if !deck.run.overwrite => {
                    return Err(format!(
                        "{} {how}; give a changed quark, source or sink a new name, choose another run.output, or \
                         measure again with --set run.overwrite=true, which replaces whole results and \
                         never links",
                        path.display()
                    ));
                }
                _ => self.earlier.outdated.extend([entry]),
            }
        }
        for (name, fault) in damaged.into_iter().filter(|(name, _)| is_wanted(name)) {
            let message = format!("{} {fault}", self.result_path(&name).display());
            if !matches!(fault, Unreadable::Damaged(_)) {
                return Err(message);
            }
            self.earlier.damaged.push((name, message));
        }
        Ok(())
    }

    /// How a result contradicts the deck, which `adds_to_it` or else leaves it as it is. The error says
    /// that its own deck cannot be read.
    fn contradiction(
        &mut self,
        summary: &Summary,
        adds_to_it: bool,
    ) -> Result<Option<String>, String> {
        let all = summary
            .physics
            .as_ref()
            .ok_or_else(|| unknown_deck(&self.result_path(&summary.name)))?;
        if self.is_foreign(&summary.name) {
            return Ok(Some("was measured on a gauge file, and not by this chain".into()));
        }
        Ok(all.iter().find_map(|earlier| {
            let compare = || match adds_to_it {
                true => self.physics.can_add_to(earlier),
                false => self.physics.defines_things_as(earlier),
            };
            self.verdicts
                .entry((Rc::as_ptr(earlier), adds_to_it))
                .or_insert_with(compare)
                .clone()
                .err()
        }))
    }

    /// Refuses the deck if any of the results that it would leave as they are contradicts it.
    fn refuse_a_mixture(&mut self, others: &[&Summary]) -> Result<(), String> {
        let mut contradicting = Vec::new();
        for summary in others {
            contradicting
                .extend(self.contradiction(summary, false)?.map(|how| (&summary.name, how)));
        }
        let Some((name, how)) = contradicting.first() else { return Ok(()) };
        let numbers: Option<Vec<_>> =
            contradicting.iter().map(|(name, _)| self.number_in_chain(name)).collect();
        let remedy = match numbers.and_then(|numbers| numbers.into_iter().max()) {
            Some(last) => format!("--set generate.configurations={last} --set run.overwrite=true"),
            None => "run.overwrite = true and a deck whose gauge.files names them all".into(),
        };
        Err(format!(
            "{} {how}, and would not replace it; a folder holds no mixture, so choose another \
             run.output, or measure every configuration again with {remedy}, or move the {} \
             result(s) that are in the way to another folder",
            self.result_path(name).display(),
            contradicting.len()
        ))
    }

    /// While an overwrite on changed files is half done, refuses every job but one that finishes it.
    fn refuse_to_abandon(&self, all: &[Summary], others: &[&Summary]) -> Result<(), String> {
        let Unfinished { overwrite, changed_files, .. } = &self.earlier.unfinished;
        let changed = || all.iter().filter(|summary| changed_files.contains(&summary.name));
        let Some(old) = changed().find(|summary| summary.overwrite != *overwrite) else {
            return Ok(());
        };
        let finishes = self.deck.run.overwrite
            && others.iter().all(|summary| !changed_files.contains(&summary.name));
        if finishes || changed().all(|summary| summary.overwrite != *overwrite) {
            return Ok(());
        }
        Err(format!(
            "an overwrite on other gauge files has not replaced {} yet; run the deck of that \
             overwrite again first, with --set run.overwrite=true, or delete the results of files \
             that are gone",
            self.result_path(&old.name).display()
        ))
    }

    fn keep(&mut self, summary: &Summary) {
        let Summary { name, physics, record, is_unresolved, .. } = summary;
        self.earlier.current.insert(name.clone());
        self.earlier.unresolved.extend(is_unresolved.then(|| name.clone()));
        self.earlier.fingerprints.extend(record.fingerprint.clone().map(|f| (name.clone(), f)));
        let numbering = physics.iter().flatten().find_map(|physics| physics.deck().numbering());
        self.earlier
            .numberings
            .extend(numbering.map(|pattern| (name.clone(), pattern.to_string())));
    }

    /// Whether a result has a name of the deck's chain, which has not begun.
    fn is_foreign(&self, name: &str) -> bool {
        self.earlier.origin.is_none() && self.number_in_chain(name).is_some()
    }

    fn number_in_chain(&self, name: &str) -> Option<usize> {
        self.deck.generate.as_ref()?.number_of(name)
    }

    fn result_path(&self, name: &str) -> PathBuf {
        stored::path(self.output, name)
    }
}

fn unknown_deck(path: &Path) -> String {
    format!(
        "{} holds a deck that this version of latqcd cannot read; use the version that wrote it, or \
         choose another run.output",
        path.display()
    )
}

fn new_name() -> String {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    format!("{}.{:09}", now.as_secs(), now.subsec_nanos())
}
