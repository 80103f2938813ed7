//! `[scratch_test]`: teams on many streams count in their scratch, and nothing else may touch it.

use std::sync::Barrier;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::{Bench, GiveUp, Row};
use crate::deck::ScratchCase;
use crate::runtime::{Buffer, League, Result, Stream, Team, TeamKernel};

/// The launches on each stream in each of the two phases.
const LAUNCHES: usize = 15;

/// The multiples of its size to which each stream's scratch grows behind the queued work.
const GROWTH: [usize; 2] = [2, 3];

// SAFETY: `Counter::launch` gives the body its two parameters, three counts and a word of level 0 for
// each member. No barrier is under a condition.
const COUNT: TeamKernel =
    unsafe { TeamKernel::new("count", include_str!("../../kernels/scratch_test.cu"), count) };

/// The CPU's form of `kernels/scratch_test.cu`, with the members in step.
fn count(team: Team<'_>) {
    let iterations = team.parameters[0];
    let mark = team.parameters[1] + (team.rank * team.size) as u64;
    team.scratch.fill(0);
    team.shared.iter_mut().zip(mark..).for_each(|(word, mark)| *word = mark);

    for _ in 0..iterations {
        for entry in team.scratch.iter_mut().map(std::ptr::from_mut) {
            // SAFETY: the pointer comes from a reference.
            unsafe { entry.write_volatile(entry.read_volatile().wrapping_add(1)) };
        }
    }

    // SAFETY: as above.
    let read = |word: &u64| unsafe { std::ptr::read_volatile(word) };
    let counts = [
        team.scratch.len(),
        team.scratch.iter().filter(|entry| read(entry) != iterations).count(),
        team.shared.iter().zip(mark..).filter(|(word, mark)| read(word) != *mark).count(),
    ];
    for (total, count) in team.buffers[0].iter().zip(counts) {
        total.fetch_add(count as u64, Relaxed);
    }
}

/// A stream, with counts of its own so that no buffer orders it after another.
struct Counter {
    number: usize,
    stream: Stream,
    /// The entries checked, the wrong ones, and the wrong words of level 0.
    counts: Buffer,
    launches: usize,
    entries: usize,
}

impl Counter {
    fn launch(&mut self, case: &ScratchCase, growth: usize, iterations: usize) -> Result<()> {
        let ScratchCase { streams, teams, team_size, size, .. } = *case;
        // No two streams ask for the same size.
        let scratch_words = growth * (size + 5 * self.number);
        let league = League { teams, team_size, shared_words: team_size, scratch_words };
        // No two members of the whole test leave the same mark in level 0.
        let mark = (self.launches * streams + self.number) * teams * team_size;
        self.launches += 1;
        self.entries += teams * scratch_words;
        let parameters = [iterations as u64, mark as u64];
        COUNT.launch(&self.stream, league, &mut [&mut self.counts], &parameters)
    }

    fn run_phase(&mut self, case: &ScratchCase, give_up: GiveUp) -> Result<()> {
        (0..LAUNCHES)
            .take_while(|_| !give_up())
            .try_for_each(|_| self.launch(case, 1, case.iterations))
    }
}

/// Runs `work` on each counter, from a thread of its own.
fn side_by_side(
    counters: &mut [Counter],
    work: impl Fn(&mut Counter) -> Result<()> + Sync,
) -> Result<()> {
    let start = &Barrier::new(counters.len());
    let work = &work;
    std::thread::scope(|scope| {
        let run = move |counter| {
            start.wait();
            work(counter)
        };
        let threads: Vec<_> =
            counters.iter_mut().map(|counter| scope.spawn(move || run(counter))).collect();
        threads.into_iter().try_for_each(|thread| thread.join().expect("a launch does not panic"))
    })
}

/// A row whose error is the number of wrong or unchecked words. Collective.
pub fn scratch_test(case: &ScratchCase, bench: &Bench, give_up: GiveUp) -> Result<Row> {
    let device = &bench.device;
    let start = Instant::now();
    let evictions = device.traffic().evictions;
    let counter = |number| {
        let stream = Stream::new(device)?;
        let counts = Buffer::new(device, size_of::<[u64; 3]>());
        Ok(Counter { number, stream, counts, launches: 0, entries: 0 })
    };
    let mut counters = (0..case.streams).map(counter).collect::<Result<Vec<_>>>()?;

    // There is no fence until the counts are read.
    side_by_side(&mut counters, |counter| counter.run_phase(case, give_up))?;
    counters.iter_mut().rev().try_for_each(|counter| counter.run_phase(case, give_up))?;
    let few_iterations = case.iterations.div_ceil(16);
    side_by_side(&mut counters, |counter| {
        GROWTH
            .iter()
            .take_while(|_| !give_up())
            .try_for_each(|&by| counter.launch(case, by, few_iterations))
    })?;

    let mut totals = [0; 4];
    for counter in &counters {
        let [checked, level_1, level_0]: [i64; 3] =
            bytemuck::pod_read_unaligned(&counter.counts.host()?);
        let counts = [checked, (counter.entries as i64 - checked).abs(), level_1, level_0];
        totals.iter_mut().zip(counts).for_each(|(total, count)| *total += count);
    }
    bench.comm.sum(&mut totals);
    let [checked, unchecked, level_1, level_0] = totals;

    let mut row = Row::new("scratch_test", case);
    row.judge((unchecked + level_1 + level_0) as f64, 0.0);
    row.evictions = device.traffic().evictions - evictions;
    row.detail("entries", checked);
    row.detail("wrong_level_1", level_1);
    row.detail("wrong_level_0", level_0);
    row.seconds = Some(bench.seconds_since(start) / (case.streams * counters[0].launches) as f64);
    row.agree(&*bench.comm);
    Ok(row)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::comm::on_threads;
    use crate::math::simd::Level;
    use crate::selftest::table;
    use crate::testing::{Backend, has_real_gpu};

    #[test]
    fn no_team_meets_another() {
        // Without a GPU, CUDA runs only in teams of one.
        let (cpu, gpu_size) = (Backend::Cpu(Level::best()), if has_real_gpu() { 64 } else { 1 });
        for (backend, ranks, team_size) in [(cpu, 1, 64), (cpu, 3, 64), (Backend::Gpu, 1, gpu_size)]
        {
            let case = ScratchCase { streams: 4, teams: 10, team_size, size: 150, iterations: 300 };
            for row in on_threads(ranks, |comm| {
                scratch_test(&case, &Bench::quick(&backend.open(None), &comm), &|| false).unwrap()
            }) {
                assert_eq!(row.details["entries"], ranks * 35 * 10 * (150 + 155 + 160 + 165));
                assert!(!row.failed(), "{}", table(&[row]));
            }
        }
    }
}
