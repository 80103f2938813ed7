//! What the tests of campaigns, chains and stops share: their deck, and views of an output folder.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::harness::{CHAIN, Scratch, read_json, real};

/// Measures a random source and the flow, with every export; it lacks a `[gauge]` table.
pub const CAMPAIGN: &str = include_str!("decks/campaign.toml");

pub const STATE: &str = "out/checkpoints/cfg/state.json";

/// A chain with those measurements, which 2, 3 and 4 ranks can share.
pub fn measured_chain() -> String {
    format!("lattice.size = [4, 4, 2, 6]\n{CHAIN}{CAMPAIGN}")
}

/// Every file in `out`, hidden ones too, by its path from there.
pub fn snapshot(scratch: &Scratch) -> BTreeMap<String, Vec<u8>> {
    fn files(path: PathBuf) -> Vec<PathBuf> {
        match fs::read_dir(&path) {
            Ok(entries) => entries.flat_map(|entry| files(entry.unwrap().path())).collect(),
            Err(_) => vec![path],
        }
    }
    let root = scratch.path("out");
    let name = |path: &Path| path.strip_prefix(&root).unwrap().display().to_string();
    let all = files(root.clone()).into_iter().map(|path| (name(&path), fs::read(path).unwrap()));
    all.filter(|(name, _)| name != "lock").collect()
}

/// The files of a snapshot that no job may change: saved links and the history of chains.
pub fn lasting(scratch: &Scratch) -> BTreeMap<String, Vec<u8>> {
    let mut files = snapshot(scratch);
    files.retain(|name, _| name.starts_with("configurations/") || name.starts_with("history/"));
    files
}

/// All that was [`lasting`] `before` is still there, byte for byte.
#[track_caller]
pub fn assert_nothing_lost(scratch: &Scratch, before: &BTreeMap<String, Vec<u8>>) {
    let after = lasting(scratch);
    for (name, bytes) in before {
        assert!(after.get(name) == Some(bytes), "{name} was lost or replaced");
    }
}

/// Two output folders have the same files with the same bits, but for the times and the machine.
#[track_caller]
pub fn assert_same_output(got: &Scratch, expected: &Scratch) {
    let (got, expected) = (snapshot(got), snapshot(expected));
    assert_eq!(Vec::from_iter(got.keys()), Vec::from_iter(expected.keys()));
    for (name, bytes) in got {
        if name.ends_with(".json") {
            let [a, b] = [&bytes, &expected[&name]].map(|b| serde_json::from_slice(b).unwrap());
            assert_eq!(numbers(a), numbers(b), "{name} differs");
        } else {
            assert!(bytes == expected[&name], "{name} differs");
        }
    }
}

/// A result or a checkpoint without its times and its `run`, as text, which tells 0 from −0.
pub fn numbers(mut file: Value) -> String {
    file["run"].take();
    for solve in file["solves"].as_array_mut().into_iter().flatten() {
        solve["seconds"].take();
        solve["setup_seconds"].take();
    }
    file.to_string()
}

/// The number of the chain's first configuration that has no result.
pub fn next_number(scratch: &Scratch) -> usize {
    (1..).find(|number| !scratch.result_path(&format!("cfg.{number}")).exists()).unwrap()
}

/// The update after which the chain's checkpoint was written.
pub fn checkpointed_update(scratch: &Scratch) -> usize {
    real(&read_json(&scratch.path(STATE))["update"]) as usize
}

/// The setting for a rank grid, and its ranks.
pub fn on(grid: [usize; 4]) -> (usize, String) {
    (grid.iter().product(), format!("lattice.ranks={grid:?}"))
}
