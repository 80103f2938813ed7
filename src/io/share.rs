//! The bytes of a file that hold the links of a box of sites. Nothing here is collective.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use rayon::prelude::*;

use super::arrangement::wrapped;
use super::checksum::Words;
use super::fingerprint::Partial;
use super::payload::Payload;
use super::window::{CHUNK_ITEMS, Window};
use crate::gauge::NewLinks;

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
    pub fn load(&self, links: &NewLinks) -> io::Result<(Words, Partial)> {
        // A cache line of a field holds the same site of each half of the box, along three axes.
        // Taking quarters side by side fills a line at once, where the file's order would fetch it
        // four times.
        let windows = self.window.halves(1).into_iter().flat_map(|half| half.halves(2));
        let quarters: Vec<_> = windows.map(|window| Self { window, ..*self }).collect();
        let item_bytes = self.payload.item_bytes();
        let load = |buffers: &mut [Vec<u8>; 4], chunk| {
            let (mut words, mut sum) = ([0; 2], Partial::default());
            for (quarter, buffer) in quarters.iter().zip(&mut *buffers) {
                words = self.combine(words, quarter.read(chunk, buffer)?);
            }
            for item in 0..buffers[0].len() / item_bytes {
                for (i, quarter) in quarters.iter().enumerate() {
                    let bytes = &buffers[i][item * item_bytes..];
                    sum = sum + quarter.load_item(chunk * CHUNK_ITEMS + item, bytes, links);
                }
            }
            Ok((words, sum))
        };
        let parts =
            (0..quarters[0].window.chunks()).into_par_iter().map_init(Default::default, load);
        parts.try_reduce(Default::default, |a, b| Ok((self.combine(a.0, b.0), a.1 + b.1)))
    }

    #[inline]
    fn load_item(&self, number: usize, bytes: &[u8], links: &NewLinks) -> Partial {
        let Payload { size, encoding, .. } = *self.payload;
        let (arrangement, item) = (self.payload.arrangement(), self.window.item(number));
        let own = wrapped(arrangement.link(item, 0).0, size);
        let (own_site, mut link, mut sum) = (links.site(own), [0.0; 18], Partial::default());
        for slot in 0..arrangement.slots() {
            let (x, mu) = arrangement.link(item, slot);
            let (x, shifted) = (wrapped(x, size), arrangement.is_shifted(slot));
            let other_site = if shifted { links.site(x) } else { None };
            if let Some(set) = if shifted { &other_site } else { &own_site } {
                encoding.decode(&bytes[slot * encoding.link_bytes()..], &mut link);
                set(mu, &link);
                sum = sum + Partial::of_link(size, x, mu, &link);
            }
        }
        sum
    }

    fn combine(&self, a: Words, b: Words) -> Words {
        self.payload.checksum.map_or(a, |stated| stated.kind.combine(a, b))
    }
}
