//! The states of all buffers of a device, and the queue of those that may be evicted.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use rustc_hash::FxHashMap;

use super::Memory;
use super::arena::{Arena, Block};
use crate::runtime::driver::{Address, Queue};
use crate::runtime::host::Pages;
use crate::runtime::{Error, Result, lock};

/// What a view is opened for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Access {
    /// Reading only.
    Read,
    /// Reading and writing.
    Write,
    /// Writing everything, so that the old content need not be moved.
    Overwrite,
}

/// What the coherency manager has moved so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Traffic {
    /// Copies from the host to the device.
    pub uploads: u64,
    /// The bytes in those copies.
    pub uploaded_bytes: u64,
    /// Copies from the device to the host.
    pub downloads: u64,
    /// The bytes in those copies.
    pub downloaded_bytes: u64,
    /// Buffers moved off the device to make room.
    pub evictions: u64,
    /// Device copies given up because their buffer was dropped.
    pub frees: u64,
    /// The most bytes on the device at one time; 0 where the device's memory is the host's.
    pub peak_device_bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    Host,
    Both,
    Device,
}

struct Entry {
    bytes: usize,
    memory: Memory,
    /// Whether the host opens the device copy too, which then cannot be evicted.
    unified: bool,
    state: State,
    /// A valid host copy that is absent holds zeros.
    host: Option<Pages>,
    device: Option<Block>,
    host_views: usize,
    device_views: usize,
    /// The key in the eviction queue.
    age: Option<i64>,
    infrequent: bool,
}

struct Table {
    entries: FxHashMap<u64, Entry>,
    /// The buffers with a device copy of its own and no device view, the next victim first.
    eviction_queue: BTreeMap<i64, u64>,
    /// The bytes in that queue.
    evictable: usize,
    /// Numbers both buffers and closings.
    clock: u64,
    /// Counts the calls that may have moved a buffer or changed its state.
    calls: u64,
    arena: Arena,
    traffic: Traffic,
}

/// The coherency manager of one device. Any thread may call any method.
pub struct Manager {
    table: Mutex<Table>,
    /// `None` where the device's memory is the host's, so that a buffer has only one copy.
    capacity: Option<usize>,
    queue: Arc<Queue>,
}

impl Manager {
    pub fn new(queue: Arc<Queue>, capacity: Option<usize>) -> Self {
        let table = Table {
            entries: FxHashMap::default(),
            eviction_queue: BTreeMap::new(),
            evictable: 0,
            clock: 0,
            calls: 0,
            arena: Arena::new(queue.driver.clone(), capacity.unwrap_or(usize::MAX)),
            traffic: Traffic::default(),
        };
        Self { table: Mutex::new(table), capacity, queue }
    }

    pub fn capacity(&self) -> Option<usize> {
        self.capacity
    }

    /// Locks the table for one of the [`Manager::calls`].
    fn touch(&self) -> MutexGuard<'_, Table> {
        let mut table = lock(&self.table);
        table.calls += 1;
        table
    }

    /// How many calls may have moved a buffer or changed its state.
    pub fn calls(&self) -> u64 {
        lock(&self.table).calls
    }

    /// Runs `work` if that number is still `calls`, and lets no other call in meanwhile.
    pub fn if_untouched<T>(&self, calls: u64, work: impl FnOnce() -> T) -> Option<T> {
        let table = lock(&self.table);
        (table.calls == calls).then(work)
    }

    fn limit(&self) -> usize {
        self.capacity.unwrap_or(usize::MAX)
    }

    /// Sets the room that the pool asks for, and returns what it was.
    pub fn swap_pool_room(&self, room: usize) -> usize {
        std::mem::replace(&mut lock(&self.table).arena.room, room)
    }

    pub fn traffic(&self) -> Traffic {
        let table = lock(&self.table);
        let peak_device_bytes = self.capacity.map_or(0, |_| table.arena.peak as u64);
        Traffic { peak_device_bytes, ..table.traffic }
    }

    pub(super) fn create(&self, bytes: usize, memory: Memory) -> u64 {
        let mut table = lock(&self.table);
        table.clock += 1;
        let id = table.clock;
        let entry = Entry {
            bytes,
            unified: self.capacity.is_none() || matches!(memory, Memory::Managed),
            memory,
            state: State::Host,
            host: None,
            device: None,
            host_views: 0,
            device_views: 0,
            age: None,
            infrequent: false,
        };
        table.entries.insert(id, entry);
        id
    }

    pub(super) fn destroy(&self, id: u64) {
        let mut table = self.touch();
        table.traffic.frees += u64::from(table.release(id));
        table.entries.remove(&id);
    }

    /// Makes the buffer read as zeros again, without moving anything.
    pub(super) fn clear(&self, id: u64) {
        let mut table = self.touch();
        table.release(id);
        table.entry(id).host = None;
    }

    pub(super) fn set_infrequent(&self, id: u64, infrequent: bool) {
        lock(&self.table).entry(id).infrequent = infrequent;
    }

    pub(super) fn open_host(&self, id: u64, access: Access) -> Result<Address> {
        let mut table = self.touch();
        if table.entry(id).device_views > 0 {
            return Err(Error::OpenOnBothSides);
        }
        let address = if table.entry(id).unified {
            let address = table.make_device_valid(id, access, &self.queue, self.limit())?;
            self.queue.synchronize()?;
            address
        } else {
            table.make_host_valid(id, access)?
        };
        table.entry(id).host_views += 1;
        Ok(address)
    }

    pub(super) fn close_host(&self, id: u64) {
        lock(&self.table).entry(id).host_views -= 1;
    }

    pub(super) fn open_device(
        &self,
        id: u64,
        access: Access,
        queue: &Arc<Queue>,
    ) -> Result<Address> {
        let mut table = self.touch();
        if table.entry(id).host_views > 0 {
            return Err(Error::OpenOnBothSides);
        }
        let address = table.make_device_valid(id, access, queue, self.limit())?;
        table.dequeue(id);
        table.entry(id).device_views += 1;
        Ok(address)
    }

    pub(super) fn close_device(&self, id: u64) {
        let mut table = lock(&self.table);
        let entry = table.entry(id);
        entry.device_views -= 1;
        if entry.device_views == 0 && !entry.unified {
            table.enqueue(id);
        }
    }

    /// A buffer's state, and all evictable buffers with the next victim first.
    #[cfg(test)]
    pub(super) fn inspect(&self, id: u64) -> (State, Vec<u64>) {
        let table = lock(&self.table);
        (table.entries[&id].state, table.eviction_queue.values().copied().collect())
    }

    /// Checks the manager's books at a moment when no view should be open.
    pub fn audit(&self) -> Result<(), String> {
        let table = lock(&self.table);
        let (mut resident, mut evictable, mut queued) = (0, 0, 0);
        for (id, entry) in &table.entries {
            if entry.host_views + entry.device_views > 0 {
                return Err(format!("buffer {id} has an open view"));
            }
            if entry.state != State::Host && entry.device.is_none() {
                return Err(format!("buffer {id} is valid on the device but has no memory there"));
            }
            let in_queue = entry.age.is_some_and(|age| table.eviction_queue.get(&age) == Some(id));
            if in_queue != (entry.device.is_some() && !entry.unified) {
                return Err(format!("the eviction queue and the table disagree on buffer {id}"));
            }
            resident += entry.device.as_ref().map_or(0, |block| block.bytes);
            evictable += if in_queue { entry.bytes } else { 0 };
            queued += usize::from(in_queue);
        }
        let totals = [
            ("resident bytes", table.arena.used, resident),
            ("evictable bytes", table.evictable, evictable),
            ("queued buffers", table.eviction_queue.len(), queued),
        ];
        match totals.into_iter().find(|(_, total, sum)| total != sum) {
            Some((what, total, sum)) => Err(format!("{total} {what} on the books, {sum} in fact")),
            None if !table.arena.is_consistent() => Err("the pool's total is wrong".into()),
            None if resident > self.limit() => {
                Err(format!("{resident} resident bytes exceed the capacity"))
            }
            None => Ok(()),
        }
    }
}

impl Table {
    fn entry(&mut self, id: u64) -> &mut Entry {
        self.entries.get_mut(&id).expect("a buffer has an entry until it is dropped")
    }

    fn make_host_valid(&mut self, id: u64, access: Access) -> Result<Address> {
        let entry = self.entry(id);
        let address = entry.host_address()?;
        if entry.state == State::Device && access != Access::Overwrite {
            self.download(id)?;
        }
        if access != Access::Read {
            self.entry(id).state = State::Host;
        }
        Ok(address)
    }

    fn make_device_valid(
        &mut self,
        id: u64,
        access: Access,
        queue: &Arc<Queue>,
        capacity: usize,
    ) -> Result<Address> {
        if self.entry(id).device.is_none() {
            let bytes = self.entry(id).bytes;
            let memory = self.entry(id).memory.clone();
            self.make_room(bytes, capacity)?;
            self.entry(id).device = Some(self.arena.take(bytes, &memory)?);
            if !self.entry(id).unified {
                // Queued at once, so that the books stay right if a transfer fails.
                self.enqueue(id);
            }
        }
        let Self { entries, traffic, .. } = self;
        let entry = entries.get_mut(&id).expect("a buffer has an entry until it is dropped");
        let block = entry.device.as_mut().expect("allocated above");
        let stale = entry.state == State::Host && access != Access::Overwrite;
        if stale || access != Access::Read {
            block.write_on(queue)?;
        } else {
            block.read_on(queue)?;
        }
        match &entry.host {
            Some(host) if stale => {
                // SAFETY: both copies hold `bytes`, and the copy ends before the host's can change.
                unsafe {
                    queue.driver.copy(queue.handle, block.address, host.address(), entry.bytes)?
                };
                queue.synchronize()?;
                traffic.uploads += 1;
                traffic.uploaded_bytes += entry.bytes as u64;
            }
            // SAFETY: the block holds `bytes`, and is not freed before `queue` is done with it.
            None if stale => unsafe {
                queue.driver.zero(queue.handle, block.address, entry.bytes)?
            },
            _ => {}
        }
        if access != Access::Read {
            entry.state = State::Device;
        } else if stale {
            entry.state = State::Both;
        }
        Ok(block.address)
    }

    fn download(&mut self, id: u64) -> Result<()> {
        let entry = self.entry(id);
        let host = entry.host_address()?;
        let bytes = entry.bytes;
        let block = entry.device.as_ref().expect("a buffer in state Device has a device copy");
        let queue = block.writer();
        // SAFETY: both copies hold `bytes`, and the copy ends before either can be freed.
        unsafe { queue.driver.copy(queue.handle, host, block.address, bytes)? };
        queue.synchronize()?;
        entry.state = State::Both;
        self.traffic.downloads += 1;
        self.traffic.downloaded_bytes += bytes as u64;
        Ok(())
    }

    /// Evicts until `bytes` more fit. Evicts nothing if they cannot.
    fn make_room(&mut self, bytes: usize, capacity: usize) -> Result<()> {
        let mut needed = self.arena.used.saturating_add(bytes);
        let mut victims = Vec::new();
        let mut candidates =
            self.eviction_queue.values().filter(|id| self.entries[id].host_views == 0);
        while needed > capacity {
            let &id = candidates.next().ok_or(Error::Capacity { needed, capacity })?;
            needed -= self.entries[&id].bytes;
            victims.push(id);
        }
        for id in victims {
            if self.entry(id).state == State::Device {
                self.download(id)?;
            }
            self.release(id);
            self.traffic.evictions += 1;
        }
        Ok(())
    }

    /// Gives up the device copy, and says whether there was one.
    fn release(&mut self, id: u64) -> bool {
        self.dequeue(id);
        let entry = self.entry(id);
        entry.state = State::Host;
        entry.device.take().map(|block| self.arena.give_back(block)).is_some()
    }

    fn enqueue(&mut self, id: u64) {
        self.clock += 1;
        let now = self.clock as i64;
        let entry = self.entry(id);
        // A negative age puts a buffer before all that are in regular use.
        let age = if entry.infrequent { -now } else { now };
        let bytes = entry.bytes;
        entry.age = Some(age);
        self.eviction_queue.insert(age, id);
        self.evictable += bytes;
    }

    fn dequeue(&mut self, id: u64) {
        let entry = self.entry(id);
        if let Some(age) = entry.age.take() {
            self.evictable -= entry.bytes;
            self.eviction_queue.remove(&age);
        }
    }
}

impl Entry {
    fn host_address(&mut self) -> Result<Address> {
        match &self.host {
            Some(pages) => Ok(pages.address()),
            None => Ok(self.host.insert(Pages::new(self.bytes)?).address()),
        }
    }
}
