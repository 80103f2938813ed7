//! Moving halos between ranks.

use std::slice::{from_raw_parts, from_raw_parts_mut};

use super::{Encoding, Field, Lattice, Sites};
use crate::comm::{Incoming, Outgoing};
use crate::runtime::driver::Address;
use crate::runtime::trace::{Int, Kernel, Real};
use crate::runtime::{Access, Buffer, Layout, Result, Storage};

/// Device memory that goes to one neighbouring rank, and as much that comes from the opposite one.
#[derive(Clone, Copy)]
pub struct Shift {
    pub axis: usize,
    /// Whether the data arrives from the forward neighbour.
    pub from_forward: bool,
    pub send: Address,
    pub receive: Address,
    pub bytes: usize,
}

impl Lattice {
    /// Sends what the lattice's stream has packed, and runs `meanwhile` while it travels. Work that
    /// is queued afterwards sees what was received. Collective.
    ///
    /// # Safety
    /// The ranges are disjoint, are open on the lattice's stream, and `meanwhile` leaves them alone.
    pub(crate) unsafe fn shift(
        &self,
        shifts: &[Shift],
        meanwhile: &mut dyn FnMut() -> Result<()>,
    ) -> Result<()> {
        if !self.device().is_gpu() {
            // SAFETY: the CPU's device memory is host memory.
            return unsafe { self.shift_on_host(shifts, meanwhile) };
        }
        let (stream, mut staged) = (self.halo_stream(), shifts.to_vec());
        stream.with_pinned(shifts.iter().map(|shift| 2 * shift.bytes).sum(), |mut pinned| {
            stream.wait(self.stream())?;
            for (shift, host) in shifts.iter().zip(&mut staged) {
                (host.send, host.receive) = (pinned, pinned + shift.bytes);
                pinned += 2 * shift.bytes;
                // SAFETY: the pinned memory has room for both directions of every shift.
                unsafe { stream.copy(host.send, shift.send, shift.bytes)? };
            }
            meanwhile()?;
            stream.synchronize()?;
            // SAFETY: the pinned memory is idle, and the stream's next use waits for the uploads.
            unsafe {
                self.shift_on_host(&staged, &mut || Ok(()))?;
                for (shift, host) in shifts.iter().zip(&staged) {
                    stream.copy(shift.receive, host.receive, shift.bytes)?;
                }
            }
            self.stream().wait(stream)
        })
    }

    /// # Safety
    /// The ranges are disjoint host memory that nothing else uses.
    unsafe fn shift_on_host(
        &self,
        shifts: &[Shift],
        meanwhile: &mut dyn FnMut() -> Result<()>,
    ) -> Result<()> {
        let (mut outgoing, mut incoming) = (Vec::new(), Vec::new());
        for &Shift { axis, from_forward, send, receive, bytes } in shifts {
            let tag = 2 * axis as u16 + u16::from(from_forward);
            let [to, from] = [!from_forward, from_forward]
                .map(|forward| self.geometry().neighbour_rank(axis, forward));
            // SAFETY: the caller vouches for the ranges.
            unsafe {
                outgoing.push(Outgoing { to, tag, bytes: from_raw_parts(send as _, bytes) });
                incoming.push(Incoming {
                    from,
                    tag,
                    bytes: from_raw_parts_mut(receive as _, bytes),
                });
            }
        }
        let mut result = Ok(());
        self.comm().exchange(&outgoing, &mut incoming, &mut || result = meanwhile());
        result
    }
}

impl Field {
    /// Fills the halo, corners included. A field that a kernel has written needs this before any
    /// kernel reads it at neighbouring sites. Collective.
    pub fn exchange(&mut self) -> Result<()> {
        let Sites::All { halo } = self.sites() else { return Ok(()) };
        assert_ne!(self.encoding(), Encoding::Scaled, "only the operator exchanges 16-bit fields");
        let (lattice, layout, items) =
            (self.lattice().clone(), self.layout(), self.indices().len());
        let (map, stream) = (lattice.map(), lattice.stream());
        for pair in map.regions().chunks(2).filter(|pair| pair[0].depth <= halo) {
            // The two regions are equally long and adjacent, and the messages lie as they do.
            let (start, count) = (pair[0].sites.start, pair[0].sites.len());
            let (stride, bytes) = (pair[1].sites.start - start, layout.bytes(count));
            let mut packed = Buffer::new(lattice.device(), layout.bytes(2 * stride));
            let mut kernel = Kernel::new(stream, "pack");
            let sources = &lattice.tables().sources;
            let sources = kernel.read(sources, Layout::flat(Storage::U32, 1), sources.bytes() / 4);
            let from = kernel.read(self.buffer(), layout, items);
            let to = kernel.write(&mut packed, Access::Overwrite, layout, 2 * stride);
            kernel.run(2 * count, |thread| {
                let number = |n: usize| Int::parameter(n as u32);
                let slot =
                    thread.less(number(count)).select(thread, thread + number(stride - count));
                let source = sources.load_int(slot + number(start - map.count(0)), 0);
                let values: Vec<Real> = from.load_reals(source, 0..layout.components);
                to.store(slot, 0, &values);
            })?;

            let (packed, field) = (packed.device(stream)?, self.buffer_mut().device_mut(stream)?);
            let shifts = [&pair[0], &pair[1]].map(|region| Shift {
                axis: region.axis,
                from_forward: region.forward,
                send: packed.address() + layout.bytes(region.sites.start - start),
                receive: field.address() + layout.bytes(region.sites.start),
                bytes,
            });
            // SAFETY: both buffers are open, and regions start on whole blocks.
            unsafe { lattice.shift(&shifts, &mut || Ok(()))? };
        }
        self.halo_is_fresh = true;
        Ok(())
    }
}
