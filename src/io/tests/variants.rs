//! The ways in which sound files differ between writers.

use super::*;

const ILDG: &str = "<precision>64</precision><lx>2</lx><ly>4</ly><lz>6</lz><lt>8</lt>";
const FILE: &[u8] = b"<version>1.0</version><dims>2 4 6 8 </dims><multifile>0</multifile>";
const LINKS: &[u8] = b"<version>1.0</version><globaldata>0</globaldata><datatype>any</datatype>\
    <precision>D</precision><typesize>576</typesize><datacount>1</datacount>\0";
const SPINOR: &[u8] = b"<precision>D</precision><typesize>192</typesize><datacount>1</datacount>";

fn checksum(data: &[u8]) -> Vec<u8> {
    plain::scidac_checksum(data, 576)
}

#[track_caller]
fn assert_loads(bytes: &[u8], hint: Option<[usize; 4]>, format: Format, checksums: usize) {
    let loaded = load(bytes, None, hint).unwrap();
    let size = loaded.gauge.lattice().geometry().size();
    assert_eq!((loaded.format, size, loaded.checksums.len()), (format, SIZE, checksums));
    assert!(loaded.gauge.export().unwrap() == field(SIZE));
}

#[test]
fn ildg_needs_no_field_tag_checksum_or_well_formed_xml() {
    let data = doubles(&field(SIZE));
    let sloppy = b"\xff<ildgFormat>\r\n<field> su3gauge </field><precision>\n64\n</precision>\
        <lx>2</lx> & <ly>4</lx><lz>6</lz><lt>8\0";
    for xml in [ILDG.as_bytes(), sloppy] {
        let bytes = lime_file(&[("ildg-format", xml), ("ildg-binary-data", &data)]);
        assert_loads(&bytes, None, Format::Ildg, 0);
    }
}

#[test]
fn unknown_records_and_missing_last_padding_do_no_harm() {
    let data = doubles(&field(SIZE));
    let bytes = lime_file(&[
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
fn a_plaquette_in_the_remarks_decides_unless_there_is_a_checksum() {
    let data = doubles(&field(SIZE));
    let file = |plaquette: f64, last: &str| {
        let remarks = format!("plaquette = {plaquette:.12}\n trajectory nr = 1");
        let records: [(_, &[u8]); 4] = [
            ("xlf-info", remarks.as_bytes()),
            ("ildg-format", ILDG.as_bytes()),
            ("ildg-binary-data", &data),
            (last, &checksum(&data)),
        ];
        load(&lime_file(&records), None, None)
    };
    let right = file(0.0, "note").unwrap().summary.plaquette.total;
    assert!(file(right, "note").unwrap().stated_plaquette.is_some());
    assert!(matches!(file(right + 1e-4, "note"), Err(Cause::Claim { .. })));
    assert_eq!(file(right + 1e-4, "scidac-checksum").unwrap().stated_plaquette, None);
}

#[test]
fn bare_links_take_the_lattice_from_the_hint_and_the_precision_from_their_length() {
    let bytes = lime_file(&[("ildg-binary-data", &doubles(&field(SIZE)))]);
    assert_loads(&bytes, Some(SIZE), Format::Ildg, 0);
    assert_eq!(refusal(&bytes, None, None), Cause::NoSize);
    for given in [[4; 4], [0; 4], [usize::MAX; 4]] {
        let cause = refusal(&bytes, None, Some(given));
        assert_eq!(cause, Cause::UnfitSize { bytes: 576 * VOLUME as u64, given });
    }

    let encoding = Encoding::big_endian(Precision::Single);
    let singles = plain::links(Format::Ildg, encoding, SIZE, &field(SIZE));
    let loaded = load(&lime_file(&[("ildg-binary-data", &singles)]), None, Some(SIZE));
    assert_eq!(loaded.unwrap().encoding, encoding);
}

#[test]
fn ildg_may_have_two_rows() {
    let encoding = Encoding { rows: 2, ..Encoding::big_endian(Precision::Double) };
    let bytes = plain::file(Target { format: Format::Ildg, encoding }, SIZE, &field(SIZE));
    let found = load(&bytes, None, None).unwrap().gauge.export().unwrap();
    assert!(found.iter().zip(field(SIZE)).all(|(a, b)| (a - b).abs() < 4.0 * f64::EPSILON));
}

#[test]
fn the_first_links_among_several_fields_are_read_with_their_own_checksum() {
    let data = doubles(&field(SIZE));
    let other = vec![1; VOLUME * 576];
    let (right, wrong) = (checksum(&data), checksum(&other));
    let mut records = vec![
        ("scidac-private-file-xml", FILE),
        ("scidac-private-record-xml", SPINOR),
        ("scidac-binary-data", &other[..VOLUME * 192]),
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
    let cause = refusal(&lime_file(&records[..4]), None, None);
    assert!(matches!(&cause, Cause::NotGauge(why) if why.contains("192")), "{cause}");
}

#[test]
fn a_file_in_both_formats_answers_to_both_names() {
    let both = written(Format::Ildg);
    for named in [Format::Ildg, Format::Scidac] {
        assert_eq!(load(&both, Some(named), None).unwrap().format, Format::Ildg);
    }
    let (found, named) = (Format::Scidac, Format::Ildg);
    assert_eq!(refusal(&written(found), Some(named), None), Cause::WrongFormat { found, named });
}

#[test]
fn a_nersc_header_may_be_untidy() {
    let bytes = plain::file(Format::Nersc, SIZE, &field(SIZE));
    for (old, new, checksums) in [
        ("DIMENSION_1 = 2\n", "\tDIMENSION_1=2 \r\n\nNOTE = a = b\nEMPTY =\nDIMENSION_1 = 2\n", 1),
        ("END_HEADER\n", "CREATOR = END_HEADER é\r\nLINK_TRACE =\r\nEND_HEADER\r\n", 1),
        ("CHECKSUM = ", "CHECKSUM = 0x", 1),
        ("CHECKSUM", "CHECK", 0),
        ("PLAQUETTE", "OTHER", 1),
    ] {
        assert_loads(&replaced(&bytes, old, new), None, Format::Nersc, checksums);
    }
}

#[test]
fn the_links_tell_a_byte_order_that_a_nersc_header_leaves_out() {
    for target in targets().filter(|target| target.format == Format::Nersc) {
        let Encoding { order, precision, .. } = target.encoding;
        let bytes = replaced(&written(target), &format!("{order:?}\n").to_uppercase(), "\n");
        let mut variants = vec![replaced(&bytes, "CHECKSUM", "CHECK")];
        if precision == Precision::Single {
            variants.push(replaced(&bytes, "FLOATING_POINT = IEEE32\n", ""));
        }
        for bytes in variants.into_iter().chain([bytes]) {
            assert_eq!(load(&bytes, None, None).unwrap().encoding, target.encoding);
        }
    }
}

#[test]
fn the_plaquette_tells_openqcd_from_ddalphaamg_however_rough_the_links_are() {
    for size in [SIZE, [4, 6, 4, 4]] {
        for amplitude in [1e-4, 0.3, 100.0] {
            let all = rough_links(&Geometry::new(size, None, 0, 1).unwrap(), amplitude, 2);
            for format in [Format::Openqcd, Format::Ddalphaamg] {
                let loaded = load(&plain::file(format, size, &all), None, None).unwrap();
                assert!(loaded.format == format && loaded.gauge.export().unwrap() == all);
            }
        }
    }
}

#[test]
fn links_that_pass_both_ways_need_a_name_unless_it_makes_no_difference() {
    // One link among unit links gives the same plaquette wherever it lies.
    let file = |size: [usize; 4], sign: f64| {
        let unit: Vec<_> = (0..18).map(|i| f64::from(i % 8 == 0)).collect();
        let mut all = unit.repeat(4 * size.iter().product::<usize>());
        (all[0], all[8]) = (sign, sign);
        plain::file(Format::Ddalphaamg, size, &all)
    };
    assert!(load(&file([4; 4], 1.0), None, None).is_ok());
    assert_eq!(refusal(&file(SIZE, 1.0), None, None), Cause::Ambiguous);
    assert_eq!(load(&file(SIZE, 1.0), None, Some(SIZE)).unwrap().format, Format::Ddalphaamg);
    assert!(load(&file([4; 4], -1.0), Some(Format::Ddalphaamg), None).is_ok());
    assert_eq!(refusal(&file([4; 4], -1.0), None, None), Cause::Ambiguous);
}
