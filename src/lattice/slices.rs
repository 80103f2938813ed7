//! Tables of a rank's sites by time slice, each made when it is first needed.

use std::array::from_fn;
use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

use super::{Lattice, Parity, coordinates};
use crate::runtime::{Buffer, Result};

/// The sites of a cell. The bits of a site's number are its steps along x, y and z.
pub const CELL: usize = 8;

/// The cubes of 2 × 2 × 2 sites of a slice. Local extents are even, so no rank grid cuts one, and a sum
/// over a cell has the same bits on any ranks.
pub struct Cells {
    /// `[row][slice][cell]`. The first rows hold the indices of the sites. Three more count the cell
    /// along x, y and z: from [`CELL`] on, and each after the last of the axis before.
    pub table: Buffer,
    /// The cells in one slice of this rank.
    pub each: usize,
}

/// The indices of the sites, as `[slice][parity][site]`.
pub(super) struct SitesBySlice(pub Buffer);

/// This rank's number of the slice of each index, or 0 where there is no site.
pub(super) struct SliceOfIndex(pub Buffer);

impl Lattice {
    /// A slice's cells are in the order of memory, so that neighbouring threads load neighbouring sites.
    pub(crate) fn cells(&self) -> Result<Arc<Cells>> {
        let map = self.map();
        let local = self.geometry().local();
        let extents = [local[0] / 2, local[1] / 2, local[2] / 2, local[3]];
        let cell = |n: usize| -> [u32; CELL + 3] {
            let [x, y, z, t] = coordinates(n, extents);
            let site = |i: usize| [2 * x + i % 2, 2 * y + i / 2 % 2, 2 * z + i / 4, t];
            let places = [x, extents[0] + y, extents[0] + extents[1] + z];
            from_fn(|i| match i.checked_sub(CELL) {
                None => map.index(site(i).map(|x| x as isize)),
                Some(k) => (CELL + places[k]) as u32,
            })
        };
        let count: usize = extents.iter().product();
        let each = count / local[3];
        self.derived(0, || {
            let table: Vec<u32> = self.device().install(|| {
                let mut cells: Vec<_> =
                    (0..count).into_par_iter().with_min_len(1024).map(cell).collect();
                cells.chunks_mut(each).for_each(|slice| slice.sort_by_key(|cell| cell[0]));
                let entries = (0..(CELL + 3) * count).into_par_iter().with_min_len(1 << 16);
                entries.map(|i| cells[i % count][i / count]).collect()
            });
            Ok(Cells { table: Buffer::with(self.device(), &table)?, each })
        })
    }

    pub(super) fn sites_by_slice(&self) -> Result<Arc<SitesBySlice>> {
        self.derived(0, || {
            let mut slices = vec![Vec::new(); self.geometry().local()[3]];
            for index in 0..self.map().count(0) {
                if let Some([.., t]) = self.map().position(index) {
                    slices[t as usize].push(index as u32);
                }
            }
            Buffer::with(self.device(), &slices.concat()).map(SitesBySlice)
        })
    }

    /// The places in [`SitesBySlice`] of one parity or both of the global slice `t`, if this rank has it.
    pub(super) fn places_of_slice(&self, t: usize, parity: Option<Parity>) -> Option<Range<usize>> {
        let slices = self.geometry().local()[3];
        let own = t.checked_sub(self.geometry().origin()[3]).filter(|&t| t < slices)?;
        let half = self.half_volume() / slices;
        let (first, halves) = parity.map_or((0, 2), |parity| (parity as usize, 1));
        Some((2 * own + first) * half..(2 * own + first + halves) * half)
    }

    pub(super) fn slice_of_index(&self) -> Result<Arc<SliceOfIndex>> {
        self.derived(0, || {
            let slice = |index| self.map().position(index).map_or(0, |x| x[3] as u32);
            let table = Vec::from_iter((0..self.map().count(0)).map(slice));
            Buffer::with(self.device(), &table).map(SliceOfIndex)
        })
    }
}
