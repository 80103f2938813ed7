//! The decks of `input/` that a new user runs first.

use std::collections::BTreeSet;

use serde_json::json;

use crate::harness::{Scratch, correlator, list, read_json, real};

#[test]
fn the_pion_deck_gives_a_thermalised_field_and_a_pion_below_the_rho() {
    let scratch = Scratch::new();
    let outcome = scratch.run(1, include_str!("../../input/pion.toml"), &["run.threads=0"]);
    outcome.ends_with(0).require(outcome.stdout.contains("out/results/cfg.1.json"), "no summary");
    let result = read_json(&scratch.result_path("cfg.1"));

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
