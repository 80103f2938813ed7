//! Markov chains of gauge fields.

mod heatbath;
mod su2;
#[cfg(test)]
mod tests;

pub use heatbath::Heatbath;
