//! A sea quark: its determinant as a product of factors, and its operators on one gauge field.
//!
//! n flavours weigh the links by |det D_oo|ⁿ |det D̂|ⁿ. The first part is computed exactly, and goes
//! with the last factor of the second. Each factor is an integral over a pseudofermion φ.

use std::cell::OnceCell;
use std::sync::Arc;

use super::HmcError;
use super::ledger::{Ledger, OPERATORS, QUARK_FORCES};
use super::one_flavour::Poles;
use super::two_flavours::Masses;
use crate::dirac::clover::log_determinant;
use crate::dirac::{Action, Derivative, Dirac, DiracError};
use crate::gauge::{Gauge, LinkSmearing, Scheme, Tangent};
use crate::lattice::Field;
use crate::math::rational::Rational;
use crate::runtime;
use crate::solver::Settings;
use crate::solver::multigrid::Plan;
use crate::solver::multishift::MultiShift;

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

    /// The weight of ln |det D_oo| in the action.
    fn determinant_weight(&self) -> f64 {
        if matches!(self.flavours, Flavours::Two) { -2.0 } else { -1.0 }
    }
}

/// A sea quark on one gauge field, which cannot change while this lives. Methods are collective.
pub struct Operators<'a> {
    pub quark: &'a SeaQuark,
    /// The links, and those after each step of smearing.
    links: Vec<Arc<Gauge>>,
    /// For the quark's own mass and each shifted one, made when first needed.
    diracs: Vec<OnceCell<Dirac>>,
}

impl<'a> Operators<'a> {
    pub fn new(
        quark: &'a SeaQuark,
        gauge: &Arc<Gauge>,
        ledger: &mut Ledger,
    ) -> Result<Self, HmcError> {
        let mut links = vec![gauge.clone()];
        if let Some(Stout { rho, steps, spatial }) = quark.stout {
            let step = LinkSmearing { scheme: Scheme::Stout { rho }, steps: 1, spatial };
            ledger.timed(OPERATORS, |_| {
                for last in 0..steps {
                    links.push(Arc::new(links[last].smeared::<runtime::Error>(&step, &|| Ok(()))?));
                }
                Ok(())
            })?;
        }
        Ok(Self { quark, links, diracs: quark.levels.iter().map(|_| OnceCell::new()).collect() })
    }

    /// The operator of the quark's own mass, which is number 0, or of a shifted one.
    pub fn dirac(&self, mass: usize, ledger: &mut Ledger) -> Result<&Dirac, HmcError> {
        if let Some(dirac) = self.diracs[mass].get() {
            return Ok(dirac);
        }
        let SeaQuark { name, action, shifts, .. } = self.quark;
        let shift = mass.checked_sub(1).map_or(0.0, |place| shifts[place]);
        let action = Action { mass: action.mass + shift, ..action.clone() };
        let dirac = ledger.timed(OPERATORS, |_| {
            Dirac::new(self.smeared().clone(), &action).map_err(|error| match error {
                DiracError::Runtime(error) => error.into(),
                error => HmcError::Quark { quark: name.clone(), cause: error.to_string() },
            })
        })?;
        Ok(self.diracs[mass].get_or_init(|| dirac))
    }

    /// The multi-shift solver of the quark's own mass.
    pub fn multi_shift(
        &self,
        settings: Settings,
        ledger: &mut Ledger,
    ) -> Result<MultiShift<'_>, HmcError> {
        let dirac = self.dirac(0, ledger)?;
        ledger.timed(OPERATORS, |_| Ok(MultiShift::new(dirac, settings)?))
    }

    /// The action of the odd sites' determinant.
    pub fn determinant(&self, ledger: &mut Ledger) -> Result<f64, HmcError> {
        if !self.quark.action.has_clover() {
            return Ok(0.0);
        }
        let term = self.dirac(0, ledger)?.exact().clover.as_ref().expect("the action has one");
        Ok(self.quark.determinant_weight() * log_determinant(term)?)
    }

    /// The force on the unsmeared links of a factor, and of the odd sites' determinant if it `is_last`.
    pub fn force(
        &self,
        (factor, is_last): (&dyn Factor, bool),
        phi: &Field,
        ledger: &mut Ledger,
    ) -> Result<Tangent, HmcError> {
        ledger.timed(QUARK_FORCES, |ledger| {
            let mut sum = Derivative::new(self.smeared(), &self.quark.action);
            factor.vary(self, phi, &mut sum, ledger)?;
            if is_last && self.quark.action.has_clover() {
                sum.add_determinant(self.quark.determinant_weight(), self.dirac(0, ledger)?)?;
            }
            let mut force = sum.force()?;
            if let Some(Stout { rho, steps, spatial }) = self.quark.stout {
                for links in self.links[..steps].iter().rev() {
                    links.unsmear(&mut force, rho, spatial)?;
                }
            }
            Ok(force)
        })
    }

    /// The smallest and the largest singular value of D̂, if the quark has a range for them. It is an
    /// error if they are outside.
    pub fn spectrum(&self, ledger: &mut Ledger) -> Result<Option<[f64; 2]>, HmcError> {
        let SeaQuark { name, flavours: Flavours::One { range, .. }, solver, .. } = self.quark
        else {
            return Ok(None);
        };
        let solver = self.multi_shift(*solver, ledger)?;
        let measured = ledger.solve(name, |progress| solver.singular_range(progress))?;
        if measured[0] < range[0] || measured[1] > range[1] {
            return Err(HmcError::Range { quark: name.clone(), measured, range: *range });
        }
        Ok(Some(measured))
    }

    fn smeared(&self) -> &Arc<Gauge> {
        self.links.last().expect("the unsmeared links are there")
    }
}
