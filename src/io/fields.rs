//! Finding the gauge field among the records of a LIME file.
//!
//! Each binary record is a field. The nearest descriptions before it are its own, and so is a
//! checksum between it and the next field. ILDG's description counts before SciDAC's.

use std::fs::File;

use super::error::Cause;
use super::lime::{self, Record, Xml};
use super::payload::{Encoding, Payload};
use super::{Format, ildg, scidac};
use crate::lattice::MAX_EXTENT;

/// The format and the payload of the first field that holds links.
pub fn first_gauge_field(
    file: &File,
    length: u64,
    named: Option<Format>,
    size_hint: Option<[usize; 4]>,
) -> Result<(Format, Payload), Cause> {
    let records = lime::records(file, length)?;
    let fields = fields(&records);
    let mut first_refusal = None;
    for (index, field) in fields.iter().enumerate() {
        match field.payload(file, size_hint) {
            Err(cause @ Cause::NotGauge(_)) => first_refusal = first_refusal.or(Some(cause)),
            Err(cause) => return Err(cause),
            Ok(payload) => {
                let found = field.format();
                if let Some(named) = named.filter(|&named| !field.is(named)) {
                    return Err(Cause::WrongFormat { found, named });
                }
                if fields.len() > 1 {
                    let (count, number) = (fields.len(), index + 1);
                    tracing::warn!(
                        "the gauge file holds {count} fields; taking number {number}, the first \
                         with links"
                    );
                }
                return Ok((found, payload));
            }
        }
    }
    Err(first_refusal.unwrap_or_else(|| {
        let (ildg, scidac) = (ildg::DATA, scidac::DATA);
        Cause::NotGauge(format!("it has no {ildg} or {scidac} record, and may be truncated"))
    }))
}

/// A binary record and the records that speak of it.
struct Field<'a> {
    data: &'a Record,
    ildg_format: Option<&'a Record>,
    scidac_file: Option<&'a Record>,
    scidac_record: Option<&'a Record>,
    checksum: Option<&'a Record>,
}

fn fields(records: &[Record]) -> Vec<Field<'_>> {
    let mut fields: Vec<Field<'_>> = Vec::new();
    let (mut format, mut scidac_file, mut scidac_record) = (None, None, None);
    for record in records {
        match record.kind.as_str() {
            ildg::FORMAT => format = Some(record),
            scidac::FILE => scidac_file = Some(record),
            scidac::RECORD => scidac_record = Some(record),
            ildg::DATA | scidac::DATA => fields.push(Field {
                data: record,
                ildg_format: format.filter(|_| record.kind == ildg::DATA),
                scidac_file,
                scidac_record: scidac_record.take(),
                checksum: None,
            }),
            scidac::CHECKSUM => {
                if let Some(field) = fields.last_mut() {
                    field.checksum.get_or_insert(record);
                }
            }
            _ => {}
        }
    }
    fields
}

impl Field<'_> {
    fn format(&self) -> Format {
        if self.data.kind == ildg::DATA { Format::Ildg } else { Format::Scidac }
    }

    /// An ILDG field with SciDAC's records answers to both names.
    fn is(&self, format: Format) -> bool {
        format == self.format() || (format == Format::Scidac && self.scidac_record.is_some())
    }

    fn payload(&self, file: &File, size_hint: Option<[usize; 4]>) -> Result<Payload, Cause> {
        let (size, encoding) = self.layout(file, size_hint)?;
        if size.iter().any(|extent| !(1..=MAX_EXTENT).contains(extent)) {
            return Err(Cause::Damaged(format!(
                "its lattice is {size:?}, but extents run from 1 to {MAX_EXTENT}"
            )));
        }
        let (needed, length) = (volume(size) * encoding.site_bytes() as u128, self.data.length);
        if needed != u128::from(length) {
            let (bits, rows) = (encoding.precision.bits(), encoding.rows);
            return Err(Cause::Damaged(format!(
                "the lattice {size:?} with {rows} rows of {bits}-bit numbers takes {needed} \
                 bytes, but its links have {length}"
            )));
        }
        let checksum = self.checksum.map(|record| scidac::checksum(&Xml::read(file, record)?));
        Ok(Payload { offset: self.data.offset, size, encoding, checksum: checksum.transpose()? })
    }

    fn layout(
        &self,
        file: &File,
        size_hint: Option<[usize; 4]>,
    ) -> Result<([usize; 4], Encoding), Cause> {
        let xml = |record| Xml::read(file, record);
        let scidac_size = || self.scidac_file.map(|record| scidac::size(&xml(record)?)).transpose();
        match (self.ildg_format, self.scidac_record) {
            (Some(format), _) => {
                let (size, encoding) = ildg::layout(&xml(format)?)?;
                match scidac_size()? {
                    Some(other) if other != size => Err(Cause::Damaged(format!(
                        "its ILDG record states the lattice {size:?}, and its SciDAC record \
                         {other:?}"
                    ))),
                    _ => Ok((size, encoding)),
                }
            }
            (None, Some(record)) => {
                let encoding = scidac::encoding(&xml(record)?)?;
                Ok((scidac_size()?.or(size_hint).ok_or(Cause::NoSize)?, encoding))
            }
            (None, None) if self.format() == Format::Scidac => {
                Err(Cause::Damaged(format!("its data has no {} record", scidac::RECORD)))
            }
            (None, None) => {
                let given = scidac_size()?.or(size_hint).ok_or(Cause::NoSize)?;
                let bytes = self.data.length;
                let encoding = u128::from(bytes)
                    .checked_div(volume(given))
                    .filter(|site_bytes| site_bytes * volume(given) == bytes.into())
                    .and_then(Encoding::with_site_bytes);
                Ok((given, encoding.ok_or(Cause::UnfitSize { bytes, given })?))
            }
        }
    }
}

fn volume(size: [usize; 4]) -> u128 {
    size.iter().fold(1, |volume: u128, &extent| volume.saturating_mul(extent as u128))
}
