//! All averages and fits over some chains.

use std::collections::{BTreeMap, HashMap};
use std::slice;

use serde::Serialize;

use super::chains::{Chains, History, Table};
use super::derived::units::Units;
use super::derived::{Analysis, Derived};
use super::doubts::{self, Exceptional};
use super::ensemble::Ensemble;
use super::options::ReportOptions;
use super::scale::{LEAST_NODES, REFERENCE, Scale};
use super::series::{Curve, Estimate, Series};
use super::spectrum::{Entry, spectrum};
use super::trajectories::Trajectories;

#[derive(Default, Serialize)]
pub struct Figures {
    pub plaquette: Option<Estimate>,
    pub t0: Option<Estimate>,
    pub w0: Option<Estimate>,
    pub polyakov_modulus: Option<Estimate>,
    pub charge: Option<Estimate>,
    pub charge_squared: Option<Estimate>,
    pub masses: Vec<Entry>,
    pub averaged_masses: Vec<Entry>,
    pub unfitted: Vec<Entry>,
    /// Of the halves of baryons that lie behind their sources, fitted or not.
    pub backward_masses: Vec<Entry>,
    #[serde(flatten)]
    pub derived: Derived,
    pub wilson_loops: Vec<WilsonLoop>,
    /// t²E.
    pub flow: Curve,
    pub histories: Histories,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hmc: Option<Trajectories>,
}

#[derive(Serialize)]
pub struct WilsonLoop {
    pub r: usize,
    pub t: usize,
    #[serde(flatten)]
    pub estimate: Estimate,
    pub history: History,
    #[serde(skip)]
    series: Series,
}

#[derive(Default, Serialize)]
pub struct Histories {
    pub names: Vec<String>,
    pub plaquette: History,
    pub polyakov_modulus: History,
    pub charge: History,
    pub t0: History,
    pub w0: History,
    /// The plaquette after every update.
    pub updates: Vec<f64>,
}

impl Figures {
    /// No average, but the histories of what was measured.
    pub fn unaveraged(ensemble: &Ensemble, chains: &Chains) -> Self {
        let updates = chains.list.iter().flat_map(|chain| chain.rows(&ensemble.updates));
        let histories = Histories {
            names: chains.members().map(|index| ensemble.names[index].clone()).collect(),
            plaquette: chains.first_column(&ensemble.plaquette),
            polyakov_modulus: chains.first_column(&ensemble.polyakov),
            charge: chains.first_column(&ensemble.charge),
            updates: updates.flatten().copied().collect(),
            ..Histories::default()
        };
        Self { histories, ..Self::default() }
    }

    pub fn of(
        ensemble: &Ensemble,
        chains: &Chains,
        options: &ReportOptions,
        notes: &mut Vec<String>,
    ) -> Self {
        let mut figures = Self::unaveraged(ensemble, chains);
        let t0 = figures.add_gauge_field(ensemble, chains, notes);
        figures.add_wilson_loops(ensemble, chains, notes);
        figures.hmc = Trajectories::of(&ensemble.stretches, chains, notes);
        figures.add_masses(ensemble, chains, options, notes);

        let units = units(ensemble, chains, options, t0).unwrap_or_else(|why| {
            notes.push(format!("no physical units: {why}"));
            Units::default()
        });
        let Self { masses, averaged_masses, backward_masses, .. } = &mut figures;
        for entry in masses.iter_mut().chain(averaged_masses).chain(backward_masses) {
            entry.mev = entry
                .fit()
                .and_then(|fit| units.energy(&chains.spread(&entry.table, fit.mass.clone())).mev);
        }
        let entries = figures.distinct_entries();
        notes.extend(note_on_bad_windows(&entries));
        let derived = Derived::of(&Analysis { ensemble, chains, options, entries, units }, notes);
        Self { derived, ..figures }
    }

    /// All entries but the members of means. A member with a fit stands in for a mean without one.
    fn distinct_entries(&self) -> Vec<&Entry> {
        let means: HashMap<_, _> = self
            .all_entries()
            .flat_map(|mean| mean.members.iter().map(move |member| (member, mean)))
            .collect();
        let counts = |entry: &&Entry| {
            let mean = means.get(&entry.key).filter(|_| entry.members.is_empty());
            mean.is_none_or(|mean| mean.fit().is_none() && entry.fit().is_some())
        };
        self.all_entries().filter(counts).collect()
    }

    /// Returns t₀.
    fn add_gauge_field(
        &mut self,
        ensemble: &Ensemble,
        chains: &Chains,
        notes: &mut Vec<String>,
    ) -> Option<Series> {
        let flow = chains.columns(&ensemble.flow);
        let times = &ensemble.flow_times[..flow.len()];
        let [t0, w0] = [Scale::T0, Scale::W0].map(|which| scale(which, times, &flow, notes));
        self.flow = Curve::of(times.iter().copied().zip(&flow));
        self.histories.t0 = chains.history(&ensemble.flow, t0.as_ref());
        self.histories.w0 = chains.history(&ensemble.flow, w0.as_ref());
        if self.histories.names.len() == 1 {
            notes.push("one configuration gives no errors".into());
        }

        let mean = |table: &Table| chains.columns(table).pop();
        let mut checked = |name: &str, series: Option<Series>| {
            notes.extend(doubts::of_average(name, series.as_ref()?));
            Some(series?.estimate())
        };
        self.plaquette = checked("the plaquette", mean(&ensemble.plaquette));
        self.polyakov_modulus = checked("the Polyakov loop", mean(&ensemble.polyakov));
        self.t0 = checked("t0", t0.clone());
        self.w0 = checked("w0", w0);
        self.charge = checked("the charge", mean(&ensemble.charge));
        let squares = ensemble.charge.iter().map(|(&index, q)| (index, vec![q[0] * q[0]]));
        let squares = mean(&squares.collect());
        // A square has a long tail, so a large first one says nothing of thermalisation.
        if let Some(squares) = squares {
            notes.extend(doubts::of_autocorrelation("Q²", &squares));
            self.charge_squared = Some(squares.estimate());
        }
        // Open boundaries leave no sectors.
        if !ensemble.open {
            notes.extend(doubts::frozen_topology(chains, &ensemble.charge));
        }
        t0
    }

    fn add_wilson_loops(&mut self, ensemble: &Ensemble, chains: &Chains, notes: &mut Vec<String>) {
        let average = |(&[r, t], table): (&[usize; 2], &Table)| {
            let series = chains.columns(table).pop()?;
            let history = chains.first_column(table);
            Some(WilsonLoop { r, t, estimate: series.estimate(), history, series })
        };
        self.wilson_loops = ensemble.wilson_loops.iter().filter_map(average).collect();
        let named = (self.wilson_loops.iter())
            .map(|w| (format!("that of r = {}, t = {}", w.r, w.t), slice::from_ref(&w.series)));
        notes.extend(doubts::of_many("Wilson loops", named));
    }

    fn add_masses(
        &mut self,
        ensemble: &Ensemble,
        chains: &Chains,
        options: &ReportOptions,
        notes: &mut Vec<String>,
    ) {
        let tracks = &ensemble.tracks;
        self.masses = spectrum(&tracks.all, chains, options);
        self.averaged_masses = spectrum(&tracks.averages(), chains, options);
        for entries in [&mut self.masses, &mut self.averaged_masses] {
            self.backward_masses.extend(entries.extract_if(.., |entry| entry.key.is_backward));
            self.unfitted.extend(entries.extract_if(.., |entry| entry.fit().is_none()));
        }
        let named = self.entries().map(|entry| (entry.key.to_string(), &entry.watched[..]));
        notes.extend(doubts::of_many("correlators and masses", named));
        notes.extend(self.exceptional_configurations(&ensemble.names));
        let unresolved = tracks.all.iter().filter(|track| track.resolved < usize::MAX);
        notes.extend(unresolved.min_by_key(|track| track.resolved).map(|track| {
            format!(
                "slices that the solves did not resolve are left out, as t ≥ {} of {}",
                track.resolved, track.key
            )
        }));
    }

    /// A note for each, on the correlator that it dominates most.
    fn exceptional_configurations(&self, names: &[String]) -> Vec<String> {
        let mut found: Vec<_> =
            self.entries().filter_map(|e| Some((e.exceptional?, &e.key))).collect();
        found.sort_by(|a, b| a.0.share.total_cmp(&b.0.share));
        let worst: BTreeMap<_, _> = found.into_iter().map(|found| (found.0.index, found)).collect();
        let note = |(Exceptional { index, slice, share }, key)| {
            format!(
                "{} is an exceptional configuration: it supplies {:.0}% of {key} at t = {slice}, so \
                 that correlator's mean and error are not reliable",
                names[index],
                100.0 * share
            )
        };
        worst.into_values().map(note).collect()
    }

    /// The averages that exist, with their names.
    pub fn averages(&self) -> impl Iterator<Item = (&'static str, Estimate)> {
        let derived = &self.derived;
        let (potential, physical) = (derived.potential.as_ref(), derived.physical.as_ref());
        let all = [
            ("plaquette", self.plaquette),
            ("t0/a²", self.t0),
            ("w0/a", self.w0),
            ("|Polyakov loop|", self.polyakov_modulus),
            ("charge Q", self.charge),
            ("Q²", self.charge_squared),
            ("a⁴χ of topology", derived.topological_susceptibility),
            ("χ of the loop", derived.polyakov_susceptibility),
            ("r0/a", potential.and_then(|potential| potential.r0)),
            ("r1/a", potential.and_then(|potential| potential.r1)),
            (
                "a²σ",
                potential.and_then(|potential| Some(potential.cornell.as_ref()?.string_tension)),
            ),
            ("a in fm", physical.map(|physical| physical.spacing_fm)),
            ("r0 in fm", physical.and_then(|physical| physical.r0_fm)),
            ("χ^¼ in MeV", physical.and_then(|physical| physical.topological_susceptibility_mev)),
        ];
        all.into_iter().filter_map(|(name, estimate)| Some((name, estimate?)))
    }

    /// The entry of each of the summary's hadrons.
    pub fn summarised(&self) -> impl Iterator<Item = &Entry> {
        let mut by_key = HashMap::new();
        for entry in self.all_entries() {
            // A mean may have the key of one of its members, and then stands for it.
            let known = by_key.entry(&entry.key).or_insert(entry);
            if !entry.members.is_empty() && (entry.fit().is_some() || known.fit().is_none()) {
                *known = entry;
            }
        }
        self.derived.hadrons.iter().map(move |hadron| by_key[&hadron.key])
    }

    /// All correlators ahead of their sources, the most telling first.
    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.averaged_masses.iter().chain(&self.masses).chain(&self.unfitted)
    }

    /// The same, and then those behind their sources.
    pub fn all_entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries().chain(&self.backward_masses)
    }
}

/// Those that the options ask for, if they do. The error says why they cannot be had.
fn units(
    ensemble: &Ensemble,
    chains: &Chains,
    options: &ReportOptions,
    t0: Option<Series>,
) -> Result<Units, &'static str> {
    let Some(root) = options.sqrt_t0_fm else { return Ok(Units::default()) };
    if ensemble.tracks.all.iter().any(|track| !track.nature.is_isotropic()) {
        return Err("the lattice is anisotropic");
    }
    let t0 = t0.ok_or("there is no t0, which takes [flow] in the deck")?;
    Ok(Units::of(&chains.spread(&ensemble.flow, t0.into()), root))
}

fn note_on_bad_windows(entries: &[&Entry]) -> Option<String> {
    let bad: Vec<_> = entries.iter().filter(|entry| entry.has_a_bad_window()).collect();
    let first = bad.first()?;
    let outcome = match first.fit() {
        Some(fit) => format!("χ²/dof = {:.1}", fit.chi2_per_dof),
        None => first.outcome.to_string(),
    };
    Some(format!(
        "the chosen windows do not suit {} correlator(s); {} has {outcome}",
        bad.len(),
        first.key
    ))
}

fn scale(scale: Scale, times: &[f64], flow: &[Series], notes: &mut Vec<String>) -> Option<Series> {
    let name = scale.name();
    let end = times.last()?;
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
