//! The PCAC mass and a domain wall's residual mass, each from a current and the pion.

use super::chains::{Chains, on_shared_configurations};
use super::effective::Effective;
use super::key::{IMPROVED_PCAC, Key, PCAC, RESIDUAL};
use super::nature::Nature;
use super::options::ReportOptions;
use super::spectrum::{Entry, PHASES, Subject};
use super::tracks::Track;
use crate::quarks::MIDPOINT;

/// The names of the two correlators of the PCAC mass.
const AXIAL: [&str; 2] = ["a4p", "gtg5/g5"];
const PION: [&str; 3] = ["pion", "g5/g5", "gamma_15"];

/// Whether a correlator's `channel` enters the quark mass that has the channel `mass`.
pub fn is_needed_for(channel: &str, mass: &str) -> bool {
    match mass {
        PCAC | IMPROVED_PCAC => AXIAL.contains(&channel) || PION.contains(&channel),
        RESIDUAL => channel == MIDPOINT || PION.contains(&channel),
        _ => false,
    }
}

/// An entry for each quark mass that a pair of these tracks gives.
pub fn quark_masses(tracks: &[Track], chains: &Chains, options: &ReportOptions) -> Vec<Entry> {
    let currents = [(PCAC, 0.0)].into_iter().chain(options.c_a.map(|c_a| (IMPROVED_PCAC, c_a)));
    let mut entries: Vec<Entry> = Vec::new();
    for track in tracks {
        let masses = match track.key.channel.as_str() {
            MIDPOINT => vec![(RESIDUAL, 0.0)],
            channel if AXIAL.contains(&channel) => currents.clone().collect(),
            _ => continue,
        };
        let find = |channel| {
            let key = in_channel(&track.key, channel);
            tracks.iter().find(|track| track.key == key)
        };
        let Some(pion) = PION.into_iter().find_map(find) else { continue };
        for (channel, c_a) in masses {
            let key = in_channel(&track.key, channel);
            if entries.iter().all(|entry| entry.key != key) {
                entries.push(quark_mass(key, [track, pion], c_a, chains, options));
            }
        }
    }
    entries
}

fn in_channel(key: &Key, channel: &str) -> Key {
    Key { channel: channel.into(), ..key.clone() }
}

/// The PCAC mass from an axial current or, from `j5q` in its place, the residual mass.
fn quark_mass(
    key: Key,
    [current, pion]: [&Track; 2],
    c_a: f64,
    chains: &Chains,
    options: &ReportOptions,
) -> Entry {
    let members = Vec::from_iter(current.members.iter().map(|own| in_channel(own, &key.channel)));
    let choice = options.choice(&key, &members);
    let [table, pion_table] = on_shared_configurations([&current.table(), &pion.table()]);
    let numerator = chains.columns(&table);
    let mut denominator = chains.columns(&pion_table);
    denominator.truncate(pion.resolved);
    let effective = if key.channel == RESIDUAL {
        check_residual(current).map(|()| Effective::ratio(&numerator, &denominator, choice))
    } else {
        check_pcac(current).map(|()| Effective::pcac(&numerator, &denominator, c_a, choice))
    };
    let fit = match &effective {
        Ok(effective) => effective.fit().map_err(|failure| failure.to_string()),
        Err(reason) => Err(reason.to_string()),
    };
    let name = match key.channel.as_str() {
        PCAC => "PCAC quark",
        IMPROVED_PCAC => "improved PCAC quark",
        _ => "residual quark",
    };
    let nature = Nature { hadron: Some(name.into()), gammas: None, ..current.nature.clone() };
    let subject = Subject { key, members, nature, table, decay: None, choice };
    subject.entry(&[], chains, effective.ok(), fit)
}

/// The error says why this midpoint density gives no residual mass.
fn check_residual(midpoint: &Track) -> Result<(), &'static str> {
    if midpoint.nature.sink_smear.is_some() {
        Err("the residual mass needs a sink that is not smeared")
    } else if !midpoint.nature.is_chiral() {
        Err("the residual mass needs quarks that differ only in their masses, and whose b and c \
             are the same from either wall")
    } else {
        Ok(())
    }
}

/// The error says why this axial current gives no PCAC mass.
fn check_pcac(axial: &Track) -> Result<(), &'static str> {
    if axial.key.momentum != [0; 3] {
        Err("at a momentum, the PCAC relation needs the spatial currents too")
    } else if axial.nature.is_moved_by_boundaries() {
        Err(
            "the quarks' boundaries or twists in space give a momentum, at which the PCAC relation \
             needs the spatial currents too",
        )
    } else if axial.nature.is_neutral_by_twist() {
        Err("the PCAC mass of twisted quarks is that of the charged pion, whose two mu have one \
             sign")
    } else if axial.nature.sink_smear.is_some() {
        Err("the PCAC relation holds only for a sink that is not smeared")
    } else if axial.decay(0).is_none() {
        Err(PHASES)
    } else {
        Ok(())
    }
}
