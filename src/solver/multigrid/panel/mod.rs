//! Panels, which are lists of small complex matrices in single precision, and their algebra.
//!
//! A panel is stored as `[item][column][row]`. Its items are sites or blocks, each with one
//! chirality; its columns are those of a solve, or the vectors of a basis. An item's arithmetic
//! depends on no other item and no other column, and sums over items are exact.

mod factor;
mod lanes;
mod product;
mod sums;
#[cfg(test)]
mod tests;
mod window;

pub use product::{Matrices, Product};
pub use window::{Places, Window};

use std::ops::Deref;

use num_complex::Complex32;

use crate::lattice::Lattice;
use crate::runtime::driver::Grid;
use crate::runtime::trace::{Complex, Int, Kernel, Value, divide};
use crate::runtime::{Access, Buffer, Layout, Result, Storage};

/// Rows come in multiples of this, which fill any register and a tensor core's tile.
pub const TILE: usize = 8;

/// The bytes of an entry.
pub const ENTRY_BYTES: usize = size_of::<Complex32>();

const PANEL_CUDA: &str = include_str!("../../../../kernels/panel.cuh");

/// A rank's lattice, as the holder of some coarse sites.
#[derive(Clone)]
pub struct Holder {
    pub lattice: Lattice,
    /// Whether another rank holds the same sites, and counts them in sums.
    pub is_replica: bool,
}

impl Deref for Holder {
    type Target = Lattice;

    fn deref(&self) -> &Lattice {
        &self.lattice
    }
}

/// A new panel is zero, and takes no memory until it is used.
pub struct Panel {
    pub holder: Holder,
    pub items: usize,
    pub columns: usize,
    pub rows: usize,
    pub buffer: Buffer,
}

impl Panel {
    pub fn zero(holder: &Holder, items: usize, columns: usize, rows: usize) -> Self {
        assert!(rows.is_multiple_of(TILE), "a panel has whole tiles of rows");
        let buffer = Buffer::new(holder.device(), ENTRY_BYTES * items * columns * rows);
        Self { holder: holder.clone(), items, columns, rows, buffer }
    }

    /// A zero panel with these columns and otherwise of this shape.
    pub fn with_columns(&self, columns: usize) -> Self {
        Self::zero(&self.holder, self.items, columns, self.rows)
    }

    /// The same for this number of sites.
    pub fn with_sites(&self, sites: usize) -> Self {
        Self::zero(&self.holder, 2 * sites, self.columns, self.rows)
    }

    /// Sets every entry to zero, and keeps the memory.
    pub fn set_to_zero(&mut self) -> Result<()> {
        self.buffer.zero(self.holder.stream())
    }

    /// The items, the columns and the rows.
    fn shape(&self) -> [usize; 3] {
        [self.items, self.columns, self.rows]
    }

    /// Sets each entry to a function of its item's word in `labels`, its column and its row.
    pub fn fill(&mut self, labels: &Buffer, entry: impl Fn([Int; 3]) -> Complex) -> Result<()> {
        let Self { holder, items, columns, rows, buffer } = self;
        let count = buffer.bytes() / ENTRY_BYTES;
        let mut kernel = Kernel::new(holder.stream(), "fill_panel");
        let labels = kernel.read(labels, Layout::flat(Storage::U32, 1), *items);
        let to = kernel.write(buffer, Access::Overwrite, Layout::flat(Storage::F32, 2), count);
        let body = |index: Int| {
            let (line, row) = divide(index, *rows);
            let (item, column) = divide(line, *columns);
            to.store(index, 0, &entry([labels.load_int(item, 0), column, row]).reals());
        };
        kernel.run(count, body).map(drop)
    }
}

/// Blocks of 128 threads, enough for this number.
fn grid(threads: usize) -> Grid {
    Grid::new(threads.div_ceil(128), 128)
}
