//! Moving halos between ranks.

use std::slice::{from_raw_parts, from_raw_parts_mut};

use super::{Encoding, Field, Geometry, Lattice, Sites};
use crate::comm::{Communicator, Incoming, Outgoing};
use crate::runtime::driver::Address;
use crate::runtime::trace::{Kernel, Real, number};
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
    /// An axis has a shift in both directions or in neither.
    pub(crate) unsafe fn shift(
        &self,
        shifts: &[Shift],
        meanwhile: &mut dyn FnMut() -> Result<()>,
    ) -> Result<()> {
        if self.device().is_gpu() {
            // SAFETY: the caller vouches for the ranges.
            return unsafe { self.transports().shift(self, shifts, meanwhile) };
        }
        let mut result = Ok(());
        // SAFETY: the CPU's device memory is host memory.
        unsafe { exchange(self.geometry(), self.comm(), shifts, &mut || result = meanwhile()) };
        result
    }
}

/// Hands the shifts to the communicator as they are. Collective.
///
/// # Safety
/// The ranges are disjoint, and nothing else uses them. They are host memory, unless the
/// communicator is GPU-aware and so only passes their addresses on.
pub(super) unsafe fn exchange(
    geometry: &Geometry,
    comm: &dyn Communicator,
    shifts: &[Shift],
    meanwhile: &mut dyn FnMut(),
) {
    let (mut outgoing, mut incoming) = (Vec::new(), Vec::new());
    for &Shift { axis, from_forward, send, receive, bytes } in shifts {
        let tag = 2 * axis as u16 + u16::from(from_forward);
        let [to, from] =
            [!from_forward, from_forward].map(|forward| geometry.neighbour_rank(axis, forward));
        // SAFETY: the caller vouches for the ranges.
        unsafe {
            outgoing.push(Outgoing { to, tag, bytes: from_raw_parts(send as _, bytes) });
            incoming.push(Incoming { from, tag, bytes: from_raw_parts_mut(receive as _, bytes) });
        }
    }
    comm.exchange(&outgoing, &mut incoming, meanwhile);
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
