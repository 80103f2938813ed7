//! A sea quark, and its determinant as a product of factors.
//!
//! n flavours weigh the links by |det D_oo|ⁿ |det D̂|ⁿ. The first part is computed exactly, and goes
//! with the last factor of the second. Each factor is an integral over a pseudofermion φ.

use super::inverse::SolverHistory;
use super::one_flavour::Poles;
use super::pseudofermion::Factor;
use super::two_flavours::Masses;
use crate::dirac::{Action, Derivative};
use crate::math::rational::Rational;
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
    /// By a rational function.
    One {
        /// The singular values of D̂ for which it holds.
        range: [f64; 2],
        /// Its relative error there.
        accuracy: f64,
    },
    /// Two of one mass.
    Two,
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
    /// The rising shifts of the mass at which the determinant is split.
    pub shifts: Vec<f64>,
    /// The level of each factor's force, the lightest first. There is one more than `shifts`.
    pub levels: Vec<usize>,
    /// For the heatbath and the action.
    pub solver: Settings,
    /// The tolerance of the solves for forces.
    pub force_tolerance: f64,
    /// For the lightest mass of two flavours. It fits the rank grid.
    pub multigrid: Option<Plan>,
}

impl SeaQuark {
    /// The factors, the lightest first.
    pub(super) fn factors(&self) -> Vec<Box<dyn Factor>> {
        match self.flavours {
            Flavours::One { range, accuracy } => {
                // A shift of the mass moves the low modes of D̂ twice as far.
                let cuts: Vec<f64> = self.shifts.iter().map(|shift| 2.0 * shift).collect();
                let parts = Rational::inverse_root(range, accuracy).split(&cuts);
                parts.into_iter().map(|part| Box::new(Poles(part)) as _).collect()
            }
            Flavours::Two => {
                let heavier = |mass: usize| (mass < self.shifts.len()).then_some(mass + 1);
                let factor = |light| {
                    let history = SolverHistory::default();
                    Box::new(Masses { light, heavy: heavier(light), history }) as _
                };
                (0..=self.shifts.len()).map(factor).collect()
            }
        }
    }

    /// The poles of the rational function, if there is one.
    pub fn poles(&self) -> usize {
        match self.flavours {
            Flavours::One { range, accuracy } => Rational::inverse_root(range, accuracy).mu.len(),
            Flavours::Two => 0,
        }
    }

    /// The most terms that one of its factors adds to a [`Derivative`] together.
    pub fn terms_at_once(&self) -> usize {
        match self.flavours {
            Flavours::One { .. } => self.poles().min(Derivative::MAX_TERMS),
            Flavours::Two => self.levels.len().min(2),
        }
    }

    /// The settings for forces.
    pub(super) fn force_solver(&self) -> Settings {
        Settings { tolerance: self.force_tolerance, ..self.solver }
    }
}
