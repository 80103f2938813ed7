//! Damaged decks and overrides never panic, and those that are accepted survive a round trip.

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::*;

const PIECES: &str = "[|]|[[|]]|{|}|=|.|,|\"|'|'''|#|\n|\r|\r\n|\t|\0|\\|\u{feff}|é|格子|\u{301}|\u{202e}|\
    0|-1|13|1e308|1e-320|nan|inf|9223372036854775807|1979-05-27|true|[]|{}|[[1]]|\"all\"|mass|.0";

const OVERRIDES: [&str; 9] = [
    "run.gpu_memory=1.5 GB",
    "lattice.size=[4, 6, 8, 12]",
    "gauge.file=a b/cfg.100",
    "quark.light.anisotropy={ xi0 = 2.3, nu = 1.1 }",
    "mesons.0.channels=[\"gtg5/g5\", \"all\"]",
    "dslash_test.precision=half",
    "run.output=2024",
    "run.wall_time=1-11:30:00",
    "gauge.files=ens/**/cfg.[0-9]*",
];

fn below(rng: &mut TestRng, n: usize) -> usize {
    rng.next_u32() as usize % n
}

fn mutate(text: &str, rng: &mut TestRng) -> String {
    let pieces: Vec<_> = PIECES.split('|').collect();
    let mut chars: Vec<char> = text.chars().collect();
    for _ in 0..=below(rng, 2) {
        let start = below(rng, chars.len() + 1);
        let word = chars[start..].iter().take_while(|c| c.is_alphanumeric()).count();
        let end = chars.len().min(start + [0, word, word, below(rng, 40)][below(rng, 4)]);
        let piece = pieces[below(rng, pieces.len())];
        let new: Vec<char> = match below(rng, 8) {
            0 => Vec::new(),
            1 => chars.iter().skip(below(rng, chars.len() + 1)).take(30).copied().collect(),
            2 => piece.repeat(below(rng, 200)).chars().collect(),
            _ => piece.chars().collect(),
        };
        chars.splice(start..end, new);
    }
    chars.into_iter().collect()
}

/// `LATQCD_MUTATIONS` sets the number of rounds, for a longer run.
#[test]
fn mutated_decks_are_read_or_refused() {
    let rounds = std::env::var("LATQCD_MUTATIONS").map_or(10_000, |n| n.parse().unwrap());
    let mut texts = vec![FIRST.to_string(), FULL.to_string(), deck(FULL, &[]).as_run()];
    texts.extend([CAMPAIGN.to_string(), deck(CAMPAIGN, &[]).as_run()]);
    texts.push(include_str!("../../../input/selftest.toml").into());
    texts.push(include_str!("../../../input/two_plus_one.toml").into());
    let rng = &mut TestRng::from_seed(RngAlgorithm::XorShift, b"a seed of decks!");
    let mut accepted = 0;
    for round in 0..rounds {
        let text = &texts[below(rng, texts.len())];
        let (text, overrides) = match round % 3 {
            0 => (text.clone(), vec![mutate(OVERRIDES[below(rng, OVERRIDES.len())], rng)]),
            _ => (mutate(text, rng), Vec::new()),
        };
        let survives = || match Deck::parse(&text, "deck.toml", &overrides) {
            Ok(read) => {
                assert_eq!(deck(&read.as_run(), &[]), read);
                let _ = (read.warnings(), read.check_against([4, 6, 8, 12]));
                true
            }
            Err(error) => {
                assert!(error.to_string().starts_with("error: "));
                false
            }
        };
        let outcome = std::panic::catch_unwind(survives);
        accepted += usize::from(outcome.unwrap_or_else(|_| panic!("{text:?} {overrides:?}")));
    }
    assert!((rounds / 20..rounds - rounds / 20).contains(&accepted), "{accepted} were accepted");
}

/// In a process of its own, which has 500 MB and ten minutes.
#[test]
#[ignore]
fn long_a_million_mutated_decks_are_read_or_refused_within_caps() {
    let script =
        "ulimit -v 500000 && ulimit -t 600 && exec \"$0\" mutated_decks_are_read_or_refused";
    let mut command = std::process::Command::new("sh");
    command.args(["-c", script]).arg(std::env::current_exe().unwrap());
    let output = command.env("LATQCD_MUTATIONS", "1000000").output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("ok. 1 passed"), "{output:?}");
}
