//! BiCGStab (van der Vorst, 1992), in a form with one reduction and one pass of its own.
//!
//! The usual form waits for r̂†Mp before it can make s = r − αMp. With f = M†r̂ that is f†p, which
//! follows from products of the iteration before (Yang and Brent, 2002). So all scalars come at
//! once, and s is made within the operator's last kernel. Each is predicted from products that were
//! just taken, so no error is handed on.

use std::slice::{from_mut, from_ref};

use super::Linear;
use super::columns::Columns;
use super::krylov::{Krylov, RESOLVED, Vectors, quotient};
use crate::lattice::Field;
use crate::math::random::Key;
use crate::runtime::cuda::Replay;
use crate::runtime::fused::{Dot, Fused, Norm2, Row, Scalar, Scalars};
use crate::runtime::trace::{Complex, Real};
use crate::runtime::{Precision, Result};

/// Where the cosine between t and s is below this, the ω that minimises the residual is so small that
/// rounding takes over ρ, and light quarks stagnate. It is then enlarged as if the cosine were this
/// (Sleijpen and van der Vorst, 1995).
const LEAST_COSINE: f64 = 0.7;

/// The factor of Mp in the next s.
const MINUS_NEXT_ALPHA: Scalar = Scalar::complex(0);

/// f†r.
const F_R: Scalar = Scalar::complex(12);

/// The factors of the pass that ends an iteration, with γ = βω / α.
const ALPHA: Scalar = Scalar::complex(2);
const OMEGA: Scalar = Scalar::complex(4);
const MINUS_OMEGA: Scalar = Scalar::complex(6);
const BETA: Scalar = Scalar::complex(8);
const MINUS_GAMMA: Scalar = Scalar::complex(10);

pub struct BiCgStab {
    /// The shadow residual r̂. Noise cannot be orthogonal to the Krylov space by structure, as a
    /// point source can, and one field serves every column.
    shadow: Field,
    f: Field,
    p: Vec<Field>,
    s: Vec<Field>,
    /// M s.
    t: Vec<Field>,
    scalars: Scalars,
    replay: Replay,
}

/// The sums of an iteration, with v = M p.
#[derive(Clone, Copy)]
struct Products {
    shadow_v: Dot,
    shadow_s: Dot,
    f_s: Dot,
    f_t: Dot,
    t_s: Dot,
    t_t: Norm2,
    s_s: Norm2,
}

impl Products {
    /// Reports the next |r|², or NaN after a breakdown.
    fn recurrence(self, row: &Row) {
        let [shadow_s, f_s, f_t, t_s] =
            [self.shadow_s, self.f_s, self.f_t, self.t_s].map(|dot| row.dot(dot));
        let [t_t, s_s] = [self.t_t, self.s_s].map(|norm| row.norm2(norm));
        let alpha = -row.complex(MINUS_NEXT_ALPHA);
        let stretch = ((t_t * s_s / t_s.norm2()).sqrt() * LEAST_COSINE).max(1.0);
        let omega = quotient(t_s * stretch, Complex::new(t_t, 0.0));
        // β makes f†(s + βp) vanish, and f†p is r̂†v.
        let beta = -quotient(f_s, row.dot(self.shadow_v));
        let gamma = quotient(beta * omega, alpha);
        // r̂†r and f†p after this iteration.
        let rho = shadow_s - omega * f_s;
        let sigma = Complex::dot([(-omega, f_t), (gamma, f_s - row.complex(F_R))]);
        let next_alpha = quotient(rho, sigma);
        row.set(MINUS_NEXT_ALPHA, -next_alpha);
        row.set(F_R, f_s - omega * f_t);
        row.set(ALPHA, alpha);
        row.set(OMEGA, omega);
        row.set(MINUS_OMEGA, -omega);
        row.set(BETA, beta);
        row.set(MINUS_GAMMA, -gamma);

        let square = s_s - (omega.conj() * t_s).re * 2.0 + omega.norm2() * t_t;
        let is_broken = omega.norm2().equals(0.0) | next_alpha.norm2().equals(0.0);
        row.report(&[is_broken.select(Real::from(f64::NAN), square.max(s_s * RESOLVED))]);
    }
}

impl BiCgStab {
    /// Its own fields for each column: p, s and t.
    pub const FIELDS: usize = 3;

    pub fn new(m: &dyn Linear, vectors: &mut Vectors) -> Result<Self> {
        let mut shadow = vectors.r[0].zeros_like();
        shadow.fill_with_noise(Key::new(0, "shadow residual", ""), 0)?;
        let mut f = shadow.zeros_like();
        m.apply(from_mut(&mut f), from_ref(&shadow), true, &mut vectors.work)?;
        let [p, s, t] = [(); Self::FIELDS].map(|()| vectors.r.zeros_like());
        Ok(Self {
            shadow,
            f,
            p,
            s,
            t,
            scalars: Scalars::new(&vectors.r)?,
            replay: Replay::default(),
        })
    }

    /// Gives a column's p = r + β(…) a new r, in place of an `old` one whose unit was larger by a
    /// factor, or else makes it that r. Finds the α for them.
    fn redirect(&mut self, column: usize, r: &Field, old: Option<(&Field, f64)>) -> Result<()> {
        let Self { shadow, f, p, scalars, .. } = self;
        scalars.of_column(column, |scalars| {
            let mut pass = Fused::with(scalars);
            let [hat, f] = [&*shadow, f].map(|x| pass.read(from_ref(x)));
            let new = pass.read(from_ref(r));
            let direction = from_mut(&mut p[column]);
            let direction =
                if old.is_some() { pass.update(direction) } else { pass.overwrite(direction) };
            match old {
                Some((old, factor)) => {
                    let old = pass.read(from_ref(old));
                    pass.real_axpy(direction, |_| -1.0, old, direction);
                    pass.real_axpy(direction, |_| factor, direction, new);
                }
                None => pass.scale(direction, |_| 1.0, new),
            }
            let [rho, sigma, f_r] =
                [(hat, new), (f, direction), (f, new)].map(|(x, y)| pass.dot(x, y));
            pass.run()?;
            scalars.advance(shadow.lattice().comm(), "first_alpha", |row| {
                row.set(MINUS_NEXT_ALPHA, -quotient(row.dot(rho), row.dot(sigma)));
                row.set(F_R, row.dot(f_r));
            })
        })
    }

    fn iterate(&mut self, m: &dyn Linear, vectors: &mut Vectors) -> Result<()> {
        let Vectors { correction, r, work } = vectors;

        let mut pass = Fused::with(&mut self.scalars);
        let v = pass.update(&mut self.s);
        let [shadow, old] = [from_ref(&self.shadow), r].map(|x| pass.read(x));
        let shadow_v = pass.dot(shadow, v);
        pass.axpy_with(v, MINUS_NEXT_ALPHA, v, old); // s = r − αv, in the place of v
        let shadow_s = pass.dot(shadow, v);
        m.apply_then(&self.p, false, work, pass)?;

        let mut pass = Fused::with(&mut self.scalars);
        let t = pass.update(&mut self.t);
        let [f, s] = [from_ref(&self.f), &self.s].map(|x| pass.read(x));
        let [f_s, f_t, t_s] = [(f, s), (f, t), (t, s)].map(|(x, y)| pass.dot(x, y));
        let [t_t, s_s] = [t, s].map(|x| pass.norm2(x));
        m.apply_then(&self.s, false, work, pass)?;

        let products = Products { shadow_v, shadow_s, f_s, f_t, t_s, t_t, s_s };
        let ranks = self.shadow.lattice().comm();
        self.scalars.advance(ranks, "bicgstab", |row| products.recurrence(row))?;

        let mut pass = Fused::with(&mut self.scalars);
        let [s, t] = [&self.s, &self.t].map(|x| pass.read(x));
        let [x, r, p] = [correction, r, &mut self.p].map(|x| pass.update(x));
        pass.axpy_with(x, ALPHA, p, x); // x ← x + αp + ωs
        pass.axpy_with(x, OMEGA, s, x);
        pass.axpy_with(t, MINUS_OMEGA, t, s); // the next r = s − ωt, for now in t
        pass.real_axpy(s, |_| -1.0, s, r); // αv = r − s, for now in s
        pass.axpy_with(p, BETA, p, t); // p ← r + β(p − ωv)
        pass.axpy_with(p, MINUS_GAMMA, s, p);
        pass.scale(r, |_| 1.0, t);
        pass.run().map(drop)
    }
}

impl Krylov for BiCgStab {
    fn restart(&mut self, column: usize, r: &Field) -> Result<()> {
        self.redirect(column, r, None)
    }

    fn resume(&mut self, column: usize, r: &Field, old: &Field, factor: f64) -> Result<()> {
        self.redirect(column, r, Some((old, factor)))
    }

    fn step(&mut self, m: &dyn Linear, vectors: &mut Vectors) -> Result<()> {
        let lattice = self.shadow.lattice().clone();
        let mut replay = std::mem::take(&mut self.replay);
        lattice.iteration(&mut replay, &mut || self.iterate(m, vectors))?;
        self.replay = replay;
        self.scalars.post()
    }

    fn squares(&mut self) -> Result<Vec<f64>> {
        Ok(self.scalars.receive()?.iter().map(|report| report[0]).collect())
    }

    fn remove(&mut self, column: usize) -> Result<()> {
        for fields in [&mut self.p, &mut self.s, &mut self.t] {
            fields.remove(column);
        }
        self.scalars.remove(column)
    }

    fn update_interval(&self, precision: Precision, iterations: usize) -> f64 {
        match precision {
            Precision::Double => 1e-8,
            // Rounding needs time to pile up, which only a light quark gives it.
            Precision::Single if iterations <= 25 => 1e-3,
            Precision::Half if iterations <= 80 => 2e-3,
            _ => 0.02,
        }
    }

    fn patience(&self, is_last: bool) -> usize {
        if is_last { usize::MAX } else { 600 }
    }
}
