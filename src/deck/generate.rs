//! `[generate]`: a Markov chain.

use std::ops::RangeInclusive;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::hmc::HmcOptions;
use crate::gauge::{GaugeAction, GaugeCoefficients};
use crate::io::Save;
use crate::params::{
    As, Checked, Count, Fault, MAX_COUNT, Name, Positive, count, keywords, number_rule, one_of,
};
use crate::tasks::Definitions;
use crate::update::hmc::FEWEST_TO_TUNE;

keywords! {
    /// How the links are updated.
    Algorithm { Heatbath, Hmc }
}
number_rule! {
    Rectangles: real f64 = "a number from -2 to 0.1, and 0 or at least 1e-6 from it",
    |x| (-2.0..=0.1).contains(&x) && (x == 0.0 || x.abs() >= 1e-6), {"type": "number", "minimum": -2, "maximum": 0.1}
}

/// A Markov chain from the links of [gauge]; each configuration is measured.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Generate {
    /// How the links are updated.
    #[serde(default = "heatbath")]
    pub algorithm: Algorithm,
    /// The gauge action; without it and c1, Wilson's.
    pub action: Option<GaugeAction>,
    /// The coefficient of the rectangles, in place of the action's name.
    #[serde(default, with = "As::<Option<Rectangles>>")]
    pub c1: Option<f64>,
    /// That of the loops within an open boundary; without it, 1.
    #[serde(default, with = "As::<Option<Positive>>")]
    pub cg: Option<f64>,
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

fn cfg() -> String {
    "cfg".into()
}

fn ildg() -> Save {
    Save::Ildg
}

impl Generate {
    pub fn coefficients(&self) -> GaugeCoefficients {
        let c1 = self.c1.or(self.action.map(GaugeAction::c1)).unwrap_or(0.0);
        GaugeCoefficients { c1, cg: self.cg.unwrap_or(1.0) }
    }

    /// As "iwasaki" or "c1 = -0.2".
    pub fn action_name(&self) -> String {
        self.action.map_or_else(|| format!("c1 = {:?}", self.coefficients().c1), |a| a.to_string())
    }

    /// Afterwards one action has one form, so that chains can be compared.
    fn settle_action(&mut self, is_open: bool) -> Checked<()> {
        use GaugeAction::{Dbw2, Iwasaki, Symanzik, Wilson};
        if self.c1.is_some() {
            one_of(&[("action", self.action.is_some()), ("c1", true)])?;
        }
        let GaugeCoefficients { c1, cg } = self.coefficients();
        self.action = [Wilson, Symanzik, Iwasaki, Dbw2].into_iter().find(|named| named.c1() == c1);
        self.c1 = self.action.is_none().then_some(c1);
        self.cg = (cg != 1.0).then_some(cg);
        if self.cg.is_some() && !is_open {
            return Err(Fault::at("cg", "this acts only at open boundaries")
                .help("set lattice.time_boundary = \"open\", or remove `cg`"));
        }
        Ok(())
    }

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
        self.settle_action(definitions.is_open)?;
        let mut hmc = self.hmc.take().unwrap_or_default();
        hmc.settle(definitions).map_err(|fault| fault.within("hmc"))?;
        if self.algorithm == Algorithm::Heatbath && !hmc.sea.is_empty() {
            return Err(Fault::at("hmc.sea", "the heatbath has no sea quarks")
                .help("set generate.algorithm = \"hmc\""));
        }
        if self.algorithm == Algorithm::Hmc
            && hmc.steps.is_none()
            && self.thermalize < FEWEST_TO_TUNE
        {
            let message = format!(
                "steps = \"auto\" needs {FEWEST_TO_TUNE} trajectories or more to tune the chain"
            );
            return Err(Fault::at("thermalize", message)
                .help("take 200, which also compares several ways of splitting"));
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
