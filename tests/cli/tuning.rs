//! Chains with `steps = "auto"`.

use std::fs;

use libc::SIGTERM;
use serde_json::Value;

use crate::folder::assert_same_output;
use crate::harness::{ONE_RANK, Scratch, assert_same, list, real};
use crate::hmc::assert_exact_weight;

const AUTO: &str = "
    lattice.size = [4, 2, 2, 4]
    gauge.start = 'hot'
    quark.light = { kappa = 0.15, csw = 1 }
    quark.strange = { kappa = 0.13, csw = 1 }
    [generate]
    algorithm = 'hmc'
    beta = 5.2
    thermalize = 24
    separation = 2
    configurations = 2
    [generate.hmc]
    steps = 'auto'
    sea = [{ quark = 'light', flavours = 2 }, { quark = 'strange', flavours = 1, accuracy = 1e-5 }]
";

#[test]
fn a_tuned_chain_has_the_same_bits_however_it_is_stopped_and_prints_its_choice() {
    let (scratch, unbroken) = (Scratch::new(), Scratch::new());
    let outcome = unbroken.run(1, AUTO, &[]);
    outcome.ends_with(0).says_once("the chain is tuned");

    let mut job = scratch.start(2, AUTO, &[]);
    job.until_it_says("trajectory 3:").signal_rank(1, SIGTERM);
    job.finish().ends_with(75);
    scratch.start(1, AUTO, &[]).until_it_says("trajectory 14:").kill();
    scratch.run(1, AUTO, &["generate.configurations=1"]).ends_with(0);
    // The results hold the tuning too.
    fs::remove_file(scratch.path("out/checkpoints/cfg/state.json")).unwrap();
    scratch.run(1, AUTO, &[]).ends_with(0);
    let [last, expected] = [&scratch, &unbroken].map(|s| s.result("cfg.2"));
    assert_same(&last["chain"], &expected["chain"], "the chain");

    // A deck with the printed lines makes trajectories of the same kind.
    let printed = &outcome.stderr[outcome.stderr.find("[generate.hmc]").unwrap()..];
    let lines = printed.lines().take_while(|line| !line.contains(" INFO "));
    let deck =
        [&AUTO[..AUTO.find("[generate.hmc]").unwrap()], &Vec::from_iter(lines).join("\n")].concat();
    let by_hand = Scratch::new().measure(ONE_RANK, &deck, &["generate.thermalize=6"], "cfg.2");
    let kind = |chain: &Value| {
        let names = Vec::from_iter(list(&chain["terms"]).iter().map(|term| term["name"].clone()));
        (chain["steps"].clone(), names, chain["spectra"][0]["range"].clone())
    };
    assert_eq!(kind(&by_hand["chain"]), kind(&expected["chain"]));

    let fresh = Scratch::new();
    fresh.run(1, AUTO, &["generate.configurations=1"]).ends_with(0);
    fresh.run(1, AUTO, &[]).ends_with(0);
    assert_same_output(&fresh, &unbroken);
}

#[test]
fn tuning_reaches_the_acceptance_that_it_is_asked_for() {
    let deck = "
        lattice.size = [4, 4, 4, 4]
        gauge.start = 'cold'
        generate = { algorithm = 'hmc', beta = 5.7, thermalize = 120, separation = 40, configurations = 26, save = 'none' }
    ";
    for (target, range) in [(0.7, 0.58..0.82), (0.95, 0.89..0.98)] {
        let scratch = Scratch::new();
        let hmc =
            format!("generate.hmc={{steps='auto',integrator='leapfrog',acceptance={target}}}");
        scratch.run(1, deck, &[&hmc]).ends_with(0);
        let report = scratch.report();
        let acceptance = real(&report["hmc"]["acceptance"]["value"]);
        assert!(range.contains(&acceptance), "{acceptance} for {target}");
        assert_exact_weight(&report);
    }
}

#[test]
fn tuning_needs_a_thermalisation_and_an_acceptance_needs_tuning() {
    Scratch::new()
        .run(1, AUTO, &["generate.thermalize=19"])
        .ends_with(2)
        .says("generate.thermalize");
    let fixed = ["generate.hmc.steps=3", "generate.hmc.acceptance=0.8"];
    Scratch::new().run(1, AUTO, &fixed).ends_with(2).says("steps = \"auto\"");
}
