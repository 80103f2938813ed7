//! Arrays of doubles of rank 1 to 8, with their subviews, fills and deep copies.
//!
//! A [`View`] is a [`Buffer`] seen through a [`Mapping`], so the coherency manager moves and evicts
//! it like any field. Its [`Side`] says on which of the buffer's two copies fills and copies act.
//!
//! With a stream, work on the device is only queued. Without one it runs on the device's own
//! stream, which is synchronised before and after. Work that involves the host is done on return.

mod error;
mod mapping;
mod nest;
#[cfg(test)]
mod tests;

use std::borrow::{Borrow, BorrowMut};
use std::sync::Arc;

pub use error::ViewError;
pub use mapping::{Mapping, Slice};
use nest::{Nest, Source};

use super::driver::Address;
use super::{Access, Buffer, Device, Result, Stream};

/// Where a view is filled and copied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// In the host's memory, by CPU threads.
    Host,
    /// In the device's memory, by its kernels.
    Device,
}

/// An array of doubles. A `View` owns its buffer; `View<&Buffer>` and `View<&mut Buffer>` are
/// subviews, which borrow it.
pub struct View<B = Buffer> {
    device: Device,
    side: Side,
    mapping: Mapping,
    buffer: B,
}

impl View {
    /// An array of zeros.
    pub fn new(device: &Device, side: Side, mapping: Mapping) -> Self {
        let buffer = Buffer::new(device, size_of::<f64>() * mapping.end());
        Self { device: device.clone(), side, mapping, buffer }
    }
}

impl<B: Borrow<Buffer>> View<B> {
    /// The extents and the layout.
    pub fn mapping(&self) -> &Mapping {
        &self.mapping
    }

    /// A part for reading, given by one slice for each dimension.
    pub fn subview(&self, slices: &[Slice]) -> Result<View<&Buffer>, ViewError> {
        let device = self.device.clone();
        let mapping = self.mapping.select(slices)?;
        Ok(View { device, side: self.side, mapping, buffer: self.buffer.borrow() })
    }

    /// Shows `work` all the buffer's elements on the host. [`Mapping::position`] finds an index.
    pub fn read<T>(&self, work: impl FnOnce(&[f64]) -> T) -> Result<T> {
        Ok(work(bytemuck::cast_slice(&self.buffer.borrow().host()?)))
    }

    /// Calls `work` with the address of the first element on the view's side.
    fn open<T>(&self, stream: &Stream, work: impl FnOnce(Address) -> Result<T>) -> Result<T> {
        let buffer = self.buffer.borrow();
        let offset = size_of::<f64>() * self.mapping.offset();
        match self.side {
            Side::Host => work(buffer.host()?.as_ptr() as Address + offset),
            Side::Device => work(buffer.device(stream)?.address() + offset),
        }
    }

    fn belongs_to(&self, device: &Device) -> Result<(), ViewError> {
        let same = Arc::ptr_eq(self.device.manager(), device.manager());
        same.then_some(()).ok_or(ViewError::OtherDevice)
    }
}

impl<B: BorrowMut<Buffer>> View<B> {
    /// A part for changing, given by one slice for each dimension.
    pub fn subview_mut(&mut self, slices: &[Slice]) -> Result<View<&mut Buffer>, ViewError> {
        let device = self.device.clone();
        let mapping = self.mapping.select(slices)?;
        Ok(View { device, side: self.side, mapping, buffer: self.buffer.borrow_mut() })
    }

    /// Lets `work` change the buffer's elements on the host. [`Mapping::position`] finds an index.
    pub fn write<T>(&mut self, work: impl FnOnce(&mut [f64]) -> T) -> Result<T> {
        Ok(work(bytemuck::cast_slice_mut(&mut self.buffer.borrow_mut().host_mut()?)))
    }

    /// Sets every element to `value`.
    pub fn fill(&mut self, value: f64, stream: Option<&Stream>) -> Result<(), ViewError> {
        self.queue(stream, |view, stream| {
            let nest = Nest::new(&view.mapping, &view.mapping);
            let side = view.side;
            // SAFETY: the view is open on this side, for this caller alone.
            view.open_mut(stream, |to| unsafe {
                run(&nest, side, stream, to, Source::Value(value))
            })
        })
    }

    /// Copies a view of the same extents, whatever its layout and side.
    pub fn copy_from(
        &mut self,
        from: &View<impl Borrow<Buffer>>,
        stream: Option<&Stream>,
    ) -> Result<(), ViewError> {
        from.belongs_to(&self.device)?;
        same_extents(&self.mapping, &from.mapping)?;
        self.queue(stream, |view, stream| view.copy(from, stream))
    }

    /// Copies one part of this view to another. Identical parts need no work, and parts that share
    /// only some elements, or pair them differently, are refused.
    pub fn copy_within(
        &mut self,
        to: &[Slice],
        from: &[Slice],
        stream: Option<&Stream>,
    ) -> Result<(), ViewError> {
        let (target, source) = (self.mapping.select(to)?, self.mapping.select(from)?);
        same_extents(&target, &source)?;
        let moves =
            |d: usize| target.extents()[d] > 1 && target.strides()[d] != source.strides()[d];
        let identical =
            target.offset() == source.offset() && !(0..target.extents().len()).any(moves);
        if identical || target.is_empty() {
            return self.queue(stream, |_, _| Ok(()));
        }
        let mut dimensions = to.iter().zip(from).zip(self.mapping.extents());
        if dimensions.all(|((to, from), &extent)| to.meets(from, extent)) {
            return Err(ViewError::Overlap);
        }
        self.queue(stream, |view, stream| {
            let nest = Nest::new(&target, &source);
            let side = view.side;
            open_buffer(view.buffer.borrow_mut(), side, Access::Write, stream, |start| {
                let [to, from] = [&target, &source].map(|part| start + 8 * part.offset());
                // SAFETY: both parts lie in the open buffer, and share no element.
                unsafe { run(&nest, side, stream, to, Source::Elements(from)) }
            })
        })
    }

    fn copy(&mut self, from: &View<impl Borrow<Buffer>>, stream: &Stream) -> Result<()> {
        if self.side == from.side {
            return self.copy_on_one_side(from, stream);
        }
        if !Nest::new(&self.mapping, &from.mapping).is_flat() {
            // No processor reaches both sides: pack on one, move the bytes, unpack on the other.
            let mut stage = View::new(&self.device, from.side, self.mapping.packed());
            stage.copy_on_one_side(from, stream)?;
            stage.side = self.side;
            return self.copy_on_one_side(&stage, stream);
        }
        let bytes = size_of::<f64>() * self.mapping.len();
        from.open(stream, |from| {
            self.open_mut(stream, |to| {
                // SAFETY: the runs lie in two buffers, which stay open until the copy has ended.
                unsafe { stream.copy(to, from, bytes)? };
                stream.synchronize()
            })
        })
    }

    fn copy_on_one_side(
        &mut self,
        from: &View<impl Borrow<Buffer>>,
        stream: &Stream,
    ) -> Result<()> {
        let nest = Nest::new(&self.mapping, &from.mapping);
        let side = self.side;
        from.open(stream, |from| {
            // SAFETY: the views are open on this side, and the unique borrow makes them two buffers.
            self.open_mut(stream, |to| unsafe {
                run(&nest, side, stream, to, Source::Elements(from))
            })
        })
    }

    /// Runs `work` on the given stream, or between two fences on the device's own.
    fn queue(
        &mut self,
        stream: Option<&Stream>,
        work: impl FnOnce(&mut Self, &Stream) -> Result<()>,
    ) -> Result<(), ViewError> {
        let own = self.device.stream();
        let fence = || stream.map_or_else(|| own.synchronize(), |_| Ok(()));
        let stream = stream.unwrap_or(&own);
        self.belongs_to(stream.device())?;
        fence()?;
        if !self.mapping.is_empty() {
            work(self, stream)?;
        }
        Ok(fence()?)
    }

    /// Calls `work`, which writes every element, with the address of the first on the view's side.
    fn open_mut(
        &mut self,
        stream: &Stream,
        work: impl FnOnce(Address) -> Result<()>,
    ) -> Result<()> {
        let buffer = self.buffer.borrow_mut();
        let is_whole = size_of::<f64>() * self.mapping.len() == buffer.bytes();
        let access = if is_whole { Access::Overwrite } else { Access::Write };
        let offset = size_of::<f64>() * self.mapping.offset();
        open_buffer(buffer, self.side, access, stream, |start| work(start + offset))
    }
}

/// Calls `work` with the address of a buffer that is open for writing.
fn open_buffer(
    buffer: &mut Buffer,
    side: Side,
    access: Access,
    stream: &Stream,
    work: impl FnOnce(Address) -> Result<()>,
) -> Result<()> {
    match (side, access) {
        (Side::Device, _) => work(buffer.open_device(access, stream)?.address()),
        (Side::Host, Access::Overwrite) => work(buffer.host_overwrite()?.as_mut_ptr() as Address),
        (Side::Host, _) => work(buffer.host_mut()?.as_mut_ptr() as Address),
    }
}

/// # Safety
/// As for [`Nest::on_device`], with addresses on `side`.
unsafe fn run(nest: &Nest, side: Side, stream: &Stream, to: Address, source: Source) -> Result<()> {
    // SAFETY: the caller vouches for the addresses.
    unsafe {
        match side {
            Side::Device => nest.on_device(stream, to, source)?,
            Side::Host => nest.on_host(stream.device().workers(), to, source),
        }
    }
    Ok(())
}

fn same_extents(to: &Mapping, from: &Mapping) -> Result<(), ViewError> {
    let (to, from) = (to.extents().to_vec(), from.extents().to_vec());
    if to == from { Ok(()) } else { Err(ViewError::Extents { to, from }) }
}
