//! What follows the hops: the term on the site, the added column, and the store.

use super::algebra::{multiply_clover, multiply_factors};
use crate::dirac::hop::{Diagonal, Launch, Placement};
use crate::math::simd::complex::multiply;
use crate::math::simd::{Element, Lanes, unroll};
use crate::runtime::precision::Block;

pub struct Finish<V> {
    /// Whether the sum of the hops is the result, and is written in its place.
    direct: bool,
    streams: bool,
    sum: [V; 24],
    /// The added column and the clover term, if they have to be decoded from 16 bits.
    decoded: Option<([V; 24], [V; 72])>,
}

impl<V: Lanes> Finish<V> {
    /// If it `streams`, results bypass the caches.
    #[inline(always)]
    pub fn new<T: Element>(launch: &Launch, streams: bool) -> Self {
        let (zero, scaled) = (V::splat(0.0), Block::<T, 24>::SCALED);
        let direct = !streams && !scaled && launch.diagonal.is_none() && launch.added.is_empty();
        let decoded = if scaled { Some(([zero; 24], [zero; 72])) } else { None };
        Self { direct, streams, sum: [zero; 24], decoded }
    }

    /// Where [`Finish::store`] expects the sum of the hops.
    #[inline(always)]
    pub fn place_of_sum<T: Element>(&mut self, out: Block<T, 24>) -> *mut [V; 24] {
        if self.direct { out.number(0).cast() } else { &raw mut self.sum }
    }

    /// A group's columns come in order, from the first.
    ///
    /// # Safety
    /// `out` and the launch's fields are valid for `group`, and hold numbers of type `T`.
    #[inline(always)]
    pub unsafe fn store<T: Element>(
        &mut self,
        launch: &Launch,
        group: usize,
        column: usize,
        out: Block<T, 24>,
    ) {
        if self.direct {
            return;
        }
        let factor = V::splat(launch.added_factor);
        let (decoded_added, decoded_clover) = match &mut self.decoded {
            Some((added, clover)) if Block::<T, 24>::SCALED => (Some(added), Some(clover)),
            _ => (None, None),
        };
        // SAFETY: the caller vouches for the fields, whose registers are aligned.
        unsafe {
            let mut added: Option<&[V; 24]> = None;
            if let Some(&field) = launch.added.get(column) {
                let block = Block::<T, 24>::new(field, V::WIDTH, group, 0);
                added = Some(match decoded_added {
                    Some(decoded) => {
                        block.load(decoded);
                        decoded
                    }
                    None => &*block.number(0).cast(),
                });
            }
            if let Some((diagonal, placement)) = launch.diagonal {
                let mut blocks: &[[V; 36]] = &[];
                if let Some(field) = diagonal.blocks() {
                    let block = Block::<T, 72>::new(field, V::WIDTH, group, 0);
                    let both: &[V; 72] = match decoded_clover {
                        Some(decoded) => {
                            if column == 0 {
                                block.load(decoded);
                            }
                            decoded
                        }
                        None => &*block.number(0).cast(),
                    };
                    blocks = both.as_chunks().0;
                }
                if placement == Placement::Sum
                    && let Some(added) = added.take()
                {
                    for i in 0..24 {
                        self.sum[i] = factor.mul_add(added[i], self.sum[i]);
                    }
                }
                let on_added = placement == Placement::Added;
                for chirality in 0..2 {
                    let Some(psi) = (if on_added { added } else { Some(&self.sum) }) else { break };
                    let product = times(diagonal, blocks, chirality, &psi.as_chunks().0[chirality]);
                    let sum: &mut [V; 12] = &mut self.sum.as_chunks_mut().0[chirality];
                    if on_added {
                        unroll!(i in [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11] {
                            sum[i] = factor.mul_add(product[i], sum[i]);
                        });
                    } else {
                        *sum = product;
                    }
                }
                if on_added {
                    added = None;
                }
            }
            if let Some(added) = added {
                for i in 0..24 {
                    self.sum[i] = factor.mul_add(added[i], self.sum[i]);
                }
            }
            out.store(&self.sum, self.streams);
        }
    }
}

/// A diagonal with these `blocks`, times the two spins of one chirality.
#[inline(always)]
fn times<V: Lanes>(
    diagonal: Diagonal<usize>,
    blocks: &[[V; 36]],
    chirality: usize,
    psi: &[V; 12],
) -> [V; 12] {
    let gamma5 = if chirality == 0 { 1.0 } else { -1.0 };
    match diagonal {
        Diagonal::Hermitian(_) | Diagonal::Twisted(..) => {
            let mut product = multiply_clover(&blocks[chirality], psi);
            if let Diagonal::Twisted(_, mu) = diagonal {
                let mu = V::splat(gamma5 * mu);
                for i in (0..12).step_by(2) {
                    product[i] = mu.mul_add(-psi[i + 1], product[i]);
                    product[i + 1] = mu.mul_add(psi[i], product[i + 1]);
                }
            }
            product
        }
        Diagonal::Factors { mu, is_adjoint, .. } => {
            multiply_factors(&blocks[chirality], V::splat(gamma5 * mu), is_adjoint, psi)
        }
        Diagonal::Number(z) => {
            let (z, mut product) = ([V::splat(z.re), V::splat(gamma5 * z.im)], *psi);
            for pair in product.as_chunks_mut().0 {
                *pair = multiply(z, *pair);
            }
            product
        }
    }
}
