//! A mass for each correlator, or the reason why it has none.

use rayon::prelude::*;
use serde::Serialize;

use super::chains::Chains;
use super::effective::Effective;
use super::plateau::Plateau;
use super::series::{Curve, Estimate, Series};
use super::tracks::{Key, Track};

/// A mass lies at least this many errors above zero. Less is no evidence of a decay.
const SIGNIFICANCE: f64 = 4.0;

/// The names of the two correlators of the PCAC mass.
const AXIAL: [&str; 2] = ["a4p", "gtg5/g5"];
const PION: [&str; 3] = ["pion", "g5/g5", "gamma_15"];

#[derive(Serialize)]
pub struct Entry {
    #[serde(flatten)]
    pub key: Key,
    #[serde(flatten)]
    pub outcome: Outcome,
    pub configurations: usize,
    pub correlator: Curve,
    pub effective: Curve,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Outcome {
    Fitted(Fit),
    Unfitted { reason: String },
}

#[derive(Serialize)]
pub struct Fit {
    /// The first and last time slice.
    pub window: [usize; 2],
    #[serde(flatten)]
    pub estimate: Estimate,
    pub statistical_error: f64,
    pub excited_shift: f64,
    pub chi2_per_dof: f64,
}

impl Entry {
    pub fn fit(&self) -> Option<&Fit> {
        match &self.outcome {
            Outcome::Fitted(fit) => Some(fit),
            Outcome::Unfitted { .. } => None,
        }
    }

    fn new(key: Key, columns: &[Series], effective: Result<Effective, &str>) -> Self {
        let fitted = effective.as_ref().map_err(ToString::to_string).and_then(|effective| {
            let (plateau, window) = effective.fit().map_err(|error| error.to_string())?;
            let Plateau { estimate, statistical_error, shift, chi2_per_dof, .. } = plateau;
            if key.channel != PCAC && estimate.value < SIGNIFICANCE * estimate.error.unwrap_or(0.0)
            {
                return Err(format!("the mass is within {SIGNIFICANCE} errors of zero"));
            }
            Ok(Fit { window, estimate, statistical_error, excited_shift: shift, chi2_per_dof })
        });
        Self {
            key,
            outcome: fitted.map_or_else(|reason| Outcome::Unfitted { reason }, Outcome::Fitted),
            configurations: columns.first().map_or(0, Series::len),
            correlator: Curve::of((0..).map(f64::from).zip(columns)),
            effective: effective.map(|effective| effective.curve()).unwrap_or_default(),
        }
    }
}

/// The channel of the quark mass.
pub const PCAC: &str = "pcac";

/// An entry for each track, and after them one for each pair that gives a PCAC mass.
pub fn spectrum(tracks: &[Track], chains: &Chains) -> Vec<Entry> {
    let mut entries: Vec<_> = tracks.par_iter().map(|track| mass(track, chains)).collect();
    for axial in tracks.iter().filter(|track| AXIAL.contains(&track.key.channel.as_str())) {
        let with = |channel: &str| Key { channel: channel.into(), ..axial.key.clone() };
        let find = |channel| {
            let key = with(channel);
            tracks.iter().find(|track| track.key == key)
        };
        let key = with(PCAC);
        if entries[tracks.len()..].iter().all(|entry| entry.key != key) {
            entries.extend(PION.into_iter().find_map(find).map(|p| pcac(key, axial, p, chains)));
        }
    }
    entries
}

const PHASES: &str = "the quarks' boundary factors in time do not cancel";

fn mass(track: &Track, chains: &Chains) -> Entry {
    let columns = chains.columns(&track.table());
    let resolved = &columns[..columns.len().min(track.resolved)];
    let effective = track.shape(columns.len()).map(|shape| Effective::mass(resolved, shape));
    Entry::new(track.key.clone(), &columns, effective.ok_or(PHASES))
}

fn pcac(key: Key, axial: &Track, pion: &Track, chains: &Chains) -> Entry {
    let (mut a, mut p) = (axial.table(), pion.table());
    a.retain(|index, _| p.contains_key(index));
    p.retain(|index, _| a.contains_key(index));
    let effective = if key.momentum != [0; 3] {
        Err("at a momentum, the PCAC relation needs the spatial currents too")
    } else if axial.moved_by_boundaries {
        Err(
            "the quarks' boundaries or twists in space give a momentum, at which the PCAC relation \
             needs the spatial currents too",
        )
    } else if axial.smeared_sink {
        Err("the PCAC relation holds only for a sink that is not smeared")
    } else if axial.shape(0).is_none() {
        Err(PHASES)
    } else {
        let mut pion_columns = chains.columns(&p);
        pion_columns.truncate(pion.resolved);
        Ok(Effective::pcac(&chains.columns(&a), &pion_columns))
    };
    Entry { configurations: a.len(), ..Entry::new(key, &[], effective) }
}
