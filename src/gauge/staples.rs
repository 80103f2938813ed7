//! Sweeps that replace each link, given its staples.

use super::Gauge;
use super::su3::{ColourVector, Matrix};
use crate::lattice::{FieldRef, Parity, Site};
use crate::runtime::Result;
use crate::runtime::trace::{Int, Value, repeat};

impl Gauge {
    /// Replaces each link U_μ(x) by `new(x, μ, U, C)`, reunitarised. C is the sum of the six
    /// staples from x to x + μ, so that Re tr UC† sums the link's plaquettes. Collective.
    ///
    /// Links of one direction and parity share no plaquette, whatever the even extents, and change
    /// together. Only the first two rows of a link are read, which spares a third of the traffic.
    pub(crate) fn sweep(
        &mut self,
        name: &'static str,
        new: impl Fn(Site, Int, Matrix, Matrix) -> Matrix,
    ) -> Result<()> {
        let lattice = self.lattice().clone();
        for mu in 0..4 {
            let (before, rest) = self.links.split_at_mut(mu);
            let (changing, after) = rest.split_first_mut().expect("mu is a direction");
            for parity in Parity::BOTH {
                let mut kernel = lattice.kernel(name);
                let along = kernel.update_colour([&mut *changing]);
                let across = kernel.read_each(after.iter().chain(&*before));
                kernel.run_on(parity, |x| {
                    let (mu, along) = (Int::parameter(mu as u32), along.at(0));
                    let ahead = x.forward(mu);
                    let staples = repeat(3, Matrix::zero(), |i, sum| {
                        let (nu, across) = ((mu + i + 1) & 3, across.at(i));
                        let (above, below) = (x.forward(nu), x.backward(nu));
                        let upper = link(across, x) * link(along, above);
                        let sum = sum.plus_product(upper, link(across, ahead).dagger());
                        let lower = link(across, below).dagger() * link(along, below);
                        sum.plus_product(lower, link(across, ahead.backward(nu)))
                    });
                    // Rebuilding third rows amplifies a link's distance from SU(3) from sweep to
                    // sweep, so every sweep removes it.
                    along.store(x, new(x, mu, link(along, x), staples).reunitarised());
                })?;
                changing.exchange()?;
            }
        }
        Ok(())
    }
}

fn link(field: FieldRef, x: Site) -> Matrix {
    let [a, b]: [ColourVector; 2] = field.load(x);
    Matrix::from_rows(a, b)
}
