//! `[[mesons]]`

use std::rc::Rc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::contraction::{Hadrons, LABELS, Lists, point_sink};
use super::definitions::Definitions;
use super::measurement::Measurement;
use super::momenta::{Momenta, at_rest};
use super::rows::Section;
use super::task::Tasks;
use crate::error::{Poll, Result};
use crate::measure::Correlators;
use crate::params::{As, Checked, Each, Fault, Name, QuarkName, keep_distinct};
use crate::quarks::{Channel, Channels, Propagator, SourceKind, contract_mesons};

/// Meson correlators. Lists give every combination.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Mesons {
    /// Two names, of which the second is conjugated, or a list of such pairs.
    #[serde(with = "As::<Each<[QuarkName; 2]>>")]
    pub quarks: Vec<[String; 2]>,
    /// The name of a source, or a list.
    #[serde(with = "As::<Each<Name>>")]
    pub source: Vec<String>,
    /// The name of a sink, or a list.
    #[serde(default = "point_sink", with = "As::<Each<Name>>")]
    pub sink: Vec<String>,
    /// Named channels, SINK/SOURCE pairs of gamma matrices, or "all" for the 256 pairs.
    #[serde(default = "Channel::pion", with = "As::<Channels>")]
    pub channels: Vec<Channel>,
    /// In units of 2 pi / L: a list, or { max_squared = N }.
    #[serde(default = "at_rest", with = "As::<Momenta>")]
    pub momenta: Vec<[i32; 3]>,
}

impl Mesons {
    pub fn lists(&self) -> Lists<'_> {
        let Self { quarks, source, sink, momenta, .. } = self;
        let quarks = quarks.iter().map(|names| &names[..]).collect();
        Lists { quarks, sources: source, sinks: sink, momenta }
    }
}

impl Measurement for Mesons {
    const TABLE: &str = "mesons";
    const IS_ARRAY: bool = true;
    const IS_GAUGE_INVARIANT: bool = true;

    fn tasks(&self, definitions: &Definitions) -> Tasks {
        self.lists().tasks(definitions, Rc::new(self.channels.clone()))
    }

    fn settle(&mut self, definitions: &Definitions) -> Checked<()> {
        keep_distinct(&mut self.quarks);
        keep_distinct(&mut self.source);
        keep_distinct(&mut self.sink);
        self.lists().check(definitions)?;
        for names in &self.quarks {
            let [a, b] = names.each_ref().map(|name| &definitions.quarks[name]);
            let have_midpoints = a.is_domain_wall() && b.is_domain_wall();
            for channel in &self.channels {
                channel
                    .check(a.is_staggered(), have_midpoints)
                    .map_err(|f| f.within("channels"))?;
            }
        }
        Ok(())
    }

    fn fits_with(&self, definitions: &Definitions, _: [usize; 4]) -> Checked<()> {
        let is_loaded = |quark: &&String| {
            self.source.iter().any(|source| {
                definitions.usage.loads.contains_key(&((*quark).clone(), source.clone()))
            })
        };
        match self.quarks.iter().flatten().find(is_loaded) {
            Some(quark) if self.channels.iter().any(Channel::is_midpoint) => {
                let message =
                    format!("the file of {quark} does not hold the midpoint that j5q needs");
                Err(Fault::at("channels", message)
                    .help("remove j5q, or let the job solve for this quark"))
            }
            _ => Ok(()),
        }
    }

    fn warnings(&self, definitions: &Definitions) -> Vec<String> {
        let mut warnings = self.lists().vanishing(definitions);
        let is_staggered = |[quark, _]: &[String; 2]| definitions.quarks[quark].is_staggered();
        if !self.quarks.iter().any(is_staggered) {
            return warnings;
        }
        let Some(channel) = self.channels.iter().find(|channel| channel.has_staggered_signs())
        else {
            return warnings;
        };
        for source in &self.source {
            if let kind @ (SourceKind::Wall | SourceKind::Z2) = definitions.sources[source].kind {
                warnings.push(format!(
                    "the staggered {} from the {kind} source {source} vanishes on average, as all \
                     but the pion do; take a point or a corner_wall source for it",
                    channel.name
                ));
            }
        }
        warnings
    }

    fn task_count(&self, definitions: &Definitions) -> usize {
        self.lists().task_count(definitions)
    }

    fn numbers(&self, definitions: &Definitions, slices: usize) -> usize {
        self.lists().numbers(definitions, self.channels.len(), slices)
    }
}

impl Hadrons for Vec<Channel> {
    fn section(&self) -> Section {
        Section { name: "mesons", labels: LABELS }
    }

    fn names(&self) -> Vec<String> {
        self.iter().map(|channel| channel.name.clone()).collect()
    }

    fn densities(&self) -> usize {
        16
    }

    fn contract(
        &self,
        quarks: &[&Propagator],
        momenta: &[[i32; 3]],
        poll: Poll,
    ) -> Result<Vec<Correlators>> {
        contract_mesons([quarks[0], quarks[1]], self, momenta, poll)
    }
}
