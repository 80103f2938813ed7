//! Averages, fits and plots of the results of an ensemble. Nothing here is collective.
//!
//! `measured` reads the result files, `folders` sorts them into replicas, and `missing` finds their
//! gaps. `ensemble` gathers those of one `physics` into tables, with `chains` for their order, `tracks`
//! for the correlators and `insertions` for the three-point functions. `agreement` decides whether the
//! chains may be averaged, and `weights` what each configuration counts for.
//!
//! `figures` then makes the averages. A column of a table becomes a `series`, which carries its error
//! through every function: `scale` makes t₀ and w₀ of the flow, and `spectrum` makes a `fit` to each
//! `effective` mass. `trajectories` follows the HMC, and `doubts` says which errors may be too small.
//! What papers quote is `derived` from the fits, each as a `quantity`, and by the `nature` of the
//! correlators.
//!
//! The [`Report`] is `report.json`; `page` and `summary` only show it.

mod agreement;
mod bisection;
mod chains;
mod decay;
mod derived;
mod doubts;
mod effective;
mod ensemble;
mod figures;
mod fit;
mod folders;
mod identity;
mod insertions;
mod key;
mod listing;
mod measured;
mod missing;
mod nature;
mod options;
mod page;
mod physics;
mod plot;
mod quantity;
mod quark_mass;
mod rows;
mod scale;
mod series;
mod sources;
mod spectrum;
mod summary;
#[cfg(test)]
mod tests;
mod tracks;
mod trajectories;
mod weighing;
mod weight_files;
mod weights;

use std::path::PathBuf;

use indexmap::IndexSet;
use serde::Serialize;

use self::chains::Chain;
use self::derived::gevp::Gevp;
use self::ensemble::Ensemble;
use self::figures::Figures;
use self::key::Key;
pub use self::listing::{ListedChain, ListedConfiguration, Listing};
use self::missing::Missing;
use self::options::FitOptions;
pub use self::options::ReportOptions;
use self::quark_mass::is_needed_for;
use self::series::Estimate;
use self::tracks::Tracks;
use self::weights::Weights;
use crate::error::JobError;
use crate::gauge::FlowAction;
use crate::io::write_atomically;
use crate::params::{checked, quote};

/// The version of the layout of `report.json`.
const FORMAT: u32 = 1;

/// The analysis of an ensemble. It serialises as `report.json`.
#[derive(Serialize)]
pub struct Report {
    format: u32,
    version: &'static str,
    configurations: usize,
    chains: usize,
    lattice: [usize; 4],
    open: bool,
    flow_action: Option<FlowAction>,
    options: ReportOptions,
    notes: Vec<String>,
    missing: Vec<Missing>,
    #[serde(skip_serializing_if = "Option::is_none")]
    weights: Option<Weights>,
    /// If they do not, `joint` has no averages, and `per_chain` has them all.
    chains_agree: bool,
    #[serde(flatten)]
    joint: Figures,
    per_chain: Vec<ChainReport>,
    #[serde(skip)]
    deck: String,
}

#[derive(Serialize)]
struct ChainReport {
    name: String,
    configurations: usize,
    #[serde(flatten)]
    figures: ChainFigures,
}

#[derive(Serialize)]
#[serde(untagged)]
enum ChainFigures {
    Plaquette { plaquette: Estimate },
    All(Box<Figures>),
}

impl Report {
    /// Analyses output folders together. The error says what is wrong with them or with the options.
    pub fn of(folders: &[PathBuf], options: &ReportOptions) -> Result<Self, JobError> {
        let options = checked(options, ReportOptions::settle)?;
        // The threads of the global pool would be missing after a fork.
        let pool = rayon::ThreadPoolBuilder::new().build();
        let pool = pool.map_err(|error| JobError::Failed(error.to_string()))?;
        pool.install(|| Self::analyse(folders, options)).map_err(JobError::Input)
    }

    fn analyse(folders: &[PathBuf], options: ReportOptions) -> Result<Self, String> {
        let (mut ensemble, missing, mut notes) = Ensemble::read(folders, &options)?;
        choose_channels(&mut ensemble.tracks, &options)?;
        let chains_agree = ensemble.chains_agree(&mut notes);
        let chains = &ensemble.chains;
        let joint = if chains_agree {
            Figures::of(&ensemble, chains, &options, &mut notes)
        } else {
            Figures::unaveraged(&ensemble, chains)
        };
        let per_chain = (chains.list.iter())
            .map(|chain| ChainReport::of(&ensemble, chain, chains_agree, &options, &mut notes))
            .collect();
        let report = Self {
            options,
            format: FORMAT,
            version: env!("CARGO_PKG_VERSION"),
            configurations: ensemble.names.len(),
            chains: chains.list.len(),
            lattice: ensemble.lattice,
            open: ensemble.open,
            flow_action: ensemble.flow_action,
            notes,
            missing,
            weights: ensemble.weights.take(),
            chains_agree,
            joint,
            per_chain,
            deck: ensemble.deck.to_string(),
        };
        report.require_used_windows().map(|()| report)
    }

    /// Refuses a window that fits nothing, as one with a misspelt label does.
    fn require_used_windows(&self) -> Result<(), String> {
        let entries = || {
            self.sections().flat_map(|(_, figures)| {
                let levels = figures.derived.gevp.iter().flat_map(Gevp::levels);
                figures.all_entries().chain(levels)
            })
        };
        let is_used =
            |fit: &FitOptions| entries().any(|entry| fit.covers(&entry.key, &entry.members));
        let Some(number) = self.options.fit.iter().position(|fit| !is_used(fit)) else {
            return Ok(());
        };
        let example = entries().next().map(|entry| format!("; the first is {}", entry.key));
        Err(format!(
            "fit.{number}: no correlator has the labels of this window{}",
            example.unwrap_or_default()
        ))
    }

    /// Writes `report.json` and `report.html` into the first of the folders, and returns their paths.
    pub fn write(&self, folders: &[PathBuf]) -> Result<[PathBuf; 2], JobError> {
        let title: Vec<_> = folders.iter().map(|folder| folder.to_string_lossy()).collect();
        let folder = folders.first().cloned().unwrap_or_default();
        let [json, page] = ["report.json", "report.html"].map(|name| folder.join(name));
        write_atomically(&json, self.json().as_bytes())?;
        write_atomically(&page, self.page(&title.join(", ")).as_bytes())?;
        Ok([json, page])
    }

    /// The text of `report.json`.
    pub fn json(&self) -> String {
        serde_json::to_string_pretty(self).expect("a report converts to JSON") + "\n"
    }

    /// The figures to show: those of all chains together, or else those of each.
    fn sections(&self) -> impl Iterator<Item = (Option<&ChainReport>, &Figures)> {
        let separate = self.per_chain.iter().filter_map(|chain| match &chain.figures {
            ChainFigures::All(figures) => Some((Some(chain), &**figures)),
            ChainFigures::Plaquette { .. } => None,
        });
        self.chains_agree.then_some((None, &self.joint)).into_iter().chain(separate)
    }

    /// As "40 configurations of 8×8×8×16".
    fn ensemble(&self) -> String {
        let size = self.lattice.map(|extent| extent.to_string()).join("×");
        let open = if self.open { ", open in time" } else { "" };
        let chains = match (self.chains, self.chains_agree) {
            (1, _) => String::new(),
            (count, true) => format!(", in {count} chains"),
            (count, false) => format!(", in {count} chains that disagree"),
        };
        let improved = self.flow_action.filter(|&action| action != FlowAction::Wilson);
        let flow = improved.map(|action| format!(", with the {action} flow")).unwrap_or_default();
        format!("{} of {size}{open}{chains}{flow}", configurations(self.configurations))
    }
}

impl ChainReport {
    fn of(
        ensemble: &Ensemble,
        chain: &Chain,
        chains_agree: bool,
        options: &ReportOptions,
        notes: &mut Vec<String>,
    ) -> Self {
        let figures = if chains_agree {
            let plaquette = ensemble.chains.only(chain).columns(&ensemble.plaquette)[0].estimate();
            ChainFigures::Plaquette { plaquette }
        } else {
            let mut own_notes = Vec::new();
            let figures =
                Figures::of(ensemble, &ensemble.chains.only(chain), options, &mut own_notes);
            notes.extend(own_notes.iter().map(|note| format!("in {}, {note}", chain.name)));
            ChainFigures::All(Box::new(figures))
        };
        Self { name: chain.name.clone(), configurations: chain.members.len(), figures }
    }

    fn plaquette(&self) -> Estimate {
        match &self.figures {
            ChainFigures::Plaquette { plaquette } => *plaquette,
            ChainFigures::All(figures) => figures.plaquette.expect("every result has a plaquette"),
        }
    }

    /// As "chain cfg, 40 configurations".
    fn title(&self) -> String {
        format!("chain {}, {}", self.name, configurations(self.configurations))
    }
}

/// Keeps the correlators of the chosen channels, and refuses names that the results lack.
fn choose_channels(tracks: &mut Tracks, options: &ReportOptions) -> Result<(), String> {
    let keys = || tracks.all.iter().map(|track| &track.key);
    let is_part_of =
        |key: &Key, name: &str| key.has_channel(name) || is_needed_for(&key.channel, name);
    let unknown = |key: &str, name: &str, known: IndexSet<&str>| {
        let known = if known.is_empty() { "no correlators".into() } else { missing::listed(known) };
        format!("{key}: the results have no {}, but {known}", quote(name))
    };
    let mut quarks = options.critical_kappa.quarks.iter().flatten();
    if let Some(name) = quarks.find(|name| !keys().any(|key| key.quarks.contains(name))) {
        return Err(unknown(
            "critical_kappa.quarks",
            name,
            keys().flat_map(|key| &key.quarks).map(String::as_str).collect(),
        ));
    }
    let Some(channels) = &options.channels else { return Ok(()) };
    if let Some(name) = channels.iter().find(|name| !keys().any(|key| is_part_of(key, name))) {
        return Err(unknown("channels", name, keys().map(|key| key.channel.as_str()).collect()));
    }
    tracks.retain(|key| channels.iter().any(|name| is_part_of(key, name)));
    Ok(())
}

fn configurations(count: usize) -> String {
    format!("{count} configuration{}", if count == 1 { "" } else { "s" })
}
