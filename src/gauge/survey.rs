//! The values by which every file's links are checked, in one pass over them.
//!
//! On the CPU the three traced kernels would take longer than all the rest of reading a file. So
//! their arithmetic stands here again on whole registers, operation for operation.

use std::hint::black_box;
use std::ops::Range;

use super::{Gauge, Plaquette};
use crate::lattice::Lattice;
use crate::math::exact::Bins;
use crate::math::simd::complex::{Pair, conjugate, multiply, multiply_add, third_row};
use crate::math::simd::{
    Lanes, MAX_LANES, Permutation, Simd, Vectorised, prefetch_bytes, prefetch_bytes_for_later,
    reload, unroll,
};
use crate::runtime::{Result, Totals};

impl Gauge {
    /// [`Gauge::plaquette`], [`Gauge::link_trace`] and [`Gauge::unitarity_error`]. Collective.
    pub(crate) fn survey(&self) -> Result<(Plaquette, f64, f64)> {
        let lattice = self.lattice();
        if lattice.device().is_gpu() {
            return Ok((self.plaquette()?, self.link_trace()?, self.unitarity_error()?));
        }
        let [x, y, z, t] = self.links.each_ref().map(|field| field.buffer().host());
        let (views, neighbours) = ([x?, y?, z?, t?], lattice.neighbours()?);
        let fields = views.each_ref().map(|view| bytemuck::cast_slice(view));
        let neighbours: &[u32] = bytemuck::cast_slice(&neighbours);
        let forward = [0, 2, 4, 6].map(|d| &neighbours[d * neighbours.len() / 8..]);
        let (is_open, groups) =
            (self.is_open, lattice.half_volume() / self.links[0].layout().lanes);
        let parts = lattice.device().workers().split(groups, 16, &|groups| {
            lattice.device().level().run(Part { lattice, fields, forward, is_open, groups })
        });

        let (totals, errors): (Vec<_>, Vec<_>) = parts.into_iter().unzip();
        // Doubles without a sign are ordered as their bits, with NaN above all.
        let mut worst = [errors.iter().fold(0, |worst, error| worst.max(error.to_bits() as i64))];
        lattice.comm().max(&mut worst);
        let totals = Totals::merged(totals).over_ranks(lattice.comm());
        let link_trace = totals.sum(2) / (12.0 * lattice.geometry().volume() as f64);
        Ok((self.mean_plaquette(&totals), link_trace, f64::from_bits(worst[0] as u64).sqrt()))
    }
}

/// The groups of one parity that are taken before those of the other, which share their neighbours.
const RUN: usize = 16;

/// A link of each site of a group, which is one block of a field.
type Matrix<V> = [Pair<V>; 9];

/// One thread's groups of each parity.
struct Part<'a> {
    lattice: &'a Lattice,
    fields: [&'a [f64]; 4],
    /// For each direction, the index of each site's neighbour.
    forward: [&'a [u32]; 4],
    is_open: bool,
    groups: Range<usize>,
}

impl Vectorised for Part<'_> {
    /// The sums of spatial plaquettes, of temporal ones and of traces, and the largest squared error.
    type Output = (Totals, f64);

    #[inline(always)]
    fn run<S: Simd>(self) -> Self::Output {
        let (zero, width) = (S::F64::splat(0.0), S::F64::WIDTH);
        let (mut totals, mut bins) = (Totals::new(3, false), [Bins::new(); 3]);
        // A maximum loses a NaN, but a sum keeps it.
        let (mut worst, mut all) = (zero, zero);
        let mut scratch = [[[zero; 2]; 9]; 2];
        let scratch = black_box(&mut scratch);
        let (Range { start, end }, odd) =
            (self.groups.clone(), self.lattice.map().parity_stride() / width);
        let runs = (start..end).step_by(RUN).map(|first| first..end.min(first + RUN));
        for group in runs.flat_map(|run| run.clone().chain(odd + run.start..odd + run.end)) {
            let mut sums = [zero; 3];
            for plane in 0..6 {
                let (mu, nu) = (plane / 2, if plane % 2 == 0 { (plane / 2 + 1) % 3 } else { 3 });
                sums[plane % 2] = sums[plane % 2] + self.plaquette(group, [mu, nu], scratch);
            }
            for mu in 0..4 {
                let u = self.block::<S::F64>(mu, group);
                sums[2] = sums[2] + (u[0][0] + u[4][0] + u[8][0]);
                let [largest, sum] = squared_errors(u);
                all = all + sum;
                let absent = if self.is_open && mu == 3 { self.on_last_slice(group) } else { zero };
                worst = worst.max(zero.if_less(absent, zero, largest));
            }
            for i in 0..3 {
                bins[i].add(sums[i], &mut totals.sums[i]);
            }
        }
        for i in 0..3 {
            bins[i].drain(&mut totals.sums[i]);
        }
        let is_nan = all.to_array().into_iter().any(f64::is_nan);
        let worst = worst.to_array().into_iter().fold(0.0, f64::max);
        (totals, if is_nan { f64::NAN.abs() } else { worst })
    }
}

impl Part<'_> {
    #[inline(always)]
    fn block<V: Lanes<Scalar = f64>>(&self, mu: usize, group: usize) -> &Matrix<V> {
        let reals = &self.fields[mu][18 * V::WIDTH * group..][..18 * V::WIDTH];
        // SAFETY: a field is aligned for registers, and any bits are valid in one.
        unsafe { &*reals.as_ptr().cast() }
    }

    /// Re tr of U_μ(x) U_ν(x + μ) times the adjoint of U_ν(x) U_μ(x + ν). One link and a row of
    /// another fill the registers, so the first product waits in `there`.
    #[inline(always)]
    fn plaquette<V: Lanes<Scalar = f64>>(
        &self,
        group: usize,
        [mu, nu]: [usize; 2],
        [there, moved]: &mut [Matrix<V>; 2],
    ) -> V {
        let (a, (b, next)) = (self.block::<V>(mu, group), self.ahead(group, mu, nu, moved));
        unroll!(i in [0, 1, 2, 3, 4, 5, 6, 7, 8] {
            prefetch_ninth::<V>(next, i);
            there[i] = element(a, &b, i);
        });
        let (a, (b, next)) = (self.block::<V>(nu, group), self.ahead(group, nu, mu, moved));
        let mut overlap = [V::splat(-0.0); 2];
        unroll!(i in [0, 1, 2, 3, 4, 5, 6, 7, 8] {
            prefetch_ninth::<V>(next, i);
            overlap = multiply_add(there[i], conjugate(element(a, &b, i)), overlap);
        });
        overlap[0]
    }

    /// U_ν(x + μ), and the address of a block to prefetch. Unless the links are a block as they
    /// are, they are put in `moved`.
    #[inline(always)]
    fn ahead<'a, V: Lanes<Scalar = f64>>(
        &'a self,
        group: usize,
        mu: usize,
        nu: usize,
        moved: &'a mut Matrix<V>,
    ) -> (Matrix<V>, usize) {
        let sites = &self.forward[mu][V::WIDTH * group..][..V::WIDTH];
        prefetch_bytes(sites.as_ptr() as usize + 256, 1);
        let first = sites[0] & !(V::WIDTH as u32 - 1);
        let mut disorder = 0;
        for lane in 0..V::WIDTH {
            disorder |= sites[lane] ^ (first + lane as u32);
        }
        let mut block = self.block::<V>(nu, first as usize / V::WIDTH);
        let next = (&raw const *block).wrapping_add(1) as usize;
        if disorder as usize >= V::WIDTH {
            // SAFETY: the matrix has 18 reals for each site.
            unsafe { gather(moved.as_mut_ptr().cast(), self.fields[nu], sites) };
            block = moved;
        } else if disorder != 0 {
            let mut lanes = [0; MAX_LANES];
            for lane in 0..V::WIDTH {
                lanes[lane] = sites[lane] - first;
            }
            let permutation = Permutation::new(&lanes, 8);
            for (to, from) in moved.as_flattened_mut().iter_mut().zip(block.as_flattened()) {
                *to = from.permute(&permutation);
            }
            block = moved;
        }
        (*block, next)
    }

    /// 1 in the lanes whose sites lie on the last time slice, and 0 in the others.
    #[inline(always)]
    fn on_last_slice<V: Lanes>(&self, group: usize) -> V {
        let (map, geometry) = (self.lattice.map(), self.lattice.geometry());
        let (last, mut lanes) = (geometry.size()[3] - 1 - geometry.origin()[3], [0.0; MAX_LANES]);
        for lane in 0..V::WIDTH {
            let x = map.position(V::WIDTH * group + lane).expect("a site of the box");
            lanes[lane] = f64::from(x[3] == last as isize);
        }
        // SAFETY: no register is wider than `lanes`.
        unsafe { V::load(lanes.as_ptr()) }
    }
}

/// Makes a block of the links of as many sites as a block has.
///
/// # Safety
/// `to` is valid for a block.
#[inline(never)]
unsafe fn gather(to: *mut f64, field: &[f64], sites: &[u32]) {
    let width = sites.len();
    for (lane, &site) in sites.iter().enumerate() {
        let within = site as usize & (width - 1);
        let block = &field[18 * (site as usize - within)..][..18 * width];
        for i in 0..18 {
            // SAFETY: the caller vouches for the block.
            unsafe { to.add(i * width + lane).write(block[i * width + within]) };
        }
    }
}

/// A burst of prefetches would stall the arithmetic behind it, so each element makes its share.
#[inline(always)]
fn prefetch_ninth<V: Lanes>(block: usize, ninth: usize) {
    prefetch_bytes_for_later(block + ninth * size_of::<Pair<V>>(), size_of::<Pair<V>>());
    reload();
}

/// Element `n` of a product.
#[inline(always)]
fn element<V: Lanes>(a: &Matrix<V>, b: &Matrix<V>, n: usize) -> Pair<V> {
    let (i, j) = (n - n % 3, n % 3);
    multiply_add(a[i + 2], b[6 + j], multiply_add(a[i + 1], b[3 + j], multiply(a[i], b[j])))
}

/// The largest of the squared moduli of det U − 1 and the elements of UU† − 1, and their sum.
#[inline(always)]
fn squared_errors<V: Lanes>(u: &Matrix<V>) -> [V; 2] {
    let third = third_row(&[u[0], u[1], u[2], u[3], u[4], u[5]]);
    let mut determinant = multiply(conjugate(third[0]), u[6]);
    for k in 1..3 {
        determinant = multiply_add(conjugate(third[k]), u[6 + k], determinant);
    }
    let mut errors = [squared_distance(determinant, 1.0); 2];
    unroll!(n in [0, 1, 2, 3, 4, 5] {
        let (i, j) = [(0, 0), (0, 3), (0, 6), (3, 3), (3, 6), (6, 6)][n];
        let mut element = multiply(u[i], conjugate(u[j]));
        for k in 1..3 {
            element = multiply_add(u[i + k], conjugate(u[j + k]), element);
        }
        let error = squared_distance(element, f64::from(i == j));
        errors = [errors[0].max(error), errors[1] + error];
    });
    errors
}

#[inline(always)]
fn squared_distance<V: Lanes>([re, im]: Pair<V>, from: f64) -> V {
    let re = re - V::splat(from);
    im.mul_add(im, re * re)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gauge::tests::setups;
    use crate::testing::{Backend, noise, on_lattice, rough_links};

    #[test]
    fn the_survey_has_the_bits_of_the_traced_kernels() {
        let check = |lattice: &Lattice| {
            let geometry = lattice.geometry();
            let mut damaged = rough_links(geometry, 0.7, 1);
            if lattice.comm().rank() + 1 == lattice.comm().size() {
                damaged[100] = f64::NAN;
            }
            for numbers in [rough_links(geometry, 0.7, 1), noise(geometry, 72, 2), damaged] {
                let gauge = || Gauge::import(lattice, &numbers).unwrap();
                for gauge in [gauge(), gauge().opened().unwrap()] {
                    let (trace, error) = (gauge.link_trace(), gauge.unitarity_error());
                    let traced = (gauge.plaquette().unwrap(), trace.unwrap(), error.unwrap());
                    // As text, NaN equals NaN.
                    assert_eq!(format!("{:?}", gauge.survey().unwrap()), format!("{traced:?}"));
                }
            }
        };
        for size in [[6, 2, 4, 12], [4, 8, 4, 8]] {
            for (backend, split) in setups(size) {
                if let Backend::Cpu(_) = backend {
                    on_lattice(backend, size, split, check);
                }
            }
        }
    }
}
