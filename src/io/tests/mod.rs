//! Tests of whole files, and what they share.

mod refusals;
mod round_trips;
mod samples;
mod variants;

use std::path::Path;

use proptest::test_runner::{Config, RngSeed};

use super::error::Cause;
use super::read::Links;
use super::*;
use crate::comm::{on_threads, single};
use crate::lattice::{Geometry, coordinates, natural};

/// Unequal extents expose swapped axes.
const SIZE: [usize; 4] = [2, 4, 2, 6];
const WHOLE: [usize; 4] = [1; 4];

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// Distinct numbers for a whole lattice, which need all 64 bits.
fn field(size: [usize; 4]) -> Vec<f64> {
    let count = size.iter().product::<usize>() * SITE_NUMBERS;
    (0..count).map(|i| (i as f64 + 0.1) / 7.0).collect()
}

/// One rank's part of a whole lattice's numbers.
fn share(all: &[f64], geometry: &Geometry) -> Vec<f64> {
    let sites = (0..geometry.local_volume()).flat_map(|site| {
        let x = coordinates(site, geometry.local());
        let global = std::array::from_fn(|mu| x[mu] + geometry.origin()[mu]);
        &all[natural(global, geometry.size()) * SITE_NUMBERS..][..SITE_NUMBERS]
    });
    sites.copied().collect()
}

/// Runs `work` on the ranks of a grid, which must all return the same.
fn on_grid<T: Send + PartialEq + std::fmt::Debug>(
    size: [usize; 4],
    grid: [usize; 4],
    work: impl Fn(&Geometry, &dyn crate::comm::Communicator) -> T + Sync,
) -> T {
    let mut results = on_threads(grid.iter().product(), |comm| {
        work(&Geometry::new(size, Some(grid), comm.rank(), comm.size()).unwrap(), &*comm)
    });
    assert!(results.iter().all(|result| *result == results[0]), "{results:?}");
    results.swap_remove(0)
}

fn write_on(
    grid: [usize; 4],
    path: &Path,
    (format, precision): (Format, Precision),
    size: [usize; 4],
    all: &[f64],
) -> Result<(), WriteError> {
    on_grid(size, grid, |geometry, comm| {
        write_gauge(path, format, precision, geometry, comm, &share(all, geometry))
    })
}

/// The bytes of a file with `field(SIZE)` in double precision.
fn written(format: Format) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("cfg");
    write_on(WHOLE, &path, (format, Precision::Double), SIZE, &field(SIZE)).unwrap();
    std::fs::read(path).unwrap()
}

/// Reads a file with these bytes on one rank.
fn load(
    bytes: &[u8],
    format: Option<Format>,
    hint: Option<[usize; 4]>,
) -> Result<(GaugeFile, Links), ReadError> {
    let stored = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&stored, bytes).unwrap();
    let file = GaugeFile::open(stored.path(), format, hint, &*single())?;
    let links = file.read(&Geometry::new(file.size(), None, 0, 1).unwrap(), &*single())?;
    Ok((file, links))
}

/// A LIME file of these records, made without the product's code and without flags.
fn lime_file(records: &[(&str, &[u8])]) -> Vec<u8> {
    let mut file = Vec::new();
    for (kind, content) in records {
        file.extend([0x45, 0x67, 0x89, 0xab, 0, 1, 0, 0]);
        file.extend((content.len() as u64).to_be_bytes());
        file.extend(format!("{kind:\0<128}").bytes());
        file.extend(*content);
        file.resize(file.len().next_multiple_of(8), 0);
    }
    file
}

fn doubles(numbers: &[f64]) -> Vec<u8> {
    numbers.iter().flat_map(|x| x.to_be_bytes()).collect()
}

/// `bytes` with the first `old` overwritten by `new`, which is as long.
fn replaced(bytes: &[u8], old: &str, new: &str) -> Vec<u8> {
    let at = bytes.windows(old.len()).position(|window| window == old.as_bytes()).unwrap();
    let mut bytes = bytes.to_vec();
    bytes[at..][..old.len()].copy_from_slice(new.as_bytes());
    bytes
}
