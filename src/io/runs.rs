//! Where a rank's sites lie in the global natural order of a file.

use std::ops::Range;

use crate::lattice::{Geometry, coordinates, natural};

/// The sites that one thread moves at a time: at most 2.4 MB. Fewer in tests, so that small
/// lattices have many chunks, which end within runs.
pub const CHUNK_SITES: usize = if cfg!(test) { 100 } else { 4096 };

/// Sites that are consecutive both on this rank and globally.
#[derive(Debug, PartialEq)]
pub struct Run {
    /// Their positions in the chunk.
    pub sites: Range<usize>,
    /// The global number of the first.
    pub global: u64,
}

/// The longest runs that make up this chunk of the rank's sites.
pub fn runs(geometry: &Geometry, chunk: usize) -> impl Iterator<Item = Run> {
    let (size, local, origin) = (geometry.size(), geometry.local(), geometry.origin());
    // A run covers the axes up to and including the first that is split.
    let split = (0..4).find(|&mu| local[mu] < size[mu]).unwrap_or(3);
    let length: usize = local[..=split].iter().product();
    let start = chunk * CHUNK_SITES;
    let end = geometry.local_volume().min(start + CHUNK_SITES);
    (start / length..end.div_ceil(length)).map(move |run| {
        let (first, last) = (start.max(run * length), end.min((run + 1) * length));
        let x = coordinates(first, local);
        let global = natural(std::array::from_fn(|mu| origin[mu] + x[mu]), size) as u64;
        Run { sites: first - start..last - start, global }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_are_as_long_as_the_split_allows() {
        let of = |grid| -> Vec<_> {
            let geometry = Geometry::new([4, 4, 4, 4], Some(grid), 1, 2).unwrap();
            runs(&geometry, 1).map(|run| (run.sites, run.global)).collect()
        };
        // The second chunk holds the local sites 100 to 127.
        assert_eq!(of([1, 1, 1, 2]), [(0..28, 228)]);
        assert_eq!(of([1, 2, 1, 1]), [(0..4, 204), (4..12, 216), (12..20, 232), (20..28, 248)]);
    }

    #[test]
    fn site_numbers_pass_32_bits() {
        let geometry = Geometry::new([256, 256, 256, 512], Some([2, 4, 4, 8]), 255, 256).unwrap();
        let last = runs(&geometry, (geometry.local_volume() - 1) / CHUNK_SITES).last().unwrap();
        assert_eq!(last.global + last.sites.len() as u64, 1 << 33);
    }
}
