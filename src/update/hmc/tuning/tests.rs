//! The tuner on made-up trajectories, whose ΔH and costs follow a known model.

use proptest::prelude::*;

use super::*;
use crate::gauge::GaugeAction;
use crate::math::random::Key;
use crate::math::rational::{Approximation, Degree};
use crate::testing::seeded;
use crate::update::hmc::tests::{chain, quark};
use crate::update::hmc::{Integrator, TermRecord};

const LOWEST: f64 = 0.02;

fn hmc(acceptance: f64) -> Hmc {
    let strange = Flavours::Root(Approximation {
        power: 0.5,
        range: [1e-3, 16.0],
        degree: Degree::Accuracy(1e-8),
    });
    let sea = vec![quark(Flavours::Two, 1.0, &[]), quark(strange, 1.0, &[])];
    let tuner = Some(Tuner { acceptance, keeps_levels: false, keeps_range: vec![false; 2] });
    Hmc { tuner, length: 1.0, ..chain(GaugeAction::Wilson, sea) }
}

/// The width of ΔH, which is 1 with this many `forces` of the fourth order. Those of the second need `penalty`
/// times as many.
fn width(tuning: &Tuning, [forces, penalty]: [f64; 2]) -> f64 {
    let integrator = tuning.levels[0].integrator;
    let needed = if integrator == Integrator::Omf4 { forces } else { penalty * forces };
    (needed / Level::evaluations(&tuning.levels)[0]).powi(integrator.order())
}

/// For a Gaussian ΔH of this width, erfc(σ / √8).
fn acceptance(width: f64) -> f64 {
    let density = |n: u32| (-(width / 8f64.sqrt() * (f64::from(n) + 0.5) / 1000.0).powi(2)).exp();
    1.0 - (0..1000).map(density).sum::<f64>() / 1000.0 * width / std::f64::consts::TAU.sqrt()
}

fn thermalise(hmc: &Hmc, total: usize, model: [f64; 2], seed: u64) -> Vec<Trajectory> {
    let mut history = Vec::new();
    for n in 0..total {
        let (scheme, tuning) = hmc.next_trial(&tried(&history), total);
        assert!(tuning.fits(hmc), "{tuning:?}");
        let [u, v] = ["u", "v"].map(|name| Key::new(seed, name, &n.to_string()).uniform());
        let (normal, sigma) =
            ((-2.0 * u.ln()).sqrt() * (std::f64::consts::TAU * v).cos(), width(&tuning, model));
        let cost = (100.0 * Level::evaluations(&tuning.levels)[0]) as usize;
        let term = TermRecord { force: 1.0, max_force: 2.0, iterations: cost, cost };
        history.push(Trajectory {
            delta_h: sigma * (normal + 0.5 * sigma),
            accepted: true,
            ran_away: false,
            steps: tuning.levels[0].steps,
            terms: vec![term; hmc.tuned(&tuning).term_names().len()],
            spectra: Vec::new(),
            trial: Some(Trial {
                scheme,
                tuning,
                spectra: vec![Some([LOWEST, 7.0]), Some([0.2, 7.0])],
            }),
        });
    }
    history
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn the_tuning_reaches_its_acceptance_with_the_cheaper_integrator(
        forces in 40.0..300.0f64, target in 0.7..0.9, is_second_cheaper: bool, seed in 0..1000u64,
    ) {
        let (hmc, model) = (hmc(target), [forces, if is_second_cheaper { 0.4 } else { 2.0 }]);
        let tuning = hmc.best_tuning(&thermalise(&hmc, 300, model, seed));
        let found = acceptance(width(&tuning, model));
        // Fifty samples fix the rejected share to a tenth, and one step more lowers it by up to a third.
        prop_assert!((0.5..1.7).contains(&((1.0 - found) / (1.0 - target))), "{found} for {tuning:?}");
        prop_assert_eq!(tuning.levels[0].integrator == Integrator::Omf2, is_second_cheaper);
        prop_assert_eq!(tuning.sea[1].range, Some([0.05, 8.4]));
        let shifts = &tuning.sea[0].hasenbusch;
        prop_assert!((1..=3).contains(&shifts.len()) && shifts[0] > LOWEST && shifts.is_sorted(), "{shifts:?}");
    }
}

#[test]
fn a_hopeless_scheme_loses_its_turn_and_the_next_does_not_inherit_its_steps() {
    let history = thermalise(&hmc(0.8), 300, [50.0, 20.0], 1);
    let tunings = Vec::from_iter(tried(&history).into_iter().map(|(_, trial)| &trial.tuning));
    let second_order = tunings.iter().filter(|one| one.levels[0].integrator == Integrator::Omf2);
    assert_eq!(second_order.count(), 2);
    assert!(tunings[150..].iter().all(|one| Level::evaluations(&one.levels)[0] < 200.0));
}

#[test]
fn what_the_user_has_given_stays() {
    let mut hmc = hmc(0.8);
    hmc.sea[0] = quark(Flavours::Two, 1.0, &[0.3]);
    hmc.tuner.as_mut().unwrap().keeps_range[1] = true;
    let tuned = hmc.tuned(&hmc.best_tuning(&thermalise(&hmc, FEWEST_TO_TUNE, [50.0, 2.0], 1)));
    assert_eq!(
        (&tuned.sea[0].shifts, tuned.sea[1].approximation()),
        (&vec![0.3], hmc.sea[1].approximation())
    );
    assert!((9..=16).contains(&tuned.levels[0].steps), "{:?}", tuned.levels);
}
