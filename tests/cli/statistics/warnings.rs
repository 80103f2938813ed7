//! Every observable has its history, and a note where its error may be too small.

use serde_json::{Value, json};

use super::{assert_notes, notes_with, number};
use crate::harness::{Scratch, list, real, reals};
use crate::report::{entry, invent};

fn scale(correlator: &mut Value, factor: impl Fn(usize) -> f64) {
    let values = reals(&correlator["re"]).into_iter().enumerate();
    correlator["re"] = values.map(|(t, value)| value * factor(t)).collect();
}

#[test]
fn a_charge_that_never_leaves_its_sector_is_named() {
    let scratch = Scratch::new();
    invent(&scratch, "moving", 100, |_, _| ());
    invent(&scratch, "stuck", 100, |result, noise| {
        result["flow"]["q"] = json!(vec![-1.85 + 0.03 * noise.draw(); 17]);
    });
    let found = scratch.report();
    assert_notes(&found, &["frozen", "(Q = -2 in stuck)"]);
    assert!(found["plaquette"].is_object());
}

#[test]
fn an_exceptional_configuration_is_named() {
    let scratch = Scratch::new();
    invent(&scratch, "cfg", 60, |result, _| {
        if number(result) == 23 {
            scale(&mut result["mesons"][0], |t| 1.4f64.powi(t.min(32 - t) as i32));
        }
    });
    let found = scratch.report();
    assert_notes(&found, &["cfg.23 is an exceptional configuration", "pion"]);
    assert_eq!(notes_with(&found, "exceptional").len(), 1);
}

#[test]
fn each_observable_has_its_history_and_its_own_test_of_autocorrelation() {
    for (slow, note) in
        [("polyakov", "Polyakov loop"), ("loop", "r = 2, t = 1"), ("mass", "nucleon")]
    {
        let scratch = Scratch::new();
        invent(&scratch, "cfg", 200, |result, noise| {
            let wave = (number(result) as f64 / 20.0).sin();
            let drift = |which: &str| if which == slow { wave } else { 0.0 };
            let mut value = |which: &str| 0.2 + 0.01 * noise.draw() + 0.03 * drift(which);
            result["configuration"]["polyakov"] = json!([value("polyakov"), 0.0]);
            result["wilson_loops"] = json!([
                {"r": 1, "t": 1, "value": value("")}, {"r": 2, "t": 1, "value": value("loop")},
            ]);
            scale(&mut result["baryons"][0], |t| (0.04 * drift("mass") * t as f64).exp());
        });
        let found = scratch.report();
        assert_notes(&found, &[note, "independent"]);
        assert_eq!(list(&found["notes"]).len(), 1, "{}", found["notes"]);

        let (nucleon, wilson_loop) =
            (entry(&found["masses"], "nucleon"), &found["wilson_loops"][1]);
        let named = ["plaquette", "polyakov_modulus", "charge", "t0", "w0"]
            .map(|key| (&found[key], &found["histories"][key]));
        let own = [nucleon, wilson_loop].map(|estimate| (estimate, &estimate["history"]));
        for (estimate, history) in named.into_iter().chain(own) {
            let mean = reals(history).iter().sum::<f64>() / 200.0;
            assert!((mean - real(&estimate["value"])).abs() < 1e-12);
        }
    }
}

#[test]
fn a_chain_at_the_deconfinement_transition_is_too_short_for_its_polyakov_loop() {
    let scratch = Scratch::new();
    let deck = "lattice.size = [8, 8, 8, 4]\ngauge.start = 'cold'\ngenerate = { beta = 5.69, \
                thermalize = 30, separation = 1, configurations = 60, save = 'none' }";
    scratch.run(1, deck, &[]).ends_with(0);
    assert_notes(&scratch.report(), &["Polyakov loop", "independent"]);
}
