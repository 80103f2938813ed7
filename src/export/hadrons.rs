//! Mesons as HDF5, in the layout of Hadrons' `MContraction::Meson`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{fmt, fs};

use hdf5_pure::{AttrValue, CompoundTypeBuilder, FileBuilder};

use super::stored::{Correlator, Stored};
use super::{ExportError, failure};
use crate::io::write_atomically;

/// Grid's name for ±Γ(n), and that sign. Its σ_μν is γ_μ γ_ν.
const GAMMAS: [(&str, f64); 16] = [
    ("Identity", 1.0),
    ("GammaX", 1.0),
    ("GammaY", 1.0),
    ("SigmaXY", 1.0),
    ("GammaZ", 1.0),
    ("SigmaXZ", 1.0),
    ("SigmaYZ", 1.0),
    ("GammaTGamma5", -1.0),
    ("GammaT", 1.0),
    ("SigmaXT", 1.0),
    ("SigmaYT", 1.0),
    ("GammaZGamma5", 1.0),
    ("SigmaZT", 1.0),
    ("GammaYGamma5", -1.0),
    ("GammaXGamma5", 1.0),
    ("Gamma5", 1.0),
];

const PION: [usize; 2] = [15, 15];

/// What the mesons of one file share. It is displayed as the start of the file's name.
#[derive(Clone, Copy, PartialEq)]
pub struct Stem<'a> {
    pub quarks: &'a [String],
    pub source: &'a str,
    pub sink: &'a str,
    pub momentum: [i32; 3],
}

impl<'a> Stem<'a> {
    fn of(Correlator { quarks, source, sink, momentum, .. }: &'a Correlator) -> Self {
        Self { quarks, source, sink, momentum: *momentum }
    }
}

impl fmt::Display for Stem<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { quarks, source, sink, momentum: [x, y, z] } = self;
        write!(f, "{}_{source}_{sink}_p{x}_{y}_{z}", quarks.join("-"))
    }
}

/// Refuses different stems that read alike, and one that is no file's name.
pub fn check_stems<'a>(stems: impl Iterator<Item = Stem<'a>>) -> Result<(), ExportError> {
    let mut seen = BTreeMap::new();
    for stem in stems {
        let name = stem.to_string();
        if name.contains('/') || *seen.entry(name).or_insert(stem) != stem {
            return Err(ExportError::Unsuitable(format!(
                "the HDF5 stem {stem} would not name one pair of quarks, source and sink; choose \
                 names without - and _"
            )));
        }
    }
    Ok(())
}

/// Writes one file for each stem, or without `replace` for those that have none, and counts them.
pub fn write(
    folder: &Path,
    result: &Stored,
    number: i32,
    replace: bool,
) -> Result<usize, ExportError> {
    check_stems(result.mesons.iter().map(Stem::of))?;
    let mut stems: BTreeMap<String, Vec<&Correlator>> = BTreeMap::new();
    for meson in &result.mesons {
        stems.entry(Stem::of(meson).to_string()).or_default().push(meson);
    }
    let mut written = 0;
    for (stem, mesons) in stems {
        let path = path(folder, &stem, number);
        if replace || !path.exists() {
            fs::create_dir_all(folder).map_err(|error| failure(folder, error))?;
            let bytes = file(&result.configuration.name, &mesons);
            write_atomically(&path, &bytes.map_err(|error| failure(&path, error))?)?;
            written += 1;
        }
    }
    Ok(written)
}

/// The files that [`write`] makes of a result.
pub fn paths(folder: &Path, result: &Stored, number: i32) -> BTreeSet<PathBuf> {
    let stems = result.mesons.iter().map(|meson| Stem::of(meson).to_string());
    stems.filter(|stem| !stem.contains('/')).map(|stem| path(folder, &stem, number)).collect()
}

fn path(folder: &Path, stem: &str, number: i32) -> PathBuf {
    folder.join(format!("{stem}.{number}.h5"))
}

fn file(configuration: &str, mesons: &[&Correlator]) -> Result<Vec<u8>, hdf5_pure::Error> {
    // pyerrors wants each pair of matrices once, and reads the first unless it is given a pair.
    let mut channels: Vec<([usize; 2], f64, &Correlator)> = Vec::new();
    for meson in mesons {
        let Some((pair, sign)) = meson.gammas() else { continue };
        if channels.iter().all(|&(other, ..)| other != pair) {
            channels.push((pair, sign, meson));
        }
    }
    channels.sort_by_key(|&(pair, ..)| pair != PION);

    let complex = CompoundTypeBuilder::new().f64_field("re").f64_field("im").build()?;
    let mut file = FileBuilder::new();
    file.set_attr("configuration", AttrValue::String(configuration.into()));
    let mut all = file.create_group("meson");
    for (i, (pair, mut sign, meson)) in channels.into_iter().enumerate() {
        let mut group = all.create_group(&format!("meson_{i}"));
        for (key, n) in ["gamma_snk", "gamma_src"].into_iter().zip(pair) {
            group.set_attr(key, AttrValue::AsciiStringArray(vec![GAMMAS[n].0.into()]));
            sign *= GAMMAS[n].1;
        }
        let numbers = meson.re.iter().zip(&meson.im).flat_map(|(re, im)| [sign * re, sign * im]);
        let bytes = numbers.flat_map(f64::to_le_bytes).collect();
        group.create_dataset("corr").with_compound_data(
            complex.clone(),
            bytes,
            meson.re.len() as u64,
        );
        all.add_group(group.finish());
    }
    file.add_group(all.finish());
    file.finish()
}
