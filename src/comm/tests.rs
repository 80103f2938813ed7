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

/// Runs the test `name` of this module on three processes, unless there is no `mpirun`.
fn launch(name: &str) -> Option<Output> {
    let output = Command::new("mpirun")
        .args(["-n", "3"])
        .arg(std::env::current_exe().unwrap())
        .args(["--exact", &format!("comm::tests::{name}"), "--nocapture"])
        .envs([(CHILD, "1"), ("MPIEXEC_TIMEOUT", "120")])
        .envs([("OMPI_ALLOW_RUN_AS_ROOT", "1"), ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1")])
        .env("OMPI_MCA_rmaps_base_oversubscribe", "1")
        .env("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe")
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
        assert_eq!(printed.matches("checked one of 3 ranks").count(), 3, "{output:?}");
    }
}

#[test]
fn a_panic_on_one_mpi_rank_ends_them_all() {
    if std::env::var_os(CHILD).is_some() {
        let world = World::start().unwrap();
        check(&*world.comm());
        assert!(world.comm().rank() != 2, "the first cause");
        world.comm().barrier();
    } else if let Some(output) = launch("a_panic_on_one_mpi_rank_ends_them_all") {
        assert_eq!(output.status.code(), Some(1), "{output:?}");
        assert!(String::from_utf8_lossy(&output.stderr).contains("the first cause"), "{output:?}");
    }
}
