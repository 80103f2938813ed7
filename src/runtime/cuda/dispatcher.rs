//! Stands between the runtime and a GPU's driver, and holds work back where that gains time.
//!
//! - Kernels compile on threads of their own. Meanwhile their launches are held, so the program
//!   goes on to ask for its next kernels, which compile beside them.
//! - The launches of an iteration are held until its end. If they are those of an earlier one, in
//!   every word of their arguments, they go to the driver as one graph.
//!
//! Whatever waits for the device, or moves or frees memory, first lets the held work go, in its
//! order. So holding changes no result.

use std::hash::BuildHasher;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::graph::{Work, nodes};
use crate::runtime::driver::{Address, Driver, Export, Graph, Grid, Handle, Launcher, Mark, Space};
use crate::runtime::workers::thread_pool;
use crate::runtime::{DeviceOptions, Error, Result, lock};

/// When this many are kept, all are forgotten. A solve uses a few.
const MOST_GRAPHS: usize = 256;
const MOST_SEEN: usize = 4096;

/// Work that has piled up to this length waits for its kernels.
const MOST_HELD: usize = 4096;

type Image = OnceLock<Result<Vec<u8>>>;

/// The images, of all dispatchers, that may still be compiling.
static COMPILING: Mutex<Vec<Arc<Image>>> = Mutex::new(Vec::new());

/// Waits for the kernels that are being compiled, since NVRTC crashes a process that exits while it is at
/// work. Dropping a device does that too, so this is for a program that ends with one still open.
pub fn wait_for_compilers() {
    std::mem::take(&mut *lock(&COMPILING)).iter().for_each(|image| _ = image.wait());
}

/// A kernel that is being compiled, or has been.
struct Kernel {
    name: String,
    image: Arc<Image>,
    loaded: Option<Handle>,
}

struct KeptGraph {
    graph: Arc<dyn Graph>,
    /// Since the last call of [`Dispatcher::forget_idle_graphs`].
    was_used: bool,
}

#[derive(Default)]
struct State {
    /// A [`Handle`] of the dispatcher is a place in this list.
    kernels: Vec<Kernel>,
    held: Vec<Work>,
    /// The iterations that are open.
    iterations: usize,
    /// The hashes of iterations that have been seen once.
    seen: FxHashSet<u64>,
    graphs: FxHashMap<Vec<Work>, KeptGraph>,
    /// How often the held work has been let go one by one, or something has gone past it.
    flushes: u64,
    waited: Duration,
    /// Why held work was lost. Its results are missing, so every later call fails too.
    failure: Option<Error>,
}

pub struct Dispatcher {
    /// First, since graphs must go before their driver.
    state: Mutex<State>,
    driver: Arc<dyn Driver>,
    pub(super) launcher: Arc<dyn Launcher>,
    compilers: rayon::ThreadPool,
    makes_graphs: bool,
}

impl Dispatcher {
    pub fn new(
        driver: Arc<dyn Driver>,
        launcher: Arc<dyn Launcher>,
        options: &DeviceOptions,
    ) -> Result<Self> {
        let compilers = thread_pool(options.threads.max(1))?;
        Ok(Self {
            state: Mutex::default(),
            driver,
            launcher,
            compilers,
            makes_graphs: !options.plain,
        })
    }

    /// Starts to compile a kernel. If that fails, the error comes from a call after its launch.
    pub(super) fn compile(&self, name: &str, source: String) -> Handle {
        let image = Arc::new(OnceLock::new());
        let mut state = lock(&self.state);
        state.kernels.push(Kernel { name: name.into(), image: image.clone(), loaded: None });
        let mut compiling = lock(&COMPILING);
        compiling.retain(|image| image.get().is_none());
        compiling.push(image.clone());
        // The thread must not be the one to close the card, when the process may be exiting.
        let launcher = Arc::downgrade(&self.launcher);
        let name = name.to_owned();
        self.compilers.spawn_fifo(move || {
            let compiled = launcher.upgrade().map(|launcher| launcher.compile(&name, &source));
            image.get_or_init(|| compiled.expect("a dispatcher outlives its compilations"));
        });
        Handle(state.kernels.len() - 1)
    }

    /// Waits until a kernel is ready.
    pub(super) fn load(&self, kernel: Handle) -> Result<()> {
        self.loaded(&mut lock(&self.state), kernel).map(drop)
    }

    /// The time that has been spent waiting for kernels.
    pub(super) fn waited(&self) -> Duration {
        lock(&self.state).waited
    }

    /// # Safety
    /// As for [`Launcher::launch`].
    pub(super) unsafe fn launch(
        &self,
        stream: Handle,
        kernel: Handle,
        grid: Grid,
        arguments: &[u64],
    ) -> Result<()> {
        self.queue(Work::Launch { stream, kernel, grid, arguments: arguments.to_vec() })
    }

    /// Runs `work`, which queues one of many like iterations on `stream`, and blocks on no other
    /// rank. Returns the graph that did all of it, if there is one.
    pub(super) fn iteration(
        &self,
        stream: Handle,
        work: &mut dyn FnMut() -> Result<()>,
    ) -> Result<Option<Arc<dyn Graph>>> {
        if !self.makes_graphs {
            return work().map(|()| None);
        }
        let before = {
            let mut state = lock(&self.state);
            state.iterations += 1;
            state.held.is_empty().then_some(state.flushes)
        };
        let queued = work();
        let state = &mut *lock(&self.state);
        state.iterations -= 1;
        if state.iterations > 0 {
            return queued.map(|()| None);
        }
        let is_whole = queued.is_ok() && state.failure.is_none() && before == Some(state.flushes);
        let graph = if is_whole { self.graph(state, stream)? } else { None };
        let Some(graph) = graph else {
            return queued.and(self.issue_if_compiled(state)).map(|()| None);
        };
        state.held.clear();
        // SAFETY: these are the launches that were queued just now, and their callers vouch for them.
        unsafe { graph.launch(stream) }.map(|()| Some(graph))
    }

    /// The held work as a graph, if it has been seen before and can be one.
    fn graph(&self, state: &mut State, stream: Handle) -> Result<Option<Arc<dyn Graph>>> {
        if let Some(known) = state.graphs.get_mut(&state.held) {
            known.was_used = true;
            return Ok(Some(known.graph.clone()));
        }
        if state.seen.len() >= MOST_SEEN {
            state.seen.clear();
        }
        if state.seen.insert(FxBuildHasher.hash_one(&state.held)) {
            return Ok(None);
        }
        let loaded = |kernel: Handle| state.kernels[kernel.0].loaded;
        let Some(nodes) = nodes(&state.held, stream, &loaded) else { return Ok(None) };
        let graph: Arc<dyn Graph> = self.launcher.graph(&nodes)?.into();
        if state.graphs.len() >= MOST_GRAPHS {
            state.graphs.clear();
        }
        state.graphs.insert(state.held.clone(), KeptGraph { graph: graph.clone(), was_used: true });
        Ok(Some(graph))
    }

    /// Drops the graphs that have not been used since the last call.
    pub(super) fn forget_idle_graphs(&self) {
        lock(&self.state).graphs.retain(|_, kept| std::mem::take(&mut kept.was_used));
    }

    fn queue(&self, work: Work) -> Result<()> {
        let state = &mut *lock(&self.state);
        state.held.push(work);
        if state.iterations == 0 { self.issue_if_compiled(state) } else { Ok(()) }
    }

    fn issue_if_compiled(&self, state: &mut State) -> Result<()> {
        let is_compiling = |work: &Work| match work {
            Work::Launch { kernel, .. } => state.kernels[kernel.0].image.get().is_none(),
            Work::Wait { .. } | Work::Zero { .. } => false,
        };
        if state.held.len() < MOST_HELD && state.held.iter().any(is_compiling) {
            return Ok(());
        }
        self.issue(state)
    }

    fn issue(&self, state: &mut State) -> Result<()> {
        state.flushes += 1;
        if state.failure.is_none() {
            state.failure = self.hand_over(state).err();
        }
        state.held.clear();
        state.failure.clone().map_or(Ok(()), Err)
    }

    fn hand_over(&self, state: &mut State) -> Result<()> {
        for work in std::mem::take(&mut state.held) {
            // SAFETY: whoever queued it vouches for it, and nothing has been freed since.
            unsafe {
                match work {
                    Work::Launch { stream, kernel, grid, arguments } => {
                        let kernel = self.loaded(state, kernel)?;
                        self.launcher.launch(stream, kernel, grid, &arguments)?;
                    }
                    Work::Wait { stream, other } => self.driver.wait(stream, other)?,
                    Work::Zero { stream, to, bytes } => self.driver.zero(stream, to, bytes)?,
                }
            }
        }
        Ok(())
    }

    fn loaded(&self, state: &mut State, kernel: Handle) -> Result<Handle> {
        let Kernel { name, image, loaded } = &mut state.kernels[kernel.0];
        if let Some(handle) = *loaded {
            return Ok(handle);
        }
        let start = Instant::now();
        let handle = self.launcher.load(name, image.wait().as_ref().map_err(Error::clone)?)?;
        tracing::debug!("waited {:.2?} for the kernel {name}", start.elapsed());
        state.waited += start.elapsed();
        Ok(*loaded.insert(handle))
    }

    /// The driver, once it has all the work.
    pub(super) fn flushed(&self) -> Result<&dyn Driver> {
        self.issue(&mut lock(&self.state))?;
        Ok(&*self.driver)
    }

    /// The same for a call that cannot fail. The next that can will report a failure.
    fn flushed_anyhow(&self) -> &dyn Driver {
        self.flushed().unwrap_or(&*self.driver)
    }
}

impl Drop for Dispatcher {
    fn drop(&mut self) {
        lock(&self.state).kernels.iter().for_each(|kernel| _ = kernel.image.wait());
    }
}

impl Driver for Dispatcher {
    fn allocate(&self, space: Space, bytes: usize) -> Result<Address> {
        self.driver.allocate(space, bytes)
    }

    unsafe fn free(&self, space: Space, address: Address) {
        // SAFETY: the caller vouches for the address.
        unsafe { self.flushed_anyhow().free(space, address) }
    }

    fn export(&self, bytes: usize) -> Result<Export> {
        self.driver.export(bytes)
    }

    fn import(&self, export: &Export) -> Result<Address> {
        self.driver.import(export)
    }

    unsafe fn close(&self, address: Address) {
        // SAFETY: the caller vouches for the address.
        unsafe { self.flushed_anyhow().close(address) }
    }

    fn export_signal(&self) -> Result<Export> {
        self.driver.export_signal()
    }

    fn import_signal(&self, export: &Export) -> Result<Handle> {
        self.driver.import_signal(export)
    }

    fn raise(&self, stream: Handle, signal: Handle) -> Result<()> {
        self.flushed()?.raise(stream, signal)
    }

    fn wait_for(&self, stream: Handle, signal: Handle) -> Result<()> {
        self.flushed()?.wait_for(stream, signal)
    }

    unsafe fn copy(&self, stream: Handle, to: Address, from: Address, bytes: usize) -> Result<()> {
        // SAFETY: the caller vouches for the ranges.
        unsafe { self.flushed()?.copy(stream, to, from, bytes) }
    }

    unsafe fn zero(&self, stream: Handle, to: Address, bytes: usize) -> Result<()> {
        self.queue(Work::Zero { stream, to, bytes })
    }

    fn create_stream(&self) -> Result<Handle> {
        self.driver.create_stream()
    }

    fn create_urgent_stream(&self) -> Result<Handle> {
        self.driver.create_urgent_stream()
    }

    fn destroy_stream(&self, stream: Handle) {
        self.flushed_anyhow().destroy_stream(stream);
    }

    fn synchronize(&self, stream: Handle) -> Result<()> {
        self.flushed()?.synchronize(stream)
    }

    fn mark(&self, stream: Handle) -> Result<Mark> {
        self.flushed()?.mark(stream)
    }

    fn wait(&self, stream: Handle, other: Handle) -> Result<()> {
        self.queue(Work::Wait { stream, other })
    }

    fn stamp(&self, stream: Handle) -> Result<Handle> {
        self.flushed()?.stamp(stream)
    }

    fn seconds_between(&self, stamps: [Handle; 2]) -> Result<f64> {
        self.driver.seconds_between(stamps)
    }

    fn destroy_stamp(&self, stamp: Handle) {
        self.driver.destroy_stamp(stamp);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Backend;

    #[test]
    fn a_launch_that_was_lost_fails_every_later_wait() {
        let device = Backend::Gpu.open(None);
        let (gpu, stream) = (device.cuda().unwrap(), device.stream());
        let kernel = gpu.kernel("broken", &(), || "this is no CUDA".into());
        // SAFETY: the kernel never runs. Its error comes now, or once it has been compiled.
        let _ = unsafe { gpu.launch(&stream, kernel, Grid::new(1, 1), &[0]) };
        for _ in 0..2 {
            assert!(matches!(stream.synchronize(), Err(Error::Compile { .. })));
        }
    }

    #[test]
    fn a_graph_is_kept_while_it_is_used_and_then_forgotten() {
        let device = Backend::Gpu.open(None);
        let (gpu, stream) = (device.cuda().unwrap(), device.stream());
        let source = || r#"extern "C" __global__ void idle(unsigned long long) {}"#.into();
        let kernel = gpu.kernel("idle", &(), source);
        gpu.dispatcher.load(kernel).unwrap();
        // SAFETY: the kernel touches no memory.
        let launch = |word| unsafe { gpu.launch(&stream, kernel, Grid::new(1, 1), &[word]) };
        let iterate = || {
            let graph = gpu
                .dispatcher
                .iteration(stream.queue().handle, &mut || (0..2).try_for_each(launch));
            graph.unwrap().map(|graph| Arc::downgrade(&graph))
        };
        assert!(iterate().is_none());
        let graph = iterate().expect("the launches repeat");
        for _ in 0..3 {
            gpu.forget_idle_graphs();
            assert!(iterate().is_some_and(|again| again.ptr_eq(&graph)));
        }
        (0..2).for_each(|_| gpu.forget_idle_graphs());
        assert!(graph.upgrade().is_none());
    }
}
