//! LIME, the container of ILDG and SciDAC files: a sequence of typed records, some of them XML.
//!
//! A record is a 144-byte big-endian header (magic, version, flags, length, type) and its content,
//! padded to a multiple of 8 bytes. Flags group records into messages; readers need not heed them.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::str::FromStr;

use quick_xml::Reader;
use quick_xml::events::Event;

use super::error::{Cause, quoted};

pub const MAGIC: [u8; 4] = [0x45, 0x67, 0x89, 0xab];
/// The flag of a message's first record.
pub const BEGIN: u16 = 0x8000;
/// The flag of a message's last record.
pub const END: u16 = 0x4000;

pub const XML_DECLARATION: &str = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>";

const HEADER_BYTES: usize = 144;
const MAX_RECORDS: usize = 1 << 16;
/// The longest record that is read as XML.
const MAX_XML_BYTES: u64 = 1 << 20;

/// The most damaged tags in a record that are skipped. Each may cost a pass over all of it.
const MAX_DAMAGED_TAGS: usize = 64;

/// A record that lies within its file.
pub struct Record {
    pub kind: String,
    /// The position of its content.
    pub offset: u64,
    pub length: u64,
}

/// The records of a file of `file_length` bytes. The last may lack its padding.
pub fn records(file: &File, file_length: u64) -> Result<Vec<Record>, Cause> {
    let mut records = Vec::new();
    let mut position = 0;
    while position < file_length {
        if records.len() == MAX_RECORDS {
            return Err(Cause::Damaged(format!("it has more than {MAX_RECORDS} LIME records")));
        }
        let left = file_length - position;
        if left < HEADER_BYTES as u64 {
            let part = "a LIME header".into();
            let needed = HEADER_BYTES as u64;
            return Err(Cause::Truncated { part, offset: position, needed, left });
        }
        let mut header = [0; HEADER_BYTES];
        file.read_exact_at(&mut header, position)?;
        if !header.starts_with(&MAGIC) {
            return Err(Cause::Damaged(format!("no LIME record starts at byte {position}")));
        }
        let length = u64::from_be_bytes(header.as_chunks().0[1]);
        let kind = header[16..].split(|&byte| byte == 0).next().unwrap_or_default();
        let kind = String::from_utf8_lossy(kind).into_owned();
        let offset = position + HEADER_BYTES as u64;
        let left = file_length - offset;
        if length > left {
            let part = format!("the record {}", quoted(&kind));
            return Err(Cause::Truncated { part, offset, needed: length, left });
        }
        records.push(Record { kind, offset, length });
        position = offset + length.next_multiple_of(8);
    }
    Ok(records)
}

/// The text of a record, and the XML elements in it. Writers' XML is often malformed, so elements
/// need not be closed or nested, and damaged tags are skipped.
pub struct Xml<'a> {
    kind: &'a str,
    pub text: String,
    /// The name of each, and the text that follows its start.
    elements: Vec<(String, String)>,
}

impl<'a> Xml<'a> {
    pub fn read(file: &File, record: &'a Record) -> Result<Self, Cause> {
        let Record { kind, offset, length } = record;
        if *length > MAX_XML_BYTES {
            return Err(Cause::Damaged(format!(
                "its {kind} record has {length} bytes, past the limit of {MAX_XML_BYTES}"
            )));
        }
        let mut bytes = vec![0; *length as usize];
        file.read_exact_at(&mut bytes, *offset)?;
        let text = String::from_utf8_lossy(&bytes).into_owned();
        Ok(Self { kind, elements: elements(&text), text })
    }

    /// The trimmed text of the first element of this name.
    pub fn tag(&self, name: &str) -> Option<&str> {
        let (_, text) = self.elements.iter().find(|(found, _)| found == name)?;
        text.split('\0').next().map(str::trim)
    }

    /// The value of a tag that must be there, and that `parse` accepts if it is `expected`.
    pub fn value<T>(
        &self,
        name: &str,
        expected: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<T, Cause> {
        let kind = self.kind;
        let Some(text) = self.tag(name) else {
            return Err(Cause::Damaged(format!("its {kind} record has no <{name}>")));
        };
        parse(text).ok_or_else(|| {
            let text = quoted(text);
            Cause::Damaged(format!("<{name}> in its {kind} record is {text}, not {expected}"))
        })
    }

    /// The value of a tag that must hold a whole number.
    pub fn number<T: FromStr>(&self, name: &str) -> Result<T, Cause> {
        self.value(name, "a whole number", |text| text.parse().ok())
    }
}

fn elements(mut text: &str) -> Vec<(String, String)> {
    let mut elements = Vec::new();
    for _ in 0..=MAX_DAMAGED_TAGS {
        let Some(damage) = read_elements(text, &mut elements) else { break };
        let Some((_, rest)) = text.get(damage..).and_then(|tag| tag.split_once('<')) else { break };
        text = rest;
    }
    elements
}

/// Appends the elements of `text` up to the first damaged tag, and returns where that starts.
fn read_elements(text: &str, elements: &mut Vec<(String, String)>) -> Option<usize> {
    let mut reader = Reader::from_str(text);
    let config = reader.config_mut();
    config.check_end_names = false;
    config.allow_unmatched_ends = true;
    config.allow_dangling_amp = true;
    // The element whose text is being read.
    let mut open = None;
    loop {
        let position = reader.buffer_position() as usize;
        let content = match reader.read_event() {
            Ok(Event::Eof) => return None,
            // A stray < would swallow the tag that follows it.
            Ok(Event::Start(tag) | Event::Empty(tag)) if tag.contains('<') => {
                return Some(position);
            }
            Ok(Event::End(tag)) if tag.contains('<') => return Some(position),
            Err(_) => return Some(position),
            Ok(Event::Start(tag)) => {
                open = Some(elements.len());
                elements.push((tag.local_name().as_ref().to_owned(), String::new()));
                continue;
            }
            Ok(Event::Text(text)) => text.to_string(),
            Ok(Event::CData(text)) => text.to_string(),
            Ok(Event::GeneralRef(name)) => format!("&{};", &*name),
            Ok(Event::Comment(_)) => continue,
            Ok(_) => {
                open = None;
                continue;
            }
        };
        if let Some(element) = open {
            elements[element].1 += &content;
        }
    }
}

/// The header of a record with `length` bytes of content.
pub fn header(kind: &str, flags: u16, length: u64) -> Vec<u8> {
    let version = 1u16.to_be_bytes();
    let mut header =
        [&MAGIC[..], &version, &flags.to_be_bytes(), &length.to_be_bytes(), kind.as_bytes()]
            .concat();
    header.resize(HEADER_BYTES, 0);
    header
}

/// A whole record with the XML element `root`, ended by a NUL as QIO ends its own.
pub fn xml_record(kind: &str, flags: u16, root: &str) -> Vec<u8> {
    text_record(kind, flags, &format!("{XML_DECLARATION}{root}\0"))
}

/// A whole record with this text and nothing more.
pub fn text_record(kind: &str, flags: u16, text: &str) -> Vec<u8> {
    let mut record = header(kind, flags, text.len() as u64);
    record.extend(text.bytes());
    record.resize(record.len().next_multiple_of(8), 0);
    record
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first(text: &str, name: &str) -> Option<String> {
        Xml { kind: "test", text: text.into(), elements: elements(text) }.tag(name).map(Into::into)
    }

    #[test]
    fn an_element_is_found_behind_comments_and_damage_and_with_attributes() {
        for text in [
            "<!-- <lx>2</lx> --><lx>4</lx>",
            "<ildg:lx unit=\"sites\">4</ildg:lx>",
            "<lx><![CDATA[4]]></lx>",
            "<note>a < b</note><lx>4</lx>",
            "<note>it's < it's not, isn't it<lx>4</lx>",
            "<ly>2</ly<lx>4",
            "<!oops><?xml <lx> 4\0junk",
        ] {
            assert_eq!(first(text, "lx").as_deref(), Some("4"), "{text}");
        }
        assert_eq!(first("<lx>4 & 5&six;</lx>", "lx").as_deref(), Some("4 & 5&six;"));
        assert_eq!(first("<lx/>4", "lx"), None);
    }
}
