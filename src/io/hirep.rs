//! The header of a HiRep file: the number of colours, four extents and the plaquette, big-endian.

use std::array::from_fn;

use super::error::Cause;
use super::payload::{Claim, Payload};
use super::{Encoding, Format, Precision};
use crate::lattice::MAX_EXTENT;

/// The position of the plaquette, after five words.
const PLAQUETTE: usize = 20;
const HEADER_BYTES: usize = PLAQUETTE + size_of::<f64>();

/// More colours than anyone simulates.
const MAX_COLOURS: usize = 64;

/// The number of colours and the lattice, if the file starts as HiRep's do.
fn shape(start: &[u8]) -> Option<(usize, [usize; 4])> {
    let words: &[[u8; 4]; 5] = start.as_chunks().0.first_chunk()?;
    let [colours, t, x, y, z] = words.map(|word| u32::from_be_bytes(word) as usize);
    let size = [x, y, z, t];
    let is_lattice = size.iter().all(|extent| (1..=MAX_EXTENT).contains(extent));
    (is_lattice && (2..=MAX_COLOURS).contains(&colours)).then_some((colours, size))
}

/// Describes a file of `length` bytes, unless it does not start as HiRep's do.
pub fn describe(start: &[u8], length: u64) -> Result<Option<Payload>, Cause> {
    let Some((colours, size)) = shape(start) else { return Ok(None) };
    if colours != 3 {
        return Err(Cause::NotGauge(format!("it is a HiRep file with {colours} colours")));
    }
    let offset = HEADER_BYTES as u64;
    Cause::require_header("HiRep", offset, length)?;
    let encoding = Encoding::big_endian(Precision::Double);
    let payload = Payload::new(Format::Hirep, offset, size, encoding)?.filling(length - offset)?;
    let plaquette = Claim::summed(f64::from_be_bytes(from_fn(|i| start[PLAQUETTE + i])), size)?;
    Ok(Some(Payload { plaquette: Some(plaquette), ..payload }))
}

pub fn head([x, y, z, t]: [usize; 4], plaquette: f64) -> Vec<u8> {
    let words = [3, t, x, y, z].map(|word| (word as u32).to_be_bytes());
    [words.as_flattened(), &plaquette.to_be_bytes()].concat()
}
