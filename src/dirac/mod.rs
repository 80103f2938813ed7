//! The Wilson and clover operators and their forces. `fermion` presents them to the solvers.

mod action;
pub(crate) mod clover;
mod fermion;
mod force;
mod hop;
mod links;
mod operator;
mod projector;
pub(crate) mod reference;
mod schur;
mod sign;
mod spectrum;
mod spinor;
#[cfg(test)]
pub(crate) mod tests;

pub use action::{Action, Dirac, DiracError};
pub use clover::CLOVER_REALS;
pub use force::{Derivative, Term};
pub use hop::{Blocks, HopOptions, Hopping};
pub use links::Compression;
pub use operator::Operator;
pub use schur::{gamma5, gaussian_spinor, is_outside};
pub use sign::{MODES as MODES_OF_SIGN, SignError};
pub use spectrum::{Modes, dimension, spinors_needed};
pub use spinor::{SPINOR_REALS, SiteSpinor, Spinor};
