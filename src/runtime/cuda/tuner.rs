//! Picks the fastest of several kernels that compute the same bits, and remembers it on disk.

use std::hash::Hash;
use std::time::Instant;

use super::{Gpu, Identity};
use crate::runtime::driver::Handle;
use crate::runtime::{Result, Stream, lock};

/// The launches that are timed together, and how often; the fastest batch counts.
const LAUNCHES: usize = 4;
const BATCHES: usize = 3;

/// The kernels to choose among.
pub struct Candidates<'a> {
    /// The source of each, with a label for the log.
    pub sources: Vec<(String, String)>,
    /// What the timings depend on, beside the sources and the card.
    pub circumstances: String,
    /// Queues the candidate of this number. Doing so again must change nothing.
    pub launch: &'a dyn Fn(usize, Handle) -> Result<()>,
}

impl Gpu {
    /// The number of the fastest candidate for the kernel `name`. `variant` stands for them all.
    pub fn tuned<'a>(
        &self,
        stream: &Stream,
        name: &str,
        variant: &impl Hash,
        candidates: impl FnOnce() -> Candidates<'a>,
    ) -> Result<usize> {
        let identity = Identity::of(name, variant);
        if let Some(&known) = lock(&self.winners).get(&identity) {
            return Ok(known);
        }
        let candidates = candidates();
        let key = format!("{}{:?}", candidates.circumstances, candidates.sources);
        let measure = &mut || self.fastest(stream, name, &candidates).map(|best| vec![best as u8]);
        let best = self.dispatcher.launcher.remember(&key, measure)?[0].into();
        lock(&self.winners).insert(identity, best);
        Ok(best)
    }

    fn fastest(&self, stream: &Stream, name: &str, candidates: &Candidates) -> Result<usize> {
        let sources = &candidates.sources;
        let kernels: Vec<_> =
            sources.iter().map(|(_, source)| self.compile(name, source)).collect();
        kernels.iter().try_for_each(|&kernel| self.load(kernel))?;
        stream.synchronize()?;
        let start = Instant::now();
        let mut best = (f64::INFINITY, 0);
        for (number, kernel) in kernels.into_iter().enumerate() {
            let mut seconds = f64::INFINITY;
            (candidates.launch)(number, kernel)?;
            for _ in 0..BATCHES {
                let batch = || (0..LAUNCHES).try_for_each(|_| (candidates.launch)(number, kernel));
                seconds = seconds.min(stream.time(batch)? / LAUNCHES as f64);
            }
            tracing::debug!("tuning {name}: {:.1} µs with {}", 1e6 * seconds, sources[number].0);
            if seconds < best.0 {
                best = (seconds, number);
            }
        }
        *lock(&self.tuning) += start.elapsed();
        Ok(best.1)
    }
}
