//! What the library offers beside the types that decks use too: a machine chosen as a deck's is, whole
//! gauge files, chains that need no output folder, contractions of many channels, and plain arrays.

mod arrays;
mod chain;
mod hadrons;
mod links;
mod loops;
mod machine;
mod modes;
#[cfg(test)]
mod tests;
mod three_point;

pub use arrays::{Reals, Sitewise};
pub use chain::{MarkovChain, Update};
pub use hadrons::{BaryonOptions, Hadrons, MesonOptions};
pub use loops::LoopOptions;
pub use machine::{Machine, MachineOptions, ReadOptions};
pub use modes::{DistillationOptions, EigenOptions};
pub use three_point::ThreePointOptions;
