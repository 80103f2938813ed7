//! Conjugate gradient on the normal equations, in the form that carries the residual of M itself
//! (Hestenes and Stiefel, 1952). It converges for any regular M, and |r| never grows.

use num_complex::Complex64;

use super::krylov::{Krylov, Linear, Vectors, finite_or_zero};
use crate::dirac::fused::Fused;
use crate::lattice::Field;
use crate::runtime::Result;

pub struct Cg;

impl Krylov for Cg {
    fn restart(&self, vectors: &mut Vectors, column: usize) -> Result<()> {
        vectors.p[column].clear();
        vectors.rho[column] = Complex64::ONE;
        Ok(())
    }

    fn resume(&self, vectors: &mut Vectors, column: usize, _: &Field, factor: f64) -> Result<()> {
        // p scales with the factor and ρ with its square, and they only ever enter as p / ρ.
        vectors.rho[column] *= factor;
        Ok(())
    }

    fn step(&self, m: &dyn Linear, vectors: &mut Vectors) -> Result<Vec<f64>> {
        let mut work = vectors.workspace();
        let Vectors { correction, r, p, rho, .. } = vectors;
        let columns = r.len();

        m.apply(&mut work, r, true)?; // z = M† r
        let mut pass = Fused::new(columns);
        let z = pass.read(&work);
        let z_z = pass.norm2(z);
        let sums = pass.run()?;

        let mut pass = Fused::new(columns);
        let (z, direction) = (pass.read(&work), pass.update(p));
        pass.axpy(direction, |c| finite_or_zero(sums.norm2(z_z, c) / rho[c]), direction, z); // p ← z + βp
        pass.run()?;
        *rho = (0..columns).map(|c| sums.norm2(z_z, c).into()).collect();

        m.apply(&mut work, p, false)?; // w = M p
        let mut pass = Fused::new(columns);
        let (w, residual) = (pass.read(&work), pass.read(r));
        let (w_r, w_w) = (pass.dot(w, residual), pass.norm2(w));
        let sums = pass.run()?;
        // This α minimises |r| along p even after rounding, or a new residual, has spoilt ρ.
        let alpha: Vec<_> =
            (0..columns).map(|c| finite_or_zero(sums.dot(w_r, c) / sums.norm2(w_w, c))).collect();

        let mut pass = Fused::new(columns);
        let (p, w, x, r) =
            (pass.read(p), pass.read(&work), pass.update(correction), pass.update(r));
        pass.axpy(x, |c| alpha[c], p, x); // x ← x + αp
        pass.axpy(r, |c| -alpha[c], w, r); // r ← r − αw
        let r_r = pass.norm2(r);
        let sums = pass.run()?;
        Ok((0..columns)
            .map(|c| if alpha[c] == Complex64::ZERO { f64::NAN } else { sums.norm2(r_r, c) })
            .collect())
    }

    fn patience(&self, _: bool) -> usize {
        usize::MAX
    }
}
