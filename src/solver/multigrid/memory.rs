//! The memory that a multigrid takes.

use super::panel::{Matrices, TILE};
use super::{KEPT, Plan};
use crate::dirac::{CLOVER_REALS, MAX_COLUMNS, Operator, Precision, SPINOR_REALS};

/// The panels that a coarse level's solve usually has at its peak, each on the even sites.
const COARSE_PANELS: f64 = 32.0;

/// Bytes on each site of the finest lattice.
#[derive(Clone, Copy)]
pub struct Bytes {
    /// The transfers, which several operators may share.
    pub subspaces: usize,
    /// The operators of all levels.
    pub operators: usize,
    /// What finding the vectors takes at its peak, beside those two.
    pub set_up: usize,
    /// What a column takes while it iterates.
    pub column: usize,
    /// The part of that which only the cycle uses, and which waits in the pool meanwhile.
    pub pooled: usize,
    /// The operands of the largest kernel of the set-up.
    pub operands: usize,
}

impl Bytes {
    pub fn of(plan: &Plan, smoother: Precision, on_gpu: bool, has_clover: bool) -> Self {
        let entry = Matrices::entry_bytes(on_gpu) as f64;
        // Complex numbers on a site of the finest lattice, for each level: in P, in one coarse
        // matrix, and in a coarse vector.
        let (mut above, mut volume, mut levels) = (12.0, 1.0, Vec::new());
        for level in &plan.0 {
            let rows = level.vectors.next_multiple_of(TILE) as f64;
            volume *= level.block.iter().product::<usize>() as f64;
            levels.push([above * rows, 4.0 * rows * rows / volume, 2.0 * rows / volume]);
            above = 2.0 * rows / volume;
        }
        let [prolongator, matrix, vector] =
            [0, 1, 2].map(|n| levels.iter().map(|level| level[n]).sum::<f64>());
        let (subspaces, coarse) = (2.0 * entry * prolongator, 10.0 * entry * matrix);

        let outer = smoother.at_least_single();
        let half = usize::from(smoother == Precision::Half);
        let clover = usize::from(has_clover) * outer.site_bytes(CLOVER_REALS);
        let [outer_operator, half_operator] =
            [outer, Precision::Half].map(|p| Operator::rounded_bytes(p, has_clover));
        let [even, even_half] = [outer, Precision::Half].map(|p| p.site_bytes(SPINOR_REALS) / 2);
        let gathered = Precision::Single.site_bytes(SPINOR_REALS) / 2;
        let pooled = gathered + 4 * half * even_half + (COARSE_PANELS * 4.0 * vector) as usize;

        // The basis is packed one parity at a time, and the coarse operator is first made in single
        // precision.
        let basis = 8.0 * levels[0][0];
        let packing = (basis - 0.5 * subspaces).max(0.5 * basis) as usize;
        let probing = (9.0 * 8.0 * levels[0][1]) as usize + MAX_COLUMNS * (4 * even + gathered);
        Self {
            subspaces: subspaces as usize,
            operators: outer_operator + clover + half * half_operator + coarse as usize,
            set_up: plan.0[0].vectors * even + packing.max(probing),
            column: (5 + 2 * KEPT + 2 * (1 - half)) * even + pooled,
            pooled,
            operands: (basis.max((8.0 + 8.0 * entry) * levels[0][1]) as usize)
                .max(MAX_COLUMNS * 6 * even),
        }
    }
}
