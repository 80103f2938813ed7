//! Moving quark fields by one site: (T_μ ψ)(x) = W_μ(x) ψ(x + μ).

use std::array::from_fn;
use std::f64::consts::PI;

use num_complex::Complex64;

use super::smearing::{copy, plus_transported};
use crate::dirac::{SPINOR_REALS, SiteSpinor, Spinor};
use crate::gauge::Gauge;
use crate::gauge::su3::Matrix;
use crate::lattice::{Field, Parity, Site, Sites};
use crate::runtime::Result;
use crate::runtime::trace::{Complex, Real, Value, number};

/// W_μ(x): links times a quark's factors.
#[derive(Clone, Copy)]
pub struct Transport<'a> {
    pub links: &'a Gauge,
    /// Of the links that cross the lattice's boundary.
    pub boundary: [f64; 4],
    /// The total angles, in units of π.
    pub twist: [f64; 4],
    /// Of the links in space.
    pub spatial_factor: f64,
}

impl Transport<'_> {
    /// ψ ← a T_μ ψ + b T_μ† ψ for each column, where the `weights` are a and b. Collective.
    pub fn apply(&self, columns: &mut [Spinor], mu: usize, weights: [f64; 2]) -> Result<()> {
        let lattice = self.links.lattice();
        let extent = lattice.geometry().size()[mu];
        let size = if mu < 3 { self.spatial_factor } else { 1.0 };
        let phase = Complex64::from_polar(size, PI * self.twist[mu] / extent as f64);
        let mut whole = Field::new(lattice, Sites::All { halo: 1 }, SPINOR_REALS);
        for column in columns {
            Parity::BOTH
                .into_iter()
                .try_for_each(|parity| copy(parity, &mut whole, column.on(parity)))?;
            whole.exchange()?;
            for parity in Parity::BOTH {
                let mut kernel = lattice.kernel("transport");
                let (links, from) = (self.links.read(&mut kernel), kernel.read(&whole));
                let to = kernel.overwrite(column.on_mut(parity));
                kernel.run_on(parity, |x| {
                    let axis = number(mu);
                    let link = |y: Site, weight: f64| {
                        let coordinates = y.coordinates();
                        let along = (1..4).fold(coordinates[0], |c, nu| {
                            axis.equals(nu).select(coordinates[nu as usize], c)
                        });
                        let sign = along
                            .equals(number(extent - 1))
                            .select(Real::parameter(self.boundary[mu]), 1.0.into());
                        let factor = Complex::new(
                            Real::parameter(weight * phase.re),
                            Real::parameter(weight * phase.im),
                        ) * sign;
                        Matrix(links.at(y, axis).0.map(|row| from_fn(|j| row[j] * factor)))
                    };
                    let (ahead, behind) = (x.forward(axis), x.backward(axis));
                    let mut sum = SiteSpinor::zero();
                    if weights[0] != 0.0 {
                        sum = plus_transported(sum, link(x, weights[0]), from.load(ahead));
                    }
                    if weights[1] != 0.0 {
                        sum = plus_transported(
                            sum,
                            link(behind, weights[1]).dagger(),
                            from.load(behind),
                        );
                    }
                    to.store(x, sum);
                })?;
            }
        }
        Ok(())
    }
}
