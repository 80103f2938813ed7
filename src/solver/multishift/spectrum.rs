//! The smallest and the largest singular value of A, by the method of Lanczos.
//!
//! CG on noise builds the Lanczos matrix of A†A as it goes. Its residual cannot fall below the share
//! of an eigenvector in the noise before that matrix has found the eigenvalue.

use super::recursion::Coefficients;
use super::{InPrecision, MultiShift};
use crate::lattice::Field;
use crate::solver::{Method, Progress, Report, SolveError};

/// The residual falls to this fraction of an eigenvector's typical share.
const DEPTH: f64 = 1e-3;

/// Single precision finds a singular value to several digits if it is this share of the largest.
const SINGLE_RESOLVES: f64 = 2e-3;

/// Halvings of the interval, which leave an eigenvalue right to the last bit.
const BISECTIONS: usize = 80;

/// A row of a symmetric tridiagonal matrix.
struct Row {
    diagonal: f64,
    /// The square of the entry to the left of the diagonal.
    left_square: f64,
}

impl MultiShift<'_> {
    /// The two values, approached from within, starting from Gaussian `noise`. Collective.
    pub fn singular_range(
        &self,
        noise: &Field,
        progress: Progress,
    ) -> Result<[f64; 2], SolveError> {
        let rough = self.range_in(self.inner(), noise, progress);
        match rough {
            _ if self.rounded.is_empty() => rough,
            Ok([smallest, largest]) if smallest > SINGLE_RESOLVES * largest => rough,
            Err(SolveError::Runtime(_) | SolveError::Interrupted) => rough,
            _ => self.range_in(self.exact(), noise, progress),
        }
    }

    fn range_in(
        &self,
        a: InPrecision,
        noise: &Field,
        progress: Progress,
    ) -> Result<[f64; 2], SolveError> {
        let fall = DEPTH / (noise.dimension() as f64).sqrt();
        let mut budget = self.budget(progress);
        let steps = self.iterate(a, self.floor, noise, fall, None, &mut budget)?;
        let is_sound = |step: &Coefficients| step.alpha > 0.0 && step.rr.is_finite();
        match steps.iter().position(|step| !is_sound(step)) {
            None => {}
            // The curvature along a direction is lost in rounding, so that is a zero mode.
            Some(sound @ 1..) if steps[sound].rr.is_finite() => {
                return Ok([0.0, extreme_eigenvalues(&steps[..sound], BISECTIONS)[1].sqrt()]);
            }
            Some(_) => return Err(SolveError::NotFinite),
        }
        // A matrix that is cut short would make the range look narrower than it is.
        let residual = steps.iter().map(|step| step.beta.sqrt()).product();
        if budget.used >= budget.limit && residual > fall {
            let report = Report { method: Method::Cg, iterations: budget.used, residual };
            return Err(SolveError::NotConverged { report, tolerance: fall });
        }
        Ok(extreme_eigenvalues(&steps, BISECTIONS).map(f64::sqrt))
    }
}

/// The condition number of the operator, as far as these iterations have seen it, and to a few digits.
pub fn condition_number(steps: &[Coefficients]) -> f64 {
    let [smallest, largest] = extreme_eigenvalues(steps, BISECTIONS / 2);
    largest / smallest
}

fn extreme_eigenvalues(steps: &[Coefficients], bisections: usize) -> [f64; 2] {
    let earlier = [Coefficients::BEFORE_FIRST].iter().chain(steps);
    let row = |(step, last): (&Coefficients, &Coefficients)| Row {
        diagonal: 1.0 / step.alpha + last.beta / last.alpha,
        left_square: last.beta / (last.alpha * last.alpha),
    };
    let rows: Vec<_> = steps.iter().zip(earlier).map(row).collect();
    [1, rows.len()].map(|rank| eigenvalue(&rows, rank, bisections))
}

/// The `rank`th smallest eigenvalue of a positive tridiagonal matrix, by bisection on Sturm's count.
///
/// The matrix has a row for each iteration, so thousands for a light quark. This takes time in
/// proportion to that number, where a dense eigensolver would take its cube.
fn eigenvalue(rows: &[Row], rank: usize, bisections: usize) -> f64 {
    let mut low = 0.0;
    let mut high = 2.0 * rows.iter().map(|row| row.diagonal).sum::<f64>();
    for _ in 0..bisections {
        let middle = 0.5 * (low + high);
        if eigenvalues_below(rows, middle) < rank {
            low = middle;
        } else {
            high = middle;
        }
    }
    high
}

/// There are as many as the matrix less `x` has negative pivots.
fn eigenvalues_below(rows: &[Row], x: f64) -> usize {
    let mut pivot = 1.0;
    let mut count = 0;
    for row in rows {
        pivot = row.diagonal - x - row.left_square / pivot;
        count += usize::from(pivot < 0.0);
    }
    count
}
