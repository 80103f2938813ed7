//! One set of checks that every communicator must pass.

use std::io::Write;
use std::process::{Command, Output};

use super::*;

/// Bytes whose content and length tell who sent them.
fn payload(from: usize, tag: u16) -> Vec<u8> {
    let length = 100 * from + 37 * tag as usize;
    (0..length).map(|i| (i + 7 * from + 31 * tag as usize) as u8).collect()
}

fn check(comm: &dyn Communicator) {
    let (rank, size) = (comm.rank(), comm.size());
    assert_eq!((comm.node_rank(), comm.node_size()), (rank, size));

    let (r, n) = (rank as i64, size as i64);
    let mut sums: Vec<i64> = (0..20).map(|i| (r << 40) - i).collect();
    comm.sum(&mut sums);
    assert_eq!(sums, (0..20).map(|i| ((n * (n - 1) / 2) << 40) - n * i).collect::<Vec<_>>());
    let mut maxima = [r, -r - 1];
    comm.max(&mut maxima);
    assert_eq!(maxima, [n - 1, -1]);

    let parts: [fn(usize) -> Vec<u8>; 3] = [|_| vec![], |r| vec![r as u8; r], |r| payload(r, 2)];
    for part in parts {
        assert_eq!(comm.all_gather(&part(rank)), (0..size).map(part).collect::<Vec<_>>());
    }
    assert_eq!(comm.broadcast(payload(rank, 5)), payload(0, 5));
    comm.barrier();

    // Forward, backward and to itself, received in another order than sent.
    let (next, previous) = ((rank + 1) % size, (rank + size - 1) % size);
    let sent = [(next, 0), (previous, 1), (rank, 2)].map(|(to, tag)| (to, tag, payload(rank, tag)));
    let mut received = [(rank, 2), (next, 1), (previous, 0)]
        .map(|(from, tag)| (from, tag, vec![0; payload(from, tag).len()]));
    let mut calls = 0;
    comm.exchange(
        &sent.each_ref().map(|(to, tag, bytes)| Outgoing { to: *to, tag: *tag, bytes }),
        &mut received.each_mut().map(|(from, tag, bytes)| Incoming {
            from: *from,
            tag: *tag,
            bytes,
        }),
        &mut || calls += 1,
    );
    assert_eq!(calls, 1);
    for (from, tag, bytes) in received {
        assert_eq!(bytes, payload(from, tag));
    }

    assert_eq!(agree(comm, Ok::<_, String>(rank)), Ok(rank));
    let upper_half_fails = if rank >= size / 2 { Err(format!("rank {rank}")) } else { Ok(()) };
    assert_eq!(agree(comm, upper_half_fails), Err(format!("rank {}", size / 2)));
}

#[test]
fn one_rank_communicates() {
    check(&*single());
}

#[test]
fn threads_communicate() {
    for ranks in 1..=4 {
        let order = on_threads(ranks, |comm| {
            check(&*comm);
            comm.rank()
        });
        assert_eq!(order, (0..ranks).collect::<Vec<_>>());
    }
}

#[test]
#[should_panic(expected = "the first cause")]
fn a_panic_on_one_thread_fails_the_test() {
    on_threads(3, |comm| {
        assert!(comm.rank() != 1, "the first cause");
        comm.barrier();
    });
}

#[test]
fn the_library_is_named_without_starting_it() {
    let version = library_version();
    assert!(version.contains("MPI") && !version.contains(char::is_control), "{version:?}");
}

/// Set in the copies of a test that run under `mpirun`.
const CHILD: &str = "LATQCD_TEST_RANK";

/// Runs the test `name` of this module on four processes, unless there is no `mpirun`.
fn launch(name: &str) -> Option<Output> {
    // Launchers that share a temporary folder race to make and remove it.
    let session = tempfile::tempdir().unwrap();
    let output = Command::new("mpirun")
        .args(["-n", "4"])
        .arg(std::env::current_exe().unwrap())
        .args(["--exact", &format!("comm::tests::{name}"), "--nocapture"])
        .envs([(CHILD, "1"), ("MPIEXEC_TIMEOUT", "120"), ("RUST_BACKTRACE", "0")])
        .envs([("OMPI_ALLOW_RUN_AS_ROOT", "1"), ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1")])
        .env("OMPI_MCA_rmaps_base_oversubscribe", "1")
        .env("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe")
        .env("TMPDIR", session.path())
        .output();
    if let Err(error) = &output {
        writeln!(std::io::stderr(), "skipped {name}: cannot run mpirun: {error}").unwrap();
    }
    output.ok()
}

#[test]
fn mpi_ranks_communicate_in_pieces() {
    if std::env::var_os(CHILD).is_some() {
        let session = mpi::Session::start(24).unwrap();
        let comm = session.comm();
        std::thread::scope(|scope| scope.spawn(|| check(&*comm)).join().unwrap());
        println!("checked one of {} ranks", comm.size());
    } else if let Some(output) = launch("mpi_ranks_communicate_in_pieces") {
        assert!(output.status.success(), "{output:?}");
        let printed = String::from_utf8_lossy(&output.stdout);
        assert_eq!(printed.matches("checked one of 4 ranks").count(), 4, "{output:?}");
    }
}

/// Runs `work` on four MPI ranks as the command line does, and requires that they end with this
/// status and one message, which holds all of `words`.
fn check_ending(name: &str, work: fn(&Comm) -> Option<u8>, status: i32, words: &[&str]) {
    if std::env::var_os(CHILD).is_some() {
        let world = World::start().unwrap();
        let comm = world.comm();
        let failure = work(&comm).map(|status| Failure { status, message: "the cause".into() });
        let status = comm.conclude(failure.as_ref());
        drop(world);
        std::process::exit(status.into());
    }
    let Some(output) = launch(name) else { return };
    let said = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(status), "{said}");
    assert_eq!(said.matches("the cause").count(), 1, "{said}");
    assert!(words.iter().all(|word| said.contains(word)), "{said}");
}

/// Waits for every rank, as work does that has not failed.
fn go_on(comm: &Comm) -> Option<u8> {
    comm.barrier();
    None
}

#[test]
fn a_panic_on_one_mpi_rank_ends_them_all() {
    let work = |comm: &Comm| {
        assert!(comm.rank() != 2, "the cause");
        go_on(comm)
    };
    check_ending("a_panic_on_one_mpi_rank_ends_them_all", work, 1, &["rank 2 of 4", "panicked"]);
}

#[test]
fn a_panic_on_every_thread_is_told_once() {
    let work = |comm: &Comm| {
        std::thread::scope(|scope| {
            scope.spawn(|| panic!("the cause"));
            scope.spawn(|| panic!("the cause"));
        });
        go_on(comm)
    };
    check_ending("a_panic_on_every_thread_is_told_once", work, 1, &["panicked"]);
}

#[test]
fn errors_that_others_wait_for_end_them_all() {
    let work = |comm: &Comm| if comm.rank() >= 2 { Some(2) } else { go_on(comm) };
    check_ending("errors_that_others_wait_for_end_them_all", work, 2, &["error: on rank"]);
}

#[test]
fn an_error_after_the_last_exchange_fails_the_job() {
    let work = |comm: &Comm| (comm.rank() == 3).then_some(1);
    check_ending("an_error_after_the_last_exchange_fails_the_job", work, 1, &["on rank 3 of 4"]);
}
