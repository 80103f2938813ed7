//! Files that must be refused, and the causes given.

use super::*;

#[track_caller]
fn assert_refused(bytes: &[u8], cause: &str) {
    let message = refusal(bytes, None, None).to_string();
    assert!(message.contains(cause), "{message}");
}

/// The error that all of four ranks get.
fn error_on_ranks(path: &Path) -> ReadError {
    on_grid(SIZE, [1, 2, 1, 2], |lattice| open_and_load(path, lattice).err().unwrap())
}

fn cause_on_ranks(bytes: &[u8]) -> Cause {
    error_on_ranks(stored(bytes).path()).cause
}

#[test]
fn what_is_no_gauge_file_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let missing = error_on_ranks(&folder.path().join("absent")).to_string();
    assert!(missing.contains("absent: No such file"), "{missing}");
    assert_eq!(error_on_ranks(folder.path()).cause, Cause::Directory);
    assert_refused(b"", "empty");
    assert_refused(b"[gauge]\n", r#"it starts with "[gauge]\n""#);
    assert_refused(b"version https://git-lfs.github.com/spec/v1\n", "git-lfs");
    assert_refused(&[0; 600], "it is no ILDG");
    assert_refused(&59354u32.to_le_bytes(), "MILC's old format");
    assert_refused(&lime_file(&[("note", b"")]), "no ildg-binary-data");
}

#[test]
fn a_truncated_or_lengthened_file_is_refused() {
    for bytes in FORMATS.map(written) {
        for length in [30, 100, 200, bytes.len() / 2, bytes.len() - 200, bytes.len() - 20] {
            assert_refused(&bytes[..length], "truncated");
        }
        assert_refused(&[&bytes[..], &[0; 576]].concat(), "damaged");
    }
}

#[test]
fn a_flipped_bit_on_the_last_rank_stops_all() {
    for target in targets() {
        let mut bytes = written(target);
        let last_link = bytes.len() - if bytes.starts_with(&lime::MAGIC) { 400 } else { 8 };
        // In 64 bits it changes a number in its seventh digit.
        bytes[last_link + if target.format == Format::Hirep { 3 } else { 4 }] ^= 1;
        match (target.format, cause_on_ranks(&bytes)) {
            (Format::Openqcd | Format::Ddalphaamg | Format::Hirep, Cause::Claim { format, .. }) => {
                assert_eq!(format, target.format);
            }
            (_, cause) => assert!(matches!(cause, Cause::Checksum { .. }), "{target:?}: {cause}"),
        }
    }
}

#[test]
fn under_a_valid_checksum_the_first_site_that_is_not_finite_is_named() {
    let mut all = field(SIZE);
    all[natural([1, 2, 0, 3], SIZE) * SITE_NUMBERS + 40] = f64::NAN;
    all[natural([0, 0, 0, 5], SIZE) * SITE_NUMBERS] = f64::INFINITY;
    for target in targets() {
        let stored = stored(&plain::file(target, SIZE, &all));
        let error = on_grid(SIZE, [1, 2, 1, 2], |lattice| {
            let file = GaugeFile::open(stored.path(), Some(target.format), None, lattice.comm());
            read_error(file.unwrap().load(lattice).err().unwrap())
        });
        assert_eq!(error.cause, Cause::NotFinite { site: [1, 2, 0, 3] }, "{target:?}");
    }
}

#[test]
fn matrices_outside_su3_are_refused_under_a_valid_checksum() {
    let mut wrong = [field(SIZE), field(SIZE), open_field(SIZE), vec![0.0; VOLUME * SITE_NUMBERS]];
    wrong[0][..18].iter_mut().for_each(|real| *real *= 1.001);
    // Unitary, with the determinant −1.
    wrong[1][..18].iter_mut().for_each(|real| *real *= -1.0);
    // One link too many for an open boundary.
    wrong[2].copy_within(..18, VOLUME * SITE_NUMBERS - 18);
    for all in &wrong {
        let cause = cause_on_ranks(&plain::file(Format::Ildg, SIZE, all));
        assert!(matches!(cause, Cause::NotSu3 { intact: true, .. }), "{cause}");
    }
}

#[test]
fn a_tiny_time_link_on_the_last_slice_is_not_taken_for_an_open_boundary() {
    let mut all = open_field(SIZE);
    *all.last_mut().unwrap() = 1e-9;
    let cause = cause_on_ranks(&plain::file(Format::Ildg, SIZE, &all));
    assert!(matches!(cause, Cause::NotSu3 { intact: true, .. }), "{cause}");
}

#[test]
fn descriptions_that_do_not_fit_are_refused() {
    let [ildg, scidac, nersc] = [Format::Ildg, Format::Scidac, Format::Nersc].map(written);
    for (bytes, old, new, cause) in [
        (&ildg, "su3gauge", "su2gauge", "\"su2gauge\""),
        (&ildg, ">64<", ">16<", "not 32 or 64"),
        (&ildg, ">64<", ">32<", "takes 110592 bytes"),
        (&ildg, "<lx>", "<lq>", "no <lx>"),
        (&ildg, "<lx>2</lx><ly>4", "<lx>4</lx><ly>2", "and its SciDAC record [2, 4, 6, 8]"),
        (&ildg, "<suma>", "<sumx>", "no <suma>"),
        (&scidac, "2 4 6 8", "2 4 6  ", "not four extents"),
        (&scidac, "2 4 6 8", "2 4 0 8", "extents run from 1"),
        (&scidac, "<volfmt>0", "<volfmt>1", "multi-file"),
        (&scidac, "<recordtype>0", "<recordtype>1", "does not cover"),
        (&scidac, "<datacount>4", "<datacount>2", "288 bytes per site"),
        (&nersc, "SU3_GAUGE_3x3", "SU2_GAUGE_2x2", "\"4D_SU2_GAUGE_2x2\""),
        (&nersc, "_3x3", "", "2 rows takes 147456 bytes"),
        (&nersc, "DIMENSION_3", "DIMENSION_5", "no DIMENSION_3"),
        (&nersc, "DIMENSION_3 = ", "DIMENSION_3 = -", "not a whole number"),
        (&nersc, "2\nDIMENSION_2 = 4", "4\nDIMENSION_2 = 2", "states the plaquette"),
        (&nersc, "IEEE64BIG", "IEEE16BIG", "not IEEE32 or IEEE64"),
        (&nersc, "IEEE64BIG", "IEEE64LITTLE", "states the checksum"),
        (&nersc, "CHECKSUM = ", "CHECKSUM = z", "not a hexadecimal word"),
        (&nersc, "PLAQUETTE = ", "PLAQUETTE = -", "states the plaquette -0."),
        (&nersc, "LINK_TRACE = ", "LINK_TRACE = -", "states the link trace -0."),
    ] {
        assert_refused(&replaced(bytes, old, new), cause);
    }
    let mut dump = written(Format::Milc);
    dump[87] = 1;
    assert_refused(&dump, "node dump");
}

#[test]
fn a_format_or_a_lattice_that_is_named_must_be_the_file_s() {
    for (found, named) in FORMATS.into_iter().zip(FORMATS.into_iter().cycle().skip(2)) {
        let bytes = written(found);
        let given = [4, 2, 6, 8];
        assert_eq!(refusal(&bytes, Some(named), None), Cause::WrongFormat { found, named });
        assert_eq!(refusal(&bytes, None, Some(given)), Cause::WrongSize { found: SIZE, given });
    }
    let cause = refusal(&written(Format::Openqcd), Some(Format::Ddalphaamg), None);
    assert!(matches!(cause, Cause::Claim { format: Format::Ddalphaamg, .. }), "{cause}");
}

#[test]
fn absurd_lengths_are_refused_before_anything_is_allocated() {
    let mut bytes = written(Format::Ildg);
    bytes[8..16].fill(0xff);
    assert_refused(&bytes, "18446744073709551615 bytes");

    let with_format = |xml: &[u8]| lime_file(&[("ildg-format", xml), ("ildg-binary-data", &[])]);
    for (n, cause) in [(32768, "its links have 0"), (u32::MAX as usize, "extents run from 1")] {
        let xml = format!("<precision>64<lx>{n}<ly>{n}<lz>{n}<lt>{n}");
        assert_refused(&with_format(xml.as_bytes()), cause);
        assert_refused(&milc::head([n; 4], ByteOrder::Little, [0; 2]), cause);
        let encoding = Encoding::big_endian(Precision::Double);
        assert_refused(&nersc::head([n; 4], encoding, false, [1.0; 2], [0; 2]), cause);
    }
    assert_refused(&openqcd::head(Format::Openqcd, [32768; 4], 0.5), "its links have 0");
    assert_refused(&with_format(&vec![b' '; 2 << 20]), "past the limit");
    assert_refused(&lime_file(&[("note", b"")]).repeat(70_000), "more than 65536");
    for filler in ["A", "A = 1\n"] {
        let endless = "BEGIN_HEADER\n".to_owned() + &filler.repeat(2 << 20);
        assert_refused(endless.as_bytes(), "within the limit of 1048576 bytes");
    }
}

#[test]
fn zeros_from_damage_are_not_taken_for_an_open_boundary() {
    for format in [Format::Nersc, Format::Milc, Format::Hirep] {
        let mut bytes = written(format);
        let half = bytes.len() / 2;
        bytes[half..].fill(0);
        let file = GaugeFile::open(stored(&bytes).path(), None, None, &*single()).unwrap();
        assert!(!file.is_open_in_time(), "{format}");
    }
}

#[test]
fn a_file_that_changes_after_opening_is_refused() {
    let bytes = written(Format::Ildg);
    let stored = stored(&bytes);
    let file = GaugeFile::open(stored.path(), None, None, &*single()).unwrap();
    stored.as_file().set_len(5000).unwrap();
    let error = on_grid(SIZE, WHOLE, |lattice| read_error(file.load(lattice).err().unwrap()));
    assert_eq!(error.cause, Cause::Changed { before: bytes.len() as u64, now: 5000 });
}
