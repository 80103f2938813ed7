//! The tables of neighbours and coordinates that site kernels read.

use std::sync::OnceLock;

use rayon::prelude::*;

use super::Geometry;
use super::sitemap::{ALIGNMENT, NO_SITE, SiteMap};
use crate::runtime::{Buffer, Device, Layout, Result, Storage};

/// What site kernels look up, for every index of a [`SiteMap`].
pub(super) struct Tables {
    pub map: SiteMap,
    /// Eight arrays of indices: forward and backward along x, then along y, and so on.
    pub neighbours: Buffer,
    /// Global coordinates in 16 bits each: x and y in one word, z and t in the next.
    pub coordinates: Buffer,
    /// For each index of the halo, the one from which the neighbouring rank takes it.
    pub sources: Buffer,
    /// Those for a deeper halo, once a field has needed them.
    deeper: OnceLock<Box<Tables>>,
}

/// The parts that a box is cut into, if its extents allow: one for each lane of a register.
pub(super) fn parts_of_box(device: &Device) -> usize {
    if device.is_gpu() { 1 } else { Layout::blocked(device, Storage::F32, 1).lanes }
}

impl Tables {
    pub fn new(geometry: &Geometry, device: &Device, depth: usize) -> Result<Self> {
        let map = device.install(|| SiteMap::new(geometry, parts_of_box(device), depth));
        Ok(Self {
            neighbours: neighbours(&map, device)?,
            coordinates: coordinates(&map, geometry, device)?,
            sources: sources(&map, geometry, device)?,
            map,
            deeper: OnceLock::new(),
        })
    }

    /// These tables or deeper ones, which reach at least `depth` sites beyond the box and are kept.
    pub fn reaching(&self, depth: usize, geometry: &Geometry, device: &Device) -> Result<&Self> {
        if self.map.depth() >= depth || !geometry.has_any_halo() {
            return Ok(self);
        }
        if let Some(deeper) = self.deeper.get() {
            return deeper.reaching(depth, geometry, device);
        }
        let deeper = Self::new(geometry, device, depth)?;
        // Another thread may have come first, with shallower ones.
        self.deeper.get_or_init(|| Box::new(deeper)).reaching(depth, geometry, device)
    }
}

/// A table of `words` that is filled in parallel. `fill` gets the number of a group of words, and the group.
fn table(
    device: &Device,
    words: usize,
    group: usize,
    fill: &(dyn Fn(usize, &mut [u32]) + Sync),
) -> Result<Buffer> {
    let mut buffer = Buffer::new(device, size_of::<u32>() * words);
    let mut view = buffer.host_overwrite()?;
    let groups = bytemuck::cast_slice_mut(&mut view).par_chunks_mut(group).enumerate();
    device.install(|| groups.for_each(|(number, words)| fill(number, words)));
    drop(view);
    Ok(buffer)
}

fn neighbours(map: &SiteMap, device: &Device) -> Result<Buffer> {
    let count = map.len();
    table(device, 8 * count, ALIGNMENT, &|group, words| {
        let (direction, first) = (group * ALIGNMENT / count, group * ALIGNMENT % count);
        map.neighbours(first, direction / 2, direction % 2 == 0, words);
    })
}

fn coordinates(map: &SiteMap, geometry: &Geometry, device: &Device) -> Result<Buffer> {
    let size = geometry.size();
    let origin = geometry.origin();
    let packed = |x: [isize; 4]| {
        // Only the halo wraps around, and the box is spared the division.
        let global = |mu: usize| match (origin[mu] as isize + x[mu], size[mu] as isize) {
            (along, extent) if (0..extent).contains(&along) => along as u32,
            (along, extent) => along.rem_euclid(extent) as u32,
        };
        [global(0) | global(1) << 16, global(2) | global(3) << 16]
    };
    table(device, 2 * map.len(), 2 * ALIGNMENT, &|group, words| {
        let mut pairs = words.as_chunks_mut().0.iter_mut();
        map.positions(group * ALIGNMENT, |x| {
            *pairs.next().expect("a pair for each index") = x.map_or([NO_SITE; 2], packed);
        });
    })
}

fn sources(map: &SiteMap, geometry: &Geometry, device: &Device) -> Result<Buffer> {
    let source = |index: usize| {
        let region = map.regions().iter().find(|region| region.sites.contains(&index))?;
        let extent = geometry.local()[region.axis] as isize;
        let steps = if region.forward { -extent } else { extent };
        Some(map.step(map.position(index)?, region.axis, steps))
    };
    table(device, map.len() - map.count(0), 1, &|i, word| {
        word[0] = source(map.count(0) + i).unwrap_or(NO_SITE);
    })
}
