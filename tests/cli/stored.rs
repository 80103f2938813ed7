//! Files as latqcd 0.1.0 wrote them for the decks in `stored/`. Never replace them: every later
//! release must continue from them. A new layout adds files of its own.

use std::fs;

use serde_json::{Value, json};

use crate::folder::{STATE, assert_nothing_lost, lasting};
use crate::harness::{Scratch, list, read_json, real};

const RESULT: &str = "out/results/cfg.1.json";
const LINKS: &[u8] = include_bytes!("stored/links.lime");

fn place(scratch: &Scratch, name: &str, bytes: &[u8]) {
    let path = scratch.path(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, bytes).unwrap();
}

fn place_checkpoint(scratch: &Scratch, state: &[u8], links: &[u8]) {
    place(scratch, STATE, state);
    let fingerprint = read_json(&scratch.path(STATE))["fingerprint"].take();
    place(scratch, &format!("out/checkpoints/cfg/{}.lime", fingerprint.as_str().unwrap()), links);
}

/// Each key of the `old` file is still there and holds the same kind of value.
fn assert_keeps_the_layout(new: &Value, old: &Value, key: &str) {
    assert_eq!(std::mem::discriminant(new), std::mem::discriminant(old), "{key} is {new}");
    for (name, old) in old.as_object().into_iter().flatten() {
        let key = format!("{key}.{name}");
        assert_keeps_the_layout(new.get(name).unwrap_or_else(|| panic!("no {key}")), old, &key);
    }
    if let Some(old) = old.get(0) {
        assert_keeps_the_layout(&new[0], old, key);
    }
}

#[test]
fn a_heatbath_of_format_1_is_continued_with_its_checkpoint_and_without() {
    let first = include_bytes!("stored/cfg.1.json");
    for has_checkpoint in [true, false] {
        let scratch = Scratch::new();
        place(&scratch, RESULT, first);
        if has_checkpoint {
            place_checkpoint(&scratch, include_bytes!("stored/state.json"), LINKS);
        }
        let outcome = scratch.run(1, include_str!("stored/deck.toml"), &[]);
        let continues = outcome.stderr.contains("from the checkpoint after update 4");
        outcome.ends_with(0).require(continues == has_checkpoint, "it starts elsewhere");
        assert!(fs::read(scratch.path(RESULT)).unwrap() == first);

        let second = scratch.result("cfg.2");
        assert_eq!(second["chain"]["update"], json!([4, 5]));
        assert_eq!(real(&second["configuration"]["plaquette"]), 0.5392262126217654);
        assert_eq!(scratch.report()["configurations"], 2);
    }
}

#[test]
fn an_hmc_of_format_1_is_reported_and_continued_in_the_middle_of_an_overwrite() {
    let scratch = Scratch::new();
    let first = include_bytes!("stored/hmc/cfg.1.json");
    place(&scratch, "start.lime", LINKS);
    place(&scratch, RESULT, first);
    place(&scratch, "out/unfinished.json", include_bytes!("stored/hmc/unfinished.json"));
    let state = include_bytes!("stored/hmc/state.json");
    place_checkpoint(&scratch, state, include_bytes!("stored/hmc/links.lime"));

    let report = scratch.report();
    let old: Value = serde_json::from_str(include_str!("stored/hmc/report.json")).unwrap();
    assert_keeps_the_layout(&report, &old, "report");
    for mean in ["/plaquette", "/hmc/delta_h", "/hmc/terms/3/force", "/hmc/spectra/0/smallest"] {
        assert_eq!(report.pointer(mean).unwrap()["value"], old.pointer(mean).unwrap()["value"]);
    }

    let outcome = scratch.run(1, include_str!("stored/hmc/deck.toml"), &[]);
    outcome.ends_with(0).says("from the checkpoint after update 3");
    assert!(fs::read(scratch.path(RESULT)).unwrap() == first);
    let second = scratch.result("cfg.2");
    assert_keeps_the_layout(&second, &read_json(&scratch.path(RESULT)), "result");

    let chain = &second["chain"];
    let state = serde_json::from_slice::<Value>(state).unwrap();
    assert_eq!(chain["update"], json!([3, 4]));
    assert_eq!(chain["delta_h"][0], state["trajectories"][0]["delta_h"]);
    for (term, kept) in list(&chain["terms"]).iter().zip(list(&state["trajectories"][0]["terms"])) {
        assert_eq!(term["max_force"][0], kept["max_force"]);
    }
    // Another solver may change the forces within their tolerance.
    assert!((real(&chain["plaquette"][1]) - 0.6001374623288098).abs() < 1e-8);
}

#[test]
fn what_an_overwrite_of_format_1_was_about_to_replace_is_set_aside() {
    let scratch = Scratch::new();
    let first = include_str!("stored/hmc/cfg.1.json");
    place(&scratch, "start.lime", LINKS);
    place(&scratch, RESULT, first.as_bytes());
    let state = include_bytes!("stored/hmc/state.json");
    place_checkpoint(&scratch, state, include_bytes!("stored/hmc/links.lime"));
    let older = first.replace("beta = 5.6", "beta = 5.5").replace("\"overwrite\":", "\"was\":");
    place(&scratch, "out/results/cfg.2.json", older.as_bytes());
    place(&scratch, "out/configurations/cfg.2", LINKS);

    // A deck of files knows no chain, and gives the history of both a file of its own.
    scratch.run(1, "gauge.file = 'start.lime'", &[]).ends_with(0);
    place(&scratch, "out/unfinished.json", include_bytes!("stored/hmc/unfinished.json"));
    scratch.run(1, include_str!("stored/hmc/deck.toml"), &[]).ends_with(0).says("superseded");
    assert_eq!(scratch.result("cfg.2")["chain"]["update"], json!([3, 4]));
    assert!(fs::read(scratch.path("out/superseded/configurations/cfg.2")).unwrap() == LINKS);
    assert!(
        fs::read_to_string(scratch.path("out/superseded/results/cfg.2.json")).unwrap() == older
    );
}

#[test]
fn a_stopped_hmc_of_format_1_keeps_its_random_numbers_and_gains_its_history() {
    let scratch = Scratch::new();
    let deck = include_str!("stored/stopped/deck.toml");
    let pion = "out/hdf5/l-l_noise_point_p0_0_0.1.h5";
    for (name, bytes) in [
        (RESULT, &include_bytes!("stored/stopped/cfg.1.json")[..]),
        ("out/results/cfg.2.json", include_bytes!("stored/stopped/cfg.2.json")),
        ("out/configurations/cfg.1", include_bytes!("stored/stopped/cfg.1")),
        ("out/configurations/cfg.2", include_bytes!("stored/stopped/cfg.2")),
        ("out/flowr1.ms.dat", include_bytes!("stored/stopped/flowr1.ms.dat")),
        (pion, include_bytes!("stored/stopped/pion.1.h5")),
    ] {
        place(&scratch, name, bytes);
    }
    let state = include_bytes!("stored/stopped/state.json");
    place_checkpoint(&scratch, state, include_bytes!("stored/stopped/links.lime"));
    let links = lasting(&scratch);
    let second = scratch.result("cfg.2");

    scratch.run(2, deck, &[]).ends_with(0).says("from the checkpoint after update 5");
    assert_nothing_lost(&scratch, &links);
    assert_eq!(scratch.result("cfg.2"), second);
    // These are from an unbroken run of that release. Solves agree to their tolerance.
    let third = scratch.result("cfg.3");
    assert!((real(&third["configuration"]["plaquette"]) - 0.35421075973198357).abs() < 1e-8);
    assert!((real(&third["mesons"][0]["re"][2]) / 0.010074752712637518 - 1.0).abs() < 1e-6);
    let flow = fs::read(scratch.path("out/flowr1.ms.dat")).unwrap();
    assert!(flow.starts_with(include_bytes!("stored/stopped/flowr1.ms.dat")));
    let attributes = hdf5_pure::File::open(scratch.path(pion)).unwrap().root().attrs().unwrap();
    assert!(attributes.contains_key("_Grid_dataset_threshold"));

    fs::remove_file(scratch.result_path("cfg.2")).unwrap();
    scratch.run(1, deck, &[]).ends_with(0).says("reading out/configurations/cfg.2");
    let again = scratch.result("cfg.2");
    assert_eq!(again["chain"], second["chain"]);
    assert!(
        (real(&again["mesons"][0]["re"][2]) / real(&second["mesons"][0]["re"][2]) - 1.0).abs()
            < 1e-8
    );
}

#[test]
fn results_of_format_1_grow_with_the_noise_that_they_had() {
    let scratch = Scratch::new();
    let deck = include_str!("stored/stopped/deck.toml");
    let first = include_str!("stored/stopped/cfg.1.json");
    let unresolved = first.replace("\"residual\":", "\"unresolved_slices\": [2], \"residual\":");
    place(&scratch, RESULT, unresolved.as_bytes());
    place(&scratch, "out/configurations/cfg.1", include_bytes!("stored/stopped/cfg.1"));
    let old = scratch.result("cfg.1");

    let more = ["generate.configurations=1", "mesons.channels=['pion','g5/g5']"];
    scratch.run(1, deck, &more).ends_with(0).says("far time slices of a heavy quark are wrong");
    scratch.run(1, deck, &more).ends_with(0).says("far time slices of a heavy quark are wrong");
    let new = scratch.result("cfg.1");
    for key in ["/solves", "/mesons/0", "/flow", "/chain"] {
        assert_eq!(new.pointer(key), old.pointer(key), "{key}");
    }
    let [pion, again] = [0, 1].map(|row| real(&new["mesons"][row]["re"][2]));
    assert!((again / pion - 1.0).abs() < 1e-8);
}

#[test]
fn a_quenched_hmc_of_format_1_repeats_its_trajectories_with_rectangles() {
    let scratch = Scratch::new();
    let deck = include_str!("stored/rectangles/deck.toml");
    place(&scratch, RESULT, include_bytes!("stored/rectangles/cfg.1.json"));
    // Without a checkpoint, the way to the second leads through the first, whose fingerprint is checked.
    scratch.run(1, deck, &["generate.configurations=2"]).ends_with(0).says("updating to cfg.1");
    assert_eq!(scratch.result("cfg.2")["chain"]["update"], json!([3]));
}
