//! What results must agree in to be averaged: the ensemble, and the meaning of their observables.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::measured::Measured;
use crate::deck::Deck;
use crate::gauge::{FlowAction, GaugeAction};
use crate::quarks::{Source, SourceKind};
use crate::tasks::{DistillationTable, WilsonLoops};

/// By the name of a key or a table: its value, and the label of the first result that had it.
#[derive(Default)]
pub struct SharedPhysics(HashMap<String, (Value, String)>);

impl SharedPhysics {
    /// Refuses a result whose observables mean something else than those of an earlier one.
    pub fn require(&mut self, result: &Measured) -> Result<(), String> {
        let Measured { stored, decks, label, .. } = result;
        let mut facts = vec![("lattice".into(), json!(stored.configuration.lattice))];
        facts.extend(decks.generating().map(physics_of_links).unwrap_or_default());
        facts.extend(decks.measuring.iter().flat_map(physics_of_measurements));
        let action = stored.flow.as_ref().map(|flow| flow.action.unwrap_or(FlowAction::Wilson));
        facts.extend(action.map(|action| ("flow.action".into(), json!(action))));
        for (what, value) in facts {
            let entry = self.0.entry(what.clone());
            let (known, first) = entry.or_insert_with(|| (value.clone(), label.clone()));
            if *known != value {
                return Err(format!(
                    "its {what} differs from that of {first}, so the two cannot be averaged"
                ));
            }
        }
        Ok(())
    }

    /// Whether static quarks are known to feel the plain Coulomb potential of the Wilson action.
    pub fn has_plain_wilson_lines(&self) -> bool {
        let fact = |what: &str| self.0.get(what).map(|(value, _)| value);
        fact("generate.action") == Some(&json!(GaugeAction::Wilson))
            && fact("wilson_loops.links")
                .is_some_and(|links| links.is_null() || links["spatial"] == true)
    }
}

/// What defines the ensemble.
fn physics_of_links(deck: &Deck) -> Vec<(String, Value)> {
    let Some(chain) = &deck.generate else { return Vec::new() };
    // The names of the sea quarks do not matter.
    let flavours = |(name, count)| vec![physics_of_quark(deck, name).to_string(); count];
    let mut sea: Vec<_> = deck.sea().into_iter().flat_map(flavours).collect();
    sea.sort();
    vec![
        ("generate.action".into(), json!(chain.action)),
        ("generate.c1".into(), json!(chain.c1)),
        ("generate.cg".into(), json!(chain.cg)),
        ("generate.beta".into(), json!(chain.beta)),
        ("generate.hmc.sea".into(), json!(sea)),
    ]
}

/// What gives the observables their meaning.
fn physics_of_measurements(deck: &Deck) -> Vec<(String, Value)> {
    let mut facts = vec![("lattice.time_boundary".into(), json!(deck.lattice.time_boundary))];
    facts.extend(
        deck.all::<WilsonLoops>().map(|loops| ("wilson_loops.links".into(), json!(loops.links))),
    );
    for &DistillationTable { vectors, links, .. } in deck.all() {
        facts.push(("distillation.vectors".into(), json!(vectors)));
        facts.push(("distillation.links".into(), json!(links)));
    }
    let Deck { usage, sources, .. } = deck;
    facts.extend(
        usage.quarks.iter().map(|name| (format!("[quark.{name}]"), physics_of_quark(deck, name))),
    );
    for name in &usage.sources {
        let Source { kind, smear, momentum, .. } = sources[name];
        facts.push((format!("[source.{name}]"), json!([kind, smear])));
        facts.extend(momentum.map(|momentum| (format!("source.{name}.momentum"), json!(momentum))));
        if matches!(kind, SourceKind::Wall | SourceKind::CornerWall | SourceKind::Momentum) {
            facts.push((format!("gauge for [source.{name}]"), json!(deck.gauge())));
        }
    }
    let sink = |name| (format!("[sink.{name}]"), json!(deck.definitions().sink(name)));
    facts.extend(usage.sinks.iter().map(|name| sink(name.as_str())));
    facts
}

fn physics_of_quark(deck: &Deck, name: &str) -> Value {
    let mut quark = json!(deck.quarks[name]);
    quark["solver"].take();
    quark
}
