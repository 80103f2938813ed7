//! The order in which a rank stores its sites.
//!
//! Even sites come first, then odd sites, then the halo. Within a parity, the box is cut into as
//! many equal parts as a register has lanes, and consecutive indices hold the same site of each
//! part: a register's neighbours are then another register, permuted where they cross a cut. Where
//! the extents do not allow that many parts, there are fewer, and kernels gather. A GPU has one.
//!
//! The halo is a shell for each step of its depth. Each is ordered by axis, and a region takes in
//! the edges and corners of the earlier axes, so exchanging the regions in order fills the corners
//! too. A deeper map only appends shells, so a site has the same index in all maps of a lattice.

use std::cmp::{Ordering, Reverse};
use std::ops::Range;

use super::{Geometry, coordinates, natural};

/// The depth of the map that every lattice has, and the least of any map.
pub const USUAL_DEPTH: usize = 2;

/// An index where there is no site.
pub const NO_SITE: u32 = u32::MAX;

/// Parities and halo regions start at multiples of this, which is a whole number of any blocks.
pub const ALIGNMENT: usize = 32;

/// The sites that one neighbouring rank provides to one shell.
pub struct HaloRegion {
    pub depth: usize,
    pub axis: usize,
    /// Whether it lies beyond the forward face.
    pub forward: bool,
    pub sites: Range<usize>,
}

pub struct SiteMap {
    local: [usize; 4],
    /// The halo's depth along each axis, and the extents of the box with it.
    margin: [usize; 4],
    padded: [usize; 4],
    /// The extents of each of the box's parts, and where each starts.
    part: [usize; 4],
    shifts: Vec<[usize; 4]>,
    /// The index of each point of the padded box, in natural order.
    indices: Vec<u32>,
    /// The inverse of `indices`.
    points: Vec<u32>,
    /// The number of indices up to the end of the box, and of each shell.
    ends: Vec<usize>,
    regions: Vec<HaloRegion>,
}

impl SiteMap {
    /// The map for registers of `lanes` sites, with a halo of at least [`USUAL_DEPTH`].
    pub fn new(geometry: &Geometry, lanes: usize, depth: usize) -> Self {
        let local = geometry.local();
        let margin: [usize; 4] =
            std::array::from_fn(|mu| depth * usize::from(geometry.has_halo(mu)));
        let padded = std::array::from_fn(|mu| local[mu] + 2 * margin[mu]);
        let ends: Vec<_> = (0..=depth).map(|depth| Self::count_for(geometry, depth)).collect();
        let mut map = Self {
            local,
            margin,
            padded,
            part: local,
            shifts: vec![[0; 4]],
            indices: Vec::new(),
            points: Vec::new(),
            ends,
            regions: Vec::new(),
        };
        map.place_box(&cuts(geometry, lanes));
        for shell in 1..=depth {
            for axis in (0..4).filter(|&mu| geometry.has_halo(mu)) {
                map.place_region(shell, axis, true);
                map.place_region(shell, axis, false);
            }
            map.points.resize(map.ends[shell], NO_SITE);
        }
        map
    }

    /// [`SiteMap::count`] for each depth up to the usual one, without making the map.
    pub fn counts(geometry: &Geometry) -> [usize; USUAL_DEPTH + 1] {
        std::array::from_fn(|depth| Self::count_for(geometry, depth))
    }

    /// [`SiteMap::count`] for any depth, without making the map.
    pub fn count_for(geometry: &Geometry, depth: usize) -> usize {
        let slab = |axis: usize, depth: usize| {
            let margin = |mu| if mu < axis && geometry.has_halo(mu) { 2 * depth } else { 0 };
            let across = (0..4).filter(|&mu| mu != axis);
            depth * across.map(|mu| geometry.local()[mu] + margin(mu)).product::<usize>()
        };
        let mut count = 2 * (geometry.local_volume() / 2).next_multiple_of(ALIGNMENT);
        if !geometry.has_any_halo() {
            return count;
        }
        for shell in 1..=depth {
            for axis in (0..4).filter(|&mu| geometry.has_halo(mu)) {
                let region = slab(axis, shell) - slab(axis, shell - 1);
                count += 2 * region.next_multiple_of(ALIGNMENT);
            }
            // A step from `NO_SITE` wraps around to the last index in the table of neighbours. As
            // padding that leads to `NO_SITE` again, so a path that has left the halo cannot return.
            if shell >= USUAL_DEPTH {
                count += ALIGNMENT;
            }
        }
        count
    }

    fn place_box(&mut self, cuts: &[(usize, usize)]) {
        for &(axis, parts) in cuts {
            self.part[axis] /= parts;
            let shifted = |k: usize, mut shift: [usize; 4]| {
                shift[axis] += k * self.part[axis];
                shift
            };
            let all = (0..parts).flat_map(|k| self.shifts.iter().map(move |&s| shifted(k, s)));
            self.shifts = all.collect();
        }
        let corner = natural(self.margin, self.padded);
        let origins: Vec<_> =
            self.shifts.iter().map(|&s| corner + natural(s, self.padded)).collect();
        let lanes_of = |site: usize| {
            let x = coordinates(site, self.part);
            let first =
                x.iter().sum::<usize>() % 2 * self.parity_stride() + site / 2 * origins.len();
            let point = natural(x, self.padded);
            (first..).zip(origins.iter().map(move |origin| origin + point))
        };
        let places = || (0..self.part.iter().product()).flat_map(lanes_of);
        (self.points, self.indices) = rayon::join(
            || table(self.ends[0], places()),
            || table(self.padded.iter().product(), places().map(|(index, point)| (point, index))),
        );
    }

    fn parts(&self) -> usize {
        self.shifts.len()
    }

    /// The box's groups of `width` indices, in an order that keeps their neighbours in the cache:
    /// each bundle of `edge` by `edge` rows along x goes through all of time.
    pub fn groups_by_bundles(&self, width: usize, edge: usize) -> Vec<u32> {
        let [nx, ny, nz, nt] = self.part;
        let mut rows: Vec<_> = (0..ny * nz * nt).collect();
        rows.sort_by_cached_key(|row| (row / ny % nz / edge, row % ny / edge));
        let length = nx / 2 * self.parts();
        let mut groups = Vec::with_capacity(self.ends[0] / width);
        let group = |index: usize| index.div_ceil(width) as u32;
        for row in rows {
            for start in [row * length, row * length + self.parity_stride()] {
                groups.extend(group(start)..group(start + length));
            }
        }
        groups
    }

    fn place_region(&mut self, depth: usize, axis: usize, forward: bool) {
        let span = |mu: usize| {
            let (start, end) = (self.margin[mu], self.margin[mu] + self.local[mu]);
            match (mu.cmp(&axis), forward) {
                (Ordering::Less, _) if start > 0 => start - depth..end + depth,
                (Ordering::Equal, true) => end..end + depth,
                (Ordering::Equal, false) => start - depth..start,
                _ => start..end,
            }
        };
        let spans = [0, 1, 2, 3].map(span);
        let extents = spans.clone().map(|span| span.len());
        let start = self.points.len();
        for site in 0..extents.iter().product() {
            let x = coordinates(site, extents);
            let x: [usize; 4] = std::array::from_fn(|mu| spans[mu].start + x[mu]);
            let outside = |mu: usize| {
                let below = self.margin[mu].saturating_sub(x[mu]);
                below.max((x[mu] + 1).saturating_sub(self.margin[mu] + self.local[mu]))
            };
            if (0..4).any(|mu| outside(mu) == depth) {
                let point = natural(x, self.padded);
                self.indices[point] = self.points.len() as u32;
                self.points.push(point as u32);
            }
        }
        self.regions.push(HaloRegion { depth, axis, forward, sites: start..self.points.len() });
        self.points.resize(self.points.len().next_multiple_of(ALIGNMENT), NO_SITE);
    }

    /// The index of the first odd site.
    pub fn parity_stride(&self) -> usize {
        self.ends[0] / 2
    }

    /// The number of indices of the box and a halo of this depth.
    pub fn count(&self, depth: usize) -> usize {
        self.ends[depth]
    }

    /// The depth of its halo.
    pub fn depth(&self) -> usize {
        self.ends.len() - 1
    }

    /// The number of all its indices.
    pub fn len(&self) -> usize {
        self.count(self.depth())
    }

    /// The regions of the halo, in the order of their exchange: forward and backward in pairs.
    pub fn regions(&self) -> &[HaloRegion] {
        &self.regions
    }

    /// A site's coordinates from the box's origin; `None` for padding.
    #[inline]
    pub fn position(&self, index: usize) -> Option<[isize; 4]> {
        let point = Some(self.points[index]).filter(|&point| point != NO_SITE)?;
        let x = coordinates(point as usize, self.padded);
        let along = |mu: usize| x[mu] as isize - self.margin[mu] as isize;
        Some([along(0), along(1), along(2), along(3)])
    }

    /// From the first of the sites that lie side by side at this index to each. In the box, that is the
    /// same site of all parts, which spares them the divisions.
    #[inline]
    fn shifts_at(&self, index: usize) -> &[[usize; 4]] {
        if index < self.ends[0] { &self.shifts } else { &[[0; 4]] }
    }

    /// Calls `visit` with the positions of the [`ALIGNMENT`] indices that start at `first`, which is a
    /// multiple of that.
    #[inline]
    pub fn positions(&self, first: usize, mut visit: impl FnMut(Option<[isize; 4]>)) {
        let shifts = self.shifts_at(first);
        for index in (first..first + ALIGNMENT).step_by(shifts.len()) {
            let site = self.position(index);
            for shift in shifts {
                visit(site.map(|x| std::array::from_fn(|mu| x[mu] + shift[mu] as isize)));
            }
        }
    }

    /// The index of a position, which wraps around along axes without a halo.
    #[inline(always)]
    pub fn index(&self, position: [isize; 4]) -> u32 {
        let mut x = [0; 4];
        for mu in 0..4 {
            let (along, extent) =
                (position[mu] + self.margin[mu] as isize, self.padded[mu] as isize);
            x[mu] = match along {
                _ if (0..extent).contains(&along) => along,
                _ if self.margin[mu] == 0 => along.rem_euclid(extent),
                _ => return NO_SITE,
            } as usize;
        }
        self.indices[natural(x, self.padded)]
    }

    /// The index `steps` along `mu` from a position.
    pub fn step(&self, mut position: [isize; 4], mu: usize, steps: isize) -> u32 {
        position[mu] += steps;
        self.index(position)
    }

    /// Sets the indices one step along `mu` from the [`ALIGNMENT`] that start at `first`, which is a
    /// multiple of that.
    pub fn neighbours(&self, first: usize, mu: usize, forward: bool, indices: &mut [u32]) {
        let stride = self.padded[..mu].iter().product::<usize>() as u32;
        let extent = self.padded[mu] as u32;
        let margin = self.margin[mu] as u32;
        let next = |point: u32, along: u32| {
            let at_edge = along == if forward { extent - 1 } else { 0 };
            match (forward, at_edge) {
                _ if point == NO_SITE || at_edge && margin > 0 => NO_SITE,
                (true, false) => self.indices[(point + stride) as usize],
                (true, true) => self.indices[(point + stride - stride * extent) as usize],
                (false, false) => self.indices[(point - stride) as usize],
                (false, true) => self.indices[(point + stride * extent - stride) as usize],
            }
        };
        let part_edge = margin + if forward { self.part[mu] as u32 - 1 } else { 0 };
        let shifts = self.shifts_at(first);
        let points = self.points[first..].chunks(shifts.len());
        for (to, points) in indices.chunks_mut(shifts.len()).zip(points) {
            let along = points[0] / stride % extent;
            // Away from their edges, all parts have their neighbours side by side too.
            if points[0] != NO_SITE && along != part_edge {
                let start = next(points[0], along);
                to.iter_mut().enumerate().for_each(|(part, to)| *to = start + part as u32);
            } else {
                for ((to, &point), shift) in to.iter_mut().zip(points).zip(shifts) {
                    *to = next(point, along + shift[mu] as u32);
                }
            }
        }
    }

    /// The index of the site with this number in the box's natural order.
    #[inline]
    pub fn index_of_natural(&self, site: usize) -> usize {
        let [x, y, z, t] = coordinates(site, self.local);
        self.index([x as isize, y as isize, z as isize, t as isize]) as usize
    }
}

/// These numbers at their places, and [`NO_SITE`] elsewhere.
fn table(length: usize, entries: impl Iterator<Item = (usize, usize)>) -> Vec<u32> {
    let mut table = vec![NO_SITE; length];
    entries.for_each(|(place, number)| table[place] = number as u32);
    table
}

/// How to cut the box into at most `lanes` parts with even extents: each axis that is cut and its
/// number of parts, from the fastest lanes to the slowest.
fn cuts(geometry: &Geometry, lanes: usize) -> Vec<(usize, usize)> {
    let local = geometry.local();
    let mut parts = [1; 4];
    while parts.iter().product::<usize>() < lanes {
        // A cut along an axis with a halo mixes local and remote neighbours in a register, and one
        // along t doubles the time slice that must stay in the cache.
        let cost = |&mu: &usize| (geometry.has_halo(mu), parts[mu], mu == 3, Reverse(local[mu]));
        let possible = (0..4).filter(|&mu| local[mu].is_multiple_of(4 * parts[mu]));
        let Some(axis) = possible.min_by_key(cost) else { break };
        parts[axis] *= 2;
    }
    // A double-precision register holds half of the lanes: let a single cut separate the halves.
    let mut cuts: Vec<_> =
        (0..4).map(|mu| (mu, parts[mu])).filter(|&(_, parts)| parts > 1).collect();
    cuts.sort_by_key(|&(mu, parts)| (geometry.has_halo(mu), Reverse(parts)));
    cuts
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded(60))]

        #[test]
        fn every_site_has_one_index_of_its_parity_or_shell(
            halves in prop::array::uniform4(1..5usize),
            forced: [bool; 4],
            log_lanes in 0..5u32,
            depth in USUAL_DEPTH..5,
        ) {
            let size = halves.map(|half| 2 * half);
            let geometry = Geometry::new(size, None, 0, 1).unwrap().with_forced_halos(forced);
            let [usual, map] =
                [USUAL_DEPTH, depth].map(|depth| SiteMap::new(&geometry, 1 << log_lanes, depth));
            prop_assert!((0..usual.len()).all(|index| usual.position(index) == map.position(index)));
            prop_assert!(!map.indices.contains(&NO_SITE));
            let mut tables = vec![vec![0; map.len()]; 8];
            for (n, table) in tables.iter_mut().enumerate() {
                for (group, indices) in table.chunks_mut(ALIGNMENT).enumerate() {
                    map.neighbours(group * ALIGNMENT, n / 2, n % 2 == 1, indices);
                }
            }
            let mut positions = Vec::new();
            for first in (0..map.len()).step_by(ALIGNMENT) {
                map.positions(first, |x| positions.push(x));
            }
            for width in [2, 4, 8] {
                let mut groups = map.groups_by_bundles(width, 3);
                groups.sort_unstable();
                let all = (0..map.count(0) / width).filter(|n| positions[n * width].is_some());
                prop_assert!(all.eq(groups.into_iter().map(|n| n as usize)));
            }
            for index in 0..map.len() {
                prop_assert_eq!(positions[index], map.position(index));
                let Some(x) = map.position(index) else { continue };
                prop_assert_eq!(map.index(x) as usize, index);
                for (mu, forward) in (0..8).map(|n| (n / 2, n % 2 == 0)) {
                    let found = tables[2 * mu + usize::from(forward)][index];
                    prop_assert_eq!(found, map.step(x, mu, if forward { 1 } else { -1 }));
                }
                let depth = (0..4).map(|mu| (-x[mu]).max(x[mu] + 1 - size[mu] as isize)).max();
                match depth.unwrap().max(0) as usize {
                    0 => prop_assert_eq!(index / map.parity_stride(), x.iter().sum::<isize>() as usize % 2),
                    depth => prop_assert!((map.count(depth - 1)..map.count(depth)).contains(&index)),
                }
            }
        }
    }
}
