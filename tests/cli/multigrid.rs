//! Multigrid gives BiCGStab's correlators, in the same bits however the work is split.

use serde_json::{Value, json};

use crate::check::{check, preview};
use crate::harness::{
    CHAIN, MESONS, ONE_RANK, Scratch, assert_same, correlator, iterations, list, real,
    reference_data,
};

const MULTIGRID: &str = "quark.light.solver.method=multigrid";

/// Three levels, of which the second has an odd extent, and vectors that fill no whole tile.
const LEVELS: [&str; 4] = [
    "lattice.size=[4,4,4,12]",
    "quark.light.kappa=0.15",
    MULTIGRID,
    "quark.light.solver.multigrid={blocks=[[2,2,2,2],[1,1,2,1]],vectors=[7,6]}",
];

fn measure(grid: [usize; 4], settings: &[&str]) -> Value {
    Scratch::new().measure(grid, &[CHAIN, MESONS].concat(), &[&LEVELS, settings].concat(), "cfg.1")
}

/// Every slice of every correlator lies within a hundred tolerances of the pion's largest value.
#[track_caller]
fn assert_agree(found: &Value, expected: &Value) {
    let pions = list(&expected["mesons"]).iter().flat_map(|meson| list(&meson["re"]));
    let bound = 100.0 * 1e-10 * pions.map(real).fold(0.0, f64::max);
    assert_eq!(list(&found["mesons"]).len(), list(&expected["mesons"]).len());
    for (found, expected) in list(&found["mesons"]).iter().zip(list(&expected["mesons"])) {
        for part in ["re", "im"] {
            let mut pairs = list(&found[part]).iter().zip(list(&expected[part]));
            assert!(pairs.all(|(a, b)| (real(a) - real(b)).abs() < bound), "{found}\n{expected}");
        }
    }
}

#[test]
fn no_rank_grid_and_no_company_of_columns_changes_a_bit() {
    let course = |result: &Value| {
        json!([
            result["solves"][0]["iterations"],
            result["solves"][0]["residual"],
            result["mesons"]
        ])
    };
    let whole = measure(ONE_RANK, &[]);
    assert_eq!(whole["solves"][0]["method"], "multigrid");
    for (grid, setting) in [
        (ONE_RANK, "quark.light.solver.columns=5"),
        ([2, 2, 1, 1], "quark.light.solver.columns=12"),
        ([1, 1, 1, 3], "lattice.force_halos=z"),
        ([1, 1, 1, 2], "run.threads=2"),
    ] {
        assert_same(
            &course(&measure(grid, &[setting])),
            &course(&whole),
            &format!("{grid:?} {setting}"),
        );
    }
}

#[test]
fn a_second_level_that_the_ranks_cut_is_gathered_with_the_same_bits() {
    let blocks = "quark.light.solver.multigrid.blocks=[[2,2,2,2],[2,1,2,3]]";
    let whole = measure(ONE_RANK, &[blocks]);
    for grid in [[1, 1, 1, 3], [2, 1, 1, 2]] {
        let split = measure(grid, &[blocks]);
        assert_eq!(split["solves"][0]["residual"], whole["solves"][0]["residual"]);
        assert_same(&split["mesons"], &whole["mesons"], &format!("{grid:?}"));
    }
}

#[test]
fn a_sea_quark_keeps_its_bits_on_a_gathered_level() {
    let settings = [
        "lattice.size=[4,4,4,4]",
        "generate.thermalize=0",
        "generate.separation=1",
        "quark.light.solver={method='multigrid',multigrid={blocks=[[2,2,2,2],[1,1,1,2]],vectors=[4,2]}}",
    ];
    let [one, two] = [ONE_RANK, [1, 1, 1, 2]].map(|grid| {
        let scratch = Scratch::new();
        scratch.measure(grid, include_str!("decks/hmc.toml"), &settings, "cfg.1");
        scratch.saved_configuration()
    });
    assert!(one == two, "the links differ");
}

#[test]
fn it_agrees_with_bicgstab_in_few_iterations_under_every_kind_of_operator() {
    for settings in [
        &["quark.light.csw=0", "quark.light.solver.precision=half"][..],
        &[
            "lattice.time_boundary=open",
            "quark.light.cf=1.1",
            "quark.light.solver.precision=double",
        ],
        &[
            "quark.light.anisotropy={xi0=1.2,nu=1.1}",
            "quark.light.links={type='stout',rho=0.1,steps=1}",
        ],
    ] {
        let [multigrid, plain] = [MULTIGRID, "quark.light.solver.method=bicgstab"]
            .map(|method| measure(ONE_RANK, &[settings, &[method]].concat()));
        assert_agree(&multigrid, &plain);
        let [few, many] = [&multigrid, &plain].map(iterations);
        assert!(4.0 * few < many, "{settings:?}: {few} against {many}");
    }
}

#[test]
fn one_set_up_serves_all_sources_and_masses_and_ends_with_its_links() {
    let more = "\n[[mesons]]\nquarks = ['heavy', 'light']\nsource = 'other'\n[source.other]\n\
                [quark.heavy]\nkappa = 0.05\ncsw = 1.2\ntwist = [0.3, 0, 0, 0]\n\
                solver = { method = 'multigrid', multigrid = { vectors = 7 } }";
    let settings = [&LEVELS[..3], &["quark.light.solver.multigrid.vectors=7"]].concat();
    let (chain, fresh) = (Scratch::new(), Scratch::new());
    let two = [&settings[..], &["generate.configurations=2", "lattice.ranks=[2,2,1,1]"]].concat();
    let run = chain.run(4, &[CHAIN, MESONS, more].concat(), &two);
    run.ends_with(0).require(
        run.stderr.matches("near-null vectors of light took").count() == 2,
        "not two set-ups",
    );
    run.require(!run.stderr.contains("vectors of heavy"), "the heavy quark has vectors of its own");

    let second = chain.result("cfg.2");
    assert!(list(&second["solves"]).iter().all(|solve| solve["method"] == "multigrid"));
    let file = format!("gauge.file={}", json!(chain.path("out/configurations/cfg.2")));
    let alone = fresh.measure(
        [1, 1, 2, 2],
        &[MESONS, more].concat(),
        &[&settings[..], &[&file]].concat(),
        "cfg.2",
    );
    assert_same(&alone["mesons"], &second["mesons"], "the second configuration alone");
}

#[test]
fn a_cap_on_the_iterations_is_a_failure() {
    let scratch = Scratch::new();
    let settings = [&LEVELS[..], &["quark.light.solver.max_iterations=2"]].concat();
    scratch
        .run(1, &[CHAIN, MESONS].concat(), &settings)
        .ends_with(1)
        .says("multigrid did not converge");
    assert!(!scratch.result_path("cfg.1").exists());
}

#[test]
fn the_chosen_grid_spares_the_blocks_and_one_that_cuts_them_is_refused() {
    let check = |settings: &[&str]| {
        let scratch = Scratch::new();
        let blocks = "quark.light.solver.multigrid.blocks=[4,4,4,4]";
        let all = [&["lattice.size=[8,8,8,8]", MULTIGRID, blocks], settings].concat();
        check(&scratch, &[CHAIN, MESONS].concat(), &all, &["--ranks", "4"])
    };
    let chosen = check(&[]);
    chosen.ends_with(0).require(chosen.stdout.contains("[1, 1, 2, 2]"), "another grid was chosen");
    check(&["lattice.ranks=[1,1,1,4]"])
        .ends_with(2)
        .says("such as { blocks = [[4, 4, 4, 2]], vectors = [24] }");
    check(&["lattice.size=[8,8,8,6]"]).ends_with(2).says("blocks that do are [1, 2, 3, 6]");
}

/// The 8⁴ sample of DDalphaAMG, whose own counts are 11 and 12, and whose BiCGStab's are 110 and 505.
#[test]
#[ignore = "needs the reference data"]
fn data_the_iterations_hardly_grow_towards_the_critical_mass() {
    let (data, _) = reference_data();
    let deck = "quark.light.csw = 1\nsource.origin = {}\nmesons = [{ quarks = ['light', 'light'], source = 'origin' }]";
    let name = "8x8x8x8b6.0000id3n1";
    let file = format!("gauge.file={}", json!(data.join(name)));
    let [heavy, light] = ["quark.light.mass=-0.5", "quark.light.mass=-0.6"].map(|mass| {
        let result = Scratch::new().measure(ONE_RANK, deck, &[&file, mass, MULTIGRID], name);
        assert!(correlator(&result, "pion", &json!([0, 0, 0])).iter().all(|c| c.re > 0.0));
        iterations(&result)
    });
    assert!(heavy <= 11.0 && light <= 1.3 * heavy, "{heavy} and {light}");
}

#[test]
fn auto_says_why_it_keeps_to_bicgstab_on_a_small_lattice() {
    let run = Scratch::new().run(1, &[CHAIN, MESONS].concat(), &[LEVELS[0]]);
    run.ends_with(0)
        .says_once("auto takes bicgstab for light: multigrid does not pay on fewer than");
}

/// A quark of `auto` on a lattice where that may take multigrid.
const LARGE: &str = "lattice.size = [24, 24, 24, 48]\ngauge.start = 'hot'\nsource.origin = {}\n\
                     quark.light.kappa = 0.16\n\
                     mesons = [{ quarks = ['light', 'light'], source = 'origin' }]";

#[test]
fn check_foresees_no_failure_on_many_ranks_and_says_where_the_bits_change() {
    let scratch = Scratch::new();
    let on = |size: &str, ranks: usize| {
        let settings = [size, "run.backend=cpu", "run.host_memory=1TiB"];
        let outcome = check(&scratch, LARGE, &settings, &["--ranks", &ranks.to_string()]);
        outcome.ends_with(0).require(!outcome.stderr.contains("WARN"), "it warns");
        outcome.stderr.contains("agree to the tolerance, not to the bit")
    };
    // Each rank needs even extents. The default blocks of 4⁴ are whole if the ranks share 6³×12 of them.
    for ranks in (32..=128).filter(|&ranks| (12usize.pow(3) * 24).is_multiple_of(ranks)) {
        let are_cut = !(6usize.pow(3) * 12).is_multiple_of(ranks);
        assert_eq!(on("lattice.size=[24,24,24,48]", ranks), are_cut, "on {ranks} ranks");
    }
    assert!(on("lattice.size=[48,48,48,96]", 1024) && !on("lattice.size=[48,48,48,96]", 512));

    // A gathered level adds little to a rank's share of the memory.
    let need = |ranks| {
        let found = preview(&scratch, LARGE, &["run.backend=gpu"], ranks);
        real(&found["memory_with_multigrid"]["gpu"]["gpu_bytes"])
    };
    assert!(108.0 * need("108") < 1.1 * 48.0 * need("48"));
}

#[test]
fn check_says_that_auto_keeps_to_bicgstab_where_memory_is_short() {
    let settings = ["lattice.size=[16,16,16,16]", "run.backend=cpu", "run.host_memory=800MiB"];
    let checked = check(&Scratch::new(), LARGE, &settings, &["--json"]);
    checked.ends_with(0).says("auto will keep to bicgstab").says("not to the bit");
    let preview: Value = serde_json::from_str(&checked.stdout).unwrap();
    let [plain, more] =
        ["memory", "memory_with_multigrid"].map(|key| real(&preview[key]["cpu"]["host_bytes"]));
    assert!(more > 1.5 * plain, "{preview}");
}

/// Far beyond the critical mass the trial always asks for multigrid. The one iteration that is allowed
/// ends the run as soon as BiCGStab has shown itself.
#[test]
fn a_run_that_is_short_of_memory_for_multigrid_goes_on_with_bicgstab() {
    let settings = [
        "lattice.size=[16,16,16,16]",
        "quark.light={kappa=0.4,solver={tolerance=0.1,max_iterations=1}}",
        "run.backend=cpu",
        "run.host_memory=800MiB",
    ];
    let run = Scratch::new().run(1, LARGE, &settings);
    run.says_once("auto takes bicgstab for light, so").says("not to the bit");
    run.ends_with(1).says("bicgstab did not converge");
}

#[test]
#[ignore = "it solves on 16⁴ near the critical mass"]
fn long_auto_does_not_fail_for_the_ranks_or_the_memory() {
    let deck = "lattice.size = [16, 16, 16, 16]\ngauge.start = 'cold'\nsource.origin = {}\n\
                generate = { beta = 6.0, thermalize = 30, separation = 1, configurations = 1 }\n\
                quark.light = { kappa = 0.1355, csw = 1.769 }\n\
                mesons = [{ quarks = ['light', 'light'], source = 'origin' }]";
    let run = |ranks, setting, said| {
        let scratch = Scratch::new();
        scratch
            .run(ranks, deck, &[setting, "run.backend=cpu"])
            .ends_with(0)
            .says(said)
            .says("not to the bit");
        scratch.result("cfg.1")
    };
    let cut = run(8, "lattice.ranks=[1,1,1,8]", "blocks = [[4, 4, 4, 2], ");
    let short = run(2, "run.host_memory=480MiB", "auto takes bicgstab for light, so");
    assert!(
        cut["solves"][0]["method"] == "multigrid" && short["solves"][0]["method"] != "multigrid"
    );
    let pions = [&cut, &short].map(|result| correlator(result, "pion", &json!([0, 0, 0])));
    assert!(pions[0].iter().zip(&pions[1]).all(|(a, b)| (a / b - 1.0).norm() < 1e-6));
}

#[test]
#[ignore = "it solves on 16⁴ near the critical mass"]
fn long_auto_takes_multigrid_for_the_light_quark_alone() {
    let deck = "lattice.size = [16, 16, 16, 16]\ngauge.start = 'cold'\nsource.origin = {}\n\
                generate = { beta = 6.0, thermalize = 30, separation = 1, configurations = 1 }\n\
                quark = { light = { kappa = 0.1355, csw = 1.769 }, heavy = { kappa = 0.12, csw = 1.769 } }\n\
                mesons = [{ quarks = ['light', 'heavy'], source = 'origin' }]";
    let result = Scratch::new().measure([1, 1, 1, 2], deck, &[], "cfg.1");
    let methods: Vec<_> = list(&result["solves"]).iter().map(|solve| &solve["method"]).collect();
    assert_eq!(methods, ["multigrid", "bicgstab"]);
}
