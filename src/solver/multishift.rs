//! Solving (D̂†D̂ + σ) x = b on the even sites for many shifts σ at once.
//!
//! Multi-shift CG (Jegerlehner, 1996) takes every shift as far as the inner precision goes. It allows
//! no reliable updates, so each shift's true residual is then computed in double precision, and
//! those that miss the tolerance are corrected by plain CG, twelve at a time.

use std::slice::{from_mut, from_ref};

use super::{Method, Progress, Report, Settings, SolveError};
use crate::dirac::fused::{Fused, add, convert, norm2};
use crate::dirac::{
    CLOVER_REALS, Compression, Dirac, MAX_COLUMNS, Operator, Precision, SPINOR_REALS,
};
use crate::lattice::{Field, Parity};
use crate::runtime::Result;

/// Iterated residuals are aimed this far below the tolerance, since the true ones are larger.
const MARGIN: f64 = 0.7;

/// The fall of the residual beyond which iterations in single precision gain nothing.
const SINGLE_REACH: f64 = 1e-6;

/// Solves with one operator. Every method is collective.
pub struct MultiShift<'a> {
    exact: &'a Operator,
    /// `None` if it iterates in double precision.
    rounded: Option<Operator>,
    settings: Settings,
}

/// The α and β of each iteration of CG.
pub(super) type Coefficients = Vec<[f64; 2]>;

/// Counts the iterations of a solve.
pub(super) struct Budget<'p> {
    pub used: usize,
    pub limit: usize,
    pub progress: Progress<'p>,
}

impl Budget<'_> {
    /// Takes one iteration, if one is left.
    fn take(&mut self, residual: f64) -> Result<bool, SolveError> {
        if (self.progress)(self.used, residual).is_break() {
            return Err(SolveError::Interrupted);
        }
        let is_left = self.used < self.limit;
        self.used += usize::from(is_left);
        Ok(is_left)
    }
}

impl<'a> MultiShift<'a> {
    /// The bytes on each site that a solve needs at its peak, with its solutions.
    pub fn bytes_per_site(settings: &Settings, has_clover: bool, shifts: usize) -> usize {
        let spinor = 8 * SPINOR_REALS / 2;
        if inner_precision(settings) == Precision::Double {
            return (2 * shifts + 4) * spinor;
        }
        let rounded = Dirac::bytes_per_site(Compression::TwoRows, has_clover) / 2;
        rounded + (shifts + 3 + shifts.max(3 * shifts.min(MAX_COLUMNS))) * spinor
    }

    /// The bytes on each site of the operands of its largest kernel, a hop on a batch of shifts.
    pub fn operands_per_site(settings: &Settings, shifts: usize) -> usize {
        let reals = 3 * shifts.min(MAX_COLUMNS) * SPINOR_REALS + 8 * 12 + CLOVER_REALS;
        reals * inner_precision(settings).bytes() / 2
    }

    /// Of the settings, only the tolerance, the precision and the most iterations count.
    pub fn new(dirac: &'a Dirac, settings: Settings) -> Result<Self> {
        let is_rounded = inner_precision(&settings) == Precision::Single;
        let rounded = is_rounded.then(|| dirac.rounded_whole(Precision::Single)).transpose()?;
        Ok(Self { exact: dirac.exact(), rounded, settings })
    }

    pub(super) fn inner(&self) -> &Operator {
        self.rounded.as_ref().unwrap_or(self.exact)
    }

    pub(super) fn budget<'p>(&self, progress: Progress<'p>) -> Budget<'p> {
        Budget { used: 0, limit: self.settings.max_iterations, progress }
    }

    /// The solution for each of the rising `shifts`. All meet the tolerance with their true residuals.
    pub fn solve(
        &self,
        shifts: &[f64],
        b: &Field,
        progress: Progress,
    ) -> Result<(Vec<Field>, Report), SolveError> {
        let (tolerance, mut budget) = (self.settings.tolerance, self.budget(progress));
        let norm = norm2(b)?.sqrt();
        if !norm.is_finite() {
            return Err(SolveError::NotFinite);
        }
        let fall = (MARGIN * tolerance).max(reach(self.inner()));
        let (mut solutions, _) = multi_shift(self.inner(), shifts, b, fall, &mut budget)?;
        for x in solutions.iter_mut().filter(|_| self.rounded.is_some()) {
            let rounded = std::mem::replace(x, b.zeros_like());
            convert(from_mut(x), from_ref(&rounded))?;
        }

        let mut worst = 0.0f64;
        for (shifts, x) in shifts.chunks(MAX_COLUMNS).zip(solutions.chunks_mut(MAX_COLUMNS)) {
            worst = worst.max(self.correct(shifts, x, b, tolerance * norm, &mut budget)?);
        }
        let residual = if norm == 0.0 { 0.0 } else { worst / norm };
        let report = Report { method: Method::Cg, iterations: budget.used, residual };
        match (worst <= tolerance * norm, budget.used >= budget.limit) {
            (true, _) => Ok((solutions, report)),
            (false, true) => Err(SolveError::NotConverged { report, tolerance }),
            (false, false) => Err(SolveError::Stalled { report, tolerance }),
        }
    }

    /// Corrects up to twelve solutions until their true residuals are within `goal`, or stop
    /// falling even in double precision. Returns the largest, which is never NaN.
    fn correct(
        &self,
        shifts: &[f64],
        x: &mut [Field],
        b: &Field,
        goal: f64,
        budget: &mut Budget,
    ) -> Result<f64, SolveError> {
        let (mut operator, mut norms) = (self.inner(), vec![f64::INFINITY; shifts.len()]);
        let mut before = f64::INFINITY;
        loop {
            let (mut open, mut residuals) = (Vec::new(), Vec::new());
            for k in 0..shifts.len() {
                if norms[k] > goal {
                    let mut r = operator.columns(Parity::Even, 1);
                    norms[k] = self.residual(&mut r, shifts[k], &x[k], b)?;
                    if norms[k] > goal {
                        open.push(k);
                        residuals.extend(r);
                    }
                }
            }
            let worst = norms.iter().copied().fold(0.0, f64::max);
            let has_stalled = worst >= 0.5 * before;
            let is_exact = operator.precision() == Precision::Double;
            if open.is_empty() || budget.used >= budget.limit || (has_stalled && is_exact) {
                return Ok(worst);
            }
            if has_stalled {
                (operator, before) = (self.exact, f64::INFINITY);
                continue;
            }
            before = worst;
            let column = |(&k, x): (&usize, _)| Column {
                shift: shifts[k],
                rr: norms[k].powi(2),
                target: (MARGIN * goal).max(reach(operator) * norms[k]).powi(2),
                x,
            };
            let missing = x.iter_mut().enumerate().filter(|(k, _)| open.contains(k));
            let columns = open.iter().zip(missing.map(|(_, x)| x)).map(column).collect();
            add_corrections(operator, columns, residuals, budget)?;
        }
    }

    /// Sets r = b − (D̂†D̂ + σ) x, and returns its norm, or infinity in place of NaN.
    fn residual(&self, r: &mut [Field], shift: f64, x: &Field, b: &Field) -> Result<f64> {
        let (mut half, mut product) = ([x.zeros_like()], [x.zeros_like()]);
        self.exact.schur(&mut half, from_ref(x), false)?;
        self.exact.schur(&mut product, &half, true)?;
        let mut pass = Fused::new(1);
        let (b, x, sum) = (pass.read(from_ref(b)), pass.read(from_ref(x)), pass.read(&product));
        let r = pass.overwrite(r);
        pass.axpy(sum, |_| shift, x, sum);
        pass.axpy(r, |_| -1.0, sum, b);
        let norm = pass.norm2(r);
        let norm = pass.run()?.norm2(norm, 0).sqrt();
        Ok(if norm.is_nan() { f64::INFINITY } else { norm })
    }
}

/// Unless the user asks for less, double precision: correcting each shift by itself costs more than
/// single precision saves. Sixteen bits could not carry the recurrences between the shifts.
fn inner_precision(settings: &Settings) -> Precision {
    match settings.precision {
        None | Some(Precision::Double) => Precision::Double,
        Some(Precision::Single | Precision::Half) => Precision::Single,
    }
}

fn reach(operator: &Operator) -> f64 {
    if operator.precision() == Precision::Double { f64::EPSILON } else { SINGLE_REACH }
}

/// The first half of an iteration of CG on each column: r ← r − α (D̂†D̂ + σ) p. Given σ and |r|²,
/// returns α and the new |r|².
fn descend(
    operator: &Operator,
    r: &mut [Field],
    p: &[Field],
    state: &dyn Fn(usize) -> [f64; 2],
) -> Result<Vec<[f64; 2]>> {
    let columns = r.len();
    let [mut half, mut product] = [(); 2].map(|()| operator.columns(Parity::Even, columns));
    operator.schur(&mut half, p, false)?;
    operator.schur(&mut product, &half, true)?;
    let mut pass = Fused::new(columns);
    let (w, direction) = (pass.read(&half), pass.read(p));
    let (w_w, p_p) = (pass.norm2(w), pass.norm2(direction));
    let sums = pass.run()?;
    let alpha = |c: usize| {
        let [shift, rr] = state(c);
        rr / (sums.norm2(w_w, c) + shift * sums.norm2(p_p, c))
    };

    let mut pass = Fused::new(columns);
    let (sum, direction, r) = (pass.read(&product), pass.read(p), pass.update(r));
    pass.axpy(sum, |c| state(c)[0], direction, sum);
    pass.axpy(r, |c| -alpha(c), sum, r);
    let r_r = pass.norm2(r);
    let sums = pass.run()?;
    Ok((0..columns).map(|c| [alpha(c), sums.norm2(r_r, c)]).collect())
}

/// The second half: x ← x + αp and p ← ζr + βp, with each column's α, β and ζ.
fn advance(x: &mut [Field], p: &mut [Field], r: &[Field], factors: &[[f64; 3]]) -> Result<()> {
    let mut pass = Fused::new(x.len());
    let (r, x, p) = (pass.read(r), pass.update(x), pass.update(p));
    pass.axpy(x, |c| factors[c][0], p, x);
    pass.scale(p, |c| factors[c][1], p);
    pass.axpy(p, |c| factors[c][2], r, p);
    pass.run().map(drop)
}

/// Multi-shift CG in the operator's precision, until every iterated residual is `fall` times |b|.
pub(super) fn multi_shift(
    operator: &Operator,
    shifts: &[f64],
    b: &Field,
    fall: f64,
    budget: &mut Budget,
) -> Result<(Vec<Field>, Coefficients), SolveError> {
    let [mut x, mut p] = [(); 2].map(|()| operator.columns(Parity::Even, shifts.len()));
    let mut r = operator.columns(Parity::Even, 1);
    for copies in p.chunks_mut(MAX_COLUMNS).chain([&mut r[..]]) {
        convert(copies, from_ref(b))?;
    }
    let (start, mut coefficients) = (norm2(b)?, Coefficients::new());
    // A shift's residual is ζ times that of the first. Each has its ζ, and the one before.
    let (mut rr, mut zetas) = (start, vec![[1.0f64; 2]; shifts.len()]);
    loop {
        // Larger shifts converge sooner.
        while zetas.pop_if(|[zeta, _]| zeta.powi(2) * rr <= fall * fall * start).is_some() {
            p.pop();
        }
        if zetas.is_empty() || !rr.is_finite() || !budget.take((rr / start).sqrt())? {
            return Ok((x, coefficients));
        }
        let [alpha, rr_next] = descend(operator, &mut r, &p[..1], &|_| [shifts[0], rr])?[0];
        let (beta, [last_alpha, last_beta]) =
            (rr_next / rr, coefficients.last().copied().unwrap_or([1.0, 0.0]));
        let step = |(zetas, shift): (&mut [f64; 2], &f64)| {
            let [zeta, last] = *zetas;
            let lag = alpha * last_beta / last_alpha * (1.0 - zeta / last);
            let ratio = 1.0 / (1.0 + alpha * (shift - shifts[0]) + lag);
            *zetas = [zeta * ratio, zeta];
            [alpha * ratio, beta * ratio * ratio, zeta * ratio]
        };
        let factors: Vec<_> = zetas.iter_mut().zip(shifts).map(step).collect();
        let batches = x[..p.len()].chunks_mut(MAX_COLUMNS).zip(p.chunks_mut(MAX_COLUMNS));
        for ((x, p), factors) in batches.zip(factors.chunks(MAX_COLUMNS)) {
            advance(x, p, &r, factors)?;
        }
        coefficients.push([alpha, beta]);
        rr = rr_next;
    }
}

/// A solution that is being corrected.
struct Column<'x> {
    shift: f64,
    /// |r|², and what it is to reach.
    rr: f64,
    target: f64,
    x: &'x mut Field,
}

/// Adds to each solution what CG makes of its residual in `r`.
fn add_corrections(
    operator: &Operator,
    mut columns: Vec<Column>,
    mut r: Vec<Field>,
    budget: &mut Budget,
) -> Result<(), SolveError> {
    let [mut gains, mut p] = [(); 2].map(|()| operator.columns(Parity::Even, r.len()));
    convert(&mut p, &r)?;
    while !columns.is_empty() {
        let goes_on = budget.take(f64::NAN)?;
        if goes_on {
            let steps = descend(operator, &mut r, &p, &|c| [columns[c].shift, columns[c].rr])?;
            let step = |(column, [alpha, rr]): (&mut Column, [f64; 2])| {
                [alpha, rr / std::mem::replace(&mut column.rr, rr), 1.0]
            };
            let factors: Vec<_> = columns.iter_mut().zip(steps).map(step).collect();
            advance(&mut gains, &mut p, &r, &factors)?;
        }
        for c in (0..columns.len()).rev() {
            if goes_on && columns[c].rr > columns[c].target {
                continue;
            }
            let [gain, ..] = [&mut gains, &mut p, &mut r].map(|fields| fields.remove(c));
            add(columns.remove(c).x, 1.0, &gain)?;
        }
    }
    Ok(())
}
