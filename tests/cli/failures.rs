//! Trouble on one rank ends all of them, with one message and no half file.
//!
//! The program has no switch that makes it fail. Panics and errors in the middle of an exchange are
//! therefore provoked in the unit tests of `comm`, on real MPI ranks.

use std::fs;
use std::process::Command;

use crate::files::{generate, reading_deck};
use crate::harness::{CHAIN, FREE, Outcome, Running, Scratch, binary, offset_of, read_json};

/// A chain that outlasts every test.
const ENDLESS: [&str; 2] = ["lattice.size=[4,4,4,4]", "generate.configurations=100000"];

/// Starts the endless chain, and waits until it has finished a configuration.
fn under_way(scratch: &Scratch, ranks: usize) -> Running {
    let mut running = scratch.start(ranks, CHAIN, &ENDLESS);
    running.until(|| scratch.result_path("cfg.1").exists());
    running
}

/// Runs a deck on four ranks, of which rank 2 works in a folder of its own, like a node on which
/// the shared disk is not mounted.
fn with_rank_2_elsewhere(scratch: &Scratch, deck: &str, settings: &[&str]) -> Outcome {
    fs::create_dir(scratch.path("elsewhere")).unwrap();
    let script = r#"[ "${OMPI_COMM_WORLD_RANK:-$PMI_RANK}" = 2 ] && cd elsewhere; exec "$@""#;
    let mut mpirun = Command::new("mpirun");
    mpirun.args(["-n", "4", "sh", "-c", script, "sh"]).arg(binary());
    scratch.spawn(mpirun.args(scratch.arguments(deck, settings))).finish()
}

fn names_in(scratch: &Scratch, folder: &str) -> Vec<String> {
    let entries = fs::read_dir(scratch.path(folder)).into_iter().flatten();
    entries.map(|entry| format!("{folder}/{}", entry.unwrap().file_name().display())).collect()
}

#[test]
fn a_gauge_file_that_one_rank_cannot_see_is_named() {
    let scratch = Scratch::new();
    fs::write(scratch.path("cfg.1"), generate(1).0).unwrap();
    let outcome = with_rank_2_elsewhere(&scratch, &reading_deck(), &[]);
    outcome.ends_with(2).says_once("error:").says("cfg.1").says("No such file");
}

#[test]
fn an_output_folder_that_one_rank_cannot_see_is_named() {
    let scratch = Scratch::new();
    let outcome = with_rank_2_elsewhere(&scratch, CHAIN, &ENDLESS);
    outcome.ends_with(1).says_once("error:").says("rank 2").says("out/");
    assert_eq!(names_in(&scratch, "out/configurations"), [""; 0]);
}

#[test]
fn a_killed_rank_ends_the_others() {
    let scratch = Scratch::new();
    let mut running = under_way(&scratch, 4);
    running.signal_rank(2, libc::SIGKILL);
    let outcome = running.finish();
    outcome.require(![Some(0), Some(75)].contains(&outcome.status), "it has not failed");
}

#[test]
fn a_disk_that_fills_up_under_one_rank_leaves_only_whole_files() {
    for (ranks, rank) in [(1, 0), (4, 2)] {
        let scratch = Scratch::new();
        let mut running = under_way(&scratch, ranks);
        // The links take 144 KiB, so that the write fails part of the way.
        running.limit_files(rank, 80 << 10);
        running.finish().ends_with(1).says_once("error:").says("File too large").says("out/");

        let saved = names_in(&scratch, "out/configurations");
        assert!(!saved.is_empty() && saved.iter().all(|name| name.contains("/cfg.")), "{saved:?}");
        scratch.spawn(scratch.command(1).arg("inspect").args(saved)).finish().ends_with(0);
        for result in names_in(&scratch, "out/results") {
            assert_eq!(read_json(&scratch.path(&result))["format"], 1);
        }
    }
}

/// Starts a deck as a launcher does whose tasks this MPI library cannot connect.
fn start_as_task(scratch: &Scratch, variables: &[(&str, &str)]) -> Running {
    let arguments = scratch.arguments(FREE, &[]);
    scratch.spawn(scratch.command(1).args(arguments).envs(variables.iter().copied()))
}

#[test]
fn tasks_of_another_mpis_launcher_do_not_run_as_copies_of_rank_0() {
    let is_open_mpi = Scratch::new().latqcd(1, &["info"]).stdout.contains("Open MPI");
    let other_mpi = if is_open_mpi {
        ["PMI_RANK", "PMI_SIZE"]
    } else {
        ["OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"]
    };
    let launchers = [
        other_mpi,
        ["PMI_ID", "MPI_LOCALNRANKS"],
        ["PALS_RANKID", "PALS_LOCAL_SIZE"],
        ["FLUX_TASK_RANK", "FLUX_JOB_SIZE"],
        ["JSM_NAMESPACE_RANK", "JSM_NAMESPACE_SIZE"],
        ["SLURM_PROCID", "SLURM_STEP_NUM_TASKS"],
    ];
    for [number, count] in launchers {
        let scratch = Scratch::new();
        let first = start_as_task(&scratch, &[(number, "0"), (count, "2")]).finish();
        first.ends_with(1).says_once("the launcher started 2 tasks").says("another MPI's");
        assert!(!scratch.path("out").exists());
    }
    let scratch = Scratch::new();
    let second = start_as_task(&scratch, &[(other_mpi[0], "1"), (other_mpi[1], "2")]).finish();
    second.ends_with(1).require(!second.stderr.contains("error:"), "it repeats the message");
    assert!(!scratch.path("out").exists());
}

#[test]
fn a_task_that_knows_only_its_number_does_not_run_as_rank_0_and_says_why() {
    for number in ["ALPS_APP_PE", "PALS_RANKID"] {
        let scratch = Scratch::new();
        let outcome = start_as_task(&scratch, &[(number, "2")]).finish();
        outcome.ends_with(1).says_once("the launcher started 3 tasks or more");
        assert!(!scratch.path("out").exists());
    }
}

#[test]
fn no_method_or_precision_passes_off_five_iterations_as_a_solution() {
    for method in ["bicgstab", "cg"] {
        for precision in ["double", "single", "half"] {
            let scratch = Scratch::new();
            let solver = format!("method='{method}'\nprecision='{precision}'\nmax_iterations=5");
            let deck = FREE.replace("tolerance = 1e-12", &solver);
            let outcome = scratch.run(1, &deck, &[]);
            outcome.ends_with(1).says_once("did not converge").says("after 5 iterations");
            assert!(!scratch.result_path("cold").exists());
        }
    }
}

#[test]
fn a_hot_field_at_kappa_and_csw_1_gives_an_error_and_no_correlator() {
    let deck = "lattice.size = [4, 4, 4, 4]
                gauge.start = 'hot'
                quark.q = { kappa = 1, csw = 1, solver.max_iterations = 800, solver.columns = 1 }
                source.origin = {}
                mesons = [{ quarks = ['q', 'q'], source = 'origin' }]";
    let scratch = Scratch::new();
    scratch.run(1, deck, &[]).ends_with(1).says_once("error:").says("solving q from origin");
    assert!(!scratch.result_path("hot").exists());
}

#[test]
fn a_nan_link_under_a_valid_checksum_is_neither_measured_nor_updated() {
    let scratch = Scratch::new();
    let mut file = generate(1).0;
    // A LIME record's content starts 128 bytes after its type.
    let start = offset_of(&file, "ildg-binary-data") + 128;
    let site = 201;
    let links = &mut file[start + 576 * site as usize..][..576];
    let before = crc32fast::hash(links);
    links[80..88].copy_from_slice(&f64::NAN.to_be_bytes());
    let change = before ^ crc32fast::hash(links);
    for (sum, period) in [("<suma>", 29), ("<sumb>", 31)] {
        let at = offset_of(&file, sum) + sum.len();
        let digits = &mut file[at..at + 8];
        let old = u32::from_str_radix(str::from_utf8(digits).unwrap(), 16).unwrap();
        let new = old ^ change.rotate_left(site % period);
        digits.copy_from_slice(format!("{new:08x}").as_bytes());
    }
    fs::write(scratch.path("cfg.1"), file).unwrap();

    let chain = CHAIN.replace(r#"start = "hot""#, "file = 'cfg.1'");
    for (ranks, deck) in [(4, reading_deck()), (1, chain)] {
        let outcome = scratch.run(ranks, &deck, &[]);
        outcome.ends_with(2).says_once("NaN").says("[1, 2, 0, 3]");
        assert_eq!(names_in(&scratch, "out/results"), [""; 0]);
        assert_eq!(names_in(&scratch, "out/configurations"), [""; 0]);
    }
}
