//! Staggered and domain-wall quarks in the sea.

use super::*;
use crate::action::tests::settled;
use crate::gauge::Tangent;

const HISQ: &str = "action = 'hisq'\nmass = 0.3\nnaik_epsilon = -0.1";
const ASQTAD: &str = "action = 'asqtad'\nmass = 0.3\nu0 = 0.9";
const NAIVE: &str = "action = 'staggered'\nmass = 0.3";
const SHAMIR: &str = "action = 'domain_wall'\nmass = 0.3\nm5 = 1.3\nls = 2";
const MOEBIUS: &str = "action = 'domain_wall'\nmass = 0.2\nm5 = 1.5\nls = 4\nb = [1, 1.6, 1.3, 0.9]\nc = [0, 0.5, 0.3, -0.1]";
const PHASES: &str = "boundary = [-1, 0, 1, -1]\ntwist = [0.3, 0, -0.7, 0.2]";

/// Some flavours of the quark with these keys.
fn sea(keys: &[&str], count: usize, shifts: &[f64]) -> SeaQuark {
    let action = settled(&keys.join("\n")).action();
    let power = count as f64 / action.flavours_of_determinant() as f64;
    let flavours = match count {
        _ if power < 1.0 => Flavours::Root(Approximation {
            power,
            range: action.singular_range(),
            degree: Degree::Accuracy(1e-6),
        }),
        4 => Flavours::Whole,
        _ => Flavours::Two,
    };
    SeaQuark { action, ..quark(flavours, 0.0, shifts) }
}

fn on_stout_links(quark: SeaQuark) -> SeaQuark {
    SeaQuark { stout: Some(Stout { rho: 0.12, steps: 2, spatial: false }), ..quark }
}

#[test]
fn forces_of_staggered_quarks_match_finite_differences() {
    for quark in [
        sea(&[NAIVE], 4, &[0.4]),
        on_stout_links(sea(&[NAIVE, PHASES], 3, &[])),
        sea(&[ASQTAD, PHASES], 2, &[]),
        sea(&[HISQ, PHASES], 1, &[0.5]),
        on_stout_links(sea(&[HISQ], 4, &[])),
    ] {
        check_forces(GaugeAction::Wilson, Some(quark), false);
    }
}

#[test]
fn forces_of_domain_wall_quarks_match_finite_differences() {
    for quark in [
        sea(&[SHAMIR], 2, &[]),
        sea(&[MOEBIUS, PHASES, "anisotropy = { xi0 = 1.4, nu = 1.1 }"], 2, &[0.3]),
        on_stout_links(sea(&[SHAMIR, PHASES], 1, &[0.3])),
        sea(&[MOEBIUS], 1, &[]),
    ] {
        check_forces(GaugeAction::Wilson, Some(quark), false);
    }
}

/// Each complex number of a pseudofermion has the mean action 1, and the variance 1.
#[test]
fn the_heatbath_of_a_root_gives_the_action_of_its_degrees_of_freedom() {
    const DRAWS: u32 = 24;
    for (quark, numbers) in
        [(sea(&[MOEBIUS], 1, &[]), 128.0 * 48.0), (sea(&[HISQ], 1, &[]), 128.0 * 3.0f64)]
    {
        let hmc = chain(GaugeAction::Wilson, vec![quark]);
        let sum: f64 = on_one_rank(SIZE, |lattice| {
            let (mut system, _) = start(&hmc, &rough(lattice, false));
            (1..=DRAWS).map(|number| hmc.refresh(&mut system, number).unwrap()[2]).sum()
        });
        let expected = f64::from(DRAWS) * numbers;
        assert!((sum - expected).abs() < 4.0 * expected.sqrt(), "{sum} for {expected}");
    }
}

/// The mean over pseudofermions of a quark's force along the gauge force, and its error.
fn mean_force(quark: SeaQuark) -> [f64; 2] {
    const DRAWS: u32 = 2000;
    let hmc = chain(GaugeAction::Wilson, vec![quark]);
    let draws: Vec<f64> = on_one_rank(SIZE, |lattice| {
        let (mut system, _) = start(&hmc, &rough(lattice, false));
        let draw = |number| {
            hmc.refresh(&mut system, number).unwrap();
            system.momenta = Tangent::zero(lattice);
            system.kick(&[None, Some(1.0)]).unwrap();
            let [ahead, behind] = [1.0, -2.0].map(|time| {
                system.kick(&[Some(time), None]).unwrap();
                system.momenta.energy().unwrap()
            });
            0.5 * (ahead - behind)
        };
        (1..=DRAWS).map(draw).collect()
    });
    let count = f64::from(DRAWS);
    let mean = draws.iter().sum::<f64>() / count;
    let variance = draws.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / (count - 1.0);
    [mean, (variance / count).sqrt()]
}

/// The mean force is the derivative of ln det, and so in proportion to the flavours.
#[test]
#[ignore = "long"]
fn long_a_root_has_its_share_of_the_mean_force_of_the_whole_determinant() {
    for (keys, whole) in [(MOEBIUS, 2), (HISQ, 4)] {
        let [root, error] = mean_force(sea(&[keys], 1, &[]));
        let [expected, its_error] = mean_force(sea(&[keys], whole, &[])).map(|x| x / whole as f64);
        let error = error.hypot(its_error);
        println!("{root} for {expected}, with an error of {error}");
        assert!((root - expected).abs() < 4.0 * error, "{root} for {expected} ± {error}");
        assert!(error < 0.03 * expected.abs(), "an error of {error} could hide another power");
    }
}

fn staggered_seas() -> Hmc {
    Hmc {
        sea: vec![sea(&[HISQ], 2, &[0.5]), on_stout_links(sea(&[NAIVE, PHASES], 4, &[]))],
        ..nested()
    }
}

fn domain_wall_seas() -> Hmc {
    Hmc { sea: vec![sea(&[SHAMIR, PHASES], 2, &[0.3]), sea(&[SHAMIR], 1, &[])], ..nested() }
}

#[test]
fn their_trajectories_return_with_reversed_momenta() {
    [staggered_seas(), domain_wall_seas()]
        .into_iter()
        .for_each(|hmc| check_reversal(hmc, false, 1e-11));
}

#[test]
fn a_staggered_trajectory_has_the_same_bits_on_any_ranks() {
    check_bits(staggered_seas(), false);
}

#[test]
fn a_domain_wall_trajectory_has_the_same_bits_on_any_ranks() {
    check_bits(domain_wall_seas(), false);
}
