//! The solutions of all shifts, from the residuals of the first (Jegerlehner, 1996).
//!
//! Moving them takes longer than the operator does, so they are moved once for a block of iterations.

use std::slice::from_ref;

use super::recursion::{BLOCK, Coefficients};
use crate::lattice::Field;
use crate::runtime::fused::{Fused, convert};
use crate::runtime::{MAX_COLUMNS, Precision, Result};
use crate::solver::columns::Columns;

/// A shifted system, whose residual is ζ times that of the first.
struct System {
    /// Its shift, less the first.
    excess: f64,
    zeta: f64,
    /// ζ over that of the iteration before.
    ratio: f64,
}

/// What a block adds to x, and makes of p, as factors of the old p and of each new residual.
struct BlockUpdate {
    x: [f64; BLOCK + 1],
    p: [f64; BLOCK + 1],
}

impl System {
    /// Follows iterations of the first system, after the one that came `last`.
    fn follow(&mut self, mut last: Coefficients, block: &[Coefficients]) -> BlockUpdate {
        let [mut x, mut p] = [[0.0; BLOCK + 1]; 2];
        p[0] = 1.0;
        for (k, &now) in block.iter().enumerate() {
            let lag = now.alpha * last.beta / last.alpha * (1.0 - self.ratio);
            self.ratio = 1.0 / (1.0 + now.alpha * self.excess + lag);
            self.zeta *= self.ratio;
            // x ← x + αp and p ← ζr + βp.
            for (x, p) in x.iter_mut().zip(&mut p) {
                *x += now.alpha * self.ratio * *p;
                *p *= now.beta * self.ratio * self.ratio;
            }
            p[k + 1] = self.zeta;
            last = now;
        }
        BlockUpdate { x, p }
    }
}

pub struct Shifted {
    solutions: Vec<Field>,
    /// What each solution has gained in single precision, once the iterations are in that.
    gains: Option<Vec<Field>>,
    /// Like the gains and the systems, only for the shifts that have not converged.
    directions: Vec<Field>,
    systems: Vec<System>,
}

impl Shifted {
    /// Zero solutions, in the precision of `b`, for rising shifts.
    pub fn new(shifts: &[f64], b: &Field) -> Result<Self> {
        let [solutions, mut directions] =
            [(); 2].map(|()| shifts.iter().map(|_| b.zeros_like()).collect::<Vec<_>>());
        directions.chunks_mut(MAX_COLUMNS).try_for_each(|copies| convert(copies, from_ref(b)))?;
        let system = |shift| System { excess: shift - shifts[0], zeta: 1.0, ratio: 1.0 };
        Ok(Self {
            solutions,
            gains: None,
            directions,
            systems: shifts.iter().map(system).collect(),
        })
    }

    pub fn go_on_in_single(&mut self) -> Result<()> {
        if self.gains.is_some() {
            return Ok(());
        }
        for p in &mut self.directions {
            *p = p.converted(Precision::Single)?;
        }
        self.gains = Some(self.directions.zeros_like());
        Ok(())
    }

    pub fn into_solutions(mut self) -> Result<Vec<Field>> {
        while !self.systems.is_empty() {
            self.finish_last()?;
        }
        Ok(self.solutions)
    }

    fn finish_last(&mut self) -> Result<()> {
        self.systems.pop();
        self.directions.pop();
        let gain = self.gains.as_mut().and_then(Vec::pop);
        gain.map_or(Ok(()), |gain| self.solutions[self.systems.len()].add_multiple(1.0, &gain))
    }

    /// Follows a block of iterations, after the one that came `last`, and drops the shifts whose
    /// |r|² has reached the `target`.
    pub fn follow(
        &mut self,
        last: Coefficients,
        block: &[Coefficients],
        residuals: &[Field],
        target: f64,
    ) -> Result<()> {
        let updates: Vec<_> =
            self.systems.iter_mut().map(|system| system.follow(last, block)).collect();
        let open = &mut self.gains.as_mut().unwrap_or(&mut self.solutions)[..updates.len()];
        let fields = open.chunks_mut(MAX_COLUMNS).zip(self.directions.chunks_mut(MAX_COLUMNS));
        for ((x, p), updates) in fields.zip(updates.chunks(MAX_COLUMNS)) {
            let mut pass = Fused::new(updates.len());
            let [x, p] = [x, p].map(|columns| pass.update(columns));
            let r: Vec<_> = residuals.iter().map(|r| pass.read(from_ref(r))).collect();
            // x is far larger than its step, so that is added once. It gathers in the place of p,
            // and the next p in that of the last residual, which has no part in the step.
            let (step, next) = (p, r[BLOCK - 1]);
            pass.scale(next, |c| updates[c].p[BLOCK], next);
            pass.real_axpy(next, |c| updates[c].p[0], p, next);
            pass.scale(step, |c| updates[c].x[0], p);
            for k in 1..BLOCK {
                pass.real_axpy(step, |c| updates[c].x[k], r[k - 1], step);
                pass.real_axpy(next, |c| updates[c].p[k], r[k - 1], next);
            }
            pass.real_axpy(x, |_| 1.0, step, x);
            pass.scale(p, |_| 1.0, next);
            pass.run()?;
        }
        // Larger shifts converge sooner.
        let rr = block.last().unwrap_or(&last).rr;
        while self.systems.last().is_some_and(|system| system.zeta.powi(2) * rr <= target) {
            self.finish_last()?;
        }
        Ok(())
    }
}
