//! A sea quark, and its determinant as a product of factors.
//!
//! n flavours weigh the links by |det D_oo|ⁿ |det D̂|ⁿ. The first part is computed exactly, and goes
//! with the last factor of the second. Each factor is an integral over a pseudofermion φ.

use super::HmcError;
use super::ledger::Ledger;
use super::one_flavour::Poles;
use super::operators::Operators;
use super::two_flavours::Masses;
use crate::dirac::{Action, Derivative};
use crate::lattice::Field;
use crate::math::rational::Rational;
use crate::solver::Settings;
use crate::solver::multigrid::Plan;

/// Steps of stout smearing.
#[derive(Clone, Copy, Debug)]
pub struct Stout {
    pub rho: f64,
    pub steps: usize,
    pub spatial: bool,
}

#[derive(Clone, Debug)]
pub enum Flavours {
    /// By a rational function that has this relative `accuracy` while the singular values of D̂
    /// are within the `range`.
    One {
        range: [f64; 2],
        accuracy: f64,
    },
    Two,
}

#[derive(Clone, Debug)]
pub struct SeaQuark {
    pub name: String,
    pub action: Action,
    pub stout: Option<Stout>,
    pub flavours: Flavours,
    /// The rising shifts of the mass at which the determinant is split.
    pub shifts: Vec<f64>,
    /// The level of each factor's force, the lightest first. There is one more than `shifts`.
    pub levels: Vec<usize>,
    /// For the heatbath and the action.
    pub solver: Settings,
    pub force_tolerance: f64,
    /// For the lightest mass of two flavours. It fits the rank grid.
    pub multigrid: Option<Plan>,
}

/// A factor of the determinant, as the action S(U, φ) of its pseudofermion. Methods are collective.
pub trait Factor {
    /// The φ whose action is η†η.
    fn heatbath(&self, on: &Operators, eta: &Field, ledger: &mut Ledger)
    -> Result<Field, HmcError>;

    fn action(&self, on: &Operators, phi: &Field, ledger: &mut Ledger) -> Result<f64, HmcError>;

    /// Adds the variation of S to `sum`.
    fn vary(
        &self,
        on: &Operators,
        phi: &Field,
        sum: &mut Derivative,
        ledger: &mut Ledger,
    ) -> Result<(), HmcError>;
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
                let factor = |light| Box::new(Masses { light, heavy: heavier(light) }) as _;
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

    /// The settings for forces.
    pub(super) fn force_solver(&self) -> Settings {
        Settings { tolerance: self.force_tolerance, ..self.solver }
    }
}
