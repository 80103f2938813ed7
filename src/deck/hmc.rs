//! `[generate.hmc]`: the trajectories and the sea quarks.

use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::sea::Sea;
use crate::gauge::GaugeCoefficients;
use crate::lattice::Geometry;
use crate::params::{
    As, Checked, Count, Fault, Fraction, Named, Rule, Scalar, number_rule, scalar, to_toml,
};
use crate::quarks::{Factor, Quark};
use crate::tasks::Definitions;
use crate::update::hmc::{Hmc, Integrator, Level, Tuner, Tuning};

/// The most levels of an integrator, and steps of each.
pub(super) const MAX_LEVELS: usize = 6;
const MAX_STEPS: usize = 100_000;
/// The most entries of the sea.
const MAX_SEA_ENTRIES: usize = 32;

number_rule! {
    Length: real f64 = "a number above 0, up to 100", |x| 0.0 < x && x <= 100.0,
    {"type": "number", "exclusiveMinimum": 0, "maximum": 100}
}
number_rule! {
    Acceptance: real f64 = "a number from 0.5 to 0.99", |x| (0.5..=0.99).contains(&x),
    {"type": "number", "minimum": 0.5, "maximum": 0.99}
}

/// A number of steps, or "auto".
struct Steps;

impl Rule for Steps {
    type Value = Option<usize>;

    fn read<'de, D: Deserializer<'de>>(from: D) -> Result<Self::Value, D::Error> {
        scalar(from, &format_args!("an integer from 1 to {MAX_STEPS}, or \"auto\""), |value| {
            match value {
                Scalar::Text(word) => (word == "auto").then_some(None),
                number => {
                    number.integer().filter(|steps| (1..=MAX_STEPS).contains(steps)).map(Some)
                }
            }
        })
    }

    fn schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({"anyOf": [Count::<1, MAX_STEPS>::schema(generator), {"enum": ["auto"]}]})
    }

    fn write<S: Serializer>(steps: &Self::Value, to: S) -> Result<S::Ok, S::Error> {
        match steps {
            Some(steps) => steps.serialize(to),
            None => to.serialize_str("auto"),
        }
    }
}

/// The trajectories of the HMC.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct HmcOptions {
    /// Of a trajectory.
    #[serde(with = "As::<Length>")]
    pub length: f64,
    /// The scheme of the outermost level.
    pub integrator: Integrator,
    /// The steps of the outermost level. With "auto", thermalisation tunes the chain.
    #[serde(with = "As::<Steps>")]
    pub steps: Option<usize>,
    /// What that tuning aims at; without it, 0.84.
    #[serde(with = "As::<Option<Acceptance>>")]
    pub acceptance: Option<f64>,
    /// Nested levels; the gauge force acts on the last.
    pub inner: Option<Vec<InnerLevel>>,
    /// Of the solves for forces.
    #[serde(with = "As::<Fraction>")]
    pub force_tolerance: f64,
    /// The sea quarks.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sea: Vec<Sea>,
}

impl Default for HmcOptions {
    fn default() -> Self {
        let integrator = Integrator::Omf4;
        Self {
            length: 1.0,
            integrator,
            steps: Some(10),
            acceptance: None,
            inner: None,
            force_tolerance: 1e-8,
            sea: vec![],
        }
    }
}

/// A nested level of the integrator.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct InnerLevel {
    /// The scheme of this level.
    pub integrator: Integrator,
    /// The steps of this level.
    #[serde(with = "As::<Count<1, MAX_STEPS>>")]
    pub steps: usize,
}

impl Default for InnerLevel {
    fn default() -> Self {
        Self { integrator: Integrator::Omf4, steps: 1 }
    }
}

impl HmcOptions {
    /// The outermost first. Unless the deck says otherwise, sea quarks leave the gauge force a level
    /// of its own.
    fn levels(&self) -> Vec<Level> {
        let of_gauge = Vec::from_iter((!self.sea.is_empty()).then(InnerLevel::default));
        let inner = self.inner.as_ref().unwrap_or(&of_gauge).iter();
        let inner = inner.map(|&InnerLevel { integrator, steps }| Level { integrator, steps });
        [Level { integrator: self.integrator, steps: self.steps.unwrap_or(1) }]
            .into_iter()
            .chain(inner)
            .collect()
    }

    /// The HMC of these settled options and quarks, on a lattice of this size. It lacks a chain's key.
    pub(crate) fn build(
        &self,
        action: GaugeCoefficients,
        beta: f64,
        quarks: &Named<Quark>,
        seed: u64,
        size: [usize; 4],
    ) -> Hmc {
        let sea_quark =
            |entry: &Sea| entry.build(&quarks[&entry.quark], self.force_tolerance, size);
        let sea = self.sea.iter().map(sea_quark).collect();
        Hmc {
            action,
            beta,
            length: self.length,
            levels: self.levels(),
            sea,
            seed,
            key: String::new(),
            shares_staples: true,
            tuner: self.steps.is_none().then(|| Tuner {
                acceptance: self.acceptance.unwrap_or(0.84),
                keeps_levels: self.inner.is_some()
                    || self.sea.iter().any(|entry| entry.levels.iter().any(|&level| level > 0)),
                keeps_range: self.sea.iter().map(|entry| entry.range.is_some()).collect(),
            }),
        }
    }

    /// The same with multigrids that fit these ranks.
    pub(crate) fn build_on(
        &self,
        action: GaugeCoefficients,
        beta: f64,
        quarks: &Named<Quark>,
        seed: u64,
        geometry: &Geometry,
    ) -> Hmc {
        let mut hmc = self.build(action, beta, quarks, seed, geometry.size());
        for quark in hmc.sea.iter_mut().filter(|quark| quark.multigrid.is_some()) {
            quark.multigrid = quarks[&quark.name].multigrid_on(geometry);
        }
        hmc
    }

    /// The lines of a deck that has this `tuning` from its start.
    pub(crate) fn lines(&self, tuning: &Tuning) -> String {
        let Level { integrator, steps } = tuning.levels[0];
        let inner = tuning.levels[1..].iter();
        let inner =
            inner.map(|&Level { integrator, steps }| InnerLevel { integrator, steps }).collect();
        let mut tuned = Self {
            integrator,
            steps: Some(steps),
            acceptance: None,
            inner: Some(inner),
            ..self.clone()
        };
        for (entry, own) in tuned.sea.iter_mut().zip(&tuning.sea) {
            (entry.hasenbusch, entry.levels) = (own.hasenbusch.clone(), own.levels.clone());
            entry.range = entry.range.or(own.range);
        }
        to_toml(&serde_json::json!({"generate": {"hmc": tuned}}))
    }

    /// The factors that its configurations' weights have, each with its quark and with whether it is
    /// measured unasked.
    pub(crate) fn factors(&self, quarks: &Named<Quark>) -> Vec<(&str, Factor, bool)> {
        let entries = self.sea.iter();
        let mut factors = Vec::from_iter(
            entries.clone().filter_map(|entry| Some((&*entry.quark, entry.factor()?, true))),
        );
        for (quark, _) in self
            .flavours()
            .into_iter()
            .filter(|&(name, flavours)| flavours % 2 == 1 && quarks[name].is_wilson())
        {
            let is_declined =
                entries.clone().any(|entry| entry.quark == quark && entry.sign == Some(false));
            factors.push((quark, Factor::Sign, !is_declined));
        }
        factors
    }

    /// The flavours of each quark in the sea, however the entries share them.
    pub(crate) fn flavours(&self) -> BTreeMap<&str, usize> {
        let mut flavours = BTreeMap::new();
        for entry in &self.sea {
            *flavours.entry(&*entry.quark).or_default() += entry.flavours;
        }
        flavours
    }

    pub(crate) fn settle(&mut self, definitions: &Definitions) -> Checked<()> {
        let levels = self.levels().len();
        if levels > MAX_LEVELS {
            return Err(Fault::at("inner", format!("there may be {MAX_LEVELS} levels in all")));
        }
        if self.sea.len() > MAX_SEA_ENTRIES {
            return Err(Fault::at("sea", format!("there may be {MAX_SEA_ENTRIES} entries")));
        }
        if self.acceptance.is_some() && self.steps.is_some() {
            return Err(Fault::at(
                "acceptance",
                "only a chain that tunes itself aims at an acceptance",
            )
            .help("set steps = \"auto\""));
        }
        for (number, entry) in self.sea.iter().enumerate() {
            let name = |entry: &Sea| Some((entry.quark.clone(), entry.factor()?.name()));
            if name(entry).is_some()
                && self.sea[..number].iter().any(|other| name(other) == name(entry))
            {
                let fault = Fault::at(
                    "quark",
                    "an earlier entry needs the same kind of weight for this quark",
                );
                return Err(fault
                    .help("define the quark once more, under another name")
                    .within(number)
                    .within("sea"));
            }
        }
        self.sea.iter_mut().enumerate().try_for_each(|(number, entry)| {
            entry.settle(levels, definitions).map_err(|fault| fault.within(number).within("sea"))
        })
    }
}
