//! Quark sources and the contractions of their propagators.
//!
//! A propagator is twelve spinors, one for each source index 3·spin + colour. Positions are global.

mod baryons;
mod mesons;
mod projection;
mod smearing;
mod source;
mod spin;
#[cfg(test)]
mod tests;

pub use baryons::{Baryon, baryons};
pub use mesons::mesons;
pub use projection::{Correlators, Projection};
pub use smearing::Smearing;
pub use source::{Shape, Source, random_position};

/// The columns of a propagator.
pub const COLUMNS: usize = 12;

fn assert_inside(position: [usize; 4], size: [usize; 4]) {
    assert!((0..4).all(|mu| position[mu] < size[mu]), "{position:?} lies outside {size:?}");
}
