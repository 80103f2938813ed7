//! Writing, reading back and fingerprinting on different rank grids.

use std::os::unix::fs::PermissionsExt;

use proptest::prelude::*;

use super::*;
use crate::testing::seeded;

/// Writes on one grid and reads on another, and compares both with the plain writer.
fn assert_round_trip(
    on: Backend,
    size: [usize; 4],
    grids: [[usize; 4]; 2],
    target: Target,
    open: bool,
) {
    let Target { format, encoding } = target;
    let all = if open { open_field(size) } else { field(size) };
    let folder = tempfile::tempdir().unwrap();
    let ours = folder.path().join("a <b> &\nEND_HEADER");
    on_lattice(on, size, Split::ranks(grids[0]), |lattice| {
        write_gauge(&ours, target, &import(lattice, &all)).unwrap();
    });
    let bytes = fs::read(&ours).unwrap();
    let links = plain::links(format, encoding, size, &all);
    let tail = if bytes.starts_with(&lime::MAGIC) { scidac::tail([0; 2]).len() } else { 0 };
    assert!(bytes[..bytes.len() - tail].ends_with(&links), "{target:?}");

    let theirs = stored(&plain::file(target, size, &all));
    // A third row is computed from two rounded ones.
    let slack = match (encoding.precision, encoding.rows) {
        (Precision::Single, _) => 4.0 * f64::from(f32::EPSILON),
        (Precision::Double, rows) => (3 - rows) as f64 * 4.0 * f64::EPSILON,
    };
    on_lattice(on, size, Split::ranks(grids[1]), |lattice| {
        let [ours, theirs] = [&ours, theirs.path()].map(|path| {
            let loaded = open_and_load(path, lattice).unwrap();
            assert_eq!((loaded.format, loaded.encoding), (format, encoding));
            assert_eq!(loaded.gauge.is_open(), open);
            let file = GaugeFile::open(path, None, None, lattice.comm()).unwrap();
            assert_eq!(file.is_open_in_time(), open);
            let (found, own) = (loaded.gauge.export().unwrap(), share(&all, lattice.geometry()));
            assert!(found.iter().zip(own).all(|(a, b)| (a - b).abs() <= slack), "{target:?}");
            assert_eq!(loaded.summary.fingerprint, fingerprint(&loaded.gauge).unwrap());
            (loaded.checksums, loaded.summary.fingerprint)
        });
        assert_eq!(ours, theirs);
    });
}

#[test]
fn every_format_and_encoding_survives_a_change_of_rank_grid() {
    for target in targets() {
        assert_round_trip(cpu(), [4, 8, 12, 4], [[2, 2, 1, 1], [1, 1, 2, 2]], target, false);
    }
}

#[test]
fn links_reach_and_leave_every_layout() {
    for backend in Backend::all() {
        assert_round_trip(backend, [2, 4, 6, 4], [[1, 1, 1, 2]; 2], Format::Openqcd.into(), true);
        // Here the halves of the box fill a register's lanes.
        for format in [Format::Openqcd, Format::Nersc, Format::Ddalphaamg, Format::Hirep] {
            assert_round_trip(backend, [8, 4, 12, 4], [WHOLE; 2], format.into(), false);
        }
    }
}

proptest! {
    #![proptest_config(seeded(30))]

    #[test]
    fn links_survive_any_split(
        halves in prop::array::uniform4(1..3usize),
        axes in prop::array::uniform2(0..4usize),
        ranks in prop::array::uniform2(2..4usize),
        format in prop::sample::select(&FORMATS),
        open: bool,
    ) {
        let mut size = halves.map(|half| 2 * half);
        let mut grids = [WHOLE; 2];
        for i in 0..2 {
            grids[i][axes[i]] = ranks[i];
            size[axes[i]] *= ranks[i];
        }
        assert_round_trip(cpu(), size, grids, format.into(), open);
    }
}

#[test]
fn the_bytes_depend_on_neither_the_ranks_nor_the_name() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("</info>\nCHECKSUM = 0".replace('/', "\\"));
    for format in FORMATS {
        on_grid(SIZE, [1, 2, 3, 1], |lattice| {
            write_gauge(&path, format, &import(lattice, &field(SIZE))).unwrap();
        });
        assert!(fs::read(&path).unwrap() == written(format), "{format}");
    }
}

fn names(folder: &Path) -> Vec<std::ffi::OsString> {
    folder.read_dir().unwrap().map(|entry| entry.unwrap().file_name()).collect()
}

fn write_error(grid: [usize; 4], path: &Path, format: Format, all: &[f64]) -> WriteError {
    on_grid(SIZE, grid, |lattice| match write_gauge(path, format, &import(lattice, all)) {
        Err(Failure::Write(error)) => error,
        other => panic!("{other:?}"),
    })
}

#[test]
fn a_failed_write_keeps_the_old_file_and_leaves_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("cfg");
    write_atomically(&path, b"old").unwrap();
    for (bad, format) in FORMATS.map(|f| (f64::NAN, f)).into_iter().chain([(1e300, Format::Milc)]) {
        let mut all = field(SIZE);
        all[natural([1, 3, 1, 7], SIZE) * SITE_NUMBERS + 71] = bad;
        let error = write_error([1, 1, 1, 2], &path, format, &all);
        assert!(error.cause.contains("[1, 3, 1, 7]"), "{error}");
        assert_eq!(names(folder.path()), ["cfg"]);
        assert_eq!(fs::read(&path).unwrap(), b"old");
    }
}

#[test]
fn a_path_that_cannot_be_written_is_named_on_every_rank() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("taken")).unwrap();
    for (name, cause) in [("absent/cfg", "No such file"), ("taken", "directory")] {
        let path = folder.path().join(name);
        let gauge = write_error([1, 2, 1, 1], &path, Format::Scidac, &field(SIZE));
        for error in [gauge, write_atomically(&path, b"{}").unwrap_err()] {
            assert!(error.path.ends_with(name) && error.cause.contains(cause), "{error}");
        }
        assert_eq!(names(folder.path()), ["taken"]);
    }
}

#[test]
fn files_replace_older_ones_and_have_ordinary_permissions() {
    let folder = tempfile::tempdir().unwrap();
    let [plain, ours] = ["plain".into(), "n".repeat(255)].map(|name| folder.path().join(name));
    fs::write(&plain, b"").unwrap();
    write_atomically(&ours, b"the first").unwrap();
    write_atomically(&ours, b"second").unwrap();
    assert_eq!(fs::read(&ours).unwrap(), b"second");
    let mode = |path: &Path| path.metadata().unwrap().permissions().mode();
    assert_eq!(mode(&ours), mode(&plain));
}

#[test]
fn the_fingerprint_follows_the_links_and_not_the_ranks() {
    let of = |all: &[f64], size, grid| {
        on_grid(size, grid, |lattice| fingerprint(&import(lattice, all)).unwrap())
    };
    let all: Vec<_> = (0..VOLUME * SITE_NUMBERS).map(|i| (i as f64 + 0.1) / 7.0).collect();
    let original = of(&all, SIZE, WHOLE);
    // From the documented formula, in Python. Stored results rely on it.
    assert_eq!(original, "nh-ecaa8577fc8fe2bf39f76910f9f2c65f");
    assert_eq!(of(&all, SIZE, [1, 2, 3, 1]), original);
    assert_ne!(of(&all, [2, 4, 8, 6], WHOLE), original);

    let mut changed = [all.clone(), all.clone(), all.clone(), all];
    changed[0][9999] = changed[0][9999].next_up();
    changed[1][..2 * SITE_NUMBERS].rotate_left(SITE_NUMBERS);
    changed[2][..36].rotate_left(18);
    changed[3][..2].iter_mut().for_each(|number| *number = -*number);
    changed.iter().for_each(|all| assert_ne!(of(all, SIZE, WHOLE), original));
}

#[test]
fn a_file_holds_the_links_that_it_was_written_from_and_no_others() {
    let mut other = field(SIZE);
    other[..36].rotate_left(18);
    on_grid(SIZE, WHOLE, |lattice| {
        for target in targets() {
            let stored = stored(&plain::file(target, SIZE, &field(SIZE)));
            let file = GaugeFile::open(stored.path(), None, None, lattice.comm()).unwrap();
            assert!(file.holds(&import(lattice, &field(SIZE))).unwrap(), "{target:?}");
            assert!(!file.holds(&import(lattice, &other)).unwrap(), "{target:?}");
        }
    });
}

#[test]
fn the_stamp_lasts_until_the_file_is_changed() {
    let (stored, bytes) = (stored(b""), written(Format::Openqcd));
    let open = || GaugeFile::open(stored.path(), None, None, &*single()).unwrap();
    fs::write(&stored, &bytes).unwrap();
    let before = open();
    let modified = stored.path().metadata().unwrap().modified().unwrap();
    before.prefetch(&Geometry::new(SIZE, None, 1, 2).unwrap());
    assert_eq!(open().stamp(), before.stamp());

    // Past the coarsest tick of a kernel's clock. The header, the length and the date then stay.
    std::thread::sleep(std::time::Duration::from_millis(20));
    let last = bytes.len() - 8;
    fs::write(&stored, [&bytes[..last], &[!bytes[last]], &bytes[last + 1..]].concat()).unwrap();
    stored.as_file().set_modified(modified).unwrap();
    assert_ne!(open().stamp(), before.stamp());
}
