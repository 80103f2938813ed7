//! Solutions that are accurate on every time slice, however far they fall from the source.
//!
//! The norm of a residual is that of its largest slices, and says nothing of a heavy quark's tail.
//! Rounding errors are local, though: where the solution is 10⁻⁵⁰, its residual can be computed to
//! 10⁻⁶⁶. So the residual is kept on the slices where it is too large for the solution there, and
//! solved for. Each such correction reaches up to ten orders of magnitude further.
//!
//! Corrections take no more memory than the first solve. The source and the odd part of the solution
//! are made again when they are needed, and leave their room to the even residual and its solution.

use super::accuracy::Accuracy;
use super::quark_field::even_slice_norms;
use super::right_hand_side::RightHandSide;
use super::system::EvenOdd;
use super::{Progress, QuarkField, Report, SolveError, Solver};
use crate::lattice::{Field, Parity};
use crate::runtime::trace::Real;
use crate::runtime::{Buffer, Result};

/// The most that one correction is asked to reduce its residual, which any operator allows, and
/// the least.
const DEEPEST_REDUCTION: f64 = 1e-10;
const SHALLOWEST_REDUCTION: f64 = 0.1;

/// The corrections without progress after which a column has stalled.
const PATIENCE: usize = 4;

/// Makes the source of a column, with the same bits each time.
pub type Sources<'a> = &'a dyn Fn(usize) -> Result<QuarkField>;

/// A column that is right on every slice.
pub struct Resolved {
    /// D⁻¹ times the source.
    pub solution: QuarkField,
    /// Its norm on each time slice.
    pub slice_norms: Vec<f64>,
    /// Of the first solve and all corrections together.
    pub report: Report,
}

/// A column that is still being corrected.
struct Unresolved {
    column: usize,
    /// The even part of its solution.
    x: Field,
    report: Report,
    /// The `Leftover::gain` of its first solve.
    gain: f64,
    /// The norm of the residual that its latest correction solves for.
    defect: f64,
    /// The last such norm that halved the one before, and the corrections since.
    best_defect: f64,
    fruitless: usize,
}

impl<'a> Solver<'a> {
    /// The solutions for the sources of these `columns`, accurate on every time slice. There may be `guesses`
    /// of their even parts. Collective.
    pub fn solve_every_slice(
        &self,
        columns: std::ops::Range<usize>,
        sources: Sources,
        guesses: Vec<Field>,
        progress: Progress,
    ) -> Result<Vec<Resolved>, SolveError> {
        let accuracy = Accuracy::of(&self.settings, self.fermion.stiffness());
        let mut guesses = guesses.into_iter();
        let mut solves = Vec::new();
        for column in columns.clone() {
            solves.push(self.column(sources(column)?)?.with_leftover().with_guess(guesses.next()));
        }
        let reports = self.converge(&mut solves, progress)?;

        let (mut resolved, mut open) = (Vec::new(), Vec::new());
        for ((column, mut solve), report) in columns.zip(solves).zip(reports) {
            let mut leftover = solve.leftover.take().unwrap_or_default();
            self.ignore_open_boundaries(&mut leftover.slices);
            let solution = solve.into_solution()?;
            let slice_norms = solution.slice_norms()?;
            let error = leftover.error(&slice_norms, self.fermion.stiffness());
            tracing::debug!(
                "column {column} is right to about {error:.1e} on its worst time slice"
            );
            if accuracy.accepts(error) {
                resolved.push((column, Resolved { solution, slice_norms, report }));
            } else {
                open.push(Unresolved::new(column, solution, report, leftover.gain));
            }
        }
        while !open.is_empty() {
            let mut corrections = Vec::new();
            for tail in std::mem::take(&mut open) {
                let column = tail.column;
                match self.examine(tail, sources(column)?, accuracy)? {
                    Verdict::Resolved(done) => resolved.push((column, done)),
                    Verdict::Correct(tail, correction) => {
                        open.push(tail);
                        corrections.push(*correction);
                    }
                }
            }
            self.correct(&mut open, corrections, accuracy, progress)?;
        }
        resolved.sort_by_key(|&(column, _)| column);
        Ok(resolved.into_iter().map(|(_, done)| done).collect())
    }

    /// Finds the slices on which a column's residual is too large. Collective.
    fn examine(
        &self,
        mut tail: Unresolved,
        source: QuarkField,
        accuracy: Accuracy,
    ) -> Result<Verdict<'a>, SolveError> {
        let system = EvenOdd::new(self.fermion, source)?;
        let odd = system.odd_part(&tail.x)?;
        let mut residual = system.residual(&tail.x, &odd)?;
        tail.report.residual = residual.relative;
        let solution = QuarkField([tail.x, odd]);
        let mut r = even_slice_norms(&residual.even)?;
        self.ignore_open_boundaries(&mut r);
        let x = solution.slice_norms()?;

        let allowed = accuracy.allowed_residuals(&x, tail.gain);
        let converged = residual.relative <= self.settings.tolerance;
        let fails = |t: &usize| !(converged && r[*t] <= allowed[*t]);
        let failing: Vec<usize> = (0..r.len()).filter(fails).collect();
        if failing.is_empty() {
            let report = tail.report;
            return Ok(Verdict::Resolved(Resolved { solution, slice_norms: x, report }));
        }
        [tail.x, _] = solution.0;
        tail.note_defect(failing.iter().fold(0.0, |norm, &t| norm.hypot(r[t])));
        if tail.fruitless >= PATIENCE {
            return Err(accuracy.missed(tail.report, false));
        }

        let mut weights = vec![0.0; r.len()];
        failing.iter().for_each(|&t| weights[t] = 1.0 / tail.defect);
        scale_slices(&mut residual.even, &weights)?;
        let reached = (0..r.len()).filter(|&t| r[t] > 0.0);
        let smallest = reached.map(|t| allowed[t]).fold(tail.defect, f64::min);
        let reduction =
            (0.5 * smallest / tail.defect).clamp(DEEPEST_REDUCTION, SHALLOWEST_REDUCTION);
        let mut correction =
            RightHandSide::new(EvenOdd::on_even_sites(self.fermion, residual.even)?, reduction)?;
        correction.iterations = tail.report.iterations;
        Ok(Verdict::Correct(tail, Box::new(correction)))
    }

    /// No quark lives on an open boundary. What a multigrid leaves there reaches no other slice, and
    /// can never be small beside the solution.
    fn ignore_open_boundaries(&self, residuals: &mut [f64]) {
        if self.fermion.is_open_in_time()
            && let [first, .., last] = residuals
        {
            (*first, *last) = (0.0, 0.0);
        }
    }

    /// Solves for the corrections, and adds each to its column. Collective.
    fn correct(
        &self,
        tails: &mut [Unresolved],
        mut corrections: Vec<RightHandSide>,
        accuracy: Accuracy,
        progress: Progress,
    ) -> Result<(), SolveError> {
        let reports = self.converge(&mut corrections, progress).map_err(|error| match error {
            SolveError::NotConverged { report, .. } => accuracy.missed(report, true),
            SolveError::Stalled { report, .. } => accuracy.missed(report, false),
            other => other,
        })?;
        // The right-hand sides were c (D x − b) / defect.
        let unit = -1.0 / self.fermion.normalisation();
        for ((tail, correction), report) in tails.iter_mut().zip(corrections).zip(reports) {
            tail.x.add_multiple(unit * tail.defect, &correction.into_even_part())?;
            tail.report = tail.report.merge(report);
        }
        Ok(())
    }
}

enum Verdict<'a> {
    Resolved(Resolved),
    /// With the solve that gives its next correction.
    Correct(Unresolved, Box<RightHandSide<'a>>),
}

impl Unresolved {
    fn new(column: usize, QuarkField([x, _]): QuarkField, report: Report, gain: f64) -> Self {
        Self { column, x, report, gain, defect: 0.0, best_defect: f64::INFINITY, fruitless: 0 }
    }

    fn note_defect(&mut self, defect: f64) {
        self.defect = defect;
        if defect < 0.5 * self.best_defect {
            self.best_defect = defect;
            self.fruitless = 0;
        } else {
            self.fruitless += 1;
        }
    }
}

fn scale_slices(even: &mut Field, weights: &[f64]) -> Result<()> {
    let lattice = even.lattice().clone();
    let reals = even.components();
    let weights = Buffer::with(lattice.device(), weights)?;
    let mut kernel = lattice.kernel("scale_slices");
    let weights = kernel.read_reals(&weights);
    let psi = kernel.update(even);
    kernel.run_on(Parity::Even, |x| {
        let weight: Real = weights.load(x.coordinates()[3], 0);
        psi.each_layer(|layer| {
            let reals = psi.layer(layer).load_reals(x, 0..reals);
            psi.layer(layer).store_from(x, 0, &Vec::from_iter(reals.iter().map(|&x| x * weight)));
        });
    })?;
    Ok(())
}
