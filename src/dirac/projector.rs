//! The spin projectors 1 ∓ γ_μ, as tables that kernels unroll.
//!
//! Projector `q` = 2μ is 1 − γ_μ, and 2μ + 1 is 1 + γ_μ. Each has rank two: its upper spins `s` are
//! ψ[s] + i^power ψ[partner], and the partner's row is i^−power times that.

use crate::math::gamma::gamma_entry;

/// Part `part` (0 real, 1 imaginary) of i^power z is the returned part of z, negated or not.
const fn rotated(power: usize, part: usize) -> (usize, bool) {
    ((part + power) % 2, matches!((power + 4 - part) % 4, 1 | 2))
}

/// For each real `i` of the upper spins: the real of the spinor that is added to real `i`, and
/// whether it is negated. That same real of the result is real `i` with the same sign.
pub const fn partners(q: usize) -> [(usize, bool); 12] {
    let mut partners = [(0, false); 12];
    let mut i = 0;
    while i < 12 {
        let (spin, power) = gamma_entry(q / 2, i / 6);
        let (part, negated) = rotated(power + 2 * (1 - q % 2), i % 2);
        partners[i] = (6 * spin + i % 6 - i % 2 + part, negated);
        i += 1;
    }
    partners
}
