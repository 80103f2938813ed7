//! The iterations of CG on D̂†D̂ + σ: for many shifts in one Krylov space, and for each in its own.

use std::slice::from_ref;

use crate::dirac::fused::{Fused, add, convert, norm2};
use crate::dirac::{MAX_COLUMNS, Operator};
use crate::lattice::{Field, Parity};
use crate::runtime::Result;
use crate::solver::{Progress, SolveError};

/// The α and β of each iteration of CG.
pub type Coefficients = Vec<[f64; 2]>;

/// Counts the iterations of a solve.
pub struct Budget<'p> {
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
pub fn multi_shift(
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
pub struct Column<'x> {
    pub shift: f64,
    /// |r|², and what it is to reach.
    pub rr: f64,
    pub target: f64,
    pub x: &'x mut Field,
}

/// Adds to each solution what CG makes of its residual in `r`.
pub fn add_corrections(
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
