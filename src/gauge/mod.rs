//! Gauge fields and what is computed from them alone.

mod action;
mod algebra;
mod energy;
mod flow;
mod host;
mod leaves;
mod links;
mod loops;
mod open;
mod polyakov;
mod projection;
mod smearing;
mod staples;
pub(crate) mod su3;
mod survey;
mod sweep;
#[cfg(test)]
pub(crate) mod tests;
mod wilson_loops;

pub(crate) use action::GaugeAction;
pub(crate) use energy::FlowObservables;
pub(crate) use flow::Flow;
pub(crate) use host::{HostLinks, Link, NewLinks};
pub use links::{Gauge, Links};
pub use loops::Plaquette;
pub(crate) use projection::Projection;
pub(crate) use smearing::{LinkSmearing, Scheme};
