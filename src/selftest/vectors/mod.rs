//! `[vector_test]`: every operation against closed forms and plain loops, and the main ones timed.
//!
//! All operations are checked on up to [`CHECKED_LENGTH`] elements. The timed ones, and the sums
//! whose values are known exactly, are checked on the whole length.

mod checker;
mod edges;
mod lists;
mod passes;
mod single;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use checker::{Checker, Data, TOLERANCE, compensated};
use serde_json::{Map, json};

use super::{Bench, Row};
use crate::comm::Ranks;
use crate::deck::{self, VectorCase};
use crate::runtime::{Allocator, Memory, Policy, Result, Vector, VectorOptions, VectorSpace};

/// Odd, and many blocks long.
const CHECKED_LENGTH: usize = 10_001;

/// A caller's allocator, which counts what it lends and what comes back.
struct Counting {
    inner: Arc<dyn Allocator>,
    lent: AtomicUsize,
    returned: AtomicUsize,
}

// SAFETY: the memory is that of `inner`.
unsafe impl Allocator for Counting {
    fn allocate(&self, bytes: usize) -> Result<usize> {
        self.lent.fetch_add(bytes, Relaxed);
        self.inner.allocate(bytes)
    }

    unsafe fn free(&self, address: usize, bytes: usize) {
        self.returned.fetch_add(bytes, Relaxed);
        // SAFETY: the caller vouches for the address.
        unsafe { self.inner.free(address, bytes) }
    }
}

fn options(case: &VectorCase, allocator: &Arc<Counting>) -> VectorOptions {
    VectorOptions {
        policy: match case.policy {
            deck::Policy::Default => Policy::Default,
            deck::Policy::OwnStream => Policy::OwnStream,
            deck::Policy::GridStride => Policy::GridStride,
            deck::Policy::SharedMemory => Policy::BlockPartials,
        },
        threads_per_block: Some(case.threads_per_block).filter(|&threads| threads > 0),
        memory: match case.memory {
            deck::Memory::Separate => Memory::Separate,
            deck::Memory::Managed => Memory::Managed,
            deck::Memory::Allocator => Memory::Allocator(allocator.clone()),
        },
        fused: case.fused,
    }
}

/// Collective.
pub fn vector_test(case: &VectorCase, bench: &Bench) -> Result<Row> {
    let Bench { device, comm, .. } = bench;
    let allocator =
        Arc::new(Counting { inner: device.allocator(), lent: 0.into(), returned: 0.into() });
    let ranks = Ranks(comm.clone());
    let space =
        |length| VectorSpace::distributed(device, &ranks, length, options(case, &allocator));
    let (whole, checked) = (space(case.length)?, space(case.length.min(CHECKED_LENGTH))?);
    let bandwidth = bench.stream_bandwidth()?;
    let evictions = device.traffic().evictions;

    let mut checker = Checker::new(&checked, comm);
    check_every_operation(&mut checker)?;
    checker.space = whole;
    edges::exact_sums(&mut checker)?;
    checker.data = Data::Random;
    let timings = timed(&mut checker, bench, case.repeats)?;
    let (lent, returned) = (allocator.lent.load(Relaxed), allocator.returned.load(Relaxed));
    let is_used = case.memory == deck::Memory::Allocator;
    checker.holds("allocator", lent == returned && (lent > 0) == is_used);

    let mut row = Row::new("vector_test", case);
    row.judge(checker.worst, TOLERANCE);
    row.evictions = device.traffic().evictions - evictions;
    report_timings(&mut row, &timings, case.length, bandwidth);
    row.detail("checked_length", checked.length());
    checker.report(&mut row);
    row.agree(&**comm);
    Ok(row)
}

/// Collective.
fn check_every_operation(checker: &mut Checker) -> Result<()> {
    let spoilt = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY].map(Data::Spoilt);
    for data in [Data::Constant, Data::Random].into_iter().chain(spoilt) {
        checker.data = data;
        single::elementwise(checker)?;
        single::verdicts(checker)?;
        single::reductions(checker)?;
    }
    for data in [Data::Constant, Data::Random] {
        checker.data = data;
        lists::all(checker)?;
        passes::on_vectors(checker)?;
    }
    passes::on_sites(checker)?;
    checker.data = Data::Exact;
    edges::verdicts(checker)?;
    edges::storage(checker)?;
    Ok(())
}

struct Timing {
    name: &'static str,
    /// The vectors that the operation reads or writes.
    vectors: usize,
    seconds: f64,
}

/// The first operation's timing is the row's own, and the others are shares of the `bandwidth`.
fn report_timings(row: &mut Row, timings: &[Timing], length: usize, bandwidth: f64) {
    let mut operations = Map::new();
    for &Timing { name, vectors, seconds } in timings {
        let bytes = (size_of::<f64>() * vectors * length) as f64;
        let rate = 1e-9 * bytes / seconds;
        operations.insert(name.into(), json!({"seconds": seconds, "gbytes_per_second": rate}));
        match row.seconds {
            None => row.timed(seconds, bytes, bandwidth),
            Some(_) => row.detail(&format!("{name}_of_stream"), rate / bandwidth),
        }
    }
    row.detail("operations", operations);
}

/// Times the main operations, and checks their results. Collective.
fn timed(c: &mut Checker, bench: &Bench, repeats: usize) -> Result<[Timing; 4]> {
    let (x, xs) = c.sample(-2.0)?;
    let (y, ys) = c.sample(0.5)?;
    let mut z = Vector::new(&c.space);
    let stream = c.space.stream().clone();

    let linear_sum =
        bench.seconds_per_call(&stream, repeats, || z.linear_sum(0.3, &x, -1.7, &y))?;
    c.plain_elements("linear_sum", &z, |i| 0.3 * xs[i] - 1.7 * ys[i])?;
    let scale = bench.seconds_per_call(&stream, repeats, || z.scale(0.3, &x))?;
    c.plain_elements("scale", &z, |i| 0.3 * xs[i])?;
    let product = bench.seconds_per_call(&stream, repeats, || z.product(&x, &y))?;
    c.plain_elements("product", &z, |i| xs[i] * ys[i])?;
    let dot = bench.seconds_per_call(&stream, repeats, || x.dot(&y).map(drop))?;
    let plain = c.total(compensated(xs.iter().zip(&ys).map(|(x, y)| x * y)));
    c.global("dot", x.dot(&y)?, plain, plain);
    Ok([
        Timing { name: "linear_sum", vectors: 3, seconds: linear_sum },
        Timing { name: "scale", vectors: 2, seconds: scale },
        Timing { name: "product", vectors: 3, seconds: product },
        Timing { name: "dot", vectors: 2, seconds: dot },
    ])
}
