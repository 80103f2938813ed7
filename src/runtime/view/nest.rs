//! The loops that fill and copy, on CPU threads and on a GPU.

use super::mapping::{MAX_RANK, Mapping};
use crate::runtime::cuda::Gpu;
use crate::runtime::driver::{Address, Grid};
use crate::runtime::workers::Workers;
use crate::runtime::{Result, Stream};

const FILL: &str = include_str!("../../../kernels/fill.cu");
const STRIDED: &str = include_str!("../../../kernels/strided.cu");

/// The elements that are worth waking a thread for.
const GRAIN: usize = 1 << 15;

/// The threads of a block on a GPU.
const BLOCK: usize = 256;

/// What is stored.
#[derive(Clone, Copy)]
pub enum Source {
    Value(f64),
    /// The elements from this address on.
    Elements(Address),
}

/// One loop, with its strides in the destination and in the source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Loop {
    extent: usize,
    to: usize,
    from: usize,
}

impl Loop {
    /// Makes `count` steps on the host.
    ///
    /// # Safety
    /// The elements that they reach are valid, and no other thread has those of the destination.
    #[inline]
    unsafe fn run(self, to: *mut f64, source: Source, count: usize) {
        // SAFETY: the caller vouches for the elements.
        unsafe {
            match source {
                Source::Value(x) if self.to == 1 => {
                    std::slice::from_raw_parts_mut(to, count).fill(x)
                }
                Source::Value(x) => (0..count).for_each(|i| *to.add(i * self.to) = x),
                Source::Elements(from) if [self.to, self.from] == [1, 1] => {
                    to.copy_from_nonoverlapping(from as *const f64, count)
                }
                Source::Elements(from) => {
                    let from = from as *const f64;
                    (0..count).for_each(|i| *to.add(i * self.to) = *from.add(i * self.from));
                }
            }
        }
    }
}

/// The `Arguments` of `kernels/fill.cu`.
#[repr(C)]
struct FillArguments {
    to: Address,
    count: usize,
    value: f64,
}

/// The `Arguments` of `kernels/strided.cu`.
#[repr(C)]
struct StridedArguments {
    to: Address,
    /// 0 for a fill.
    from: Address,
    value: f64,
    count: usize,
    depth: usize,
    /// 1 or 0.
    wide: usize,
    loops: [StridedLoop; MAX_RANK],
}

/// Its `Loop`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct StridedLoop {
    extent: usize,
    to: usize,
    from: usize,
    reciprocal: u64,
}

/// Loops over the indices of two mappings of equal extents, in the destination's order.
pub struct Nest {
    /// The innermost first. Dimensions that follow each other on both sides are merged.
    loops: Vec<Loop>,
    count: usize,
    /// Whether a GPU needs 64 bits to count the elements.
    pub wide: bool,
}

impl Nest {
    /// The mappings are not empty. A fill passes its destination twice.
    pub fn new(to: &Mapping, from: &Mapping) -> Self {
        let mut loops: Vec<Loop> = Vec::new();
        for d in to.order().into_iter().filter(|&d| to.extents()[d] > 1) {
            let next =
                Loop { extent: to.extents()[d], to: to.strides()[d], from: from.strides()[d] };
            match loops.last_mut() {
                Some(last)
                    if [last.to, last.from].map(|s| s * last.extent) == [next.to, next.from] =>
                {
                    last.extent *= next.extent;
                }
                _ => loops.push(next),
            }
        }
        if loops.is_empty() {
            loops.push(Loop { extent: 1, to: 1, from: 1 });
        }
        Self { loops, count: to.len(), wide: to.len() >= 1 << 31 }
    }

    /// Whether both sides are one run of elements, in the same order.
    pub fn is_flat(&self) -> bool {
        matches!(self.loops[..], [Loop { to: 1, from: 1, .. }])
    }

    /// Runs the loops on the stream's device.
    ///
    /// # Safety
    /// The addresses are those of the mappings' first elements on that device. No element is on
    /// both sides, and all stay valid and unshared with other writers until the stream is done.
    pub unsafe fn on_device(&self, stream: &Stream, to: Address, source: Source) -> Result<()> {
        let device = stream.device();
        let bytes = 8 * self.count;
        // SAFETY: the caller vouches for every element that the loops reach.
        unsafe {
            match (source, device.cuda()) {
                (Source::Value(x), _) if self.is_flat() && x.to_bits() == 0 => {
                    stream.zero(to, bytes)
                }
                (Source::Elements(from), Some(_)) if self.is_flat() => stream.copy(to, from, bytes),
                (_, Some(gpu)) => self.on_gpu(gpu, stream, to, source),
                (_, None) => {
                    self.on_host(device.workers(), to, source);
                    Ok(())
                }
            }
        }
    }

    /// # Safety
    /// As for [`Nest::on_device`].
    unsafe fn on_gpu(&self, gpu: &Gpu, stream: &Stream, to: Address, source: Source) -> Result<()> {
        let (from, value) = match source {
            Source::Value(value) => (0, value),
            Source::Elements(from) => (from, 0.0),
        };
        let count = self.count;
        let grid = |threads: usize| Grid::new(threads.div_ceil(BLOCK), BLOCK);
        if self.is_flat() && from == 0 {
            let kernel = gpu.kernel("fill", &(), || FILL.into());
            let arguments = FillArguments { to, count, value };
            // SAFETY: the arguments are the kernel's, and the caller vouches for the elements.
            return unsafe { gpu.launch_with(stream, kernel, grid(count.div_ceil(2)), &arguments) };
        }
        let mut loops = [StridedLoop::default(); MAX_RANK];
        for (strided, &Loop { extent, to, from }) in loops.iter_mut().zip(&self.loops) {
            *strided = StridedLoop { extent, to, from, reciprocal: reciprocal(extent) };
        }
        let depth = self.loops.len();
        let arguments =
            StridedArguments { to, from, value, count, depth, wide: self.wide.into(), loops };
        let kernel = gpu.kernel("strided", &(), || STRIDED.into());
        // SAFETY: the arguments are the kernel's, and the caller vouches for the elements.
        unsafe { gpu.launch_with(stream, kernel, grid(count), &arguments) }
    }

    /// Runs the loops on CPU threads.
    ///
    /// # Safety
    /// As for [`Nest::on_device`], with addresses on the host.
    pub unsafe fn on_host(&self, workers: &Workers, to: Address, source: Source) {
        let inner = self.loops[0];
        workers.split(self.count, GRAIN, &|part| {
            let mut next = part.start;
            while next < part.end {
                let [to_offset, from_offset] = self.offsets(next);
                let run = (inner.extent - next % inner.extent).min(part.end - next);
                let source = match source {
                    Source::Value(_) => source,
                    Source::Elements(from) => {
                        Source::Elements(from + size_of::<f64>() * from_offset)
                    }
                };
                // SAFETY: the run lies in both mappings, and no other thread has its indices.
                unsafe { inner.run((to as *mut f64).add(to_offset), source, run) };
                next += run;
            }
        });
    }

    /// How far the element of this number lies from the first, on each side.
    fn offsets(&self, mut number: usize) -> [usize; 2] {
        self.loops.iter().fold([0, 0], |[to, from], each| {
            let index = number % each.extent;
            number /= each.extent;
            [to + index * each.to, from + index * each.from]
        })
    }
}

/// The multiplier, and above it the shift, by which `kernels/strided.cu` divides 31-bit numbers
/// (the round-up method of Granlund and Montgomery).
pub(super) fn reciprocal(divisor: usize) -> u64 {
    let power = divisor.next_power_of_two();
    let multiplier = (((power - divisor) as u128) << 32) / divisor as u128 + 1;
    u64::from(multiplier as u32) | u64::from(power.ilog2()) << 32
}
