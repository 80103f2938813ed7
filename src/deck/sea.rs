//! An entry of `generate.hmc.sea`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::hmc::MAX_LEVELS;
use crate::gauge::Scheme;
use crate::math::rational::{Approximation, Degree, MAX_POLES};
use crate::params::{As, Checked, Count, Fault, List, Name, OneOrMore, Positive, number_rule};
use crate::quarks::spectrum::check_sign;
use crate::quarks::{Factor, Quark, SingularValue, WeightOptions};
use crate::solver::Settings;
use crate::tasks::Definitions;
use crate::update::hmc::{self, Regulator, SeaQuark, Splitting, Stout};

/// The most shifts of the mass.
const MAX_SHIFTS: usize = 16;
/// The highest end of a rational approximation's default range.
const MAX_SINGULAR_VALUE: f64 = 1e12;

number_rule! {
    Accuracy: real f64 = "a number from 1e-12 to 1e-4", |x| (1e-12..=1e-4).contains(&x),
    {"type": "number", "minimum": 1e-12, "maximum": 1e-4}
}

number_rule! {
    Flavours: integer usize = "an integer from 1 to 4\nan entry has 1 or 2 flavours, or up to 4 staggered \
                               ones; for more, name the quark in several",
    |n| (1..=4).contains(&n), {"type": "integer", "minimum": 1, "maximum": 4}
}

/// Some flavours of a sea quark.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Sea {
    /// The name of a quark, without APE or HYP links.
    #[serde(with = "As::<Name>")]
    pub quark: String,
    /// Two degenerate flavours, a twisted pair or doublet, or one by a rational function. Staggered quarks may have 1 to 4.
    #[serde(with = "As::<Flavours>")]
    pub flavours: usize,
    /// Rising shifts of the mass, or of the twisted mass.
    #[serde(default, with = "As::<List<Positive, 0>>")]
    pub hasenbusch: Vec<f64>,
    /// Which of the two; without it, the twisted mass where the quark or a regulator has one.
    pub split_by: Option<Splitting>,
    /// For two flavours, a twisted mass that weights take out again.
    pub regulator: Option<Regulator>,
    /// The level of each factor's force, the lightest first, or one for all.
    #[serde(default = "outermost", with = "As::<OneOrMore<Count<0, { MAX_LEVELS - 1 }>>>")]
    pub levels: Vec<usize>,
    /// The singular values that a rational function covers.
    #[serde(default, with = "As::<Option<[SingularValue; 2]>>")]
    pub range: Option<[f64; 2]>,
    /// Of the rational function; 1e-8 without it.
    #[serde(default, with = "As::<Option<Accuracy>>")]
    pub accuracy: Option<f64>,
    /// Its poles, in place of an accuracy. Weights then correct it.
    #[serde(default, with = "As::<Option<Count<1, MAX_POLES>>>")]
    pub poles: Option<usize>,
    /// Whether the sign of one flavour's determinant is found on each configuration; without it, true.
    pub sign: Option<bool>,
}

fn outermost() -> Vec<usize> {
    vec![0]
}

impl Sea {
    /// The singular values that its approximation covers.
    fn range(&self, quark: &Quark) -> [f64; 2] {
        self.range.unwrap_or_else(|| quark.action().singular_range())
    }

    /// The power of det K in its weight.
    fn power(&self, quark: &Quark) -> f64 {
        self.flavours as f64 / quark.action().flavours_of_determinant() as f64
    }

    pub(super) fn is_rational(&self, quark: &Quark) -> bool {
        self.power(quark) < 1.0
    }

    /// The factor that weights must have for its regulator or its poles.
    pub(super) fn factor(&self) -> Option<Factor> {
        let rational =
            self.poles.zip(self.range).map(|(poles, range)| Factor::Rational { poles, range });
        self.regulator.map(|regulator| Factor::TwistedMass { regulator }).or(rational)
    }

    pub(super) fn build(&self, quark: &Quark, force_tolerance: f64, size: [usize; 4]) -> SeaQuark {
        let stout = quark.links.map(|links| match links.scheme() {
            Scheme::Stout { rho } => Stout { rho, steps: links.steps, spatial: links.spatial },
            _ => unreachable!("other links have been refused"),
        });
        let degree =
            self.poles.map_or(Degree::Accuracy(self.accuracy.unwrap_or(1e-8)), Degree::Poles);
        let is_rational = self.is_rational(quark);
        SeaQuark {
            name: self.quark.clone(),
            action: quark.action(),
            stout,
            flavours: match is_rational {
                true => hmc::Flavours::Root(Approximation {
                    power: self.power(quark),
                    range: self.range(quark),
                    degree,
                }),
                false if self.flavours == 4 => hmc::Flavours::Whole,
                false => hmc::Flavours::Two,
            },
            regulator: self.regulator,
            splitting: self.splitting(quark),
            shifts: self.hasenbusch.clone(),
            levels: self.levels.clone(),
            solver: Settings { time_slice_tolerance: None, columns: 1, ..quark.solver.settings() },
            force_tolerance,
            multigrid: quark.multigrid_of(size).filter(|_| !is_rational),
        }
    }

    fn splitting(&self, quark: &Quark) -> Splitting {
        let is_twisted = quark.is_twisted() || self.regulator.is_some();
        self.split_by.unwrap_or(if is_twisted { Splitting::TwistedMass } else { Splitting::Mass })
    }

    /// Afterwards each factor has its level, of an integrator with this many `levels`.
    pub(super) fn settle(&mut self, levels: usize, definitions: &Definitions) -> Checked<()> {
        definitions.require_operator(&self.quark).map_err(|fault| fault.within("quark"))?;
        let factors = hmc::factor_count(self.hasenbusch.len(), self.regulator);
        if self.hasenbusch.len() > MAX_SHIFTS || !self.hasenbusch.is_sorted_by(|a, b| a < b) {
            let message = format!("the shifts must rise, and there may be {MAX_SHIFTS}");
            return Err(Fault::at("hasenbusch", message).help("each counts from the quark's mass"));
        }
        if let [all] = self.levels[..] {
            self.levels = vec![all; factors];
        }
        if self.levels.len() != factors {
            let more = if factors > self.hasenbusch.len() + 1 { "two" } else { "one" };
            let message =
                format!("the determinant has {factors} factor(s), {more} more than shifts");
            return Err(
                Fault::at("levels", message).help("give one level for each, or one for all")
            );
        }
        if self.levels.iter().any(|&level| level >= levels) {
            let message = format!("the integrator has the levels 0 to {}", levels - 1);
            return Err(Fault::at("levels", message).help("add a level to generate.hmc.inner"));
        }
        let quark = &definitions.quarks[&self.quark];
        self.check_quark(quark)?;
        self.check_approximation(quark)?;
        self.check_regulator(quark)
    }

    fn check_regulator(&self, quark: &Quark) -> Checked<()> {
        let Some(regulator) = self.regulator else { return Ok(()) };
        WeightOptions::of(&self.quark, Factor::TwistedMass { regulator }).check(quark)?;
        if self.flavours != 2 {
            return Err(Fault::at("regulator", "only two flavours have a regulator")
                .help("for one, the lower end of the `range` of given `poles` does the same"));
        }
        if self.splitting(quark) == Splitting::Mass {
            return Err(Fault::at(
                "split_by",
                "a regulated determinant is split by twisted masses",
            )
            .help("remove `split_by`"));
        }
        if self.hasenbusch.first().is_some_and(|&first| first <= regulator.mu) {
            let message =
                format!("the twisted masses must lie above the regulator's, {:?}", regulator.mu);
            return Err(Fault::at("hasenbusch", message));
        }
        Ok(())
    }

    fn check_approximation(&self, quark: &Quark) -> Checked<()> {
        if self.range.is_some_and(|[low, high]| low >= high) {
            return Err(Fault::at("range", "the lower bound must come first, and be the smaller"));
        }
        let given = [
            ("range", self.range.is_some()),
            ("accuracy", self.accuracy.is_some()),
            ("poles", self.poles.is_some()),
        ];
        if let Some((key, _)) =
            given.iter().find(|(_, is_given)| *is_given && !self.is_rational(quark))
        {
            return Err(Fault::at(
                key,
                "only flavours = 1 has a rational approximation, and a doublet, and up to 3 staggered flavours",
            ));
        }
        if self.poles.is_some() && self.accuracy.is_some() {
            return Err(
                Fault::at("poles", "the poles fix the accuracy").help("remove one of the two keys")
            );
        }
        if self.poles.is_some() && self.range.is_none() {
            return Err(Fault::at("poles", "a rational function needs both `poles` and `range`"));
        }
        if let Some(factor @ Factor::Rational { .. }) = self.factor() {
            WeightOptions::of(&self.quark, factor).check(quark)?;
        }
        if self.sign.is_some() && !quark.is_wilson() {
            return check_sign(quark).map_err(|fault| fault.within("sign"));
        }
        if self.sign.is_some() && self.flavours == 2 {
            return Err(Fault::at("sign", "only the determinant of flavours = 1 can be negative"));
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
        if self.flavours > 2 && !quark.is_staggered() {
            return Err(Fault::at(
                "flavours",
                format!("an entry has 1 or 2 flavours of {} quarks", quark.action),
            )
            .help("for more, name the quark in several"));
        }
        if self.split_by == Some(Splitting::TwistedMass) && !quark.is_wilson() {
            let message =
                format!("the determinant of {} quarks is split by their mass", quark.action);
            return Err(Fault::at("split_by", message).help("remove `split_by`"));
        }
        if let Some(most) = quark.action().pauli_villars() {
            if most <= 0.0 {
                return Err(Fault::at(
                    "quark",
                    format!("in the sea, {name} must be lighter than the Pauli-Villars mass 1"),
                ));
            } else if self.hasenbusch.last().is_some_and(|&last| last >= most) {
                return Err(Fault::at(
                    "hasenbusch",
                    "the shifted masses must stay below the Pauli-Villars mass 1",
                )
                .help(
                    "each shift counts from the quark's mass, and the ratio to 1 is there anyway",
                ));
            }
        }
        if self.flavours == 1 && quark.is_twisted() {
            let what = if quark.is_doublet() {
                "is a doublet"
            } else {
                "has a twisted mass, so only a pair with ±mu has a real weight"
            };
            return Err(Fault::at("flavours", format!("{name} {what}")).help("write flavours = 2"));
        }
        if self.is_rational(quark) && self.range(quark)[1] > MAX_SINGULAR_VALUE {
            let message = format!(
                "the singular values of {name} may pass {MAX_SINGULAR_VALUE:e}, which is the limit for \
                 one flavour"
            );
            return Err(Fault::at("quark", message).help("check its mass and its anisotropy"));
        }
        Ok(())
    }
}
