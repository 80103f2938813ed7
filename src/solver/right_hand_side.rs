//! The state of one column's solve, in double precision.

use std::slice::{from_mut, from_ref};

use super::accuracy::Leftover;
use super::quark_field::even_slice_norms;
use super::system::EvenOdd;
use super::{QuarkField, SolveError};
use crate::lattice::Field;
use crate::runtime::Result;
use crate::runtime::fused::Fused;

/// The residual of the even system is aimed this far below the tolerance, since the full system's
/// is a little larger.
const MARGIN: f64 = 0.9;

/// A source with its solution so far. It outlasts a change of method.
pub struct RightHandSide<'a> {
    system: EvenOdd<'a>,
    pub tolerance: f64,
    x: Field,
    /// The odd part of the solution, once that has converged. It then takes the room of the source.
    odd: Option<Field>,
    /// The norm of the even system's residual at `x`.
    pub residual: f64,
    /// What `residual` must reach before the true one is worth computing.
    pub target: f64,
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

    /// Starts from this even part of the solution, if there is one. It should be better than zero.
    pub fn with_guess(self, guess: Option<Field>) -> Self {
        match guess {
            // Any residual below the source's norm keeps the guess, until the true one is computed.
            Some(x) if !self.has_converged() => Self { x, residual: 0.5 * self.residual, ..self },
            _ => self,
        }
    }

    /// Goes back to zero, unless the solution so far is better than that.
    pub fn discard_useless_solution(&mut self) {
        if self.residual.is_nan() || self.residual >= self.source_norm() {
            self.x.clear();
            self.residual = self.source_norm();
        }
    }

    /// |c b|, which every residual is measured against.
    pub fn source_norm(&self) -> f64 {
        self.system.norm
    }

    pub fn has_converged(&self) -> bool {
        self.converged.is_some()
    }

    pub fn is_open(&self, max_iterations: usize) -> bool {
        !self.has_converged() && self.iterations < max_iterations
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
        let odd = match self.odd {
            Some(odd) => odd,
            None => self.system.odd_part(&self.x)?,
        };
        Ok(QuarkField([self.x, odd]))
    }

    pub fn into_even_part(self) -> Field {
        self.x
    }

    /// Adds `unit` times the correction to the solution.
    pub fn absorb(&mut self, correction: &Field, unit: f64) -> Result<()> {
        let mut pass = Fused::new(1);
        let correction = pass.read(from_ref(correction));
        let x = pass.update(from_mut(&mut self.x));
        pass.real_axpy(x, |_| unit, correction, x);
        pass.run().map(drop)
    }

    /// Notes that the solution has `moved` this far from where its residual was `before`.
    pub fn note_gain(&mut self, moved: f64, before: f64) {
        if let Some(leftover) = &mut self.leftover {
            leftover.gain = leftover.gain.max(moved / before);
        }
    }

    /// Recomputes the residual into `r`, in units of `unit`, and tests for convergence. The same
    /// pass keeps the `old` r, and clears the correction, whose norm it returns.
    pub fn recompute(&mut self, [r, old, correction]: [&mut Field; 3], unit: f64) -> Result<f64> {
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
            self.test_convergence(odd)?;
        }
        Ok(sums.norm2(moved, 0).sqrt())
    }

    /// Computes the true residual, given the `odd` part of the solution. If that misses the tolerance,
    /// the target is lowered in proportion.
    fn test_convergence(&mut self, odd: Field) -> Result<()> {
        let full = self.system.residual(&self.x, &odd)?;
        self.target = MARGIN * self.residual * self.tolerance / full.relative;
        if full.relative <= self.tolerance {
            self.converged = Some(full.relative);
            if let Some(leftover) = &mut self.leftover {
                leftover.slices = even_slice_norms(&full.even)?;
            }
            self.system.release();
            self.odd = Some(odd);
        }
        Ok(())
    }
}
