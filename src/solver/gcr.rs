//! The generalised conjugate residual method (Eisenstat, Elman and Schultz, 1983), truncated to its
//! latest directions. It is flexible: each direction may come from a different preconditioner.
//!
//! Where a step gains little, the residual would only lead to the same direction again. The next
//! direction then comes from the last product, as in GMRES (Jiránek and Rozložník, 2010). That is
//! what carries a solve past a real mode near zero.

use std::collections::VecDeque;

use num_complex::Complex64;

use super::columns::{Columns, PerColumn};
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

/// Given a vector in place of the residual, sets the next z and w. It may use w as scratch.
pub type Search<'a, C> = &'a mut dyn FnMut([&mut C; 2], &C) -> Result<()>;

/// The latest directions. The fields of those that are dropped serve the next ones.
pub struct Directions<C> {
    /// The oldest first.
    latest: VecDeque<Direction<C>>,
    /// The most of those that a step leaves.
    kept: usize,
    /// The z and w of dropped directions.
    unused: Vec<[C; 2]>,
    /// What is preconditioned in place of the residual after a step has stagnated.
    lead: C,
}

/// The fields of a column: z and w of each kept direction, and of the new one.
pub const fn fields(kept: usize) -> usize {
    2 * (kept + 1)
}

impl<C: Columns> Directions<C> {
    /// For columns like the residual `r`.
    pub fn new(r: &C, kept: usize) -> Self {
        Self { latest: VecDeque::new(), kept, unused: Vec::new(), lead: r.zeros_like() }
    }

    /// Starts all columns afresh.
    pub fn forget_all(&mut self) {
        self.keep_latest(0);
    }

    /// Minimises the residual `r` of `x` along the direction that `search` finds, in the columns
    /// that are `active`. Returns each |r|². Collective.
    pub fn step(
        &mut self,
        [x, r]: [&mut C; 2],
        active: &dyn Fn(usize) -> bool,
        search: Search<C>,
    ) -> Result<Vec<f64>> {
        let [mut z, mut w] = self.unused.pop().unwrap_or_else(|| [r.zeros_like(), r.zeros_like()]);
        if self.prepare_lead(r)? {
            search([&mut z, &mut w], &self.lead)?;
            // Steps seldom stagnate, so this field is not part of the lasting workspace.
            self.lead.release();
        } else {
            search([&mut z, &mut w], r)?;
        }
        self.orthogonalise(&mut z, &mut w)?;

        let dots = C::dots(&[[&w, &w], [&w, r], [r, r]])?;
        let [w_w, w_r, r_r] = [dots[0], dots[1], dots[2]];
        let weight = |c: usize| if active(c) && w_w[c].re > 0.0 { 1.0 / w_w[c].re } else { 0.0 };
        let alpha = w.each(|c| finite_or_zero(w_r[c] * weight(c)));
        x.add(&[(alpha, &z)])?; // x ← x + αz
        r.add(&[(alpha.map(|alpha| -alpha), &w)])?; // r ← r − αw

        let square = |c: usize| match alpha[c] {
            Complex64::ZERO => f64::NAN,
            _ => (r_r[c].re - (alpha[c].conj() * w_r[c]).re).max(RESOLVED * r_r[c].re),
        };
        let lead = |c: usize| {
            let has_stagnated = square(c) > STAGNANT * r_r[c].re;
            if has_stagnated { (square(c) * weight(c)).sqrt() } else { 0.0 }
        };
        let columns = 0..w.count();
        let weights = columns.clone().map(weight).collect();
        let leads = columns.clone().map(lead).collect();
        self.latest.push_back(Direction { z, w, weights, leads });
        self.keep_latest(self.kept);
        Ok(columns.map(square).collect())
    }

    /// If the last step has stagnated in any column, sets `lead` to its product there, and to the
    /// residual in the other columns. Returns whether it has.
    fn prepare_lead(&mut self, r: &C) -> Result<bool> {
        let has_stagnated = |last: &&Direction<C>| last.leads.iter().any(|&lead| lead > 0.0);
        let Some(Direction { w, leads, .. }) = self.latest.back().filter(has_stagnated) else {
            return Ok(false);
        };
        let of_residual = r.each(|c| f64::from(leads[c] == 0.0).into());
        let of_product = r.each(|c| leads[c].into());
        self.lead.set(&[(of_residual, r), (of_product, w)])?;
        Ok(true)
    }

    /// Makes w orthogonal to the earlier ones, and keeps w = M z.
    fn orthogonalise(&self, z: &mut C, w: &mut C) -> Result<()> {
        let overlaps = C::dots(&self.latest.iter().map(|old| [&old.w, w]).collect::<Vec<_>>())?;
        let beta = |(old, overlap): (&Direction<C>, &PerColumn)| {
            w.each(|c| finite_or_zero(-overlap[c] * old.weights[c]))
        };
        let betas: Vec<_> = self.latest.iter().zip(&overlaps).map(beta).collect();
        let terms = || betas.iter().zip(&self.latest);
        w.add(&terms().map(|(&beta, old)| (beta, &old.w)).collect::<Vec<_>>())?;
        z.add(&terms().map(|(&beta, old)| (beta, &old.z)).collect::<Vec<_>>())
    }

    fn keep_latest(&mut self, count: usize) {
        let dropped = self.latest.drain(..self.latest.len().saturating_sub(count));
        self.unused.extend(dropped.map(|old| [old.z, old.w]));
    }
}

impl Directions<Vec<Field>> {
    /// Starts a column afresh.
    pub fn forget(&mut self, column: usize) {
        for old in &mut self.latest {
            old.z[column].clear();
            old.w[column].clear();
            old.weights[column] = 0.0;
            old.leads[column] = 0.0;
        }
    }

    pub fn remove(&mut self, column: usize) {
        for old in &mut self.latest {
            old.z.remove(column);
            old.w.remove(column);
            old.weights.remove(column);
            old.leads.remove(column);
        }
        for fields in self.unused.iter_mut().flatten().chain([&mut self.lead]) {
            fields.remove(column);
        }
    }
}
