//! The inner products of all columns of one block with all of another.
//!
//! An exact sum for each pair would cost far more than its terms. So the terms of a cell are added in a
//! fixed order, and that sum is rounded to two integers, which doubles add without rounding and hence in
//! any order. By Cauchy's inequality, the columns' norms bound every partial sum, and so give the units.

use std::array::from_fn;

use super::{Block, Domain};
use crate::lattice::rounded::{Sum, add_rounded, value_of};
use crate::lattice::slices::CELL;
use crate::lattice::{Field, Lattice};
use crate::math::dense::Dense;
use crate::runtime::trace::{Arrays, Complex, Int, Kernel, Real, Value, divide, number, repeat};
use crate::runtime::{Access, Buffer, Layout, Result, Storage};

/// The rows and the columns of the products that a thread holds in registers.
const TILE: [usize; 2] = [4, 3];

/// The fields of either side that one launch takes.
pub(super) const PANEL: usize = 24;

/// The neighbouring threads that share a tile, and take neighbouring cells.
const LANES: usize = 32;

type Tile = [[Sum; TILE[1]]; TILE[0]];

/// A tile's sums over one cell, before they are rounded.
type Products = [[Complex; TILE[1]]; TILE[0]];

impl Block {
    /// `self`† `other` on each domain. A column that is not finite there gives NaN. Collective.
    pub fn gram(&self, other: &Self, domain: Domain) -> Result<Vec<Dense>> {
        let lattice = self.lattice();
        let left = self.scales(domain)?;
        let right = if std::ptr::eq(self, other) { left.clone() } else { other.scales(domain)? };
        let mut grams = vec![Dense::zeros(self.len(), other.len()); left.len()];
        // The cells of a domain, each with half of a low unit, must stay below 2⁵².
        let layers = self.0[0][0].layers();
        let cells = layers * lattice.geometry().volume() / CELL / left.len();
        let low_bits = 52 - cells.next_power_of_two().ilog2();
        let low_unit = (1u64 << low_bits) as f64;

        for top in (0..self.len()).step_by(PANEL) {
            for first in (0..other.len()).step_by(PANEL) {
                let shape = [PANEL.min(self.len() - top), PANEL.min(other.len() - first)];
                let scales = own_scales(lattice, domain, [(&left[..], top), (&right[..], first)])?;
                let panel = Panel { lattice, domain, shape, scales, low_unit };
                let mut sums = vec![[0; 4]; grams.len() * shape[0] * shape[1]];
                for (a, b) in self.0.iter().zip(&other.0) {
                    let fields = [&a[top..][..shape[0]], &b[first..][..shape[1]]];
                    (0..layers).try_for_each(|layer| panel.add_to(&mut sums, fields, layer))?;
                }
                lattice.comm().sum(sums.as_flattened_mut());

                for (n, sum) in sums.into_iter().enumerate() {
                    let (domain, within) = (n / (shape[0] * shape[1]), n % (shape[0] * shape[1]));
                    let (i, j) = (top + within / shape[1], first + within % shape[1]);
                    grams[domain][(i, j)] =
                        value_of(sum, low_unit) / left[domain][i] / right[domain][j];
                }
            }
        }
        Ok(grams)
    }

    /// The [`scale`] of each column on each domain, as `[domain][column]`. Collective.
    fn scales(&self, domain: Domain) -> Result<Vec<Vec<f64>>> {
        let mut table = self.norms(domain)?;
        table.iter_mut().flatten().for_each(|norm| *norm = scale(*norm));
        Ok(table)
    }
}

/// [`Panel::scales`], given the scales of all columns of each side and the first that the panel has.
fn own_scales(
    lattice: &Lattice,
    domain: Domain,
    sides: [(&[Vec<f64>], usize); 2],
) -> Result<Buffer> {
    let mut table: Vec<f64> = Vec::new();
    for d in domain.own(lattice) {
        for (scales, first) in sides {
            table.extend((first..first + PANEL).map(|n| scales[d].get(n).unwrap_or(&0.0)));
        }
    }
    Buffer::with(lattice.device(), &table)
}

/// The *strands*: threads that share the cells of each of a rank's `domains`, which have these `sites` in all.
fn strands(sites: usize, domains: usize, on_gpu: bool) -> usize {
    let enough = if on_gpu { 2048 } else { 128 };
    (enough / domains).clamp(1, sites / CELL / domains).next_multiple_of(LANES)
}

/// The bytes of the partial sums of this many `columns` with as many.
pub(super) fn scratch_bytes(columns: usize, sites: usize, domains: usize, on_gpu: bool) -> usize {
    let tiles: usize = TILE.into_iter().map(|side| columns.min(PANEL).div_ceil(side)).product();
    8 * Tile::REALS * tiles * domains * (strands(sites, domains, on_gpu) + LANES)
}

/// The power of two that brings a norm just below 2²⁵.
fn scale(norm: f64) -> f64 {
    // Smaller norms count as 2⁻⁴⁸⁰, so that the product of two scales is finite.
    let exponent = ((norm.to_bits() >> 52) as i64 - 1023).max(-480);
    if norm.is_finite() { f64::from_bits(((24 - exponent + 1023) as u64) << 52) } else { f64::NAN }
}

/// The products of up to [`PANEL`] columns with as many.
struct Panel<'a> {
    lattice: &'a Lattice,
    domain: Domain,
    shape: [usize; 2],
    /// `[own domain][side][column]`
    scales: Buffer,
    low_unit: f64,
}

impl Panel<'_> {
    fn tiles(&self) -> [usize; 2] {
        from_fn(|side| self.shape[side].div_ceil(TILE[side]))
    }

    /// The threads that share the cells of a domain for each tile.
    fn strands(&self) -> usize {
        let lattice = self.lattice;
        let domains = self.domain.own(lattice).len();
        strands(lattice.geometry().local_volume(), domains, lattice.device().is_gpu())
    }

    /// Adds this rank's integers for one part and layer of the columns to `sums`, which is `[domain][row][column]`.
    fn add_to(&self, sums: &mut [[i64; 4]], fields: [&[Field]; 2], layer: usize) -> Result<()> {
        let [rows, columns] = self.shape;
        let tiles = self.tiles();
        let own = self.domain.own(self.lattice);
        let totals =
            self.sum_strands(&self.strand_sums(fields, layer)?, own.len() * tiles[0] * tiles[1])?;
        let totals = totals.host()?;
        let totals: &[[[[f64; 4]; TILE[1]]; TILE[0]]] = bytemuck::cast_slice(&totals);
        for (d, totals) in own.zip(totals.chunks(tiles[0] * tiles[1])) {
            for (n, sum) in sums[d * rows * columns..][..rows * columns].iter_mut().enumerate() {
                let (i, j) = (n / columns, n % columns);
                let total = totals[i / TILE[0] * tiles[1] + j / TILE[1]][i % TILE[0]][j % TILE[1]];
                *sum = from_fn(|k| sum[k].wrapping_add(total[k] as i64));
            }
        }
        Ok(())
    }

    /// A [`Tile`] for each thread, as `[own domain][strand / LANES][tile][lane]`.
    fn strand_sums(&self, fields: [&[Field]; 2], layer: usize) -> Result<Buffer> {
        let lattice = self.lattice;
        let model = &fields[0][0];
        let cells = lattice.cells()?;
        let domains = self.domain.own(lattice).len();
        let all_cells = cells.each * lattice.geometry().local()[3];
        let tiles = self.tiles();
        let strands = self.strands();
        let each = all_cells / domains;
        let threads = domains * strands * tiles[0] * tiles[1];
        let layout = Layout::blocked(lattice.device(), Storage::F64, Tile::REALS);
        let mut partial = Buffer::new(lattice.device(), layout.bytes(threads));

        let mut kernel = Kernel::new(lattice.stream(), "gram");
        let indices = model.own_indices();
        let [left, right]: [Arrays; 2] = fields.map(|fields| {
            let buffers = fields.iter().cycle().take(PANEL).map(Field::buffer);
            kernel.read_each(buffers, fields[0].layout(), model.layers() * indices.len())
        });
        let table = kernel.read(&cells.table, Layout::flat(Storage::U32, 1), CELL * all_cells);
        let scales = kernel.read(&self.scales, Layout::flat(Storage::F64, 1), 2 * PANEL * domains);
        let to = kernel.write(&mut partial, Access::Overwrite, layout, threads);
        kernel.run(threads, |thread| {
            let (rest, tile) = divide(thread / LANES as u32, tiles[0] * tiles[1]);
            let (domain, group) = divide(rest, strands / LANES);
            let strand = group * LANES as u32 + thread % LANES as u32;
            let (down, across) = divide(tile, tiles[1]);
            let rows: [Int; TILE[0]] = from_fn(|i| down * TILE[0] as u32 + i as u32);
            let columns: [Int; TILE[1]] = from_fn(|j| across * TILE[1] as u32 + j as u32);
            let scale = |n: Int| scales.load::<Real>(domain * (2 * PANEL) as u32 + n, 0);
            let low_unit = Real::parameter(self.low_unit);

            // The item of site number `k` of those that the fields have in the cell at this place.
            let item_of = |place: Int, k: Int| {
                // Within one parity, the steps along x and y and the slice decide that along z.
                let site = model.parity().map_or(k, |parity| {
                    let steps = k + (k >> 1) + place / number(cells.each) + number(parity as usize);
                    k + (steps & 1) * 4
                });
                table.load_int(site * number(all_cells) + place, 0) + number(layer * indices.len())
                    - number(indices.start)
            };
            let add_site = |terms: Products, item: Int| {
                (0..model.components()).step_by(2).fold(terms, |terms, first| {
                    let a = rows.map(|i| left.member(i).load::<Complex>(item, first).conj());
                    let b = columns.map(|j| right.member(j).load::<Complex>(item, first));
                    from_fn(|i| from_fn(|j| terms[i][j].plus_dot([(a[i], b[j])])))
                })
            };

            let sums = repeat(each.div_ceil(strands) as u32, Tile::zero(), |round, sums| {
                // A strand that has run out of cells takes the first again, with the weight 0.
                let cell = round * number(strands) + strand;
                let is_there = cell.less(number(each));
                let place = domain * number(each) + is_there.select(cell, 0.into());
                let sites = if model.parity().is_some() { CELL / 2 } else { CELL };
                let terms = repeat(sites as u32, Products::zero(), |k, terms| {
                    add_site(terms, item_of(place, k))
                });
                let a = rows.map(|i| is_there.select(scale(i), 0.0.into()));
                let b = columns.map(|j| scale(j + PANEL as u32));
                from_fn(|i| {
                    from_fn(|j| add_rounded(sums[i][j], terms[i][j] * (a[i] * b[j]), low_unit))
                })
            });
            to.store(thread, 0, &sums.reals());
        })?;
        Ok(partial)
    }

    /// Adds up the strands of each of `count` tiles, into a plain array.
    fn sum_strands(&self, partial: &Buffer, count: usize) -> Result<Buffer> {
        let device = self.lattice.device();
        let strands = self.strands();
        let tiles = self.tiles()[0] * self.tiles()[1];
        let flat = Layout::flat(Storage::F64, Tile::REALS);
        let mut lanes = Buffer::new(device, flat.bytes(count * LANES));
        let mut kernel = Kernel::new(self.lattice.stream(), "gram_strands");
        let from = kernel.read(
            partial,
            Layout::blocked(device, Storage::F64, Tile::REALS),
            count * strands,
        );
        let to = kernel.write(&mut lanes, Access::Overwrite, flat, count * LANES);
        kernel.run(count * LANES, |thread| {
            let (domain, within) = divide(thread, tiles * LANES);
            let first = domain * number(tiles * strands) + within;
            let total =
                repeat((strands / LANES) as u32, [Real::zero(); Tile::REALS], |group, total| {
                    let part =
                        from.load_reals(first + group * number(tiles * LANES), 0..Tile::REALS);
                    from_fn(|k| total[k] + part[k])
                });
            to.store(thread, 0, &total);
        })?;

        let reals = Layout::flat(Storage::F64, 1);
        let each = Tile::REALS as u32;
        let mut totals = Buffer::new(device, flat.bytes(count));
        let mut kernel = Kernel::new(self.lattice.stream(), "gram_lanes");
        let from = kernel.read(&lanes, reals, count * LANES * Tile::REALS);
        let to = kernel.write(&mut totals, Access::Overwrite, reals, count * Tile::REALS);
        kernel.run(count * Tile::REALS, |thread| {
            let first = thread / each * (each * LANES as u32) + thread % each;
            let add = |lane: Int, total: Real| total + from.load::<Real>(first + lane * each, 0);
            to.store(thread, 0, &[repeat(LANES as u32, Real::zero(), add)]);
        })?;
        Ok(totals)
    }
}
