//! Chains of several configurations, and runs that continue or contradict earlier ones.

use std::fs;

use serde_json::json;

use crate::harness::{CHAIN, ONE_RANK, Scratch, assert_same, read_json};

const SIZE: &str = "lattice.size=[4,4,4,4]";

#[test]
fn a_configuration_depends_only_on_the_number_of_its_update() {
    let (scratch, settings) = (Scratch::new(), [SIZE, "generate.separation=2"]);
    let first = scratch.measure(ONE_RANK, CHAIN, &settings, "cfg.1");
    assert_eq!(first["chain"]["update"], json!([1, 2, 3]));

    // A longer chain keeps what is finished, and adds the rest.
    let longer = [&settings[..], &["generate.configurations=3"]].concat();
    let third = scratch.measure([1, 1, 1, 2], CHAIN, &longer, "cfg.3");
    assert_eq!(read_json(&scratch.result_path("cfg.1")), first);
    assert_eq!(third["chain"]["update"], json!([6, 7]));
    assert_eq!(third["configuration"]["number"], 3);
    assert_same(&third["chain"]["plaquette"][1], &third["configuration"]["plaquette"], "plaquette");

    let direct = Scratch::new();
    direct.measure(ONE_RANK, CHAIN, &[SIZE, "generate.thermalize=7"], "cfg.1");
    let saved = fs::read(scratch.path("out/configurations/cfg.3")).unwrap();
    assert!(saved == direct.saved_configuration());
}

#[test]
fn another_chain_replaces_nothing_unless_told_to() {
    let scratch = Scratch::new();
    let result = scratch.measure(ONE_RANK, CHAIN, &[SIZE], "cfg.1");
    let links = scratch.saved_configuration();

    // This chain would take days, so the refusal comes before it.
    let endless = scratch.run(2, CHAIN, &[SIZE, "generate.thermalize=999999999"]);
    endless.ends_with(2).says_once("cfg.1.json").says("overwrite");
    assert_eq!(read_json(&scratch.result_path("cfg.1")), result);

    // Links without a result, as after a failed solve.
    fs::remove_file(scratch.result_path("cfg.1")).unwrap();
    let other = scratch.run(2, CHAIN, &[SIZE, "run.seed=2"]);
    other.ends_with(2).says_once("configurations/cfg.1").says("overwrite");
    scratch.measure(ONE_RANK, CHAIN, &[SIZE], "cfg.1");
    assert!(scratch.saved_configuration() == links);

    scratch.measure(ONE_RANK, CHAIN, &[SIZE, "run.seed=2", "run.overwrite=true"], "cfg.1");
    assert!(scratch.saved_configuration() != links);
}
