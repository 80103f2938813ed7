//! What a Krylov method works on, and what the driver asks of it.

use num_complex::Complex64;

use super::gcr::Directions;
use crate::dirac::{Operator, Precision, spinor_columns};
use crate::lattice::{Field, Parity};
use crate::runtime::Result;

/// The next |r|² comes from a difference of sums in single precision, and means nothing below this
/// share of them.
pub const RESOLVED: f64 = 1e-6;

/// A linear operator M on columns. Collective.
pub trait Linear {
    /// out = M ψ, or M† ψ.
    fn apply(&self, out: &mut [Field], psi: &[Field], dagger: bool) -> Result<()>;
}

impl Linear for Operator {
    fn apply(&self, out: &mut [Field], psi: &[Field], dagger: bool) -> Result<()> {
        self.preconditioned(out, psi, dagger)
    }
}

/// The vectors of the columns that are still iterating, in the inner precision.
pub struct Vectors {
    /// What has been gained since the last reliable update. Never in 16 bits, whose rounding would
    /// pile up over the iterations.
    pub correction: Vec<Field>,
    pub r: Vec<Field>,
    pub p: Vec<Field>,
    /// The scalar that the method carries from one iteration to the next.
    pub rho: Vec<Complex64>,
    /// What GCR carries in place of `p` and `rho`.
    pub directions: Directions<Vec<Field>>,
}

impl Vectors {
    pub fn zero(operator: &Operator, columns: usize) -> Self {
        let precision = operator.precision().at_least_single();
        Self {
            correction: spinor_columns(operator.lattice(), Parity::Even, precision, columns),
            r: operator.columns(Parity::Even, columns),
            p: operator.columns(Parity::Even, columns),
            rho: vec![Complex64::ZERO; columns],
            directions: Directions::new(),
        }
    }

    /// Room for a product of the operator with each column.
    pub fn workspace(&self) -> Vec<Field> {
        self.r.iter().map(Field::zeros_like).collect()
    }

    pub fn remove(&mut self, column: usize) {
        for fields in [&mut self.correction, &mut self.r, &mut self.p] {
            fields.remove(column);
        }
        self.rho.remove(column);
        self.directions.remove(column);
    }
}

/// A Krylov method. Every method of it is collective.
pub trait Krylov {
    /// Begins a new Krylov space from the column's residual.
    fn restart(&self, vectors: &mut Vectors, column: usize) -> Result<()>;

    /// Carries on after the column's residual has been recomputed. It was `old`, in units that are
    /// `factor` times the new ones.
    fn resume(&self, vectors: &mut Vectors, column: usize, old: &Field, factor: f64) -> Result<()>;

    /// One iteration on every column. Returns each |r|², which is NaN after a breakdown.
    fn step(&self, m: &dyn Linear, vectors: &mut Vectors) -> Result<Vec<f64>>;

    /// The iterations without halving the residual after which the method has stalled. If it is
    /// the last, no other would take over.
    fn patience(&self, is_last: bool) -> usize;

    /// The memory that so many columns use by turns with that of their peak.
    fn pooled_bytes(&self, _columns: usize) -> usize {
        0
    }

    /// The fall of the residual between reliable updates.
    fn update_interval(&self, precision: Precision) -> f64 {
        if precision == Precision::Double { 1e-8 } else { 0.02 }
    }
}

/// `z`, or 0 in place of an infinity or a NaN, which would spoil the correction.
pub fn finite_or_zero(z: Complex64) -> Complex64 {
    if z.norm_sqr() < f64::from(f32::MAX) { z } else { Complex64::ZERO }
}
