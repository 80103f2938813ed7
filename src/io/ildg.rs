//! The records of an ILDG file.

use super::error::{Cause, quoted};
use super::lime::{self, Xml};
use super::payload::Claim;
use super::{Encoding, Precision, scidac};

pub const FORMAT: &str = "ildg-format";
pub const DATA: &str = "ildg-binary-data";
const LOGICAL_NAME: &str = "ildg-data-lfn";
/// tmLQCD's remarks, in plain text.
pub const REMARKS: &str = "xlf-info";

/// The lattice and the encoding that an `ildg-format` record states.
pub fn layout(format: &Xml<'_>) -> Result<([usize; 4], Encoding), Cause> {
    if let Some(field) = format.tag("field").filter(|field| !["su3gauge", ""].contains(field)) {
        return Err(Cause::NotGauge(format!("its field is {}, not \"su3gauge\"", quoted(field))));
    }
    let precision =
        format.value("precision", "32 or 64", |text| Precision::from_bits(text.parse().ok()?))?;
    let mut encoding = Encoding::big_endian(precision);
    if format.tag("rows").is_some() {
        let two_or_three = |text: &str| text.parse().ok().filter(|rows| (2..=3).contains(rows));
        encoding.rows = format.value("rows", "2 or 3", two_or_three)?;
    }
    let [x, y, z, t] = ["lx", "ly", "lz", "lt"].map(|name| format.number(name));
    Ok(([x?, y?, z?, t?], encoding))
}

/// The plaquette that a record of remarks starts with. Converters that know none write zero.
pub fn plaquette(remarks: &Xml<'_>) -> Option<Claim> {
    let (key, value) = remarks.text.trim_start().split(['\n', '\0']).next()?.split_once('=')?;
    Claim::printed(value.trim()).filter(|claim| key.trim() == "plaquette" && claim.value != 0.0)
}

/// Everything before `length` bytes of links.
///
/// SciDAC's records lead, for readers built on QIO. Grid insists on a logical file name, which QIO
/// looks for right after the format. lyncs_io hands the format to an XML parser that stops at a NUL.
pub fn head(size: [usize; 4], precision: Precision, weights: Option<&str>, length: u64) -> Vec<u8> {
    let [x, y, z, t] = size;
    let bits = precision.bits();
    let format = format!(
        "<ildgFormat xmlns=\"http://www.lqcd.org/ildg\" \
         xmlns:xsi=\"http://www.w3.org/2001/XMLSchema-instance\" \
         xsi:schemaLocation=\"http://www.lqcd.org/ildg http://www.lqcd.org/ildg/filefmt.xsd\">\
         <version>1.0</version><field>su3gauge</field><precision>{bits}</precision>\
         <lx>{x}</lx><ly>{y}</ly><lz>{z}</lz><lt>{t}</lt></ildgFormat>"
    );
    [
        scidac::descriptions(size, precision, weights),
        lime::text_record(FORMAT, 0, &[lime::XML_DECLARATION, &format].concat()),
        // Only a catalogue can give a real one.
        lime::text_record(LOGICAL_NAME, 0, "lfn://latqcd/unregistered"),
        lime::header(DATA, 0, length),
    ]
    .concat()
}
