//! Repeating an iteration's graph without running its code on the host.

use std::sync::Arc;

use super::Gpu;
use crate::runtime::driver::Graph;
use crate::runtime::{Result, Stream};

/// Remembers the last of a row of iterations, if it went to the GPU as one graph.
#[derive(Default)]
pub struct Replay {
    /// With the count of the coherency manager's calls at its end.
    last: Option<(Arc<dyn Graph>, u64)>,
}

impl Gpu {
    /// Does what `work` queues on `stream`, which never waits for another rank. Once it has queued
    /// the same launches twice, they are a graph. While no buffer of the device is touched between
    /// two calls, the graph is launched without `work`, so that must depend on the buffers alone.
    pub fn iteration(
        &self,
        stream: &Stream,
        replay: &mut Replay,
        work: &mut dyn FnMut() -> Result<()>,
    ) -> Result<()> {
        let manager = stream.device().manager();
        let queue = stream.queue().handle;
        if let Some((graph, calls)) = &replay.last {
            // SAFETY: every buffer is where and as the graph's last launch left it, and stays so.
            let launch = || unsafe { graph.launch(queue) };
            if let Some(launched) =
                manager.if_untouched(*calls, || self.dispatcher.flushed().and_then(|_| launch()))
            {
                return launched;
            }
        }
        let evictions = manager.traffic().evictions;
        let graph = self.dispatcher.iteration(queue, work)?;
        let calls = manager.calls();
        replay.last =
            graph.filter(|_| manager.traffic().evictions == evictions).map(|graph| (graph, calls));
        Ok(())
    }

    /// Drops the graphs that have not been used since the last call. A graph holds the addresses of
    /// its buffers, which later configurations may not get again, and about 64 kB of the host's memory.
    pub fn forget_idle_graphs(&self) {
        self.dispatcher.forget_idle_graphs();
    }
}
