//! A driver whose streams do their work as late as they may, so that a missing wait shows.

use std::sync::Mutex;

use crate::runtime::driver::{Address, Driver, Export, Handle, Space};
use crate::runtime::host::Pages;
use crate::runtime::{Result, lock};

#[derive(Clone, Copy)]
enum Work {
    Copy { to: Address, from: Address, bytes: usize },
    Zero { to: Address, bytes: usize },
    Wait { stream: usize, until: usize },
}

#[derive(Default)]
pub struct Lazy {
    /// All that each stream was given, and how much of it is done.
    streams: Mutex<Vec<(Vec<Work>, usize)>>,
    /// Kept after they are freed, with a size of zero.
    allocations: Mutex<Vec<(Pages, usize)>>,
}

impl Lazy {
    /// The bytes that have not been freed.
    pub fn allocated(&self) -> usize {
        lock(&self.allocations).iter().map(|(_, bytes)| bytes).sum()
    }

    fn queue(&self, stream: Handle, work: Work) -> Result<()> {
        lock(&self.streams)[stream.0].0.push(work);
        Ok(())
    }

    fn run(streams: &mut [(Vec<Work>, usize)], stream: usize, until: usize) {
        while streams[stream].1 < until {
            streams[stream].1 += 1;
            match streams[stream].0[streams[stream].1 - 1] {
                // SAFETY: whoever queued the copy vouched for the ranges.
                Work::Copy { to, from, bytes } => unsafe {
                    (to as *mut u8).copy_from_nonoverlapping(from as _, bytes)
                },
                // SAFETY: likewise.
                Work::Zero { to, bytes } => unsafe { (to as *mut u8).write_bytes(0, bytes) },
                Work::Wait { stream, until } => Self::run(streams, stream, until),
            }
        }
    }
}

fn spoil(address: Address, bytes: usize) {
    // SAFETY: both callers name pages that they keep.
    unsafe { (address as *mut u8).write_bytes(0xff, bytes) }
}

impl Driver for Lazy {
    fn allocate(&self, _: Space, bytes: usize) -> Result<Address> {
        let pages = Pages::new(bytes)?;
        let address = pages.address();
        spoil(address, bytes);
        lock(&self.allocations).push((pages, bytes));
        Ok(address)
    }

    unsafe fn free(&self, _: Space, address: Address) {
        let mut allocations = lock(&self.allocations);
        let found = allocations.iter_mut().find(|(pages, _)| pages.address() == address);
        let bytes = std::mem::take(&mut found.expect("it was allocated").1);
        assert!(bytes > 0, "it is freed twice");
        spoil(address, bytes);
    }

    unsafe fn copy(&self, stream: Handle, to: Address, from: Address, bytes: usize) -> Result<()> {
        self.queue(stream, Work::Copy { to, from, bytes })
    }

    unsafe fn zero(&self, stream: Handle, to: Address, bytes: usize) -> Result<()> {
        self.queue(stream, Work::Zero { to, bytes })
    }

    fn export(&self, _: usize) -> Result<Export> {
        unreachable!("the manager exports nothing")
    }

    fn create_stream(&self) -> Result<Handle> {
        let mut streams = lock(&self.streams);
        streams.push(Default::default());
        Ok(Handle(streams.len() - 1))
    }

    fn destroy_stream(&self, _: Handle) {}

    fn synchronize(&self, stream: Handle) -> Result<()> {
        let mut streams = lock(&self.streams);
        let until = streams[stream.0].0.len();
        Self::run(&mut streams, stream.0, until);
        Ok(())
    }

    fn wait(&self, stream: Handle, other: Handle) -> Result<()> {
        let until = lock(&self.streams)[other.0].0.len();
        self.queue(stream, Work::Wait { stream: other.0, until })
    }
}
