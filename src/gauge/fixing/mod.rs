//! Landau and Coulomb gauge.
//!
//! The functional is maximised by nonlinear conjugate gradient (Polak and Ribière) on the rotations g(x),
//! with a Newton step along each direction. Near a maximum its Hessian is a Laplacian, so the gradient is
//! first multiplied by the inverse of the free one, as in Fourier acceleration (Davies and others, 1988).
//! In Coulomb gauge the time slices are independent, and each has its own steps.

mod acceleration;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

use self::acceleration::Acceleration;
use super::Gauge;
use super::algebra::Algebra;
use super::links::Rows;
use super::su3::Matrix;
use crate::lattice::{Field, Lattice, Site, Sites};
use crate::params::keywords;
use crate::runtime::trace::{Int, Real, Value, repeat};
use crate::runtime::{self, Buffer, Totals};

/// The most that one step turns the sites of a slice, as the root of their mean square angle.
const LARGEST_TURN: f64 = 1.0;

/// A smaller loss of the functional, relative to itself, may be rounding.
const ROUNDING: f64 = 1e-13;

/// The iterations after which a θ that is only rounding is not expected to fall any further.
const PATIENCE: usize = 100;
/// A smaller θ is only rounding.
const FLOOR: f64 = 1e-27;

keywords! {
    /// A gauge that maximises the mean of Re tr U / 3.
    GaugeCondition {
        /// Over all four directions.
        Landau,
        /// Over those of space.
        Coulomb,
    }
}

impl GaugeCondition {
    fn directions(self) -> u32 {
        if self == Self::Landau { 4 } else { 3 }
    }

    /// The parts of a lattice that are fixed apart.
    fn regions(self, lattice: &Lattice) -> usize {
        if self == Self::Landau { 1 } else { lattice.geometry().size()[3] }
    }

    fn region_of(self, x: Site) -> Int {
        if self == Self::Landau { 0.into() } else { x.coordinates()[3] }
    }
}

/// How links were brought into a gauge.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fixing {
    /// Which.
    pub gauge: GaugeCondition,
    /// The mean of Re tr U / 3 over its directions.
    pub functional: f64,
    /// The mean of tr A A† / 3, where A is the functional's gradient.
    pub theta: f64,
    /// The steps that it took.
    pub iterations: usize,
}

/// The state of the search in a part of the lattice that is fixed by itself.
#[derive(Clone, Copy)]
struct Region {
    /// The sum of Re tr U before the last step, and that step's turn.
    functional: f64,
    turn: f64,
    /// The turn that the next step may have.
    trust: f64,
    /// The last gradient times its accelerated self; 0 if the directions begin anew.
    rho: f64,
}

/// The search for a gauge has been given up.
#[derive(Debug, thiserror::Error)]
#[error(
    "the {gauge} gauge has not converged: theta is {theta:.1e} after {iterations} iterations, and \
     the tolerance is {tolerance:.1e}; {}",
    if *theta < FLOOR { "rounding allows no finer tolerance" } else { "raise max_iterations" }
)]
pub struct NotFixed {
    gauge: GaugeCondition,
    theta: f64,
    iterations: usize,
    tolerance: f64,
}

impl Gauge {
    /// The same links in a gauge, with θ up to `tolerance`. `progress` gets each iteration and its θ, and
    /// may end the work. Collective.
    pub(crate) fn in_gauge<E: From<runtime::Error> + From<NotFixed>>(
        &self,
        gauge: GaugeCondition,
        tolerance: f64,
        max_iterations: usize,
        progress: &mut dyn FnMut(usize, f64) -> Result<(), E>,
    ) -> Result<(Self, Fixing), E> {
        let mut search = Search::new(self, gauge)?;
        let volume = self.lattice().geometry().volume() as f64;
        let mut iterations = 0;
        let mut at_floor = 0;
        let mut is_afresh = true;
        loop {
            let totals = search.find_gradient()?;
            let sum = |slot: usize| {
                (0..search.regions.len()).map(|n| totals.sum(2 * n + slot)).sum::<f64>()
            };
            let theta = sum(1) / (3.0 * volume);
            if theta <= tolerance && is_afresh {
                let functional = sum(0) / (3.0 * f64::from(gauge.directions()) * volume);
                return Ok((search.links, Fixing { gauge, functional, theta, iterations }));
            } else if theta <= tolerance {
                // The working links have gathered the rounding errors of all steps.
                search.start_from(self)?;
                is_afresh = true;
                continue;
            }
            at_floor += usize::from(theta < FLOOR);
            if iterations >= max_iterations || at_floor > PATIENCE || !theta.is_finite() {
                return Err(NotFixed { gauge, theta, iterations, tolerance }.into());
            }
            progress(iterations, theta)?;
            search.step(&totals)?;
            iterations += 1;
            is_afresh = false;
        }
    }

    /// U_μ(x) ← g(x) U_μ(x) g(x + μ)† along the first `directions`, for `g` in two rows. Collective.
    fn rotate(&mut self, g: &mut Field, directions: u32) -> runtime::Result<()> {
        g.exchange()?;
        let lattice = g.lattice();
        let links = &mut self.links[..directions as usize];
        let mut kernel = lattice.kernel("rotate_links");
        let (g, u) = (kernel.read(g), kernel.update_each(&mut *links));
        kernel.fixed([]).run(|x| {
            let at = |y: Site| Rows::Two.link(g, y);
            let here = at(x);
            repeat(directions, (), |mu, ()| {
                u.at(mu).store(x, here * u.at(mu).load::<Matrix>(x) * at(x.forward(mu)).dagger());
            });
        })?;
        links.iter_mut().try_for_each(Field::exchange)
    }
}

struct Search {
    gauge: GaugeCondition,
    /// As they are rotated so far.
    links: Gauge,
    /// The product of all steps, and the last step.
    rotation: Field,
    step: Field,
    /// A, and that of the iteration before.
    gradient: Field,
    last_gradient: Field,
    acceleration: Acceleration,
    /// A step is exp(−α d) for this d.
    direction: Field,
    regions: Vec<Region>,
}

impl Search {
    fn new(links: &Gauge, gauge: GaugeCondition) -> runtime::Result<Self> {
        let lattice = links.lattice();
        let mut rotation = Rows::Two.field(lattice);
        let mut kernel = lattice.kernel("no_rotation");
        let to = kernel.overwrite(&mut rotation);
        kernel.run(|x| Rows::Two.store(to, x, Matrix::identity()))?;
        let algebra = |halo| Field::new(lattice, Sites::All { halo }, Algebra::REALS);
        let region =
            Region { functional: f64::NEG_INFINITY, turn: 0.0, trust: LARGEST_TURN, rho: 0.0 };
        Ok(Self {
            gauge,
            links: links.duplicate()?,
            step: rotation.zeros_like(),
            rotation,
            gradient: algebra(0),
            last_gradient: algebra(0),
            acceleration: Acceleration::new(links, gauge.directions()),
            direction: algebra(1),
            regions: vec![region; gauge.regions(lattice)],
        })
    }

    /// Applies the whole rotation to the `original` links.
    fn start_from(&mut self, original: &Gauge) -> runtime::Result<()> {
        self.links.links.iter_mut().for_each(Field::clear);
        self.links = original.duplicate()?;
        self.links.rotate(&mut self.rotation, 4)
    }

    /// Sets A(x) = Σ_μ TA(U_μ(x) − U_μ(x − μ)). Each region has two sums: of Re tr U, and of tr A A†.
    fn find_gradient(&mut self) -> runtime::Result<Totals> {
        std::mem::swap(&mut self.gradient, &mut self.last_gradient);
        let gauge = self.gauge;
        let mut kernel = self.links.lattice().kernel("gauge_gradient");
        let (u, to) = (self.links.read(&mut kernel), kernel.overwrite(&mut self.gradient));
        let sums = kernel.reductions(2 * self.regions.len());
        kernel.fixed([gauge as u64]).run(|x| {
            let start = (Real::zero(), Matrix::zero());
            let (trace, divergence) =
                repeat(gauge.directions(), start, |mu, (trace, divergence)| {
                    let link = u.at(x, mu);
                    (trace + link.trace().re, divergence + (link - u.at(x.backward(mu), mu)))
                });
            let a = Algebra::part_of(divergence, 1.0.into());
            to.store(x, a);
            sums.add(gauge.region_of(x) * 2, trace);
            sums.add(gauge.region_of(x) * 2 + 1, a.dot(a));
        })
    }

    /// One iteration, given the sums of the gradient.
    fn step(&mut self, of_gradient: &Totals) -> runtime::Result<()> {
        for (n, region) in self.regions.iter_mut().enumerate() {
            let before = std::mem::replace(&mut region.functional, of_gradient.sum(2 * n));
            if region.functional < before - ROUNDING * before.abs() {
                region.trust = 0.25 * region.turn;
                region.rho = 0.0;
            } else {
                region.trust = LARGEST_TURN.min(2.0 * region.trust);
            }
        }
        self.turn_direction()?;
        let totals = self.derivatives()?;
        let sites = self.links.lattice().geometry().volume() / self.regions.len();
        let length = |(n, region): (usize, &mut Region)| {
            let [slope, curvature, square] = [0, 1, 2].map(|slot| totals.sum(3 * n + slot));
            let size = (square / sites as f64).sqrt();
            let newton = if curvature > 0.0 { slope.abs() / curvature } else { f64::INFINITY };
            let length = if size > 0.0 { newton.min(region.trust / size) } else { 0.0 };
            region.turn = length * size;
            -length.copysign(slope)
        };
        let lengths = Vec::from_iter(self.regions.iter_mut().enumerate().map(length));
        self.advance(&lengths)
    }

    /// d ← z + βd, where z is the accelerated gradient.
    fn turn_direction(&mut self) -> runtime::Result<()> {
        let gauge = self.gauge;
        let lattice = self.links.lattice();
        let z = self.acceleration.of(&self.gradient)?;
        let mut kernel = lattice.kernel("gauge_conjugacy");
        let [accelerated, now, before] =
            [z, &self.gradient, &self.last_gradient].map(|field| kernel.read(field));
        let sums = kernel.reductions(2 * self.regions.len());
        let totals = kernel.fixed([gauge as u64]).run(|x| {
            let z: Algebra = accelerated.load(x);
            sums.add(gauge.region_of(x) * 2, z.dot(now.load(x)));
            sums.add(gauge.region_of(x) * 2 + 1, z.dot(before.load(x)));
        })?;
        let beta = |(n, region): (usize, &mut Region)| {
            let before = std::mem::replace(&mut region.rho, totals.sum(2 * n));
            if before > 0.0 {
                ((region.rho - totals.sum(2 * n + 1)) / before).max(0.0)
            } else {
                0.0
            }
        };
        let betas = Vec::from_iter(self.regions.iter_mut().enumerate().map(beta));

        let betas = Buffer::with(lattice.device(), &betas)?;
        let mut kernel = lattice.kernel("gauge_direction");
        let betas = kernel.read_reals(&betas);
        let z = kernel.read(z);
        let d = kernel.update(&mut self.direction);
        kernel.fixed([gauge as u64]).run(|x| {
            let z: Algebra = z.load(x);
            let beta = betas.load(gauge.region_of(x), 0);
            d.store(x, z.plus_multiple(beta, d.load(x)));
        })?;
        self.direction.exchange()
    }

    /// For each region: the functional's first derivative in α, minus its second, and the sum of tr d d†.
    fn derivatives(&self) -> runtime::Result<Totals> {
        let gauge = self.gauge;
        let mut kernel = self.links.lattice().kernel("gauge_curvature");
        let (u, d, a) = (
            self.links.read(&mut kernel),
            kernel.read(&self.direction),
            kernel.read(&self.gradient),
        );
        let sums = kernel.reductions(3 * self.regions.len());
        kernel.fixed([gauge as u64]).run(|x| {
            let here: Algebra = d.load(x);
            let curvature = repeat(gauge.directions(), Real::zero(), |mu, sum| {
                let (left, link, right) =
                    (here.matrix(), u.at(x, mu), d.load::<Algebra>(x.forward(mu)).matrix());
                sum + (left * link - link * right).overlap(left - right)
            });
            let terms = [here.dot(a.load(x)), curvature, here.dot(here)];
            for (slot, term) in terms.into_iter().enumerate() {
                sums.add(gauge.region_of(x) * 3 + slot as u32, term);
            }
        })
    }

    /// Rotates by exp(`lengths` d).
    fn advance(&mut self, lengths: &[f64]) -> runtime::Result<()> {
        let gauge = self.gauge;
        let lattice = self.direction.lattice();
        let lengths = Buffer::with(lattice.device(), lengths)?;
        let mut kernel = lattice.kernel("gauge_step");
        let (lengths, d) = (kernel.read_reals(&lengths), kernel.read(&self.direction));
        let step = kernel.overwrite(&mut self.step);
        let all = kernel.update(&mut self.rotation);
        kernel.fixed([gauge as u64]).run(|x| {
            let exponent = d.load::<Algebra>(x).times(lengths.load(gauge.region_of(x), 0));
            let g = exponent.rotate(Matrix::identity());
            Rows::Two.store(step, x, g);
            Rows::Two.store(all, x, (g * Rows::Two.link(all, x)).reunitarised());
        })?;
        self.links.rotate(&mut self.step, gauge.directions())
    }
}
