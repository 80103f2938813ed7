//! The clover term with a twisted mass: B = A + iμγ₅, whose blocks are A ± iμ.
//!
//! The inverse G of a block is not Hermitian, and would take twice the memory of A. But W = 1 − 2iμG is
//! unitary, and so a product F₅ ⋯ F₀ of reflections
//!
//! F_k = 1 − 2iμ l l† / (p + iμ l†l),
//!
//! where p is real, and l has zeros above the place k and a 1 there. These are 36 reals again, with p on the
//! diagonal of a packed block and l below it. Gψ is the last z of
//!
//! z ← z + l l† (ψ − 2iμ z) / (p + iμ l†l),
//!
//! which does not divide by μ. At μ = 0 it is the decomposition L D L† of A⁻¹.

use std::array::from_fn;

use super::DiracError;
use super::clover::{self, Packed, affine, invert, map_blocks, pack, products, unpack};
use crate::lattice::Field;
use crate::runtime::Result;
use crate::runtime::trace::{Complex, Real};

/// What an operator keeps of (A + iμγ₅)⁻¹, given the blocks of A: its factors, or A⁻¹ where μ is 0.
/// Collective.
pub fn inverse(blocks: &Field, mu: f64) -> Result<Field, DiracError> {
    if mu == 0.0 { clover::inverse(blocks) } else { Ok(factors(blocks, mu)?) }
}

fn factors(blocks: &Field, mu: f64) -> Result<Field> {
    map_blocks(("twisted_inverse", &[mu]), blocks, |_, gamma5, a| {
        let mu = gamma5 * Real::parameter(mu);
        let twisted = |i, j| if i == j { Complex::new(a[i], mu) } else { unpack(&a, i, j) };
        factorise(invert(twisted).0, mu)
    })
}

/// Only F₀ changes the first row of W, which therefore gives it. Then W F₀† has a row and a column less.
fn factorise(mut g: [[Complex; 6]; 6], mu: Real) -> Packed {
    let mut columns = g;
    for k in 0..6 {
        let reciprocal = g[k][k].conj() * (1.0 / g[k][k].norm2());
        let l: [Complex; 6] = from_fn(|j| (g[k][j] * reciprocal).conj());
        let reflected: [Complex; 6] = from_fn(|i| {
            let g_l = g[i][k].plus_dot((k + 1..6).map(|j| (g[i][j], l[j])));
            (l[i] - g_l.times_i() * (mu + mu)) * g[k][k].conj()
        });
        g = from_fn(|i| from_fn(|j| g[i][j].plus_dot([(-reflected[i], l[j].conj())])));
        columns[k] = l;
        columns[k][k] = reciprocal;
    }
    pack(|i, j| columns[j][i])
}

/// A² + `shift`, which is B†B for the shift μ².
pub fn squared(blocks: &Field, shift: f64) -> Result<Field> {
    map_blocks(("clover_squared", &[shift]), blocks, |_, _, a| {
        affine(1.0.into(), products(&[[a, a]]), Real::parameter(shift))
    })
}

/// A (A² + `shift`)⁻¹, which is the derivative of ½ ln det(A² + `shift`). Collective.
pub fn logarithmic_derivative(blocks: &Field, shift: f64) -> Result<Field, DiracError> {
    let mut product = clover::inverse(&squared(blocks, shift)?)?;
    let mut kernel = blocks.lattice().kernel("clover_product");
    let (a, y) = (kernel.read(blocks), kernel.update(&mut product));
    kernel.fixed([]).run_on(clover::parity_of(blocks), |x| {
        for first in [0, 36] {
            y.store_from(x, first, &products(&[[a.load_from(x, first), y.load_from(x, first)]]));
        }
    })?;
    Ok(product)
}
