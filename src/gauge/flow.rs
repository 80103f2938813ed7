//! The gradient flow dU/dt = Z(U) U, by Lüscher's third-order Runge–Kutta scheme (2010).

use std::array::from_fn;

use super::algebra::Algebra;
use super::improved_flow::{symanzik_force, zeuthen_force};
use super::links::{Rows, deep_links};
use super::open::Time;
use super::staples::{Line, PLAQUETTES, other_direction};
use super::su3::Matrix;
use super::{FlowObservables, Gauge};
use crate::lattice::{Field, Sites};
use crate::params::keywords;
use crate::runtime::Result;
use crate::runtime::trace::{Real, Value, repeat};

/// Each stage is X ← aX + bεZ(U) and U ← exp(X) U, with this a and b.
const STAGES: [[f64; 2]; 3] = [[0.0, 0.25], [-17.0 / 9.0, 8.0 / 9.0], [-1.0, 0.75]];

keywords! {
    /// The force of a flow.
    FlowAction {
        /// That of the Wilson action.
        Wilson,
        /// That of the tree-level Symanzik action.
        Symanzik,
        /// The same, improved so that the flow has no errors of order a².
        Zeuthen,
    }
}

impl FlowAction {
    /// The largest stable step. The shortest waves decay at the rate 16 under the Wilson flow, and up
    /// to 80/3 under the others, and a step damps them only while it is below 2.51 over that rate.
    pub fn largest_step(self) -> f64 {
        if self == Self::Wilson { 0.15 } else { 0.09 }
    }
}

/// A copy of a gauge field on its way along the flow.
//
// A site of the Wilson flow takes 128 doubles, or 176 if the links are not in SU(3) to rounding.
pub struct Flow {
    action: FlowAction,
    links: [Field; 4],
    next: [Field; 4],
    /// The X of the last stage.
    exponents: [Field; 4],
    rows: Rows,
    time: Time,
    epsilon: f64,
}

impl Flow {
    /// The flow at time 0, which advances in steps of `epsilon`, up to [`FlowAction::largest_step`].
    /// Rectangles need extents of 4 or more. Collective.
    pub(crate) fn new(gauge: &Gauge, action: FlowAction, epsilon: f64) -> Result<Self> {
        let lattice = gauge.lattice();
        let is_wilson = action == FlowAction::Wilson;
        let is_compressed = is_wilson && gauge.unitarity_error()? <= Gauge::ROUNDING;
        let rows = if is_compressed { Rows::Two } else { Rows::Three };
        let field = |_| if is_wilson { rows.field(lattice) } else { deep_links(lattice) };
        let [mut links, next] = [(); 2].map(|()| from_fn(field));
        let mut kernel = lattice.kernel("start_flow");
        let (from, to) = (gauge.read(&mut kernel), kernel.overwrite_each(&mut links));
        kernel.run_on_links(4, |x, mu| rows.store(to.at(mu), x, from.at(x, mu)))?;
        links.iter_mut().try_for_each(Field::exchange)?;
        let exponents = from_fn(|_| Field::new(lattice, Sites::All { halo: 0 }, Algebra::REALS));
        Ok(Self { action, links, next, exponents, rows, time: gauge.time(), epsilon })
    }

    /// Advances by one step. On a GPU this only queues kernels and their halos. Collective.
    pub fn step(&mut self) -> Result<()> {
        for stage in 0..STAGES.len() {
            match self.action {
                FlowAction::Wilson => self.wilson_stage(stage)?,
                FlowAction::Symanzik | FlowAction::Zeuthen => self.improved_stage(stage)?,
            }
            std::mem::swap(&mut self.links, &mut self.next);
            self.links.iter_mut().try_for_each(Field::exchange)?;
        }
        Ok(())
    }

    /// The energies and the charge at the present time. Collective.
    pub fn observables(&self) -> Result<FlowObservables> {
        FlowObservables::of(&self.links, self.rows, self.time)
    }

    /// A copy of the links at the present time. Collective.
    pub fn links(&self) -> Result<Gauge> {
        let lattice = self.links[0].lattice();
        let mut kernel = lattice.kernel("flowed_links");
        let from = self.rows.read(&mut kernel, &self.links);
        let links = Gauge::from_fn(kernel, lattice, |x, mu| from.at(x, mu))?;
        Ok(Gauge { is_open: self.time != Time::Periodic, ..links })
    }

    /// Writes the next links, with Z = TA(CU†) from the same kernel.
    fn wilson_stage(&mut self, stage: usize) -> Result<()> {
        let Self { links, next, exponents, rows, time, epsilon, .. } = self;
        let [a, b] = STAGES[stage];
        let rows = *rows;
        let mut kernel = links[0].lattice().kernel("flow");
        let (from, to) = (rows.read(&mut kernel, links), kernel.overwrite_each(&mut *next));
        let exponents = match stage {
            0 => kernel.overwrite_each(exponents),
            _ => kernel.update_each(exponents),
        };
        kernel.run_on_links(4, |x, mu| {
            // The loops within an open boundary have half the weight, and so has the metric.
            let temporal_weight = time.on_boundary(x, 2.0);
            let line = Line::new(x, mu);
            let staples = repeat(3, Matrix::zero(), |i, sum| {
                let nu = other_direction(mu, i, 4);
                let weight = nu.equals(3).select(temporal_weight, 1.0.into());
                from.plane(line, nu, [mu, nu]).add(sum, weight, &PLAQUETTES)
            });
            let earlier = (stage > 0).then(|| exponents.at(mu).load::<Algebra>(x));
            // In SU(3), U† obeys the same scheme with C†, because X commutes with exp X. Acting on
            // U from the right keeps two rows orthonormal, whatever the third is.
            let turn = |m: Matrix| if rows == Rows::Two { m.dagger() } else { m };
            let link = turn(from.at(x, mu));
            let own =
                Algebra::part_of(turn(staples) * link.dagger(), Real::parameter(b * *epsilon));
            let exponent = earlier.map_or(own, |earlier| own.plus_multiple(a.into(), earlier));
            if stage + 1 < STAGES.len() {
                exponents.at(mu).store(x, exponent);
            }
            rows.store(to.at(mu), x, turn(exponent.rotate(link)));
        })?;
        Ok(())
    }

    /// Writes the next links, with Z from a kernel of its own.
    fn improved_stage(&mut self, stage: usize) -> Result<()> {
        let Self { action, links, next, exponents, time, epsilon, .. } = self;
        let [a, b] = STAGES[stage];
        let force = symanzik_force(links, *time)?;
        let mut kernel = links[0].lattice().kernel("improved_flow");
        let (from, force) = (Rows::Three.read(&mut kernel, links), kernel.read_each(&force));
        let (to, exponents) = (kernel.overwrite_each(next), kernel.update_each(exponents));
        kernel.run_on_links(4, |x, mu| {
            let z = match action {
                FlowAction::Zeuthen => zeuthen_force(from, force, *time, x, mu),
                _ => force.at(mu).load(x),
            };
            let own = z.times(Real::parameter(b * *epsilon));
            let exponent = own.plus_multiple(Real::parameter(a), exponents.at(mu).load(x));
            exponents.at(mu).store(x, exponent);
            to.at(mu).store(x, exponent.rotate(from.at(x, mu)));
        })?;
        Ok(())
    }
}
