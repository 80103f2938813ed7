//! `ipc` between the ranks of a node: each pulls its halos out of its neighbours' device memory.
//!
//! A sender queues the copy of a face into an outbox and the raising of its signal, and sends a token
//! that says where both are. The reader's stream waits for that signal, so with a card for each rank
//! no host waits. An outbox has two halves, used in turn. Shifts come in forward and backward pairs, so before
//! a half is written again its stream has waited for the reader's signal of a later exchange, which
//! was raised after the half had been read. A reader that is late may get a still later raising,
//! which does no harm: every wait is for what has been queued already.
//!
//! No rank learns when its neighbour closes an outbox, so outboxes are never freed. Their sizes are
//! powers of two, so all outgrown ones together are smaller than the one in use.

use std::collections::hash_map::{Entry, HashMap};
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use crate::lattice::Shift;
use crate::runtime::driver::{Address, Export, Handle, Import};
use crate::runtime::{Result, Stream};

/// The driver shares whole blocks of 2 MiB, in which it would also put other small allocations.
const SMALLEST_HALF: usize = 1 << 20;

/// Names this process. Its id alone may recur in the containers of one node.
static PROCESS: LazyLock<u64> = LazyLock::new(|| RandomState::new().hash_one(std::process::id()));

/// Where a face waits for its reader.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Token {
    process: u64,
    signal: Export,
    outbox: Export,
    offset: usize,
}

struct Outbox {
    memory: Export,
    half: usize,
    /// Of the half that was written last.
    offset: usize,
}

/// This rank's outboxes, and those of its neighbours that it has opened.
#[derive(Default)]
pub struct Peers {
    /// By axis and direction.
    outboxes: [[Option<Outbox>; 2]; 4],
    /// By their process and their address there.
    opened: HashMap<(u64, Address), Import>,
    signal: Option<Export>,
    signals: HashMap<(u64, Address), Handle>,
}

impl Peers {
    /// Queues the copies into the outboxes. Returns each shift's token, and room for the one that
    /// will arrive.
    ///
    /// # Safety
    /// The shifts come in pairs, and their ranges are valid until the stream has copied. Every
    /// earlier [`Self::pull`] was on this stream, or has been waited for.
    pub unsafe fn post(&mut self, stream: &Stream, shifts: &[Shift]) -> Result<Vec<[Token; 2]>> {
        if shifts.is_empty() {
            return Ok(Vec::new());
        }
        let signal = self.signal.map_or_else(|| stream.export_signal(), Ok)?;
        self.signal = Some(signal);
        let post = |shift: &Shift| {
            let slot = &mut self.outboxes[shift.axis][usize::from(shift.from_forward)];
            let outbox = match slot {
                Some(outbox) if outbox.half >= shift.bytes => outbox,
                _ => {
                    let half = shift.bytes.next_power_of_two().max(SMALLEST_HALF);
                    slot.insert(Outbox { memory: stream.export(2 * half)?, half, offset: 0 })
                }
            };
            outbox.offset = outbox.half - outbox.offset;
            // SAFETY: the half is large enough, and its reader has finished with it.
            unsafe { stream.copy(outbox.memory.address + outbox.offset, shift.send, shift.bytes)? };
            let token =
                Token { process: *PROCESS, signal, outbox: outbox.memory, offset: outbox.offset };
            Ok([token; 2])
        };
        let tokens = shifts.iter().map(post).collect::<Result<_>>()?;
        stream.raise(&signal).map(|()| tokens)
    }

    /// Queues the copies out of the neighbours' outboxes.
    ///
    /// # Safety
    /// The tokens were exchanged for these shifts, whose ranges are valid until the stream has
    /// copied. The stream is the device's own, or that one waits for it next.
    pub unsafe fn pull(
        &mut self,
        stream: &Stream,
        shifts: &[Shift],
        tokens: &[[Token; 2]],
    ) -> Result<()> {
        let mut awaited = None;
        for (shift, [_, Token { process, signal, outbox, offset }]) in shifts.iter().zip(tokens) {
            let signal = match self.signals.entry((*process, signal.address)) {
                _ if *process == *PROCESS => Handle(signal.address),
                Entry::Occupied(known) => *known.get(),
                Entry::Vacant(new) => *new.insert(stream.import_signal(signal)?),
            };
            if awaited.replace(signal) != Some(signal) {
                stream.wait_for(signal)?;
            }
            let start = match self.opened.entry((*process, outbox.address)) {
                // A process cannot open its own handles, and threads as ranks have no need to.
                _ if *process == *PROCESS => outbox.address,
                Entry::Occupied(known) => known.get().address(),
                Entry::Vacant(new) => {
                    new.insert(Import::new(&stream.device().stream(), outbox)?).address()
                }
            };
            // SAFETY: the sender leaves this half alone until our next signal along the axis.
            unsafe { stream.copy(shift.receive, start + offset, shift.bytes)? };
        }
        Ok(())
    }
}

/// The messages that carry the tokens, which have no padding and may hold any bits.
pub fn messages(shifts: &[Shift], tokens: &mut [[Token; 2]]) -> Vec<Shift> {
    let message = |(shift, [sent, received]): (&Shift, &mut [Token; 2])| Shift {
        send: std::ptr::from_ref(sent) as Address,
        receive: std::ptr::from_mut(received) as Address,
        bytes: size_of::<Token>(),
        ..*shift
    };
    shifts.iter().zip(tokens).map(message).collect()
}
