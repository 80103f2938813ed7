//! The values by which every file's links are checked, in one pass over them.
//!
//! On the CPU the three traced kernels would take longer than all the rest of reading a file. So
//! their arithmetic stands here again on whole registers, operation for operation.

use std::hint::black_box;

use rayon::prelude::*;

use super::{Gauge, Plaquette};
use crate::lattice::Lattice;
use crate::math::exact::Bins;
use crate::math::simd::complex::{Pair, conjugate, multiply, multiply_add, third_row};
use crate::math::simd::{
    Lanes, MAX_LANES, Permutation, Simd, Vectorised, prefetch, prefetch_bytes,
    prefetch_bytes_for_later, reload, unroll,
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
        let views = [x?, y?, z?, t?];
        let neighbours = lattice.neighbours()?;
        let fields = views.each_ref().map(|view| bytemuck::cast_slice(view));
        let neighbours: &[u32] = bytemuck::cast_slice(&neighbours);
        let forward = [0, 2, 4, 6].map(|d| &neighbours[d * neighbours.len() / 8..]);
        let order = &lattice.map().groups_by_bundles(self.links[0].layout().lanes, BUNDLE);
        let part = |order| {
            let part = Part { lattice, fields, forward, is_open: self.is_open, order };
            lattice.device().level().run(part)
        };
        let (totals, errors): (Vec<_>, Vec<_>) =
            lattice.device().install(|| order.par_chunks(PART).map(part).unzip());
        // Doubles without a sign are ordered as their bits, with NaN above all.
        let mut worst = [errors.iter().fold(0, |worst, error| worst.max(error.to_bits() as i64))];
        lattice.comm().max(&mut worst);
        let totals = Totals::merged(totals).over_ranks(lattice.comm());
        let link_trace = totals.sum(2) / (12.0 * lattice.geometry().volume() as f64);
        Ok((self.mean_plaquette(&totals), link_trace, f64::from_bits(worst[0] as u64).sqrt()))
    }
}

/// The edge of a bundle of rows. A time slice of one takes about 2 MB of the cache at 32⁴.
const BUNDLE: usize = 4;

/// The groups that a thread takes at a time. Fewer in tests, so that small lattices have many parts.
const PART: usize = if cfg!(test) { 20 } else { 1024 };

/// This many groups before their turn, links are fetched from memory.
const AHEAD: usize = 4;

/// Spatial and temporal by turns, in the traced kernel's order.
const PLANES: [[usize; 2]; 6] = [[0, 1], [0, 3], [1, 2], [1, 3], [2, 0], [2, 3]];

/// A link of each site of a group, which is one block of a field.
type Matrix<V> = [Pair<V>; 9];

/// Some groups of sites.
struct Part<'a> {
    lattice: &'a Lattice,
    fields: [&'a [f64]; 4],
    /// For each direction, the index of each site's neighbour.
    forward: [&'a [u32]; 4],
    is_open: bool,
    order: &'a [u32],
}

impl Vectorised for Part<'_> {
    /// The sums of spatial plaquettes, of temporal ones and of traces, and the largest squared error.
    type Output = (Totals, f64);

    #[inline(always)]
    fn run<S: Simd>(self) -> Self::Output {
        let zero = S::F64::splat(0.0);
        let mut totals = Totals::new(3, false);
        let mut bins = [Bins::new(); 3];
        // A maximum loses a NaN, but a sum keeps it.
        let (mut worst, mut all) = (zero, zero);
        let mut moved = [[[[zero; 2]; 9]; 4]; 4];
        let at = |turn: usize| self.order[turn.min(self.order.len() - 1)] as usize;
        for turn in 0..self.order.len() {
            let (group, later) = (at(turn), at(turn + AHEAD));
            for table in self.forward {
                prefetch(std::ptr::from_ref(&table[S::F64::WIDTH * at(turn + 2 * AHEAD)]).cast());
            }
            let [spatial, temporal] = self.plaquettes(group, later, &mut moved);
            let mut trace = zero;
            for mu in 0..4 {
                let u = self.block::<S::F64>(mu, group);
                trace = trace + (u[0][0] + u[4][0] + u[8][0]);
                let [largest, sum] = squared_errors(u, self.address::<S::F64>(mu, later));
                all = all + sum;
                let absent = if self.is_open && mu == 3 { self.on_last_slice(group) } else { zero };
                worst = worst.max(zero.if_less(absent, zero, largest));
            }
            unroll!(i in [0, 1, 2] {
                bins[i].add([spatial, temporal, trace][i], &mut totals.sums[i]);
            });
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

    /// Of a block, for prefetching.
    #[inline(always)]
    fn address<V>(&self, mu: usize, group: usize) -> usize {
        self.fields[mu].as_ptr() as usize + group * size_of::<Matrix<V>>()
    }

    /// The sums over a group's spatial and temporal planes of Re tr of U_μ(x) U_ν(x + μ) times the
    /// adjoint of U_ν(x) U_μ(x + ν). Meanwhile it fetches the neighbours of a `later` group.
    #[inline(always)]
    fn plaquettes<V: Lanes<Scalar = f64>>(
        &self,
        group: usize,
        later: usize,
        moved: &mut [[Matrix<V>; 4]; 4],
    ) -> [V; 2] {
        let (mut ahead, mut far) = ([[self.block::<V>(0, group); 4]; 4], [0; 4]);
        for (mu, moved) in moved.iter_mut().enumerate() {
            ahead[mu] = self.ahead(group, mu, moved);
            far[mu] = self.forward[mu][V::WIDTH * later] as usize / V::WIDTH;
        }
        let address = |mu: usize, nu: usize| std::ptr::from_ref(ahead[mu][nu]) as usize;
        let mut sums = [V::splat(0.0); 2];
        for plane in 0..6 {
            let ([mu, nu], [next_mu, next_nu]) = (PLANES[plane], PLANES[(plane + 1).min(5)]);
            // One link and a row of the product fill the registers, so this waits in memory.
            let mut there = [[V::splat(0.0); 2]; 9];
            let (a, b) = (self.block::<V>(mu, group), *ahead[mu][nu]);
            let fetch = [address(nu, mu), self.address::<V>(nu, far[mu])];
            unroll!(i in [0, 3, 6] {
                [there[i], there[i + 1], there[i + 2]] = row(a, &b, i, fetch);
            });
            let there = black_box(&there);
            let (a, b) = (self.block::<V>(nu, group), *ahead[nu][mu]);
            let fetch = [address(next_mu, next_nu), self.address::<V>(mu, far[nu])];
            let mut overlap = [V::splat(-0.0); 2];
            unroll!(i in [0, 3, 6] {
                let back = row(a, &b, i, fetch);
                unroll!(j in [0, 1, 2] {
                    overlap = multiply_add(there[i + j], conjugate(back[j]), overlap);
                });
            });
            sums[plane % 2] = sums[plane % 2] + overlap[0];
        }
        sums
    }

    /// U_ν(x + μ) for each ν but μ. Unless the links are blocks as they are, they are put in `moved`.
    #[inline(always)]
    fn ahead<'a, V: Lanes<Scalar = f64>>(
        &'a self,
        group: usize,
        mu: usize,
        moved: &'a mut [Matrix<V>; 4],
    ) -> [&'a Matrix<V>; 4] {
        let sites = &self.forward[mu][V::WIDTH * group..][..V::WIDTH];
        let first = sites[0] & !(V::WIDTH as u32 - 1);
        let mut lanes = [0; MAX_LANES];
        let mut disorder = 0;
        for lane in 0..V::WIDTH {
            lanes[lane] = sites[lane] ^ first;
            disorder |= lanes[lane] ^ lane as u32;
        }
        let next = first as usize / V::WIDTH;
        let blocks =
            [self.block(0, next), self.block(1, next), self.block(2, next), self.block(3, next)];
        if disorder == 0 {
            return blocks;
        }
        for nu in (0..4).filter(|&nu| nu != mu) {
            let to = moved[nu].as_flattened_mut();
            if disorder as usize >= V::WIDTH {
                // SAFETY: the matrix has 18 reals for each site.
                unsafe { gather(to.as_mut_ptr().cast(), self.fields[nu], sites) };
                continue;
            }
            let permutation = Permutation::new(&lanes, 8);
            for (to, from) in to.iter_mut().zip(blocks[nu].as_flattened()) {
                *to = from.permute(&permutation);
            }
        }
        moved.each_ref()
    }

    /// 1 in the lanes whose sites lie on the last time slice, and 0 in the others.
    #[inline(always)]
    fn on_last_slice<V: Lanes>(&self, group: usize) -> V {
        let map = self.lattice.map();
        let geometry = self.lattice.geometry();
        let last = geometry.size()[3] - 1 - geometry.origin()[3];
        let mut lanes = [0.0; MAX_LANES];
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

/// The row of a product that starts with element `i`. It fetches its third of a block that is needed
/// next and of one that is needed later, bit by bit: a burst would stall the arithmetic behind it.
#[inline(always)]
fn row<V: Lanes>(a: &Matrix<V>, b: &Matrix<V>, i: usize, fetch: [usize; 2]) -> [Pair<V>; 3] {
    let mut row = [[V::splat(0.0); 2]; 3];
    let bytes = size_of::<Pair<V>>();
    unroll!(k in [0, 1, 2] {
        reload();
        prefetch_bytes(fetch[0] + (i + k) * bytes, bytes);
        prefetch_bytes_for_later(fetch[1] + (i + k) * bytes, bytes);
        unroll!(j in [0, 1, 2] {
            let (a, b) = (a[i + k], b[3 * k + j]);
            row[j] = if k == 0 { multiply(a, b) } else { multiply_add(a, b, row[j]) };
        });
    });
    row
}

/// The largest of the squared moduli of det U − 1 and the elements of UU† − 1, and their sum. It
/// fetches the block at `later`.
#[inline(always)]
fn squared_errors<V: Lanes>(u: &Matrix<V>, later: usize) -> [V; 2] {
    let third = third_row(&[u[0], u[1], u[2], u[3], u[4], u[5]]);
    let mut determinant = multiply(conjugate(third[0]), u[6]);
    for k in 1..3 {
        determinant = multiply_add(conjugate(third[k]), u[6 + k], determinant);
    }
    let mut errors = [squared_distance(determinant, 1.0); 2];
    unroll!(n in [0, 1, 2, 3, 4, 5] {
        prefetch_bytes_for_later(later + n * size_of::<[V; 3]>(), size_of::<[V; 3]>());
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
                    let trace = gauge.link_trace();
                    let error = gauge.unitarity_error();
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
