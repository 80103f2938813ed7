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
mod vectors;

pub use bench::Bench;
pub use dslash::dslash_test;
pub use row::{Row, table};

use crate::deck::Deck;
use crate::runtime::Result;

/// Runs the deck's tests of coherency, vectors, fills and scratch. Collective.
pub fn runtime_tests(deck: &Deck, bench: &Bench) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for case in deck.coherency_test.iter().flat_map(|test| test.cases()) {
        rows.push(coherency::coherency_test(&case, bench)?);
    }
    for case in deck.vector_test.iter().flat_map(|test| test.cases()) {
        rows.push(vectors::vector_test(&case, bench)?);
    }
    for case in deck.fill_test.iter().flat_map(|test| test.cases()) {
        rows.extend(fill::fill_test(&case, bench)?);
    }
    for case in deck.scratch_test.iter().flat_map(|test| test.cases()) {
        rows.push(scratch::scratch_test(&case, bench)?);
    }
    Ok(rows)
}
