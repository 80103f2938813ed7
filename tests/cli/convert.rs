//! `latqcd inspect` and `latqcd convert`, on other programs' files and on our own.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::Value;

use crate::files::{generate, reading_deck};
use crate::harness::{Outcome, Scratch, assert_same, list, offset_of, real, reference_data};

/// The `configuration` objects that `inspect --json` prints.
fn inspect(scratch: &Scratch, ranks: usize, arguments: &[&str]) -> Vec<Value> {
    let outcome = scratch.latqcd(ranks, &[&["inspect", "--json"], arguments].concat());
    outcome.ends_with(0).stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn convert(scratch: &Scratch, ranks: usize, arguments: &str) -> Outcome {
    scratch.latqcd(ranks, &["convert"].into_iter().chain(arguments.split(' ')).collect::<Vec<_>>())
}

/// A folder with the ILDG file `in`, and the description of its links.
fn with_input() -> (Scratch, Value) {
    let scratch = Scratch::new();
    let (bytes, described) = generate(1);
    fs::write(scratch.path("in"), bytes).unwrap();
    (scratch, described)
}

#[test]
#[ignore = "needs the reference data"]
fn data_other_programs_files_are_recognised_and_verified_on_1_and_4_ranks() {
    let (folder, expected) = reference_data();
    let scratch = Scratch::new();
    let records = list(&expected["files"]);
    let path = |record: &Value| folder.join(record["file"].as_str().unwrap()).display().to_string();
    let paths: Vec<_> = records.iter().map(path).collect();
    let paths: Vec<_> = paths.iter().map(String::as_str).collect();
    let [one, four] = [1, 4].map(|ranks| inspect(&scratch, ranks, &paths));
    assert_same(&four.into(), &one.clone().into(), "the description on four ranks");
    assert!(one.len() == records.len() && one.len() >= 14);

    let text = scratch.latqcd(1, &[&["inspect"], &paths[..]].concat());
    text.require(!text.stderr.contains("warning"), "it warns of sound files");
    let mut formats = text.stdout.lines().filter(|line| line.starts_with("  format"));
    for (found, record) in one.iter().zip(records) {
        for key in ["format", "lattice", "precision"] {
            assert_eq!(found[key], record[key], "{record}");
        }
        assert_eq!(found["time_boundary"] == "open", record["open_bc"], "{record}");
        let word = |sum: &Value| format!("{} = {}", sum["name"], sum["hex"]).replace('"', "");
        let checksums = Value::from_iter(list(&record["checksums"]).iter().map(word));
        assert_eq!(found["checksums"], checksums);
        let layout =
            format!("{}-endian, {} rows", record["endian"].as_str().unwrap(), record["rows"]);
        assert!(formats.next().unwrap().ends_with(&layout), "{record}");

        let is_plaquette = |row: &&Value| {
            row["file"] == record["file"]
                && row["observable"] == "plaquettes"
                && row["smearing"].is_null()
        };
        let known = list(&expected["gauge"]).iter().find(is_plaquette).unwrap();
        let miss = real(&found["plaquette"]) - real(&known["values"][0]);
        assert!(miss.abs() <= real(&known["tol"]), "{record}: {miss}");
    }
}

#[test]
fn links_pass_through_every_format_and_come_back_as_the_same_file() {
    let (scratch, original) = with_input();
    convert(&scratch, 4, "in openqcd --format openqcd").ends_with(0);
    for arguments in [
        "openqcd nersc --format nersc --endian little",
        "nersc ddalphaamg --format DDalphaAMG",
        "ddalphaamg scidac --format scidac --precision 64",
        "scidac ildg --format ildg",
    ] {
        convert(&scratch, 1, arguments).ends_with(0);
    }
    assert!(fs::read(scratch.path("ildg")).unwrap() == fs::read(scratch.path("in")).unwrap());
    for found in inspect(&scratch, 1, &["openqcd", "nersc", "ddalphaamg", "scidac"]) {
        assert_eq!(found["format"], found["name"]);
        assert_same(&found["fingerprint"], &original["fingerprint"], "the fingerprint");
    }

    convert(&scratch, 1, "in milc --format milc").ends_with(0).says("rounded");
    convert(&scratch, 1, "in single --format ildg --precision 32").ends_with(0);
    convert(&scratch, 1, "milc two --format nersc --precision 32 --rows 2").ends_with(0);
    let rounded = inspect(&scratch, 1, &["milc", "single", "two"]);
    assert_eq!(rounded[0]["fingerprint"], rounded[1]["fingerprint"]);
    for found in rounded {
        let miss = (real(&found["plaquette"]) - real(&original["plaquette"])).abs();
        assert!(found["precision"] == 32 && miss > 0.0 && miss < f32::EPSILON.into(), "{found}");
    }
}

#[test]
fn a_refused_conversion_loses_no_file_and_leaves_none() {
    let (scratch, _) = with_input();
    let mut bytes = fs::read(scratch.path("in")).unwrap();
    symlink("in", scratch.path("link")).unwrap();
    fs::write(scratch.path("old"), "precious").unwrap();
    bytes[5000] ^= 4;
    fs::write(scratch.path("bad"), &bytes).unwrap();
    bytes[5000] ^= 4;
    for (arguments, cause) in [
        ("in ./in --format milc --overwrite", "the file that is read"),
        ("link in --format milc --overwrite", "the file that is read"),
        ("in old --format milc", "--overwrite"),
        ("bad old --format milc --overwrite", "checksum"),
        ("absent new --format milc", "No such file"),
        ("in absent/new --format milc", "No such file"),
        ("in . --format milc --overwrite", "directory"),
        ("in new --format milc --precision 64", "written in 32 bits"),
        ("in new --format openqcd --precision 32", "written in 64 bits"),
        ("in new --format ildg --precision 16", "32, 64"),
        ("in new --format lime", "ildg"),
        ("in new --format milc --size 4,4,4", "four extents"),
    ] {
        convert(&scratch, 1, arguments).ends_with(2).says(cause);
    }
    let mut names: Vec<_> =
        scratch.path("").read_dir().unwrap().map(|e| e.unwrap().file_name()).collect();
    names.sort();
    assert_eq!(names, ["bad", "in", "link", "old", "stderr", "stdout"]);
    assert!(fs::read(scratch.path("in")).unwrap() == bytes);
    assert_eq!(fs::read(scratch.path("old")).unwrap(), b"precious");

    convert(&scratch, 1, "in old --format ildg --overwrite").ends_with(0);
    assert!(fs::read(scratch.path("old")).unwrap() == bytes);
}

#[test]
fn what_the_content_cannot_tell_is_given_on_the_command_line() {
    let (scratch, original) = with_input();
    let bytes = fs::read(scratch.path("in")).unwrap();
    let record = offset_of(&bytes, "ildg-binary-data") - 16;
    fs::write(scratch.path("bare"), &bytes[record..][..144 + 256 * 576]).unwrap();
    scratch.latqcd(1, &["inspect", "bare"]).ends_with(2).says("--size");
    convert(&scratch, 1, "bare whole --format ildg --size 4,4,4,4")
        .ends_with(0)
        .says("no checksum");
    assert_eq!(inspect(&scratch, 1, &["whole"])[0]["fingerprint"], original["fingerprint"]);

    let cold = "lattice.size = [2, 4, 6, 8]\ngauge.start = 'cold'
                generate = { beta = 6, thermalize = 0, separation = 1, configurations = 1 }";
    scratch.run(1, cold, &[]).ends_with(0);
    convert(&scratch, 1, "out/configurations/cfg.1 unit --format openqcd").ends_with(0);
    scratch.latqcd(1, &["inspect", "unit"]).ends_with(2).says("--input-format");
    let named = inspect(&scratch, 1, &["unit", "--input-format", "openqcd"]);
    assert_eq!(named[0]["lattice"], Value::from([2, 4, 6, 8]));
}

#[test]
fn a_missing_checksum_warns_and_damage_or_nan_stops_a_run() {
    let (scratch, _) = with_input();
    convert(&scratch, 1, "in nersc --format nersc").ends_with(0);
    let sound = fs::read(scratch.path("nersc")).unwrap();
    let key = offset_of(&sound, "CHECKSUM = ");
    let run = |ranks, bytes: &[u8]| {
        fs::write(scratch.path("cfg.1"), bytes).unwrap();
        scratch.run(ranks, &reading_deck(), &[])
    };

    // The checksum is a sum of words, so the last word can make up for a NaN in the one before.
    let end = sound.len();
    let mut nan = sound.clone();
    let [high, low] =
        [8, 4].map(|back| u32::from_be_bytes(*nan[end - back..].first_chunk().unwrap()));
    let words = [0x7ff8_0000, high.wrapping_add(low).wrapping_sub(0x7ff8_0000)];
    nan[end - 8..].copy_from_slice(words.map(u32::to_be_bytes).as_flattened());
    run(4, &nan).ends_with(2).says_once("[3, 3, 3, 3] holds NaN");

    let mut changed = sound.clone();
    changed[end - 1] ^= 1;
    run(1, &changed).ends_with(2).says("states the checksum");
    run(1, &sound[..end - 1]).ends_with(2).says("truncated");
    assert!(!scratch.result_path("cfg.1").exists());

    changed[key] = b'X';
    run(1, &changed).ends_with(0).says_once("no checksum");
}
