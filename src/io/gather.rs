//! Bringing the links of each piece of a file to the rank that writes it.
//!
//! Every rank works out by itself what it sends and receives, so the messages hold only links. A
//! rank meets only those that share its pieces, and holds only one round's bytes at a time.

use std::collections::BTreeMap;
use std::ops::Range;

use super::arrangement::Arrangement;
use super::pieces::Pieces;
use super::window::Window;
use crate::comm::{Communicator, Incoming, Outgoing};
use crate::lattice::{Geometry, coordinates, natural};

const TAG: u16 = 0;

/// How a file's items lie in its pieces and on the ranks.
pub struct Plan<'a> {
    pub geometry: &'a Geometry,
    pub arrangement: Arrangement,
    pub pieces: Pieces,
    /// The place of all links in the file.
    pub links: Range<u64>,
    pub item_bytes: usize,
}

/// What a rank does in one round.
#[derive(Clone, Default)]
pub struct Round {
    /// The piece that it writes.
    pub piece: Option<usize>,
    /// The writers that need some of its items, and the numbers of those in its window.
    pub parts: Vec<(usize, Range<usize>)>,
}

impl Plan<'_> {
    /// This rank's items.
    pub fn window(&self) -> Window {
        let geometry = self.geometry;
        self.arrangement.items_of(geometry.size(), geometry.origin(), geometry.local())
    }

    /// The position of an item in the file.
    pub fn offset(&self, item: usize) -> u64 {
        self.links.start + (item * self.item_bytes) as u64
    }

    /// The bytes of a piece that hold links.
    pub fn link_bytes(&self, piece: usize) -> Range<u64> {
        let Range { start, end } = self.pieces.bytes(piece);
        let within = |offset: u64| offset.clamp(self.links.start, self.links.end);
        within(start)..within(end)
    }

    /// The items with any byte in a piece. One that the piece's edge cuts belongs to two pieces.
    pub fn items(&self, piece: usize) -> Range<usize> {
        let Range { start, end } = self.link_bytes(piece);
        let [start, end] = [start, end].map(|offset| (offset - self.links.start) as usize);
        start / self.item_bytes..end.div_ceil(self.item_bytes)
    }

    /// The work of this rank, whose number is `rank`.
    pub fn rounds(&self, rank: usize) -> Vec<Round> {
        let pieces = self.pieces;
        let window = self.window();
        let mut rounds = vec![Round::default(); pieces.rounds()];
        for piece in pieces.written_by(rank) {
            rounds[pieces.round(piece)].piece = Some(piece);
        }
        let span = window.span();
        for piece in pieces.covering(self.offset(span.start)..self.offset(span.end)) {
            let items = self.items(piece);
            let own = window.count_before(items.start)..window.count_before(items.end);
            if !own.is_empty() {
                rounds[pieces.round(piece)].parts.push((pieces.writer(piece), own));
            }
        }
        rounds
    }

    /// Sends this rank's parts, whose bytes come from `encode`, and returns the [`items`] of its
    /// piece. Collective.
    ///
    /// [`items`]: Self::items
    pub fn gather(
        &self,
        round: &Round,
        comm: &dyn Communicator,
        mut encode: impl FnMut(Range<usize>) -> Vec<u8>,
    ) -> Vec<u8> {
        let encoded = |(writer, items): &(usize, Range<usize>)| (*writer, encode(items.clone()));
        let mut sent: BTreeMap<usize, Vec<u8>> = round.parts.iter().map(encoded).collect();
        let own = sent.remove(&comm.rank());

        let runs = round.piece.map(|piece| self.runs(self.items(piece))).unwrap_or_default();
        let mut lengths: BTreeMap<usize, usize> = BTreeMap::new();
        for &(holder, bytes) in runs.iter().filter(|(holder, _)| *holder != comm.rank()) {
            *lengths.entry(holder).or_default() += bytes;
        }
        let mut received: BTreeMap<usize, Vec<u8>> =
            lengths.into_iter().map(|(holder, bytes)| (holder, vec![0; bytes])).collect();

        let outgoing: Vec<_> =
            sent.iter().map(|(&to, bytes)| Outgoing { to, tag: TAG, bytes }).collect();
        let mut incoming: Vec<_> =
            received.iter_mut().map(|(&from, bytes)| Incoming { from, tag: TAG, bytes }).collect();
        comm.exchange(&outgoing, &mut incoming, &mut || {});
        drop(sent);

        received.extend(own.map(|bytes| (comm.rank(), bytes)));
        interleave(received, &runs)
    }

    /// Cuts these items where a row of a rank's box ends, and gives each run's rank and bytes.
    fn runs(&self, items: Range<usize>) -> Vec<(usize, usize)> {
        let array = self.arrangement.item(self.geometry.size());
        let local = self.arrangement.item(self.geometry.local());
        let mut runs = Vec::new();
        let mut next = items.start;
        while next < items.end {
            let item = coordinates(next, array);
            let mut position = [0; 4];
            for (i, mu) in self.arrangement.axes().into_iter().enumerate() {
                position[mu] = item[i] / local[i];
            }
            let count = (local[0] - item[0] % local[0]).min(items.end - next);
            runs.push((natural(position, self.geometry.grid()), count * self.item_bytes));
            next += count;
        }
        runs
    }
}

/// Joins the ranks' parts, taking for each run the next bytes of its rank.
fn interleave(parts: BTreeMap<usize, Vec<u8>>, runs: &[(usize, usize)]) -> Vec<u8> {
    if parts.len() <= 1 {
        return parts.into_values().next().unwrap_or_default();
    }
    let mut joined = Vec::with_capacity(parts.values().map(Vec::len).sum());
    let mut rests: BTreeMap<usize, &[u8]> =
        parts.iter().map(|(&rank, bytes)| (rank, &bytes[..])).collect();
    for &(rank, bytes) in runs {
        let rest = rests.get_mut(&rank).expect("every holder has sent its part");
        joined.extend_from_slice(&rest[..bytes]);
        *rest = &rest[bytes..];
    }
    joined
}
