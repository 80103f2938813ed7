//! What papers quote, from the fits of the report. Every number keeps its correlations with the others.

pub mod charges;
pub mod critical;
pub mod decay_constants;
pub mod dispersion;
pub mod gevp;
pub mod hadrons;
pub mod potential;
pub mod ratios;
pub mod units;

use std::hash::Hash;

use indexmap::IndexMap;
use serde::Serialize;

use self::units::{Physical, Units};
use super::chains::{Chains, Table};
use super::ensemble::Ensemble;
use super::options::ReportOptions;
use super::quantity::Quantity;
use super::series::{Estimate, Series};
use super::spectrum::Entry;

/// A straight line or a potential that misses a point by this many errors earns a note.
const LARGEST_MISS: f64 = 3.0;

/// What the derivations share.
pub struct Analysis<'a> {
    pub ensemble: &'a Ensemble,
    pub chains: &'a Chains,
    pub options: &'a ReportOptions,
    /// Each correlator once: as a mean over its kin if it has any.
    pub entries: Vec<&'a Entry>,
    pub units: Units,
}

#[derive(Default, Serialize)]
pub struct Derived {
    pub hadrons: Vec<hadrons::Hadron>,
    pub splittings: Vec<hadrons::Splitting>,
    pub decay_constants: Vec<decay_constants::DecayConstant>,
    pub critical_kappa: Vec<critical::CriticalKappa>,
    pub dispersion: Vec<dispersion::Dispersion>,
    pub gevp: Vec<gevp::Gevp>,
    pub ratios: Vec<ratios::Ratio>,
    pub charges: Vec<charges::Charge>,
    pub z_v: Vec<charges::VectorFactor>,
    pub potential: Option<potential::Potential>,
    pub topological_susceptibility: Option<Estimate>,
    pub polyakov_susceptibility: Option<Estimate>,
    pub physical: Option<Physical>,
}

impl Derived {
    pub fn of(analysis: &Analysis, notes: &mut Vec<String>) -> Self {
        let Analysis { ensemble, units, .. } = analysis;
        let [x, y, z, t] = ensemble.lattice.map(|extent| extent as f64);
        // With open boundaries the charge is no sum over the bulk alone.
        let topological = (analysis.moment(&ensemble.charge, 2).filter(|_| !ensemble.open))
            .and_then(|square| Quantity::of([&square], |[square]| square / (x * y * z * t)));
        let moments =
            analysis.moment(&ensemble.polyakov, 1).zip(analysis.moment(&ensemble.polyakov, 2));
        let polyakov = moments.and_then(|(mean, square)| {
            Quantity::of([&mean, &square], |[mean, square]| x * y * z * (square - mean * mean))
        });
        let potential = potential::of(analysis, notes);
        let r0 = potential.as_ref().and_then(|potential| potential.scale.as_ref());
        let chosen = hadrons::chosen(analysis);
        let ratios = ratios::of(analysis, notes);
        let flavours = charges::flavours(&ratios);
        Self {
            charges: charges::of(&flavours),
            z_v: charges::vector_factors(&flavours),
            ratios: ratios
                .iter()
                .map(|(&label, ratios)| ratios::Ratio::of(label, ratios))
                .collect(),
            hadrons: hadrons::table(analysis, &chosen),
            splittings: hadrons::splittings(analysis, &chosen),
            decay_constants: decay_constants::of(analysis),
            critical_kappa: critical::of(analysis, notes),
            dispersion: dispersion::of(analysis),
            gevp: gevp::of(analysis, notes),
            physical: units.physical(ensemble.lattice, r0, topological.as_ref()),
            potential,
            topological_susceptibility: topological.as_ref().map(Quantity::estimate),
            polyakov_susceptibility: polyakov
                .filter(|chi| chi.series.len() > 1)
                .as_ref()
                .map(Quantity::estimate),
        }
    }
}

impl Analysis<'_> {
    /// The mean of a power of a table's first column.
    fn moment(&self, table: &Table, power: i32) -> Option<Quantity> {
        let powers: Table =
            table.iter().map(|(&index, row)| (index, vec![row[0].powi(power)])).collect();
        let mean: Series = self.chains.columns(&powers).pop()?;
        Some(self.chains.spread(table, mean.into()))
    }

    /// An entry's mass, on all configurations.
    fn mass(&self, entry: &Entry) -> Option<Quantity> {
        Some(self.chains.spread(&entry.table, entry.fit()?.mass.clone()))
    }
}

/// Of these entries, the one with the smallest error, or else the first. A sound fit to a window of the
/// user's comes before all others, and an unsound one after.
fn most_precise<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> Option<&'a Entry> {
    let error =
        |entry: &Entry| entry.fit().and_then(|fit| fit.estimate.error).unwrap_or(f64::INFINITY);
    let rank =
        |entry: &Entry| (entry.fit().is_none(), entry.has_a_bad_window(), entry.choice.is_none());
    entries.into_iter().min_by(|a, b| rank(a).cmp(&rank(b)).then(error(a).total_cmp(&error(b))))
}

/// The entries by their `label`, in the order of their first. Those without one are left out.
fn groups<'a, L: Hash + Eq>(
    entries: &[&'a Entry],
    label: impl Fn(&'a Entry) -> Option<L>,
) -> impl Iterator<Item = Vec<&'a Entry>> {
    let mut groups: IndexMap<L, Vec<&Entry>> = IndexMap::new();
    for (label, entry) in entries.iter().filter_map(|&entry| Some((label(entry)?, entry))) {
        groups.entry(label).or_default().push(entry);
    }
    groups.into_values()
}
