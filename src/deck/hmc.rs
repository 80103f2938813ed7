//! `[generate.hmc]`: the trajectories and the sea quarks.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::gauge::{GaugeAction, Scheme};
use crate::math::rational::WIDEST;
use crate::params::{
    As, Checked, Count, Fault, Fraction, List, Name, Named, OneOrMore, Positive, number_rule,
};
use crate::quarks::Quark;
use crate::solver::{Method, Settings};
use crate::tasks::Definitions;
use crate::update::hmc::{self, Hmc, Integrator, Level, SeaQuark, Stout};

/// The most levels of an integrator, and steps of each.
const MAX_LEVELS: usize = 6;
const MAX_STEPS: usize = 100_000;
/// The most entries of the sea, and shifts of the mass in each.
const MAX_SEA_ENTRIES: usize = 32;
const MAX_SHIFTS: usize = 16;
/// The highest end of a rational approximation's default range.
const MAX_SINGULAR_VALUE: f64 = 1e12;

number_rule! {
    Length: real f64 = "a number above 0, up to 100", |x| 0.0 < x && x <= 100.0,
    {"type": "number", "exclusiveMinimum": 0, "maximum": 100}
}
number_rule! {
    SingularValue: real f64 = format_args!("a number from {:e} to {:e}", WIDEST[0], WIDEST[1]),
    |x| (WIDEST[0]..=WIDEST[1]).contains(&x),
    {"type": "number", "minimum": WIDEST[0], "maximum": WIDEST[1]}
}
number_rule! {
    Accuracy: real f64 = "a number from 1e-12 to 1e-4", |x| (1e-12..=1e-4).contains(&x),
    {"type": "number", "minimum": 1e-12, "maximum": 1e-4}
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
    /// The steps of the outermost level.
    #[serde(with = "As::<Count<1, MAX_STEPS>>")]
    pub steps: usize,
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
        Self { length: 1.0, integrator, steps: 10, inner: None, force_tolerance: 1e-8, sea: vec![] }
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
        [Level { integrator: self.integrator, steps: self.steps }]
            .into_iter()
            .chain(inner)
            .collect()
    }

    /// The HMC of these settled options and quarks, on a lattice of this size. It lacks a chain's key.
    pub(crate) fn build(
        &self,
        action: GaugeAction,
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
        }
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
        self.sea.iter_mut().enumerate().try_for_each(|(number, entry)| {
            entry.settle(levels, definitions).map_err(|fault| fault.within(number).within("sea"))
        })
    }
}

number_rule! {
    Flavours: integer usize = "an integer from 1 to 2\nan entry has 1 or 2 flavours; for more, name \
                               the quark in several",
    |n| n == 1 || n == 2, {"type": "integer", "minimum": 1, "maximum": 2}
}

/// One or two flavours of a sea quark.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Sea {
    /// The name of a quark, without APE or HYP links.
    #[serde(with = "As::<Name>")]
    pub quark: String,
    /// Two degenerate flavours, or one by a rational function.
    #[serde(with = "As::<Flavours>")]
    pub flavours: usize,
    /// Rising shifts of the mass.
    #[serde(default, with = "As::<List<Positive, 0>>")]
    pub hasenbusch: Vec<f64>,
    /// The level of each factor's force, the lightest first, or one for all.
    #[serde(default = "outermost", with = "As::<OneOrMore<Count<0, { MAX_LEVELS - 1 }>>>")]
    pub levels: Vec<usize>,
    /// The singular values that one flavour covers.
    #[serde(default, with = "As::<Option<[SingularValue; 2]>>")]
    pub range: Option<[f64; 2]>,
    /// Of one flavour's rational function; 1e-8 without it.
    #[serde(default, with = "As::<Option<Accuracy>>")]
    pub accuracy: Option<f64>,
}

fn outermost() -> Vec<usize> {
    vec![0]
}

impl Sea {
    /// The singular values that one flavour's approximation covers. The default reaches twice as
    /// high as a bound for the Wilson operator, and down to those of nearly physical light quarks.
    fn range(&self, quark: &Quark) -> [f64; 2] {
        let hops = 1.0 + 3.0 * quark.anisotropy.nu / quark.anisotropy.xi0;
        let diagonal = hops + quark.m0();
        let high = (2.0 * (diagonal + hops * hops / diagonal)).round();
        self.range.unwrap_or([high / 1e4, high])
    }

    fn build(&self, quark: &Quark, force_tolerance: f64, size: [usize; 4]) -> SeaQuark {
        let stout = quark.links.map(|links| match links.scheme() {
            Scheme::Stout { rho } => Stout { rho, steps: links.steps, spatial: links.spatial },
            _ => unreachable!("other links have been refused"),
        });
        let has_multigrid = self.flavours == 2 && quark.solver.method == Method::Multigrid;
        SeaQuark {
            name: self.quark.clone(),
            action: quark.action(),
            stout,
            flavours: match self.flavours {
                1 => hmc::Flavours::One {
                    range: self.range(quark),
                    accuracy: self.accuracy.unwrap_or(1e-8),
                },
                _ => hmc::Flavours::Two,
            },
            shifts: self.hasenbusch.clone(),
            levels: self.levels.clone(),
            solver: Settings { time_slice_tolerance: None, columns: 1, ..quark.solver.settings() },
            force_tolerance,
            multigrid: quark.multigrid_of(size).filter(|_| has_multigrid),
        }
    }

    /// Afterwards each factor has its level, of an integrator with this many `levels`.
    fn settle(&mut self, levels: usize, definitions: &Definitions) -> Checked<()> {
        definitions.require_quark(&self.quark).map_err(|fault| fault.within("quark"))?;
        let factors = self.hasenbusch.len() + 1;
        if self.hasenbusch.len() > MAX_SHIFTS || !self.hasenbusch.is_sorted_by(|a, b| a < b) {
            let message = format!("the shifts must rise, and there may be {MAX_SHIFTS}");
            return Err(Fault::at("hasenbusch", message).help("each counts from the quark's mass"));
        }
        if let [all] = self.levels[..] {
            self.levels = vec![all; factors];
        }
        if self.levels.len() != factors {
            let message = format!("the determinant has {factors} factor(s), one more than shifts");
            return Err(
                Fault::at("levels", message).help("give one level for each, or one for all")
            );
        }
        if self.levels.iter().any(|&level| level >= levels) {
            let message = format!("the integrator has the levels 0 to {}", levels - 1);
            return Err(Fault::at("levels", message).help("add a level to generate.hmc.inner"));
        }
        self.check_approximation()?;
        self.check_quark(&definitions.quarks[&self.quark])
    }

    fn check_approximation(&self) -> Checked<()> {
        if self.range.is_some_and(|[low, high]| low >= high) {
            return Err(Fault::at("range", "the lower bound must come first, and be the smaller"));
        }
        for (key, is_given) in
            [("range", self.range.is_some()), ("accuracy", self.accuracy.is_some())]
        {
            if is_given && self.flavours == 2 {
                return Err(Fault::at(key, "only flavours = 1 has a rational approximation"));
            }
        }
        Ok(())
    }

    fn check_quark(&self, quark: &Quark) -> Checked<()> {
        let name = &self.quark;
        if quark.links.is_some_and(|links| !matches!(links.scheme(), Scheme::Stout { .. })) {
            let message = format!(
                "the APE or HYP links of {name} have no force, so it can only be a valence quark"
            );
            return Err(Fault::at("quark", message).help("give a sea quark stout links"));
        }
        if self.flavours == 1 && self.range(quark)[1] > MAX_SINGULAR_VALUE {
            let message = format!(
                "the singular values of {name} may pass {MAX_SINGULAR_VALUE:e}, which is the limit for \
                 one flavour"
            );
            return Err(Fault::at("quark", message).help("check its mass and its anisotropy"));
        }
        Ok(())
    }
}
