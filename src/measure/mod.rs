//! Quark sources and the contractions of their propagators.
//!
//! A propagator is twelve spinors, one for each source index 3·spin + colour. Positions are global.

mod mesons;
mod smearing;
mod source;
#[cfg(test)]
mod tests;

pub use mesons::mesons;
pub use smearing::Smearing;
pub use source::point_source;

/// The columns of a propagator.
pub const COLUMNS: usize = 12;

fn assert_inside(position: [usize; 4], size: [usize; 4]) {
    assert!((0..4).all(|mu| position[mu] < size[mu]), "{position:?} lies outside {size:?}");
}
