//! Markov chains of gauge fields.

mod heatbath;
pub mod hmc;
mod su2;
#[cfg(test)]
mod tests;

pub use heatbath::Heatbath;
