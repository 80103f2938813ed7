//! Damaged files never panic or hang, and those that are accepted give the links of the original.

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
        let (piece, word) = (pieces[below(rng, pieces.len())], WORDS[below(rng, WORDS.len())]);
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

/// `LATQCD_MUTATIONS` sets the number of rounds for each format.
#[test]
fn mutated_files_are_refused_or_give_the_same_links() {
    let rounds = std::env::var("LATQCD_MUTATIONS").map_or(1500, |n| n.parse().unwrap());
    let (all, stored) = (field(SMALL), stored(b""));
    let lattice = &on_lattice(cpu(), SMALL, Split::ranks(WHOLE), Lattice::clone)[0];
    let rng = &mut TestRng::from_seed(RngAlgorithm::XorShift, b"a seed for files");
    for format in FORMATS {
        let original = |target: Target| {
            let ours = self::stored(b"");
            write_gauge(ours.path(), target, &import(lattice, &all)).unwrap();
            [fs::read(ours).unwrap(), plain::file(target, SMALL, &all)].map(|bytes| {
                let file = GaugeFile::open(self::stored(&bytes).path(), None, None, &*single());
                let start = file.unwrap().readings().first.offset as usize;
                (bytes, start..start + 32 * target.encoding.site_bytes())
            })
        };
        let originals: Vec<_> =
            targets().filter(|t| t.format == format).flat_map(original).collect();
        let mut accepted = 0;
        for _ in 0..rounds {
            let (mut bytes, links) = originals[below(rng, originals.len())].clone();
            mutate(&mut bytes, links, rng);
            stored.as_file().write_all_at(&bytes, 0).unwrap();
            stored.as_file().set_len(bytes.len() as u64).unwrap();
            let attempt = || lattice.device().install(|| open_and_load(stored.path(), lattice));
            match attempt() {
                Ok(loaded) => {
                    // Without a checksum, damage can hide below the limit on unitarity.
                    let slack = if loaded.checksums.is_empty() { 1e-3 } else { 1e-6 };
                    let found = loaded.gauge.export().unwrap();
                    assert!(
                        found.iter().zip(&all).all(|(a, b)| (a - b).abs() < slack),
                        "{bytes:?}"
                    );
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
        assert!(
            (1..rounds - rounds / 4).contains(&accepted),
            "{accepted} were accepted as {format}"
        );
    }
}

#[test]
#[ignore = "slow"]
fn long_a_million_mutations_of_each_format_fit_in_256_mib_and_half_an_hour() {
    let test = "io::tests::mutations::mutated_files_are_refused_or_give_the_same_links";
    let limited = "ulimit -d 262144 && exec timeout 1800 \"$0\" --exact \"$1\"";
    let mut command = Command::new("sh");
    command.args(["-c", limited]).arg(std::env::current_exe().unwrap()).arg(test);
    let output = command.env("LATQCD_MUTATIONS", "1000000").output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && text.contains("1 passed"), "{}\n{text}", output.status);
}
