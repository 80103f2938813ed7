//! The records of a SciDAC volume that lies in one file.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use html_escape::{decode_html_entities, encode_text};

use super::checksum::{Kind, Stated, Words};
use super::error::{Cause, quoted};
use super::lime::{self, BEGIN, END, Record, Xml};
use super::payload::volume;
use super::{DATE, Encoding, Precision};

pub const FILE: &str = "scidac-private-file-xml";
pub const FILE_INFO: &str = "scidac-file-xml";
pub const RECORD_INFO: &str = "scidac-record-xml";
pub const RECORD: &str = "scidac-private-record-xml";
pub const DATA: &str = "scidac-binary-data";
pub const CHECKSUM: &str = "scidac-checksum";
/// The numbers of the sites in one part of a volume, as big-endian 32-bit integers.
const SITES: &str = "scidac-sitelist";

/// Our element of [`FILE_INFO`].
const WEIGHTS: &str = "latqcdWeights";

/// Refuses a part of a volume, unless it is the only one and has the sites in natural order.
pub fn require_whole(file: &File, records: &[Record]) -> Result<(), Cause> {
    let find = |kind| records.iter().find(|record| record.kind == kind);
    // Only the first part describes the volume.
    let Some(description) = find(FILE) else {
        return if find(SITES).is_some() { Err(Cause::MultiFile) } else { Ok(()) };
    };
    let description = Xml::read(file, description)?;
    // Version 1.0 counts the files instead of naming the volume's format.
    let has_one_file = description.tag("multifile").is_none_or(|n| ["0", "1"].contains(&n));
    if has_one_file && !is_set(&description, "volfmt") {
        return Ok(());
    }
    let sites = volume(size(&description)?);
    match find(SITES).filter(|list| u128::from(list.length) == sites.saturating_mul(4)) {
        None => Err(Cause::MultiFile),
        Some(list) if counts_from_zero(file, list)? => Ok(()),
        Some(_) => Err(Cause::Unsupported(
            "a multi-file SciDAC volume of one node, whose sites are not in natural order; save it \
             again as a single file".into(),
        )),
    }
}

fn counts_from_zero(file: &File, list: &Record) -> Result<bool, Cause> {
    let mut buffer = vec![0; 1 << 16];
    for start in (0..list.length).step_by(buffer.len()) {
        let count = (list.length - start).min(buffer.len() as u64) as usize;
        file.read_exact_at(&mut buffer[..count], list.offset + start)?;
        let sites = buffer[..count].as_chunks().0.iter().map(|word| u32::from_be_bytes(*word));
        if !(start / 4..).zip(sites).all(|(number, site)| number == u64::from(site)) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// The lattice that a file's private XML states.
pub fn size(file: &Xml<'_>) -> Result<[usize; 4], Cause> {
    file.value("dims", "four extents", four_numbers)
}

/// Extents or coordinates, as the private XML lists them.
pub fn four_numbers(text: &str) -> Option<[usize; 4]> {
    let numbers: Option<Vec<_>> = text.split_whitespace().map(|n| n.parse().ok()).collect();
    numbers?.try_into().ok()
}

/// The encoding that a field's private XML states. Writers name the data type freely, so links
/// are told by the bytes of a site.
pub fn encoding(record: &Xml<'_>) -> Result<Encoding, Cause> {
    if !covers_the_lattice(record) {
        return Err(Cause::NotGauge("its data does not cover the lattice".into()));
    }
    let [each, count] = ["typesize", "datacount"].map(|name| record.number::<u64>(name));
    let bytes = u128::from(each?) * u128::from(count?);
    let agrees = |encoding: &Encoding| {
        record.tag("precision").is_none_or(|stated| stated == encoding.precision.letter())
    };
    Encoding::with_site_bytes(bytes).filter(agrees).ok_or_else(|| {
        let datatype = quoted(record.tag("datatype").unwrap_or_default());
        Cause::NotGauge(format!(
            "its data of type {datatype} has {bytes} bytes per site, where links have 288 in \
             single precision and 576 in double"
        ))
    })
}

/// The checksum that a checksum record states.
pub fn checksum(record: &Xml<'_>) -> Result<Stated, Cause> {
    let word = |name| record.value(name, "a hexadecimal word", |n| u32::from_str_radix(n, 16).ok());
    Ok(Stated { kind: Kind::Scidac, words: [word("suma")?, word("sumb")?] })
}

fn is_set(xml: &Xml<'_>, name: &str) -> bool {
    xml.tag(name).is_some_and(|value| value != "0")
}

/// Whether the field of this private XML has every site.
pub fn covers_the_lattice(record: &Xml<'_>) -> bool {
    !is_set(record, "recordtype") && !is_set(record, "globaldata")
}

/// The two XML records that open a file, of which the second is the element `description`.
pub fn file_head([x, y, z, t]: [usize; 4], description: &str) -> Vec<u8> {
    let file = format!(
        "<scidacFile><version>1.1</version><spacetime>4</spacetime><dims>{x} {y} {z} {t} </dims>\
         <volfmt>0</volfmt></scidacFile>"
    );
    [lime::xml_record(FILE, BEGIN, &file), lime::xml_record(FILE_INFO, END, description)].concat()
}

/// What a field's private XML states.
pub struct RecordKind<'a> {
    pub datatype: &'a str,
    pub precision: Precision,
    pub spins: usize,
    /// The bytes of each of the `count` values of a site.
    pub typesize: usize,
    pub count: usize,
}

impl RecordKind<'_> {
    /// The two XML records before the field.
    pub fn descriptions(&self, description: &str) -> Vec<u8> {
        let Self { datatype, spins, typesize, count, .. } = self;
        let record = format!(
            "<scidacRecord><version>1.1</version><date>{DATE} UTC</date>\
             <recordtype>0</recordtype><datatype>{datatype}</datatype>\
             <precision>{}</precision><colors>3</colors><spins>{spins}</spins>\
             <typesize>{typesize}</typesize><datacount>{count}</datacount></scidacRecord>",
            self.precision.letter()
        );
        [lime::xml_record(RECORD, BEGIN, &record), lime::xml_record(RECORD_INFO, 0, description)]
            .concat()
    }
}

/// The four XML records that open a file of links, with the text that says what `weights` they need.
pub fn descriptions(size: [usize; 4], precision: Precision, weights: Option<&str>) -> Vec<u8> {
    let datatype = &format!("QDP_{}3_ColorMatrix", precision.letter());
    let typesize = Encoding::big_endian(precision).link_bytes();
    let kind = RecordKind { datatype, precision, spins: 1, typesize, count: 4 };
    let weights = weights.map(|text| format!("<{WEIGHTS}>{}</{WEIGHTS}>", encode_text(text)));
    let file =
        file_head(size, &format!("<info>written by latqcd{}</info>", weights.unwrap_or_default()));
    [file, kind.descriptions("<info>SU(3) gauge field</info>")].concat()
}

/// The text that says what weights the links of the file at `path` need, if it has one.
pub fn stated_weights(path: &Path) -> Option<String> {
    let file = File::open(path).ok()?;
    let records = lime::records(&file, file.metadata().ok()?.len()).ok()?;
    let info = Xml::read(&file, records.iter().find(|record| record.kind == FILE_INFO)?).ok()?;
    Some(decode_html_entities(info.tag(WEIGHTS)?).into())
}

/// Everything before `length` bytes of links.
pub fn head(size: [usize; 4], precision: Precision, weights: Option<&str>, length: u64) -> Vec<u8> {
    [descriptions(size, precision, weights), lime::header(DATA, 0, length)].concat()
}

/// Everything after the links, which need no padding.
pub fn tail([a, b]: Words) -> Vec<u8> {
    let checksum = format!(
        "<scidacChecksum><version>1.0</version><suma>{a:08x}</suma><sumb>{b:08x}</sumb>\
         </scidacChecksum>"
    );
    lime::xml_record(CHECKSUM, END, &checksum)
}
