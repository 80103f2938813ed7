//! Which rank writes which bytes of a file, and when.
//!
//! An NFS client sends whole pages to its server, so two nodes that write into one page overwrite
//! each other's bytes. A file is therefore cut into aligned *pieces*, header and trailer included,
//! and each has one writer. A rank writes consecutive pieces, one in each *round*.

use std::ops::Range;

/// The largest page of any Linux system.
const LEAST_BYTES: u64 = 64 << 10;
/// A multiple of NFS's largest request, and of the usual stripes of Lustre.
const MOST_BYTES: u64 = 4 << 20;

#[derive(Clone, Copy, Debug)]
pub struct Pieces {
    pub length: u64,
    ranks: usize,
    /// The bytes of each piece but the last: a power of two.
    pub size: u64,
}

impl Pieces {
    /// Of a file of `length` bytes. A small file has about 16, so that the buffers stay small
    /// beside the links.
    pub fn new(length: u64, ranks: usize) -> Self {
        let size = (length / 16).clamp(LEAST_BYTES, MOST_BYTES).next_power_of_two();
        Self { length, ranks, size }
    }

    pub fn count(&self) -> usize {
        self.length.div_ceil(self.size) as usize
    }

    /// A piece's place in the file.
    pub fn bytes(&self, piece: usize) -> Range<u64> {
        let start = piece as u64 * self.size;
        start..self.length.min(start + self.size)
    }

    /// The pieces that hold any of these bytes.
    pub fn covering(&self, bytes: Range<u64>) -> Range<usize> {
        (bytes.start / self.size) as usize..bytes.end.div_ceil(self.size) as usize
    }

    pub fn writer(&self, piece: usize) -> usize {
        piece * self.ranks / self.count()
    }

    /// The pieces that a rank writes, which may be none.
    pub fn written_by(&self, rank: usize) -> Range<usize> {
        let first = |rank: usize| (rank * self.count()).div_ceil(self.ranks);
        first(rank)..first(rank + 1)
    }

    pub fn rounds(&self) -> usize {
        self.count().div_ceil(self.ranks)
    }

    /// The round in which a piece is gathered and written.
    ///
    /// Writers start at scattered points of their ranges. In step they would all want the same part
    /// of different time slices, and the few ranks that hold it would have to serve them all.
    pub fn round(&self, piece: usize) -> usize {
        let writer = self.writer(piece);
        // The fractional parts of the multiples of the golden ratio are spread evenly.
        let fraction = (writer as u32).wrapping_mul(0x9e37_79b9) as usize;
        let start = (fraction * self.rounds()) >> 32;
        (piece - self.written_by(writer).start + start) % self.rounds()
    }
}

/// The part of `bytes`, which stand at `offset` in a file, that lies in `range` of that file.
pub fn overlap<'a>(bytes: &'a [u8], offset: u64, range: &Range<u64>) -> &'a [u8] {
    let index = |position: u64| position.saturating_sub(offset).min(bytes.len() as u64) as usize;
    &bytes[index(range.start)..index(range.end)]
}
