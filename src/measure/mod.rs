//! Quark sources and the contractions of their propagators.
//!
//! A propagator is twelve spinors, one for each source index 3·spin + colour. A staggered one is three colour vectors.
//! Positions are global.

mod baryons;
mod bilinears;
mod laplacian;
mod mesons;
mod noise;
mod projection;
mod sequential;
mod smearing;
mod source;
mod spin;
pub mod staggered;
#[cfg(test)]
mod tests;
mod transport;
mod wave;

pub use baryons::{Baryon, baryons};
pub use bilinears::{Bilinear, OperatorLinks, add_multiple, bilinears};
pub use laplacian::Laplacian;
pub use mesons::mesons;
pub use noise::Partition;
pub use projection::{Correlators, Projection};
pub use sequential::{Diquark, Hadron, Insertion, Line};
pub use smearing::Smearing;
pub use source::{Profile, Source, random_position};
pub use transport::Transport;
pub use wave::{Wave, colour_field};

/// The columns of a propagator.
pub const COLUMNS: usize = 12;

fn assert_inside(position: [usize; 4], size: [usize; 4]) {
    assert!((0..4).all(|mu| position[mu] < size[mu]), "{position:?} lies outside {size:?}");
}
