//! How far a chain has come, as its checkpoint says. Nothing here is collective.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::history::{History, Origin};
use super::output::CHECKPOINTS;
use crate::deck::{Deck, Generate, Links};
use crate::export::stored;
use crate::update::hmc::{Trajectory, Tuning};

/// Within a chain's folder, where links go that have lost their `state.json`.
pub const ORPHANS: &str = "orphans";

pub const STATE: &str = "state.json";

/// The content of `state.json`. The chain has passed all configurations before `number`.
#[derive(Clone, Serialize, Deserialize)]
pub struct State {
    pub format: u32,
    pub run: Origin,
    pub lattice: [usize; 4],
    pub fingerprint: String,
    /// The `generate.save` of the configurations before it.
    pub save: String,
    /// The links are those after this update.
    pub update: usize,
    pub number: usize,
    /// After each update since the configuration before `number`.
    pub plaquette: Vec<f64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub trajectories: Vec<Trajectory>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tuning: Option<Tuning>,
}

impl State {
    /// The last configuration whose updates are all done, or 0.
    pub fn configurations_reached(&self, chain: &Generate) -> usize {
        self.number - usize::from(self.update < *chain.updates(self.number).end())
    }

    /// Whether it describes a point of this chain.
    pub fn fits(&self, chain: &Generate) -> bool {
        (1..=u32::MAX as usize).contains(&self.number) && {
            let updates = chain.updates(self.number);
            self.update + 1 == updates.start() + self.plaquette.len()
                && self.update <= *updates.end()
        }
    }
}

/// The checkpoint in a folder, if it is a sound one of the chain with this origin.
pub fn state_in(folder: &Path, chain: &Generate, origin: &Origin) -> Option<State> {
    let state: State = stored::read(&folder.join(STATE)).ok()??;
    (state.run.key == origin.key && state.fits(chain)).then_some(state)
}

pub fn folder(output: &Path, chain: &Generate) -> PathBuf {
    output.join(CHECKPOINTS).join(&chain.name)
}

pub fn state_path(output: &Path, chain: &Generate) -> PathBuf {
    folder(output, chain).join(STATE)
}

/// The file in which a checkpoint in this folder would keep links with this fingerprint.
pub fn links_path(folder: &Path, fingerprint: &str) -> PathBuf {
    folder.join(format!("{fingerprint}.lime"))
}

/// The lattice of a chain that has outlived the `gauge.file` from which it started.
pub fn lattice_without_start(deck: &Deck) -> Option<[usize; 4]> {
    let links = deck.links()?;
    if !matches!(links, Links::File(path) if !path.exists()) || !deck.dslash_tests.is_empty() {
        return None;
    }
    let (output, chain) = (&deck.run.output, deck.generate.as_ref()?);
    let (origin, size) = match stored::read::<State>(&state_path(output, chain)) {
        Ok(Some(state)) => (state.run, state.lattice),
        _ => {
            let first = History::read(output, &chain.name_of(1))?;
            (first.run.origin, first.configuration.lattice)
        }
    };
    let earlier = Deck::stored(&deck.kinds(), &origin.deck)?;
    (earlier.links()? == links).then_some(size)
}

/// The refusal of the checkpoint with the state at `path`.
pub fn unusable(path: &Path, why: &str) -> String {
    format!(
        "the checkpoint cannot be used: {why}; restore it, or remove {} to go on from the last saved \
         configuration, which keeps all results",
        path.display()
    )
}
