//! Conjugate gradient on the normal equations, in the form that carries the residual of M itself
//! (Hestenes and Stiefel, 1952). It converges for any regular M, and |r| never grows.

use super::Linear;
use super::columns::Columns;
use super::krylov::{Krylov, RESOLVED, Vectors, quotient, real_quotient};
use crate::lattice::{Field, Lattice};
use crate::runtime::Result;
use crate::runtime::cuda::Replay;
use crate::runtime::fused::{Fused, Scalar, Scalars};
use crate::runtime::trace::{Complex, Real};

/// The last |z|².
const RHO: Scalar = Scalar::real(0);
const BETA: Scalar = Scalar::real(1);
const ALPHA: Scalar = Scalar::complex(2);
const MINUS_ALPHA: Scalar = Scalar::complex(4);

pub struct Cgnr {
    p: Vec<Field>,
    /// z = M† r in the first half of an iteration, and w = M p in the second.
    product: Vec<Field>,
    scalars: Scalars,
    replay: Replay,
}

impl Cgnr {
    /// Its own fields for each column: p, and the product.
    pub const FIELDS: usize = 2;

    pub fn new(vectors: &Vectors) -> Result<Self> {
        let [p, product] = [(); Self::FIELDS].map(|()| vectors.r.zeros_like());
        Ok(Self { p, product, scalars: Scalars::new(&vectors.r)?, replay: Replay::default() })
    }

    /// p ← M†r + βp.
    fn update_direction(
        &mut self,
        m: &dyn Linear,
        vectors: &mut Vectors,
        lattice: &Lattice,
    ) -> Result<()> {
        let mut pass = Fused::with(&mut self.scalars);
        let z = pass.update(&mut self.product);
        let z_z = pass.norm2(z);
        m.apply_then(&vectors.r, true, &mut vectors.work, pass)?;
        self.scalars.advance(lattice.comm(), "direction", |row| {
            row.set(BETA, real_quotient(row.norm2(z_z), row.real(RHO)));
            row.set(RHO, row.norm2(z_z));
        })?;

        let mut pass = Fused::with(&mut self.scalars);
        let z = pass.read(&self.product);
        let p = pass.update(&mut self.p);
        pass.axpy_with(p, BETA, p, z);
        pass.run().map(drop)
    }

    /// x ← x + αp and r ← r − αMp.
    fn descend(&mut self, m: &dyn Linear, vectors: &mut Vectors, lattice: &Lattice) -> Result<()> {
        let Vectors { correction, r, work } = vectors;
        let mut pass = Fused::with(&mut self.scalars);
        let w = pass.update(&mut self.product);
        let residual = pass.read(r);
        let w_r = pass.dot(w, residual);
        let [w_w, r_r] = [w, residual].map(|x| pass.norm2(x));
        m.apply_then(&self.p, false, work, pass)?;
        self.scalars.advance(lattice.comm(), "descend", |row| {
            // This α minimises |r| along p even after rounding, or a new residual, has spoilt ρ.
            let (w_r, r_r) = (row.dot(w_r), row.norm2(r_r));
            let alpha = quotient(w_r, Complex::new(row.norm2(w_w), 0.0));
            row.set(ALPHA, alpha);
            row.set(MINUS_ALPHA, -alpha);
            let square = (r_r - (alpha.conj() * w_r).re).max(r_r * RESOLVED);
            row.report(&[alpha.norm2().equals(0.0).select(Real::from(f64::NAN), square)]);
        })?;

        let mut pass = Fused::with(&mut self.scalars);
        let [p, w] = [&self.p, &self.product].map(|x| pass.read(x));
        let [x, r] = [correction, r].map(|x| pass.update(x));
        pass.axpy_with(x, ALPHA, p, x);
        pass.axpy_with(r, MINUS_ALPHA, w, r);
        pass.run().map(drop)
    }
}

impl Krylov for Cgnr {
    fn restart(&mut self, column: usize, _: &Field) -> Result<()> {
        self.p[column].clear();
        self.scalars.set(column, RHO, 1.0)
    }

    fn resume(&mut self, column: usize, _: &Field, _: &Field, factor: f64) -> Result<()> {
        // p scales with the factor and ρ with its square, and they only ever enter as p / ρ.
        self.scalars.change(column, RHO, |rho| rho * factor)
    }

    fn step(&mut self, m: &dyn Linear, vectors: &mut Vectors) -> Result<()> {
        let lattice = &self.p[0].lattice().clone();
        let mut replay = std::mem::take(&mut self.replay);
        lattice.iteration(&mut replay, &mut || {
            self.update_direction(m, vectors, lattice)?;
            self.descend(m, vectors, lattice)
        })?;
        self.replay = replay;
        self.scalars.post()
    }

    fn squares(&mut self) -> Result<Vec<f64>> {
        Ok(self.scalars.receive()?.iter().map(|report| report[0]).collect())
    }

    fn remove(&mut self, column: usize) -> Result<()> {
        self.p.remove(column);
        self.product.remove(column);
        self.scalars.remove(column)
    }

    fn patience(&self, _: bool) -> usize {
        usize::MAX
    }
}
