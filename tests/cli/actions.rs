//! Twisted masses, the exponentiated clover term, and the actions of CLS and ETMC.

use serde_json::{Value, json};

use crate::harness::{ONE_RANK, Scratch, assert_same, iterations, list, real, reals, values};
use crate::hmc::{assert_agree, assert_exact_weight, report};
use crate::records::meet_records_of_actions;
use crate::structure::row;

#[test]
#[ignore = "needs the reference data"]
fn data_twisted_masses_give_the_correlators_of_the_records() {
    meet_records_of_actions(5, |quark| quark["action"] == "twisted_mass");
}

#[test]
#[ignore = "needs the reference data"]
fn data_the_exponentiated_clover_term_gives_the_correlators_of_the_records() {
    meet_records_of_actions(3, |quark| quark["clover"] == "exponential");
}

const TWISTED: &str = "
    lattice.size = [4, 4, 4, 8]
    gauge.start = 'hot'
    quark.up = { action = 'twisted_mass', kappa = 0.2, csw = 1, mu = 0.02, solver.tolerance = 1e-12 }
    source.s = {}
    mesons = [{ quarks = ['up', 'up'], source = 's', channels = ['pion', 'gx/gtg5'] }]
";

#[test]
fn multigrid_solves_a_twisted_quark_in_fewer_iterations_on_any_ranks() {
    let method = "quark.up.solver.method=multigrid";
    let plan = "quark.up.solver.multigrid={blocks=[[2,2,2,4]],vectors=[12]}";
    let plain = Scratch::new().measure(ONE_RANK, TWISTED, &[], "hot");
    let [one, two] = [ONE_RANK, [1, 1, 1, 2]]
        .map(|grid| Scratch::new().measure(grid, TWISTED, &[method, plan], "hot"));
    assert_same(&two["mesons"], &one["mesons"], "the mesons on two ranks");
    let pairs = values(&one["mesons"][0]).into_iter().zip(values(&plain["mesons"][0]));
    pairs.for_each(|(a, b)| assert!((a - b).norm() < 1e-9 * b.norm(), "{a} and {b}"));
    let [few, many] = [&one, &plain].map(iterations);
    assert!(one["solves"][0]["method"] == "multigrid" && few < 0.3 * many, "{few} and {many}");
}

/// μ Σ_t pion(t) = −Im tr γ₅ S(x₀), and the loop, which is −tr γ₅ S, sums the right side over the sites of a slice.
#[test]
fn the_pion_and_the_loop_of_a_twisted_quark_obey_the_sum_rule() {
    let deck = "
        lattice.size = [2, 2, 2, 4]
        gauge.start = 'hot'
        quark.up = { action = 'twisted_mass', kappa = 0.15, csw = 1.3, mu = -0.2, solver.tolerance = 1e-13 }
        source.all = { position = ['random', 'random', 'random', 0], count = 8 }
        mesons = [{ quarks = ['up', 'up'], source = 'all', channels = 'pion' }]
        loops = [{ quark = 'up', noise = 1, dilution = ['time', 'colour', 'spin'], spacing = [2, 2, 2, 1], operators = 'g5' }]
    ";
    let result = Scratch::new().measure(ONE_RANK, deck, &[], "hot");
    let pions: f64 = list(&result["mesons"]).iter().flat_map(|pion| reals(&pion["re"])).sum();
    let trace = values(&result["loops"][0])[0];
    assert!((-0.2 * pions - trace.im).abs() < 1e-10 * pions, "{pions} and {trace}");
}

#[test]
fn a_doublet_without_mixing_is_two_twisted_quarks() {
    let deck = "
        lattice.size = [4, 2, 2, 4]
        gauge.start = 'hot'
        source.s = { position = [1, 0, 1, 2] }
        mesons = [{ quarks = [['both/11', 'both/00'], ['down', 'up'], ['both/01', 'up']], source = 's', channels = 'gx/gtg5' }]
        baryons = [{ quarks = [['both/00', 'both/11', 'both/00'], ['up', 'down', 'up']], source = 's' }]
        [quark]
        both = { action = 'twisted_mass', kappa = 0.14, csw = 1, mu = 0.3, epsilon = 0 }
        up = { action = 'twisted_mass', kappa = 0.14, csw = 1, mu = 0.3 }
        down = { action = 'twisted_mass', kappa = 0.14, csw = 1, mu = -0.3 }
    ";
    let result = Scratch::new().measure([2, 1, 1, 1], deck, &[], "hot");
    for rows in [list(&result["mesons"]), list(&result["baryons"])] {
        let is_of = |name: &str| {
            let mut rows = rows.iter();
            values(rows.find(|row| row["quarks"][1] == name).unwrap())
        };
        let (of_doublet, of_quarks) = match rows[0]["quarks"].as_array().unwrap().len() {
            2 => (
                is_of("both/00"),
                values(row(&result["mesons"], &json!({"quarks": ["down", "up"]}))),
            ),
            _ => (is_of("both/11"), is_of("down")),
        };
        let pairs = of_doublet.into_iter().zip(of_quarks);
        pairs.for_each(|(a, b)| assert!((a - b).norm() < 1e-7 * b.norm(), "{a} and {b}"));
    }
    let mixed = values(row(&result["mesons"], &json!({"quarks": ["both/01", "up"]})));
    assert!(mixed.iter().all(|z| z.norm() < 1e-14));
}

/// On unit links a correlator is exactly even or odd in time, so folding must leave it as it is.
#[test]
fn the_report_folds_what_a_twisted_mass_mixes_with_the_right_sign() {
    let channels = "channels=['gt/g5','g5/1','gtg5/1','gtg5/g5','pion'],momenta=[[0,0,0],[0,1,0]]";
    let settings = [
        "gauge.start=cold",
        "quark.up={action='twisted_mass',mass=0.2,mu=0.3}",
        "quark.down={action='twisted_mass',mass=0.3,mu=-0.1}",
        &format!("mesons=[{{quarks=['up','down'],source='s',{channels}}}]"),
    ];
    let scratch = Scratch::new();
    let result = scratch.measure(ONE_RANK, TWISTED, &settings, "cold");
    let report = scratch.report();
    let entries = json!([list(&report["masses"]), list(&report["unfitted"])].concat());
    for meson in list(&result["mesons"]) {
        let entry =
            row(&entries, &json!({"channel": meson["channel"], "momentum": meson["momentum"]}));
        let (folded, measured) = (real(&entry["correlator"]["value"][1]), values(meson)[1].norm());
        assert!(
            measured > 1e-5 && (folded.abs() / measured - 1.0).abs() < 1e-6,
            "{folded} for {meson}"
        );
    }
}

#[test]
fn keys_and_measurements_that_an_action_lacks_are_refused_by_name() {
    let doublet = "quark.up.epsilon=0.01";
    for (settings, complaint) in [
        (&["quark.up.action=wilson"][..], "twisted_mass"),
        (&["quark.up={action='twisted_mass',kappa=0.2}"], "`mu`"),
        (&[doublet], "has four blocks"),
        (&["mesons.0.quarks=['up/01','up']"], "doublet"),
        (
            &[doublet, "mesons.0.quarks=['up/01','up/00']", "quark.up.solver.method=multigrid"],
            "multigrid",
        ),
        (&["eigenvalues=[{quark='up',count=2,sign=true}]"], "sign"),
        (
            &[
                "generate={algorithm='hmc',beta=6,thermalize=1,separation=1,configurations=1,hmc.sea=[{quark='up',flavours=1}]}",
            ],
            "flavours = 2",
        ),
    ] {
        Scratch::new().run(1, TWISTED, settings).ends_with(2).says(complaint);
    }
}

/// Two configurations of an example deck on a small lattice, on one rank and on two.
pub fn small_form(deck: &str, name: &str, settings: &[&str]) -> (Scratch, Value) {
    let small = [
        "run.output=out",
        "lattice.size=[4,4,4,4]",
        "generate.thermalize=2",
        "generate.separation=1",
        "generate.configurations=2",
        "generate.hmc.length=0.2",
        "generate.hmc.steps=2",
        "flow.time=0.1",
    ];
    let scratch = Scratch::new();
    let settings = [&small[..], settings].concat();
    let one = scratch.measure(ONE_RANK, deck, &settings, name);
    let two = Scratch::new().measure([1, 2, 1, 1], deck, &settings, name);
    let [a, b] =
        [&one, &two].map(|result| json!(["chain", "mesons", "weights"].map(|key| &result[key])));
    assert_same(&b, &a, "the results on two ranks");
    assert!(real(&one["chain"]["delta_h"][0]).abs() < 0.1 && one["chain"]["accepted"][0] == true);
    scratch.latqcd(1, &["report", "out"]).ends_with(0);
    (scratch, one)
}

#[test]
fn the_cls_deck_runs_on_a_small_lattice_and_finds_its_weights() {
    let (scratch, result) = small_form(include_str!("../../input/cls_h101.toml"), "H101.2", &[]);
    let factors = Vec::from_iter(list(&result["weights"]).iter().map(|row| &row["factor"]));
    assert_eq!(factors, ["twisted_mass", "rational", "sign"]);
    assert!(scratch.path("out/weightsr1.ms1.dat").exists());
}

#[test]
fn the_etmc_deck_runs_on_a_small_lattice() {
    let (_, result) = small_form(include_str!("../../input/etmc_ca211.toml"), "conf.2", &[]);
    let names = Vec::from_iter(list(&result["chain"]["terms"]).iter().map(|term| &term["name"]));
    assert_eq!(names, ["gauge", "up", "heavy"]);
    assert!(result["weights"].is_null());
}

const TMLQCD: &str = include_str!("../../input/validate_twisted_sea.toml");

/// Holds a chain on 4⁴ to a plaquette of tmLQCD's sample runs.
fn compare_with_tmlqcd(settings: &[&str], value: f64, error: f64, limit: f64) {
    let report = report(TMLQCD, settings);
    assert_agree(&report["hmc"]["plaquette"], &json!({"value": value, "error": error}), limit);
    assert_exact_weight(&report);
}

#[test]
fn a_twisted_pair_gives_the_plaquette_of_tmlqcd() {
    // Without quarks it would be 0.597.
    compare_with_tmlqcd(&["generate.configurations=7"], 0.62450, 5e-5, 0.002);
}

#[test]
#[ignore = "long"]
fn long_a_twisted_clover_pair_gives_the_plaquette_of_tmlqcd() {
    let quark = "quark.up={action='twisted_mass',kappa=0.138,csw=1,mu=0.0362319}";
    compare_with_tmlqcd(&["generate.beta=5.6", quark], 0.57375, 7e-5, 0.001);
}

#[test]
#[ignore = "long"]
fn long_a_pair_and_a_doublet_give_the_plaquette_of_tmlqcd() {
    let settings = [
        "generate.action=symanzik",
        "generate.beta=3.3",
        "generate.configurations=30",
        "generate.hmc.steps=5",
        "generate.hmc.sea=[{quark='up',flavours=2},{quark='heavy',flavours=2,range=[0.1,9],accuracy=1e-6}]",
        "quark.up={action='twisted_mass',kappa=0.17,mu=0.0294118}",
        "quark.heavy={action='twisted_mass',kappa=0.17,mu=0.325,epsilon=0.275}",
    ];
    compare_with_tmlqcd(&settings, 0.53347, 1.7e-4, 0.001);
}
