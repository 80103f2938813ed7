//! Replicas are measured and exported together, each as a series of its own.

use std::fs;

use crate::campaign::read_by;
use crate::files::generate;
use crate::folder::{CAMPAIGN, measured_chain, snapshot};
use crate::harness::Scratch;

/// A folder with other links in each of these files of `ens`.
fn folder_of(names: &str) -> Scratch {
    let scratch = Scratch::new();
    for (seed, name) in (1..).zip(names.split(' ')) {
        let path = scratch.path(&format!("ens/{name}"));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, generate(seed).0).unwrap();
    }
    scratch
}

/// The HDF5 files without their stem, and the numbers in each file of the flow.
fn exports(scratch: &Scratch) -> (String, Vec<Vec<i32>>) {
    let files = snapshot(scratch);
    let hdf5 = files.keys().filter_map(|name| name.strip_prefix("hdf5/"));
    let hdf5: Vec<_> =
        hdf5.map(|name| name.replace("heavy-heavy_noise_point_p0_0_0.", "")).collect();
    let numbers = |bytes: &Vec<u8>| {
        let int = |bytes: &[u8]| i32::from_le_bytes(bytes[..4].try_into().unwrap());
        let record = 4 + 3 * 8 * (int(&bytes[4..]) + 1) * int(&bytes[8..]);
        bytes[20..].chunks(record as usize).map(int).collect()
    };
    let flows = (1..).map_while(|replica| files.get(&format!("flowr{replica}.ms.dat")));
    (hdf5.join(" ").replace(".h5", ""), flows.map(numbers).collect())
}

fn deck(files: &str) -> String {
    format!("gauge.files = {files}\n{CAMPAIGN}")
}

#[test]
fn the_number_and_the_replica_may_stand_anywhere_in_a_name() {
    for (names, replicas) in [
        ("conf.0004_r0 conf.0004_r1 conf.0008_r0 conf.0008_r1", ["conf._r0", "conf._r1"]),
        ("H101r000n4 H101r001n4 H101r000n8 H101r001n8", ["H101r000n", "H101r001n"]),
    ] {
        let scratch = folder_of(names);
        scratch.run(1, &deck("'ens/*'"), &[]).ends_with(0);
        let [a, b] = replicas.map(|name| format!("replica.{name}/4 replica.{name}/8"));
        assert_eq!(exports(&scratch), (format!("{a} {b}"), vec![vec![4, 8]; 2]));
        let second = names.split(' ').nth(1).unwrap();
        assert_eq!(scratch.result(second)["configuration"]["number"], 4);
    }
}

#[test]
fn equal_names_in_two_folders_are_replicas_even_if_one_was_measured_first() {
    let scratch = folder_of("a/cfg.1 a/cfg.2 b/cfg.1");
    let both = deck("'ens/*/cfg.*'");
    scratch.run(2, &both, &["run.output=together"]).ends_with(0);
    assert!(scratch.path("together/results/a@cfg.2.json").exists());

    scratch.run(1, &deck("'ens/a/*'"), &[]).ends_with(0);
    assert_eq!(exports(&scratch), ("1 2".into(), vec![vec![1, 2]]));
    scratch.run(1, &deck("'ens/b/*'"), &[]).ends_with(2).says("list both folders in gauge.files");
    // The first reading shows that the folder is no copy of the other.
    assert_eq!(read_by(scratch.run(1, &both, &[]).ends_with(0)), ["b/cfg.1"; 2]);
    let files = "replica.b@cfg/1 replica.cfg/1 replica.cfg/2";
    assert_eq!(exports(&scratch), (files.into(), vec![vec![1], vec![1, 2]]));
    assert!(read_by(scratch.run(1, &deck("'ens/b/*'"), &[]).ends_with(0)).is_empty());
}

#[test]
fn chains_of_two_names_are_exported_side_by_side() {
    let scratch = Scratch::new();
    let deck = measured_chain();
    scratch.run(1, &deck, &[]).ends_with(0);
    scratch.run(1, &deck, &["generate.name=b", "generate.configurations=2"]).ends_with(0);
    let files = "replica.b/1 replica.b/2 replica.cfg/1";
    assert_eq!(exports(&scratch), (files.into(), vec![vec![1, 2], vec![1]]));
}

#[test]
fn a_pattern_settles_names_that_are_ambiguous() {
    let scratch = folder_of("e_1_5 e_1_6 e_2_5 e_2_6");
    let deck = deck("'ens/*'");
    scratch.run(1, &deck, &[]).ends_with(2).says("e_1_5").says("gauge.numbering");
    assert!(!scratch.path("out/results").exists());
    scratch.run(1, &deck, &["gauge.numbering=e_{number}_{replica}"]).ends_with(0);
    assert_eq!(exports(&scratch).1, [[1, 2]; 2]);
    // A pattern that was wrong is mended without measuring again.
    let mended = scratch.run(1, &deck, &["gauge.numbering=e_{replica}_{number}"]);
    assert!(read_by(mended.ends_with(0)).is_empty());
    let files = "replica.e_1/5 replica.e_1/6 replica.e_2/5 replica.e_2/6";
    assert_eq!(exports(&scratch), (files.into(), vec![vec![5, 6]; 2]));
    // The folder remembers it.
    scratch.run(1, &deck, &[]).ends_with(0);
    assert_eq!(exports(&scratch).1, [[5, 6]; 2]);
    assert_eq!(scratch.report()["per_chain"][0]["name"], "e_1");
}

#[test]
fn a_copy_of_a_measured_folder_is_no_new_replica() {
    let scratch = folder_of("a/cfg.1 a/cfg.2 b/cfg.1");
    scratch.run(1, &deck("'ens/a/*'"), &[]).ends_with(0);
    fs::create_dir(scratch.path("ens/copy")).unwrap();
    for name in ["cfg.1", "cfg.2"] {
        let [from, to] = ["a", "copy"].map(|folder| scratch.path(&format!("ens/{folder}/{name}")));
        fs::copy(from, to).unwrap();
    }
    scratch.run(2, &deck("['ens/copy/*', 'ens/b/*']"), &[]).ends_with(0);
    assert_eq!(exports(&scratch).0, "replica.b@cfg/1 replica.cfg/1 replica.cfg/2");
}

#[test]
fn each_configuration_may_have_a_folder_to_itself() {
    let scratch = folder_of("100/conf.lime 110/conf.lime 120/conf.lime");
    scratch.run(1, &deck("'ens/*/conf.lime'"), &[]).ends_with(0);
    assert_eq!(exports(&scratch), ("100 110 120".into(), vec![vec![100, 110, 120]]));
}

#[test]
fn an_overwrite_of_one_file_keeps_the_flow_of_the_others() {
    let scratch = folder_of("cfg.1 cfg.2");
    scratch.run(1, &deck("'ens/*'"), &[]).ends_with(0);
    let one = ["run.overwrite=true", "run.formats=['json']"];
    scratch.run(1, &deck("'ens/cfg.2'"), &one).ends_with(0);
    assert_eq!(exports(&scratch), ("1 2".into(), vec![vec![1, 2]]));
}
