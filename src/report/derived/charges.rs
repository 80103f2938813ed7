//! The bare charges of hadrons at rest, and the factor Z_V of the local vector current.

use indexmap::IndexMap;
use num_complex::Complex64;
use serde::Serialize;

use super::ratios::{Extraction, Profiles, Ratios, by_separation, combined};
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
    // The bits 1, 2, 4 and 8 stand for γ_x, γ_y, γ_z and γ_t.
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
        return (is_pion && matches!(charge, VECTOR | "scalar"))
            .then_some((charge, Complex64::ONE));
    };
    let Hadron::Nucleon { projector, .. } = Hadron::nucleon(&label.channel, diquark)? else {
        return None;
    };
    let factor = (projector * gamma.matrix()).trace() / 2.0;
    (factor != Complex64::ZERO).then_some((charge, factor))
}

/// By hadron, charge and flavour.
pub type Flavours<'a> = IndexMap<(&'a Ends, &'static str, String), Profiles>;

/// For each hadron, charge and flavour, the mean over the ratios that tend to it.
pub fn flavours<'a>(ratios: &Ratios<'a>) -> Flavours<'a> {
    let mut terms: IndexMap<_, Vec<_>> = IndexMap::new();
    for (label, [re, im]) in ratios {
        let Some((charge, factor)) = charge_of(label) else { continue };
        let part = if factor.im == 0.0 { (1.0 / factor.re, re) } else { (1.0 / factor.im, im) };
        terms.entry((&label.hadron, charge, label.insertion)).or_default().push(part);
    }
    let means: IndexMap<_, _> = terms.iter().map(|(&key, terms)| (key, mean(terms))).collect();
    let mut all = IndexMap::new();
    for (&(hadron, charge, insertion), profiles) in &means {
        let d = means.get(&(hadron, charge, Insertion::D)).filter(|_| hadron.is_degenerate);
        if let (Insertion::U, Some(d)) = (insertion, d) {
            for (flavour, sign) in [(ISOVECTOR, -1.0), ("u+d", 1.0)] {
                let sum = combined(&[(1.0, profiles), (sign, d)]);
                all.insert((hadron, charge, flavour.into()), sum);
            }
        }
        all.insert((hadron, charge, insertion.to_string()), profiles.clone());
    }
    all
}

/// At each separation, the mean of those multiples of ratios that have it.
fn mean(terms: &[(f64, &Profiles)]) -> Profiles {
    let at = |separation: &usize| {
        let mut present = terms.to_vec();
        present.retain(|(_, profiles)| profiles.contains_key(separation));
        let count = present.len() as f64;
        present.iter_mut().for_each(|(factor, _)| *factor /= count);
        combined(&present).remove_entry(separation)
    };
    terms.iter().flat_map(|(_, profiles)| profiles.keys()).filter_map(at).collect()
}

pub fn of(flavours: &Flavours) -> Vec<Charge> {
    let mut charges = Vec::new();
    for (&(hadron, charge, ref flavour), profiles) in flavours {
        let vector = flavours
            .get(&(hadron, VECTOR, flavour.clone()))
            .filter(|_| flavour == ISOVECTOR && charge != VECTOR);
        let over = |vector: &Profiles| {
            by_separation(profiles, |t, own| {
                Quantity::of([&own.plateau()?, &vector.get(&t)?.plateau()?], |[a, b]| a / b)
            })
        };
        charges.push(Charge {
            hadron: hadron.clone(),
            charge,
            flavour: flavour.clone(),
            extraction: Extraction::of(profiles),
            over_vector: vector.map(over),
        });
    }
    charges
}

/// The conserved current jumps at the sink by the number of quarks. So does the local one once it is
/// renormalised, whatever runs round the other side of the lattice.
pub fn vector_factors(flavours: &Flavours) -> Vec<VectorFactor> {
    let mut factors = Vec::new();
    for (&(hadron, charge, ref flavour), profiles) in flavours {
        // The isovector current alone serves, where there is one.
        let has_isovector = flavours.contains_key(&(hadron, VECTOR, ISOVECTOR.to_owned()));
        if charge != VECTOR || has_isovector != (flavour == ISOVECTOR) {
            continue;
        }
        let quarks = match flavour.as_str() {
            "u" => 2.0,
            "antiquark" => -1.0,
            _ => 1.0,
        };
        let values = by_separation(profiles, |_, profile| {
            let sides = [&profile.plateau()?, profile.outside.as_ref()?];
            Quantity::of(sides, |[inside, outside]| quarks / (inside - outside))
        });
        factors.push(VectorFactor { hadron: hadron.clone(), flavour: flavour.clone(), values });
    }
    factors
}
