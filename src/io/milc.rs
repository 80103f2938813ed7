//! The header of a MILC file.

use super::checksum::{Kind, Stated, Words};
use super::error::Cause;
use super::payload::Payload;
use super::{ByteOrder, Encoding, Format, Precision};

/// The magic number, four extents, a time stamp of 64 bytes, the order of sites and two checksums.
pub const HEADER_BYTES: usize = 96;
const MAGIC: u32 = 20103;
const OLD_MAGIC: u32 = 59354;

/// The byte order of a file that starts as MILC's do.
pub fn byte_order(start: &[u8]) -> Result<Option<ByteOrder>, Cause> {
    let of = |magic| {
        let orders = [ByteOrder::Big, ByteOrder::Little];
        orders.into_iter().find(|order| start.starts_with(&order.bytes(magic)))
    };
    match of(OLD_MAGIC) {
        Some(_) => Err(Cause::Unsupported(format!(
            "in MILC's old format with the magic number {OLD_MAGIC}; save it again with MILC"
        ))),
        None => Ok(of(MAGIC)),
    }
}

pub fn describe(start: &[u8], order: ByteOrder, length: u64) -> Result<Payload, Cause> {
    let offset = HEADER_BYTES as u64;
    if length < offset {
        let part = "the MILC header".into();
        return Err(Cause::Truncated { part, offset: 0, needed: offset, left: length });
    }
    let word = |at: usize| order.word(start[at..].as_chunks().0[0]);
    if word(84) != 0 {
        return Err(Cause::Unsupported(
            "a MILC node dump, whose sites are not in natural order; save it again with MILC's \
             save_serial"
                .into(),
        ));
    }
    let size = [4, 8, 12, 16].map(|at| word(at) as usize);
    let encoding = Encoding { order, precision: Precision::Single, rows: 3 };
    let payload = Payload::new(Format::Milc, offset, size, encoding)?.filling(length - offset)?;
    let checksum = Some(Stated { kind: Kind::Milc, words: [word(88), word(92)] });
    Ok(Payload { checksum, ..payload })
}

pub fn head(size: [usize; 4], order: ByteOrder, [sum29, sum31]: Words) -> Vec<u8> {
    let [x, y, z, t] = size.map(|extent| extent as u32);
    let before = [MAGIC, x, y, z, t].map(|word| order.bytes(word));
    let stamp = format!("{:\0<64}", "Thu Jan  1 00:00:00 1970");
    let after = [0, sum29, sum31].map(|word| order.bytes(word));
    [before.as_flattened(), stamp.as_bytes(), after.as_flattened()].concat()
}
