//! The ways in which sound files differ between writers.

use super::*;

const ILDG: &str = "<precision>64</precision><lx>2</lx><ly>4</ly><lz>2</lz><lt>6</lt>";
const FILE: &[u8] = b"<version>1.0</version><dims>2 4 2 6 </dims><multifile>0</multifile>";
const LINKS: &[u8] = b"<version>1.0</version><globaldata>0</globaldata><datatype>any</datatype>\
    <precision>D</precision><typesize>576</typesize><datacount>1</datacount>\0";
const SPINOR: &[u8] = b"<precision>D</precision><typesize>192</typesize><datacount>1</datacount>";

/// The checksum record of double-precision links, from a bitwise CRC and without leading zeros.
fn checksum(data: &[u8]) -> Vec<u8> {
    let (mut a, mut b) = (0, 0);
    for (site, bytes) in (0..).zip(data.chunks(576)) {
        let shift = |crc: u32, _| (crc >> 1) ^ (0xedb8_8320 * (crc & 1));
        let crc = !bytes.iter().fold(!0, |crc, &byte| (0..8).fold(crc ^ u32::from(byte), shift));
        a ^= crc.rotate_left(site % 29);
        b ^= crc.rotate_left(site % 31);
    }
    format!("<suma> {a:x} </suma>\n<sumb>{b:X}</sumb>").into_bytes()
}

fn assert_loads(bytes: &[u8], hint: Option<[usize; 4]>, format: Format, checksums: usize) {
    let (file, links) = load(bytes, None, hint).unwrap();
    assert_eq!((file.format(), file.size(), links.checksums.len()), (format, SIZE, checksums));
    assert!(links.numbers == field(SIZE));
}

#[test]
fn ildg_needs_no_field_tag_checksum_or_well_formed_xml() {
    let data = doubles(&field(SIZE));
    let sloppy = b"\xff<ildgFormat>\r\n<field> su3gauge </field><precision>\n64\n</precision>\
        <lx>2</lx> & <ly>4</lx><lz>2</lz><lt>6\0";
    for xml in [ILDG.as_bytes(), sloppy] {
        let bytes = lime_file(&[("ildg-format", xml), ("ildg-binary-data", &data)]);
        assert_loads(&bytes, None, Format::Ildg, 0);
    }
}

#[test]
fn unknown_records_and_missing_last_padding_do_no_harm() {
    let data = doubles(&field(SIZE));
    let bytes = lime_file(&[
        ("xlf-info", b"plaquette = 0.5"),
        ("ildg-format", ILDG.as_bytes()),
        ("ildg-binary-data", &data),
        ("ildg-data-lfn", b"lfn://a"),
        ("scidac-checksum", &checksum(&data)),
        ("note", b"abc"),
    ]);
    assert_loads(&bytes, None, Format::Ildg, 2);
    assert_loads(&bytes[..bytes.len() - 5], None, Format::Ildg, 2);
}

#[test]
fn bare_links_take_the_lattice_from_the_hint_and_the_precision_from_their_length() {
    let bytes = lime_file(&[("ildg-binary-data", &doubles(&field(SIZE)))]);
    assert_loads(&bytes, Some(SIZE), Format::Ildg, 0);
    assert_eq!(load(&bytes, None, None).unwrap_err().cause, Cause::NoSize);
    for given in [[4; 4], [0; 4], [usize::MAX; 4]] {
        let cause = load(&bytes, None, Some(given)).unwrap_err().cause;
        assert_eq!(cause, Cause::UnfitSize { bytes: 96 * 576, given });
    }

    let singles = 0.25f32.to_be_bytes().repeat(96 * SITE_NUMBERS);
    let (file, links) =
        load(&lime_file(&[("ildg-binary-data", &singles)]), None, Some(SIZE)).unwrap();
    assert_eq!(file.precision(), Precision::Single);
    assert!(links.numbers.iter().all(|&x| x == 0.25));
}

#[test]
fn two_rows_are_completed_to_su3() {
    // The 3×3 Fourier matrix has determinant −i, and so with a first row times i it is special.
    let element = |n: usize| {
        let (row, column) = (n / 3, n % 3);
        let turns = (row * column) as f64 / 3.0 + if row == 0 { 0.25 } else { 0.0 };
        let (sin, cos) = (turns * std::f64::consts::TAU).sin_cos();
        [cos, sin].map(|x| x / 3f64.sqrt())
    };
    let matrix: Vec<f64> = (0..9).flat_map(element).collect();
    let xml = format!("{ILDG}<rows>2</rows>");
    let data = doubles(&matrix[..12]).repeat(4 * 96);
    let bytes = lime_file(&[("ildg-format", xml.as_bytes()), ("ildg-binary-data", &data)]);
    let (_, links) = load(&bytes, None, None).unwrap();
    for (found, exact) in links.numbers.iter().zip(matrix.iter().cycle()) {
        assert!((found - exact).abs() < 10.0 * f64::EPSILON, "{found} {exact}");
    }
}

#[test]
fn the_first_links_among_several_fields_are_read_with_their_own_checksum() {
    let (data, other) = (doubles(&field(SIZE)), vec![1; 96 * 576]);
    let (right, wrong) = (checksum(&data), checksum(&other));
    let mut records = vec![
        ("scidac-private-file-xml", FILE),
        ("scidac-private-record-xml", SPINOR),
        ("scidac-binary-data", &other[..96 * 192]),
        ("scidac-checksum", &wrong),
        ("scidac-private-record-xml", LINKS),
        ("scidac-binary-data", &data),
        ("scidac-checksum", &right),
        ("scidac-private-record-xml", LINKS),
        ("scidac-binary-data", &other),
        ("scidac-checksum", &wrong),
    ];
    assert_loads(&lime_file(&records), None, Format::Scidac, 2);
    records.remove(6);
    assert_loads(&lime_file(&records), None, Format::Scidac, 0);
    let error = load(&lime_file(&records[..4]), None, None).unwrap_err();
    assert!(matches!(&error.cause, Cause::NotGauge(why) if why.contains("192")), "{error}");
}

#[test]
fn a_file_in_both_formats_answers_to_both_names() {
    let both = written(Format::Ildg);
    for named in [Format::Ildg, Format::Scidac] {
        assert_eq!(load(&both, Some(named), None).unwrap().0.format(), Format::Ildg);
    }
    let (found, named) = (Format::Scidac, Format::Ildg);
    let error = load(&written(found), Some(named), None).unwrap_err();
    assert_eq!(error.cause, Cause::WrongFormat { found, named });
}
