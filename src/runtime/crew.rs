//! Threads that stand by for the parts of a loop, so that a launch costs a few cache misses.
//!
//! Each helper watches a word of its own, in which the caller posts the loop. The caller does the
//! first part, and then any that no helper has begun, so it never waits for a thread that is asleep
//! or has no core.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Barrier, Mutex, MutexGuard};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::lock;

/// A thread that waits keeps its core for this long, which spans the gap between two kernels.
const SPINNING: Duration = Duration::from_micros(4);

/// It then offers the core to other threads between its checks, and after this long it sleeps.
const YIELDING: Duration = Duration::from_micros(200);

/// What a [`Post`] holds, if not the address of a [`Loop`] that awaits its helper.
const IDLE: usize = 0;
const WORKING: usize = 1;
const DISMISSED: usize = 2;

/// Alone in its cache line.
#[derive(Default)]
#[repr(align(128))]
struct Post(AtomicUsize);

struct Loop<'a> {
    work: &'a (dyn Fn(usize) + Sync),
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

impl Loop<'_> {
    fn run(&self, part: usize) {
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| (self.work)(part))) {
            *lock(&self.panic) = Some(panic);
        }
    }
}

#[derive(Default)]
pub struct Crew {
    helpers: Vec<(Arc<Post>, JoinHandle<()>)>,
    /// Held by the thread whose loop is posted.
    turn: Mutex<()>,
}

impl Crew {
    /// The helpers for loops of up to this number of parts.
    pub fn new(parts: usize, stack_bytes: usize) -> std::io::Result<Self> {
        let mut crew = Self::default();
        for part in 1..parts {
            let post = Arc::<Post>::default();
            let watched = post.clone();
            let builder = thread::Builder::new().stack_size(stack_bytes);
            let thread = builder.spawn(move || help(&watched, part))?;
            crew.helpers.push((post, thread));
        }
        Ok(crew)
    }

    /// Calls `work` on each helper's own thread, with the number of its part.
    pub fn on_each_helper(&self, work: &(dyn Fn(usize) + Sync)) {
        // No part ends before all have begun, so the caller can take none over.
        let parts = self.helpers.len() + 1;
        let all = Barrier::new(parts);
        let turn = lock(&self.turn);
        self.post(turn, parts, &|part| {
            all.wait();
            if part > 0 {
                work(part);
            }
        });
    }

    /// Calls `work` once with each of `0..parts`: at least one, and at most one more than there are
    /// helpers. While they serve another loop, the caller does it all.
    pub fn run(&self, parts: usize, work: &(dyn Fn(usize) + Sync)) {
        match self.turn.try_lock() {
            Ok(turn) => self.post(turn, parts, work),
            Err(_) => (0..parts).for_each(work),
        }
    }

    fn post(&self, turn: MutexGuard<()>, parts: usize, work: &(dyn Fn(usize) + Sync)) {
        let helpers = &self.helpers[..parts - 1];
        let posted = Loop { work, panic: Mutex::default() };
        let address = &raw const posted as usize;
        helpers.iter().for_each(|(post, _)| post.0.store(address, Release));
        helpers.iter().for_each(|(_, thread)| thread.thread().unpark());
        posted.run(0);
        for (part, (post, _)) in (1..).zip(helpers) {
            if claim(post, address, IDLE) {
                posted.run(part);
            }
        }
        for (post, _) in helpers {
            // Naps in proportion to the wait add little to it.
            wait(|| post.0.load(Acquire) == IDLE, |waited| thread::sleep(waited / 32));
        }
        drop(turn);
        if let Some(panic) = lock(&posted.panic).take() {
            resume_unwind(panic);
        }
    }
}

impl Drop for Crew {
    fn drop(&mut self) {
        for (post, thread) in self.helpers.drain(..) {
            post.0.store(DISMISSED, Relaxed);
            thread.thread().unpark();
            // A helper catches the panics of its work.
            let _ = thread.join();
        }
    }
}

fn help(post: &Post, part: usize) {
    loop {
        wait(|| post.0.load(Relaxed) != IDLE, |_| thread::park());
        match post.0.load(Relaxed) {
            DISMISSED => return,
            address if address != IDLE && claim(post, address, WORKING) => {
                // SAFETY: a loop that its caller has not taken back lives until the post is idle.
                unsafe { &*(address as *const Loop) }.run(part);
                post.0.store(IDLE, Release);
            }
            _ => {}
        }
    }
}

/// Takes the loop at `address` off a post, unless the other side has. Looking first leaves the
/// cache line where it is.
fn claim(post: &Post, address: usize, mark: usize) -> bool {
    post.0.load(Relaxed) == address
        && post.0.compare_exchange(address, mark, Acquire, Relaxed).is_ok()
}

fn wait(is_over: impl Fn() -> bool, sleep: impl Fn(Duration)) {
    let mut start = None;
    while !is_over() {
        match start.get_or_insert_with(Instant::now).elapsed() {
            waited if waited < SPINNING => std::hint::spin_loop(),
            waited if waited < YIELDING => thread::yield_now(),
            waited => sleep(waited),
        }
    }
}
