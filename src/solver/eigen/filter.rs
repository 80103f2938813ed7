//! The Chebyshev filter, and the ends of the spectrum that it needs.
//!
//! Let p be the Chebyshev polynomial that is smallest on the unwanted part of the spectrum. For a Ritz
//! pair (θ, v) with the residual r, p(A) v = p(θ) v + q(A) r. The basis has v already, so only q(A) r is
//! computed, and its rounding errors shrink with r. That is why single precision will do.

use super::Hermitian;
use crate::lattice::{Block, Domain};
use crate::math::dense::{Dense, hermitian_eigen, is_finite};
use crate::runtime::fused::Fused;
use crate::runtime::{Precision, Result};
use crate::solver::SolveError;

/// The logarithm of the factor by which a filter raises the highest wanted vector above the unwanted ones.
const GAIN: f64 = 4.0;

/// The logarithms of the most that it may raise one wanted vector above another, and any vector at all.
/// Both follow from single precision.
const LARGEST_SPREAD: f64 = 10.0;
const LARGEST_GAIN: f64 = 40.0;

/// The rest of an iteration costs about as much as this many degrees, so a filter gets them on top.
const OVERHEAD: f64 = 14.0;

const LEAST_DEGREE: usize = 2;
const MOST_DEGREE: usize = 10_000;

/// The ratio of the spectrum's width to the gap up to which single precision resolves the gap.
const SINGLE_REACH: f64 = 1e6;

/// After this many steps of Lanczos, the highest Ritz value misses a tenth of the spectrum's width with a
/// probability of 10⁻⁶ (Kuczyński and Woźniakowski, 1992).
const LANCZOS_STEPS: usize = 40;

/// A polynomial that damps the interval `centre` ± `radius`.
#[derive(Debug)]
pub struct Filter {
    centre: f64,
    radius: f64,
    degree: usize,
    needs_double: bool,
}

impl Filter {
    /// For wanted eigenvalues from `lowest` to `highest`, whose residuals must fall by a factor `shortfall`.
    /// The spectrum reaches from about `bottom` to `top`, and is unwanted from `cut` on.
    pub fn new([lowest, highest]: [f64; 2], [bottom, cut, top]: [f64; 3], shortfall: f64) -> Self {
        let top = top.max(cut + 0.1 * (cut - lowest));
        let (centre, radius) = ((top + cut) / 2.0, (top - cut) / 2.0);
        // Just below the interval, the polynomial grows by this logarithm with each degree.
        let rate = |value: f64| (2.0 * (cut - value) / radius).sqrt();
        // About ln(shortfall), and a margin.
        let needed = 2.0 + 0.7 * f64::from(shortfall.log2() as i32);
        let limits = [
            needed / rate(highest),
            LARGEST_SPREAD / (rate(lowest) - rate(highest)),
            LARGEST_GAIN / rate(bottom.min(lowest)),
        ];
        let degree = limits.into_iter().fold(GAIN / rate(highest) + OVERHEAD, f64::min);
        let degree = (degree.ceil() as usize).clamp(LEAST_DEGREE, MOST_DEGREE);
        Self { centre, radius, degree, needs_double: top - lowest > SINGLE_REACH * (cut - highest) }
    }

    /// q(A) r / p(θ) for up to twelve residuals r and their Ritz `values` θ. It calls `step` for each
    /// application of A. Collective.
    pub fn apply(
        &self,
        a: &dyn Hermitian,
        residuals: Block,
        values: &[f64],
        step: &mut dyn FnMut() -> Result<(), SolveError>,
    ) -> Result<Block, SolveError> {
        let Self { centre, radius, .. } = *self;
        let is_single = a.has_single_precision() && !self.needs_double;
        let precision = if is_single { Precision::Single } else { Precision::Double };
        let r = residuals.into_precision(precision)?;
        let [mut now, mut before, mut product, mut between] =
            [(); 4].map(|()| r.zeros(r.len(), r.precision()));
        let xi = Vec::from_iter(values.iter().map(|value| (centre - value) / radius));
        // The ratio of the last two Chebyshev polynomials at ξ.
        let mut sigma = Vec::from_iter(xi.iter().map(|xi| 1.0 / xi));
        now.add_multiples(|c| -sigma[c] / radius, &r)?;
        for _ in 1..self.degree {
            a.apply(&mut product, &mut now, &mut between)?;
            let next =
                Vec::from_iter(xi.iter().zip(&sigma).map(|(xi, sigma)| 1.0 / (2.0 * xi - sigma)));
            for (n, before) in before.0.iter_mut().enumerate() {
                let mut pass = Fused::new(r.len());
                let [u, au, r] = [&now, &product, &r].map(|block| pass.read(&block.0[n]));
                let new = pass.update(before);
                pass.scale(new, |c| -next[c] * sigma[c], new);
                pass.real_axpy(au, |_| 1.0, r, au);
                pass.real_axpy(au, |_| -centre, u, au);
                pass.real_axpy(new, |c| -2.0 * next[c] / radius, au, new);
                pass.run()?;
            }
            std::mem::swap(&mut now, &mut before);
            sigma = next;
            step()?;
        }
        drop((r, before, product, between));
        Ok(now.into_precision(Precision::Double)?)
    }
}

/// About the lowest eigenvalue, and a number a little above all, by Lanczos from a random column. Collective.
pub fn ends_of_spectrum(a: &dyn Hermitian, start: Block) -> Result<[f64; 2], SolveError> {
    let norm = |column: &Block| -> Result<f64> { Ok(column.norms(Domain::Lattice)?[0][0]) };
    let scaled = |column: &Block, factor: f64| {
        let mut scaled = column.zeros(1, Precision::Double);
        scaled.add_multiples(|_| factor, column).map(|()| scaled)
    };
    let mut now = scaled(&start, 1.0 / norm(&start)?)?;
    let mut before = start;
    let mut beta = 0.0;
    let mut tridiagonal = Dense::zeros(LANCZOS_STEPS + 1, LANCZOS_STEPS + 1);
    let mut steps = 0;
    while steps < LANCZOS_STEPS {
        let mut next = a.times(&mut now)?;
        let alpha = now.gram(&next, Domain::Lattice)?[0][(0, 0)].re;
        next.add_multiples(|_| -alpha, &now)?;
        next.add_multiples(|_| -beta, &before)?;
        let size = alpha.abs() + beta;
        beta = norm(&next)?;
        tridiagonal[(steps, steps)] = alpha.into();
        tridiagonal[(steps, steps + 1)] = beta.into();
        tridiagonal[(steps + 1, steps)] = beta.into();
        steps += 1;
        // An operator with few distinct eigenvalues has shown them all.
        if beta <= 1e-10 * size {
            break;
        }
        before = std::mem::replace(&mut now, scaled(&next, 1.0 / beta)?);
    }
    if !is_finite(&tridiagonal) {
        return Err(SolveError::NotFiniteOperator);
    }
    let (values, _) = hermitian_eigen(&tridiagonal.view((0, 0), (steps, steps)).into_owned());
    Ok([values[0], values[steps - 1] + 0.1 * (values[steps - 1] - values[0])])
}
