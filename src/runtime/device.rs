//! The processor that a rank computes on: its cores, or a GPU.

use std::sync::{Arc, Mutex};

use super::cuda::{Card, Cuda, Dispatcher, Gpu};
use super::driver::{Driver, Launcher, Queue};
use super::host::HostDriver;
use super::memory::{Manager, Traffic};
use super::stream::{Stream, StreamState};
use super::trace::Plans;
use super::workers::Workers;
use super::{Error, Result};
use crate::comm::{Communicator, Ranks, agree, single};
use crate::math::simd::Level;

/// The share of a card's free memory that its ranks use unless told otherwise. The rest is for the
/// driver's kernels, stacks and rounding.
const DEFAULT_SHARE: f64 = 0.8;

/// How to open a [`Device`]. Start from [`DeviceOptions::among`] or, on one rank, from the default.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DeviceOptions {
    /// The number of CPU threads.
    pub threads: usize,
    /// The most device memory to use. On the CPU, a limit makes a second host arena the device.
    pub memory: Option<usize>,
    /// The ranks among which the cards are dealt; `None` for a process on its own.
    pub(crate) ranks: Option<Ranks>,
    /// Whether the CPU interprets its kernels whole, and a GPU launches its own one by one. The
    /// bits are the same, and so this is a check on the compiler and on the graphs.
    pub(crate) plain: bool,
}

impl Default for DeviceOptions {
    fn default() -> Self {
        let threads = std::thread::available_parallelism().map_or(1, usize::from);
        let plain = std::env::var_os("LATQCD_PLAIN").is_some_and(|value| !value.is_empty());
        Self { threads, memory: None, ranks: None, plain }
    }
}

impl DeviceOptions {
    /// This rank's share of its node's cards and of the cores that it may run on.
    pub fn among(ranks: &Ranks) -> Self {
        let threads = (Self::default().threads / ranks.0.node_size()).max(1);
        Self { threads, ranks: Some(ranks.clone()), ..Self::default() }
    }
}

/// Why the ranks cannot all compute on GPUs.
pub(crate) struct GpuFailure {
    /// That of the lowest rank that failed, with the remedy if there is one.
    pub reason: String,
    /// Whether any rank has a card, usable or not.
    pub leaves_a_card_idle: bool,
}

/// A shared handle to the CPU or to one GPU.
#[derive(Clone)]
pub struct Device(Arc<Shared>);

struct Shared {
    name: String,
    level: Level,
    workers: Arc<Workers>,
    gpu: Option<Gpu>,
    manager: Arc<Manager>,
    stream: Arc<StreamState>,
    plans: Mutex<Plans>,
}

/// What tells a GPU from the CPU.
struct Backend {
    driver: Arc<dyn Driver>,
    gpu: Option<Gpu>,
    capacity: Option<usize>,
}

impl Backend {
    fn of_gpu(
        driver: Arc<dyn Driver>,
        launcher: Arc<dyn Launcher>,
        capacity: usize,
        options: &DeviceOptions,
    ) -> Result<Self> {
        let dispatcher = Arc::new(Dispatcher::new(driver, launcher, options)?);
        Ok(Self {
            gpu: Some(Gpu::new(dispatcher.clone())),
            driver: dispatcher,
            capacity: Some(capacity),
        })
    }
}

impl Device {
    /// The CPU, with its best SIMD instructions.
    pub fn cpu(options: &DeviceOptions) -> Result<Self> {
        Self::cpu_at(Level::best(), options)
    }

    pub(crate) fn cpu_at(level: Level, options: &DeviceOptions) -> Result<Self> {
        let workers = Arc::new(Workers::new(options.threads.max(1))?);
        let driver = Arc::new(HostDriver::new(workers.clone()));
        let name = format!("CPU ({})", level.name());
        let backend = Backend { driver, gpu: None, capacity: options.memory };
        Self::assemble(name, level, workers, backend, options)
    }

    /// This rank's GPU, or the reason why there is none. The ranks of a node spread over the cards
    /// that they see, so with [`DeviceOptions::among`] this is collective.
    pub fn gpu(options: &DeviceOptions) -> Result<Self> {
        let comm = options.ranks.as_ref().map_or_else(single, |ranks| ranks.0.clone());
        Self::gpu_among(options, &*comm)
    }

    /// A GPU on every rank of `comm`, or the same failure on all. Collective.
    pub(crate) fn gpu_on_every_rank(
        options: &DeviceOptions,
        comm: &dyn Communicator,
    ) -> Result<Self, GpuFailure> {
        let device = Self::gpu_among(options, comm);
        let mut ranks_with_a_card = [i64::from(!matches!(device, Err(Error::NoGpu(_))))];
        comm.sum(&mut ranks_with_a_card);
        let leaves_a_card_idle = ranks_with_a_card != [0];
        let explain = |error| {
            let rank = comm.rank();
            match error {
                Error::NoGpu(_) if leaves_a_card_idle => {
                    format!(
                        "on rank {rank}, {error}; other ranks have a card, so give each rank one"
                    )
                }
                _ if rank > 0 => format!("on rank {rank}, {error}"),
                _ => error.to_string(),
            }
        };
        agree(comm, device.map_err(explain))
            .map_err(|reason| GpuFailure { reason, leaves_a_card_idle })
    }

    fn gpu_among(options: &DeviceOptions, comm: &dyn Communicator) -> Result<Self> {
        let (card, ranks_on_card) = Card::of_this_rank(comm)?;
        let cuda = Arc::new(Cuda::open(card, ranks_on_card > 1)?);
        let capacity = budget(options.memory, cuda.free_bytes()?, ranks_on_card);
        let workers = Arc::new(Workers::new(options.threads.max(1))?);
        let name = cuda.name().to_owned();
        let backend = Backend::of_gpu(cuda.clone(), cuda, capacity, options)?;
        Self::assemble(name, Level::best(), workers, backend, options)
    }

    /// A stand-in for a GPU, whose kernels run through the host's C++ compiler.
    #[cfg(test)]
    pub(crate) fn emulated(options: &DeviceOptions) -> Result<Self> {
        let workers = Arc::new(Workers::new(1)?);
        let driver = Arc::new(HostDriver::new(workers.clone()));
        let capacity = options.memory.unwrap_or(1 << 40);
        let backend = Backend::of_gpu(driver, Arc::new(super::cuda::Emulator), capacity, options)?;
        Self::assemble("emulated GPU".into(), Level::best(), workers, backend, options)
    }

    fn assemble(
        name: String,
        level: Level,
        workers: Arc<Workers>,
        Backend { driver, gpu, capacity }: Backend,
        options: &DeviceOptions,
    ) -> Result<Self> {
        let queue = Queue::new(&driver)?;
        let manager = Arc::new(Manager::new(queue.clone(), capacity));
        let stream = Arc::new(StreamState::new(queue));
        let plans = Mutex::new(Plans::new(options.plain));
        Ok(Self(Arc::new(Shared { name, level, workers, gpu, manager, stream, plans })))
    }

    /// The card's name, or the CPU's instruction set.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Whether kernels run on a GPU.
    pub fn is_gpu(&self) -> bool {
        self.0.gpu.is_some()
    }

    /// The number of CPU threads.
    pub(crate) fn threads(&self) -> usize {
        self.0.workers.count()
    }

    /// Runs `work` where its parallel iterators use the device's CPU threads. Many short kernels are
    /// fastest from there.
    pub fn install<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        self.0.workers.install(work)
    }

    /// The stream on which fields do their work.
    pub fn stream(&self) -> Stream {
        Stream::from_state(self.clone(), self.0.stream.clone())
    }

    /// The limit on device memory; `None` where the device's memory is the host's.
    pub fn capacity(&self) -> Option<usize> {
        self.0.manager.capacity()
    }

    /// What the coherency manager has moved so far.
    pub fn traffic(&self) -> Traffic {
        self.0.manager.traffic()
    }

    /// Checks the coherency manager's books, at a moment when no view should be open.
    pub fn audit(&self) -> Result<(), String> {
        self.0.manager.audit()
    }

    /// Runs work that cycles through fields of many sizes. Meanwhile freed memory is kept for the
    /// next cycle, since a GPU's driver is slow to free and allocate. That may raise the peak by
    /// `room`, at most to three times the most in use, and within the capacity.
    pub(crate) fn cycling<T>(&self, room: usize, work: impl FnOnce() -> T) -> T {
        let outer = self.0.manager.swap_pool_room(room);
        self.0.manager.swap_pool_room(room.max(outer));
        let value = work();
        self.0.manager.swap_pool_room(outer);
        value
    }

    pub(crate) fn level(&self) -> Level {
        self.0.level
    }

    pub(crate) fn workers(&self) -> &Workers {
        &self.0.workers
    }

    pub(crate) fn cuda(&self) -> Option<&Gpu> {
        self.0.gpu.as_ref()
    }

    pub(super) fn manager(&self) -> &Arc<Manager> {
        &self.0.manager
    }

    pub(super) fn plans(&self) -> &Mutex<Plans> {
        &self.0.plans
    }
}

/// The bytes that each of `ranks` ranks may use of a card that has `free` bytes free.
fn budget(asked: Option<usize>, free: usize, ranks: usize) -> usize {
    let share = (DEFAULT_SHARE * free as f64) as usize / ranks;
    match asked {
        Some(asked) if asked <= free / ranks => asked,
        Some(asked) => {
            tracing::warn!(
                "the GPU has {free} bytes free for its {ranks} rank(s), not the {asked} allowed to \
                 each; using {share}"
            );
            share
        }
        None => share,
    }
}
