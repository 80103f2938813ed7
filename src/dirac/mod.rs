//! The Wilson and clover operators.

pub(crate) mod reference;
