//! Finding the near-null vectors of each level, and building cycles on them.
//!
//! The vectors start as smoothed noise. Each round of refinement builds a two-level cycle from them
//! and applies it to them, as a step of inverse iteration (Lüscher, 2007; Frommer et al., 2014).

use std::sync::Arc;

use super::Poll;
use super::coarse::Coarse;
use super::cycle::{Below, Cycle, Effort};
use super::level::Level;
use super::plan::Coarsening;
use super::smoother::Polynomial;
use super::transfer::{Blocks, Transfer};
use crate::lattice::Parity;
use crate::runtime::{MAX_COLUMNS, Result};
use crate::solver::SolveError;
use crate::solver::columns::{Columns, all};
use crate::solver::krylov::finite_or_zero;

/// The columns of noise that a smoother is fitted to.
const SAMPLES: usize = 2;

/// How often the noise is smoothed, and the rounds of refinement after that.
const SMOOTHINGS: usize = 6;
const ROUNDS: usize = 2;

/// A coarse level that has another below it. One step would leave its lowest modes unsolved, so the
/// smoother is too weak to reach the tolerance in one.
const MIDDLE: Effort = Effort { degree: 4, tolerance: 0.05, steps: 8 };

/// The coarsest level, whose high degree spares it sums over ranks.
const COARSEST: Effort = Effort { degree: 10, tolerance: 0.1, steps: 24 };

/// The coarse level during refinement. With few steps, it amplifies all the lowest modes alike, and
/// no single one takes over the vectors.
const REFINING: Effort = Effort { degree: 10, tolerance: 0.02, steps: 6 };

/// Where the vectors of a level come from.
pub enum Source {
    Adapted(Coarsening),
    Known(Arc<Transfer>),
}

/// The cycle of `level`, with a smoother of this degree and a level below for each source. Collective.
pub fn cycle<L: Level>(
    level: &L,
    degree: usize,
    sources: &[Source],
    poll: Poll,
) -> Result<Cycle, SolveError> {
    let smoother = smoother(level, degree)?;
    let Some((source, rest)) = sources.split_first() else {
        return Ok(Cycle { smoother, below: None });
    };
    let transfer = match source {
        Source::Adapted(coarsening) => {
            refined_transfer(level, &smoother, *coarsening, &mut Vec::new(), poll)?
        }
        Source::Known(transfer) => transfer.clone(),
    };
    let effort = if rest.is_empty() { COARSEST } else { MIDDLE };
    Ok(Cycle { smoother, below: Some(below(level, transfer, effort, rest, poll)?) })
}

fn below<L: Level>(
    above: &L,
    transfer: Arc<Transfer>,
    effort: Effort,
    rest: &[Source],
    poll: Poll,
) -> Result<Box<Below>, SolveError> {
    let level = Coarse::galerkin(above, &transfer, poll)?;
    Ok(Box::new(Below {
        cycle: cycle(&level, effort.degree, rest, poll)?,
        transfer,
        level,
        effort,
    }))
}

/// The transfer of the finest level from its `vectors` on earlier links, which it brings up to date, or
/// finds if there are none. Collective.
pub fn follow<L: Level>(
    level: &L,
    degree: usize,
    coarsening: Coarsening,
    vectors: &mut Vec<L::Columns>,
    poll: Poll,
) -> Result<Arc<Transfer>, SolveError> {
    refined_transfer(level, &smoother(level, degree)?, coarsening, vectors, poll)
}

fn smoother<L: Level>(level: &L, degree: usize) -> Result<Polynomial> {
    // A kernel is tuned for the columns of its first launch.
    level.applied(&level.zero(Parity::Even, MAX_COLUMNS))?;
    Polynomial::fit(level, level.noise(0..SAMPLES)?, degree)
}

fn smoothed_noise<L: Level>(
    level: &L,
    smoother: &Polynomial,
    count: usize,
    poll: Poll,
) -> Result<Vec<L::Columns>, SolveError> {
    let mut vectors = Vec::new();
    for first in (0..count).step_by(MAX_COLUMNS) {
        let mut batch = level.noise(first..count.min(first + MAX_COLUMNS))?;
        let mut v = level.zero_to_smooth(batch.count());
        v.set(&[(all(1.0), &batch)])?;
        for _ in 0..SMOOTHINGS {
            v = normalised(&smoother.remainder(level, v)?)?;
            poll()?;
        }
        batch.set(&[(all(1.0), &v)])?;
        vectors.push(batch);
    }
    Ok(vectors)
}

/// The transfer of these batches of `vectors`, which it refines once, or finds if there are none.
fn refined_transfer<L: Level>(
    level: &L,
    smoother: &Polynomial,
    coarsening: Coarsening,
    vectors: &mut Vec<L::Columns>,
    poll: Poll,
) -> Result<Arc<Transfer>, SolveError> {
    let blocks = Arc::new(Blocks::new(level, coarsening.block)?);
    let rounds = if vectors.is_empty() { ROUNDS } else { 1 };
    if vectors.is_empty() {
        *vectors = smoothed_noise(level, smoother, coarsening.vectors, poll)?;
    }
    for _ in 0..rounds {
        let transfer = Arc::new(Transfer::new(level, &blocks, vectors, 1)?);
        let cycle = Cycle {
            smoother: smoother.clone(),
            below: Some(below(level, transfer, REFINING, &[], poll)?),
        };
        for v in vectors.iter_mut() {
            let r = normalised(v)?;
            let mut fields = cycle.fields(level, r.count());
            let mut spare = r.zeros_like();
            cycle.apply(level, [v, &mut spare], &r, &mut fields, &mut L::Scratch::default())?;
            poll()?;
        }
    }
    Ok(Arc::new(Transfer::new(level, &blocks, vectors, 2)?))
}

fn normalised<C: Columns>(v: &C) -> Result<C> {
    let squares = C::dots(&[[v, v]])?[0];
    let mut unit = v.zeros_like();
    unit.set(&[(v.each(|c| finite_or_zero(squares[c].sqrt().inv())), v)])?;
    Ok(unit)
}
