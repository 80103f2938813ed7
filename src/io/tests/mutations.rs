//! Damaged files never panic or hang, and those that are accepted keep their unedited links.

use std::os::unix::fs::FileExt;
use std::process::Command;

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::*;

const SMALL: [usize; 4] = [2, 2, 4, 2];

const PIECES: &str = "0|1|2|4|-1|32|64|32768|32769|4294967296|18446744073709551615|1e308|nan|0x|\
    <|>|</|=|\n|\r\n|\0| |é|\u{feff}|<rows>2|<lx>|<volfmt>1|END_HEADER\n|BIG|LITTLE|_3x3|\
    ildg-binary-data|scidac-binary-data|scidac-checksum|ildg-format|xlf-info\0";

const WORDS: [u32; 12] = [0, 1, 2, 3, 4, 8, 20103, 59354, 1 << 15, 1 << 31, 0x7ff8_0000, u32::MAX];

fn below(rng: &mut TestRng, n: usize) -> usize {
    rng.next_u32() as usize % n
}

/// A few edits, most of them in the framing around `links`.
fn mutate(bytes: &mut Vec<u8>, links: std::ops::Range<usize>, rng: &mut TestRng) {
    let (pieces, length): (Vec<_>, _) = (PIECES.split('|').collect(), bytes.len());
    for _ in 0..=below(rng, 3) {
        let at = match below(rng, length - links.len()) {
            _ if below(rng, 16) == 0 => below(rng, length),
            at if at < links.start => at,
            at => at + links.len(),
        };
        let piece = pieces[below(rng, pieces.len())];
        let word = WORDS[below(rng, WORDS.len())];
        let (at, new, replaces) = match below(rng, 16) {
            0 => (at, Vec::new(), usize::MAX),
            1 => (at, Vec::new(), below(rng, 200)),
            2 => (at, piece.repeat(below(rng, 100)).into(), below(rng, 4)),
            3 => (at, bytes.iter().skip(below(rng, length)).take(300).copied().collect(), 0),
            4..6 => (at & !3, word.to_le_bytes().into(), 4),
            6..8 => (at & !3, word.to_be_bytes().into(), 4),
            8..11 => (at, piece.into(), piece.len()),
            11..13 => (at, vec![rng.next_u32() as u8], 1),
            _ => (at, Vec::from_iter(bytes.get(at).map(|byte| byte ^ 1 << below(rng, 8))), 1),
        };
        let (start, end) = (at.min(bytes.len()), at.saturating_add(replaces).min(bytes.len()));
        bytes.splice(start..end, new);
    }
}

/// `LATQCD_MUTATIONS` sets the number of rounds.
fn assert_survives(format: Format) {
    let rounds = std::env::var("LATQCD_MUTATIONS").map_or(1500, |n| n.parse().unwrap());
    let all = field(SMALL);
    let scratch = stored(b"");
    let lattice = &on_lattice(cpu(), SMALL, Split::ranks(WHOLE), Lattice::clone)[0];
    let rng = &mut TestRng::from_seed(RngAlgorithm::XorShift, b"a seed for files");
    let ours_and_plain = |target: Target| {
        let ours = stored(b"");
        write_gauge(ours.path(), target, &import(lattice, &all)).unwrap();
        [fs::read(ours).unwrap(), plain::file(target, SMALL, &all)].map(|bytes| {
            let file = GaugeFile::open(stored(&bytes).path(), None, None, &*single());
            let start = file.unwrap().readings().first.offset as usize;
            (bytes, start..start + 32 * target.encoding.site_bytes())
        })
    };
    let originals: Vec<_> =
        targets().filter(|t| t.format == format).flat_map(ours_and_plain).collect();
    let (mut accepted, mut collisions) = (0, 0);
    lattice.device().install(|| {
        for round in 0..rounds {
            let (original, links) = &originals[below(rng, originals.len())];
            let mut bytes = original.clone();
            mutate(&mut bytes, links.clone(), rng);
            scratch.as_file().write_all_at(&bytes, 0).unwrap();
            scratch.as_file().set_len(bytes.len() as u64).unwrap();
            let load = |file: GaugeFile| {
                Ok((file.load(lattice).map_err(read_error)?, file.readings().first.offset as usize))
            };
            match GaugeFile::open(scratch.path(), None, None, lattice.comm()).and_then(load) {
                Ok((loaded, offset)) => {
                    // An edit can turn a link into another of SU(3), which only a checksum shows. Each
                    // of the three edits may straddle two links.
                    let edited = !bytes[offset..].starts_with(&original[links.clone()]);
                    let found = loaded.gauge.export().unwrap();
                    let differs = |(a, b): &(&[f64], &[f64])| {
                        a.iter().zip(*b).any(|(a, b)| (a - b).abs() > 1e-6)
                    };
                    let changed = found.chunks(18).zip(all.chunks(18)).filter(differs).count();
                    assert!(
                        changed <= if edited { 6 } else { 0 },
                        "{changed} links in round {round}"
                    );
                    collisions += usize::from(edited && !loaded.checksums.is_empty());
                    accepted += 1;
                }
                Err(error) => {
                    let message = error.to_string();
                    assert!(
                        message.len() < 1000 && !message.contains(char::is_control),
                        "{message}"
                    );
                }
            }
        }
    });
    assert!((1..rounds - rounds / 4).contains(&accepted), "{accepted} were accepted");
    // Two flipped bits can cancel in NERSC's plain sum.
    assert!(collisions <= rounds / 100_000, "{collisions} edits passed a checksum");
}

#[test]
fn mutated_lime_files_are_read_or_refused() {
    [Format::Ildg, Format::Scidac].into_iter().for_each(assert_survives);
}

#[test]
fn mutated_nersc_and_milc_files_are_read_or_refused() {
    [Format::Nersc, Format::Milc].into_iter().for_each(assert_survives);
}

#[test]
fn mutated_files_without_a_checksum_are_read_or_refused() {
    [Format::Openqcd, Format::Ddalphaamg, Format::Hirep].into_iter().for_each(assert_survives);
}

#[test]
#[ignore = "slow"]
fn long_a_million_mutations_of_each_format_fit_in_256_mib_and_half_an_hour() {
    let limited = "ulimit -d 262144 && exec timeout 1800 \"$0\" --test-threads=1 \"$1\"";
    let mut command = Command::new("sh");
    command.args(["-c", limited]).arg(std::env::current_exe().unwrap());
    command.arg("io::tests::mutations::mutated_").env("LATQCD_MUTATIONS", "1000000");
    let output = command.output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && text.contains("3 passed"), "{}\n{text}", output.status);
}
