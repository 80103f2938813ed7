//! Solving (D̂†D̂ + σ) x = b on the even sites for many shifts σ at once.
//!
//! Multi-shift CG (Jegerlehner, 1996) takes every shift as far as the inner precision goes. It allows
//! no reliable updates, so each shift's true residual is then computed in double precision, and
//! those that miss the tolerance are corrected by plain CG, twelve at a time.

mod cg;
mod spectrum;
#[cfg(test)]
mod tests;

use std::slice::{from_mut, from_ref};

use cg::{Budget, Column, add_corrections, multi_shift};

use super::{Method, Progress, Report, Settings, SolveError};
use crate::dirac::fused::{Fused, convert, norm2};
use crate::dirac::{
    CLOVER_REALS, Compression, Dirac, MAX_COLUMNS, Operator, Precision, SPINOR_REALS,
};
use crate::lattice::{Field, Parity};
use crate::runtime::Result;

/// Iterated residuals are aimed this far below the tolerance, since the true ones are larger.
const MARGIN: f64 = 0.7;

/// The fall of the residual beyond which iterations in single precision gain nothing.
const SINGLE_REACH: f64 = 1e-6;

/// Solves with one operator. Every method is collective.
pub struct MultiShift<'a> {
    exact: &'a Operator,
    /// `None` if it iterates in double precision.
    rounded: Option<Operator>,
    settings: Settings,
}

impl<'a> MultiShift<'a> {
    /// The bytes on each site that a solve needs at its peak, with its solutions.
    pub fn bytes_per_site(settings: &Settings, has_clover: bool, shifts: usize) -> usize {
        let spinor = 8 * SPINOR_REALS / 2;
        if inner_precision(settings) == Precision::Double {
            return (2 * shifts + 4) * spinor;
        }
        let rounded = Dirac::bytes_per_site(Compression::TwoRows, has_clover) / 2;
        rounded + (shifts + 3 + shifts.max(3 * shifts.min(MAX_COLUMNS))) * spinor
    }

    /// The bytes on each site of the operands of its largest kernel, a hop on a batch of shifts.
    pub fn operands_per_site(settings: &Settings, shifts: usize) -> usize {
        let reals = 3 * shifts.min(MAX_COLUMNS) * SPINOR_REALS + 8 * 12 + CLOVER_REALS;
        reals * inner_precision(settings).bytes() / 2
    }

    /// Of the settings, only the tolerance, the precision and the most iterations count.
    pub fn new(dirac: &'a Dirac, settings: Settings) -> Result<Self> {
        let is_rounded = inner_precision(&settings) == Precision::Single;
        let rounded = is_rounded.then(|| dirac.rounded_whole(Precision::Single)).transpose()?;
        Ok(Self { exact: dirac.exact(), rounded, settings })
    }

    fn inner(&self) -> &Operator {
        self.rounded.as_ref().unwrap_or(self.exact)
    }

    fn budget<'p>(&self, progress: Progress<'p>) -> Budget<'p> {
        Budget { used: 0, limit: self.settings.max_iterations, progress }
    }

    /// The solution for each of the rising `shifts`. All meet the tolerance with their true residuals.
    pub fn solve(
        &self,
        shifts: &[f64],
        b: &Field,
        progress: Progress,
    ) -> Result<(Vec<Field>, Report), SolveError> {
        let (tolerance, mut budget) = (self.settings.tolerance, self.budget(progress));
        let norm = norm2(b)?.sqrt();
        if !norm.is_finite() {
            return Err(SolveError::NotFinite);
        }
        let fall = (MARGIN * tolerance).max(reach(self.inner()));
        let (mut solutions, _) = multi_shift(self.inner(), shifts, b, fall, &mut budget)?;
        for x in solutions.iter_mut().filter(|_| self.rounded.is_some()) {
            let rounded = std::mem::replace(x, b.zeros_like());
            convert(from_mut(x), from_ref(&rounded))?;
        }

        let mut worst = 0.0f64;
        for (shifts, x) in shifts.chunks(MAX_COLUMNS).zip(solutions.chunks_mut(MAX_COLUMNS)) {
            worst = worst.max(self.correct(shifts, x, b, tolerance * norm, &mut budget)?);
        }
        let residual = if norm == 0.0 { 0.0 } else { worst / norm };
        let report = Report { method: Method::Cg, iterations: budget.used, residual };
        match (worst <= tolerance * norm, budget.used >= budget.limit) {
            (true, _) => Ok((solutions, report)),
            (false, true) => Err(SolveError::NotConverged { report, tolerance }),
            (false, false) => Err(SolveError::Stalled { report, tolerance }),
        }
    }

    /// Corrects up to twelve solutions until their true residuals are within `goal`, or stop
    /// falling even in double precision. Returns the largest, which is never NaN.
    fn correct(
        &self,
        shifts: &[f64],
        x: &mut [Field],
        b: &Field,
        goal: f64,
        budget: &mut Budget,
    ) -> Result<f64, SolveError> {
        let (mut operator, mut norms) = (self.inner(), vec![f64::INFINITY; shifts.len()]);
        let mut before = f64::INFINITY;
        loop {
            let (mut open, mut residuals) = (Vec::new(), Vec::new());
            for k in 0..shifts.len() {
                if norms[k] > goal {
                    let mut r = operator.columns(Parity::Even, 1);
                    norms[k] = self.residual(&mut r, shifts[k], &x[k], b)?;
                    if norms[k] > goal {
                        open.push(k);
                        residuals.extend(r);
                    }
                }
            }
            let worst = norms.iter().copied().fold(0.0, f64::max);
            let has_stalled = worst >= 0.5 * before;
            let is_exact = operator.precision() == Precision::Double;
            if open.is_empty() || budget.used >= budget.limit || (has_stalled && is_exact) {
                return Ok(worst);
            }
            if has_stalled {
                (operator, before) = (self.exact, f64::INFINITY);
                continue;
            }
            before = worst;
            let column = |(&k, x): (&usize, _)| Column {
                shift: shifts[k],
                rr: norms[k].powi(2),
                target: (MARGIN * goal).max(reach(operator) * norms[k]).powi(2),
                x,
            };
            let missing = x.iter_mut().enumerate().filter(|(k, _)| open.contains(k));
            let columns = open.iter().zip(missing.map(|(_, x)| x)).map(column).collect();
            add_corrections(operator, columns, residuals, budget)?;
        }
    }

    /// Sets r = b − (D̂†D̂ + σ) x, and returns its norm, or infinity in place of NaN.
    fn residual(&self, r: &mut [Field], shift: f64, x: &Field, b: &Field) -> Result<f64> {
        let (mut half, mut product) = ([x.zeros_like()], [x.zeros_like()]);
        self.exact.schur(&mut half, from_ref(x), false)?;
        self.exact.schur(&mut product, &half, true)?;
        let mut pass = Fused::new(1);
        let (b, x, sum) = (pass.read(from_ref(b)), pass.read(from_ref(x)), pass.read(&product));
        let r = pass.overwrite(r);
        pass.axpy(sum, |_| shift, x, sum);
        pass.axpy(r, |_| -1.0, sum, b);
        let norm = pass.norm2(r);
        let norm = pass.run()?.norm2(norm, 0).sqrt();
        Ok(if norm.is_nan() { f64::INFINITY } else { norm })
    }
}

/// Unless the user asks for less, double precision: correcting each shift by itself costs more than
/// single precision saves. Sixteen bits could not carry the recurrences between the shifts.
fn inner_precision(settings: &Settings) -> Precision {
    match settings.precision {
        None | Some(Precision::Double) => Precision::Double,
        Some(Precision::Single | Precision::Half) => Precision::Single,
    }
}

fn reach(operator: &Operator) -> f64 {
    if operator.precision() == Precision::Double { f64::EPSILON } else { SINGLE_REACH }
}
