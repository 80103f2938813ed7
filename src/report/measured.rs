//! A result as the report reads it, and the results of one chain.

use std::collections::HashSet;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use crate::deck::Deck;
use crate::export::stored::Stored;
use crate::params::table_name;
use crate::tasks::Correlator;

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

/// The decks that a result holds, as far as they can be read.
pub struct Decks {
    /// Of the last that measured.
    pub text: Arc<str>,
    /// All that measured, the last first.
    pub measuring: Vec<Deck>,
    /// That of the chain, if its links were measured by a later job.
    pub of_chain: Option<Deck>,
}

impl Decks {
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
