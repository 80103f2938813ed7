//! CG on A†A + σ without its solution: the residuals and the scalars, a block of iterations at a time.
//!
//! Within a block the host waits for nothing.

use std::slice::{from_mut, from_ref};

use super::InPrecision;
use crate::lattice::Field;
use crate::runtime::Result;
use crate::runtime::fused::{Fused, MAX_REPORTS, Scalar, Scalars};
use crate::solver::Workspace;
use crate::solver::krylov::real_quotient;

/// The most iterations of a block.
pub const BLOCK: usize = MAX_REPORTS;

const SHIFT: Scalar = Scalar::real(0);
const R_R: Scalar = Scalar::real(1);
const P_P: Scalar = Scalar::real(2);
const MINUS_ALPHA: Scalar = Scalar::real(3);
const BETA: Scalar = Scalar::real(4);

/// The scalars of one iteration.
#[derive(Clone, Copy)]
pub struct Coefficients {
    pub alpha: f64,
    pub beta: f64,
    /// |r|² after it.
    pub rr: f64,
}

impl Coefficients {
    /// What the recurrences take for the iteration before the first.
    pub const BEFORE_FIRST: Self = Self { alpha: 1.0, beta: 0.0, rr: f64::NAN };
}

pub struct Recursion<'a> {
    pub a: InPrecision<'a>,
    /// The residual before the last block, and after each of its iterations.
    residuals: Vec<Field>,
    /// The place of the latest among them.
    latest: usize,
    p: Field,
    /// A p.
    w: Field,
    work: Workspace,
    scalars: Scalars,
}

impl<'a> Recursion<'a> {
    /// The residuals, p, w, and the operator's own.
    pub const FIELDS: usize = BLOCK + 4;

    /// From a zero solution, for a source whose square is `bb`.
    pub fn new(a: InPrecision<'a>, shift: f64, b: &Field, bb: f64) -> Result<Self> {
        let mut scalars = Scalars::new(from_ref(b))?;
        for (scalar, value) in [(SHIFT, shift), (R_R, bb), (P_P, bb)] {
            scalars.set(0, scalar, value)?;
        }
        Ok(Self::from(a, b.converted(a.precision)?, b.converted(a.precision)?, scalars))
    }

    /// The same Krylov space, going on with another copy of the operator.
    pub fn with(self, a: InPrecision<'a>) -> Result<Self> {
        let Self { mut residuals, latest, p, scalars, .. } = self;
        let r = residuals.swap_remove(latest);
        drop(residuals);
        Ok(Self::from(a, r.converted(a.precision)?, p.converted(a.precision)?, scalars))
    }

    fn from(a: InPrecision<'a>, r: Field, p: Field, scalars: Scalars) -> Self {
        let residuals = [r].into_iter().chain((0..BLOCK).map(|_| p.zeros_like())).collect();
        Self { a, residuals, latest: 0, w: p.zeros_like(), p, work: Workspace::default(), scalars }
    }

    /// The residual after each iteration of the last block. Those past its end are stale.
    pub fn residuals(&self) -> &[Field] {
        &self.residuals[1..]
    }

    /// Makes up to [`BLOCK`] iterations. Collective.
    pub fn block(&mut self, iterations: usize) -> Result<Vec<Coefficients>> {
        self.residuals.swap(0, self.latest);
        self.latest = iterations;
        for k in 0..iterations {
            self.iterate(k)?;
            self.scalars.post()?;
        }
        let coefficients = |_| {
            let [alpha, beta, rr, _] = self.scalars.receive()?[0];
            Ok(Coefficients { alpha, beta, rr })
        };
        (0..iterations).map(coefficients).collect()
    }

    fn iterate(&mut self, k: usize) -> Result<()> {
        let Self { a, residuals, p, w, work, scalars, .. } = self;
        let [r, next] = residuals.get_disjoint_mut([k, k + 1]).expect("a block has room");
        let lattice = p.lattice().clone();

        let mut pass = Fused::with(scalars);
        let product = pass.update(from_mut(w));
        let w_w = pass.norm2(product);
        a.operator.apply_then(from_ref(p), false, work, pass)?;
        scalars.advance(Some(lattice.comm()), "alpha", |row| {
            let curvature = row.real(SHIFT).mul_add(row.real(P_P), row.norm2(w_w));
            row.set(MINUS_ALPHA, -real_quotient(row.real(R_R), curvature));
        })?;

        let mut pass = Fused::with(scalars);
        let sum = pass.update(from_mut(next));
        let [direction, old] = [&*p, r].map(|x| pass.read(from_ref(x)));
        pass.axpy_with(sum, SHIFT, direction, sum);
        pass.axpy_with(sum, MINUS_ALPHA, sum, old); // r − α (A†A + σ) p
        let r_r = pass.norm2(sum);
        a.operator.apply_then(from_ref(w), true, work, pass)?;
        scalars.advance(Some(lattice.comm()), "beta", |row| {
            let rr = row.norm2(r_r);
            let beta = real_quotient(rr, row.real(R_R));
            row.set(BETA, beta);
            row.set(R_R, rr);
            // The new r is orthogonal to the old p.
            row.set(P_P, (beta * beta).mul_add(row.real(P_P), rr));
            row.report(&[-row.real(MINUS_ALPHA), beta, rr]);
        })?;

        let mut pass = Fused::with(scalars);
        let r = pass.read(from_ref(next));
        let p = pass.update(from_mut(p));
        pass.axpy_with(p, BETA, p, r);
        pass.run().map(drop)
    }
}
