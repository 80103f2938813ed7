//! What must hold on every configuration, however rough.

use num_complex::Complex64;
use serde_json::{Value, json};

use super::row;
use crate::harness::{ONE_RANK, Scratch, assert_same, iterations, list, real, reals, values};

/// Rough links, and two quarks with all that changes the hopping term.
const ROUGH: &str = "
    lattice.size = [4, 2, 6, 8]
    gauge.start = 'hot'
    source.s = { position = [1, 0, 4, 2], smear = { width = 1, steps = 3, momentum = [0.3, 0, -0.4] } }
    sink.k.smear = { width = 0.8, steps = 2, momentum = [0.3, 0.1, 0], links = { type = 'ape', alpha = 0.4, spatial = true } }
    [quark.l]
    kappa = 0.13
    csw = 1.2
    twist = [0.3, 0, -0.7, 0.2]
    boundary = [1, -1, 1, -1]
    anisotropy = { xi0 = 1.5, nu = 1.1 }
    links = { type = 'stout', rho = 0.1 }
    solver.tolerance = 1e-13
    [quark.h]
    kappa = 0.1
    solver.tolerance = 1e-13
";

const CURRENTS: &str = "
    [[three_point]]
    quarks = ['l', 'h']
    channels = ['pion', 'gx/gtg5']
    source = 's'
    sink = 'k'
    separations = [3]
    momentum = [1, 0, -1]
    operators = ['conserved', 'gzg5', 'gx D_t', 'gt W_z-2']
    transfers = [[0, 0, 0], [1, 1, -2]]
    [[three_point]]
    quarks = ['l', 'h', 'l']
    channels = 'nucleon_up'
    source = 's'
    sink = 'k'
    separations = [3]
    momentum = [1, 0, -1]
    operators = ['conserved', 'gzg5', 'gx D_t', 'gt W_z-2']
    transfers = [[0, 0, 0], [1, 1, -2]]
    [[mesons]]
    quarks = ['l', 'h']
    channels = ['pion', 'gx/gtg5']
    source = 's'
    sink = 'k'
    momenta = [1, 0, -1]
    [[baryons]]
    quarks = ['l', 'h', 'l']
    channels = 'nucleon_up'
    source = 's'
    sink = 'k'
    momenta = [1, 0, -1]
";

fn largest(numbers: &[Complex64]) -> f64 {
    numbers.iter().map(|z| z.norm()).fold(0.0, f64::max)
}

#[track_caller]
fn assert_close(a: &[Complex64], b: &[Complex64], tolerance: f64) {
    let misses = Vec::from_iter(a.iter().zip(b).map(|(a, b)| a - b));
    assert!(a.len() == b.len() && largest(&misses) < tolerance * largest(b), "{a:?} is not {b:?}");
}

/// The current's divergence vanishes away from the source and the sink, and its charge jumps there by the
/// number of quarks.
fn check_ward_identities(result: &Value) {
    let rows = &result["three_point"];
    let hadrons = json!([list(&result["mesons"]), list(&result["baryons"])].concat());
    let charges = list(rows).iter().filter(|row| row["operator"] == "conserved_t");
    assert_eq!(charges.clone().count(), 12);
    for charge in charges {
        let j_t = values(charge);
        let separation = real(&charge["separation"]) as usize;
        let two_point = values(row(&hadrons, &json!({"channel": charge["channel"]})))[separation];
        assert_close(
            &[Complex64::new(real(&charge["two_point"][0]), real(&charge["two_point"][1]))],
            &[two_point],
            1e-11,
        );
        if charge["transfer"] == json!([0, 0, 0]) {
            let quarks = [("u", 2.0), ("antiquark", -1.0)]
                .into_iter()
                .find(|(name, _)| charge["insertion"] == *name);
            let jump = two_point * quarks.map_or(1.0, |(_, count)| count);
            let expected =
                Vec::from_iter((0..8).map(|tau| j_t[7] + jump * f64::from(tau < separation)));
            assert_close(&j_t, &expected, 1e-9);
            continue;
        }
        let mut divergence = Vec::from_iter((0..8).map(|tau| j_t[tau] - j_t[(tau + 7) % 8]));
        for (axis, (q, extent)) in
            ["x", "y", "z"].into_iter().zip([(1.0, 4.0), (1.0, 2.0), (-2.0, 6.0)])
        {
            let mut labels = json!({"operator": format!("conserved_{axis}")});
            ["channel", "insertion", "transfer"]
                .into_iter()
                .for_each(|key| labels[key] = charge[key].clone());
            let difference = 1.0 - Complex64::cis(std::f64::consts::TAU * q / extent);
            divergence
                .iter_mut()
                .zip(values(row(rows, &labels)))
                .for_each(|(sum, j)| *sum += difference * j);
        }
        let away =
            Vec::from_iter((1..8).filter(|&tau| tau != separation).map(|tau| divergence[tau]));
        assert!(largest(&away) < 1e-9 * largest(&j_t), "{divergence:?}");
    }
}

#[test]
fn ward_identities_hold_with_twists_smeared_links_and_across_the_boundary() {
    let settings = ["source.s.position=[1,0,4,6]"];
    check_ward_identities(&Scratch::new().measure(
        [2, 1, 1, 1],
        &[ROUGH, CURRENTS].concat(),
        &settings,
        "hot",
    ));
}

#[test]
fn ward_identities_hold_between_open_boundaries() {
    let settings = ["lattice.time_boundary=open", "quark.l.cf=0.9"];
    check_ward_identities(&Scratch::new().measure(
        [1, 1, 1, 2],
        &[ROUGH, CURRENTS].concat(),
        &settings,
        "hot",
    ));
}

#[test]
fn ward_identities_hold_for_twisted_masses_and_an_exponentiated_clover_term() {
    let settings = [
        "quark.l.action=twisted_mass",
        "quark.l.mu=0.2",
        "quark.l.clover=exponential",
        "quark.h={action='twisted_mass',kappa=0.1,mu=-0.4,solver.tolerance=1e-13}",
    ];
    let deck = [ROUGH, CURRENTS].concat();
    check_ward_identities(&Scratch::new().measure([1, 1, 3, 1], &deck, &settings, "hot"));
}

/// Fixing a gauge is a rotation that is far from 1 everywhere.
#[test]
fn structure_is_gauge_invariant() {
    let more = "
        [[eigenvalues]]
        quark = 'l'
        count = 3
        [distillation]
        vectors = 3
        quarks = ['l', 'h']
        momenta = [1, 0, 1]
        links = { type = 'stout', rho = 0.1, spatial = true }
    ";
    let deck = [ROUGH, CURRENTS, more].concat();
    let plain = Scratch::new().measure(ONE_RANK, &deck, &[], "hot");
    let fixed = Scratch::new().measure(
        ONE_RANK,
        &deck,
        &["gauge_fixing={gauge='landau',tolerance=1e-3}"],
        "hot",
    );
    assert!(real(&fixed["gauge_fixing"]["functional"]) > 0.3);
    for pointer in ["/three_point", "/distillation/mesons"] {
        let [a, b] = [&plain, &fixed].map(|result| list(result.pointer(pointer).unwrap()));
        a.iter().zip(b).for_each(|(a, b)| assert_close(&values(a), &values(b), 1e-8));
    }
    let [a, b] = [&plain, &fixed].map(|result| reals(&result["eigenvalues"][0]["values"]));
    assert!(a.len() == 3 && a.iter().zip(b).all(|(a, b)| (a - b).abs() < 1e-12));
}

#[test]
fn distillation_with_all_vectors_is_the_sum_over_point_sources() {
    let deck = "
        lattice.size = [4, 2, 2, 4]
        gauge.start = 'hot'
        quark.l = { kappa = 0.12, csw = 1, twist = [0.2, 0, 0, 0], solver.tolerance = 1e-13 }
        quark.h = { kappa = 0.1, solver.tolerance = 1e-13 }
        source.all = { position = ['random', 'random', 'random', 3], count = 16 }
        mesons = [{ quarks = ['l', 'h'], source = 'all', channels = ['pion', 'gx/gygt'], momenta = [[0, 0, 0], [1, 1, 0]] }]
        distillation = { vectors = 48, quarks = ['l', 'h'], times = 3, channels = ['pion', 'gx/gygt'], momenta = [[0, 0, 0], [1, 1, 0]] }
    ";
    let result = Scratch::new().measure([2, 1, 1, 1], deck, &[], "hot");
    assert_eq!(list(&result["distillation"]["mesons"]).len(), 4);
    for distilled in list(&result["distillation"]["mesons"]) {
        let is_like = |point: &&Value| {
            ["channel", "momentum"].iter().all(|&key| point[key] == distilled[key])
        };
        let points = Vec::from_iter(list(&result["mesons"]).iter().filter(is_like).map(values));
        let sum = Vec::from_iter((0..4).map(|t| points.iter().map(|point| point[t]).sum()));
        assert_close(&values(distilled), &sum, 1e-11);
    }
    // The trace of the Laplacian is that of its diagonal.
    for slice in list(&result["distillation"]["eigenvalues"]) {
        assert!((reals(slice).iter().sum::<f64>() - 6.0 * 48.0).abs() < 1e-10);
    }
}

#[test]
fn noisy_loops_scatter_about_the_exact_ones_as_their_errors_say() {
    let deck = "
        lattice = { size = [2, 2, 2, 6], time_boundary = 'open' }
        gauge.start = 'hot'
        quark.l = { kappa = 0.15, csw = 1, twist = [0.3, 0, 0, 0] }
        [[loops]]
        quark = 'l'
        noise = 1
        dilution = ['time', 'colour', 'spin']
        spacing = [2, 2, 2, 1]
        operators = ['local', 'conserved_t', 'gx D_t']
        transfers = [1, 0, 0]
        [[loops]]
        quark = 'l'
        noise = 50
        dilution = 'colour'
        spacing = [1, 1, 1, 2]
        operators = ['local', 'conserved_t', 'gx D_t']
        transfers = [1, 0, 0]
    ";
    let result = Scratch::new().measure(ONE_RANK, deck, &[], "hot");
    let (exact, noisy) = list(&result["loops"]).split_at(18);
    let mut pulls = Vec::new();
    for (exact, noisy) in exact.iter().zip(noisy) {
        for part in ["re", "im"] {
            let [exact, noisy, errors] =
                [&exact[part], &noisy[part], &noisy[format!("{part}_error")]].map(reals);
            assert_eq!([exact[0], exact[5], noisy[0], noisy[5]], [0.0; 4]);
            pulls.extend((1..4).map(|t| (noisy[t] - exact[t]) / errors[t]));
        }
    }
    // The mean square of 108 pulls is 1 within 0.15.
    let square = pulls.iter().map(|pull| pull * pull).sum::<f64>() / pulls.len() as f64;
    assert!((0.6..1.5).contains(&square), "{square}");

    let narrow = Scratch::new().measure([1, 1, 1, 3], deck, &["quark.l.solver.columns=5"], "hot");
    assert_same(&narrow["loops"], &result["loops"], "loops on three ranks and five columns");
}

#[test]
fn free_eigenvalues_are_those_of_plane_waves() {
    let deck = "lattice.size = [4, 4, 4, 6]\ngauge.start = 'cold'\nquark.l.mass = 0.1\neigenvalues = [{ quark = 'l', count = 30, sign = true }]";
    let found = &Scratch::new().measure(ONE_RANK, deck, &[], "cold")["eigenvalues"][0];
    let modulus =
        |p_x: f64, p_t: f64| (2.1 - p_x.cos() - p_t.cos()).hypot(p_x.sin()).hypot(p_t.sin());
    let values = reals(&found["values"]);
    let lowest = std::f64::consts::PI / 6.0;
    // Each of the two lowest momenta has six modes of either sign.
    assert!(values[..24].iter().all(|value| (value.abs() - modulus(0.0, lowest)).abs() < 1e-12));
    assert!(values[..24].iter().sum::<f64>().abs() < 1e-11);
    assert!(
        values[24..].iter().all(|value| (value.abs() - modulus(0.0, 3.0 * lowest)).abs() < 1e-12),
        "{values:?}"
    );
    assert_eq!(found["sign"], 1);
}

#[test]
fn deflated_cg_gives_the_same_hadrons_in_fewer_iterations() {
    let deck = "
        lattice.size = [4, 4, 4, 4]
        gauge.start = 'hot'
        quark.l = { kappa = 0.22, solver.method = 'cg' }
        source.s = {}
        mesons = [{ quarks = ['l', 'l'], source = 's' }]
    ";
    let plain = Scratch::new().measure(ONE_RANK, deck, &[], "hot");
    let [deflated, split] = [ONE_RANK, [1, 2, 1, 1]]
        .map(|grid| Scratch::new().measure(grid, deck, &["quark.l.solver.deflation=40"], "hot"));
    assert_close(&values(&deflated["mesons"][0]), &values(&plain["mesons"][0]), 1e-8);
    assert_same(&split["mesons"], &deflated["mesons"], "the pion on two ranks");
    let [few, many] = [&deflated, &plain].map(iterations);
    assert!(
        few < 0.7 * many && real(&deflated["solves"][0]["residual"]) <= 1e-10,
        "{few} against {many}"
    );
}
