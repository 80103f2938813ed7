//! Sums over time slices at given momenta, with the same bits on any rank grid.
//!
//! The exact sums of site kernels take 700 bytes each, and all mesons at 27 momenta need a million.
//! So these sums are made reproducible in another way, in two steps:
//!
//! - The terms of a cell of 2 × 2 × 2 sites, which no rank grid cuts, are added in a fixed order.
//! - A cell's sum is rounded to two integers, whose units follow from the largest number of the
//!   slice on any rank (Demmel and Nguyen, 2013). They are small enough that doubles add them
//!   without rounding, and hence in any order. With 2ⁿ sites in a slice, a cell loses 2^(2n − 104)
//!   of that largest number.

use std::array::from_fn;
use std::f64::consts::TAU;
use std::sync::Arc;

use num_complex::Complex64;

use crate::lattice::rounded::{Sum, add_rounded, value_of};
use crate::lattice::{CELL, Cells, Field, Lattice, Sites};
use crate::runtime::trace::{Complex, Int, Kernel, Real, Value, repeat};
use crate::runtime::{Access, Buffer, Layout, Result, Storage};

/// The correlators that are summed together.
pub const WIDTH: usize = 4;

/// c(x) of this many correlators, in a kernel.
pub type Densities = [Complex; WIDTH];

/// One channel's correlators, as `[momentum][t]` from the source's slice on.
pub type Correlators = Vec<Vec<Complex64>>;

/// The momenta of one thread, which share its loads, and those of one launch.
const PER_THREAD: usize = 2;
const PER_LAUNCH: usize = 28;

const SUMS: Layout = Layout::flat(Storage::F64, Sum::REALS);
const SUMS_PER_THREAD: usize = PER_THREAD * WIDTH;

/// A field of [`Densities`].
pub fn densities(lattice: &Lattice) -> Field {
    Field::new(lattice, Sites::All { halo: 0 }, Densities::REALS)
}

/// C(t, n) = Σₓ exp(−ip·(x − x₀)) c(x, t₀ + t), with p_k = 2πn_k / L_k.
pub struct Projection<'a> {
    lattice: &'a Lattice,
    first_slice: usize,
    momenta: usize,
    cells: Arc<Cells>,
    /// The threads that share the cells of a slice.
    strands: usize,
    /// For each momentum, the phases within a cell, then those of the cells along each axis.
    phases: Buffer,
    phases_each: usize,
    /// The factor of each slice of this rank that makes the high integers.
    scales: Buffer,
    /// The sums of each thread, and those of each slice.
    partial: Buffer,
    totals: Buffer,
}

impl<'a> Projection<'a> {
    /// For a source at `position` = (x₀, t₀).
    pub fn new(lattice: &'a Lattice, position: [usize; 4], momenta: &[[i32; 3]]) -> Result<Self> {
        let (device, local) = (lattice.device(), lattice.geometry().local());
        super::assert_inside(position, lattice.geometry().size());
        let cells = lattice.cells()?;
        let strands = cells.each.min(if device.is_gpu() { 128 } else { 32 });
        let padded = momenta.len().max(1).next_multiple_of(PER_THREAD);
        let each = |n| phases(lattice, position, momenta.get(n).copied().unwrap_or_default());
        let phases: Vec<[f64; 2]> = (0..padded).flat_map(each).map(|z| [z.re, z.im]).collect();
        let totals = padded.min(PER_LAUNCH) * WIDTH * local[3];
        Ok(Self {
            lattice,
            first_slice: position[3],
            momenta: momenta.len(),
            cells,
            strands,
            phases: Buffer::with(device, &phases)?,
            phases_each: phases.len() / padded,
            scales: Buffer::new(device, 8 * local[3]),
            partial: Buffer::new(device, SUMS.bytes(totals * strands)),
            totals: Buffer::new(device, SUMS.bytes(totals)),
        })
    }

    /// Correlators that are zero.
    pub fn zeros(&self) -> Correlators {
        vec![vec![Complex64::ZERO; self.lattice.geometry().size()[3]]; self.momenta]
    }

    /// The correlators of a field of [`Densities`]. A slice that holds a number that is not finite
    /// gives NaN. Collective.
    pub fn of(&mut self, densities: &Field) -> Result<[Correlators; WIDTH]> {
        let geometry = self.lattice.geometry();
        let (slices, own) = (geometry.size()[3], geometry.origin()[3]..);
        let scales = self.scales(densities)?;
        let own_scales = &scales[own.clone()][..geometry.local()[3]];
        self.scales.host_overwrite()?.copy_from_slice(bytemuck::cast_slice(own_scales));

        let mut correlators: [Correlators; WIDTH] = Default::default();
        for first in (0..self.momenta).step_by(PER_LAUNCH) {
            let count = PER_LAUNCH.min(self.momenta - first);
            let groups = count.div_ceil(PER_THREAD);
            self.sum_strands(densities, first, groups)?;
            self.sum_slices(groups)?;

            let per_slice = groups * SUMS_PER_THREAD;
            let mut sums = vec![[0; Sum::REALS]; slices * per_slice];
            let totals = self.totals.host()?;
            let totals =
                &bytemuck::cast_slice::<u8, [f64; 4]>(&totals)[..own_scales.len() * per_slice];
            for (sum, total) in sums[own.start * per_slice..].iter_mut().zip(totals) {
                *sum = total.map(|integer| integer as i64);
            }
            self.lattice.comm().sum(sums.as_flattened_mut());

            let low_unit = power_of_two(self.spare_bits());
            for n in 0..count * WIDTH {
                let value = |t: usize| {
                    let slice = (self.first_slice + t) % slices;
                    value_of(sums[slice * per_slice + n], low_unit) / scales[slice]
                };
                correlators[n % WIDTH].push((0..slices).map(value).collect());
            }
        }
        Ok(correlators)
    }

    /// The bits that an integer of each site may have if a slice's sum is to stay below 2⁵².
    fn spare_bits(&self) -> i32 {
        let sites: usize = self.lattice.geometry().size()[..3].iter().product();
        52 - sites.next_power_of_two().ilog2() as i32
    }

    /// For each slice, the power of two that brings its largest number just below the spare bits.
    fn scales(&self, densities: &Field) -> Result<Vec<f64>> {
        let slices = self.lattice.geometry().size()[3];
        let mut kernel = self.lattice.kernel("largest_densities");
        let (from, largest) = (kernel.read(densities), kernel.reductions(slices));
        let totals = kernel.run(|x| {
            let magnitudes = from.load::<Densities>(x).reals().into_iter().map(Real::abs);
            largest.raise(x.coordinates()[3], magnitudes.reduce(|a, b| a + b).expect("not empty"));
        })?;
        let scale = |largest: f64| {
            let exponent = ((largest.to_bits() >> 52) as i32 - 1023).max(-960);
            if largest.is_finite() {
                power_of_two(self.spare_bits() - 1 - exponent)
            } else {
                f64::NAN
            }
        };
        Ok((0..slices).map(|t| scale(totals.maximum(t))).collect())
    }

    /// Each thread sums every `strands`th cell of a slice at a group of momenta, from `first` on.
    fn sum_strands(&mut self, densities: &Field, first: usize, groups: usize) -> Result<()> {
        let (lattice, low_unit) = (self.lattice, power_of_two(self.spare_bits()));
        let Self { strands, phases_each, .. } = *self;
        let cells = self.cells.each;
        let slices = lattice.geometry().local()[3];
        let threads = slices * groups * strands;
        let mut kernel = Kernel::new(lattice.stream(), "momentum_sums");
        let from = kernel.read(densities.buffer(), densities.layout(), lattice.map().count(0));
        let mut read = |buffer, layout: Layout| {
            kernel.read(buffer, layout, Buffer::bytes(buffer) / layout.bytes(1))
        };
        let table = read(&self.cells.table, Layout::flat(Storage::U32, 1));
        let phases = read(&self.phases, Layout::flat(Storage::F64, 2));
        let scales = read(&self.scales, Layout::flat(Storage::F64, 1));
        let to =
            kernel.write(&mut self.partial, Access::Overwrite, SUMS, threads * SUMS_PER_THREAD);
        kernel.run(threads, |thread| {
            let rounds = cells.div_ceil(strands) as u32;
            let [first, groups, cells, strands, phases_each, row] =
                [first, groups, cells, strands, phases_each, cells * slices]
                    .map(|n| Int::parameter(n as u32));
            let (strand, group, slice) =
                (thread % strands, thread / strands % groups, thread / strands / groups);
            let starts: [Int; PER_THREAD] =
                from_fn(|n| (first + group * PER_THREAD as u32 + n as u32) * phases_each);
            let phase = |n: usize, place: Int| phases.load::<Complex>(starts[n] + place, 0);
            let within: [[Complex; CELL]; PER_THREAD] =
                from_fn(|n| from_fn(|site| phase(n, (site as u32).into())));
            let scale = scales.load::<Real>(slice, 0);
            let low_unit = Real::parameter(low_unit);

            let sums = repeat(rounds, Value::zero(), |round, sums: [[Sum; WIDTH]; PER_THREAD]| {
                // A strand that has run out of cells takes its first again, with the weight 0.
                let cell = round * strands + strand;
                let (cell, weight) = cell.less(cells).select((cell, scale), (strand, 0.0.into()));
                let place = slice * cells + cell;
                let entries: [Int; CELL + 3] =
                    from_fn(|i| table.load_int(row * i as u32 + place, 0));
                let sites: [Densities; CELL] = from_fn(|site| from.load(entries[site], 0));
                from_fn(|n| {
                    let [x, y, z] = from_fn(|k| phase(n, entries[CELL + k]));
                    let corner = x * y * z * weight;
                    from_fn(|i| {
                        let others = (1..CELL).map(|site| (sites[site][i], within[n][site]));
                        let term = sites[0][i].plus_dot(others) * corner;
                        add_rounded(sums[n][i], term, low_unit)
                    })
                })
            });
            for (n, sum) in (0..).zip(sums.as_flattened()) {
                to.store(thread * SUMS_PER_THREAD as u32 + n as u32, 0, sum);
            }
        })?;
        Ok(())
    }

    /// Adds up the strands, into `[slice][momentum][correlator]`.
    fn sum_slices(&mut self, groups: usize) -> Result<()> {
        let (strands, each) = (self.strands as u32, SUMS_PER_THREAD as u32);
        let count = self.lattice.geometry().local()[3] * groups * SUMS_PER_THREAD;
        let mut kernel = Kernel::new(self.lattice.stream(), "slice_sums");
        let from = kernel.read(&self.partial, SUMS, count * self.strands);
        let to = kernel.write(&mut self.totals, Access::Overwrite, SUMS, count);
        kernel.run(count, |thread| {
            let first = thread / each * (strands * each) + thread % each;
            let total = repeat(strands, Sum::zero(), |strand, total| {
                let part: Sum = from.load(first + strand * each, 0);
                from_fn(|j| total[j] + part[j])
            });
            to.store(thread, 0, &total);
        })?;
        Ok(())
    }
}

fn power_of_two(n: i32) -> f64 {
    f64::from_bits(((n + 1023) as u64) << 52)
}

/// See [`Projection::phases`]. Whole turns are dropped in integers, so a large momentum costs no
/// accuracy.
fn phases(lattice: &Lattice, source: [usize; 4], momentum: [i32; 3]) -> Vec<Complex64> {
    let geometry = lattice.geometry();
    let (size, origin, local) = (geometry.size(), geometry.origin(), geometry.local());
    let wave = move |k: usize, distance: usize| {
        let turns = momentum[k].rem_euclid(size[k] as i32) as usize * distance % size[k];
        Complex64::cis(-TAU * turns as f64 / size[k] as f64)
    };
    let within = (0..CELL).map(|site| (0..3).map(|k| wave(k, site >> k & 1)).product());
    let along = |k: usize| {
        (0..local[k]).step_by(2).map(move |x| wave(k, origin[k] + x + size[k] - source[k]))
    };
    within.chain((0..3).flat_map(along)).collect()
}
