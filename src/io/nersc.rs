//! The text header of a NERSC file.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek};

use super::checksum::{Kind, Stated, Words};
use super::error::{Cause, quoted};
use super::payload::{Claim, Payload, Readings};
use super::{ByteOrder, DATE, Encoding, Format, Precision};

pub const BEGIN: &str = "BEGIN_HEADER";
const END: &str = "END_HEADER";
const MAX_HEADER_BYTES: u64 = 1 << 20;

/// The `DATATYPE` of two rows and of three.
const DATATYPES: [&str; 2] = ["4D_SU3_GAUGE", "4D_SU3_GAUGE_3x3"];

/// The last value that each key was given, unless it is empty.
struct Header(HashMap<String, String>);

impl Header {
    /// The header and its length.
    fn read(mut file: &File) -> Result<(Self, u64), Cause> {
        file.rewind()?;
        let mut reader = BufReader::new(file.take(MAX_HEADER_BYTES));
        let mut keys = HashMap::new();
        let mut line = Vec::new();
        let mut length = 0;
        loop {
            line.clear();
            length += reader.read_until(b'\n', &mut line)? as u64;
            let text = String::from_utf8_lossy(&line);
            if !text.ends_with('\n') {
                return Err(Cause::Damaged(if length < MAX_HEADER_BYTES {
                    format!("its header has no line {END}, so it may be truncated")
                } else {
                    format!("its header has no line {END} within the limit of {length} bytes")
                }));
            } else if text.trim() == END {
                return Ok((Self(keys), length));
            }
            if let Some((key, value)) = text.split_once('=').filter(|(_, v)| !v.trim().is_empty()) {
                keys.insert(key.trim().to_ascii_uppercase(), value.trim().to_owned());
            }
        }
    }

    /// The value of a key that may be absent, and that `parse` accepts if it is `expected`.
    fn get<T>(
        &self,
        key: &str,
        expected: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>, Cause> {
        let Some(text) = self.0.get(key) else { return Ok(None) };
        let wrong = || format!("{key} in its header is {}, not {expected}", quoted(text));
        parse(text).map(Some).ok_or_else(|| Cause::Damaged(wrong()))
    }
}

pub fn describe(file: &File, length: u64) -> Result<Readings, Cause> {
    let (header, offset) = Header::read(file)?;
    let missing = |key: &str| Cause::Damaged(format!("its header has no {key}"));
    let datatype = header.0.get("DATATYPE").ok_or_else(|| missing("DATATYPE"))?;
    let Some(kind) = DATATYPES.iter().position(|known| known.eq_ignore_ascii_case(datatype)) else {
        let found = quoted(datatype);
        let [two, three] = DATATYPES;
        return Err(Cause::NotGauge(format!("its DATATYPE is {found}, not {two} or {three}")));
    };
    let [x, y, z, t] = [1, 2, 3, 4].map(|axis| {
        let key = format!("DIMENSION_{axis}");
        header.get(&key, "a whole number", |text| text.parse().ok())?.ok_or_else(|| missing(&key))
    });
    let expected = "IEEE32 or IEEE64, alone or followed by BIG or LITTLE";
    let (precision, order) = (header.get("FLOATING_POINT", expected, floating_point)?)
        .unwrap_or((Precision::Single, None));
    let checksum = header.get("CHECKSUM", "a hexadecimal word", |text| {
        let word = u32::from_str_radix(text.strip_prefix("0x").unwrap_or(text), 16).ok()?;
        Some(Stated { kind: Kind::Nersc, words: [word, 0] })
    })?;
    let plaquette = header.get("PLAQUETTE", "a number", Claim::printed)?;
    let link_trace = header.get("LINK_TRACE", "a number", Claim::printed)?;

    let size = [x?, y?, z?, t?];
    let reading = |order| {
        let encoding = Encoding { order, precision, rows: 2 + kind };
        let payload = Payload::new(Format::Nersc, offset, size, encoding)?;
        Payload { checksum, plaquette, link_trace, ..payload }
            .filling(length.saturating_sub(offset))
    };
    // Writers disagree on the byte order that goes without saying.
    let first = reading(order.unwrap_or(ByteOrder::Big))?;
    let second = order.is_none().then(|| reading(ByteOrder::Little)).transpose()?;
    Ok(Readings { first, second, tied: false })
}

fn floating_point(text: &str) -> Option<(Precision, Option<ByteOrder>)> {
    let text = text.to_ascii_uppercase();
    let (bits, order) = text.strip_prefix("IEEE")?.split_at_checked(2)?;
    let order = match order {
        "" => None,
        "BIG" => Some(ByteOrder::Big),
        "LITTLE" => Some(ByteOrder::Little),
        _ => return None,
    };
    Some((Precision::from_bits(bits.parse().ok()?)?, order))
}

/// A header whose length does not depend on the checksum. It has the optional keys too, since some
/// readers need them.
pub fn head(
    [x, y, z, t]: [usize; 4],
    encoding: Encoding,
    open: bool,
    [plaquette, link_trace]: [f64; 2],
    [checksum, _]: Words,
) -> Vec<u8> {
    let datatype = DATATYPES[encoding.rows - 2];
    let bits = encoding.precision.bits();
    let order = if encoding.order == ByteOrder::Big { "BIG" } else { "LITTLE" };
    let boundary = if open { "OPEN" } else { "PERIODIC" };
    format!(
        "{BEGIN}\nHDR_VERSION = 1.0\nDATATYPE = {datatype}\nSTORAGE_FORMAT = 1.0\n\
         DIMENSION_1 = {x}\nDIMENSION_2 = {y}\nDIMENSION_3 = {z}\nDIMENSION_4 = {t}\n\
         LINK_TRACE = {link_trace:.15}\nPLAQUETTE = {plaquette:.15}\n\
         BOUNDARY_1 = PERIODIC\nBOUNDARY_2 = PERIODIC\nBOUNDARY_3 = PERIODIC\n\
         BOUNDARY_4 = {boundary}\nCHECKSUM = {checksum:08x}\n\
         ENSEMBLE_ID = unknown\nENSEMBLE_LABEL = unknown\nSEQUENCE_NUMBER = 0\n\
         CREATOR = latqcd\nCREATOR_HARDWARE = unknown\nCREATION_DATE = {DATE}\n\
         ARCHIVE_DATE = {DATE}\nFLOATING_POINT = IEEE{bits}{order}\n{END}\n"
    )
    .into_bytes()
}
