//! Several cards and nodes, through a stand-in for the CUDA driver.

mod compilers;
mod sharing;
mod transports;

use std::sync::OnceLock;

use serde_json::Value;

use crate::harness::{Cluster, Outcome, Scratch, assert_same};

pub const DECK: &str = include_str!("decks/cards.toml");

/// The least that uses a card. Its result is called `cold`.
const UNIT_LINKS: &str = "lattice.size = [2, 2, 4, 8]\ngauge.start = 'cold'";

/// With the ranks on the nodes 0, 0, 1, 1, z stays within a node and t goes across.
pub const Z_AND_T: &str = "lattice.ranks=[1,1,2,2]";

/// Runs a deck that must succeed on the cards, and returns how it ended and its result.
#[track_caller]
fn measure(cluster: &Cluster, deck: &str, settings: &[&str]) -> (Outcome, Value) {
    let scratch = Scratch::new();
    let outcome = cluster.run(&scratch, deck, settings);
    outcome.ends_with(0);
    let result = scratch.result("cfg.1");
    assert_eq!(result["run"]["backend"], "gpu");
    (outcome, result)
}

#[track_caller]
fn assert_same_physics(result: &Value, expected: &Value) {
    for part in ["configuration", "chain", "mesons"] {
        assert_same(&result[part], &expected[part], part);
    }
}

/// The result of [`DECK`] on one rank.
fn on_one_card() -> &'static Value {
    static RESULT: OnceLock<Value> = OnceLock::new();
    RESULT.get_or_init(|| measure(&Cluster::new().unwrap(), DECK, &[]).1)
}

/// A result of [`DECK`] has the bits that one rank gives.
#[track_caller]
pub fn assert_as_on_one_card(result: &Value) {
    assert_same_physics(result, on_one_card());
}

/// What ties the other tests to something that owes nothing to the stand-in.
#[test]
fn the_stand_in_card_agrees_with_the_cpu() {
    let Some(_) = Cluster::new() else { return };
    let scratch = Scratch::new();
    scratch.run(1, DECK, &["run.backend=cpu"]).ends_with(0);
    let on_cpu = scratch.result("cfg.1");
    assert_same(&on_one_card()["configuration"], &on_cpu["configuration"], "the links");
    let [card, cpu] =
        [on_one_card(), &on_cpu].map(|result| crate::harness::reals(&result["mesons"][0]["re"]));
    assert_eq!(card.len(), 8);
    for (card, cpu_value) in card.iter().zip(&cpu) {
        // Each propagator is off by about the tolerance, in units of the largest slice.
        assert!((card - cpu_value).abs() < 1e-7 * cpu[0], "{card} is not {cpu_value}");
    }
}
