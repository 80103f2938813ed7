//! A quark of any action: its parameters, its `operator` on given links, and the `memory` of that.

pub mod memory;
mod operator;
#[cfg(test)]
pub(crate) mod tests;

pub use self::operator::{QuarkOperator, Shift};
use crate::dirac::{self, Compression};
use crate::gauge::Gauge;
use crate::sea::Variation;
use crate::solver::OperatorSizes;
use crate::{domain_wall, staggered};

/// The parameters of an operator. Their `Debug` text selects the random numbers of a
/// [`MarkovChain`](crate::MarkovChain), so it must not change.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Wilson(dirac::Action),
    Staggered(staggered::Action),
    DomainWall(domain_wall::Action),
}

impl Action {
    /// Those of its operator, on links that may be known to be in SU(3).
    pub fn sizes(&self, is_unitary: bool) -> OperatorSizes {
        let compression = if is_unitary { Compression::TwoRows } else { Compression::None };
        match self {
            Self::Wilson(action) => action.sizes(compression),
            Self::Staggered(action) => action.sizes(is_unitary),
            Self::DomainWall(action) => action.sizes(compression),
        }
    }

    pub fn wilson(&self) -> Option<&dirac::Action> {
        if let Self::Wilson(action) = self { Some(action) } else { None }
    }

    /// As [`Fermion::suits_bicgstab`](crate::Fermion::suits_bicgstab).
    pub fn suits_bicgstab(&self) -> bool {
        self.wilson().is_some_and(|action| action.mu == 0.0 && action.epsilon.is_none())
    }

    /// The same without its masses.
    pub fn massless(&self) -> Self {
        match self.clone() {
            Self::Wilson(action) => Self::Wilson(dirac::Action { mass: 0.0, mu: 0.0, ..action }),
            Self::Staggered(action) => Self::Staggered(staggered::Action { mass: 0.0, ..action }),
            Self::DomainWall(action) => {
                Self::DomainWall(domain_wall::Action { mass: 0.0, ..action })
            }
        }
    }

    /// Whether its links take long to make, and serve [any mass](QuarkOperator::with_mass). Masses can then
    /// share a [solve](QuarkOperator::even_parts_of_masses) too.
    pub fn shares_links(&self) -> bool {
        matches!(self, Self::Staggered(_))
    }

    /// Whether any coefficients of a fifth dimension are the same from either wall.
    pub fn is_symmetric_in_s(&self) -> bool {
        if let Self::DomainWall(action) = self { action.is_symmetric() } else { true }
    }

    /// The flavours that one of its fields holds.
    pub fn flavours_of_field(&self) -> usize {
        1 + usize::from(self.wilson().is_some_and(|action| action.epsilon.is_some()))
    }

    /// The flavours whose weight is det K.
    pub fn flavours_of_determinant(&self) -> usize {
        match self {
            Self::Staggered(_) => 4,
            Self::Wilson(_) | Self::DomainWall(_) => 2 * self.flavours_of_field(),
        }
    }

    /// The shift of the mass to that of the operator whose determinant divides its own, if there is one.
    pub fn pauli_villars(&self) -> Option<f64> {
        if let Self::DomainWall(action) = self { Some(1.0 - action.mass) } else { None }
    }

    /// The μ for which K + μ² has about the low modes of the quark that is heavier by `shift`.
    pub fn pole_of_mass(&self, shift: f64) -> f64 {
        match self {
            Self::Staggered(action) => (shift * (2.0 * action.mass + shift)).sqrt(),
            // A shift of the mass moves the low modes of D̂ twice as far.
            Self::Wilson(_) | Self::DomainWall(_) => 2.0 * shift,
        }
    }

    /// Bounds of the roots of K's eigenvalues that suit most ensembles. Wilson's reach twice as high as a bound
    /// without the clover term, and down to those of nearly physical light quarks.
    pub fn singular_range(&self) -> [f64; 2] {
        match self {
            Self::Wilson(action) => {
                let (hops, diagonal) = (action.hops(), action.hops() + action.mass);
                let twists = action.mu.abs() + action.epsilon.unwrap_or(0.0).abs();
                let high = (2.0 * (diagonal + twists + hops * hops / diagonal)).round();
                [high / 1e4, high]
            }
            Self::Staggered(action) => {
                [0.99 * action.mass, action.mass.hypot(action.hops()).ceil()]
            }
            Self::DomainWall(action) => {
                let heaviest = domain_wall::Action { mass: 1.0, ..action.clone() };
                let high = action.bound().max(heaviest.bound()).ceil();
                [(0.2 * action.mass).clamp(1e-5 * high, 1e-3 * high), high]
            }
        }
    }

    /// The lower of those bounds, if it holds on any links. The spectrum then comes close to it.
    pub fn least_singular_value(&self) -> Option<f64> {
        matches!(self, Self::Staggered(_)).then(|| self.singular_range()[0])
    }

    /// An empty sum of the variations of its operator on these links.
    pub fn variation<'a>(&self, gauge: &'a Gauge) -> Box<dyn Variation + 'a> {
        match self.clone() {
            Self::Wilson(action) => Box::new(dirac::Derivative::new(gauge, action)),
            Self::Staggered(action) => Box::new(staggered::Derivative::new(gauge, action)),
            Self::DomainWall(action) => Box::new(dirac::Derivative::new(gauge, action.kernel)),
        }
    }
}
