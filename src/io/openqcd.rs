//! The files of openQCD and of DDalphaAMG, and how to tell them apart.
//!
//! Both are four extents, three times the plaquette, and 576 bytes for each site. Either reading of
//! such a file gives SU(3) matrices, but only the right one gives the stated plaquette.

use std::array::from_fn;
use std::fs::File;

use super::Format;
use super::error::{Cause, quoted};
use super::payload::{Claim, Payload, Readings, volume};
use super::sample::plaquette;
use crate::lattice::MAX_EXTENT;

const HEADER_BYTES: usize = 24;
const BLOCK_HEADER_BYTES: usize = 56;
const SITE_BYTES: u128 = 576;

/// The tiles in a sample. They give the plaquette of a rough field to about 0.006.
const SAMPLE: usize = 16;

/// The axes in the order of the header.
fn axes(format: Format) -> [usize; 4] {
    if format == Format::Openqcd { [3, 0, 1, 2] } else { [3, 2, 1, 0] }
}

/// Describes a file that has no signature, or says that it is of no known format.
pub fn describe(
    file: &File,
    start: &[u8],
    length: u64,
    named: Option<Format>,
    size_hint: Option<[usize; 4]>,
) -> Result<Readings, Cause> {
    let unknown =
        || Cause::Unknown(quoted(&String::from_utf8_lossy(&start[..start.len().min(24)])));
    let header: &[u8; HEADER_BYTES] = start.first_chunk().ok_or_else(unknown)?;
    let extents: [usize; 4] = from_fn(|i| u32::from_le_bytes(header.as_chunks().0[i]) as usize);
    let value = f64::from_le_bytes(header.as_chunks().0[2]) / 3.0;
    if !extents.iter().all(|extent| (1..=MAX_EXTENT).contains(extent)) {
        return Err(unknown());
    }
    if u128::from(length) != HEADER_BYTES as u128 + SITE_BYTES * volume(extents) {
        refuse_local_file(start, length)?;
        if let Some(payload) = block(start, length)? {
            return Ok(payload.into());
        }
    }
    let claim = Claim::summed(value, extents)?;
    let reading = |format| payload(format, extents, claim, HEADER_BYTES, length);
    let openqcd = reading(Format::Openqcd)?;
    let ddalphaamg = reading(Format::Ddalphaamg)?;
    // openQCD's extents are even.
    let odd = extents.iter().any(|extent| extent % 2 == 1);
    if odd || named == Some(Format::Ddalphaamg) {
        Ok(ddalphaamg.into())
    } else if named == Some(Format::Openqcd) {
        Ok(openqcd.into())
    } else {
        choose(file, [openqcd, ddalphaamg], claim, size_hint)
    }
}

/// The links that follow a header of `offset` bytes with these extents.
fn payload(
    format: Format,
    extents: [usize; 4],
    claim: Claim,
    offset: usize,
    length: u64,
) -> Result<Payload, Cause> {
    let payload =
        Payload::new(format, offset as u64, lattice(format, extents), format.encodings()[0])?;
    Payload { plaquette: Some(claim), ..payload }.filling(length - offset as u64)
}

/// A header's four numbers in the order x, y, z, t.
fn lattice(format: Format, extents: [usize; 4]) -> [usize; 4] {
    let mut size = [0; 4];
    axes(format).into_iter().zip(extents).for_each(|(mu, extent)| size[mu] = extent);
    size
}

/// The first `N` groups of four integers, if the file is that long.
fn vectors<const N: usize>(start: &[u8]) -> Option<[[usize; 4]; N]> {
    let words = start.as_chunks().0.get(..4 * N)?;
    Some(from_fn(|n| from_fn(|i| u32::from_le_bytes(words[4 * n + i]) as usize)))
}

/// Refuses what openQCD stores for a single process. Its header starts with the process grid, the
/// local lattice, the grid's blocks and the process's coordinates.
fn refuse_local_file(start: &[u8], length: u64) -> Result<(), Cause> {
    let Some([grid, local, blocks, position]) = vectors(start) else { return Ok(()) };
    let fits = |i: usize| {
        (2..=MAX_EXTENT).contains(&local[i])
            && grid[i].is_multiple_of(blocks[i])
            && position[i] < grid[i]
    };
    // The header's length differs between versions, some of which store random numbers in it.
    let header = u128::from(length).checked_sub(volume(local).saturating_mul(SITE_BYTES));
    if (0..4).all(fits) && header.is_some_and(|bytes| (64..4096).contains(&bytes)) {
        return Err(Cause::Unsupported(format!(
            "one process's part of a configuration in openQCD's local storage, with {:?} sites in \
             the order of its memory; export the configuration with openQCD's cvt1",
            lattice(Format::Openqcd, local)
        )));
    }
    Ok(())
}

/// The links of a block-exported file, which are usable if the block is the whole lattice. Its header
/// is the lattice, the block, the block's corner and the plaquette.
fn block(start: &[u8], length: u64) -> Result<Option<Payload>, Cause> {
    let Some(header) = start.first_chunk::<BLOCK_HEADER_BYTES>() else { return Ok(None) };
    let Some([extents, block, corner]) = vectors(header) else { return Ok(None) };
    let fits = |i: usize| {
        extents[i].is_multiple_of(block[i])
            && corner[i].is_multiple_of(block[i])
            && corner[i] < extents[i]
    };
    if !(0..4).all(fits) {
        return Ok(None);
    } else if block != extents {
        let count = volume(extents) / volume(block);
        let [size, block] = [extents, block].map(|extents| lattice(Format::Openqcd, extents));
        return Err(Cause::Unsupported(format!(
            "one of {count} blocks of a block-exported openQCD configuration, with {block:?} of its \
             {size:?} sites; join the blocks into one exported file with openQCD's cvt1"
        )));
    }
    let claim = Claim::summed(f64::from_le_bytes(header.as_chunks().0[6]) / 3.0, extents)?;
    payload(Format::Openqcd, extents, claim, BLOCK_HEADER_BYTES, length).map(Some)
}

/// Settles the lattice, and puts the likelier reading first.
fn choose(
    file: &File,
    both: [Payload; 2],
    claim: Claim,
    size_hint: Option<[usize; 4]>,
) -> Result<Readings, Cause> {
    // The two readings, the better first, and by how much each misses the claim on these tiles.
    let misses = |tiles| -> Result<_, Cause> {
        let miss = |i: usize| plaquette(file, &both[i], tiles).map(|p| (p - claim.value).abs());
        let misses = [miss(0)?, miss(1)?];
        let best = usize::from(misses[1] < misses[0] - claim.tolerance);
        Ok((&both[best], &both[1 - best], misses[best], misses[1 - best]))
    };
    let (first, second, near, far) = misses(SAMPLE)?;
    if first.size == second.size {
        // Loading computes the whole plaquette anyway, and far faster.
        let tied = far - near <= claim.tolerance;
        return Ok(Readings { first: first.clone(), second: Some(second.clone()), tied });
    } else if near < 0.1 && far > 0.3 {
        return Ok(first.clone().into());
    }
    if let Some(hinted) = both.iter().find(|payload| Some(payload.size) == size_hint) {
        return Ok(hinted.clone().into());
    }
    let (first, _, _, far) = misses(usize::MAX)?;
    if far <= claim.tolerance { Err(Cause::Ambiguous) } else { Ok(first.clone().into()) }
}

pub fn head(format: Format, size: [usize; 4], plaquette: f64) -> Vec<u8> {
    let extents = axes(format).map(|mu| (size[mu] as u32).to_le_bytes());
    [extents.as_flattened(), &(3.0 * plaquette).to_le_bytes()].concat()
}
