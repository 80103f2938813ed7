//! The memory that a solve takes, and the columns that there is room for.
//!
//! All figures are bytes for each site of the lattice. A method's fields are counted by the
//! constants with which it makes them.

use super::bicgstab::BiCgStab;
use super::cgnr::Cgnr;
use super::krylov::Vectors;
use super::multigrid::Multigrid;
use super::{Fermion, Method, OperatorSizes, Settings};
use crate::runtime::{MAX_COLUMNS, Precision};

/// The fields of one parity, in double precision, that a reliable update makes for one column at
/// a time.
const UPDATE_FIELDS: usize = 3;

/// Those, in the inner precision, that all columns share: an update's old residual, and BiCGStab's
/// shadow residual with its product.
const SHARED_FIELDS: usize = 3;

/// The bytes of the four links of a site.
const LINKS: usize = 4 * 18 * size_of::<f64>();

impl Settings {
    /// What the first Krylov method needs at its peak, beside the exact operator, to solve for a
    /// propagator `columns` at a time. The propagator is included.
    pub fn bytes_per_site(&self, on_gpu: bool, sizes: OperatorSizes, columns: usize) -> usize {
        let precision = self.precision_of(self.method, on_gpu);
        let operator = match precision {
            Precision::Double => 0,
            _ => sizes.preconditioned(precision),
        };
        let of_method = if self.method == Method::Cg { Cgnr::FIELDS } else { BiCgStab::FIELDS };
        let correction = sizes.half_field(precision.at_least_single());
        let inner =
            (Vectors::INNER_FIELDS + sizes.work_fields + of_method) * sizes.half_field(precision);
        let shared = SHARED_FIELDS * sizes.half_field(precision);
        operator + shared + self.bytes_with(sizes, correction + inner, columns)
    }

    /// The same without any operator, for a method whose workspace has `column` bytes for each
    /// column.
    pub fn bytes_with(&self, sizes: OperatorSizes, column: usize, columns: usize) -> usize {
        let half_field = sizes.half_field(Precision::Double);
        let columns = columns.min(self.columns).min(sizes.columns_together());
        // A column may be stored in less than both parities in double, but takes those while it is solved.
        let extra_while_solved = (2 * half_field).saturating_sub(sizes.column_bytes);
        let propagator = MAX_COLUMNS * sizes.column_bytes + columns * extra_while_solved;
        // A column has its source, but as yet no odd part of its solution. While it is corrected, the
        // residual and the correction, both on the even sites, stand in the place of the source.
        let source = half_field;
        propagator + UPDATE_FIELDS * half_field + columns * (source + column)
    }
}

/// The columns whose work fits on the device of every rank, beside the links, the operator and the
/// field that sources are made from; at least one. Collective.
pub fn columns_that_fit(
    fermion: &dyn Fermion,
    settings: &Settings,
    multigrid: Option<&Multigrid>,
) -> usize {
    let lattice = fermion.lattice();
    let device = lattice.device();
    let sizes = fermion.sizes();
    let fixed = LINKS + sizes.exact_bytes + 2 * sizes.half_field(Precision::Double);
    let room = device.capacity().unwrap_or(usize::MAX) / lattice.geometry().local_volume();
    let work = |n: usize| match multigrid.map(Multigrid::bytes) {
        Some(bytes) => {
            bytes.subspaces + bytes.operators + settings.bytes_with(sizes, bytes.column, n)
        }
        None => settings.bytes_per_site(device.is_gpu(), sizes, n),
    };
    let fits = |&n: &usize| fixed + work(n) <= room;
    let most = (1..=settings.columns.min(sizes.columns_together())).rfind(fits).unwrap_or(1);
    // The least over the ranks.
    let mut negated = [-(most as i64)];
    lattice.comm().max(&mut negated);
    negated[0].unsigned_abs() as usize
}
