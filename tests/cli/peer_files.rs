//! Files that other programs write, and what their readers ask of ours.
//!
//! The files are made here from the formats' descriptions, around the links of a short chain.

use std::array::from_fn;
use std::fs;

use num_complex::Complex64;
use serde_json::Value;

use crate::harness::{CHAIN, ONE_RANK, Outcome, Scratch, offset_of, real};

/// Unequal extents expose swapped axes.
const SIZE: [usize; 4] = [4, 2, 6, 8];
const VOLUME: usize = 4 * 2 * 6 * 8;

type Record = (String, Vec<u8>);
type Matrix = [[Complex64; 3]; 3];

/// A folder with the ILDG file `ours`, and what the run said of its links.
struct Sample {
    scratch: Scratch,
    records: Vec<Record>,
    described: Value,
}

impl Sample {
    fn new() -> Self {
        let scratch = Scratch::new();
        let result =
            scratch.measure(ONE_RANK, CHAIN, &[&format!("lattice.size={SIZE:?}")], "cfg.1");
        let bytes = scratch.saved_configuration();
        fs::write(scratch.path("ours"), &bytes).unwrap();
        Self { scratch, records: records(&bytes), described: result["configuration"].clone() }
    }

    fn record(&self, kind: &str) -> &[u8] {
        &self.records.iter().find(|record| record.0 == kind).expect(kind).1
    }

    /// The 144 big-endian bytes of U_μ(x).
    fn link(&self, [x, y, z, t]: [usize; 4], mu: usize) -> &[u8] {
        let site = x + SIZE[0] * (y + SIZE[1] * (z + SIZE[2] * t));
        &self.record("ildg-binary-data")[144 * (4 * site + mu)..][..144]
    }

    fn converted(&self, format: &str) -> Vec<u8> {
        self.scratch.latqcd(1, &["convert", "ours", format, "--format", format]).ends_with(0);
        fs::read(self.scratch.path(format)).unwrap()
    }

    fn inspect(&self, ranks: usize, bytes: &[u8]) -> Outcome {
        fs::write(self.scratch.path("theirs"), bytes).unwrap();
        self.scratch.latqcd(ranks, &["inspect", "--json", "theirs"])
    }

    /// The file is read in this format, and has our links to the bit.
    #[track_caller]
    fn assert_reads(&self, ranks: usize, bytes: &[u8], format: &str) -> Outcome {
        let outcome = self.inspect(ranks, bytes);
        let found: Value = serde_json::from_str(&outcome.ends_with(0).stdout).unwrap();
        assert_eq!(found["format"], format);
        assert_eq!(found["fingerprint"], self.described["fingerprint"]);
        outcome
    }

    #[track_caller]
    fn assert_sound_but_refused(&self, ranks: usize, bytes: &[u8], cause: &str) {
        let outcome = self.inspect(ranks, bytes);
        outcome.ends_with(2).says_once(cause);
        outcome.require(!outcome.stderr.contains("damaged"), "it calls a sound file damaged");
    }
}

fn records(mut file: &[u8]) -> Vec<Record> {
    let mut records = Vec::new();
    while !file.is_empty() {
        let length = u64::from_be_bytes(file.as_chunks().0[1]) as usize;
        let kind = String::from_utf8_lossy(&file[16..144]).trim_end_matches('\0').to_owned();
        records.push((kind, file[144..][..length].to_vec()));
        file = &file[144 + length.next_multiple_of(8)..];
    }
    records
}

fn lime(records: &[(&str, &[u8])]) -> Vec<u8> {
    let mut file = Vec::new();
    for (kind, content) in records {
        file.extend([0x45, 0x67, 0x89, 0xab, 0, 1, 0, 0]);
        file.extend((content.len() as u64).to_be_bytes());
        file.extend(format!("{kind:\0<128}").bytes());
        file.extend(*content);
        file.resize(file.len().next_multiple_of(8), 0);
    }
    file
}

/// The sites with z fastest, then y, x and t.
fn sites() -> impl Iterator<Item = [usize; 4]> {
    let [lx, ly, lz, _] = SIZE;
    (0..VOLUME).map(move |n| [n / lz / ly % lx, n / lz % ly, n % lz, n / lz / ly / lx])
}

fn little_endian(words: &[[usize; 4]]) -> Vec<u8> {
    words.as_flattened().iter().flat_map(|&word| (word as u32).to_le_bytes()).collect()
}

#[test]
fn our_ildg_file_has_what_grid_qio_tmlqcd_and_lyncs_io_ask_for() {
    let sample = Sample::new();
    // Grid asserts that the last four are there, QIO takes all in this order, and tmLQCD and
    // lyncs_io refuse a record that is repeated.
    let kinds: Vec<_> = sample.records.iter().map(|record| record.0.as_str()).collect();
    let wanted = "scidac-private-file-xml scidac-file-xml scidac-private-record-xml \
                  scidac-record-xml ildg-format ildg-data-lfn ildg-binary-data scidac-checksum";
    assert_eq!(kinds.join(" "), wanted);
    // An XML parser stops at a NUL.
    let format = sample.record("ildg-format");
    assert!(format.ends_with(b"</ildgFormat>") && !format.contains(&0));
    let name = sample.record("ildg-data-lfn");
    assert!(name.starts_with(b"lfn://") && name.iter().all(u8::is_ascii_graphic));
}

#[test]
fn convert_warns_of_little_endian_nersc_and_its_advice_works() {
    let sample = Sample::new();
    let plain = ["convert", "ours", "new", "--format", "nersc", "--overwrite"];
    let little = sample.scratch.latqcd(2, &[&plain[..], &["--endian", "little"]].concat());
    little.ends_with(0).says_once("QDP++, Grid and MILC").says("leave out --endian");
    let advised = sample.scratch.latqcd(1, &plain);
    advised.ends_with(0).require(!advised.stderr.contains("warning"), "it warns");
    let text = String::from_utf8_lossy(&fs::read(sample.scratch.path("new")).unwrap()).into_owned();
    assert!(text.contains("\nFLOATING_POINT = IEEE64BIG\n"));
}

#[test]
fn hirep_files_are_read_and_written() {
    let sample = Sample::new();
    let mut file: Vec<_> = [3u32, 8, 4, 2, 6].into_iter().flat_map(u32::to_be_bytes).collect();
    file.extend(real(&sample.described["plaquette"]).to_be_bytes());
    file.extend(sites().flat_map(|x| [3, 0, 1, 2].map(|mu| sample.link(x, mu)).concat()));
    sample.assert_reads(4, &file, "hirep");
    assert!(sample.converted("hirep") == file);

    let mut damaged = file.clone();
    damaged[28 + 4] ^= 0x10;
    sample.inspect(1, &damaged).ends_with(2).says("states the plaquette");
    file[3] = 2;
    sample.assert_sound_but_refused(1, &file[..28 + 256 * VOLUME], "HiRep file with 2 colours");
}

#[test]
fn milc_files_of_64_bits_are_read_in_either_byte_order() {
    let sample = Sample::new();
    for is_big in [true, false] {
        let mut links = sample.record("ildg-binary-data").to_vec();
        if !is_big {
            links.chunks_mut(8).for_each(<[u8]>::reverse);
        }
        let bytes = |word: u32| if is_big { word.to_be_bytes() } else { word.to_le_bytes() };
        let words = links
            .as_chunks()
            .0
            .iter()
            .map(|word| u32::from_be_bytes(bytes(u32::from_be_bytes(*word))));
        let sum =
            |n: u32| (0..).zip(words.clone()).fold(0, |sum, (i, w)| sum ^ w.rotate_left(i % n));
        let header = [20104, 4, 2, 6, 8].into_iter().chain([0; 17]).chain([sum(29), sum(31)]);
        let mut file: Vec<_> = header.flat_map(bytes).chain(links.iter().copied()).collect();
        sample.assert_reads(2, &file, "milc");
        file[1000] ^= 1;
        sample.inspect(1, &file).ends_with(2).says("states the checksum");
    }
}

#[test]
fn a_checksum_of_zero_is_no_checksum() {
    let sample = Sample::new();
    let mut nersc = sample.converted("nersc");
    let value = offset_of(&nersc, "CHECKSUM = ") + 11;
    nersc.splice(value..value + 8, *b"0");
    sample.assert_reads(2, &nersc, "nersc").says_once("no checksum");
    // The plaquette still guards the links.
    let end = nersc.len();
    nersc[end - 288..].rotate_left(144);
    sample.inspect(1, &nersc).ends_with(2).says("states the plaquette");

    let mut milc = sample.converted("milc");
    milc[88..96].fill(0);
    sample.inspect(1, &milc).ends_with(0).says_once("no checksum");
}

#[test]
fn a_qio_volume_is_read_if_one_file_holds_all_of_it() {
    let sample = Sample::new();
    let links = sample.record("ildg-binary-data");
    let natural: Vec<_> = (0..VOLUME as u32).flat_map(u32::to_be_bytes).collect();
    let first = |layout: &str, sites: &[u8], links: &[u8]| {
        let description = format!("<scidacFile><dims>4 2 6 8 </dims>{layout}</scidacFile>");
        let mut records = vec![
            ("scidac-private-file-xml", description.as_bytes()),
            ("scidac-sitelist", sites),
            ("scidac-private-record-xml", sample.record("scidac-private-record-xml")),
            ("scidac-binary-data", links),
            ("scidac-checksum", sample.record("scidac-checksum")),
        ];
        records.retain(|(_, content)| !content.is_empty());
        lime(&records)
    };
    sample.assert_reads(1, &first("<multifile>1</multifile>", &[], links), "scidac");
    sample.assert_reads(1, &first("<volfmt>2</volfmt>", &natural, links), "scidac");

    let (sites, later_sites) = natural.split_at(natural.len() / 2);
    let (half, later_half) = links.split_at(links.len() / 2);
    for part in [
        first("<multifile>2</multifile>", sites, half),
        first("<volfmt>2</volfmt>", sites, half),
        lime(&[("scidac-sitelist", later_sites), ("scidac-binary-data", later_half)]),
        lime(&[("scidac-sitelist", later_sites), ("ildg-binary-data", later_half)]),
    ] {
        sample.assert_sound_but_refused(1, &part, "one part of a multi-file SciDAC volume");
    }
    let shuffled = first("<volfmt>1</volfmt>", &[later_sites, sites].concat(), links);
    sample.assert_sound_but_refused(1, &shuffled, "not in natural order");
}

#[test]
fn an_openqcd_block_is_read_if_it_is_the_whole_lattice() {
    let sample = Sample::new();
    let exported = sample.converted("openqcd");
    let (plaquette, links) = exported[16..].split_at(8);
    let file =
        |header: &[[usize; 4]], links: &[u8]| [&little_endian(header), plaquette, links].concat();
    let (whole, half) = ([8, 4, 2, 6], [4, 4, 2, 6]);
    sample.assert_reads(2, &file(&[whole, whole, [0; 4]], links), "openqcd");

    let later = &links[links.len() / 2..];
    let block = file(&[whole, half, [4, 0, 0, 0]], later);
    sample.assert_sound_but_refused(1, &block, "one of 2 blocks");
    let local = file(&[[2, 1, 1, 1], half, [1; 4], [1, 0, 0, 0]], later);
    sample.assert_sound_but_refused(1, &local, "openQCD's local storage");
}

#[test]
fn schroedinger_functional_boundaries_are_named_and_damage_is_not_taken_for_them() {
    let sample = Sample::new();
    let link = |x, mu| -> Matrix {
        let number = |i: usize| f64::from_be_bytes(sample.link(x, mu).as_chunks().0[i]);
        from_fn(|i| from_fn(|j| Complex64::new(number(6 * i + 2 * j), number(6 * i + 2 * j + 1))))
    };
    let step = |mut x: [usize; 4], mu: usize| {
        x[mu] = (x[mu] + 1) % SIZE[mu];
        x
    };
    let product = |a: Matrix, b: Matrix| -> Matrix {
        from_fn(|i| from_fn(|j| (0..3).map(|k| a[i][k] * b[k][j]).sum()))
    };
    // What openQCD's sum gains if the last slice leads to constant diagonal links, and not to the
    // first slice. The boundary's own plaquettes are unit matrices.
    let mut gain = 0.0;
    for x in sites().filter(|x| x[3] == SIZE[3] - 1) {
        for k in 0..3 {
            let phase = |i: usize| Complex64::cis([0.9, -0.2, -0.7][i] / SIZE[k] as f64);
            let boundary =
                from_fn(|i| from_fn(|j| if i == j { phase(i) } else { Complex64::ZERO }));
            let there = product(link(x, k), link(step(x, k), 3));
            let trace = |top: Matrix| -> f64 {
                let back = product(link(x, 3), top);
                (0..9).map(|n| (there[n / 3][n % 3] * back[n / 3][n % 3].conj()).re).sum()
            };
            gain += trace(boundary) - trace(link(step(x, 3), k)) + 3.0;
        }
    }
    let exported = sample.converted("openqcd");
    let stating = |more: f64| {
        let plaquette = f64::from_le_bytes(exported.as_chunks().0[2]) + more;
        [&exported[..16], &plaquette.to_le_bytes(), &exported[24..]].concat()
    };
    for ranks in [1, 4] {
        let file = stating(gain / (6 * VOLUME) as f64);
        sample.assert_sound_but_refused(ranks, &file, "Schrödinger-functional");
    }
    for more in [1e-7, -0.05, 0.25] {
        sample.inspect(1, &stating(more)).ends_with(2).says("it is damaged");
    }
}
