//! Turning one rank's failure into every rank's.

use serde::{Serialize, de::DeserializeOwned};

use super::Communicator;

/// Returns `result` if every rank succeeded, else the lowest failing rank's error. Collective.
///
/// Success costs one reduction. The error travels as JSON, so it must hold text in place of paths
/// and of numbers that may not be finite.
pub fn agree<T, E: Serialize + DeserializeOwned>(
    comm: &dyn Communicator,
    result: Result<T, E>,
) -> Result<T, E> {
    // Counted from the last rank, so that the maximum finds the lowest.
    let mut failed = [if result.is_err() { (comm.size() - comm.rank()) as i64 } else { 0 }];
    comm.max(&mut failed);
    if failed == [0] {
        return result;
    }
    let lowest = comm.size() - failed[0] as usize;
    match result {
        Err(error) if comm.rank() == lowest => {
            comm.all_gather(&serde_json::to_vec(&error).expect("an error converts to JSON"));
            Err(error)
        }
        _ => {
            let json = &comm.all_gather(&[])[lowest];
            Err(serde_json::from_slice(json).expect("an error converts back from JSON"))
        }
    }
}

/// The value on rank 0 alone, or the error on all ranks. Collective.
pub fn on_rank_0<T, E: Serialize + DeserializeOwned>(
    comm: &dyn Communicator,
    work: impl FnOnce() -> Result<T, E>,
) -> Result<Option<T>, E> {
    agree(comm, (comm.rank() == 0).then(work).transpose())
}
