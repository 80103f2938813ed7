//! Solutions that are accurate on every time slice, however far they fall from the source.
//!
//! The norm of a residual is that of its largest slices, and says nothing of a heavy quark's tail.
//! Rounding errors are local, though: where the solution is 10⁻⁵⁰, its residual can be computed to
//! 10⁻⁶⁶. So the residual is kept on the slices where it is too large for the solution there, and
//! solved for. Each such correction reaches up to ten orders of magnitude further.

use std::rc::Rc;
use std::slice::{from_mut, from_ref};

use super::{Progress, Report, SolveError, Solver, Task};
use crate::dirac::fused::{Fused, add};
use crate::dirac::{Operator, SiteSpinor, Spinor};
use crate::lattice::Parity;
use crate::runtime::trace::Real;
use crate::runtime::{Buffer, Result};

/// The most that one correction is asked to reduce its residual, which any operator allows, and
/// the least.
const REDUCTIONS: [f64; 2] = [1e-10, 0.1];

/// A slice's residual is not asked to be nearer to its rounding errors than this, unless the
/// tolerance itself is.
const ROUNDING: f64 = 1e-14;

/// Smaller residuals count as zero, since their squares would soon underflow.
const NEGLIGIBLE: f64 = 1e-150;

/// The corrections without progress after which a column has stalled.
const PATIENCE: usize = 4;

/// One column of D x = b.
struct Tail<'a> {
    source: &'a Spinor,
    /// |b|.
    norm: f64,
    solution: &'a mut Spinor,
    report: &'a mut Report,
    /// The smallest norm of a defect so far, and the corrections since.
    record: (f64, usize),
}

/// What remains to be solved for: `norm` times `source`, to this tolerance.
struct Defect {
    source: Rc<Spinor>,
    norm: f64,
    tolerance: f64,
}

/// Corrects the solutions until each of their time slices has this relative accuracy. Collective.
pub fn refine(
    solver: &Solver,
    sources: &[Rc<Spinor>],
    solved: &mut [(Spinor, Report)],
    accuracy: f64,
    progress: Progress,
) -> Result<(), SolveError> {
    let mut tails = Vec::new();
    for (source, (solution, report)) in sources.iter().zip(solved) {
        let norm = total(&source.slice_norms()?);
        tails.push(Tail { source, norm, solution, report, record: (f64::INFINITY, 0) });
    }
    let unresolved = |report| SolveError::Tail { report, accuracy };
    loop {
        let mut open = Vec::new();
        for mut tail in tails {
            let Some(defect) = tail.defect(solver, accuracy)? else { continue };
            let (best, since) = tail.record;
            tail.record =
                if defect.norm < 0.5 * best { (defect.norm, 0) } else { (best, since + 1) };
            if tail.record.1 >= PATIENCE {
                return Err(unresolved(*tail.report));
            }
            open.push((tail, defect));
        }
        if open.is_empty() {
            return Ok(());
        }
        let tasks = open.iter().map(|(tail, Defect { source, tolerance, .. })| Task {
            source: source.clone(),
            tolerance: *tolerance,
            iterations: tail.report.iterations,
        });
        let corrections = match solver.converge(tasks.collect(), progress) {
            Err(SolveError::NotConverged { report, .. } | SolveError::Stalled { report, .. }) => {
                return Err(unresolved(report));
            }
            other => other?,
        };
        tails = Vec::new();
        for ((tail, defect), (correction, report)) in open.into_iter().zip(corrections) {
            for (x, correction) in tail.solution.0.iter_mut().zip(&correction.0) {
                add(x, defect.norm, correction)?;
            }
            *tail.report = tail.report.merge(report);
            tails.push(tail);
        }
    }
}

impl Tail<'_> {
    /// The residual on the slices where it is too large, if there are any. Brings the report's
    /// residual up to date.
    fn defect(&mut self, solver: &Solver, accuracy: f64) -> Result<Option<Defect>> {
        let operator = solver.dirac.exact();
        let mut source = residual(operator, self.source, self.solution)?;
        let (r, x) = (source.slice_norms()?, self.solution.slice_norms()?);
        self.report.residual = if self.norm == 0.0 { 0.0 } else { total(&r) / self.norm };

        // A slice inherits the relative errors of all slices between it and the source.
        let share = (accuracy / x.len() as f64).max(accuracy.min(ROUNDING));
        let diagonal = (0.5 / operator.kappa).abs();
        let allowed = |t: usize| (share * diagonal * x[t]).max(NEGLIGIBLE);
        let converged = self.report.residual <= solver.settings.tolerance;
        let is_done = |t: usize| converged && r[t] <= allowed(t);
        let kept: Vec<f64> = (0..r.len()).map(|t| if is_done(t) { 0.0 } else { r[t] }).collect();
        let norm = total(&kept);
        if norm == 0.0 {
            return Ok(None);
        }
        let weights = (0..r.len()).map(|t| if is_done(t) { 0.0 } else { 1.0 / norm });
        scale_slices(&mut source, &weights.collect::<Vec<_>>())?;
        let smallest = (0..r.len()).filter(|&t| r[t] > 0.0).map(allowed).fold(norm, f64::min);
        let tolerance = (0.5 * smallest / norm).clamp(REDUCTIONS[0], REDUCTIONS[1]);
        Ok(Some(Defect { source: Rc::new(source), norm, tolerance }))
    }
}

/// The norm of a spinor whose slices have these norms.
fn total(slices: &[f64]) -> f64 {
    slices.iter().fold(0.0, |norm, &slice| norm.hypot(slice))
}

/// b − D x.
fn residual(operator: &Operator, b: &Spinor, x: &Spinor) -> Result<Spinor> {
    let mut residual = Spinor::zero(operator.lattice());
    for parity in Parity::BOTH {
        let r = from_mut(residual.on_mut(parity));
        operator.full(r, from_ref(x.on(parity)), from_ref(x.on(parity.other())), false)?;
        let mut pass = Fused::new(1);
        let (b, r) = (pass.read(from_ref(b.on(parity))), pass.update(r));
        pass.axpy(r, |_| -0.5 / operator.kappa, r, b);
        pass.run()?;
    }
    Ok(residual)
}

fn scale_slices(spinor: &mut Spinor, weights: &[f64]) -> Result<()> {
    let lattice = spinor.lattice().clone();
    let weights = Buffer::with(lattice.device(), weights)?;
    for parity in Parity::BOTH {
        let mut kernel = lattice.kernel("scale_slices");
        let (weights, psi) = (kernel.read_reals(&weights), kernel.update(spinor.on_mut(parity)));
        kernel.run_on(parity, |x| {
            let weight: Real = weights.load(x.coordinates()[3], 0);
            psi.store(x, psi.load::<SiteSpinor>(x).map(|colours| colours.map(|z| z * weight)));
        })?;
    }
    Ok(())
}
