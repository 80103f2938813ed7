//! A deck as people save it gives the result of a clean one, or a message that names the cause.

use std::fs;

use crate::files::{generate, reading_deck};
use crate::harness::{ONE_RANK, Scratch, assert_same, read_json};

#[test]
fn windows_line_ends_integers_and_spaces_in_paths_change_nothing() {
    let scratch = Scratch::new();
    let file = generate(1).0;
    let clean = reading_deck();
    fs::write(scratch.path("cfg.1"), &file).unwrap();
    let expected = scratch.measure(ONE_RANK, &clean, &[], "cfg.1");

    // The brackets would be a pattern's in `files`.
    fs::create_dir(scratch.path("β 6,0 [old]")).unwrap();
    fs::write(scratch.path("β 6,0 [old]/my cfg.1"), &file).unwrap();
    let typed = (clean.replace("'cfg.1'", "\"β 6,0 [old]/my cfg.1\""))
        .replace("width = 1.0", "width = 1")
        .replace("kappa = 0.11", "\tkappa=1.1E-1  # κ ")
        .replace("[1, 1, 1]]", "\n  [+1, 1, 1],\n]");
    let saved = format!("\u{feff}{}", typed.trim_end().replace('\n', "\r\n"));
    let mut arguments = scratch.arguments(&saved, &["run.output=my results"]);
    fs::rename(scratch.path("deck.toml"), scratch.path("my deck.toml")).unwrap();
    arguments[0] = "my deck.toml".into();
    scratch.spawn(scratch.command(1).args(arguments)).finish().ends_with(0);

    let found = read_json(&scratch.path("my results/results/my cfg.1.json"));
    assert_same(&found["mesons"], &expected["mesons"], "the mesons");
}

#[test]
fn what_is_not_toml_in_utf8_is_refused_with_the_cause() {
    let clean = "[lattice]\nsize = [4, 4, 4, 4]\n[gauge]\nstart = \"cold\"\n[flow]\ntime = 0.5\n";
    let typed = |right: &str, wrong: &str| clean.replace(right, wrong).into_bytes();
    let utf16 = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (bytes, cause) in [
        (utf16, "save it with the encoding UTF-8"),
        ([b"# \xb5\n", clean.as_bytes()].concat(), "not UTF-8 text at line 1"),
        (typed("\"cold\"", "“cold”"), "straight quotes"),
        (typed("\"cold\"", "cold"), "must be quoted"),
        (typed("time = ", "time\u{a0}= "), "U+00A0"),
        (typed("0.5", "−0.5"), "U+2212"),
        (typed("0.5", "0,5"), "0.5"),
        (typed("0.5", ".5"), "0.5"),
        (typed("0.5", "5d-1"), "1e-10"),
        (typed("start = \"cold\"", r#"file = "C:\data\cfg""#), "single quotes"),
        (typed("start = \"cold\"", "file = '~/cfg'"), "not expanded"),
    ] {
        let scratch = Scratch::new();
        fs::write(scratch.path("deck.toml"), bytes).unwrap();
        scratch.latqcd(1, &["check", "deck.toml"]).ends_with(2).says(cause);
    }
}
