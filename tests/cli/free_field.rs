//! Free quarks, whose propagator is a sum over momenta. These tests need no data.

use std::f64::consts::PI;

use num_complex::Complex64;
use serde_json::{Value, json};

use crate::harness::{FREE, ONE_RANK, Scratch, correlator, list, real, reals, values};

/// The error allowed per unit of the pion at rest on the same slice. The deck solves to 1e-12,
/// and the middle slice's propagator is some hundred times smaller than the source.
const TOLERANCE: f64 = 1e-9;

/// The pion correlator of free Wilson quarks, antiperiodic in time.
///
/// With q the twisted momentum, D = M + iΣ γ_μ sin q_μ and M = 1/2κ − Σ cos q_μ. So the
/// propagator is S(x) = b(x) − iΣ γ_μ a_μ(x), and tr SS† = 12 (|b|² + Σ|a_μ|²).
fn analytic_pion(size: [usize; 4], kappa: f64, twist: &[f64], momentum: &[f64]) -> Vec<Complex64> {
    let volume: usize = size.iter().product();
    let point = |mut index: usize| {
        size.map(|extent| {
            let x = index % extent;
            index /= extent;
            x as f64
        })
    };
    let phase = |n: &[f64], x: [f64; 4]| {
        Complex64::cis((0..n.len()).map(|mu| 2.0 * PI * n[mu] * x[mu] / size[mu] as f64).sum())
    };
    let mut pion = vec![Complex64::ZERO; size[3]];
    for x in (0..volume).map(point) {
        let mut amplitudes = [Complex64::ZERO; 5];
        for mut n in (0..volume).map(point) {
            n[3] += 0.5;
            let q = [0, 1, 2, 3].map(|mu| PI * (2.0 * n[mu] + twist[mu]) / size[mu] as f64);
            let mass = 0.5 / kappa - q.iter().map(|q| q.cos()).sum::<f64>();
            let terms = [mass, q[0].sin(), q[1].sin(), q[2].sin(), q[3].sin()];
            let weight = phase(&n, x) / (terms.iter().map(|t| t * t).sum::<f64>() * volume as f64);
            amplitudes.iter_mut().zip(terms).for_each(|(sum, term)| *sum += weight * term);
        }
        let trace = 12.0 * amplitudes.iter().map(Complex64::norm_sqr).sum::<f64>();
        pion[x[3] as usize] += phase(momentum, x).conj() * trace;
    }
    pion
}

#[track_caller]
fn assert_close(got: &[Complex64], expected: &[Complex64], scale: &[Complex64], what: &str) {
    assert_eq!(got.len(), expected.len());
    for t in 0..got.len() {
        let (got, expected) = (got[t], expected[t]);
        let close = (got - expected).norm() <= TOLERANCE * scale[t].re;
        assert!(close, "{what} at t = {t} is {got}, not {expected}");
    }
}

#[test]
fn the_pion_is_the_analytic_sum_over_momenta() {
    let deck: Value = toml::from_str(FREE).unwrap();
    let size = serde_json::from_value(deck["lattice"]["size"].clone()).unwrap();
    let quark = &deck["quark"]["light"];
    let pion = |p: &[f64]| analytic_pion(size, real(&quark["kappa"]), &reals(&quark["twist"]), p);
    let at_rest = pion(&[0.0; 3]);
    assert!(pion(&[1.0, 0.0, 0.0])[2].im.abs() > 1e-4 * at_rest[2].re, "p and −p look alike");

    // On unit links the clover term vanishes.
    for setting in ["quark.light.solver.method=bicgstab", "quark.light.solver.method=cg"] {
        for csw in ["quark.light.csw=0", "quark.light.csw=1.5"] {
            let result = Scratch::new().measure(ONE_RANK, FREE, &[setting, csw], "cold");
            assert_eq!(real(&result["configuration"]["plaquette"]), 1.0);
            for p in list(&deck["mesons"][0]["momenta"]) {
                let what = format!("the pion at {p} with {setting} and {csw}");
                assert_close(&correlator(&result, "pion", p), &pion(&reals(p)), &at_rest, &what);
            }
        }
    }
}

#[test]
fn correlators_do_not_depend_on_where_the_source_is() {
    let origin = Scratch::new().measure(ONE_RANK, FREE, &[], "cold");
    let at_rest = correlator(&origin, "pion", &json!([0, 0, 0]));
    assert_eq!(list(&origin["mesons"]).len(), 6 * 3);
    // An odd site beside the time boundary, and an even one that rank 0 does not hold.
    for (position, grid) in [([3, 2, 1, 7], ONE_RANK), ([1, 5, 0, 2], [1, 3, 1, 1])] {
        let setting = format!("source.point.position={position:?}");
        let moved = Scratch::new().measure(grid, FREE, &[&setting], "cold");
        assert_eq!(moved["mesons"][0]["position"], json!(position));
        for meson in list(&origin["mesons"]) {
            let channel = meson["channel"].as_str().unwrap();
            let p = &meson["momentum"];
            let [got, expected] = [&moved, &origin].map(|result| correlator(result, channel, p));
            assert_close(&got, &expected, &at_rest, &format!("{channel} at {p} from {position:?}"));
        }
    }
}

/// tr S S† of one spatial momentum q on slice t, accurate however small it is.
///
/// With M = 1/2κ − Σ cos q_k and 2M cosh E = 1 + M² + Σ sin² q_k, the inverse of D†D is
/// exp(−E|t|) / 2M sinh E, summed over the images of an antiperiodic time.
fn analytic_mode(kappa: f64, q: [f64; 3], slices: usize, t: usize) -> f64 {
    let mass = 0.5 / kappa - q.iter().map(|q| q.cos()).sum::<f64>();
    let sines: f64 = q.iter().map(|q| q.sin().powi(2)).sum();
    let energy = ((1.0 + mass * mass + sines) / (2.0 * mass)).acosh();
    let [before, here, after] = [-1.0, 0.0, 1.0].map(|step| {
        let image = |n: i32| {
            let distance = t as f64 + step + f64::from(n) * slices as f64;
            (-1f64).powi(n) * (-energy * distance.abs()).exp()
        };
        (-20..=20).map(image).sum::<f64>() / (2.0 * mass * energy.sinh())
    });
    let (scalar, temporal) = (mass * here - (after + before) / 2.0, (after - before) / 2.0);
    12.0 * (scalar * scalar + temporal * temporal + sines * here * here)
}

/// The pion at rest from a point source, as the mean of those modes.
pub fn analytic_at_rest(kappa: f64, [x, y, z, slices]: [usize; 4], t: usize) -> f64 {
    let angle = |(n, extent): (usize, usize)| 2.0 * PI * (n % extent) as f64 / extent as f64;
    let q = |n: usize| [(n, x), (n / x, y), (n / x / y, z)].map(angle);
    (0..x * y * z).map(|n| analytic_mode(kappa, q(n), slices, t)).sum::<f64>() / (x * y * z) as f64
}

const UNTWISTED: &str = "quark.light.twist=[0,0,0,0]";

/// Checks every slice of a heavy pion against the exact one, and returns the iterations.
fn heavy_pion(size: [usize; 4], grid: [usize; 4], kappa: f64, accuracy: f64, more: &[&str]) -> f64 {
    let settings = [
        &format!("lattice.size={size:?}"),
        &format!("quark.light.kappa={kappa}"),
        &format!("quark.light.solver.time_slice_tolerance={accuracy:e}"),
        "quark.light.solver.tolerance=1e-10",
        UNTWISTED,
    ];
    let result = Scratch::new().measure(grid, FREE, &[&settings, more].concat(), "cold");
    for (t, got) in correlator(&result, "pion", &json!([0, 0, 0])).into_iter().enumerate() {
        let exact = analytic_at_rest(kappa, size, t);
        // The pion is quadratic in the propagator.
        assert!((got - exact).norm() <= 2.0 * accuracy * exact, "{got} for {exact:e} at t = {t}");
    }
    let solve = &result["solves"][0];
    assert!(real(&solve["residual"]) <= 1e-10 && solve["unresolved_slices"].is_null());
    real(&solve["iterations"])
}

#[test]
fn time_slice_tolerance_keeps_a_heavy_tail_right() {
    // The pion falls by 10⁻⁵⁰. An iteration reaches four slices further, so 12 are the least.
    let iterations = heavy_pion([4, 4, 4, 96], ONE_RANK, 0.08, 1e-8, &[]);
    assert!(iterations <= 100.0, "{iterations} iterations");
    // By 10⁻¹³⁵, which no single-precision number holds.
    for setting in ["quark.light.solver.precision=half", "quark.light.solver.method=cg"] {
        heavy_pion(
            [2, 2, 2, 128],
            ONE_RANK,
            0.04,
            1e-11,
            &[setting, "source.point.position=[1,0,0,100]"],
        );
    }
}

#[test]
fn a_tail_out_of_reach_fails_the_run() {
    let heavy =
        ["lattice.size=[2,2,2,96]", "quark.light.kappa=0.08", "quark.light.solver.tolerance=1e-6"];
    for (accuracy, iterations) in [(1e-8, 20), (1e-18, 20_000)] {
        let accuracy = format!("quark.light.solver.time_slice_tolerance={accuracy:e}");
        let limit = format!("quark.light.solver.max_iterations={iterations}");
        let scratch = Scratch::new();
        let outcome = scratch.run(1, FREE, &[&heavy[..], &[&accuracy, &limit]].concat());
        outcome.ends_with(1).says_once("have not reached time_slice_tolerance");
        assert_eq!(outcome.stderr.contains("raise max_iterations"), iterations == 20);
        assert!(!scratch.result_path("cold").exists());
    }
}

#[test]
fn a_wall_source_excites_only_the_mode_at_rest() {
    let settings = [UNTWISTED, "source.point.type=wall", "source.point.position=[1,2,1,5]"];
    let result = Scratch::new().measure(ONE_RANK, FREE, &settings, "cold");
    let exact: Vec<_> =
        (0..8).map(|t| (48.0 * analytic_mode(0.115, [0.0; 3], 8, t)).into()).collect();
    assert_close(&correlator(&result, "pion", &json!([0, 0, 0])), &exact, &exact, "the pion");
    let moving = correlator(&result, "pion", &json!([1, 0, 0]));
    assert_close(&moving, &[Complex64::ZERO; 8], &exact, "the moving pion");
}

#[test]
fn open_boundaries_are_dirichlet_ones_of_a_lattice_two_slices_shorter() {
    let deck =
        format!("{FREE}[[baryons]]\nquarks = ['light', 'light', 'light']\nsource = 'point'\n");
    let run = |grid, settings: &[&str]| Scratch::new().measure(grid, &deck, settings, "cold");
    let open =
        run([1, 1, 1, 4], &["lattice.time_boundary=open", "source.point.position=[0,1,0,1]"]);
    // Each time link keeps its share of the twist.
    let twist = "quark.light.twist=[0.3,-0.5,0.2,0.3]";
    let shorter = ["lattice.size=[4,6,2,6]", "quark.light.boundary=[1,1,1,0]", twist];
    let dirichlet = run(ONE_RANK, &shorter);
    let at_rest = correlator(&dirichlet, "pion", &json!([0, 0, 0]));
    for section in ["mesons", "baryons"] {
        for (open, dirichlet) in list(&open[section]).iter().zip(list(&dirichlet[section])) {
            let got = values(open);
            assert_close(&got[..6], &values(dirichlet), &at_rest, &open["channel"].to_string());
            assert_eq!(got[6..], [Complex64::ZERO; 2]);
        }
    }
}

#[test]
fn unstable_smearing_earns_a_warning() {
    let smeared = |steps| {
        let smear = format!("source.point.smear={{width=2,steps={steps}}}");
        Scratch::new().run(1, FREE, &[&smear])
    };
    smeared(5).ends_with(0).says_once("amplify short waves");
    let sound = smeared(6);
    sound.ends_with(0).require(!sound.stderr.contains("WARN"), "it warns without cause");
}
