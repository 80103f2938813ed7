//! Numbers that are derived from fits, and carry all of their errors through every function.

use std::sync::Arc;

use nalgebra::DMatrix;

use super::series::{Estimate, Series};

/// A cause of error that is independent of the configurations and of every other, such as the choice
/// of one fit's window. It is known by its address.
pub type Cause = Arc<()>;

#[derive(Clone, Debug)]
pub struct Quantity {
    pub series: Series,
    /// How far one standard deviation of each cause moves the value.
    pub shifts: Vec<(Cause, f64)>,
}

impl From<Series> for Quantity {
    fn from(series: Series) -> Self {
        Self { series, shifts: Vec::new() }
    }
}

impl Quantity {
    pub fn value(&self) -> f64 {
        self.series.value
    }

    pub fn estimate(&self) -> Estimate {
        let estimate = self.series.estimate();
        let with_shifts =
            |error| self.shifts.iter().fold(error, |sum: f64, (_, shift)| sum.hypot(*shift));
        Estimate { error: estimate.error.map(with_shifts), ..estimate }
    }

    /// A function of quantities on the same configurations, from its value and its partial derivatives.
    fn derived(value: f64, slopes: &[(f64, &Self)]) -> Self {
        let mut shifts: Vec<(Cause, f64)> = Vec::new();
        for (slope, term) in slopes {
            for (cause, shift) in &term.shifts {
                match shifts.iter_mut().find(|(known, _)| Arc::ptr_eq(known, cause)) {
                    Some((_, sum)) => *sum += slope * shift,
                    None => shifts.push((cause.clone(), slope * shift)),
                }
            }
        }
        let series =
            Series::derived(value, slopes.iter().map(|(slope, term)| (*slope, &term.series)));
        Self { series, shifts }
    }

    /// A sum of multiples of quantities on the same configurations, of which there is at least one.
    pub fn sum(terms: &[(f64, &Self)]) -> Self {
        Self::derived(terms.iter().map(|(factor, term)| factor * term.value()).sum(), terms)
    }

    /// A smooth function of quantities on the same configurations. None unless it is finite.
    pub fn of<const K: usize>(
        arguments: [&Self; K],
        function: impl Fn([f64; K]) -> f64,
    ) -> Option<Self> {
        let values = arguments.map(Self::value);
        let slope = |k: usize| {
            let step = 1e-6 * values[k].abs().max(f64::MIN_POSITIVE);
            let moved = |by: f64| {
                function(std::array::from_fn(|i| values[i] + if i == k { by } else { 0.0 }))
            };
            ((moved(step) - moved(-step)) / (2.0 * step), arguments[k])
        };
        let (value, slopes) = (function(values), (0..K).map(slope).collect::<Vec<_>>());
        let is_finite = value.is_finite() && slopes.iter().all(|(slope, _)| slope.is_finite());
        is_finite.then(|| Self::derived(value, &slopes))
    }
}

/// A sum of `K` known functions, fitted to points with the weights of their errors. The points'
/// correlations enter the errors of the result, but not its weights.
pub struct Regression<const K: usize> {
    pub coefficients: [Quantity; K],
    /// By how many of its own errors the worst point misses the fit, if there are more than `K`.
    pub largest_miss: Option<f64>,
}

impl<const K: usize> Regression<K> {
    /// Each point has the functions' values, and its own. None unless they determine the coefficients.
    pub fn of(points: &[([f64; K], Quantity)]) -> Option<Self> {
        let errors: Vec<f64> =
            points.iter().map(|(_, y)| y.estimate().error).collect::<Option<_>>()?;
        let design = DMatrix::from_fn(points.len(), K, |i, k| points[i].0[k] / errors[i]);
        if points.len() < K || !design.iter().all(|x| x.is_finite()) {
            return None;
        }
        let factors = design.clone().qr();
        let (q, r) = (factors.q(), factors.r());
        if (0..K).any(|k| r[(k, k)].abs() <= 1e-10 * design.column(k).norm()) {
            return None;
        }
        let inverse = r.solve_upper_triangular(&q.transpose())?;
        let coefficients: [Quantity; K] = std::array::from_fn(|k| {
            let slopes: Vec<_> =
                (0..points.len()).map(|i| (inverse[(k, i)] / errors[i], &points[i].1)).collect();
            Quantity::sum(&slopes)
        });
        let miss = |((x, y), error): (&([f64; K], Quantity), f64)| {
            let fitted: f64 = x.iter().zip(&coefficients).map(|(x, c)| x * c.value()).sum();
            (y.value() - fitted).abs() / error
        };
        let largest_miss =
            (points.len() > K).then(|| points.iter().zip(errors).map(miss).fold(0.0, f64::max));
        Some(Self { coefficients, largest_miss })
    }
}
