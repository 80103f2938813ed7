//! A block times a small matrix, in place.
//!
//! The new columns are made in scratch memory, for a slab of the sites at a time, and then copied over
//! the old ones. So a block is rotated with an eighth more memory.

use std::array::from_fn;
use std::ops::Range;

use super::{Block, Domain};
use crate::lattice::Field;
use crate::lattice::sitemap::ALIGNMENT;
use crate::math::dense::Dense;
use crate::runtime::trace::{Complex, Kernel, Value, divide, number, repeat};
use crate::runtime::{Access, Buffer, Layout, Result, Storage};

const SLABS: usize = 8;

/// A slab with fewer sites would not keep a device busy.
const SMALLEST_SLAB: usize = 4096;

/// The new columns of a thread, and the complex numbers of each that it holds in registers.
const OUTPUTS: usize = 6;
const DEPTH: usize = 3;

/// The old columns that a launch takes. It is compiled for two numbers, and pads with zeros.
const MANY_INPUTS: usize = 24;
const FEW_INPUTS: usize = 8;

impl Block {
    /// Replaces the columns V by V C, with a matrix C for each domain. It has no more columns than rows.
    pub fn rotate(&mut self, matrices: &[Dense], domain: Domain) -> Result<()> {
        self.mix(None, matrices, domain)
    }

    /// Replaces the columns V by (W V) C, where the `others` are W.
    pub fn mix(&mut self, others: Option<&Self>, matrices: &[Dense], domain: Domain) -> Result<()> {
        let (rows, count) = matrices[0].shape();
        assert!(rows == others.map_or(0, Self::len) + self.len() && count <= self.len());
        let lattice = self.lattice().clone();
        let mut numbers = Vec::new();
        for matrix in &matrices[domain.own(&lattice)] {
            // A last row of zeros serves the padding.
            let padded =
                matrix.clone().resize(rows + 1, count.next_multiple_of(OUTPUTS), 0.0.into());
            numbers.extend(padded.transpose().iter().map(|z| [z.re, z.im]));
        }
        let mixing =
            Mixing { domain, matrices: Buffer::with(lattice.device(), &numbers)?, rows, count };
        for (n, part) in self.0.iter_mut().enumerate() {
            let items = part[0].own_indices().len();
            let slab = slab_of(items);
            let others = others.map_or(&[][..], |others| &others.0[n]);
            for start in (0..part[0].layers()).map(|layer| layer * items) {
                for first in (0..items).step_by(slab) {
                    mixing.on_slab(others, part, start + first..start + items.min(first + slab))?;
                }
            }
            part.truncate(count);
        }
        Ok(())
    }
}

/// The sites of a slab, of a field with this many.
fn slab_of(sites: usize) -> usize {
    sites.div_ceil(SLABS).max(SMALLEST_SLAB).min(sites).next_multiple_of(ALIGNMENT)
}

/// The bytes in which this many `columns` are made, of fields with these `sites` and `reals`.
pub(super) fn scratch_bytes(columns: usize, sites: usize, reals: usize) -> usize {
    8 * reals * columns.next_multiple_of(OUTPUTS) * slab_of(sites)
}

struct Mixing {
    domain: Domain,
    /// `[own domain][row][column]`, padded.
    matrices: Buffer,
    rows: usize,
    /// The new columns.
    count: usize,
}

impl Mixing {
    fn on_slab(&self, others: &[Field], fields: &mut [Field], slab: Range<usize>) -> Result<()> {
        let lattice = fields[0].lattice().clone();
        let reals = fields[0].components();
        let layout = Layout::blocked(lattice.device(), Storage::F64, reals);
        let items = self.count.next_multiple_of(OUTPUTS) * slab.len();
        let mut sums = Buffer::new(lattice.device(), layout.bytes(items));
        let mut row = 0;
        for mut inputs in [others, fields] {
            while !inputs.is_empty() {
                let width = if inputs.len() > 2 * FEW_INPUTS { MANY_INPUTS } else { FEW_INPUTS };
                let (now, later) = inputs.split_at(width.min(inputs.len()));
                self.accumulate(&mut sums, (now, width), row, slab.clone())?;
                row += now.len();
                inputs = later;
            }
        }
        for (column, field) in fields[..self.count].iter_mut().enumerate() {
            let mut kernel = Kernel::new(lattice.stream(), "mixed_column");
            let from = kernel.read(&sums, layout, items);
            let own = field.layout();
            let to = kernel.write(field.buffer_mut(), Access::Write, own, slab.end);
            kernel.run(slab.len(), |thread| {
                let values = from.load_reals(thread + number(column * slab.len()), 0..reals);
                to.store(thread + number(slab.start), 0, &values);
            })?;
        }
        Ok(())
    }

    /// Adds the terms of some `inputs`, padded to a `width`, whose factors begin in this `row`.
    fn accumulate(
        &self,
        sums: &mut Buffer,
        (inputs, width): (&[Field], usize),
        row: usize,
        slab: Range<usize>,
    ) -> Result<()> {
        let model = &inputs[0];
        let lattice = inputs[0].lattice();
        let slices = lattice.slice_of_index()?;
        let indices = model.own_indices();
        let tiles = self.count.div_ceil(OUTPUTS);
        let mut kernel = Kernel::new(lattice.stream(), "mix_columns");
        let buffers = inputs.iter().cycle().take(width).map(Field::buffer);
        let from = kernel.read_each(buffers, model.layout(), model.layers() * indices.len());
        let slices = kernel.read(&slices.0, Layout::flat(Storage::U32, 1), indices.end);
        let factors = Layout::flat(Storage::F64, 2 * OUTPUTS);
        let factors =
            kernel.read(&self.matrices, factors, self.matrices.bytes() / factors.bytes(1));
        let layout = Layout::blocked(lattice.device(), Storage::F64, model.components());
        let to = kernel.write(sums, Access::Write, layout, tiles * OUTPUTS * slab.len());
        kernel.run(tiles * slab.len(), |thread| {
            // The tiles of a few sites follow each other, and share the inputs in a cache.
            let (group, tile) = divide(thread / ALIGNMENT as u32, tiles);
            let place = group * ALIGNMENT as u32 + thread % ALIGNMENT as u32;
            let item = place + number(slab.start);
            let each = if self.domain == Domain::Slice { self.rows + 1 } else { 0 };
            let index = place + number(indices.start + slab.start % indices.len());
            let first_row = slices.load_int(index, 0) * number(each);
            let target = |j: usize| (tile * OUTPUTS as u32 + j as u32) * number(slab.len()) + place;

            for first in (0..model.components()).step_by(2 * DEPTH) {
                let reals = first..model.components().min(first + 2 * DEPTH);
                let complex = |mut reals: Vec<_>| -> [Complex; DEPTH] {
                    reals.resize(2 * DEPTH, 0.0.into());
                    from_fn(|k| Complex::new(reals[2 * k], reals[2 * k + 1]))
                };
                let before: [_; OUTPUTS] =
                    from_fn(|j| complex(to.load_reals(target(j), reals.clone())));
                let after = repeat(width as u32, before, |i, sums| {
                    let row =
                        i.less(number(inputs.len())).select(i + number(row), number(self.rows));
                    let c: [Complex; OUTPUTS] =
                        factors.load((first_row + row) * number(tiles) + tile, 0);
                    let v = complex(from.member(i).load_reals(item, reals.clone()));
                    from_fn(|j| from_fn(|k| sums[j][k].plus_dot([(v[k], c[j])])))
                });
                for (j, sum) in after.into_iter().enumerate() {
                    to.store(target(j), first, &sum.reals()[..reals.len()]);
                }
            }
        })?;
        Ok(())
    }
}
