//! When a job must stop: on SIGTERM or SIGUSR1, or before `run.wall_time` is over.
//!
//! Long work calls [`Stop::poll`] between its steps and passes the error on. Only the task in
//! hand is dropped; the checkpoint is the chain's concern.

use std::sync::atomic::Ordering;
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGTERM, SIGUSR1};

use crate::comm::Comm;
use crate::error::{JobError, Result, SIGNAL};

/// The share of the wall time that is left for the launcher and for steps that were not yet seen.
const MARGIN: f64 = 0.02;
const LONGEST_MARGIN: Duration = Duration::from_secs(60);

/// From now on, the signals only ask the job to stop.
pub fn catch_signals() {
    for signal in [SIGTERM, SIGUSR1] {
        signal_hook::flag::register_usize(signal, SIGNAL.clone(), signal as usize)
            .expect("these signals can be caught");
    }
}

/// The request to stop. All ranks see it in the same call.
pub struct Stop {
    comm: Comm,
    start: Instant,
    clock: Mutex<Clock>,
}

/// One rank's view of the wall time.
#[derive(Default)]
struct Clock {
    limit: Option<Duration>,
    /// Since the start, at the last poll.
    now: Option<Duration>,
    /// The longest time between two polls.
    step: Duration,
    /// What remains to be done after a stop.
    reserve: Duration,
    /// The part of that which is for a checkpoint.
    checkpoint: Duration,
    /// Whether the job has done anything that the next need not repeat.
    progressed: bool,
    /// Whether it may pass the limit until it has.
    insists: bool,
    out_of_time: bool,
}

impl Stop {
    /// `limit` counts from `start`.
    pub fn new(start: Instant, limit: Option<Duration>, comm: &Comm) -> Self {
        Self { comm: comm.clone(), start, clock: Mutex::new(Clock { limit, ..Clock::default() }) }
    }

    /// Fails if the job must stop now. Collective, at the cost of one small reduction; it does not
    /// wait for the device. Call it after each iteration or step, and at least every few seconds.
    pub fn poll(&self) -> Result<()> {
        self.poll_before(Duration::ZERO)
    }

    /// As [`Stop::poll`], ahead of work that is worth nothing unless it gets the time `work`.
    pub fn poll_before(&self, work: Duration) -> Result<()> {
        let mut clock = self.clock();
        let late = clock.is_late(self.start.elapsed(), work);
        let mut reasons = [SIGNAL.load(Ordering::Relaxed) as i64, late.into()];
        self.comm.max(&mut reasons);
        let reason = match reasons {
            [0, 0] => return Ok(()),
            [0, _] => {
                clock.out_of_time = true;
                "run.wall_time is nearly over"
            }
            [signal, _] if signal == i64::from(SIGTERM) => "SIGTERM was received",
            [signal, _] if signal == i64::from(SIGUSR1) => "SIGUSR1 was received",
            _ => "the job was interrupted",
        };
        Err(JobError::Stopped(format!("{reason}; the same command continues")))
    }

    /// Whether this rank has cause to stop, so that the next poll will fail. Not collective.
    pub fn is_due(&self) -> bool {
        SIGNAL.load(Ordering::Relaxed) != 0
            || self.clock().is_late(self.start.elapsed(), Duration::ZERO)
    }

    /// Leaves this much more of the wall time for what follows a stop.
    pub fn reserve(&self, time: Duration) {
        self.clock().reserve += time;
    }

    /// Leaves room for a checkpoint that takes this long, unless there is room for a longer one.
    pub fn reserve_for_checkpoint(&self, time: Duration) {
        let mut clock = self.clock();
        let more = time.saturating_sub(clock.checkpoint);
        clock.checkpoint += more;
        clock.reserve += more;
    }

    /// Notes work that the next job need not repeat.
    pub fn note_progress(&self) {
        self.clock().progressed = true;
    }

    /// Lets the job pass its wall time until it has made progress.
    pub fn insist(&self) {
        self.clock().insists = true;
    }

    /// Whether the wall time ran out before any progress, as it would in each further job.
    pub fn is_stuck(&self) -> bool {
        let clock = self.clock();
        (clock.out_of_time || clock.insists) && !clock.progressed
    }

    fn clock(&self) -> MutexGuard<'_, Clock> {
        self.clock.lock().expect("a panic has ended the job")
    }
}

impl Clock {
    /// Whether the next step, or else `work`, would leave too little time for a stop.
    fn is_late(&mut self, now: Duration, work: Duration) -> bool {
        self.step = self.step.max(now - self.now.replace(now).unwrap_or(now));
        let Some(limit) = self.limit else { return false };
        let margin = limit.mul_f64(MARGIN).min(LONGEST_MARGIN);
        let end = now + work.max(self.step.mul_f64(1.5)) + self.reserve + margin;
        end >= limit && (self.progressed || !self.insists)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded(200))]

        #[test]
        fn a_job_of_even_steps_ends_in_time_and_not_much_sooner(
            step in 1..300u64, reserve in 0..300u64, limit in 1000..100_000u64,
        ) {
            let [step, reserve, limit] = [step, reserve, limit].map(Duration::from_secs);
            let mut clock = Clock { limit: Some(limit), reserve, ..Clock::default() };
            let mut polls = (0..).map(|count| step * count);
            let end = polls.find(|&now| clock.is_late(now, Duration::ZERO)).unwrap() + reserve;
            prop_assert!(end < limit && end + 2 * step + LONGEST_MARGIN > limit);
        }
    }
}
