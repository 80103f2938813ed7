//! The factors that turn the weight with which links were made into that of their quarks' determinants.
//!
//! With X = D̂†D̂, a factor 1 / det R(X) is the mean of r = exp(−η†(R − 1)η) over Gaussian noise η (Lüscher and
//! Palombi, 2008). Everything that computes is collective.

use std::f64::consts::SQRT_2;

use serde::{Deserialize, Serialize};

use super::inverter::Inverter;
use super::polling::polled;
use super::quark::Quark;
use super::spectrum;
use crate::action::{QuarkOperator, Shift};
use crate::dirac::{gamma5, gaussian_spinor};
use crate::error::{JobError, Poll, Result};
use crate::lattice::{Field, Parity, Sites};
use crate::math::random::Key;
use crate::math::rational::{Approximation, Degree, Rational, WIDEST, residues, squares};
use crate::measure::COLUMNS;
use crate::solver::{QuarkField, Settings};
use crate::update::hmc::Regulator;

/// The accuracy of the rational function that stands for 1/√x itself, and the least of its solves.
const EXACT: f64 = 1e-11;

/// What a weight corrects.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "factor", rename_all = "snake_case")]
pub enum Factor {
    /// The twisted mass of two flavours.
    TwistedMass { regulator: Regulator },
    /// The rational function of one flavour or of a doublet.
    Rational { poles: usize, range: [f64; 2] },
    /// The modulus of one flavour's determinant.
    Sign,
}

impl Factor {
    /// As a result spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::TwistedMass { .. } => "twisted_mass",
            Self::Rational { .. } => "rational",
            Self::Sign => "sign",
        }
    }
}

impl std::fmt::Display for Factor {
    fn fmt(&self, to: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::TwistedMass { regulator: Regulator { kind, mu } } => {
                write!(to, "regulator {mu:?} of kind {kind}")
            }
            Self::Rational { poles, range } => write!(to, "{poles} poles for {range:?}"),
            Self::Sign => write!(to, "sign"),
        }
    }
}

/// One factor of a configuration's weight.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Weight {
    /// 1 or −1.
    pub sign: i8,
    /// The logarithm of its modulus.
    pub log: f64,
    /// The samples −ln r of each part. The modulus is the product over the parts of their mean r.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub samples: Vec<Vec<f64>>,
    /// The η†η of those samples.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub norms: Vec<Vec<f64>>,
}

/// ln of the mean of exp(−x), which may be far beyond the range of a number.
pub fn log_of_mean(samples: &[f64]) -> f64 {
    let least = samples.iter().copied().fold(f64::INFINITY, f64::min);
    (samples.iter().map(|x| (least - x).exp()).sum::<f64>() / samples.len() as f64).ln() - least
}

impl Weight {
    /// From each part's pairs of −ln r and η†η.
    fn of_parts(parts: Vec<Vec<(f64, f64)>>) -> Result<Self> {
        let (samples, norms): (Vec<Vec<_>>, _) =
            parts.into_iter().map(|part| part.into_iter().unzip()).unzip();
        let log: f64 = samples.iter().map(|part| log_of_mean(part)).sum();
        let refusal = || JobError::Failed("the weight is not finite".into());
        log.is_finite().then_some(Self { sign: 1, log, samples, norms }).ok_or_else(refusal)
    }

    /// The factor itself.
    pub fn value(&self) -> f64 {
        f64::from(self.sign) * self.log.exp()
    }
}

/// The sign of det D, given the `quark`'s operator.
pub fn of_sign(operator: &QuarkOperator, quark: &Quark, poll: Poll) -> Result<Weight> {
    Ok(Weight { sign: spectrum::determinant_sign(operator, quark, poll)?, ..Weight::default() })
}

/// det X over the regulated determinant, in parts between the rising twisted masses 0, the `splits` and the
/// regulator's own. Each part has this much `noise`.
pub fn of_regulator(
    inverter: &Inverter,
    regulator: Regulator,
    splits: &[f64],
    noise: usize,
    key: Key,
    poll: Poll,
) -> Result<Weight> {
    let masses = [&[0.0], splits, &[regulator.mu]].concat();
    let mut parts = Vec::new();
    for (part, ends) in masses.windows(2).enumerate() {
        let (low, high) = (ends[0].powi(2), ends[1].powi(2));
        let mut samples = Vec::new();
        for batch in Vec::from_iter(part * noise..(part + 1) * noise).chunks(COLUMNS) {
            let draw = |&n: &usize| gaussian_spinor(inverter.links(), 1, key, n as u32);
            let eta = batch.iter().map(draw).collect::<Result<Vec<_>, _>>()?;
            let norms = squared_norms(&eta)?;
            // With a and b the squares of the two masses, the first kind has R − 1 = (b − a) / (X + a), and the
            // second (b − a) [(a + b) / (X + a) + a (b − a) / (X + a)²] / (X + 2b).
            let (source, factor) = match regulator.kind {
                1 => (eta, 1.0),
                _ => (twisted_solve(inverter, SQRT_2 * ends[1], &eta, poll)?, low + high),
            };
            let once = twisted_solve(inverter, ends[0], &source, poll)?;
            drop(source);
            let mut sums =
                Vec::from_iter(squared_norms(&once)?.iter().map(|square| factor * square));
            if regulator.kind == 2 && low > 0.0 {
                let twice = squared_norms(&twisted_solve(inverter, ends[0], &once, poll)?)?;
                sums.iter_mut()
                    .zip(twice)
                    .for_each(|(sum, square)| *sum += low * (high - low) * square);
            }
            samples.extend(sums.iter().map(|sum| (high - low) * sum).zip(norms));
        }
        parts.push(samples);
    }
    Weight::of_parts(parts)
}

fn squared_norms(fields: &[Field]) -> Result<Vec<f64>> {
    Ok(fields.iter().map(Field::norm2).collect::<Result<_, _>>()?)
}

/// (γ₅D̂ + iμ)⁻¹ times each column on the even sites.
fn twisted_solve(
    inverter: &Inverter,
    mu: f64,
    columns: &[Field],
    poll: Poll,
) -> Result<Vec<Field>> {
    let twisted = if mu == 0.0 {
        inverter.clone()
    } else {
        inverter.with_nearby(inverter.operator().shifted(Shift::Twist(mu))?, poll)?
    };
    let source = |n: usize| {
        let odd =
            Field::new(columns[n].lattice(), Sites::Only(Parity::Odd), columns[n].components());
        Ok(QuarkField([gamma5(&columns[n])?, odd]))
    };
    let solutions = twisted.solver()?.solve(columns.len(), &source, poll)?;
    Ok(solutions.into_iter().map(|QuarkField([even, _])| even).collect())
}

/// det(√X R(X)) for Zolotarev's R of these `poles` and this `range`. A far better approximation over the
/// measured spectrum stands for 1/√X, so the factor is right even where that leaves the range.
pub fn of_rational(
    operator: &QuarkOperator,
    quark: &Quark,
    poles: usize,
    range: [f64; 2],
    noise: usize,
    key: Key,
    poll: Poll,
) -> Result<Weight> {
    let gauge = operator.hopping().expect("only Wilson quarks have weights").gauge();
    let flavours = quark.flavours();
    let settings =
        Settings { tolerance: quark.solver.tolerance.min(EXACT), ..quark.solver.settings() };
    let solver = operator.in_the_sea().multi_shift(settings, gauge.lattice().device().is_gpu())?;
    let draw = |n: usize| gaussian_spinor(gauge, flavours, key, n as u32);
    let [low, high] =
        polled(poll, &mut |_, _| (), |progress| solver.singular_range(&draw(noise)?, progress))?;
    if low < WIDEST[0].max(1e-9 * high) {
        return Err(JobError::Failed(format!(
            "the quark has a zero mode, so its weight is 0 or unknown: its smallest singular value is {low:.1e}"
        )));
    }
    let used = Approximation { power: 0.5, range, degree: Degree::Poles(poles) };
    let exact = Approximation {
        power: 0.5,
        range: [0.5 * low, 1.1 * high],
        degree: Degree::Accuracy(EXACT),
    };

    // A constant times Π (X + zero²) / (X + pole²) η.
    let times = |constant: f64, zeros: &[f64], poles: &[f64], eta: &Field| -> Result<Field> {
        let poles = squares(poles);
        let (solutions, _) =
            polled(poll, &mut |_, _| (), |progress| solver.solve(&poles, eta, progress))?;
        let mut sum = eta.zeros_like();
        for (x, residue) in
            solutions.iter().zip(residues(&squares(zeros), &poles)).chain([(eta, 1.0)])
        {
            sum.add_multiple(constant * residue, x)?;
        }
        Ok(sum)
    };
    let (Rational { mu, nu }, of_exact) = (used.rational(), exact.rational());
    let sample = |n: usize| {
        let eta = draw(n)?;
        let left = times(exact.normalisation(), &of_exact.nu, &of_exact.mu, &eta)?;
        let right = times(1.0 / used.normalisation(), &mu, &nu, &eta)?;
        let norm = eta.norm2()?;
        Ok((left.dot(&right)?.re - norm, norm))
    };
    Weight::of_parts(vec![(0..noise).map(sample).collect::<Result<_>>()?])
}
