//! Files that Chroma, MILC and tmLQCD wrote, against their published checksums and plaquettes.

use std::io::Write;
use std::path::PathBuf;

use num_complex::Complex64;
use serde_json::{Value, from_value};

use super::*;

/// The folder of the samples and their expected values, if it is there.
fn samples(test: &str) -> Option<(PathBuf, Value)> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/data");
    let Ok(json) = std::fs::read(folder.join("expected.json")) else {
        writeln!(std::io::stderr(), "skipped {test}: there is no {}", folder.display()).unwrap();
        return None;
    };
    Some((folder, serde_json::from_slice(&json).unwrap()))
}

/// The mean of Re tr U_μν / 3, which is right only if sites, links and elements are in order.
fn plaquette(all: &[f64], size: [usize; 4]) -> f64 {
    let u = |x, mu: usize, i: usize, j: usize| {
        let at = natural(x, size) * SITE_NUMBERS + 18 * mu + 6 * i + 2 * j;
        Complex64::new(all[at], all[at + 1])
    };
    let two_steps = |x: [usize; 4], mu: usize, nu, i, j| -> Complex64 {
        let mut y = x;
        y[mu] = (x[mu] + 1) % size[mu];
        (0..3).map(|k| u(x, mu, i, k) * u(y, nu, k, j)).sum()
    };
    let volume = all.len() / SITE_NUMBERS;
    let at_site = |site| {
        let x = coordinates(site, size);
        let mut sum = 0.0;
        for (mu, nu) in [(0, 1), (0, 2), (0, 3), (1, 2), (1, 3), (2, 3)] {
            for (i, j) in (0..9).map(|n| (n / 3, n % 3)) {
                sum += (two_steps(x, mu, nu, i, j) * two_steps(x, nu, mu, i, j).conj()).re;
            }
        }
        sum
    };
    (0..volume).map(at_site).sum::<f64>() / (18 * volume) as f64
}

#[test]
fn real_files_give_their_published_values() {
    let Some((folder, expected)) = samples("real_files_give_their_published_values") else {
        return;
    };
    let (scratch, mut read) = (tempfile::tempdir().unwrap(), 0);
    for sample in expected["files"].as_array().unwrap() {
        let path = folder.join(sample["file"].as_str().unwrap());
        let opened = load(&std::fs::read(&path).unwrap(), None, None);
        let Ok(format) = from_value::<Format>(sample["format"].clone()) else {
            let cause = match sample["format"].as_str().unwrap() {
                name @ ("nersc" | "milc") => Cause::OtherFormat(name.to_uppercase()),
                _ => Cause::NotLime,
            };
            assert_eq!(opened.unwrap_err().cause, cause);
            continue;
        };
        let (file, links) = opened.unwrap();
        let size = file.size();
        assert_eq!((file.format(), size), (format, from_value(sample["lattice"].clone()).unwrap()));
        assert_eq!(sample["format"], format.to_string());
        assert_eq!(sample["precision"], file.precision().bits());

        let published = sample["checksums"].as_array().unwrap();
        assert_eq!(links.checksums.len(), published.len());
        for (found, published) in links.checksums.iter().zip(published) {
            assert_eq!(published["name"], found.name);
            assert_eq!(published["hex"], format!("{:08x}", found.value));
        }

        let mut values = expected["gauge"].as_array().unwrap().iter();
        let known = values.find(|row| {
            row["file"] == sample["file"]
                && row["observable"] == "plaquettes"
                && row["smearing"].is_null()
        });
        let known = known.unwrap();
        let error = plaquette(&links.numbers, size) - known["values"][0].as_f64().unwrap();
        assert!(error.abs() <= known["tol"].as_f64().unwrap(), "{path:?}: {error}");

        // Written again by four ranks, the links have the checksum that their first writer gave.
        let copy = scratch.path().join("copy");
        write_on([2, 2, 1, 1], &copy, (format, file.precision()), size, &links.numbers).unwrap();
        for path in [&path, &copy] {
            on_grid(size, [1, 1, 2, 2], |geometry, comm| {
                let file = GaugeFile::open(path, None, None, comm).unwrap();
                let mine = file.read(geometry, comm).unwrap();
                assert!(mine.numbers == share(&links.numbers, geometry));
                assert_eq!(mine.checksums, links.checksums);
            });
        }
        read += 1;
    }
    assert!(read >= 5, "only {read} samples are ILDG or SciDAC");
}

#[test]
fn our_records_are_those_of_chroma() {
    let Some((folder, _)) = samples("our_records_are_those_of_chroma") else { return };
    let outline = |bytes: &[u8]| -> Vec<_> {
        let starts = (0..bytes.len()).filter(|&at| bytes[at..].starts_with(&lime::MAGIC));
        starts.map(|at| [&bytes[at..][..8], &bytes[at + 16..][..128]].concat()).collect()
    };
    let theirs = outline(&std::fs::read(folder.join("weak_field.lime")).unwrap());
    assert_eq!(theirs.len(), 7);
    assert_eq!(outline(&written(Format::Ildg)), theirs);
}
