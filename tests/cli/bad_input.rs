//! A failure ends every rank with the right status and one message that names the cause.

use std::fs;
use std::process::Command;

use crate::files::{generate, reading_deck, with_first_number_moved};
use crate::harness::{CHAIN, FREE, Scratch, binary, list, read_json};

/// The deck is refused on one rank and on four, with `cause` said once and `detail` said too.
#[track_caller]
fn assert_refused(scratch: &Scratch, deck: &str, cause: &str, detail: &str) {
    for ranks in [1, 4] {
        scratch.run(ranks, deck, &[]).ends_with(2).says_once(cause).says(detail);
        assert!(fs::read_dir(scratch.path("out/results")).map_or(0, Iterator::count) == 0);
    }
}

#[test]
fn a_misspelt_key_is_underlined_with_a_suggestion() {
    let deck = FREE.replace("kappa", "kapa");
    for ranks in [1, 4] {
        let outcome = Scratch::new().run(ranks, &deck, &[]);
        outcome.ends_with(2).says_once("^^^^").says("deck.toml").says("kappa");
        let lines: Vec<_> = outcome.stderr.lines().collect();
        let marks = lines.iter().position(|line| line.contains("^^^^")).unwrap();
        let under_key = lines[marks - 1].find("kapa = ") == lines[marks].find('^');
        outcome.require(under_key, "the marks are not under the key");
    }
}

#[test]
fn a_misspelt_value_or_a_duplicate_key_is_named() {
    let scratch = Scratch::new();
    let misspelt = FREE.replace("\"cold\"", "\"clod\"");
    assert_refused(&scratch, &misspelt, "gauge.start: unknown value `clod`", "mean `cold`");
    let twice = FREE.replace("kappa = 0.115", "kappa = 0.115\nkappa = 0.12");
    assert_refused(&scratch, &twice, "duplicate key `kappa`", "deck.toml:11:1");
    assert!(!scratch.path("out").exists());
}

#[test]
fn a_word_that_is_no_command_is_not_taken_for_a_deck() {
    let scratch = Scratch::new();
    scratch.latqcd(1, &["chek", "deck.toml"]).ends_with(2).says("did you mean `check`?");
    scratch.latqcd(2, &["run", "deck.toml"]).ends_with(2).says_once("`latqcd DECK.toml` runs");
    fs::write(scratch.path("chek"), "[fill_tset]").unwrap();
    scratch.latqcd(1, &["chek"]).ends_with(2).says("fill_tset");
}

#[test]
fn a_missing_gauge_file_is_named() {
    assert_refused(&Scratch::new(), &reading_deck(), "No such file", "cfg.1");
}

#[test]
fn a_missing_deck_is_named() {
    for ranks in [1, 4] {
        let outcome = Scratch::new().latqcd(ranks, &["absent.toml"]);
        outcome.ends_with(2).says_once("No such file").says("absent.toml");
    }
}

#[test]
fn a_flipped_bit_fails_the_checksum() {
    let scratch = Scratch::new();
    let (mut file, _) = generate(1);
    // Records are padded to 8 bytes, so this is the last bit of a big-endian number among the
    // links: only the checksum can tell. On four ranks, it is not rank 0 that reads it.
    let at = (file.len() * 7 / 8) | 7;
    file[at] ^= 1;
    fs::write(scratch.path("cfg.1"), file).unwrap();
    assert_refused(&scratch, &reading_deck(), "checksum", "cfg.1");
    scratch.latqcd(1, &["inspect", "cfg.1"]).ends_with(2).says_once("checksum");
}

#[test]
fn a_truncated_file_is_refused() {
    let scratch = Scratch::new();
    let (file, _) = generate(1);
    fs::write(scratch.path("cfg.1"), &file[..file.len() * 7 / 8]).unwrap();
    assert_refused(&scratch, &reading_deck(), "truncated", "cfg.1");
}

#[test]
fn a_rank_grid_that_does_not_fit_is_refused() {
    let run = |ranks, settings: &[&str]| Scratch::new().run(ranks, CHAIN, settings);
    run(3, &["lattice.size=[8,8,8,8]"]).ends_with(2).says_once("over 3 ranks");
    for (ranks, grid) in [(2, "lattice.ranks=[2,1,1,1]"), (4, "lattice.ranks=[2,1,1,2]")] {
        run(ranks, &["lattice.size=[6,6,6,6]", grid]).ends_with(2).says_once("3 site(s) along x");
    }
    let too_few = run(1, &["lattice.size=[8,8,8,8]", "lattice.ranks=[1,1,2,2]"]);
    too_few.ends_with(2).says_once("does not hold the 1 rank");
}

#[test]
fn a_solve_that_does_not_converge_gives_no_correlator() {
    for ranks in [1, 4] {
        let scratch = Scratch::new();
        let outcome = scratch.run(ranks, FREE, &["quark.light.solver.max_iterations=5"]);
        outcome.ends_with(1).says_once("max_iterations").says("converge");
        let path = scratch.result_path("cold");
        assert!(
            !path.exists() || read_json(&path).get("mesons").is_none_or(|m| list(m).is_empty())
        );
    }
}

#[test]
fn links_that_are_not_su3_are_refused() {
    let scratch = Scratch::new();
    fs::write(scratch.path("cfg.1"), with_first_number_moved(1e-2)).unwrap();
    assert_refused(&scratch, &reading_deck(), "not SU(3)", "cfg.1");
}

#[test]
fn an_output_folder_that_cannot_be_made_stops_the_run_before_any_work() {
    for ranks in [1, 4] {
        // The chain would take days.
        let settings = ["lattice.size=[4,4,4,4]", "generate.thermalize=999999999"];
        let scratch = Scratch::new();
        fs::write(scratch.path("out"), "a file").unwrap();
        scratch.run(ranks, CHAIN, &settings).ends_with(1).says_once("run.output");
    }
}

#[test]
fn a_bad_command_line_is_refused_once() {
    for ranks in [1, 2] {
        Scratch::new().latqcd(ranks, &["deck.toml", "--sett"]).ends_with(2).says_once("'--sett'");
    }
    Scratch::new().latqcd(1, &[]).ends_with(2).says("Usage");
    let help = Scratch::new().latqcd(1, &["--help"]);
    help.ends_with(0).require(help.stdout.contains("75  stopped"), "a status is left out");
}

#[test]
fn a_missing_gpu_is_an_error_only_if_it_was_asked_for() {
    let run = |backend: &str| {
        let scratch = Scratch::new();
        fs::write(scratch.path("deck.toml"), "[fill_test]\nn = 1").unwrap();
        let mut command = Command::new(binary());
        command.args(["deck.toml", "--set", backend]).current_dir(scratch.path(""));
        let output = command.env("CUDA_VISIBLE_DEVICES", "-1").output().unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert!(stderr.contains("no GPU can be used: "), "{stderr}");
        output.status.code()
    };
    assert_eq!([run("run.backend=auto"), run("run.backend=gpu")], [Some(0), Some(1)]);
}

#[test]
fn a_reader_that_leaves_does_not_stop_the_run() {
    let scratch = Scratch::new();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    fs::write(scratch.path("deck.toml"), CHAIN).unwrap();
    let mut command = Command::new(binary());
    command.arg("deck.toml").current_dir(scratch.path(""));
    for setting in ["run.backend=cpu", "lattice.size=[2,2,2,2]", "generate.configurations=2"] {
        command.args(["--set", setting]);
    }
    let status = command.stdout(writer.try_clone().unwrap()).stderr(writer).status().unwrap();
    assert!(status.success() && scratch.result_path("cfg.2").exists());
}

#[test]
fn info_describes_the_machine_without_a_deck() {
    let outcome = Scratch::new().latqcd(1, &["info"]);
    outcome.ends_with(0);
    for topic in [env!("CARGO_PKG_VERSION"), "MPI", "SIMD", "GPU", "ipc", "mpi", "staged"] {
        outcome.require(outcome.stdout.contains(topic), &format!("it leaves out {topic}"));
    }
}
