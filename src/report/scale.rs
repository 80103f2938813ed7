//! The scales of the flow: t²⟨E⟩ = 0.3 at t₀ (Lüscher, arXiv:1006.4518), and t d/dt of it is 0.3 at
//! w₀² (Borsányi et al., arXiv:1203.4469).

use std::ops::Range;

use super::bisection::bisect;
use super::series::Series;

/// The value that defines both.
pub const REFERENCE: f64 = 0.3;

/// The flow is interpolated through this many times, ...
const NODES: usize = 4;
/// ... or through all, if it has only this many.
pub const LEAST_NODES: usize = 3;

#[derive(Clone, Copy, PartialEq)]
pub enum Scale {
    T0,
    W0,
}

pub struct Crossing {
    pub series: Series,
    /// The change when the interpolation has one node fewer.
    pub interpolation: f64,
}

impl Scale {
    pub fn name(self) -> &'static str {
        match self {
            Self::T0 => "t0",
            Self::W0 => "w0",
        }
    }

    /// From t²E at increasing times. None if the flow ends too early: nothing is extrapolated.
    pub fn find(self, times: &[f64], flow: &[Series]) -> Option<Crossing> {
        if times.len() < LEAST_NODES {
            return None;
        }
        (1..times.len()).find_map(|after| self.crossing(times, flow, after))
    }

    /// The crossing between the time at the place `after` and the one before, if there is one.
    fn crossing(self, times: &[f64], flow: &[Series], after: usize) -> Option<Crossing> {
        let count = times.len().min(NODES);
        let first = after.saturating_sub(NODES / 2).min(times.len() - count);
        let nodes = first..first + count;
        let at = |nodes: &Range<usize>, t| self.at(&times[nodes.clone()], &flow[nodes.clone()], t);
        let miss = |t| at(&nodes, t).value - REFERENCE;
        let [low, high] = [times[after - 1], times[after]];
        if miss(low) >= 0.0 || miss(high) < 0.0 {
            return None;
        }
        let [_, time] = bisect([low, high], |t| miss(t) < 0.0);
        let h = 1e-4 * (high - low);
        let slope = (miss(time + h) - miss(time - h)) / (2.0 * h);
        let (value, chain_rule) = match self {
            Self::T0 => (time, 1.0),
            Self::W0 => (time.sqrt(), 0.5 / time.sqrt()),
        };
        let series = Series::derived(value, [(-chain_rule / slope, &at(&nodes, time))]);
        // The two times around the crossing stay among the nodes.
        let fewer = if nodes.end > after + 1 { first..nodes.end - 1 } else { first + 1..nodes.end };
        let interpolation = (at(&fewer, time).value - REFERENCE) * chain_rule / slope;
        Some(Crossing { series, interpolation: interpolation.abs() })
    }

    /// The polynomial through the nodes at t, or for w₀, t times its derivative.
    fn at(self, nodes: &[f64], flow: &[Series], t: f64) -> Series {
        let weight = |i: usize| {
            let mut value = 1.0;
            let mut slope = 0.0;
            for (_, node) in nodes.iter().enumerate().filter(|&(j, _)| j != i) {
                slope = (slope * (t - node) + value) / (nodes[i] - node);
                value *= (t - node) / (nodes[i] - node);
            }
            if self == Self::T0 { value } else { t * slope }
        };
        let terms = || (0..nodes.len()).map(weight).zip(flow);
        Series::derived(terms().map(|(weight, series)| weight * series.value).sum(), terms())
    }
}
