//! What differs in its start, its action or its links draws other random numbers, even under the
//! default seed and name.

use std::fs;

use serde_json::Value;

use crate::files::generate;
use crate::folder::STATE;
use crate::harness::{ONE_RANK, Scratch, read_json, reals};

const QUENCHED: &str = "
    lattice.size = [2, 2, 2, 4]
    gauge.start = 'cold'
    generate = { beta = 4.0, overrelaxation = 0, thermalize = 400, separation = 1, configurations = 1 }";

/// Pearson's coefficient of the steps of two histories. Steps are nearly uncorrelated along a chain,
/// and show the noise of each update.
fn correlation(a: &[f64], b: &[f64]) -> f64 {
    let steps = |x: &[f64]| Vec::from_iter(x[20..].windows(2).map(|two| two[1] - two[0]));
    let dot = |x: &[f64], y: &[f64]| x.iter().zip(y).map(|(x, y)| x * y).sum::<f64>();
    let (a, b) = (steps(a), steps(b));
    dot(&a, &b) / (dot(&a, &a) * dot(&b, &b)).sqrt()
}

#[test]
fn chains_of_another_start_or_coupling_are_uncorrelated() {
    for algorithm in ["generate.algorithm=heatbath", "generate.algorithm=hmc"] {
        let deck = QUENCHED.replace(" }", ", hmc.steps = 1, hmc.length = 0.3 }");
        let plaquettes = |scratch: &Scratch, settings: &[&str]| {
            let result =
                scratch.measure(ONE_RANK, &deck, &[settings, &[algorithm]].concat(), "cfg.1");
            reals(&result["chain"]["plaquette"])
        };
        let scratch = Scratch::new();
        let first = plaquettes(&scratch, &[]);
        assert!(read_json(&scratch.path(STATE))["run"]["key"].is_string());
        let last = format!("gauge.file={}", scratch.path("out/configurations/cfg.1").display());
        for other in [&last, "generate.beta=4.001"] {
            // With 379 steps, the standard deviation is about 0.06.
            let r = correlation(&first, &plaquettes(&Scratch::new(), &[other]));
            assert!(r.abs() < 0.22, "{algorithm}, {other}: {r}");
        }
    }
}

#[test]
fn other_links_of_one_name_get_other_positions_and_other_noise() {
    // So heavy a quark stays at its source, where its correlator at a momentum shows the position.
    let deck = "
        gauge.file = 'cfg.1'
        quark.q.mass = 1e3
        source = { a.position = 'random', b.position = 'random', noise.type = 'z2' }
        mesons = [{ quarks = ['q', 'q'], source = 'a' }, { quarks = ['q', 'q'], source = 'b' }]
        baryons = [{ quarks = ['q', 'q', 'q'], source = 'noise' }]";
    let measure = |seed: u64| {
        let scratch = Scratch::new();
        fs::write(scratch.path("cfg.1"), generate(seed).0).unwrap();
        scratch.run(1, deck, &[]).ends_with(0);
        scratch.result("cfg.1")
    };
    let positions = |of: &Value| [0, 1].map(|i| of["mesons"][i]["position"].clone());
    // On its own slice a baryon is the sum of the cubes of the noise, whatever the links.
    let noise = |of: &Value| ["re", "im"].map(|part| reals(&of["baryons"][0][part])[0]);
    let [first, again, other] = [1, 1, 2].map(measure);
    assert_eq!((positions(&first), noise(&first)), (positions(&again), noise(&again)));
    assert_ne!(positions(&first), positions(&other));
    let ([a, b], [c, d]) = (noise(&first), noise(&other));
    assert!((a - c).hypot(b - d) > 0.01 * a.hypot(b), "{a} {b}, and {c} {d}");
}

#[test]
fn check_says_which_correlators_vanish() {
    let deck = "
        lattice.size = [4, 4, 4, 4]
        gauge.start = 'cold'
        quark.q.kappa = 0.1
        source.s = {}
        mesons = [{ quarks = ['q', 'q'], source = 's', momenta = [[0, 0, 0], [1, 0, 0]] }]";
    let baryons = "baryons=[{quarks=['q','q','q'],source='s'}]";
    let at_rest = "mesons.0.momenta=[0,0,0]";
    for (settings, vanishes) in [
        (&[baryons][..], false),
        (&["source.s.type=wall"], true),
        (&["source.s.type=z2"], true),
        (&["source.s.type=wall", "quark.q.boundary=[0,1,1,-1]"], false),
        (&["source.s.type=wall", at_rest, baryons], false),
        (&["source.s.type=z2", at_rest, baryons], true),
    ] {
        let scratch = Scratch::new();
        let arguments = scratch.arguments(deck, settings);
        let outcome = scratch.spawn(scratch.command(1).arg("check").args(arguments)).finish();
        outcome.ends_with(0).require(outcome.stderr.contains("vanish") == vanishes, "it is wrong");
    }
}
