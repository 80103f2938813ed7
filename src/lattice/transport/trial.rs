//! Trying a transport between neighbouring ranks before halos are trusted to it.
//!
//! In a trial each rank passes its number to both neighbours. Everything here is collective, and
//! all ranks get the same answer.

use super::ipc::{self, Peers};
use super::tripwire::host_touches;
use crate::comm::{Communicator, agree};
use crate::lattice::{AXES, Geometry, Shift, halo};
use crate::runtime::driver::{Allocation, Space};
use crate::runtime::{Error, Stream};

const WORD: usize = size_of::<usize>();

/// MPI libraries send short messages in another way than halos. This many words are a long one.
const LONG_MESSAGE: usize = 1 << 15;

/// The ranks along one axis, as one of them sees them.
pub struct Ring<'a> {
    comm: &'a dyn Communicator,
    pub axis: usize,
    /// Backward and forward.
    neighbours: [usize; 2],
    /// Whether each of them is another rank of this node.
    is_on_node: [bool; 2],
    /// Whether any two neighbours share a node.
    pub has_pair_on_a_node: bool,
    /// Names two neighbours on different nodes, if there are any.
    pub pair_apart: Option<String>,
}

impl<'a> Ring<'a> {
    pub fn along(axis: usize, geometry: &Geometry, comm: &'a dyn Communicator) -> Self {
        let neighbours = [false, true].map(|forward| geometry.neighbour_rank(axis, forward));
        Self::new(axis, neighbours, &nodes(comm), comm)
    }

    /// All ranks in one ring, node after node, however the launcher has numbered them.
    pub fn of_all_ranks(comm: &'a dyn Communicator) -> Self {
        let nodes = nodes(comm);
        let mut order: Vec<usize> = (0..comm.size()).collect();
        order.sort_by_key(|&rank| nodes[rank]);
        let place = order.iter().position(|&rank| rank == comm.rank()).expect("it is one of them");
        let neighbours = [comm.size() - 1, 1].map(|step| order[(place + step) % comm.size()]);
        Self::new(3, neighbours, &nodes, comm)
    }

    fn new(
        axis: usize,
        neighbours: [usize; 2],
        nodes: &[usize],
        comm: &'a dyn Communicator,
    ) -> Self {
        let rank = comm.rank();
        let is_on_node = neighbours.map(|other| other != rank && nodes[other] == nodes[rank]);
        let mut any_on_node = [i64::from(is_on_node.contains(&true))];
        comm.max(&mut any_on_node);
        let apart = neighbours.iter().find(|&&other| nodes[other] != nodes[rank]).map(|other| {
            let name = AXES[axis];
            format!("ranks {rank} and {other}, neighbours along {name}, are on different nodes")
        });
        let pair_apart = agree(comm, apart.map_or(Ok(()), Err)).err();
        let has_pair_on_a_node = any_on_node != [0];
        Self { comm, axis, neighbours, is_on_node, has_pair_on_a_node, pair_apart }
    }

    /// Tries CUDA IPC between those neighbours that share a node.
    pub fn try_ipc(&self, peers: &mut Peers, stream: &Stream) -> Result<(), String> {
        if !self.has_pair_on_a_node {
            return Ok(());
        }
        let words = self.on_all(Allocation::new(stream, Space::Pinned, 3 * WORD))?;
        let shifts = self.shifts(&words);
        // SAFETY: the three words are host memory that waits for the stream before it is freed, and
        // the stream is idle whenever the host touches them. The tokens come from `post`.
        let received = unsafe {
            (words.address() as *mut [usize; 3]).write([self.comm.rank(); 3]);
            let posted = peers.post(stream, &shifts);
            let posted = posted.and_then(|tokens| stream.synchronize().map(|()| tokens));
            let mut tokens = self.on_all(posted)?;
            self.exchange(self.neighbours, &ipc::messages(&shifts, &mut tokens));
            let pulled = (0..2)
                .filter(|&side| self.is_on_node[side])
                .try_for_each(|side| peers.pull(stream, &[shifts[side]], &[tokens[side]]));
            self.on_all(pulled.and_then(|()| stream.synchronize()))?;
            (words.address() as *const [usize; 2]).read()
        };
        let is_right =
            |side: usize| !self.is_on_node[side] || received[side] == self.neighbours[side];
        self.require(is_right(0) && is_right(1), "CUDA IPC gave wrong data")
    }

    /// Tries handing device addresses to MPI.
    pub fn try_mpi(&self, stream: &Stream) -> Result<(), String> {
        // A library that does not know CUDA copies a rank's short message to itself in user space,
        // where the fault can be caught. Through a socket it would get an error, and might hang.
        self.pass_through_mpi([self.comm.rank(); 2], 1, stream)?;
        self.pass_through_mpi(self.neighbours, LONG_MESSAGE, stream)
    }

    fn pass_through_mpi(
        &self,
        neighbours: [usize; 2],
        words: usize,
        stream: &Stream,
    ) -> Result<(), String> {
        let bytes = 3 * words * WORD;
        let on_device = self.on_all(Allocation::new(stream, Space::Device, bytes))?;
        let start = on_device.address();
        let mut on_host = vec![usize::MAX; 3 * words];
        on_host[2 * words..].fill(self.comm.rank());
        // SAFETY: both ranges have `bytes`, and each copy is waited for.
        let copy = |to, from| unsafe { stream.copy(to, from, bytes) }.and(stream.synchronize());

        self.on_all(copy(start, on_host.as_ptr() as usize))?;
        // SAFETY: the memory is this function's own, and the stream is idle.
        let is_touched = unsafe {
            host_touches(start..start + bytes, || {
                self.exchange(neighbours, &self.shifts(&on_device))
            })
        };
        self.require(!is_touched, "the MPI library took device memory for the host's")?;
        self.on_all(copy(on_host.as_mut_ptr() as usize, start))?;

        let mut messages = on_host.chunks(words).zip(neighbours);
        let is_right = messages.all(|(message, from)| message.iter().all(|&word| word == from));
        self.require(is_right, "the MPI library delivered wrong data to device memory")
    }

    /// Sends the last third of `memory` both ways. The first third receives from the backward
    /// neighbour, and the second from the forward one.
    fn shifts(&self, memory: &Allocation) -> [Shift; 2] {
        let bytes = memory.bytes() / 3;
        [false, true].map(|from_forward| Shift {
            axis: self.axis,
            from_forward,
            send: memory.address() + 2 * bytes,
            receive: memory.address() + usize::from(from_forward) * bytes,
            bytes,
        })
    }

    /// # Safety
    /// As for [`halo::exchange`].
    unsafe fn exchange(&self, neighbours: [usize; 2], shifts: &[Shift]) {
        let neighbour = |_, forward| neighbours[usize::from(forward)];
        // SAFETY: the caller vouches for the ranges.
        unsafe { halo::exchange(self.comm, neighbour, shifts, &mut || ()) }
    }

    fn on_all<T>(&self, result: Result<T, Error>) -> Result<T, String> {
        agree(self.comm, result.map_err(|error| format!("on rank {}, {error}", self.comm.rank())))
    }

    fn require(&self, condition: bool, complaint: &str) -> Result<(), String> {
        let complaint = || format!("in a trial on rank {}, {complaint}", self.comm.rank());
        agree(self.comm, condition.then_some(()).ok_or_else(complaint))
    }
}

/// The node of each rank.
fn nodes(comm: &dyn Communicator) -> Vec<usize> {
    let all = comm.all_gather(&comm.node().to_ne_bytes());
    all.iter().map(|bytes| bytemuck::pod_read_unaligned(bytes)).collect()
}
