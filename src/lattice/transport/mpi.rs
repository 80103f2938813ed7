//! `mpi`: the library reads and writes device memory, so a shift is its own message.

use crate::comm::{Communicator, agree};

/// Why not every rank can hand device addresses to the communicator. Collective.
pub fn check(comm: &dyn Communicator) -> Result<(), String> {
    agree(comm, comm.check_gpu_aware())
}
