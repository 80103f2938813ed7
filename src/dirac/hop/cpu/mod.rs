//! The hopping term on SIMD lanes: a register holds one number of several sites.
//!
//! A group's links are decoded once and serve every column.

mod algebra;
mod neighbour;
mod stencil;

use std::marker::PhantomData;
use std::ops::Range;

use algebra::{Pair, multiply, multiply_add, multiply_clover, rows_from_eight, third_row, unroll};
use neighbour::{Column, half_spinor};
pub use stencil::Stencil;
use stencil::{Neighbours, Source};

use super::{Launch, Placement, Region};
use crate::dirac::precision::Block;
use crate::dirac::projector::partners;
use crate::dirac::{Compression, Precision};
use crate::lattice::FIXED_ONE;
use crate::math::simd::{Element, Lanes, Simd, Vectorised, prefetch, store_fence};

/// Results larger than this would not stay in the cache, so they are not read into it either.
const STREAMING_BYTES: usize = 8 << 20;

/// With smaller results everything is in the cache already, and prefetching only costs time.
const PREFETCH_BYTES: usize = 1 << 20;

/// # Safety
/// The launch's fields and halos are open, and fit the stencil.
pub unsafe fn compute(stencil: &Stencil, launch: &Launch, region: Region) {
    let regions: &[&[u32]] = match region {
        _ if launch.input.is_empty() => &[&stencil.interior, &stencil.boundary],
        Region::Interior => &[&stencil.interior],
        Region::Boundary => &[&stencil.boundary],
    };
    let device = launch.lattice.device();
    for groups in regions.iter().filter(|groups| !groups.is_empty()) {
        device.workers().split(groups.len(), 32 / launch.out.len(), &|part| {
            dispatch(launch, Sweep { stencil, launch, groups: &groups[part] });
        });
    }
}

/// # Safety
/// As for [`compute`].
pub unsafe fn pack(stencil: &Stencil, launch: &Launch) {
    let count = stencil.faces.iter().map(Vec::len).sum();
    launch.lattice.device().workers().split(count, 256 / launch.out.len(), &|part| {
        dispatch(launch, Pack { stencil, launch, part });
    });
}

/// Work on registers `V` and stored numbers `T`.
trait Typed {
    /// Must be `#[inline(always)]`.
    fn run<V: Lanes, T: Element>(self);
}

/// Gives each precision a function of its own, which keeps them small enough to compile quickly.
fn dispatch(launch: &Launch, work: impl Typed) {
    struct Storing<W, T>(W, PhantomData<T>);

    macro_rules! storing {
        ($($stored:ty => $register:ident),*) => {$(
            impl<W: Typed> Vectorised for Storing<W, $stored> {
                type Output = ();
                #[inline(always)]
                fn run<S: Simd>(self) {
                    self.0.run::<S::$register, $stored>();
                }
            }
        )*};
    }
    storing!(f64 => F64, f32 => F32, i16 => F32);

    let level = launch.lattice.device().level();
    match launch.options.precision {
        Precision::Double => level.run(Storing(work, PhantomData::<f64>)),
        Precision::Single => level.run(Storing(work, PhantomData::<f32>)),
        Precision::Half => level.run(Storing(work, PhantomData::<i16>)),
    }
}

/// Expands to `$body` for each projector, with `$q` as a constant.
macro_rules! each_projector {
    ($q:ident => $body:block) => {
        each_projector!($q, $body, 0 1 2 3 4 5 6 7)
    };
    ($q:ident, $body:block, $($value:literal)*) => {$({
        const $q: usize = $value;
        $body
    })*};
}

/// One thread's share of the groups of all faces, counted face after face.
struct Pack<'a> {
    stencil: &'a Stencil,
    launch: &'a Launch<'a>,
    part: Range<usize>,
}

impl Typed for Pack<'_> {
    #[inline(always)]
    fn run<V: Lanes, T: Element>(self) {
        let Self { stencil, launch, mut part } = self;
        each_projector!(Q => {
            let d = Q ^ usize::from(launch.dagger);
            let (face, room) = (&stencil.faces[d], launch.face_room(d / 2) / V::WIDTH);
            for (column, &field) in launch.input.iter().enumerate() {
                for group in part.start..part.end.min(face.len()) {
                    // SAFETY: the caller of `pack` vouches for the input and the faces.
                    unsafe {
                        let half = half_spinor::<V, T, Q>(stencil, face[group], Column { field, halo: 0 });
                        (launch.sent[d] as *mut [V; 12]).add(column * room + group).write(half);
                    }
                }
            }
            part = part.start.saturating_sub(face.len())..part.end.saturating_sub(face.len());
        });
        debug_assert!(part.is_empty());
    }
}

/// One thread's share of the groups.
struct Sweep<'a> {
    stencil: &'a Stencil,
    launch: &'a Launch<'a>,
    groups: &'a [u32],
}

/// One hop of the present group.
#[derive(Clone, Copy)]
struct Link<V> {
    /// The first two rows and the third, in the field or in `decoded`; null for the unit matrix.
    rows: [*const Pair<V>; 2],
    decoded: [Pair<V>; 9],
    factor: V,
    /// The factor within the box and at its edge, the twist, and the halo's bytes for each column.
    factors: [V; 2],
    twist: Option<Pair<V>>,
    halo_stride: usize,
}

impl Typed for Sweep<'_> {
    #[inline(always)]
    fn run<V: Lanes, T: Element>(self) {
        let Self { stencil, launch, groups } = self;
        let (zero, hops) = (V::splat(0.0), !launch.input.is_empty());
        let stream =
            launch.out.len() * stencil.groups.len() * size_of::<[V; 24]>() > STREAMING_BYTES;
        let from_memory =
            launch.out.len() * stencil.groups.len() * size_of::<[V; 24]>() > PREFETCH_BYTES;
        let mut links = Link::all(launch);
        let mut decoded_clover = [zero; 72];
        for (position, &group) in groups.iter().enumerate() {
            let (neighbours, group) = (&stencil.groups[group as usize], group as usize);
            let next = groups.get(position + 1).map_or(group, |&next| next as usize);
            // SAFETY: the caller of `compute` vouches for every field, and groups lie within them.
            unsafe {
                if hops {
                    for (d, link) in links.iter_mut().enumerate() {
                        link.load::<T>(stencil, launch, neighbours, group, d);
                    }
                }
                let mut clover: *const [V; 72] = std::ptr::null();
                if let Some((field, _)) = launch.clover {
                    let block = Block::<T, 72>::new(field, V::WIDTH, group, 0);
                    clover = block.number(0).cast();
                    if Block::<T, 72>::SCALED {
                        block.load(&mut decoded_clover);
                        clover = &decoded_clover;
                    }
                }
                for (column, &out) in launch.out.iter().enumerate() {
                    let mut sum = [zero; 24];
                    if hops {
                        each_projector!(Q => {
                            let d = Q ^ usize::from(launch.dagger);
                            if from_memory {
                                prefetch_ahead::<V, T>(stencil, launch, next, column, Q);
                            }
                            let halo = launch.halo[d] + column * links[d].halo_stride;
                            let column = Column { field: launch.input[column], halo };
                            let half = half_spinor::<V, T, Q>(stencil, neighbours.sources[d], column);
                            links[d].accumulate::<Q>(&mut sum, &half);
                        });
                    }
                    finish::<V, T>(&mut sum, launch, clover, group, column);
                    Block::<T, 24>::new(out, V::WIDTH, group, 0).store(&sum, stream);
                }
            }
        }
        store_fence();
    }
}

/// Asks for an eighth of what the `next` group will read from memory for the first time.
#[inline(always)]
fn prefetch_ahead<V: Lanes, T: Element>(
    stencil: &Stencil,
    launch: &Launch,
    next: usize,
    column: usize,
    eighth: usize,
) {
    let link_bytes = launch.options.compression as usize * V::WIDTH * size_of::<T>();
    if column == 0 {
        let start = launch.links + (8 * next + eighth) * link_bytes;
        for line in (0..link_bytes).step_by(64) {
            prefetch((start + line) as *const u8);
        }
    }
    if eighth >= 4
        && let Source::Group(group) | Source::Permuted(group, _) =
            stencil.groups[next].sources[eighth]
    {
        let block = Block::<T, 24>::new(launch.input[column], V::WIDTH, group as usize, 0);
        for line in (0..24 * V::WIDTH * size_of::<T>()).step_by(64) {
            prefetch(block.number(0).cast::<u8>().wrapping_add(line));
        }
    }
}

impl<V: Lanes> Link<V> {
    #[inline(always)]
    fn all(launch: &Launch) -> [Self; 8] {
        let (zero, rows) = (V::splat(0.0), [std::ptr::null(); 2]);
        let decoded = [[zero; 2]; 9];
        let mut links =
            [Self { rows, decoded, factor: zero, factors: [zero; 2], twist: None, halo_stride: 0 };
                8];
        for (d, link) in links.iter_mut().enumerate() {
            let [bulk, edge] = launch.factors(d);
            link.factors = [V::splat(bulk), V::splat(edge)];
            link.halo_stride = launch.face_bytes(d / 2) / launch.out.len();
            if let Some(phase) = launch.twist(d / 2) {
                link.twist = Some([
                    V::splat(phase.re),
                    V::splat(if d % 2 == 0 { phase.im } else { -phase.im }),
                ]);
            }
        }
        links
    }

    /// # Safety
    /// The launch's links are valid for `group`, and hold numbers of type `T`.
    #[inline(always)]
    unsafe fn load<T: Element>(
        &mut self,
        stencil: &Stencil,
        launch: &Launch,
        neighbours: &Neighbours,
        group: usize,
        d: usize,
    ) {
        let (edge, compression) = (usize::from(neighbours.edges[d]), launch.options.compression);
        // SAFETY: no register is wider than an entry of `edges`.
        let leaves = unsafe { V::load(stencil.edges[edge].as_ptr()) };
        self.factor = leaves.if_less(V::splat(0.5), self.factors[0], self.factors[1]);
        if launch.options.temporal_gauge && d >= 6 && edge == 0 {
            self.rows[0] = std::ptr::null();
            return;
        }
        let reals = compression as usize;
        // SAFETY: the caller vouches for the links, whose registers are aligned.
        unsafe {
            let stored = (launch.links as *const T).add((8 * group + d) * reals * V::WIDTH);
            if size_of::<T>() > 2 && compression != Compression::Eight && self.twist.is_none() {
                self.rows = [stored.cast(), stored.add(12 * V::WIDTH).cast()];
                if compression == Compression::TwoRows {
                    self.decoded[6..].copy_from_slice(&third_row(&*stored.cast()));
                    self.rows[1] = &raw const self.decoded[6];
                }
                return;
            }
            for (i, real) in self.decoded.as_flattened_mut()[..reals].iter_mut().enumerate() {
                let number = V::load(stored.add(i * V::WIDTH));
                *real =
                    if size_of::<T>() == 2 { number * V::splat(1.0 / FIXED_ONE) } else { number };
            }
        }
        if compression == Compression::Eight {
            let rows = rows_from_eight(self.decoded.as_flattened());
            self.decoded[..6].copy_from_slice(&rows);
        }
        if compression != Compression::None
            && let Some((rows, third)) = self.decoded.split_first_chunk_mut()
        {
            third.copy_from_slice(&third_row(rows));
        }
        if let Some(twist) = self.twist {
            for entry in &mut self.decoded {
                *entry = multiply(twist, *entry);
            }
        }
        self.rows = [&raw const self.decoded[0], &raw const self.decoded[6]];
    }

    /// Adds the hop of a half spinor of projector `Q` to `sum`.
    ///
    /// # Safety
    /// `load` has run, and the link has not moved since.
    #[inline(always)]
    unsafe fn accumulate<const Q: usize>(&self, sum: &mut [V; 24], half: &[V; 12]) {
        let half: &[Pair<V>] = half.as_chunks().0;
        if Q >= 6 && self.rows[0].is_null() {
            unroll!(i in [0, 1, 2, 3, 4, 5] { self.add::<Q>(sum, i, half[i]) });
            return;
        }
        unroll!(i in [0, 1, 2] {
            // SAFETY: `load` left the rows valid.
            let row = unsafe { &*(if i < 2 { self.rows[0].add(3 * i) } else { self.rows[1] }).cast::<[Pair<V>; 3]>() };
            unroll!(s in [0, 1] {
                let z = multiply_add(row[1], half[3 * s + 1], multiply(row[0], half[3 * s]));
                self.add::<Q>(sum, 3 * s + i, multiply_add(row[2], half[3 * s + 2], z));
            });
        });
    }

    /// Adds complex number `i` of the upper spins, and its image in the lower ones.
    #[inline(always)]
    fn add<const Q: usize>(&self, sum: &mut [V; 24], i: usize, z: Pair<V>) {
        unroll!(part in [0, 1] {
            let (partner, negated) = const { partners(Q) }[2 * i + part];
            sum[2 * i + part] = self.factor.mul_add(z[part], sum[2 * i + part]);
            sum[partner] = self.factor.mul_add(if negated { -z[part] } else { z[part] }, sum[partner]);
        });
    }
}

/// Brings in the clover term and the added column.
///
/// # Safety
/// `clover` is valid if the launch has one, and so is the added column for `group`.
#[inline(always)]
unsafe fn finish<V: Lanes, T: Element>(
    sum: &mut [V; 24],
    launch: &Launch,
    clover: *const [V; 72],
    group: usize,
    column: usize,
) {
    let Some((_, placement)) =
        launch.clover.or(launch.added.get(column).map(|_| (0, Placement::Sum)))
    else {
        return;
    };
    let (adds, factor) = (!launch.added.is_empty(), V::splat(launch.added_factor));
    let mut added = [factor; 24];
    // SAFETY: the caller vouches for both.
    unsafe {
        if adds {
            Block::<T, 24>::new(launch.added[column], V::WIDTH, group, 0).load(&mut added);
        }
        if adds && placement == Placement::Sum {
            add_scaled(sum, factor, &added);
        }
        if !clover.is_null() {
            multiply_clover(
                if placement == Placement::Added { &mut added } else { &mut *sum },
                &*clover,
            );
        }
    }
    if adds && placement != Placement::Sum {
        add_scaled(sum, factor, &added);
    }
}

#[inline(always)]
fn add_scaled<V: Lanes>(sum: &mut [V; 24], factor: V, added: &[V; 24]) {
    for i in 0..24 {
        sum[i] = factor.mul_add(added[i], sum[i]);
    }
}
