//! The operator of any [`Action`] on given links.

use std::slice::{from_mut, from_ref};
use std::sync::Arc;

use super::Action;
use crate::dirac::{self, DiracError, Doublet, Hopping, Spectral, Spinor, Wilson};
use crate::domain_wall::DomainWall;
use crate::gauge::Gauge;
use crate::lattice::{Field, Parity};
use crate::runtime::{Precision, Result};
use crate::sea::SeaOperator;
use crate::solver::{Fermion, Progress, QuarkField, Report, Settings, SolveError, Workspace};
use crate::staggered::{self, Staggered};

/// How an operator differs from its quark's own.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shift {
    None,
    Mass(f64),
    /// On the even sites.
    Twist(f64),
}

/// Every method that computes is collective. Its copies share all fields.
#[derive(Clone)]
pub enum QuarkOperator {
    Wilson(Wilson),
    Staggered(Staggered),
    DomainWall(DomainWall),
}

impl From<dirac::Dirac> for QuarkOperator {
    fn from(dirac: dirac::Dirac) -> Self {
        Self::Wilson(Wilson::Single(dirac))
    }
}

impl QuarkOperator {
    /// That of `action` on these links, which it holds.
    pub fn new(gauge: &Arc<Gauge>, action: &Action) -> Result<Self, DiracError> {
        Ok(match action {
            Action::Wilson(action) => Self::Wilson(Wilson::new(gauge, action)?),
            Action::Staggered(action) => Self::Staggered(Staggered::new(gauge, action)?),
            Action::DomainWall(action) => Self::DomainWall(DomainWall::new(gauge, action)?),
        })
    }

    pub fn fermion(&self) -> &dyn Fermion {
        match self {
            Self::Wilson(wilson) => wilson.fermion(),
            Self::Staggered(staggered) => staggered,
            Self::DomainWall(domain_wall) => domain_wall,
        }
    }

    pub fn in_the_sea(&self) -> &dyn SeaOperator {
        match self {
            Self::Wilson(wilson) => wilson.in_the_sea(),
            Self::Staggered(staggered) => staggered,
            Self::DomainWall(domain_wall) => domain_wall,
        }
    }

    /// The way to its eigenvalues, if it has one.
    pub fn spectral(&self) -> Option<&dyn Spectral> {
        match self {
            Self::Wilson(wilson) => Some(wilson),
            Self::Staggered(staggered) => Some(staggered),
            Self::DomainWall(_) => None,
        }
    }

    /// The operator of one flavour of Wilson quarks, if this is one.
    pub fn single(&self) -> Option<&dirac::Dirac> {
        if let Self::Wilson(wilson) = self { wilson.single() } else { None }
    }

    /// Wilson's hopping term, if its quarks have spins.
    pub fn hopping(&self) -> Option<&Hopping> {
        match self {
            Self::Wilson(wilson) => Some(wilson.hopping()),
            Self::Staggered(_) => None,
            Self::DomainWall(domain_wall) => Some(domain_wall.hopping()),
        }
    }

    fn sharing_links(&self) -> &Staggered {
        let Self::Staggered(staggered) = self else { panic!("this action shares no links") };
        staggered
    }

    /// The same with another mass.
    ///
    /// # Panics
    /// Unless its action [shares links](Action::shares_links).
    pub fn with_mass(&self, mass: f64) -> Self {
        Self::Staggered(self.sharing_links().with_mass(mass))
    }

    /// For each of the rising `masses`, the even parts of the solutions for these `sources`, by one
    /// multi-shift solve.
    ///
    /// # Panics
    /// Unless its action [shares links](Action::shares_links).
    pub fn even_parts_of_masses(
        &self,
        masses: &[f64],
        sources: &[QuarkField],
        settings: Settings,
        progress: Progress,
    ) -> Result<(Vec<Vec<Field>>, Report), SolveError> {
        staggered::even_parts(self.sharing_links(), masses, sources, settings, progress)
    }

    /// # Panics
    /// If a doublet is shifted, or anything but one flavour of Wilson quarks is twisted.
    pub fn shifted(&self, shift: Shift) -> Result<Self, DiracError> {
        let single = || self.single().expect("this operator has no such shift");
        Ok(match (self, shift) {
            (_, Shift::None) => self.clone(),
            (Self::Staggered(own), Shift::Mass(shift)) => {
                Self::Staggered(own.with_mass(own.mass + shift))
            }
            (Self::DomainWall(own), Shift::Mass(shift)) => Self::DomainWall(own.heavier(shift)?),
            (_, Shift::Mass(shift)) => single().heavier(shift)?.into(),
            (_, Shift::Twist(shift)) => single().twisted_on_even_sites(shift)?.into(),
        })
    }

    /// γ₅ D† γ₅, if that is another operator of one flavour.
    pub fn conjugate(&self) -> Option<Self> {
        match self {
            Self::DomainWall(own) => Some(Self::DomainWall(own.conjugate())),
            _ => self
                .single()
                .filter(|dirac| dirac.is_twisted())
                .map(|dirac| dirac.conjugate().into()),
        }
    }

    /// The operator whose propagator is γ₅ S† γ₅, given this one's `action`. There is none if that is S
    /// itself, or another block of a doublet's S.
    pub fn of_conjugate_propagator(&self, action: &Action) -> Result<Option<Self>> {
        Ok(match self {
            Self::DomainWall(_) if action.is_symmetric_in_s() => None,
            Self::DomainWall(own) => Some(Self::DomainWall(own.reversed()?)),
            Self::Wilson(_) | Self::Staggered(_) => self.conjugate(),
        })
    }

    /// A zero field of its solver on one parity.
    pub fn zero(&self, parity: Parity) -> Field {
        self.fermion().sizes().field(self.fermion().lattice(), parity, Precision::Double)
    }

    /// A ψ for the A of the [sea](crate::sea), or A† ψ.
    pub fn schur(&self, psi: &Field, dagger: bool) -> Result<Field> {
        let schur = self.in_the_sea().schur_operator(Precision::Double)?;
        let mut product = schur.zero_image(psi);
        schur.apply(from_mut(&mut product), from_ref(psi), dagger, &mut Workspace::default())?;
        Ok(product)
    }

    /// The solver's right-hand side for a source, which for a doublet has this `flavour`.
    pub fn at_source(&self, source: Spinor, flavour: usize) -> Result<QuarkField> {
        match self {
            Self::Wilson(Wilson::Doublet(_)) => Doublet::embedded(source, flavour),
            Self::DomainWall(own) => own.source(&source),
            _ => Ok(source),
        }
    }

    /// What a solution gives at the sink: the quark, or each flavour of a doublet. After a domain-wall quark
    /// comes its value between the walls.
    pub fn at_sink(&self, solution: QuarkField) -> Result<Vec<Spinor>> {
        Ok(match self {
            Self::Wilson(Wilson::Doublet(_)) => Doublet::flavours(solution)?.into(),
            Self::DomainWall(own) => own.sinks(&solution)?.into(),
            _ => vec![solution],
        })
    }
}
