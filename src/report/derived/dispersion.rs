//! The dispersion relation E² = M² + c² p², whose c² is 1 in the continuum.

use std::f64::consts::TAU;

use serde::Serialize;

use super::units::Energy;
use super::{Analysis, groups};
use crate::report::key::Key;
use crate::report::nature::{GAMMA_5, SPATIAL_GAMMAS, baryon_of};
use crate::report::quantity::{Quantity, Regression};
use crate::report::series::{Curve, Estimate};
use crate::report::spectrum::Entry;

#[derive(Serialize)]
pub struct Dispersion {
    /// Of the entry with the least momentum.
    #[serde(flatten)]
    pub key: Key,
    pub c_squared: Estimate,
    pub mass: Option<Energy>,
    /// E² against p².
    pub points: Curve,
}

pub fn of(analysis: &Analysis) -> Vec<Dispersion> {
    let hadron = |entry: &Entry| {
        let nature = &entry.nature;
        let key = &entry.key;
        // Channels other than these mix with lighter states once they move.
        let is_plain = match nature.gammas {
            Some([sink, source]) => {
                sink == source && (sink == GAMMA_5 || SPATIAL_GAMMAS.contains(&sink))
            }
            None => baryon_of(key).is_some_and(|baryon| !baryon.is_negative()),
        };
        let counts = is_plain
            && !entry.is_quark_mass()
            && entry.fit().is_some()
            && !nature.is_moved_by_boundaries();
        counts.then(|| Key {
            channel: nature.operator.clone(),
            source: nature.kin.source.clone(),
            momentum: [0; 3],
            ..key.clone()
        })
    };
    groups(&analysis.entries, hadron).filter_map(|entries| relation(analysis, entries)).collect()
}

fn relation(analysis: &Analysis, mut entries: Vec<&Entry>) -> Option<Dispersion> {
    let square = |entry: &Entry| {
        let along = |k: usize| {
            // Momenta that differ by the extent are one.
            let turns = f64::from(entry.key.momentum[k]) / analysis.ensemble.lattice[k] as f64;
            TAU * (turns - turns.round())
        };
        (0..3).map(|k| along(k).powi(2)).sum::<f64>()
    };
    entries.sort_by(|a, b| square(a).total_cmp(&square(b)));
    let point = |entry: &&Entry| {
        Some(([1.0, square(entry)], Quantity::of([&analysis.mass(entry)?], |[e]| e * e)?))
    };
    let points: Vec<_> = entries.iter().map(point).collect::<Option<_>>()?;
    let [at_rest, slope] = Regression::of(&points)?.coefficients;
    Some(Dispersion {
        key: entries[0].key.clone(),
        c_squared: slope.estimate(),
        mass: Quantity::of([&at_rest], |[square]| square.sqrt())
            .map(|mass| analysis.units.energy(&mass)),
        points: Curve::of_estimates(points.iter().map(|([_, x], y)| (*x, y.estimate()))),
    })
}
