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
        let load = |buffer: &mut Vec<u8>, chunk| {
            let words = self.read(chunk, buffer)?;
            let items = (chunk * CHUNK_ITEMS..).zip(buffer.chunks_exact(self.payload.item_bytes()));
            Ok((words, items.map(|(number, bytes)| self.load_item(number, bytes, links)).sum()))
        };
        let parts = (0..self.window.chunks()).into_par_iter().map_init(Vec::new, load);
        parts.try_reduce(Default::default, |a, b| {
            Ok((self.combine(a.0, b.0), [a.1, b.1].into_iter().sum()))
        })
    }

    #[inline]
    fn load_item(&self, number: usize, bytes: &[u8], links: &NewLinks) -> Partial {
        let Payload { size, encoding, .. } = *self.payload;
        let (arrangement, item) = (self.payload.arrangement(), self.window.item(number));
        let (own, _) = arrangement.link(item, 0);
        let own_site = links.site(wrapped(own, size));
        let parts = (0..arrangement.slots()).filter_map(|slot| {
            let (x, mu) = arrangement.link(item, slot);
            let mut link = [0.0; 18];
            encoding.decode(&bytes[slot * encoding.link_bytes()..], &mut link);
            match arrangement.is_shifted(slot) {
                false => own_site.as_ref()?(mu, &link),
                true => links.site(wrapped(x, size))?(mu, &link),
            }
            Some(Partial::of_link(size, wrapped(x, size), mu, &link))
        });
        parts.sum()
    }

    fn combine(&self, a: Words, b: Words) -> Words {
        self.payload.checksum.map_or(a, |stated| stated.kind.combine(a, b))
    }
}
