//! What a Krylov method works on, and what the driver of reliable updates asks of it.

use num_complex::Complex64;

use super::{Fermion, Linear, Workspace};
use crate::lattice::{Field, Parity};
use crate::runtime::trace::{Complex, Real, Value};
use crate::runtime::{Precision, Result};

/// The next |r|² comes from a difference of sums in single precision, and means nothing below this
/// share of them.
pub const RESOLVED: f64 = 1e-6;

/// The fields that every method has, for the columns that are still iterating.
pub struct Vectors {
    /// What has been gained since the last reliable update. Never in 16 bits, whose rounding would
    /// pile up over the iterations.
    pub correction: Vec<Field>,
    /// The residual, in the inner precision.
    pub r: Vec<Field>,
    /// For the operator.
    pub work: Workspace,
}

impl Vectors {
    /// The fields of a column in the inner precision, beside the operator's: the residual.
    pub const INNER_FIELDS: usize = 1;

    pub fn zero(fermion: &dyn Fermion, precision: Precision, columns: usize) -> Self {
        let fields = |precision| {
            let field = |_| fermion.sizes().field(fermion.lattice(), Parity::Even, precision);
            (0..columns).map(field).collect()
        };
        Self {
            correction: fields(precision.at_least_single()),
            r: fields(precision),
            work: Workspace::default(),
        }
    }

    pub fn remove(&mut self, column: usize) {
        self.correction.remove(column);
        self.r.remove(column);
    }
}

/// A Krylov method, with the fields that it needs beside the [`Vectors`]. No iteration makes a
/// field anew. Every method that takes fields is collective.
pub trait Krylov {
    /// Begins a new Krylov space from the column's residual `r`.
    fn restart(&mut self, column: usize, r: &Field) -> Result<()>;

    /// Carries on after the column's residual has been recomputed as `r`. It was `old`, in units
    /// that are `factor` times the new ones.
    fn resume(&mut self, column: usize, r: &Field, old: &Field, factor: f64) -> Result<()>;

    /// Queues one iteration on every column.
    fn step(&mut self, m: &dyn Linear, vectors: &mut Vectors) -> Result<()>;

    /// Waits for the oldest iteration that has not been asked about. Returns each |r|² after it,
    /// which is NaN after a breakdown.
    fn squares(&mut self) -> Result<Vec<f64>>;

    /// Whether a step returns without waiting for a GPU, so that it pays to queue the next.
    fn runs_ahead(&self) -> bool {
        true
    }

    /// Drops a column that has stopped.
    fn remove(&mut self, column: usize) -> Result<()>;

    /// The iterations without halving the residual after which the method has stalled. If it is
    /// the last, no other would take over.
    fn patience(&self, is_last: bool) -> usize;

    /// The fall of the residual between reliable updates, if it has taken this many iterations.
    fn update_interval(&self, precision: Precision, _iterations: usize) -> f64 {
        if precision == Precision::Double { 1e-8 } else { 0.02 }
    }
}

/// `z`, or 0 in place of an infinity or a NaN, which would spoil the correction.
pub fn finite_or_zero(z: Complex64) -> Complex64 {
    if z.norm_sqr() < f64::from(f32::MAX) { z } else { Complex64::ZERO }
}

/// a / b in a recurrence, or 0 as for [`finite_or_zero`].
pub fn quotient(a: Complex, b: Complex) -> Complex {
    let z = a * b.conj() * (1.0 / b.norm2());
    z.norm2().less(f64::from(f32::MAX)).select(z, Complex::zero())
}

/// [`quotient`] for reals.
pub fn real_quotient(a: Real, b: Real) -> Real {
    let x = a / b;
    x.abs().less(f64::from(f32::MAX)).select(x, Real::zero())
}
