//! Links between their fields and plain numbers on the host, without a copy of them all.

use std::array::from_fn;
use std::iter::Sum;
use std::sync::atomic::{AtomicU64, Ordering};

use rayon::prelude::*;

use super::Gauge;
use crate::lattice::Lattice;
use crate::math::simd::{Lanes, MAX_LANES};
use crate::runtime::{HostView, Layout, Result};

/// A matrix row by row, real part first.
pub(crate) type Link = [f64; 18];

impl Gauge {
    /// The links that `fill` sets, which must be all of this rank's, and what it returns. It runs
    /// on the device's threads. They are open in time if all time links of the last slice are zero.
    /// Collective.
    pub(crate) fn from_host<T: Send>(
        lattice: &Lattice,
        fill: impl FnOnce(&NewLinks) -> T + Send,
    ) -> Result<(Self, T)> {
        let mut gauge = Self::zero(lattice);
        let places = Places::of(&gauge);
        let (value, is_closed) = {
            let [x, y, z, t] = gauge.links.each_mut().map(|to| to.buffer_mut().host_overwrite());
            let mut views = [x?, y?, z?, t?];
            let fields = views.each_mut().map(|view| {
                let words: &mut [u64] = bytemuck::cast_slice_mut(view);
                // SAFETY: atomics have the layout of their integers, a view is aligned to 64 bytes,
                // and it stays uniquely borrowed.
                unsafe { &*(std::ptr::from_mut(words) as *const [AtomicU64]) }
            });
            let links = NewLinks { fields, places };
            (lattice.device().install(|| fill(&links)), links.closes_time())
        };
        let mut is_closed = [is_closed.into()];
        lattice.comm().max(&mut is_closed);
        gauge.exchange()?;
        Ok((if is_closed == [0] { gauge.opened()? } else { gauge }, value))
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

/// The places of a register's lanes in the fields of [`NewLinks`].
pub(crate) struct Destination {
    places: [Option<usize>; MAX_LANES / 2],
    /// The first, if they make up a block.
    block: Option<usize>,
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

    /// Whether this rank has a time link of the last slice that is not zero.
    fn closes_time(&self) -> bool {
        let Places { ref lattice, origin, local, offsets, .. } = self.places;
        let volume = lattice.geometry().local_volume();
        let is_present = |site: usize| {
            let first = self.places.first(lattice.map().index_of_natural(site));
            let word = |offset: usize| self.fields[3][first + offset].load(Ordering::Relaxed);
            offsets.into_iter().any(|offset| f64::from_bits(word(offset)) != 0.0)
        };
        origin[3] + local[3] == lattice.geometry().size()[3]
            && (volume - volume / local[3]..volume).any(is_present)
    }

    /// Where the links of a register go, given each lane's place, if it has one.
    #[inline(always)]
    pub fn destination<V: Lanes>(&self, places: [Option<usize>; MAX_LANES / 2]) -> Destination {
        let block = places[0].filter(|&first| {
            first % V::WIDTH == 0
                && self.places.offsets[1] == V::WIDTH
                && (0..V::WIDTH).all(|lane| places[lane] == Some(first + lane))
        });
        Destination { places, block }
    }

    /// Sets U_μ at a destination. A whole block goes past the caches, so
    /// [`store_fence`](crate::math::simd::store_fence) must follow.
    ///
    /// # Safety
    /// The destination was made for registers `V`, and no other thread sets the same link.
    #[inline(always)]
    pub unsafe fn set<V>(
        &self,
        Destination { places, block }: &Destination,
        mu: usize,
        links: &[V; 18],
    ) where
        V: Lanes<Scalar = f64>,
    {
        let [_, imaginary, entry, ..] = self.places.offsets;
        let words = |place: usize, count: usize| self.fields[mu][place..][..count].as_ptr();
        if let Some(first) = *block {
            let block = words(first, 18 * V::WIDTH).cast::<V>().cast_mut();
            for i in 0..18 {
                // SAFETY: a field is aligned for registers, and the caller has these links alone.
                unsafe { links[i].stream(block.add(i)) };
            }
            return;
        }
        // Picking lanes needs the registers in memory. This copy keeps that off the path above.
        let links = &std::hint::black_box(*links);
        for lane in 0..V::WIDTH {
            let Some(place) = places[lane] else { continue };
            let link = words(place, 8 * entry + imaginary + 1).cast::<f64>().cast_mut();
            for i in 0..18 {
                // SAFETY: a register is an array of lanes, the link's last offset is its largest, and
                // the caller has this link alone.
                unsafe {
                    let real = (&raw const links[i]).cast::<f64>().add(lane).read();
                    link.add(i / 2 * entry + i % 2 * imaginary).write(real);
                }
            }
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
        let lattice = gauge.lattice().clone();
        let layout = gauge.links[0].layout();
        let (origin, local) = (lattice.geometry().origin(), lattice.geometry().local());
        let offsets = from_fn(|i| layout.component_offset(i) / 8);
        Self { lattice, origin, local, layout, offsets }
    }

    #[inline]
    fn first(&self, index: usize) -> usize {
        self.layout.item_offset(index) / 8
    }
}
