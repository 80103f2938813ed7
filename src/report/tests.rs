//! Errors and fits on synthetic data whose truth is known.

use std::f64::consts::TAU;
use std::ops::Range;
use std::sync::Arc;

use super::decay::Decay;
use super::effective::Effective;
use super::fit::NoFit;
use super::scale::Scale;
use super::series::{Estimate, Series};

/// Unit normal numbers from a seed.
struct Normal(u32, u32);

impl Normal {
    fn next(&mut self) -> f64 {
        self.1 += 1;
        let [a, b, ..] = rand_philox::philox4x32_10([self.1, 0, 0, 0], [self.0, 0]);
        let [u, v] = [a, b].map(|bits| (f64::from(bits) + 0.5) / 2f64.powi(32));
        (-2.0 * u.ln()).sqrt() * (TAU * v).cos()
    }

    /// The successor of `x` in a process of unit variance whose neighbours have this correlation.
    fn after(&mut self, x: f64, correlation: f64) -> f64 {
        correlation * x + (1.0 - correlation * correlation).sqrt() * self.next()
    }

    fn process(&mut self, length: usize, correlation: f64) -> Vec<f64> {
        let first = self.next();
        std::iter::successors(Some(first), |&x| Some(self.after(x, correlation)))
            .take(length)
            .collect()
    }
}

#[test]
fn errors_match_those_of_processes_with_known_autocorrelation() {
    for (correlation, chains) in [(0.0, vec![8000]), (0.8, vec![20000]), (0.8, vec![500; 40])] {
        let mut normal = Normal(1, 0);
        let samples: Vec<_> = chains.iter().flat_map(|&n| normal.process(n, correlation)).collect();
        let tau = 0.5 * (1.0 + correlation) / (1.0 - correlation);
        let n = samples.len() as f64;
        // At this size, squares underflow.
        let found = Series::new(samples.iter().map(|x| 1e-200 * x), &chains.into()).estimate();
        // The error of the error is √(window / n), at most 4% here.
        assert!((found.error.unwrap() / (1e-200 * (2.0 * tau / n).sqrt()) - 1.0).abs() < 0.1);
        assert!((found.tau_int.unwrap() / tau - 1.0).abs() < 0.2, "{found:?}");
    }
}

#[test]
fn chains_that_disagree_enlarge_the_error() {
    let error = |offset: f64| {
        let samples = Normal(2, 0).process(400, 0.0).into_iter().enumerate();
        let samples = samples.map(|(i, x)| if i < 200 { x } else { x + offset });
        Series::new(samples, &[200, 200].into()).estimate().error.unwrap()
    };
    assert!((error(0.0) / 0.05 - 1.0).abs() < 0.2 && (error(1.0) / 0.5 - 1.0).abs() < 0.3);
}

#[test]
fn two_samples_have_the_textbook_error_and_one_has_none() {
    let of = |samples: &[f64]| Series::new(samples.to_vec(), &[samples.len()].into()).estimate();
    assert!((of(&[1.0, 3.0]).error.unwrap() - 1.0).abs() < 0.15);
    assert_eq!(of(&[1.0]).error, None);
    assert_eq!(of(&[0.1; 7]).error, Some(0.0));
}

#[test]
fn estimates_print_two_digits_of_their_error() {
    for (value, error, text) in [
        (0.41223, Some(0.00182), "0.4122(18)"),
        (0.41223, Some(0.00999), "0.412(10)"),
        (-2.71, Some(1.44), "-2.7(1.4)"),
        (1234.5, Some(120.0), "1234(120)"),
        (3.216e-7, Some(1.1e-9), "3.216(11)e-7"),
        (0.5, None, "0.500000"),
        (0.0, Some(0.0), "0.000000"),
    ] {
        assert_eq!(Estimate { value, error, tau_int: None }.to_string(), text);
    }
}

/// A correlator on a periodic lattice.
#[derive(Clone, Copy, Debug)]
struct Model {
    decay: Decay,
    /// Masses and amplitudes, the ground state first.
    states: &'static [(f64, f64)],
    /// The same for those whose sign alternates.
    partners: &'static [(f64, f64)],
    /// One configuration's relative noise at t = 0, and the rate at which it grows.
    noise: (f64, f64),
    /// The correlation of neighbouring slices, and of consecutive configurations.
    correlation: (f64, f64),
    configurations: usize,
}

const PION: Model = Model {
    decay: Decay::Even { middle: 16.0 },
    states: &[(0.41, 1.0), (0.95, 1.5), (1.9, 6.0)],
    partners: &[],
    noise: (0.12, 0.05),
    correlation: (0.97, 0.3),
    configurations: 200,
};
const NUCLEON: Model = Model {
    decay: Decay::Forward { mirror: 16.0 },
    states: &[(0.82, 1.0), (1.35, 0.9)],
    partners: &[],
    noise: (0.08, 0.2),
    correlation: (0.9, 0.3),
    configurations: 200,
};

impl Model {
    fn sample(&self, seed: u32) -> Vec<Series> {
        let (Decay::Even { middle: half }
        | Decay::Odd { middle: half }
        | Decay::Forward { mirror: half }) = self.decay;
        let state = |m: f64, t: f64| match self.decay {
            Decay::Even { .. } => (-m * t).exp() + (-m * (2.0 * half - t)).exp(),
            Decay::Odd { .. } => (-m * t).exp() - (-m * (2.0 * half - t)).exp(),
            Decay::Forward { .. } => (-m * t).exp() - (-(m + 0.3) * (2.0 * half - t)).exp(),
        };
        let (mut normal, chains) = (Normal(seed, 0), Arc::from([self.configurations]));
        let mut noise = normal.process(self.configurations, self.correlation.1);
        let slice = |t: f64| {
            let (keep, fresh) =
                (self.correlation.0, normal.process(noise.len(), self.correlation.1));
            noise
                .iter_mut()
                .zip(fresh)
                .for_each(|(x, y)| *x = keep * *x + (1.0 - keep * keep).sqrt() * y);
            let sum =
                |states: &[(f64, f64)]| states.iter().map(|&(m, a)| a * state(m, t)).sum::<f64>();
            let mean = sum(self.states) + (-1f64).powf(t) * sum(self.partners);
            let size = self.noise.0 * (self.noise.1 * t).exp();
            Series::new(noise.iter().map(|x| mean * (1.0 + size * x)), &chains)
        };
        (0..=half as u32).map(f64::from).map(slice).collect()
    }

    fn fit(&self, seed: u32) -> Result<Estimate, NoFit> {
        Ok(Effective::mass(&self.sample(seed), self.decay, None).fit()?.estimate)
    }
}

#[test]
fn one_state_has_its_mass_at_every_time() {
    for decay in [PION.decay, Decay::Odd { middle: 16.0 }] {
        for states in [&[(0.05, 1.0)], &[(0.7, -3.0)], &[(9.0, 1.0)]] {
            let model = Model { decay, states, noise: (0.0, 0.0), configurations: 1, ..PION };
            let correlator = model.sample(0);
            let found = Effective::mass(&correlator, decay, None);
            let masses: Vec<_> = found.points.iter().flatten().map(|m| m.value).collect();
            assert!(masses.len() >= 14 && masses.iter().all(|m| (m - states[0].0).abs() < 1e-10));
        }
    }
}

/// For each ensemble of these seeds that gets a fit, (fit − truth) / error.
fn pulls(model: Model, seeds: Range<u32>) -> Vec<f64> {
    let pull = |fit: Estimate| (fit.value - model.states[0].0) / fit.error.unwrap();
    seeds.filter_map(|seed| model.fit(seed).ok()).map(pull).collect()
}

/// The mean of some pulls, and their shares within one and within two errors.
fn coverage(pulls: &[f64]) -> [f64; 3] {
    let n = pulls.len() as f64;
    let within = |errors: f64| pulls.iter().filter(|pull| pull.abs() < errors).count() as f64 / n;
    [pulls.iter().sum::<f64>() / n, within(1.0), within(2.0)]
}

const MODELS: [Model; 10] = [
    PION,
    NUCLEON,
    Model { decay: Decay::Even { middle: 32.0 }, ..PION },
    Model { decay: Decay::Forward { mirror: 32.0 }, ..NUCLEON },
    Model { decay: Decay::Odd { middle: 16.0 }, ..PION },
    Model { correlation: (0.0, 0.0), noise: (0.02, 0.0), ..PION },
    Model { states: &[(0.41, 1.0)], ..PION },
    Model { states: &[(0.41, 1.0), (0.8, -0.4)], ..PION },
    Model { states: &[(0.15, 1.0), (0.7, 1.0)], ..PION },
    Model { states: &[(0.55, 1.0), (1.0, 2.0), (2.0, 8.0)], noise: (0.1, 0.14), ..PION },
];

/// Fits `trials` ensembles of each model and size, and checks the pulls of all models together.
fn check_coverage(trials: u32) {
    for configurations in [10, 30, 100] {
        let of_model = |(model, k): (&Model, u32)| {
            let pulls = pulls(Model { configurations, ..*model }, k * trials..(k + 1) * trials);
            println!("    model {k}: {:.2?} in {} fits", coverage(&pulls), pulls.len());
            pulls
        };
        let pulls: Vec<_> = MODELS.iter().zip(0..).flat_map(of_model).collect();
        let unfitted = MODELS.len() * trials as usize - pulls.len();
        let [mean, one, two] = coverage(&pulls);
        let found = format!(
            "{configurations} configurations: mean pull {mean:.2}, {one:.3} within one error, \
             {two:.3} within two, {unfitted} without a fit"
        );
        println!("{found}");
        assert!(mean.abs() < 0.4 && (0.6..0.8).contains(&one) && two > 0.9, "{found}");
        assert!(20 * unfitted < pulls.len(), "{found}");
    }
}

#[test]
fn fits_cover_the_true_mass_as_often_as_their_errors_claim() {
    check_coverage(30);
}

#[test]
#[ignore = "long"]
fn long_fits_cover_the_true_mass_in_many_trials() {
    check_coverage(300);
}

#[test]
fn fits_allow_for_autocorrelation() {
    // τ_int is 4.5, so errors that ignored it would cover a quarter of the masses.
    let model = Model { correlation: (0.97, 0.8), configurations: 500, ..PION };
    let [mean, one, _] = coverage(&pulls(model, 0..100));
    // 100 trials give the share to 0.045.
    assert!(mean.abs() < 0.4 && (0.55..0.85).contains(&one), "{mean}, {one}");
}

#[test]
fn the_derivative_of_each_decay_is_that_of_its_value() {
    for decay in [PION.decay, NUCLEON.decay, Decay::Odd { middle: 16.0 }] {
        for (m, t) in [(0.05, 3.0), (0.4, 15.0), (2.5, 9.0)] {
            let difference = (decay.log(m + 1e-6, t).0 - decay.log(m - 1e-6, t).0) / 2e-6;
            assert!((decay.log(m, t).1 - difference).abs() < 1e-6, "{decay:?}");
        }
    }
}

#[test]
fn where_excited_states_outweigh_the_noise_the_error_still_covers_the_mass() {
    for model in [
        Model { noise: (0.01, 0.0), ..NUCLEON },
        Model { noise: (1e-3, 0.0), correlation: (0.0, 0.0), ..PION },
        Model { noise: (1e-6, 0.0), ..PION },
    ] {
        let pulls = pulls(model, 0..20);
        assert!(pulls.len() == 20 && pulls.iter().all(|p| p.abs() < 3.0), "{pulls:?}: {model:?}");
        assert!(model.fit(0).unwrap().error.unwrap() < 0.01 * model.states[0].0);
    }
}

#[test]
fn flow_scales_and_their_errors_are_those_of_a_known_curve() {
    // t²E = a (t + t²/10), so both conditions are quadratic equations.
    let amplitudes: Vec<_> =
        Normal(3, 0).process(100, 0.5).iter().map(|x| 0.1 + 0.002 * x).collect();
    let a = Series::new(amplitudes, &[100].into());
    let times: Vec<_> = (0..16).map(|k| 0.2 * f64::from(k)).collect();
    let at = |t: &f64| Series::derived(a.value * (t + 0.1 * t * t), [(t + 0.1 * t * t, &a)]);
    let flow: Vec<_> = times.iter().map(at).collect();
    let root = |a: f64, b: f64| ((1.0 + 1.2 * b / a).sqrt() - 1.0) / (2.0 * b);
    for (scale, b, power) in [(Scale::T0, 0.1, 1.0), (Scale::W0, 0.2, 0.5)] {
        let exact = |a: f64| root(a, b).powf(power);
        let found = scale.find(&times, &flow).unwrap().series.estimate();
        let error = a.estimate().error.unwrap();
        let expected = (exact(a.value - error) - exact(a.value + error)) / 2.0;
        assert!((found.value - exact(a.value)).abs() < 1e-12);
        assert!((found.error.unwrap() / expected - 1.0).abs() < 1e-3);
        assert!(scale.find(&times[..10], &flow[..10]).is_none());
    }
}

#[test]
fn data_without_a_plateau_get_no_mass() {
    let crowded = &[(0.3, 1.0), (0.42, 4.0), (0.6, 9.0), (0.9, 16.0)];
    for (model, reason) in [
        (Model { states: crowded, noise: (0.01, 0.0), ..PION }, "no plateau"),
        (Model { noise: (100.0, 0.0), ..PION }, "signal"),
        (Model { configurations: 4, ..PION }, "fewer than 5"),
        (Model { noise: (0.0, 0.0), ..PION }, "do not differ"),
    ] {
        for seed in 0..20 {
            let found = model.fit(seed).map_err(|failure| failure.to_string());
            let is_refused = found.as_ref().is_err_and(|text| text.contains(reason));
            assert!(is_refused, "{found:?} for {model:?}, seed {seed}");
        }
    }
}

#[test]
fn both_towers_of_an_oscillating_correlator_are_covered_by_their_errors() {
    let clear = Model { noise: (0.05, 0.08), correlation: (0.8, 0.0), ..PION };
    let models = [
        Model { partners: &[(0.7, 0.8)], ..clear },
        Model {
            states: &[(0.6, 1.0), (1.2, 1.0)],
            partners: &[(0.85, -1.5), (1.6, -1.0)],
            ..clear
        },
        Model { states: &[(0.75, -0.7)], partners: &[(0.45, 1.0), (1.0, 1.0)], ..clear },
        Model { states: &[(0.5, 0.1)], partners: &[(0.6, -1.0)], ..clear },
        Model { partners: &[(1.1, 0.9)], noise: (0.03, 0.15), ..NUCLEON },
    ];
    let mut pulls = [Vec::new(), Vec::new()];
    for (model, seed) in models.iter().flat_map(|model| (0..25).map(move |seed| (model, seed))) {
        let correlator = model.sample(seed);
        let towers = Effective::oscillating(&correlator, model.decay, None);
        for (tower, states) in towers.iter().zip([model.states, model.partners]) {
            let pull = |fit: Estimate| (fit.value - states[0].0) / fit.error.unwrap();
            pulls[usize::from(tower.is_weaker())].extend(tower.fit().map(|fit| pull(fit.estimate)));
        }
    }
    for pulls in pulls {
        let [mean, one, two] = coverage(&pulls);
        let found = format!(
            "{} fits: mean pull {mean:.2}, {one:.2} within one error, {two:.2} within two",
            pulls.len()
        );
        println!("{found}");
        assert!(pulls.len() > 115 && mean.abs() < 0.5 && one > 0.55 && two > 0.88, "{found}");
    }
}

#[test]
fn a_partner_that_is_not_there_gets_no_mass() {
    for seed in 0..10 {
        let correlator = Model { states: &[(1.5, 1.0)], noise: (0.05, 0.0), ..PION }.sample(seed);
        let [own, partner] =
            Effective::oscillating(&correlator, PION.decay, None).map(|tower| tower.fit());
        assert!((own.unwrap().estimate.value - 1.5).abs() < 0.002);
        assert!(matches!(partner, Err(NoFit::Unresolved)), "{partner:?}");
    }
}
