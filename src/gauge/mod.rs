//! Gauge fields and what is computed from them alone.

mod action;
mod algebra;
mod energy;
mod fixing;
mod flow;
mod force;
mod host;
mod improved_flow;
mod insertions;
mod leaves;
mod links;
mod loops;
mod open;
mod polyakov;
mod projection;
pub mod rectangles;
mod smearing;
mod smearing_table;
mod staples;
mod stout_force;
pub(crate) mod su3;
mod survey;
mod sweep;
mod tangent;
#[cfg(test)]
pub(crate) mod tests;
mod wilson_loops;

pub use action::{GaugeAction, GaugeCoefficients};
pub(crate) use algebra::{Algebra, anti_hermitian};
pub use energy::FlowObservables;
pub use fixing::{Fixing, GaugeCondition, NotFixed};
pub use flow::{Flow, FlowAction};
pub(crate) use host::{Destination, HostLinks, Link, NewLinks};
pub(crate) use insertions::Side;
pub use links::{Gauge, Links};
pub use loops::Plaquette;
pub use projection::Projection;
pub(crate) use projection::Singular;
pub(crate) use smearing_table::MAX_SMEARING_STEPS;
pub use smearing_table::{LinkSmearing, LinkSmearingType, Scheme};
pub(crate) use tangent::{ForceSize, Tangent};
