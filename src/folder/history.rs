//! A chain's own record of each configuration: which links it has, and the updates that led there.
//!
//! It is written once, before the configuration is measured, and nothing replaces it. A result
//! repeats it, so either can be made again from the other.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tracing::warn;

use super::configuration::Configuration;
use super::output::{CONFIGURATIONS, HISTORY, write_json};
use crate::deck::{Deck, NeededFactor};
use crate::export::stored::{self, Chain, FORMAT};
use crate::io::{WriteError, stated_weights};
use crate::tasks::Kind;

/// The folder for what belongs to a chain that another of the same name has superseded.
const SUPERSEDED: &str = "superseded";

/// What makes a chain: `run` in its checkpoint and in its history.
#[derive(Clone, Serialize, Deserialize)]
pub struct Origin {
    pub deck: String,
    /// With the seed, it selects the chain's random numbers. Where it is absent, the chain's name does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// Of the file that the chain started from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub start_fingerprint: Option<String>,
    /// Only in checkpoints without a key: names the overwrite that began the chain anew.
    #[serde(default, skip_serializing)]
    pub overwrite: Option<String>,
}

/// A file of the folder `history`.
#[derive(Serialize, Deserialize)]
pub struct History {
    pub format: u32,
    pub run: Run,
    pub configuration: Configuration,
    pub chain: Chain,
}

#[derive(Serialize, Deserialize)]
pub struct Run {
    #[serde(flatten)]
    pub origin: Origin,
    /// What the trajectories have cost.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hmc: Option<Value>,
}

impl History {
    pub fn path(output: &Path, name: &str) -> PathBuf {
        output.join(HISTORY).join(format!("{name}.json"))
    }

    /// That of a configuration, from its own file or else from its result. Not collective.
    pub fn read(output: &Path, name: &str) -> Option<Self> {
        Self::read_own(output, name).or_else(|| Self::read_from_result(output, name))
    }

    /// The factors that the `links` of a `file` need, if it says so or lies where a chain has saved it. Not
    /// collective.
    pub fn factors_of(
        file: &Path,
        links: &Configuration,
        kinds: &[Kind],
    ) -> Option<Vec<NeededFactor>> {
        if let Some(stated) = stated_weights(file).and_then(|text| serde_json::from_str(&text).ok())
        {
            return Some(stated);
        }
        let file = file.canonicalize().ok()?;
        let history = Self::read(file.parent()?.parent()?, file.file_name()?.to_str()?)?;
        history.configuration.as_stored_in(links)?;
        Some(Deck::stored(kinds, &history.run.origin.deck)?.needed_factors())
    }

    fn read_own(output: &Path, name: &str) -> Option<Self> {
        stored::read(&Self::path(output, name)).ok()?
    }

    fn read_from_result(output: &Path, name: &str) -> Option<Self> {
        let mut result: Value = stored::read(&stored::path(output, name)).ok()??;
        if let Some(deck) = result["run"].get("chain_deck").cloned() {
            result["run"]["deck"] = deck;
        }
        let mut history: Self = serde_json::from_value(result).ok()?;
        let links = &mut history.configuration;
        (links.format, links.precision, links.checksums) = (None, None, Vec::new());
        Some(Self { format: FORMAT, ..history })
    }

    /// Gives a configuration's history its own file, if only its result holds it. Not collective.
    pub fn restore(output: &Path, name: &str) -> Result<(), WriteError> {
        let path = Self::path(output, name);
        let Some(history) = Self::read(output, name) else { return Ok(()) };
        create_folder(&output.join(HISTORY))?;
        write_json(&path, &history).map(drop)
    }

    pub fn has_own_file(output: &Path, name: &str) -> bool {
        Self::read_own(output, name).is_some()
    }
}

/// Moves the links, the history and the result of a configuration out of the way of the chain that
/// now has its name. Not collective.
pub fn set_aside(output: &Path, name: &str) -> Result<(), WriteError> {
    let folder = output.join(SUPERSEDED);
    // The links go first, since the others are what marks them as another chain's.
    let links = output.join(CONFIGURATIONS).join(name);
    for from in [links, History::path(output, name), stored::path(output, name)] {
        let to = folder.join(from.strip_prefix(output).expect("it lies in the output folder"));
        if from.exists() {
            create_folder(to.parent().expect("it lies in a folder"))?;
            fs::rename(&from, &to).map_err(|error| failure(&to, &error))?;
        }
    }
    warn!(
        "{name} was of a chain that an overwrite has superseded, and is now in {}",
        folder.display()
    );
    Ok(())
}

fn create_folder(folder: &Path) -> Result<(), WriteError> {
    fs::create_dir_all(folder).map_err(|error| failure(folder, &error))
}

fn failure(path: &Path, error: &std::io::Error) -> WriteError {
    WriteError { path: path.display().to_string(), cause: error.to_string() }
}
