//! Replicas, folders, what is missing, and chains that disagree.

use std::fs;

use serde_json::{Value, json};

use super::{assert_notes, notes_with, number};
use crate::harness::{Scratch, list, read_json, real};
use crate::report::{DECK, PION, assert_covers, decay, entry, invent};

const QUENCHED: &str = "lattice.size = [4, 4, 4, 4]\ngauge.start = 'hot'\n\
    generate = { beta = 5.7, thermalize = 20, separation = 2, configurations = 8 }";

fn rename(scratch: &Scratch, from: &str, to: &str) {
    fs::rename(scratch.result_path(from), scratch.result_path(to)).unwrap();
}

/// Gives the links of an invented result a fingerprint of their own.
fn fingerprint(result: &mut Value) {
    result["configuration"]["fingerprint"] = result["configuration"]["name"].clone();
}

/// Invents the chain `seed` under the name `cfg`, in another folder than `out`.
fn invent_folder(scratch: &Scratch, folder: &str, seed: &str, edit: impl Fn(&mut Value)) {
    invent(scratch, seed, 40, |result, _| {
        fingerprint(result);
        edit(result);
    });
    (1..=40).for_each(|n| rename(scratch, &format!("{seed}.{n}"), &format!("cfg.{n}")));
    fs::rename(scratch.path("out"), scratch.path(folder)).unwrap();
}

fn report_of(scratch: &Scratch, arguments: &[&str]) -> Value {
    scratch.latqcd(1, &[&["report"], arguments].concat()).ends_with(0);
    read_json(&scratch.path(arguments[0]).join("report.json"))
}

#[track_caller]
fn assert_no_joint_average(report: &Value) {
    for key in ["plaquette", "t0", "w0", "polyakov_modulus", "charge", "charge_squared", "hmc"] {
        assert!(report[key].is_null(), "{key} is {}", report[key]);
    }
    for key in ["/masses", "/averaged_masses", "/unfitted", "/wilson_loops", "/flow/value"] {
        assert_eq!(report.pointer(key).unwrap(), &json!([]), "{key}");
    }
    assert_notes(report, &["disagree"]);
}

#[test]
fn replicas_are_chains_wherever_their_number_stands() {
    let scratch = Scratch::new();
    invent(&scratch, "a", 60, |_, _| ());
    invent(&scratch, "b", 60, |_, _| ());
    let expected = scratch.report();
    let styles: [fn(usize, usize) -> String; 4] = [
        |replica, n| format!("{}.{n}", ["a", "b"][replica]),
        |replica, n| format!("conf.{:04}_r{replica}", 4 * n),
        |replica, n| format!("H101r00{replica}n{n}"),
        |replica, n| format!("s{replica}_cfg_{n}_job{}", 7919 * (n + 60 * replica) % 9973),
    ];
    for pair in styles.windows(2) {
        for (replica, n) in (0..2).flat_map(|replica| (1..=60).map(move |n| (replica, n))) {
            rename(&scratch, &pair[0](replica, n), &pair[1](replica, n));
        }
        let found = scratch.report();
        for key in ["chains", "plaquette", "missing"] {
            assert_eq!(found[key], expected[key], "{key} of {}", pair[1](0, 1));
        }
    }
}

#[test]
fn a_pattern_settles_names_that_are_ambiguous() {
    let scratch = Scratch::new();
    invent(&scratch, "a", 12, |_, _| ());
    (0..12)
        .for_each(|n| rename(&scratch, &format!("a.{}", n + 1), &format!("e_{}_{}", n / 3, n % 3)));
    scratch.latqcd(1, &["report", "out"]).ends_with(2).says("--numbering PATTERN");
    for (pattern, chains) in [("e_{number}_{replica}", 3), ("e_{replica}_{number}", 4)] {
        assert_eq!(report_of(&scratch, &["out", "--numbering", pattern])["chains"], chains);
    }
    scratch.latqcd(1, &["report", "out", "--numbering", "e_*"]).ends_with(2).says("{number}");

    let deck =
        DECK.replace("start = \"cold\"", "files = 'e*'\ngauge.numbering = 'e_{number}_{replica}'");
    for path in fs::read_dir(scratch.path("out/results")).unwrap().map(|file| file.unwrap().path())
    {
        let mut result = read_json(&path);
        result["run"]["deck"] = json!(deck);
        fs::write(path, result.to_string()).unwrap();
    }
    assert_eq!(scratch.report()["chains"], 3);
    let unmatched = scratch.latqcd(1, &["report", "out", "--numbering", "f_{number}"]);
    unmatched.ends_with(2).says("matches none");
}

#[test]
fn folders_are_joined_as_replicas_and_the_same_links_count_once() {
    let scratch = Scratch::new();
    invent_folder(&scratch, "first", "a", |_| ());
    invent_folder(&scratch, "second", "b", |_| ());
    invent_folder(&scratch, "flow", "a", |result| result["mesons"] = json!([]));
    invent_folder(&scratch, "mesons", "a", |result| result["flow"] = json!(null));
    invent(&scratch, "a", 40, |_, _| ());
    invent(&scratch, "b", 40, |_, _| ());
    let expected = scratch.report();

    for folders in [
        &["first", "second"][..],
        &["first", "second", "./first/"],
        &["first", "second", "flow"],
        &["flow", "second", "mesons"],
    ] {
        let found = report_of(&scratch, folders);
        for key in ["configurations", "chains", "plaquette", "t0"] {
            assert_eq!(found[key], expected[key], "{key} of {folders:?}");
        }
        assert_eq!(entry(&found["masses"], "pion"), entry(&expected["masses"], "pion"));
        assert_eq!(found["histories"]["names"][40], "second/cfg.1");
    }
    assert!(!scratch.path("second/report.json").exists());

    let results = scratch.path("first/results");
    fs::copy(results.join("cfg.7.json"), results.join("backup.json")).unwrap();
    let found = report_of(&scratch, &["first"]);
    assert_eq!([&found["configurations"], &found["chains"]], [40, 1]);
    assert_notes(&found, &["cfg.7 and backup", "same links"]);
}

#[test]
fn parts_of_one_chain_in_several_folders_are_one_chain() {
    let scratch = Scratch::new();
    for (folder, keeps) in [("all", [true; 2]), ("even", [true, false]), ("odd", [false, true])] {
        invent_folder(&scratch, folder, "a", |_| ());
        for n in (1..=40).filter(|n| !keeps[n % 2]) {
            fs::remove_file(scratch.path(&format!("{folder}/results/cfg.{n}.json"))).unwrap();
        }
    }
    let expected = report_of(&scratch, &["all"]);
    for folders in [["even", "odd"], ["even", "all"]] {
        let found = report_of(&scratch, &folders);
        for key in ["configurations", "chains", "plaquette", "missing"] {
            assert_eq!(found[key], expected[key], "{key} of {folders:?}");
        }
    }
}

#[test]
fn a_copy_in_32_bits_is_no_second_replica() {
    let scratch = Scratch::new();
    scratch.run(1, QUENCHED, &["generate.save=milc"]).ends_with(0);
    let files = "gauge.files = 'out/configurations/*'\nrun.output = 'rounded'";
    scratch.run(1, files, &[]).ends_with(0);
    let found = report_of(&scratch, &["out", "rounded"]);
    assert_eq!([&found["configurations"], &found["chains"]], [8, 1]);
}

#[test]
fn chains_that_differ_only_in_their_tuning_are_called_correlated() {
    let scratch = Scratch::new();
    scratch.run(1, QUENCHED, &[]).ends_with(0);
    scratch.run(1, QUENCHED, &["run.output=tuned", "generate.overrelaxation=1"]).ends_with(0);
    scratch.run(1, QUENCHED, &["run.output=seeded", "run.seed=2"]).ends_with(0);
    assert_notes(&report_of(&scratch, &["out", "tuned"]), &["the same random numbers"]);
    assert!(notes_with(&report_of(&scratch, &["out", "seeded"]), "random").is_empty());
}

#[test]
fn a_chain_that_stands_still_is_named_and_so_is_a_last_result_that_is_lost() {
    let scratch = Scratch::new();
    let stuck = ["generate.algorithm=hmc", "generate.thermalize=0", "gauge.start=cold"];
    let steps = "generate.hmc={steps=1,integrator='leapfrog'}";
    scratch.run(1, QUENCHED, &[&stuck[..], &[steps]].concat()).ends_with(0);
    fs::remove_file(scratch.result_path("cfg.8")).unwrap();
    let found = scratch.report();
    assert_notes(&found, &["stands still from cfg.1 to cfg.7", "--skip"]);
    assert_eq!(found["missing"][0]["name"], "cfg.8");
}

#[test]
fn files_of_many_couplings_under_one_name_are_all_told_apart() {
    let scratch = Scratch::new();
    invent(&scratch, "a", 60, |result, _| {
        let shift = 0.03 * (number(result) % 6) as f64;
        result["configuration"]["plaquette"] =
            json!(real(&result["configuration"]["plaquette"]) + shift);
    });
    let found = scratch.report();
    assert_no_joint_average(&found);
    assert_eq!(list(&found["per_chain"]).len(), 6);
}

#[test]
fn the_deck_of_the_chain_tells_what_links_are_that_were_measured_later() {
    let scratch = Scratch::new();
    let made_at = |beta: &'static str| {
        move |result: &mut Value| result["run"]["chain_deck"] = json!(QUENCHED.replace("5.7", beta))
    };
    invent_folder(&scratch, "first", "a", made_at("5.7"));
    invent_folder(&scratch, "second", "b", made_at("5.71"));
    let refused = scratch.latqcd(1, &["report", "first", "second"]);
    refused.ends_with(2).says("generate.beta differs").says("each folder by itself");
    assert_eq!(report_of(&scratch, &["second"])["configurations"], 40);
}

#[test]
fn results_may_differ_in_their_solver() {
    let scratch = Scratch::new();
    invent(&scratch, "cfg", 20, |result, _| {
        if number(result) > 10 {
            let solver = "quark.l.solver = { method = 'cg', precision = 'double' }";
            result["run"]["deck"] = json!(format!("{DECK}{solver}"));
        }
    });
    let found = scratch.report();
    assert_eq!(entry(&found["masses"], "pion")["configurations"], 20);
    assert!(notes_with(&found, "deck").is_empty());
}

#[test]
fn files_of_two_couplings_get_their_own_figures_and_no_average() {
    let scratch = Scratch::new();
    let mut plaquettes = Vec::new();
    for (name, beta) in [("a", "5.7"), ("b", "6.2")] {
        let settings = [
            format!("run.output={name}"),
            format!("generate.beta={beta}"),
            format!("generate.name={name}"),
        ];
        scratch.run(1, QUENCHED, &settings.each_ref().map(String::as_str)).ends_with(0);
        plaquettes.push(real(&report_of(&scratch, &[name])["plaquette"]["value"]));
        let files = format!("gauge.files = '{name}/configurations/*'\nwilson_loops.max = [1, 1]");
        scratch.run(1, &files, &[]).ends_with(0);
    }
    let check = || {
        let outcome = scratch.latqcd(1, &["report", "out"]);
        let found = read_json(&scratch.path("out/report.json"));
        assert_no_joint_average(&found);
        assert_eq!(list(&found["per_chain"]).len(), 2);
        let page = fs::read_to_string(scratch.path("out/report.html")).unwrap();
        for (chain, plaquette) in list(&found["per_chain"]).iter().zip(&plaquettes) {
            assert!((real(&chain["plaquette"]["value"]) - plaquette).abs() < 1e-12);
            assert_eq!(list(&chain["wilson_loops"]).len(), 1);
            let title = format!("chain {}, 8 configurations", chain["name"].as_str().unwrap());
            outcome.require(outcome.stdout.contains(&title) && page.contains(&title), &title);
        }
    };
    check();
    // One run of names hides nothing, in whatever order the two come.
    for n in 1..=8 {
        rename(&scratch, &format!("b.{n}"), &format!("a.{}", n + 8));
    }
    check();
    for n in 1..=8 {
        rename(&scratch, &format!("a.{n}"), &format!("c.{}", 2 * n - 1));
        rename(&scratch, &format!("a.{}", n + 8), &format!("c.{}", 2 * n));
    }
    check();
}

#[test]
fn chains_that_disagree_only_in_a_correlator_get_their_own_masses() {
    let scratch = Scratch::new();
    invent(&scratch, "a", 60, |_, _| ());
    invent(&scratch, "b", 60, |result, noise| {
        result["mesons"][0] = noise.correlator("pion", 5, |t| decay(0.7, t) + decay(0.7, 32.0 - t));
    });
    let found = scratch.report();
    assert_no_joint_average(&found);
    for (chain, mass) in list(&found["per_chain"]).iter().zip([PION, 0.7]) {
        assert_covers(entry(&chain["masses"], "pion"), mass, 0.03);
    }
}

#[test]
fn healthy_replicas_are_averaged_however_short_and_correlated() {
    // Updates without overrelaxation, and each one measured: τ_int is several configurations.
    let deck =
        QUENCHED.replace("separation = 2", "separation = 1, overrelaxation = 0, save = 'none'");
    let scratch = Scratch::new();
    let lengths = [1, 2, 3, 4, 6, 10, 20, 40];
    for length in lengths {
        let settings =
            [format!("generate.name=r{length}"), format!("generate.configurations={length}")];
        scratch.run(1, &deck, &[&settings[0], &settings[1], "generate.thermalize=60"]).ends_with(0);
    }
    let found = scratch.report();
    assert_eq!(found["chains"], lengths.len());
    assert!(found["plaquette"].is_object() && notes_with(&found, "chains").is_empty());
}

#[test]
fn the_report_names_what_is_missing() {
    let scratch = Scratch::new();
    invent(&scratch, "cfg", 20, |_, _| ());
    (1..=20).for_each(|n| rename(&scratch, &format!("cfg.{n}"), &format!("conf.{:04}_r1", 10 * n)));
    for name in ["conf.0030_r1", "conf.0100_r1", "conf.0200_r1"] {
        fs::remove_file(scratch.result_path(name)).unwrap();
    }
    fs::create_dir(scratch.path("out/failed")).unwrap();
    for name in ["conf.0030_r1", "conf.0200_r1"] {
        let failure = json!({"format": 1, "name": name, "status": 2, "cause": "a bad checksum"});
        fs::write(scratch.path(&format!("out/failed/{name}.json")), failure.to_string()).unwrap();
    }
    let found = scratch.report();
    assert_notes(&found, &["conf.0030_r1", "a bad checksum"]);
    assert_notes(&found, &["conf.0200_r1", "a bad checksum"]);
    assert_notes(&found, &["conf.0100_r1", "missing"]);
    let names: Vec<_> = list(&found["missing"]).iter().map(|entry| &entry["name"]).collect();
    assert_eq!(names, ["conf.0030_r1", "conf.0200_r1", "conf.0100_r1"]);
}

#[test]
fn results_that_await_an_overwrite_are_named() {
    let scratch = Scratch::new();
    invent(&scratch, "cfg", 6, |result, _| {
        if number(result) < 5 {
            result["run"]["overwrite"] = json!("second");
        }
    });
    let unfinished = json!({"format": 1, "overwrite": "second"});
    fs::write(scratch.path("out/unfinished.json"), unfinished.to_string()).unwrap();
    assert_notes(&scratch.report(), &["await replacement", ": cfg.5, cfg.6;"]);
}

#[test]
fn the_advice_on_a_damaged_result_works() {
    let scratch = Scratch::new();
    scratch.run(1, QUENCHED, &[]).ends_with(0);
    let expected = scratch.report();
    fs::write(scratch.result_path("cfg.2"), "{").unwrap();
    let refused = scratch.latqcd(1, &["report", "out"]);
    refused.ends_with(2).says("cfg.2.json").says("delete it and run the job again");
    fs::remove_file(scratch.result_path("cfg.2")).unwrap();
    assert_notes(&scratch.report(), &["cfg.2", "missing"]);
    scratch.run(1, QUENCHED, &[]).ends_with(0);
    assert_eq!(scratch.report(), expected);
}
