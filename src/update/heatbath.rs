//! The heatbath and overrelaxation of a gauge action, in three SU(2) subgroups (Cabibbo and
//! Marinari, 1982).

use std::array::from_fn;

use super::su2::{DRAWS, Su2};
use crate::gauge::su3::{Matrix, inner};
use crate::gauge::{Gauge, GaugeCoefficients};
use crate::math::random::Key;
use crate::runtime::Result;
use crate::runtime::trace::{Int, Real, repeat};

/// A quenched chain. It has no state but the links and the number of the update.
#[derive(Clone, Copy, Debug)]
pub struct Heatbath {
    /// The lattice must be wide enough for it: see [`GaugeCoefficients::smallest_extent`].
    pub action: GaugeCoefficients,
    /// The coupling, 0 or more.
    pub beta: f64,
    /// The overrelaxation sweeps after each heatbath sweep.
    pub overrelaxation: usize,
    /// The chain's random numbers.
    pub key: Key,
}

impl Heatbath {
    /// One heatbath sweep and its overrelaxation sweeps. Each update of a chain needs a `number` of
    /// its own, which selects the random numbers. Collective.
    pub fn update(&self, gauge: &mut Gauge, number: u32) -> Result<()> {
        gauge.sweep("heatbath", self.action, |x, mu, link, staples| {
            let coupling = Real::parameter(self.beta / 3.0);
            let number = Int::parameter(number);
            in_subgroups(link, staples, |subgroup, k, v| {
                let first = (mu * 3 + subgroup) * DRAWS;
                let uniform = |draw| x.uniform(self.key, number, first + draw);
                Su2::sample(coupling * k, v, uniform) * v.dagger()
            })
        })?;
        (0..self.overrelaxation).try_for_each(|_| overrelax(gauge, self.action))
    }
}

/// One sweep of reflections that keep the action. Collective.
pub(super) fn overrelax(gauge: &mut Gauge, action: GaugeCoefficients) -> Result<()> {
    gauge.sweep("overrelaxation", action, |_, _, link, staples| {
        in_subgroups(link, staples, |_, _, v| v.dagger() * v.dagger())
    })
}

/// Multiplies `link` from the left by R = `rotation(subgroup, k, V)` in each subgroup in turn. The
/// link's loops depend on R as k Re tr RV / 2.
fn in_subgroups(
    link: Matrix,
    staples: Matrix,
    rotation: impl FnOnce(Int, Real, Su2) -> Su2,
) -> Matrix {
    // Each round works on the first two rows and then cycles the rows, so one trace serves all.
    let (link, _) = repeat(3, (link, staples), |subgroup, (Matrix(u), Matrix(c))| {
        let (k, v) = Su2::project(from_fn(|i| from_fn(|j| inner(c[j], u[i]))));
        let r = rotation(subgroup, k, v);
        let columns = [0, 1, 2].map(|j| r.rotate(u[0][j], u[1][j]));
        let [first, second] = [0, 1].map(|i| columns.map(|column| column[i]));
        (Matrix([second, u[2], first]), Matrix([c[1], c[2], c[0]]))
    });
    link
}
