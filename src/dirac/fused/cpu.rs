//! A fused pass on SIMD lanes. Each register of sites is loaded into the first-level cache once,
//! goes through every step there, and is stored.

use std::ops::Range;

use super::{Launch, MAX_SLOTS, Step};
use crate::dirac::Precision;
use crate::dirac::precision::Block;
use crate::math::exact::{Bins, ExactSum};
use crate::math::simd::{Element, Lanes, Simd, Vectorised, prefetch_bytes};
use crate::runtime::{Access, Totals};

/// How many registers of sites the prefetches run ahead.
const AHEAD: usize = 2;

/// # Safety
/// The launch's fields are open spinors of its lattice.
pub unsafe fn run(launch: &Launch) -> Totals {
    let device = launch.lattice.device();
    let double = launch.program.arithmetic() == Precision::Double;
    let groups =
        launch.lattice.half_volume().div_ceil(device.level().bytes() / if double { 8 } else { 4 });
    Totals::merged(device.workers().split(groups, 128 / launch.columns, &|groups| match double {
        true => device.level().run(Part::<true> { launch, groups }),
        false => device.level().run(Part::<false> { launch, groups }),
    }))
}

/// One thread's share of the registers of sites.
struct Part<'a, const DOUBLE: bool> {
    launch: &'a Launch<'a>,
    groups: Range<usize>,
}

impl<const DOUBLE: bool> Vectorised for Part<'_, DOUBLE> {
    type Output = Totals;

    #[inline(always)]
    fn run<S: Simd>(self) -> Totals {
        if DOUBLE { self.sweep::<S, S::F64>() } else { self.sweep::<S, S::F32>() }
    }
}

impl<const DOUBLE: bool> Part<'_, DOUBLE> {
    #[inline(always)]
    fn sweep<S: Simd, V: Lanes>(self) -> Totals {
        let Launch { lattice, program, columns, fields, factors } = self.launch;
        let sites = lattice.half_volume();
        let mut totals = Totals::new(columns * program.sums, false);
        let mut scratch = [[V::splat(0.0); 24]; MAX_SLOTS];
        let scratch = scratch.as_mut_ptr();
        let mut bins = vec![Bins::<S::F64>::new(); columns * program.sums];
        let mut runs = runs(self.groups, *columns).peekable();
        while let Some((column, groups)) = runs.next() {
            let (sums, bins) =
                (&mut totals.sums[column * program.sums..], &mut bins[column * program.sums..]);
            for group in groups.clone() {
                let site = group * V::WIDTH;
                let (later_column, later) = match runs.peek() {
                    Some((next, following)) if group + AHEAD >= groups.end => {
                        (*next, following.start + group + AHEAD - groups.end)
                    }
                    _ => (column, group + AHEAD),
                };
                for (&(precision, _), fields) in program.slots.iter().zip(fields) {
                    let bytes = V::WIDTH * precision.site_bytes(24);
                    prefetch_bytes(fields[later_column] + later * bytes, bytes);
                }
                // Where each operand is now, and where a step that changes it puts it. A field in
                // the precision of the arithmetic needs no copy.
                let (mut from, mut to) = ([scratch; MAX_SLOTS], [scratch; MAX_SLOTS]);
                // SAFETY: the caller of `run` vouches for the fields, which hold whole registers;
                // `scratch` has every slot; steps work through pointers, so they may overlap.
                unsafe {
                    for (slot, &(precision, access)) in program.slots.iter().enumerate() {
                        let field = fields[slot][column];
                        (from[slot], to[slot]) = (scratch.add(slot), scratch.add(slot));
                        if precision.bytes() == size_of::<V::Scalar>() {
                            from[slot] = (field as *mut [V; 24]).add(group);
                            to[slot] = if access == Access::Read { to[slot] } else { from[slot] };
                        } else if access != Access::Overwrite && precision == Precision::Single {
                            narrow::<S, f32>(field, site).load(&mut *to[slot]);
                        } else if access != Access::Overwrite {
                            narrow::<S, i16>(field, site).load(&mut *to[slot]);
                        }
                    }
                    for step in &program.steps {
                        match *step {
                            Step::Axpy { z, factor, x, y } => {
                                let a = factors[factor][column];
                                axpy(
                                    to[z].cast(),
                                    [V::splat(a.re), V::splat(a.im)],
                                    from[x].cast(),
                                    from[y].cast(),
                                );
                                from[z] = to[z];
                            }
                            Step::Scale { z, factor, x } => {
                                let a = V::splat(factors[factor][column].re);
                                for i in 0..24 {
                                    (*to[z])[i] = a * (*from[x])[i];
                                }
                                from[z] = to[z];
                            }
                            Step::Dot { sum, part, x, y } => {
                                let terms = dot(&*from[x], &*from[y], part);
                                add_sites(terms, sites - site, &mut bins[sum], &mut sums[sum]);
                            }
                        }
                    }
                    for (slot, &(precision, access)) in program.slots.iter().enumerate() {
                        if access == Access::Read || precision.bytes() == size_of::<V::Scalar>() {
                        } else if precision == Precision::Single {
                            narrow::<S, f32>(fields[slot][column], site).store(&*from[slot], false);
                        } else {
                            narrow::<S, i16>(fields[slot][column], site).store(&*from[slot], false);
                        }
                    }
                }
            }
        }
        for (bins, sum) in bins.into_iter().zip(&mut totals.sums) {
            bins.drain(sum);
        }
        totals
    }
}

/// Each column with each short run of `groups`, so that a field which all share stays in the cache.
fn runs(groups: Range<usize>, columns: usize) -> impl Iterator<Item = (usize, Range<usize>)> {
    const RUN: usize = 32;
    let end = groups.end;
    let each_column = move |first| (0..columns).map(move |c| (c, first..end.min(first + RUN)));
    groups.step_by(RUN).flat_map(each_column)
}

/// The sites from `site` on of a field in single or half precision.
#[inline(always)]
fn narrow<S: Simd, T: Element>(field: usize, site: usize) -> Block<T, 24> {
    Block::new(field, S::F32::WIDTH, site / S::F32::WIDTH, site % S::F32::WIDTH)
}

/// # Safety
/// Each points to twelve complex registers; `z` may equal `x` or `y`.
#[inline(always)]
unsafe fn axpy<V: Lanes>(z: *mut [V; 2], [re, im]: [V; 2], x: *const [V; 2], y: *const [V; 2]) {
    for i in 0..12 {
        // SAFETY: the caller vouches for the pointers.
        unsafe {
            let (x, y) = (*x.add(i), *y.add(i));
            *z.add(i) = [
                (-im).mul_add(x[1], re.mul_add(x[0], y[0])),
                im.mul_add(x[0], re.mul_add(x[1], y[1])),
            ];
        }
    }
}

/// The real (0) or imaginary (1) part of each site's x† y.
#[inline(always)]
fn dot<V: Lanes>(x: &[V; 24], y: &[V; 24], part: usize) -> V {
    let (mut first, mut second, part) = (V::splat(0.0), V::splat(0.0), part & 1);
    for i in 0..12 {
        first = x[2 * i].mul_add(y[2 * i + part], first);
        second = x[2 * i + 1].mul_add(y[2 * i + 1 - part], second);
    }
    if part == 0 { first + second } else { first - second }
}

/// Adds the lanes that belong to the first `sites`; the others are padding.
#[inline(always)]
fn add_sites<V: Lanes, D: Lanes<Scalar = f64>>(
    terms: V,
    sites: usize,
    bins: &mut Bins<D>,
    sum: &mut ExactSum,
) {
    let mut terms = terms.to_array();
    if sites < V::WIDTH {
        terms[sites..].fill(0.0);
    }
    for half in 0..V::WIDTH / D::WIDTH {
        // SAFETY: the lanes lie within `terms`.
        bins.add(unsafe { D::load(terms.as_ptr().add(half * D::WIDTH)) }, sum);
    }
}
