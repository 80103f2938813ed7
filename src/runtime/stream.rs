//! Queues of work on a device, each with scratch memory of its own.

use std::sync::{Arc, Mutex};

use super::driver::{Address, Allocation, Export, Handle, Mark, Queue, Space, Stamp};
use super::{Buffer, Device, Result, lock};

/// A queue of work on a device. Work on one stream runs in order; buffers that pass between
/// streams order them as far as they need. On the CPU, work is done as it is queued.
#[derive(Clone)]
pub struct Stream {
    device: Device,
    state: Arc<StreamState>,
}

pub(super) struct StreamState {
    queue: Arc<Queue>,
    scratch: Mutex<Option<Buffer>>,
    pinned: Mutex<Option<Allocation>>,
    /// The memory of mailboxes that have been dropped. Page-locking is slow.
    mailboxes: Mutex<Vec<Allocation>>,
}

impl StreamState {
    pub(super) fn new(queue: Arc<Queue>) -> Self {
        Self {
            queue,
            scratch: Mutex::default(),
            pinned: Mutex::default(),
            mailboxes: Mutex::default(),
        }
    }
}

/// Page-locked host memory, to which one stream's kernels write.
pub struct Mailbox {
    memory: Option<Allocation>,
    owner: Arc<StreamState>,
}

impl Mailbox {
    pub fn address(&self) -> Address {
        self.memory.as_ref().expect("it has memory until it is dropped").address()
    }
}

impl Drop for Mailbox {
    fn drop(&mut self) {
        lock(&self.owner.mailboxes).extend(self.memory.take());
    }
}

impl Stream {
    /// A further stream of `device`.
    pub fn new(device: &Device) -> Result<Self> {
        let queue = Queue::new(&device.stream().queue().driver)?;
        Ok(Self::from_state(device.clone(), Arc::new(StreamState::new(queue))))
    }

    /// A further stream, whose work goes before that of the others.
    pub(crate) fn urgent(device: &Device) -> Result<Self> {
        let driver = device.stream().queue().driver.clone();
        let queue = Arc::new(Queue { handle: driver.create_urgent_stream()?, driver });
        Ok(Self::from_state(device.clone(), Arc::new(StreamState::new(queue))))
    }

    pub(super) fn from_state(device: Device, state: Arc<StreamState>) -> Self {
        Self { device, state }
    }

    /// The device that does the work.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Blocks until all queued work is done.
    pub fn synchronize(&self) -> Result<()> {
        self.queue().synchronize()
    }

    /// A way to wait for the work that has been queued so far, and for no later work.
    pub(crate) fn mark(&self) -> Result<Mark> {
        self.queue().driver.mark(self.queue().handle)
    }

    /// The seconds that the device takes for what `work` queues on this stream.
    pub(crate) fn time(&self, work: impl FnOnce() -> Result<()>) -> Result<f64> {
        let start = Stamp::new(self)?;
        work()?;
        Stamp::new(self)?.seconds_since(&start)
    }

    /// Makes later work wait for all that `other` has queued so far.
    pub(crate) fn wait(&self, other: &Self) -> Result<()> {
        self.queue().wait(other.queue())
    }

    /// Queues a copy between any two places of host and device.
    ///
    /// # Safety
    /// The ranges are disjoint, and valid until the stream has done the copy.
    pub(crate) unsafe fn copy(&self, to: Address, from: Address, bytes: usize) -> Result<()> {
        // SAFETY: the caller vouches for the ranges.
        unsafe { self.queue().driver.copy(self.queue().handle, to, from, bytes) }
    }

    /// Queues the zeroing of device memory.
    ///
    /// # Safety
    /// The range is valid until the stream has zeroed it.
    pub(crate) unsafe fn zero(&self, to: Address, bytes: usize) -> Result<()> {
        // SAFETY: the caller vouches for the range.
        unsafe { self.queue().driver.zero(self.queue().handle, to, bytes) }
    }

    /// Device memory for other processes to open, outside the limit and never freed.
    pub(crate) fn export(&self, bytes: usize) -> Result<Export> {
        self.queue().driver.export(bytes)
    }

    /// An event for the streams of other processes to wait on.
    pub(crate) fn export_signal(&self) -> Result<Export> {
        self.queue().driver.export_signal()
    }

    pub(crate) fn import_signal(&self, signal: &Export) -> Result<Handle> {
        self.queue().driver.import_signal(signal)
    }

    /// Queues the raising of this process's signal.
    pub(crate) fn raise(&self, signal: &Export) -> Result<()> {
        self.queue().driver.raise(self.queue().handle, Handle(signal.address))
    }

    /// Makes later work wait for the last raising of the signal that has been queued.
    pub(crate) fn wait_for(&self, signal: Handle) -> Result<()> {
        self.queue().driver.wait_for(self.queue().handle, signal)
    }

    /// Lends `queue_work` at least `bytes` of device memory of unspecified content.
    ///
    /// The memory belongs to this stream alone, and threads that share the stream take turns from
    /// the resize until their work is queued. An outgrown buffer goes back to the pool, whose next
    /// taker waits for that work.
    pub(crate) fn with_scratch<T>(
        &self,
        bytes: usize,
        queue_work: impl FnOnce(Address) -> Result<T>,
    ) -> Result<T> {
        let mut scratch = lock(&self.state.scratch);
        scratch.take_if(|buffer| buffer.bytes() < bytes);
        let buffer = scratch.get_or_insert_with(|| Buffer::new(&self.device, bytes));
        let view = buffer.device_overwrite(self)?;
        queue_work(view.address())
    }

    /// Lends `work` at least `bytes` of page-locked host memory that this stream alone uses.
    pub(crate) fn with_pinned<T>(
        &self,
        bytes: usize,
        work: impl FnOnce(Address) -> Result<T>,
    ) -> Result<T> {
        let mut pinned = lock(&self.state.pinned);
        pinned.take_if(|pinned| pinned.bytes() < bytes);
        let address = match &*pinned {
            Some(pinned) => pinned.address(),
            None => pinned.insert(Allocation::new(self, Space::Pinned, bytes)?).address(),
        };
        work(address)
    }

    /// Its content is unspecified, and may change until the work that is now queued has ended.
    pub(super) fn mailbox(&self, bytes: usize) -> Result<Mailbox> {
        let spare = lock(&self.state.mailboxes).pop().filter(|spare| spare.bytes() >= bytes);
        let memory = spare.map_or_else(|| Allocation::new(self, Space::Pinned, bytes), Ok)?;
        Ok(Mailbox { memory: Some(memory), owner: self.state.clone() })
    }

    pub(super) fn queue(&self) -> &Arc<Queue> {
        &self.state.queue
    }
}
