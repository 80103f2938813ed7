//! The coherency manager against a plain model, and under threads.

mod lazy;
mod model;

use super::*;
use crate::runtime::trace::{Kernel, Real};
use crate::runtime::{Error, Layout, Storage, Stream};
use crate::testing::Backend;

#[test]
fn the_audit_finds_an_open_view() {
    let device = Backend::all()[0].open(Some(1000));
    let buffer = Buffer::new(&device, 8);
    let view = buffer.host().unwrap();
    assert!(device.audit().unwrap_err().contains("open view"));
    assert!(matches!(buffer.device(&device.stream()), Err(Error::OpenOnBothSides)));
    drop(view);
    device.audit().unwrap();
}

/// A GPU's graphs hold addresses, so each solve of a trajectory would otherwise make new ones.
#[test]
fn work_that_recurs_gets_the_same_blocks_in_whatever_order_it_frees_them() {
    let device = Backend::all()[0].open(Some(1000));
    let addresses = |turn: usize| {
        let mut buffers = Vec::from_iter((0..5).map(|_| Buffer::new(&device, 8)));
        let address = |buffer: &Buffer| buffer.device(&device.stream()).unwrap().address();
        let addresses = Vec::from_iter(buffers.iter().map(address));
        buffers.rotate_left(turn);
        addresses
    };
    addresses(0);
    assert_eq!([addresses(2), addresses(3)], [addresses(1), addresses(0)]);
}

#[test]
fn threads_with_their_own_streams_share_a_small_device() {
    const LENGTH: usize = 512;
    const FLAT: Layout = Layout::flat(Storage::F64, 1);
    for backend in [Backend::all()[0], Backend::Gpu] {
        // Room for one view of each thread and two shared buffers, of 22 in all.
        let device = backend.open(Some(6 * 8 * LENGTH));
        let shared = [1.0, 2.0].map(|x| Buffer::with(&device, &[x; LENGTH]).unwrap());
        let work = |thread: usize| {
            let stream = Stream::new(&device).unwrap();
            let mut own: Vec<_> = (0..5).map(|_| (Buffer::new(&device, 8 * LENGTH), 0.0)).collect();
            for step in 0..600 {
                let (buffer, shadow) = &mut own[step * (step + thread) / 3 % 5];
                let mut kernel = Kernel::new(&stream, "accumulate");
                let from = kernel.read(&shared[step % 2], FLAT, LENGTH);
                let to = kernel.write(buffer, Access::Write, FLAT, LENGTH);
                let sum = |i| to.load::<Real>(i, 0) + from.load::<Real>(i, 0);
                kernel.run(LENGTH, |i| to.store(i, 0, &[sum(i)])).unwrap();
                *shadow += (1 + step % 2) as f64;
                if step % 7 == thread {
                    assert_eq!(
                        *buffer.host().unwrap(),
                        *bytemuck::cast_slice::<f64, u8>(&[*shadow; LENGTH])
                    );
                }
                if step % 50 == thread {
                    (*buffer, *shadow) = (Buffer::new(&device, 8 * LENGTH), 0.0);
                }
            }
            for (buffer, shadow) in own {
                assert_eq!(
                    *buffer.host().unwrap(),
                    *bytemuck::cast_slice::<f64, u8>(&[shadow; LENGTH])
                );
            }
        };
        std::thread::scope(|scope| (0..4).for_each(|k| drop(scope.spawn(move || work(k)))));
        device.audit().unwrap();
        assert!(device.traffic().evictions > 0);
        assert_eq!(device.traffic().peak_device_bytes, 6 * 8 * LENGTH as u64);
    }
}
