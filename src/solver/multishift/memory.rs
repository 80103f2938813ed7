//! The memory that multi-shift CG takes.

use super::correction::{CORRECTION_FIELDS, Normal};
use super::recursion::{BLOCK, Recursion};
use super::{MultiShift, checked_together, lower_precisions, starts_in_single};
use crate::runtime::{MAX_COLUMNS, Precision};
use crate::solver::{OperatorSizes, Settings};

/// The fields of a shift while it iterates: its solution or what that gains, and its direction.
const SHIFT_FIELDS: usize = 2;

impl MultiShift<'_> {
    /// The bytes on each site that a solve on one parity takes, with its solutions. The fields of each
    /// precision count, since they stay in the pool for the next solve.
    pub fn bytes_per_site(
        settings: &Settings,
        on_gpu: bool,
        sizes: OperatorSizes,
        shifts: usize,
    ) -> usize {
        let lower = lower_precisions(settings, on_gpu);
        let correcting = if lower.is_empty() { CORRECTION_FIELDS } else { 0 };
        let checking = shifts + checked_together(shifts) * (Normal::FIELDS + correcting);
        let in_double = if starts_in_single(settings) { 0 } else { Recursion::FIELDS };
        let iterating = SHIFT_FIELDS * shifts + in_double;
        // `Normal::FIELDS` counts only one of the operator's work fields.
        let borrowed =
            (sizes.work_fields - 1) * checked_together(shifts).min(sizes.columns_together());
        let doubles = (iterating.max(checking) + borrowed) * sizes.half_field(Precision::Double);
        // The directions and the gains of the shifts go no lower than single precision.
        let fields = |precision| {
            Recursion::FIELDS
                + if precision == Precision::Single { SHIFT_FIELDS * shifts } else { 0 }
        };
        let rounded = |&precision: &Precision| {
            let operator = sizes.preconditioned(precision) + sizes.diagonal(precision);
            operator + fields(precision) * sizes.half_field(precision)
        };
        doubles + lower.iter().map(rounded).sum::<usize>()
    }

    /// The bytes on each site of the operands of its largest kernel.
    pub fn operands_per_site(sizes: OperatorSizes, shifts: usize) -> usize {
        let double = sizes.half_field(Precision::Double);
        let moving = (SHIFT_FIELDS * shifts.min(MAX_COLUMNS) + BLOCK) * double;
        // A hop reads two fields and writes a third, with the operator's part on one parity.
        let hopping =
            3 * checked_together(shifts) * double + sizes.preconditioned(Precision::Double) / 2;
        if shifts == 0 { 0 } else { moving.max(hopping) }
    }
}
