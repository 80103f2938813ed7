//! A sea quark, and its determinant as a product of factors.
//!
//! n flavours weigh the links by |det D_oo|ⁿ |det D̂|ⁿ. The first part is computed exactly, and goes
//! with the last factor of the second. Each factor is an integral over a pseudofermion φ.

use std::f64::consts::SQRT_2;
use std::rc::Rc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::one_flavour::Poles;
use super::pseudofermion::Factor;
use super::two_flavours::Ratio;
use crate::dirac::{Action, Derivative};
use crate::math::rational::Approximation;
use crate::params::{As, Count, keywords, number_rule};
use crate::solver::Settings;
use crate::solver::multigrid::Plan;

/// Steps of stout smearing.
#[derive(Clone, Copy, Debug)]
pub struct Stout {
    /// The weight of the staples.
    pub rho: f64,
    /// How often the links are smeared.
    pub steps: usize,
    /// Whether time is left out.
    pub spatial: bool,
}

/// The power of a quark's determinant.
#[derive(Clone, Debug)]
pub enum Flavours {
    /// |det D| of one flavour or of a doublet, by a rational function of the singular values of D̂.
    Root(Approximation),
    /// Two of one mass, or with the twisted masses ±μ.
    Two,
}

keywords! {
    /// What the heavier operators of a split determinant have more of.
    Splitting {
        /// The bare mass.
        Mass,
        /// A twisted mass on the even sites.
        TwistedMass,
    }
}

number_rule! {
    TwistedMass: real f64 = "a number from 1e-8 to 10", |x| (1e-8..=10.0).contains(&x),
    {"type": "number", "minimum": 1e-8, "maximum": 10}
}

/// A twisted mass that keeps two flavours away from zero modes. Weights take it out again.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Regulator {
    /// With X the square of the even-odd operator, 1 simulates det(X + mu^2), and 2 its square over det(X + 2 mu^2).
    #[serde(with = "As::<Count<1, 2>>")]
    pub kind: usize,
    /// The twisted mass, on the even sites.
    #[serde(with = "As::<TwistedMass>")]
    pub mu: f64,
}

/// How an operator differs from its quark's own.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shift {
    None,
    Mass(f64),
    /// On the even sites.
    Twist(f64),
}

/// A quark whose determinant weighs the links.
#[derive(Clone, Debug)]
pub struct SeaQuark {
    /// For records and errors.
    pub name: String,
    /// Its operator.
    pub action: Action,
    /// The smearing of its links, if any.
    pub stout: Option<Stout>,
    /// The power of its determinant.
    pub flavours: Flavours,
    /// That of two flavours, if they have one.
    pub regulator: Option<Regulator>,
    /// What the shifts are shifts of.
    pub splitting: Splitting,
    /// Where the determinant is split, in rising order.
    pub shifts: Vec<f64>,
    /// The level of each factor's force, the lightest first. There is one more than `shifts`, and
    /// before them that of a regulator of the second kind.
    pub levels: Vec<usize>,
    /// For the heatbath and the action.
    pub solver: Settings,
    /// The tolerance of the solves for forces.
    pub force_tolerance: f64,
    /// For two flavours, where it wins or is asked for. It fits the rank grid.
    pub multigrid: Option<Plan>,
}

impl SeaQuark {
    /// The factors, the lightest first.
    pub(super) fn factors(&self) -> Vec<Box<dyn Factor>> {
        match self.flavours {
            Flavours::Root(approximation) => {
                // A shift of the mass moves the low modes of D̂ twice as far.
                let speed = if self.splitting == Splitting::Mass { 2.0 } else { 1.0 };
                let cuts: Vec<f64> = self.shifts.iter().map(|shift| speed * shift).collect();
                let parts = approximation.rational().split(&cuts);
                parts.into_iter().map(|part| Box::new(Poles(part)) as _).collect()
            }
            Flavours::Two => {
                let history = Rc::default();
                let factor = |(light, heavy)| {
                    Box::new(Ratio { light, heavy, history: Rc::clone(&history) }) as _
                };
                self.ratios().into_iter().map(factor).collect()
            }
        }
    }

    /// For two flavours, the lightest operator of any factor.
    pub(super) fn lightest(&self) -> Shift {
        self.regulator.map_or(Shift::None, |regulator| Shift::Twist(regulator.mu))
    }

    /// For two flavours, the lighter and the heavier operator of each factor. The last has no heavier one.
    fn ratios(&self) -> Vec<(Shift, Option<Shift>)> {
        let shift = if self.splitting == Splitting::Mass { Shift::Mass } else { Shift::Twist };
        let ladder = Vec::from_iter(
            [self.lightest()].into_iter().chain(self.shifts.iter().copied().map(shift)),
        );
        let second_kind = self.regulator.filter(|regulator| regulator.kind == 2);
        let first =
            second_kind.map(|Regulator { mu, .. }| (ladder[0], Some(Shift::Twist(SQRT_2 * mu))));
        let steps = (0..ladder.len()).map(|n| (ladder[n], ladder.get(n + 1).copied()));
        first.into_iter().chain(steps).collect()
    }

    /// How many factors it has with this many shifts.
    pub fn factor_count(&self, shifts: usize) -> usize {
        shifts + self.regulator.map_or(1, |regulator| regulator.kind)
    }

    /// The flavours that one of its fields holds.
    pub fn flavours_of_field(&self) -> usize {
        1 + usize::from(self.action.epsilon.is_some())
    }

    /// Its rational function, if it has one.
    pub fn approximation(&self) -> Option<Approximation> {
        match self.flavours {
            Flavours::Root(approximation) => Some(approximation),
            Flavours::Two => None,
        }
    }

    /// The poles of that.
    pub fn poles(&self) -> usize {
        self.approximation().map_or(0, |approximation| approximation.rational().mu.len())
    }

    /// The most terms that one of its factors adds to a [`Derivative`] together.
    pub fn terms_at_once(&self) -> usize {
        match self.flavours {
            Flavours::Root(_) => {
                (self.flavours_of_field() * self.poles()).min(Derivative::MAX_TERMS)
            }
            Flavours::Two => self.levels.len().min(2),
        }
    }

    /// The settings for forces.
    pub(super) fn force_solver(&self) -> Settings {
        Settings { tolerance: self.force_tolerance, ..self.solver }
    }
}
