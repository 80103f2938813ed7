//! The header of a MILC file.

use super::checksum::{Kind, Stated, Words};
use super::error::Cause;
use super::payload::Payload;
use super::{ByteOrder, DATE, Encoding, Format, Precision};

/// The magic number, four extents, a time stamp of 64 bytes, the order of sites and two checksums.
pub const HEADER_BYTES: usize = 96;
/// The positions of those words.
const EXTENTS: [usize; 4] = [4, 8, 12, 16];
const SITE_ORDER: usize = 84;
const CHECKSUMS: [usize; 2] = [88, 92];

const MAGIC: u32 = 20103;
/// Of the same layout with 64-bit numbers, which MILC itself does not read.
const MAGIC_64: u32 = 20104;
/// Of the formats that MILC had before version 5, and that of 1996.
const OLD_MAGICS: [u32; 2] = [59354, 53546];

/// The encoding of a file that starts as MILC's do.
pub fn encoding(start: &[u8]) -> Result<Option<Encoding>, Cause> {
    let order_of = |magic| {
        let orders = [ByteOrder::Big, ByteOrder::Little];
        orders.into_iter().find(|order| start.starts_with(&order.bytes(magic)))
    };
    if let Some(magic) = OLD_MAGICS.into_iter().find(|&magic| order_of(magic).is_some()) {
        return Err(Cause::Unsupported(format!(
            "in MILC's old format with the magic number {magic}; save it again with MILC"
        )));
    }
    let kinds = [(MAGIC, Precision::Single), (MAGIC_64, Precision::Double)];
    Ok(kinds.into_iter().find_map(|(magic, precision)| {
        Some(Encoding { order: order_of(magic)?, precision, rows: 3 })
    }))
}

pub fn describe(start: &[u8], encoding: Encoding, length: u64) -> Result<Payload, Cause> {
    let offset = HEADER_BYTES as u64;
    Cause::require_header("MILC", offset, length)?;
    let word = |at: usize| encoding.order.word(start[at..].as_chunks().0[0]);
    if word(SITE_ORDER) != 0 {
        return Err(Cause::Unsupported(
            "a MILC node dump, whose sites are not in natural order; save it again with MILC's \
             save_serial"
                .into(),
        ));
    }
    let size = EXTENTS.map(|at| word(at) as usize);
    let payload = Payload::new(Format::Milc, offset, size, encoding)?.filling(length - offset)?;
    let checksum = Some(Stated { kind: Kind::Milc, words: CHECKSUMS.map(word) });
    Ok(Payload { checksum, ..payload })
}

pub fn head(size: [usize; 4], order: ByteOrder, [sum29, sum31]: Words) -> Vec<u8> {
    let [x, y, z, t] = size.map(|extent| extent as u32);
    let before = [MAGIC, x, y, z, t].map(|word| order.bytes(word));
    let stamp = format!("{DATE:\0<64}");
    let after = [0, sum29, sum31].map(|word| order.bytes(word));
    [before.as_flattened(), stamp.as_bytes(), after.as_flattened()].concat()
}
