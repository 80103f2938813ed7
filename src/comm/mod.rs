//! Communication between ranks.
//!
//! Every method but `rank`, `size`, the queries of the node and the library, and `abort` is
//! collective: all ranks call it, in the same order. Only integers are reduced, so no result depends
//! on the order of the ranks. A failure of the transport ends the job, so the collective methods
//! return no errors.

mod agree;
mod ending;
mod launcher;
mod mpi;
mod single;
#[cfg(test)]
mod tests;
#[cfg(test)]
mod threads;
mod world;

use std::sync::Arc;

pub(crate) use self::mpi::library_version;
pub(crate) use agree::{agree, gather_on_node, on_rank_0};
pub(crate) use ending::{Failure, STOPPED, end_on_panic};
pub(crate) use launcher::is_first_task;
pub(crate) use single::single;
#[cfg(test)]
pub(crate) use threads::on_threads;
pub use world::{Ranks, StartError, World};

/// A shared handle to the ranks of a job.
pub type Comm = Arc<dyn Communicator>;

/// A message to send in [`Communicator::exchange`].
pub struct Outgoing<'a> {
    /// The receiving rank, which may be the sender.
    pub to: usize,
    /// Tells apart messages between one pair of ranks. Below 1024.
    pub tag: u16,
    /// The payload.
    pub bytes: &'a [u8],
}

/// A message to receive in [`Communicator::exchange`].
pub struct Incoming<'a> {
    /// The sending rank, which may be the receiver.
    pub from: usize,
    /// The sender's tag.
    pub tag: u16,
    /// Room for exactly the payload.
    pub bytes: &'a mut [u8],
}

/// The ranks of a job, as one of them sees them.
pub trait Communicator: Send + Sync {
    /// This rank's number, from 0.
    fn rank(&self) -> usize;

    /// The number of ranks.
    fn size(&self) -> usize;

    /// This rank's number among those on its node.
    fn node_rank(&self) -> usize;

    /// The number of ranks on this rank's node.
    fn node_size(&self) -> usize;

    /// The lowest rank on this rank's node.
    fn node(&self) -> usize {
        0
    }

    /// Whether messages go through an MPI library.
    fn is_mpi(&self) -> bool {
        false
    }

    /// `Ok` if the library claims that `exchange` takes addresses on a GPU, and else why not.
    fn check_gpu_aware(&self) -> Result<(), String> {
        Err("MPI runs only under a launcher such as mpirun".into())
    }

    /// Replaces each value by its sum over all ranks.
    fn sum(&self, values: &mut [i64]);

    /// Replaces each value by its maximum over all ranks.
    fn max(&self, values: &mut [i64]);

    /// Every rank's bytes, in the order of the ranks. Lengths may differ.
    fn all_gather(&self, bytes: &[u8]) -> Vec<Vec<u8>>;

    /// Rank 0's bytes; the other ranks' argument is ignored.
    fn broadcast(&self, bytes: Vec<u8>) -> Vec<u8>;

    /// Returns when every rank has called it.
    fn barrier(&self);

    /// Starts all transfers, runs `meanwhile`, and returns when all have ended.
    fn exchange(
        &self,
        outgoing: &[Outgoing<'_>],
        incoming: &mut [Incoming<'_>],
        meanwhile: &mut dyn FnMut(),
    );

    /// Ends a piece of work, which may have failed on any ranks, and returns the exit status. The
    /// lowest failed rank reports for all. If others do not arrive within seconds, it aborts.
    fn conclude(&self, failure: Option<&Failure>) -> u8 {
        failure.inspect(|failure| failure.report()).map_or(0, |failure| failure.status)
    }

    /// Ends every rank at once, with one message even if several ranks call it.
    fn abort(&self, failure: &Failure) -> ! {
        failure.exit()
    }
}
