//! The cycle: a correction from the level below, and then the smoother.
//!
//! M⁻¹ r is the even part of D⁻¹ applied to A r on the even sites, so the correction is the even part
//! of P D_c⁻¹ P† A r. The level below solves roughly, by a few steps of GCR with its own cycle.

use std::sync::Arc;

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
    /// A column stops once its residual has fallen by this, or after the `steps`.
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
    pub transfer: Arc<Transfer>,
    pub level: Coarse,
    pub cycle: Cycle,
    pub effort: Effort,
}

/// The workspace of a cycle and of all levels below it, for a fixed number of columns.
pub struct CycleFields<C> {
    /// The residual that the correction leaves, and the smoother's result for it. Both are in the
    /// smoother's precision.
    rest: C,
    smoothed: C,
    /// The smoother's second field, if the caller's spare one has another precision.
    spare: Option<C>,
    below: Option<Box<CoarseFields>>,
}

/// The workspace of the rough solve on a coarse level.
struct CoarseFields {
    /// The columns of the level above, in blocks.
    gathered: Panel,
    /// On all sites, the source and later the solution.
    whole: Panel,
    /// A⁻¹ times the source, on all sites and on each parity.
    divided: Panel,
    divided_parts: [Panel; 2],
    /// The solution on each parity, and the residual of the even one.
    x: [Panel; 2],
    r: Panel,
    directions: Directions<Panel>,
    cycle: CycleFields<Panel>,
    scratch: Option<Panel>,
}

/// The fields of a column that [`CycleFields`] has in the smoother's precision, beside the spare one.
pub const SMOOTHER_FIELDS: usize = 2;

impl Cycle {
    /// The fields take no memory until they are used.
    pub fn fields<L: Level>(&self, level: &L, columns: usize) -> CycleFields<L::Columns> {
        CycleFields {
            rest: level.zero_to_smooth(columns),
            smoothed: level.zero_to_smooth(columns),
            spare: level.smooths_in_lower_precision().then(|| level.zero_to_smooth(columns)),
            below: self.below.as_ref().map(|below| Box::new(below.fields(columns))),
        }
    }

    /// Sets `z` to an approximation of M⁻¹ r, and overwrites `spare`, which is like it. Collective.
    pub fn apply<L: Level>(
        &self,
        level: &L,
        [z, spare]: [&mut L::Columns; 2],
        r: &L::Columns,
        fields: &mut CycleFields<L::Columns>,
        scratch: &mut L::Scratch,
    ) -> Result<()> {
        let (Some(below), Some(coarse)) = (&self.below, &mut fields.below) else {
            return self.smoother.apply(level, [z, spare], r, scratch);
        };
        if level.has_diagonal() {
            level.diagonal(spare, Even, r)?;
        }
        below.correct::<L>(z, if level.has_diagonal() { spare } else { r }, coarse)?;

        // r − M z = (K z + r) − z.
        level.two_hops(spare, 1.0, z, Some((1.0, r)), scratch)?;
        fields.rest.set(&[(all(1.0), spare), (all(-1.0), z)])?;
        let spare = fields.spare.as_mut().unwrap_or(spare);
        self.smoother.apply(level, [&mut fields.smoothed, spare], &fields.rest, scratch)?;
        z.add(&[(all(1.0), &fields.smoothed)])
    }
}

impl Below {
    fn fields(&self, columns: usize) -> CoarseFields {
        let level = &self.level;
        let parts = || [Even, Odd].map(|parity| level.zero(parity, columns));
        let r = level.zero(Even, columns);
        CoarseFields {
            gathered: self.transfer.blocks.zero(columns),
            whole: level.on_all_sites(columns),
            divided: level.on_all_sites(columns),
            divided_parts: parts(),
            x: parts(),
            directions: Directions::new(&r, self.effort.steps),
            r,
            cycle: self.cycle.fields(level, columns),
            scratch: None,
        }
    }

    /// Sets `z` to the even part of P D_c⁻¹ P† b, for b on the even sites above. Collective.
    fn correct<L: Level>(
        &self,
        z: &mut L::Columns,
        b: &L::Columns,
        fields: &mut CoarseFields,
    ) -> Result<()> {
        self.transfer.restrict_into::<L>(&mut fields.whole, Even, b, &mut fields.gathered)?;
        self.solve(fields)?;
        self.transfer.prolong_into::<L>(z, Even, &fields.whole, &mut fields.gathered)
    }

    /// Replaces b in `fields.whole` by roughly D⁻¹ b.
    fn solve(&self, fields: &mut CoarseFields) -> Result<()> {
        let level = &self.level;
        level.divide(&mut fields.divided, &fields.whole)?;
        let [even, odd] = &mut fields.divided_parts;
        even.take_from(&fields.divided, level.grid().window(Even))?;
        odd.take_from(&fields.divided, level.grid().window(Odd))?;
        level.hop(&mut fields.r, Even, 1.0, odd, Some((1.0, even)))?;

        self.iterate(fields)?;
        let [x_even, x_odd] = &mut fields.x;
        level.hop(x_odd, Odd, 1.0, x_even, Some((1.0, &fields.divided_parts[1])))?;
        level.join(&mut fields.whole, [x_even, x_odd])
    }

    /// GCR from zero on the even sites, for the residual in `fields.r`.
    fn iterate(&self, fields: &mut CoarseFields) -> Result<()> {
        let Self { level, effort, .. } = self;
        let CoarseFields { x: [x, _], r, directions, cycle, scratch, .. } = fields;
        x.set_to_zero()?;
        directions.forget_all();
        let squares = Panel::dots(&[[r, r]])?[0];
        let targets = squares.map(|square| square.re * effort.tolerance.powi(2));
        let mut active: Vec<bool> = targets[..r.columns].iter().map(|&goal| goal > 0.0).collect();
        for _ in 0..effort.steps {
            if !active.contains(&true) {
                break;
            }
            let squares = directions.step([x, r], &|c| active[c], &mut |[z, w], lead| {
                self.cycle.apply(level, [z, w], lead, cycle, scratch)?;
                level.apply(w, z, scratch)
            })?;
            active = squares.iter().zip(targets).map(|(&square, target)| square > target).collect();
        }
        Ok(())
    }
}
