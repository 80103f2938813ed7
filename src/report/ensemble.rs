//! The results of all configurations, gathered by observable.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::chains::{Chain, Chains, Table};
use super::folders::Folders;
use super::identity::KnownLinks;
use super::insertions::Insertions;
use super::measured::{Measured, Replica};
use super::missing::Missing;
use super::options::ReportOptions;
use super::physics::SharedPhysics;
use super::tracks::Tracks;
use super::trajectories::Stretch;
use super::weighing::Weighing;
use super::weights::Weights;
use crate::gauge::FlowAction;
use crate::tasks::{FlowHistory, SolveRow};

/// Every table has a row for each configuration on which its observable was measured.
#[derive(Default)]
pub struct Ensemble {
    /// A note on the first loaded propagator that misses the Dirac equation.
    unverified: Option<String>,
    /// The names of the configurations. A place in this list is a configuration's *index*.
    pub names: Vec<String>,
    /// Each one's number in its replica.
    pub numbers: Vec<Option<u64>>,
    /// Each one's results.
    pub files: Vec<Vec<PathBuf>>,
    pub chains: Chains,
    pub lattice: [usize; 4],
    pub open: bool,
    /// The deck of the last result, as it was run.
    pub deck: Arc<str>,
    pub plaquette: Table,
    /// The modulus of the Polyakov loop.
    pub polyakov: Table,
    pub flow_action: Option<FlowAction>,
    /// Those that all flows share.
    pub flow_times: Vec<f64>,
    /// t²E at those times.
    pub flow: Table,
    /// At the last of them.
    pub charge: Table,
    pub wilson_loops: BTreeMap<[usize; 2], Table>,
    /// The plaquette after every update.
    pub updates: Table,
    pub stretches: Vec<Stretch>,
    pub tracks: Tracks,
    pub insertions: Insertions,
    /// By the index of each configuration, and what they come to.
    pub weighings: Vec<Weighing>,
    pub weights: Option<Weights>,
    /// On weights that are missing unasked, or scatter widely.
    pub weight_notes: Vec<String>,
    pub physics: SharedPhysics,
}

impl Ensemble {
    /// That of output folders, with the configurations that it lacks, and notes.
    pub fn read(
        folders: &[PathBuf],
        options: &ReportOptions,
    ) -> Result<(Self, Vec<Missing>, Vec<String>), String> {
        let Folders { replicas, missing, mut notes } = Folders::read(folders, options)?;
        let mut ensemble = Self::gather(replicas, &mut notes)?;
        ensemble.weight_notes = ensemble.weigh(options, &mut notes)?;
        notes.extend_from_slice(&ensemble.weight_notes);
        ensemble.part_mixed_chains();
        Ok((ensemble, missing, notes))
    }

    /// Links that have several results count once, with the first value of each observable and all
    /// of their sources. The error says which results cannot be averaged.
    fn gather(replicas: Vec<Replica>, notes: &mut Vec<String>) -> Result<Self, String> {
        let mut ensemble = Self::default();
        let mut links = KnownLinks::default();
        let mut copies = Vec::new();
        for replica in replicas {
            let mut members = Vec::new();
            for result in replica.results {
                let new = ensemble.names.len();
                let index = links.index(&result, new);
                if index == new {
                    members.push(index);
                    ensemble.names.push(result.label.clone());
                    ensemble.numbers.push(result.number);
                    ensemble.files.push(Vec::new());
                    ensemble.weighings.push(Weighing::default());
                } else {
                    copies.push(format!("{} and {}", ensemble.names[index], result.label));
                }
                let path = result.path.clone();
                ensemble.files[index].push(path.clone());
                ensemble.add(index, result).map_err(|why| {
                    format!("cannot use {}: {why}; {}", path.display(), replica.remedy)
                })?;
            }
            if !members.is_empty() {
                ensemble.chains.list.push(Chain { name: replica.name, members });
            }
        }
        notes.extend(copies.first().map(|pair| {
            let more = copies.len() - 1;
            let others = if more > 0 { format!("; so do {more} more pairs") } else { "".into() };
            format!("{pair} belong to the same links, which count once{others}")
        }));
        notes.extend(ensemble.unverified.take());
        notes.extend(ensemble.cut_flows());
        notes.extend(ensemble.tracks.uneven());
        Ok(ensemble)
    }

    /// Ends all flows at the last time that they share. Returns a note if some went further.
    fn cut_flows(&mut self) -> Option<String> {
        let shared = self.flow_times.len();
        let longer = self.flow.values().filter(|row| row.len() > shared).count();
        self.flow.values_mut().for_each(|row| row.truncate(shared));
        self.charge.values_mut().for_each(|row| *row = vec![row[shared - 1]]);
        let last = self.flow_times.last().filter(|_| longer > 0)?;
        Some(format!(
            "the flows have different lengths, so all end at t = {last:.4}; run the deck with the longest \
             on every configuration"
        ))
    }

    fn add_flow(&mut self, index: usize, flow: &FlowHistory) -> Result<(), String> {
        if self.flow.is_empty() {
            self.flow_times.clone_from(&flow.t);
            self.flow_action = Some(flow.action.unwrap_or(FlowAction::Wilson));
        }
        // Other steps reach the same times with other rounding.
        let pairs = self.flow_times.iter().zip(&flow.t);
        let shared = pairs.clone().take_while(|(a, b)| (*a - *b).abs() < 1e-9).count();
        // Only the last time of the shorter may lie between two of the longer.
        if shared == 0 || shared + 1 < pairs.len() {
            return Err("its list of flow times differs from that of the others, so they cannot \
                        be averaged"
                .into());
        }
        self.flow_times.truncate(shared);
        let energies = self.energies(flow).into_iter().zip(&flow.t);
        self.flow.insert(index, energies.map(|(e, t)| t * t * e).collect());
        self.charge.extend((!flow.q.is_empty()).then(|| (index, flow.q.clone())));
        Ok(())
    }

    fn add(&mut self, index: usize, result: Measured) -> Result<(), String> {
        self.physics.require(&result)?;
        self.weighings[index].add(&result);
        let Measured { stored, decks, .. } = result;
        let links = &stored.configuration;
        self.lattice = links.lattice;
        self.open = decks.is_open();
        self.deck = decks.text.clone();

        self.plaquette.entry(index).or_insert(vec![links.plaquette]);
        if let Some([re, im]) = links.polyakov.filter(|_| !self.open) {
            self.polyakov.entry(index).or_insert(vec![re.hypot(im)]);
        }
        if let Some(flow) = stored.flow.as_ref().filter(|_| !self.flow.contains_key(&index)) {
            self.add_flow(index, flow)?;
        }
        for found in &stored.wilson_loops {
            let table = self.wilson_loops.entry([found.r, found.t]).or_default();
            table.entry(index).or_insert(vec![found.value]);
        }
        if self.unverified.is_none() {
            self.unverified = stored.solves.iter().find_map(note_on_unverified);
        }
        self.tracks.add(index, &stored, &decks);
        self.insertions.add(index, &stored, &decks);

        let Some(chain) = stored.chain.filter(|_| !self.updates.contains_key(&index)) else {
            return Ok(());
        };
        self.updates.insert(index, chain.plaquette.clone());
        if chain.delta_h.as_ref().is_some_and(|trajectories| !trajectories.is_empty()) {
            let generate = decks.generating().and_then(|deck| deck.generate.as_ref());
            let thermalize = generate.map_or(0, |generate| generate.thermalize);
            let is_thermalisation = chain.update.first().is_some_and(|&first| first <= thermalize);
            self.stretches.push(Stretch { index, is_thermalisation, chain });
        }
        Ok(())
    }

    /// The clover energy density. On an open lattice only the middle half of the slices counts.
    fn energies(&self, flow: &FlowHistory) -> Vec<f64> {
        if !self.open || flow.e_clover_slices.is_empty() {
            return flow.e_clover.clone();
        }
        let [x, y, z, t] = self.lattice.map(|extent| extent as f64);
        let edge = self.lattice[3] / 4;
        let sites = x * y * z * (t - 2.0 * edge as f64);
        let mean = |row: &Vec<f64>| row[edge..row.len() - edge].iter().sum::<f64>() / sites;
        flow.e_clover_slices.iter().map(mean).collect()
    }
}

fn note_on_unverified(solve: &SolveRow) -> Option<String> {
    solve.statistics.is_unverified().then(|| {
        format!(
            "the propagator of {} from {} was loaded from a file that misses the Dirac equation \
             by {:.1e}",
            solve.quark, solve.source, solve.statistics.residual
        )
    })
}
