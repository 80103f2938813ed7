//! The factors of a configuration's weight: those that a chain's sea calls for, and `[[weights]]`.

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::whole::Deck;
use crate::params::{Checked, Fault, parse, to_toml};
use crate::quarks::{Factor, Quark, SolverOptions, WeightOptions};

/// Bare masses this close are one, which a deck gives as `kappa` and another as `mass`.
const SAME_MASS: f64 = 1e-9;
/// Quarks with masses this close are meant to be one.
const RIVAL_MASS: f64 = 1e-3;

/// A factor that an ensemble's weights have.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NeededFactor {
    pub quark: String,
    /// It tells that quark from others, whatever their names.
    #[serde(deserialize_with = "as_in_a_deck", serialize_with = "as_for_a_deck")]
    definition: Quark,
    #[serde(flatten)]
    pub factor: Factor,
}

fn as_in_a_deck<'de, D: Deserializer<'de>>(from: D) -> Result<Quark, D::Error> {
    parse(&String::deserialize(from)?).map_err(D::Error::custom)
}

fn as_for_a_deck<S: Serializer>(quark: &Quark, to: S) -> Result<S::Ok, S::Error> {
    let mut keys = serde_json::json!(quark);
    keys["solver"].take();
    to.serialize_str(&to_toml(&keys))
}

impl NeededFactor {
    /// Whether the two are one factor of one operator.
    pub fn is(&self, other: &Self) -> bool {
        let [a, b] = [self, other].map(|needed| Quark {
            kappa: None,
            mass: None,
            solver: SolverOptions::default(),
            ..needed.definition.clone()
        });
        self.factor == other.factor && a == b && self.has_the_mass_of(other, SAME_MASS)
    }

    /// Whether they correct the same thing in two ways.
    pub fn is_rival_of(&self, other: &Self) -> bool {
        self.factor.name() == other.factor.name()
            && self.has_the_mass_of(other, RIVAL_MASS)
            && !self.is(other)
    }

    fn has_the_mass_of(&self, other: &Self, tolerance: f64) -> bool {
        (self.definition.m0() - other.definition.m0()).abs() <= tolerance
    }
}

impl Deck {
    /// Its [factors](Deck::factors), for a reader that lacks the deck.
    pub fn needed_factors(&self) -> Vec<NeededFactor> {
        let needed = |(quark, factor): (&str, _)| NeededFactor {
            quark: quark.into(),
            definition: self.quarks[quark].clone(),
            factor,
        };
        self.factors().into_iter().map(needed).collect()
    }

    /// Those as JSON for the files of its chain, unless there is only a sign.
    pub fn weights_to_state(&self) -> Option<String> {
        let needed = self.needed_factors();
        needed
            .iter()
            .any(|needed| needed.factor != Factor::Sign)
            .then(|| serde_json::json!(needed).to_string())
    }

    /// Those of its chain, each with its quark and with whether it is measured unasked.
    fn factors_of_chain(&self) -> Vec<(&str, Factor, bool)> {
        self.hmc().map(|hmc| hmc.factors(&self.quarks)).unwrap_or_default()
    }

    /// The factors that averages over its configurations need, each with its quark.
    pub fn factors(&self) -> Vec<(&str, Factor)> {
        let of_chain =
            self.factors_of_chain().into_iter().map(|(quark, factor, _)| (quark, factor));
        let mut factors = Vec::new();
        for factor in
            of_chain.chain(self.all::<WeightOptions>().map(|table| (table.name(), table.factor())))
        {
            if !factors.contains(&factor) {
                factors.push(factor);
            }
        }
        factors
    }

    /// Those of them that its chain measures although no table asks.
    pub(super) fn implied_weights(&self) -> Vec<WeightOptions> {
        let is_asked = |quark: &str, factor| {
            self.all::<WeightOptions>()
                .any(|table| (table.name(), table.factor()) == (quark, factor))
        };
        let implied = self.factors_of_chain().into_iter();
        let implied =
            implied.filter(|&(quark, factor, is_measured)| is_measured && !is_asked(quark, factor));
        implied.map(|(quark, factor, _)| WeightOptions::of(quark, factor)).collect()
    }

    /// Refuses a table whose factor would give the links a wrong weight.
    pub(super) fn check_weights(&self) -> Checked<()> {
        let of_chain = self.factors_of_chain();
        let tables = Vec::from_iter(self.all::<WeightOptions>());
        for (number, table) in tables.iter().enumerate() {
            let (name, factor) = (table.name(), table.factor());
            let is_rival = |other: &&WeightOptions| {
                (other.name(), other.factor().name()) == (name, factor.name())
                    && other.factor() != factor
            };
            let fault = if tables[..number].iter().any(is_rival) {
                Fault::new(format!(
                    "an earlier table gives {name} another {} weight",
                    factor.name()
                ))
                .help("keep the one with which the links were made")
            } else if self.generate.is_some()
                && !of_chain.iter().any(|own| (own.0, own.1) == (name, factor))
            {
                Fault::new(format!(
                    "the links of this chain have no such {} weight for {name}",
                    factor.name()
                ))
                .help("give it the keys of its entry in generate.hmc.sea, or remove the table")
            } else {
                continue;
            };
            return Err(fault.within(number).within("weights"));
        }
        Ok(())
    }
}
