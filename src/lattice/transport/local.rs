//! `ipc` where a rank is its own neighbour: copies within the card, for which the host never waits.

use crate::lattice::Shift;
use crate::runtime::{Result, Stream};

/// Queues one copy for each run of shifts that are adjacent at both ends.
///
/// # Safety
/// The ranges are disjoint, and valid until the stream has done the copies.
pub unsafe fn copy(stream: &Stream, shifts: &[Shift]) -> Result<()> {
    let adjacent =
        |a: &Shift, b: &Shift| (a.send + a.bytes, a.receive + a.bytes) == (b.send, b.receive);
    shifts.chunk_by(adjacent).try_for_each(|run| {
        let bytes = run.iter().map(|shift| shift.bytes).sum();
        // SAFETY: the run covers the caller's ranges and nothing else.
        unsafe { stream.copy(run[0].receive, run[0].send, bytes) }
    })
}
