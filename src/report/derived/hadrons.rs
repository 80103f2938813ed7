//! One mass for each hadron of each set of quarks, and the differences between them.

use serde::Serialize;

use super::units::Energy;
use super::{Analysis, groups, most_precise};
use crate::report::chains::on_shared_configurations;
use crate::report::effective::Effective;
use crate::report::key::{Key, squared};
use crate::report::nature::{NEGATIVE, PSEUDOSCALAR, SECOND_TASTE, VECTOR};
use crate::report::quantity::Quantity;
use crate::report::spectrum::Entry;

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
    /// If not, its `mass` is an energy, at its momentum or that of its quarks' boundaries and twists.
    pub at_rest: bool,
    pub mass: Option<Energy>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

#[derive(Serialize)]
pub struct Splitting {
    /// The difference is the first's mass less the second's.
    pub hadrons: [String; 2],
    pub quarks: [Vec<String>; 2],
    /// Those whose effective masses' difference was fitted, unless it is that of the two masses.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub correlators: Option<[Key; 2]>,
    #[serde(flatten)]
    pub difference: Energy,
}

fn name(entry: &Entry) -> &str {
    entry.nature.hadron.as_ref().unwrap_or(&entry.key.channel)
}

/// For each hadron of each set of quarks, its most precise entry at the least momentum. The lightest
/// quarks come first, and mesons before baryons.
pub fn chosen<'a>(analysis: &Analysis<'a>) -> Vec<&'a Entry> {
    let square = |entry: &Entry| squared(entry.key.momentum);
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
        let by_mass = a.nature.quark_masses().total_cmp(&b.nature.quark_masses());
        a.key.quarks.len().cmp(&b.key.quarks.len()).then(by_mass)
    });
    chosen
}

pub fn table(analysis: &Analysis, chosen: &[&Entry]) -> Vec<Hadron> {
    let hadron = |entry: &&Entry| Hadron {
        hadron: name(entry).into(),
        key: entry.key.clone(),
        at_rest: entry.nature.is_at_rest(),
        mass: analysis.mass(entry).map(|mass| analysis.units.energy(&mass)),
        reason: entry.outcome.reason().map(String::from),
    };
    chosen.iter().map(hadron).collect()
}

pub fn splittings(analysis: &Analysis, chosen: &[&Entry]) -> Vec<Splitting> {
    let known: Vec<_> =
        chosen.iter().filter(|entry| entry.nature.is_at_rest() && entry.fit().is_some()).collect();
    let pairs = known.iter().flat_map(|a| known.iter().map(move |b| [**a, **b]));
    pairs.filter(|[a, b]| are_split(a, b)).filter_map(|pair| splitting(analysis, pair)).collect()
}

/// Whether the mass of `a` less that of `b` is a difference that papers quote.
fn are_split(a: &Entry, b: &Entry) -> bool {
    let by_spin = BY_SPIN.contains(&[name(a), name(b)])
        || [NEGATIVE, SECOND_TASTE]
            .iter()
            .any(|suffix| name(a).strip_suffix(suffix) == Some(name(b)));
    let by_flavour =
        BY_FLAVOUR.iter().any(|(first, others)| name(b) == *first && others.contains(&name(a)));
    // The lighter baryon is made of the other's lightest quark.
    let lightest =
        |entry: &Entry| entry.nature.quarks.iter().map(|quark| quark.heaviness()).reduce(f64::min);
    let shares_quarks =
        if name(a) == "omega" { lightest(b) < lightest(a) } else { lightest(b) == lightest(a) };
    (by_spin && a.key.quarks == b.key.quarks) || (by_flavour && shares_quarks)
}

/// The most precise of the difference of the two masses and the [`fitted_differences`].
fn splitting(analysis: &Analysis, [a, b]: [&Entry; 2]) -> Option<Splitting> {
    let of_masses = Quantity::of([&analysis.mass(a)?, &analysis.mass(b)?], |[a, b]| a - b)?;
    // The difference of oscillating effective masses is no constant.
    let is_automatic = [a, b].iter().all(|entry| entry.choice.is_none() && entry.partner.is_none());
    let fitted = if is_automatic { fitted_differences(analysis, [a, b]) } else { Vec::new() };
    let error = |quantity: &Quantity| quantity.estimate().error.unwrap_or(f64::INFINITY);
    let candidates = fitted.into_iter().chain([(of_masses, None)]);
    let (difference, correlators) =
        candidates.min_by(|a, b| error(&a.0).total_cmp(&error(&b.0)))?;
    Some(Splitting {
        correlators,
        hadrons: [a, b].map(|entry| name(entry).into()),
        quarks: [a, b].map(|entry| entry.key.quarks.clone()),
        difference: analysis.units.energy(&difference),
    })
}

/// A fit for each pair of correlators of these two hadrons that have the same ends.
fn fitted_differences(
    analysis: &Analysis,
    [a, b]: [&Entry; 2],
) -> Vec<(Quantity, Option<[Key; 2]>)> {
    let like = |of: &Entry| -> Vec<&Entry> {
        let is_like = |entry: &&Entry| {
            name(entry) == name(of)
                && entry.key.quarks == of.key.quarks
                && entry.nature.is_at_rest()
                && entry.fit().is_some()
        };
        analysis.entries.iter().copied().filter(is_like).collect()
    };
    let fit = |[a, b]: [&Entry; 2]| {
        let tables = on_shared_configurations([&a.table, &b.table]);
        let [mut ours, mut theirs] = tables.each_ref().map(|table| analysis.chains.columns(table));
        ours.truncate(a.correlator.t.len());
        theirs.truncate(b.correlator.t.len());
        let [ours, theirs] =
            [Effective::mass(&ours, a.decay?, None), Effective::mass(&theirs, b.decay?, None)];
        let difference = analysis.chains.spread(&tables[0], ours.less(&theirs).fit().ok()?.mass);
        Some((difference, Some([a, b].map(|entry| entry.key.clone()))))
    };
    let (firsts, seconds) = (like(a), like(b));
    let pairs = firsts.iter().flat_map(|a| seconds.iter().map(move |b| [*a, *b]));
    pairs.filter(|[a, b]| a.nature.has_the_ends_of(&b.nature)).filter_map(fit).collect()
}
