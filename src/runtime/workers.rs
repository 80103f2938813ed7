//! One rank's CPU threads.

use std::ops::Range;
use std::sync::OnceLock;

use super::{Error, Result};

/// A pool of threads that split loops statically, so that a thread keeps meeting the same memory.
pub struct Workers {
    pool: rayon::ThreadPool,
    /// One for each thread, if they are pinned.
    cores: OnceLock<Vec<usize>>,
}

impl Workers {
    pub fn new(threads: usize) -> Result<Self> {
        let builder = rayon::ThreadPoolBuilder::new().num_threads(threads).stack_size(16 << 20);
        let pool = builder.build().map_err(|cause| Error::Host {
            what: format!("{threads} threads"),
            cause: cause.to_string(),
        })?;
        Ok(Self { pool, cores: OnceLock::new() })
    }

    /// Keeps each thread on one of `cores`, beside the caches and the pages that it has filled.
    pub fn pin(&self, cores: Vec<usize>) {
        assert_eq!(cores.len(), self.count(), "each thread has a core");
        self.cores.set(cores).expect("threads are pinned once");
        self.pool.broadcast(|thread| self.sit_with(thread.index()..thread.index() + 1));
    }

    /// Moves the calling thread to the cores of these threads, if they are pinned.
    pub fn sit_with(&self, threads: Range<usize>) {
        #[cfg(target_os = "linux")]
        if let Some(cores) = self.cores.get() {
            // SAFETY: a set of zeros is valid, and the call is told its size. If it fails, the
            // thread merely stays where it may be.
            unsafe {
                let mut set: libc::cpu_set_t = std::mem::zeroed();
                cores[threads].iter().for_each(|&core| libc::CPU_SET(core, &mut set));
                libc::sched_setaffinity(0, size_of_val(&set), &set);
            }
        }
    }

    pub fn count(&self) -> usize {
        self.pool.current_num_threads()
    }

    /// Runs `work` on one of the threads, from where [`Workers::split`] is cheapest. That thread
    /// is no longer pinned, since any threads that it starts would have to share its core.
    pub fn install<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        self.pool.install(|| {
            self.sit_with(0..self.count());
            work()
        })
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
        self.pool.broadcast(|thread| part(thread.index())).into_iter().flatten().collect()
    }
}
