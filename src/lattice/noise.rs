//! Fields of uniform random numbers.

use super::{Field, Site, Sites};
use crate::math::random::Key;
use crate::runtime::Result;
use crate::runtime::trace::{Int, Real};

impl Field {
    /// Sets every number to one between −½ and ½ that depends only on the key, on `update` and on
    /// its global site and component.
    pub(crate) fn fill_with_noise(&mut self, key: Key, update: u32) -> Result<()> {
        let (lattice, sites, components) =
            (self.lattice().clone(), self.sites(), self.components());
        let mut kernel = lattice.kernel("noise");
        let to = kernel.overwrite(self);
        let body = |x: Site| {
            let update = Int::parameter(update);
            let uniform = (0..).flat_map(|draw: u32| x.uniform(key, update, draw));
            to.store_from(x, 0, &uniform.take(components).map(|u| u - 0.5).collect::<Vec<Real>>());
        };
        match sites {
            Sites::Only(parity) => kernel.run_on(parity, body),
            Sites::All { .. } => kernel.run(body),
        }
        .map(drop)
    }
}
