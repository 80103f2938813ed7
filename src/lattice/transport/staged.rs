//! `staged`: messages pass through page-locked host memory, so MPI need not know CUDA.

use crate::lattice::Shift;
use crate::runtime::driver::Address;
use crate::runtime::{Result, Stream};

/// The bytes of host memory that the shifts need.
pub fn room(shifts: &[Shift]) -> usize {
    shifts.iter().map(|shift| 2 * shift.bytes).sum()
}

/// Queues the copies to the host, and returns the messages there.
///
/// # Safety
/// `pinned` has [`room`], and it and the shifts' ranges are valid until the stream has copied.
pub unsafe fn download(
    stream: &Stream,
    mut pinned: Address,
    shifts: &[Shift],
) -> Result<Vec<Shift>> {
    let download = |shift: &Shift| {
        let message = Shift { send: pinned, receive: pinned + shift.bytes, ..*shift };
        pinned += 2 * shift.bytes;
        // SAFETY: the caller vouches for both ranges.
        unsafe { stream.copy(message.send, shift.send, shift.bytes) }.map(|()| message)
    };
    shifts.iter().map(download).collect()
}

/// Queues the copies of what has arrived to the device.
///
/// # Safety
/// `messages` came from [`download`] for these shifts, and all are valid until the stream has copied.
pub unsafe fn upload(stream: &Stream, messages: &[Shift], shifts: &[Shift]) -> Result<()> {
    shifts.iter().zip(messages).try_for_each(|(shift, message)| {
        // SAFETY: the caller vouches for both ranges.
        unsafe { stream.copy(shift.receive, message.receive, shift.bytes) }
    })
}
