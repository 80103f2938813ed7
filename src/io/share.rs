//! The bytes of a file that hold the links of a box of sites. Nothing here is collective.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Mutex;

use rayon::prelude::*;

use super::arrangement::wrapped;
use super::checksum::Words;
use super::fingerprint::{self, Hasher, Partial};
use super::payload::Payload;
use super::window::Window;
use crate::gauge::{Destination, NewLinks};
use crate::math::simd::{Lanes, Level, Simd, Vectorised, Words as _, store_fence};
use crate::runtime::lock;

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
        let payload = self.payload;
        let item_bytes = self.payload.item_bytes();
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
        // quarters are read side by side, and the halves of their rows taken together. The halves in
        // time share pages, which the system zeroes twice if two threads are the first to touch them at
        // once. So their chunks alternate.
        let quarters = |half: Window| -> Vec<_> {
            let windows = half.halves(2).into_iter().flat_map(|half| half.halves(1));
            windows.map(|window| Self { window, ..*self }).collect()
        };
        let halves: Vec<_> = self.window.halves(3).into_iter().map(quarters).collect();
        // `map_init` would make them anew for each piece of work, and the system would zero them each time.
        let mut of_threads = Vec::<Mutex<[Vec<u8>; 4]>>::new();
        of_threads.resize_with(rayon::current_num_threads(), Default::default);
        let load = |turn: usize| {
            let buffers = &mut *lock(&of_threads[rayon::current_thread_index().unwrap_or(0)]);
            let shares = &halves[turn % halves.len()];
            let number = turn / halves.len();
            let mut words = [0; 2];
            for (share, buffer) in shares.iter().zip(&mut *buffers) {
                words = self.combine(words, share.read(number, buffer)?);
            }
            Ok((words, level.run(Chunk { shares, buffers, number, links })))
        };
        let turns = halves.len() * halves[0][0].window.chunks();
        let parts = (0..turns).into_par_iter().map(load);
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

impl Vectorised for Chunk<'_> {
    type Output = Partial;

    #[inline(always)]
    fn run<S: Simd>(self) -> Partial {
        let payload = self.shares[0].payload;
        let window = self.shares[0].window;
        let halves = 2 - window.row() % 2;
        let parts = halves * self.shares.len();
        let length = window.row() / halves;
        let mut hasher = Hasher::new(payload.size);
        for (row, first) in window.chunk(self.number).step_by(window.row()).enumerate() {
            // A spare lane decodes some bytes in vain.
            let (mut starts, mut rows) = ([[0; 4]; PARTS], [&self.buffers[0][..]; PARTS]);
            for part in 0..parts {
                let share = part / halves;
                let skipped = part % halves * length;
                let lane = if parts == PARTS { payload.arrangement().lane(part) } else { part };
                starts[lane] = window.along(self.shares[share].window.item(first), skipped);
                let offset = (row * window.row() + skipped) * payload.item_bytes();
                rows[lane] = &self.buffers[share][offset..];
            }
            for lane in (0..parts).step_by(S::F64::WIDTH) {
                let starts = &starts[lane..parts.min(lane + S::F64::WIDTH)];
                self.store::<S>(starts, &rows[lane..], length, &mut hasher);
            }
        }
        store_fence();
        hasher.finish()
    }
}

impl Chunk<'_> {
    /// Stores and hashes `length` items of each lane's row, whose first item is in `starts`.
    #[inline(always)]
    fn store<S: Simd>(
        &self,
        starts: &[[usize; 4]],
        rows: &[&[u8]],
        length: usize,
        hasher: &mut Hasher<S::U64>,
    ) {
        let payload = self.shares[0].payload;
        let encoding = self.shares[0].payload.encoding;
        let arrangement = payload.arrangement();
        let mut offset = 0;
        for i in 0..length {
            let own = self.sites::<S>(starts, i, 0);
            for slot in 0..arrangement.slots() {
                let shifted;
                let sites = if arrangement.is_shifted(slot) {
                    shifted = self.sites::<S>(starts, i, slot);
                    &shifted
                } else {
                    &own
                };
                let (_, mu) = arrangement.link(starts[0], slot);
                let block = encoding.decode_block::<S>(rows, offset);
                // SAFETY: the shares have each link once, and so have their chunks.
                unsafe { self.links.set(&sites.destination, mu, &block) };
                let mut bits = [sites.mask; 18];
                for i in 0..18 {
                    bits[i] = S::U64::from_bits(block[i]);
                }
                hasher.add(&bits, sites.numbers.plus(S::U64::splat(mu as u64)), sites.mask);
                offset += encoding.link_bytes();
            }
        }
    }

    /// The sites from which a slot's links start, in the items this many steps along the rows.
    #[inline(always)]
    fn sites<S: Simd>(&self, starts: &[[usize; 4]], steps: usize, slot: usize) -> Sites<S::U64> {
        let Share { payload, window, .. } = self.shares[0];
        let mut places = [None; PARTS];
        let mut numbers = [0; PARTS];
        let mut mask = [0; PARTS];
        for (lane, &start) in starts.iter().enumerate() {
            let (x, _) = payload.arrangement().link(window.along(start, steps), slot);
            let x = wrapped(x, payload.size);
            places[lane] = self.links.place(x);
            numbers[lane] = fingerprint::number(payload.size, x, 0);
            mask[lane] = if places[lane].is_some() { u64::MAX } else { 0 };
        }
        let (numbers, mask) = (S::U64::from_slice(&numbers), S::U64::from_slice(&mask));
        Sites { destination: self.links.destination::<S::F64>(places), numbers, mask }
    }
}

/// A site in each lane.
struct Sites<W> {
    destination: Destination,
    /// The [`fingerprint::number`] of each site's first link.
    numbers: W,
    /// Zero for a site of another rank and for a spare lane, and else all ones.
    mask: W,
}
