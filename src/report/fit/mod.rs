//! A mass from correlated fits of one and two states to all windows, averaged with the weights of
//! Akaike's information criterion (Jay and Neil, arXiv:2008.01069).
//!
//! `covariance` weights the data, `states` fits one window, and `windows` goes through them all.

mod covariance;
mod states;
mod windows;

use nalgebra::{DVector, Matrix2};
use serde::{Serialize, Serializer};

use self::states::Solution;
pub use self::states::{Model, Tower};
pub use self::windows::LARGEST_CHI2_PER_DOF;
use self::windows::{Candidate, Fitter, LEAST_POINTS};
use super::quantity::{Cause, Quantity};
use super::series::{Estimate, Series, dot};

/// With fewer configurations, not even the errors of the points are known.
pub const LEAST_CONFIGURATIONS: usize = 5;
/// There is no plateau if the excited state still adds this part of the mass at the end of the window,
/// and two errors of the mass or five of that point.
const LARGEST_EXCESS: f64 = 0.03;

#[derive(Debug, Serialize)]
pub struct Fit {
    /// The first and last time slice of the fit with the largest weight.
    pub window: [usize; 2],
    #[serde(flatten)]
    pub estimate: Estimate,
    pub statistical_error: f64,
    /// The scatter of the fits.
    pub systematic_error: f64,
    /// How far one state on `window` would lie above the mass.
    pub excited_shift: f64,
    /// Of the fit with the largest weight, as is `states`.
    pub chi2_per_dof: f64,
    pub states: usize,
    /// How many were averaged.
    pub fits: usize,
    /// What each configuration contributes to the mass.
    #[serde(skip)]
    pub series: Series,
    /// The same with all of its error.
    #[serde(skip)]
    pub mass: Quantity,
    /// The A of a correlator's ground state A exp(−mt).
    #[serde(serialize_with = "as_estimate", skip_serializing_if = "Option::is_none")]
    pub amplitude: Option<Quantity>,
}

fn as_estimate<S: Serializer>(quantity: &Option<Quantity>, to: S) -> Result<S::Ok, S::Error> {
    quantity.as_ref().map(Quantity::estimate).serialize(to)
}

/// The user's own fit, in place of the average.
#[derive(Clone, Copy)]
pub struct Choice {
    /// The first and the last time slice.
    pub window: [usize; 2],
    pub states: usize,
}

/// Values at consecutive times from `first` on.
#[derive(Clone, Copy)]
pub struct Data<'a> {
    pub model: Model,
    pub first: usize,
    pub points: &'a [Series],
    /// The correlator that they were made of, from t = 0. Empty for a constant.
    pub slices: &'a [Series],
}

#[derive(Debug, thiserror::Error)]
pub enum NoFit {
    #[error("there are fewer than {LEAST_CONFIGURATIONS} configurations")]
    Configurations,
    #[error("too few time slices have a signal")]
    Points,
    #[error("the configurations do not differ")]
    Identical,
    #[error(
        "the effective mass reaches no plateau: the data reject every fit of one or two states"
    )]
    Rejected,
    #[error("the effective mass reaches no plateau before the signal or the lattice ends")]
    Unsettled,
    #[error("the plateau is too short or too noisy to determine the mass: the fits give {0}")]
    Undetermined(Estimate),
    #[error("the data do not resolve it beside the stronger state of the other sign")]
    Unresolved,
    #[error("the correlator grows with the distance")]
    Rising,
    #[error("the effective mass is within {0} errors of zero on every slice with a signal")]
    Flat(f64),
    #[error("the chosen window reaches past the slices from {0} to {1}")]
    Outside(usize, usize),
    #[error(
        "the correlator changes its sign within the chosen window, or the fit finds no minimum"
    )]
    Chosen,
}

/// The weighted average of all fits that the data accept.
pub fn average(data: Data) -> Result<Fit, NoFit> {
    if data.points.len() < LEAST_POINTS {
        return Err(NoFit::Points);
    }
    let fitter = Fitter::new(data.model, data.first, data.points).ok_or(NoFit::Identical)?;
    let candidates = fitter.candidates();
    let mixture = Mixture::of(&candidates).ok_or(NoFit::Rejected)?;
    let fit = mixture.fit(data, &fitter, true);

    let (best, error) = (mixture.best, fit.estimate.error.unwrap_or(0.0));
    let excess = mixture.mean(|fit| fit.solution.last_excess / fit.solution.last_slope).abs();
    let last_error = data.points[best.points.end - 1].estimate().error.unwrap_or(0.0);
    let is_visible = excess > (2.0 * error).min(5.0 * last_error / best.solution.last_slope);
    if !error.is_finite() || (is_visible && excess > LARGEST_EXCESS * fit.estimate.value.abs()) {
        return Err(NoFit::Unsettled);
    }
    Ok(fit)
}

/// One fit to all the data, whatever its χ².
pub fn single(data: Data, states: usize) -> Result<Fit, NoFit> {
    let fitter = Fitter::new(data.model, data.first, data.points).ok_or(NoFit::Identical)?;
    let only = [fitter.whole(states).ok_or(NoFit::Chosen)?];
    Ok(Mixture::of(&only).expect("there is a fit").fit(data, &fitter, false))
}

/// Fits with their weights.
struct Mixture<'a> {
    candidates: &'a [Candidate],
    best: &'a Candidate,
}

impl<'a> Mixture<'a> {
    fn of(candidates: &'a [Candidate]) -> Option<Self> {
        let best = candidates.iter().min_by(|a, b| a.criterion.total_cmp(&b.criterion))?;
        Some(Self { candidates, best })
    }

    fn mean(&self, of: impl Fn(&Candidate) -> f64) -> f64 {
        let weight = |fit: &Candidate| ((self.best.criterion - fit.criterion) / 2.0).exp();
        let total: f64 = self.candidates.iter().map(weight).sum();
        self.candidates.iter().map(|fit| weight(fit) * of(fit)).sum::<f64>() / total
    }

    /// The mean derivative by each of the `count` points, given those of a fit on its own window.
    fn slopes(&self, count: usize, of: fn(&Solution) -> &DVector<f64>) -> Vec<f64> {
        let slope = |fit: &Candidate, point: usize| match fit.points.contains(&point) {
            true => of(&fit.solution)[point - fit.points.start],
            false => 0.0,
        };
        (0..count).map(|point| self.mean(|fit| slope(fit, point))).collect()
    }

    /// A fit's mass, and the logarithm of its amplitude.
    fn values(fit: &Candidate, data: Data) -> [f64; 2] {
        let start = data.slices.get(data.first + fit.points.start);
        [fit.solution.mass, start.map_or(0.0, |slice| slice.value.abs().ln() + fit.solution.offset)]
    }

    /// The logarithm of the amplitude, with this `value`.
    fn log_amplitude(&self, data: Data, value: f64) -> Option<Series> {
        let starts = data.slices.get(data.first..data.first + data.points.len())?;
        let by_start = starts.iter().enumerate().map(|(point, slice)| {
            (self.mean(|fit| f64::from(fit.points.start == point)) / slice.value, slice)
        });
        let by_points =
            self.slopes(starts.len(), |fit| &fit.offset_slopes).into_iter().zip(data.points);
        Some(Series::derived(value, by_points.chain(by_start)))
    }

    fn fit(&self, data: Data, fitter: &Fitter, allows_for_skewness: bool) -> Fit {
        let centres = [0, 1].map(|k| self.mean(|fit| Self::values(fit, data)[k]));
        let miss = |fit: &Candidate, k: usize| Self::values(fit, data)[k] - centres[k];
        let scatter = Matrix2::from_fn(|i, j| self.mean(|fit| miss(fit, i) * miss(fit, j)));
        let from_priors =
            Matrix2::from_fn(|i, j| self.mean(|fit| fit.solution.from_priors[(i, j)]));
        let slopes = self.slopes(data.points.len(), |fit| &fit.slopes);
        let mut series = Series::derived(centres[0], slopes.into_iter().zip(data.points));
        let Estimate { error, tau_int, .. } = series.estimate();
        let propagated = error.unwrap_or(0.0);

        // Rare configurations with a large correlator lower the mass. A sample that lacks its share of
        // them has both too high a mass and too small an error, by amounts of the order of this.
        let lean = if allows_for_skewness {
            series.skewness() / (series.len() as f64).sqrt()
        } else {
            0.0
        };
        let shift = lean * propagated;
        let widening = 1.0 + lean.abs() / 2.0;
        series.value += shift;
        let statistical_error = (propagated * widening).hypot(from_priors[(0, 0)].sqrt());
        let systematic_error = scatter[(0, 0)].sqrt();

        // What the configurations do not explain, as two independent causes.
        let (other, causes) = (scatter + from_priors, [(); 2].map(Cause::new));
        let of_mass = other[(0, 0)].sqrt();
        let shared = if of_mass > 0.0 { other[(0, 1)] / of_mass } else { 0.0 };
        let whole = |series: &Series, value, shifts: [f64; 2]| Quantity {
            series: Series::derived(value, [(widening, series)]),
            shifts: causes.iter().cloned().zip(shifts).collect(),
        };
        let amplitude = self.log_amplitude(data, centres[1]).and_then(|log| {
            let follows = dot(&log.deviations, &series.deviations)
                / dot(&series.deviations, &series.deviations);
            let own = (other[(1, 1)] - shared * shared).max(0.0).sqrt();
            let sign = data.slices[data.first + self.best.points.start].value.signum();
            Quantity::of([&whole(&log, log.value + follows * shift, [shared, own])], |[log]| {
                sign * log.exp()
            })
        });

        let best = self.best;
        let value = series.value;
        let last_point = data.first + best.points.end - 1;
        Fit {
            window: [data.first + best.points.start, last_point + data.model.reach()],
            estimate: Estimate {
                value,
                error: Some(statistical_error.hypot(systematic_error)),
                tau_int,
            },
            statistical_error,
            systematic_error,
            excited_shift: fitter.one_state(best.points.clone()).map_or(0.0, |mass| mass - value),
            chi2_per_dof: best.chi2_per_dof(),
            states: best.states,
            fits: self.candidates.len(),
            mass: whole(&series, value, [of_mass, 0.0]),
            amplitude,
            series,
        }
    }
}
