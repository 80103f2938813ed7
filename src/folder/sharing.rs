//! Jobs that measure gauge files in one folder at the same time. Nothing here is collective.
//!
//! Each shows its intent to the others for as long as it lives, so that none starts beside one that it
//! contradicts. They take turns to look, and only a job that is alone puts the folder in order.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::path::Path;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::lock::Held;
use super::output::PARTIAL;
use super::physics::Physics;
use crate::deck::Deck;

const TURN: &str = ".turn";
/// Begins the name of a live job's file.
const JOB: &str = ".job-";

/// What a job is about to measure.
#[derive(Serialize, Deserialize)]
pub struct Intent {
    pub deck: String,
    pub lattice: [usize; 4],
    /// The stamp of each result's gauge file, once the job knows the results' names.
    pub stamps: BTreeMap<String, String>,
}

impl Intent {
    /// Whether it asks the same of a configuration as `deck` does.
    pub fn measures_as(&self, deck: &Deck) -> bool {
        let asked = |deck: &Deck| {
            let mut tables = deck.tables();
            tables.retain(|table, _| !["run", "lattice", "gauge"].contains(&table.as_str()));
            tables
        };
        Deck::stored(&deck.kinds(), &self.deck).is_some_and(|own| asked(&own) == asked(deck))
    }

    /// Fails with the reason why this job, whose `deck` it is, cannot run beside an `other`.
    pub fn suits(&self, deck: &Deck, other: &Self) -> Result<(), String> {
        let theirs = Deck::stored(&deck.kinds(), &other.deck).ok_or("its deck cannot be read")?;
        let (ours, theirs) = (Physics::of(deck, self.lattice), Physics::of(&theirs, other.lattice));
        ours.can_add_to(&theirs).map_err(|how| format!("what it measures {how}"))?;
        theirs.can_add_to(&ours).map_err(
            |_| "it has a finer time_slice_tolerance, or needs links without gauge_fixing",
        )?;
        let differs = |(name, stamp): &(&String, &String)| {
            other.stamps.get(*name).is_some_and(|other| other != *stamp)
        };
        match self.stamps.iter().find(differs) {
            Some((name, _)) => Err(format!("it measures another file of the name {name}")),
            None => Ok(()),
        }
    }
}

/// The file in which the others see a job's intent.
pub struct Presence(Held);

/// While a job has its turn, no other arrives or leaves.
pub struct Turn {
    /// Those of the other live jobs.
    pub others: Vec<Intent>,
    held: Held,
}

impl Turn {
    /// Waits for the turn of the job with this `own` presence, or of one that has none.
    pub fn take(output: &Path, own: Option<&Presence>) -> io::Result<Self> {
        let held = Held::take(&output.join(PARTIAL).join(TURN))?;
        let mut others = Vec::new();
        for entry in fs::read_dir(output.join(PARTIAL))? {
            let path = entry?.path();
            let is_job =
                path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(JOB));
            // Taking the file of a dead job removes it.
            if is_job
                && own.is_none_or(|own| own.0.path != path)
                && Held::try_take(&path)?.is_none()
            {
                // A job that fails leaves without a turn, so its file may be gone by now.
                let text = fs::read(&path).unwrap_or_default();
                others.extend(serde_json::from_slice::<Intent>(&text));
            }
        }
        Ok(Self { others, held })
    }

    /// Shows this job's `intent`, in place of any `earlier` one, until the presence is dropped.
    pub fn announce(&self, intent: &Intent, earlier: Option<Presence>) -> io::Result<Presence> {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        let name = format!("{JOB}{}-{now}", std::process::id());
        let path = self.held.path.with_file_name(name);
        // NFS sends a file to its server when it is closed or locked, so the text comes before the lock.
        fs::write(&path, serde_json::to_vec(intent)?)?;
        let held = Held::take(&path)?;
        drop(earlier);
        Ok(Presence(held))
    }
}
