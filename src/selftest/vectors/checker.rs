//! Makes test vectors, and keeps the worst deviation, the failing operations and the hash.

use std::collections::BTreeSet;

use sha2::{Digest, Sha256};

use crate::comm::Comm;
use crate::runtime::{Result, Vector, VectorSpace};
use crate::selftest::{Row, larger, noise};

/// Relative to |a + b|, but absolute where that is below 1.
pub const TOLERANCE: f64 = 10.0 * f64::EPSILON;

/// What a sample holds, and so what results are compared with.
#[derive(Clone, Copy, PartialEq)]
pub enum Data {
    /// Its label in every element: results are known in closed form.
    Constant,
    /// From −4 to 4, often exactly 0 or ±½: results come from plain loops.
    Random,
    /// Random, but the sample −2 holds this in its middle element.
    Spoilt(f64),
    /// Made for the check: results are known to the last bit.
    Exact,
}

/// A vector, and this rank's elements as they were given to it.
pub type Sample = (Vector, Vec<f64>);

pub struct Checker {
    pub space: VectorSpace,
    pub data: Data,
    /// NaN, once there has been one.
    pub worst: f64,
    comm: Comm,
    failing: BTreeSet<&'static str>,
    hash: Sha256,
}

impl Checker {
    pub fn new(space: &VectorSpace, comm: &Comm) -> Self {
        Self {
            space: space.clone(),
            data: Data::Constant,
            worst: 0.0,
            comm: comm.clone(),
            failing: BTreeSet::new(),
            hash: Sha256::new(),
        }
    }

    /// The sample of this label, which is the same on any number of ranks.
    pub fn sample(&self, label: f64) -> Result<Sample> {
        self.sample_as(label, |x| x)
    }

    /// A sample whose elements have passed through `change`.
    pub fn sample_as(&self, label: f64, change: impl Fn(f64) -> f64) -> Result<Sample> {
        let middle = self.space.length() / 2;
        let element = |i: usize| match (self.data, noise::bits(label.to_bits(), i as u64)) {
            (Data::Constant, _) => label,
            (Data::Spoilt(value), _) if i == middle && label == -2.0 => value,
            (_, bits) if bits % 16 < 3 => [0.0, 0.5, -0.5][bits as usize % 16],
            (_, bits) => 8.0 * noise::uniform(bits) - 4.0,
        };
        let elements: Vec<f64> = self.space.local().map(element).map(change).collect();
        let mut vector = Vector::new(&self.space);
        vector.host_overwrite()?.copy_from_slice(&elements);
        Ok((vector, elements))
    }

    /// The global length.
    pub fn n(&self) -> f64 {
        self.space.length() as f64
    }

    /// Compares this rank's elements with `closed` on constant data, else with `plain`.
    pub fn elements(
        &mut self,
        name: &'static str,
        z: &Vector,
        plain: impl Fn(usize) -> f64,
        closed: f64,
    ) -> Result<()> {
        let is_constant = self.data == Data::Constant;
        self.plain_elements(name, z, |i| if is_constant { closed } else { plain(i) })
    }

    pub fn plain_elements(
        &mut self,
        name: &'static str,
        z: &Vector,
        plain: impl Fn(usize) -> f64,
    ) -> Result<()> {
        z.host()?.iter().enumerate().for_each(|(i, &z)| self.compare(name, z, plain(i)));
        Ok(())
    }

    /// Compares a reduction over all ranks with `closed` on constant data, else with `plain`, and
    /// adds it to the hash.
    pub fn global(&mut self, name: &'static str, found: f64, plain: f64, closed: f64) {
        self.hash.update(if found.is_nan() { u64::MAX } else { found.to_bits() }.to_le_bytes());
        self.compare(name, found, if self.data == Data::Constant { closed } else { plain });
    }

    /// As [`Checker::global`], without any tolerance.
    pub fn exactly(&mut self, name: &'static str, found: f64, known: f64) {
        self.global(name, found, known, known);
        self.holds(name, found == known);
    }

    /// Counts as an error of 1 if the `condition` does not hold.
    pub fn holds(&mut self, name: &'static str, condition: bool) {
        self.compare(name, f64::from(condition), 1.0);
    }

    #[inline]
    pub fn compare(&mut self, name: &'static str, found: f64, expected: f64) {
        if found == expected || found.is_nan() && expected.is_nan() {
            return;
        }
        let error = (found - expected).abs() / (found + expected).abs().max(1.0);
        self.worst = larger(self.worst, error);
        if error.is_nan() || error > TOLERANCE {
            self.failing.insert(name);
        }
    }

    /// Every rank's numbers. Collective.
    pub fn gathered(&self, numbers: &[f64]) -> Vec<f64> {
        let bytes = self.comm.all_gather(bytemuck::cast_slice(numbers)).concat();
        bytes.as_chunks().0.iter().copied().map(f64::from_ne_bytes).collect()
    }

    /// The sum of every rank's [`compensated`] sum. Collective.
    pub fn total(&self, local: [f64; 2]) -> f64 {
        compensated(self.gathered(&local)).iter().sum()
    }

    /// Names what failed on any rank, and gives the hash of the reductions' bits. Collective.
    pub fn report(self, row: &mut Row) {
        let ours = Vec::from_iter(self.failing).join(" ");
        let all = self.comm.all_gather(ours.as_bytes()).join(&b' ');
        let all = String::from_utf8_lossy(&all);
        let failing = Vec::from_iter(BTreeSet::from_iter(all.split_whitespace()));
        let hash = self.hash.finalize();
        row.detail("hash", hash[..8].iter().map(|byte| format!("{byte:02x}")).collect::<String>());
        if !failing.is_empty() {
            row.detail("failing", failing.join(" "));
        }
    }
}

/// A sum and what its roundings lost, by Neumaier's method. A bare loop would be less accurate
/// than the tolerance.
pub fn compensated(terms: impl IntoIterator<Item = f64>) -> [f64; 2] {
    let (mut sum, mut lost) = (0.0f64, 0.0);
    for term in terms {
        let next = sum + term;
        lost += if sum.abs() >= term.abs() { sum - next + term } else { term - next + sum };
        sum = next;
    }
    [sum, if sum.is_finite() { lost } else { 0.0 }]
}

/// NaN if either is.
pub fn smaller(a: f64, b: f64) -> f64 {
    -larger(-a, -b)
}
