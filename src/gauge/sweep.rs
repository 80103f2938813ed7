//! Sweeps that replace each link, given its staples.
//!
//! Links of one direction and *colour* share no loop of the action, and change together. Colours
//! follow from global coordinates, so a sweep does not depend on the ranks. The Wilson action has
//! two, the parities; rectangles need eight.

use std::ops::Range;

use super::links::{Rows, deepen_halo};
use super::su3::Matrix;
use super::{Gauge, GaugeCoefficients};
use crate::lattice::{Lattice, Parity, Site};
use crate::runtime::trace::{Int, Value};
use crate::runtime::{Buffer, Result};

impl Gauge {
    /// Replaces each link U = U_μ(x) by `new(x, μ, U, C)`, reunitarised. The action depends on the
    /// link as −β Re tr UC† / 3. Collective.
    ///
    /// Only the first two rows of a link are read, which spares a third of the traffic.
    pub(crate) fn sweep(
        &mut self,
        name: &'static str,
        action: GaugeCoefficients,
        new: impl Fn(Site, Int, Matrix, Matrix) -> Matrix,
    ) -> Result<()> {
        let lattice = self.lattice().clone();
        let time = self.time();
        let has_rectangles = action.has_rectangles();
        let size = lattice.geometry().size();
        assert!(size.iter().all(|&n| n >= action.smallest_extent()), "{action:?} on {size:?}");
        if has_rectangles && self.colours.is_none() {
            self.links.iter_mut().try_for_each(deepen_halo)?;
            self.colours = Some(Colours::new(&lattice)?);
        }
        let colours = self.colours.as_ref().filter(|_| has_rectangles);
        for mu in 0..4 {
            let (before, rest) = self.links.split_at_mut(mu);
            let (changing, after) = rest.split_first_mut().expect("mu is a direction");
            for colour in 0..colours.map_or(Parity::BOTH.len(), |_| COLOURS) {
                let mut kernel = lattice.kernel(name);
                let along = kernel.update_colour([&mut *changing]);
                let across = kernel.read_each(after.iter().chain(&*before));
                let body = |x: Site| {
                    let mu = Int::parameter(mu as u32);
                    let along = along.at(0);
                    let staples = action.staples(time, x, mu, |line, i| {
                        let nu = (mu + i + 1) & 3;
                        (nu, line.plane(nu, [along, across.at(i)], Rows::Two))
                    });
                    let link = Rows::Two.link(along, x);
                    // Rebuilding third rows amplifies a link's distance from SU(3) from sweep to
                    // sweep, so every sweep removes it.
                    let link = new(x, mu, link, staples).reunitarised();
                    along.store(x, time.unless_absent(x, mu, link, Matrix::zero()));
                };
                match colours {
                    None => kernel.run_on(Parity::BOTH[colour], body),
                    Some(Colours { sites, places }) => {
                        kernel.run_on_list(sites, places[COLOURS * mu + colour].clone(), body)
                    }
                }?;
                changing.exchange()?;
            }
        }
        Ok(())
    }
}

/// The colours of the links of one direction under an action with rectangles.
const COLOURS: usize = 8;

/// This rank's links, sorted by direction and colour.
pub(super) struct Colours {
    /// Indices of sites.
    sites: Buffer,
    /// Where `sites` has each colour of the first direction, then of the second, and so on.
    places: Vec<Range<usize>>,
}

impl Colours {
    fn new(lattice: &Lattice) -> Result<Self> {
        let geometry = lattice.geometry();
        let map = lattice.map();
        let (origin, size) = (geometry.origin(), geometry.size());
        let mut lists = vec![Vec::new(); 4 * COLOURS];
        for index in 0..map.count(0) {
            let Some(local) = map.position(index) else { continue };
            let x = std::array::from_fn(|mu| origin[mu] + local[mu] as usize);
            (0..4).for_each(|mu| lists[COLOURS * mu + colour(x, mu, size)].push(index as u32));
        }
        let mut end = 0;
        let places = lists.iter().map(|list| {
            end += list.len();
            end - list.len()..end
        });
        Ok(Self {
            places: places.collect(),
            sites: Buffer::with(lattice.device(), &lists.concat())?,
        })
    }
}

/// The colour of U_μ(x). Two links along μ share a rectangle if they are one step apart along μ,
/// or else one or two steps apart along one other axis.
pub(super) fn colour(x: [usize; 4], mu: usize, size: [usize; 4]) -> usize {
    // 0123 0123 …, which ends in 012 012 where 4 does not divide the extent.
    let shade = |nu: usize| match (x[nu] + 6).checked_sub(size[nu]) {
        Some(from_tail) if !size[nu].is_multiple_of(4) => from_tail % 3,
        _ => x[nu] % 4,
    };
    x[mu] % 2 * 4 + (0..4).filter(|&nu| nu != mu).map(shade).sum::<usize>() % 4
}
