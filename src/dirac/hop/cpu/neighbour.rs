//! The projected half spinors of a group's neighbours, from wherever they are.

use std::mem::MaybeUninit;

use super::stencil::Stencil;
use crate::dirac::hop::Launch;
use crate::dirac::projector::partners;
use crate::lattice::stencil::{IN_HALO, Source};
use crate::math::simd::{Element, Lanes, unroll};
use crate::runtime::precision::Block;

/// One column's input, and its halo for each hop.
pub struct Column {
    field: usize,
    halos: [usize; 8],
}

impl Column {
    pub fn all(launch: &Launch) -> Vec<Self> {
        let strides = [0, 1, 2, 3].map(|mu| launch.face_bytes(mu) / launch.out.len());
        let halos =
            |column| std::array::from_fn(|d| launch.faces.halo[d] + column * strides[d / 2]);
        (0..).zip(&launch.input).map(|(c, &field)| Self { field, halos: halos(c) }).collect()
    }

    /// The address to prefetch for `source`. For a halo or a list it is merely of no use.
    #[inline(always)]
    pub fn hint<V: Lanes, T: Element>(&self, source: Source) -> usize {
        let (Source::Group(n) | Source::Permuted(n, _) | Source::Halo(n) | Source::Gather(n)) =
            source;
        Block::<T, 24>::new(self.field, V::WIDTH, n as usize, 0).number(0) as usize
    }
}

/// The number of a projector: a `usize`, or [`Fixed`]. Unrolled hops that took a `usize` would each
/// inline all eight, and slow the build before the compiler dropped seven.
pub trait Projector: Copy {
    fn number(self) -> usize;

    /// # Safety
    /// The block is valid.
    unsafe fn project<V: Lanes, T: Element>(self, block: Block<T, 24>) -> [V; 12];
}

#[derive(Clone, Copy)]
pub struct Fixed<const Q: usize>;

impl<const Q: usize> Projector for Fixed<Q> {
    #[inline(always)]
    fn number(self) -> usize {
        Q
    }

    #[inline(always)]
    unsafe fn project<V: Lanes, T: Element>(self, block: Block<T, 24>) -> [V; 12] {
        let mut half = [V::splat(0.0); 12];
        unroll!(i in [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11] {
            let (partner, negated) = const { partners(Q) }[i];
            // SAFETY: the caller vouches for the block.
            unsafe {
                let (upper, lower) = (V::load(block.number(i)), V::load(block.number(partner)));
                half[i] = if negated { upper - lower } else { upper + lower };
                if Block::<T, 24>::SCALED {
                    half[i] = half[i] * V::load(block.factor());
                }
            }
        });
        half
    }
}

impl Projector for usize {
    #[inline(always)]
    fn number(self) -> usize {
        self
    }

    #[inline(always)]
    unsafe fn project<V: Lanes, T: Element>(self, block: Block<T, 24>) -> [V; 12] {
        // SAFETY: the caller vouches for the block.
        unsafe {
            match self {
                0 => Fixed::<0>.project(block),
                1 => Fixed::<1>.project(block),
                2 => Fixed::<2>.project(block),
                3 => Fixed::<3>.project(block),
                4 => Fixed::<4>.project(block),
                5 => Fixed::<5>.project(block),
                6 => Fixed::<6>.project(block),
                _ => Fixed::<7>.project(block),
            }
        }
    }
}

/// The two upper spins of projector `q` times the spinors of `source`, for hop `d`.
///
/// # Safety
/// The column is valid for the sites that `source` names, and holds numbers of type `T`.
#[inline(always)]
pub unsafe fn half_spinor<V: Lanes, T: Element>(
    stencil: &Stencil,
    source: Source,
    column: &Column,
    q: impl Projector,
    d: usize,
) -> [V; 12] {
    let mut gathered = MaybeUninit::<[V; 12]>::uninit();
    // SAFETY: the caller vouches for the column; the stencil's entries point into its own tables.
    unsafe {
        let projected: *const [V; 12] = match source {
            Source::Group(group) | Source::Permuted(group, _) => {
                let block = Block::new(column.field, V::WIDTH, group as usize, 0);
                let mut half = q.project::<V, T>(block);
                if let Source::Permuted(_, entry) = source {
                    let permutation =
                        stencil.sources.permutations.get_unchecked(usize::from(entry));
                    unroll!(i in [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11] {
                        half[i] = half[i].permute(permutation);
                    });
                }
                return half;
            }
            Source::Halo(group) => (column.halos[d] as *const [V; 12]).add(group as usize),
            Source::Gather(start) => {
                let (to, fields) = (gathered.as_mut_ptr().cast(), [column.field, column.halos[d]]);
                gather::<V::Scalar, T>(to, stencil, start, fields, q.number());
                gathered.as_ptr()
            }
        };
        *projected
    }
}

/// Fills twelve registers of `R` lane by lane, with the arithmetic of [`Projector::project`].
#[cold]
#[inline(never)]
unsafe fn gather<R: Element + std::ops::Add<Output = R> + std::ops::Mul<Output = R>, T: Element>(
    to: *mut R,
    stencil: &Stencil,
    start: u32,
    [field, halo]: [usize; 2],
    q: usize,
) {
    let partners = partners(q);
    let sites = &stencil.sources.gathers[start as usize..][..stencil.sources.lanes];
    let (lanes, shift) = (sites.len(), sites.len().trailing_zeros());
    for (lane, &site) in sites.iter().enumerate() {
        let (group, within) = ((site & !IN_HALO) as usize >> shift, site as usize & (lanes - 1));
        let halo = Block::<R, 12>::new(halo, lanes, group, within);
        let block = Block::<T, 24>::new(field, lanes, group, within);
        for (i, &(partner, negated)) in partners.iter().enumerate() {
            // SAFETY: the caller vouches for the sites, and `to` has twelve registers.
            unsafe {
                let number = if site & IN_HALO != 0 {
                    *halo.number(i)
                } else {
                    let sign = R::from_f32(if negated { -1.0 } else { 1.0 });
                    let sum =
                        block.number(i).read().to::<R>() + sign * block.number(partner).read().to();
                    if Block::<T, 24>::SCALED { sum * block.factor().read().to() } else { sum }
                };
                to.add(i * lanes + lane).write(number);
            }
        }
    }
}
