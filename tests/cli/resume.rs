//! Jobs that are stopped or killed, and the same command that continues them.

use std::process::Command;
use std::time::{Duration, Instant};
use std::{fs, thread};

use libc::{SIGCONT, SIGKILL, SIGSTOP, SIGTERM, SIGUSR1};
use rand_philox::philox4x32_10;

use crate::folder::{
    STATE, assert_same_output, checkpointed_update, measured_chain, next_number, on, snapshot,
};
use crate::harness::{CHAIN, ONE_RANK, Running, Scratch, binary, read_json};

const SIZE: &str = "lattice.size=[4,4,4,4]";
const ENDLESS: &str = "generate.configurations=9999999";
const NEVER_WARM: &str = "generate.thermalize=999999999";
/// Over before the job has started.
const NO_TIME: &str = "run.wall_time=0.001s";

const GRIDS: [[usize; 4]; 6] =
    [ONE_RANK, [2, 1, 1, 1], [1, 1, 1, 3], ONE_RANK, [2, 2, 1, 1], [1, 2, 1, 1]];

/// Takes the chain one configuration further, and compares all of it with an unbroken one.
#[track_caller]
fn finish_and_compare(scratch: &Scratch, deck: &str, settings: &[&str]) {
    let length = format!("generate.configurations={}", next_number(scratch) + 1);
    let settings = [settings, &[&length]].concat();
    let unbroken = Scratch::new();
    scratch.run(1, deck, &settings).ends_with(0).says("continuing from the checkpoint");
    unbroken.run(1, deck, &settings).ends_with(0);
    assert_same_output(scratch, &unbroken);
}

#[test]
fn signals_stop_a_chain_and_other_ranks_continue_it() {
    let scratch = Scratch::new();
    let deck = measured_chain();
    // mpirun passes SIGUSR1 on, and one rank that hears a signal tells the others.
    for (ranks, signal, rank, name) in [
        (1, SIGTERM, None, "SIGTERM"),
        (2, SIGUSR1, None, "SIGUSR1"),
        (3, SIGTERM, Some(2), "SIGTERM"),
    ] {
        let awaited = scratch.result_path(&format!("cfg.{}", next_number(&scratch)));
        let mut job = scratch.start(ranks, &deck, &[ENDLESS]);
        job.until(|| awaited.exists());
        match rank {
            Some(rank) => job.signal_rank(rank, signal),
            None => job.signal(signal),
        }
        job.finish().ends_with(75).says_once(&format!("{name} was received"));

        // The exports are whole after every stop: a header, and three tables for each result.
        let (files, results) = (snapshot(&scratch), next_number(&scratch) - 1);
        assert_eq!(files["flowr1.ms.dat"].len(), 20 + results * (4 + 3 * 3 * 6 * 8));
        assert_eq!(files.keys().filter(|name| name.ends_with(".h5")).count(), results);
    }
    finish_and_compare(&scratch, &deck, &[]);
}

#[test]
fn the_wall_time_stops_a_thermalisation_and_no_update_is_lost() {
    let scratch = Scratch::new();
    let stop = |ranks, limit| {
        let outcome = scratch.run(ranks, CHAIN, &[SIZE, NEVER_WARM, limit]);
        outcome.ends_with(75).says_once("run.wall_time");
        checkpointed_update(&scratch)
    };
    let first = stop(1, "run.wall_time=0.2s");
    assert_eq!(stop(2, NO_TIME), first + 1);

    let before = snapshot(&scratch);
    let other = scratch.run(1, CHAIN, &[SIZE, NEVER_WARM, "generate.action=iwasaki"]);
    other.ends_with(2).says("generate.action = \"wilson\"");
    assert!(snapshot(&scratch) == before);

    let direct = format!("generate.thermalize={}", first + 1);
    let direct = Scratch::new().measure(ONE_RANK, CHAIN, &[SIZE, &direct], "cfg.1");
    let state = read_json(&scratch.path(STATE));
    assert_eq!(state["plaquette"], direct["chain"]["plaquette"]);
    assert_eq!(state["fingerprint"], direct["configuration"]["fingerprint"]);
}

#[test]
fn jobs_that_are_far_too_short_still_finish_a_chain_and_its_overwrite() {
    let scratch = Scratch::new();
    let deck = measured_chain();
    let short = ["generate.thermalize=2", "generate.configurations=2"];
    let short = [&short[..], &["generate.save=none"]].concat();
    for change in [&[][..], &["quark.heavy.kappa=0.07", "flow.time=0.15", "run.overwrite=true"]] {
        let settings = [&short, change, &[NO_TIME]].concat();
        let statuses = (0..20).map(|_| scratch.run(1, &deck, &settings).status);
        let statuses: Vec<_> = statuses.take_while(|&status| status != Some(0)).collect();
        // A job makes one update. Each task takes one that gives up, and one that insists.
        assert_eq!(statuses, [Some(75); 9]);

        let unbroken = Scratch::new();
        unbroken.run(1, &deck, &[&short, change].concat()).ends_with(0);
        assert_same_output(&scratch, &unbroken);
    }
}

#[test]
fn a_signal_does_not_wait_for_a_solve_or_a_flow() {
    let links = "lattice.size = [8, 8, 8, 8]\ngauge.start = 'hot'\n";
    let solve = "quark.q = { kappa = 0.25, solver = { method = 'cg', columns = 1 } }
                 source.s = {}
                 mesons = [{ quarks = ['q', 'q'], source = 's' }]";
    let flow = "flow = { time = 1e6, every = 999999999 }";
    for (work, begun) in [(solve, "setting up the solver"), (flow, "the hot start")] {
        let scratch = Scratch::new();
        let mut job = scratch.start(1, &[links, work].concat(), &[]);
        job.until_it_says(begun);
        thread::sleep(Duration::from_millis(50));
        job.signal(SIGUSR1);
        let outcome = job.finish();
        outcome
            .ends_with(75)
            .require(!outcome.stderr.contains("solving q from s took"), "it solves");
        assert!(!scratch.result_path("hot").exists());
    }
}

#[test]
fn a_signal_or_the_wall_time_cuts_a_long_test_short() {
    let epochs = "coherency_test = { fields = 4, steps = 10, epochs = 999999999 }";
    let scratch = Scratch::new();
    let mut job = scratch.start(2, epochs, &["run.wall_time=1s"]);
    job.finish().ends_with(75).says_once("run.wall_time");
    let mut job = scratch.start(1, epochs, &[]);
    job.until_it_says("thread(s) each").signal(SIGTERM);
    job.finish().ends_with(75).says_once("SIGTERM");
    scratch.run(1, "[scratch_test]", &[NO_TIME]).ends_with(75);
    assert!(!scratch.path("out/tests.json").exists());
}

#[test]
fn a_signal_that_comes_while_the_ranks_find_each_other_stops_them_cleanly() {
    let scratch = Scratch::new();
    let script = r#"until [ "${OMPI_COMM_WORLD_RANK:-$PMI_RANK}" = 0 ] || [ -e go ]; do sleep 0.01
                    done; exec "$@""#;
    let mut mpirun = Command::new("mpirun");
    mpirun.args(["-n", "2", "sh", "-c", script, "sh"]).arg(binary());
    let mut job = scratch.spawn(mpirun.args(scratch.arguments(CHAIN, &[SIZE, NEVER_WARM])));
    let catches = |rank: &libc::pid_t| {
        let status = fs::read_to_string(format!("/proc/{rank}/status")).unwrap();
        let mask = status.lines().find_map(|line| line.strip_prefix("SigCgt:")).unwrap();
        u64::from_str_radix(mask.trim(), 16).unwrap() >> (SIGUSR1 - 1) & 1 == 1
    };
    let is_caught = (0..6000).any(|_| {
        thread::sleep(Duration::from_millis(10));
        job.ranks().iter().any(catches)
    });
    job.signal_rank(0, SIGUSR1);
    fs::write(scratch.path("go"), "").unwrap();
    job.finish().require(is_caught, "it catches no signal").ends_with(75).says_once("SIGUSR1");
}

/// Kills a chain so many times, each at a random moment of its work and on another rank grid.
fn kill_at_random(kills: u32) {
    let scratch = Scratch::new();
    let deck = measured_chain();
    let separation = "generate.separation=20";
    for kill in 0..kills {
        let [moment, grid, ..] = philox4x32_10([kill, 0, 0, 0], [17, 0]);
        let (ranks, grid) = on(GRIDS[grid as usize % GRIDS.len()]);
        let mut job = scratch.start(ranks, &deck, &[separation, ENDLESS, &grid]);
        // Most kills come after a new checkpoint, so that the chain gets on however busy the
        // machine is.
        let state = || fs::read(scratch.path(STATE)).ok();
        let before = state();
        let start = Instant::now();
        job.until_it_says("start-up took").until(|| kill % 3 == 2 || state() != before);
        let span = start.elapsed().min(Duration::from_millis(400));
        thread::sleep(span.mul_f64(f64::from(moment) / f64::from(u32::MAX)));
        job.kill();
        let outcome = job.finish();
        outcome.require(outcome.status.is_none(), "it ends before it is killed");
    }
    finish_and_compare(&scratch, &deck, &[separation]);
}

#[test]
fn a_chain_that_is_killed_equals_an_unbroken_one() {
    kill_at_random(3);
}

#[test]
#[ignore = "long"]
fn long_a_chain_that_is_killed_50_times_equals_an_unbroken_one() {
    kill_at_random(50);
}

/// Lets `spoil` end a chain on two ranks while it replaces its checkpoint, and continues the chain.
fn check_that_a_checkpoint_survives(spoil: impl FnOnce(&Scratch, &mut Running)) {
    let scratch = Scratch::new();
    let size = "lattice.size=[4,4,4,8]";
    scratch.run(1, CHAIN, &[size, NEVER_WARM, NO_TIME]).ends_with(75);
    let files = snapshot(&scratch).len();
    let mut job = scratch.start(2, CHAIN, &[size, NEVER_WARM]);
    spoil(&scratch, job.until_it_says("continuing from the checkpoint"));

    let update = checkpointed_update(&scratch);
    let outcome = scratch.run(1, CHAIN, &[size, NEVER_WARM, NO_TIME]);
    outcome.ends_with(75).says(&format!("from the checkpoint after update {update}"));
    let direct = format!("generate.thermalize={}", update + 1);
    let direct = Scratch::new().measure(ONE_RANK, CHAIN, &[size, &direct], "cfg.1");
    let state = read_json(&scratch.path(STATE));
    assert_eq!(state["fingerprint"], direct["configuration"]["fingerprint"]);
    assert_eq!(snapshot(&scratch).len(), files, "a file was left behind");
}

#[test]
fn the_checkpoint_survives_a_write_that_fails_on_one_rank() {
    check_that_a_checkpoint_survives(|_, job| {
        // Rank 1 may not write as far into a file as its own sites lie.
        job.limit_files(1, 4096);
        job.finish().ends_with(1).says_once("cannot write").says("checkpoints");
    });
}

#[test]
fn the_checkpoint_survives_a_kill_during_a_write() {
    check_that_a_checkpoint_survives(|scratch, job| {
        let folder = scratch.path("out/checkpoints/cfg");
        let writer = job.ranks()[0];
        let is_writing = || fs::read_dir(&folder).unwrap().count() > 2;
        // Rank 0 is frozen again and again, until it is caught with a third file.
        let caught = (0..1_000_000).any(|_| {
            thread::sleep(Duration::from_micros(100));
            is_writing() && {
                // SAFETY: `kill` touches no memory. The harness would take too long to find the rank.
                unsafe { libc::kill(writer, SIGSTOP) };
                thread::sleep(Duration::from_millis(50));
                is_writing() || {
                    job.signal_rank(0, SIGCONT);
                    false
                }
            }
        });
        assert!(caught, "no checkpoint is written");
        job.kill();
    });
}

#[test]
fn a_damaged_checkpoint_is_refused_and_the_chain_can_do_without_it() {
    let scratch = Scratch::new();
    let longer = [SIZE, "generate.configurations=2"];
    scratch.run(1, CHAIN, &[SIZE]).ends_with(0);
    let mut files = snapshot(&scratch).into_iter();
    let (name, links) = files.find(|(name, _)| name.ends_with(".lime")).unwrap();
    let name = format!("out/{name}");
    let state = fs::read_to_string(scratch.path(STATE)).unwrap();
    let mut flipped = links.clone();
    flipped[links.len() / 2] ^= 1;
    let edited = |from, to| state.replace(from, to).into_bytes();
    for (file, damaged, cause) in [
        (name.as_str(), flipped, "checksum"),
        (&name, links[..links.len() / 2].into(), "truncated"),
        (&name, crate::files::generate(2).0, "other links"),
        (STATE, state[..state.len() / 2].into(), "damaged"),
        (STATE, edited("\"update\": 3", "\"update\": 2"), "damaged"),
    ] {
        let sound = fs::read(scratch.path(file)).unwrap();
        fs::write(scratch.path(file), damaged).unwrap();
        let before = snapshot(&scratch);
        scratch.run(1, CHAIN, &longer).ends_with(2).says(cause).says(&format!("remove {STATE}"));
        assert!(snapshot(&scratch) == before, "{cause}");
        fs::write(scratch.path(file), sound).unwrap();
    }

    fs::write(scratch.path(STATE), edited("\"format\": 1", "\"format\": 2")).unwrap();
    scratch.run(1, CHAIN, &longer).ends_with(2).says("newer latqcd");

    fs::remove_file(scratch.path(STATE)).unwrap();
    let unbroken = Scratch::new();
    for scratch in [&scratch, &unbroken] {
        scratch.run(1, CHAIN, &longer).ends_with(0);
    }
    assert_same_output(&scratch, &unbroken);
}

#[test]
fn a_live_job_keeps_its_folder_and_a_killed_one_does_not() {
    let scratch = Scratch::new();
    let mut first = scratch.start(1, CHAIN, &[SIZE, NEVER_WARM]);
    first.until_it_says("the hot start").signal(SIGSTOP);
    let second = scratch.run(2, CHAIN, &[SIZE, NEVER_WARM, "run.output=./out/"]);
    second.ends_with(2).says_once("another job").says(&format!("process {}", first.ranks()[0]));

    first.signal(SIGKILL);
    let half_written = scratch.path("out/results/.latqcd-Ab12Cd.tmp");
    fs::create_dir_all(scratch.path("out/results")).unwrap();
    fs::write(&half_written, "{").unwrap();
    scratch.run(1, CHAIN, &[SIZE, NEVER_WARM, NO_TIME]).ends_with(75);
    assert!(!half_written.exists());
}
