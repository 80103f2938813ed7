//! The operator of any [`Action`].

use std::sync::Arc;

use super::{Action, Dirac, DiracError, Doublet, Hopping, SeaOperator};
use crate::gauge::Gauge;
use crate::solver::Fermion;

/// Its copies share all fields.
#[derive(Clone)]
pub enum QuarkOperator {
    Single(Dirac),
    Doublet(Doublet),
}

impl QuarkOperator {
    /// That of `action` on these links, which it holds. Collective.
    pub fn new(gauge: &Arc<Gauge>, action: &Action) -> Result<Self, DiracError> {
        Ok(match action.epsilon {
            None => Self::Single(Dirac::new(gauge.clone(), action)?),
            Some(_) => Self::Doublet(Doublet::new(gauge, action)?),
        })
    }

    pub fn fermion(&self) -> &dyn Fermion {
        match self {
            Self::Single(dirac) => dirac,
            Self::Doublet(doublet) => doublet,
        }
    }

    pub fn in_the_sea(&self) -> &dyn SeaOperator {
        match self {
            Self::Single(dirac) => dirac,
            Self::Doublet(doublet) => doublet,
        }
    }

    pub fn hopping(&self) -> &Hopping {
        match self {
            Self::Single(dirac) => &dirac.exact().hopping,
            Self::Doublet(doublet) => doublet.hopping(),
        }
    }

    /// The operator of one flavour, unless this is a doublet.
    pub fn single(&self) -> Option<&Dirac> {
        match self {
            Self::Single(dirac) => Some(dirac),
            Self::Doublet(_) => None,
        }
    }
}
