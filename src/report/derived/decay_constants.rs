//! Decay constants, with ⟨0|A_t|π⟩ = M f and ⟨0|V_k|ρ⟩ = M f ε_k. The pion's is then 130 MeV.

use serde::Serialize;

use super::Analysis;
use super::units::Energy;
use crate::quarks::SourceKind;
use crate::report::chains::on_shared_configurations;
use crate::report::effective::Effective;
use crate::report::key::{IMPROVED_PCAC, Key, PCAC, RESIDUAL};
use crate::report::nature::{GAMMA_5, SPATIAL_GAMMAS};
use crate::report::quantity::Quantity;
use crate::report::spectrum::Entry;

#[derive(Serialize)]
pub struct DecayConstant {
    /// Of the correlator that gives the mass and the amplitude.
    #[serde(flatten)]
    pub key: Key,
    #[serde(flatten)]
    pub constant: Energy,
    /// Whether it has c_A, and whether it has Z_A or Z_V.
    pub improved: bool,
    pub renormalised: bool,
}

pub fn of(analysis: &Analysis) -> Vec<DecayConstant> {
    analysis.entries.iter().filter_map(|entry| of_entry(analysis, entry)).collect()
}

fn of_entry(analysis: &Analysis, entry: &Entry) -> Option<DecayConstant> {
    let nature = &entry.nature;
    let options = analysis.options;
    let [gamma, _] = nature.gammas.filter(|[sink, source]| sink == source)?;
    // A boundary near the source would change the amplitude.
    if !(nature.is_at_rest()
        && nature.is_isotropic()
        && nature.sink_smear.is_none()
        && entry.is_periodic())
    {
        return None;
    }
    let (mass, amplitude) = (analysis.mass(entry)?, local_amplitude(analysis, entry)?);
    let is_pion = gamma == GAMMA_5;
    let is_chiral = nature.is_chiral();
    let (bare, factor) = if is_chiral && is_pion {
        // Their axial Ward identity needs no renormalisation. A staggered loop holds four tastes.
        let constant = |m: f64, a: f64, quarks: f64| quarks * (2.0 * a / m).sqrt() / m;
        let quarks = nature.quark_masses();
        let bare = if nature.is_staggered() {
            Quantity::of([&mass, &amplitude], |[m, a]| constant(m, a / 4.0, quarks))
        } else {
            let parts = [&mass, &amplitude, &quark_mass(analysis, entry, RESIDUAL)?];
            Quantity::of(parts, |[m, a, residual]| constant(m, a, quarks + 2.0 * residual))
        };
        (bare?, Some(1.0))
    } else if nature.is_charged_pion() {
        // The vector Ward identity needs no renormalisation. At maximal twist, that current is the axial one.
        let mu: f64 = nature.quarks.iter().filter_map(|quark| quark.mu).map(f64::abs).sum();
        let constant = |[m, a]: [f64; 2]| mu * (2.0 * a / m).sqrt() / m.sinh();
        (Quantity::of([&mass, &amplitude], constant)?, Some(1.0))
    } else if nature.is_twisted() || nature.is_staggered() {
        return None;
    } else if is_pion {
        let channel = if options.c_a.is_some() { IMPROVED_PCAC } else { PCAC };
        let quark = quark_mass(analysis, entry, channel)?;
        // On the ground state, the PCAC relation turns the density into the current.
        let constant = |[m, a, quark]: [f64; 3]| 2.0 * quark * (2.0 * a / m).sqrt() / m.sinh();
        (Quantity::of([&mass, &amplitude, &quark], constant)?, options.z_a)
    } else if SPATIAL_GAMMAS.contains(&gamma) {
        (Quantity::of([&mass, &amplitude], |[m, a]| (2.0 * a / m).sqrt())?, options.z_v)
    } else {
        return None;
    };
    Some(DecayConstant {
        key: entry.key.clone(),
        constant: analysis.units.energy(&Quantity::of([&bare], |[f]| f * factor.unwrap_or(1.0))?),
        improved: is_pion && options.c_a.is_some() && !nature.is_twisted() && !is_chiral,
        renormalised: factor.is_some(),
    })
}

/// The mass in this `channel` of the quarks of a meson, from the same source and sink.
fn quark_mass(analysis: &Analysis, meson: &Entry, channel: &str) -> Option<Quantity> {
    let is_its_own = |other: &&&Entry| {
        other.key.channel == channel
            && other.key.quarks == meson.key.quarks
            && other.nature.has_the_ends_of(&meson.nature)
            && other.nature.is_at_rest()
    };
    analysis.mass(analysis.entries.iter().find(is_its_own)?)
}

/// The amplitude that a point source without smearing would give, for an entry whose sink has none.
fn local_amplitude(analysis: &Analysis, entry: &Entry) -> Option<Quantity> {
    let Analysis { chains, ensemble, .. } = analysis;
    let sources = match entry.nature.source_kind? {
        SourceKind::Point => 1.0,
        SourceKind::Z2 => ensemble.lattice[..3].iter().product::<usize>() as f64,
        // It is a sum of point sources only if the gauge is not fixed, which no file says.
        SourceKind::Wall | SourceKind::CornerWall | SourceKind::Momentum => return None,
    };
    let amplitude = chains.spread(&entry.table, entry.fit()?.amplitude.clone()?);
    let Some(smear) = entry.nature.source_smear else {
        return Quantity::of([&amplitude], |[a]| a.abs() / sources);
    };
    // Smearing at both ends lets other tastes into a staggered meson.
    if entry.nature.is_staggered() {
        return None;
    }
    let is_smeared_alike = |other: &&&Entry| {
        let with_our_sink = Key { sink: entry.nature.kin.sink.clone(), ..other.nature.kin.clone() };
        other.nature.sink_smear == Some(smear) && with_our_sink == entry.nature.kin
    };
    let smeared = analysis.entries.iter().find(is_smeared_alike)?;
    let tables = on_shared_configurations([&entry.table, &smeared.table]);
    let [mut ours, theirs] = tables.each_ref().map(|table| chains.columns(table));
    ours.truncate(entry.correlator.t.len());
    let ratio = Effective::ratio(&ours, &theirs, entry.choice).fit().ok()?.mass;
    Quantity::of([&amplitude, &chains.spread(&tables[0], ratio)], |[a, ratio]| {
        (a * ratio).abs() / sources
    })
}
