//! `ipc` between the ranks of a node: each pulls its halos out of its neighbours' device memory.
//!
//! A sender copies a face into an outbox, waits for its stream, and sends a token that says where
//! the face is. An outbox has two halves, used in turn. Shifts come in forward and backward pairs,
//! so the reader's token of the next exchange along that axis, sent only after it has waited for its
//! own stream, proves that the older half has been read.
//!
//! No rank learns when its neighbour closes an outbox, so outboxes are never freed. Their sizes are
//! powers of two, so all outgrown ones together are smaller than the one in use.

use std::collections::hash_map::{Entry, HashMap};
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use crate::comm::{Communicator, agree};
use crate::lattice::halo::exchange;
use crate::lattice::{AXES, Geometry, Shift};
use crate::runtime::driver::{Address, Allocation, Export, Import, Space};
use crate::runtime::{Device, Result, Stream};

/// The driver shares whole blocks of 2 MiB, in which it would also put other small allocations.
const SMALLEST_HALF: usize = 1 << 20;

/// Names this process. Its id alone may recur in the containers of one node.
static PROCESS: LazyLock<u64> = LazyLock::new(|| RandomState::new().hash_one(std::process::id()));

/// Where a face waits for its reader.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Token {
    process: u64,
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
}

impl Peers {
    /// Passes each rank's number to its neighbours along `axis`, or says why not. Collective.
    pub fn probe(
        &mut self,
        axis: usize,
        geometry: &Geometry,
        comm: &dyn Communicator,
        device: &Device,
    ) -> Result<(), String> {
        let (rank, name, stream) = (comm.rank(), AXES[axis], &device.stream());
        let neighbours = [false, true].map(|forward| geometry.neighbour_rank(axis, forward));
        let nodes = comm.all_gather(&comm.node().to_le_bytes());
        let apart = neighbours.iter().find(|&&other| nodes[other] != nodes[rank]).map(|other| {
            format!("ranks {rank} and {other}, neighbours along {name}, are on different nodes")
        });
        agree(comm, apart.map_or(Ok(()), Err))?;

        let on_rank = |error| format!("on rank {rank}, {error}");
        let bytes = size_of::<usize>();
        let words = Allocation::new(stream, Space::Pinned, 3 * bytes);
        let words = agree(comm, words.map_err(on_rank))?;
        let send = words.address() + 2 * bytes;
        let shifts = [false, true].map(|from_forward| {
            let receive = words.address() + usize::from(from_forward) * bytes;
            Shift { axis, from_forward, send, receive, bytes }
        });
        // SAFETY: the three words are host memory that waits for the stream before it is freed, and
        // the stream is idle whenever the host touches them. The tokens come from `post`.
        let received = unsafe {
            (words.address() as *mut [usize; 3]).write([rank; 3]);
            let posted = self.post(stream, &shifts);
            let posted = posted.and_then(|tokens| stream.synchronize().map(|()| tokens));
            let mut tokens = agree(comm, posted.map_err(on_rank))?;
            exchange(geometry, comm, &messages(&shifts, &mut tokens), &mut || ());
            let pulled = self.pull(stream, &shifts, &tokens).and_then(|()| stream.synchronize());
            agree(comm, pulled.map_err(on_rank))?;
            (words.address() as *const [usize; 2]).read()
        };
        let wrong = || format!("rank {rank} read wrong data from its neighbours along {name}");
        agree(comm, (received == neighbours).then_some(()).ok_or_else(wrong))
    }

    /// Queues the copies into the outboxes. Returns each shift's token, and room for the one that
    /// will arrive.
    ///
    /// # Safety
    /// The shifts come in pairs, and their ranges are valid until the stream has copied. The stream
    /// is waited for before the tokens are sent, and so was every earlier [`Self::pull`].
    pub unsafe fn post(&mut self, stream: &Stream, shifts: &[Shift]) -> Result<Vec<[Token; 2]>> {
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
            Ok([Token { process: *PROCESS, outbox: outbox.memory, offset: outbox.offset }; 2])
        };
        shifts.iter().map(post).collect()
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
        for (shift, [_, Token { process, outbox, offset }]) in shifts.iter().zip(tokens) {
            let start = match self.opened.entry((*process, outbox.address)) {
                // A process cannot open its own handles, and threads as ranks have no need to.
                _ if *process == *PROCESS => outbox.address,
                Entry::Occupied(known) => known.get().address(),
                Entry::Vacant(new) => {
                    new.insert(Import::new(&stream.device().stream(), outbox)?).address()
                }
            };
            // SAFETY: the sender leaves this half alone until our next token along the axis.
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
