//! Fitted masses, and the reasons for having none.

use std::fs;

use serde_json::{Value, json};

use crate::harness::{Scratch, list, read_json, real, reals};
use crate::report::{DECK, Noise, SLICES, assert_covers, decay, entry, invent};

/// Independent correlators in one result, which their momenta tell apart.
fn many(count: i32, mut correlator: impl FnMut() -> Value) -> Value {
    let with_momentum = |n| {
        let mut correlator = correlator();
        correlator["momentum"] = json!([n, 0, 0]);
        correlator
    };
    (0..count).map(with_momentum).collect()
}

/// A correlator whose effective mass at t is `mass(t)`. As in a real one, each step multiplies it by
/// a random factor, whose logarithm has the standard deviation `spread(t)`.
fn walk(
    noise: &mut Noise,
    channel: &str,
    mass: impl Fn(f64) -> f64,
    spread: impl Fn(f64) -> f64,
) -> Value {
    let mut correlator = noise.correlator(channel, 0, |_| 1.0);
    let mut values = vec![1.0];
    for t in (0..SLICES / 2).map(|t| t as f64) {
        let step = spread(t) * noise.draw() - spread(t).powi(2) / 2.0 - mass(t);
        values.push(values.last().unwrap() * step.exp());
    }
    correlator["re"] = (0..SLICES).map(|t| values[t.min(SLICES - t)]).collect();
    correlator
}

#[test]
fn no_mass_comes_from_a_fit_that_the_data_reject() {
    let scratch = Scratch::new();
    invent(&scratch, "cfg", 40, |result, noise| {
        let mut curvature = 0.0;
        result["baryons"] = many(100, || {
            // The effective mass is flat at first, and then falls, the faster the later the correlator.
            curvature += 0.0015;
            let mass = |t: f64| (1.82 - curvature * (t - 3.0).max(0.0).powi(2)).max(0.5);
            let mut nucleon = walk(noise, "nucleon", mass, |t| 0.1 + 0.025 * t);
            (7..SLICES).for_each(|t| nucleon["re"][t] = json!(1e-5 * noise.draw()));
            nucleon
        });
    });
    let found = scratch.report();
    for fit in list(&found["masses"]).iter().filter(|fit| fit["channel"] == "nucleon") {
        let [value, error, chi2] = ["value", "error", "chi2_per_dof"].map(|key| real(&fit[key]));
        assert!(chi2 < 3.0, "χ²/dof is {chi2}");
        // The ground state lies below every effective mass.
        let effective = ["value", "error"].map(|key| real(&fit["effective"][key][4]));
        assert!(
            value < effective[0] + 3.0 * error.hypot(effective[1]),
            "{value} ± {error}, {effective:?}"
        );
    }
    assert!(entry(&found["unfitted"], "nucleon")["reason"].as_str().unwrap().contains("plateau"));
}

#[test]
fn a_heavy_quark_is_fitted_on_its_whole_plateau() {
    let scratch = Scratch::new();
    let mass = |t: f64| 2.5 + 0.35 * (-0.4 * t).exp();
    invent(&scratch, "cfg", 30, |result, noise| {
        result["mesons"] = many(20, || {
            let mut pion = walk(noise, "pion", mass, |_| 0.15);
            // The state that goes round the other way doubles the middle.
            pion["re"][16] = json!(2.0 * real(&pion["re"][16]));
            pion
        });
    });
    let found = scratch.report();
    let pions: Vec<_> = list(&found["masses"]).iter().filter(|m| m["channel"] == "pion").collect();
    assert_eq!(pions.len(), 20);
    for pion in pions {
        let window = reals(&pion["window"]);
        assert!(window[0] <= 10.0 && window[1] >= 14.0, "{window:?}");
        assert_covers(pion, 2.5, 0.025);
    }
}

#[test]
fn a_mass_is_called_zero_only_if_it_is() {
    let scratch = Scratch::new();
    invent(&scratch, "cfg", 12, |result, noise| {
        // Three effective masses, the first of them far from zero.
        result["mesons"] = many(40, || {
            let mut pion = walk(noise, "pion", |_| 1.35, |t| 0.15 + 0.1 * t);
            (5..SLICES - 4).for_each(|t| pion["re"][t] = json!(1e-2 * noise.draw()));
            pion
        });
        result["baryons"] = json!([noise.correlator("nucleon", 0, |_| 1.0)]);
    });
    let found = scratch.report();
    for entry in list(&found["unfitted"]) {
        let reason = entry["reason"].as_str().unwrap();
        assert_eq!(reason.contains("errors of zero"), entry["channel"] == "nucleon", "{reason}");
    }
    assert!(entry(&found["unfitted"], "nucleon").is_object());
}

#[test]
fn a_correlator_that_must_vanish_says_so() {
    for (kind, vanishing) in
        [("point", [false; 3]), ("wall", [false, true, false]), ("z2", [false, true, true])]
    {
        let scratch = Scratch::new();
        invent(&scratch, "cfg", 30, |result, noise| {
            result["run"]["deck"] = json!(format!("{DECK}source.a.type = '{kind}'"));
            let pion = || noise.correlator("pion", 0, |t| decay(0.5, t) + decay(0.5, 32.0 - t));
            result["mesons"] = many(2, pion);
        });
        let found = scratch.report();
        let vanishes = |channel: &str, momentum: i32| {
            list(&found["unfitted"]).iter().any(|entry| {
                let is_it = entry["channel"] == channel && entry["momentum"][0] == momentum;
                is_it && entry["reason"].as_str().unwrap().contains("averages to zero")
            })
        };
        assert_eq!([vanishes("pion", 0), vanishes("pion", 1), vanishes("nucleon", 0)], vanishing);
    }
}

/// At this coupling four sites confine, so the chain has no slow mode.
const REAL_CHAIN: &str = r#"
lattice.size = [4, 4, 4, 16]
gauge.start = "hot"
generate = { beta = 5.4, thermalize = 50, separation = 2, configurations = 600, save = "none" }
quark.l = { kappa = 0.16, solver.tolerance = 1e-7 }
source.p.position = "random"
mesons = [{ quarks = ["l", "l"], source = "p", channels = ["pion", "a4p", "rho_x", "rho_y", "rho_z"] }]
"#;

#[test]
#[ignore = "long"]
fn long_samples_of_a_real_chain_cover_the_masses_of_the_whole() {
    let scratch = Scratch::new();
    scratch.run(1, REAL_CHAIN, &[]).ends_with(0);
    let whole = scratch.report();
    for size in [10, 30, 100] {
        let mut pulls = Vec::new();
        let samples = 600 / size;
        for sample in 0..samples {
            let folder = format!("{size}-{sample}");
            fs::create_dir_all(scratch.path(&folder).join("results")).unwrap();
            for name in (1..=size).map(|n| format!("cfg.{}", sample * size + n)) {
                let copy = scratch.path(&format!("{folder}/results/{name}.json"));
                fs::copy(scratch.result_path(&name), copy).unwrap();
            }
            scratch.latqcd(1, &["report", &folder]).ends_with(0);
            let found = read_json(&scratch.path(&folder).join("report.json"));
            pulls.extend(list(&found["masses"]).iter().map(|fit| {
                let truth = entry(&whole["masses"], fit["channel"].as_str().unwrap());
                (real(&fit["value"]) - real(&truth["value"])) / real(&fit["error"])
            }));
        }
        let unfitted = samples * list(&whole["masses"]).len() - pulls.len();
        let share =
            pulls.iter().filter(|pull| pull.abs() < 1.0).count() as f64 / pulls.len() as f64;
        let mean = pulls.iter().sum::<f64>() / pulls.len() as f64;
        let found = format!(
            "{size} configurations: mean pull {mean:.2}, {share:.3} within one error, {unfitted} of {} \
             without a fit",
            pulls.len() + unfitted
        );
        println!("{found}");
        // The masses of a sample are correlated, so only the samples count for the share's own error.
        let allowance = (0.68 * 0.32 / samples as f64).sqrt();
        assert!((0.6 - allowance..0.8 + allowance).contains(&share), "{found}");
        assert!(mean.abs() < 0.4 && 10 * unfitted < pulls.len(), "{found}");
    }
}
