//! The memory that a multigrid takes.

use super::cycle::SMOOTHER_FIELDS;
use super::panel::{ENTRY_BYTES, Matrices, TILE};
use super::sharing::Sharing;
use super::{KEPT, Plan};
use crate::lattice::Geometry;
use crate::runtime::{MAX_COLUMNS, Precision};
use crate::solver::OperatorSizes;
use crate::solver::columns::OPERANDS;
use crate::solver::gcr;
use crate::solver::krylov::Vectors;

/// The bytes of a complex number of a panel.
const COMPLEX: f64 = ENTRY_BYTES as f64;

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
    /// The part of that which only the cycle uses. The set-up keeps as much in the pool.
    pub pooled: usize,
    /// The operands of the largest kernel of the set-up.
    pub operands: usize,
}

/// The complex numbers of one coarse level, for each of a rank's sites of the finest lattice.
struct Numbers {
    prolongator: f64,
    /// In the matrix of one hop.
    matrix: f64,
    vector: f64,
}

impl Numbers {
    fn of_levels(plan: &Plan, geometry: &Geometry, sizes: OperatorSizes) -> Vec<Self> {
        let mut levels = Vec::new();
        let mut block = [1; 4];
        let mut vector_above = (sizes.field_reals / 2) as f64;
        for level in &plan.0 {
            block = std::array::from_fn(|mu| block[mu] * level.block[mu]);
            let rows = level.vectors.next_multiple_of(TILE) as f64;
            let volume = block.iter().product::<usize>() as f64;
            let copies = Sharing::new(geometry, block).copies();
            levels.push(Self {
                prolongator: copies * vector_above * rows,
                matrix: copies * 4.0 * rows * rows / volume,
                vector: copies * 2.0 * rows / volume,
            });
            vector_above = 2.0 * rows / volume;
        }
        levels
    }
}

impl Bytes {
    /// For a multigrid that smooths in this precision.
    pub fn of(
        plan: &Plan,
        geometry: &Geometry,
        smoother: Precision,
        on_gpu: bool,
        sizes: OperatorSizes,
    ) -> Self {
        let entry = Matrices::entry_bytes(on_gpu) as f64;
        let levels = Numbers::of_levels(plan, geometry, sizes);
        let total = |part: fn(&Numbers) -> f64| levels.iter().map(part).sum::<f64>();
        let largest = |part: fn(&Numbers) -> f64| levels.iter().map(part).fold(0.0, f64::max);
        // P and P†; the eight hops, the diagonal and its inverse.
        let subspaces = 2.0 * entry * total(|level| level.prolongator);
        let coarse = 10.0 * entry * total(|level| level.matrix);
        let vector = total(|level| level.vector);
        let matrix = largest(|level| level.matrix);

        let outer = smoother.at_least_single();
        let even = sizes.half_field(outer);
        let gathered = sizes.half_field(Precision::Single);
        let mut operators = sizes.preconditioned(outer) + sizes.diagonal(outer) + coarse as usize;

        let correction = 1;
        let mut outer_fields =
            correction + Vectors::INNER_FIELDS + sizes.work_fields + gcr::fields(KEPT);
        let mut pooled = gathered + (COARSE_PANELS * COMPLEX * vector / 2.0) as usize;
        if smoother == outer {
            outer_fields += SMOOTHER_FIELDS;
        } else {
            // The smoother can then borrow neither its spare field nor its odd one.
            let spare_and_odd = 2;
            let fields = SMOOTHER_FIELDS + spare_and_odd;
            pooled += fields * sizes.half_field(smoother);
            operators += sizes.preconditioned(smoother);
        }

        // The basis is packed one parity at a time.
        let basis = COMPLEX * largest(|level| level.prolongator);
        let packing = (basis - 0.5 * subspaces).max(0.5 * basis) as usize;
        // The coarse operator's diagonal and eight hops are first made in single precision. That
        // takes both parities of a batch of P's columns, and two products with them.
        let probing = (9.0 * COMPLEX * matrix) as usize + MAX_COLUMNS * (4 * even + gathered);
        // One hop's matrices as a panel, and all eight as they are stored.
        let packing_hops = (COMPLEX + 8.0 * entry) * matrix;
        let largest_pass = MAX_COLUMNS * OPERANDS * even;
        Self {
            subspaces: subspaces as usize,
            operators,
            set_up: plan.0[0].vectors * even + packing.max(probing),
            column: outer_fields * even + pooled,
            pooled,
            operands: (basis.max(packing_hops) as usize).max(largest_pass),
        }
    }
}
