//! The smoother: a fixed polynomial p(K) that approximates M⁻¹ on all but the low modes.
//!
//! In Horner's form each degree is two hops, with the addition fused in: there is no other pass over
//! memory, and no sum over ranks. The spectrum of K lies about the unit disc, where powers are a
//! sound basis, and is symmetric about the real axis, so the coefficients are real.

use super::level::Level;
use crate::runtime::Result;
use crate::runtime::cuda::Replay;
use crate::solver::columns::{Columns, all};

/// Keeps the fit regular where the powers are nearly dependent, as a share of its diagonal.
const RIDGE: f64 = 1e-6;

/// The powers end where their squares have fallen by this, as they soon do for a heavy quark.
const NEGLIGIBLE: f64 = 1e-10;

/// The coefficients, from the constant on. There are at least two.
#[derive(Clone)]
pub struct Polynomial(Vec<f64>);

impl Polynomial {
    /// The polynomial of at most this degree that leaves the least residual of the columns `r`. Collective.
    pub fn fit<L: Level>(level: &L, r: L::Columns, degree: usize) -> Result<Self> {
        // The residual is r less a combination of the vectors Kⁱ M r.
        let dot = |x: &_, y: &_| -> Result<f64> {
            Ok(L::Columns::dots(&[[x, y]])?[0].iter().map(|z| z.re).sum())
        };
        let mut basis = vec![level.applied(&r)?];
        let floor = NEGLIGIBLE * dot(&r, &r)?;
        let mut scratch = L::Scratch::default();
        for n in 0..degree {
            let mut next = r.zeros_like();
            level.two_hops(&mut next, 1.0, &basis[n], None, &mut scratch)?;
            if n > 0 && dot(&next, &next)? <= floor {
                break;
            }
            basis.push(next);
        }
        // The normal equations, with their right-hand side as the last column.
        let mut rows: Vec<Vec<f64>> = Vec::new();
        for (i, y) in basis.iter().enumerate() {
            let mut row: Vec<f64> = rows.iter().map(|earlier| earlier[i]).collect();
            for x in basis[i..].iter().chain([&r]) {
                row.push(dot(x, y)?);
            }
            row[i] *= 1.0 + RIDGE;
            rows.push(row);
        }
        Ok(Self(solve_semidefinite(rows)))
    }

    /// out = p(K) r. It overwrites `spare`, which is like `out`. Collective.
    pub fn apply<L: Level>(
        &self,
        level: &L,
        [out, spare]: [&mut L::Columns; 2],
        r: &L::Columns,
        scratch: &mut L::Scratch,
    ) -> Result<()> {
        let [lower @ .., next, highest] = &self.0[..] else {
            unreachable!("the degree is at least 1")
        };
        // The sum goes back and forth between the two, and has to end in `out`.
        let [mut sum, mut other] =
            if lower.len().is_multiple_of(2) { [out, spare] } else { [spare, out] };
        level.lattice().iteration(&mut Replay::default(), &mut || {
            level.two_hops(sum, *highest, r, Some((*next, r)), scratch)?;
            for &coefficient in lower.iter().rev() {
                level.two_hops(other, 1.0, sum, Some((coefficient, r)), scratch)?;
                std::mem::swap(&mut sum, &mut other);
            }
            Ok(())
        })
    }

    /// What smoothing leaves of an error: e − p(K) M e. Collective.
    pub fn remainder<L: Level>(&self, level: &L, mut e: L::Columns) -> Result<L::Columns> {
        let residual = level.applied(&e)?;
        let mut removed = e.zeros_like();
        let fields = [&mut removed, &mut e.zeros_like()];
        self.apply(level, fields, &residual, &mut L::Scratch::default())?;
        e.add(&[(all(-1.0), &removed)])?;
        Ok(e)
    }
}

/// Solves a symmetric system whose right-hand side is its last column, by Gauss–Jordan elimination.
/// An unknown whose pivot is not positive gets 0, as that of a power that adds nothing should.
fn solve_semidefinite(mut rows: Vec<Vec<f64>>) -> Vec<f64> {
    let count = rows.len();
    for k in 0..count {
        let pivot_row = rows[k].clone();
        let is_usable = pivot_row[k] > 0.0;
        for i in (0..count).filter(|&i| is_usable && i != k) {
            let factor = rows[i][k] / pivot_row[k];
            for (entry, pivot) in rows[i].iter_mut().zip(&pivot_row) {
                *entry -= factor * pivot;
            }
        }
    }
    (0..count).map(|k| if rows[k][k] > 0.0 { rows[k][count] / rows[k][k] } else { 0.0 }).collect()
}
