//! One mass for each hadron of each set of quarks, and the differences between them.

use serde::Serialize;

use super::units::Energy;
use super::{Analysis, groups, most_precise};
use crate::report::key::Key;
use crate::report::nature::{NEGATIVE, PSEUDOSCALAR, VECTOR};
use crate::report::quantity::Quantity;
use crate::report::spectrum::{Entry, Outcome};

/// The first is heavier than the second by the spins of the same quarks alone.
const BY_SPIN: [[&str; 2]; 5] = [
    [VECTOR, PSEUDOSCALAR],
    ["delta", "nucleon"],
    ["sigma*", "sigma"],
    ["xi*", "xi"],
    ["sigma", "lambda"],
];

/// Each multiplet's first member, and those that heavier quarks set apart from it.
const BY_FLAVOUR: [(&str, [&str; 3]); 2] =
    [("nucleon", ["lambda", "sigma", "xi"]), ("delta", ["sigma*", "xi*", "omega"])];

#[derive(Serialize)]
pub struct Hadron {
    pub hadron: String,
    /// Of the entry that gives its mass.
    #[serde(flatten)]
    pub key: Key,
    pub mass: Option<Energy>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

#[derive(Serialize)]
pub struct Splitting {
    /// The difference is the first's mass less the second's.
    pub hadrons: [String; 2],
    pub quarks: [Vec<String>; 2],
    #[serde(flatten)]
    pub difference: Energy,
}

fn name(entry: &Entry) -> &str {
    entry.nature.hadron.as_ref().unwrap_or(&entry.key.channel)
}

/// For each hadron of each set of quarks, its most precise entry at the least momentum. The lightest
/// quarks come first, and mesons before baryons.
pub fn chosen<'a>(analysis: &Analysis<'a>) -> Vec<&'a Entry> {
    let square =
        |entry: &Entry| entry.key.momentum.iter().map(|&p| i64::from(p).pow(2)).sum::<i64>();
    let of_quarks = |mut entries: Vec<&'a Entry>| {
        // Correlators between two operators stand in only where there is nothing else.
        if entries.iter().any(|entry| entry.nature.hadron.is_some()) {
            entries.retain(|entry| entry.nature.hadron.is_some());
        }
        let best = |entries: Vec<&'a Entry>| {
            let least = entries.iter().map(|entry| square(entry)).min()?;
            most_precise(entries.into_iter().filter(|entry| square(entry) == least))
        };
        groups(&entries, |entry| Some(name(entry))).filter_map(best).collect::<Vec<_>>()
    };
    let mut chosen: Vec<_> =
        groups(&analysis.entries, |entry| Some(&entry.key.quarks)).flat_map(of_quarks).collect();
    chosen.sort_by(|a, b| {
        let by_weight = a.nature.weight().total_cmp(&b.nature.weight());
        a.key.quarks.len().cmp(&b.key.quarks.len()).then(by_weight)
    });
    chosen
}

pub fn table(analysis: &Analysis, chosen: &[&Entry]) -> Vec<Hadron> {
    let hadron = |entry: &&Entry| Hadron {
        hadron: name(entry).into(),
        key: entry.key.clone(),
        mass: analysis.mass(entry).map(|mass| analysis.units.energy(&mass)),
        reason: match &entry.outcome {
            Outcome::Fitted(_) => None,
            Outcome::Unfitted { reason } => Some(reason.clone()),
        },
    };
    chosen.iter().map(hadron).collect()
}

pub fn splittings(analysis: &Analysis, chosen: &[&Entry]) -> Vec<Splitting> {
    let known: Vec<_> =
        chosen.iter().filter(|entry| entry.nature.is_at_rest() && entry.fit().is_some()).collect();
    let are_split = |a: &Entry, b: &Entry| {
        let by_spin = BY_SPIN.contains(&[name(a), name(b)])
            || name(a).strip_suffix(NEGATIVE) == Some(name(b));
        let by_flavour =
            BY_FLAVOUR.iter().any(|(first, others)| name(b) == *first && others.contains(&name(a)));
        // The lighter baryon is made of the other's lightest quark.
        let lightest =
            |entry: &Entry| entry.nature.quarks.iter().map(|quark| quark.m0()).reduce(f64::min);
        let shares_quarks =
            if name(a) == "omega" { lightest(b) < lightest(a) } else { lightest(b) == lightest(a) };
        (by_spin && a.key.quarks == b.key.quarks) || (by_flavour && shares_quarks)
    };
    let splitting = |[a, b]: [&Entry; 2]| {
        let difference = Quantity::of([&analysis.mass(a)?, &analysis.mass(b)?], |[a, b]| a - b)?;
        Some(Splitting {
            hadrons: [a, b].map(|entry| name(entry).into()),
            quarks: [a, b].map(|entry| entry.key.quarks.clone()),
            difference: analysis.units.energy(&difference),
        })
    };
    let pairs = known.iter().flat_map(|a| known.iter().map(move |b| [**a, **b]));
    pairs.filter(|[a, b]| are_split(a, b)).filter_map(splitting).collect()
}
