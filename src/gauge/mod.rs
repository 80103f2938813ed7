//! Gauge fields and what is computed from them alone.

mod action;
mod algebra;
mod energy;
mod flow;
mod force;
mod host;
mod insertions;
mod leaves;
mod links;
mod loops;
mod open;
mod polyakov;
mod projection;
mod smearing;
mod staples;
mod stout_force;
pub(crate) mod su3;
mod survey;
mod sweep;
mod tangent;
#[cfg(test)]
pub(crate) mod tests;
mod wilson_loops;

pub(crate) use action::GaugeAction;
pub(crate) use algebra::{Algebra, anti_hermitian};
pub(crate) use energy::FlowObservables;
pub(crate) use flow::Flow;
pub(crate) use host::{HostLinks, Link, NewLinks, Target};
pub(crate) use insertions::Side;
pub use links::{Gauge, Links};
pub(crate) use loops::Plaquette;
pub(crate) use projection::Projection;
pub(crate) use smearing::{LinkSmearing, Scheme};
pub(crate) use tangent::{ForceSize, Tangent};
