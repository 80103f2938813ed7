//! Sorts the results of output folders into replicas, and leaves out those that the options name.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

use indexmap::IndexSet;

use super::identity::are_same_links;
use super::measured::{Measured, Replica, read_results};
use super::missing::{self, Missing};
use super::options::ReportOptions;
use crate::deck::{Deck, Numbering};
use crate::export::names::{Name, Place, UNRELATED, places};
use crate::export::stored::{self, LatestNumbering, Unfinished};
use crate::folder::replicas::parts;
use crate::params::quote;

/// This many configurations in a row with the same links earn a note.
const STANDSTILL: usize = 5;

#[derive(Default)]
pub struct Folders {
    /// Where links have two results, the one that comes first here keeps its place in its chain.
    pub replicas: Vec<Replica>,
    pub missing: Vec<Missing>,
    pub notes: Vec<String>,
}

impl Folders {
    /// Leaves out the configurations that the options name. Every error is one of input.
    pub fn read(paths: &[PathBuf], options: &ReportOptions) -> Result<Self, String> {
        let numbering = options.numbering.as_ref();
        if paths.is_empty() {
            return Err("name an output folder".into());
        }
        let mut seen = HashSet::new();
        let is_new = |path: &&PathBuf| {
            let results = path.join(stored::RESULTS);
            seen.insert(results.canonicalize().unwrap_or(results))
        };
        let paths: Vec<_> = paths.iter().filter(is_new).collect();
        let mut folders = Self::default();
        for path in &paths {
            folders.add(path, paths.len() > 1, numbering)?;
        }
        if let Some(pattern) = numbering {
            folders.require_a_match(pattern)?;
        }
        folders.note_irregularities();

        let excluded = folders.excluded(options.exclude.as_deref().unwrap_or_default())?;
        for replica in &mut folders.replicas {
            replica.skip(options.skip);
            replica.results.retain(|result| !excluded.contains(&result.label));
        }
        folders.replicas.retain(|replica| !replica.results.is_empty());
        if folders.replicas.is_empty() {
            let results = paths[0].join(stored::RESULTS);
            let cause = if excluded.is_empty() {
                format!("--skip {}", options.skip)
            } else {
                "exclude".into()
            };
            return Err(format!("{cause} leaves no result of {}", results.display()));
        }
        folders.put_wholes_before_their_parts();
        Ok(folders)
    }

    fn results(&self) -> impl Iterator<Item = &Measured> {
        self.replicas.iter().flat_map(|replica| &replica.results)
    }

    fn require_a_match(&self, pattern: &Numbering) -> Result<(), String> {
        if self.results().any(|result| pattern.read(parts(&result.name).1).is_some()) {
            return Ok(());
        }
        let name = &self.replicas[0].results[0].name;
        Err(format!("--numbering {pattern} matches none of the names, such as {name}"))
    }

    /// Notes gaps, chains that are correlated or stand still, and decks that cannot be read.
    fn note_irregularities(&mut self) {
        for replica in self.replicas.iter().filter(|replica| replica.stem.is_some()) {
            self.notes.extend(missing::add_gaps(replica, &mut self.missing));
        }
        self.notes.extend(missing::notes(&self.missing));
        self.notes.extend(sharing_random_numbers(&self.replicas));
        self.notes.extend(self.replicas.iter().filter_map(standing_still));
        if self.results().any(|result| result.decks.measuring.is_empty()) {
            let note = "a result holds no deck that can be read, so time is taken to be periodic";
            self.notes.push(note.into());
        }
    }

    /// The labels of the results that these names or patterns mean. Each must mean some.
    fn excluded(&mut self, patterns: &[String]) -> Result<IndexSet<String>, String> {
        let mut excluded = IndexSet::new();
        for text in patterns {
            let pattern = glob::Pattern::new(text).ok();
            let means =
                |name: &String| name == text || pattern.as_ref().is_some_and(|p| p.matches(name));
            let mut meant = self
                .results()
                .filter(|result| means(&result.name) || means(&result.label))
                .peekable();
            if meant.peek().is_none() {
                let example = self.results().next().map_or("", |result| &result.label);
                return Err(format!(
                    "exclude: no configuration is called {}; the first is {example}",
                    quote(text)
                ));
            }
            excluded.extend(meant.map(|result| result.label.clone()));
        }
        if !excluded.is_empty() {
            self.notes.push(format!("left out as asked: {}", missing::listed(&excluded)));
        }
        Ok(excluded)
    }

    fn add(
        &mut self,
        folder: &Path,
        is_one_of_several: bool,
        numbering: Option<&Numbering>,
    ) -> Result<(), String> {
        let label = |name: &str| {
            if is_one_of_several { folder.join(name).display().to_string() } else { name.into() }
        };
        let results = read_results(folder, &label)?;
        let overwrite = unfinished_overwrite(folder, &results);
        let remedy = if overwrite.is_some() {
            "an overwrite is unfinished there, so run its job again, or delete the results of \
             files that are gone"
        } else if is_one_of_several {
            "report each folder by itself"
        } else {
            "move it out of the folder"
        };
        self.notes.extend(overwrite);
        self.missing.extend(missing::recorded(folder, &results, &label));

        let mut replicas: BTreeMap<String, Vec<Measured>> = BTreeMap::new();
        let latest = LatestNumbering::of(folder);
        let patterns: Vec<_> = numbering.into_iter().chain(&latest).collect();
        for (place, result) in place(&results, &patterns)?.into_iter().zip(results) {
            let result = Measured { number: place.number, ..result };
            replicas.entry(place.replica).or_default().push(result);
        }
        let mut replicas = Vec::from_iter(replicas);
        replicas.sort_by(|a, b| natord::compare(&a.0, &b.0));
        for (name, mut results) in replicas {
            // Names that resemble no other keep their natural order.
            let is_numbered = name != UNRELATED && missing::is_numbered(&results);
            if is_numbered {
                results.sort_by_key(|result| result.number);
            }
            self.join(Replica {
                name: label(&name),
                stem: is_numbered.then_some(name),
                results,
                remedy,
            });
        }
        Ok(())
    }

    /// Adds a replica, or merges it into another folder's part of the same chain.
    fn join(&mut self, mut replica: Replica) {
        let Some(chain) = self.replicas.iter_mut().find(|other| are_one_chain(other, &replica))
        else {
            return self.replicas.push(replica);
        };
        chain.results.append(&mut replica.results);
        chain.results.sort_by_key(|result| result.number);
    }

    /// Links count in the first replica that has them, so a copy under other names must come later.
    fn put_wholes_before_their_parts(&mut self) {
        let fingerprints = |replica: &Replica| -> HashSet<_> {
            replica
                .results
                .iter()
                .filter_map(|r| r.stored.configuration.fingerprint.clone())
                .collect()
        };
        let all: Vec<_> = self.replicas.iter().map(fingerprints).collect();
        self.replicas.sort_by_cached_key(|replica| {
            let own = fingerprints(replica);
            let is_part =
                all.iter().any(|other| other.len() > own.len() && !other.is_disjoint(&own));
            (is_part, !replica.is_generated(), replica.results.len() < 2)
        });
    }
}

/// Whether their names are alike, and no number stands for different links in the two.
fn are_one_chain(a: &Replica, b: &Replica) -> bool {
    if a.stem.is_none() || a.stem != b.stem {
        return false;
    }
    let links: HashMap<_, _> =
        a.results.iter().map(|r| (r.number, &r.stored.configuration)).collect();
    b.results.iter().all(|result| {
        links
            .get(&result.number)
            .is_none_or(|known| are_same_links(known, &result.stored.configuration))
    })
}

/// A note on two generated chains that drew the same random numbers.
fn sharing_random_numbers(replicas: &[Replica]) -> Option<String> {
    let mut seen = HashMap::new();
    replicas.iter().find_map(|replica| {
        let first = replica.results.iter().find(|result| result.stored.chain.is_some())?;
        let deck = first.decks.generating()?;
        let chain = deck.generate.as_ref()?;
        let key = first.stored.run.key.as_ref().unwrap_or(&chain.name);
        let other = seen.insert((deck.run.seed, key, chain.algorithm), &replica.name)?;
        Some(format!(
            "the chains {other} and {} drew the same random numbers, so they are correlated and errors \
             from both are too small; report one of them, and give replicas their own generate.name or \
             run.seed",
            replica.name
        ))
    })
}

/// A note on the longest run of configurations in which an HMC did not move.
fn standing_still(replica: &Replica) -> Option<String> {
    let runs = replica.results.chunk_by(|_, next| next.has_not_moved());
    let run = runs.max_by_key(|run| run.len()).filter(|run| run.len() >= STANDSTILL)?;
    let (first, last) = (&run[0].label, &run[run.len() - 1].label);
    let is_start = run[0].number == replica.results[0].number;
    let remedy = if is_start {
        "it is not thermalised there, so leave them out with --skip"
    } else {
        "its errors may be too small"
    };
    Some(format!(
        "the chain stands still from {first} to {last}, which have the same links; {remedy}"
    ))
}

/// The place of each result. These `patterns` come before that of its deck.
fn place<'a>(results: &'a [Measured], patterns: &[&'a Numbering]) -> Result<Vec<Place>, String> {
    let name = |result: &'a Measured| {
        let of_decks = result.decks.measuring.iter().filter_map(Deck::numbering);
        let patterns = patterns.iter().copied().chain(of_decks).collect();
        Name { text: &result.name, is_generated: result.stored.chain.is_some(), patterns }
    };
    places(&results.iter().map(name).collect::<Vec<_>>()).map_err(|why| {
        format!(
            "{why}; say which with --numbering PATTERN, where the pattern is such a name with \
             {{number}} and {{replica}} in place of those digits"
        )
    })
}

/// A note, if some results are still to be replaced.
fn unfinished_overwrite(folder: &Path, results: &[Measured]) -> Option<String> {
    let unfinished: Unfinished = stored::read(&folder.join(stored::UNFINISHED)).ok()??;
    let overwrite = unfinished.overwrite?;
    let is_old = |result: &&Measured| result.stored.run.overwrite.as_ref() != Some(&overwrite);
    let old: Vec<_> = results.iter().filter(is_old).map(|result| result.label.as_str()).collect();
    (!old.is_empty()).then(|| {
        format!(
            "an overwrite is unfinished, so old results that await replacement are included: {}; run \
             its job again",
            missing::listed(old)
        )
    })
}
