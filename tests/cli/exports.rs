//! The HDF5 and `.ms.dat` files, as pyerrors reads them and as openQCD writes them.

use std::fs;

use serde_json::{Value, json};

use crate::folder::assert_same_output;
use crate::harness::{Scratch, correlator, real, reals, reference_data};
use crate::pyerrors::pyerrors;

/// The coupling is so strong that t²E passes 0.3 even on this lattice.
const DECK: &str = r#"
run.formats = ["hdf5", "openqcd"]
lattice.size = [4, 4, 4, 6]
gauge.start = "hot"
generate = { beta = 3.0, thermalize = 2, separation = 1, configurations = 6, save = "none" }
quark.light.kappa = 0.1
source.origin.position = [1, 0, 2, 3]
flow = { step = 0.05, time = 0.8, every = 2 }

[[mesons]]
quarks = ["light", "light"]
source = "origin"
channels = ["a4p", "pion", "all"]
momenta = [[0, 0, 0], [1, 0, -1]]
"#;

/// Our names of the matrices, and Grid's.
const NAMES: [[&str; 2]; 16] = [
    ["1", "Identity"],
    ["g5", "Gamma5"],
    ["gx", "GammaX"],
    ["gy", "GammaY"],
    ["gz", "GammaZ"],
    ["gt", "GammaT"],
    ["gxg5", "GammaXGamma5"],
    ["gyg5", "GammaYGamma5"],
    ["gzg5", "GammaZGamma5"],
    ["gtg5", "GammaTGamma5"],
    ["gxgy", "SigmaXY"],
    ["gxgz", "SigmaXZ"],
    ["gygz", "SigmaYZ"],
    ["gxgt", "SigmaXT"],
    ["gygt", "SigmaYT"],
    ["gzgt", "SigmaZT"],
];

/// pyerrors keeps a mean and the deviations from it, so the samples come back rounded.
#[track_caller]
fn assert_samples(found: &Value, expected: impl Iterator<Item = f64>) {
    let (found, expected): (_, Vec<_>) = (reals(found), expected.collect());
    let size = expected.iter().fold(0.0, |size: f64, x| size.max(x.abs()));
    assert_eq!(found.len(), expected.len());
    let close = found.iter().zip(&expected).all(|(a, b)| (a - b).abs() <= 1e-14 * size);
    assert!(close, "{found:?} is not {expected:?}");
}

#[test]
fn pyerrors_reads_both_exports() {
    let scratch = Scratch::new();
    // The exports of a chain that was continued are whole.
    scratch.run(1, DECK, &["generate.configurations=4"]).ends_with(0);
    scratch.run(1, DECK, &[]).ends_with(0);
    let results: Vec<_> = (1..=6).map(|n| scratch.result(&format!("cfg.{n}"))).collect();

    // Every matrix comes once at the sink and once at the source.
    let pair = |i: usize| [0, 1].map(|k| format!("{}/{}", NAMES[i][k], NAMES[(i + 8) % 16][k]));
    let pairs: Vec<_> = (0..16).map(pair).collect();
    let mut arguments = vec!["exports", "light-light_origin_point_p1_0_-1", "4", "0.8"];
    arguments.extend(pairs.iter().map(|[_, theirs]| theirs.as_str()));
    let Some(found) = pyerrors("pyerrors_reads_both_exports", &scratch, &arguments) else {
        return;
    };

    assert_eq!(found["numbers"], json!([1, 2, 3, 4, 5, 6]));
    for t in 0..6 {
        let ours = |channel: &str| -> Vec<_> {
            results.iter().map(|r| correlator(r, channel, &json!([1, 0, -1]))[t]).collect()
        };
        assert_samples(&found["first"][t], ours("pion").iter().map(|c| c.re));
        for [channel, theirs] in &pairs {
            assert_samples(&found["mesons"][theirs][0][t], ours(channel).iter().map(|c| c.re));
            assert_samples(&found["mesons"][theirs][1][t], ours(channel).iter().map(|c| c.im));
        }
    }
    let charges = results.iter().map(|result| -real(&result["flow"]["q"][8]));
    assert!(reals(&found["charge"]).iter().zip(charges).all(|(a, b)| (a - b).abs() < 1e-12));
    // With one point on each side, pyerrors interpolates linearly.
    for (key, energy) in [("t0", "e_clover"), ("t0_plaquette", "e_plaquette")] {
        let times = reals(&results[0]["flow"]["t"]);
        let mean =
            |k: usize| results.iter().map(|r| real(&r["flow"][energy][k])).sum::<f64>() / 6.0;
        let miss = |k: usize| times[k] * times[k] * mean(k) - 0.3;
        let k = (0..times.len()).find(|&k| miss(k) > 0.0).unwrap();
        let t0 = times[k] - 0.1 * miss(k) / (miss(k) - miss(k - 1));
        assert!((real(&found[key]["value"]) - t0).abs() < 1e-6, "{key}: {t0}, {}", found[key]);
    }
}

#[test]
#[ignore = "needs the reference data"]
fn data_the_flow_file_is_the_one_that_openqcd_wrote() {
    let (data, _) = reference_data();
    for (stem, boundary) in [("oqcd_pbc_r1", "periodic"), ("oqcd_obc_r1", "open")] {
        let theirs = fs::read(data.join(format!("{stem}.ms.dat"))).unwrap();
        let int =
            |bytes: &[u8], at: usize| i32::from_le_bytes(bytes[at..at + 4].try_into().unwrap());
        let doubles = |bytes: &[u8]| -> Vec<_> {
            bytes.as_chunks().0.iter().copied().map(f64::from_le_bytes).collect()
        };
        let (every, step) = (int(&theirs, 0), doubles(&theirs[12..20])[0]);
        let time = step * f64::from(every * int(&theirs, 4));
        let scratch = Scratch::new();
        fs::copy(data.join(format!("{stem}n3")), scratch.path("cfg104")).unwrap();
        let deck = format!(
            "run.formats = ['openqcd']\nlattice.time_boundary = '{boundary}'\n\
             gauge.file = 'cfg104'\nflow = {{ step = {step}, time = {time}, every = {every} }}"
        );
        scratch.run(1, &deck, &[]).ends_with(0);

        let ours = fs::read(scratch.path("out/flowr1.ms.dat")).unwrap();
        assert_eq!(ours[..20], theirs[..20]);
        let ours = &ours[20..];
        let record = theirs[20..].chunks(ours.len()).find(|record| int(record, 0) == 104).unwrap();
        assert_eq!((int(ours, 0), (theirs.len() - 20) / 6), (104, ours.len()));
        for (a, b) in doubles(&ours[4..]).into_iter().zip(doubles(&record[4..])) {
            assert!((a - b).abs() < 1e-11 * b.abs().max(1.0), "{stem}: {a} is not {b}");
        }
    }
}

#[test]
fn a_finished_run_gets_the_exports_that_it_lacks() {
    let files = ["out/hdf5/light-light_origin_point_p0_0_0.2.h5", "out/flowr1.ms.dat"];
    let small = ["generate.configurations=2", "mesons.0.channels=['pion']", "flow.time=0.1"];
    let [at_once, later] = [(); 2].map(|()| Scratch::new());
    at_once.run(1, DECK, &small).ends_with(0);
    later.run(1, DECK, &[&small[..], &["run.formats=['json']"]].concat()).ends_with(0);
    assert!(files.iter().all(|file| !later.path(file).exists()));
    later.run(1, DECK, &small).ends_with(0);
    for file in files {
        assert_eq!(fs::read(later.path(file)).unwrap(), fs::read(at_once.path(file)).unwrap());
    }
}

#[test]
fn no_export_outlives_the_result_that_it_was_made_from() {
    let small = ["generate.configurations=2", "mesons.0.channels=['pion']", "flow.time=0.1"];
    let heavier = [&small[..], &["quark.light.kappa=0.09"]].concat();
    let [fresh, reused] = [(); 2].map(|()| Scratch::new());
    fresh.run(1, DECK, &heavier).ends_with(0);
    reused.run(1, DECK, &small).ends_with(0);
    let overwrite = [&heavier[..], &["run.overwrite=true", "run.formats=['json']"]].concat();
    reused.run(1, DECK, &overwrite).ends_with(0);
    assert!(!reused.path("out/flowr1.ms.dat").exists());
    reused.run(1, DECK, &heavier).ends_with(0);
    assert_same_output(&reused, &fresh);
}

#[test]
fn a_last_flow_time_between_two_of_the_grid_is_left_out_with_a_warning() {
    let file = |time: &str, warns: bool| {
        let scratch = Scratch::new();
        let outcome =
            scratch.run(1, DECK, &["generate.configurations=1", "mesons.0.channels=pion", time]);
        let warned = outcome.stderr.contains("last measurement");
        outcome.ends_with(0).require(warned == warns, "it is wrong about the last measurement");
        fs::read(scratch.path("out/flowr1.ms.dat")).unwrap()
    };
    assert_eq!(file("flow.time=0.25", true), file("flow.time=0.2", false));
}

#[test]
fn mesons_of_one_stem_are_refused_before_any_work() {
    let deck = "run.formats = ['hdf5']\nlattice.size = [4, 4, 4, 4]\ngauge.start = 'cold'
                quark = { a.kappa = 0.1, a_b.kappa = 0.11 }\nsource = { c = {}, b_c = {} }
                mesons = [
                    { quarks = ['a', 'a_b'], source = 'c' },
                    { quarks = ['a', 'a'], source = 'b_c' },
                ]";
    let scratch = Scratch::new();
    scratch.run(1, deck, &[]).ends_with(2).says_once("stem a-a_b_c_point_p0_0_0");
    assert!(!scratch.result_path("cold").exists());
    scratch.run(1, deck, &["mesons.1.momenta=[[1, 0, 0]]"]).ends_with(0);
}

/// The numbers of the pion's HDF5 files.
fn exported_numbers(scratch: &Scratch) -> Vec<usize> {
    let path = |n: &usize| format!("out/hdf5/light-light_origin_point_p0_0_0.{n}.h5");
    (1..=9).filter(|n| scratch.path(&path(n)).exists()).collect()
}

const SMALL: [&str; 3] = ["lattice.size=[2,2,4,4]", "mesons.0.channels=['pion']", "flow.time=0.1"];

#[test]
fn exports_mirror_all_results_however_few_the_deck_names() {
    let scratch = Scratch::new();
    let run = |more: &[&str]| {
        scratch.run(1, DECK, &[&SMALL[..], more].concat()).ends_with(0);
    };
    run(&["run.formats=['json']"]);
    run(&["generate.configurations=3"]);
    assert_eq!(exported_numbers(&scratch), [1, 2, 3, 4, 5, 6]);

    // A format that the folder has is kept up to date, and a file of the user's is left alone.
    fs::write(scratch.path("out/hdf5/mine.6.h5"), "").unwrap();
    fs::remove_file(scratch.result_path("cfg.6")).unwrap();
    run(&["generate.configurations=3", "run.formats=['json']"]);
    assert_eq!(exported_numbers(&scratch), [1, 2, 3, 4, 5]);
    fs::remove_file(scratch.path("out/hdf5/mine.6.h5")).unwrap();
    run(&["generate.configurations=7", "run.formats=['json']"]);
    let fresh = Scratch::new();
    fresh.run(1, DECK, &[&SMALL[..], &["generate.configurations=7"]].concat()).ends_with(0);
    assert_same_output(&scratch, &fresh);
}

#[test]
fn hdf5_files_have_the_attributes_that_grid_reads() {
    use hdf5_pure::{AttrValue, File};
    let scratch = Scratch::new();
    let two = ["generate.configurations=1", "mesons.0.channels=['pion','a4p']"];
    scratch.run(1, DECK, &[&SMALL[..], &two].concat()).ends_with(0);
    let file = File::open(scratch.path("out/hdf5/light-light_origin_point_p0_0_0.1.h5")).unwrap();
    // Grid looks for an attribute in place of any list that is no longer than the threshold.
    let threshold = file.root().attrs().unwrap().remove("_Grid_dataset_threshold");
    assert_eq!(threshold, Some(AttrValue::U32Array(vec![0])));
    let size = file.group("meson").unwrap().attrs().unwrap().remove("_Grid_vector_size");
    assert_eq!(size, Some(AttrValue::U64Array(vec![2])));
}
