//! Ending MPI ranks, some of which may be waiting for one that has failed.
//!
//! All of this travels on a communicator of its own, where it cannot be taken for a part of the
//! work that the other ranks are still in.

use std::thread::sleep;
use std::time::{Duration, Instant};

use mpi::collective::SystemOperation;
use mpi::request::StaticScope;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, Destination, Source};

use crate::comm::ending::{Failure, STOPPED, set_deadline};

/// How long a failed rank waits for the others to end by themselves.
const PATIENCE: Duration = Duration::from_secs(2);
/// Far longer than a short message travels.
const DELIVERY: Duration = Duration::from_millis(400);
const POLL_INTERVAL: Duration = Duration::from_micros(200);

/// See [`crate::comm::Communicator::conclude`].
pub fn conclude(ranks: &SimpleCommunicator, failure: Option<&Failure>) -> u8 {
    let rank = ranks.rank() as usize;
    let size = ranks.size() as usize;
    let start = Instant::now();
    // All ranks agree on a stop, and wait for the one that is writing the checkpoint.
    let error = failure.filter(|failure| failure.status != STOPPED);
    // The maximum finds the lowest rank with an error, or else with a stop, and its status.
    let precedence = if error.is_some() { 2 * size - rank } else { size - rank };
    let mine = failure.map_or(0, |failure| precedence << 8 | usize::from(failure.status));
    let mut first = 0;
    mpi::request::scope(|scope| {
        let maximum = SystemOperation::max();
        let mut request = ranks.immediate_all_reduce_into(scope, &mine, &mut first, maximum);
        while let Err(pending) = request.test() {
            request = pending;
            match error {
                Some(error) if start.elapsed() > PATIENCE => abort(Some(ranks), error),
                _ => sleep(POLL_INTERVAL),
            }
        }
    });
    match failure.filter(|_| mine == first) {
        Some(failure) if rank == 0 => failure.report(),
        Some(failure) => failure.on_rank(rank, size).report(),
        None => (),
    }
    first as u8
}

/// Ends every rank. Of those that call this at about the same time, one reports its failure.
/// Without `ranks`, which another thread may be using, this one reports without asking the others.
pub fn abort(ranks: Option<&SimpleCommunicator>, failure: &Failure) -> ! {
    set_deadline();
    let world = SimpleCommunicator::world();
    if ranks.is_none_or(is_to_report) {
        failure.on_rank(world.rank() as usize, world.size() as usize).report();
    } else {
        // The rank that reports ends this rank long before.
        sleep(PATIENCE + 4 * DELIVERY);
    }
    world.abort(failure.status.into())
}

/// Whether this rank reports for all. It claims that right by a message to every other rank, unless it
/// has received such a claim. Where claims cross, the lowest rank's holds.
fn is_to_report(ranks: &SimpleCommunicator) -> bool {
    let lowest_claim = |listening| {
        let start = Instant::now();
        let mut claims = Vec::new();
        while start.elapsed() < listening {
            match ranks.any_process().immediate_matched_probe() {
                Some((claim, _)) => claims.push(claim.matched_receive::<u8>().1.source_rank()),
                None => sleep(POLL_INTERVAL),
            }
        }
        claims.into_iter().min()
    };
    // Rank 0's head start keeps thousands of ranks that fail alike from all sending to all.
    if lowest_claim(if ranks.rank() == 0 { DELIVERY / 10 } else { DELIVERY }).is_some() {
        return false;
    }
    for other in (0..ranks.size()).filter(|&other| other != ranks.rank()) {
        // Ranks that have not failed never receive it.
        std::mem::forget(ranks.process_at_rank(other).immediate_send(StaticScope, &0u8));
    }
    lowest_claim(DELIVERY).is_none_or(|other| other > ranks.rank())
}
