//! BiCGStab (van der Vorst, 1992).

use std::slice::from_ref;

use num_complex::Complex64;

use super::krylov::{Krylov, Linear, RESOLVED, Vectors, finite_or_zero};
use crate::dirac::Operator;
use crate::dirac::fused::Fused;
use crate::lattice::{Field, Parity};
use crate::math::random::Key;
use crate::runtime::Result;

/// Where the cosine between t and s is below this, the ω that minimises the residual is so small that
/// rounding takes over ρ, and light quarks stagnate. It is then enlarged as if the cosine were this
/// (Sleijpen and van der Vorst, 1995).
const LEAST_COSINE: f64 = 0.7;

pub struct BiCgStab {
    /// The shadow residual r̂. Noise cannot be orthogonal to the Krylov space by structure, as a
    /// point source can, and one field serves every column.
    shadow: Vec<Field>,
}

impl BiCgStab {
    pub fn new(operator: &Operator) -> Result<Self> {
        let mut shadow = operator.columns(Parity::Even, 1);
        shadow[0].fill_with_noise(Key::new(0, "shadow residual", ""), 0)?;
        Ok(Self { shadow })
    }
}

impl Krylov for BiCgStab {
    fn restart(&self, vectors: &mut Vectors, column: usize) -> Result<()> {
        let mut pass = Fused::new(1);
        let (shadow, r) = (pass.read(&self.shadow), pass.read(&vectors.r[column..=column]));
        let p = pass.overwrite(&mut vectors.p[column..=column]);
        pass.scale(p, |_| 1.0, r);
        let rho = pass.dot(shadow, r);
        vectors.rho[column] = pass.run()?.dot(rho, 0);
        Ok(())
    }

    fn resume(&self, vectors: &mut Vectors, column: usize, old: &Field, factor: f64) -> Result<()> {
        let mut pass = Fused::new(1);
        let (shadow, old) = (pass.read(&self.shadow), pass.read(from_ref(old)));
        let (r, p) =
            (pass.read(&vectors.r[column..=column]), pass.update(&mut vectors.p[column..=column]));
        pass.axpy(p, |_| -1.0, old, p); // p = r + β(…) takes the new r in place of the old
        pass.axpy(p, |_| factor, p, r);
        let rho = pass.dot(shadow, r);
        vectors.rho[column] = pass.run()?.dot(rho, 0);
        Ok(())
    }

    fn step(&self, m: &dyn Linear, vectors: &mut Vectors) -> Result<Vec<f64>> {
        let (mut v, mut t) = (vectors.workspace(), vectors.workspace());
        let Vectors { correction, r, p, rho, .. } = vectors;
        let columns = r.len();
        let each = |scalar: &dyn Fn(usize) -> Complex64| {
            (0..columns).map(|c| finite_or_zero(scalar(c))).collect::<Vec<_>>()
        };

        m.apply(&mut v, p, false)?;
        let mut pass = Fused::new(columns);
        let (shadow, product) = (pass.read(&self.shadow), pass.read(&v));
        let shadow_v = pass.dot(shadow, product);
        let first = pass.run()?;
        let alpha = each(&|c| rho[c] / first.dot(shadow_v, c));

        let mut pass = Fused::new(columns);
        let (product, s) = (pass.read(&v), pass.update(r));
        pass.axpy(s, |c| -alpha[c], product, s); // s = r − αv
        pass.run()?;

        m.apply(&mut t, r, false)?;
        let mut pass = Fused::new(columns);
        let (shadow, s, product) = (pass.read(&self.shadow), pass.read(r), pass.read(&t));
        let (t_s, t_t, s_s) = (pass.dot(product, s), pass.norm2(product), pass.norm2(s));
        let (shadow_s, shadow_t) = (pass.dot(shadow, s), pass.dot(shadow, product));
        let sums = pass.run()?;
        let omega = each(&|c| {
            let cosine = sums.dot(t_s, c).norm() / (sums.norm2(t_t, c) * sums.norm2(s_s, c)).sqrt();
            sums.dot(t_s, c) / sums.norm2(t_t, c) * (LEAST_COSINE / cosine).max(1.0)
        });
        // The next ρ and |r| are known before the next r, so the rest is one pass that no rank
        // waits for.
        *rho = each(&|c| sums.dot(shadow_s, c) - omega[c] * sums.dot(shadow_t, c));
        let beta = each(&|c| rho[c] / (first.dot(shadow_v, c) * omega[c]));

        let r_r = |c| {
            let (s_s, t_s) = (sums.norm2(s_s, c), sums.dot(t_s, c));
            (s_s - 2.0 * (omega[c].conj() * t_s).re + omega[c].norm_sqr() * sums.norm2(t_t, c))
                .max(RESOLVED * s_s)
        };

        let mut pass = Fused::new(columns);
        let (v, t) = (pass.read(&v), pass.read(&t));
        let (x, r, p) = (pass.update(correction), pass.update(r), pass.update(p));
        pass.axpy(x, |c| alpha[c], p, x); // x ← x + αp + ωs
        pass.axpy(x, |c| omega[c], r, x);
        pass.axpy(r, |c| -omega[c], t, r); // r = s − ωt
        pass.axpy(p, |c| -omega[c], v, p); // p ← r + β(p − ωv)
        pass.axpy(p, |c| beta[c], p, r);
        pass.run()?;
        Ok((0..columns)
            .map(|c| if beta[c] == Complex64::ZERO { f64::NAN } else { r_r(c) })
            .collect())
    }

    fn patience(&self, is_last: bool) -> usize {
        if is_last { usize::MAX } else { 600 }
    }
}
