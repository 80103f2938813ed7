//! Running a recurrence: its sums are added over the ranks and rounded, and then its routine runs.

use std::ops::Range;

use super::scalars::{FIRST_SUM, MAX_SUMS, ROW};
use crate::comm::Communicator;
use crate::math::exact::{LIMBS, WORDS};
use crate::runtime::cuda::{EXACT, Gpu};
use crate::runtime::driver::Address;
use crate::runtime::reduction::SLOT_WORDS;
use crate::runtime::team::GpuLeague;
use crate::runtime::trace::Routine;
use crate::runtime::{League, Result, Stream, Totals};

const RECURRENCE: &str = include_str!("../../../../kernels/recurrence.cu");

/// The words of an exact sum that count NaNs and infinities.
const NOT_FINITE: Range<usize> = LIMBS..WORDS;

/// A recurrence whose tables are open.
pub struct Recurrence<'a> {
    pub stream: &'a Stream,
    pub routine: &'a Routine,
    /// The length and the address of the rows, then those of the reports.
    pub tables: [u64; 4],
    pub columns: usize,
    pub sums: usize,
    /// The limbs of an exact sum that the terms can have reached.
    pub limbs: Range<usize>,
}

impl Recurrence<'_> {
    /// # Safety
    /// The tables are valid host memory.
    pub unsafe fn on_cpu(&self, totals: &mut Totals, ranks: &dyn Communicator) {
        let slots =
            (0..self.columns).flat_map(|column| (0..self.sums).map(move |sum| (column, sum)));
        let take = |(column, sum)| std::mem::take(&mut totals.sums[column * MAX_SUMS + sum]);
        let own = Totals { sums: slots.clone().map(take).collect(), maxima: Vec::new() };
        let taken = own.over_ranks(ranks);
        // SAFETY: the caller vouches for the tables, and each thread has its own row and report.
        unsafe {
            for (slot, (column, sum)) in slots.enumerate() {
                *(self.tables[1] as *mut f64).add(column * ROW + FIRST_SUM + sum) = taken.sum(slot);
            }
            self.routine.run_on_cpu(self.stream.device(), &self.tables, self.columns);
        }
    }

    /// # Safety
    /// The tables are valid, and so are the accumulators of this shape at `words`.
    pub unsafe fn on_gpu(
        &self,
        gpu: &Gpu,
        ranks: &dyn Communicator,
        words: Address,
        [slots, copies]: [usize; 2],
    ) -> Result<()> {
        let stream = self.stream;
        if ranks.size() == 1 {
            // SAFETY: the caller vouches for the memory.
            return unsafe { self.launch(gpu, words, [slots, copies]) };
        }
        // SAFETY: the caller vouches for the accumulators, and only the stream's later work touches
        // the page-locked memory again.
        stream.with_pinned(8 * slots * SLOT_WORDS, |on_host| unsafe {
            gpu.fold(stream, words, [slots, copies], on_host)?;
            stream.zero(words, 8 * slots * copies * SLOT_WORDS)?;
            stream.synchronize()?;
            self.add_over(ranks, std::slice::from_raw_parts_mut(on_host as _, slots * SLOT_WORDS));
            self.launch(gpu, on_host, [slots, 1])
        })
    }

    /// Only the words that can be filled travel. Without carries, the others stay empty.
    fn add_over(&self, ranks: &dyn Communicator, words: &mut [i64]) {
        let slots = (0..self.columns)
            .flat_map(|column| (0..self.sums).map(move |sum| column * MAX_SUMS + sum));
        let filled = || self.limbs.clone().chain(NOT_FINITE);
        let places = slots.flat_map(|slot| filled().map(move |word| slot * SLOT_WORDS + word));
        let mut message: Vec<i64> = places.clone().map(|place| words[place]).collect();
        ranks.sum(&mut message);
        places.zip(message).for_each(|(place, word)| words[place] = word);
    }

    /// # Safety
    /// As for [`Recurrence::on_gpu`].
    unsafe fn launch(&self, gpu: &Gpu, words: Address, [slots, copies]: [usize; 2]) -> Result<()> {
        let Self { routine, sums, limbs, .. } = self;
        let source = || {
            format!(
                "{EXACT}constexpr int FIRST = {}, COUNTED = {}, SUMS = {sums}, COPIES = {copies};\n\
                 constexpr unsigned ROW = {ROW}, FIRST_SUM = {FIRST_SUM}, MAX_SUMS = {MAX_SUMS};\n\
                 {}{RECURRENCE}",
                limbs.start,
                limbs.len(),
                routine.cuda()
            )
        };
        let parameters = [&self.tables[..], &Gpu::accumulators(words, [slots, copies])].concat();
        let shared_words = sums * (limbs.len() + NOT_FINITE.len());
        let league = League { teams: self.columns, team_size: 256, shared_words, scratch_words: 0 };
        let variant = (routine.identity(), limbs, sums, copies);
        let league = GpuLeague::without_buffers(league, &parameters);
        // SAFETY: these are the `Parameters` of `recurrence.cu`, and the caller vouches for them.
        unsafe { league.launch(gpu, self.stream, "recurrence", &variant, source) }.map(drop)
    }
}
