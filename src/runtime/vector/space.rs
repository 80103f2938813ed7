//! What vectors of one kind share: their length, ranks, stream and options.

use std::ops::Range;
use std::sync::Arc;

use super::{Vector, require};
use crate::comm::Ranks;
use crate::runtime::trace::LaunchShape;
use crate::runtime::{Device, Memory, Result, Stream, Totals};

/// The most elements on one rank: a kernel's indices have 32 bits.
const MAX_LOCAL: usize = 1 << 31;

/// The threads that a reduction puts on each multiprocessor. That many are resident together at up
/// to 64 registers each, so that no block waits for another to end.
const REDUCING_THREADS: usize = 1024;

/// How a GPU runs a vector's kernels. No policy changes a result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Policy {
    /// A thread for each pair of elements. Reductions stride with a fixed grid, whose blocks spread
    /// their atomics over a few accumulators.
    #[default]
    Default,
    /// As the default, on a stream of the space's own and with one accumulator.
    OwnStream,
    /// One block strides over all elements.
    GridStride,
    /// As the default, with an accumulator for each block.
    BlockPartials,
}

/// How to make a [`VectorSpace`].
#[derive(Clone)]
#[non_exhaustive]
pub struct VectorOptions {
    /// How a GPU runs the kernels.
    pub policy: Policy,
    /// A multiple of 32 up to 1024; by default 512, and 256 for reductions.
    pub threads_per_block: Option<usize>,
    /// Where the elements live.
    pub memory: Memory,
    /// Whether one kernel takes several vectors of a list, as by default.
    pub fused: bool,
}

impl Default for VectorOptions {
    fn default() -> Self {
        Self {
            policy: Policy::Default,
            threads_per_block: None,
            memory: Memory::Separate,
            fused: true,
        }
    }
}

/// A vector without its elements. Clones share their stream.
#[derive(Clone)]
pub struct VectorSpace(Arc<Shared>);

struct Shared {
    stream: Stream,
    ranks: Option<Ranks>,
    length: usize,
    local: Range<usize>,
    options: VectorOptions,
}

impl VectorSpace {
    /// Vectors of `length` elements, all on this rank.
    pub fn new(device: &Device, length: usize, options: VectorOptions) -> Result<Self> {
        Self::assemble(device, None, length, options)
    }

    /// Vectors of `length` elements in all. The ranks take consecutive parts, which differ by at
    /// most one element and may be empty.
    pub fn distributed(
        device: &Device,
        ranks: &Ranks,
        length: usize,
        options: VectorOptions,
    ) -> Result<Self> {
        Self::assemble(device, Some(ranks.clone()), length, options)
    }

    fn assemble(
        device: &Device,
        among: Option<Ranks>,
        length: usize,
        options: VectorOptions,
    ) -> Result<Self> {
        let (rank, ranks) = among.as_ref().map_or((0, 1), |all| (all.rank(), all.size()));
        require(length.div_ceil(ranks) <= MAX_LOCAL, || {
            let enough = length.div_ceil(MAX_LOCAL);
            format!(
                "a vector holds at most {MAX_LOCAL} elements on each rank, so {length} elements \
                 need {enough} ranks, not {ranks}"
            )
        })?;
        if let Some(block) = options.threads_per_block {
            require(block.is_multiple_of(32) && (32..=1024).contains(&block), || {
                format!("a block has a multiple of 32 threads up to 1024, not {block}")
            })?;
        }
        let start = |rank: usize| length / ranks * rank + rank.min(length % ranks);
        let local = start(rank)..start(rank + 1);
        let is_own = options.policy == Policy::OwnStream;
        let stream = if is_own { Stream::new(device)? } else { device.stream() };
        Ok(Self(Arc::new(Shared { stream, ranks: among, length, local, options })))
    }

    /// `count` vectors of zeros.
    pub fn vectors(&self, count: usize) -> Vec<Vector> {
        (0..count).map(|_| Vector::new(self)).collect()
    }

    /// The elements of all ranks together.
    pub fn length(&self) -> usize {
        self.0.length
    }

    /// The global indices of this rank's elements.
    pub fn local(&self) -> Range<usize> {
        self.0.local.clone()
    }

    /// The ranks that share the elements, unless they are all on this one by design.
    pub fn ranks(&self) -> Option<&Ranks> {
        self.0.ranks.as_ref()
    }

    /// The device that holds the elements.
    pub fn device(&self) -> &Device {
        self.0.stream.device()
    }

    /// The stream on which operations are queued.
    pub fn stream(&self) -> &Stream {
        &self.0.stream
    }

    /// The options that the space was made with.
    pub fn options(&self) -> &VectorOptions {
        &self.0.options
    }

    /// Refuses vectors that cannot meet this space's in one kernel.
    pub(super) fn check<'a>(&self, vectors: impl IntoIterator<Item = &'a Vector>) -> Result<()> {
        let ranks = |space: &Self| space.ranks().map_or(1, Ranks::size);
        vectors.into_iter().map(Vector::space).try_for_each(|other| {
            require(self.length() == other.length(), || {
                let (ours, theirs) = (self.length(), other.length());
                format!("one operation cannot take vectors of {ours} and of {theirs} elements")
            })?;
            require(ranks(self) == ranks(other) && self.local() == other.local(), || {
                "one operation cannot take vectors that are shared among different ranks".into()
            })?;
            require(Arc::ptr_eq(self.device().manager(), other.device().manager()), || {
                "one operation cannot take vectors of different devices".into()
            })
        })
    }

    /// Collective.
    pub(super) fn over_ranks(&self, totals: Totals) -> Totals {
        match self.ranks() {
            Some(ranks) => totals.over_ranks(&*ranks.0),
            None => totals,
        }
    }

    pub(super) fn shape(&self, reduces: bool) -> LaunchShape {
        let VectorOptions { policy, threads_per_block, .. } = *self.options();
        let block = threads_per_block.unwrap_or(if reduces { 256 } else { 512 });
        let multiprocessors = self.device().cuda().map_or(1, |gpu| gpu.multiprocessors());
        let grid = multiprocessors * (REDUCING_THREADS / block).min(8);
        let (blocks, copies) = match policy {
            Policy::GridStride => (Some(1), Some(1)),
            _ if !reduces => (None, None),
            Policy::Default => (Some(grid), None),
            Policy::OwnStream => (Some(grid), Some(1)),
            Policy::BlockPartials => (Some(grid), Some(grid)),
        };
        LaunchShape { block, blocks, copies, resident: None }
    }
}
