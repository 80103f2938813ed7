//! A whole deck.

use std::any::Any;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::generate::Generate;
use super::hmc::HmcOptions;
use super::links::{Gauge, Links};
use super::numbering::Numbering;
use super::run::{Lattice, Run};
use super::selftest::{CoherencyTest, DslashTest, FillTest, ScratchTest, VectorTest};
use crate::gauge::GaugeCondition;
use crate::params::{Document, Named, to_toml};
use crate::quarks::{Quark, Sink, Source, WeightOptions};
use crate::tasks::{
    AnyMeasurement, Definitions, GaugeFixing, Graph, Kind, Measurement, Tasks, Usage,
};

/// What a run is asked to do. Decks that ask for the same are equal, however they were typed.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Deck {
    pub run: Run,
    pub lattice: Lattice,
    // It is there whenever there is a chain, a measurement or an operator test.
    pub gauge: Option<Gauge>,
    pub generate: Option<Generate>,
    /// Dirac operators by name, as in [quark.light].
    #[serde(rename = "quark", skip_serializing_if = "Named::is_empty")]
    pub quarks: Named<Quark>,
    /// Sources by name, as in [source.origin].
    #[serde(rename = "source", skip_serializing_if = "Named::is_empty")]
    pub sources: Named<Source>,
    /// Sinks by name; the sink "point" always exists.
    #[serde(rename = "sink", skip_serializing_if = "Named::is_empty")]
    pub(super) sinks: Named<Sink>,
    /// Checks and times the Dirac operator.
    #[serde(rename = "dslash_test", skip_serializing_if = "Vec::is_empty")]
    pub dslash_tests: Vec<DslashTest>,
    pub coherency_test: Option<CoherencyTest>,
    pub vector_test: Option<VectorTest>,
    pub fill_test: Option<FillTest>,
    pub scratch_test: Option<ScratchTest>,
    /// Every kind that it could have asked for, with its tables.
    #[serde(skip)]
    pub(super) measurements: Vec<(Kind, Vec<Arc<dyn AnyMeasurement>>)>,
    #[serde(skip)]
    pub usage: Usage,
    /// As it was typed, to underline faults that show only once the lattice is known.
    #[serde(skip)]
    pub(super) document: Option<Arc<Document>>,
}

impl PartialEq for Deck {
    fn eq(&self, other: &Self) -> bool {
        self.tables() == other.tables()
    }
}

impl fmt::Debug for Deck {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.as_run())
    }
}

impl Deck {
    /// Its tables, with the overrides applied and the defaults written out. Absent keys are null.
    pub fn tables(&self) -> Map<String, Value> {
        let Value::Object(mut tables) = json!(self) else { unreachable!("a deck is a table") };
        for (kind, asked) in self.measurements.iter().filter(|(_, asked)| !asked.is_empty()) {
            let all = asked.iter().map(|table| table.parameters());
            let written = if kind.is_array { all.collect() } else { asked[0].parameters() };
            tables.insert(kind.table.into(), written);
        }
        tables
    }

    /// The same as TOML. It parses to an equal deck.
    pub fn as_run(&self) -> String {
        to_toml(&self.tables())
    }

    /// The kinds of measurement that it could have asked for.
    pub fn kinds(&self) -> Vec<Kind> {
        self.measurements.iter().map(|&(kind, _)| kind).collect()
    }

    /// The kinds that it does ask for.
    pub fn asked_kinds(&self) -> impl Iterator<Item = &Kind> {
        self.measurements.iter().filter(|(_, asked)| !asked.is_empty()).map(|(kind, _)| kind)
    }

    /// The gauge that its measurements see, if it fixes one.
    pub(crate) fn gauge(&self) -> Option<GaugeCondition> {
        self.all::<GaugeFixing>().next().map(|fixing| fixing.gauge)
    }

    /// Its tables of all measurements.
    pub(super) fn asked(&self) -> impl Iterator<Item = &dyn AnyMeasurement> {
        self.measurements.iter().flat_map(|(_, asked)| asked).map(|table| &**table)
    }

    /// Its tables of one measurement.
    pub fn all<M: Measurement>(&self) -> impl Iterator<Item = &M> {
        self.asked().filter_map(|table| (table as &dyn Any).downcast_ref())
    }

    /// The keys by which its arrays of tables define their rows.
    pub fn defining_keys(&self) -> Vec<(String, Value)> {
        let has_own_links =
            self.generate.is_some() || !matches!(self.links(), Some(Links::Start(_)));
        self.asked().flat_map(|table| table.defining_keys(has_own_links)).collect()
    }

    pub fn definitions(&self) -> Definitions<'_> {
        let Self { quarks, sources, sinks, usage, .. } = self;
        Definitions { quarks, sources, sinks, usage, is_open: self.lattice.is_open() }
    }

    /// What it does on each configuration.
    pub fn graph(&self) -> Graph<'_> {
        Graph::new(self.definitions(), self.tasks())
    }

    pub(super) fn tasks(&self) -> Tasks {
        let asked = self.asked().flat_map(|table| table.tasks(&self.definitions()));
        asked.chain(self.implied_weights().iter().map(WeightOptions::implied_task)).collect()
    }

    pub fn has_measurements(&self) -> bool {
        self.asked_kinds().next().is_some() || !self.implied_weights().is_empty()
    }

    /// Links that serve only to test the operator get no result file.
    pub fn has_results(&self) -> bool {
        self.generate.is_some() || self.has_measurements() || self.dslash_tests.is_empty()
    }

    /// Where the links come from, if it needs any.
    pub fn links(&self) -> Option<Links<'_>> {
        self.gauge.as_ref()?.links()
    }

    pub fn numbering(&self) -> Option<&Numbering> {
        self.gauge.as_ref()?.numbering.as_ref()
    }

    /// The flavours of each sea quark.
    pub fn sea(&self) -> BTreeMap<&str, usize> {
        self.hmc().map(HmcOptions::flavours).unwrap_or_default()
    }

    pub fn hmc(&self) -> Option<&HmcOptions> {
        self.generate.as_ref()?.hmc.as_ref()
    }

    pub(super) fn document(&self) -> &Document {
        self.document.as_ref().expect("the deck was parsed")
    }
}
