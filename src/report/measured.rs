//! A result as the report reads it, and the results of one chain.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use crate::deck::{Deck, NeededFactor};
use crate::export::stored::{self, Stored, Unreadable};
use crate::params::table_name;
use crate::tasks::{Correlator, builtin};

/// The factors of a configuration's weight that one deck calls for.
pub type Factors = Arc<[NeededFactor]>;

/// One result file.
pub struct Measured {
    pub path: PathBuf,
    pub name: String,
    /// The name, after its folder if there are several.
    pub label: String,
    /// The configuration's number in its replica.
    pub number: Option<u64>,
    pub stored: Stored,
    pub decks: Rc<Decks>,
}

impl Measured {
    /// Whether an HMC has rejected every trajectory since the configuration before.
    pub fn has_not_moved(&self) -> bool {
        let verdicts = self.stored.chain.as_ref().and_then(|chain| chain.accepted.as_ref());
        verdicts.is_some_and(|all| !all.is_empty() && !all.contains(&true))
    }
}

/// The results of an output folder, in the natural order of their names.
pub fn read_results(
    folder: &Path,
    label: &impl Fn(&str) -> String,
) -> Result<Vec<Measured>, String> {
    let results = folder.join(stored::RESULTS);
    let hint = "name the run.output folder of a run that has finished a configuration";
    let names = stored::names(folder)
        .map_err(|error| format!("cannot list {}: {error}; {hint}", results.display()))?;
    if names.is_empty() {
        return Err(format!("{} holds no results; {hint}", results.display()));
    }
    let mut known_decks = HashMap::new();
    let read = |name: String| {
        let path = stored::path(folder, &name);
        let mut stored = read_result(&path)?;
        let measuring = Vec::from_iter(stored.run.decks().map(String::from));
        let decks: &Rc<Decks> =
            known_decks.entry((measuring, stored.run.chain_deck.take())).or_insert_with_key(
                |(measuring, of_chain)| Rc::new(Decks::parse(measuring, of_chain.as_deref())),
            );
        drop_unused_parts(&mut stored, decks);
        Ok(Measured { path, label: label(&name), name, number: None, stored, decks: decks.clone() })
    };
    names.into_iter().map(read).collect()
}

fn read_result(path: &Path) -> Result<Stored, String> {
    let why = match Stored::load(path) {
        Ok(Some(stored)) => return Ok(stored),
        Ok(None) => "does not exist".into(),
        Err(damage @ Unreadable::Damaged(_)) => {
            format!("{damage}; delete it and run the job again, which measures it anew")
        }
        Err(other) => other.to_string(),
    };
    Err(format!("cannot use {}: it {why}", path.display()))
}

/// All results are in memory at once, and the decks' texts and the flow's slices can be most of one.
fn drop_unused_parts(stored: &mut Stored, decks: &Decks) {
    stored.run.deck = String::new();
    stored.run.earlier_decks = Vec::new();
    if let Some(flow) = &mut stored.flow {
        flow.e_plaquette_slices = Vec::new();
        flow.q_slices = Vec::new();
        if !decks.is_open() {
            flow.e_clover_slices = Vec::new();
        }
    }
}

/// The decks that a result holds, as far as they can be read. Results with the same decks share them.
pub struct Decks {
    /// Of the last that measured.
    pub text: Arc<str>,
    /// All that measured, the last first.
    pub measuring: Vec<Deck>,
    /// That of the chain, if its links were measured by a later job.
    of_chain: Option<Deck>,
    /// Those of each deck in `measuring`.
    pub measured_factors: Vec<Factors>,
    /// Those of the deck that made the links, if there is one.
    pub chain_factors: Option<Factors>,
}

impl Decks {
    /// From their texts. There is at least one that has measured.
    pub fn parse(measuring: &[String], of_chain: Option<&str>) -> Self {
        let parse = |text: &str| Deck::stored(&builtin(), text);
        let factors = |deck: &Deck| Factors::from(deck.needed_factors());
        let mut decks = Self {
            text: measuring[0].as_str().into(),
            measuring: measuring.iter().filter_map(|text| parse(text)).collect(),
            of_chain: of_chain.and_then(parse),
            measured_factors: Vec::new(),
            chain_factors: None,
        };
        decks.measured_factors = decks.measuring.iter().map(factors).collect();
        decks.chain_factors =
            decks.generating().filter(|deck| deck.generate.is_some()).map(factors);
        decks
    }

    /// The deck whose `[generate]`, if it has one, made the links.
    pub fn generating(&self) -> Option<&Deck> {
        self.of_chain.as_ref().or(self.measuring.first())
    }

    /// One that defines the quarks, the source and the sink of a correlator.
    pub fn defining(&self, c: &Correlator) -> Option<&Deck> {
        let uses = |Deck { usage, .. }: &&Deck| {
            c.quarks.iter().all(|quark| usage.quarks.contains(table_name(quark)))
                && usage.sources.contains(&c.source)
                && usage.sinks.contains(&c.sink)
        };
        self.measuring.iter().find(uses).or(self.measuring.first())
    }

    pub fn is_open(&self) -> bool {
        self.measuring.first().is_some_and(|deck| deck.lattice.is_open())
    }
}

/// The results whose names form a chain, in its order. Links may have one in each of several folders.
pub struct Replica {
    /// With its folder, if there are several.
    pub name: String,
    /// What the names of its configurations share, if their numbers order them.
    pub stem: Option<String>,
    pub results: Vec<Measured>,
    /// What to do about a result that cannot be averaged with the others.
    pub remedy: &'static str,
}

impl Replica {
    pub fn is_generated(&self) -> bool {
        self.results.iter().all(|result| result.stored.chain.is_some())
    }

    /// Leaves out its first `count` configurations.
    pub fn skip(&mut self, count: usize) {
        let mut seen = HashSet::new();
        self.results.retain(|result| {
            seen.insert(result.name.clone());
            seen.len() > count
        });
    }
}
