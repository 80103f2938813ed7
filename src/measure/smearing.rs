//! Gaussian smearing of quark fields.

use std::array::from_fn;

use crate::dirac::{SPINOR_REALS, SiteSpinor, Spinor};
use crate::gauge::Gauge;
use crate::gauge::su3::Matrix;
use crate::lattice::{Field, Parity, Sites};
use crate::runtime::trace::{Real, Value, repeat};
use crate::runtime::{Error, Result};

/// The map (1 + w²Δ / 4N)ᴺ, where Δ is the covariant Laplacian in space. It knows no boundary
/// signs, twists or anisotropy, and does not normalise.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Smearing {
    /// w.
    pub width: f64,
    /// N.
    pub steps: usize,
}

impl Smearing {
    /// Smears each column in place, with two more columns' worth of memory. `poll` is called
    /// after each step, and may end the work. Collective.
    pub fn apply<E: From<Error>>(
        &self,
        gauge: &Gauge,
        columns: &mut [Spinor],
        poll: &dyn Fn() -> Result<(), E>,
    ) -> Result<(), E> {
        let with_halo = || Field::new(gauge.lattice(), Sites::All { halo: 1 }, SPINOR_REALS);
        let (mut now, mut next) = (with_halo(), with_halo());
        for column in columns {
            for parity in Parity::BOTH {
                copy(parity, &mut now, column.on(parity))?;
            }
            for _ in 0..self.steps {
                now.exchange()?;
                self.step(gauge, &mut next, &now)?;
                std::mem::swap(&mut now, &mut next);
                poll()?;
            }
            for parity in Parity::BOTH {
                copy(parity, column.on_mut(parity), &now)?;
            }
        }
        Ok(())
    }

    fn step(&self, gauge: &Gauge, to: &mut Field, from: &Field) -> Result<()> {
        let weight = self.width * self.width / (4.0 * self.steps as f64);
        let mut kernel = gauge.lattice().kernel("gaussian_smearing");
        let (links, from, to) = (gauge.read(&mut kernel), kernel.read(from), kernel.overwrite(to));
        kernel.run(|x| {
            let neighbours = repeat(3, SiteSpinor::zero(), |k, sum| {
                let (ahead, behind) = (x.forward(k), x.backward(k));
                let sum = plus_transported(sum, links.at(x, k), from.load(ahead));
                plus_transported(sum, links.at(behind, k).dagger(), from.load(behind))
            });
            let [hop, stay] = [weight, 1.0 - 6.0 * weight].map(Real::parameter);
            let pairs = from.load::<SiteSpinor>(x).reals().into_iter().zip(neighbours.reals());
            let reals: Vec<Real> = pairs.map(|(own, sum)| sum.mul_add(hop, own * stay)).collect();
            to.store_from(x, 0, &reals);
        })?;
        Ok(())
    }
}

/// `sum` + Uψ.
fn plus_transported(sum: SiteSpinor, u: Matrix, psi: SiteSpinor) -> SiteSpinor {
    from_fn(|spin| from_fn(|i| sum[spin][i].plus_dot(u.0[i].into_iter().zip(psi[spin]))))
}

/// Copies the sites of one parity, and leaves any others alone.
fn copy(parity: Parity, to: &mut Field, from: &Field) -> Result<()> {
    let mut kernel = from.lattice().kernel("copy_parity");
    let (from, to) = (kernel.read(from), kernel.update(to));
    kernel.run_on(parity, |x| to.store(x, from.load::<SiteSpinor>(x))).map(drop)
}
