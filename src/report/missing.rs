//! The configurations that should have a result and have none.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use serde::Serialize;

use super::measured::{Measured, Replica};
use crate::export::stored;

/// A note lists this many names.
const LISTED: usize = 8;
/// A wider gap is a change of numbering.
const WIDEST_GAP: i128 = 1000;

/// An entry of `missing` in `report.json`.
#[derive(Serialize)]
pub struct Missing {
    pub name: String,
    /// Why a job failed on it. None for a gap in the numbers.
    pub failure: Option<String>,
    /// Whether the result of an earlier job stands in for it.
    pub has_earlier_result: bool,
}

/// The configurations of a folder on which the last attempt failed, and those that a chain has made
/// and that lack a result.
pub fn recorded(
    folder: &Path,
    results: &[Measured],
    label: &impl Fn(&str) -> String,
) -> Vec<Missing> {
    let missing = |failure: stored::Failure| Missing {
        name: label(&failure.name),
        has_earlier_result: results.iter().any(|result| result.name == failure.name),
        failure: Some(failure.cause),
    };
    let failures = stored::failures(folder);
    let mut made = stored::names_in(&folder.join(stored::HISTORY)).unwrap_or_default();
    let known: HashSet<_> =
        results.iter().map(|r| &r.name).chain(failures.iter().map(|f| &f.name)).collect();
    made.retain(|name| !known.contains(name));
    let unmeasured =
        |name: String| Missing { name: label(&name), failure: None, has_earlier_result: false };
    failures.into_iter().map(missing).chain(made.into_iter().map(unmeasured)).collect()
}

/// Whether each result has a number of its own.
pub fn is_numbered(results: &[Measured]) -> bool {
    let numbers: HashSet<_> = results.iter().filter_map(|result| result.number).collect();
    numbers.len() == results.len()
}

/// Adds the numbers that a replica skips. Returns a note if its spacing is uneven otherwise.
pub fn add_gaps(replica: &Replica, missing: &mut Vec<Missing>) -> Option<String> {
    let mut neighbours: Vec<_> = replica.results.iter().collect();
    neighbours.dedup_by_key(|result| result.number);
    let mut numbers: Vec<_> =
        neighbours.iter().filter_map(|result| Some(i128::from(result.number?))).collect();
    let chain = neighbours[0].decks.generating().and_then(|deck| deck.generate.as_ref());
    let step = match chain.filter(|_| replica.is_generated()) {
        // A generated chain has every number from its first.
        Some(chain) => {
            numbers.insert(0, chain.first_number as i128 - chain.number_step as i128);
            neighbours.insert(0, neighbours[0]);
            chain.number_step as i128
        }
        None => usual_step(&numbers)?,
    };
    let known: HashSet<_> = missing.iter().map(|entry| entry.name.clone()).collect();
    let mut note = None;
    for (pair, results) in numbers.windows(2).zip(neighbours.windows(2)) {
        let gap = pair[1] - pair[0];
        if gap % step != 0 || gap / step > WIDEST_GAP {
            note.get_or_insert_with(|| {
                format!(
                    "{} and {} are not equally spaced with the rest of their chain, but are analysed \
                     as if they were",
                    results[0].label, results[1].label
                )
            });
            continue;
        }
        let names = (1..gap / step).map(|k| renumbered(results[0], pair[0] + k * step));
        let gap = |name| Missing { name, failure: None, has_earlier_result: false };
        missing.extend(names.filter(|name| !known.contains(name)).map(gap));
    }
    note
}

/// The most frequent difference of increasing numbers, or the least of those.
fn usual_step(numbers: &[i128]) -> Option<i128> {
    let mut counts = BTreeMap::<_, usize>::new();
    for pair in numbers.windows(2) {
        *counts.entry(pair[1] - pair[0]).or_default() += 1;
    }
    counts.into_iter().rev().max_by_key(|&(_, count)| count).map(|(step, _)| step)
}

/// A result's label with another number in place of its own.
fn renumbered(result: &Measured, number: i128) -> String {
    let bytes = result.name.as_bytes();
    let mut runs: Vec<_> = (bytes.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()))
        .map(|run| String::from_utf8_lossy(run).into_owned())
        .collect();
    // Of `conf.0001_r1`, the padded digits are the likelier number.
    let own = runs.iter_mut().filter(|run| run.parse().ok() == result.number);
    if let Some(run) = own.max_by_key(|run| run.len()) {
        let width = if run.starts_with('0') { run.len() } else { 0 };
        *run = format!("{number:0width$}");
    }
    result.label.strip_suffix(&result.name).unwrap_or_default().to_owned() + &runs.concat()
}

pub fn notes(missing: &[Missing]) -> Vec<String> {
    let mut notes = Vec::new();
    let (failed, skipped): (Vec<_>, Vec<_>) = missing.iter().partition(|m| m.failure.is_some());
    for entry in failed.iter().take(LISTED) {
        let state =
            if entry.has_earlier_result { "has only an earlier result" } else { "is missing" };
        let cause = entry.failure.as_deref().unwrap_or_default();
        notes.push(format!("{} {state}, since a job failed on it: {cause}", entry.name));
    }
    let names = |entries: &[&Missing]| listed(entries.iter().map(|entry| &entry.name));
    if failed.len() > LISTED {
        notes.push(format!("jobs also failed on {}", names(&failed[LISTED..])));
    }
    if !skipped.is_empty() {
        notes.push(format!(
            "missing from their chain: {}; the others are not equally spaced, but are analysed as if \
             they were",
            names(&skipped)
        ));
    }
    notes
}

/// As "a, b and 3 more".
pub fn listed(names: impl IntoIterator<Item = impl ToString>) -> String {
    let names = Vec::from_iter(names.into_iter().map(|name| name.to_string()));
    match names.split_at_checked(LISTED) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}
