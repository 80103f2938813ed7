//! What the library offers beside the types that decks use too: a machine chosen as a deck's is, whole
//! gauge files, chains that need no output folder, contractions of many channels, and plain arrays.

mod arrays;
mod chain;
mod hadrons;
mod links;
mod machine;
mod structure;
#[cfg(test)]
mod tests;

pub use arrays::{Reals, Sitewise};
pub use chain::{MarkovChain, Update};
pub use hadrons::{BaryonOptions, Hadrons, MesonOptions};
pub use machine::{Machine, MachineOptions, ReadOptions};
pub use structure::{DistillationOptions, EigenOptions, LoopOptions, ThreePointOptions};
