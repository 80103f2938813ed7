//! Mixed precision by reliable updates (Sleijpen and van der Vorst, 1996).
//!
//! A Krylov method iterates in low precision. Whenever a column's residual has fallen far enough,
//! what it has gained is added to the solution in double precision, the residual is recomputed from
//! that, and the method goes on in the same Krylov space. The inner vectors are rescaled each time
//! so that the residual is about 1, which keeps them far from underflow.
//!
//! A GPU is kept one iteration ahead of the host. It is let to run dry only when a column *expects*
//! an update, from its last two residuals. An update that comes unexpected waits for one more
//! iteration. Both depend on the column alone, and hold on any ranks and back end.

use std::slice::{from_mut, from_ref};

use super::accuracy::Leftover;
use super::krylov::{Krylov, Vectors};
use super::quark_field::even_slice_norms;
use super::system::EvenOdd;
use super::{Linear, Progress, QuarkField, SolveError};
use crate::lattice::Field;
use crate::runtime::Result;
use crate::runtime::fused::Fused;

/// The residual of the even system is aimed this far below the tolerance, since the full system's
/// is a little larger.
const MARGIN: f64 = 0.9;

/// A column has stalled once this many updates have found it worse than the method claimed, since its
/// best residual was last halved.
const DISAPPOINTMENTS: usize = 8;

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

/// One column's solve, in double precision. It outlasts a change of method.
pub struct RightHandSide<'a> {
    system: EvenOdd<'a>,
    pub tolerance: f64,
    x: Field,
    /// The odd part of the solution, once that has converged. It then takes the room of the source.
    odd: Option<Field>,
    /// The norm of the even system's residual at `x`.
    residual: f64,
    /// What `residual` must reach before the true one is worth computing.
    target: f64,
    /// The `residual` below which the method hands the column back before it has converged.
    pause: f64,
    /// The true residual, once it has met the tolerance.
    converged: Option<f64>,
    pub iterations: usize,
    /// If it is wanted. It is complete once the column has converged.
    pub leftover: Option<Leftover>,
}

impl<'a> RightHandSide<'a> {
    pub fn new(system: EvenOdd<'a>, tolerance: f64) -> Result<Self, SolveError> {
        let norm = system.norm;
        if !norm.is_finite() {
            return Err(SolveError::NotFinite);
        }
        Ok(Self {
            x: system.zero(),
            odd: None,
            system,
            tolerance,
            residual: norm,
            target: MARGIN * tolerance * norm,
            pause: 0.0,
            converged: (norm == 0.0).then_some(0.0),
            iterations: 0,
            leftover: None,
        })
    }

    /// Records the [`Leftover`] on the way, where it costs no hop.
    pub fn with_leftover(self) -> Self {
        Self { leftover: Some(Leftover::default()), ..self }
    }

    /// Starts from this even part of the solution, which should be better than zero.
    pub fn with_guess(self, x: Field) -> Self {
        if self.converged.is_some() {
            self
        } else {
            Self { x, residual: 0.5 * self.residual, ..self }
        }
    }

    pub fn is_open(&self, max_iterations: usize) -> bool {
        self.converged.is_none() && self.iterations < max_iterations
    }

    pub fn is_paused(&self) -> bool {
        self.residual < self.pause
    }

    /// The residual of the even system.
    pub fn even_residual(&self) -> Result<Field> {
        let mut residual = self.system.image(&self.system.odd_part(&self.x)?)?;
        residual.add_multiple(-1.0, &self.x).map(|()| residual)
    }

    /// Adds a `correction` that lowers the residual, and pauses once that has fallen by a further `reduction`.
    pub fn improve(&mut self, correction: &Field, reduction: f64) -> Result<()> {
        let before = self.even_residual()?.norm2()?.sqrt();
        self.absorb(correction, 1.0)?;
        self.note_gain(correction.norm2()?.sqrt(), before);
        // A residual that is not below the source's norm would have the solution cleared.
        self.residual = before.min(0.5 * self.system.norm);
        self.pause = reduction * before;
        Ok(())
    }

    /// |b − D x| / |b|, which is infinite if the solution is not finite.
    pub fn true_residual(&self) -> Result<f64> {
        if let Some(residual) = self.converged {
            return Ok(residual);
        }
        let residual = self.system.residual(&self.x, &self.system.odd_part(&self.x)?)?.relative;
        Ok(if residual.is_nan() { f64::INFINITY } else { residual })
    }

    pub fn into_solution(self) -> Result<QuarkField> {
        let odd = self.odd.map_or_else(|| self.system.odd_part(&self.x), Ok)?;
        Ok(QuarkField([self.x, odd]))
    }

    pub fn into_even_part(self) -> Field {
        self.x
    }

    /// Adds `unit` times the correction to the solution.
    fn absorb(&mut self, correction: &Field, unit: f64) -> Result<()> {
        let mut pass = Fused::new(1);
        let correction = pass.read(from_ref(correction));
        let x = pass.update(from_mut(&mut self.x));
        pass.real_axpy(x, |_| unit, correction, x);
        pass.run().map(drop)
    }

    /// Notes that the solution has `moved` this far from where its residual was `before`.
    fn note_gain(&mut self, moved: f64, before: f64) {
        if let Some(leftover) = &mut self.leftover {
            leftover.gain = leftover.gain.max(moved / before);
        }
    }

    /// Recomputes the residual into `r`, in units of `unit`, and tests for convergence. The same
    /// pass keeps the `old` r, and clears the correction, whose norm it returns.
    fn recompute(&mut self, [r, old, correction]: [&mut Field; 3], unit: f64) -> Result<f64> {
        let odd = self.system.odd_part(&self.x)?;
        let image = self.system.image(&odd)?;
        let mut pass = Fused::new(1);
        let [difference, x] = [&image, &self.x].map(|field| pass.read(from_ref(field)));
        let [r, correction] = [r, correction].map(|field| pass.update(from_mut(field)));
        let old = pass.overwrite(from_mut(old));
        pass.scale(old, |_| 1.0, r);
        pass.real_axpy(difference, |_| -1.0, x, difference);
        pass.scale(r, |_| 1.0 / unit, difference);
        let [r_r, moved] = [r, correction].map(|field| pass.norm2(field));
        pass.scale(correction, |_| 0.0, correction);
        let sums = pass.run()?;
        self.residual = unit * sums.norm2(r_r, 0).sqrt();
        drop(image);
        if self.residual <= self.target {
            let full = self.system.residual(&self.x, &odd)?;
            self.converged = (full.relative <= self.tolerance).then_some(full.relative);
            self.target = MARGIN * self.residual * self.tolerance / full.relative;
            if let (Some(_), Some(leftover)) = (self.converged, &mut self.leftover) {
                leftover.slices = even_slice_norms(&full.even)?;
            }
            if self.converged.is_some() {
                self.system.release();
                self.odd = Some(odd);
            }
        }
        Ok(sums.norm2(moved, 0).sqrt())
    }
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
    disappointments: usize,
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
                worst = worst.max(iterated / state.column.system.norm);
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
        // What an earlier method left is kept only if it is better than nothing.
        if column.residual.is_nan() || column.residual >= column.system.norm {
            column.x.clear();
            column.residual = column.system.norm;
        }
        let unit = column.residual.max(column.system.norm * f64::EPSILON);
        let Vectors { r, correction, .. } = &mut self.vectors;
        column.recompute([&mut r[c], &mut self.old_residual, &mut correction[c]], unit)?;
        if column.converged.is_some() {
            return Ok(None);
        }
        self.method.restart(c, &self.vectors.r[c])?;
        Ok(Some(Convergence {
            unit,
            peak: column.residual,
            halved_to: column.residual,
            halved_at: column.iterations,
            best: column.residual,
            disappointments: 0,
            updated_at: column.iterations,
            last: column.residual,
            expects_update: self.must_wait_for(column),
            column,
        }))
    }

    /// Takes in an iteration's residual, updates if that is due, and says whether to go on.
    fn advance(&mut self, c: usize, state: &mut Convergence, iterated: f64) -> Result<bool> {
        let column = &mut *state.column;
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
        if !(is_due && state.expects_update) {
            let next = iterated * iterated / std::mem::replace(&mut state.last, iterated);
            state.expects_update = is_due || next <= threshold || self.must_wait_for(column);
            return Ok(true);
        }

        let (correction, before) = (&mut self.vectors.correction[c], column.residual);
        column.absorb(correction, state.unit)?;
        let floor = column.system.norm * f64::EPSILON;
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
            state.disappointments = 0;
        } else if !reliable {
            state.disappointments += 1;
        }
        state.best = state.best.min(column.residual);
        let hopeless = state.disappointments >= DISAPPOINTMENTS || !column.residual.is_finite();
        if column.converged.is_some() || giving_up || hopeless || column.is_paused() {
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
