//! The critical hopping parameter, from straight lines in the bare mass.

use serde::Serialize;

use super::{Analysis, LARGEST_MISS, groups, most_precise};
use crate::quarks::{Quark, SolverOptions};
use crate::report::key::{IMPROVED_PCAC, Key, PCAC};
use crate::report::nature::PSEUDOSCALAR;
use crate::report::quantity::{Quantity, Regression};
use crate::report::series::{Curve, Estimate};
use crate::report::spectrum::Entry;

/// Heavier quarks leave the straight line.
const LIGHTEST: usize = 3;

#[derive(Serialize)]
pub struct CriticalKappa {
    /// What vanishes there: a PCAC mass, or the pion's squared mass.
    pub from: &'static str,
    pub quarks: Vec<String>,
    /// The correlator of each quark.
    pub correlators: Vec<Key>,
    #[serde(flatten)]
    pub kappa: Estimate,
    /// The bare mass m₀ there.
    pub mass: Estimate,
    pub slope: Estimate,
    /// Against m₀.
    pub points: Curve,
}

pub fn of(analysis: &Analysis, notes: &mut Vec<String>) -> Vec<CriticalKappa> {
    let wanted = analysis.options.critical_kappa.quarks.as_ref();
    // The points of one line: the same quantity, of quarks that differ only in their masses.
    let family = |entry: &Entry| {
        let from = match entry.key.channel.as_str() {
            PCAC => PCAC,
            IMPROVED_PCAC => IMPROVED_PCAC,
            _ if entry.nature.is_twisted() => return None,
            _ if entry.nature.hadron.as_deref() == Some(PSEUDOSCALAR) => "pion_squared",
            _ => return None,
        };
        let quark = entry.nature.quarks.first()?;
        let names = &entry.key.quarks;
        let counts = wanted.is_none_or(|wanted| wanted.contains(&names[0]))
            && quark.is_wilson()
            && names[0] == names[1]
            && entry.nature.is_at_rest()
            && entry.fit().is_some();
        let massless =
            Quark { kappa: None, mass: None, solver: SolverOptions::default(), ..quark.clone() };
        counts.then(|| (from, format!("{massless:?}")))
    };
    let lines = groups(&analysis.entries, family);
    lines.filter_map(|entries| line(analysis, family(entries[0])?.0, &entries, notes)).collect()
}

fn line(
    analysis: &Analysis,
    from: &'static str,
    entries: &[&Entry],
    notes: &mut Vec<String>,
) -> Option<CriticalKappa> {
    let bare = |entry: &Entry| entry.nature.quarks[0].m0();
    let mut entries: Vec<_> =
        groups(entries, |entry| Some(bare(entry).to_bits())).filter_map(most_precise).collect();
    entries.sort_by(|a, b| bare(a).total_cmp(&bare(b)));
    if analysis.options.critical_kappa.quarks.is_none() {
        entries.truncate(LIGHTEST);
    }
    let power = if from == PCAC || from == IMPROVED_PCAC { 1 } else { 2 };
    let point = |entry: &&Entry| {
        Some(([1.0, bare(entry)], Quantity::of([&analysis.mass(entry)?], |[m]| m.powi(power))?))
    };
    let points: Vec<_> = entries.iter().map(point).collect::<Option<_>>()?;
    let Regression { coefficients: [offset, slope], largest_miss } = Regression::of(&points)?;
    let mass = Quantity::of([&offset, &slope], |[offset, slope]| -offset / slope)?;
    let quarks: Vec<_> = entries.iter().map(|entry| entry.key.quarks[0].clone()).collect();
    if let Some(miss) = largest_miss.filter(|&miss| miss > LARGEST_MISS) {
        notes.push(format!(
            "{from} of {} misses a straight line by {miss:.0} errors, so its critical kappa is biased; \
             leave out the heaviest with critical_kappa.quarks",
            quarks.join(", ")
        ));
    }
    Some(CriticalKappa {
        from,
        quarks,
        correlators: entries.iter().map(|entry| entry.key.clone()).collect(),
        kappa: Quantity::of([&mass], |[mass]| 0.5 / (mass + 4.0))?.estimate(),
        mass: mass.estimate(),
        slope: slope.estimate(),
        points: Curve::of_estimates(points.iter().map(|([_, x], y)| (*x, y.estimate()))),
    })
}
