//! `[flow]` and `[wilson_loops]`: what is measured on the links alone.

use serde::Serialize;

use super::error::Checked;
use super::limits::{MAX_COUNT, MAX_FLOW_POINTS};
use super::read::{Table, integer, real_where, vector};
use super::smearing::LinkSmearing;
use super::tree::Node;
use crate::lattice::MAX_EXTENT;

/// The shortest waves decay at the rate 16, and a third-order Runge-Kutta step damps them only while
/// 16 ε < 2.51.
pub(super) const MAX_FLOW_STEP: f64 = 0.15;

/// `[flow]`
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Flow {
    pub step: f64,
    /// May be 0.
    pub time: f64,
    /// Steps between measurements.
    pub every: usize,
}

impl Flow {
    /// The fewest steps that reach `time`, up to rounding.
    pub fn steps(&self) -> usize {
        (self.time / self.step * (1.0 - 1e-12)).ceil() as usize
    }

    /// After how many steps each measurement comes: 0, `every`, ..., and always the last.
    pub fn measured_steps(&self) -> impl Iterator<Item = usize> + use<> {
        (0..self.steps()).step_by(self.every).chain([self.steps()])
    }

    pub(super) fn read(node: &Node) -> Checked<Self> {
        let stable = format!("a number above 0 and up to {MAX_FLOW_STEP}, for a stable flow");
        let step = |node: &Node| real_where(node, &stable, |x| 0.0 < x && x <= MAX_FLOW_STEP);
        let time = |node: &Node| real_where(node, "a finite number from 0 up", |x| x >= 0.0);
        let mut t = Table::open(node)?;
        let step = t.get("step", step)?.unwrap_or(0.01);
        let time = t.get("time", time)?;
        let every = t.get("every", integer(1..=MAX_COUNT))?.unwrap_or(10);
        t.finish()?;
        let flow = Self { step, time: t.need("time", time)?, every };
        if flow.steps() > MAX_COUNT {
            return Err(
                t.problem("time", format!("the flow is past the limit of {MAX_COUNT} steps"))
            );
        }
        if flow.steps().div_ceil(every) > MAX_FLOW_POINTS {
            let message = format!("the flow is past the limit of {MAX_FLOW_POINTS} measurements");
            return Err(t.problem("time", message).help("raise `every`"));
        }
        Ok(flow)
    }
}

/// `[wilson_loops]`
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct WilsonLoops {
    /// The largest r and t. Once `Deck::check_against` has passed, neither is past an extent.
    pub max: [usize; 2],
    pub links: Option<LinkSmearing>,
}

impl WilsonLoops {
    pub(super) fn read(node: &Node) -> Checked<Self> {
        let mut t = Table::open(node)?;
        let max = t.get("max", vector(integer(1..=MAX_EXTENT)))?;
        let links = t.get("links", LinkSmearing::read)?;
        t.finish()?;
        Ok(Self { max: t.need("max", max)?, links })
    }
}
