//! Every time slice of a propagator is right by default, however far it falls.

use serde_json::{Value, json};

use crate::check::preview;
use crate::free_field::analytic_at_rest;
use crate::harness::{
    ONE_RANK, Scratch, assert_same, backend, correlator, iterations, list, real, values,
};

/// The pion falls by 10⁻³⁸.
const FREE: &str = "
    lattice.size = [2, 2, 4, 64]
    gauge.start = 'cold'
    quark.c.kappa = 0.08
    source.o = {}
    mesons = [{ quarks = ['c', 'c'], source = 'o' }]
";

const ROUGH: &str = "
    lattice.size = [2, 2, 2, 48]
    gauge.start = 'hot'
    quark.c = { kappa = 0.11, csw = 1.5 }
    source.o = {}
    mesons = [{ quarks = ['c', 'c'], source = 'o', channels = ['pion', 'rho_z'] }]
    baryons = [{ quarks = ['c', 'c', 'c'], source = 'o' }]
";

fn free(settings: &[&str]) -> Value {
    Scratch::new().measure(ONE_RANK, FREE, settings, "cold")
}

fn rough(grid: [usize; 4], settings: &[&str]) -> Value {
    Scratch::new().measure(grid, ROUGH, settings, "hot")
}

/// The relative error of the free pion on its worst slice.
fn free_error(result: &Value, kappa: f64) -> f64 {
    let pion = correlator(result, "pion", &json!([0, 0, 0])).into_iter().enumerate();
    let errors = pion.map(|(t, c)| (c / analytic_at_rest(kappa, [2, 2, 4, 64], t) - 1.0).norm());
    errors.max_by(f64::total_cmp).unwrap()
}

#[test]
fn the_free_pion_is_right_on_every_slice_without_a_word() {
    // The lighter ones lie on either side of where corrections begin.
    for kappa in [0.08, 0.11, 0.116, 0.12] {
        let scratch = Scratch::new();
        let run = scratch.run(1, FREE, &[&format!("quark.c.kappa={kappa}")]);
        run.ends_with(0).require(!run.stderr.contains("WARN"), "it warns without cause");
        let result = scratch.result("cold");
        let error = free_error(&result, kappa);
        assert!(error <= 1e-6, "{error:e} at {kappa}");
        let solve = &result["solves"][0];
        assert!(real(&solve["residual"]) <= 1e-10 && solve["unresolved_slices"].is_null());
    }
}

#[test]
fn every_method_source_and_boundary_gives_the_tail_of_a_tight_solve() {
    for settings in [
        &["quark.c.solver.precision=half"][..],
        &["quark.c.solver.method=cg", "source.o.type=wall"],
        &["quark.c.solver={method='multigrid',multigrid.vectors=4}", "source.o.type=z2"],
        &["source.o.smear={width=1,steps=3}", "quark.c.boundary=[1,1,1,0]"],
        &["lattice.time_boundary=open", "source.o.position=[0,1,0,9]"],
    ] {
        let found = rough(ONE_RANK, settings);
        let tight = ["quark.c.solver.method=bicgstab", "quark.c.solver.time_slice_tolerance=1e-11"];
        let expected = rough(ONE_RANK, &[settings, &tight].concat());
        let pion = correlator(&expected, "pion", &json!([0, 0, 0]));
        for section in ["mesons", "baryons"] {
            // A nucleon has a third quark, whose size is the root of the pion's.
            let power = if section == "mesons" { 1.0 } else { 1.5 };
            for (found, expected) in list(&found[section]).iter().zip(list(&expected[section])) {
                for (t, (a, b)) in values(found).into_iter().zip(values(expected)).enumerate() {
                    let is_close = (a - b).norm() <= 1e-6 * pion[t].re.abs().powf(power);
                    assert!(is_close, "{settings:?}: {a:e} for {b:e} at t = {t} of {section}");
                }
            }
        }
    }
}

#[test]
fn a_loose_tolerance_costs_less_and_leaves_every_slice_its_share_of_digits() {
    let mut most = iterations(&free(&[]));
    for (tolerance, accuracy) in [(1e-7, 1e-5), (1e-4, 1e-2)] {
        let result = free(&[&format!("quark.c.solver.tolerance={tolerance:e}")]);
        let error = free_error(&result, 0.08);
        assert!(error <= accuracy && iterations(&result) <= most, "{error:e} at {tolerance:e}");
        most = iterations(&result);
    }
}

#[test]
fn a_tail_that_is_resolved_anyway_takes_no_iteration_more() {
    // The pion falls by 10⁻⁵, as a light one does on a lattice of production size.
    let light = "quark.c.kappa=0.12";
    for tolerance in ["quark.c.solver.tolerance=1e-10", "quark.c.solver.tolerance=1e-7"] {
        let default = free(&[light, tolerance]);
        let uncorrected = free(&[light, tolerance, "quark.c.solver.time_slice_tolerance=0.9"]);
        assert_eq!(iterations(&default), iterations(&uncorrected));
        assert_same(&default["mesons"], &uncorrected["mesons"], tolerance);
    }
}

#[test]
fn no_rank_grid_and_no_company_of_columns_changes_a_bit_of_the_tail() {
    let whole = rough(ONE_RANK, &[]);
    let split = rough([1, 1, 1, 3], &["quark.c.solver.columns=5", "run.threads=2"]);
    assert_same(&split["mesons"], &whole["mesons"], "the mesons");
    assert_eq!(iterations(&split), iterations(&whole));
}

#[test]
fn corrections_take_no_memory_beyond_what_check_predicts() {
    let limit = "run.gpu_memory=1GiB";
    let predicted =
        real(&preview(&Scratch::new(), FREE, &[limit], "1")["memory"][backend()]["gpu_bytes"]);
    let peak = |kappa| real(&free(&[limit, kappa])["run"]["peak_gpu_bytes"]);
    let [heavy, light] = ["quark.c.kappa=0.08", "quark.c.kappa=0.12"].map(peak);
    assert!(
        heavy <= 1.02 * light && (0.85..1.15).contains(&(predicted / heavy)),
        "{heavy}, {light}"
    );
}

#[test]
fn a_tail_that_runs_out_of_iterations_fails_and_the_advice_mends_it() {
    let scratch = Scratch::new();
    let run = scratch.run(1, FREE, &["quark.c.solver.max_iterations=20"]);
    run.ends_with(1).says("have not reached").says("raise max_iterations");
    scratch.measure(ONE_RANK, FREE, &["quark.c.solver.max_iterations=200"], "cold");
}

#[test]
fn slices_beyond_double_precision_are_named() {
    let settings = ["lattice.size=[2,2,2,192]", "quark.c.kappa=0.01"];
    let scratch = Scratch::new();
    scratch.run(1, FREE, &settings).ends_with(0).says_once("too small for double precision");
    let result = scratch.result("cold");
    let named = list(&result["solves"][0]["unresolved_slices"]);
    assert!(named.contains(&json!(96)));
    for (t, c) in correlator(&result, "pion", &json!([0, 0, 0])).into_iter().enumerate() {
        let error = (c.re / analytic_at_rest(0.01, [2, 2, 2, 192], t) - 1.0).abs();
        assert!(error <= 1e-6 || named.contains(&json!(t)), "{error:e} at t = {t}");
    }
}
