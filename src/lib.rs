//! Lattice QCD on SIMD cores and GPUs, with the same bits on any number of ranks.

mod math;

mod comm;

mod runtime;

mod lattice;

mod gauge;

mod dirac;

mod solver;

mod measure;

mod update;

mod io;

mod deck;

mod selftest;

mod job;

pub mod cli;

#[cfg(test)]
mod testing;
