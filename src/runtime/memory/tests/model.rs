//! Random sequences of views, in the manager and in a plain model of its rules.

use std::sync::Arc;

use proptest::prelude::*;

use super::lazy::Lazy;
use crate::runtime::driver::{Address, Driver, Queue, Space};
use crate::runtime::memory::source::Native;
use crate::runtime::memory::table::State::{self, Both, Device, Host};
use crate::runtime::memory::{Access, Manager, Memory, Traffic};
use crate::runtime::{Error, Result};
use crate::testing::{Backend, seeded};

const BUFFERS: usize = 7;

#[derive(Clone, Copy, Debug)]
enum Step {
    /// On the host, or on one of the streams. A view that is not held closes at once.
    Open {
        stream: Option<usize>,
        access: Access,
        hold: bool,
    },
    Close,
    Hint(bool),
    Clear,
    /// Drops the buffer for a new one of this size and kind of memory.
    Replace(usize, u8),
}

fn step() -> impl Strategy<Value = Step> {
    let access =
        prop::sample::select(&[Access::Read, Access::Read, Access::Write, Access::Overwrite]);
    let open = (prop::option::weighted(0.65, 0..3usize), access, prop::bool::weighted(0.2));
    prop_oneof![
        20 => open.prop_map(|(stream, access, hold)| Step::Open { stream, access, hold }),
        8 => Just(Step::Close),
        2 => any::<bool>().prop_map(Step::Hint),
        1 => Just(Step::Clear),
        2 => (0..5usize, 0..5u8).prop_map(|(size, kind)| Step::Replace(64 * size, kind)),
    ]
}

/// The state after a view, and whether the buffer moves for it.
fn transition(on_device: bool, access: Access, from: State) -> (State, bool) {
    let row = match (on_device, access) {
        (false, Access::Read) => [(Host, false), (Both, false), (Both, true)],
        (false, Access::Write) => [(Host, false), (Host, false), (Host, true)],
        (false, Access::Overwrite) => [(Host, false); 3],
        (true, Access::Read) => [(Both, true), (Both, false), (Device, false)],
        (true, Access::Write) => [(Device, true), (Device, false), (Device, false)],
        (true, Access::Overwrite) => [(Device, false); 3],
    };
    row[from as usize]
}

struct Plain {
    id: u64,
    content: Vec<u8>,
    managed: bool,
    state: State,
    resident: bool,
    /// Whether the host has ever held it. Until then zeros are made on the device, not uploaded.
    on_host: bool,
    infrequent: bool,
    /// Whether each open view is on the device, and its access.
    views: Vec<(bool, Access)>,
}

struct Model {
    buffers: Vec<Plain>,
    /// The next victim first.
    order: Vec<usize>,
    capacity: usize,
    traffic: Traffic,
}

impl Model {
    fn resident(&self, chosen: impl Fn(&Plain) -> bool) -> usize {
        self.buffers.iter().filter(|b| b.resident && chosen(b)).map(|b| b.content.len()).sum()
    }

    fn open(&mut self, k: usize, on_device: bool, access: Access) -> Result<()> {
        let Plain { managed, resident, .. } = self.buffers[k];
        let bytes = self.buffers[k].content.len();
        if self.buffers[k].views.iter().any(|&(side, _)| side != on_device) {
            return Err(Error::OpenOnBothSides);
        }
        if (on_device || managed) && !resident {
            let needed = bytes + self.resident(|b| b.managed || !b.views.is_empty());
            if needed > self.capacity {
                return Err(Error::Capacity { needed, capacity: self.capacity });
            }
            while bytes + self.resident(|_| true) > self.capacity {
                let victim =
                    *self.order.iter().find(|&&v| self.buffers[v].views.is_empty()).unwrap();
                if self.buffers[victim].state == Device {
                    self.download(victim);
                }
                self.release(victim);
                self.traffic.evictions += 1;
            }
            self.buffers[k].resident = true;
            let peak = self.traffic.peak_device_bytes.max(self.resident(|_| true) as u64);
            self.traffic.peak_device_bytes = peak;
        }
        let (state, moves) = transition(on_device || managed, access, self.buffers[k].state);
        if on_device || managed {
            self.order.retain(|&other| other != k);
            if moves && self.buffers[k].on_host {
                self.traffic.uploads += 1;
                self.traffic.uploaded_bytes += bytes as u64;
            }
        } else if moves {
            self.download(k);
        } else {
            self.buffers[k].on_host = true;
        }
        self.buffers[k].state = state;
        self.buffers[k].views.push((on_device, access));
        Ok(())
    }

    fn close(&mut self, k: usize, manager: &Manager) {
        let buffer = &mut self.buffers[k];
        let Some((on_device, _)) = buffer.views.pop() else { return };
        if on_device {
            manager.close_device(buffer.id)
        } else {
            manager.close_host(buffer.id)
        }
        if on_device && buffer.views.is_empty() && !buffer.managed {
            self.order.insert(if buffer.infrequent { 0 } else { self.order.len() }, k);
        }
    }

    fn download(&mut self, k: usize) {
        self.buffers[k].on_host = true;
        self.traffic.downloads += 1;
        self.traffic.downloaded_bytes += self.buffers[k].content.len() as u64;
    }

    fn release(&mut self, k: usize) {
        self.order.retain(|&other| other != k);
        (self.buffers[k].state, self.buffers[k].resident) = (Host, false);
    }
}

/// Copies that stand in for kernels. They are waited for only at the end.
#[derive(Default)]
struct Copies {
    written: Vec<Vec<u8>>,
    /// What was read, and what should have been.
    read: Vec<(Vec<u8>, Vec<u8>)>,
}

impl Copies {
    /// Reads all of a view unless it overwrites, then writes half or all of it.
    fn touch(&mut self, at: Address, queue: Option<&Queue>, access: Access, content: &mut [u8]) {
        let copy = |to: Address, from: Address, bytes: usize| {
            // SAFETY: the view is open, and `self` keeps the other range until the streams end.
            unsafe {
                match queue {
                    _ if bytes == 0 => {}
                    Some(queue) => queue.driver.copy(queue.handle, to, from, bytes).unwrap(),
                    None => (to as *mut u8).copy_from_nonoverlapping(from as _, bytes),
                }
            }
        };
        if access != Access::Overwrite {
            let mut found = vec![0xfe; content.len()];
            copy(found.as_mut_ptr() as Address, at, content.len());
            self.read.push((found, content.to_vec()));
        }
        if access != Access::Read {
            let bytes = content.len() / if access == Access::Write { 2 } else { 1 };
            let new = vec![self.written.len() as u8 + 1; bytes];
            content[..bytes].copy_from_slice(&new);
            copy(at, new.as_ptr() as Address, bytes);
            self.written.push(new);
        }
    }
}

fn follow(driver: &Arc<dyn Driver>, capacity: usize, steps: &[(usize, Step)]) {
    let mut copies = Copies::default();
    let queues = [(); 3].map(|()| Queue::new(driver).unwrap());
    let manager = Manager::new(queues[0].clone(), Some(capacity));
    let create = |bytes: usize, kind: u8| {
        let memory = match kind {
            0 => Memory::Managed,
            1 => Memory::Allocator(Arc::new(Native(driver.clone(), Space::Device))),
            _ => Memory::Separate,
        };
        Plain {
            id: manager.create(bytes, memory),
            content: vec![0; bytes],
            managed: kind == 0,
            state: Host,
            resident: false,
            on_host: false,
            infrequent: false,
            views: Vec::new(),
        }
    };
    let buffers = (0..BUFFERS).map(|k| create(64 * (1 + k % 3), 2)).collect();
    let mut model = Model { buffers, order: Vec::new(), capacity, traffic: Traffic::default() };

    for &(k, step) in steps {
        // What the borrow checker forbids is left out.
        let Plain { id, ref views, .. } = model.buffers[k];
        let (is_closed, is_shared) = (views.is_empty(), views.iter().all(|v| v.1 == Access::Read));
        match step {
            Step::Open { stream, access, hold }
                if is_closed || is_shared && access == Access::Read =>
            {
                let queue = stream.map(|stream| &queues[stream]);
                let opened = match queue {
                    Some(queue) => manager.open_device(id, access, queue),
                    None => manager.open_host(id, access),
                };
                let expected = model.open(k, queue.is_some(), access);
                assert_eq!(format!("{:?}", opened.as_ref().err()), format!("{:?}", expected.err()));
                if let Ok(address) = opened {
                    let content = &mut model.buffers[k].content;
                    copies.touch(address, queue.map(Arc::as_ref), access, content);
                    if !hold {
                        model.close(k, &manager);
                    }
                }
            }
            Step::Hint(infrequent) if is_closed => {
                manager.set_infrequent(id, infrequent);
                model.buffers[k].infrequent = infrequent;
            }
            Step::Clear if is_closed => {
                manager.clear(id);
                model.release(k);
                model.buffers[k].content.fill(0);
                model.buffers[k].on_host = false;
            }
            Step::Replace(bytes, kind) if is_closed => {
                manager.destroy(id);
                model.traffic.frees += u64::from(model.buffers[k].resident);
                model.release(k);
                model.buffers[k] = create(bytes, kind);
            }
            _ => model.close(k, &manager),
        }
        let order: Vec<u64> = model.order.iter().map(|&k| model.buffers[k].id).collect();
        for buffer in &model.buffers {
            assert_eq!(manager.inspect(buffer.id), (buffer.state, order.clone()));
        }
        assert_eq!(manager.traffic(), model.traffic);
        assert_eq!(manager.audit().is_ok(), model.buffers.iter().all(|b| b.views.is_empty()));
    }

    model.buffers.iter().for_each(|buffer| manager.destroy(buffer.id));
    manager.audit().unwrap();
    drop(manager);
    queues.iter().rev().for_each(|queue| queue.synchronize().unwrap());
    copies.read.iter().for_each(|(found, expected)| assert_eq!(found, expected));
}

fn steps() -> impl Strategy<Value = Vec<(usize, Step)>> {
    prop::collection::vec((0..BUFFERS, step()), 0..200)
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn the_manager_follows_the_model_on_lazy_streams(capacity in 100..900usize, steps in steps()) {
        let lazy = Arc::new(Lazy::default());
        follow(&(lazy.clone() as Arc<dyn Driver>), capacity, &steps);
        prop_assert_eq!(lazy.allocated(), 0);
    }
}

#[test]
fn the_manager_follows_the_model_on_a_device() {
    let driver = Backend::Gpu.open(None).stream().queue().driver.clone();
    proptest!(seeded(30), |(capacity in 100..900usize, steps in steps())| {
        follow(&driver, capacity, &steps);
    });
}
