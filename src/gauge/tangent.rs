//! Momenta and forces: an element of su(3) on each link.
//!
//! The force F of an action S says how S changes under U → exp(X) U: by Σ −tr XF to first order.
//! Momenta P have the energy Σ −tr P², so that dU/dt = PU and dP/dt = −F/2.

use std::array::from_fn;

use super::Gauge;
use super::algebra::Algebra;
use super::links::Rows;
use super::su3::Matrix;
use crate::lattice::{Field, Lattice, Sites};
use crate::math::random::Key;
use crate::runtime::Result;
use crate::runtime::trace::{Int, Real, Value, repeat};

/// A field of [`Algebra`] for each direction. It is zero on the links that open boundaries remove.
pub struct Tangent(pub [Field; 4]);

/// The length of the eight derivatives of an action on one link.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ForceSize {
    /// The root of its mean square over all links.
    pub rms: f64,
    pub max: f64,
}

impl Tangent {
    pub fn zero(lattice: &Lattice) -> Self {
        Self(from_fn(|_| Field::new(lattice, Sites::All { halo: 0 }, Algebra::REALS)))
    }

    /// Momenta from their Gaussian weight, for the links that `gauge` has.
    pub fn gaussian(gauge: &Gauge, key: Key, update: u32) -> Result<Self> {
        let mut momenta = Self::zero(gauge.lattice());
        let mut kernel = gauge.lattice().kernel("momenta");
        let to = kernel.overwrite_each(&mut momenta.0);
        kernel.run_on_links(4, |x, mu| {
            let draw = |i: usize| x.gaussian(key, Int::parameter(update), mu * 4 + i as u32);
            let p = Algebra::gaussian(from_fn(draw));
            to.at(mu).store(x, gauge.time().unless_absent(x, mu, p, Algebra::zero()));
        })?;
        Ok(momenta)
    }

    /// Σ −tr P². Collective.
    pub fn energy(&self) -> Result<f64> {
        self.squares().map(|(sum, _)| sum)
    }

    /// Collective.
    pub fn size(&self) -> Result<ForceSize> {
        let (sum, largest) = self.squares()?;
        let links = 4.0 * self.0[0].lattice().geometry().volume() as f64;
        Ok(ForceSize { rms: (0.5 * sum / links).sqrt(), max: (0.5 * largest).sqrt() })
    }

    /// Lets `force` act on these momenta for a `time`.
    pub fn kick(&mut self, force: &Self, time: f64) -> Result<()> {
        let mut kernel = force.0[0].lattice().kernel("kick");
        let (f, p) = (kernel.read_each(&force.0), kernel.update_each(&mut self.0));
        kernel.run_on_links(4, |x, mu| {
            let (p, f) = (p.at(mu), f.at(mu).load(x));
            p.store(x, p.load::<Algebra>(x).plus_multiple(Real::parameter(-0.5 * time), f));
        })?;
        Ok(())
    }

    /// The sum and the largest of −tr X² over the links.
    fn squares(&self) -> Result<(f64, f64)> {
        let mut kernel = self.0[0].lattice().kernel("tangent_squares");
        let (from, slot) = (kernel.read_each(&self.0), kernel.reductions(1));
        let totals = kernel.run(|x| {
            let [sum, largest] = repeat(4, <[Real; 2]>::zero(), |mu, [sum, largest]| {
                let element: Algebra = from.at(mu).load(x);
                let square = element.dot(element);
                [sum + square, square.max(largest)]
            });
            slot.add(0, sum);
            slot.raise(0, largest);
        })?;
        Ok((totals.sum(0), totals.maximum(0)))
    }
}

impl Gauge {
    /// U ← exp(`time` P) U, reunitarised so that rounding cannot pile up. Collective.
    pub(crate) fn drift(&mut self, momenta: &Tangent, time: f64) -> Result<()> {
        let boundary = self.time();
        let mut kernel = momenta.0[0].lattice().kernel("drift");
        let (p, links) = (kernel.read_each(&momenta.0), kernel.update_each(&mut self.links));
        kernel.run_on_links(4, |x, mu| {
            let step = p.at(mu).load::<Algebra>(x).times(Real::parameter(time));
            let link = step.rotate(Rows::Two.link(links.at(mu), x));
            let link = boundary.unless_absent(x, mu, link.reunitarised(), Matrix::zero());
            links.at(mu).store(x, link);
        })?;
        self.exchange()
    }
}
