//! `[generate]`: a Markov chain.

use std::ops::RangeInclusive;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::hmc::HmcOptions;
use crate::gauge::GaugeAction;
use crate::io::Save;
use crate::params::{As, Checked, Count, Fault, MAX_COUNT, Name, Positive, count, keywords};
use crate::tasks::Definitions;

keywords! {
    /// How the links are updated.
    Algorithm { Heatbath, Hmc }
}
/// A Markov chain from the links of [gauge]; each configuration is measured.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Generate {
    /// How the links are updated.
    #[serde(default = "heatbath")]
    pub algorithm: Algorithm,
    /// The gauge action.
    #[serde(default = "wilson")]
    pub action: GaugeAction,
    /// The coupling.
    #[serde(with = "As::<Positive>")]
    pub beta: f64,
    /// Sweeps after each heatbath sweep.
    #[serde(default = "count::<4>", with = "As::<Count<0, 1000>>")]
    pub overrelaxation: usize,
    /// Updates before the first configuration.
    #[serde(with = "As::<Count<0>>")]
    pub thermalize: usize,
    /// Updates between configurations.
    #[serde(with = "As::<Count<1>>")]
    pub separation: usize,
    /// How many to make.
    #[serde(with = "As::<Count<1>>")]
    pub configurations: usize,
    /// Configurations are called NAME.NUMBER.
    #[serde(default = "cfg", with = "As::<Name>")]
    pub name: String,
    /// The number in the first configuration's name.
    #[serde(default = "count::<1>", with = "As::<Count<0>>")]
    pub first_number: usize,
    /// From the number in one name to the next.
    #[serde(default = "count::<1>", with = "As::<Count<1>>")]
    pub number_step: usize,
    /// The format of the files in the output folder's configurations.
    #[serde(default = "ildg")]
    pub save: Save,
    /// The trajectories of algorithm = "hmc".
    pub hmc: Option<HmcOptions>,
}

fn heatbath() -> Algorithm {
    Algorithm::Heatbath
}

fn wilson() -> GaugeAction {
    GaugeAction::Wilson
}

fn cfg() -> String {
    "cfg".into()
}

fn ildg() -> Save {
    Save::Ildg
}

impl Generate {
    /// The number by which users know configuration `number`, counted from 1.
    pub fn label_of(&self, number: usize) -> usize {
        self.first_number + (number - 1) * self.number_step
    }

    /// The name of configuration `number`, counted from 1.
    pub fn name_of(&self, number: usize) -> String {
        format!("{}.{}", self.name, self.label_of(number))
    }

    /// The number of the configuration of this name, if the chain has one, however long it gets.
    pub fn number_of(&self, name: &str) -> Option<usize> {
        let label: usize = name.rsplit_once('.')?.1.parse().ok()?;
        let number = (label.checked_sub(self.first_number)? / self.number_step).checked_add(1)?;
        (self.name_of(number) == name).then_some(number)
    }

    /// The updates from the previous configuration to configuration `number`, counted from 1.
    pub fn updates(&self, number: usize) -> RangeInclusive<usize> {
        let last = self.thermalize + (number - 1) * self.separation;
        if number == 1 { 1..=last } else { last - self.separation + 1..=last }
    }

    /// Afterwards `hmc` is there if, and only if, that is the algorithm.
    pub(super) fn settle(&mut self, definitions: &Definitions) -> Checked<()> {
        let mut hmc = self.hmc.take().unwrap_or_default();
        hmc.settle(definitions).map_err(|fault| fault.within("hmc"))?;
        if self.algorithm == Algorithm::Heatbath && !hmc.sea.is_empty() {
            return Err(Fault::at("hmc.sea", "the heatbath has no sea quarks")
                .help("set generate.algorithm = \"hmc\""));
        }
        self.hmc = (self.algorithm == Algorithm::Hmc).then_some(hmc);
        let updates = *self.updates(self.configurations).end();
        if updates > MAX_COUNT {
            let message = format!("the chain has {updates} updates, past the limit of {MAX_COUNT}");
            return Err(Fault::at("configurations", message));
        }
        if self.label_of(self.configurations) > MAX_COUNT {
            let last = self.name_of(self.configurations);
            let message = format!("the number of {last} is past the limit of {MAX_COUNT}");
            return Err(Fault::at("configurations", message));
        }
        Ok(())
    }
}
