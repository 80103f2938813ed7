//! The scripts of `run_scripts/`, with the real program under stand-ins for the scheduler.

use std::fs;
use std::process::Command;

use crate::harness::{CHAIN, Running, Scratch, backend, binary};

/// Shell functions that play the schedulers. The queue is the file `queue`.
const SCHEDULER: &str = r#"
srun() { while [[ $1 == --* ]]; do shift; done; "$@"; }
scontrol() { echo "$*" >>queue; }
qstat() { echo "    Resource_List.walltime = 00:00:01"; }
qsub() { echo "$* $LATQCD_RESTARTS" >>queue; }
"#;

const SMALL: &str = "run.threads = 1\nlattice.size = [4, 4, 4, 4]\n";

/// Starts a script on a chain of so many configurations.
fn submit(
    scratch: &Scratch,
    script: &str,
    configurations: usize,
    arguments: &[&str],
    variables: &[(&str, &str)],
) -> Running {
    let chain = CHAIN.replace("configurations = 1", &format!("configurations = {configurations}"));
    fs::write(scratch.path("deck.toml"), [SMALL, &chain].concat()).unwrap();
    fs::write(scratch.path("script"), [SCHEDULER, script].concat()).unwrap();
    let mut bash = Command::new("bash");
    bash.arg("script").args(arguments).envs(variables.iter().copied()).env("LATQCD", binary());
    scratch.spawn(&mut bash)
}

fn queue(scratch: &Scratch) -> String {
    fs::read_to_string(scratch.path("queue")).unwrap_or_default()
}

#[test]
fn the_local_script_passes_on_a_stop_and_its_status() {
    let scratch = Scratch::new();
    let script = include_str!("../../run_scripts/local.sh");
    let mut job = submit(&scratch, script, 100000, &["4", "deck.toml"], &[]);
    job.until(|| scratch.result_path("cfg.1").exists()).signal(libc::SIGUSR1);
    job.finish().ends_with(75).says("4 rank(s)").says_once("stopped:");
}

#[test]
fn the_slurm_script_requeues_after_a_stop_and_only_then() {
    let script = match backend().as_str() {
        "gpu" => include_str!("../../run_scripts/gpu.slurm"),
        _ => include_str!("../../run_scripts/cpu.slurm"),
    };
    let slurm = |restarts| {
        [("SLURM_JOB_ID", "7"), ("SLURM_CPUS_PER_TASK", "1"), ("SLURM_RESTART_COUNT", restarts)]
    };
    for (restarts, queued) in [("0", "requeue 7\n"), ("20", "")] {
        let scratch = Scratch::new();
        let mut job = submit(&scratch, script, 100000, &["deck.toml"], &slurm(restarts));
        job.until(|| scratch.result_path("cfg.1").exists()).signal_rank(0, libc::SIGUSR1);
        job.finish().ends_with(75);
        assert_eq!(queue(&scratch), queued);
    }
    for (deck, status) in [("deck.toml", 0), ("absent.toml", 2)] {
        let scratch = Scratch::new();
        submit(&scratch, script, 1, &[deck], &slurm("0")).finish().ends_with(status);
        assert_eq!(queue(&scratch), "");
    }
}

#[test]
fn the_slurm_scripts_leave_the_sites_mpi_plug_in_alone() {
    let slurm = [
        ("SLURM_JOB_ID", "7"),
        ("SLURM_CPUS_PER_TASK", "1"),
        ("SLURM_JOB_NUM_NODES", "1"),
        ("SLURM_NTASKS_PER_NODE", "4"),
    ];
    for script in [
        include_str!("../../run_scripts/cpu.slurm"),
        include_str!("../../run_scripts/gpu.slurm"),
        include_str!("../../run_scripts/scaling.slurm"),
    ] {
        let scratch = Scratch::new();
        let srun = r#"srun() { echo "srun $* ${SLURM_MPI_TYPE:-default}" >>queue; return 1; }"#;
        submit(&scratch, &format!("{srun}\n{script}"), 1, &[], &slurm).finish().ends_with(1);
        let call = queue(&scratch);
        assert!(call.ends_with(" default\n") && !call.contains("--mpi"), "{call}");
    }
}

#[test]
fn the_pbs_script_stops_at_the_wall_time_and_submits_itself() {
    let scratch = Scratch::new();
    let script = include_str!("../../run_scripts/cpu.pbs");
    fs::write(scratch.path("nodes"), "localhost\nlocalhost\n").unwrap();
    let pbs = [
        ("PBS_O_WORKDIR", "."),
        ("PBS_JOBID", "7"),
        ("PBS_NODEFILE", "nodes"),
        ("OMP_NUM_THREADS", "1"),
        ("DECK", "deck.toml"),
    ];
    submit(&scratch, script, 100000, &[], &pbs).finish().ends_with(75).says("2 rank(s)");
    assert_eq!(queue(&scratch), "-v DECK,LATQCD,LATQCD_RESTARTS script 19\n");
}
