//! The results of an output folder, gathered by observable.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use serde_json::{Value, json};

use super::chains::{Chains, Table};
use super::tracks::Tracks;
use super::trajectories::Stretch;
use crate::deck::Deck;
use crate::export::stored::{self, Flow, Stored};

/// Every table has a row for each configuration on which its observable was measured.
#[derive(Default)]
pub struct Ensemble {
    pub chains: Chains,
    pub lattice: [usize; 4],
    pub open: bool,
    /// The deck of the last result, as it was run.
    pub deck: String,
    pub plaquette: Table,
    /// The modulus of the Polyakov loop.
    pub polyakov: Table,
    pub flow_times: Vec<f64>,
    /// t²E at those times.
    pub flow: Table,
    /// At the last flow time.
    pub charge: Table,
    pub wilson_loops: BTreeMap<[usize; 2], Table>,
    /// The plaquette after every update, one chain after the other.
    pub updates: Vec<f64>,
    pub stretches: Vec<Stretch>,
    pub tracks: Tracks,
    pub notes: Vec<String>,
    /// What all results must share, and the first that had it.
    shared: HashMap<String, (Value, usize)>,
}

impl Ensemble {
    /// Leaves out the first `skip` configurations of each chain. Every error is one of input.
    pub fn read(output: &Path, skip: usize) -> Result<Self, String> {
        let results = output.join(stored::RESULTS);
        let hint = "name the run.output folder of a run that has finished a configuration";
        let names = stored::names(output)
            .map_err(|error| format!("cannot list {}: {error}; {hint}", results.display()))?;
        if names.is_empty() {
            return Err(format!("{} holds no results; {hint}", results.display()));
        }
        let mut ensemble = Self { chains: Chains::of(names, skip), ..Self::default() };
        if ensemble.chains.names.is_empty() {
            return Err(format!("--skip {skip} leaves no result of {}", results.display()));
        }
        ensemble.notes.extend(ensemble.chains.uneven());

        let (mut deck, mut fingerprints, mut twins) = (None, HashMap::new(), None);
        for (index, name) in ensemble.chains.names.clone().iter().enumerate() {
            let path = stored::path(output, name);
            let refuse = |why: String| {
                format!("cannot use {}: {why}; move it out of the folder", path.display())
            };
            let mut result = Stored::read(&path).map_err(refuse)?;
            if index == 0 || result.run.deck != ensemble.deck {
                ensemble.deck = std::mem::take(&mut result.run.deck);
                deck = Deck::parse(&ensemble.deck, name, &[]).ok();
                let facts = deck.iter().flat_map(physics);
                facts
                    .into_iter()
                    .try_for_each(|fact| ensemble.share(fact, index))
                    .map_err(refuse)?;
                if deck.is_none() && !ensemble.notes.iter().any(|note| note == NO_DECK) {
                    ensemble.notes.push(NO_DECK.into());
                }
            }
            // Links that a chain has kept through rejections rightly count again.
            let verdicts = result.chain.as_ref().and_then(|chain| chain.accepted.as_ref());
            let is_kept = verdicts.is_some_and(|all| !all.is_empty() && !all.contains(&true));
            if let Some(links) = result.configuration.fingerprint.take().filter(|_| !is_kept) {
                let other = fingerprints.insert(links, name.clone());
                twins = twins.or(other.map(|other| format!("{other} and {name}")));
            }
            ensemble.add(index, result, deck.as_ref()).map_err(refuse)?;
        }
        ensemble.notes.extend(twins.map(|twins| {
            format!("{twins} belong to the same links, which count twice; remove such copies")
        }));
        Ok(ensemble)
    }

    fn add(&mut self, index: usize, result: Stored, deck: Option<&Deck>) -> Result<(), String> {
        let links = &result.configuration;
        self.share(("lattice".into(), json!(links.lattice)), index)?;
        self.lattice = links.lattice;
        self.open = deck.is_some_and(|deck| deck.lattice.is_open());

        self.plaquette.insert(index, vec![links.plaquette]);
        if let Some([re, im]) = links.polyakov.filter(|_| !self.open) {
            self.polyakov.insert(index, vec![re.hypot(im)]);
        }
        if let Some(flow) = &result.flow {
            // Other steps reach the same times with other rounding.
            let times: Vec<_> = flow.t.iter().map(|t| (t * 1e9).round()).collect();
            self.share(("list of flow times".into(), json!(times)), index)?;
            let energies = self.energies(flow).into_iter().zip(&flow.t);
            self.flow.insert(index, energies.map(|(e, t)| t * t * e).collect());
            self.charge.extend(flow.q.last().map(|&q| (index, vec![q])));
            self.flow_times.clone_from(&flow.t);
        }
        for found in &result.wilson_loops {
            let table = self.wilson_loops.entry([found.r, found.t]).or_default();
            table.insert(index, vec![found.value]);
        }
        self.updates.extend(result.chain.iter().flat_map(|chain| &chain.plaquette));
        self.tracks.add(index, &result, deck);
        if let Some(chain) =
            result.chain.filter(|c| c.delta_h.as_ref().is_some_and(|d| !d.is_empty()))
        {
            let thermalize =
                deck.and_then(|deck| deck.generate.as_ref()).map_or(0, |g| g.thermalize);
            let is_thermalisation = chain.update.first().is_some_and(|&first| first <= thermalize);
            self.stretches.push(Stretch { index, is_thermalisation, chain });
        }
        Ok(())
    }

    /// The clover energy density. On an open lattice only the middle half of the slices counts.
    fn energies(&self, flow: &Flow) -> Vec<f64> {
        if !self.open || flow.e_clover_slices.is_empty() {
            return flow.e_clover.clone();
        }
        let [x, y, z, t] = self.lattice.map(|extent| extent as f64);
        let edge = self.lattice[3] / 4;
        let sites = x * y * z * (t - 2.0 * edge as f64);
        let mean = |row: &Vec<f64>| row[edge..row.len() - edge].iter().sum::<f64>() / sites;
        flow.e_clover_slices.iter().map(mean).collect()
    }

    fn share(&mut self, (what, value): (String, Value), index: usize) -> Result<(), String> {
        let (known, first) = self.shared.entry(what.clone()).or_insert((value.clone(), index));
        if *known == value {
            return Ok(());
        }
        let first = &self.chains.names[*first];
        Err(format!("its {what} differs from that of {first}, so the two cannot be averaged"))
    }
}

const NO_DECK: &str = "a result holds no deck that can be read, so time is taken to be periodic";

/// What gives the observables their meaning.
fn physics(deck: &Deck) -> Vec<(String, Value)> {
    let mut facts = vec![("lattice.time_boundary".into(), json!(deck.lattice.time_boundary))];
    if let Some(chain) = &deck.generate {
        facts.push(("generate.action".into(), json!(chain.action)));
        facts.push(("generate.beta".into(), json!(chain.beta)));
        facts.push(("generate.hmc.sea".into(), json!(deck.sea())));
    }
    let of_quark = |name: &str| {
        let mut quark = json!(deck.quarks[name]);
        quark["solver"].take();
        (format!("[quark.{name}]"), quark)
    };
    facts.extend(deck.sea().into_keys().map(of_quark));
    facts.extend(deck.wilson_loops.map(|loops| ("wilson_loops.links".into(), json!(loops.links))));
    for (quarks, source, sink) in deck.contractions() {
        facts.extend(quarks.iter().map(|name| of_quark(name)));
        let table = &deck.sources[source];
        facts.push((format!("[source.{source}]"), json!([table.kind, table.smear])));
        facts.push((format!("[sink.{sink}]"), json!(deck.sink(sink))));
    }
    facts
}
