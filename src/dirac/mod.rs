//! The Wilson and clover operators.

pub(crate) mod reference;
mod spinor;

pub use spinor::{SPINOR_REALS, SiteSpinor, Spinor};
