//! One configuration that cannot be measured keeps no other waiting.

use std::fs;

use crate::campaign::{ensemble, read_by};
use crate::folder::{CAMPAIGN, assert_same_output, snapshot};
use crate::harness::{Outcome, Scratch, iterations, read_json};

fn times_said(outcome: &Outcome, text: &str) -> usize {
    outcome.stderr.lines().filter(|line| line.contains(text)).count()
}

#[test]
fn damaged_files_are_named_twice_and_tried_last_and_the_rest_are_measured() {
    let (scratch, unbroken) = (ensemble(&[1, 2, 3, 4]), ensemble(&[1, 2, 3, 4, 5]));
    let deck = format!("gauge.files = 'ens/cfg.*'\n{CAMPAIGN}");
    let restore = |name: &str| fs::copy(unbroken.path(name), scratch.path(name)).unwrap();
    let mut bytes = fs::read(scratch.path("ens/cfg.2")).unwrap();
    let middle = bytes.len() / 2;
    fs::write(scratch.path("ens/cfg.1"), &bytes[..middle]).unwrap();
    bytes[middle] ^= 1;
    fs::write(scratch.path("ens/cfg.2"), bytes).unwrap();

    let outcome = scratch.run(2, &deck, &[]);
    outcome.ends_with(2).says("2 of 4 configurations are not measured");
    assert_eq!(["ens/cfg.1:", "ens/cfg.2: it is damaged"].map(|t| times_said(&outcome, t)), [2, 2]);
    assert_eq!(snapshot(&scratch)["flowr1.ms.dat"].len(), 20 + 2 * (4 + 3 * 3 * 4 * 8));
    assert_eq!(read_json(&scratch.path("out/failed/cfg.2.json"))["status"], 2);
    scratch.latqcd(1, &["check", "deck.toml"]).ends_with(2).says("ens/cfg.1");

    for name in ["ens/cfg.1", "ens/cfg.2", "ens/cfg.5"] {
        restore(name);
    }
    assert_eq!(read_by(scratch.run(1, &deck, &[]).ends_with(0)), ["cfg.5", "cfg.1", "cfg.2"]);
    unbroken.run(1, &deck, &[]).ends_with(0);
    assert_same_output(&scratch, &unbroken);
}

const LIGHT: &str = "
    lattice.size = [2, 2, 2, 4]
    gauge.start = 'hot'
    generate = { beta = 5.0, thermalize = 2, separation = 2, configurations = 6, save = 'none' }
    quark.l = { kappa = 0.15, solver.method = 'cg' }
    source.o = {}
    mesons = [{ quarks = ['l', 'l'], source = 'o' }]";

#[test]
fn a_chain_goes_on_past_a_solve_that_fails_and_keeps_those_links() {
    let (scratch, unbroken) = (Scratch::new(), Scratch::new());
    unbroken.run(1, LIGHT, &[]).ends_with(0);
    let needed = |n: usize| iterations(&unbroken.result(&format!("cfg.{n}")));
    let cap = (1..6).map(needed).fold(0.0, f64::max) - 1.0;
    let hard: Vec<_> = (1..=6).filter(|&n| needed(n) > cap).collect();
    assert!(hard.len() < 6);

    let outcome = scratch.run(2, LIGHT, &[&format!("quark.l.solver.max_iterations={cap}")]);
    outcome.ends_with(1).says("raise max_iterations");
    for number in 1..=6 {
        let name = format!("cfg.{number}");
        assert_eq!(scratch.result_path(&name).exists(), !hard.contains(&number), "{name}");
        let said = times_said(&outcome, &format!("on {name}: cg did not converge"));
        assert_eq!(said, 2 * usize::from(hard.contains(&number)), "{name}");
    }
    let again = scratch.run(1, LIGHT, &[]);
    again.ends_with(0).require(!again.stderr.contains("updating"), "it repeats updates");
    assert_same_output(&scratch, &unbroken);
}

#[test]
fn a_job_gives_up_if_nothing_can_be_measured() {
    let hopeless = ["generate.configurations=99999", "quark.l.solver.max_iterations=1"];
    Scratch::new().run(1, LIGHT, &hopeless).ends_with(1).says("gives up").says("cfg.10:");
}
