//! Quark fields.

use super::fused::copy;
use crate::gauge::su3::{ColourVector, inner};
use crate::lattice::{Field, Lattice, Parity, Sites};
use crate::runtime::Result;

/// The reals of a spinor: four spins of three complex colours, in the DeGrand–Rossi basis.
pub const SPINOR_REALS: usize = 24;

/// A spinor in a kernel.
pub type SiteSpinor = [ColourVector; 4];

/// One column of a quark field in double precision, as its even and its odd part.
pub struct Spinor(pub [Field; 2]);

impl Spinor {
    pub fn zero(lattice: &Lattice) -> Self {
        Self(Parity::BOTH.map(|parity| Field::new(lattice, Sites::Only(parity), SPINOR_REALS)))
    }

    /// A copy.
    pub fn duplicate(&self) -> Result<Self> {
        Ok(Self([copy(&self.0[0])?, copy(&self.0[1])?]))
    }

    /// The norm on each time slice. Collective.
    pub fn slice_norms(&self) -> Result<Vec<f64>> {
        let mut squares = vec![0.0; self.lattice().geometry().size()[3]];
        for parity in Parity::BOTH {
            let mut kernel = self.lattice().kernel("slice_norms");
            let (psi, sums) = (kernel.read(self.on(parity)), kernel.reductions(squares.len()));
            let totals = kernel.run_on(parity, |x| {
                let [a, b, c, d] = psi.load::<SiteSpinor>(x).map(|spin| inner(spin, spin).re);
                sums.add(x.coordinates()[3], a + b + c + d);
            })?;
            squares.iter_mut().enumerate().for_each(|(t, square)| *square += totals.sum(t));
        }
        Ok(squares.into_iter().map(f64::sqrt).collect())
    }

    pub fn lattice(&self) -> &Lattice {
        self.0[0].lattice()
    }

    pub fn on(&self, parity: Parity) -> &Field {
        &self.0[parity as usize]
    }

    pub fn on_mut(&mut self, parity: Parity) -> &mut Field {
        &mut self.0[parity as usize]
    }
}
