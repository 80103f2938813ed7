//! Averages, fits and plots of a run's results. Nothing here is collective.
//!
//! `ensemble` gathers the result files into tables, with `chains` for their order and `tracks` for
//! the correlators. A column of a table becomes a `series`, which carries its error through every
//! function: `scale` makes t₀ and w₀ of the flow, and `spectrum` fits a `plateau` to each `effective`
//! mass. `trajectories` follows the HMC. The [`Report`] is `report.json`; `page` and `summary` only
//! show it.

mod chains;
mod effective;
mod ensemble;
mod page;
mod plateau;
mod plot;
mod scale;
mod series;
mod spectrum;
mod summary;
#[cfg(test)]
mod tests;
mod tracks;
mod trajectories;

use std::path::Path;

use serde::Serialize;

use self::chains::Table;
use self::ensemble::Ensemble;
use self::scale::{LEAST_NODES, REFERENCE, Scale};
use self::series::{Curve, Estimate, Series};
use self::spectrum::{Entry, spectrum};
use self::trajectories::Trajectories;

/// The version of the layout of `report.json`.
const FORMAT: u32 = 1;

/// With fewer independent configurations, an error is itself uncertain by over a third.
const FEW_INDEPENDENT: f64 = 15.0;

#[derive(Serialize)]
pub struct Report {
    format: u32,
    version: &'static str,
    configurations: usize,
    chains: usize,
    lattice: [usize; 4],
    open: bool,
    notes: Vec<String>,
    plaquette: Estimate,
    t0: Option<Estimate>,
    w0: Option<Estimate>,
    polyakov_modulus: Option<Estimate>,
    charge: Option<Estimate>,
    charge_squared: Option<Estimate>,
    masses: Vec<Entry>,
    averaged_masses: Vec<Entry>,
    unfitted: Vec<Entry>,
    wilson_loops: Vec<WilsonLoop>,
    /// t²E.
    flow: Curve,
    histories: Histories,
    #[serde(skip_serializing_if = "Option::is_none")]
    hmc: Option<Trajectories>,
    #[serde(skip)]
    deck: String,
}

#[derive(Serialize)]
struct WilsonLoop {
    r: usize,
    t: usize,
    #[serde(flatten)]
    estimate: Estimate,
}

#[derive(Serialize)]
struct Histories {
    names: Vec<String>,
    plaquette: Vec<f64>,
    charge: Vec<Option<f64>>,
    updates: Vec<f64>,
}

impl Report {
    /// Analyses an output folder, without the first `skip` configurations of each chain. The error
    /// says what is wrong with the folder.
    pub fn of(output: &Path, skip: usize) -> Result<Self, String> {
        let ensemble = Ensemble::read(output, skip)?;
        let Ensemble { chains, tracks, flow_times, mut notes, .. } = ensemble;
        let mean = |table: &Table| chains.columns(table).pop();
        let plaquette = mean(&ensemble.plaquette).expect("every result has a plaquette");
        let charge = mean(&ensemble.charge);
        let squares = ensemble.charge.iter().map(|(&index, q)| (index, vec![q[0] * q[0]]));
        let flow = chains.columns(&ensemble.flow);
        let [t0, w0] = [Scale::T0, Scale::W0].map(|s| scale(s, &flow_times, &flow, &mut notes));

        if plaquette.len() == 1 {
            notes.push("one configuration gives no errors".into());
        }
        let watched = [
            ("the plaquette", Some(&plaquette)),
            ("t0", t0.as_ref()),
            ("the charge", charge.as_ref()),
        ];
        notes.extend(watched.into_iter().filter_map(|(name, series)| doubt(name, series?)));

        let hmc = Trajectories::of(&ensemble.stretches, &chains, &mut notes);

        let mut unfitted = Vec::new();
        let [masses, averaged_masses] = [&tracks.all, &tracks.averages()].map(|tracks| {
            let mut entries = spectrum(tracks, &chains);
            unfitted.extend(entries.extract_if(.., |entry| entry.fit().is_none()));
            entries
        });
        let wilson_loops = (ensemble.wilson_loops.iter()).filter_map(|(&[r, t], table)| {
            Some(WilsonLoop { r, t, estimate: mean(table)?.estimate() })
        });
        let estimate = |series: Option<Series>| series.map(|series| series.estimate());
        let charges = (0..plaquette.len()).map(|index| Some(ensemble.charge.get(&index)?[0]));
        Ok(Self {
            format: FORMAT,
            version: env!("CARGO_PKG_VERSION"),
            configurations: plaquette.len(),
            chains: chains.count(),
            lattice: ensemble.lattice,
            open: ensemble.open,
            notes,
            plaquette: plaquette.estimate(),
            t0: estimate(t0),
            w0: estimate(w0),
            polyakov_modulus: estimate(mean(&ensemble.polyakov)),
            charge: estimate(charge),
            charge_squared: estimate(mean(&squares.collect())),
            masses,
            averaged_masses,
            unfitted,
            wilson_loops: wilson_loops.collect(),
            flow: Curve::of(flow_times.iter().copied().zip(&flow)),
            histories: Histories {
                plaquette: ensemble.plaquette.values().map(|row| row[0]).collect(),
                charge: charges.collect(),
                updates: ensemble.updates,
                names: chains.names,
            },
            hmc,
            deck: ensemble.deck,
        })
    }

    pub fn json(&self) -> String {
        serde_json::to_string_pretty(self).expect("a report converts to JSON") + "\n"
    }

    /// The averages that exist, with their names.
    fn averages(&self) -> impl Iterator<Item = (&'static str, Estimate)> {
        let all = [
            ("plaquette", Some(self.plaquette)),
            ("t0/a²", self.t0),
            ("w0/a", self.w0),
            ("|Polyakov loop|", self.polyakov_modulus),
            ("charge Q", self.charge),
            ("Q²", self.charge_squared),
        ];
        all.into_iter().filter_map(|(name, estimate)| Some((name, estimate?)))
    }

    /// All correlators, the most telling first.
    fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.averaged_masses.iter().chain(&self.masses).chain(&self.unfitted)
    }

    /// As "40 configurations of 8×8×8×16".
    fn ensemble(&self) -> String {
        let (count, size) = (self.configurations, self.lattice.map(|n| n.to_string()).join("×"));
        let plural = if count == 1 { "" } else { "s" };
        let open = if self.open { ", open in time" } else { "" };
        let chains =
            if self.chains > 1 { format!(", in {} chains", self.chains) } else { "".into() };
        format!("{count} configuration{plural} of {size}{open}{chains}")
    }
}

fn scale(scale: Scale, times: &[f64], flow: &[Series], notes: &mut Vec<String>) -> Option<Series> {
    let (name, end) = (scale.name(), times.last()?);
    let Some(crossing) = scale.find(times, flow) else {
        notes.push(if times.len() < LEAST_NODES {
            format!(
                "no {name}: it takes {LEAST_NODES} measurements of the flow; lower flow.every, or \
                 raise flow.time"
            )
        } else {
            format!(
                "no {name}: the flow up to t = {end:.3} does not cross {REFERENCE}; raise flow.time"
            )
        });
        return None;
    };
    if crossing.series.estimate().error.is_some_and(|error| crossing.interpolation > error) {
        notes.push(format!(
            "interpolating the flow may shift {name} by {:.1e}, which is not in its error; lower \
             flow.every",
            crossing.interpolation
        ));
    }
    Some(crossing.series)
}

/// Why the error of an average may not be trusted.
fn doubt(name: &str, series: &Series) -> Option<String> {
    let independent = series.len() as f64 / (2.0 * series.estimate().tau_int?);
    if series.starts_far_off() {
        Some(format!(
            "{name} starts far from where it settles, so the first configurations may not be \
             thermalised; leave them out with --skip"
        ))
    } else {
        (independent < FEW_INDEPENDENT).then(|| {
            format!(
                "{name} has only about {independent:.0} independent configurations, so its error is \
                 rough and may be too small"
            )
        })
    }
}
