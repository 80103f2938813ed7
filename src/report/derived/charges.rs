//! The bare charges of hadrons at rest, and the factor Z_V of the local vector current.

use indexmap::IndexMap;
use num_complex::Complex64;
use serde::Serialize;

use super::ratios::{Extraction, Profile, Profiles, Ratios, by_separation, combined};
use crate::math::gamma::GammaProduct;
use crate::measure::{Hadron, Insertion};
use crate::quarks::{Channel, gammas};
use crate::report::insertions::{Ends, Label};
use crate::report::quantity::Quantity;
use crate::report::series::Curve;

const VECTOR: &str = "vector";
const ISOVECTOR: &str = "u-d";

#[derive(Serialize)]
pub struct Charge {
    #[serde(flatten)]
    pub hadron: Ends,
    pub charge: &'static str,
    /// An insertion, or the difference or the sum of a nucleon's two.
    pub flavour: String,
    #[serde(flatten)]
    pub extraction: Extraction,
    /// Of an isovector charge: its plateaus over those of the vector charge.
    pub over_vector: Option<Curve>,
}

impl Charge {
    pub fn title(&self) -> String {
        format!("{} charge {} of {}", self.charge, self.flavour, self.hadron)
    }

    /// Whether papers quote it: it has no disconnected part, or else is a meson's or has no isospin.
    pub fn is_quoted(&self) -> bool {
        self.flavour == ISOVECTOR || self.hadron.diquark.is_none() || !self.hadron.is_degenerate
    }
}

/// Z_V (1 + b_V a m) by separation: what makes the local current's charge the number of quarks.
#[derive(Serialize)]
pub struct VectorFactor {
    #[serde(flatten)]
    pub hadron: Ends,
    pub flavour: String,
    pub values: Curve,
}

/// The charge that a ratio tends to, and the factor that it comes with: the trace of the operator with the
/// sink's projector.
fn charge_of(label: &Label) -> Option<(&'static str, Complex64)> {
    // A twist turns both the operator and the hadron into others.
    if label.hadron.is_twisted {
        return None;
    }
    let is_at_rest = label.to.is_none() && [label.momentum, label.transfer] == [[0; 3]; 2];
    let (_, gamma) = gammas().find(|&(name, _)| is_at_rest && name == label.operator)?;
    let charge = match gamma.index {
        8 => VECTOR,
        // The others have a factor such as m/E.
        _ if label.hadron.is_moved => return None,
        0 => "scalar",
        11 | 13 | 14 => "axial",
        3 | 5 | 6 => "tensor",
        _ => return None,
    };
    let Some(diquark) = label.hadron.diquark else {
        let channel = Channel::named(&label.channel)?;
        let is_pion = [channel.sink, channel.source] == [GammaProduct::FIVE; 2];
        return (is_pion && gamma.index % 8 == 0).then_some((charge, Complex64::ONE));
    };
    let Hadron::Nucleon { projector, .. } = Hadron::nucleon(&label.channel, diquark)? else {
        return None;
    };
    let factor = (projector * gamma.matrix()).trace() / 2.0;
    (factor != Complex64::ZERO).then_some((charge, factor))
}

/// For each hadron, charge and flavour, the mean over the ratios that tend to it.
fn flavours<'a>(ratios: &Ratios<'a>) -> IndexMap<(&'a Ends, &'static str, String), Profiles> {
    let mut kin: IndexMap<_, Vec<_>> = IndexMap::new();
    for (label, [re, im]) in ratios {
        let Some((charge, factor)) = charge_of(label) else { continue };
        let part = if factor.im == 0.0 { (1.0 / factor.re, re) } else { (1.0 / factor.im, im) };
        kin.entry((&label.hadron, charge, label.insertion)).or_default().push(part);
    }
    let mean = |terms: &Vec<(f64, &Profiles)>| {
        let separations = terms.iter().flat_map(|(_, profiles)| profiles.keys());
        let at = |separation: &usize| {
            let present = Vec::from_iter(
                terms.iter().filter(|(_, profiles)| profiles.contains_key(separation)),
            );
            let shares = Vec::from_iter(
                present
                    .iter()
                    .map(|&&(factor, profiles)| (factor / present.len() as f64, profiles)),
            );
            combined(&shares).remove_entry(separation)
        };
        separations.filter_map(at).collect::<Profiles>()
    };
    let means: IndexMap<_, _> = kin.iter().map(|(&key, terms)| (key, mean(terms))).collect();
    let mut all = IndexMap::new();
    for (&(hadron, charge, insertion), profiles) in &means {
        let d = means.get(&(hadron, charge, Insertion::D)).filter(|_| hadron.is_degenerate);
        if let (Insertion::U, Some(d)) = (insertion, d) {
            for (flavour, sign) in [(ISOVECTOR, -1.0), ("u+d", 1.0)] {
                all.insert(
                    (hadron, charge, flavour.into()),
                    combined(&[(1.0, profiles), (sign, d)]),
                );
            }
        }
        all.insert((hadron, charge, insertion.to_string()), profiles.clone());
    }
    all
}

pub fn of(ratios: &Ratios) -> Vec<Charge> {
    let all = flavours(ratios);
    let charge = |(&(hadron, charge, ref flavour), profiles): (
        &(&Ends, &'static str, String),
        &Profiles,
    )| {
        let vector = all
            .get(&(hadron, VECTOR, flavour.clone()))
            .filter(|_| flavour == ISOVECTOR && charge != VECTOR);
        let over = |vector: &Profiles| {
            by_separation(profiles, |t, own| {
                Quantity::of([&own.plateau()?, &vector.get(&t)?.plateau()?], |[own, vector]| {
                    own / vector
                })
            })
        };
        Charge {
            hadron: hadron.clone(),
            charge,
            flavour: flavour.clone(),
            extraction: Extraction::of(profiles),
            over_vector: vector.map(over),
        }
    };
    all.iter().map(charge).collect()
}

/// The conserved current jumps at the sink by the number of quarks. So does the local one once it is
/// renormalised, whatever runs round the other side of the lattice.
pub fn vector_factors(ratios: &Ratios) -> Vec<VectorFactor> {
    let all = flavours(ratios);
    let factor =
        |((hadron, charge, flavour), profiles): (&(&Ends, &'static str, String), &Profiles)| {
            let has_isovector = all.contains_key(&(*hadron, VECTOR, ISOVECTOR.to_owned()));
            let quarks = match flavour.as_str() {
                _ if *charge != VECTOR || has_isovector != (flavour == ISOVECTOR) => return None,
                "u" => 2.0,
                "antiquark" => -1.0,
                _ => 1.0,
            };
            let value = |_, profile: &Profile| {
                Quantity::of(
                    [&profile.plateau()?, profile.outside.as_ref()?],
                    |[inside, outside]| quarks / (inside - outside),
                )
            };
            Some(VectorFactor {
                hadron: (*hadron).clone(),
                flavour: flavour.clone(),
                values: by_separation(profiles, value),
            })
        };
    all.iter().filter_map(factor).collect()
}
