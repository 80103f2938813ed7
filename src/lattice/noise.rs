//! Fields of random numbers.

use super::{Field, Site};
use crate::math::random::Key;
use crate::runtime::Result;
use crate::runtime::trace::{Int, Real};

impl Field {
    /// Sets every number to one between −½ and ½ that depends only on the key, on `update` and on
    /// its global site, layer and component.
    pub(crate) fn fill_with_noise(&mut self, key: Key, update: u32) -> Result<()> {
        self.fill_with_draws(|x, draw| {
            x.uniform(key, Int::parameter(update), draw).map(|u| u - 0.5)
        })
    }

    /// Sets each pair of reals on a site to what `pair` makes of its number there.
    pub(crate) fn fill_with_draws(&mut self, pair: impl Fn(Site, Int) -> [Real; 2]) -> Result<()> {
        let lattice = self.lattice().clone();
        let parity = self.parity();
        let components = self.components();
        let mut kernel = lattice.kernel("noise");
        let to = kernel.overwrite(self);
        let pairs = components.div_ceil(2) as u32;
        let body = |x: Site| {
            to.each_layer(|layer| {
                let reals = Vec::from_iter((0..pairs).flat_map(|n| pair(x, layer * pairs + n)));
                to.layer(layer).store_from(x, 0, &reals[..components]);
            });
        };
        kernel.run_on_sites(parity, body).map(drop)
    }
}
