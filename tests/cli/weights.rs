//! Ensembles that need weights: how those are measured, exported and applied.

use serde_json::{Value, json};

use crate::harness::{ONE_RANK, Outcome, Scratch, list, read_json, real, reals};
use crate::hmc::assert_agree;
use crate::pyerrors::pyerrors;

/// A regulator and a rational function that are rough enough to matter.
const ROUGH: &str = "
    run.formats = ['json', 'openqcd']
    lattice.size = [2, 2, 2, 4]
    gauge.start = 'hot'
    quark.l = { kappa = 0.15, csw = 1 }
    [generate]
    algorithm = 'hmc'
    beta = 5.0
    thermalize = 10
    separation = 1
    configurations = 12
    [generate.hmc]
    steps = 3
    sea = [
        { quark = 'l', flavours = 2, regulator = { kind = 2, mu = 0.3 } },
        { quark = 'l', flavours = 1, poles = 2, range = [0.3, 7] },
    ]
";

/// The plaquettes and the weights of the configurations of [`ROUGH`].
fn measured(scratch: &Scratch) -> (Vec<f64>, Vec<f64>) {
    let of = |number| {
        let result = scratch.result(&format!("cfg.{number}"));
        let factor = |row: &Value| real(&row["sign"]) * real(&row["log"]).exp();
        (
            real(&result["configuration"]["plaquette"]),
            list(&result["weights"]).iter().map(factor).product::<f64>(),
        )
    };
    (1..=12).map(of).unzip()
}

fn mean(values: &[f64], weights: &[f64]) -> f64 {
    values.iter().zip(weights).map(|(x, w)| x * w).sum::<f64>() / weights.iter().sum::<f64>()
}

/// The plaquette that `latqcd report` gives with these arguments.
#[track_caller]
fn plaquette(scratch: &Scratch, arguments: &[&str]) -> (f64, Outcome) {
    let outcome = scratch.latqcd(1, &[&["report"], arguments].concat());
    outcome.ends_with(0);
    let report = read_json(&scratch.path(&format!("{}/report.json", arguments[0])));
    (real(&report["plaquette"]["value"]), outcome)
}

#[test]
fn weights_are_measured_unasked_and_no_average_goes_without_them_unannounced() {
    let scratch = Scratch::new();
    scratch.run(1, ROUGH, &[]).ends_with(0);
    let (plaquettes, weights) = measured(&scratch);
    let (weighted, plain) = (mean(&plaquettes, &weights), mean(&plaquettes, &[1.0; 12]));
    assert!((weighted - plain).abs() > 1e-6);
    let (found, outcome) = plaquette(&scratch, &["out"]);
    outcome.require(
        (found - weighted).abs() < 1e-13 && outcome.stdout.contains("weighted for"),
        "no weights",
    );
    let page = std::fs::read_to_string(scratch.path("out/report.html")).unwrap();
    assert!(page.contains("<figcaption>Weight of each configuration</figcaption>"));

    let (found, outcome) = plaquette(&scratch, &["out", "--set", "unweighted=true"]);
    let is_announced = outcome.stdout.contains("lack their weights");
    outcome.require((found - plain).abs() < 1e-13 && is_announced, "weights, or no note");

    // Another folder measures the saved files, which say what they need.
    std::fs::rename(scratch.path("out/configurations"), scratch.path("ens")).unwrap();
    let files = "gauge.files = 'ens/cfg.*'\nrun.output = 'more'\nflow.time = 0.04";
    scratch.run(1, files, &[]).ends_with(0);
    scratch
        .latqcd(1, &["report", "more"])
        .ends_with(2)
        .says("needs a weight for the twisted mass of l");
    for arguments in
        [&["more", "out"][..], &["more", "--set", "weight_files=out/weightsr1.ms1.dat"]]
    {
        assert!((plaquette(&scratch, arguments).0 - weighted).abs() < 1e-13, "{arguments:?}");
    }

    let of_two_replicas = "weight_files=['out/weightsr1.ms1.dat','weightsr2.ms1.dat']";
    std::fs::copy(scratch.path("out/weightsr1.ms1.dat"), scratch.path("weightsr2.ms1.dat"))
        .unwrap();
    scratch
        .latqcd(1, &["report", "more", "--set", of_two_replicas])
        .ends_with(2)
        .says("tells no replica");

    // Of two estimates the better counts, once, however its quark is written. That of another operator never does.
    let again = |folder: &str, csw: usize| {
        let quark = &format!("quark.q={{mass=-0.666666666667,csw={csw}}}");
        let table = "weights=[{quark='q',regulator={kind=2,mu=0.3},noise=13}]";
        scratch.run(1, files, &[&format!("run.output={folder}"), quark, table]).ends_with(0);
    };
    again("wrong", 0);
    let (found, outcome) = plaquette(&scratch, &["out", "wrong"]);
    outcome.require(
        (found - weighted).abs() < 1e-13 && outcome.stdout.contains("is left out"),
        "it counts",
    );
    again("better", 1);
    let log = |folder: &str, n: usize| {
        real(
            &read_json(&scratch.path(&format!("{folder}/results/cfg.{n}.json")))["weights"][0]["log"],
        )
    };
    let better =
        Vec::from_iter((1..=12).map(|n| weights[n - 1] * (log("better", n) - log("out", n)).exp()));
    assert!((plaquette(&scratch, &["out", "better"]).0 - mean(&plaquettes, &better)).abs() < 1e-13);
}

#[test]
fn pyerrors_reads_the_exported_weights_and_finds_our_error() {
    let scratch = Scratch::new();
    scratch
        .run(1, ROUGH, &["weights=[{quark='l',regulator={kind=2,mu=0.3},splits=[0.1],noise=5}]"])
        .ends_with(0);
    let Some(theirs) = pyerrors("read_rwms", &scratch, &["weights"]) else { return };
    let pairs = reals(&theirs["weights"]).into_iter().zip(measured(&scratch).1);
    assert_eq!(pairs.clone().count(), 12);
    pairs.for_each(|(theirs, ours)| assert!((theirs / ours - 1.0).abs() < 1e-12));
    let (ours, theirs) = (&scratch.report()["plaquette"], &theirs["plaquette"]);
    assert!((real(&ours["value"]) - real(&theirs["value"])).abs() < 1e-13);
    assert!(
        (real(&ours["error"]) / real(&theirs["error"]) - 1.0).abs() < 0.2,
        "{ours} and {theirs}"
    );
}

#[test]
fn shifts_that_leave_a_factor_without_poles_do_no_harm() {
    let short = ["generate.thermalize=1", "generate.configurations=1", "generate.hmc.length=0.1"];
    let settings = [&short[..], &["generate.hmc.sea.1.hasenbusch=[0.01,0.02]"]].concat();
    let chain = Scratch::new().measure(ONE_RANK, ROUGH, &settings, "cfg.1")["chain"].take();
    assert!(
        real(&chain["delta_h"][0]).abs() < 1e-3 && chain["terms"][3]["iterations"][0] == 0,
        "{chain}"
    );
}

#[test]
fn a_weight_that_the_links_were_not_made_for_is_refused() {
    for (setting, complaint) in [
        ("weights=[{quark='l',regulator={kind=1,mu=0.3}}]", "have no such twisted_mass weight"),
        ("weights=[{quark='l'}]", "regulator"),
        ("weights=[{quark='l',regulator={kind=2,mu=0.3},splits=[0.4]}]", "must rise"),
        ("generate.hmc.sea.0.hasenbusch=[0.2]", "above the regulator"),
    ] {
        Scratch::new().run(1, ROUGH, &[setting]).ends_with(2).says(complaint);
    }
}

#[test]
#[ignore = "long"]
fn long_weights_turn_a_regulated_chain_into_the_plain_one() {
    let run = |sea: Value| {
        let scratch = Scratch::new();
        let sea = toml::Value::try_from(sea).unwrap();
        let long = ["generate.configurations=1500", "generate.separation=2", "generate.save=none"];
        scratch
            .run(1, ROUGH, &[&long[..], &[&format!("generate.hmc.sea={sea}")]].concat())
            .ends_with(0);
        (scratch.report()["plaquette"].take(), scratch)
    };
    let (plain, _) = run(json!([{"quark": "l", "flavours": 2}]));
    let (weighted, _) =
        run(json!([{"quark": "l", "flavours": 2, "regulator": {"kind": 1, "mu": 0.2}}]));
    assert_agree(&weighted, &plain, 0.005);
}
