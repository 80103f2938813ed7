//! Colour algebra on registers of sites. `kernels/wilson.cuh` does the same operations.

use crate::dirac::clover::packed_position;
use crate::dirac::links::TINY;
use crate::math::simd::complex::{Pair, conjugate, multiply, multiply_add};
use crate::math::simd::{Lanes, each, reload, unroll};

/// The point of a sphere that belongs to a point of the unit ball, and one plus its first coordinate.
#[inline(always)]
fn unfold<V: Lanes>(sphere: &mut [V], ball: &[V]) -> V {
    let (one, mut norm) = (V::splat(1.0), ball[0] * ball[0]);
    for &x in &ball[1..] {
        norm = x.mul_add(x, norm);
    }
    let inverse = one / (one + norm);
    let cosine = (one - norm) * inverse;
    let (factor, one_plus_first) =
        (V::splat(4.0) * cosine * inverse, V::splat(2.0) * cosine * cosine);
    sphere[0] = one_plus_first - one;
    for i in 0..ball.len() {
        sphere[i + 1] = factor * ball[i];
    }
    one_plus_first
}

/// The first two rows of a link from its eight numbers; see `dirac::links`.
#[inline(always)]
pub fn rows_from_eight<V: Lanes>(stored: &[V]) -> [Pair<V>; 6] {
    let mut u = [[V::splat(0.0); 2]; 6];
    let shifted = [unfold(&mut u.as_flattened_mut()[..6], &stored[..5]), u[0][1]];
    unfold(&mut u.as_flattened_mut()[8..], &stored[5..8]);
    let w = multiply_add([u[2][0], -u[2][1]], u[5], multiply([u[1][0], -u[1][1]], u[4]));
    let norm = shifted[1].mul_add(shifted[1], shifted[0].mul_add(shifted[0], V::splat(TINY)));
    let inverse = V::splat(-1.0) / norm;
    let z = multiply([shifted[0] * inverse, shifted[1] * inverse], w);
    u[3] = multiply(z, shifted);
    u[4] = multiply_add(z, u[1], u[4]);
    u[5] = multiply_add(z, u[2], u[5]);
    u
}

/// Colour `i` of a link times a half spinor, from row `i` of the link, for the spins whose bits are set
/// in `SPINS`.
#[inline(always)]
pub fn multiply_row<V: Lanes, const SPINS: usize>(
    to: &mut [V; 12],
    i: usize,
    row: &[Pair<V>],
    half: &[V; 12],
) {
    let (vectors, mut z) = (half.as_chunks().0, [row[0]; 2]);
    each!(J in [0, 1, 2] {
        each!(SPIN in [0, 1] {
            if const { SPINS >> SPIN & 1 == 1 } {
                let (a, b) = (row[J], vectors[3 * SPIN + J]);
                z[SPIN] = if const { J == 0 } { multiply(a, b) } else { multiply_add(a, b, z[SPIN]) };
            }
        });
    });
    each!(SPIN in [0, 1] {
        if const { SPINS >> SPIN & 1 == 1 } {
            [to[6 * SPIN + 2 * i], to[6 * SPIN + 2 * i + 1]] = z[SPIN];
        }
    });
}

/// A packed block of the clover term times the two spins of its chirality. Going by columns keeps
/// twelve sums under way, in sixteen registers.
#[inline(always)]
pub fn multiply_clover<V: Lanes>(block: &[V; 36], psi: &[V; 12]) -> [V; 12] {
    let psi: &[Pair<V>] = psi.as_chunks().0;
    let mut z = [[V::splat(0.0); 2]; 6];
    unroll!(i in [0, 1, 2, 3, 4, 5] { z[i] = [block[i] * psi[i][0], block[i] * psi[i][1]] });
    unroll!(j in [0, 1, 2, 3, 4, 5] {
        reload();
        unroll!(i in [0, 1, 2, 3, 4, 5] {
            if j != i {
                let at = packed_position(i.max(j), i.min(j));
                let entry = [block[at], if j < i { block[at + 1] } else { -block[at + 1] }];
                z[i] = multiply_add(entry, psi[j], z[i]);
            }
        });
    });
    let mut product = [z[0][0]; 12];
    unroll!(i in [0, 1, 2, 3, 4, 5] { [product[2 * i], product[2 * i + 1]] = z[i] });
    product
}

/// (A + iμ)⁻¹ or its adjoint times two spins, given its factors; see `dirac::twisted`.
#[inline(always)]
pub fn multiply_factors<V: Lanes>(
    block: &[V; 36],
    mu: V,
    is_adjoint: bool,
    psi: &[V; 12],
) -> [V; 12] {
    let psi: &[Pair<V>] = psi.as_chunks().0;
    let (mu, mut z) = (if is_adjoint { -mu } else { mu }, [[V::splat(0.0); 2]; 6]);
    let twice = mu + mu;
    for step in 0..6 {
        each!(K in [0, 1, 2, 3, 4, 5] {
            if K == if is_adjoint { 5 - step } else { step } {
                add_factor::<V, K>(&mut z, block, [mu, twice], psi);
            }
        });
    }
    let mut product = [z[0][0]; 12];
    unroll!(i in [0, 1, 2, 3, 4, 5] { [product[2 * i], product[2 * i + 1]] = z[i] });
    product
}

/// Adds l l† (ψ − 2iμ z) / (p + iμ l†l) to z, for the column l and the pivot p of number `K`.
#[inline(always)]
fn add_factor<V: Lanes, const K: usize>(
    z: &mut [Pair<V>; 6],
    block: &[V; 36],
    [mu, twice]: [V; 2],
    psi: &[Pair<V>],
) {
    let mut length = V::splat(1.0);
    let mut dot = reflected(psi[K], twice, z[K]);
    for j in K + 1..6 {
        let at = packed_position(j, K);
        let l = [block[at], block[at + 1]];
        length = l[1].mul_add(l[1], l[0].mul_add(l[0], length));
        dot = multiply_add(conjugate(l), reflected(psi[j], twice, z[j]), dot);
    }
    let (p, q) = (block[K], mu * length);
    let inverse = V::splat(1.0) / q.mul_add(q, p * p);
    let share = multiply([p * inverse, -(q * inverse)], dot);
    z[K] = [z[K][0] + share[0], z[K][1] + share[1]];
    for j in K + 1..6 {
        let at = packed_position(j, K);
        z[j] = multiply_add([block[at], block[at + 1]], share, z[j]);
    }
}

/// ψ − 2iμ z, given 2μ.
#[inline(always)]
fn reflected<V: Lanes>(psi: Pair<V>, twice: V, z: Pair<V>) -> Pair<V> {
    [twice.mul_add(z[1], psi[0]), twice.mul_add(-z[0], psi[1])]
}
