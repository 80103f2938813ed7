//! Gauge fields and what is computed from them alone.

mod links;
pub(crate) mod su3;

pub use links::{Gauge, Links};
