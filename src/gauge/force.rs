//! The value and the force of a gauge action, on links in SU(3).

use super::algebra::Algebra;
use super::links::{Rows, deepen_halo};
use super::staples::{Line, PLAQUETTES, RECTANGLES, other_direction};
use super::su3::Matrix;
use super::{Gauge, GaugeCoefficients, Tangent, rectangles};
use crate::runtime::Result;
use crate::runtime::trace::{Real, Value, repeat};

impl GaugeCoefficients {
    /// A copy of the links in SU(3), with the halo that this action's loops need. Collective.
    pub fn working_copy(self, gauge: &Gauge) -> Result<Gauge> {
        let mut copy = gauge.duplicate()?;
        copy.reunitarise()?;
        if self.has_rectangles() {
            copy.links.iter_mut().try_for_each(deepen_halo)?;
        }
        Ok(copy)
    }

    /// S on a [`Self::working_copy`], but for a constant. Collective.
    pub fn value(self, gauge: &Gauge, beta: f64) -> Result<f64> {
        let mut kernel = gauge.lattice().kernel("gauge_action");
        let (links, total) = (Rows::Two.read(&mut kernel, &gauge.links), kernel.reductions(1));
        let totals = kernel.run(|x| {
            let of_link = |mu, sum: Real| {
                let line = Line::new(x, mu);
                let staples = repeat(3, Matrix::zero(), |i, sum| {
                    let nu = other_direction(mu, i, 4);
                    let weight = self.weight(gauge.time(), x, mu, nu);
                    // A plaquette is met from two of its links, and an upright rectangle from one.
                    let [c0, c1] = [0.5 * self.c0(), self.c1].map(Real::parameter);
                    let plane = links.plane(line, nu, [mu, nu]);
                    let rectangles = &RECTANGLES[..usize::from(self.has_rectangles())];
                    let sum = plane.add(sum, weight * c0, &PLAQUETTES[..1]);
                    plane.add(sum, weight * c1, rectangles)
                });
                sum + links.at(x, mu).overlap(staples)
            };
            total.add(0, repeat(4, Real::zero(), of_link));
        })?;
        Ok(-beta / 3.0 * totals.sum(0))
    }

    /// The force β TA(UC†) / 3 on a [`Self::working_copy`]. Collective.
    pub fn force(self, gauge: &Gauge, beta: f64) -> Result<Tangent> {
        if self.has_rectangles() {
            rectangles::force(gauge, self, beta / 3.0)
        } else {
            self.force_link_by_link(gauge, beta)
        }
    }

    /// The same from each link's staples, as the heatbath multiplies them out.
    pub(crate) fn force_link_by_link(self, gauge: &Gauge, beta: f64) -> Result<Tangent> {
        let mut force = Tangent::zero(gauge.lattice());
        let mut kernel = gauge.lattice().kernel("gauge_force");
        let links = Rows::Two.read(&mut kernel, &gauge.links);
        let to = kernel.overwrite_each(&mut force.0);
        kernel.run_on_links(4, |x, mu| {
            let staples = self.staples(gauge.time(), x, mu, |line, i| {
                let nu = other_direction(mu, i, 4);
                (nu, links.plane(line, nu, [mu, nu]))
            });
            let loops = links.at(x, mu) * staples.dagger();
            to.at(mu).store(x, Algebra::part_of(loops, Real::parameter(beta / 3.0)));
        })?;
        Ok(force)
    }
}
