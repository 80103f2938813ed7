//! Device memory that other libraries of the process, such as CuPy and PyTorch, read or have written.

use super::driver::{Address, Space};
use super::{Buffer, Device, Result, Stream};

/// Doubles on a device, which stay where they are until this is dropped. They lie outside the device's
/// memory limit, and may be changed by whoever knows their address.
pub struct DeviceArray {
    stream: Stream,
    address: Address,
}

impl DeviceArray {
    /// A copy of the buffer. It is complete on return.
    pub(crate) fn of(buffer: &Buffer, device: &Device) -> Result<Self> {
        let stream = device.stream();
        let from = buffer.device(&stream)?;
        // The pool's memory would not do: it is reused without waiting for the streams of others.
        let address = stream.queue().driver.allocate(Space::Device, buffer.bytes())?;
        let array = Self { stream, address };
        // SAFETY: both ranges have this length, and outlive the wait.
        unsafe { array.stream.copy(address, from.address(), buffer.bytes())? };
        array.stream.synchronize().map(|()| array)
    }

    /// Where it starts.
    pub fn address(&self) -> usize {
        self.address
    }
}

impl Drop for DeviceArray {
    fn drop(&mut self) {
        // SAFETY: the address is this array's. The driver first waits for all streams.
        unsafe { self.stream.queue().driver.free(Space::Device, self.address) }
    }
}

/// Borrowed doubles on a device.
#[derive(Clone, Copy)]
pub struct DeviceSlice<'a> {
    address: Address,
    pub(crate) length: usize,
    _memory: std::marker::PhantomData<&'a [f64]>,
}

impl DeviceSlice<'_> {
    /// # Safety
    /// `length` doubles at `address` are valid on the device for the slice's lifetime, and the device's
    /// [stream](Device::cuda_stream) comes after whatever writes them.
    pub unsafe fn new(address: usize, length: usize) -> Self {
        Self { address, length, _memory: std::marker::PhantomData }
    }

    /// A copy. It is complete on return.
    pub(crate) fn to_buffer(self, device: &Device) -> Result<Buffer> {
        let stream = device.stream();
        let bytes = 8 * self.length;
        let mut buffer = Buffer::new(device, bytes);
        let to = buffer.device_overwrite(&stream)?;
        // SAFETY: the slice's maker vouches for it, and both ranges outlive the wait.
        unsafe { stream.copy(to.address(), self.address, bytes)? };
        drop(to);
        stream.synchronize().map(|()| buffer)
    }
}

impl Device {
    /// The `CUstream` on which fields do their work, if this is a GPU.
    pub fn cuda_stream(&self) -> Option<usize> {
        self.is_gpu().then(|| self.stream().queue().handle.0)
    }

    /// The number of the card among those that CUDA shows this process, if this is a GPU.
    pub fn cuda_ordinal(&self) -> Option<usize> {
        Some(self.cuda()?.ordinal())
    }
}
