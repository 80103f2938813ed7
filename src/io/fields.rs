//! Finding the gauge field among the records of a LIME file.
//!
//! Each binary record is a field. The nearest descriptions before it are its own, and so is a
//! checksum between it and the next field. ILDG's description counts before SciDAC's.

use std::fs::File;

use super::error::Cause;
use super::lime::{self, Record, Xml};
use super::payload::{Payload, volume};
use super::{Encoding, Format, ildg, scidac};

/// The first field that holds links.
pub fn first_gauge_field(
    file: &File,
    length: u64,
    named: Option<Format>,
    size_hint: Option<[usize; 4]>,
) -> Result<Payload, Cause> {
    let records = lime::records(file, length)?;
    scidac::require_whole(file, &records)?;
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
                    let count = fields.len();
                    let number = index + 1;
                    tracing::warn!(
                        "the gauge file holds {count} fields; taking number {number}, the first \
                         with links"
                    );
                }
                return Ok(payload);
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
    remarks: Option<&'a Record>,
    checksum: Option<&'a Record>,
}

fn fields(records: &[Record]) -> Vec<Field<'_>> {
    let mut fields: Vec<Field<'_>> = Vec::new();
    let mut format = None;
    let mut scidac_file = None;
    let mut scidac_record = None;
    let mut remarks = None;
    for record in records {
        match record.kind.as_str() {
            ildg::FORMAT => format = Some(record),
            ildg::REMARKS => remarks = Some(record),
            scidac::FILE => scidac_file = Some(record),
            scidac::RECORD => scidac_record = Some(record),
            ildg::DATA | scidac::DATA => fields.push(Field {
                data: record,
                ildg_format: format.filter(|_| record.kind == ildg::DATA),
                scidac_file,
                scidac_record: scidac_record.take(),
                remarks: remarks.take(),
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
        let Record { offset, length, .. } = *self.data;
        let payload = Payload::new(self.format(), offset, size, encoding)?.filling(length)?;
        let checksum = self.checksum.map(|record| scidac::checksum(&Xml::read(file, record)?));
        let remarks = self.remarks.map(|record| Xml::read(file, record)).transpose()?;
        let plaquette = remarks.as_ref().and_then(ildg::plaquette);
        Ok(Payload { checksum: checksum.transpose()?, plaquette, ..payload })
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
