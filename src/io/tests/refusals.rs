//! Files that must be refused, and the causes given.

use proptest::prelude::*;
use proptest::sample::Index;

use super::*;

#[track_caller]
fn assert_refused(bytes: &[u8], cause: &str) {
    let message = load(bytes, None, None).map(|_| ()).unwrap_err().to_string();
    assert!(message.contains(cause), "{message}");
}

/// The error that all of three ranks get.
fn error_on_ranks(path: &Path) -> ReadError {
    on_grid(SIZE, [1, 1, 1, 3], |geometry, comm| {
        let file = GaugeFile::open(path, None, None, comm);
        file.and_then(|file| file.read(geometry, comm)).map(|_| ()).unwrap_err()
    })
}

#[test]
fn what_is_no_gauge_file_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let missing = error_on_ranks(&folder.path().join("absent")).to_string();
    assert!(missing.contains("absent: No such file"), "{missing}");
    assert_eq!(error_on_ranks(folder.path()).cause, Cause::Directory);
    assert_refused(b"", "empty");
    assert_refused(b"[gauge]\n", "LIME signature");
    assert_refused(b"BEGIN_HEADER\n", "NERSC file, and only ILDG and SciDAC");
    assert_refused(&[0x87, 0x4e, 0, 0, 4], "MILC");
    assert_refused(&[0, 0, 0x4e, 0x87, 0], "MILC");
    assert_refused(&lime_file(&[("note", b"")]), "no ildg-binary-data");
}

#[test]
fn a_truncated_file_is_refused_wherever_it_ends() {
    let bytes = written(Format::Ildg);
    for length in [2, 100, 200, bytes.len() / 2, bytes.len() - 200, bytes.len() - 20] {
        assert_refused(&bytes[..length], "truncated");
    }
}

#[test]
fn damage_on_the_last_rank_stops_all() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut bytes = written(Format::Scidac);
    let in_last_site = bytes.len() - 400;
    bytes[in_last_site] ^= 1;
    std::fs::write(&file, bytes).unwrap();
    assert!(matches!(error_on_ranks(file.path()).cause, Cause::Checksum { .. }));
}

#[test]
fn the_first_site_that_is_not_finite_is_named() {
    let mut all = field(SIZE);
    all[natural([1, 2, 0, 3], SIZE) * SITE_NUMBERS + 40] = f64::NAN;
    all[natural([0, 0, 0, 5], SIZE) * SITE_NUMBERS] = f64::INFINITY;
    let data = doubles(&all);
    let head = ildg::head(SIZE, Precision::Double, data.len() as u64);
    let mut valid = tally::Tally::new(Some(checksum::Kind::Scidac));
    (0..).zip(data.chunks(576)).for_each(|(site, bytes)| valid.add(site, bytes, true));

    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, [head, data, scidac::tail(valid.words)].concat()).unwrap();
    assert_eq!(error_on_ranks(file.path()).cause, Cause::NotFinite { site: [1, 2, 0, 3] });
}

#[test]
fn descriptions_that_do_not_fit_are_refused() {
    let (ildg, scidac) = (written(Format::Ildg), written(Format::Scidac));
    for (bytes, old, new, cause) in [
        (&ildg, "su3gauge", "su2gauge", "\"su2gauge\""),
        (&ildg, ">64<", ">16<", "not 32 or 64"),
        (&ildg, ">64<", ">32<", "takes 27648 bytes"),
        (&ildg, "<lx>", "<lq>", "no <lx>"),
        (&ildg, "<lx>2</lx><ly>4", "<lx>4</lx><ly>2", "and its SciDAC record [2, 4, 2, 6]"),
        (&ildg, "<suma>", "<sumx>", "no <suma>"),
        (&scidac, "2 4 2 6", "2 4 2  ", "not four extents"),
        (&scidac, "2 4 2 6", "2 4 0 6", "extents run from 1"),
        (&scidac, "<volfmt>0", "<volfmt>1", "multi-file"),
        (&scidac, "<recordtype>0", "<recordtype>1", "does not cover"),
        (&scidac, "<datacount>4", "<datacount>2", "288 bytes per site"),
    ] {
        assert_refused(&replaced(bytes, old, new), cause);
    }
    let error = load(&ildg, None, Some([4, 2, 2, 6])).unwrap_err();
    assert_eq!(error.cause, Cause::WrongSize { found: SIZE, given: [4, 2, 2, 6] });
}

#[test]
fn absurd_lengths_are_refused_before_anything_is_allocated() {
    let mut bytes = written(Format::Ildg);
    bytes[8..16].fill(0xff);
    assert_refused(&bytes, "18446744073709551615 bytes");

    let with_format = |xml: &[u8]| lime_file(&[("ildg-format", xml), ("ildg-binary-data", &[])]);
    for (n, cause) in [(32768, "its links have 0"), (u64::MAX, "extents run from 1")] {
        let xml = format!("<precision>64<lx>{n}<ly>{n}<lz>{n}<lt>{n}");
        assert_refused(&with_format(xml.as_bytes()), cause);
    }
    assert_refused(&with_format(&vec![b' '; 2 << 20]), "past the limit");
    assert_refused(&lime_file(&[("note", b"")]).repeat(70_000), "more than 65536");
}

#[test]
fn a_file_that_changes_after_opening_is_refused() {
    let (stored, bytes) = (tempfile::NamedTempFile::new().unwrap(), written(Format::Ildg));
    std::fs::write(&stored, &bytes).unwrap();
    let file = GaugeFile::open(stored.path(), None, None, &*single()).unwrap();
    stored.as_file().set_len(5000).unwrap();
    let error = file.read(&Geometry::new(SIZE, None, 0, 1).unwrap(), &*single()).unwrap_err();
    assert_eq!(error.cause, Cause::Changed { before: bytes.len() as u64, now: 5000 });
}

#[test]
fn a_mutated_file_is_refused_or_gives_the_same_links() {
    let (files, original) = ([Format::Ildg, Format::Scidac].map(written), field(SIZE));
    let byte = prop_oneof![any::<u8>(), b'0'..=b'9'];
    let edits = prop::collection::vec((any::<Index>(), byte), 1..4);
    proptest!(seeded(1500), |(which in 0..2usize, edits in edits, cut in any::<Index>(), whole in 0..8)| {
        // The edits hit the framing: the bytes before and after the links.
        let mut bytes = files[which].clone();
        let (links, tail) = (original.len() * 8, scidac::tail([0; 2]).len());
        let head = bytes.len() - links - tail;
        for (place, byte) in edits {
            let at = place.index(head + tail);
            bytes[if at < head { at } else { at + links }] = byte;
        }
        if whole == 0 {
            bytes.truncate(cut.index(bytes.len()));
        }
        if let Ok((file, links)) = load(&bytes, None, None) {
            prop_assert!(file.size() == SIZE && links.numbers == original);
        }
    });
}
