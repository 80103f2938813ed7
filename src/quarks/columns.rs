//! Solving for any number of spinors, a batch at a time. Everything here is collective.

use super::flavours::FlavourBlock;
use super::inverter::polled;
use crate::dirac::{Doublet, Spinor};
use crate::error::{Poll, Result};
use crate::progress::Progress;
use crate::runtime;
use crate::solver::{QuarkField, Resolved, Solver, Sources};

/// A quark's solver. For a doublet, sources have the flavour of the `block`.
pub struct ColumnSolver<'a> {
    pub solver: Solver<'a>,
    pub block: Option<FlavourBlock>,
}

impl ColumnSolver<'_> {
    /// The solutions for `count` sources, which are made one batch at a time and dropped after it.
    pub fn solve(&self, count: usize, sources: Sources, poll: Poll) -> Result<Vec<Spinor>> {
        let mut solutions = Vec::new();
        for batch in self.batches(count) {
            let b = batch.map(|n| self.at_source(sources(n)?)).collect::<Result<_, _>>()?;
            for solution in
                polled(poll, &mut |_, _| (), |progress| self.solver.solve(b, progress))?.0
            {
                solutions.push(self.at_sink(solution)?);
            }
        }
        Ok(solutions)
    }

    /// The same, right on every time slice, and with all flavours. The log calls the work `stage`.
    pub fn resolve(
        &self,
        count: usize,
        sources: Sources,
        stage: &str,
        poll: Poll,
    ) -> Result<Vec<Resolved>> {
        let mut progress = Progress::new(stage.into(), count);
        let mut columns = Vec::new();
        for batch in self.batches(count) {
            let first = batch.start;
            let mut show = |iteration, residual| {
                progress
                    .report(first, format_args!("iteration {iteration}, residual {residual:.1e}"));
            };
            columns.extend(polled(poll, &mut show, |progress| {
                self.solver.solve_every_slice(batch, &|n| self.at_source(sources(n)?), progress)
            })?);
        }
        Ok(columns)
    }

    /// The part of a solution that has the sink's flavour.
    pub fn at_sink(&self, solution: QuarkField) -> Result<Spinor> {
        let sink = self.block.map_or(0, |block| block.sink);
        Ok(self.by_flavour([solution])?.swap_remove(sink).remove(0))
    }

    /// For each flavour, its part of each solution.
    pub fn by_flavour(
        &self,
        solutions: impl IntoIterator<Item = QuarkField>,
    ) -> Result<Vec<Vec<Spinor>>> {
        if self.block.is_none() {
            return Ok(vec![solutions.into_iter().collect()]);
        }
        let pairs = solutions.into_iter().map(|both| Doublet::flavours(both).map(<(_, _)>::from));
        let (first, second) = pairs.collect::<runtime::Result<_>>()?;
        Ok(vec![first, second])
    }

    fn at_source(&self, source: Spinor) -> runtime::Result<QuarkField> {
        match self.block {
            Some(block) => Doublet::embedded(source, block.source),
            None => Ok(source),
        }
    }

    fn batches(&self, count: usize) -> impl Iterator<Item = std::ops::Range<usize>> + use<> {
        let width = self.solver.columns();
        (0..count).step_by(width).map(move |first| first..count.min(first + width))
    }
}
