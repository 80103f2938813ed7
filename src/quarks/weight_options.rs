//! The keys that name one factor of the weight.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::inverter::Inverter;
use super::quark::Quark;
use super::spectrum::check_sign;
use super::weights::{self, Factor, Weight};
use crate::error::{Result, interruptible};
use crate::math::random::Key;
use crate::math::rational::{MAX_POLES, WIDEST};
use crate::params::{As, Checked, Count, Fault, List, checked, number_rule, one_of};
use crate::update::hmc::{Regulator, TwistedMass};

const MAX_NOISE: usize = 10_000;
const MAX_SPLITS: usize = 32;

number_rule! {
    SingularValue: real f64 = format_args!("a number from {:e} to {:e}", WIDEST[0], WIDEST[1]),
    |x| (WIDEST[0]..=WIDEST[1]).contains(&x),
    {"type": "number", "minimum": WIDEST[0], "maximum": WIDEST[1]}
}

/// One factor of the weight. It needs one of regulator, poles and sign.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct WeightOptions {
    /// The name of a quark. The library does without it.
    #[serde(with = "As::<Option<crate::params::Name>>")]
    pub(crate) quark: Option<String>,
    /// Takes out this twisted mass of two flavours.
    pub regulator: Option<Regulator>,
    /// Rising twisted masses below the regulator's, between which its factor is estimated in parts.
    #[serde(with = "As::<List<TwistedMass, 0>>")]
    pub splits: Vec<f64>,
    /// Corrects the rational function of this many poles.
    #[serde(with = "As::<Option<Count<1, MAX_POLES>>>")]
    pub poles: Option<usize>,
    /// The singular values for which that function was made.
    #[serde(with = "As::<Option<[SingularValue; 2]>>")]
    pub range: Option<[f64; 2]>,
    /// Finds the sign of one flavour's determinant.
    pub sign: bool,
    /// The samples of each part; without it, 12 for a regulator and 2 for a rational function.
    #[serde(with = "As::<Option<Count<1, MAX_NOISE>>>")]
    pub noise: Option<usize>,
}

impl WeightOptions {
    /// Those of a factor of a `quark`, with the default noise.
    pub(crate) fn of(quark: &str, factor: Factor) -> Self {
        let plain = Self { quark: Some(quark.into()), ..Self::default() };
        match factor {
            Factor::TwistedMass { regulator } => Self { regulator: Some(regulator), ..plain },
            Factor::Rational { poles, range } => {
                Self { poles: Some(poles), range: Some(range), ..plain }
            }
            Factor::Sign => Self { sign: true, ..plain },
        }
    }

    pub(crate) fn factor(&self) -> Factor {
        match (self.regulator, self.poles.zip(self.range)) {
            (Some(regulator), _) => Factor::TwistedMass { regulator },
            (None, Some((poles, range))) => Factor::Rational { poles, range },
            (None, None) => Factor::Sign,
        }
    }

    pub(crate) fn samples(&self) -> usize {
        self.noise.unwrap_or(match self.factor() {
            Factor::TwistedMass { .. } => 12,
            Factor::Rational { .. } => 2,
            Factor::Sign => 0,
        })
    }

    /// Refuses keys that do not name one factor of this `quark`.
    pub(crate) fn check(&self, quark: &Quark) -> Checked<()> {
        one_of(&[
            ("regulator", self.regulator.is_some()),
            ("poles", self.poles.is_some()),
            ("sign", self.sign),
        ])?;
        if self.poles.is_some() != self.range.is_some() {
            let key = if self.poles.is_some() { "poles" } else { "range" };
            return Err(Fault::at(key, "a rational function needs both `poles` and `range`"));
        }
        if self.range.is_some_and(|[low, high]| low >= high) {
            return Err(Fault::at("range", "the lower bound must come first, and be the smaller"));
        }
        let ends =
            [&self.splits[..], &[self.regulator.map_or(0.0, |regulator| regulator.mu)]].concat();
        if self.splits.len() > MAX_SPLITS || !ends.is_sorted_by(|a, b| a < b) {
            let message = format!(
                "up to {MAX_SPLITS} twisted masses must rise towards the `mu` of a regulator"
            );
            return Err(Fault::at("splits", message));
        }
        if self.sign && self.noise.is_some() {
            return Err(Fault::at("noise", "the sign is found without noise"));
        }
        if !self.sign && !quark.is_wilson() {
            let key = if self.poles.is_some() { "poles" } else { "regulator" };
            return Err(Fault::at(
                key,
                format!("{} quarks have no weight for `{key}`", quark.action),
            )
            .help(format!("remove `{key}`")));
        }
        if self.regulator.is_some() && quark.is_twisted() {
            return Err(Fault::at(
                "regulator",
                "a twisted-mass quark has no zero modes to regulate",
            ));
        }
        if self.poles.is_some() && quark.is_twisted() && !quark.is_doublet() {
            return Err(Fault::at(
                "poles",
                "a pair of twisted-mass quarks has no rational function",
            ));
        }
        if self.sign { check_sign(quark).map_err(|fault| fault.within("sign")) } else { Ok(()) }
    }
}

impl Inverter {
    /// One factor of the links' weight. Its noise follows from the `seed` and the links. Collective.
    pub fn weight(&self, options: &WeightOptions, seed: u64) -> Result<Weight> {
        let options = checked(options, |options| options.check(self.quark()))?;
        let factor = options.factor();
        let poll = &interruptible(self.links().lattice());
        let key = Key::new(seed, factor.name(), &self.links().fingerprint()?);
        let noise = options.samples();
        match factor {
            Factor::TwistedMass { regulator } => {
                weights::of_regulator(self, regulator, &options.splits, noise, key, poll)
            }
            Factor::Rational { poles, range } => {
                weights::of_rational(self.operator(), self.quark(), poles, range, noise, key, poll)
            }
            Factor::Sign => weights::of_sign(self.operator(), self.quark(), poll),
        }
    }
}
