//! Free quarks, whose propagator is a sum over momenta. These tests need no data.

use std::f64::consts::PI;

use num_complex::Complex64;
use serde_json::{Value, json};

use crate::harness::{FREE, ONE_RANK, Scratch, correlator, list, real, reals};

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
            let (channel, p) = (meson["channel"].as_str().unwrap(), &meson["momentum"]);
            let [got, expected] = [&moved, &origin].map(|result| correlator(result, channel, p));
            assert_close(&got, &expected, &at_rest, &format!("{channel} at {p} from {position:?}"));
        }
    }
}

#[test]
fn an_unresolved_tail_and_unstable_smearing_earn_warnings() {
    let (tail, waves) = ("below what the solve resolves", "amplify short waves");
    let heavy = ["lattice.size=[2,2,2,96]", "quark.light.kappa=0.08"];
    Scratch::new().run(1, FREE, &heavy).ends_with(0).says_once(tail);
    let smeared = |steps| {
        let smear = format!("source.point.smear={{width=2,steps={steps}}}");
        Scratch::new().run(1, FREE, &[&smear])
    };
    smeared(5).ends_with(0).says_once(waves);
    let sound = smeared(6);
    sound.ends_with(0).require(!sound.stderr.contains("WARN"), "it warns without cause");
}
