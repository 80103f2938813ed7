//! Links, checkpoints and a chain's history outlive every option and every damaged result. Each test
//! follows the advice of the messages that it meets.

use std::fs;

use serde_json::json;

use crate::campaign::ensemble;
use crate::files::generate;
use crate::folder::{
    STATE, assert_nothing_lost, assert_same_output, checkpointed_update, lasting, snapshot,
};
use crate::harness::{Outcome, Scratch, assert_same, real};

/// Five configurations with a sea, after the updates 4, 6, 8, 10 and 12.
const SEA: &str = "
    lattice.size = [2, 2, 2, 4]
    gauge.start = 'hot'
    quark.l.kappa = 0.1
    [generate]
    algorithm = 'hmc'
    beta = 5.5
    thermalize = 4
    separation = 2
    configurations = 5
    hmc = { steps = 2, length = 0.5, sea = [{ quark = 'l', flavours = 2 }] }";

const PIONS: &str = "
    lattice.size = [2, 2, 2, 4]
    gauge.start = 'cold'
    generate = { beta = 5.7, thermalize = 10, separation = 1, configurations = 6 }
    run.formats = ['hdf5']
    quark.l.kappa = 0.1
    source.o = { position = 'random' }
    mesons = [{ quarks = ['l', 'l'], source = 'o' }]";

const FLOW: &str = "flow.time=0.02";
const OVERWRITE: &str = "run.overwrite=true";

fn made_by(deck: &str, settings: &[&str]) -> Scratch {
    let scratch = Scratch::new();
    scratch.run(1, deck, settings).ends_with(0);
    scratch
}

#[track_caller]
fn assert_no_update(outcome: &Outcome) {
    outcome.ends_with(0).require(!outcome.stderr.contains("updating to"), "it updates the links");
}

/// The run ends with the status 2, and leaves the folder as it was.
#[track_caller]
fn refused(scratch: &Scratch, deck: &str, settings: &[&str]) -> Outcome {
    let before = snapshot(scratch);
    let outcome = scratch.run(1, deck, settings);
    outcome.ends_with(2).require(snapshot(scratch) == before, "it changes the folder");
    outcome
}

#[test]
fn an_overwrite_measures_the_saved_links_and_changes_nothing_else() {
    let scratch = made_by(SEA, &[]);
    let before = lasting(&scratch);
    let state = fs::read(scratch.path(STATE)).unwrap();
    assert_no_update(&scratch.run(1, SEA, &[FLOW, "flow.step=0.005"]));
    refused(&scratch, SEA, &[FLOW]).says("--set run.overwrite=true");
    assert_no_update(&scratch.run(2, SEA, &[FLOW, OVERWRITE]));
    assert_nothing_lost(&scratch, &before);
    assert!(fs::read(scratch.path(STATE)).unwrap() == state);
    assert_same_output(&scratch, &made_by(SEA, &[FLOW]));
}

#[test]
fn another_chain_of_the_same_name_is_refused_with_every_option() {
    let scratch = made_by(SEA, &[]);
    let before = lasting(&scratch);
    for (change, key) in [
        ("generate.beta=5.6", "generate.beta = 5.5"),
        ("quark.l.kappa=0.11", "quark.l.kappa = 0.1"),
        ("run.seed=2", "run.seed = 1"),
        ("gauge.start=cold", "gauge.start"),
        ("generate.thermalize=999999", "generate.thermalize = 4"),
    ] {
        for options in [&[change][..], &[change, OVERWRITE]] {
            let outcome = refused(&scratch, SEA, options);
            outcome.says(key).require(!outcome.stderr.contains("overwrite"), "its advice is wrong");
        }
    }
    refused(&scratch, SEA, &["generate.beta=5.6", "generate.name=b", OVERWRITE]).says("run.output");
    scratch.run(1, SEA, &["generate.beta=5.6", "run.output=other"]).ends_with(0);
    refused(&scratch, SEA, &["run.seed=2"]).says("another generate.name");
    scratch.run(1, SEA, &["run.seed=2", "generate.name=b"]).ends_with(0);

    // The history alone still knows the chain, and links alone are never replaced.
    for folder in ["out/checkpoints", "out/results"] {
        fs::remove_dir_all(scratch.path(folder)).unwrap();
    }
    refused(&scratch, SEA, &["run.seed=2", OVERWRITE]).says("history/cfg.1.json");
    assert_nothing_lost(&scratch, &before);
    fs::remove_dir_all(scratch.path("out/history")).unwrap();
    let before = lasting(&scratch);
    scratch.run(1, SEA, &["run.seed=2", OVERWRITE]).ends_with(2).says("configurations/cfg.1");
    assert_nothing_lost(&scratch, &before);
}

#[test]
fn a_lost_or_damaged_result_is_measured_again_and_the_chain_goes_on() {
    let scratch = made_by(SEA, &[FLOW]);
    let longer = [FLOW, "generate.configurations=6"];
    fs::write(scratch.result_path("cfg.2"), "").unwrap();
    fs::remove_file(scratch.result_path("cfg.3")).unwrap();
    let text = fs::read(scratch.result_path("cfg.5")).unwrap();
    fs::write(scratch.result_path("cfg.5"), &text[..text.len() / 2]).unwrap();
    fs::write(scratch.path("out/history/cfg.4.json"), "{").unwrap();
    let outcome = scratch.run(2, SEA, &longer);
    outcome.ends_with(0).says("reading out/configurations/cfg.2").says("trajectory 13:");
    outcome.require(!outcome.stderr.contains("trajectory 12:"), "it repeats a trajectory");
    assert_same_output(&scratch, &made_by(SEA, &longer));
}

#[test]
fn measuring_a_chains_files_keeps_its_history_and_lets_it_go_on() {
    let scratch = made_by(SEA, &[]);
    let before = lasting(&scratch);
    let third = scratch.result("cfg.3");
    let loops = "gauge.files = 'out/configurations/cfg.*'\nwilson_loops.max = [1, 1]";
    scratch.run(1, loops, &[]).ends_with(0);
    assert_same(&scratch.result("cfg.3")["chain"], &third["chain"], "the history");
    scratch.run(1, loops, &[OVERWRITE]).ends_with(0);
    let measured = scratch.result("cfg.3");
    assert_same(&measured["chain"], &third["chain"], "the history");
    assert_eq!(measured["run"]["chain_deck"], third["run"]["deck"]);
    assert_eq!(measured["wilson_loops"][0]["r"], 1);

    let longer = scratch.run(1, SEA, &["generate.configurations=6"]);
    longer.ends_with(0).says("from the checkpoint after update 12");
    assert_eq!(scratch.result("cfg.3"), measured);
    assert_nothing_lost(&scratch, &before);
    scratch.latqcd(1, &["report", "out"]).ends_with(0);

    // Other links cannot take the place of a chain's.
    fs::create_dir(scratch.path("ens")).unwrap();
    fs::copy(scratch.path("out/configurations/cfg.1"), scratch.path("ens/cfg.2")).unwrap();
    refused(&scratch, loops, &["gauge.files=ens/*", OVERWRITE]).says("nothing replaces a chain");
}

#[test]
fn links_that_were_not_saved_are_made_again_without_setting_the_checkpoint_back() {
    let unsaved = ["generate.save=none"];
    let scratch = made_by(SEA, &unsaved);
    let again = ["generate.save=none", FLOW, OVERWRITE];
    let stopped = scratch.run(1, SEA, &[&again[..], &["run.wall_time=0.001s"]].concat());
    stopped.ends_with(75).says("are repeated");
    assert_eq!(checkpointed_update(&scratch), 12);
    scratch.run(1, SEA, &again).ends_with(0).says("from the checkpoint after update 1");
    assert_same_output(&scratch, &made_by(SEA, &again[..2]));

    // Another solver leads to other links, which must not pass for the chain's.
    let before = snapshot(&scratch);
    let other = scratch.run(1, SEA, &[&again[..], &["quark.l.solver.method=cg"]].concat());
    other.ends_with(2).says("has led to other links");
    let after = snapshot(&scratch);
    let is_kept = |name: &str| {
        ["history/", "results/", "checkpoints/cfg/state"].iter().any(|kept| name.starts_with(kept))
    };
    for (name, bytes) in before.iter().filter(|(name, _)| is_kept(name)) {
        assert!(after[name] == *bytes, "{name}");
    }
    scratch.run(1, SEA, &again).ends_with(0);
}

#[test]
fn a_saved_configuration_that_is_gone_or_damaged_stops_nothing_else() {
    let (scratch, unbroken) = (made_by(SEA, &[FLOW]), made_by(SEA, &[FLOW]));
    let path = |number: usize| scratch.path(&format!("out/configurations/cfg.{number}"));
    fs::rename(path(2), scratch.path("archived")).unwrap();
    fs::write(path(3), "damaged").unwrap();
    let outcome = scratch.run(1, SEA, &[FLOW, OVERWRITE]);
    outcome.ends_with(2).says("cfg.2 is missing; put it back").says("move it away and run with");
    assert_eq!(fs::read(path(3)).unwrap(), b"damaged");

    fs::rename(scratch.path("archived"), path(2)).unwrap();
    fs::remove_file(path(3)).unwrap();
    scratch.run(1, SEA, &[FLOW, OVERWRITE]).ends_with(2).says("--set run.regenerate=true");
    let mended = scratch.run(1, SEA, &[FLOW, OVERWRITE, "run.regenerate=true"]);
    mended.ends_with(0).says("trajectory 7:");
    mended.require(!mended.stderr.contains("trajectory 6:"), "it starts too early");
    assert_same_output(&scratch, &unbroken);
}

#[test]
fn a_repeat_that_goes_astray_never_becomes_the_checkpoint() {
    let rounded = "generate.save=milc";
    let scratch = made_by(SEA, &[rounded]);
    let longer = [rounded, "generate.configurations=6"];
    fs::remove_dir_all(scratch.path("out/checkpoints")).unwrap();
    let astray = [&longer[..], &["quark.l.solver.method=cg"]].concat();
    scratch.run(1, SEA, &[&astray[..], &["run.wall_time=0.001s"]].concat()).ends_with(75);
    scratch.run(1, SEA, &astray).ends_with(2).says("has led to other links");
    assert!(!scratch.path(STATE).exists());
    scratch.run(2, SEA, &longer).ends_with(0);
    assert_same_output(&scratch, &made_by(SEA, &longer));
}

#[test]
fn links_that_have_lost_their_state_are_kept_and_serve_if_they_can() {
    let unsaved = "generate.save=none";
    let scratch = made_by(SEA, &[unsaved]);
    fs::remove_file(scratch.path(STATE)).unwrap();
    let longer = scratch.run(1, SEA, &[unsaved, "generate.configurations=6"]);
    longer.ends_with(0).says("orphans").says("continuing from the configuration cfg.5");
}

#[test]
fn a_chain_without_its_checkpoint_goes_on_from_its_last_configuration() {
    let scratch = made_by(SEA, &[]);
    let longer = ["generate.configurations=6"];
    fs::remove_dir_all(scratch.path("out/checkpoints")).unwrap();
    scratch.run(1, SEA, &longer).ends_with(0).says("continuing from the configuration cfg.5");
    assert_same_output(&scratch, &made_by(SEA, &longer));

    // In the middle of a thermalisation, the links of the checkpoint are all that there is.
    let early = Scratch::new();
    let short = ["run.wall_time=0.001s"];
    for _ in 0..2 {
        early.run(1, SEA, &short).ends_with(75);
    }
    let (_, links) =
        snapshot(&early).into_iter().find(|(name, _)| name.ends_with(".lime")).unwrap();
    fs::write(early.path(STATE), "").unwrap();
    refused(&early, SEA, &short).says(&format!("remove {STATE}"));
    fs::remove_file(early.path(STATE)).unwrap();
    early.run(1, SEA, &[]).ends_with(0).says("orphans");
    assert!(snapshot(&early).into_values().any(|bytes| bytes == links));
}

#[test]
fn a_new_format_serves_new_configurations_and_32_bits_serve_an_overwrite() {
    let scratch = made_by(PIONS, &["generate.configurations=2"]);
    let before = lasting(&scratch);
    scratch.run(1, PIONS, &["generate.save=milc"]).ends_with(0);
    assert_nothing_lost(&scratch, &before);

    let exact = scratch.result("cfg.4");
    assert_no_update(&scratch.run(1, PIONS, &["generate.save=milc", OVERWRITE]));
    let rounded = scratch.result("cfg.4");
    assert_eq!(rounded["configuration"]["precision"], 32);
    assert_eq!(rounded["mesons"][0]["position"], exact["mesons"][0]["position"]);
    let [a, b] = [rounded, exact].map(|result| real(&result["mesons"][0]["re"][1]));
    assert!((a / b - 1.0).abs() < 1e-6, "{a} and {b}");
    assert_no_update(&scratch.run(1, PIONS, &["generate.save=milc"]));
}

#[test]
fn an_overwrite_that_would_leave_two_quarks_under_one_name_is_refused() {
    let scratch = made_by(PIONS, &[]);
    let heavier = "quark.l.kappa=0.09";
    for options in [&[heavier][..], &[heavier, OVERWRITE]] {
        let outcome = refused(&scratch, PIONS, &[options, &["generate.configurations=3"]].concat());
        outcome.says("--set generate.configurations=6 --set run.overwrite=true");
    }
    assert_no_update(&scratch.run(1, PIONS, &[heavier, OVERWRITE]));
    assert_same_output(&scratch, &made_by(PIONS, &[heavier]));

    // Two chains are measured again together, by their files.
    scratch.run(1, PIONS, &[heavier, "generate.name=b"]).ends_with(0);
    refused(&scratch, PIONS, &[OVERWRITE]).says("a deck whose gauge.files names them all");
    let files =
        PIONS.lines().filter(|line| !line.contains("generate")).collect::<Vec<_>>().join("\n");
    scratch.run(1, &files, &["gauge.files=out/configurations/*", OVERWRITE]).ends_with(0);
    assert_no_update(&scratch.run(1, PIONS, &[]));
}

#[test]
fn an_overwrite_that_would_leave_two_ensembles_in_one_series_is_refused() {
    let scratch = ensemble(&[2, 3, 4]);
    let deck = "gauge.files = 'ens/cfg.*'";
    scratch.run(1, deck, &[]).ends_with(0);
    fs::create_dir(scratch.path("other")).unwrap();
    let other = |number: u64| {
        fs::write(scratch.path(&format!("other/cfg.{number}")), generate(10 + number).0).unwrap();
    };
    (1..=3).for_each(other);
    refused(&scratch, deck, &["gauge.files=other/*"]).says("belongs to other links");
    refused(&scratch, deck, &["gauge.files=other/*", OVERWRITE]).says("mix them with cfg.4");

    other(4);
    refused(&scratch, deck, &["gauge.files=other/*"]).says("--set run.overwrite=true");
    // An overwrite that has not ended leaves both, so nothing else may pass for a finished job.
    fs::write(scratch.path("other/cfg.4"), "damaged").unwrap();
    scratch.run(1, deck, &["gauge.files=other/*", OVERWRITE]).ends_with(2);
    for options in [&[][..], &[OVERWRITE]] {
        let some = [options, &["gauge.files=other/cfg.[12]"]].concat();
        refused(&scratch, deck, &some).says("run the deck of that overwrite again");
    }
    refused(&scratch, deck, &["gauge.files=other/*"]).says("--set run.overwrite=true");
    other(4);
    scratch.run(1, deck, &["gauge.files=other/*", OVERWRITE]).ends_with(0);
    assert_eq!(scratch.result("cfg.4")["configuration"]["plaquette"], generate(14).1["plaquette"]);
}

#[test]
fn a_valence_solver_may_change_within_a_folder() {
    let scratch = made_by(PIONS, &["generate.configurations=2"]);
    let first = scratch.result("cfg.1");
    let solver = "quark.l.solver={method='cg',precision='double',multigrid.vectors=[4]}";
    scratch.run(1, PIONS, &[solver]).ends_with(0);
    assert_eq!(scratch.result("cfg.1"), first);
    assert_eq!(scratch.result("cfg.6")["solves"][0]["method"], json!("cg"));
    scratch.latqcd(1, &["report", "out"]).ends_with(0);
}
