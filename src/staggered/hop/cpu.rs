//! The hopping term on SIMD lanes: a register holds one number of several sites.
//!
//! A group's links are decoded once and serve every column.

use std::mem::MaybeUninit;

use super::Launch;
use super::stencil::{Face, Stencil};
use crate::lattice::stencil::{IN_HALO, Region, Source, Sources, Typed, dispatch};
use crate::math::simd::complex::{Pair, multiply, multiply_add, third_row};
use crate::math::simd::{Element, Lanes, prefetch_bytes, unroll};
use crate::runtime::Pieces;
use crate::runtime::precision::{Block, FIXED_ONE};
use crate::staggered::COLOUR_REALS;
use crate::staggered::links::Long;

type Vector<V> = [Pair<V>; 3];
type Link<V> = [Pair<V>; 9];
type Sites<T> = Block<T, COLOUR_REALS>;

/// # Safety
/// The launch's fields and halos are open, and fit the stencil.
pub unsafe fn compute(stencil: &Stencil, launch: &Launch, region: Region) {
    let regions: &[_] = match region {
        Region::Interior => &[&stencil.interior],
        Region::Boundary => &[&stencil.boundary],
        Region::Whole => &[&stencil.interior, &stencil.boundary],
    };
    let (lattice, precision) = (launch.hopping.lattice(), launch.hopping.precision());
    for groups in regions.iter().filter(|groups| !groups.is_empty()) {
        lattice.device().workers().balance(groups.len(), 32 / launch.out.len(), &|pieces| {
            dispatch(lattice, precision, Sweep { stencil, launch, groups, pieces });
        });
    }
}

/// # Safety
/// As for [`compute`].
pub unsafe fn pack(stencil: &Stencil, launch: &Launch) {
    let (lattice, precision) = (launch.hopping.lattice(), launch.hopping.precision());
    lattice.device().workers().split(stencil.faces.len(), 1024 / launch.out.len(), &|part| {
        let (sources, faces) = (&stencil.sources, &stencil.faces[part]);
        dispatch(lattice, precision, Pack { sources, launch, faces });
    });
}

/// One thread's share of the faces.
struct Pack<'a> {
    sources: &'a Sources,
    launch: &'a Launch<'a>,
    faces: &'a [Face],
}

impl Typed for Pack<'_> {
    #[inline(always)]
    fn run<V: Lanes, T: Element>(self) {
        let Self { sources, launch, faces } = self;
        for &Face { side, group, sites } in faces {
            for column in 0..launch.input.len() {
                // SAFETY: the caller of `pack` vouches for the input and the messages.
                unsafe {
                    let to = (launch.faces.sent[side] as *mut Vector<V>)
                        .add(group * launch.input.len() + column);
                    to.write(neighbours::<V, T>(sources, launch, sites, side, column));
                }
            }
        }
    }
}

/// One thread's share of an application.
struct Sweep<'a> {
    stencil: &'a Stencil,
    launch: &'a Launch<'a>,
    groups: &'a [u32],
    pieces: Pieces<'a>,
}

impl Typed for Sweep<'_> {
    #[inline(always)]
    fn run<V: Lanes, T: Element>(self) {
        let Self { stencil, launch, groups, pieces } = self;
        let links = &launch.hopping.links;
        let (long, reals) = (links.long, links.long.site_reals());
        let hops = if long == Long::Absent { 8 } else { 16 };
        let [long_factor, hop_factor, added_factor] = [
            V::splat(links.long_factor),
            V::splat(launch.hop_factor),
            V::splat(launch.added_factor),
        ];
        let mut decoded = [[[V::splat(0.0); 2]; 9]; 16];
        for piece in pieces {
            for &group in &groups[piece] {
                let group = group as usize;
                let sources = &stencil.neighbours[group * hops..][..hops];
                // SAFETY: the caller of `compute` vouches for every field, and groups lie within them.
                unsafe {
                    let stored = (launch.links as *const T).add(group * reals * V::WIDTH);
                    let [long_links, fat_links] = decode::<V, T>(&mut decoded, stored, long);
                    for column in 0..launch.out.len() {
                        // The next group's links come in parts, beside the first column's hops.
                        let ahead =
                            (column == 0).then_some(stored.wrapping_add(reals * V::WIDTH) as usize);
                        let part = reals / hops * V::WIDTH * size_of::<T>();
                        let mut sum = [[V::splat(0.0); 2]; 3];
                        for (hop, &source) in sources.iter().enumerate() {
                            if let Some(next) = ahead {
                                prefetch_bytes(next + hop * part, part);
                            }
                            if hop == 8 {
                                unroll!(i in [0, 1, 2] { sum[i] = [sum[i][0] * long_factor, sum[i][1] * long_factor] });
                            }
                            let link =
                                &*if hop + 8 < hops { long_links } else { fat_links }.add(hop % 8);
                            let psi = neighbours::<V, T>(
                                &stencil.sources,
                                launch,
                                source,
                                hop % 8,
                                column,
                            );
                            unroll!(j in [0, 1, 2] {
                                unroll!(i in [0, 1, 2] { sum[i] = multiply_add(link[3 * i + j], psi[j], sum[i]) });
                            });
                        }
                        let mut result = [V::splat(0.0); COLOUR_REALS];
                        if let Some(&added) = launch.added.get(column) {
                            Sites::<T>::new(added, V::WIDTH, group, 0).load(&mut result);
                        }
                        unroll!(i in [0, 1, 2, 3, 4, 5] {
                            result[i] = hop_factor.mul_add(sum[i / 2][i % 2], added_factor * result[i]);
                        });
                        Sites::<T>::new(launch.out[column], V::WIDTH, group, 0)
                            .store(&result, false);
                    }
                }
            }
        }
    }
}

/// Where a group's long links and its fat ones are, as whole matrices. Those that do not serve as they are
/// `stored` go into `room`.
///
/// # Safety
/// `stored` is valid for the links of a group.
#[inline(always)]
unsafe fn decode<V: Lanes, T: Element>(
    room: &mut [Link<V>; 16],
    stored: *const T,
    long: Long,
) -> [*const Link<V>; 2] {
    let fat = stored.wrapping_add(8 * long as usize * V::WIDTH);
    let (is_fixed, mut places) = (size_of::<T>() == 2, [stored.cast(), fat.cast()]);
    // SAFETY: the caller vouches for the links.
    unsafe {
        if long == Long::TwoRows {
            for (side, link) in room[..8].iter_mut().enumerate() {
                let pairs = load_pairs::<V, T, 7>(stored.add(side * 14 * V::WIDTH));
                let rows = pairs.first_chunk().expect("six of the seven");
                let third = third_row(rows);
                unroll!(j in [0, 1, 2, 3, 4, 5] { link[j] = rows[j] });
                unroll!(j in [0, 1, 2] { link[6 + j] = multiply(pairs[6], third[j]) });
            }
        }
        if is_fixed {
            for side in 0..8 {
                room[8 + side] = load_pairs(fat.add(side * 18 * V::WIDTH));
                if long == Long::Whole {
                    room[side] = load_pairs(stored.add(side * 18 * V::WIDTH));
                }
            }
            places[1] = room[8..].as_ptr();
        }
    }
    if is_fixed || long == Long::TwoRows {
        places[0] = room.as_ptr();
    }
    places
}

/// # Safety
/// `stored` is valid for `N` complex numbers of a link.
#[inline(always)]
unsafe fn load_pairs<V: Lanes, T: Element, const N: usize>(stored: *const T) -> [Pair<V>; N] {
    let mut pairs = [[V::splat(0.0); 2]; N];
    for (i, real) in pairs.as_flattened_mut().iter_mut().enumerate() {
        // SAFETY: the caller vouches for the numbers.
        let number = unsafe { V::load(stored.add(i * V::WIDTH)) };
        *real = if size_of::<T>() == 2 { number * V::splat(1.0 / FIXED_ONE) } else { number };
    }
    pairs
}

/// The colour vectors of one `column` of the input on the sites of `source`, which may be in the halo of a `side`.
///
/// # Safety
/// The input and that halo are valid for those sites, and the input holds numbers of type `T`.
#[inline(always)]
unsafe fn neighbours<V: Lanes, T: Element>(
    sources: &Sources,
    launch: &Launch,
    source: Source,
    side: usize,
    column: usize,
) -> Vector<V> {
    let mut psi = [[V::splat(0.0); 2]; 3];
    // SAFETY: the caller vouches for the sites; a source points into the tables that made it.
    unsafe {
        let field = *launch.input.get_unchecked(column);
        match source {
            Source::Group(group) | Source::Permuted(group, _) => {
                Sites::<T>::new(field, V::WIDTH, group as usize, 0).load(psi.as_flattened_mut());
                if let Source::Permuted(_, entry) = source {
                    let order = sources.permutations.get_unchecked(usize::from(entry));
                    unroll!(i in [0, 1, 2] { psi[i] = [psi[i][0].permute(order), psi[i][1].permute(order)] });
                }
                psi
            }
            Source::Halo(group) => *(launch.faces.halo[side] as *const Vector<V>)
                .add(group as usize * launch.input.len() + column),
            Source::Gather(start) => {
                let mut gathered = MaybeUninit::<Vector<V>>::uninit();
                let sites = &sources.gathers[start as usize..][..V::WIDTH];
                gather::<V::Scalar, T>(gathered.as_mut_ptr().cast(), sites, launch, side, column);
                gathered.assume_init()
            }
        }
    }
}

/// Fills six registers of `R` lane by lane, with the arithmetic of [`Block::load`].
#[cold]
#[inline(never)]
unsafe fn gather<R: Element + std::ops::Mul<Output = R>, T: Element>(
    to: *mut R,
    sites: &[u32],
    launch: &Launch,
    side: usize,
    column: usize,
) {
    let (lanes, shift) = (sites.len(), sites.len().trailing_zeros());
    for (lane, &site) in sites.iter().enumerate() {
        let (group, within) = ((site & !IN_HALO) as usize >> shift, site as usize & (lanes - 1));
        let halo = Sites::<R>::new(
            launch.faces.halo[side],
            lanes,
            group * launch.input.len() + column,
            within,
        );
        let own = Sites::<T>::new(launch.input[column], lanes, group, within);
        for i in 0..COLOUR_REALS {
            // SAFETY: the caller vouches for the sites, and `to` has six registers.
            unsafe {
                to.add(i * lanes + lane).write(match site & IN_HALO {
                    0 if Sites::<T>::SCALED => {
                        own.number(i).read().to::<R>() * own.factor().read().to()
                    }
                    0 => own.number(i).read().to(),
                    _ => *halo.number(i),
                });
            }
        }
    }
}
