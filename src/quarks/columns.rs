//! Solving for any number of quark fields, a batch at a time. Everything here is collective.

use super::flavours::FlavourBlock;
use super::polling::polled;
use crate::action::QuarkOperator;
use crate::dirac::Spinor;
use crate::error::{Poll, Result};
use crate::lattice::Field;
use crate::progress::Progress;
use crate::runtime;
use crate::solver::{QuarkField, Report, Resolved, Solver, Sources};

/// A quark's solver. For a doublet, sources have the flavour of the `block`.
pub struct ColumnSolver<'a> {
    pub solver: Solver<'a>,
    pub operator: &'a QuarkOperator,
    pub block: Option<FlavourBlock>,
}

/// A column that is right on every time slice.
pub struct Column {
    /// All that it gives [at the sink](QuarkOperator::at_sink).
    pub sinks: Vec<Spinor>,
    /// Those of the solution.
    pub slice_norms: Vec<f64>,
    pub report: Report,
}

impl ColumnSolver<'_> {
    /// The solutions for `count` sources, which are made one batch at a time and dropped after it.
    pub fn solve(&self, count: usize, sources: Sources, poll: Poll) -> Result<Vec<Spinor>> {
        let mut solutions = Vec::new();
        for batch in self.batches(count) {
            let b = batch.map(|n| self.at_source(sources(n)?)).collect::<Result<_, _>>()?;
            let (solved, report) =
                polled(poll, &mut |_, _| (), |progress| self.solver.solve(b, progress))?;
            tracing::debug!("{} column(s) needed {} iterations", solved.len(), report.iterations);
            for solution in solved {
                solutions.push(self.own(self.operator.at_sink(solution)?));
            }
        }
        Ok(solutions)
    }

    /// The same, right on every time slice. There may be `guesses` of their even parts. The log calls the work `stage`.
    pub fn resolve(
        &self,
        count: usize,
        sources: Sources,
        guesses: Vec<Field>,
        stage: &str,
        poll: Poll,
    ) -> Result<Vec<Column>> {
        let mut progress = Progress::new(stage.into(), count);
        let (mut columns, mut guesses) = (Vec::new(), guesses.into_iter());
        for batch in self.batches(count) {
            let first = batch.start;
            let guesses = guesses.by_ref().take(batch.len()).collect();
            let mut show = |iteration, residual| {
                progress
                    .report(first, format_args!("iteration {iteration}, residual {residual:.1e}"));
            };
            let solved = polled(poll, &mut show, |progress| {
                self.solver.solve_every_slice(
                    batch,
                    &|n| self.at_source(sources(n)?),
                    guesses,
                    progress,
                )
            })?;
            for Resolved { solution, slice_norms, report } in solved {
                columns.push(Column {
                    sinks: self.operator.at_sink(solution)?,
                    slice_norms,
                    report,
                });
            }
        }
        Ok(columns)
    }

    /// The quark itself among the `sinks` of a column.
    pub fn own(&self, mut sinks: Vec<Spinor>) -> Spinor {
        sinks.swap_remove(self.block.map_or(0, |block| block.sink))
    }

    fn at_source(&self, source: Spinor) -> runtime::Result<QuarkField> {
        self.operator.at_source(source, self.block.map_or(0, |block| block.source))
    }

    fn batches(&self, count: usize) -> impl Iterator<Item = std::ops::Range<usize>> + use<> {
        let width = self.solver.columns();
        (0..count).step_by(width).map(move |first| first..count.min(first + width))
    }
}
