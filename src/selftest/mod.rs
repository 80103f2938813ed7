//! The tests that a deck runs to learn whether a machine can be trusted, and how fast it is.
//!
//! Each case of a table gives one or more [`Row`]s. A wrong result is a row that has not passed;
//! an `Err` means that the device failed. Every test is collective, and all ranks get the same rows.

mod bench;
mod coherency;
mod dslash;
mod fill;
mod noise;
mod row;
mod scratch;
mod table;
mod vectors;

pub use bench::Bench;
pub use coherency::coherency_test;
pub use dslash::dslash_test;
pub use fill::fill_test;
pub use row::Row;
pub use scratch::scratch_test;
pub use table::table;
pub use vectors::vector_test;

/// Tells one rank to leave out the rest of a long test, whose row then means nothing.
type GiveUp<'a> = &'a (dyn Fn() -> bool + Sync);

/// NaN if either is.
fn larger(a: f64, b: f64) -> f64 {
    if a.is_nan() || a > b { a } else { b }
}
