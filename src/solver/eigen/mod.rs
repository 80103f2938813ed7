//! The lowest eigenpairs of a Hermitian operator, on the lattice or on all time slices at once.
//!
//! This is block Davidson with thick restarts and a Chebyshev filter (Zhou and Saad, 2007). Each
//! iteration filters the Ritz vectors that have not converged, adds them to the basis, and keeps the
//! lowest Ritz vectors of the whole. Unlike Lanczos, it can fit the filter to its latest Ritz values, it
//! filters in single precision and twelve columns at a time, it always knows the true residuals, and it
//! misses no copy of a degenerate eigenvalue.

mod basis;
mod filter;
mod linear;
#[cfg(test)]
mod tests;

use tracing::debug;

pub use basis::orthonormalise;
use basis::{projection, rayleigh_ritz};
use filter::{Filter, ends_of_spectrum};
pub use linear::{Eigenpairs, eigenpairs};

use super::{Progress, SolveError};
use crate::lattice::{Block, Domain};
use crate::math::dense::diagonal;
use crate::math::random::Key;
use crate::runtime::{MAX_COLUMNS, Precision, Result};

/// The most eigenpairs. The dense work on the host grows with their cube.
pub const MAX_EIGENPAIRS: usize = 1024;

/// The iterations without halving the worst residual after which it has stalled.
const PATIENCE: usize = 15;

/// The size of the noise that is added to residuals, so that even those that vanish give new directions.
const PERTURBATION: f64 = 1e-24;

/// An operator A = A†. Every method that computes is collective.
pub trait Hermitian {
    /// What its vectors live on.
    fn domain(&self) -> Domain {
        Domain::Lattice
    }

    /// The complex numbers of a vector.
    fn dimension(&self) -> usize;

    /// One column in double precision, random and with the same bits on any ranks.
    fn noise(&self, key: Key, number: u32) -> Result<Block>;

    /// Whether it also takes fields in single precision.
    fn has_single_precision(&self) -> bool {
        true
    }

    /// Sets `out` to A `x` for up to twelve columns. It may exchange the halos of `x`, and overwrite
    /// `between`. All three are of one kind.
    fn apply(&self, out: &mut Block, x: &mut Block, between: &mut Block) -> Result<()>;

    /// A `x` in new fields.
    fn times(&self, x: &mut Block) -> Result<Block> {
        let [mut out, mut between] = [(); 2].map(|()| x.zeros(x.len(), x.precision()));
        self.apply(&mut out, x, &mut between).map(|()| out)
    }
}

/// Eigenvalues in rising order and the norms of A v − λ v, as `[domain][n]`, with orthonormal vectors.
pub struct Spectrum {
    pub values: Vec<Vec<f64>>,
    pub residuals: Vec<Vec<f64>>,
    pub vectors: Block,
}

/// The numbers of vectors that a search holds.
#[derive(Clone, Copy)]
pub struct Sizes {
    /// Those that are filtered: the wanted ones, and a few more that speed up the last of them.
    block: usize,
    /// Those that a restart keeps.
    kept: usize,
}

impl Sizes {
    pub fn of(count: usize, dimension: usize) -> Self {
        let block = count + (count / 16).max(2);
        let kept = block + (block / 2).max(8);
        // A basis that would fill most of the space may as well be all of it.
        if 3 * (block + kept) > 2 * dimension {
            return Self { block: dimension, kept: dimension };
        }
        Self { block, kept }
    }

    /// The memory at the peak in vectors of double precision, beside the scratch of a [`Block`].
    pub fn vectors(self) -> usize {
        let basis = self.kept + if self.kept == self.block { 0 } else { self.block };
        // An operator has three blocks of columns.
        basis + 3 * self.block.min(MAX_COLUMNS)
    }
}

/// The lowest `count` eigenpairs. `tolerance` gives the residual that all must reach, from the highest
/// of their eigenvalues. `progress` hears of the columns that A has been applied to. Collective.
pub fn lowest(
    a: &dyn Hermitian,
    count: usize,
    tolerance: &dyn Fn(f64) -> f64,
    progress: Progress,
) -> Result<Spectrum, SolveError> {
    let mut search = Search::start(a, count)?;
    let (mut best, mut best_at) = (f64::INFINITY, 0);
    for iteration in 0.. {
        let (residuals, norms) = search.residuals()?;
        let target = tolerance(mean(&search.values, count - 1));
        let worst = (0..count).map(|n| largest(&norms, n)).fold(0.0, f64::max);
        if worst <= target {
            return Ok(search.finish(norms));
        }
        if worst < 0.5 * best {
            (best, best_at) = (worst, iteration);
        }
        if iteration - best_at > PATIENCE || search.basis.len() == a.dimension() {
            return Err(SolveError::NoEigenpairs { shortfall: worst / target });
        }

        let filter = search.filter(&norms, worst / target)?;
        debug!(
            "eigenpairs, iteration {iteration}: residual {worst:.1e} for {target:.1e}, {filter:?}"
        );
        let is_open = |n: usize| n >= count || largest(&norms, n) > 0.5 * target;
        let (mut directions, open_values) = search.select(residuals, is_open)?;
        // The filtered columns go to the back, so all end up in their old order.
        for values in open_values.chunks(MAX_COLUMNS) {
            let mut step = || {
                search.products += values.len();
                progress(search.products, worst).continue_value().ok_or(SolveError::Interrupted)
            };
            let filtered =
                filter.apply(a, directions.take_front(values.len()), values, &mut step)?;
            directions.append(filtered);
        }
        search.extend(directions)?;
    }
    unreachable!("the iterations end by returning")
}

/// Entry `n` of a table `[domain][n]`, averaged over the domains.
fn mean(table: &[Vec<f64>], n: usize) -> f64 {
    table.iter().map(|row| row[n]).sum::<f64>() / table.len() as f64
}

/// Its largest value on any domain.
fn largest(table: &[Vec<f64>], n: usize) -> f64 {
    table.iter().map(|row| row[n]).fold(f64::NEG_INFINITY, f64::max)
}

struct Search<'a> {
    a: &'a dyn Hermitian,
    count: usize,
    sizes: Sizes,
    /// Ritz vectors, and their values as `[domain][n]`.
    basis: Block,
    values: Vec<Vec<f64>>,
    /// The bottom and the top of the spectrum, once a filter has needed them.
    ends: Option<[f64; 2]>,
    /// The number of the last random column. The first is 0, and 1 is kept for the `ends`.
    draws: u32,
    /// The columns that filters have applied A to.
    products: usize,
}

impl<'a> Search<'a> {
    fn start(a: &'a dyn Hermitian, count: usize) -> Result<Self, SolveError> {
        assert!((1..=a.dimension()).contains(&count), "the space has no {count} eigenpairs");
        let sizes = Sizes::of(count, a.dimension());
        let basis = a.noise(Self::key(), 0)?;
        let mut search =
            Self { a, count, sizes, basis, values: Vec::new(), ends: None, draws: 1, products: 0 };
        for _ in 1..sizes.block {
            let column = search.noise()?;
            search.basis.append(column);
        }
        orthonormalise(&mut search.basis, None, a.domain())?;
        let projected = projection(a, &mut search.basis, 0)?;
        search.values =
            rayleigh_ritz(&mut search.basis, &|d| projected[d].clone(), sizes.kept, a.domain())?;
        Ok(search)
    }

    fn key() -> Key {
        Key::new(0, "eigenvectors", "")
    }

    fn noise(&mut self) -> Result<Block> {
        self.draws += 1;
        self.a.noise(Self::key(), self.draws)
    }

    /// A v − λ v for the vectors of the block, and its norms.
    fn residuals(&self) -> Result<(Block, Vec<Vec<f64>>), SolveError> {
        let domain = self.a.domain();
        let mut all = self.basis.zeros(0, Precision::Double);
        let is_whole = self.basis.len() == self.a.dimension();
        let columns = Vec::from_iter(0..if is_whole { self.count } else { self.sizes.block });
        for columns in columns.chunks(MAX_COLUMNS) {
            let mut v = self.basis.copied(columns, Precision::Double)?;
            let mut residuals = self.a.times(&mut v)?;
            // (v, A v) times (−λ, 1)ᵀ is the residual.
            let shifted = |values: &Vec<f64>| {
                let mut factors = -diagonal(&values[columns[0]..][..columns.len()]);
                factors.resize_vertically_mut(2 * columns.len(), 0.0.into());
                factors.rows_mut(columns.len(), columns.len()).fill_with_identity();
                factors
            };
            residuals.mix(Some(&v), &Vec::from_iter(self.values.iter().map(shifted)), domain)?;
            all.append(residuals);
        }
        let norms = all.norms(domain)?;
        let is_finite = norms.iter().flatten().all(|norm| norm.is_finite());
        is_finite.then_some((all, norms)).ok_or(SolveError::NotFiniteOperator)
    }

    /// The `residuals` of the vectors that are to be filtered, with a little noise, and their Ritz values.
    fn select(
        &mut self,
        mut residuals: Block,
        is_open: impl Fn(usize) -> bool,
    ) -> Result<(Block, Vec<f64>)> {
        let mut selected = residuals.zeros(0, Precision::Double);
        let mut values = Vec::new();
        for n in 0..self.sizes.block {
            let mut residual = residuals.take_front(1);
            if is_open(n) {
                residual.add_multiples(|_| PERTURBATION, &self.noise()?)?;
                selected.append(residual);
                values.push(mean(&self.values, n));
            }
        }
        Ok((selected, values))
    }

    /// The filter for Ritz vectors with these residuals, which must still fall by a factor `shortfall`.
    fn filter(&mut self, residuals: &[Vec<f64>], shortfall: f64) -> Result<Filter, SolveError> {
        let [bottom, top] = match self.ends {
            Some(ends) => ends,
            None => *self.ends.insert(ends_of_spectrum(self.a, self.a.noise(Self::key(), 1)?)?),
        };
        let values = &self.values;
        // While residuals are large, the Ritz values say little of the gap.
        let above_block = largest(values, self.sizes.block - 1) + mean(residuals, self.count - 1);
        let cut = mean(values, self.basis.len() - 1).max(above_block);
        Ok(Filter::new(
            [mean(values, 0), mean(values, self.count - 1)],
            [bottom, cut, top],
            shortfall,
        ))
    }

    /// Adds these directions to the basis, and restarts with its lowest Ritz vectors.
    fn extend(&mut self, mut directions: Block) -> Result<(), SolveError> {
        let domain = self.a.domain();
        let old = self.basis.len();
        let new = directions.len();
        orthonormalise(&mut directions, Some(&self.basis), domain)?;
        self.basis.append(directions);
        let columns = projection(self.a, &mut self.basis, old)?;
        let values = &self.values;
        let projected = |d: usize| {
            let mut matrix = diagonal(&values[d]).resize(old + new, old + new, 0.0.into());
            matrix.rows_mut(old, new).copy_from(&columns[d].adjoint());
            matrix.columns_mut(old, new).copy_from(&columns[d]);
            matrix
        };
        self.values = rayleigh_ritz(&mut self.basis, &projected, self.sizes.kept, domain)?;
        Ok(())
    }

    fn finish(mut self, mut residuals: Vec<Vec<f64>>) -> Spectrum {
        self.basis.truncate(self.count);
        self.values.iter_mut().chain(&mut residuals).for_each(|row| row.truncate(self.count));
        Spectrum { values: self.values, residuals, vectors: self.basis }
    }
}
