//! The results of reductions, from threads to blocks to ranks, all in integers.

use super::cuda::{EXACT, Gpu};
use super::driver::{Address, Grid};
use super::{Result, Stream};
use crate::comm::Communicator;
use crate::math::exact::{ExactSum, WORDS};

const FOLD: &str = include_str!("../../kernels/fold.cu");

/// A slot on the device: an exact sum, then a maximum.
pub(super) const SLOT_WORDS: usize = WORDS + 1;

/// The exact sums and the maxima of a kernel's reduction slots.
#[derive(Clone, Debug)]
pub struct Totals {
    pub(crate) sums: Vec<ExactSum>,
    /// In the order of [`ordered`]. Empty unless the kernel takes maxima.
    pub(crate) maxima: Vec<u64>,
}

/// Doubles as integers of the same order, with NaN above all and 0 below all.
#[inline(always)]
pub(super) fn ordered(x: f64) -> u64 {
    match x.to_bits() {
        _ if x.is_nan() => u64::MAX,
        bits if bits >> 63 == 1 => !bits,
        bits => bits | 1 << 63,
    }
}

impl Totals {
    pub(crate) fn new(slots: usize, maxima: bool) -> Self {
        Self {
            sums: vec![ExactSum::default(); slots],
            maxima: vec![0; slots * usize::from(maxima)],
        }
    }

    /// The totals of several threads, of which there is at least one.
    pub(crate) fn merged(parts: Vec<Self>) -> Self {
        let merge = |mut all: Self, part: Self| {
            all.sums.iter_mut().zip(&part.sums).for_each(|(all, part)| all.merge(part));
            all.maxima.iter_mut().zip(part.maxima).for_each(|(all, part)| *all = part.max(*all));
            all
        };
        parts.into_iter().reduce(merge).expect("at least one thread ran")
    }

    /// The totals of all ranks. Collective.
    pub(crate) fn over_ranks(mut self, comm: &dyn Communicator) -> Self {
        if comm.size() == 1 || self.sums.is_empty() {
            return self;
        }
        self.sums.iter_mut().for_each(ExactSum::carry);
        let mut words: Vec<i64> = self.sums.iter().flat_map(|sum| sum.0).collect();
        comm.sum(&mut words);
        self.sums = words.as_chunks().0.iter().copied().map(ExactSum).collect();
        if !self.maxima.is_empty() {
            let mut keys: Vec<i64> = self.maxima.iter().map(|&key| key as i64 ^ i64::MIN).collect();
            comm.max(&mut keys);
            self.maxima = keys.iter().map(|key| (key ^ i64::MIN) as u64).collect();
        }
        self
    }

    /// The sum of a slot's terms, rounded once.
    ///
    /// # Panics
    /// If the kernel had no such slot.
    pub fn sum(&self, slot: usize) -> f64 {
        self.sums[slot].value()
    }

    /// The largest value offered to a slot: NaN if any was NaN, and −∞ if there was none.
    ///
    /// # Panics
    /// If the kernel had no such slot.
    pub fn maximum(&self, slot: usize) -> f64 {
        assert!(slot < self.sums.len(), "the kernel had no reduction slot {slot}");
        match self.maxima.get(slot).copied().unwrap_or(0) {
            0 => f64::NEG_INFINITY,
            key if key >> 63 == 1 => f64::from_bits(key ^ 1 << 63),
            key => f64::from_bits(!key),
        }
    }
}

/// Enough copies of `slots` accumulators that their atomics do not queue up, within a few megabytes.
pub(crate) fn copies_for(slots: usize) -> usize {
    (4096 / slots.max(1)).clamp(1, 32)
}

/// Bytes of a GPU's scratch for `slots` sums. A stream keeps the largest that it has needed.
pub(crate) fn scratch_bytes(slots: usize) -> usize {
    8 * SLOT_WORDS * slots * copies_for(slots)
}

/// The `Arguments` of `kernels/fold.cu`.
#[repr(C)]
struct FoldArguments {
    from: [u64; 2],
    to: Address,
}

impl Gpu {
    /// The `Accumulators` of `kernels/exact.cuh`.
    pub(super) fn accumulators(address: Address, [slots, copies]: [usize; 2]) -> [u64; 2] {
        [address as u64, slots as u64 | (copies as u64) << 32]
    }

    /// Queues the adding up of the copies of accumulators.
    ///
    /// # Safety
    /// `from` holds every copy and `to` one, until the stream has done so.
    pub(super) unsafe fn fold(
        &self,
        stream: &Stream,
        from: Address,
        [slots, copies]: [usize; 2],
        to: Address,
    ) -> Result<()> {
        let kernel = self.kernel("fold", &(), || format!("{EXACT}{FOLD}"));
        let arguments = FoldArguments { from: Self::accumulators(from, [slots, copies]), to };
        let grid = Grid::new((slots * SLOT_WORDS).div_ceil(64), 64);
        // SAFETY: these are the kernel's arguments, and the caller vouches for the memory.
        unsafe { self.launch_with(stream, kernel, grid, &arguments) }
    }

    /// Runs a kernel that reduces into `copies` of `slots` accumulators in the stream's scratch,
    /// and waits for the totals. `launch` receives the `Accumulators` of `kernels/exact.cuh`.
    pub(crate) fn reduce(
        &self,
        stream: &Stream,
        slots: usize,
        copies: usize,
        launch: impl FnOnce([u64; 2]) -> Result<()>,
    ) -> Result<Totals> {
        if slots == 0 {
            return launch([0; 2]).map(|()| Totals::new(0, false));
        }
        let words = slots * SLOT_WORDS;
        stream.with_pinned(8 * words, |result| {
            stream.with_scratch(8 * words * copies, |scratch| {
                // SAFETY: the scratch holds every copy and the pinned memory one, and both stay
                // with this stream.
                unsafe {
                    stream.zero(scratch, 8 * words * copies)?;
                    launch(Self::accumulators(scratch, [slots, copies]))?;
                    self.fold(stream, scratch, [slots, copies], result)
                }
            })?;
            stream.synchronize()?;
            // SAFETY: `fold` has written every slot, and nothing else uses the memory.
            let slots =
                unsafe { std::slice::from_raw_parts(result as *const [i64; SLOT_WORDS], slots) };
            Ok(Totals {
                sums: slots.iter().map(|[sum @ .., _]| ExactSum(*sum)).collect(),
                maxima: slots.iter().map(|&[.., maximum]| maximum as u64).collect(),
            })
        })
    }
}
