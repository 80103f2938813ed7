//! The smallest and the largest singular value of D̂, by the method of Lanczos.
//!
//! CG on noise builds the Lanczos matrix of D̂†D̂ as it goes. Its residual cannot fall below the share
//! of an eigenvector in the noise before that matrix has found the eigenvalue.

use super::MultiShift;
use super::cg::multi_shift;
use crate::dirac::gaussian_spinor;
use crate::math::random::Key;
use crate::solver::{Method, Progress, Report, SolveError};

/// The residual falls to this fraction of an eigenvector's typical share.
const DEPTH: f64 = 1e-3;

impl MultiShift<'_> {
    /// The two values, approached from within. Collective.
    pub fn singular_range(&self, progress: Progress) -> Result<[f64; 2], SolveError> {
        let (lattice, gauge) = (self.inner().lattice(), self.inner().hopping.gauge());
        let noise = gaussian_spinor(gauge, Key::new(0, "spectral range", ""), 0)?;
        let fall = DEPTH / (6.0 * lattice.geometry().volume() as f64).sqrt();
        let mut budget = self.budget(progress);
        let (_, steps) = multi_shift(self.inner(), &[0.0], &noise, fall, &mut budget)?;
        if !steps.as_flattened().iter().all(|x| x.is_finite()) {
            return Err(SolveError::NotFinite);
        }
        // A matrix that is cut short would make the range look narrower than it is.
        let residual = steps.iter().map(|[_, beta]| beta.sqrt()).product();
        if budget.used >= budget.limit && residual > fall {
            let report = Report { method: Method::Cg, iterations: budget.used, residual };
            return Err(SolveError::NotConverged { report, tolerance: fall });
        }
        // Each row's diagonal entry, and the square of the entry to its left.
        let earlier = [[1.0, 0.0]].iter().chain(&steps);
        let row = |([alpha, _], [last_alpha, last_beta]): (&[f64; 2], &[f64; 2])| {
            [1.0 / alpha + last_beta / last_alpha, last_beta / (last_alpha * last_alpha)]
        };
        let rows: Vec<_> = steps.iter().zip(earlier).map(row).collect();
        Ok([1, rows.len()].map(|rank| eigenvalue(&rows, rank).sqrt()))
    }
}

/// The `rank`th smallest eigenvalue of a positive tridiagonal matrix, by bisection on Sturm's count.
fn eigenvalue(rows: &[[f64; 2]], rank: usize) -> f64 {
    let count_below = |x: f64| {
        let pivots = rows.iter().scan(1.0, |pivot, [diagonal, left2]| {
            *pivot = diagonal - x - left2 / *pivot;
            Some(*pivot)
        });
        pivots.filter(|&pivot| pivot < 0.0).count()
    };
    let (mut low, mut high) = (0.0, 2.0 * rows.iter().map(|row| row[0]).sum::<f64>());
    for _ in 0..80 {
        let middle = 0.5 * (low + high);
        *if count_below(middle) < rank { &mut low } else { &mut high } = middle;
    }
    high
}
