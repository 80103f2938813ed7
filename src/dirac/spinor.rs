//! Quark fields.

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

    /// The spinor of `numbers`: this rank's sites in natural order.
    #[cfg(test)]
    pub fn import(lattice: &Lattice, numbers: &[f64]) -> Result<Self> {
        let mut spinor = Self::zero(lattice);
        for part in &mut spinor.0 {
            part.import(|site, to| {
                to.copy_from_slice(&numbers[SPINOR_REALS * site..][..SPINOR_REALS])
            })?;
        }
        Ok(spinor)
    }

    /// The inverse of [`Spinor::import`].
    #[cfg(test)]
    pub fn export(&self) -> Result<Vec<f64>> {
        let mut numbers = vec![0.0; SPINOR_REALS * self.0[0].lattice().geometry().local_volume()];
        self.0.iter().try_for_each(|part| part.export(&mut numbers, 0))?;
        Ok(numbers)
    }

    /// A copy.
    pub fn duplicate(&self) -> Result<Self> {
        let lattice = self.lattice();
        let mut copy = Self::zero(lattice);
        for parity in Parity::BOTH {
            let mut kernel = lattice.kernel("copy_spinor");
            let (from, to) = (kernel.read(self.on(parity)), kernel.overwrite(copy.on_mut(parity)));
            kernel.run_on(parity, |x| to.store(x, from.load::<SiteSpinor>(x)))?;
        }
        Ok(copy)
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
