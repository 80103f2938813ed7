//! The bytes of a file that hold the links of a box of sites. Nothing here is collective.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use rayon::prelude::*;

use super::arrangement::wrapped;
use super::checksum::Words;
use super::fingerprint::{self, Hasher, Partial};
use super::payload::Payload;
use super::window::Window;
use crate::gauge::NewLinks;
use crate::math::simd::{Lanes, Level, Simd, Vectorised, store_fence};

pub struct Share<'a> {
    file: &'a File,
    payload: &'a Payload,
    pub window: Window,
}

impl<'a> Share<'a> {
    /// Of the box with this corner and these extents, which may wrap around the lattice.
    pub fn new(
        file: &'a File,
        payload: &'a Payload,
        corner: [usize; 4],
        extents: [usize; 4],
    ) -> Self {
        Self {
            file,
            payload,
            window: payload.arrangement().covering(payload.size, corner, extents),
        }
    }

    /// Reads a chunk into `buffer`, and returns its part of the file's checksum.
    pub fn read(&self, chunk: usize, buffer: &mut Vec<u8>) -> io::Result<Words> {
        let (payload, item_bytes) = (self.payload, self.payload.item_bytes());
        buffer.resize(self.window.chunk(chunk).len() * item_bytes, 0);
        self.window.runs(chunk).try_fold([0; 2], |words, run| {
            let bytes = &mut buffer[run.items.start * item_bytes..run.items.end * item_bytes];
            self.file.read_exact_at(bytes, payload.offset + run.first * item_bytes as u64)?;
            let part =
                payload.checksum.map(|sum| sum.kind.of_run(run.first, bytes, payload.encoding));
            Ok(self.combine(words, part.unwrap_or_default()))
        })
    }

    /// Sets the links of the box, and returns its parts of the checksum and of the fingerprint. A
    /// chunk goes all the way while it is in the processor's cache.
    pub fn load(&self, links: &NewLinks, level: Level) -> io::Result<(Words, Partial)> {
        // A block of a field holds the same site of each half of the box, along up to three axes. So
        // quarters are read side by side, and the halves of their rows taken together.
        let windows = self.window.halves(2).into_iter().flat_map(|half| half.halves(1));
        let quarters: Vec<_> = windows.map(|window| Self { window, ..*self }).collect();
        let load = |buffers: &mut [Vec<u8>; 4], chunk| {
            let mut words = [0; 2];
            for (quarter, buffer) in quarters.iter().zip(&mut *buffers) {
                words = self.combine(words, quarter.read(chunk, buffer)?);
            }
            Ok((words, level.run(Chunk { shares: &quarters, buffers, number: chunk, links })))
        };
        let parts =
            (0..quarters[0].window.chunks()).into_par_iter().map_init(Default::default, load);
        parts.try_reduce(Default::default, |a, b| Ok((self.combine(a.0, b.0), a.1 + b.1)))
    }

    fn combine(&self, a: Words, b: Words) -> Words {
        self.payload.checksum.map_or(a, |stated| stated.kind.combine(a, b))
    }
}

/// The same chunk of up to four shares, as it was read.
struct Chunk<'a> {
    shares: &'a [Share<'a>],
    buffers: &'a [Vec<u8>],
    number: usize,
    links: &'a NewLinks<'a>,
}

/// The parts of a box that go side by side: two halves of each share's rows.
const PARTS: usize = 8;

/// The same site of each part, in the order of a block's lanes.
#[derive(Clone, Copy)]
struct Sites {
    /// `None` for a site of another rank, and for a spare lane.
    places: [Option<usize>; PARTS],
    /// The [`fingerprint::number`] of each site's first link.
    numbers: [u64; PARTS],
}

impl Vectorised for Chunk<'_> {
    type Output = Partial;

    #[inline(always)]
    fn run<S: Simd>(self) -> Partial {
        let Self { shares, buffers, number, links } = self;
        let (payload, window, width) = (shares[0].payload, shares[0].window, S::F64::WIDTH);
        let (&Payload { size, encoding, .. }, arrangement) = (payload, payload.arrangement());
        let (item_bytes, link_bytes) = (payload.item_bytes(), encoding.link_bytes());
        let halves = 2 - window.row() % 2;
        let (parts, length) = (halves * shares.len(), window.row() / halves);
        // An item's own sites, and those of a shifted slot.
        let mut sites = [Sites { places: [None; PARTS], numbers: [0; PARTS] }; 2];
        let mut hasher = Hasher::new(size);
        for (row, first) in window.chunk(number).step_by(window.row()).enumerate() {
            let (mut starts, mut rows) = ([[0; 4]; PARTS], [&buffers[0][..]; PARTS]);
            for part in 0..parts {
                let (share, skipped) = (part / halves, part % halves * length);
                let lane = if parts == PARTS { arrangement.lane(part) } else { part };
                starts[lane] = window.along(shares[share].window.item(first), skipped);
                rows[lane] = &buffers[share][(row * window.row() + skipped) * item_bytes..];
            }
            for i in 0..length {
                for slot in 0..arrangement.slots() {
                    let is_shifted = arrangement.is_shifted(slot);
                    let Sites { places, numbers } = &mut sites[usize::from(is_shifted)];
                    for lane in 0..if slot == 0 || is_shifted { parts } else { 0 } {
                        let (x, _) = arrangement.link(window.along(starts[lane], i), slot);
                        let x = wrapped(x, size);
                        places[lane] = links.place(x);
                        numbers[lane] = fingerprint::number(size, x, 0);
                    }
                    let (_, mu) = arrangement.link(starts[0], slot);
                    let offset = i * item_bytes + slot * link_bytes;
                    for lane in (0..parts).step_by(width) {
                        let block = encoding.decode_block::<S::F64>(&rows[lane..], offset);
                        // SAFETY: the shares have each link once, and so have their chunks.
                        unsafe { links.set(&places[lane..], mu, &block) };
                        hasher.add(&places[lane..], &numbers[lane..], mu, &block);
                    }
                }
            }
        }
        store_fence();
        hasher.finish()
    }
}
