//! An approximate inverse of the free Laplacian Δ, without a Fourier transform.
//!
//! It is the Chebyshev iteration for Δ z = A with a fixed number of steps, and so a polynomial in Δ that is
//! positive. Each step reads only neighbours, and has the same bits on any ranks. Their number grows with
//! the lattice's extent, but they move a tenth of the bytes of a pass over the links.

use std::array::from_fn;
use std::f64::consts::TAU;

use crate::gauge::Gauge;
use crate::gauge::algebra::Algebra;
use crate::gauge::open::Time;
use crate::lattice::{Field, Sites};
use crate::runtime::trace::{Real, Value};
use crate::runtime::{Precision, Result};

type Components = [Real; Algebra::REALS];

/// The number of steps, in units of the root of Δ's condition number. More no longer shorten a fixing.
const STEPS: f64 = 0.8;

pub struct Acceleration {
    directions: u32,
    time: Time,
    /// The middle and half the width of the part of Δ's spectrum that is inverted.
    centre: f64,
    radius: f64,
    steps: usize,
    /// The last two iterates.
    now: Field,
    before: Field,
}

impl Acceleration {
    pub fn new(links: &Gauge, directions: u32) -> Self {
        let size = links.lattice().geometry().size();
        let extent =
            *size[..directions as usize].iter().max().expect("there are directions") as f64;
        let (lowest, highest) = ((TAU / extent.max(4.0)).powi(2), 4.0 * f64::from(directions));
        let iterate = || {
            Field::in_precision(
                links.lattice(),
                Sites::All { halo: 1 },
                Algebra::REALS,
                Precision::Single,
            )
        };
        Self {
            directions,
            time: links.time(),
            centre: (highest + lowest) / 2.0,
            radius: (highest - lowest) / 2.0,
            steps: (STEPS * (highest / lowest).sqrt()).ceil() as usize,
            now: iterate(),
            before: iterate(),
        }
    }

    /// About Δ⁻¹ `gradient`. Collective.
    pub fn of(&mut self, gradient: &Field) -> Result<&Field> {
        let xi = self.centre / self.radius;
        let mut sigma = 1.0 / xi;
        // What the iterates still hold is finite, and gets the weight 0.
        self.step(gradient, [1.0 / self.centre, 0.0, 0.0])?;
        for n in 1..self.steps {
            let next = 1.0 / (2.0 * xi - sigma);
            let weight = 2.0 * next / self.radius;
            self.step(gradient, [weight, weight, if n == 1 { 0.0 } else { -next * sigma }])?;
            sigma = next;
        }
        Ok(&self.now)
    }

    /// z ← a A + b (centre − Δ) z + c z′, where z′ is the iterate before.
    fn step(&mut self, gradient: &Field, factors: [f64; 3]) -> Result<()> {
        let Self { directions, time, centre, .. } = *self;
        self.now.exchange()?;
        let mut kernel = gradient.lattice().kernel("inverse_laplacian");
        let source = kernel.read(gradient);
        let now = kernel.read(&self.now);
        let new = kernel.update(&mut self.before);
        let variant = [directions.into(), u64::from(time == Time::Periodic), centre.to_bits()];
        kernel.fixed(variant.into_iter().chain(factors.map(f64::to_bits))).run(|x| {
            let [a, b, c] = factors.map(Real::parameter);
            let own: Components = now.load(x);
            let mut sum = own.map(|z| z * Real::parameter(centre - 2.0 * f64::from(directions)));
            for mu in 0..directions {
                // No difference is taken across an open boundary.
                let (ahead, behind) = (x.forward(mu), x.backward(mu));
                for (link, y) in [(x, ahead), (behind, behind)] {
                    let mut theirs: Components = now.load(y);
                    if mu == 3 {
                        theirs = time.unless_absent(link, mu.into(), theirs, own);
                    }
                    sum = from_fn(|k| sum[k] + theirs[k]);
                }
            }
            let (source, before): (Components, Components) = (source.load(x), new.load(x));
            let next: Components =
                from_fn(|k| source[k].mul_add(a, sum[k].mul_add(b, before[k] * c)));
            new.store(x, next);
        })?;
        std::mem::swap(&mut self.now, &mut self.before);
        Ok(())
    }
}
