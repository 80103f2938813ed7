//! The decks that the README, the recipes and a tutorial show.

use std::fs;

use serde_json::json;

use crate::harness::{Scratch, list, read_json};

/// The first deck after a heading.
fn deck_under(page: &'static str, heading: &str) -> &'static str {
    let section = page.split_once(heading).unwrap().1;
    section.split_once("```toml").unwrap().1.split_once("```").unwrap().0
}

#[test]
fn the_first_deck_needs_no_file_and_gives_a_mass() {
    let scratch = Scratch::new();
    scratch
        .run(1, deck_under(include_str!("../../README.md"), "## A first deck"), &[])
        .ends_with(0);
    scratch.latqcd(1, &["report", "first"]).ends_with(0);
    assert_eq!(read_json(&scratch.path("first/report.json"))["masses"][0]["channel"], "pion");
}

#[test]
fn the_second_tutorial_gives_an_axial_charge() {
    let scratch = Scratch::new();
    let deck = deck_under(include_str!("../../docs/axial_charge.md"), "## The deck");
    scratch
        .run(
            1,
            deck,
            &["lattice.size=[4,4,4,16]", "generate.configurations=6", "generate.thermalize=20"],
        )
        .ends_with(0);
    let report = scratch.latqcd(1, &["report", "charge"]);
    for words in ["axial charge u-d", "over the vector charge", "Z_V from u-d"] {
        assert!(report.ends_with(0).stdout.contains(words), "{words}");
    }
}

#[test]
fn a_chain_goes_on_with_the_numbers_of_another_program() {
    let scratch = Scratch::new();
    let theirs = "lattice.size = [4, 4, 4, 4]\ngauge.start = 'cold'\nrun.output = 'theirs'\n\
        generate = { action = 'iwasaki', beta = 2.6, thermalize = 20, separation = 2, configurations = 3 }";
    scratch.run(1, theirs, &[]).ends_with(0);
    fs::create_dir(scratch.path("ens")).unwrap();
    for n in 1..=3 {
        let to = scratch.path(&format!("ens/ckpoint_lat.{}", 970 + 10 * n));
        fs::copy(scratch.path(&format!("theirs/configurations/cfg.{n}")), to).unwrap();
    }
    scratch.run(1, "gauge.files = 'ens/*'\nrun.output = 'old'", &[]).ends_with(0);

    let deck = deck_under(include_str!("../../docs/recipes.md"), "## Continue another");
    let run = |more: &[&str]| {
        scratch.run(1, deck, &[&["generate.thermalize=1", "generate.separation=1"], more].concat())
    };
    run(&["generate.first_number=1000"]).ends_with(2).says("the name of its gauge.file");
    run(&["generate.configurations=1"]).ends_with(0);
    run(&["generate.configurations=3"]).ends_with(0);
    run(&["generate.number_step=20"]).ends_with(2).says("generate.number_step = 10");
    assert_eq!(scratch.result("ckpoint_lat.1030")["configuration"]["number"], 1030);
    scratch.latqcd(1, &["report", "old", "out"]).ends_with(0);
    let report = read_json(&scratch.path("old/report.json"));
    assert_eq!([&report["configurations"], &report["chains"]], [6, 1]);
    assert_eq!(report["missing"], json!([]));

    fs::remove_file(scratch.result_path("ckpoint_lat.1010")).unwrap();
    let missing = scratch.report()["missing"].take();
    assert!(list(&missing).len() == 1 && missing[0]["name"] == "ckpoint_lat.1010", "{missing}");
}
