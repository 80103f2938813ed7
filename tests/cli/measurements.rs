//! Measurements together and alone, moved and split. These tests need no data.

use std::fs;

use num_complex::Complex64;
use serde_json::{Value, json};

use crate::harness::{CHAIN, ONE_RANK, Scratch, assert_same, find, list, offset_of, values};

const SIZE: [usize; 4] = [4, 4, 4, 8];
const BYTES_PER_SITE: usize = 8 * 72;

/// Quarks, sources and sinks on the file `links`.
const DEFINITIONS: &str = "
    gauge.file = 'links'
    quark.light = { kappa = 0.12, csw = 1.2, twist = [0.3, 0, 0, 0] }
    quark.fat = { kappa = 0.1, links = { type = 'stout', rho = 0.1, steps = 2 } }
    quark.heavy = { kappa = 0.07, solver = { time_slice_tolerance = 1e-11 } }
    source.origin = { position = [0, 0, 0, 0] }
    source.noise = { type = 'z2', position = 'random' }
    source.blob = { position = 'random', smear = { width = 1, steps = 3, links = { type = 'stout', rho = 0.1, steps = 2 } } }
    sink.blob = { smear = { width = 1, steps = 2, links = { type = 'ape', alpha = 0.5, spatial = true } } }
";

/// Each task, and the section of the result that it fills.
const TASKS: [(&str, &str); 6] = [
    (
        "wilson_loops",
        "[wilson_loops]\nmax = [2, 3]\nlinks = { type = 'stout', rho = 0.1, steps = 2 }\n",
    ),
    ("flow", "[flow]\nstep = 0.02\ntime = 0.06\nevery = 2\n"),
    (
        "mesons",
        "[[mesons]]\nquarks = ['light', 'fat']\nsource = 'blob'\nsink = 'blob'\nchannels = ['all']\n",
    ),
    (
        "mesons",
        "[[mesons]]\nquarks = ['heavy', 'heavy']\nsource = 'noise'\nmomenta = [[1, -1, 0]]\n",
    ),
    ("mesons", "[[mesons]]\nquarks = ['fat', 'light']\nsource = 'blob'\n"),
    (
        "baryons",
        "[[baryons]]\nquarks = ['light', 'light', 'fat']\nsource = 'blob'\n\
         channels = ['delta', 'nucleon_up']\nmomenta = [[0, 1, 1]]\n",
    ),
];

/// An ILDG file of rough links, made and written on this rank grid.
fn generate(grid: [usize; 4]) -> Vec<u8> {
    let scratch = Scratch::new();
    scratch.measure(grid, CHAIN, &[&format!("lattice.size={SIZE:?}")], "cfg.1");
    scratch.saved_configuration()
}

fn measure(links: &[u8], grid: [usize; 4], tasks: &str, settings: &[&str]) -> Value {
    let scratch = Scratch::new();
    fs::write(scratch.path("links"), links).unwrap();
    scratch.measure(grid, &[DEFINITIONS, tasks].concat(), settings, "links")
}

/// The same file with its links moved by `shift`, and without its checksum.
fn translated(file: &[u8], shift: [usize; 4]) -> Vec<u8> {
    // A record's data follows the 128 bytes of its name.
    let start = offset_of(file, "ildg-binary-data") + 128;
    let mut moved = file.to_vec();
    for site in 0..SIZE.iter().product() {
        let mut target = 0;
        let mut stride = 1;
        for (extent, shift) in SIZE.into_iter().zip(shift) {
            target += (site / stride + shift) % extent * stride;
            stride *= extent;
        }
        moved[start + target * BYTES_PER_SITE..][..BYTES_PER_SITE]
            .copy_from_slice(&file[start + site * BYTES_PER_SITE..][..BYTES_PER_SITE]);
    }
    moved[offset_of(file, "scidac-checksum")] = b'x';
    moved
}

#[test]
fn tasks_give_the_same_bits_together_alone_and_on_other_ranks() {
    let links = generate([2, 2, 1, 1]);
    let all = TASKS.map(|(_, task)| task).concat();
    let together = measure(&links, ONE_RANK, &all, &[]);
    let solves = list(&together["solves"]).iter().map(|s| json!([s["quark"], s["source"]]));
    let once = json!([["light", "blob"], ["fat", "blob"], ["heavy", "noise"]]);
    assert_eq!(Value::from_iter(solves), once);
    assert_eq!(together["flow"]["t"], json!([0.0, 0.04, 0.06]));
    assert_eq!(
        ["wilson_loops", "mesons", "baryons"].map(|key| list(&together[key]).len()),
        [6, 258, 2]
    );

    let mut mesons = Vec::new();
    for (section, task) in TASKS {
        let alone = measure(&links, ONE_RANK, task, &[]);
        // No quark's phase and no smearing reaches the links themselves.
        assert_same(&alone["configuration"], &together["configuration"], "the configuration");
        if section == "mesons" {
            mesons.extend_from_slice(list(&alone[section]));
        } else {
            assert_same(&alone[section], &together[section], section);
        }
    }
    assert_same(&mesons.into(), &together["mesons"], "the mesons");

    for (grid, setting) in
        [([1, 1, 2, 2], "run.threads=1"), ([1, 1, 1, 4], "quark.heavy.solver.columns=5")]
    {
        let split = measure(&links, grid, &all, &[setting]);
        for section in ["configuration", "flow", "wilson_loops", "mesons", "baryons"] {
            assert_same(&split[section], &together[section], &format!("{section} on {grid:?}"));
        }
    }
}

#[test]
fn correlators_move_with_the_links_and_the_source() {
    let entry = "source = 'origin'\nmomenta = [[0, 0, 0], [1, 0, 0], [-1, 2, 1]]";
    let tasks = format!(
        "[[mesons]]\nquarks = ['light', 'fat']\nchannels = ['all']\n{entry}
         [[baryons]]\nquarks = ['light', 'light', 'fat']\nchannels = ['nucleon', 'nucleon_up', 'delta']\n{entry}
         [[baryons]]\nquarks = ['fat', 'fat', 'fat']\nsink = 'blob'\n{entry}"
    );
    let accurate = ["quark.light.solver.tolerance=1e-13", "quark.fat.solver.tolerance=1e-13"];
    let links = generate(ONE_RANK);
    let shift = [1, 0, 3, 7];
    let origin = measure(&links, ONE_RANK, &tasks, &accurate);
    let position = format!("source.origin.position={shift:?}");
    let moved = measure(
        &translated(&links, shift),
        ONE_RANK,
        &tasks,
        &[&accurate[..], &[&position]].concat(),
    );

    let pion = find(&origin, &[("channel", &json!("g5/g5")), ("momentum", &json!([0, 0, 0]))]);
    for (section, power) in [("mesons", 1.0), ("baryons", 1.5)] {
        assert_eq!(list(&moved[section]).len(), list(&origin[section]).len());
        for (moved, origin) in list(&moved[section]).iter().zip(list(&origin[section])) {
            // The middle slice's propagator is a thousand times smaller than the source.
            let close = |t: usize, got: Complex64, expected: Complex64| {
                (got - expected).norm() <= 1e-9 * pion[t].norm().powf(power)
            };
            let mut pairs = values(moved).into_iter().zip(values(origin)).enumerate();
            assert!(
                pairs.all(|(t, (got, expected))| close(t, got, expected)),
                "{moved} for {origin}"
            );
        }
    }
    let at_rest = list(&origin["baryons"]).iter().filter(|b| b["momentum"] == json!([0, 0, 0]));
    assert!(at_rest.map(values).all(|c| c[1].re > 1e-3 * pion[1].norm().powf(1.5)));
}

#[test]
fn a_random_position_follows_the_seed_and_the_names_and_avoids_open_boundaries() {
    let mut deck = "lattice = { size = [2, 4, 2, 4], time_boundary = 'open' }
                    gauge.start = 'hot'\nquark.q.kappa = 0.1\n"
        .to_owned();
    for n in 0..8 {
        deck += &format!("[source.s{n}]\nposition = 'random'\n");
        deck += &format!("[[mesons]]\nquarks = ['q', 'q']\nsource = 's{n}'\n");
    }
    let run = |setting: &str, name| Scratch::new().measure(ONE_RANK, &deck, &[setting], name);
    let positions = |result: &Value| -> Vec<Value> {
        list(&result["mesons"]).iter().map(|meson| meson["position"].clone()).collect()
    };
    let first = run("run.seed=1", "hot");
    let drawn = positions(&first);
    assert!(drawn.iter().any(|site| site[3] == 1) && drawn.iter().any(|site| site[3] == 2));
    assert!(drawn.iter().all(|site| site[3] == 1 || site[3] == 2));
    assert_ne!(positions(&run("run.seed=2", "hot")), drawn);
    assert_ne!(positions(&run("gauge.start=cold", "cold")), drawn);
    let fixed = run(&format!("source.s3.position={}", drawn[3]), "hot");
    assert_same(&fixed["mesons"], &first["mesons"], "the mesons");
}
