//! A fused pass on SIMD lanes. Each register of sites is loaded into the first-level cache once,
//! goes through every step there, and is stored.

use std::ops::Range;
use std::slice::{from_raw_parts, from_raw_parts_mut};

use super::{Launch, MAX_SLOTS, Step};
use crate::math::exact::{Bins, ExactSum};
use crate::math::simd::{Element, Lanes, Simd, Vectorised, prefetch_bytes};
use crate::runtime::vector::precision::{ANY_SIZE, Block, Precision};
use crate::runtime::{Access, Totals};

/// How many registers of sites the prefetches run ahead.
const AHEAD: usize = 2;

/// The reals on a site for which the loops are unrolled: those of a spinor. All other sizes share
/// one copy of the code, which keeps the build short.
const UNROLLED: usize = 24;

/// # Safety
/// As for [`Launch::run`].
pub unsafe fn run(launch: &Launch) -> Totals {
    let device = launch.stream.device();
    let arithmetic = launch.program.arithmetic();
    let groups = launch.sites.div_ceil(device.level().bytes() / arithmetic.bytes());
    let grain = 128 * UNROLLED / (launch.program.reals * launch.columns);
    let work = |groups| match (arithmetic, launch.program.reals) {
        (Precision::Double, UNROLLED) => {
            device.level().run(Part::<true, UNROLLED> { launch, groups })
        }
        (Precision::Double, _) => device.level().run(Part::<true, ANY_SIZE> { launch, groups }),
        (_, UNROLLED) => device.level().run(Part::<false, UNROLLED> { launch, groups }),
        (_, _) => device.level().run(Part::<false, ANY_SIZE> { launch, groups }),
    };
    Totals::merged(device.workers().split(groups, grain, &work))
}

/// One thread's share of the registers of sites.
struct Part<'a, const DOUBLE: bool, const REALS: usize> {
    launch: &'a Launch<'a>,
    groups: Range<usize>,
}

/// The registers of each operand, for one group of sites of one column.
struct Places<V> {
    /// Where the operand is now.
    from: [*mut V; MAX_SLOTS],
    /// Where a step that changes it puts it.
    to: [*mut V; MAX_SLOTS],
}

impl<const DOUBLE: bool, const REALS: usize> Vectorised for Part<'_, DOUBLE, REALS> {
    type Output = Totals;

    #[inline(always)]
    fn run<S: Simd>(self) -> Totals {
        if const { DOUBLE } { self.sweep::<S, S::F64>() } else { self.sweep::<S, S::F32>() }
    }
}

impl<const DOUBLE: bool, const REALS: usize> Part<'_, DOUBLE, REALS> {
    #[inline(always)]
    fn reals(&self) -> usize {
        if REALS == ANY_SIZE { self.launch.program.reals } else { REALS }
    }

    #[inline(always)]
    fn sweep<S: Simd, V: Lanes>(self) -> Totals {
        let Launch { program, columns, fields, .. } = self.launch;
        let mut totals = Totals::new(columns * program.sums, false);
        let mut bins = vec![Bins::<S::F64>::new(); columns * program.sums];
        let mut on_stack = [[V::splat(0.0); REALS]; MAX_SLOTS];
        let mut on_heap = Vec::new();
        let mut scratch = on_stack.as_mut_ptr().cast::<V>();
        if const { REALS == ANY_SIZE } {
            on_heap = vec![V::splat(0.0); MAX_SLOTS * self.reals()];
            scratch = on_heap.as_mut_ptr();
        }

        let mut turns = turns(self.groups.clone(), *columns).peekable();
        while let Some((column, groups)) = turns.next() {
            let sums = &mut totals.sums[column * program.sums..];
            let bins = &mut bins[column * program.sums..];
            for group in groups.clone() {
                // SAFETY: the caller of `run` vouches for the fields, and `scratch` has every slot.
                unsafe {
                    let mut places = self.load::<S, V>(column, group, scratch);
                    self.steps(column, group, &mut places, bins, sums);
                    self.store::<S, V>(column, group, &places);
                }
                // Before the steps, these requests would hold up their loads.
                let (later_column, later) = match turns.peek() {
                    Some((next, following)) if group + AHEAD >= groups.end => {
                        (*next, following.start + group + AHEAD - groups.end)
                    }
                    _ => (column, group + AHEAD),
                };
                for (&(precision, _), fields) in program.slots.iter().zip(fields) {
                    let bytes = V::WIDTH * precision.site_bytes(self.reals());
                    prefetch_bytes(fields[later_column] + later * bytes, bytes);
                }
            }
        }
        drop(on_heap);
        for (bins, sum) in bins.into_iter().zip(&mut totals.sums) {
            bins.drain(sum);
        }
        totals
    }

    /// Widens the operands into `scratch`. One in the precision of the arithmetic needs no copy.
    ///
    /// # Safety
    /// The fields have this group, and `scratch` has the registers of a site for every slot.
    #[inline(always)]
    unsafe fn load<S: Simd, V: Lanes>(
        &self,
        column: usize,
        group: usize,
        scratch: *mut V,
    ) -> Places<V> {
        let reals = self.reals();
        let mut places = Places { from: [scratch; MAX_SLOTS], to: [scratch; MAX_SLOTS] };
        for (slot, &(precision, access)) in self.launch.program.slots.iter().enumerate() {
            let field = self.launch.fields[slot][column];
            // SAFETY: the caller vouches for the fields and the scratch.
            unsafe {
                let copy = scratch.add(slot * reals);
                places.from[slot] = copy;
                places.to[slot] = copy;
                if precision.bytes() == size_of::<V::Scalar>() {
                    places.from[slot] = (field as *mut V).add(group * reals);
                    if access != Access::Read {
                        places.to[slot] = places.from[slot];
                    }
                } else if access != Access::Overwrite {
                    let copy = from_raw_parts_mut(copy, reals);
                    match precision {
                        Precision::Half => self.narrow::<S, V, i16>(field, group).load(copy),
                        _ => self.narrow::<S, V, f32>(field, group).load(copy),
                    }
                }
            }
        }
        places
    }

    /// # Safety
    /// The places are those of [`Part::load`]. Steps work through pointers, so they may overlap.
    #[inline(always)]
    unsafe fn steps<V: Lanes, D: Lanes<Scalar = f64>>(
        &self,
        column: usize,
        group: usize,
        Places { from, to }: &mut Places<V>,
        bins: &mut [Bins<D>],
        sums: &mut [ExactSum],
    ) {
        let launch @ Launch { program, sites, .. } = self.launch;
        let reals = self.reals();
        for step in &program.steps {
            // SAFETY: the caller vouches for the places.
            unsafe {
                match *step {
                    Step::Axpy { z, re, im, x, y } => {
                        let a = [
                            V::splat(launch.factor(re, column)),
                            V::splat(launch.factor(im, column)),
                        ];
                        axpy(reals, to[z], a, from[x], from[y]);
                        from[z] = to[z];
                    }
                    Step::RealAxpy { z, factor, x, y } => {
                        let a = V::splat(launch.factor(factor, column));
                        for i in 0..reals {
                            *to[z].add(i) = a.mul_add(*from[x].add(i), *from[y].add(i));
                        }
                        from[z] = to[z];
                    }
                    Step::Scale { z, factor, x } => {
                        scale(reals, to[z], V::splat(launch.factor(factor, column)), from[x]);
                        from[z] = to[z];
                    }
                    Step::Dot { sum, is_complex, x, y } => {
                        let sites = sites - group * V::WIDTH;
                        let [re, im] = dot(reals, from[x], from[y]);
                        add_sites(re, sites, &mut bins[sum], &mut sums[sum]);
                        if is_complex {
                            add_sites(im, sites, &mut bins[sum + 1], &mut sums[sum + 1]);
                        }
                    }
                }
            }
        }
    }

    /// Narrows the written operands that [`Part::load`] has widened.
    ///
    /// # Safety
    /// The places are those of that call.
    #[inline(always)]
    unsafe fn store<S: Simd, V: Lanes>(&self, column: usize, group: usize, places: &Places<V>) {
        for (slot, &(precision, access)) in self.launch.program.slots.iter().enumerate() {
            if access == Access::Read || precision.bytes() == size_of::<V::Scalar>() {
                continue;
            }
            let field = self.launch.fields[slot][column];
            // SAFETY: the caller vouches for the fields and the places.
            unsafe {
                let copy = from_raw_parts(places.from[slot], self.reals());
                match precision {
                    Precision::Half => self.narrow::<S, V, i16>(field, group).store(copy, false),
                    _ => self.narrow::<S, V, f32>(field, group).store(copy, false),
                }
            }
        }
    }

    /// A group of sites of a field in single or half precision.
    #[inline(always)]
    fn narrow<S: Simd, V: Lanes, T: Element>(&self, field: usize, group: usize) -> Block<T, REALS> {
        let lanes = S::F32::WIDTH;
        let site = group * V::WIDTH;
        Block::of_size(self.reals(), field, lanes, site / lanes, site % lanes)
    }
}

/// Each column with each short range of `groups`, so that a field which all share stays in the cache.
fn turns(groups: Range<usize>, columns: usize) -> impl Iterator<Item = (usize, Range<usize>)> {
    const TURN: usize = 32;
    let end = groups.end;
    let each_column = move |first| (0..columns).map(move |c| (c, first..end.min(first + TURN)));
    groups.step_by(TURN).flat_map(each_column)
}

/// z = a x + y.
///
/// # Safety
/// Each points to `reals` registers; `z` may equal `x` or `y`.
#[inline(always)]
unsafe fn axpy<V: Lanes>(reals: usize, z: *mut V, [re, im]: [V; 2], x: *const V, y: *const V) {
    // SAFETY: the caller vouches for the pointers.
    unsafe {
        for i in 0..reals / 2 {
            let x = *x.cast::<[V; 2]>().add(i);
            let y = *y.cast::<[V; 2]>().add(i);
            *z.cast::<[V; 2]>().add(i) = [
                (-im).mul_add(x[1], re.mul_add(x[0], y[0])),
                im.mul_add(x[0], re.mul_add(x[1], y[1])),
            ];
        }
        if reals % 2 == 1 {
            let last = reals - 1;
            *z.add(last) = re.mul_add(*x.add(last), *y.add(last));
        }
    }
}

/// z = a x.
///
/// # Safety
/// As for [`axpy`].
#[inline(always)]
unsafe fn scale<V: Lanes>(reals: usize, z: *mut V, a: V, x: *const V) {
    for i in 0..reals {
        // SAFETY: the caller vouches for the pointers.
        unsafe { *z.add(i) = a * *x.add(i) };
    }
}

/// The real and the imaginary part of each site's x† y, each as two chains that meet at the end.
///
/// # Safety
/// Each points to `reals` registers.
#[inline(always)]
unsafe fn dot<V: Lanes>(reals: usize, x: *const V, y: *const V) -> [V; 2] {
    let [mut re, mut im] = [[V::splat(0.0); 2]; 2];
    // SAFETY: the caller vouches for the pointers.
    unsafe {
        for i in 0..reals / 2 {
            let [x, y] = [*x.cast::<[V; 2]>().add(i), *y.cast::<[V; 2]>().add(i)];
            re = [x[0].mul_add(y[0], re[0]), x[1].mul_add(y[1], re[1])];
            im = [x[0].mul_add(y[1], im[0]), x[1].mul_add(y[0], im[1])];
        }
        if reals % 2 == 1 {
            return [(*x.add(reals - 1)).mul_add(*y.add(reals - 1), re[0]) + re[1], V::splat(0.0)];
        }
    }
    [re[0] + re[1], im[0] - im[1]]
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
        let terms = unsafe { D::load(terms.as_ptr().add(half * D::WIDTH)) };
        if V::WIDTH > D::WIDTH { bins.add_floats(terms, sum) } else { bins.add(terms, sum) }
    }
}
