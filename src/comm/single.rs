//! A job of one rank, without MPI.

use std::sync::Arc;

use super::{Comm, Communicator, Incoming, Outgoing};

/// The communicator of a job with one rank, which can send messages to itself.
pub fn single() -> Comm {
    Arc::new(Single)
}

struct Single;

impl Communicator for Single {
    fn rank(&self) -> usize {
        0
    }

    fn size(&self) -> usize {
        1
    }

    fn node_rank(&self) -> usize {
        0
    }

    fn node_size(&self) -> usize {
        1
    }

    fn sum(&self, _: &mut [i64]) {}

    fn max(&self, _: &mut [i64]) {}

    fn all_gather(&self, bytes: &[u8]) -> Vec<Vec<u8>> {
        vec![bytes.to_vec()]
    }

    fn broadcast(&self, bytes: Vec<u8>) -> Vec<u8> {
        bytes
    }

    fn barrier(&self) {}

    fn exchange(
        &self,
        outgoing: &[Outgoing<'_>],
        incoming: &mut [Incoming<'_>],
        meanwhile: &mut dyn FnMut(),
    ) {
        meanwhile();
        let mut waiting: Vec<_> = outgoing.iter().collect();
        for message in incoming {
            let first = waiting.iter().position(|sent| sent.tag == message.tag);
            let sent = waiting.remove(first.expect("every awaited message is sent"));
            assert_eq!((sent.to, message.from), (0, 0), "there is only rank 0");
            message.bytes.copy_from_slice(sent.bytes);
        }
        assert!(waiting.is_empty(), "every sent message is awaited");
    }
}
