//! Jobs that measure gauge files in one folder at the same time.

use libc::{SIGCONT, SIGSTOP};

use crate::campaign::{ensemble, read_by};
use crate::folder::assert_same_output;
use crate::growth::{FILES, deck};
use crate::harness::{Running, Scratch, list};

const LONG: &str = "source.s.count=64";

/// A job that has begun its first configuration, and is held still there.
fn paused(scratch: &Scratch, settings: &[&str]) -> Running {
    let mut job = scratch.start(1, &deck(FILES), settings);
    job.until_it_says("solving l from s").signal(SIGSTOP);
    job
}

#[test]
fn a_job_takes_what_no_live_job_holds_and_the_last_completes_the_exports() {
    let (scratch, fresh) = (ensemble(&[1, 2, 3]), ensemble(&[1, 2, 3]));
    let mut first = paused(&scratch, &[LONG]);
    let second = scratch.run(2, &deck(FILES), &[LONG]);
    assert_eq!(read_by(second.ends_with(0)), ["cfg.2", "cfg.3"]);
    second.require(second.stdout.contains("left 1 configuration(s) to other jobs"), "it is silent");
    first.signal(SIGCONT);
    assert_eq!(read_by(first.finish().ends_with(0)), ["cfg.1"]);
    fresh.run(1, &deck(FILES), &[LONG]).ends_with(0);
    assert_same_output(&scratch, &fresh);
    assert!(!scratch.path("out/partial").exists());
}

#[test]
fn a_job_that_contradicts_a_live_one_or_overwrites_is_refused() {
    let scratch = ensemble(&[1, 2]);
    let mut first = paused(&scratch, &[LONG]);
    let heavier = scratch.run(1, &deck(FILES), &["quark.l.kappa=0.09"]);
    heavier.ends_with(2).says("another job is running").says("quark.l.kappa = 0.1");
    scratch
        .run(1, &deck(FILES), &["run.overwrite=true"])
        .ends_with(2)
        .says("another job is running");
    assert!(!scratch.result_path("cfg.2").exists());
    first.kill();
    first.finish();
    scratch.run(1, &deck(FILES), &["quark.l.kappa=0.09"]).ends_with(0);
}

#[test]
fn jobs_may_each_name_a_file_or_a_replica_of_their_own() {
    let with_names = || {
        let scratch = ensemble(&[1, 2, 3, 4]);
        for (from, to) in [(1, "r0n1"), (2, "r0n2"), (3, "r1n1"), (4, "r1n2")] {
            let [from, to] =
                [from.to_string(), to.into()].map(|n| scratch.path(&format!("ens/cfg.{n}")));
            std::fs::rename(from, to).unwrap();
        }
        scratch
    };
    let (scratch, fresh) = (with_names(), with_names());
    let mut first = paused(&scratch, &[LONG, "gauge.files=ens/cfg.r0*"]);
    for file in ["gauge.file=ens/cfg.r1n1", "gauge.file=ens/cfg.r1n2"] {
        scratch.run(1, &deck(FILES), &[LONG, file]).ends_with(0);
    }
    first.signal(SIGCONT);
    first.finish().ends_with(0);
    fresh.run(1, &deck(FILES), &[LONG]).ends_with(0);
    let exports = |scratch| {
        let mut files = crate::folder::snapshot(scratch);
        files.retain(|name, _| !name.starts_with("results/"));
        files
    };
    assert!(exports(&scratch) == exports(&fresh));
}

#[test]
fn other_files_under_the_names_of_a_live_job_are_refused() {
    let (scratch, other) = (ensemble(&[1, 2]), ensemble(&[3]));
    std::fs::copy(other.path("ens/cfg.3"), scratch.path("cfg.2")).unwrap();
    let mut first = paused(&scratch, &[LONG]);
    let second = scratch.run(1, &deck(FILES), &["gauge.file=cfg.2"]);
    second.ends_with(2).says("another file of the name cfg.2");
    first.signal(SIGCONT);
    first.finish().ends_with(0);
}

#[test]
fn a_job_waits_for_what_a_job_with_another_deck_holds() {
    let scratch = ensemble(&[1]);
    let mut first = paused(&scratch, &[LONG]);
    let mut second = scratch.start(1, &deck(FILES), &["mesons.quarks=['c','c']"]);
    second.until_it_says("waiting for cfg.1");
    first.signal(SIGCONT);
    first.finish().ends_with(0);
    second.finish().ends_with(0);
    assert_eq!(list(&scratch.result("cfg.1")["mesons"]).len(), 65);
}
