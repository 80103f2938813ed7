//! Mixed precision by reliable updates (Sleijpen and van der Vorst, 1996).
//!
//! A Krylov method iterates in low precision. Whenever a column's residual has fallen far enough,
//! what it has gained is added to the solution in double precision, the residual is recomputed from
//! that, and the method goes on in the same Krylov space. The inner vectors are rescaled each time
//! so that the residual is about 1, which keeps them far from underflow.
//!
//! The next iteration is queued before the host reads the last one's residuals, so that a GPU never
//! idles. The exception is when a column *expects* an update, from its last two residuals. An update
//! that comes unexpected waits for one more iteration. Both depend on the column alone, and hold on
//! any ranks and back end.

use super::krylov::{Krylov, Vectors};
use super::right_hand_side::RightHandSide;
use super::{Linear, Progress, SolveError};
use crate::lattice::Field;
use crate::runtime::Result;

/// A column has stalled once this many updates have forced a restart since its best residual was last
/// halved.
const MOST_RESTARTS: usize = 8;

/// A residual this far above the best so far has diverged.
const DIVERGED: f64 = 1e8;

/// When a method gives a column up.
#[derive(Clone, Copy)]
pub struct Limits {
    /// Of all methods together.
    pub max_iterations: usize,
    /// The iterations without halving the residual.
    pub patience: usize,
}

/// How a column converges under one method. Norms are in the units of the system.
struct Convergence<'c, 'a> {
    column: &'c mut RightHandSide<'a>,
    /// What 1 in the inner vectors stands for.
    unit: f64,
    /// The largest iterated residual since the last update.
    peak: f64,
    /// The last iterated residual that halved the one before, and its iteration.
    halved_to: f64,
    halved_at: usize,
    /// The best recomputed residual.
    best: f64,
    /// Those that updates have forced since `best` was last halved.
    restarts: usize,
    /// The iteration of the last update.
    updated_at: usize,
    /// The last iterated residual, or the recomputed one.
    last: f64,
    /// Whether the next iteration may be followed by an update, so that no other is queued yet.
    expects_update: bool,
}

/// A method at work on some columns.
pub struct Iteration<'m> {
    method: Box<dyn Krylov + 'm>,
    vectors: Vectors,
    /// A column's iterated residual, while an update puts the recomputed one in its place.
    old_residual: Field,
    limits: Limits,
}

impl<'m> Iteration<'m> {
    /// For a method that was made for these vectors.
    pub fn new(method: Box<dyn Krylov + 'm>, vectors: Vectors, limits: Limits) -> Self {
        let old_residual = vectors.r[0].zeros_like();
        Self { method, vectors, old_residual, limits }
    }

    /// Iterates until each column has converged, stalled or used up its iterations. Collective.
    pub fn run(
        mut self,
        m: &dyn Linear,
        columns: &mut [&mut RightHandSide],
        progress: Progress,
    ) -> Result<(), SolveError> {
        let mut open = Vec::new();
        for column in columns {
            match self.start(open.len(), column)? {
                Some(convergence) => open.push(convergence),
                None => self.remove(open.len())?,
            }
        }
        let mut is_ahead = false;
        while !open.is_empty() {
            if !is_ahead {
                self.method.step(m, &mut self.vectors)?;
            }
            is_ahead = !open.iter().any(|state| state.expects_update);
            if is_ahead {
                self.method.step(m, &mut self.vectors)?;
            }
            let squares = self.method.squares()?;
            let mut iterations = 0;
            let mut worst = 0.0f64;
            for c in (0..open.len()).rev() {
                let state = &mut open[c];
                let iterated = state.unit * squares[c].sqrt();
                state.column.iterations += 1;
                iterations = state.column.iterations.max(iterations);
                worst = worst.max(iterated / state.column.source_norm());
                if !self.advance(c, state, iterated)? {
                    open.remove(c);
                    self.remove(c)?;
                }
            }
            if progress(iterations, worst).is_break() {
                return Err(SolveError::Interrupted);
            }
        }
        Ok(())
    }

    fn remove(&mut self, c: usize) -> Result<()> {
        self.vectors.remove(c);
        self.method.remove(c)
    }

    /// Whether a column must be looked at after its next iteration, whatever its residual.
    fn must_wait_for(&self, column: &RightHandSide) -> bool {
        !self.method.runs_ahead() || column.iterations + 1 >= self.limits.max_iterations
    }

    /// Starts the method on column number `c`, unless that has converged already.
    fn start<'c, 'a>(
        &mut self,
        c: usize,
        column: &'c mut RightHandSide<'a>,
    ) -> Result<Option<Convergence<'c, 'a>>> {
        column.discard_useless_solution();
        let unit = column.residual.max(column.source_norm() * f64::EPSILON);
        let Vectors { r, correction, .. } = &mut self.vectors;
        column.recompute([&mut r[c], &mut self.old_residual, &mut correction[c]], unit)?;
        if column.has_converged() {
            return Ok(None);
        }
        self.method.restart(c, &self.vectors.r[c])?;
        Ok(Some(Convergence {
            unit,
            peak: column.residual,
            halved_to: column.residual,
            halved_at: column.iterations,
            best: column.residual,
            restarts: 0,
            updated_at: column.iterations,
            last: column.residual,
            expects_update: self.must_wait_for(column),
            column,
        }))
    }

    /// Takes in an iteration's residual, updates if that is due, and says whether to go on.
    fn advance(&mut self, c: usize, state: &mut Convergence, iterated: f64) -> Result<bool> {
        let column = &*state.column;
        state.peak = state.peak.max(iterated);
        if iterated < 0.5 * state.halved_to {
            state.halved_to = iterated;
            state.halved_at = column.iterations;
        }
        let stalled = column.iterations - state.halved_at >= self.limits.patience
            || iterated > DIVERGED * state.best;
        let giving_up = stalled || column.iterations >= self.limits.max_iterations;
        let precision = self.old_residual.precision();
        let interval = self.method.update_interval(precision, column.iterations - state.updated_at);
        let threshold = column.target.max(interval * state.peak);
        let is_due = giving_up || iterated.is_nan() || iterated <= threshold;
        if is_due && state.expects_update {
            return self.update(c, state, iterated, giving_up);
        }
        // The next residual, if it falls by the same factor again.
        let next = iterated * iterated / state.last;
        state.last = iterated;
        state.expects_update = is_due || next <= threshold || self.must_wait_for(column);
        Ok(true)
    }

    /// Makes a reliable update of column number `c`, and says whether to go on.
    fn update(
        &mut self,
        c: usize,
        state: &mut Convergence,
        iterated: f64,
        giving_up: bool,
    ) -> Result<bool> {
        let column = &mut *state.column;
        let correction = &mut self.vectors.correction[c];
        let before = column.residual;
        column.absorb(correction, state.unit)?;
        let floor = column.source_norm() * f64::EPSILON;
        let unit = if iterated.is_finite() { iterated } else { column.residual }.max(floor);
        let r = &mut self.vectors.r[c];
        let moved = state.unit * column.recompute([r, &mut self.old_residual, correction], unit)?;
        // A method that is diverging says nothing of the operator.
        if iterated < before {
            column.note_gain(moved, before);
        }

        // After a breakdown, or where rounding has cut the iterated residual loose from the true
        // one, the Krylov space is worthless.
        let reliable = column.residual <= 2.0 * iterated;
        if column.residual < 0.5 * state.best {
            state.restarts = 0;
        } else if !reliable {
            state.restarts += 1;
        }
        state.best = state.best.min(column.residual);
        let hopeless = state.restarts >= MOST_RESTARTS || !column.residual.is_finite();
        if column.has_converged() || giving_up || hopeless || column.is_paused() {
            return Ok(false);
        }
        if reliable {
            self.method.resume(c, r, &self.old_residual, state.unit / unit)?;
        } else {
            self.method.restart(c, r)?;
        }
        state.unit = unit;
        state.peak = column.residual;
        state.last = column.residual;
        state.updated_at = column.iterations;
        state.expects_update = self.must_wait_for(column);
        Ok(true)
    }
}
