//! Blocks of device memory: their reuse, and the order of the streams that touch them.

use std::mem::discriminant;
use std::sync::Arc;

use super::source::{Allocator, Memory, Native};
use crate::runtime::Result;
use crate::runtime::driver::{Address, Driver, Queue, Space};

/// An allocation on the device.
///
/// A view closes when its kernel is queued, not when it ends, so a block remembers the streams
/// that may still be using it. It keeps them in the pool too, and its next owner waits for them.
pub struct Block {
    pub address: Address,
    pub bytes: usize,
    memory: Memory,
    /// The stream that wrote last, then those that have read since.
    users: Vec<Arc<Queue>>,
}

impl Block {
    /// Orders a read on `queue` after the last write.
    pub fn read_on(&mut self, queue: &Arc<Queue>) -> Result<()> {
        if !self.users.iter().any(|user| Arc::ptr_eq(user, queue)) {
            self.users.first().map_or(Ok(()), |writer| queue.wait(writer))?;
            self.users.push(queue.clone());
        }
        Ok(())
    }

    /// Orders a write on `queue` after every earlier use.
    pub fn write_on(&mut self, queue: &Arc<Queue>) -> Result<()> {
        self.users.iter().try_for_each(|user| queue.wait(user))?;
        self.users.clear();
        self.users.push(queue.clone());
        Ok(())
    }

    /// The stream that wrote last.
    pub fn writer(&self) -> &Queue {
        self.users.first().expect("a block that is read back has been written")
    }
}

/// Hands out blocks and keeps returned ones for reuse.
///
/// The pool may raise the peak by a sixteenth, within the capacity. Without that room, work that
/// takes turns with blocks of two sizes at its peak would free and allocate at every turn. Work that
/// cycles through many sizes may ask for more room.
pub struct Arena {
    driver: Arc<dyn Driver>,
    /// The oldest first.
    pool: Vec<Block>,
    pooled: usize,
    /// The bytes handed out.
    pub used: usize,
    /// The most bytes ever handed out at once.
    most_used: usize,
    /// The most bytes ever held at once, with the pool.
    pub peak: usize,
    capacity: usize,
    /// The room for the pool that the present work has asked for.
    pub room: usize,
    /// The largest allowance so far.
    most_allowed: usize,
}

impl Arena {
    pub fn new(driver: Arc<dyn Driver>, capacity: usize) -> Self {
        Self {
            driver,
            pool: Vec::new(),
            pooled: 0,
            used: 0,
            most_used: 0,
            peak: 0,
            capacity,
            room: 0,
            most_allowed: 0,
        }
    }

    /// What may be held once this much has been in use.
    fn allowance(&self, most_used: usize) -> usize {
        let room = self.room.clamp(most_used / 16, most_used.saturating_mul(2));
        most_used.saturating_add(room).min(self.capacity)
    }

    pub fn take(&mut self, bytes: usize, memory: &Memory) -> Result<Block> {
        let used = self.used.saturating_add(bytes);
        let most_used = self.most_used.max(used);
        let fits = |block: &Block| {
            block.bytes == bytes && discriminant(&block.memory) == discriminant(memory)
        };
        // By address, so that work which recurs gets the same blocks, and a GPU can keep its graphs.
        let fitting = self.pool.iter().enumerate().filter(|(_, block)| fits(block));
        let block = match fitting.min_by_key(|(_, block)| block.address) {
            Some((position, _)) => {
                self.pooled -= bytes;
                self.pool.remove(position)
            }
            None => {
                self.shrink_pool(self.allowance(most_used).saturating_sub(used));
                let address = self.allocator(memory).allocate(bytes.max(1))?;
                Block { address, bytes, memory: memory.clone(), users: Vec::new() }
            }
        };
        (self.used, self.most_used) = (used, most_used);
        self.most_allowed = self.most_allowed.max(self.allowance(most_used));
        self.peak = self.peak.max(used + self.pooled);
        Ok(block)
    }

    /// Pools a block, unless it is a caller's: that may be wanted back.
    pub fn give_back(&mut self, block: Block) {
        self.used -= block.bytes;
        if matches!(block.memory, Memory::Allocator(_)) {
            return self.free(block);
        }
        self.pooled += block.bytes;
        self.pool.push(block);
    }

    /// Whether the pool's total is the sum of its blocks, and keeps within its allowance.
    pub fn is_consistent(&self) -> bool {
        self.pooled == self.pool.iter().map(|block| block.bytes).sum::<usize>()
            && self.peak <= self.most_allowed
    }

    fn shrink_pool(&mut self, bytes: usize) {
        while self.pooled > bytes {
            self.free_oldest();
        }
    }

    fn free_oldest(&mut self) {
        let block = self.pool.remove(0);
        self.pooled -= block.bytes;
        self.free(block);
    }

    fn free(&self, block: Block) {
        // A stream that fails to finish has lost its device, which its next call reports.
        block.users.iter().for_each(|user| drop(user.synchronize()));
        // SAFETY: the block came from this allocator, and its users have finished.
        unsafe { self.allocator(&block.memory).free(block.address, block.bytes.max(1)) };
    }

    fn allocator(&self, memory: &Memory) -> Arc<dyn Allocator> {
        match memory {
            Memory::Separate => Arc::new(Native(self.driver.clone(), Space::Device)),
            Memory::Managed => Arc::new(Native(self.driver.clone(), Space::Managed)),
            Memory::Allocator(allocator) => allocator.clone(),
        }
    }
}

impl Drop for Arena {
    fn drop(&mut self) {
        while !self.pool.is_empty() {
            self.free_oldest();
        }
    }
}
