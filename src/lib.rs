//! Lattice QCD on SIMD cores and GPUs, with the same bits on any number of ranks.

mod comm;

mod lattice;

mod dirac;

mod io;

mod deck;
