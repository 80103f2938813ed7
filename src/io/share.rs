//! The bytes of a file that hold the links of a box of sites. Nothing here is collective.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use rayon::prelude::*;

use super::arrangement::wrapped;
use super::checksum::Words;
use super::fingerprint::{self, Partial};
use super::payload::Payload;
use super::window::{CHUNK_ITEMS, Window};
use crate::gauge::NewLinks;
use crate::math::simd::{Level, Simd, Vectorised};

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
        buffer.resize(CHUNK_ITEMS.min(self.window.items() - chunk * CHUNK_ITEMS) * item_bytes, 0);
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
        // A cache line of a field holds the same site of each half of the box, along three axes.
        // Taking quarters side by side fills a line at once, where the file's order would fetch it
        // four times.
        let windows = self.window.halves(1).into_iter().flat_map(|half| half.halves(2));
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

/// The links that go through each step together: at least an item of each share.
const BATCH: usize = 32;

impl Vectorised for Chunk<'_> {
    type Output = Partial;

    #[inline(always)]
    fn run<S: Simd>(self) -> Partial {
        let Self { shares, buffers, number, links } = self;
        let payload = shares[0].payload;
        let (&Payload { size, encoding, .. }, arrangement) = (payload, payload.arrangement());
        let (slots, link_bytes) = (arrangement.slots(), encoding.link_bytes());
        let (items, step) = (buffers[0].len() / payload.item_bytes(), BATCH / 4 / slots);
        let (mut decoded, mut numbers, mut places) = ([[0.0; 18]; BATCH], [0; BATCH], [0; BATCH]);
        let mut sum = Partial::default();
        for first in (0..items).step_by(step) {
            let mut count = 0;
            for i in first..items.min(first + step) {
                for (quarter, (share, buffer)) in shares.iter().zip(buffers).enumerate() {
                    let item = share.window.item(number * CHUNK_ITEMS + i);
                    let own = links.place(wrapped(arrangement.link(item, 0).0, size));
                    // The quarters fill the same lines, so each asks for those of one direction.
                    if let Some(own) = own {
                        links.prefetch_after(own, quarter);
                    }
                    for slot in 0..slots {
                        let (x, mu) = arrangement.link(item, slot);
                        let x = wrapped(x, size);
                        let place = if arrangement.is_shifted(slot) { links.place(x) } else { own };
                        let Some(place) = place else { continue };
                        (places[count], numbers[count]) = (place, fingerprint::number(size, x, mu));
                        let bytes = &buffer[(i * slots + slot) * link_bytes..];
                        encoding.decode(bytes, &mut decoded[count]);
                        count += 1;
                    }
                }
            }
            for n in 0..count {
                links.set(places[n], numbers[n] as usize % 4, &decoded[n]);
            }
            sum = sum + Partial::of_links(size, count, &numbers, &mut decoded);
        }
        sum
    }
}
