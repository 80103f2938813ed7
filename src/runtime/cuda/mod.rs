//! NVIDIA GPUs: the driver, the run-time compiler, and the cache between them.
//!
//! Both libraries are loaded at run time, so one binary serves machines with and without them.

mod cache;
mod cards;
mod compilers;
mod context;
mod dispatcher;
#[cfg(test)]
mod emulator;
mod executable;
mod graph;
mod nvrtc;
mod replay;
mod tuner;

use std::hash::{Hash, Hasher};
use std::sync::{Arc, Mutex};
use std::time::Duration;

pub use cards::Card;
pub use context::Cuda;
pub use dispatcher::{Dispatcher, wait_for_compilers};
#[cfg(test)]
pub use emulator::Emulator;
pub use replay::Replay;
use rustc_hash::FxHashMap;
pub use tuner::Candidates;

use super::driver::{Grid, Handle};
use super::{Result, Stream, lock};

/// What every kernel starts with.
const PRELUDE: &str = include_str!("../../../kernels/prelude.cuh");

/// Exact sums, for kernels that reduce.
pub const EXACT: &str = include_str!("../../../kernels/exact.cuh");

/// Loads and stores of a field's sites, in each precision.
pub const SITES: &str = include_str!("../../../kernels/sites.cuh");

/// What the L2 cache keeps from one kernel of a solve to the next. Its kernels mark the rest as the
/// first to go.
#[derive(Clone, Copy, Debug, Hash)]
pub enum Kept {
    Nothing,
    Fields,
    FieldsAndOperator,
}

impl Kept {
    /// For columns with this many sites in all, as measured on the 50 MB of an H100.
    pub fn of(sites: usize) -> Self {
        match sites {
            ..=32_768 => Self::FieldsAndOperator,
            32_769..=65_536 => Self::Fields,
            _ => Self::Nothing,
        }
    }

    /// [`SITES`], with these hints.
    pub fn sites(self) -> String {
        format!("#define KEPT {}\n{SITES}", self as u32)
    }
}

/// The kernels of one GPU.
pub struct Gpu {
    dispatcher: Arc<Dispatcher>,
    kernels: Mutex<FxHashMap<Identity, Handle>>,
    /// The number of the fastest of each set of candidates.
    winners: Mutex<FxHashMap<Identity, usize>>,
    tuning: Mutex<Duration>,
}

impl Drop for Gpu {
    fn drop(&mut self) {
        tracing::info!("preparing kernels took {:.2} s", self.seconds_preparing());
    }
}

/// Every byte that a key feeds to a hasher, so that unlike keys cannot collide.
#[derive(PartialEq, Eq, Hash)]
struct Identity(Vec<u8>);

impl Identity {
    fn of(name: &str, variant: &impl Hash) -> Self {
        let mut identity = Self(Vec::with_capacity(512));
        (name, variant).hash(&mut identity);
        identity
    }
}

impl Hasher for Identity {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        unreachable!("an identity is compared whole")
    }
}

impl Gpu {
    pub(super) fn new(dispatcher: Arc<Dispatcher>) -> Self {
        Self {
            dispatcher,
            kernels: Mutex::default(),
            winners: Mutex::default(),
            tuning: Mutex::default(),
        }
    }

    /// The `extern "C"` kernel `name`, whose compiling from `source` starts on first use. `variant`
    /// holds all that the source depends on.
    pub fn kernel(
        &self,
        name: &str,
        variant: &impl Hash,
        source: impl FnOnce() -> String,
    ) -> Handle {
        *lock(&self.kernels)
            .entry(Identity::of(name, variant))
            .or_insert_with(|| self.compile(name, &source()))
    }

    /// Waits for a kernel, and says if it does not compile.
    pub(super) fn load(&self, kernel: Handle) -> Result<()> {
        self.dispatcher.load(kernel)
    }

    /// The time spent so far on waiting for kernels to compile and load, and on tuning them.
    pub fn seconds_preparing(&self) -> f64 {
        (self.dispatcher.waited() + *lock(&self.tuning)).as_secs_f64()
    }

    pub(super) fn compile(&self, name: &str, source: &str) -> Handle {
        self.dispatcher.compile(name, format!("{PRELUDE}{source}"))
    }

    /// Queues a kernel, whose only parameter is a structure of 8-byte words.
    ///
    /// # Safety
    /// `arguments` is that structure, and all memory that the kernel touches is valid until it ends.
    pub unsafe fn launch(
        &self,
        stream: &Stream,
        kernel: Handle,
        grid: Grid,
        arguments: &[u64],
    ) -> Result<()> {
        if grid.blocks == 0 {
            return Ok(());
        }
        // SAFETY: the caller vouches for the arguments.
        unsafe { self.dispatcher.launch(stream.queue().handle, kernel, grid, arguments) }
    }

    /// As [`Gpu::launch`], with the structure as a `#[repr(C)]` twin of the kernel's.
    ///
    /// # Safety
    /// As for that, and `A` has no padding.
    pub unsafe fn launch_with<A>(
        &self,
        stream: &Stream,
        kernel: Handle,
        grid: Grid,
        arguments: &A,
    ) -> Result<()> {
        const { assert!(align_of::<A>() == 8, "the arguments are whole words") };
        // SAFETY: the structure is aligned words without padding; the caller vouches for the rest.
        unsafe {
            let words =
                std::slice::from_raw_parts((&raw const *arguments).cast(), size_of::<A>() / 8);
            self.launch(stream, kernel, grid, words)
        }
    }

    /// The number of the card among those that the process sees.
    pub fn ordinal(&self) -> usize {
        self.dispatcher.launcher.ordinal()
    }

    /// The number of multiprocessors.
    pub fn multiprocessors(&self) -> usize {
        self.dispatcher.launcher.multiprocessors()
    }
}
