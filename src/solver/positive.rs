//! Conjugate gradient on an M that is Hermitian and positive, with one reduction in an iteration.
//!
//! α minimises the error along p, and β makes the next direction conjugate to it, both by sums of the
//! vectors as they are. So neither rounding nor a new residual spoils them.

use std::slice::{from_mut, from_ref};

use super::Linear;
use super::cgnr::Cgnr;
use super::columns::Columns;
use super::krylov::{Krylov, RESOLVED, Vectors, real_quotient};
use crate::lattice::Field;
use crate::runtime::Result;
use crate::runtime::cuda::Replay;
use crate::runtime::fused::{Fused, Scalar, Scalars, convert};
use crate::runtime::trace::Real;

const ALPHA: Scalar = Scalar::real(0);
const MINUS_ALPHA: Scalar = Scalar::real(1);
const BETA: Scalar = Scalar::real(2);

pub struct PositiveCg {
    p: Vec<Field>,
    /// M p.
    w: Vec<Field>,
    scalars: Scalars,
    replay: Replay,
}

impl PositiveCg {
    pub fn new(vectors: &Vectors) -> Result<Self> {
        // The memory of a solve is counted alike for both kinds of CG.
        let [p, w] = [(); Cgnr::FIELDS].map(|()| vectors.r.zeros_like());
        Ok(Self { p, w, scalars: Scalars::new(&vectors.r)?, replay: Replay::default() })
    }

    fn iterate(&mut self, m: &dyn Linear, vectors: &mut Vectors) -> Result<()> {
        let Self { p, w, scalars, .. } = self;
        let Vectors { correction, r, work } = vectors;

        let mut pass = Fused::with(scalars);
        let product = pass.update(w);
        let direction = pass.read(p);
        let residual = pass.read(r);
        let [p_w, p_r, w_r, w_w, r_r] = [
            [direction, product],
            [direction, residual],
            [product, residual],
            [product, product],
            [residual, residual],
        ]
        .map(|[x, y]| pass.real_dot(x, y));
        m.apply_then(p, false, work, pass)?;
        scalars.advance(p[0].lattice().comm(), "conjugate", |row| {
            let [p_w, p_r, w_r, w_w, r_r] = [p_w, p_r, w_r, w_w, r_r].map(|sum| row.norm2(sum));
            let alpha = real_quotient(p_r, p_w);
            // w†r after the step.
            let overlap = w_r - alpha * w_w;
            row.set(ALPHA, alpha);
            row.set(MINUS_ALPHA, -alpha);
            row.set(BETA, -real_quotient(overlap, p_w));
            let square = (r_r - alpha * (w_r + overlap)).max(r_r * RESOLVED);
            row.report(&[alpha.equals(0.0).select(Real::from(f64::NAN), square)]);
        })?;

        let mut pass = Fused::with(scalars);
        let product = pass.read(w);
        let [x, r, p] = [correction, r, p].map(|fields| pass.update(fields));
        pass.axpy_with(x, ALPHA, p, x); // x ← x + αp
        pass.axpy_with(r, MINUS_ALPHA, product, r); // r ← r − αw
        pass.axpy_with(p, BETA, p, r); // p ← r + βp
        pass.run().map(drop)
    }
}

impl Krylov for PositiveCg {
    fn restart(&mut self, column: usize, r: &Field) -> Result<()> {
        convert(from_mut(&mut self.p[column]), from_ref(r))
    }

    fn resume(&mut self, column: usize, r: &Field, old: &Field, factor: f64) -> Result<()> {
        // p is r + βp′, and takes the new r.
        let mut pass = Fused::new(1);
        let [r, old] = [r, old].map(|field| pass.read(from_ref(field)));
        let p = pass.update(from_mut(&mut self.p[column]));
        pass.real_axpy(p, |_| -1.0, old, p);
        pass.real_axpy(p, |_| factor, p, r);
        pass.run().map(drop)
    }

    fn step(&mut self, m: &dyn Linear, vectors: &mut Vectors) -> Result<()> {
        let lattice = self.p[0].lattice().clone();
        let mut replay = std::mem::take(&mut self.replay);
        lattice.iteration(&mut replay, &mut || self.iterate(m, vectors))?;
        self.replay = replay;
        self.scalars.post()
    }

    fn squares(&mut self) -> Result<Vec<f64>> {
        Ok(self.scalars.receive()?.iter().map(|report| report[0]).collect())
    }

    fn remove(&mut self, column: usize) -> Result<()> {
        self.p.remove(column);
        self.w.remove(column);
        self.scalars.remove(column)
    }

    fn patience(&self, _: bool) -> usize {
        usize::MAX
    }
}
