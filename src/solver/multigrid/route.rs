//! The messages of a gathered level: its halos, and the sites of its blocks on their way to it and back.
//!
//! They go to ranks that need not be neighbours, so on a GPU they pass through host memory. They
//! only copy, which is why a gathered level has the bits of one that is not.

use std::array::from_fn;
use std::ops::Range;

use super::grid::BoxSites;
use super::panel::{ENTRY_BYTES, Panel};
use super::sharing::Sharing;
use crate::comm::{Incoming, Outgoing};
use crate::lattice::{Parity, coordinates};
use crate::runtime::Result;

/// Above the tags of halos between neighbours. Messages with one tag keep their order.
const TAG: u16 = 8;

/// Sites of a panel that go to another rank, or come from it.
struct Message {
    rank: usize,
    sites: Vec<usize>,
}

/// One rank's part in filling a panel on every rank from the sites of another panel.
#[derive(Default)]
pub struct Route {
    sent: Vec<Message>,
    received: Vec<Message>,
}

impl Route {
    /// From the `faces` that each rank has packed to the same places in the halos that read them.
    pub fn of_halo(sharing: &Sharing, rank: usize, faces: &[Range<usize>; 8]) -> Self {
        let mut route = Self::default();
        for (hop, face) in faces.iter().enumerate().filter(|(_, face)| !face.is_empty()) {
            let message = |rank| Message { rank, sites: face.clone().collect() };
            let asks = |&other: &usize| sharing.neighbour(other, hop) == rank;
            route.sent.extend((0..sharing.rank_count()).filter(asks).map(message));
            route.received.push(message(sharing.neighbour(rank, hop)));
        }
        route
    }

    /// Sets all of `to`. Collective.
    pub fn carry(&self, from: &Panel, to: &mut Panel) -> Result<()> {
        let site_bytes = 2 * ENTRY_BYTES * from.columns * from.rows;
        let bytes_of = |site: usize| site * site_bytes..(site + 1) * site_bytes;
        let mut packed = Vec::new();
        if !self.sent.is_empty() {
            let source = from.buffer.host()?;
            for message in &self.sent {
                let sites = message.sites.iter().map(|&site| &source[bytes_of(site)]);
                packed.push(sites.collect::<Vec<_>>().concat());
            }
        }
        let room = |message: &Message| vec![0; message.sites.len() * site_bytes];
        let mut arrived: Vec<Vec<u8>> = self.received.iter().map(room).collect();

        let outgoing = self.sent.iter().zip(&packed);
        let outgoing: Vec<_> = outgoing
            .map(|(message, bytes)| Outgoing { to: message.rank, tag: TAG, bytes })
            .collect();
        let incoming = self.received.iter().zip(&mut arrived);
        let mut incoming: Vec<_> = incoming
            .map(|(message, bytes)| Incoming { from: message.rank, tag: TAG, bytes })
            .collect();
        from.holder.comm().exchange(&outgoing, &mut incoming, &mut || ());

        if !self.received.is_empty() {
            let mut target = to.buffer.host_overwrite()?;
            for (message, bytes) in self.received.iter().zip(&arrived) {
                for (&site, bytes) in message.sites.iter().zip(bytes.chunks(site_bytes)) {
                    target[bytes_of(site)].copy_from_slice(bytes);
                }
            }
        }
        Ok(())
    }
}

/// The routes between one parity of a level and the blocks of a gathered level below it.
pub struct Gathering {
    /// The sites of this parity in the blocks that this rank holds.
    pub sites: usize,
    pub to_blocks: Route,
    pub from_blocks: Route,
}

impl Gathering {
    /// `own` are this rank's sites of the level `above`, and `covered` those in its blocks.
    pub fn new(
        [above, below]: [&Sharing; 2],
        [own, covered]: [&BoxSites; 2],
        rank: usize,
        parity: Parity,
    ) -> Self {
        // The global sites that one rank owns, in the blocks that another holds.
        let common = |owner: usize, holder: usize| {
            let owned = above.origin(owner);
            let held: [usize; 4] =
                from_fn(|mu| below.origin(holder)[mu] * (above.size[mu] / below.size[mu]));
            let start: [usize; 4] = from_fn(|mu| owned[mu].max(held[mu]));
            let end = |mu: usize| (owned[mu] + own.local[mu]).min(held[mu] + covered.local[mu]);
            let extents: [usize; 4] = from_fn(|mu| end(mu).saturating_sub(start[mu]));
            let point = move |n| from_fn(|mu| start[mu] + coordinates(n, extents)[mu]);
            (0..extents.iter().product()).map(point)
        };
        let message = |other: usize, sites: &BoxSites, [owner, holder]: [usize; 2]| {
            let sites: Vec<_> =
                common(owner, holder).filter_map(|x| sites.number_on(parity, x)).collect();
            (!sites.is_empty()).then_some(Message { rank: other, sites })
        };
        let (mut to_blocks, mut from_blocks) = (Route::default(), Route::default());
        for other in 0..above.rank_count() {
            to_blocks.sent.extend(message(other, own, [rank, other]));
            to_blocks.received.extend(message(other, covered, [other, rank]));
            if below.server(rank, other) == rank {
                from_blocks.sent.extend(message(other, covered, [other, rank]));
            }
            if below.server(other, rank) == other {
                from_blocks.received.extend(message(other, own, [rank, other]));
            }
        }
        Self { sites: covered.of(parity).len(), to_blocks, from_blocks }
    }
}
