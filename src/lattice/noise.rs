//! Fields of random numbers.

use super::{Field, Site, SiteKernel};
use crate::math::random::Key;
use crate::runtime::Result;
use crate::runtime::trace::{Int, Real};

impl Field {
    /// Sets every number to one between −½ and ½ that depends only on the key, on `update` and on
    /// its global site, layer and component.
    pub(crate) fn fill_with_noise(&mut self, key: Key, update: u32) -> Result<()> {
        let lattice = self.lattice().clone();
        // Every solve of BiCGStab begins with this, while a GPU waits.
        let variant = [key.0[0], key.0[1], update, self.layers() as u32];
        let kernel = lattice.kernel("noise").fixed(variant.map(u64::from));
        self.draw(kernel, |x, draw| x.uniform(key, Int::parameter(update), draw).map(|u| u - 0.5))
    }

    /// Sets each pair of reals on a site to what `pair` makes of its number there.
    pub(crate) fn fill_with_draws(&mut self, pair: impl Fn(Site, Int) -> [Real; 2]) -> Result<()> {
        self.draw(self.lattice().clone().kernel("noise"), pair)
    }

    fn draw<'a>(
        &'a mut self,
        mut kernel: SiteKernel<'a>,
        pair: impl Fn(Site, Int) -> [Real; 2],
    ) -> Result<()> {
        let parity = self.parity();
        let components = self.components();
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
