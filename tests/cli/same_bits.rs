//! A Markov chain and its correlators have the same bits however the work is split or tuned.

use serde_json::{Value, json};

use crate::check::needed_and_available;
use crate::harness::{
    CHAIN, MESONS, ONE_RANK, Scratch, assert_same, backend, correlator, list, real, reals, skip,
};

/// The lattice of the tests that do not vary it.
const SIZE: [usize; 4] = [8, 4, 4, 8];

/// What a run of the chain and its measurements left.
struct Run {
    label: String,
    result: Value,
    links: Vec<u8>,
    log: String,
}

impl Run {
    fn new(size: [usize; 4], grid: [usize; 4], settings: &[&str]) -> Self {
        let scratch = Scratch::new();
        let lattice = format!("lattice.size={size:?}");
        let settings = [settings, &[&lattice]].concat();
        scratch.measure(grid, &[CHAIN, MESONS].concat(), &settings, "cfg.1");
        Self::left_in(&scratch, format!("the grid {grid:?} with {settings:?}"))
    }

    fn left_in(scratch: &Scratch, label: String) -> Self {
        let result = scratch.result("cfg.1");
        // Runs that did nothing would agree too. A hot start has a plaquette near 0.
        let plaquettes = reals(&result["chain"]["plaquette"]);
        assert!(plaquettes.len() >= 3 && (0.4..0.7).contains(plaquettes.last().unwrap()));
        assert!(correlator(&result, "pion", &json!([0, 0, 0])).iter().all(|c| c.re > 0.0));
        let log = std::fs::read_to_string(scratch.path("stderr")).unwrap();
        Self { label, result, links: scratch.saved_configuration(), log }
    }

    #[track_caller]
    fn assert_same_as(&self, other: &Self) {
        let what = |part: &str| format!("{part} on {}", self.label);
        let same = |part| assert_same(&self.result[part], &other.result[part], &what(part));
        same("chain");
        same("configuration");
        assert!(self.links == other.links, "{} differs", what("the saved file"));
        assert_same(&self.solves(), &other.solves(), &what("the solver's course"));
        same("mesons");
    }

    fn solves(&self) -> Value {
        let course =
            |solve: &Value| json!([solve["method"], solve["iterations"], solve["residual"]]);
        list(&self.result["solves"]).iter().map(course).collect()
    }
}

/// Two ranks along an axis would hide a swap of forward and backward, so three and four run too.
fn check_axis(mu: usize) {
    let mut size = [24, 4, 2, 4];
    size.rotate_right(mu);
    let whole = Run::new(size, ONE_RANK, &[]);
    for ranks in 2..=4 {
        let mut grid = ONE_RANK;
        grid[mu] = ranks;
        Run::new(size, grid, &[]).assert_same_as(&whole);
    }
}

#[test]
fn on_ranks_along_x() {
    check_axis(0);
}

#[test]
fn on_ranks_along_y() {
    check_axis(1);
}

#[test]
fn on_ranks_along_z() {
    check_axis(2);
}

#[test]
fn on_ranks_along_t() {
    check_axis(3);
}

#[test]
fn on_a_grid_whose_halos_have_corners() {
    Run::new(SIZE, [2, 1, 1, 2], &[]).assert_same_as(&Run::new(SIZE, ONE_RANK, &[]));
}

#[test]
fn on_any_number_of_threads() {
    let one = Run::new(SIZE, ONE_RANK, &["run.threads=1"]);
    for threads in [2, 3] {
        let run = Run::new(SIZE, ONE_RANK, &[&format!("run.threads={threads}")]);
        assert_eq!(run.result["run"]["threads"], threads);
        run.assert_same_as(&one);
    }
}

#[test]
fn with_forced_halos() {
    let plain = Run::new(SIZE, ONE_RANK, &[]);
    for axes in [&["x", "y", "z", "t"][..], &["y"]] {
        Run::new(SIZE, ONE_RANK, &[&format!("lattice.force_halos={axes:?}")])
            .assert_same_as(&plain);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_with_every_transport_that_the_machine_offers() {
    assert_eq!(backend(), "gpu", "LATQCD_TEST_BACKEND");
    let size = [4, 4, 4, 16];
    let scratch = Scratch::new();
    let whole = Run::new(size, ONE_RANK, &[]);
    let info = scratch.latqcd(4, &["info"]);
    info.ends_with(0).require(info.stdout.contains("staged can be used"), "nothing is offered");
    for transport in ["ipc", "mpi", "staged"] {
        let setting = format!("run.transport={transport}");
        let refusal = format!("{transport} cannot be used");
        if let Some(line) = info.stdout.lines().find(|line| line.contains(&refusal)) {
            let outcome = scratch.run(4, CHAIN, &[&setting, &format!("lattice.size={size:?}")]);
            outcome.ends_with(2).says_once("run.transport");
            skip(line);
            continue;
        }
        for ranks in [2, 4] {
            let run = Run::new(size, [1, 1, 1, ranks], &[&setting, r#"lattice.force_halos=["z"]"#]);
            let named = format!("{transport} along z, {transport} along t");
            assert!(run.log.contains(&named), "the log lacks {named:?}:\n{}", run.log);
            run.assert_same_as(&whole);
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_with_an_empty_and_then_a_filled_tuning_cache() {
    assert_eq!(backend(), "gpu", "LATQCD_TEST_BACKEND");
    let cache = Scratch::new();
    let [empty, filled] = ["an empty cache", "a filled cache"].map(|label| {
        let scratch = Scratch::new();
        // Smaller lattices are not tuned.
        let arguments =
            scratch.arguments(&[CHAIN, MESONS].concat(), &["lattice.size=[16,16,16,16]"]);
        let mut command = scratch.command(1);
        command.args(arguments).env("LATQCD_CACHE", cache.path("")).env("LATQCD_LOG", "debug");
        scratch.spawn(&mut command).finish().ends_with(0);
        Run::left_in(&scratch, label.into())
    });
    assert!(empty.log.contains("tuning "), "nothing was tuned:\n{}", empty.log);
    assert!(!filled.log.contains("tuning "), "the cache was not used:\n{}", filled.log);
    filled.assert_same_as(&empty);
}

#[test]
fn with_any_number_of_columns_solved_together() {
    let [one, five, twelve] = [1, 5, 12].map(|columns| {
        Run::new(SIZE, ONE_RANK, &[&format!("quark.light.solver.columns={columns}")])
    });
    one.assert_same_as(&twelve);
    five.assert_same_as(&twelve);
}

#[test]
fn but_not_with_another_seed() {
    let [one, two] = ["run.seed=1", "run.seed=2"].map(|seed| Run::new([4; 4], ONE_RANK, &[seed]));
    assert_ne!(one.result["chain"]["plaquette"], two.result["chain"]["plaquette"]);
    assert_ne!(one.result["mesons"], two.result["mesons"]);
}

#[test]
fn when_fields_are_evicted() {
    // The CPU back end keeps fields in a device's memory only when given its size.
    let ample: &[&str] = if backend() == "cpu" { &["run.gpu_memory=1024GiB"] } else { &[] };
    let free = Run::new(SIZE, ONE_RANK, ample);
    assert_eq!(free.result["run"]["evictions"], 0);

    let kibibytes = (real(&free.result["run"]["peak_gpu_bytes"]) / 2048.0).floor();
    let tight = Run::new(SIZE, ONE_RANK, &[&format!("run.gpu_memory={kibibytes}KiB")]);
    assert!(real(&tight.result["run"]["evictions"]) > 0.0);
    assert!(real(&tight.result["run"]["peak_gpu_bytes"]) <= kibibytes * 1024.0);
    tight.assert_same_as(&free);
}

#[test]
fn but_too_little_gpu_memory_is_refused_with_both_sizes() {
    let scratch = Scratch::new();
    let size = format!("lattice.size={SIZE:?}");
    let outcome = scratch.run(1, &[CHAIN, MESONS].concat(), &[&size, "run.gpu_memory=4KiB"]);
    assert_eq!(needed_and_available(outcome.says("run.gpu_memory"))[1], 4096);
    assert!(!scratch.result_path("cfg.1").exists());
}

#[test]
fn but_memory_that_fits_the_solve_and_not_the_contraction_is_refused_before_any_work() {
    let scratch = Scratch::new();
    let size = format!("lattice.size={SIZE:?}");
    // On each site: half a propagator, sixteen complex fields, and ten words of the lattice's tables.
    let needed = ((12 * 12 / 2 + 16) * 16 + 10 * 4) * SIZE.iter().product::<usize>();
    let limit = format!("run.gpu_memory={}", needed - 1);
    let outcome = scratch.run(1, &[CHAIN, MESONS].concat(), &[&size, &limit]);
    outcome
        .ends_with(2)
        .says(&format!("at least {needed} bytes"))
        .require(!outcome.stderr.contains("updating"), "it has run the chain first");
}
