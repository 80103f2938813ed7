//! One rank's CPU threads.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};

use super::crew::Crew;
use super::{Error, Result, lock};

/// For kernels and for NVRTC, which recurses deeply.
const STACK_BYTES: usize = 16 << 20;

pub fn thread_pool(threads: usize) -> Result<rayon::ThreadPool> {
    let builder = rayon::ThreadPoolBuilder::new().num_threads(threads).stack_size(STACK_BYTES);
    builder.build().map_err(|cause| no_threads(threads, cause))
}

fn no_threads(threads: usize, cause: impl std::fmt::Display) -> Error {
    Error::Host { what: format!("{threads} threads"), cause: cause.to_string() }
}

/// Threads that split loops statically, so that a thread keeps meeting the same memory.
pub struct Workers {
    crew: Crew,
    /// For parallel iterators. It shares the crew's cores, and the two take turns.
    pool: rayon::ThreadPool,
    /// One for each thread, if they are pinned.
    cores: OnceLock<Vec<usize>>,
}

impl Workers {
    pub fn new(threads: usize) -> Result<Self> {
        let pool = thread_pool(threads)?;
        let crew = Crew::new(pool.current_num_threads(), STACK_BYTES)
            .map_err(|cause| no_threads(threads, cause))?;
        Ok(Self { crew, pool, cores: OnceLock::new() })
    }

    /// Keeps each thread on one of `cores`, beside the caches and the pages that it has filled.
    pub fn pin(&self, cores: Vec<usize>) {
        assert_eq!(cores.len(), self.count(), "each thread has a core");
        self.cores.set(cores).expect("threads are pinned once");
        self.pool.broadcast(|thread| self.move_to_cores_of(thread.index()..thread.index() + 1));
        self.crew.on_each_helper(&|part| self.move_to_cores_of(part..part + 1));
    }

    /// Moves the calling thread to the cores of these threads, if they are pinned.
    pub fn move_to_cores_of(&self, threads: Range<usize>) {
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

    /// Runs `work` on a thread of the pool, which its parallel iterators then use. That thread
    /// is no longer pinned, since any threads that it starts would have to share its core.
    pub fn install<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        if self.cores.get().is_none() || self.pool.current_thread_index().is_some() {
            return self.pool.install(work);
        }
        // The first thread's core is the one that no helper of the crew has.
        let work = Mutex::new(Some(work));
        let mut results = self.pool.broadcast(|thread| {
            let work = (thread.index() == 0).then(|| lock(&work).take())??;
            self.move_to_cores_of(0..self.count());
            Some(work())
        });
        results.swap_remove(0).expect("the first thread does the work")
    }

    /// Calls `work` on consecutive parts of `0..count`, one for each thread. Fewer than `grain`
    /// items are not worth waking a thread for. The parts may also run one after another, and must
    /// not use parallel iterators.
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
        let results: Vec<_> = (0..parts).map(|_| Mutex::new(None)).collect();
        self.crew.run(parts, &|i| {
            let result = work(count * i / parts..count * (i + 1) / parts);
            *lock(&results[i]) = Some(result);
        });
        results.iter().map(|result| lock(result).take().expect("every part is done")).collect()
    }

    /// As [`Workers::split`], but `work` takes its part piece by piece, and then helps its two
    /// neighbours with the ends of theirs. Cores differ in speed from one moment to the next.
    pub fn balance(&self, count: usize, grain: usize, work: &(dyn Fn(Pieces) + Sync)) {
        let parts = self.count().min(count / grain.max(1)).max(1);
        let start = |i: usize| u64::from(u32::try_from(count * i / parts).expect("a 32-bit count"));
        let rests: Vec<_> =
            (0..parts).map(|i| Rest((start(i) << 32 | start(i + 1)).into())).collect();
        let share = count / parts;
        let size = if parts == 1 { count } else { (share / PIECES).max(grain / 8) }.max(1) as u64;
        let rests = &rests[..];
        self.crew.run(parts, &move |own| work(Pieces { share, rests, own, size, turn: 0 }));
    }
}

/// The pieces that a long part is cut into.
const PIECES: usize = 64;

/// What is left of a part: its start in the upper 32 bits and its end in the lower. Alone in its cache line.
#[repr(align(128))]
struct Rest(AtomicU64);

/// The ranges that one thread takes. Together with the others' they hold every item once.
pub struct Pieces<'a> {
    /// The items of an even share.
    pub share: usize,
    rests: &'a [Rest],
    /// The number of this thread's part.
    own: usize,
    /// The items of the shortest piece, unless a part has fewer left.
    size: u64,
    /// 0 while it takes from the front of its own part, then 1 and 2 for the ends of the next and of
    /// the previous one.
    turn: usize,
}

impl Iterator for Pieces<'_> {
    type Item = Range<usize>;

    fn next(&mut self) -> Option<Range<usize>> {
        let parts = self.rests.len();
        loop {
            let rest = &self.rests[(self.own + [0, 1, parts - 1].get(self.turn)?) % parts];
            let mut piece = 0..0;
            let take = |rest: u64| {
                let (start, end) = (rest >> 32, rest & u64::from(u32::MAX));
                // Taking a piece waits for this thread's stores, so the first are longer.
                let early = if self.turn == 0 { (end - start) / 2 } else { 0 };
                let size = early.clamp(self.size, 8 * self.size).min(end - start);
                let (first, rest) = if self.turn == 0 {
                    (start, rest + (size << 32))
                } else {
                    (end - size, rest - size)
                };
                piece = first as usize..(first + size) as usize;
                (size > 0).then_some(rest)
            };
            if rest.0.fetch_update(Relaxed, Relaxed, take).is_ok() {
                return Some(piece);
            }
            self.turn += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicUsize;

    use super::*;

    #[test]
    fn parts_come_back_in_order_whoever_calls_and_however_long_the_helpers_slept() {
        let workers = Workers::new(3).unwrap();
        let check = |count: usize| {
            let parts = workers.split(count, 1, &|part| part.collect::<Vec<_>>());
            assert_eq!(parts.len(), count.clamp(1, 3));
            assert!(parts.into_iter().flatten().eq(0..count));
        };
        let caller = || {
            for round in 0..2000 {
                check(round % 7);
                if round % 100 == 0 {
                    std::thread::sleep(std::time::Duration::from_millis(1));
                    workers.split(3, 1, &|_| check(5));
                }
            }
        };
        caller();
        std::thread::scope(|scope| drop([scope.spawn(caller), scope.spawn(caller)]));
    }

    #[test]
    fn a_panic_reaches_the_caller_and_the_helpers_still_serve() {
        let workers = Workers::new(3).unwrap();
        for failing in 0..3 {
            // It opens only if each part has a thread of its own.
            let all = std::sync::Barrier::new(3);
            let work = |part: Range<usize>| {
                all.wait();
                assert_ne!(part.start, failing);
            };
            let split = std::panic::AssertUnwindSafe(|| workers.split(3, 1, &work));
            assert!(std::panic::catch_unwind(split).is_err());
        }
    }

    #[test]
    fn every_item_is_taken_once_however_slow_a_thread_is() {
        for (threads, count) in [(1, 5), (2, 0), (2, 1), (2, 1001), (3, 64), (5, 40_000)] {
            let taken: Vec<_> = (0..count).map(|_| AtomicUsize::new(0)).collect();
            Workers::new(threads).unwrap().balance(count, 16, &|pieces| {
                if pieces.own == 0 {
                    std::thread::sleep(std::time::Duration::from_millis(5));
                }
                for item in pieces.flatten() {
                    taken[item].fetch_add(1, Relaxed);
                }
            });
            assert!(taken.iter().all(|times| times.load(Relaxed) == 1), "{threads}, {count}");
        }
    }
}
