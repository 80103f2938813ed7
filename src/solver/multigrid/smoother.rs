//! The smoother: a fixed polynomial p(K) that approximates M⁻¹ on all but the low modes.
//!
//! In Horner's form each degree is two hops, with the addition fused in: there is no other pass over
//! memory, and no sum over ranks. The spectrum of K lies about the unit disc, where powers are a
//! sound basis, and is symmetric about the real axis, so the coefficients are real.

use super::level::Level;
use crate::lattice::Parity;
use crate::runtime::Result;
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
        let (mut basis, floor) = (vec![level.apply(&r)?], NEGLIGIBLE * dot(&r, &r)?);
        for n in 0..degree {
            let next = level.hop(
                Parity::Even,
                1.0,
                &level.hop(Parity::Odd, 1.0, &basis[n], None)?,
                None,
            )?;
            if n > 0 && dot(&next, &next)? <= floor {
                break;
            }
            basis.push(next);
        }
        let degree = basis.len() - 1;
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
        for k in 0..=degree {
            let pivot = rows[k].clone();
            for (_, row) in rows.iter_mut().enumerate().filter(|&(i, _)| i != k && pivot[k] > 0.0) {
                let factor = row[k] / pivot[k];
                row.iter_mut().zip(&pivot).for_each(|(entry, pivot)| *entry -= factor * pivot);
            }
        }
        let solution =
            |k: usize| if rows[k][k] > 0.0 { rows[k][degree + 1] / rows[k][k] } else { 0.0 };
        Ok(Self((0..=degree).map(solution).collect()))
    }

    /// p(K) r. Collective.
    pub fn apply<L: Level>(&self, level: &L, r: &L::Columns) -> Result<L::Columns> {
        let [lower @ .., next, highest] = &self.0[..] else {
            unreachable!("the degree is at least 1")
        };
        let start = level.two_hops(*highest, r, (*next, r))?;
        lower
            .iter()
            .rev()
            .try_fold(start, |sum, &coefficient| level.two_hops(1.0, &sum, (coefficient, r)))
    }

    /// What smoothing leaves of an error: e − p(K) M e. Collective.
    pub fn remainder<L: Level>(&self, level: &L, mut e: L::Columns) -> Result<L::Columns> {
        let removed = self.apply(level, &level.apply(&e)?)?;
        e.add(&[(all(-1.0), &removed)]).map(|()| e)
    }
}
