//! Weights as openQCD's `.ms1.dat`, which pyerrors calls rwms files.
//!
//! All numbers are little-endian. A header gives the parts and the samples of each factor. Each record then
//! has a configuration's number and, for each factor, the η†η and the −ln r of all its samples.
//!
//! | openQCD | Header | A factor in a record |
//! |---|---|---|
//! | 2.0 on | 2n, n parts, n samples, 0 | Two arrays: 2, parts, twice the samples, 8, and pairs of doubles to be added |
//! | 1.6 | n, n parts, n samples | For each part, two lists of doubles |
//! | 1.4 | n, n samples | Two lists of doubles |

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use super::{ExportError, numbered_files, read};
use crate::io::write_atomically;
use crate::quarks::Factor;
use crate::quarks::weights::log_of_mean;
use crate::tasks::WeightRow;

const ENDINGS: [&str; 2] = [".ms1.dat", ".signs.txt"];

/// The files of all replicas that an output folder holds.
pub fn listed(output: &Path) -> Vec<PathBuf> {
    numbered_files(output, "weightsr", &ENDINGS)
}

/// Writes the weights and the signs that these results have for the `replica`, counted from 1. Returns the files.
pub fn write(
    output: &Path,
    names: &BTreeMap<i32, &str>,
    replica: usize,
) -> Result<Vec<PathBuf>, ExportError> {
    let mut estimates = Vec::new();
    let mut signs = String::new();
    for (&number, name) in names {
        let (of_sign, others): (Vec<_>, Vec<_>) =
            read(output, name)?.weights.into_iter().partition(|row| row.factor == Factor::Sign);
        if !of_sign.is_empty() {
            let sign: i8 = of_sign.iter().map(|row| row.weight.sign).product();
            signs += &format!("{number} {sign}\n");
        }
        if !others.is_empty() {
            estimates.push((number, others));
        }
    }
    let mut written = Vec::new();
    for (ending, bytes) in ENDINGS.into_iter().zip([encoded(&estimates), signs.into_bytes()]) {
        if !bytes.is_empty() {
            let path = output.join(format!("weightsr{replica}{ending}"));
            write_atomically(&path, &bytes)?;
            written.push(path);
        }
    }
    Ok(written)
}

/// The best estimates that all configurations have, in the layout of openQCD 2.
fn encoded(configurations: &[(i32, Vec<WeightRow>)]) -> Vec<u8> {
    fn like<'a>(row: &WeightRow, rows: &'a [WeightRow]) -> Option<&'a WeightRow> {
        let labels =
            |row: &WeightRow| (row.quark.clone(), row.factor, row.splits.clone(), row.noise);
        rows.iter().find(|other| labels(other) == labels(row))
    }
    let first = configurations.iter().take(1).flat_map(|(_, rows)| rows);
    let shared = WeightRow::best_of(
        first.filter(|row| configurations.iter().all(|(_, rows)| like(row, rows).is_some())),
    );
    if shared.is_empty() {
        return Vec::new();
    }
    let integers =
        |numbers: &[usize]| Vec::from_iter(numbers.iter().flat_map(|&n| (n as i32).to_le_bytes()));
    let (parts, samples): (Vec<_>, Vec<_>) =
        shared.iter().map(|row| (row.splits.len() + 1, row.noise)).unzip();
    let mut bytes = integers(&[&[2 * shared.len()][..], &parts, &samples, &[0]].concat());
    for (number, rows) in configurations {
        bytes.extend(number.to_le_bytes());
        for row in shared.iter().filter_map(|row| like(row, rows)) {
            for array in [&row.weight.norms, &row.weight.samples] {
                bytes.extend(integers(&[2, array.len(), 2 * row.noise, 8]));
                bytes.extend(
                    array.iter().flatten().flat_map(|&x| [x, 0.0]).flat_map(f64::to_le_bytes),
                );
            }
        }
    }
    bytes
}

#[derive(Clone, Copy, PartialEq)]
enum Version {
    Two,
    OneSix,
    OneFour,
}

/// The logarithm of the product of a file's factors, by the number of each configuration.
pub fn logarithms(path: &Path) -> Result<BTreeMap<u64, f64>, String> {
    let bytes =
        fs::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    // Only the right layout ends with the file.
    let mut readings = [Version::Two, Version::OneSix, Version::OneFour].into_iter();
    readings.find_map(|version| decoded(&mut Reader(&bytes), version)).ok_or_else(|| {
        format!(
            "{} is no whole file of weights from openQCD 1.4 to 2.4: it is cut short or of another \
             kind, or its configurations' numbers do not rise, or a weight is not finite",
            path.display()
        )
    })
}

fn decoded(file: &mut Reader, version: Version) -> Option<BTreeMap<u64, f64>> {
    let factors = file.integer()? / if version == Version::Two { 2 } else { 1 };
    let mut counts =
        || (0..factors).map(|_| file.integer().filter(|&n| n > 0)).collect::<Option<Vec<_>>>();
    let parts = if version == Version::OneFour { None } else { Some(counts()?) };
    let samples = counts()?;
    if factors == 0 || version == Version::Two && file.integer()? != 0 {
        return None;
    }
    let mut logarithms = BTreeMap::new();
    while !file.0.is_empty() {
        let number = file.integer()? as u64;
        let mut sum = 0.0;
        for (n, &samples) in samples.iter().enumerate() {
            sum += file.factor(version, parts.as_ref().map_or(1, |parts| parts[n]), samples)?;
        }
        if !sum.is_finite() || logarithms.last_key_value().is_some_and(|(&last, _)| last >= number)
        {
            return None;
        }
        logarithms.insert(number, sum);
    }
    (!logarithms.is_empty()).then_some(logarithms)
}

/// What is left of a file.
struct Reader<'a>(&'a [u8]);

impl Reader<'_> {
    fn integer(&mut self) -> Option<usize> {
        i32::from_le_bytes(self.0.split_off(..4)?.try_into().ok()?).try_into().ok()
    }

    /// A `count` of numbers, each the sum of this many `doubles`.
    fn numbers(&mut self, count: usize, doubles: usize) -> Option<Vec<f64>> {
        let (words, _) = self.0.split_off(..count.checked_mul(8 * doubles)?)?.as_chunks();
        let sum = |terms: &[[u8; 8]]| terms.iter().copied().map(f64::from_le_bytes).sum::<f64>();
        Some(words.chunks(doubles).map(sum).collect())
    }

    /// The logarithm of one factor.
    fn factor(&mut self, version: Version, parts: usize, samples: usize) -> Option<f64> {
        if version != Version::Two {
            let part = |_| Some(log_of_mean(&self.numbers(2 * samples, 1)?[samples..]));
            return (0..parts).map(part).sum();
        }
        let mut array = || {
            let shape = [self.integer()?, self.integer()?, self.integer()?, self.integer()?];
            (shape == [2, parts, 2 * samples, 8]).then(|| self.numbers(parts * samples, 2))?
        };
        let (_norms, values) = (array()?, array()?);
        Some(values.chunks(samples).map(log_of_mean).sum())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    /// Two configurations with two factors of two samples, as an old release of openQCD writes them.
    fn old_file(parts: Option<i32>, values: [f64; 2]) -> Vec<u8> {
        let header = [&[2][..], &parts.map_or(vec![], |parts| vec![parts; 2]), &[2, 2]].concat();
        let mut bytes = Vec::from_iter(header.into_iter().flat_map(i32::to_le_bytes));
        for number in [4i32, 8] {
            bytes.extend(number.to_le_bytes());
            let part = [[6e5, 7e5], values].concat();
            bytes.extend(
                part.repeat(2 * parts.unwrap_or(1) as usize).into_iter().flat_map(f64::to_le_bytes),
            );
        }
        bytes
    }

    proptest! {
        #![proptest_config(seeded(60))]

        #[test]
        fn old_files_give_the_product_of_their_means_and_cut_ones_nothing(
            parts in prop::option::of(1..4), values in prop::array::uniform2(-3.0..3.0f64), cut in 1..30usize,
        ) {
            let file = tempfile::NamedTempFile::new().unwrap();
            let bytes = old_file(parts, values);
            fs::write(&file, &bytes).unwrap();
            let mean = values.iter().map(|x| (-x).exp()).sum::<f64>() / 2.0;
            let found = logarithms(file.path()).unwrap();
            prop_assert_eq!(Vec::from_iter(found.keys().copied()), [4, 8]);
            prop_assert!((found[&8] - 2.0 * f64::from(parts.unwrap_or(1)) * mean.ln()).abs() < 1e-12);
            fs::write(&file, &bytes[..bytes.len() - cut]).unwrap();
            prop_assert!(logarithms(file.path()).is_err());
        }
    }
}
