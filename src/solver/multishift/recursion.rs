//! CG on A†A + σ without its solution: the residuals and the scalars, a block of iterations at a time.
//!
//! The operator is applied to the residual, and not to the direction p (Chronopoulos and Gear, 1989).
//! An iteration then has one reduction, and no pass but those within the operator. Within a block the
//! host waits for nothing.

use std::slice::{from_mut, from_ref};

use super::InPrecision;
use crate::lattice::Field;
use crate::runtime::Result;
use crate::runtime::fused::{Fused, MAX_REPORTS, Norm2, Scalar, Scalars};
use crate::solver::Workspace;
use crate::solver::krylov::real_quotient;

/// The most iterations of a block.
pub const BLOCK: usize = MAX_REPORTS;

const SHIFT: Scalar = Scalar::real(0);
const R_R: Scalar = Scalar::real(1);
const MINUS_ALPHA: Scalar = Scalar::real(2);
const BETA: Scalar = Scalar::real(3);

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
    /// (A†A + σ) p, for the last direction.
    s: Field,
    /// A times the latest residual.
    w: Field,
    work: Workspace,
    scalars: Scalars,
}

impl<'a> Recursion<'a> {
    /// The residuals, s, w, and the operator's own.
    pub const FIELDS: usize = BLOCK + 4;

    /// From a zero solution, for a source whose square is `bb`. Collective.
    pub fn new(a: InPrecision<'a>, shift: f64, b: &Field, bb: f64) -> Result<Self> {
        let mut scalars = Scalars::new(from_ref(b))?;
        for (scalar, value) in [(SHIFT, shift), (R_R, bb)] {
            scalars.set(0, scalar, value)?;
        }
        let r = b.converted(a.precision)?;
        let s = r.zeros_like();
        let w = a.operator.zero_image(&r);
        let mut recursion = Self::assemble(a, [r, s, w], scalars);
        let w_w = recursion.apply_to_residual(0)?;
        recursion.scalars.advance(b.lattice().comm(), "first_alpha", |row| {
            let curvature = row.real(SHIFT).mul_add(row.real(R_R), row.norm2(w_w));
            row.set(MINUS_ALPHA, -real_quotient(row.real(R_R), curvature));
        })?;
        Ok(recursion)
    }

    /// The same Krylov space, going on with another copy of the operator.
    pub fn with(self, a: InPrecision<'a>) -> Result<Self> {
        let Self { mut residuals, latest, s, w, scalars, .. } = self;
        let r = residuals.swap_remove(latest);
        drop(residuals);
        let [r, s, w] = [r, s, w].map(|field| field.converted(a.precision));
        Ok(Self::assemble(a, [r?, s?, w?], scalars))
    }

    fn assemble(a: InPrecision<'a>, [r, s, w]: [Field; 3], scalars: Scalars) -> Self {
        let residuals = [r].into_iter().chain((0..BLOCK).map(|_| s.zeros_like())).collect();
        Self { a, residuals, latest: 0, s, w, work: Workspace::default(), scalars }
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

    /// Makes w from the residual in this place, and returns its square.
    fn apply_to_residual(&mut self, k: usize) -> Result<Norm2> {
        let mut pass = Fused::with(&mut self.scalars);
        let w = pass.update(from_mut(&mut self.w));
        let w_w = pass.norm2(w);
        self.a.operator.apply_then(from_ref(&self.residuals[k]), false, &mut self.work, pass)?;
        Ok(w_w)
    }

    fn iterate(&mut self, k: usize) -> Result<()> {
        let Self { a, residuals, s, w, work, scalars, .. } = self;
        let [r, next] = residuals.get_disjoint_mut([k, k + 1]).expect("a block has room");
        let mut pass = Fused::with(scalars);
        let [next, s] = [next, s].map(|field| pass.update(from_mut(field)));
        let r = pass.read(from_ref(r));
        pass.axpy_with(next, SHIFT, r, next); // (A†A + σ) r, for now in the next r
        pass.axpy_with(s, BETA, s, next);
        pass.axpy_with(next, MINUS_ALPHA, s, r);
        let r_r = pass.norm2(next);
        a.operator.apply_then(from_ref(w), true, work, pass)?;

        let w_w = self.apply_to_residual(k + 1)?;
        self.scalars.advance(self.w.lattice().comm(), "cg", |row| {
            let alpha = -row.real(MINUS_ALPHA);
            let rr = row.norm2(r_r);
            let beta = real_quotient(rr, row.real(R_R));
            // p†(A†A + σ) p for the next p = r + βp, which is conjugate to the last.
            let of_residual = row.real(SHIFT).mul_add(rr, row.norm2(w_w));
            let curvature = of_residual - real_quotient(beta * rr, alpha);
            row.set(MINUS_ALPHA, -real_quotient(rr, curvature));
            row.set(BETA, beta);
            row.set(R_R, rr);
            row.report(&[alpha, beta, rr]);
        })
    }
}
