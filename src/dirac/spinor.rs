//! Quark fields with four spins and three colours.

use super::gamma5;
use crate::gauge::su3::ColourVector;
use crate::lattice::Lattice;
use crate::runtime::Result;
use crate::solver::QuarkField;

/// The reals of a spinor: four spins of three complex colours, in the DeGrand–Rossi basis.
pub const SPINOR_REALS: usize = 24;

/// A spinor in a kernel.
pub type SiteSpinor = [ColourVector; 4];

/// A quark field with a spinor on each site.
pub type Spinor = QuarkField;

impl Spinor {
    /// A zero field of spinors.
    pub fn zero(lattice: &Lattice) -> Self {
        Self::new(lattice, SPINOR_REALS)
    }

    /// γ₅ times a spinor.
    pub(crate) fn times_gamma5(&self) -> Result<Self> {
        Ok(Self([gamma5(&self.0[0])?, gamma5(&self.0[1])?]))
    }
}
