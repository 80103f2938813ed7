//! Quark loops L(t) = −Σₓ exp(iq·x) tr[K D⁻¹], estimated with noise.

use num_complex::Complex64;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::inverter::Inverter;
use super::operators::Operator;
use super::quark::Quark;
use crate::dirac::SPINOR_REALS;
use crate::error::{Poll, Result};
use crate::gauge::Gauge;
use crate::lattice::AXES;
use crate::math::random::Key;
use crate::measure::{self, COLUMNS, Correlators, Partition, Projection};
use crate::params::{Checked, Fault};
use crate::progress::Progress;

/// The most columns that one estimate solves for.
const MAX_SOLVES: usize = 10_000_000;

/// An index of which each value gets a vector of noise of its own.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Dilution {
    /// Four vectors.
    Spin,
    /// Three.
    Colour,
    /// One for each slice.
    Time,
}

/// How a trace is estimated.
#[derive(Clone, Debug)]
pub struct Estimator {
    /// The independent samples.
    pub noise: usize,
    pub dilution: Vec<Dilution>,
    pub spacing: [usize; 4],
}

/// One operator's loops, as `[transfer][t]`.
#[derive(Clone, Debug)]
pub struct Loop {
    /// Its name.
    pub operator: String,
    /// The mean over the samples.
    pub values: Correlators,
    /// The standard errors of the real and of the imaginary parts, unless one sample leaves them unknown.
    pub errors: Option<Correlators>,
}

impl Estimator {
    fn partition(&self, slices: usize) -> Partition {
        let parts = |index: Dilution, all: usize, otherwise: usize| {
            if self.dilution.contains(&index) { all } else { otherwise }
        };
        let [x, y, z, t] = self.spacing;
        let spacing = [x, y, z, parts(Dilution::Time, slices, t)];
        Partition {
            reals: SPINOR_REALS,
            spins: parts(Dilution::Spin, 4, 1),
            colours: parts(Dilution::Colour, 3, 1),
            spacing,
        }
    }

    /// The columns that it solves for on a lattice with this many time slices.
    pub fn solves(&self, slices: usize) -> usize {
        self.noise.saturating_mul(self.partition(slices).parts())
    }

    /// Refuses what has no meaning for this `quark`.
    pub fn suits(&self, operators: &[Operator], quark: &Quark) -> Checked<()> {
        Operator::suit(operators, quark).map_err(|fault| fault.within("operators"))?;
        match self.dilution.contains(&Dilution::Spin) {
            true => {
                quark.require_spin("dilution in spin").map_err(|fault| fault.within("dilution"))
            }
            false => Ok(()),
        }
    }

    /// Refuses what cannot be done on a lattice of this size.
    pub fn fits(&self, size: [usize; 4]) -> Checked<()> {
        if let Some(mu) = (0..4).find(|&mu| self.spacing[mu] > size[mu]) {
            let message = format!(
                "a spacing of {} is past the {} sites along {}",
                self.spacing[mu], size[mu], AXES[mu]
            );
            return Err(Fault::new(message).within(mu).within("spacing"));
        }
        let solves = self.solves(size[3]);
        if solves > MAX_SOLVES {
            return Err(Fault::at(
                "noise",
                format!("these loops take {solves} solves, past the limit of {MAX_SOLVES}"),
            )
            .help("take less noise, less dilution or a smaller spacing"));
        }
        Ok(())
    }

    /// The loops of the inverter's quark with the noise of this `key`. Derivatives and Wilson lines have these
    /// `links`. Collective.
    pub fn measure(
        &self,
        inverter: &Inverter,
        operators: &[Operator],
        transfers: &[[i32; 3]],
        links: &Gauge,
        key: Key,
        poll: Poll,
    ) -> Result<Vec<Loop>> {
        let size = links.lattice().geometry().size();
        let partition = Partition { reals: inverter.quark().reals(), ..self.partition(size[3]) };
        let operators = Operator::of_quark(operators, inverter.quark());
        let (parts, solves) = (partition.parts(), self.solves(size[3]));
        let opposite = Vec::from_iter(transfers.iter().map(|q| q.map(|n| -n)));
        let projection = &mut Projection::new(links.lattice(), [0; 4], &opposite)?;
        let bilinears = Vec::from_iter(operators.iter().map(|operator| operator.bilinear));
        let zeros = vec![projection.zeros(); operators.len()];
        let mut sample = zeros.clone();
        let mut moments = Moments { count: 0, means: zeros.clone(), squares: zeros.clone() };
        let noise = |n: usize| partition.noise(links, key, n / parts, n % parts);
        let mut progress = Progress::new("estimating loops".into(), solves);
        let solver = inverter.solver()?;

        // The batches do not depend on the memory, since they fix the order of the sums.
        for first in (0..solves).step_by(COLUMNS) {
            progress.report(first, format_args!("{} sample(s) done", moments.count));
            let batch = Vec::from_iter(first..solves.min(first + COLUMNS));
            let solutions = solver.solve(batch.len(), &|c| noise(first + c), poll)?;
            for columns in batch.chunk_by(|a, b| a / parts == b / parts) {
                let right = &solutions[columns[0] - first..][..columns.len()];
                let found = if let Some(links) = inverter.operator_links(links) {
                    // The bilinears bring a γ₅ of their own.
                    let turned = |&n: &usize| noise(n)?.times_gamma5();
                    let left = columns.iter().map(turned).collect::<Result<Vec<_>, _>>()?;
                    measure::bilinears([&left, right], &bilinears, links, projection, poll)?
                } else {
                    let left = columns.iter().map(|&n| noise(n)).collect::<Result<Vec<_>, _>>()?;
                    measure::staggered::mesons([right, &left], &[0], [0; 4], projection)?
                };
                sample
                    .iter_mut()
                    .zip(&found)
                    .for_each(|(sum, term)| measure::add_multiple(sum, -1.0, term));
                if (columns[0] + columns.len()).is_multiple_of(parts) {
                    moments.add(&std::mem::replace(&mut sample, zeros.clone()));
                }
            }
        }
        let has_errors = self.noise > 1 || partition.is_complete(size);
        Ok(moments.into_loops(operators, has_errors))
    }
}

/// Running means, and the squared deviations of real and imaginary parts from them (Welford, 1962).
struct Moments {
    count: usize,
    means: Vec<Correlators>,
    squares: Vec<Correlators>,
}

impl Moments {
    fn add(&mut self, sample: &[Correlators]) {
        self.count += 1;
        let count = self.count as f64;
        let sums = self
            .means
            .iter_mut()
            .flatten()
            .flatten()
            .zip(self.squares.iter_mut().flatten().flatten());
        for ((mean, square), value) in sums.zip(sample.iter().flatten().flatten()) {
            let deviation = value - *mean;
            *mean += deviation / count;
            *square +=
                Complex64::new(deviation.re.powi(2), deviation.im.powi(2)) * (count - 1.0) / count;
        }
    }

    fn into_loops(self, operators: &[Operator], has_errors: bool) -> Vec<Loop> {
        let pairs = (self.count * (self.count - 1)).max(1) as f64;
        let error = |z: &Complex64| Complex64::new((z.re / pairs).sqrt(), (z.im / pairs).sqrt());
        let mut loops = Vec::new();
        for ((operator, values), squares) in operators.iter().zip(self.means).zip(self.squares) {
            let errors = || squares.iter().map(|row| row.iter().map(error).collect()).collect();
            loops.push(Loop {
                operator: operator.name.clone(),
                values,
                errors: has_errors.then(errors),
            });
        }
        loops
    }
}
