//! Moving halos between ranks.

use std::slice::{from_raw_parts, from_raw_parts_mut};

use super::sitemap::HaloRegion;
use super::tables::Tables;
use super::{Encoding, Field, Lattice, Sites};
use crate::comm::{Communicator, Incoming, Outgoing};
use crate::runtime::driver::Address;
use crate::runtime::trace::{Kernel, Real, number};
use crate::runtime::{Access, Buffer, Layout, Result, Storage, Stream};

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
        // SAFETY: the caller vouches for the ranges.
        unsafe { self.shift_between(&|_| Ok(()), shifts, meanwhile, &|_| Ok(())) }
    }

    /// The same, with what packs the messages and what needs them. On a GPU these two get the
    /// halo's stream, so they too run beside `meanwhile`. Collective.
    ///
    /// # Safety
    /// As for [`Lattice::shift`]. Their buffers are open on the lattice's stream too.
    pub(crate) unsafe fn shift_between(
        &self,
        pack: &dyn Fn(&Stream) -> Result<()>,
        shifts: &[Shift],
        meanwhile: &mut dyn FnMut() -> Result<()>,
        unpack: &dyn Fn(&Stream) -> Result<()>,
    ) -> Result<()> {
        if !self.device().is_gpu() {
            pack(self.stream())?;
            let mut result = Ok(());
            // SAFETY: the CPU's device memory is host memory.
            unsafe { self.exchange(shifts, &mut || result = meanwhile()) };
            return result.and_then(|()| unpack(self.stream()));
        }
        let stream = self.halo_stream();
        stream.wait(self.stream())?;
        // SAFETY: the caller vouches for the ranges, and their stream waits for this one below.
        let shift = |()| unsafe { self.transports().shift(self, shifts, meanwhile) };
        let result = pack(stream).and_then(shift).and_then(|()| unpack(stream));
        result.and(self.stream().wait(stream))
    }

    /// Whether a face along this axis can be packed straight into the halo that it is for, and then
    /// needs no shift.
    pub(crate) fn packs_in_place(&self, axis: usize) -> bool {
        self.transports().is_within_the_card(self.geometry(), axis)
    }

    /// [`exchange`] with this rank's neighbours. Collective.
    ///
    /// # Safety
    /// As for that.
    pub(super) unsafe fn exchange(&self, shifts: &[Shift], meanwhile: &mut dyn FnMut()) {
        let neighbour = |axis, forward| self.geometry().neighbour_rank(axis, forward);
        // SAFETY: the caller vouches for the ranges.
        unsafe { exchange(self.comm(), neighbour, shifts, meanwhile) }
    }
}

/// Hands the shifts to the communicator as they are. `neighbour` gives the rank along an axis, forward
/// or not. Collective.
///
/// # Safety
/// Nothing else uses the ranges, and those that receive overlap no other. They are host memory, unless
/// the communicator is GPU-aware and so only passes their addresses on.
pub(super) unsafe fn exchange(
    comm: &dyn Communicator,
    neighbour: impl Fn(usize, bool) -> usize,
    shifts: &[Shift],
    meanwhile: &mut dyn FnMut(),
) {
    let (mut outgoing, mut incoming) = (Vec::new(), Vec::new());
    for &Shift { axis, from_forward, send, receive, bytes } in shifts {
        let tag = 2 * axis as u16 + u16::from(from_forward);
        let to = neighbour(axis, !from_forward);
        let from = neighbour(axis, from_forward);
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
        let lattice = self.lattice().clone();
        let tables = lattice.tables(halo)?;
        let (pairs, _) = tables.map.regions().as_chunks();
        for pair @ [forward, _] in pairs.iter().filter(|[forward, _]| forward.depth <= halo) {
            // A shell that lies beyond the neighbour's box takes corners from the neighbour's own
            // shell, and each round carries those one rank further.
            for _ in 0..forward.depth.div_ceil(lattice.geometry().local()[forward.axis]) {
                self.exchange_regions(&lattice, tables, pair)?;
            }
        }
        self.halo_is_fresh = true;
        Ok(())
    }

    /// Fills the forward and the backward region of one shell along one axis. Collective.
    fn exchange_regions(
        &mut self,
        lattice: &Lattice,
        tables: &Tables,
        pair: &[HaloRegion; 2],
    ) -> Result<()> {
        let packed = self.packed(tables, pair)?;
        let layout = self.layout();
        let packed = packed.device(lattice.stream())?;
        let field = self.buffer_mut().device_mut(lattice.stream())?;
        let shifts = pair.each_ref().map(|region| Shift {
            axis: region.axis,
            from_forward: region.forward,
            send: packed.address() + layout.bytes(region.sites.start - pair[0].sites.start),
            receive: field.address() + layout.bytes(region.sites.start),
            bytes: layout.bytes(region.sites.len()),
        });
        // SAFETY: both buffers are open, and regions start on whole blocks.
        unsafe { lattice.shift(&shifts, &mut || Ok(())) }
    }

    /// The messages for the neighbours' two regions. Those are equally long and adjacent, and the
    /// messages lie as they do.
    fn packed(&self, tables: &Tables, [forward, backward]: &[HaloRegion; 2]) -> Result<Buffer> {
        let layout = self.layout();
        let count = forward.sites.len();
        let stride = backward.sites.start - forward.sites.start;
        let first_source = forward.sites.start - tables.map.count(0);
        let mut packed = Buffer::new(self.lattice().device(), layout.bytes(2 * stride));
        let mut kernel = Kernel::new(self.lattice().stream(), "pack");
        let indices = Layout::flat(Storage::U32, 1);
        let sources = kernel.read(&tables.sources, indices, tables.sources.bytes() / 4);
        let from = kernel.read(self.buffer(), layout, self.indices().len());
        let to = kernel.write(&mut packed, Access::Overwrite, layout, 2 * stride);
        kernel.run(2 * count, |thread| {
            let slot = thread.less(number(count)).select(thread, thread + number(stride - count));
            let source = sources.load_int(slot + number(first_source), 0);
            let values: Vec<Real> = from.load_reals(source, 0..layout.components);
            to.store(slot, 0, &values);
        })?;
        Ok(packed)
    }
}
