//! Fields as the columns of fused passes, and the commonest of those passes.

#[cfg(test)]
mod tests;

use std::slice::{from_mut, from_ref};

use num_complex::Complex64;

use super::{Encoding, Field, Sites};
use crate::comm::Communicator;
use crate::runtime::fused::{Column, ColumnFormat, Fused, convert};
use crate::runtime::{Buffer, Precision, Result, Stream};

impl Column for Field {
    fn format(&self) -> ColumnFormat {
        assert_ne!(self.encoding(), Encoding::Fixed, "links are no column");
        let sites = self.lattice().half_volume();
        let run_stride = self.lattice().map().parity_stride();
        let precision = self.precision();
        let reals = self.components();
        let (runs, sites) = match self.sites() {
            Sites::All { .. } => (2, sites),
            // Layers without padding between them are one run.
            Sites::Only(_) if sites == run_stride => (1, self.layers() * sites),
            Sites::Only(_) => (self.layers(), sites),
        };
        ColumnFormat { precision, reals, runs, sites, run_stride }
    }

    /// Halos do not count, since a pass leaves them out.
    fn has_sites_of(&self, other: &Self) -> bool {
        self.lattice().is(other.lattice()) && self.parity() == other.parity()
    }

    fn stream(&self) -> &Stream {
        self.lattice().stream()
    }

    fn comm(&self) -> Option<&dyn Communicator> {
        Some(self.lattice().comm())
    }

    fn buffer(&self) -> &Buffer {
        Field::buffer(self)
    }

    fn buffer_mut(&mut self) -> &mut Buffer {
        Field::buffer_mut(self)
    }
}

/// Each of these is one [`Fused`] pass, and panics where that would.
impl Field {
    /// x†x. Collective.
    pub fn norm2(&self) -> Result<f64> {
        let mut pass = Fused::new(1);
        let x = pass.read(from_ref(self));
        let norm = pass.norm2(x);
        Ok(pass.run()?.norm2(norm, 0))
    }

    /// x†y, where x is `self`. Collective.
    pub fn dot(&self, y: &Self) -> Result<Complex64> {
        let mut pass = Fused::new(1);
        let x = pass.read(from_ref(self));
        let y = pass.read(from_ref(y));
        let dot = pass.dot(x, y);
        Ok(pass.run()?.dot(dot, 0))
    }

    /// Adds `a` times `x`.
    pub fn add_multiple(&mut self, a: impl Into<Complex64>, x: &Self) -> Result<()> {
        let a = a.into();
        let mut pass = Fused::new(1);
        let x = pass.read(from_ref(x));
        let y = pass.update(from_mut(self));
        pass.axpy(y, |_| a, x, y);
        pass.run().map(drop)
    }

    /// A copy, whose halo is yet to be exchanged.
    pub fn duplicate(&self) -> Result<Self> {
        self.converted(self.precision())
    }

    /// The same in another precision.
    pub fn converted(&self, precision: Precision) -> Result<Self> {
        let mut copy = self.zeros_in(precision);
        convert(from_mut(&mut copy), from_ref(self))?;
        Ok(copy)
    }
}
