//! Timing on all ranks at once, and the bandwidth that timings are compared with.

use std::sync::OnceLock;
use std::time::Instant;

use crate::comm::Comm;
use crate::runtime::driver::{Address, Allocation, Space};
use crate::runtime::{Device, Result, Stream};

/// The batches of calls whose median is a timing.
const BATCHES: usize = 5;

/// The doubles in each array of a node's triad.
const TRIAD_LENGTH: usize = 1 << 25;

/// The device and the ranks that tests run on.
pub struct Bench {
    pub device: Device,
    pub comm: Comm,
    triad_length: usize,
    bandwidth: OnceLock<f64>,
}

impl Bench {
    pub fn new(device: &Device, comm: &Comm) -> Self {
        Self {
            device: device.clone(),
            comm: comm.clone(),
            triad_length: TRIAD_LENGTH,
            bandwidth: OnceLock::new(),
        }
    }

    /// A bench whose bandwidth is measured in no time, and means little.
    #[cfg(test)]
    pub fn quick(device: &Device, comm: &Comm) -> Self {
        Self { triad_length: 1 << 12, ..Self::new(device, comm) }
    }

    /// The GB/s of all ranks together: a triad on CPUs, a copy on GPUs. It is measured once, in
    /// memory that the coherency manager knows nothing of. Collective.
    pub fn stream_bandwidth(&self) -> Result<f64> {
        if let Some(&known) = self.bandwidth.get() {
            return Ok(known);
        }
        let (bytes, seconds) = if self.device.is_gpu() { self.copy() } else { self.triad() }?;
        let mut bytes = [bytes as i64];
        self.comm.sum(&mut bytes);
        Ok(*self.bandwidth.get_or_init(|| 1e-9 * bytes[0] as f64 / seconds))
    }

    /// The seconds of one call of `work`, which queues on `stream`: the median over batches of
    /// `repeats` calls, each as slow as its slowest rank. Collective.
    pub fn seconds_per_call(
        &self,
        stream: &Stream,
        repeats: usize,
        mut work: impl FnMut() -> Result<()>,
    ) -> Result<f64> {
        work()?;
        // Doubles without a sign are ordered as their bits.
        let mut batches = [0; BATCHES];
        for batch in &mut batches {
            stream.synchronize()?;
            self.comm.barrier();
            *batch = stream.time(|| (0..repeats).try_for_each(|_| work()))?.to_bits() as i64;
        }
        self.comm.max(&mut batches);
        batches.sort_unstable();
        Ok(f64::from_bits(batches[BATCHES / 2] as u64) / repeats as f64)
    }

    /// The seconds that have passed on the slowest rank. Collective.
    pub fn seconds_since(&self, start: Instant) -> f64 {
        let mut nanoseconds = [start.elapsed().as_nanos() as i64];
        self.comm.max(&mut nanoseconds);
        1e-9 * nanoseconds[0] as f64
    }

    /// This rank's bytes, read and written, and their seconds.
    fn copy(&self) -> Result<(usize, f64)> {
        let stream = self.device.stream();
        let bytes = 16 * self.triad_length;
        let array = || Allocation::new(&stream, Space::Device, bytes);
        let (to, from) = (array()?, array()?);
        // SAFETY: both arrays hold `bytes`, and wait for the stream before they are freed.
        let copy = || unsafe { stream.copy(to.address(), from.address(), bytes) };
        // SAFETY: likewise.
        unsafe { stream.zero(from.address(), bytes)? };
        Ok((2 * bytes, self.seconds_per_call(&stream, 10, copy)?))
    }

    fn triad(&self) -> Result<(usize, f64)> {
        let stream = self.device.stream();
        let length = self.triad_length / self.comm.node_size();
        let array = || Allocation::new(&stream, Space::Device, 8 * length);
        let arrays = [array()?, array()?, array()?];
        let addresses: [Address; 3] = arrays.each_ref().map(Allocation::address);
        let in_parts = |work: &(dyn Fn([&mut [f64]; 3]) + Sync)| {
            self.device.workers().split(length, 1, &|part| {
                // SAFETY: a CPU's memory is the host's, starts as zeros, and the parts are disjoint.
                work(addresses.map(|array| unsafe {
                    std::slice::from_raw_parts_mut((array as *mut f64).add(part.start), part.len())
                }))
            });
        };
        // Pages that were never written all read from one page of zeros.
        in_parts(&|arrays| arrays.into_iter().for_each(|array| array.fill(1.5)));
        let seconds = self.seconds_per_call(&stream, 2, || {
            in_parts(&|[a, b, c]| {
                a.iter_mut().zip(b.iter().zip(&*c)).for_each(|(a, (b, c))| *a = b + 3.0 * c);
            });
            Ok(())
        })?;
        Ok((arrays.len() * size_of::<f64>() * length, seconds))
    }
}
