//! The vector test on every back end, policy and kind of memory, on one rank and on three.

use super::*;
use crate::comm::on_threads;
use crate::deck::{Memory, Policy};
use crate::selftest::table;
use crate::testing::{Backend, has_real_gpu};

/// Each policy once, and each kind of memory fused and unfused.
fn cases(length: usize, threads_per_block: usize) -> Vec<VectorCase> {
    let case = |k: usize| VectorCase {
        length,
        threads_per_block,
        policy: Policy::ALL[k % 4],
        memory: Memory::ALL[k % 3],
        fused: k.is_multiple_of(2),
        repeats: 1,
    };
    (0..6).map(case).collect()
}

fn rows(backend: Backend, memory: Option<usize>, ranks: usize, cases: &[VectorCase]) -> Vec<Row> {
    let mut all = on_threads(ranks, |comm| {
        let bench = Bench::quick(&backend.open(memory), &comm);
        cases.iter().map(|case| vector_test(case, &bench).unwrap()).collect::<Vec<_>>()
    });
    assert!(all.iter().all(|rows| *rows == all[0]), "the ranks disagree");
    assert!(!all[0].iter().any(Row::failed), "{backend:?}, {ranks} ranks\n{}", table(&all[0]));
    all.remove(0)
}

#[test]
fn every_operation_is_right_and_reductions_have_the_same_bits() {
    // Each block size has kernels of its own, which are slow to build for the emulator.
    let blocks: &[usize] = if has_real_gpu() { &[32, 0, 1024] } else { &[32] };
    let mut hashes = Vec::new();
    // Fewer elements than ranks; and an odd number, more than a reduction's threads take at once.
    for length in [2, 2303] {
        let mut all = Vec::new();
        for backend in Backend::all() {
            let cases: Vec<_> = blocks.iter().flat_map(|&block| cases(length, block)).collect();
            let is_gpu = matches!(backend, Backend::Gpu);
            for ranks in [1, 3] {
                let chosen = if is_gpu { &cases[..] } else { &cases[ranks - 1..][..2] };
                all.extend(rows(backend, None, ranks, chosen));
            }
        }
        let hash = all[0].details["hash"].clone();
        assert!(all.iter().all(|row| row.details["hash"] == hash), "{}", table(&all));
        hashes.push(hash);
    }
    assert_ne!(hashes[0], hashes[1]);
}

#[test]
fn neither_eviction_nor_threads_change_a_bit() {
    // Long enough to be split among threads. One fused kernel takes up to 24 of the shorter vectors.
    let (cpu, case) = (Backend::all()[0], &cases(50_001, 0)[..1]);
    let (free, tight) =
        (rows(cpu, None, 3, case), rows(cpu, Some(25 * 8 * CHECKED_LENGTH), 1, case));
    assert!(free[0].evictions == 0 && tight[0].evictions > 0);
    assert_eq!(free[0].details["hash"], tight[0].details["hash"]);
}
