//! Links between their fields and plain numbers on the host, without a copy of them all.

use std::array::from_fn;
use std::iter::Sum;
use std::sync::atomic::{AtomicU64, Ordering};

use rayon::prelude::*;

use super::Gauge;
use crate::lattice::Lattice;
use crate::math::simd::prefetch_bytes;
use crate::runtime::{HostView, Layout, Result};

/// A matrix row by row, real part first.
pub(crate) type Link = [f64; 18];

impl Gauge {
    /// The links that `fill` sets, which must be all of this rank's, and what it returns. It runs
    /// on the device's threads. Collective.
    pub(crate) fn from_host<T: Send>(
        lattice: &Lattice,
        fill: impl FnOnce(&NewLinks) -> T + Send,
    ) -> Result<(Self, T)> {
        let mut gauge = Self::zero(lattice);
        let places = Places::of(&gauge);
        let value = {
            let [x, y, z, t] = gauge.links.each_mut().map(|to| to.buffer_mut().host_overwrite());
            let mut views = [x?, y?, z?, t?];
            let fields = views.each_mut().map(|view| {
                let words: &mut [u64] = bytemuck::cast_slice_mut(view);
                // SAFETY: atomics have the layout of their integers, a view is aligned to 64 bytes,
                // and it stays uniquely borrowed.
                unsafe { &*(std::ptr::from_mut(words) as *const [AtomicU64]) }
            });
            lattice.device().install(|| fill(&NewLinks { fields, places }))
        };
        gauge.exchange()?;
        Ok((gauge, value))
    }

    /// Opens the links for reading on the host.
    pub(crate) fn on_host(&self) -> Result<HostLinks<'_>> {
        let [x, y, z, t] = self.links.each_ref().map(|field| field.buffer().host());
        Ok(HostLinks { views: [x?, y?, z?, t?], places: Places::of(self) })
    }
}

/// This rank's links, which any thread may set in any order.
pub(crate) struct NewLinks<'a> {
    /// Distant sites share a block, so the fields cannot be split among the threads.
    fields: [&'a [AtomicU64]; 4],
    places: Places,
}

impl NewLinks<'_> {
    /// The place of the links at these global coordinates, if they are this rank's.
    #[inline(always)]
    pub fn place(&self, x: [usize; 4]) -> Option<usize> {
        let Places { origin, local, .. } = self.places;
        let mut position = [0; 4];
        for mu in 0..4 {
            position[mu] = x[mu].checked_sub(origin[mu]).filter(|&x| x < local[mu])? as isize;
        }
        Some(self.places.first(self.places.lattice.map().index(position) as usize))
    }

    /// Asks for the memory of a link a few sites after `place`.
    #[inline(always)]
    pub fn prefetch_after(&self, place: usize, mu: usize) {
        let later = self.fields[mu].as_ptr().wrapping_add(place + self.places.first(32));
        // As far as the lines of the widest registers go; a GPU's layout gets only some.
        prefetch_bytes(later as usize, 18 * 64);
    }

    #[inline(always)]
    pub fn set(&self, place: usize, mu: usize, link: &Link) {
        let [_, imaginary, entry, ..] = self.places.offsets;
        let words = &self.fields[mu][place..][..=8 * entry + imaginary];
        for i in 0..18 {
            // SAFETY: the last offset is the largest.
            let word = unsafe { words.get_unchecked(i / 2 * entry + i % 2 * imaginary) };
            word.store(link[i].to_bits(), Ordering::Relaxed);
        }
    }
}

/// This rank's links and their halo, on the host.
pub(crate) struct HostLinks<'a> {
    views: [HostView<'a>; 4],
    places: Places,
}

impl HostLinks<'_> {
    /// U_μ(x), for global coordinates at most a step outside this rank's box, not wrapped around.
    #[inline]
    pub fn at(&self, mut x: [isize; 4], mu: usize) -> Link {
        for nu in 0..4 {
            x[nu] -= self.places.origin[nu] as isize;
        }
        self.link(self.places.lattice.map().index(x) as usize, mu)
    }

    /// The sum over this rank's links of `term`, which is given global coordinates and a direction.
    pub fn sum<T: Sum + Send>(&self, term: impl Fn([usize; 4], usize, Link) -> T + Sync) -> T {
        let Places { ref lattice, origin, .. } = self.places;
        let sites = (0..lattice.map().count(0)).into_par_iter().filter_map(|index| {
            let position = lattice.map().position(index)?;
            let x = from_fn(|mu| origin[mu] + position[mu] as usize);
            Some((0..4).map(|mu| term(x, mu, self.link(index, mu))).sum::<T>())
        });
        lattice.device().install(|| sites.sum())
    }

    #[inline]
    fn link(&self, index: usize, mu: usize) -> Link {
        let reals = &bytemuck::cast_slice(&self.views[mu])[self.places.first(index)..];
        let mut link = [0.0; 18];
        for i in 0..18 {
            link[i] = reals[self.places.offsets[i]];
        }
        link
    }
}

/// Where sites and their reals lie in a field of links.
struct Places {
    lattice: Lattice,
    origin: [usize; 4],
    local: [usize; 4],
    layout: Layout,
    /// Of a link's reals from its first. Its nine entries are evenly spaced.
    offsets: [usize; 18],
}

impl Places {
    fn of(gauge: &Gauge) -> Self {
        let (lattice, layout) = (gauge.lattice().clone(), gauge.links[0].layout());
        let (origin, local) = (lattice.geometry().origin(), lattice.geometry().local());
        let offsets = from_fn(|i| layout.component_offset(i) / 8);
        Self { lattice, origin, local, layout, offsets }
    }

    #[inline]
    fn first(&self, index: usize) -> usize {
        self.layout.item_offset(index) / 8
    }
}
