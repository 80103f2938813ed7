//! Staggered quarks in whole jobs.

use serde_json::{Value, json};

use crate::actions::small_form;
use crate::check::check;
use crate::harness::{ONE_RANK, Scratch, assert_same, iterations, list, real, reals, values};
use crate::records::meet_records_of_actions;
use crate::structure::row;

#[test]
#[ignore = "needs the reference data"]
fn data_staggered_quarks_give_the_correlators_of_the_records() {
    meet_records_of_actions(12, |quark| {
        ["staggered", "asqtad", "hisq"].iter().any(|action| quark["action"] == *action)
    });
}

const MASSES: &str = "
    lattice.size = [4, 4, 4, 8]
    gauge.start = 'hot'
    source.s = { type = 'corner_wall', position = [1, 0, 0, 3] }
    mesons = [{ quarks = [['a', 'a'], ['a', 'b'], ['c', 'b']], source = 's', channels = ['pion', 'rho_xt'] }]
    [quark]
    a = { action = 'hisq', mass = 0.05 }
    b = { action = 'hisq', mass = 0.07 }
    c = { action = 'hisq', mass = 0.9 }
";

#[track_caller]
pub fn assert_close_mesons(got: &Value, expected: &Value) {
    let (got, expected) = (list(&got["mesons"]), list(&expected["mesons"]));
    assert_eq!(got.len(), expected.len());
    for (got, expected) in got.iter().zip(expected) {
        let pairs = values(got).into_iter().zip(values(expected));
        pairs.for_each(|(a, b)| assert!((a - b).norm() < 1e-6 * b.norm(), "{a} and {b}"));
    }
}

#[test]
fn close_masses_share_one_solve_on_any_ranks() {
    let apart = ["a", "b", "c"].map(|name| format!("quark.{name}.solver.method=cg"));
    let plain =
        Scratch::new().measure(ONE_RANK, MASSES, &apart.each_ref().map(String::as_str), "hot");
    let [one, two] =
        [ONE_RANK, [1, 2, 1, 1]].map(|grid| Scratch::new().measure(grid, MASSES, &[], "hot"));
    assert_same(&two["mesons"], &one["mesons"], "the mesons on two ranks");
    assert_close_mesons(&one, &plain);
    for (shared, own) in list(&one["solves"]).iter().zip(list(&plain["solves"])) {
        assert!(
            shared["method"] == "multishift"
                && own["method"] == "cg"
                && real(&shared["residual"]) <= 1e-10,
            "{shared}"
        );
    }
}

/// The mass and the time extent of the finest ensembles, where a residual's rounding errors are large.
#[test]
fn a_physical_mass_is_solved_on_every_slice_of_a_long_lattice() {
    let deck = "
        lattice.size = [2, 2, 2, 192]
        gauge.start = 'hot'
        quark.q = { action = 'hisq', mass = 0.0005 }
        source.s.type = 'z2'
        mesons = [{ quarks = ['q', 'q'], source = 's' }]
    ";
    let finer =
        ["quark.q.solver={time_slice_tolerance=1e-9,precision='double',max_iterations=100000}"];
    let [usual, finer] =
        [&[][..], &finer].map(|settings| Scratch::new().measure(ONE_RANK, deck, settings, "hot"));
    assert_close_mesons(&usual, &finer);
}

#[test]
fn deflation_saves_iterations_and_changes_no_meson() {
    let settings = [
        "lattice.size=[4,4,4,4]",
        "mesons.0.quarks=['a','a']",
        "quark.a={action='staggered',mass=0.01}",
    ];
    let plain = Scratch::new().measure(ONE_RANK, MASSES, &settings, "hot");
    let deflated = Scratch::new().measure(
        ONE_RANK,
        MASSES,
        &[&settings[..], &["quark.a.solver.deflation=40"]].concat(),
        "hot",
    );
    assert_close_mesons(&deflated, &plain);
    let [few, many] = [&deflated, &plain].map(iterations);
    assert!(few < 0.5 * many, "{few} and {many}");
}

/// m Σ_t pion(t) = tr S(x₀), and the loop, which is −tr S, sums the right side over the sites of a slice.
#[test]
fn the_condensate_of_a_loop_is_the_sum_of_the_pions() {
    let deck = "
        lattice.size = [2, 2, 2, 4]
        gauge.start = 'hot'
        quark.q = { action = 'hisq', mass = 0.2, solver.tolerance = 1e-13 }
        source.all = { position = ['random', 'random', 'random', 0], count = 8 }
        mesons = [{ quarks = ['q', 'q'], source = 'all', channels = 'pion' }]
        loops = [{ quark = 'q', noise = 1, dilution = ['time', 'colour'], spacing = [2, 2, 2, 1], operators = '1' }]
    ";
    let result = Scratch::new().measure(ONE_RANK, deck, &[], "hot");
    let pions: f64 = list(&result["mesons"]).iter().flat_map(|pion| reals(&pion["re"])).sum();
    let trace = values(&result["loops"][0])[0];
    assert!((0.2 * pions + trace.re).abs() < 1e-10 * pions, "{pions} and {trace}");
}

#[test]
fn what_has_no_meaning_for_staggered_quarks_is_refused_by_name() {
    for (settings, complaint) in [
        (&["quark.a.csw=1"][..], "`csw`"),
        (&["quark.a.u0=0.9"], "asqtad"),
        (&["quark.a={action='hisq',mass=0.6,epsilon=-0.2}"], "`naik_epsilon`"),
        (&["quark.a.mass=0"], "must be from"),
        (&["quark.a.solver.method=multigrid"], "multigrid"),
        (&["lattice.time_boundary=open"], "open boundaries"),
        (&["quark.b={kappa=0.1}", "source.s.type=point"], "only with each other"),
        (&["mesons.0.channels='a4p'"], "no channel a4p"),
        (&["baryons=[{quarks=['a','a','b'],source='s'}]"], "staggered"),
        (&["loops=[{quark='a',noise=2,operators='g5'}]"], "hisq"),
        (&["eigenvalues=[{quark='a',count=2,sign=true}]"], "sign"),
        (&["dslash_test=[{action='hisq',clover=true}]"], "has no `clover`"),
    ] {
        Scratch::new().run(1, MASSES, settings).ends_with(2).says(complaint);
    }
}

#[test]
fn mesons_that_a_source_cannot_excite_earn_a_warning() {
    let warns = |settings: &[&str]| {
        let outcome = check(&Scratch::new(), MASSES, settings, &[]);
        (outcome.ends_with(0).stdout.clone() + &outcome.stderr).contains("vanishes on average")
    };
    assert!(warns(&["source.s.type=z2"]));
    assert!(!warns(&[]) && !warns(&["source.s.type=z2", "mesons.0.channels='pion'"]));
}

/// Heavy quarks on a few quenched fields. The scalar's correlator is that of `pion_t` with alternating signs.
#[test]
fn the_report_fits_both_parities_and_tells_the_tastes_apart() {
    let deck = "
        lattice.size = [4, 4, 4, 24]
        gauge.start = 'cold'
        generate = { beta = 5.7, thermalize = 20, separation = 3, configurations = 30, save = 'none' }
        quark.q = { action = 'staggered', mass = 0.8 }
        source.s = { position = 'random', count = 2 }
        baryons = [{ quarks = ['q', 'q', 'q'], source = 's' }]
        [[mesons]]
        quarks = ['q', 'q']
        source = 's'
        channels = ['pion', 'pion_t', 'scalar', 'rho_x', 'rho_y', 'rho_z', 'rho_xt', 'rho_yt', 'rho_zt']
    ";
    let scratch = Scratch::new();
    scratch.run(1, deck, &[]).ends_with(0);
    let report = scratch.report();
    let entries =
        json!(["masses", "averaged_masses", "unfitted"].map(|key| list(&report[key])).concat());
    let entry = |channel: &str| row(&entries, &json!({"channel": channel}));
    assert!(
        entry("pion")["partner"].is_null() && entry("scalar")["partner"]["is_stronger"] == true
    );
    assert!(
        (real(&entry("scalar")["partner"]["value"]) - real(&entry("pion_t")["value"])).abs() < 1e-6
    );
    let masses = ["pion", "pion_t", "rho", "rho_t"].map(|channel| real(&entry(channel)["value"]));
    assert!(
        masses[1..].iter().all(|&mass| masses[0] < mass && mass < 1.6 * masses[0]),
        "{masses:?}"
    );
    row(
        &report["splittings"],
        &json!({"hadrons": ["pseudoscalar, taste with γ_t", "pseudoscalar"]}),
    );
    assert_eq!(list(&report["decay_constants"]).len(), 1);
    // Behind its source the nucleon is itself again.
    let [ahead, behind] =
        [row(&report["masses"], &json!({"channel": "nucleon"})), &report["backward_masses"][0]]
            .map(|entry| reals(&entry["correlator"]["value"]));
    assert!((1..4).all(|t| (behind[t] / ahead[t] - 1.0).abs() < 0.5), "{ahead:?} {behind:?}");
}

#[test]
fn the_hisq_deck_runs_on_a_small_lattice() {
    let settings = ["quark.light.mass=0.4", "quark.strange.mass=0.6"];
    let (_, result) = small_form(include_str!("../../input/hisq_sea.toml"), "cfg.2", &settings);
    assert!(result["weights"].is_null() && list(&result["chain"]["terms"]).len() > 3);
}
