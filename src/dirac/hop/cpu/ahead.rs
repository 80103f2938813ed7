//! Asks for the operands of the next group or column while the present one is computed.
//!
//! The processor's own prefetcher loses track of so many short runs. Requests are spread evenly
//! over the eight hops, since a burst of them stalls the arithmetic behind it.

use super::route::Visit;
use super::stencil::{Source, Stencil};
use crate::dirac::hop::Launch;
use crate::dirac::{CLOVER_REALS, SPINOR_REALS};
use crate::math::simd::{Element, Lanes, prefetch_bytes};

/// What a thread has touched within so many bytes of traffic is near enough to need no prefetch.
const NEAR_BYTES: usize = 2 << 20;

/// With more traffic than this on each thread, a result is evicted before it is used, so it
/// bypasses the caches.
const STREAMING_BYTES: usize = 6 << 20;

/// The stored registers of one request: half of a spinor.
const RUN: usize = 12;

pub struct Ahead<'a> {
    stencil: &'a Stencil,
    launch: &'a Launch<'a>,
    visits: &'a [Visit],
    pub prefetches: bool,
    pub streams: bool,
    /// The age from which neighbours are no longer near.
    stale: u8,
    /// A group's bytes of a spinor, of the links and of the clover term.
    bytes: [usize; 3],
    /// The starts of the requests: enough for ten spinors, the links and the clover term.
    runs: [usize; 40],
    count: usize,
}

impl<'a> Ahead<'a> {
    pub fn new(stencil: &'a Stencil, launch: &'a Launch<'a>, visits: &'a [Visit]) -> Self {
        let (precision, links) =
            (launch.options.precision, 8 * launch.options.compression as usize);
        let clover = launch.clover.map_or(0, |_| precision.site_bytes(CLOVER_REALS));
        let bytes = [precision.site_bytes(SPINOR_REALS), links * precision.bytes(), clover]
            .map(|site| site * stencil.lanes);
        let spinors = launch.input.len() + launch.added.len() + launch.out.len();
        let each_visit = spinors * bytes[0] + bytes[1] + bytes[2];
        Self {
            stencil,
            launch,
            visits,
            prefetches: visits.len() * each_visit > NEAR_BYTES,
            streams: visits.len() * each_visit > STREAMING_BYTES,
            stale: (NEAR_BYTES / each_visit + 1).next_power_of_two().ilog2() as u8,
            bytes,
            runs: [0; 40],
            count: 0,
        }
    }

    /// Lists what follows this column of this visit.
    #[inline(always)]
    pub fn plan<V: Lanes, T: Element>(&mut self, position: usize, column: usize) {
        let Self { stencil, launch, visits, bytes: [spinor, links, clover], .. } = *self;
        let (columns, run) = (launch.out.len(), RUN * V::WIDTH * size_of::<T>());
        let later = |steps: usize| &visits[(position + steps).min(visits.len() - 1)];
        let (visit, next) =
            if column + 1 < columns { (later(0), column + 1) } else { (later(1), 0) };
        let (group, mut count) = (visit.group as usize, 0);
        let mut request = |start: usize, runs: usize| {
            for i in 0..runs {
                self.runs[count] = start + i * run;
                count += 1;
            }
        };
        let sources = &stencil.groups[group].sources;
        for d in 0..8 {
            if visit.ages[d] >= self.stale
                && let Source::Group(from) | Source::Permuted(from, _) = sources[d]
            {
                request(launch.input[next] + from as usize * spinor, 2);
            }
        }
        if let Some(field) = launch.added.get(next) {
            request(field + group * spinor, 2);
        }
        if !self.streams {
            request(launch.out[next] + group * spinor, 2);
        }
        // The columns take turns at what they share.
        let (group, field) = (later(1).group as usize, launch.clover.map_or(0, |(field, _)| field));
        for (field, bytes, turn) in
            [(launch.links, links, column), (field, clover, columns - 1 - column)]
        {
            let mut offset = turn * run;
            while offset < bytes {
                request(field + group * bytes + offset, 1);
                offset += columns * run;
            }
        }
        self.count = count;
        prefetch_bytes(&raw const stencil.groups[later(4).group as usize] as usize, 128);
    }

    /// Makes one eighth of the listed requests.
    #[inline(always)]
    pub fn fetch<V: Lanes, T: Element>(&self, eighth: usize) {
        for &start in &self.runs[self.count * eighth / 8..self.count * (eighth + 1) / 8] {
            prefetch_bytes(start, RUN * V::WIDTH * size_of::<T>());
        }
    }
}
