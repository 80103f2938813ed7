//! The exponentiated clover term (Francis, Fritzsch, Lüscher and Rago, 2020): exp X in place of 1 + X.
//!
//! X is halved until its norm is small, and its series is then squared as often. The force takes the
//! derivative of each of these steps, so it is that of the term as it is computed.

use std::array::from_fn;

use super::clover::{Packed, Term, affine, is_at_depth, map_blocks, on_both, products};
use crate::lattice::{Field, Parity};
use crate::runtime::Result;
use crate::runtime::trace::{Int, Real, Value, repeat};

/// Up to this norm, this many terms leave an error of 2 × 10⁻¹⁸.
const SMALL: f64 = 0.25;
const ORDER: u32 = 12;

/// For an X whose norm is at most `bound`.
fn halvings(bound: f64) -> u32 {
    (bound / SMALL).log2().ceil().max(0.0).min(f64::MAX_EXP.into()) as u32
}

/// X so halved, given 1 + X, and the factor.
fn halved(linear: Packed, halvings: u32) -> (Packed, Real) {
    let factor = Real::parameter(0.5f64.powi(halvings as i32));
    (affine(factor, linear, -factor), factor)
}

/// The 1 / n of a step of Horner's rule.
fn reciprocal(step: Int) -> Real {
    1.0 / (f64::from(ORDER) - step.to_real())
}

fn unit() -> Packed {
    from_fn(|i| f64::from(i < 6).into())
}

/// exp X, given 1 + X and a `bound` on the norm of X.
pub fn exponentiated(linear: &Term, bound: f64) -> Result<Term> {
    let halvings = halvings(bound);
    on_both(|parity| {
        let name = ("exponentiate_clover", &[halvings.into()][..]);
        map_blocks(name, &linear[parity as usize], |_, _, block| {
            let (x, _) = halved(block, halvings);
            let series = repeat(ORDER, unit(), |n, sum| {
                affine(reciprocal(n), products(&[[x, sum]]), 1.0.into())
            });
            repeat(halvings, series, |_, root| products(&[[root, root]]))
        })
    })
}

/// Replaces each block B of `outer` by the B′ with tr(B δA) = tr(B′ δX). That is the derivative of exp at
/// X along B. Next to open boundaries, A is a `boundary` factor times exp X.
pub fn pull_back(outer: &mut Field, linear: &Term, bound: f64, boundary: f64) -> Result<()> {
    let (halvings, lattice) = (halvings(bound), linear[0].lattice());
    for parity in Parity::BOTH {
        for first in [0, Packed::REALS] {
            let mut kernel = lattice.kernel("exponential_clover_force");
            let (linear, outer) = (kernel.read(&linear[parity as usize]), kernel.update(outer));
            kernel.fixed([halvings.into(), first as u64, boundary.to_bits()]).run_on(
                parity,
                |site| {
                    let (x, factor) = halved(linear.load_from(site, first), halvings);
                    let factor = is_at_depth(1, site, lattice)
                        .select(factor * Real::parameter(boundary), factor);
                    let b = outer.load_from::<Packed>(site, first).map(|real| real * factor);
                    let series = repeat(ORDER, [unit(), Packed::zero()], |n, [sum, slope]| {
                        let slope =
                            products(&[[b, sum], [x, slope]]).map(|real| real * reciprocal(n));
                        [affine(reciprocal(n), products(&[[x, sum]]), 1.0.into()), slope]
                    });
                    let [_, slope] = repeat(halvings, series, |_, [root, slope]| {
                        [products(&[[root, root]]), products(&[[root, slope], [slope, root]])]
                    });
                    outer.store_from(site, first, &slope);
                },
            )?;
        }
    }
    Ok(())
}
