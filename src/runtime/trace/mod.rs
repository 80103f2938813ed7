//! Kernels written once, as ordinary Rust over [`Real`], [`Int`] and [`Flag`].
//!
//! These types hold no numbers. Running a kernel's body *traces* it: each operation is recorded in
//! a `program`. On a GPU the program is printed as CUDA and compiled. On the CPU its arithmetic
//! becomes `machine` code, which an interpreter on SIMD `lanes` calls. Every operation is exactly
//! rounded, so all give the same bits, and a body costs no build time for each instruction set.
//!
//! Rust's own `for` and `if` act while tracing, so they unroll and specialise. [`repeat`],
//! [`repeat_until`] and [`Flag::select`] act when the kernel runs. A body is traced at every launch
//! and compiled once for each distinct trace: a number that varies between launches should enter
//! through [`Real::parameter`] or [`Int::parameter`], not as a constant.

mod access;
mod complex;
mod control;
mod functions;
mod kernel;
mod lanes;
mod machine;
mod print;
mod program;
mod routine;
mod scalar;
mod schedule;
#[cfg(test)]
mod tests;

pub use access::Reductions;
pub(crate) use access::{Array, Arrays};
pub use complex::Complex;
pub use control::{State, Value, repeat, repeat_until};
pub(super) use kernel::Plans;
pub(crate) use kernel::{Kernel, LaunchShape};
pub(crate) use program::Id;
pub(super) use routine::Routine;
pub use scalar::{Flag, Int, Real};
pub(crate) use scalar::{divide, number};
