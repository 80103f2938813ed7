//! Gaussian smearing of quark fields.

use std::array::from_fn;
use std::f64::consts::TAU;

use num_complex::Complex64;

use crate::dirac::{SPINOR_REALS, Spinor};
use crate::gauge::Gauge;
use crate::gauge::su3::{ColourVector, Matrix};
use crate::lattice::{Field, Parity, Site, Sites};
use crate::runtime::trace::{Complex, Int, Real, Value, repeat};
use crate::runtime::{Error, Result};

/// The map (1 + w²Δ / 4N)ᴺ, where Δ is the covariant Laplacian in space. It knows no boundary
/// signs, twists or anisotropy, and does not normalise.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Smearing {
    /// w.
    pub width: f64,
    /// N.
    pub steps: usize,
    /// The k by which each link along j gains the phase exp(−2πi k_j / L_j).
    pub momentum: Option<[f64; 3]>,
}

impl Smearing {
    /// Smears each column in place, with two more columns' worth of memory. Columns that vanish off one
    /// `slice` take only its share of the time. `poll` is called after each step, and may end the work. Collective.
    pub fn apply<E: From<Error>>(
        &self,
        gauge: &Gauge,
        columns: &mut [Spinor],
        slice: Option<usize>,
        poll: &dyn Fn() -> Result<(), E>,
    ) -> Result<(), E> {
        let Some(model) = columns.first() else { return Ok(()) };
        let with_halo = || model.0[0].zeros_on(Sites::All { halo: 1 });
        let (mut now, mut next) = (with_halo(), with_halo());
        for column in columns {
            for parity in Parity::BOTH {
                copy(parity, &mut now, column.on(parity))?;
            }
            for _ in 0..self.steps {
                now.exchange()?;
                let step = if now.components() == SPINOR_REALS {
                    Self::step::<4>
                } else {
                    Self::step::<1>
                };
                step(self, gauge, &mut next, &now, slice)?;
                std::mem::swap(&mut now, &mut next);
                poll()?;
            }
            for parity in Parity::BOTH {
                copy(parity, column.on_mut(parity), &now)?;
            }
        }
        Ok(())
    }

    fn step<const SPINS: usize>(
        &self,
        gauge: &Gauge,
        to: &mut Field,
        from: &Field,
        slice: Option<usize>,
    ) -> Result<()> {
        let weight = self.width * self.width / (4.0 * self.steps as f64);
        let size = gauge.lattice().geometry().size();
        let mut kernel = gauge.lattice().kernel("gaussian_smearing");
        let (links, from) = (gauge.read(&mut kernel), kernel.read(from));
        let to = if slice.is_some() { kernel.update(to) } else { kernel.overwrite(to) };
        let body = |x: Site| {
            let link = |y: Site, k: Int| {
                let Some(momentum) = self.momentum else { return links.at(y, k) };
                let [a, b, c] = from_fn(|j| {
                    let phase = Complex64::cis(-TAU * momentum[j] / size[j] as f64);
                    Complex::new(Real::parameter(phase.re), Real::parameter(phase.im))
                });
                let phase = k.equals(0).select(a, k.equals(1).select(b, c));
                Matrix(links.at(y, k).0.map(|row| row.map(|z| z * phase)))
            };
            let neighbours = repeat(3, <[ColourVector; SPINS]>::zero(), |k, sum| {
                let (ahead, behind) = (x.forward(k), x.backward(k));
                let sum = plus_transported(sum, link(x, k), from.load(ahead));
                plus_transported(sum, link(behind, k).dagger(), from.load(behind))
            });
            let [hop, stay] = [weight, 1.0 - 6.0 * weight].map(Real::parameter);
            let pairs =
                from.load::<[ColourVector; SPINS]>(x).reals().into_iter().zip(neighbours.reals());
            let reals: Vec<Real> = pairs.map(|(own, sum)| sum.mul_add(hop, own * stay)).collect();
            to.store_from(x, 0, &reals);
        };
        match slice {
            Some(t) => kernel.run_on_slice(t, None, body),
            None => kernel.run(body).map(drop),
        }
    }
}

/// `sum` + Uψ.
pub(super) fn plus_transported<const SPINS: usize>(
    sum: [ColourVector; SPINS],
    u: Matrix,
    psi: [ColourVector; SPINS],
) -> [ColourVector; SPINS] {
    from_fn(|spin| from_fn(|i| sum[spin][i].plus_dot(u.0[i].into_iter().zip(psi[spin]))))
}

/// Copies the sites of one parity, and leaves any others alone.
pub(super) fn copy(parity: Parity, to: &mut Field, from: &Field) -> Result<()> {
    let mut kernel = from.lattice().kernel("copy_parity");
    let reals = from.components();
    let (from, to) = (kernel.read(from), kernel.update(to));
    kernel.run_on(parity, |x| to.store_from(x, 0, &from.load_reals(x, 0..reals))).map(drop)
}
