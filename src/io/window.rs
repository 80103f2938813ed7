//! A box within a file's array of items, and the stretches of the file that make it up.

use std::array::from_fn;
use std::ops::Range;

use crate::lattice::{coordinates, natural};

/// The most items that one thread moves at a time, unless a row has more: up to 0.6 MB. Fewer in
/// tests, so that small lattices have many chunks, which end within runs.
const CHUNK_ITEMS: usize = if cfg!(test) { 100 } else { 512 };

/// A box that may wrap around the array. Both are numbered with their first axis fastest.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    array: [usize; 4],
    corner: [usize; 4],
    extents: [usize; 4],
}

/// Items that are consecutive both in the window and in the file.
#[derive(Debug, PartialEq)]
pub struct Run {
    /// Their positions in the chunk.
    pub items: Range<usize>,
    /// The number of the first in the file.
    pub first: u64,
}

impl Window {
    pub fn new(array: [usize; 4], corner: [usize; 4], extents: [usize; 4]) -> Self {
        let corner = from_fn(|i| if extents[i] < array[i] { corner[i] } else { 0 });
        Self { array, corner, extents: from_fn(|i| extents[i].min(array[i])) }
    }

    /// Its two halves along an axis, or itself if they would be unequal.
    pub fn halves(mut self, axis: usize) -> Vec<Self> {
        if self.extents[axis] % 2 == 1 {
            return vec![self];
        }
        self.extents[axis] /= 2;
        let mut second = self;
        second.corner[axis] = (self.corner[axis] + self.extents[axis]) % self.array[axis];
        vec![self, second]
    }

    pub fn items(&self) -> usize {
        self.extents.iter().product()
    }

    pub fn chunks(&self) -> usize {
        self.items().div_ceil(self.chunk(0).len())
    }

    /// The items along the first axis.
    pub fn row(&self) -> usize {
        self.extents[0]
    }

    /// The numbers of a chunk's items, which are whole rows.
    pub fn chunk(&self, chunk: usize) -> Range<usize> {
        let items = (CHUNK_ITEMS / self.row()).max(1) * self.row();
        chunk * items..self.items().min((chunk + 1) * items)
    }

    /// The number in the window of an item that lies in it.
    pub fn number(&self, item: [usize; 4]) -> usize {
        let along = |i: usize| {
            item[i] + if item[i] < self.corner[i] { self.array[i] } else { 0 } - self.corner[i]
        };
        natural([along(0), along(1), along(2), along(3)], self.extents)
    }

    /// The inverse of [`Window::number`].
    #[inline]
    pub fn item(&self, number: usize) -> [usize; 4] {
        let mut item = coordinates(number, self.extents);
        for i in 0..4 {
            item[i] += self.corner[i];
            item[i] -= if item[i] < self.array[i] { 0 } else { self.array[i] };
        }
        item
    }

    /// From its first item to its last, as the file numbers them. It must not wrap around.
    pub fn span(&self) -> Range<usize> {
        natural(self.corner, self.array)..natural(self.item(self.items() - 1), self.array) + 1
    }

    /// How many of its items precede the file's item `number`. It must not wrap around.
    pub fn count_before(&self, number: usize) -> usize {
        if number >= self.span().end {
            return self.items();
        }
        let item = coordinates(number, self.array);
        let mut count = 0;
        for i in (0..4).rev() {
            let layer: usize = self.extents[..i].iter().product();
            count += layer * item[i].saturating_sub(self.corner[i]).min(self.extents[i]);
            if !(self.corner[i]..self.corner[i] + self.extents[i]).contains(&item[i]) {
                break;
            }
        }
        count
    }

    /// The item `steps` along the row that starts with `first`.
    #[inline(always)]
    pub fn along(&self, mut first: [usize; 4], steps: usize) -> [usize; 4] {
        first[0] += steps;
        first[0] -= if first[0] < self.array[0] { 0 } else { self.array[0] };
        first
    }

    /// The longest runs that make up a chunk.
    pub fn runs(self, chunk: usize) -> impl Iterator<Item = Run> {
        // A run covers the axes up to and including the first that is cut.
        let cut = (0..4).find(|&i| self.extents[i] < self.array[i]).unwrap_or(3);
        let layer: usize = self.extents[..cut].iter().product();
        let Range { start, end } = self.chunk(chunk);
        let mut next = start;
        std::iter::from_fn(move || {
            if next >= end {
                return None;
            }
            let first = next;
            let item = self.item(first);
            let to_edge = self.extents[cut] - first / layer % self.extents[cut];
            next = end.min((first / layer + to_edge.min(self.array[cut] - item[cut])) * layer);
            Some(Run {
                items: first - start..next - start,
                first: natural(item, self.array) as u64,
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_are_as_long_as_the_window_allows() {
        let of = |corner, extents, chunk| -> Vec<_> {
            let runs = Window::new([4; 4], corner, extents).runs(chunk);
            runs.map(|run| (run.items, run.first)).collect()
        };
        // The second chunk holds the window's items 100 to 127.
        assert_eq!(of([0, 0, 0, 2], [4, 4, 4, 2], 1), [(0..28, 228)]);
        let rows = [(0..4, 204), (4..12, 216), (12..20, 232), (20..28, 248)];
        assert_eq!(of([0, 2, 0, 0], [4, 2, 4, 4], 1), rows);
        assert_eq!(of([1, 2, 3, 3], [5, 3, 1, 1], 0), [(0..8, 248), (8..12, 240)]);
    }
}
