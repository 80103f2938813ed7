//! The CPU as a device: its memory is the host's, and its streams do their work at once.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use memmap2::MmapMut;

use super::driver::{Address, Driver, Export, Handle, Space};
use super::workers::Workers;
use super::{Error, Result, lock};

/// The bytes that one thread copies or zeroes at the least.
const GRAIN: usize = 1 << 21;

/// Zeroed host memory, aligned to a cache line.
pub struct Pages {
    _map: MmapMut,
    address: Address,
}

impl Pages {
    pub fn new(bytes: usize) -> Result<Self> {
        // Large fields are walked side by side. If all began on a huge page they would compete for
        // the same cache sets, so each starts at another offset.
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        // 67 cache lines are a page and three lines.
        let stagger = if bytes < 1 << 20 { 0 } else { 67 * 64 };
        let offset = COUNT.fetch_add(1, Ordering::Relaxed) % 16 * stagger;
        let mut map = MmapMut::map_anon(bytes.saturating_add(offset)).map_err(|cause| {
            Error::Host { what: format!("{bytes} bytes of host memory"), cause: cause.to_string() }
        })?;
        // Only advice: without huge pages the memory is merely slower.
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::HugePage);
        Ok(Self { address: map.as_mut_ptr() as Address + offset, _map: map })
    }

    pub fn address(&self) -> Address {
        self.address
    }
}

pub struct HostDriver {
    workers: Arc<Workers>,
    allocations: Mutex<HashMap<Address, Pages>>,
}

impl HostDriver {
    pub fn new(workers: Arc<Workers>) -> Self {
        Self { workers, allocations: Mutex::default() }
    }
}

impl Driver for HostDriver {
    fn allocate(&self, _: Space, bytes: usize) -> Result<Address> {
        let pages = Pages::new(bytes)?;
        let address = pages.address();
        lock(&self.allocations).insert(address, pages);
        Ok(address)
    }

    unsafe fn free(&self, _: Space, address: Address) {
        lock(&self.allocations).remove(&address);
    }

    fn export(&self, bytes: usize) -> Result<Export> {
        let pages = std::mem::ManuallyDrop::new(Pages::new(bytes)?);
        Ok(Export { address: pages.address(), handle: [0; 64] })
    }

    // The coherency manager copies and zeroes under its lock. A pool thread that waited for the
    // others could pick up work that needs that lock, so it starts threads of its own instead.
    unsafe fn copy(&self, _: Handle, to: Address, from: Address, bytes: usize) -> Result<()> {
        self.in_parts(bytes, &|start, bytes| {
            // SAFETY: the caller vouches for both ranges, and the parts are disjoint.
            unsafe {
                ((to + start) as *mut u8).copy_from_nonoverlapping((from + start) as _, bytes)
            }
        });
        Ok(())
    }

    unsafe fn zero(&self, _: Handle, to: Address, bytes: usize) -> Result<()> {
        // SAFETY: the caller vouches for the range, and the parts are disjoint.
        self.in_parts(bytes, &|start, bytes| unsafe {
            ((to + start) as *mut u8).write_bytes(0, bytes)
        });
        Ok(())
    }

    fn create_stream(&self) -> Result<Handle> {
        Ok(Handle(0))
    }

    fn destroy_stream(&self, _: Handle) {}

    fn synchronize(&self, _: Handle) -> Result<()> {
        Ok(())
    }

    fn wait(&self, _: Handle, _: Handle) -> Result<()> {
        Ok(())
    }
}

impl HostDriver {
    /// Calls `work` with the start and length of each part of a range of bytes, in parallel. A page
    /// lies near the core that touches it first, so a part is touched where it will be computed.
    fn in_parts(&self, bytes: usize, work: &(dyn Fn(usize, usize) + Sync)) {
        let threads = self.workers.count();
        let parts = threads.min(bytes / GRAIN);
        if parts <= 1 {
            return work(0, bytes);
        }
        let start = |part: usize| bytes * part / parts;
        std::thread::scope(|scope| {
            for part in 0..parts {
                scope.spawn(move || {
                    self.workers
                        .move_to_cores_of(threads * part / parts..threads * (part + 1) / parts);
                    work(start(part), start(part + 1) - start(part));
                });
            }
        });
    }
}
