//! Linear combinations and inner products of panels, column by column.

use std::ops::Range;

use num_complex::{Complex32, Complex64};

use super::lanes::{Interleaved, total};
use super::{PANEL_CUDA, Panel, grid};
use crate::math::simd::{Simd, Vectorised};
use crate::runtime::cuda::{EXACT, Gpu};
use crate::runtime::driver::{Address, Grid, Handle};
use crate::runtime::reduction::copies_for;
use crate::runtime::{MAX_COLUMNS, Result, Totals};
use crate::solver::columns::{Columns, PerColumn};

const SUMS: &str = include_str!("../../../../kernels/panel_sums.cu");

/// The most terms or inner products of one launch.
const MOST: usize = 24;

/// Fewer items are not worth waking a thread for.
const GRAIN: usize = 8;

/// The `Products` of `panel_sums.cu`.
#[repr(C)]
struct GpuProducts {
    accumulators: [u64; 2],
    items: usize,
    columns: usize,
    count: usize,
    operands: [Address; 2 * MOST],
}

/// Its `Combination`.
#[repr(C)]
struct GpuCombination {
    out: Address,
    items: usize,
    columns: usize,
    terms: usize,
    /// 1 or 0.
    keeps: usize,
    operands: [Address; MOST],
    factors: [[Complex32; MAX_COLUMNS]; MOST],
}

/// The values, followed by zeros.
fn padded<T: Copy + Default, const N: usize>(values: &[T]) -> [T; N] {
    std::array::from_fn(|n| values.get(n).copied().unwrap_or_default())
}

/// Where a column of an item starts in an open panel, given the number of that line.
#[inline(always)]
fn line(panel: Address, line: usize, rows: usize) -> *mut Complex32 {
    (panel as *mut Complex32).wrapping_add(line * rows)
}

impl Panel {
    /// Opens operands that fit this panel, for as long as `work` takes.
    fn with_operands<'a, T>(
        &self,
        panels: impl Iterator<Item = &'a Self>,
        work: impl FnOnce(&[Address]) -> Result<T>,
    ) -> Result<T> {
        let open = |panel: &'a Self| {
            assert_eq!(panel.shape(), self.shape(), "the operands are of one shape");
            panel.buffer.device(self.holder.stream())
        };
        let views = panels.map(open).collect::<Result<Vec<_>>>()?;
        work(&views.iter().map(|view| view.address()).collect::<Vec<_>>())
    }

    fn sums_kernel(&self, gpu: &Gpu, name: &str) -> Handle {
        let pairs = self.rows / 2;
        gpu.kernel(name, &pairs, || {
            format!("{EXACT}{PANEL_CUDA}constexpr unsigned PAIRS = {pairs}, MOST = {MOST};\n{SUMS}")
        })
    }

    /// The inner products of pairs of operands: the real and imaginary part of each column in turn.
    fn totals(&self, operands: &[Address]) -> Result<Totals> {
        let &Self { items, columns, rows, .. } = self;
        let device = self.holder.device();
        let Some(gpu) = device.cuda() else {
            let work = |items| device.level().run(Dots { operands, columns, rows, items });
            return Ok(Totals::merged(device.workers().split(items, GRAIN, &work)));
        };
        let kernel = self.sums_kernel(gpu, "panel_dots");
        let stream = self.holder.stream();
        let count = operands.len() / 2;
        let slots = 2 * count * columns;
        let rounds = items.div_ceil(128);
        let grid = Grid::new(rounds * count * columns, 128);
        let copies = copies_for(slots).min(rounds.div_ceil(16)).max(1);
        let mut totals = gpu.reduce(stream, slots, copies, |accumulators| {
            let operands = padded(operands);
            let arguments = GpuProducts { accumulators, items, columns, count, operands };
            // SAFETY: these are the kernel's arguments, and the operands fit this panel.
            unsafe { gpu.launch_with(stream, kernel, grid, &arguments) }
        })?;
        totals.maxima.clear();
        Ok(totals)
    }

    /// Sets the open panel at `out`, which is of this shape, to a sum of at most [`MOST`] terms,
    /// plus itself if it `keeps` that.
    fn combine_into(&self, out: Address, keeps: bool, terms: &[(PerColumn, &Self)]) -> Result<()> {
        let &Self { items, columns, rows, .. } = self;
        let device = self.holder.device();
        let single = |z: Complex64| Complex32::new(z.re as f32, z.im as f32);
        let factors: &[_] = &terms.iter().map(|term| term.0.map(single)).collect::<Vec<_>>();
        self.with_operands(terms.iter().map(|term| term.1), |operands| {
            let Some(gpu) = device.cuda() else {
                let work =
                    |items| Combination { out, columns, keeps, operands, factors, rows, items };
                device.workers().split(items, GRAIN, &|items| device.level().run(work(items)));
                return Ok(());
            };
            let arguments = GpuCombination {
                out,
                items,
                columns,
                terms: terms.len(),
                keeps: keeps.into(),
                operands: padded(operands),
                factors: padded(factors),
            };
            let kernel = self.sums_kernel(gpu, "panel_combine");
            let grid = grid(items * columns * rows / 2);
            // SAFETY: these are the kernel's arguments, and the operands fit this panel.
            unsafe { gpu.launch_with(self.holder.stream(), kernel, grid, &arguments) }
        })
    }
}

impl Columns for Panel {
    fn count(&self) -> usize {
        self.columns
    }

    fn zeros_like(&self) -> Self {
        self.with_columns(self.columns)
    }

    fn release(&mut self) {
        self.buffer.clear();
    }

    fn dots(pairs: &[[&Self; 2]]) -> Result<Vec<PerColumn>> {
        let mut dots = Vec::new();
        for pairs in pairs.chunks(MOST) {
            let model = pairs[0][1];
            let totals = if model.holder.is_replica {
                Totals::new(2 * pairs.len() * model.columns, false)
            } else {
                model.with_operands(pairs.as_flattened().iter().copied(), |x| model.totals(x))?
            };
            let totals = totals.over_ranks(model.holder.comm());
            dots.extend((0..pairs.len()).map(|n| {
                model.each(|column| {
                    let slot = 2 * (n * model.columns + column);
                    Complex64::new(totals.sum(slot), totals.sum(slot + 1))
                })
            }));
        }
        Ok(dots)
    }

    fn combine(&mut self, keeps: bool, terms: &[(PerColumn, &Self)]) -> Result<()> {
        // The view borrows this panel, so one without memory lends its shape.
        let model = self.zeros_like();
        let view = match keeps {
            true => self.buffer.device_mut(model.holder.stream())?,
            false => self.buffer.device_overwrite(model.holder.stream())?,
        };
        for (n, terms) in terms.chunks(MOST).enumerate() {
            model.combine_into(view.address(), keeps || n > 0, terms)?;
        }
        Ok(())
    }
}

/// One thread's items of some inner products.
struct Dots<'a> {
    operands: &'a [Address],
    columns: usize,
    rows: usize,
    items: Range<usize>,
}

impl Vectorised for Dots<'_> {
    type Output = Totals;

    #[inline(always)]
    fn run<S: Simd>(self) -> Totals {
        let Self { operands, columns, rows, items } = self;
        let complex = Interleaved::<S::F32>::new();
        let mut totals = Totals::new(operands.len() * columns, false);
        for item in items {
            for (slot, [re, im]) in totals.sums.as_chunks_mut().0.iter_mut().enumerate() {
                let pair = &operands[slot / columns * 2..];
                let n = item * columns + slot % columns;
                let (x, y) = (line(pair[0], n, rows), line(pair[1], n, rows));
                // SAFETY: the operands are open, and have these items and rows.
                let dot = total(unsafe { complex.dot(x, y, rows) });
                re.add(dot.re.into());
                im.add(dot.im.into());
            }
        }
        totals
    }
}

/// One thread's items of a linear combination.
struct Combination<'a> {
    out: Address,
    columns: usize,
    keeps: bool,
    operands: &'a [Address],
    factors: &'a [[Complex32; MAX_COLUMNS]],
    rows: usize,
    items: Range<usize>,
}

impl Vectorised for Combination<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self) {
        let Self { out, columns, keeps, operands, factors, rows, items } = self;
        let complex = Interleaved::<S::F32>::new();
        for item in items {
            for (term, &x) in operands.iter().enumerate() {
                for column in 0..columns {
                    let a = factors[term][column];
                    let n = item * columns + column;
                    let (x, y) = (line(x, n, rows), line(out, n, rows));
                    // SAFETY: the operands are open, and have these items and rows.
                    unsafe { complex.axpy(a, x, y, rows, keeps || term > 0) };
                }
            }
        }
    }
}
