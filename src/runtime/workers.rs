//! One rank's CPU threads.

use std::ops::Range;

use super::{Error, Result};

/// A pool of threads that split loops statically, so that a thread keeps meeting the same memory.
pub struct Workers(rayon::ThreadPool);

impl Workers {
    pub fn new(threads: usize) -> Result<Self> {
        let builder = rayon::ThreadPoolBuilder::new().num_threads(threads).stack_size(16 << 20);
        builder.build().map(Self).map_err(|cause| Error::Host {
            what: format!("{threads} threads"),
            cause: cause.to_string(),
        })
    }

    pub fn count(&self) -> usize {
        self.0.current_num_threads()
    }

    /// Runs `work` on one of the threads, from where [`Workers::split`] is cheapest.
    pub fn install<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        self.0.install(work)
    }

    /// Calls `work` on consecutive parts of `0..count`, one for each thread. Fewer than `grain`
    /// items are not worth waking a thread for.
    pub fn split<T: Send>(
        &self,
        count: usize,
        grain: usize,
        work: &(dyn Fn(Range<usize>) -> T + Sync),
    ) -> Vec<T> {
        let parts = self.count().min(count / grain.max(1));
        if parts <= 1 {
            return vec![work(0..count)];
        }
        let part = |i: usize| (i < parts).then(|| work(count * i / parts..count * (i + 1) / parts));
        self.0.broadcast(|thread| part(thread.index())).into_iter().flatten().collect()
    }
}
