//! The cycle: a correction from the level below, and then the smoother.
//!
//! M⁻¹ r is the even part of D⁻¹ applied to A r on the even sites, so the correction is the even part
//! of P D_c⁻¹ P† A r. The level below solves roughly, by a few steps of GCR with its own cycle.

use std::rc::Rc;

use super::coarse::Coarse;
use super::level::Level;
use super::panel::Panel;
use super::smoother::Polynomial;
use super::transfer::Transfer;
use crate::lattice::Parity::{Even, Odd};
use crate::runtime::Result;
use crate::solver::columns::{Columns, all};
use crate::solver::gcr::Directions;

/// How hard a coarse level tries.
#[derive(Clone, Copy)]
pub struct Effort {
    /// Of its smoother.
    pub degree: usize,
    /// A column stops once its residual has fallen by this, or after so many steps.
    pub tolerance: f64,
    pub steps: usize,
}

/// The approximate inverse of M on one level.
pub struct Cycle {
    pub smoother: Polynomial,
    /// Absent on the coarsest level.
    pub below: Option<Box<Below>>,
}

/// A coarse level, and the way to it.
pub struct Below {
    pub transfer: Rc<Transfer>,
    pub level: Coarse,
    pub cycle: Cycle,
    pub effort: Effort,
}

impl Cycle {
    /// An approximation of M⁻¹ r. Collective.
    pub fn apply<L: Level>(&self, level: &L, r: &L::Columns) -> Result<L::Columns> {
        let Some(below) = &self.below else { return self.smoother.apply(level, r) };
        let (mut z, rest) = below.correct(level, r)?;
        z.add(&[(all(1.0), &self.smoother.apply(level, &rest)?)]).map(|()| z)
    }
}

impl Below {
    /// The correction e for the level above, and r − M e in the precision of its smoother. Collective.
    fn correct<L: Level>(&self, above: &L, r: &L::Columns) -> Result<(L::Columns, L::Columns)> {
        let b = self.transfer.restrict::<L>(
            Even,
            above.diagonal(Even, r)?.as_ref().unwrap_or(r),
            None,
            None,
        )?;
        let x = self.solve(&b)?;
        let e = self.transfer.prolong(above, Even, &x)?;
        let sum = above.two_hops(1.0, &e, (1.0, r))?;
        let rest = above.zero_to_smooth(r.count()).set(&[(all(1.0), &sum), (all(-1.0), &e)])?;
        Ok((e, rest))
    }

    /// Roughly D⁻¹ b, on all sites of this level.
    fn solve(&self, b: &Panel) -> Result<Panel> {
        let Self { level, cycle, effort, .. } = self;
        let [even, odd] = level.divided(b)?;
        let mut r = level.hop(Even, 1.0, &odd, Some((1.0, &even)))?;
        let (mut x, mut directions) = (r.zeros_like(), Directions::new());
        let targets =
            Panel::dots(&[[&r, &r]])?[0].map(|square| square.re * effort.tolerance.powi(2));
        let mut active: Vec<bool> =
            targets[..r.columns].iter().map(|&target| target > 0.0).collect();
        for _ in 0..effort.steps {
            if !active.contains(&true) {
                break;
            }
            let z = cycle.apply(level, directions.lead(&r)?.as_ref().unwrap_or(&r))?;
            let w = level.apply(&z)?;
            let squares = directions.step([z, w], [&mut x, &mut r], |c| active[c], effort.steps)?;
            active = squares.iter().zip(targets).map(|(&square, target)| square > target).collect();
        }
        level.join([&x, &level.hop(Odd, 1.0, &x, Some((1.0, &odd)))?])
    }
}
