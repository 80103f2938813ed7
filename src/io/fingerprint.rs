//! A name for a set of links, to tell whether a stored result belongs to them.

use rayon::prelude::*;
use sha2::{Digest, Sha256};

use super::SITE_NUMBERS;
use super::runs::{CHUNK_SITES, runs};
use crate::comm::Communicator;
use crate::lattice::Geometry;

/// 32 hexadecimal digits that depend on the lattice and on every bit of the links, of which
/// `numbers` are this rank's, but not on the rank grid. Collective.
///
/// It is the sum modulo 2¹²⁸, over all sites, of the first 16 bytes of the SHA-256 of the four
/// extents, the site's global number and its 72 numbers, all as little-endian 64-bit words.
pub fn fingerprint(geometry: &Geometry, comm: &dyn Communicator, numbers: &[f64]) -> String {
    assert_eq!(numbers.len(), geometry.local_volume() * SITE_NUMBERS);
    let size = geometry.size().map(|extent| (extent as u64).to_le_bytes());
    let of_site = |(global, site): (u64, &[f64; SITE_NUMBERS])| {
        let digest = Sha256::new()
            .chain_update(size.as_flattened())
            .chain_update(global.to_le_bytes())
            .chain_update(site.map(f64::to_le_bytes).as_flattened())
            .finalize();
        u128::from_le_bytes(digest.as_chunks().0[0])
    };
    let chunks = numbers.as_chunks().0.par_chunks(CHUNK_SITES).enumerate();
    let sums = chunks.map(|(chunk, sites)| {
        let numbered = runs(geometry, chunk).flat_map(|run| (run.global..).zip(&sites[run.sites]));
        numbered.map(of_site).fold(0, u128::wrapping_add)
    });
    let parts = comm.all_gather(&sums.reduce(|| 0, u128::wrapping_add).to_le_bytes());
    let parts = parts.iter().map(|part| u128::from_le_bytes(part.as_chunks().0[0]));
    format!("{:032x}", parts.fold(0, u128::wrapping_add))
}
