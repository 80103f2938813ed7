//! What the runtime needs of a device: memory, queues of work, and on a GPU, kernels.

use std::sync::{Arc, LazyLock};
use std::time::Instant;

use super::{Error, Result, Stream};

/// An address on the host or on a device.
pub type Address = usize;

/// A driver's name for one of its streams or kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Handle(pub usize);

/// Where an allocation lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    /// On the device.
    Device,
    /// On the host, page-locked, where kernels and asynchronous copies reach it too.
    Pinned,
    /// Wherever it was last touched, at one address for host and device.
    Managed,
}

/// The extents of a kernel launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Grid {
    pub blocks: usize,
    pub threads: usize,
}

impl Grid {
    pub fn new(blocks: usize, threads: usize) -> Self {
        Self { blocks, threads }
    }
}

/// A launch in a graph.
pub struct Node<'a> {
    pub kernel: Handle,
    pub grid: Grid,
    pub arguments: &'a [u64],
    /// The earlier nodes that it waits for.
    pub after: Vec<usize>,
}

/// Launches that go to a driver in one call.
pub trait Graph: Send + Sync {
    /// # Safety
    /// As for [`Launcher::launch`], for each of them.
    unsafe fn launch(&self, stream: Handle) -> Result<()>;
}

/// Blocks until a stream has done what it had when this was made.
pub type Mark = Box<dyn FnOnce() -> Result<()> + Send + Sync>;

/// Device memory, or a signal, that other processes of the node can open.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Export {
    /// In the process that made it.
    pub address: Address,
    pub handle: [u8; 64],
}

/// The memory and streams of one device. Any thread may call any method.
pub trait Driver: Send + Sync {
    /// Memory of unspecified content, aligned for every register type.
    fn allocate(&self, space: Space, bytes: usize) -> Result<Address>;

    /// # Safety
    /// `address` came from `allocate` with this space, and nothing uses it any more.
    unsafe fn free(&self, space: Space, address: Address);

    /// Device memory that is never freed, since another process may have it open.
    fn export(&self, bytes: usize) -> Result<Export>;

    /// Maps what another process has exported.
    fn import(&self, _: &Export) -> Result<Address> {
        Err(Error::NoGpu("only a card's memory is shared between processes".into()))
    }

    /// # Safety
    /// The address came from `import`, and nothing uses it any more.
    unsafe fn close(&self, _: Address) {}

    /// An event on which other processes can make their streams wait. It is never destroyed. A device
    /// that does its work as it is queued needs none.
    fn export_signal(&self) -> Result<Export> {
        Ok(Export { address: 0, handle: [0; 64] })
    }

    /// What stands here for another process's signal, as its `address` does there.
    fn import_signal(&self, _: &Export) -> Result<Handle> {
        Ok(Handle(0))
    }

    /// Queues the raising of this process's signal.
    fn raise(&self, _stream: Handle, _signal: Handle) -> Result<()> {
        Ok(())
    }

    /// Makes later work wait for the last raising of a signal that has been queued, by any process.
    fn wait_for(&self, _stream: Handle, _signal: Handle) -> Result<()> {
        Ok(())
    }

    /// Queues a copy between any two places of host and device.
    ///
    /// # Safety
    /// The ranges are disjoint, and valid until the stream has done the copy.
    unsafe fn copy(&self, stream: Handle, to: Address, from: Address, bytes: usize) -> Result<()>;

    /// Queues the zeroing of device memory.
    ///
    /// # Safety
    /// The range is valid until the stream has zeroed it.
    unsafe fn zero(&self, stream: Handle, to: Address, bytes: usize) -> Result<()>;

    fn create_stream(&self) -> Result<Handle>;

    /// A stream whose work goes first, where the device has priorities.
    fn create_urgent_stream(&self) -> Result<Handle> {
        self.create_stream()
    }

    fn destroy_stream(&self, stream: Handle);

    /// Blocks until the stream is idle.
    fn synchronize(&self, stream: Handle) -> Result<()>;

    fn mark(&self, stream: Handle) -> Result<Mark> {
        self.synchronize(stream).map(|()| Box::new(|| Ok(())) as Mark)
    }

    /// Makes later work on `stream` wait for all that `other` has queued so far.
    fn wait(&self, stream: Handle, other: Handle) -> Result<()>;

    /// Notes when the stream gets past what it has now. A device without a clock waits for that.
    fn stamp(&self, stream: Handle) -> Result<Handle> {
        static START: LazyLock<Instant> = LazyLock::new(Instant::now);
        self.synchronize(stream).map(|()| Handle(START.elapsed().as_nanos() as usize))
    }

    /// Waits for the second stamp.
    fn seconds_between(&self, [first, second]: [Handle; 2]) -> Result<f64> {
        Ok(1e-9 * (second.0 - first.0) as f64)
    }

    fn destroy_stamp(&self, _: Handle) {}
}

/// Compiles and launches CUDA.
pub trait Launcher: Send + Sync {
    /// The image of the kernel `name` of `source`.
    fn compile(&self, name: &str, source: &str) -> Result<Vec<u8>>;

    fn load(&self, name: &str, image: &[u8]) -> Result<Handle>;

    fn graph(&self, nodes: &[Node]) -> Result<Box<dyn Graph>>;

    /// Queues a kernel, whose only parameter is a structure of 8-byte words.
    ///
    /// # Safety
    /// `arguments` is that structure, and all memory that the kernel touches is valid until it ends.
    unsafe fn launch(
        &self,
        stream: Handle,
        kernel: Handle,
        grid: Grid,
        arguments: &[u64],
    ) -> Result<()>;

    /// What `measure` gave for this key on this model of card, in this run or an earlier one.
    fn remember(&self, key: &str, measure: &mut dyn FnMut() -> Result<Vec<u8>>) -> Result<Vec<u8>>;

    /// The number of multiprocessors.
    fn multiprocessors(&self) -> usize;

    /// The number of the card among those that the process sees.
    fn ordinal(&self) -> usize {
        0
    }
}

/// A driver's stream, destroyed with its last reference.
pub struct Queue {
    pub driver: Arc<dyn Driver>,
    pub handle: Handle,
}

impl Queue {
    pub fn new(driver: &Arc<dyn Driver>) -> Result<Arc<Self>> {
        Ok(Arc::new(Self { handle: driver.create_stream()?, driver: driver.clone() }))
    }

    pub fn synchronize(&self) -> Result<()> {
        self.driver.synchronize(self.handle)
    }

    /// Makes later work wait for all that `other` has queued so far.
    pub fn wait(&self, other: &Self) -> Result<()> {
        if std::ptr::eq(self, other) { Ok(()) } else { self.driver.wait(self.handle, other.handle) }
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        self.driver.destroy_stream(self.handle);
    }
}

/// A moment of a stream, on its device's clock.
pub struct Stamp {
    queue: Arc<Queue>,
    handle: Handle,
}

impl Stamp {
    /// When the stream gets past the work that it has now.
    pub fn new(stream: &Stream) -> Result<Self> {
        let queue = stream.queue().clone();
        Ok(Self { handle: queue.driver.stamp(queue.handle)?, queue })
    }

    /// Waits until this moment has come.
    pub fn seconds_since(&self, earlier: &Self) -> Result<f64> {
        self.queue.driver.seconds_between([earlier.handle, self.handle])
    }
}

impl Drop for Stamp {
    fn drop(&mut self) {
        self.queue.driver.destroy_stamp(self.handle);
    }
}

/// Memory that one stream uses, outside the coherency manager and its limit.
pub struct Allocation {
    queue: Arc<Queue>,
    space: Space,
    address: Address,
    bytes: usize,
}

impl Allocation {
    pub fn new(stream: &Stream, space: Space, bytes: usize) -> Result<Self> {
        let queue = stream.queue().clone();
        Ok(Self { address: queue.driver.allocate(space, bytes.max(1))?, queue, space, bytes })
    }

    pub fn address(&self) -> Address {
        self.address
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // A stream that fails to finish has lost its device, which its next call reports.
        let _ = self.queue.synchronize();
        // SAFETY: the memory came from this driver, and its only stream has finished.
        unsafe { self.queue.driver.free(self.space, self.address) };
    }
}

/// Another process's [`Export`], mapped until this is dropped and its stream has finished.
pub struct Import {
    queue: Arc<Queue>,
    address: Address,
}

impl Import {
    pub fn new(stream: &Stream, export: &Export) -> Result<Self> {
        let queue = stream.queue().clone();
        Ok(Self { address: queue.driver.import(export)?, queue })
    }

    pub fn address(&self) -> Address {
        self.address
    }
}

impl Drop for Import {
    fn drop(&mut self) {
        let _ = self.queue.synchronize();
        // SAFETY: the mapping came from this driver, and its stream has finished.
        unsafe { self.queue.driver.close(self.address) };
    }
}
