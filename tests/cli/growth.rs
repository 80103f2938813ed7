//! A deck with more in it than its folder holds computes only what is missing.

use std::thread;
use std::time::Duration;

use rand_philox::philox4x32_10;
use serde_json::{Value, json};

use crate::campaign::{ensemble, read_by};
use crate::folder::{assert_same_output, snapshot};
use crate::harness::{Outcome, Scratch, assert_same, list, read_json, real};

const CHAIN: &str = "
    lattice.size = [4, 4, 2, 6]
    gauge.start = 'hot'
    generate = { beta = 5.7, thermalize = 2, separation = 1, configurations = 2 }";
pub const FILES: &str = "gauge.files = 'ens/cfg.*'";

const MEASUREMENTS: &str = "
    run.formats = ['hdf5', 'openqcd']
    quark = { l = { kappa = 0.1, csw = 1 }, c.kappa = 0.08 }
    source.s = { position = ['random', 'random', 'random', 0] }
    source.wide = { position.of = 's', smear = { width = 1, steps = 2 } }
    sink.k.smear = { width = 1, steps = 2 }
    mesons = [{ quarks = ['l', 'l'], source = 's' }]
    flow = { step = 0.05, time = 0.15, every = 2 }
    wilson_loops.max = [1, 2]";

/// What each step adds to the one before.
const STEPS: [&[&str]; 3] = [
    &[],
    &[
        "source.s.count=3",
        "mesons.channels=['a4p','pion']",
        "flow.time=0.3",
        "wilson_loops.max=[2,2]",
    ],
    &[
        "mesons.quarks=[['l','c'],['l','l']]",
        "mesons.source=['wide','s']",
        "mesons.sink=['point','k']",
        "mesons.momenta={max_squared=1}",
        "baryons=[{quarks=['c','c','c'],source='s'}]",
    ],
];

pub fn deck(links: &str) -> String {
    format!("{links}\n{MEASUREMENTS}")
}

pub fn up_to(step: usize) -> Vec<&'static str> {
    STEPS[..=step].concat()
}

/// The log's lines on finished work of one kind, without their times.
pub fn stages<'a>(outcome: &'a Outcome, kind: &str) -> Vec<&'a str> {
    let stage = |line: &'a str| Some(line.split_once("INFO ")?.1.split_once(" took ")?.0);
    outcome.stderr.lines().filter_map(stage).filter(|stage| stage.starts_with(kind)).collect()
}

#[test]
fn a_chain_that_grows_equals_a_fresh_one_and_keeps_its_earlier_rows() {
    for save in ["generate.save=ildg", "generate.save=none"] {
        let (grown, fresh) = (Scratch::new(), Scratch::new());
        let run = |scratch: &Scratch, ranks, step| {
            let outcome = scratch.run(ranks, &deck(CHAIN), &[&up_to(step)[..], &[save]].concat());
            outcome.ends_with(0);
            outcome
        };
        run(&grown, 1, 0);
        let first = grown.result("cfg.1");
        let second = run(&grown, 3, 1);
        assert_eq!(stages(&second, "updating").is_empty(), save.ends_with("ildg"));
        let third = run(&grown, 1, 2);
        assert!(stages(&third, "flowing").is_empty() && stages(&third, "measuring").is_empty());
        assert!(stages(&run(&grown, 1, 2), "solving").is_empty());
        run(&fresh, 2, 2);
        assert_same_output(&grown, &fresh);

        let last = grown.result("cfg.1");
        assert!(list(&last["solves"]).contains(&first["solves"][0]));
        assert!(list(&last["mesons"]).contains(&first["mesons"][0]));
        assert!(last["run"].get("earlier_decks").is_none());
    }
}

#[test]
fn another_quark_or_source_costs_only_its_own_solves() {
    let scratch = ensemble(&[1]);
    scratch.run(1, &deck(FILES), &[]).ends_with(0);
    let quark = scratch.run(1, &deck(FILES), &["mesons.quarks=[['l','l'],['c','c']]"]);
    assert_eq!(stages(quark.ends_with(0), "solving"), ["solving c from s"]);
    let sources = scratch.run(1, &deck(FILES), &["source.s.count=3"]);
    assert_eq!(
        stages(sources.ends_with(0), "solving"),
        ["solving l from s.1", "solving l from s.2"]
    );
    assert!(read_by(scratch.run(1, &deck(FILES), &["source.s.count=2"]).ends_with(0)).is_empty());
}

#[test]
fn rows_that_a_deck_does_not_ask_for_stay_with_their_definitions() {
    let scratch = ensemble(&[1, 2]);
    scratch.run(1, &deck(FILES), &[]).ends_with(0);
    let first = scratch.result("cfg.1");
    let other = "quark.x.kappa = 0.05\nsource.w.type = 'wall'\nmesons = [{ quarks = ['x', 'x'], source = 'w' }]";
    scratch.run(1, &format!("{FILES}\n{other}"), &[]).ends_with(0);
    let both = scratch.result("cfg.1");
    for section in ["/mesons/1", "/flow", "/wilson_loops"] {
        let earlier = first.pointer(&section.replace('1', "0")).unwrap();
        assert_same(both.pointer(section).unwrap(), earlier, section);
    }
    assert_eq!(both["run"]["earlier_decks"], json!([first["run"]["deck"]]));
    assert_eq!(snapshot(&scratch).keys().filter(|name| name.ends_with(".h5")).count(), 4);

    let before = snapshot(&scratch);
    for (change, key) in
        [("quark.l.kappa=0.11", "l.kappa"), ("flow.every=1", "every"), ("run.seed=2", "seed")]
    {
        scratch.run(1, &deck(FILES), &[change]).ends_with(2).says(key).says("run.overwrite=true");
    }
    assert!(read_by(scratch.run(1, &deck(FILES), &[]).ends_with(0)).is_empty());
    assert!(snapshot(&scratch) == before);
    assert_eq!(list(&scratch.report()["unfitted"]).len(), 2);
}

#[test]
fn flows_of_two_lengths_are_reported_and_exported_as_far_as_both_reach() {
    let scratch = ensemble(&[1, 2]);
    scratch.run(1, &deck(FILES), &[]).ends_with(0);
    let exported = snapshot(&scratch)["flowr1.ms.dat"].clone();
    scratch.run(1, &deck("gauge.file = 'ens/cfg.1'"), &["flow.time=0.4"]).ends_with(0);
    assert!(snapshot(&scratch)["flowr1.ms.dat"] == exported);
    let report = scratch.report();
    assert_eq!(report["flow"]["t"], json!([0.0, 0.1]));
    assert!(report["notes"].to_string().contains("different lengths"));
}

#[test]
fn a_stop_keeps_the_contractions_that_are_done() {
    let (scratch, fresh) = (ensemble(&[1]), ensemble(&[1]));
    let many = ["source.s.count=40"];
    let mut job = scratch.start(1, &deck(FILES), &many);
    job.until_it_says("contracting l-l from s.2").signal(libc::SIGUSR1);
    let stopped = job.finish();
    let done = stages(stopped.ends_with(75), "contracting").len();
    // A kill may leave half a line.
    let journal = scratch.path("out/partial/cfg.1.jsonl");
    std::fs::write(&journal, [std::fs::read(&journal).unwrap(), b"{\"rows\":[[".into()].concat())
        .unwrap();

    // A smaller deck takes its share, and leaves the others, however old the journal looks.
    assert!(stages(scratch.run(1, &deck(FILES), &[]).ends_with(0), "solving").is_empty());

    let rest = scratch.run(2, &deck(FILES), &many);
    assert_eq!(stages(rest.ends_with(0), "solving").len(), 40 - done);
    assert!(stages(&rest, "flowing").is_empty());
    fresh.run(1, &deck(FILES), &many).ends_with(0);
    assert_same_output(&scratch, &fresh);
}

#[test]
fn the_unfinished_rows_of_another_quark_of_one_name_are_not_taken() {
    let (scratch, fresh) = (ensemble(&[1]), ensemble(&[1]));
    let mut job = scratch.start(1, &deck(FILES), &["source.s.count=60"]);
    job.until_it_says("contracting l-l from s.2").kill();
    job.finish();
    let other = ["source.s.count=3", "quark.l.kappa=0.11"];
    scratch.run(1, &deck(FILES), &other).ends_with(0).says("stays until you delete it");
    std::fs::remove_dir_all(scratch.path("out/partial")).unwrap();
    fresh.run(1, &deck(FILES), &other).ends_with(0);
    assert_same_output(&scratch, &fresh);
}

/// Each correlator that a result or a journal of the folder holds.
fn stored_correlators(scratch: &Scratch) -> usize {
    let mut rows = std::collections::HashSet::new();
    for (name, bytes) in snapshot(scratch) {
        let configuration =
            name.rsplit('/').next().unwrap().split(".json").next().unwrap().to_owned();
        let mut add = |row: &Value| rows.insert((configuration.clone(), row.to_string()));
        if name.starts_with("results/cfg") {
            list(&serde_json::from_slice::<Value>(&bytes).unwrap()["mesons"])
                .iter()
                .for_each(|row| _ = add(row));
        } else if name.ends_with(".jsonl") {
            let lines =
                bytes.split_inclusive(|&byte| byte == b'\n').filter(|line| line.ends_with(b"\n"));
            for line in lines.map(|line| serde_json::from_slice::<Value>(line).unwrap()) {
                let all = line["rows"].as_array().into_iter().flatten();
                all.filter(|row| row[0] == "mesons").for_each(|row| _ = add(&row[1]));
            }
        }
    }
    rows.len()
}

/// Three jobs at once on each of three decks. They are killed at random, and three more go on.
fn grow_kill_and_share(seed: u32) {
    let numbers = [1, 2, 3, 4, 5];
    let (scratch, fresh) = (ensemble(&numbers), ensemble(&numbers));
    // All the first jobs may be killed before they have made it.
    std::fs::create_dir(scratch.path("out")).unwrap();
    // One solve for each correlator, so that the two can be counted against each other.
    let counts = [4, 9, 16];
    let settings = |step: usize| {
        [
            format!("source.s.count={}", counts[step]),
            format!("flow.time={}", 0.1 * (1 + step) as f64),
        ]
    };
    for step in 0..3 {
        let arguments =
            scratch.arguments(&deck(FILES), &settings(step).each_ref().map(String::as_str));
        let start = || [(); 3].map(|()| scratch.spawn(scratch.command(1).args(&arguments)));
        for (mut job, draw) in
            start().into_iter().zip(philox4x32_10([seed, step as u32, 0, 0], [15, 0]))
        {
            thread::sleep(Duration::from_millis(u64::from(draw % 150)));
            job.kill();
            job.finish();
        }
        let missing = numbers.len() * counts[step] - stored_correlators(&scratch);
        let solves = start().map(|mut job| stages(job.finish().ends_with(0), "solving").len());
        assert_eq!(solves.iter().sum::<usize>(), missing, "step {step}");
    }
    fresh.run(1, &deck(FILES), &settings(2).each_ref().map(String::as_str)).ends_with(0);
    assert_same_output(&scratch, &fresh);
}

#[test]
fn a_folder_that_is_grown_killed_and_shared_equals_one_fresh_run() {
    grow_kill_and_share(0);
}

#[test]
#[ignore = "long"]
fn long_a_folder_that_is_grown_killed_and_shared_equals_one_fresh_run_every_time() {
    (1..=30).for_each(grow_kill_and_share);
}

#[test]
fn the_sources_of_a_set_are_distinct_and_each_is_a_source_like_any_other() {
    let scratch = ensemble(&[1]);
    let all =
        ["source.s={count=16,position=['random','random',1,2]}", "mesons.source=['s','wide']"];
    scratch.run(1, &deck(FILES), &all).ends_with(0);
    let found = scratch.result("cfg.1");
    let (plain, smeared) = list(&found["mesons"]).split_at(16);
    let positions =
        |rows: &[Value]| Vec::from_iter(rows.iter().map(|row| row["position"].to_string()));
    assert_eq!(positions(plain), positions(smeared));
    let sites = (0..16).map(|n| json!([n / 4, n % 4, 1, 2]).to_string());
    assert_eq!(std::collections::BTreeSet::from_iter(positions(plain)), sites.collect());

    let alone = [&format!("source.s.position={}", plain[7]["position"]), "run.output=alone"];
    scratch.run(1, &deck(FILES), &alone).ends_with(0);
    let single = read_json(&scratch.path("alone/results/cfg.1.json"));
    assert_same(&plain[7]["re"], &single["mesons"][0]["re"], "the eighth source");
    assert_eq!(plain[7]["source_index"], 7);
    assert!(scratch.path("out/hdf5/l-l_s.7_point_p0_0_0.1.h5").exists());

    scratch.latqcd(1, &["report", "out"]).ends_with(0);
    let mean = plain.iter().map(|row| real(&row["re"][0])).sum::<f64>() / 16.0;
    let report = read_json(&scratch.path("out/report.json"));
    assert!((real(&report["unfitted"][0]["correlator"]["value"][0]) / mean - 1.0).abs() < 1e-14);
}

#[test]
fn each_noise_source_of_a_set_has_noise_of_its_own() {
    let scratch = ensemble(&[1]);
    scratch.run(1, &deck(FILES), &["source={s={type='z2',count=2}}"]).ends_with(0);
    let mesons = scratch.result("cfg.1")["mesons"].take();
    assert!(mesons[0]["position"] == mesons[1]["position"] && mesons[0]["re"] != mesons[1]["re"]);
}

#[test]
fn walls_cannot_take_the_positions_of_points() {
    let walls = ["source.s.count=2", "source.wide.type=wall"];
    ensemble(&[1]).run(1, &deck(FILES), &walls).ends_with(2).says("the same wall source");
}

#[test]
fn an_overwrite_that_changes_nothing_keeps_its_contractions_through_a_stop() {
    let scratch = ensemble(&[1]);
    let settings = ["source.s.count=40", "run.overwrite=true"];
    scratch.run(1, &deck(FILES), &settings[..1]).ends_with(0);
    let mut job = scratch.start(1, &deck(FILES), &settings);
    job.until_it_says("contracting l-l from s.2").signal(libc::SIGUSR1);
    let done = stages(job.finish().ends_with(75), "contracting").len();
    let rest = scratch.run(1, &deck(FILES), &settings);
    assert_eq!(stages(rest.ends_with(0), "solving").len(), 40 - done);
    assert!(!scratch.path("out/partial").exists());
}

#[test]
fn the_report_gives_each_distinct_source_the_same_weight_in_whatever_set_or_folder() {
    let scratch = ensemble(&[1]);
    let others = "source={s={count=2,position='random'},t.position='random',u.position.of='s'}";
    let run = |settings: &[&str]| {
        let all = [&[others, "mesons.source=['s','t','u']"], settings].concat();
        scratch.run(1, &deck(FILES), &all).ends_with(0);
    };
    run(&["run.output=few"]);
    run(&["source.s.count=4"]);
    scratch.latqcd(1, &["report", "few", "out"]).ends_with(0);
    let rows = scratch.result("cfg.1");
    let report = read_json(&scratch.path("few/report.json"));
    for (name, count) in [("s", 4), ("s+t+u", 5)] {
        let sum: f64 = list(&rows["mesons"])[..count].iter().map(|row| real(&row["re"][0])).sum();
        let entry = list(&report["unfitted"]).iter().find(|entry| entry["source"] == name).unwrap();
        assert!((real(&entry["correlator"]["value"][0]) * count as f64 / sum - 1.0).abs() < 1e-14);
    }
}
