//! Writing, reading back and fingerprinting on different rank grids.

use std::os::unix::fs::PermissionsExt;

use proptest::prelude::*;

use super::*;

fn assert_round_trip(size: [usize; 4], grids: [[usize; 4]; 2], kind: (Format, Precision)) {
    let (folder, all) = (tempfile::tempdir().unwrap(), field(size));
    let [split, whole] = ["a <b> & c", "whole"].map(|name| folder.path().join(name));
    write_on(grids[0], &split, kind, size, &all).unwrap();
    write_on(WHOLE, &whole, kind, size, &all).unwrap();
    assert!(std::fs::read(&split).unwrap() == std::fs::read(&whole).unwrap());

    let round = |x: f64| if kind.1 == Precision::Single { (x as f32).into() } else { x };
    let stored: Vec<f64> = all.into_iter().map(round).collect();
    on_grid(size, grids[1], |geometry, comm| {
        let file = GaugeFile::open(&split, Some(kind.0), Some(size), comm).unwrap();
        assert_eq!((file.format(), file.precision()), kind);
        let links = file.read(geometry, comm).unwrap();
        assert!(links.numbers == share(&stored, geometry));
        assert_eq!(links.checksums.len(), 2);
    });
}

fn names(folder: &Path) -> Vec<std::ffi::OsString> {
    folder.read_dir().unwrap().map(|entry| entry.unwrap().file_name()).collect()
}

#[test]
fn links_survive_a_change_of_rank_grid() {
    let kind = (Format::Ildg, Precision::Double);
    assert_round_trip([4, 8, 12, 4], [[2, 2, 1, 1], [1, 1, 2, 2]], kind);
    assert_round_trip([6, 4, 2, 12], [[3, 1, 1, 1], [1, 1, 1, 3]], kind);
}

proptest! {
    #![proptest_config(seeded(16))]

    #[test]
    fn links_survive_any_split(
        halves in prop::array::uniform4(1..3usize),
        axes in prop::array::uniform2(0..4usize),
        ranks in prop::array::uniform2(2..4usize),
        format in prop::sample::select(vec![Format::Ildg, Format::Scidac]),
        precision in prop::sample::select(vec![Precision::Single, Precision::Double]),
    ) {
        let (mut size, mut grids) = (halves.map(|half| 2 * half), [WHOLE; 2]);
        for i in 0..2 {
            grids[i][axes[i]] = ranks[i];
            size[axes[i]] *= ranks[i];
        }
        assert_round_trip(size, grids, (format, precision));
    }
}

#[test]
fn a_failed_write_keeps_the_old_file_and_leaves_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("cfg");
    write_atomically(&path, b"old").unwrap();
    for (bad, precision) in [(f64::NAN, Precision::Double), (1e300, Precision::Single)] {
        let mut all = field(SIZE);
        all[natural([1, 3, 0, 5], SIZE) * SITE_NUMBERS + 71] = bad;
        let error = write_on([1, 1, 1, 3], &path, (Format::Ildg, precision), SIZE, &all);
        assert!(error.unwrap_err().to_string().contains("[1, 3, 0, 5]"));
        assert_eq!(names(folder.path()), ["cfg"]);
        assert_eq!(std::fs::read(&path).unwrap(), b"old");
    }
}

#[test]
fn a_path_that_cannot_be_written_is_named_on_every_rank() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("taken")).unwrap();
    for (name, cause) in [("absent/cfg", "No such file"), ("taken", "directory")] {
        let (path, kind) = (folder.path().join(name), (Format::Scidac, Precision::Double));
        let gauge = write_on([1, 2, 1, 1], &path, kind, SIZE, &field(SIZE));
        for error in [gauge, write_atomically(&path, b"{}")].map(Result::unwrap_err) {
            assert!(error.path.ends_with(name) && error.cause.contains(cause), "{error}");
        }
        assert_eq!(names(folder.path()), ["taken"]);
    }
}

#[test]
fn files_replace_older_ones_and_have_ordinary_permissions() {
    let folder = tempfile::tempdir().unwrap();
    let [plain, ours] = ["plain".into(), "n".repeat(255)].map(|name| folder.path().join(name));
    std::fs::write(&plain, b"").unwrap();
    write_atomically(&ours, b"the first").unwrap();
    write_atomically(&ours, b"second").unwrap();
    assert_eq!(std::fs::read(&ours).unwrap(), b"second");
    let mode = |path: &Path| path.metadata().unwrap().permissions().mode();
    assert_eq!(mode(&ours), mode(&plain));
}

#[test]
fn the_fingerprint_follows_the_links_and_not_the_ranks() {
    let of = |all: &[f64], size, grid| {
        on_grid(size, grid, |geometry, comm| fingerprint(geometry, comm, &share(all, geometry)))
    };
    let (size, all) = ([4, 4, 2, 6], field([4, 4, 2, 6]));
    let original = of(&all, size, WHOLE);
    // From the documented formula with Python's hashlib. Stored results rely on it.
    assert_eq!(original, "585be4323a6ff53a3bd2973e3e32980c");
    for grid in [[2, 2, 1, 1], [1, 1, 1, 3]] {
        assert_eq!(of(&all, size, grid), original);
    }

    let (mut nudged, mut swapped) = (all.clone(), all.clone());
    nudged[9999] = nudged[9999].next_up();
    swapped[..2 * SITE_NUMBERS].rotate_left(SITE_NUMBERS);
    assert_ne!(of(&nudged, size, WHOLE), original);
    assert_ne!(of(&swapped, size, WHOLE), original);
    assert_ne!(of(&all, [4, 4, 6, 2], WHOLE), original);
}
