//! Arithmetic that needs no lattice, no I/O and no state.

pub(crate) mod dense;
pub(crate) mod exact;
pub(crate) mod gamma;
pub(crate) mod random;
pub(crate) mod rational;
pub(crate) mod simd;
