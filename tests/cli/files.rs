//! Saved configurations, and runs that meet the results of earlier ones.

mod storage;

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use crate::harness::{CHAIN, MESONS, ONE_RANK, Scratch, assert_same, list, offset_of, real};

/// Measures the file `cfg.1` of the working directory.
pub fn reading_deck() -> String {
    format!("[gauge]\nfile = 'cfg.1'\n{MESONS}")
}

/// A 4⁴ ILDG file, and the `configuration` values of the run that made it.
pub fn generate(seed: u64) -> (Vec<u8>, Value) {
    let scratch = Scratch::new();
    let seed = format!("run.seed={seed}");
    let result = scratch.measure(ONE_RANK, CHAIN, &["lattice.size=[4,4,4,4]", &seed], "cfg.1");
    (scratch.saved_configuration(), result["configuration"].clone())
}

/// The file of `generate(1)` without its checksum, and with one real of one link changed.
pub fn with_first_number_moved(by: f64) -> Vec<u8> {
    let mut file = generate(1).0;
    // A LIME record's type lies 16 bytes into its header of 144.
    let record = |name: &str| offset_of(&file, name) - 16;
    let (first, checksum) = (record("ildg-binary-data") + 144, record("scidac-checksum"));
    let number = f64::from_be_bytes(*file[first..].first_chunk().unwrap()) + by;
    file[first..first + 8].copy_from_slice(&number.to_be_bytes());
    file.truncate(checksum);
    file
}

#[test]
fn links_are_described_as_stored_and_projected_for_measuring() {
    let [projected, kept] = ["gauge.reunitarise=true", "gauge.reunitarise=false"].map(|setting| {
        let scratch = Scratch::new();
        fs::write(scratch.path("cfg.1"), with_first_number_moved(1e-6)).unwrap();
        scratch.measure(ONE_RANK, &reading_deck(), &[setting], "cfg.1")
    });
    assert!(real(&projected["configuration"]["unitarity_error"]) > 1e-8);
    assert_same(&projected["configuration"], &kept["configuration"], "the description");
    assert_ne!(projected["mesons"], kept["mesons"]);
}

#[test]
fn measurements_do_not_disturb_each_other_and_keep_the_order_of_the_deck() {
    let tables = "quark.heavy.kappa = 0.09
                  source.plain.position = [0, 1, 0, 2]
                  sink.wide.smear = { width = 1.5, steps = 4 }
                  quark.light = { kappa = 0.11, csw = 1.2 }
                  source.origin = {}
                  gauge.file = 'cfg.1'\n";
    let entries = [
        "quarks = ['light', 'light']\nsource = 'origin'\nsink = 'wide'",
        "quarks = ['heavy', 'light']\nsource = 'plain'",
        "quarks = ['light', 'heavy']\nsource = 'origin'",
    ]
    .map(|entry| format!("[[mesons]]\n{entry}\n"));
    let file = generate(1).0;
    let run = |entries: &str| {
        let scratch = Scratch::new();
        fs::write(scratch.path("cfg.1"), &file).unwrap();
        scratch.measure(ONE_RANK, &[tables, entries].concat(), &[], "cfg.1")
    };
    let together = run(&entries.concat());
    for (number, entry) in entries.iter().enumerate() {
        assert_same(&together["mesons"][number], &run(entry)["mesons"][0], entry);
    }
    assert_ne!(
        together["mesons"][0]["re"],
        run(&entries[0].replace("wide", "point"))["mesons"][0]["re"]
    );
    let solves =
        list(&together["solves"]).iter().map(|solve| json!([solve["quark"], solve["source"]]));
    let expected =
        json!([["light", "origin"], ["heavy", "plain"], ["light", "plain"], ["heavy", "origin"]]);
    assert_eq!(Value::from_iter(solves), expected);
}

fn check_round_trip(format: &str) {
    let (writer, reader) = (Scratch::new(), Scratch::new());
    let settings = ["lattice.size=[4,8,4,12]", &format!("generate.save={format}")];
    let written = writer.measure([2, 2, 1, 1], &[CHAIN, MESONS].concat(), &settings, "cfg.1");
    fs::write(reader.path("cfg.1"), writer.saved_configuration()).unwrap();
    let read = reader.measure([1, 1, 2, 2], &reading_deck(), &[], "cfg.1");

    assert_eq!(read["configuration"]["format"], format);
    assert_eq!(read["configuration"]["number"], 1);
    let plaquettes = ["plaquette", "plaquette_spatial", "plaquette_temporal"];
    for key in ["name", "lattice", "link_trace", "polyakov"].into_iter().chain(plaquettes) {
        assert_same(&read["configuration"][key], &written["configuration"][key], key);
    }
    assert_same(&read["mesons"], &written["mesons"], "mesons");
}

#[test]
fn an_ildg_file_reads_back_on_another_rank_grid() {
    check_round_trip("ildg");
}

#[test]
fn a_scidac_file_reads_back_on_another_rank_grid() {
    check_round_trip("scidac");
}

#[test]
fn a_finished_result_is_skipped_unless_overwrite_is_set() {
    let scratch = Scratch::new();
    let deck = reading_deck();
    fs::write(scratch.path("cfg.1"), generate(1).0).unwrap();
    let first = scratch.measure(ONE_RANK, &deck, &[], "cfg.1");

    // An old date shows whether the file is written again.
    let path = scratch.result_path("cfg.1");
    let long_ago = SystemTime::UNIX_EPOCH + Duration::from_secs(1_000_000_000);
    File::options().write(true).open(&path).unwrap().set_modified(long_ago).unwrap();
    let untouched = || fs::metadata(&path).unwrap().modified().unwrap() == long_ago;

    for grid in [ONE_RANK, [1, 1, 1, 2]] {
        let ranks = format!("lattice.ranks={grid:?}");
        scratch.run(grid[3], &deck, &[&ranks]).ends_with(0);
        assert!(untouched(), "a rerun on {grid:?} wrote the result again");
    }
    let redone = scratch.measure(ONE_RANK, &deck, &["run.overwrite=true"], "cfg.1");
    assert!(!untouched());
    assert_same(&redone["mesons"], &first["mesons"], "mesons");
}

#[test]
fn a_result_of_other_links_is_neither_trusted_nor_lost() {
    let scratch = Scratch::new();
    let deck = reading_deck();
    fs::write(scratch.path("cfg.1"), generate(1).0).unwrap();
    scratch.measure(ONE_RANK, &deck, &[], "cfg.1");
    let before = fs::read(scratch.result_path("cfg.1")).unwrap();

    let (other_links, other) = generate(2);
    fs::write(scratch.path("cfg.1"), other_links).unwrap();
    let outcome = scratch.run(1, &deck, &[]);
    outcome.ends_with(2).says("cfg.1.json").says("overwrite");
    assert!(fs::read(scratch.result_path("cfg.1")).unwrap() == before);

    let redone = scratch.measure(ONE_RANK, &deck, &["run.overwrite=true"], "cfg.1");
    assert_same(&redone["configuration"]["plaquette"], &other["plaquette"], "the plaquette");
}
