//! The generalised conjugate residual method (Eisenstat, Elman and Schultz, 1983), truncated to its
//! latest directions. It is flexible: each direction may come from a different preconditioner.
//!
//! Where a step gains little, the residual would only lead to the same direction again. The next
//! direction then comes from the last product, as in GMRES (Jiránek and Rozložník, 2010). That is
//! what carries a solve past a real mode near zero.

use std::collections::VecDeque;

use num_complex::Complex64;

use super::columns::{Columns, Scalars};
use super::krylov::{RESOLVED, finite_or_zero};
use crate::lattice::Field;
use crate::runtime::Result;

/// A step that leaves more than this share of |r|² has stagnated.
const STAGNANT: f64 = 0.8;

/// A direction z, and w = M z, which is orthogonal to the w before it.
struct Direction<C> {
    z: C,
    w: C,
    /// Each 1 / |w|², or 0 for a column that is to make no use of it.
    weights: Vec<f64>,
    /// Each |r| / |w| if the step stagnated, and else 0.
    leads: Vec<f64>,
}

/// The latest directions, the oldest first.
pub struct Directions<C>(VecDeque<Direction<C>>);

impl<C: Columns> Directions<C> {
    pub fn new() -> Self {
        Self(VecDeque::new())
    }

    /// What to precondition next, unless it is the residual `r` itself.
    pub fn lead(&self, r: &C) -> Result<Option<C>> {
        let stagnated = |last: &&Direction<C>| last.leads.iter().any(|&lead| lead > 0.0);
        let Some(Direction { w, leads, .. }) = self.0.back().filter(stagnated) else {
            return Ok(None);
        };
        let terms =
            [(r.each(|c| f64::from(leads[c] == 0.0).into()), r), (r.each(|c| leads[c].into()), w)];
        r.zeros_like().set(&terms).map(Some)
    }

    /// Minimises the residual `r` of `x` along z, given w = M z, in the columns that are `active`.
    /// Keeps so many directions, and returns each |r|². Collective.
    pub fn step(
        &mut self,
        [mut z, mut w]: [C; 2],
        [x, r]: [&mut C; 2],
        active: impl Fn(usize) -> bool,
        kept: usize,
    ) -> Result<Vec<f64>> {
        let overlaps = C::dots(&self.0.iter().map(|old| [&old.w, &w]).collect::<Vec<_>>())?;
        let beta = |(old, overlap): (&Direction<C>, &Scalars)| {
            w.each(|c| finite_or_zero(-overlap[c] * old.weights[c]))
        };
        let betas: Vec<_> = self.0.iter().zip(&overlaps).map(beta).collect();
        let terms = || betas.iter().zip(&self.0);
        w.add(&terms().map(|(&beta, old)| (beta, &old.w)).collect::<Vec<_>>())?;
        z.add(&terms().map(|(&beta, old)| (beta, &old.z)).collect::<Vec<_>>())?;

        let dots = C::dots(&[[&w, &w], [&w, r], [r, r]])?;
        let (w_w, w_r, r_r) = (dots[0], dots[1], dots[2]);
        let weight = |c: usize| if active(c) && w_w[c].re > 0.0 { 1.0 / w_w[c].re } else { 0.0 };
        let alpha = w.each(|c| finite_or_zero(w_r[c] * weight(c)));
        x.add(&[(alpha, &z)])?; // x ← x + αz
        r.add(&[(alpha.map(|alpha| -alpha), &w)])?; // r ← r − αw

        let square = |c: usize| match alpha[c] {
            Complex64::ZERO => f64::NAN,
            _ => (r_r[c].re - (alpha[c].conj() * w_r[c]).re).max(RESOLVED * r_r[c].re),
        };
        let lead = |c: usize| match square(c) > STAGNANT * r_r[c].re {
            true => (square(c) * weight(c)).sqrt(),
            false => 0.0,
        };
        let [weights, leads, squares] = [&weight as &dyn Fn(usize) -> f64, &lead, &square]
            .map(|each| (0..w.count()).map(each).collect());
        self.0.push_back(Direction { z, w, weights, leads });
        self.0.drain(..self.0.len().saturating_sub(kept));
        Ok(squares)
    }
}

impl Directions<Vec<Field>> {
    /// Starts a column afresh.
    pub fn forget(&mut self, column: usize) {
        for old in &mut self.0 {
            old.z[column].clear();
            old.w[column].clear();
            (old.weights[column], old.leads[column]) = (0.0, 0.0);
        }
    }

    pub fn remove(&mut self, column: usize) {
        for old in &mut self.0 {
            old.z.remove(column);
            old.w.remove(column);
            old.weights.remove(column);
            old.leads.remove(column);
        }
    }
}
