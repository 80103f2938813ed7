//! Gauge fields and what is computed from them alone.

mod leaves;
mod links;
mod loops;
mod polyakov;
mod staples;
pub(crate) mod su3;
#[cfg(test)]
pub(crate) mod tests;

pub use links::{Gauge, Links};
pub use loops::Plaquette;
