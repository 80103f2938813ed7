//! Lattices whose sites or bytes cannot be counted in 32 bits.

use std::os::unix::fs::FileExt;

use super::super::checksum::Kind;
use super::super::payload::Payload;
use super::super::share::Share;
use super::*;
use crate::lattice::{Field, Sites};
use crate::math::random::Key;

const HUGE: [usize; 4] = [256, 256, 256, 512];

/// The 2⁴ box of one rank among 2²⁹. Nothing that is tested here talks to the others.
fn corner_box(rank: usize) -> Lattice {
    let geometry = Geometry::new(HUGE, Some(HUGE.map(|n| n / 2)), rank, 1 << 29).unwrap();
    Lattice::with_geometry(geometry, single(), &cpu().open(None)).unwrap()
}

#[test]
fn sites_that_are_2_to_the_32_apart_get_different_random_numbers() {
    let noise = |rank| {
        let lattice = corner_box(rank);
        let mut field = Field::new(&lattice, Sites::All { halo: 0 }, 2);
        let mut numbers = [0.0; 32];
        field.fill_with_noise(Key::new(1, "test", ""), 0).unwrap();
        field.export(&mut numbers, 0).unwrap();
        (natural(lattice.geometry().origin(), HUGE), numbers)
    };
    let [(first, here), (second, there)] = [0, 1 << 28].map(noise);
    assert_eq!(second - first, 1 << 32);
    assert!(here.iter().all(|number| !there.contains(number)));
}

#[test]
fn the_last_link_of_2_to_the_33_sites_is_found_and_checksummed() {
    // The file is sparse: 2.5 TB of which one word is stored.
    let stored = stored(&milc::head(HUGE, ByteOrder::Big, [0; 2]));
    let word = 0x3f80_0001u32;
    let length = 96 + (288 << 33);
    stored.as_file().write_all_at(&word.to_be_bytes(), length - 4).unwrap();
    let file = GaugeFile::open(stored.path(), None, None, &*single()).unwrap();
    assert_eq!(file.size(), HUGE);

    let share = Share::new(stored.as_file(), &file.readings().first, HUGE.map(|n| n - 2), [2; 4]);
    let mut bytes = Vec::new();
    let number = (72u64 << 33) - 1;
    let words = share.read(0, &mut bytes).unwrap();
    assert_eq!((bytes.len(), bytes.last_chunk()), (16 * 288, Some(&word.to_be_bytes())));
    assert_eq!(words, [29, 31].map(|n| word.rotate_left((number % n) as u32)));

    let site = (1 << 33) - 1;
    let encoding = Encoding::big_endian(Precision::Single);
    let crc = crc32fast::hash(&bytes[..288]);
    let expected = [29, 31].map(|n| crc.rotate_left((site % n) as u32));
    assert_eq!(Kind::Scidac.of_run(site, &bytes[..288], encoding), expected);
}

#[test]
fn the_last_rank_s_items_end_the_file_in_every_format() {
    for Target { format, encoding } in FORMATS.map(Target::from) {
        let payload = Payload::new(format, 0, HUGE, encoding).unwrap();
        let window = payload.arrangement().items_of(HUGE, HUGE.map(|n| n - 64), [64; 4]);
        let last = window.runs(window.chunks() - 1).last().unwrap();
        let end = (last.first + last.items.len() as u64) * payload.item_bytes() as u64;
        assert_eq!(end, (encoding.site_bytes() as u64) << 33, "{format}");
    }
}

/// It needs 7 GB of memory, and as much in the temporary folder.
#[test]
#[ignore = "large"]
fn long_a_file_of_6_gb_reads_back_exactly() {
    let size = [48, 48, 48, 96];
    let file = stored(b"");
    // The last links lie beyond 2³² bytes, and are compared without the fingerprint too.
    let describe = |gauge: &Gauge| {
        let geometry = gauge.lattice().geometry();
        let last =
            std::array::from_fn(|mu| (geometry.origin()[mu] + geometry.local()[mu]) as isize - 1);
        let last = gauge.on_host().unwrap().at(last, 3);
        (fingerprint(gauge).unwrap(), gauge.plaquette().unwrap(), last)
    };
    let before = on_lattice(cpu(), size, Split::ranks([1, 1, 1, 2]), |lattice| {
        let gauge = Gauge::hot(lattice, Key::new(1, "test", "")).unwrap();
        write_gauge(file.path(), Format::Ildg, &gauge).unwrap();
        describe(&gauge)
    });
    assert!(file.path().metadata().unwrap().len() > 6_100_000_000);
    let after = on_grid(size, WHOLE, |lattice| {
        describe(&open_and_load(file.path(), lattice).unwrap().gauge)
    });
    assert_eq!(after, before[1]);
}
