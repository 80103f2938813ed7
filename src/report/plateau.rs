//! The constant that a sequence, such as an effective mass, tends to; and where it has done so.
//!
//! A constant fitted from the first time that χ² allows is biased by about its own error. So the
//! approach m + c·exp(−Δt) is fitted first, where the data are precise, and predicts how far excited
//! states shift the constant of each window. The window is the one that best trades that shift
//! against the statistical error. The shift is then subtracted. It and its own uncertainty are
//! added to the error.

use std::ops::Range;

use super::series::{Estimate, Series, dot};

/// With fewer configurations, not even the errors of the points are known.
pub const LEAST_CONFIGURATIONS: usize = 5;
/// The approach has three parameters.
const LEAST_POINTS: usize = 3;
/// In choosing the window, the shift counts this many times as much as the statistical error.
const SHIFT_WEIGHT: f64 = 2.5;
/// A shift that exceeds both twice the other errors and this part of the value leaves no plateau.
const LARGEST_SHIFT: f64 = 0.01;
/// The prior of the gap Δ is log-normal: its median in lattice units, and the width of ln Δ.
const GAP_PRIOR: (f64, f64) = (0.5, 0.6);
/// One exponential is not expected to describe the points to a smaller part of their value.
const MODEL_PRECISION: f64 = 1e-4;
/// A fit is rejected if its χ² is this many standard deviations high: p = 0.02.
const REJECTION: f64 = 2.05;

pub struct Plateau {
    /// The points that were averaged.
    pub window: Range<usize>,
    /// The shift is subtracted from its value, and included in its error.
    pub estimate: Estimate,
    pub statistical_error: f64,
    pub shift: f64,
    /// χ² of the constant over its expectation.
    pub chi2_per_dof: f64,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum NoPlateau {
    #[error("there are fewer than {LEAST_CONFIGURATIONS} configurations")]
    Configurations,
    #[error("too few time slices have a signal")]
    Points,
    #[error("the configurations do not differ")]
    Identical,
    #[error("the effective mass reaches no plateau")]
    Unsettled,
}

/// Fits points at consecutive times. Every window ends at the last.
pub fn plateau(points: &[Series]) -> Result<Plateau, NoPlateau> {
    let n = points.len();
    if n < LEAST_POINTS {
        return Err(NoPlateau::Points);
    }
    let fitter = Fitter::new(points).ok_or(NoPlateau::Identical)?;
    let longest = (n.min(LEAST_POINTS + 1)..=n).rev().find(|&k| fitter.approach(k).fits);
    let longest = longest.ok_or(NoPlateau::Unsettled)?;
    // The first point that χ² lets in tends to hold a further state, which would widen the gap.
    let length = if longest > LEAST_POINTS + 2 { longest - 1 } else { longest };
    let approach = fitter.approach(length);

    let cost = |(fit, shift): &(Constant, Shift)| fit.error.hypot(SHIFT_WEIGHT * shift.mean);
    let (fit, Shift { mean: shift, spread }) = (if n > 4 { 3 } else { 2 }..=length)
        .map(|k| fitter.constant(k))
        .map(|fit| {
            let shift = approach.shift(&fit.weights);
            (fit, shift)
        })
        .min_by(|a, b| cost(a).total_cmp(&cost(b)))
        .expect("there are enough points");

    let (k, value) = (fit.weights.len(), fit.value - shift);
    let series = Series::derived(value, fit.weights.iter().copied().zip(points.iter().rev()));
    let Estimate { error, tau_int, .. } = series.estimate();
    let statistical_error = error.unwrap_or(0.0) * fitter.optimism(k);
    let error = statistical_error.hypot(spread);
    if !(shift.abs() <= (2.0 * error).max(LARGEST_SHIFT * value.abs()) && error.is_finite()) {
        return Err(NoPlateau::Unsettled);
    }
    let estimate = Estimate { value, error: Some(error.hypot(shift)), tau_int };
    Ok(Plateau {
        window: n - k..n,
        estimate,
        statistical_error,
        shift,
        chi2_per_dof: fit.chi2_per_dof,
    })
}

/// Least squares with a correlation matrix R that is shrunk towards 1, the more so the fewer the
/// independent configurations are. Points are in reverse order, so that one Cholesky factor serves
/// all windows: the window of k points takes its first k rows.
struct Fitter {
    values: Vec<f64>,
    errors: Vec<f64>,
    /// The rows of L, where L Lᵀ = (1 − shrinkage) R + shrinkage.
    factor: Vec<Vec<f64>>,
    /// L⁻¹ R L⁻ᵀ, the covariance of whitened points.
    whitened: Vec<Vec<f64>>,
    shrinkage: f64,
    independent: f64,
}

struct Constant {
    value: f64,
    error: f64,
    weights: Vec<f64>,
    chi2_per_dof: f64,
}

struct Approach {
    fits: bool,
    states: Vec<Excited>,
}

/// The fit of c·exp(−Δt) for one Δ.
struct Excited {
    probability: f64,
    amplitude: f64,
    amplitude_variance: f64,
    decay: Vec<f64>,
}

/// What excited states add to a constant, over the posterior of c and Δ.
struct Shift {
    mean: f64,
    spread: f64,
}

impl Approach {
    fn shift(&self, weights: &[f64]) -> Shift {
        let (mut mean, mut square) = (0.0, 0.0);
        for Excited { probability, amplitude, amplitude_variance, decay } in &self.states {
            let unit = dot(weights, decay);
            mean += probability * amplitude * unit;
            square += probability * (amplitude * amplitude + amplitude_variance) * unit * unit;
        }
        Shift { mean, spread: (square - mean * mean).max(0.0).sqrt() }
    }
}

impl Fitter {
    /// None if a point does not fluctuate.
    fn new(points: &[Series]) -> Option<Self> {
        let (n, samples) = (points.len(), points[0].len() as f64);
        // One autocorrelation time for all, since noise in the ratios of errors spoils the weights.
        let tau =
            points.iter().filter_map(|point| point.estimate().tau_int).sum::<f64>() / n as f64;
        let independent = samples / (2.0 * tau);
        let shrinkage = (n as f64 / independent).clamp(0.01, 1.0);

        let rows: Vec<_> = points.iter().rev().map(|point| &point.deviations).collect();
        let norms: Vec<_> = rows.iter().map(|row| dot(row, row).sqrt()).collect();
        if !norms.iter().all(|norm| norm.is_normal()) {
            return None;
        }
        let mut correlation = vec![vec![0.0; n]; n];
        let mut factor: Vec<Vec<f64>> = Vec::new();
        for i in 0..n {
            let mut row = Vec::new();
            for j in 0..i {
                let r = dot(rows[i], rows[j]) / (norms[i] * norms[j]);
                (correlation[i][j], correlation[j][i]) = (r, r);
                row.push(((1.0 - shrinkage) * r - dot(&row, &factor[j])) / factor[j][j]);
            }
            correlation[i][i] = 1.0;
            row.push((1.0 - dot(&row, &row)).sqrt());
            factor.push(row);
        }
        let half: Vec<_> = correlation.into_iter().map(|row| forward(&factor, row)).collect();
        let column = |j: usize| forward(&factor, half.iter().map(|row| row[j]));
        let values: Vec<_> = points.iter().rev().map(|point| point.value).collect();
        let unit = ((samples - 1.0) * independent).sqrt().recip();
        let unit = unit.max(MODEL_PRECISION * values[n / 2].abs() / norms[n / 2]);
        Some(Self {
            values,
            errors: norms.iter().map(|norm| norm * unit).collect(),
            whitened: (0..n).map(column).collect(),
            factor,
            shrinkage,
            independent,
        })
    }

    fn whiten(&self, vector: &[f64]) -> Vec<f64> {
        forward(&self.factor, vector.iter().zip(&self.errors).map(|(x, error)| x / error))
    }

    /// An error that was estimated from few configurations, with weights that were tuned on them,
    /// is too small by about this factor.
    fn optimism(&self, k: usize) -> f64 {
        1.0 + (3.0 + (1.0 - self.shrinkage) * (k - 1) as f64) / self.independent
    }

    /// The whitened constant, the variance along it, and the mean variance across it.
    fn axis(&self, k: usize) -> (Vec<f64>, f64, f64) {
        let one = self.whiten(&vec![1.0; k]);
        let along =
            (0..k).map(|i| one[i] * dot(&self.whitened[i], &one)).sum::<f64>() / dot(&one, &one);
        let trace: f64 = (0..k).map(|i| self.whitened[i][i]).sum();
        // Points that move in step would demand more of the model than its form can give.
        (one, along, ((trace - along) / (k - 1) as f64).max(0.1))
    }

    fn constant(&self, k: usize) -> Constant {
        let (one, along, across) = self.axis(k);
        let (norm, y) = (dot(&one, &one), self.whiten(&self.values[..k]));
        let residual = reject(&y, &one);
        let mut weights = one.clone();
        for i in (0..k).rev() {
            let later: f64 = (i + 1..k).map(|j| self.factor[j][i] * weights[j]).sum();
            weights[i] = (weights[i] - later) / self.factor[i][i];
        }
        weights.iter_mut().zip(&self.errors).for_each(|(weight, error)| *weight /= error * norm);
        Constant {
            value: dot(&weights, &self.values),
            error: (along / norm).sqrt() * self.optimism(k),
            weights,
            chi2_per_dof: dot(&residual, &residual) / (across * (k - 1) as f64),
        }
    }

    /// For each Δ of a grid, m and c follow linearly.
    fn approach(&self, k: usize) -> Approach {
        let (one, _, across) = self.axis(k);
        let y = reject(&self.whiten(&self.values[..k]), &one);
        let variance = across * self.optimism(k);
        let (chi2, mut states): (Vec<_>, Vec<_>) = (-90..=90)
            .map(|step| {
                let z = f64::from(step) / 30.0;
                let gap = GAP_PRIOR.0 * (GAP_PRIOR.1 * z).exp();
                let decay: Vec<_> = (0..k).map(|i| (-gap * (k - 1 - i) as f64).exp()).collect();
                let shape = reject(&self.whiten(&decay), &one);
                let (norm, residual) = (dot(&shape, &shape), reject(&y, &shape));
                let (amplitude, amplitude_variance) = (dot(&y, &shape) / norm, variance / norm);
                let state = Excited { probability: 0.0, amplitude, amplitude_variance, decay };
                (dot(&residual, &residual) / variance + z * z, state)
            })
            .unzip();
        let best = chi2.iter().copied().fold(f64::INFINITY, f64::min);
        let weights = chi2.iter().map(|chi2| ((best - chi2) / 2.0).exp());
        let total: f64 = weights.clone().sum();
        states.iter_mut().zip(weights).for_each(|(state, w)| state.probability = w / total);
        // The prior counts as a point. The cube root of χ²/ν is close to normal (Wilson–Hilferty).
        let dof = (k - 2) as f64;
        let variance = 2.0 / (9.0 * dof);
        let fits = (best / dof).cbrt() < 1.0 - variance + REJECTION * variance.sqrt();
        Approach { fits, states }
    }
}

/// L⁻¹ v, for as many rows as v has.
fn forward(factor: &[Vec<f64>], vector: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let mut solution = Vec::new();
    for (row, x) in factor.iter().zip(vector) {
        solution.push((x - dot(row, &solution)) / row[solution.len()]);
    }
    solution
}

/// The part of `vector` that is orthogonal to `axis`.
fn reject(vector: &[f64], axis: &[f64]) -> Vec<f64> {
    let along = dot(vector, axis) / dot(axis, axis);
    vector.iter().zip(axis).map(|(x, a)| x - along * a).collect()
}
