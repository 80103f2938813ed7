//! A sea quark, and its determinant as a product of factors.
//!
//! n flavours weigh the links by |det D_oo|ⁿ times a power of det K. The first part is computed exactly, and goes
//! with the last factor of the second. Each factor is an integral over a pseudofermion φ.

use std::f64::consts::SQRT_2;
use std::rc::Rc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::pseudofermion::Factor;
use super::rational::Poles;
use super::two_flavours::Ratio;
use crate::action::{Action, Shift};
use crate::math::rational::{Approximation, Rational};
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
    /// A root of det K, by a rational function: one flavour, a doublet, or up to three staggered flavours.
    Root(Approximation),
    /// det K itself, by the same means: four staggered flavours.
    Whole,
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

/// The factors of a determinant with this many `shifts`.
pub fn factor_count(shifts: usize, regulator: Option<Regulator>) -> usize {
    shifts + regulator.map_or(1, |regulator| regulator.kind)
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
            Flavours::Root(_) | Flavours::Whole => {
                self.rational_factors().into_iter().map(|factor| Box::new(factor) as _).collect()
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

    /// Ratios between masses for an action that divides by a heavy determinant anyway, and else the parts of
    /// one rational function.
    fn rational_factors(&self) -> Vec<Poles> {
        let cut = |&shift: &f64| match self.splitting {
            Splitting::Mass => self.action.pole_of_mass(shift),
            Splitting::TwistedMass => shift,
        };
        let cuts = Vec::from_iter(self.shifts.iter().map(cut));
        let whole =
            self.approximation().map_or_else(|| Rational::inverse(&cuts), Approximation::rational);
        let Some(root) = self.approximation().filter(|_| self.action.pauli_villars().is_some())
        else {
            let part = |rational| Poles { light: Shift::None, rational, heavy: None };
            return whole.split(&cuts).into_iter().map(part).collect();
        };
        let root = Approximation { power: 0.5 * root.power, ..root }.rational().reciprocal();
        let ratio = |(light, heavy): (Shift, Option<Shift>)| Poles {
            light,
            rational: whole.clone(),
            heavy: heavy.map(|heavy| (heavy, root.clone())),
        };
        self.ratios().into_iter().map(ratio).collect()
    }

    /// The operators whose spectra its rational functions must cover.
    pub(super) fn approximated(&self) -> Vec<Shift> {
        let heavier = self.ratios().into_iter().filter_map(|(_, heavy)| heavy);
        let has_heavier = self.approximation().is_some() && self.action.pauli_villars().is_some();
        [Shift::None].into_iter().chain(heavier.filter(|_| has_heavier)).collect()
    }

    /// For two flavours, the lightest operator of any factor.
    pub(super) fn lightest(&self) -> Shift {
        self.regulator.map_or(Shift::None, |regulator| Shift::Twist(regulator.mu))
    }

    /// The lighter and the heavier operator of each ratio. The last may have no heavier one.
    fn ratios(&self) -> Vec<(Shift, Option<Shift>)> {
        let shift = if self.splitting == Splitting::Mass { Shift::Mass } else { Shift::Twist };
        let ladder = Vec::from_iter(
            [self.lightest()].into_iter().chain(self.shifts.iter().copied().map(shift)),
        );
        let second_kind = self.regulator.filter(|regulator| regulator.kind == 2);
        let first =
            second_kind.map(|Regulator { mu, .. }| (ladder[0], Some(Shift::Twist(SQRT_2 * mu))));
        let heaviest = self.action.pauli_villars().map(Shift::Mass);
        let steps = (0..ladder.len()).map(|n| (ladder[n], ladder.get(n + 1).copied().or(heaviest)));
        first.into_iter().chain(steps).collect()
    }

    /// Its rational function, if it has one.
    pub fn approximation(&self) -> Option<Approximation> {
        match self.flavours {
            Flavours::Root(approximation) => Some(approximation),
            Flavours::Two | Flavours::Whole => None,
        }
    }

    /// The most poles of one solve.
    pub fn poles(&self) -> usize {
        let exact = usize::from(matches!(self.flavours, Flavours::Whole));
        self.approximation().map_or(exact, |approximation| approximation.rational().mu.len())
    }

    /// The settings for forces.
    pub(super) fn force_solver(&self) -> Settings {
        Settings { tolerance: self.force_tolerance, ..self.solver }
    }
}
