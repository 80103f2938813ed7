//! Chains with sea quarks: their weight, their bits, and how they stop.

use libc::SIGTERM;
use serde_json::{Value, json};

use crate::folder::{assert_same_output, checkpointed_update};
use crate::harness::{ONE_RANK, Scratch, assert_same, backend, list, real, reals};

const HMC: &str = include_str!("decks/hmc.toml");
const CLOVER_SEA: &str = include_str!("../../input/validate_clover_sea.toml");

const PION: &str = "
    [source.origin]
    [[mesons]]
    quarks = ['light', 'strange']
    source = 'origin'
";

/// The report on a run of this deck.
pub fn report(deck: &str, settings: &[&str]) -> Value {
    let scratch = Scratch::new();
    scratch.run(1, deck, &[settings, &["run.output=out"]].concat()).ends_with(0);
    scratch.report()
}

/// Two estimates agree within three errors, which are together below `limit`.
#[track_caller]
pub fn assert_agree(a: &Value, b: &Value, limit: f64) {
    let error = real(&a["error"]).hypot(real(&b["error"]));
    let difference = real(&a["value"]) - real(&b["value"]);
    assert!(difference.abs() < 3.0 * error && error < limit, "{a} and {b}");
}

#[track_caller]
pub fn assert_exact_weight(report: &Value) {
    assert_agree(&report["hmc"]["exp_minus_delta_h"], &json!({"value": 1, "error": 0}), 0.05);
}

#[test]
fn a_stopped_chain_continues_on_other_ranks_with_the_same_bits_and_no_other_action() {
    let (scratch, unbroken) = (Scratch::new(), Scratch::new());
    unbroken.run(1, HMC, &[]).ends_with(0);

    // The wall time lets a job finish one trajectory, and a signal breaks one off.
    scratch.run(2, HMC, &["run.wall_time=0.001s"]).ends_with(75).says_once("trajectory 1:");
    assert_eq!(checkpointed_update(&scratch), 1);
    let mut job = scratch.start(1, HMC, &[]);
    job.until_it_says("trajectory 4:").signal(SIGTERM);
    job.finish().ends_with(75);
    assert!((4..10).contains(&checkpointed_update(&scratch)));

    for (change, key) in [
        ("quark.strange.mass=0.41", "quark.strange.mass"),
        ("quark.light.links.rho=0.11", "quark.light.links.rho"),
        ("generate.hmc.sea.0.flavours=1", "generate.hmc.sea"),
    ] {
        scratch.run(1, HMC, &[change]).ends_with(2).says(key);
    }
    let retuned = scratch.run(1, HMC, &["generate.hmc.steps=2"]);
    retuned.ends_with(2).says("generate.hmc.steps").says("another generate.name");
    scratch.run(2, HMC, &["lattice.ranks=[2,1,1,1]"]).ends_with(0).says("continuing from");
    assert_same_output(&scratch, &unbroken);
    let chain = &scratch.result("cfg.2")["chain"];
    assert_eq!(chain["update"], json!([4, 5, 6, 7, 8, 9, 10]));
    for rows in [&chain["delta_h"], &chain["accepted"], &chain["terms"][3]["iterations"]] {
        assert_eq!(list(rows).len(), 7);
    }
}

#[test]
fn a_chain_of_another_name_goes_on_with_other_tuning_in_the_same_folder() {
    let scratch = Scratch::new();
    let short = ["generate.thermalize=1", "generate.separation=1"];
    scratch.measure(ONE_RANK, HMC, &short, "cfg.2");
    let retuned = [
        "generate.name=b",
        "gauge={file='out/configurations/cfg.2'}",
        "generate.hmc.steps=2",
        "quark.light.solver.method=cg",
    ];
    let next = scratch.measure(ONE_RANK, HMC, &[&short[..], &retuned].concat(), "b.2");
    assert_eq!(next["chain"]["steps"], json!([2]));
    assert_eq!(scratch.report()["hmc"]["trajectories"], 2);
}

#[test]
fn a_rejected_trajectory_leaves_nothing_behind() {
    let scratch = Scratch::new();
    let fresh = Scratch::new();
    let deck = [HMC, PION].concat();
    let coarse = ["generate.hmc.length=1.5", "generate.thermalize=0", "generate.separation=1"];
    let rejected = scratch.measure(ONE_RANK, &deck, &coarse, "cfg.2");
    assert_eq!(rejected["chain"]["accepted"], json!([false]));
    let outcome = scratch.latqcd(1, &["report", "out"]);
    outcome
        .ends_with(0)
        .require(!outcome.stdout.contains("same links"), "kept links are no copies");
    let untouched = ["generate.thermalize=0", "generate.configurations=1"];
    let start = fresh.measure(ONE_RANK, &deck, &untouched, "cfg.1");
    assert_same(&rejected["mesons"], &start["mesons"], "the pion");
    assert_eq!(rejected["configuration"]["fingerprint"], start["configuration"]["fingerprint"]);
}

#[test]
fn measuring_between_trajectories_changes_neither_them_nor_the_measurement() {
    let scratch = Scratch::new();
    let deck = [HMC, PION].concat();
    let short = ["generate.thermalize=1", "generate.separation=1"];
    let measured = scratch.measure(ONE_RANK, &deck, &short, "cfg.2");
    assert_eq!(measured["chain"]["accepted"], json!([true]));
    let plain = Scratch::new().measure(ONE_RANK, HMC, &short, "cfg.2");
    assert_same(&measured["chain"], &plain["chain"], "the chain");

    let file = json!(scratch.path("out/configurations/cfg.2"));
    let quarks = &deck[deck.find("[quark.light]").unwrap()..];
    let fresh =
        Scratch::new().measure(ONE_RANK, &format!("gauge.file = {file}\n{quarks}"), &[], "cfg.2");
    assert_same(&measured["mesons"], &fresh["mesons"], "the pion");
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_tuning_the_gpu_changes_no_bit_of_a_trajectory() {
    assert_eq!(backend(), "gpu", "LATQCD_TEST_BACKEND");
    // The hopping term is tuned from this volume on.
    let settings =
        ["lattice.size=[16,16,16,16]", "generate.thermalize=1", "generate.configurations=1"];
    let cache = Scratch::new();
    let [empty, filled] = [(); 2].map(|()| {
        let scratch = Scratch::new();
        let mut command = scratch.command(1);
        command.args(scratch.arguments(HMC, &settings)).env("LATQCD_CACHE", cache.path("kernels"));
        scratch.spawn(&mut command).finish().ends_with(0);
        scratch
    });
    assert_same_output(&empty, &filled);
}

#[test]
fn multigrid_gives_the_trajectory_of_bicgstab_in_fewer_iterations_on_any_ranks() {
    let light = [
        "lattice.size=[4,4,4,8]",
        "generate.thermalize=1",
        "generate.configurations=1",
        "generate.hmc.sea=[{quark='light',flavours=2,hasenbusch=[0.5]}]",
        "quark.light.mass=-1",
    ];
    let solver =
        "quark.light.solver={method='multigrid',multigrid={blocks=[[2,2,2,4]],vectors=[8]}}";
    let multigrid = [&light[..], &[solver]].concat();
    let [plain, one, two] =
        [(ONE_RANK, &light[..]), (ONE_RANK, &multigrid), ([1, 1, 1, 2], &multigrid)].map(
            |(grid, settings)| Scratch::new().measure(grid, HMC, settings, "cfg.1")["chain"].take(),
        );
    assert_same(&two, &one, "the chain");
    // The forces agree to 10⁻⁸, and the actions of 3000 to 10⁻¹⁰.
    assert!((real(&one["delta_h"][0]) - real(&plain["delta_h"][0])).abs() < 1e-6);
    let [few, many] = [one, plain].map(|chain| real(&chain["terms"][1]["iterations"][0]));
    assert!(few < 0.6 * many, "{few} and {many}");

    let cut = [&multigrid[..], &["lattice.ranks=[1,1,1,4]"]].concat();
    Scratch::new().run(4, HMC, &cut).ends_with(2).says("quark.light.solver.multigrid");
}

#[test]
fn a_solve_that_misses_its_tolerance_ends_the_run() {
    for (ranks, quark) in [(1, "light"), (2, "strange")] {
        let scratch = Scratch::new();
        let cap = format!("quark.{quark}.solver.max_iterations=5");
        let outcome = scratch.run(ranks, HMC, &[&cap]);
        outcome.ends_with(1).says_once("did not converge").says(&format!("sea quark {quark}"));
        assert!(!scratch.result_path("cfg.1").exists());
    }
}

/// The clover term of a hot start has eigenvalues near zero at this coefficient.
const RUNAWAY: &str = "
    lattice.size = [2, 2, 2, 4]
    gauge.start = 'hot'
    quark.l = { kappa = 0.15, csw = 3.5 }
    [generate]
    algorithm = 'hmc'
    beta = 5.2
    thermalize = 3
    separation = 5
    configurations = 1
    hmc = { steps = 4, sea = [{ quark = 'l', flavours = 2 }] }";

#[test]
#[ignore = "long"]
fn long_a_chain_outlives_its_runaways_and_a_nearly_singular_clover_term() {
    let hmc =
        report(RUNAWAY, &["generate.thermalize=20", "generate.configurations=10"])["hmc"].take();
    assert!(list(&hmc["accepted"]).iter().any(|accepted| accepted == true));
}

#[test]
fn a_trajectory_that_runs_away_is_rejected_and_counted() {
    let scratch = Scratch::new();
    let chain = scratch.measure(ONE_RANK, RUNAWAY, &[], "cfg.1")["chain"].take();
    assert!(!list(&chain["runaways"]).is_empty());
    for update in list(&chain["runaways"]) {
        let row = real(update) as usize - 1;
        assert!(chain["accepted"][row] == false && real(&chain["delta_h"][row]) > 100.0);
    }
    assert_same(
        &Scratch::new().measure([1, 1, 1, 2], RUNAWAY, &[], "cfg.1")["chain"],
        &chain,
        "it",
    );
    scratch.latqcd(1, &["report", "out"]).ends_with(0);
}

#[test]
fn the_advice_for_a_sea_quark_that_is_not_solved_continues_the_chain() {
    let scratch = Scratch::new();
    let short = ["generate.thermalize=1", "generate.separation=1"];
    let run = |more: &[&str]| scratch.run(1, HMC, &[&short[..], more].concat());
    run(&["generate.configurations=1"]).ends_with(0);
    run(&["quark.light.solver.max_iterations=2"]).ends_with(1).says("raise max_iterations");
    run(&["quark.light.solver.method=cg"]).ends_with(0).says("checkpoint after update 1");
}

#[test]
fn a_spectrum_that_leaves_its_range_stops_the_chain_until_the_range_is_widened() {
    // As a hot start cools, the smallest singular value falls.
    let scratch = Scratch::new();
    let short = [
        "generate.thermalize=4",
        "generate.configurations=1",
        "generate.hmc.length=0.3",
        "generate.hmc.steps=2",
    ];
    let spectrum = &Scratch::new().measure(ONE_RANK, HMC, &short, "cfg.1")["chain"]["spectra"][0];
    let smallest = reals(&spectrum["smallest"]);
    let low = 0.5 * (smallest[1] + smallest[2]);
    assert!(smallest[0] > low && smallest[1] > low, "{smallest:?}");

    let narrow = format!("generate.hmc.sea.1.range=[{low},10]");
    let outcome = scratch.run(1, HMC, &[&short[..], &[&narrow]].concat());
    outcome.ends_with(1).says("trajectory 3: the spectrum of the sea quark strange");
    outcome.says(&format!("measured bounds are [{:.2e}", smallest[2])[..24]);
    assert_eq!(checkpointed_update(&scratch), 2);
    scratch.run(1, HMC, &short).ends_with(0).says("checkpoint after update 2");

    let above = Scratch::new().run(2, HMC, &["generate.hmc.sea.1.range=[3,10]"]);
    above.ends_with(1).says_once("measured bounds are");
    let free = ["gauge.start=cold", "quark.strange={mass=1e-9,boundary=[1,1,1,1]}"];
    Scratch::new().run(1, HMC, &free).ends_with(1).says_once("it has a zero mode");
}

#[test]
fn steps_that_cannot_leave_a_cold_start_are_refined_while_the_chain_thermalises() {
    let deck = "
        lattice.size = [6, 6, 6, 6]
        gauge.start = 'cold'
        generate = { algorithm = 'hmc', beta = 5.7, thermalize = 16, separation = 2, configurations = 2 }
    ";
    let scratch = Scratch::new();
    let coarse = "generate.hmc={steps=12,integrator='leapfrog'}";
    let last = scratch.measure(ONE_RANK, deck, &[coarse], "cfg.2");
    let first = &scratch.result("cfg.1")["chain"];
    assert_eq!(
        [&first["accepted"][0], &first["steps"][0], &first["steps"][1]],
        [&json!(false), &json!(12), &json!(24)]
    );
    assert!(real(&last["configuration"]["plaquette"]) < 0.65);
    assert_eq!(last["chain"]["steps"], json!([12, 12]));

    let stuck = ["generate.thermalize=0", "generate.separation=10", coarse];
    Scratch::new().run(1, deck, &stuck).ends_with(0).says("the last 10 trajectories were rejected");
}

/// Holds the HMC of a pure gauge action to its heatbath, over so many configurations.
fn compare_with_the_heatbath(action: &str, beta: f64, boundary: &str, count: usize, limit: f64) {
    let deck = format!(
        "lattice = {{ size = [4, 4, 4, 4], time_boundary = '{boundary}' }}
        gauge.start = 'cold'
        [generate]
        action = '{action}'
        beta = {beta}
        thermalize = 40
        separation = 4
        configurations = {count}
        overrelaxation = 1
        save = 'none'"
    );
    let hmc = report(&deck, &["generate.algorithm=hmc", "generate.hmc.steps=3"]);
    assert_agree(&hmc["hmc"]["plaquette"], &report(&deck, &[])["plaquette"], limit);
    assert_exact_weight(&hmc);
}

#[test]
fn pure_gauge_trajectories_agree_with_the_heatbath() {
    compare_with_the_heatbath("wilson", 6.5, "periodic", 100, 0.002);
    compare_with_the_heatbath("iwasaki", 2.8, "open", 60, 0.002);
}

#[test]
#[ignore = "long"]
fn long_pure_gauge_trajectories_agree_with_the_heatbath_for_every_action() {
    for (action, beta) in [("wilson", 6.0), ("symanzik", 4.4), ("iwasaki", 2.6)] {
        // Half of an open 4⁴ is boundary, which fluctuates more.
        for (boundary, count) in [("periodic", 250), ("open", 500)] {
            compare_with_the_heatbath(action, beta, boundary, count, 0.001);
        }
    }
}

/// The published plaquette of [`CLOVER_SEA`]. Without quarks it would be 0.54.
fn published() -> Value {
    json!({"value": 0.5905, "error": 0.0003})
}

#[test]
fn two_clover_flavours_give_the_published_plaquette_and_the_report_shows_their_trajectories() {
    let short = ["generate.thermalize=30", "generate.separation=10", "generate.configurations=21"];
    let report = report(CLOVER_SEA, &short);
    let hmc = &report["hmc"];
    assert_agree(&hmc["plaquette"], &published(), 0.003);
    assert_exact_weight(&report);
    assert!(real(&hmc["acceptance"]["value"]) > 0.75);
    assert_eq!([&hmc["trajectories"], &hmc["terms"][1]["name"]], [&json!(200), &json!("light")]);
    let histories =
        [&hmc["delta_h"], &hmc["terms"][1]["iterations"]].map(|of| reals(&of["history"]));
    assert_eq!(histories.each_ref().map(Vec::len), [230; 2]);
    let weights: f64 = histories[0][30..].iter().map(|delta_h| (-delta_h).exp()).sum();
    assert!((weights / 200.0 - real(&hmc["exp_minus_delta_h"]["value"])).abs() < 1e-12);
}

#[test]
#[ignore = "long"]
fn long_one_plus_one_flavours_and_a_split_determinant_agree_with_two() {
    let single = "{ quark = 'light', flavours = 1, range = [0.05, 10] }";
    let split = "{ quark = 'light', flavours = 2, hasenbusch = [0.2] }";
    for sea in [format!("[{single}, {single}]"), format!("[{split}]")] {
        let settings = [
            &format!("generate.hmc.sea={sea}"),
            "generate.configurations=25",
            "generate.thermalize=30",
        ];
        let report = report(CLOVER_SEA, &settings);
        assert_agree(&report["hmc"]["plaquette"], &published(), 0.0013);
        assert_exact_weight(&report);
    }
}
