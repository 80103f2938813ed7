//! Mesons as HDF5, in the layout of Hadrons' `MContraction::Meson`, and baryons in one like it.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::{fmt, fs};

use hdf5_pure::{AttrValue, CompoundTypeBuilder, FileBuilder};

use super::stored::Stored;
use super::{ExportError, failure};
use crate::io::write_atomically;
use crate::params::in_file_name;
use crate::quarks::MIDPOINT;
use crate::tasks::{Correlator, Member};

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

/// Grid's reader takes a list for a dataset if it is longer than this attribute says.
const DATASET_THRESHOLD: &str = "_Grid_dataset_threshold";
/// It counts the members of a group by this attribute.
const VECTOR_SIZE: &str = "_Grid_vector_size";
/// Our own attribute, with the name of the result.
const CONFIGURATION: &str = "configuration";

const PION: [usize; 2] = [15, 15];

/// What the hadrons of one file share. It is displayed as the start of the file's name.
#[derive(Clone, PartialEq)]
pub struct Stem<'a> {
    pub quarks: &'a [String],
    pub source: Member,
    pub sink: &'a str,
    pub momentum: [i32; 3],
}

impl<'a> Stem<'a> {
    fn of(meson: &'a Correlator) -> Self {
        let Correlator { quarks, sink, momentum, .. } = meson;
        Self { quarks, source: meson.member(), sink, momentum: *momentum }
    }
}

impl fmt::Display for Stem<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { quarks, source, sink, momentum: [x, y, z] } = self;
        write!(f, "{}_{source}_{sink}_p{x}_{y}_{z}", in_file_name(&quarks.join("-")))
    }
}

/// Refuses different stems that read alike, and one that is no file's name.
pub fn check_stems<'a>(stems: impl Iterator<Item = Stem<'a>>) -> Result<(), ExportError> {
    let mut seen = BTreeMap::new();
    for stem in stems {
        let name = stem.to_string();
        if name.contains('/') || *seen.entry(name).or_insert_with(|| stem.clone()) != stem {
            return Err(ExportError::Unsuitable(format!(
                "the HDF5 stem {stem} would not name one set of quarks, source and sink; choose \
                 names without -, _ and ."
            )));
        }
    }
    Ok(())
}

/// The files of one series' folder, by the number of their configuration.
pub fn listed(folder: &Path) -> BTreeMap<i32, Vec<PathBuf>> {
    let mut files: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if let Some(number) = entry.file_name().to_str().and_then(number_in) {
            files.entry(number).or_default().push(entry.path());
        }
    }
    files
}

/// The number in a name such as [`write`] gives. Files of other names are not ours.
fn number_in(name: &str) -> Option<i32> {
    let (stem, number) = name.strip_suffix(".h5")?.rsplit_once('.')?;
    let momentum: Vec<_> = stem.rsplit_once("_p")?.1.split('_').collect();
    let is_momentum = momentum.len() == 3 && momentum.iter().all(|p| p.parse::<i32>().is_ok());
    number.parse().ok().filter(|_| is_momentum)
}

/// Whether a file is of the configuration called `name`, and has what Grid's reader needs.
pub fn belongs_to(path: &Path, name: &str) -> bool {
    let attributes = hdf5_pure::File::open(path).and_then(|file| file.root().attrs());
    attributes.is_ok_and(|attributes| {
        attributes.contains_key(DATASET_THRESHOLD)
            && matches!(attributes.get(CONFIGURATION), Some(AttrValue::String(n)) if n == name)
    })
}

/// Writes one file for each stem that has none among those `present`. Returns the paths of all.
pub fn write(
    folder: &Path,
    result: &Stored,
    number: i32,
    present: &HashSet<PathBuf>,
) -> Result<HashSet<PathBuf>, ExportError> {
    check_stems(result.mesons.iter().chain(&result.baryons).map(Stem::of))?;
    let files = files_of(folder, result, number);
    for (path, mesons) in files.iter().filter(|(path, _)| !present.contains(*path)) {
        fs::create_dir_all(folder).map_err(|error| failure(folder, error))?;
        let bytes = file(&result.configuration.name, mesons);
        write_atomically(path, &bytes.map_err(|error| failure(path, error))?)?;
    }
    Ok(files.into_keys().collect())
}

/// The hadrons of each file that a result has.
pub fn files_of<'a>(
    folder: &Path,
    result: &'a Stored,
    number: i32,
) -> BTreeMap<PathBuf, Vec<&'a Correlator>> {
    let mut files: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for meson in result.mesons.iter().chain(&result.baryons) {
        files
            .entry(folder.join(format!("{}.{number}.h5", Stem::of(meson))))
            .or_default()
            .push(meson);
    }
    files
}

/// A correlator with the attributes that name it, and the sign of its numbers.
struct Channel<'a> {
    attributes: Vec<(&'static str, String)>,
    sign: f64,
    correlator: &'a Correlator,
}

fn meson_channels<'a>(mesons: &[&'a Correlator]) -> Vec<Channel<'a>> {
    // pyerrors wants each pair of matrices once, and reads the first unless it is given a pair.
    let mut seen = HashSet::new();
    let pairs = mesons.iter().filter_map(|&meson| Some((meson.gammas()?, meson)));
    let mut pairs: Vec<_> = pairs.filter(|((pair, _), _)| seen.insert(*pair)).collect();
    pairs.sort_by_key(|&((pair, _), _)| pair != PION);
    let channel = |((pair, sign), correlator): (([usize; 2], f64), _)| {
        let [sink, source] = pair.map(|n| GAMMAS[n]);
        let attributes = vec![("gamma_snk", sink.0.into()), ("gamma_src", source.0.into())];
        Channel { attributes, sign: sign * sink.1 * source.1, correlator }
    };
    let midpoint = mesons.iter().find(|meson| meson.channel == MIDPOINT).map(|&correlator| {
        let attributes = vec![("gamma_snk", "J5q".into()), ("gamma_src", "Gamma5".into())];
        Channel { attributes, sign: 1.0, correlator }
    });
    pairs.into_iter().map(channel).chain(midpoint).collect()
}

fn baryon_channel(correlator: &Correlator) -> Channel<'_> {
    Channel { attributes: vec![("channel", correlator.channel.clone())], sign: 1.0, correlator }
}

fn file(configuration: &str, hadrons: &[&Correlator]) -> Result<Vec<u8>, hdf5_pure::Error> {
    let (kind, channels) = match hadrons[0].quarks.len() {
        2 => ("meson", meson_channels(hadrons)),
        _ => ("baryon", hadrons.iter().copied().map(baryon_channel).collect()),
    };
    let complex = CompoundTypeBuilder::new().f64_field("re").f64_field("im").build()?;
    let mut file = FileBuilder::new();
    file.set_attr(CONFIGURATION, AttrValue::String(configuration.into()));
    file.set_attr(DATASET_THRESHOLD, AttrValue::U32Array(vec![0]));
    let mut all = file.create_group(kind);
    all.set_attr(VECTOR_SIZE, AttrValue::U64Array(vec![channels.len() as u64]));
    for (i, Channel { attributes, sign, correlator }) in channels.into_iter().enumerate() {
        let mut group = all.create_group(&format!("{kind}_{i}"));
        for (key, value) in attributes {
            group.set_attr(key, AttrValue::AsciiStringArray(vec![value]));
        }
        let Correlator { re, im, .. } = correlator;
        let numbers = re.iter().zip(im).flat_map(|(re, im)| [sign * re, sign * im]);
        let bytes = numbers.flat_map(f64::to_le_bytes).collect();
        group.create_dataset("corr").with_compound_data(complex.clone(), bytes, re.len() as u64);
        all.add_group(group.finish());
    }
    file.add_group(all.finish());
    file.finish()
}
