//! Picks the fastest of several kernels that compute the same bits, and remembers it on disk.

use std::hash::Hash;

use super::{Gpu, Identity};
use crate::runtime::driver::Handle;
use crate::runtime::{Result, Stream};

/// The launches that are timed together, and how often; the fastest batch counts.
const LAUNCHES: usize = 4;
const BATCHES: usize = 3;

/// The kernels to choose among.
pub struct Candidates<'a> {
    /// The source of each, with a label for the log.
    pub sources: Vec<(String, String)>,
    /// What else than the sources and the card the timings depend on.
    pub circumstances: String,
    /// Queues the candidate of this number. Doing so again must change nothing.
    pub launch: &'a dyn Fn(usize, Handle) -> Result<()>,
}

impl Gpu {
    /// As [`Gpu::kernel`], for the fastest of the candidates; returns its number too.
    pub fn tuned<'a>(
        &self,
        stream: &Stream,
        name: &str,
        variant: &impl Hash,
        candidates: impl FnOnce() -> Candidates<'a>,
    ) -> Result<(usize, Handle)> {
        self.once(Identity::of(name, variant), || {
            let candidates = candidates();
            let mut best = 0;
            if candidates.sources.len() > 1 {
                let key = format!("{}{:?}", candidates.circumstances, candidates.sources);
                let measure =
                    &mut || self.fastest(stream, name, &candidates).map(|best| vec![best as u8]);
                best = self.launcher.remember(&key, measure)?[0].into();
            }
            Ok((best, self.compile(name, &candidates.sources[best].1)?))
        })
    }

    fn fastest(&self, stream: &Stream, name: &str, candidates: &Candidates) -> Result<usize> {
        let sources = &candidates.sources;
        let compile = |part: std::ops::Range<usize>| {
            sources[part].iter().map(|(_, source)| self.compile(name, source)).collect::<Vec<_>>()
        };
        let kernels = stream.device().workers().split(sources.len(), 1, &compile);
        let mut best = (f64::INFINITY, 0);
        for (number, kernel) in kernels.into_iter().flatten().enumerate() {
            let (kernel, mut seconds) = (kernel?, f64::INFINITY);
            (candidates.launch)(number, kernel)?;
            for _ in 0..BATCHES {
                let batch = || (0..LAUNCHES).try_for_each(|_| (candidates.launch)(number, kernel));
                seconds = seconds.min(stream.time(batch)? / LAUNCHES as f64);
            }
            tracing::debug!("tuning {name}: {:.1} µs with {}", 1e6 * seconds, sources[number].0);
            best = if seconds < best.0 { (seconds, number) } else { best };
        }
        Ok(best.1)
    }
}
