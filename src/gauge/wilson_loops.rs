//! Rectangular Wilson loops of any size.
//!
//! Loops grow a link at a time, from what the next site holds. So no kernel looks further than one
//! step, a side may cross any number of ranks, and every product is taken in one order.

use std::array::from_fn;

use super::Gauge;
use super::links::Rows;
use super::su3::Matrix;
use crate::lattice::Field;
use crate::runtime::{Error, Result};

/// A matrix on each site for each direction k of space.
type Matrices = [Field; 3];

impl Gauge {
    /// W(r, t) at `[r − 1][t − 1]`, up to `max` = `[r, t]`: the mean of Re tr / 3 over all sites
    /// and the three directions of space. A loop across an open boundary counts as zero. Collective.
    ///
    /// A site needs 216 doubles meanwhile. `poll` is called after each size, and may end the work.
    pub(crate) fn wilson_loops<E: From<Error>>(
        &self,
        max: [usize; 2],
        poll: &dyn Fn() -> Result<(), E>,
    ) -> Result<Vec<Vec<f64>>, E> {
        let lattice = self.lattice();
        let [mut bottom, mut side, mut arch, mut spare]: [Matrices; 4] =
            from_fn(|_| from_fn(|_| Rows::Three.field(lattice)));
        let terms = 9.0 * lattice.geometry().volume() as f64;
        let mut loops = Vec::new();
        for r in 1..=max[0] {
            self.widen((r > 1).then_some([&bottom, &side]), [&mut arch, &mut spare])?;
            std::mem::swap(&mut bottom, &mut arch);
            std::mem::swap(&mut side, &mut spare);
            let mut row = Vec::new();
            for t in 1..=max[1] {
                let lower = if t == 1 { &bottom } else { &arch };
                row.push(self.heighten([&bottom, &side, lower], &mut spare)? / terms);
                std::mem::swap(&mut arch, &mut spare);
                poll()?;
            }
            loops.push(row);
        }
        Ok(loops)
    }

    /// The `bottom` line from x to x + rk and the `side` link U_t(x + rk), from those for r − 1.
    fn widen(&self, narrower: Option<[&Matrices; 2]>, mut to: [&mut Matrices; 2]) -> Result<()> {
        let mut kernel = self.lattice().kernel("widen_loops");
        let links = self.read(&mut kernel);
        let narrower = narrower.map(|both| both.map(|from| Rows::Three.read(&mut kernel, from)));
        let [bottom, side] = to.each_mut().map(|to| kernel.overwrite_each(&mut **to));
        kernel.run_on_links(3, |x, k| {
            let link = links.at(x, k);
            let ahead = x.forward(k);
            let [line, time_link] = match narrower {
                None => [link, links.at(ahead, 3)],
                Some([bottom, side]) => [link * bottom.at(ahead, k), side.at(ahead, k)],
            };
            bottom.at(k).store(x, line);
            side.at(k).store(x, time_link);
        })?;
        to.into_iter().flatten().try_for_each(Field::exchange)
    }

    /// The `arch` that goes t up from x, r along k and t down, from the one for t − 1. Returns the
    /// sum of Re tr over the loops that it closes with the bottom.
    fn heighten(&self, from: [&Matrices; 3], arch: &mut Matrices) -> Result<f64> {
        let mut kernel = self.lattice().kernel("heighten_loops");
        let (links, sum) = (self.read(&mut kernel), kernel.reductions(1));
        let [bottom, side, lower] = from.map(|from| Rows::Three.read(&mut kernel, from));
        let to = kernel.overwrite_each(&mut *arch);
        let totals = kernel.run_on_links(3, |x, k| {
            let path: Matrix = links.at(x, 3) * lower.at(x.forward(3), k) * side.at(x, k).dagger();
            sum.add(0, path.overlap(bottom.at(x, k)));
            to.at(k).store(x, path);
        })?;
        arch.iter_mut().try_for_each(Field::exchange)?;
        Ok(totals.sum(0))
    }
}
