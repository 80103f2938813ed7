//! Chains of several configurations, and runs that continue or contradict earlier ones.

use std::fs;

use serde_json::{Value, json};

use crate::files::generate;
use crate::folder::{assert_same_output, measured_chain, numbers, snapshot};
use crate::harness::{CHAIN, ONE_RANK, Scratch, assert_same, real};

const SIZE: &str = "lattice.size=[4,4,4,4]";

#[test]
fn a_configuration_depends_only_on_the_number_of_its_update() {
    let scratch = Scratch::new();
    let settings = [SIZE, "generate.separation=2"];
    let first = scratch.measure(ONE_RANK, CHAIN, &settings, "cfg.1");
    assert_eq!(first["chain"]["update"], json!([1, 2, 3]));

    // A longer chain keeps what is finished, and adds the rest.
    let longer = [&settings[..], &["generate.configurations=3"]].concat();
    let third = scratch.measure([1, 1, 1, 2], CHAIN, &longer, "cfg.3");
    assert_eq!(scratch.result("cfg.1"), first);
    assert_eq!(third["chain"]["update"], json!([6, 7]));
    assert_eq!(third["configuration"]["number"], 3);
    assert_same(&third["chain"]["plaquette"][1], &third["configuration"]["plaquette"], "plaquette");

    let direct = Scratch::new();
    direct.measure(ONE_RANK, CHAIN, &[SIZE, "generate.thermalize=7"], "cfg.1");
    let saved = fs::read(scratch.path("out/configurations/cfg.3")).unwrap();
    assert!(saved == direct.saved_configuration());
}

#[test]
fn chains_of_other_names_are_independent_and_may_share_a_folder() {
    let scratch = Scratch::new();
    let first = scratch.measure(ONE_RANK, CHAIN, &[SIZE], "cfg.1");
    let second = scratch.measure(ONE_RANK, CHAIN, &[SIZE, "generate.name=cfg.1"], "cfg.1.1");
    assert_ne!(first["chain"]["plaquette"][0], second["chain"]["plaquette"][0]);
    let longer = scratch.run(1, CHAIN, &[SIZE, "generate.configurations=2"]);
    longer.ends_with(0).says("from the checkpoint after update 3");
}

#[test]
fn five_updates_of_each_action_have_the_same_bits_on_any_layout() {
    let mut plaquettes = Vec::new();
    for (action, boundary, grid) in [
        ("wilson", "open", [1, 1, 1, 4]),
        ("wilson", "periodic", [1, 1, 2, 1]),
        ("symanzik", "periodic", [2, 2, 1, 1]),
        ("iwasaki", "open", [1, 1, 1, 2]),
    ] {
        let keys =
            [format!("generate.action={action}"), format!("lattice.time_boundary={boundary}")];
        let settings = |more: &[&'static str]| {
            [&["lattice.size=[4,4,4,8]", "generate.thermalize=1", &keys[0], &keys[1]], more]
                .concat()
        };
        // The second is also cut in two, so its links go through a checkpoint.
        let (whole, split) = (Scratch::new(), Scratch::new());
        let five = ["generate.separation=4", "generate.configurations=2", "run.threads=3"];
        let result = whole.measure(ONE_RANK, CHAIN, &settings(&five), "cfg.2");
        split.measure(ONE_RANK, CHAIN, &settings(&five[..1]), "cfg.1");
        split.measure(grid, CHAIN, &settings(&five[..2]), "cfg.2");
        assert_same_output(&split, &whole);
        assert_eq!(result["configuration"]["polyakov"] == json!([0.0, 0.0]), boundary == "open");
        plaquettes.push(real(&result["configuration"]["plaquette_spatial"]));
    }
    // At one β, more negative rectangles make the field smoother.
    assert!(plaquettes[1..].is_sorted_by(|a, b| a + 0.03 < *b), "{plaquettes:?}");
}

#[test]
fn every_format_saves_the_same_chain() {
    let scratch = Scratch::new();
    let settings = [SIZE, "generate.configurations=2"];
    scratch.run(1, CHAIN, &[&settings[..], &["generate.save=none"]].concat()).ends_with(0);
    assert!(!scratch.path("out/configurations").exists());
    let expected = scratch.result("cfg.1");

    // A chain that saved nothing repeats its updates to save them, and leaves the results alone.
    for format in ["milc", "ildg", "scidac", "nersc", "openqcd"] {
        let saving = Scratch::new();
        let save = format!("generate.save={format}");
        saving.run(1, CHAIN, &[&settings[..], &["generate.save=none"]].concat()).ends_with(0);
        let before = saving.result("cfg.1");
        saving.run(1, CHAIN, &[&settings[..], &[&save]].concat()).ends_with(0);
        assert_eq!(saving.result("cfg.1"), before);
        let inspected = saving.latqcd(1, &["inspect", "--json", "out/configurations/cfg.1"]);
        let found: Value = serde_json::from_str(&inspected.ends_with(0).stdout).unwrap();
        assert_eq!(found["format"], format);
        let miss = real(&found["plaquette"]) - real(&expected["configuration"]["plaquette"]);
        assert!(miss.abs() <= if format == "milc" { 1e-7 } else { 0.0 }, "{format}: {miss}");
    }

    // 32-bit files do not round a chain that is continued.
    let rounded = Scratch::new();
    rounded.run(1, CHAIN, &[SIZE, "generate.save=milc"]).ends_with(0);
    let second =
        rounded.measure(ONE_RANK, CHAIN, &[SIZE, settings[1], "generate.save=milc"], "cfg.2");
    assert_eq!(numbers(second), numbers(scratch.result("cfg.2")));
}

#[test]
fn a_lost_result_is_made_again_and_a_shorter_chain_loses_nothing() {
    let (scratch, unbroken) = (Scratch::new(), Scratch::new());
    let settings = [SIZE, "generate.configurations=3"];
    for scratch in [&scratch, &unbroken] {
        scratch.run(1, CHAIN, &settings).ends_with(0);
    }
    scratch.run(1, CHAIN, &[SIZE]).ends_with(0);
    assert_same_output(&scratch, &unbroken);
    fs::remove_file(scratch.result_path("cfg.2")).unwrap();
    scratch.run(1, CHAIN, &settings).ends_with(0);
    assert_same_output(&scratch, &unbroken);
}

#[test]
fn a_chain_from_a_file_belongs_to_its_links_and_never_replaces_them() {
    let scratch = Scratch::new();
    let deck = CHAIN.replace("start = \"hot\"", "file = 'start'");
    fs::write(scratch.path("start"), generate(1).0).unwrap();
    scratch.run(1, &deck, &[]).ends_with(0);
    let before = snapshot(&scratch);

    fs::rename(scratch.path("start"), scratch.path("moved")).unwrap();
    fs::write(scratch.path("start"), generate(2).0).unwrap();
    scratch.run(1, &deck, &["generate.configurations=2"]).ends_with(2).says("gauge.file, start");
    let own = ["gauge.file=out/configurations/cfg.1", "run.overwrite=true"];
    scratch.run(1, &deck, &own).ends_with(2).says("over its gauge.file");
    let links = before.keys().find(|name| name.ends_with(".lime")).unwrap();
    let own = [&format!("gauge.file=out/{links}"), "run.overwrite=true"];
    scratch.run(1, &deck, &own).ends_with(2).says("its checkpoint over its gauge.file");
    scratch.run(1, &deck, &["gauge.file=gone"]).ends_with(2).says("No such file");
    assert!(snapshot(&scratch) == before);
    let moved = scratch.run(1, &deck, &["generate.configurations=2", "gauge.file=moved"]);
    moved.ends_with(0).says("continuing from the checkpoint");

    // A chain that has begun needs its start no more.
    fs::remove_file(scratch.path("moved")).unwrap();
    let settings = ["generate.configurations=3", "gauge.file=moved"];
    scratch.run(2, &deck, &settings).ends_with(0).says("continuing from the checkpoint");
    scratch.latqcd(1, &["check", "deck.toml", "--set", settings[1]]).ends_with(0);
}

#[test]
fn the_remedy_for_a_failed_solve_keeps_the_thermalisation() {
    let scratch = Scratch::new();
    let deck = measured_chain();
    scratch.run(1, &deck, &["quark.heavy.solver.max_iterations=1"]).ends_with(1);
    let again = scratch.run(1, &deck, &["quark.heavy.solver.tolerance=1e-6"]);
    again.ends_with(0).says("from the checkpoint after update 3");
}
