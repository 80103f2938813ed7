//! Errors of means and of functions of means, by the Γ method (Wolff, hep-lat/0306017).

use std::fmt;
use std::sync::Arc;

use serde::Serialize;

/// Wolff's S: the assumed ratio of the slowest autocorrelation time to the integrated one.
const S: f64 = 2.0;

/// A shorter chain deviates too little from its own mean.
const LONG_CHAIN: usize = 30;

/// An estimate, and how each configuration deviates from it, to first order.
#[derive(Clone, Debug)]
pub struct Series {
    pub value: f64,
    pub deviations: Vec<f64>,
    /// The lengths of the independent chains that follow each other in `deviations`.
    chains: Arc<[usize]>,
}

/// A value with its standard error, and the integrated autocorrelation time in configurations.
/// One configuration has neither.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Estimate {
    pub value: f64,
    pub error: Option<f64>,
    pub tau_int: Option<f64>,
}

impl Estimate {
    /// A value without an error.
    pub fn exact(value: f64) -> Self {
        Self { value, error: None, tau_int: None }
    }
}

/// Estimates as a function of time.
#[derive(Default, Serialize)]
pub struct Curve {
    pub t: Vec<f64>,
    pub value: Vec<f64>,
    pub error: Vec<Option<f64>>,
}

impl Curve {
    pub fn of<'a>(points: impl Iterator<Item = (f64, &'a Series)>) -> Self {
        Self::of_estimates(points.map(|(t, y)| (t, y.estimate())))
    }

    /// Its points, without their τ_int.
    pub fn estimates(&self) -> impl Iterator<Item = (f64, Estimate)> {
        (0..self.t.len()).map(|i| {
            (self.t[i], Estimate { value: self.value[i], error: self.error[i], tau_int: None })
        })
    }

    pub fn of_estimates(points: impl Iterator<Item = (f64, Estimate)>) -> Self {
        let (t, value, error) = points.map(|(t, y)| (t, y.value, y.error)).collect();
        Self { t, value, error }
    }
}

impl Series {
    /// The mean of the samples of one chain.
    pub fn of_chain(samples: &[f64]) -> Self {
        Self::new(samples.iter().copied(), &Arc::from([samples.len()]))
    }

    /// The mean of one or more samples.
    pub fn new(samples: impl IntoIterator<Item = f64>, chains: &Arc<[usize]>) -> Self {
        let mut deviations: Vec<f64> = samples.into_iter().collect();
        assert_eq!(deviations.len(), chains.iter().sum::<usize>());
        // Measured from the first, equal samples deviate by exactly zero.
        let (first, count) = (deviations[0], deviations.len() as f64);
        let value = first + deviations.iter().map(|x| x - first).sum::<f64>() / count;
        deviations.iter_mut().for_each(|x| *x -= value);
        Self { value, deviations, chains: chains.clone() }
    }

    /// Of a plain mean, ⟨wx⟩ / ⟨w⟩ for these `weights` of its samples.
    pub fn weighted(mut self, weights: &[f64]) -> Self {
        let sum: f64 = weights.iter().sum();
        let shift = dot(weights, &self.deviations) / sum;
        let mean = sum / weights.len() as f64;
        self.deviations.iter_mut().zip(weights).for_each(|(x, w)| *x = (*x - shift) * w / mean);
        Self { value: self.value + shift, ..self }
    }

    /// A function of series on the same configurations, from its value and its partial derivatives.
    pub fn derived<'a>(value: f64, slopes: impl IntoIterator<Item = (f64, &'a Self)>) -> Self {
        let mut slopes = slopes.into_iter().peekable();
        let (_, first) = slopes.peek().expect("a function has an argument");
        let mut deviations = vec![0.0; first.len()];
        let chains = first.chains.clone();
        for (slope, series) in slopes {
            deviations.iter_mut().zip(&series.deviations).for_each(|(sum, x)| *sum += slope * x);
        }
        Self { value, deviations, chains }
    }

    /// A function of means, whose deviations come from leaving out each configuration in turn. Unlike
    /// the derivatives, that sees a configuration that dominates both parts of a ratio. None unless
    /// the function is always finite.
    pub fn jackknife<const K: usize>(
        means: [&Self; K],
        function: impl Fn([f64; K]) -> f64,
    ) -> Option<Self> {
        let others = means[0].len() as f64 - 1.0;
        let value = function(means.map(|mean| mean.value));
        let without = |i: usize| means.map(|mean| mean.value - mean.deviations[i] / others);
        let pseudovalue = |i: usize| value + others * (value - function(without(i)));
        let series = Self::new((0..means[0].len()).map(pseudovalue), &means[0].chains);
        series.value.is_finite().then_some(Self { value, ..series })
    }

    /// The same on more configurations, of which those that it lacks are not `present`.
    pub fn spread(&self, present: impl Iterator<Item = bool>, chains: Arc<[usize]>) -> Self {
        let weight = chains.iter().sum::<usize>() as f64 / self.len() as f64;
        let mut own = self.deviations.iter();
        let deviation =
            |is_present: bool| is_present.then(|| own.next()).flatten().map_or(0.0, |x| weight * x);
        Self { value: self.value, deviations: present.map(deviation).collect(), chains }
    }

    pub fn len(&self) -> usize {
        self.deviations.len()
    }

    /// The value on each configuration; of a function of means, to first order.
    pub fn samples(&self) -> impl Iterator<Item = f64> {
        self.deviations.iter().map(|deviation| self.value + deviation)
    }

    /// How many errors the value lies from zero. Without an error, that is very many.
    pub fn signal(&self) -> f64 {
        self.value.abs() / self.estimate().error.unwrap_or(0.0).max(f64::MIN_POSITIVE)
    }

    /// The third moment of the deviations, in units of their standard deviation.
    pub fn skewness(&self) -> f64 {
        let moment = |power| self.deviations.iter().map(|x| x.powi(power)).sum::<f64>();
        moment(3) / moment(2).powf(1.5) * (self.len() as f64).sqrt()
    }

    /// Whether a chain's first sample lies six standard deviations from its later half.
    pub fn starts_far_off(&self) -> bool {
        self.by_chain(&self.deviations).any(|chain| {
            let later = &chain[chain.len() / 2..];
            let variance = dot(later, later) / later.len() as f64 - mean(later).powi(2);
            later.len() >= 8 && (chain[0] - mean(later)).powi(2) > 36.0 * variance
        })
    }

    pub fn estimate(&self) -> Estimate {
        let value = self.value;
        let n = self.len() as f64;
        if self.len() < 2 {
            return Estimate { value, error: None, tau_int: None };
        }
        // The squares of a heavy quark's tail would underflow.
        let scale = self.deviations.iter().fold(f64::MIN_POSITIVE, |most, x| most.max(x.abs()));
        let scaled: Vec<f64> = self.deviations.iter().map(|x| x / scale).collect();
        let (mut error, mut tau) = self.gamma_method(&scaled);
        if self.chains.len() > 1 && self.chains.iter().all(|&length| length >= LONG_CHAIN) {
            // The chance differences of the chains' means would pass for a slow mode. So each is
            // measured from its own, unless they differ by more than chance: two, by four errors.
            let (mut centred, mut between) = (Vec::new(), 0.0);
            for chain in self.by_chain(&scaled) {
                let offset = mean(chain);
                centred.extend(chain.iter().map(|x| x - offset));
                between += offset * offset * chain.len() as f64 / n;
            }
            let (own_error, own_tau) = self.gamma_method(&centred);
            let dof = self.chains.len() as f64 - 1.0;
            // χ² has the mean dof and the variance 2 dof.
            let largest_chi2 = dof + 10.0 * (2.0 * dof).sqrt();
            if between < own_error * own_error * largest_chi2 {
                (error, tau) = (own_error, own_tau);
            } else {
                error = error.max((between / dof).sqrt());
            }
        }
        Estimate { value, error: Some(scale * error), tau_int: Some(tau) }
    }

    fn by_chain<'a>(&self, mut samples: &'a [f64]) -> impl Iterator<Item = &'a [f64]> {
        let next =
            move |&length| samples.split_off(..length).expect("the chains cover the samples");
        self.chains.iter().map(next)
    }

    /// The error and τ_int that these deviations give.
    fn gamma_method(&self, deviations: &[f64]) -> (f64, f64) {
        let n = self.len() as f64;
        let gamma = |lag: usize| {
            let mut sum = 0.0;
            let mut pairs = 0;
            for chain in self.by_chain(deviations).filter(|chain| chain.len() > lag) {
                sum += dot(chain, &chain[lag..]);
                pairs += chain.len() - lag;
            }
            sum / pairs as f64
        };
        let variance = gamma(0);
        let longest = self.chains.iter().max().unwrap_or(&0);
        let mut sum = 0.5;
        let mut window = 0;
        while variance > 0.0 && window + 1 < longest / 2 {
            window += 1;
            sum += gamma(window) / variance;
            // Stop where the sum's statistical error grows faster than its truncation error falls.
            let slowest = S / ((sum + 0.5) / (sum - 0.5)).ln();
            let w = window as f64;
            if sum <= 0.5 || (-w / slowest).exp() < slowest / (w * n).sqrt() {
                break;
            }
        }
        // The factor undoes the bias of measuring from the sample's own mean.
        let tau = sum.max(0.5) * (1.0 + (2 * window + 1) as f64 / n);
        ((2.0 * tau * variance / n).sqrt(), tau / (1.0 + 1.0 / n))
    }
}

fn mean(samples: &[f64]) -> f64 {
    samples.iter().sum::<f64>() / samples.len() as f64
}

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// As 0.4122(18), with two digits of the error.
impl fmt::Display for Estimate {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let error = self.error.filter(|error| error.is_normal());
        let size = self.value.abs().max(error.unwrap_or(0.0));
        let plain = size == 0.0 || (1e-4..1e5).contains(&size);
        let power = if plain { 0 } else { size.log10().floor() as i32 };
        let value = self.value / 10f64.powi(power);
        let unit = 10f64.powi(power);
        let mut text = match error.map(|error| error / unit) {
            None => format!("{value:.6}"),
            Some(error) => {
                // An error of 0.0996 rounds to (10), not (100).
                let places = (1.0 - (error / 0.995).log10().floor()).clamp(0.0, 16.0);
                let (digits, places) = (error * 10f64.powf(places), places as usize);
                match places {
                    1 => format!("{value:.1}({error:.1})"),
                    _ => format!("{value:.places$}({digits:.0})"),
                }
            }
        };
        if !plain {
            text += &format!("e{power}");
        }
        f.pad(&text)
    }
}
