//! Solving (A†A + σ) x = b for many shifts σ at once.
//!
//! One `recursion` of CG serves all `shifted` systems. That allows no reliable updates. But what
//! rounding adds to their residuals is in proportion to the residual at the time (van den Eshof and
//! Sleijpen, 2004), so the iterations go on in single precision once that is small enough, and on
//! a GPU later in 16 bits. Each shift's true residual is then computed in double, and any that
//! misses the tolerance gets a `correction`.

mod correction;
mod memory;
mod recursion;
mod shifted;
mod spectrum;
#[cfg(test)]
mod tests;

use std::slice::from_ref;

use correction::{Inexact, Normal, add_corrections};
use recursion::{BLOCK, Coefficients, Recursion};
use shifted::Shifted;

use super::{Linear, Method, Progress, Report, Settings, SolveError};
use crate::lattice::Field;
use crate::runtime::fused::Fused;
use crate::runtime::{MAX_COLUMNS, Precision, Result};

/// Iterated residuals are aimed this far below the tolerance, since the true ones are larger.
const MARGIN: f64 = 0.7;

/// The fall of the residual beyond which iterations in single precision gain nothing.
const SINGLE_REACH: f64 = 1e-6;

/// Single precision adds to a residual about this times the condition number, as a share of the
/// residual from which it takes over.
const SINGLE_GAP: f64 = 1.2e-8;

/// The same for 16 bits.
const HALF_GAP: f64 = 1.4e-5;

/// The condition number that the first block's estimate is taken to have grown from.
const FIRST_CONDITION: f64 = 20.0;

/// The shifts whose true residuals are computed together, in about the room that the iterations took.
fn checked_together(shifts: usize) -> usize {
    let groups = shifts.div_ceil(MAX_COLUMNS).max(2);
    let room = (shifts + Recursion::FIELDS) / Normal::FIELDS;
    shifts.div_ceil(groups).min(room).max(1)
}

/// A, and the precision of the fields that it takes.
#[derive(Clone, Copy)]
struct InPrecision<'a> {
    operator: &'a dyn Linear,
    precision: Precision,
}

/// Counts the iterations of a solve.
struct Budget<'p> {
    used: usize,
    limit: usize,
    progress: Progress<'p>,
}

impl Budget<'_> {
    /// Takes one iteration, if one is left.
    fn take(&mut self, residual: f64) -> Result<bool, SolveError> {
        if (self.progress)(self.used, residual).is_break() {
            return Err(SolveError::Interrupted);
        }
        let is_left = self.used < self.limit;
        self.used += usize::from(is_left);
        Ok(is_left)
    }
}

/// Solves with one operator. Every method is collective.
pub struct MultiShift<'a> {
    exact: Box<dyn Linear + 'a>,
    /// In ever lower precisions, unless the user asks for double throughout.
    rounded: Vec<(Box<dyn Linear + 'a>, Precision)>,
    settings: Settings,
    /// A part of every shift, and of every eigenvalue.
    floor: f64,
}

impl<'a> MultiShift<'a> {
    /// `operator_in` gives A in a precision. Of the settings, only the tolerance, the precision and
    /// the most iterations count.
    pub fn new(
        operator_in: &dyn Fn(Precision) -> Result<Box<dyn Linear + 'a>>,
        settings: Settings,
        on_gpu: bool,
    ) -> Result<Self> {
        let rounded = |&precision: &Precision| Ok((operator_in(precision)?, precision));
        let rounded =
            lower_precisions(&settings, on_gpu).iter().map(rounded).collect::<Result<_>>()?;
        Ok(Self { exact: operator_in(Precision::Double)?, rounded, settings, floor: 0.0 })
    }

    /// The same for A†A + `floor` in the place of A†A.
    pub fn above(self, floor: f64) -> Self {
        Self { floor, ..self }
    }

    fn exact(&self) -> InPrecision<'_> {
        InPrecision { operator: &*self.exact, precision: Precision::Double }
    }

    /// The operator in the next precision below this one, if there is one.
    fn below(&self, precision: Precision) -> Option<InPrecision<'_>> {
        let (operator, precision) =
            self.rounded.iter().find(|(_, lower)| lower.bytes() < precision.bytes())?;
        Some(InPrecision { operator: &**operator, precision: *precision })
    }

    /// The operator of corrections.
    fn inner(&self) -> InPrecision<'_> {
        self.below(Precision::Double).unwrap_or(self.exact())
    }

    /// The operator of the first iterations.
    fn first(&self) -> InPrecision<'_> {
        if starts_in_single(&self.settings) { self.inner() } else { self.exact() }
    }

    /// The shifts of A†A itself.
    fn with_floor(&self, shifts: &[f64]) -> Vec<f64> {
        shifts.iter().map(|shift| shift + self.floor).collect()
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
        if shifts.is_empty() {
            return Ok((Vec::new(), Report { method: Method::Cg, iterations: 0, residual: 0.0 }));
        }
        let tolerance = self.settings.tolerance;
        let norm = b.norm2()?.sqrt();
        let (mut solutions, Report { iterations, .. }) = self.approach(shifts, b, progress)?;
        let mut budget = Budget { used: iterations, ..self.budget(progress) };
        let shifts = self.with_floor(shifts);
        let mut worst = 0.0f64;
        let together = checked_together(shifts.len());
        for (shifts, x) in shifts.chunks(together).zip(solutions.chunks_mut(together)) {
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

    /// The same for at least one shift, as far as the common iterations take it. The report has their residual,
    /// and no true one is computed.
    pub fn approach(
        &self,
        shifts: &[f64],
        b: &Field,
        progress: Progress,
    ) -> Result<(Vec<Field>, Report), SolveError> {
        let shifts = self.with_floor(shifts);
        let mut budget = self.budget(progress);
        let square = b.norm2()?;
        if !square.is_finite() {
            return Err(SolveError::NotFinite);
        }
        let fall = (MARGIN * self.settings.tolerance).max(reach(self.first()));
        let mut shifted = Shifted::new(&shifts, b)?;
        if starts_in_single(&self.settings) {
            shifted.go_on_in_single()?;
        }
        let steps =
            self.iterate(self.first(), shifts[0], b, fall, Some(&mut shifted), &mut budget)?;
        let residual = steps.last().map_or(0.0, |last| (last.rr / square).sqrt());
        let report = Report { method: Method::Cg, iterations: budget.used, residual };
        Ok((shifted.into_solutions()?, report))
    }

    /// CG for one shift, until its iterated residual is `fall` times |b|. Returns the scalars of each
    /// iteration. Only for the sake of `shifted` solutions does it change its precision.
    fn iterate(
        &self,
        a: InPrecision,
        shift: f64,
        b: &Field,
        fall: f64,
        mut shifted: Option<&mut Shifted>,
        budget: &mut Budget,
    ) -> Result<Vec<Coefficients>, SolveError> {
        let start = b.norm2()?;
        let target = fall * fall * start;
        let mut recursion = Recursion::new(a, shift, b, start)?;
        let mut history = Vec::new();
        let mut last = Coefficients { rr: start, ..Coefficients::BEFORE_FIRST };
        let mut count = BLOCK;
        let mut seen_before = FIRST_CONDITION;
        while last.rr > target && last.rr.is_finite() && budget.used < budget.limit {
            let mut block = recursion.block(count.min(budget.limit - budget.used))?;
            // Past an exact solution the scalars mean nothing.
            let converged = block.iter().position(|step| step.rr <= target);
            block.truncate(converged.map_or(BLOCK, |k| k + 1));
            for step in &block {
                budget.take((step.rr / start).sqrt())?;
            }
            history.extend_from_slice(&block);
            let before = std::mem::replace(&mut last, block[block.len() - 1]);
            count = next_block_length(before.rr, last.rr, target, block.len());

            let Some(shifted) = &mut shifted else { continue };
            shifted.follow(before, &block, recursion.residuals(), target)?;
            if self.rounded.is_empty() || last.rr <= target {
                continue;
            }
            // Each block sees more of the spectrum, so the estimate is taken to grow once more as it just has.
            let seen = spectrum::condition_number(&history);
            let condition = seen * seen / seen_before;
            seen_before = seen;
            let suffices = |lower: &InPrecision| {
                let gap = if lower.precision == Precision::Half { HALF_GAP } else { SINGLE_GAP };
                (gap * condition).powi(2) * last.rr <= target
            };
            if let Some(lower) = self.below(recursion.a.precision).filter(suffices) {
                tracing::debug!(
                    "multi-shift CG goes on in {:?} after {} iterations",
                    lower.precision,
                    history.len()
                );
                recursion = recursion.with(lower)?;
                shifted.go_on_in_single()?;
            }
        }
        Ok(history)
    }

    /// Corrects a few solutions until their true residuals are within `goal`, or stop
    /// falling even in double precision. Returns the largest, which is never NaN.
    fn correct(
        &self,
        shifts: &[f64],
        x: &mut [Field],
        b: &Field,
        goal: f64,
        budget: &mut Budget,
    ) -> Result<f64, SolveError> {
        let mut a = self.inner();
        let mut before = f64::INFINITY;
        loop {
            let (residuals, norms) = self.residuals(shifts, x, b)?;
            let open: Vec<usize> = (0..x.len()).filter(|&k| norms[k] > goal).collect();
            let worst = norms.iter().copied().fold(0.0, f64::max);
            let has_stalled = worst >= 0.5 * before;
            let is_exact = a.precision == Precision::Double;
            if open.is_empty() || budget.used >= budget.limit || (has_stalled && is_exact) {
                return Ok(worst);
            }
            if has_stalled {
                a = self.exact();
                before = f64::INFINITY;
                continue;
            }
            before = worst;
            let column = |(k, x): (usize, _)| Inexact {
                shift: shifts[k],
                rr: norms[k].powi(2),
                target: (MARGIN * goal).max(reach(a) * norms[k]).powi(2),
                x,
            };
            let missing = x.iter_mut().enumerate().filter(|(k, _)| open.contains(k));
            let rounded = open.iter().map(|&k| residuals[k].converted(a.precision));
            let rounded = rounded.collect::<Result<_>>()?;
            drop(residuals);
            add_corrections(a.operator, missing.map(column).collect(), rounded, budget)?;
        }
    }

    /// Each b − (A†A + σ) x and its norm, which is infinite in place of NaN.
    fn residuals(&self, shifts: &[f64], x: &[Field], b: &Field) -> Result<(Vec<Field>, Vec<f64>)> {
        let mut normal = Normal::new(&*self.exact, x);
        normal.apply(x)?;
        let mut pass = Fused::new(x.len());
        let [b, solutions] = [from_ref(b), x].map(|fields| pass.read(fields));
        let r = pass.update(&mut normal.product);
        pass.real_axpy(r, |c| shifts[c], solutions, r);
        pass.real_axpy(r, |_| -1.0, r, b);
        let square = pass.norm2(r);
        let sums = pass.run()?;
        let norms = (0..x.len()).map(|c| sums.norm2(square, c).sqrt());
        let norms = norms.map(|norm| if norm.is_nan() { f64::INFINITY } else { norm });
        Ok((normal.product, norms.collect()))
    }
}

/// The iterations of the next block, after one of this `length` took |r|² from `before` to `after`. The
/// last block is only as long as that rate suggests.
fn next_block_length(before: f64, after: f64, target: f64, length: usize) -> usize {
    let blocks_left = (target / after).ln() / (after / before).ln();
    let needed = blocks_left * length as f64 + 1.5;
    if blocks_left > 0.0 { (needed as usize).min(BLOCK) } else { BLOCK }
}

/// The precisions below double that a solve may go through. A CPU gains nothing from 16 bits.
fn lower_precisions(settings: &Settings, on_gpu: bool) -> &'static [Precision] {
    match settings.precision {
        Some(Precision::Double) => &[],
        None if on_gpu => &[Precision::Single, Precision::Half],
        _ => &[Precision::Single],
    }
}

/// Also where `half` is asked for, since 16 bits could not carry the recurrences between the shifts.
fn starts_in_single(settings: &Settings) -> bool {
    matches!(settings.precision, Some(Precision::Single | Precision::Half))
}

/// The furthest that iterations in this precision take a residual.
fn reach(a: InPrecision) -> f64 {
    if a.precision == Precision::Double { f64::EPSILON } else { SINGLE_REACH }
}
