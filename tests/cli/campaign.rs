//! Runs over `gauge.files`.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::json;

use crate::files::generate;
use crate::folder::{CAMPAIGN, numbers, snapshot};
use crate::harness::{CHAIN, MESONS, ONE_RANK, Outcome, Scratch, real};

/// Measures the files `ens/cfg.*`.
fn deck(measurements: &str) -> String {
    format!("gauge.files = 'ens/cfg.*'\n{measurements}")
}

/// A folder with a file `ens/cfg.NUMBER` for each number, which is also the seed of its links.
pub fn ensemble(numbers: &[u64]) -> Scratch {
    let scratch = Scratch::new();
    fs::create_dir(scratch.path("ens")).unwrap();
    for &number in numbers {
        fs::write(scratch.path(&format!("ens/cfg.{number}")), generate(number).0).unwrap();
    }
    scratch
}

/// The names of the files that a run has read, in order.
pub fn read_by(outcome: &Outcome) -> Vec<&str> {
    let paths = outcome.stderr.lines().filter_map(|line| line.split_once("reading ens/"));
    paths.map(|(_, rest)| rest.split(' ').next().unwrap()).collect()
}

#[test]
fn files_keep_their_numbers_and_each_is_measured_once() {
    let scratch = ensemble(&[100, 104, 96]);
    let deck = deck(CAMPAIGN);
    let first = scratch.run(1, &deck, &["quark.heavy.csw=1.1"]);
    assert_eq!(read_by(first.ends_with(0)), ["cfg.96", "cfg.100", "cfg.104"]);
    for number in [96, 100, 104] {
        let result = scratch.result(&format!("cfg.{number}"));
        assert_eq!(result["format"], 1);
        assert_eq!(result["configuration"]["number"], number);
        // The deck as run has the override, and defaults that nobody typed.
        let as_run = result["run"]["deck"].as_str().unwrap();
        assert!(as_run.contains("csw = 1.1") && as_run.contains("boundary = [1, 1, 1, -1]"));
        assert!(
            scratch.path(&format!("out/hdf5/heavy-heavy_noise_point_p0_0_0.{number}.h5")).exists()
        );
    }

    let before = snapshot(&scratch);
    scratch.run(1, &deck, &[]).ends_with(2).says("quark.heavy.csw = 1.1, but this deck has 1.0");
    fs::write(scratch.path("ens/cfg.112"), generate(112).0).unwrap();
    let only_the_new = scratch.run(1, &deck, &["gauge.files=['ens/cfg.112']"]);
    only_the_new.ends_with(2).says("quark.heavy.csw");
    scratch.latqcd(1, &["check", "deck.toml"]).ends_with(2).says("quark.heavy.csw");
    let check = scratch.latqcd(1, &["check", "deck.toml", "--set", "quark.heavy.csw=1.1"]);
    check.ends_with(0).require(check.stdout.contains("Finished   3"), "it does not count them");
    assert!(snapshot(&scratch) == before);

    // A file that was written again must be read to be recognised. An export may have got lost.
    fs::write(scratch.path("ens/cfg.100"), generate(100).0).unwrap();
    fs::remove_file(scratch.path("out/hdf5/heavy-heavy_noise_point_p0_0_0.96.h5")).unwrap();
    let second = scratch.run(2, &deck, &["quark.heavy.csw=1.1"]);
    assert_eq!(read_by(second.ends_with(0)), ["cfg.100", "cfg.112"]);
    second.require(second.stdout.contains("skipped 3 finished"), "it does not say what it skips");
    let after = snapshot(&scratch);
    assert!(before.iter().all(|(name, bytes)| after[name].starts_with(bytes)));
    assert!(after["flowr1.ms.dat"].len() > before["flowr1.ms.dat"].len());
}

#[test]
fn nothing_of_one_configuration_reaches_the_next() {
    let smeared = "quark.light.links={type='stout',rho=0.1}";
    let (both, alone) = (ensemble(&[1, 2]), ensemble(&[2]));
    let results = [(both, [1, 1, 1, 2]), (alone, ONE_RANK)].map(|(scratch, grid)| {
        let settings = [smeared, "flow.time=0.02", "wilson_loops.max=[2,2]"];
        numbers(scratch.measure(grid, &deck(MESONS), &settings, "cfg.2"))
    });
    assert_eq!(results[0], results[1]);
}

#[test]
fn the_deck_and_the_file_must_agree_on_open_boundaries() {
    let scratch = ensemble(&[1]);
    let open = "lattice.time_boundary=open";
    let cut = scratch.run(1, &deck(""), &[open, "flow.time=0", "run.output=cut"]);
    cut.ends_with(0).says("is periodic in time");

    let cold = ["lattice.size=[4,4,4,4]", open, "gauge.start=cold", "generate.thermalize=0"];
    let links = scratch.measure(ONE_RANK, CHAIN, &cold, "cfg.1")["configuration"].take();
    // Unit links, less one slice of four in time.
    assert_eq!(
        [&links["plaquette_spatial"], &links["plaquette_temporal"]],
        [&json!(1.0), &json!(0.75)]
    );
    let reading = ["gauge.files=out/configurations/*", "flow.time=0", "run.output=again"];
    let advice = "lattice.time_boundary = \"open\"";
    scratch.run(1, &deck(""), &reading).ends_with(2).says(advice);
    assert!(!scratch.path("again").exists());
    let check = |settings: &[&str]| {
        let arguments = scratch.arguments(&deck(""), settings);
        scratch.spawn(scratch.command(1).arg("check").args(arguments)).finish()
    };
    check(&reading).ends_with(2).says(advice);
    check(&[&reading[..], &[open]].concat()).ends_with(0);
    scratch.run(1, &deck(""), &[&reading[..], &[open]].concat()).ends_with(0);
}

/// After the first tenth of so many configurations, the peaks of memory hardly grow.
fn check_flat_memory(scratch: &Scratch, deck: &str, settings: &[&str], count: usize) {
    scratch.run(1, deck, settings).ends_with(0);
    let [early, last] =
        [count / 10, count].map(|n| scratch.result(&format!("cfg.{n}"))["run"].take());
    // One set of links takes 147,456 bytes, and a propagator four times that.
    for key in ["peak_host_bytes", "peak_gpu_bytes"] {
        let (early, last) = (real(&early[key]), real(&last[key]));
        println!("{key}: {early} after {} configurations, {last} after {count}", count / 10);
        assert!(last - early < 3e6, "{key} grows from {early} to {last}");
    }
}

fn check_flat_memory_over_files(count: usize) {
    let scratch = ensemble(&[1]);
    for number in 2..=count {
        symlink("cfg.1", scratch.path(&format!("ens/cfg.{number}"))).unwrap();
    }
    check_flat_memory(&scratch, &deck(CAMPAIGN), &[], count);
}

#[test]
fn memory_is_flat_over_50_files() {
    check_flat_memory_over_files(50);
}

#[test]
#[ignore = "long"]
fn long_memory_is_flat_over_5000_files() {
    check_flat_memory_over_files(5000);
}

#[test]
#[ignore = "long"]
fn long_memory_is_flat_over_a_chain_of_5000() {
    let settings = ["lattice.size=[4,4,4,4]", "generate.configurations=5000", "generate.save=none"];
    // With a limit, the CPU counts its fields as a GPU does.
    let settings = [&settings[..], &["run.gpu_memory=1GiB"]].concat();
    check_flat_memory(&Scratch::new(), &[CHAIN, CAMPAIGN].concat(), &settings, 5000);
}
