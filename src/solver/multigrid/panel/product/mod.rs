//! Products of small matrices with the columns of a panel: the coarse operator and the transfers.
//!
//! Item i of the result is Σ_t M(i, t) times item source(i, t) of the input. The matrices of an
//! item are stored in groups of rows, each of which is read from start to end: in single precision
//! and column by column on the CPU, in half precision and in the tiles of `kernels/panel.cuh` on a GPU.

mod cpu;

use std::ops::Range;

use super::{Holder, PANEL_CUDA, Panel, TILE, grid};
use crate::runtime::cuda::Gpu;
use crate::runtime::driver::{Address, Handle};
use crate::runtime::{Buffer, Result};

const PACK: &str = include_str!("../../../../../kernels/panel_pack.cu");
const PRODUCT: &str = include_str!("../../../../../kernels/panel_product.cu");

/// Each item has `terms` matrices of `rows` × `depth` numbers.
#[derive(Clone, Copy, Hash)]
struct Dimensions {
    rows: usize,
    depth: usize,
    terms: usize,
    /// The tiles of rows in a group.
    tiles: usize,
}

pub struct Matrices {
    holder: Holder,
    shape: Dimensions,
    items: usize,
    buffer: Buffer,
}

/// `factor` times the matrices times `input`, plus a multiple of `added`.
pub struct Product<'a> {
    pub factor: f64,
    pub input: &'a Panel,
    pub added: Option<(f64, &'a Panel)>,
    /// The item of the matrices that belongs to the first of the result.
    pub first: usize,
    /// The terms that count, if not all.
    pub terms: Option<Range<usize>>,
    /// The source of each item and term. Without it, the items come in runs as long as the terms,
    /// and each reads its own run.
    pub sources: Option<&'a Buffer>,
    /// The sources that follow those of the input.
    pub halo: Option<&'a Panel>,
}

impl<'a> Product<'a> {
    pub fn with(input: &'a Panel) -> Self {
        Self { factor: 1.0, input, added: None, first: 0, terms: None, sources: None, halo: None }
    }
}

/// A product with its buffers open: the `Arguments` of `panel_product.cu`. Buffers that it lacks
/// are at 0.
#[repr(C)]
struct Launch {
    out: Address,
    input: Address,
    halo: Address,
    added: Address,
    matrices: Address,
    sources: Address,
    /// The items of the result, and those of the input without its halo.
    items: usize,
    own: usize,
    columns: usize,
    first_term: usize,
    end_term: usize,
    factor: f32,
    added_factor: f32,
}

/// A panel on its way into matrices: the `Arguments` of `panel_pack.cu`.
#[repr(C)]
struct Packing {
    matrices: Address,
    from: Address,
    items: usize,
    first_term: usize,
    terms: usize,
    /// 1 or 0.
    adjoint: usize,
}

impl Matrices {
    pub fn zero(holder: &Holder, items: usize, terms: usize, [rows, depth]: [usize; 2]) -> Self {
        assert!(
            rows.is_multiple_of(TILE) && depth.is_multiple_of(TILE),
            "matrices have whole tiles"
        );
        let on_gpu = holder.device().is_gpu();
        let mut fitting = (1..=if on_gpu { 4 } else { 3 }).rev();
        let tiles = fitting.find(|tiles| rows.is_multiple_of(tiles * TILE)).expect("1 fits");
        let bytes = items * terms * rows * depth * Self::entry_bytes(on_gpu);
        let shape = Dimensions { rows, depth, terms, tiles };
        let buffer = Buffer::new(holder.device(), bytes);
        Self { holder: holder.clone(), shape, items, buffer }
    }

    pub fn entry_bytes(on_gpu: bool) -> usize {
        if on_gpu { 4 } else { 8 }
    }

    /// The items of a panel, each cut into `terms` matrices side by side.
    pub fn of(panel: &Panel, terms: usize) -> Result<Self> {
        let shape = [panel.rows, panel.columns / terms];
        let mut matrices = Self::zero(&panel.holder, panel.items, terms, shape);
        matrices.set(0, panel, false).map(|()| matrices)
    }

    pub fn adjoint_of(panel: &Panel) -> Result<Self> {
        let mut matrices = Self::zero(&panel.holder, panel.items, 1, [panel.columns, panel.rows]);
        matrices.set(0, panel, true).map(|()| matrices)
    }

    /// Sets the terms from the `first` on, as many as the items of `from`, or their adjoints, fill.
    pub fn set(&mut self, first: usize, from: &Panel, adjoint: bool) -> Result<()> {
        let Dimensions { rows, depth, terms, .. } = self.shape;
        let [height, width] =
            if adjoint { [from.columns, from.rows] } else { [from.rows, from.columns] };
        let fits = width.is_multiple_of(depth) && first + width / depth <= terms;
        assert!(
            fits && (from.items, height) == (self.items, rows),
            "a panel does not fit its matrices"
        );
        let device = self.holder.device();
        let stream = self.holder.stream();
        let written = self.buffer.device_mut(stream)?;
        let read = from.buffer.device(stream)?;
        let packing = Packing {
            matrices: written.address(),
            from: read.address(),
            items: self.items,
            first_term: first,
            terms: width / depth,
            adjoint: adjoint.into(),
        };
        if let Some(gpu) = device.cuda() {
            let kernel = self.shape.kernel(gpu, "panel_pack", PACK);
            let grid = grid(self.items * rows * width / 2);
            // SAFETY: these are the kernel's arguments, and the shapes were checked.
            return unsafe { gpu.launch_with(stream, kernel, grid, &packing) };
        }
        let shape = self.shape;
        device.workers().split(self.items * shape.groups(), 16, &|groups| {
            for group in groups {
                // SAFETY: the shapes were checked, and each group is written by one thread.
                unsafe { cpu::pack(&packing, shape, group) };
            }
        });
        Ok(())
    }

    /// Sets `out` to the product.
    ///
    /// # Safety
    /// The sources, if there are any, cover the items of `out`, and lie within the input and the halo.
    pub unsafe fn multiply(&self, out: &mut Panel, product: Product) -> Result<()> {
        let Product { factor, input, added, first, terms, sources, halo } = product;
        let shape = self.shape;
        let Panel { items, columns, .. } = *out;
        let terms = terms.unwrap_or(0..shape.terms);
        let has_rows = |panel: &Panel, rows| panel.columns == columns && panel.rows == rows;
        assert!(
            first + items <= self.items
                && terms.end <= shape.terms
                && has_rows(out, shape.rows)
                && has_rows(input, shape.depth)
                && halo.is_none_or(|halo| has_rows(halo, shape.depth))
                && added.is_none_or(|(_, y)| y.shape() == out.shape()),
            "the panels do not fit the matrices"
        );
        let stream = self.holder.stream();
        let mut views = Vec::new();
        let mut open = |buffer: Option<_>| -> Result<Address> {
            let Some(buffer) = buffer else { return Ok(0) };
            let view = Buffer::device(buffer, stream)?;
            let address = view.address();
            views.push(view);
            Ok(address)
        };
        let mut launch = Launch {
            out: 0,
            input: open(Some(&input.buffer))?,
            halo: open(halo.map(|halo| &halo.buffer))?,
            added: open(added.map(|(_, y)| &y.buffer))?,
            matrices: open(Some(&self.buffer))? + first * (self.buffer.bytes() / self.items),
            sources: open(sources)?,
            items,
            own: input.items,
            columns,
            first_term: terms.start,
            end_term: terms.end,
            factor: factor as f32,
            added_factor: added.map_or(0.0, |(factor, _)| factor as f32),
        };
        // The inputs are open first, so that making room for the result evicts none of them.
        let written = out.buffer.device_overwrite(stream)?;
        launch.out = written.address();
        // SAFETY: the buffers are open; the caller vouches for the sources, and all else was checked.
        unsafe { self.run(&launch) }
    }

    /// # Safety
    /// The launch's buffers are open, and fit these matrices.
    unsafe fn run(&self, launch: &Launch) -> Result<()> {
        let shape = self.shape;
        let device = self.holder.device();
        let groups = launch.items * shape.groups();
        if let Some(gpu) = device.cuda() {
            let kernel = shape.kernel(gpu, "panel_product", PRODUCT);
            let warps = groups * launch.columns.div_ceil(12) * shape.split();
            // SAFETY: these are the kernel's arguments, for which the caller vouches.
            return unsafe {
                gpu.launch_with(self.holder.stream(), kernel, grid(32 * warps), launch)
            };
        }
        let grain = 1 + 1024 / ((launch.end_term - launch.first_term) * shape.depth);
        let work = |groups| device.level().run(cpu::Part { launch, shape, groups });
        device.workers().split(groups, grain, &work);
        Ok(())
    }

    /// Sets `out` to the product with each item's own run of `input`, plus `added`.
    pub fn times(
        &self,
        out: &mut Panel,
        first: usize,
        input: &Panel,
        added: Option<&Panel>,
    ) -> Result<()> {
        assert!(input.items.is_multiple_of(self.shape.terms), "the items come in whole runs");
        assert_eq!(out.items, input.items, "each item has a product");
        let product = Product { first, added: added.map(|y| (1.0, y)), ..Product::with(input) };
        // SAFETY: there are no sources, and the input has the runs of as many items.
        unsafe { self.multiply(out, product) }
    }
}

impl Dimensions {
    /// The groups of rows of an item.
    fn groups(self) -> usize {
        self.rows / (self.tiles * TILE)
    }

    /// The warps of a GPU that share the terms of a group: a whole block, or one.
    fn split(self) -> usize {
        if self.terms >= 8 { 4 } else { 1 }
    }

    fn kernel(self, gpu: &Gpu, name: &str, source: &str) -> Handle {
        let Self { rows, depth, terms, tiles } = self;
        let split = self.split();
        gpu.kernel(name, &self, || {
            format!(
                "{PANEL_CUDA}constexpr unsigned ROWS = {rows}, DEPTH = {depth}, TERMS = {terms}, \
                 TILES = {tiles}, SPLIT = {split};\n{source}"
            )
        })
    }
}
