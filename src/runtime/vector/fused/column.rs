//! What fields and vectors have in common, as the operands of a pass.

use crate::comm::Communicator;
use crate::runtime::{Buffer, Precision, Stream};

/// What a pass needs to know of the numbers that it works on.
pub trait Column {
    /// How the numbers lie in the buffer.
    fn format(&self) -> ColumnFormat;

    /// Whether the two have the same sites, on the same device and ranks.
    fn has_sites_of(&self, other: &Self) -> bool;

    /// Where the work is queued.
    fn stream(&self) -> &Stream;

    /// The ranks over which sums run, unless they are this rank's alone.
    fn comm(&self) -> Option<&dyn Communicator>;

    fn buffer(&self) -> &Buffer;

    fn buffer_mut(&mut self) -> &mut Buffer;
}

/// A column's buffer, in the layout of `Layout::blocked`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ColumnFormat {
    pub precision: Precision,
    /// On each site.
    pub reals: usize,
    /// The sites lie in runs, as those of the two parities or of several layers do.
    pub runs: usize,
    /// In each run.
    pub sites: usize,
    /// The sites from the start of one run to the next: a whole number of blocks.
    pub run_stride: usize,
}

impl ColumnFormat {
    /// Where a run starts in the buffer.
    pub(super) fn offset(self, run: usize) -> usize {
        run * self.run_stride * self.precision.site_bytes(self.reals)
    }
}
