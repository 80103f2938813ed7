//! Ranks on separate hosts: network namespaces with their own host names, and MPI over TCP.

use std::fs;
use std::process::Command;

use crate::cards::{DECK, Z_AND_T, assert_as_on_one_card};
use crate::harness::{CHAIN, Cluster, Running, Scratch, assert_same, binary, skip};

/// Starts `mpirun ARGUMENTS` on `hosts` hosts with `ranks_per_host` ranks each.
fn mpirun(scratch: &Scratch, hosts: usize, ranks_per_host: usize, arguments: &[String]) -> Running {
    fs::write(scratch.path("hosts.sh"), include_str!("../stand_in/hosts.sh")).unwrap();
    let mut unshare = Command::new("unshare");
    // SAFETY: the call touches no memory.
    if unsafe { libc::geteuid() } != 0 {
        unshare.arg("--map-root-user");
    }
    unshare.args(["--net", "--mount", "bash", "hosts.sh"]);
    scratch.spawn(unshare.arg(hosts.to_string()).arg(ranks_per_host.to_string()).args(arguments))
}

/// Whether this machine lets a test make hosts. If not, says that `test` is skipped.
fn can_make_hosts(test: &str) -> bool {
    let scratch = Scratch::new();
    // With `--version`, the script makes the hosts and starts nothing on them.
    let outcome = mpirun(&scratch, 1, 1, &["--version".into()]).finish();
    if outcome.status != Some(0) || !outcome.stdout.contains("Open MPI") {
        let needs = "it needs Open MPI, iproute2 and the right to make namespaces";
        skip(&format!("{test}: {needs} ({})", outcome.stderr.trim()));
        return false;
    }
    let names = mpirun(&scratch, 2, 1, &["hostname".into()]).finish();
    let are_apart = names.stdout.contains("host1") && names.stdout.contains("host2");
    names.ends_with(0).require(are_apart, "the hosts do not have their own names");
    true
}

#[test]
#[ignore = "long"]
fn long_a_chain_is_stopped_on_two_hosts_and_continued_on_four() {
    if !can_make_hosts("a chain on separate hosts") {
        return;
    }
    let scratch = Scratch::new();
    // The ranks split x, so that every host has a part of every page of a file.
    let start = |hosts: usize, configurations: usize| {
        let count = format!("generate.configurations={configurations}");
        let settings = ["lattice.size=[4,4,4,8]", "lattice.ranks=[2,1,1,2]", &count];
        let latqcd = [vec![binary().display().to_string()], scratch.arguments(CHAIN, &settings)];
        mpirun(&scratch, hosts, 4 / hosts, &latqcd.concat())
    };
    let mut first = start(2, 100000);
    first.until(|| scratch.result_path("cfg.2").exists()).signal_rank(3, libc::SIGUSR1);
    first.finish().ends_with(75).says("4 rank(s)").says_once("stopped:");
    let name = |number: usize| format!("cfg.{number}");
    let last = 2 + (1..).find(|&number| !scratch.result_path(&name(number)).exists()).unwrap();
    start(4, last).finish().ends_with(0);

    let alone = Scratch::new();
    let count = format!("generate.configurations={last}");
    alone.run(1, CHAIN, &["lattice.size=[4,4,4,8]", &count]).ends_with(0);
    for name in (1..=last).map(name) {
        let [got, expected] = [&scratch, &alone].map(|run| run.result(&name));
        for part in ["configuration", "chain"] {
            assert_same(&got[part], &expected[part], &format!("{part} of {name}"));
        }
        let saved = |run: &Scratch| fs::read(run.path(&format!("out/configurations/{name}")));
        assert!(saved(&scratch).unwrap() == saved(&alone).unwrap(), "the files {name} differ");
    }
}

#[test]
#[ignore = "long"]
fn long_cards_on_two_hosts_take_ipc_within_a_host_and_tcp_between() {
    let Some(cluster) = Cluster::new().filter(|_| can_make_hosts("cards on separate hosts")) else {
        return;
    };
    // The real MPI library says which ranks share a host.
    let cluster = cluster.cards(&[90, 90]).ranks_on(&[0, 0, 1, 1]).with("LD_PRELOAD", "");
    let run = |scratch: &Scratch, transport: &str| {
        let arguments = scratch.arguments(DECK, &["run.backend=gpu", Z_AND_T, transport]);
        mpirun(scratch, 2, 2, &cluster.mpirun_arguments(scratch, &arguments)).finish()
    };
    let scratch = Scratch::new();
    run(&scratch, "run.transport=mpi").ends_with(2).says_once("took device memory for the host's");
    run(&scratch, "run.transport=auto").ends_with(0).says("ipc along z, staged along t");
    assert_as_on_one_card(&scratch.result("cfg.1"));
}
