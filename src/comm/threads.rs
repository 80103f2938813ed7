//! Threads that stand in for ranks, so that tests of split lattices need no launcher.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Condvar, Mutex};

use super::{Comm, Communicator, Incoming, Outgoing};

/// The tag of collective calls, above those of `exchange`.
const COLLECTIVE: u16 = u16::MAX;

/// Runs `work` on `ranks` threads, and returns their results in the order of the ranks.
///
/// A rank that waits for one that has ended panics, and the first panic becomes the caller's.
pub fn on_threads<T: Send>(ranks: usize, work: impl Fn(Comm) -> T + Sync) -> Vec<T> {
    let state = State { in_transit: Vec::new(), ended: vec![false; ranks] };
    let network = Arc::new(Network { state: Mutex::new(state), changed: Condvar::new() });
    let first_panic = Mutex::new(None);
    let run = |rank| {
        let comm = Arc::new(ThreadRank { rank, size: ranks, network: network.clone() });
        let result = catch_unwind(AssertUnwindSafe(|| work(comm)));
        let result = result.map_err(|panic| {
            first_panic.lock().unwrap().get_or_insert(panic);
        });
        network.update(|state| state.ended[rank] = true);
        result
    };
    let results: Vec<_> = std::thread::scope(|scope| {
        // Unoptimised site kernels need as much stack as a main thread has.
        let thread = |rank| std::thread::Builder::new().name(format!("rank {rank}"));
        let spawn = |rank| thread(rank).stack_size(8 << 20).spawn_scoped(scope, move || run(rank));
        let threads: Vec<_> = (0..ranks).map(|rank| spawn(rank).unwrap()).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    if let Some(panic) = first_panic.into_inner().unwrap() {
        resume_unwind(panic);
    }
    results.into_iter().map(Result::unwrap).collect()
}

struct Message {
    from: usize,
    to: usize,
    tag: u16,
    bytes: Vec<u8>,
}

struct State {
    /// Sent and not yet received, oldest first.
    in_transit: Vec<Message>,
    ended: Vec<bool>,
}

struct Network {
    state: Mutex<State>,
    changed: Condvar,
}

impl Network {
    fn update(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state.lock().unwrap());
        self.changed.notify_all();
    }
}

struct ThreadRank {
    rank: usize,
    size: usize,
    network: Arc<Network>,
}

impl ThreadRank {
    fn send(&self, to: usize, tag: u16, bytes: &[u8]) {
        assert!(to < self.size, "there is no rank {to}");
        let message = Message { from: self.rank, to, tag, bytes: bytes.to_vec() };
        self.network.update(|state| state.in_transit.push(message));
    }

    fn receive(&self, from: usize, tag: u16) -> Vec<u8> {
        assert!(from < self.size, "there is no rank {from}");
        let wanted =
            |message: &Message| (message.from, message.to, message.tag) == (from, self.rank, tag);
        let mut state = self.network.state.lock().unwrap();
        loop {
            if let Some(first) = state.in_transit.iter().position(wanted) {
                return state.in_transit.remove(first).bytes;
            }
            if state.ended[from] || from == self.rank {
                drop(state);
                panic!("rank {} waits for a message that rank {from} will never send", self.rank);
            }
            state = self.network.changed.wait(state).unwrap();
        }
    }

    fn reduce(&self, values: &mut [i64], combine: fn(i64, i64) -> i64) {
        for (rank, bytes) in self.all_gather(bytemuck::cast_slice(values)).iter().enumerate() {
            assert_eq!(bytes.len(), size_of_val(values), "all ranks reduce as many values");
            if rank != self.rank {
                for (value, other) in values.iter_mut().zip(bytes.as_chunks().0) {
                    *value = combine(*value, i64::from_ne_bytes(*other));
                }
            }
        }
    }
}

impl Communicator for ThreadRank {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.size
    }

    fn node_rank(&self) -> usize {
        self.rank
    }

    fn node_size(&self) -> usize {
        self.size
    }

    fn sum(&self, values: &mut [i64]) {
        self.reduce(values, i64::wrapping_add);
    }

    fn max(&self, values: &mut [i64]) {
        self.reduce(values, i64::max);
    }

    fn all_gather(&self, bytes: &[u8]) -> Vec<Vec<u8>> {
        (0..self.size).for_each(|to| self.send(to, COLLECTIVE, bytes));
        (0..self.size).map(|from| self.receive(from, COLLECTIVE)).collect()
    }

    fn broadcast(&self, bytes: Vec<u8>) -> Vec<u8> {
        self.all_gather(if self.rank == 0 { &bytes } else { &[] }).swap_remove(0)
    }

    fn barrier(&self) {
        self.all_gather(&[]);
    }

    fn exchange(
        &self,
        outgoing: &[Outgoing<'_>],
        incoming: &mut [Incoming<'_>],
        meanwhile: &mut dyn FnMut(),
    ) {
        for message in outgoing {
            self.send(message.to, message.tag, message.bytes);
        }
        meanwhile();
        for message in incoming {
            message.bytes.copy_from_slice(&self.receive(message.from, message.tag));
        }
    }
}
