//! One thread's share of an application.
//!
//! A spinor's 24 sums and a hop's operands do not fit the registers together. So each hop first
//! leaves its transported half spinor in the first-level cache, and the eight are then added, one
//! colour at a time.

use std::hint::black_box;

use super::Typed;
use super::ahead::Ahead;
use super::algebra::{each, multiply_link, reload, unroll};
use super::finish::Finish;
use super::links::{Links, Rows};
use super::neighbour::{Column, half_spinor};
use super::route::Visit;
use super::stencil::{Source, Stencil};
use crate::dirac::hop::Launch;
use crate::dirac::precision::Block;
use crate::dirac::projector::partners;
use crate::math::simd::{Element, Lanes, store_fence};
use crate::runtime::Pieces;

pub struct Sweep<'a> {
    pub stencil: &'a Stencil,
    pub launch: &'a Launch<'a>,
    pub visits: &'a [Visit],
    pub pieces: Pieces<'a>,
}

/// The transported half spinors, by projector.
type Hopped<V> = [[V; 12]; 8];

impl Typed for Sweep<'_> {
    #[inline(always)]
    fn run<V: Lanes, T: Element>(self) {
        let Self { stencil, launch, visits, mut pieces } = self;
        let (columns, flip) = (launch.out.len(), usize::from(launch.dagger));
        let inputs = Column::all(launch);
        let mut ahead = Ahead::new(stencil, launch, visits, pieces.share);
        let is_far = ahead.is_far;
        let mut links = Links::<V>::new::<T>(launch);
        let mut finish = Finish::<V>::new::<T>(launch, ahead.is_far);
        let mut hopped: Hopped<V> = [[V::splat(0.0); 12]; 8];
        // In sight of the compiler, these would become more values than there are registers.
        let (links, finish, hopped) = black_box((&mut links, &mut finish, &mut hopped));
        // One loop over both, or the compiler prepares dozens of addresses for each group.
        let (mut piece, mut column) = (0..0, 0);
        loop {
            if piece.is_empty() {
                let Some(next) = pieces.next() else { break };
                piece = next;
            }
            let group = visits[piece.start].group;
            let (neighbours, group) = (&stencil.groups[group as usize], group as usize);
            // SAFETY: the caller of `compute` vouches for every field, and groups lie within them.
            unsafe {
                let out = Block::<T, 24>::new(launch.out[column], V::WIDTH, group, 0);
                let sum = finish.place_of_sum(out);
                if let Some(input) = inputs.get(column) {
                    if is_far {
                        ahead.plan::<V, T>(piece.start, column);
                    }
                    if column == 0 {
                        links.move_to::<T>(stencil, launch, group);
                    }
                    let (rows, units) = (links.rows(), links.units());
                    let incomplete = if column == 0 { links.incomplete() } else { 0 };
                    let hops = Hops { stencil, sources: &neighbours.sources, input, rows, flip };
                    // In the cache only the count of instructions matters. The slower kinds of
                    // register and number are not worth the time that this takes to compile.
                    if const { size_of::<V>() > 16 && size_of::<T>() > 2 } && !is_far && units == 0
                    {
                        if incomplete != 0 {
                            for d in 0..8 {
                                rows.complete(d);
                            }
                        }
                        unroll!(q in [0, 1, 2, 3, 4, 5, 6, 7] {
                            hops.transport::<T>(&mut hopped[q], q, false);
                        });
                    } else {
                        let mut requests = ahead.requests();
                        for q in 0..8 {
                            let d = q ^ flip;
                            requests.make_eighth::<V, T>();
                            // Left until the link's first use, this spreads its loads.
                            if incomplete >> d & 1 != 0 {
                                rows.complete(d);
                            }
                            hops.transport::<T>(&mut hopped[q], q, units >> d & 1 != 0);
                        }
                    }
                    add_hops(&mut *sum, hopped, links.factors(), flip);
                } else {
                    *sum = [V::splat(0.0); 24];
                }
                finish.store(launch, group, column, out);
            }
            column += 1;
            if column == columns {
                (piece.start, column) = (piece.start + 1, 0);
            }
        }
        store_fence();
    }
}

/// What the hops of one group and column work on.
struct Hops<'a, V> {
    stencil: &'a Stencil,
    sources: &'a [Source; 8],
    input: &'a Column,
    rows: Rows<V>,
    /// Projector `q` meets hop `q ^ flip`.
    flip: usize,
}

impl<V: Lanes> Hops<'_, V> {
    /// The half spinor of projector `q`, times its link.
    ///
    /// # Safety
    /// The input is valid for the sources, and the link is complete unless it `is_unit`.
    #[inline(always)]
    unsafe fn transport<T: Element>(&self, to: &mut [V; 12], q: usize, is_unit: bool) {
        let d = q ^ (self.flip & 1);
        // SAFETY: the caller vouches for both.
        unsafe {
            let half = half_spinor::<V, T>(self.stencil, self.sources[d], self.input, [q, d]);
            if is_unit {
                *to = half;
            } else {
                multiply_link(to, self.rows.get(d), &half);
            }
        }
    }
}

/// Adds the hops in the order of their projectors: the upper spins, and their images in the lower.
#[inline(always)]
fn add_hops<V: Lanes>(sum: &mut [V; 24], hopped: &Hopped<V>, factors: &[V; 8], flip: usize) {
    reload();
    for colour in 0..3 {
        let mut spins = [[V::splat(0.0); 2]; 4];
        each!(Q in [0, 1, 2, 3, 4, 5, 6, 7] {
            let factor = factors[Q ^ flip];
            unroll!(i in [0, 1, 2, 3] {
                let (spin, part) = (i / 2, i % 2);
                let z = hopped[Q][6 * spin + 2 * colour + part];
                let (partner, negated) = const { partners(Q) }[6 * spin + part];
                spins[spin][part] = factor.mul_add(z, spins[spin][part]);
                let image = &mut spins[partner / 6][partner % 2];
                *image = factor.mul_add(if negated { -z } else { z }, *image);
            });
        });
        unroll!(i in [0, 1, 2, 3, 4, 5, 6, 7] {
            sum[6 * (i / 2) + 2 * colour + i % 2] = spins[i / 2][i % 2];
        });
    }
}
