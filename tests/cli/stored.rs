//! Files as latqcd 0.1.0 wrote them for the decks in `stored/`. Never replace them: every later
//! release must continue from them. A new layout adds files of its own.

use std::fs;

use serde_json::{Value, json};

use crate::folder::STATE;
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
    let result = include_bytes!("stored/cfg.1.json");
    for has_checkpoint in [true, false] {
        let scratch = Scratch::new();
        place(&scratch, RESULT, result);
        if has_checkpoint {
            place_checkpoint(&scratch, include_bytes!("stored/state.json"), LINKS);
        }
        let outcome = scratch.run(1, include_str!("stored/deck.toml"), &[]);
        let continues = outcome.stderr.contains("from the checkpoint after update 4");
        outcome.ends_with(0).require(continues == has_checkpoint, "it starts elsewhere");
        assert!(fs::read(scratch.path(RESULT)).unwrap() == result);

        let second = read_json(&scratch.result_path("cfg.2"));
        assert_eq!(second["chain"]["update"], json!([4, 5]));
        assert_eq!(real(&second["configuration"]["plaquette"]), 0.5392262126217654);
        scratch.latqcd(1, &["report", "out"]).ends_with(0);
        assert_eq!(read_json(&scratch.path("out/report.json"))["configurations"], 2);
    }
}

#[test]
fn an_hmc_of_format_1_is_reported_and_continued_in_the_middle_of_an_overwrite() {
    let (scratch, result) = (Scratch::new(), include_bytes!("stored/hmc/cfg.1.json"));
    place(&scratch, "start.lime", LINKS);
    place(&scratch, RESULT, result);
    place(&scratch, "out/unfinished.json", include_bytes!("stored/hmc/unfinished.json"));
    let state = include_bytes!("stored/hmc/state.json");
    place_checkpoint(&scratch, state, include_bytes!("stored/hmc/links.lime"));

    scratch.latqcd(1, &["report", "out"]).ends_with(0);
    let report = read_json(&scratch.path("out/report.json"));
    let old: Value = serde_json::from_str(include_str!("stored/hmc/report.json")).unwrap();
    assert_keeps_the_layout(&report, &old, "report");
    for mean in ["/plaquette", "/hmc/delta_h", "/hmc/terms/3/force", "/hmc/spectra/0/smallest"] {
        assert_eq!(report.pointer(mean).unwrap()["value"], old.pointer(mean).unwrap()["value"]);
    }

    let outcome = scratch.run(1, include_str!("stored/hmc/deck.toml"), &[]);
    outcome.ends_with(0).says("from the checkpoint after update 3");
    assert!(fs::read(scratch.path(RESULT)).unwrap() == result);
    let second = read_json(&scratch.result_path("cfg.2"));
    assert_keeps_the_layout(&second, &read_json(&scratch.path(RESULT)), "result");

    let (chain, state) = (&second["chain"], serde_json::from_slice::<Value>(state).unwrap());
    assert_eq!(chain["update"], json!([3, 4]));
    assert_eq!(chain["delta_h"][0], state["trajectories"][0]["delta_h"]);
    for (term, kept) in list(&chain["terms"]).iter().zip(list(&state["trajectories"][0]["terms"])) {
        assert_eq!(term["max_force"][0], kept["max_force"]);
    }
    // Another solver may change the forces within their tolerance.
    assert!((real(&chain["plaquette"][1]) - 0.6001374623288098).abs() < 1e-8);
}
