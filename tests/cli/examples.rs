//! The decks of `input/` and the programs of `examples/` that a new user runs first.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::Command;

use serde_json::json;

use crate::campaign::ensemble;
use crate::growth;
use crate::harness::{Scratch, binary, correlator, list, read_json, real, reals, skip};

#[test]
fn the_pion_deck_gives_a_thermalised_field_and_a_pion_below_the_rho() {
    let scratch = Scratch::new();
    let outcome = scratch.run(1, include_str!("../../input/pion.toml"), &["run.threads=0"]);
    outcome.ends_with(0).require(outcome.stdout.contains("out/results/cfg.1.json"), "no summary");
    let result = scratch.result("cfg.1");

    // The mean at β = 6 is 0.5937, and one field of this size strays from it by about 0.001.
    assert!((real(&result["configuration"]["plaquette"]) - 0.5937).abs() < 0.006);
    assert!(real(&result["solves"][0]["residual"]) <= 1e-10);
    assert!(real(&result["run"]["peak_host_bytes"]) > 576.0 * 8192.0);
    let [pion, rho] =
        ["pion", "rho_x"].map(|channel| correlator(&result, channel, &json!([0, 0, 0])));
    assert!((0..7).all(|t| pion[t].re > pion[t + 1].re && pion[t + 1].re > 0.0));
    // Weingarten's inequality holds on each configuration.
    assert!(pion.iter().zip(rho).all(|(pion, rho)| rho.norm() < pion.re));
}

#[test]
fn the_selftest_deck_passes_all_five_tests() {
    for ranks in [1, 3] {
        let scratch = Scratch::new();
        let outcome = scratch.run(ranks, include_str!("../../input/selftest.toml"), &[]);
        outcome.ends_with(0);
        let file = read_json(&scratch.path("out/selftest/tests.json"));
        let rows = list(&file["tests"]);
        assert!(rows.iter().all(|row| row["passed"] == true));
        let tests: BTreeSet<_> = rows.iter().map(|row| row["test"].as_str().unwrap()).collect();
        let all = ["coherency_test", "dslash_test", "fill_test", "scratch_test", "vector_test"];
        assert_eq!(tests, all.into());
        for test in all {
            let tables = outcome.stdout.matches(&format!("[{test}]")).count();
            outcome.require(tables == 1, &format!("it prints {tables} tables of {test}"));
        }
        assert!(rows.iter().any(|row| row["test"] == "coherency_test" && row["evictions"] != 0));
    }
}

/// An example program, which `cargo test` builds beside the binary. Without it, says that it is skipped.
fn example(name: &str) -> Option<PathBuf> {
    let path = binary().with_file_name("examples").join(name);
    if !path.exists() {
        skip(&format!("the example {name}: {} is absent", path.display()));
    }
    path.exists().then_some(path)
}

#[test]
fn the_pion_example_prints_the_same_digits_on_one_rank_and_two() {
    let Some(program) = example("pion") else { return };
    let scratch = Scratch::new();
    let one = scratch.spawn(&mut Command::new(&program)).finish();
    let two = scratch.spawn(Command::new("mpirun").args(["-n", "2"]).arg(&program)).finish();
    assert_eq!(one.ends_with(0).stdout, two.ends_with(0).stdout);
    let mass: f64 = one.stdout.lines().nth(4).unwrap().rsplit(' ').next().unwrap().parse().unwrap();
    assert!((1.0..2.0).contains(&mass), "{mass}");
}

#[test]
fn a_task_of_ones_own_shares_propagators_and_folders_with_the_others() {
    let Some(program) = example("own_task") else { return };
    let scratch = ensemble(&[1]);
    let deck = growth::deck(growth::FILES);
    let run = |settings: &[&str]| {
        scratch.spawn(Command::new(&program).args(scratch.arguments(&deck, settings))).finish()
    };
    run(&["susceptibility=[{quark='m',source='s'}]"]).ends_with(2).says("no quark is called `m`");
    let own = "susceptibility=[{quark='l',source='s'}]";
    assert_eq!(growth::stages(run(&[own]).ends_with(0), "solving").len(), 1);
    let result = scratch.result("cfg.1");
    let sum: f64 = reals(&result["mesons"][0]["re"]).iter().sum();
    assert!((real(&result["susceptibility"][0]["value"]) / sum - 1.0).abs() < 1e-13);

    // The plain program keeps the rows that it does not know.
    scratch.run(1, &deck, &["source.s.count=2"]).ends_with(0);
    scratch.latqcd(1, &["report", "out"]).ends_with(0);
    assert_eq!(
        growth::stages(run(&[own, "source.s.count=2"]).ends_with(0), "summing"),
        ["summing l from s.1"]
    );
    assert_eq!(scratch.result("cfg.1")["susceptibility"][0], result["susceptibility"][0]);
}
