//! Reading result files back, and what their writer shares with their readers.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::deck::{NeededFactor, Numbering};
use crate::quarks::Channel;
use crate::tasks::{
    Correlator, FlowHistory, Rows, Section, SolveRow, ThreePointRow, WeightRow, WilsonLoop,
};
use crate::update::hmc::Tuning;

/// The version of the layout of results and checkpoints. A later one must still read these.
pub const FORMAT: u32 = 1;

/// The folder of result files within the output folder.
pub const RESULTS: &str = "results";

/// The folder with a chain's own record of each configuration.
pub const HISTORY: &str = "history";

/// The folder with a [`Failure`] for each configuration on which the last attempt failed.
pub const FAILED: &str = "failed";

/// The file of [`Unfinished`].
pub const UNFINISHED: &str = "unfinished.json";

/// The file of [`LatestNumbering`].
pub const NUMBERING: &str = "numbering.json";

/// What exports and reports use of a result file. Its lists have the lengths that belong to them.
#[derive(Deserialize)]
pub struct Stored {
    #[serde(default)]
    pub run: Run,
    pub configuration: Configuration,
    #[serde(default)]
    pub solves: Vec<SolveRow>,
    #[serde(default)]
    pub mesons: Vec<Correlator>,
    #[serde(default)]
    pub baryons: Vec<Correlator>,
    #[serde(default)]
    pub three_point: Vec<ThreePointRow>,
    #[serde(default)]
    pub weights: Vec<WeightRow>,
    pub flow: Option<FlowHistory>,
    #[serde(default)]
    pub wilson_loops: Vec<WilsonLoop>,
    pub chain: Option<Chain>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Run {
    pub deck: String,
    /// The deck of the chain that made the links, if `deck` is another that measured them later.
    pub chain_deck: Option<String>,
    /// Those that define rows which `deck` does not ask for.
    pub earlier_decks: Vec<String>,
    /// With the seed, it has selected the random numbers of the sources.
    pub random_key: Option<String>,
    /// That of the chain that made the links.
    pub key: Option<String>,
    /// Names the overwrite that made the result.
    pub overwrite: Option<String>,
    /// Of the gauge file, while it is untouched.
    pub file_stamp: Option<String>,
    /// Those of the chain in another folder that saved the gauge file.
    pub needed_weights: Option<Vec<NeededFactor>>,
    /// See [`Stored::has_wrong_slices`].
    pub wrong_slices: bool,
}

impl Run {
    /// All decks that have measured something, the last first.
    pub fn decks(&self) -> impl Iterator<Item = &str> {
        [&self.deck].into_iter().chain(&self.earlier_decks).map(String::as_str)
    }
}

/// A file of [`FAILED`]: why a configuration has no result, or still has an earlier one.
#[derive(Clone, Serialize, Deserialize)]
pub struct Failure {
    pub format: u32,
    pub name: String,
    /// The exit status that it calls for.
    pub status: u8,
    pub cause: String,
}

/// The file [`UNFINISHED`]: what a job tells the next, until one of them has done everything.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Unfinished {
    pub format: u32,
    /// Names the overwrite that is under way.
    pub overwrite: Option<String>,
    /// Its results whose files had changed, so that old and new may be of two ensembles.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub changed_files: BTreeSet<String>,
    /// Whether the wall time ran out before anything was finished.
    pub stuck: bool,
}

/// The file [`NUMBERING`]: the last `gauge.numbering` of any job, which may correct that of results.
#[derive(Serialize, Deserialize)]
pub struct LatestNumbering {
    pub format: u32,
    pub pattern: String,
}

impl LatestNumbering {
    pub fn of(output: &Path) -> Option<Numbering> {
        read::<Self>(&output.join(NUMBERING)).ok()??.pattern.parse().ok()
    }
}

#[derive(Deserialize)]
pub struct Configuration {
    pub name: String,
    pub lattice: [usize; 4],
    pub plaquette: f64,
    pub plaquette_spatial: Option<f64>,
    pub link_trace: Option<f64>,
    pub polyakov: Option<[f64; 2]>,
    /// The format of the file that was read, and its bits.
    pub format: Option<String>,
    pub precision: Option<usize>,
    pub fingerprint: Option<String>,
}

/// `chain` in a result file. Each list of numbers has one for each update, and only the HMC has
/// more than the first two.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Chain {
    pub update: Vec<usize>,
    pub plaquette: Vec<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delta_h: Option<Vec<f64>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accepted: Option<Vec<bool>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub steps: Option<Vec<usize>>,
    /// The updates whose trajectories ran away, and were rejected before their end.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub runaways: Vec<usize>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub terms: Vec<Term>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub spectra: Vec<Spectrum>,
    /// What a chain that tunes itself has chosen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tuning: Option<Tuning>,
}

impl Chain {
    /// A line on its trajectories, if it has any.
    pub fn summary(&self) -> Option<String> {
        let accepted = self.accepted.as_ref()?;
        let last = self.delta_h.as_ref()?.last()?;
        let count = accepted.iter().filter(|&&accepted| accepted).count();
        let all = accepted.len();
        let runaways = match self.runaways.len() {
            0 => String::new(),
            runaways => format!(", and {runaways} ran away"),
        };
        Some(format!(
            "{count} of {all} trajectories accepted{runaways}; the last had dH = {last:.3e}"
        ))
    }
}

/// A term of the HMC's action.
#[derive(Serialize, Deserialize)]
pub struct Term {
    pub name: String,
    pub force: Vec<f64>,
    pub max_force: Vec<f64>,
    pub iterations: Vec<usize>,
}

/// The extreme singular values of a sea quark with a rational function, and the range that they must keep to.
#[derive(Serialize, Deserialize)]
pub struct Spectrum {
    pub quark: String,
    pub range: [f64; 2],
    pub smallest: Vec<f64>,
    pub largest: Vec<f64>,
}

impl Stored {
    /// The error says what is wrong with the file, without naming it.
    pub fn read(path: &Path) -> Result<Self, String> {
        let stored = Self::load(path).map_err(|how| format!("it {how}"))?;
        Ok(stored.ok_or("it does not exist")?)
    }

    /// The result at `path`, if there is one.
    pub fn load(path: &Path) -> Result<Option<Self>, Unreadable> {
        let Some(mut stored) = load::<Self>(path)? else { return Ok(None) };
        stored.flow.take_if(|flow| flow.t.is_empty());
        stored.damage().map_or(Ok(Some(stored)), |what| Err(Unreadable::Damaged(what.into())))
    }

    /// Whether it has rows from solves that stopped before the far time slices were right, as those of
    /// results without a `random_key` did.
    pub fn has_wrong_slices(&self) -> bool {
        let stopped_early = |solve: &SolveRow| !solve.statistics.unresolved_slices.is_empty();
        self.run.wrong_slices
            || (self.run.random_key.is_none() && self.solves.iter().any(stopped_early))
    }

    /// What does not fit, if anything.
    fn damage(&self) -> Option<&'static str> {
        let slices = self.configuration.lattice[3];
        let whole = |c: &Correlator, quarks| {
            (c.quarks.len(), c.re.len(), c.im.len()) == (quarks, slices, slices)
                && c.position[3] < slices
        };
        let whole_three_point =
            |c: &ThreePointRow| [c.re.len(), c.im.len()] == [slices; 2] && c.separation < slices;
        if self.configuration.lattice.iter().any(|&extent| extent < 2) {
            Some("an extent is below 2")
        } else if !self.mesons.iter().all(|c| whole(c, 2))
            || !self.baryons.iter().all(|c| whole(c, 3))
            || !self.three_point.iter().all(whole_three_point)
        {
            Some("a correlator does not fit the lattice")
        } else if !self.weights.iter().all(WeightRow::is_whole) {
            Some("the lists of a weight do not fit each other")
        } else if self.flow.as_ref().is_some_and(|flow| !flow.is_whole(slices)) {
            Some("the lists of the flow do not fit each other")
        } else {
            None
        }
    }
}

impl Correlator {
    /// For a meson, n of Γ(n) at the sink and at the source, and the product of their signs.
    pub fn gammas(&self) -> Option<([usize; 2], f64)> {
        let [sink, source] = Channel::named(&self.channel)?.matrices()?;
        let sign = if sink.negative == source.negative { 1.0 } else { -1.0 };
        Some(([sink.index, source.index].map(usize::from), sign))
    }
}

impl FlowHistory {
    pub(crate) fn tables(&self) -> [&Vec<Vec<f64>>; 3] {
        [&self.e_plaquette_slices, &self.e_clover_slices, &self.q_slices]
    }

    fn is_whole(&self, slices: usize) -> bool {
        let fits = |length: usize| length == 0 || length == self.t.len();
        self.t.is_sorted_by(|a, b| a < b)
            && self.e_clover.len() == self.t.len()
            && fits(self.e_plaquette.len())
            && fits(self.q.len())
            && (self.tables().iter())
                .all(|rows| fits(rows.len()) && rows.iter().all(|row| row.len() == slices))
    }
}

/// What is wrong with a file. The text is to follow its name.
#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    /// Only of such a file is it certain that nobody can use it.
    #[error("is damaged, or was not written by latqcd ({0})")]
    Damaged(String),
    #[error("has the format {0}, which needs a newer latqcd")]
    Newer(u32),
    #[error("cannot be read ({0})")]
    System(io::Error),
}

/// The content of a result or another file of [`FORMAT`], if it exists.
pub fn load<T: DeserializeOwned>(path: &Path) -> Result<Option<T>, Unreadable> {
    #[derive(Deserialize)]
    struct Version {
        #[serde(default)]
        format: u32,
    }
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        read => read.map_err(Unreadable::System)?,
    };
    let damaged = |error: serde_json::Error| Unreadable::Damaged(error.to_string());
    match serde_json::from_slice(&bytes).map_err(damaged)? {
        Version { format } if format > FORMAT => Err(Unreadable::Newer(format)),
        _ => serde_json::from_slice(&bytes).map(Some).map_err(damaged),
    }
}

/// As [`load`], with the error as text.
pub fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>, String> {
    load(path).map_err(|error| error.to_string())
}

/// The rows of the sound result at `path`, with its `known` sections cut into theirs.
pub fn rows(path: &Path, known: &[Section]) -> Result<Rows, Unreadable> {
    let damaged = |error: serde_json::Error| Unreadable::Damaged(error.to_string());
    let bytes = fs::read(path).map_err(Unreadable::System)?;
    let mut sections: IndexMap<String, _> = serde_json::from_slice(&bytes).map_err(damaged)?;
    sections.retain(|key, _| !["format", "run", "configuration", "chain"].contains(&key.as_str()));
    Rows::read(sections, known, path.ancestors().nth(2).unwrap_or(path)).map_err(damaged)
}

pub fn path(output: &Path, name: &str) -> PathBuf {
    output.join(RESULTS).join(format!("{name}.json"))
}

/// The names of the results in an output folder, in natural order.
pub fn names(output: &Path) -> io::Result<Vec<String>> {
    names_in(&output.join(RESULTS))
}

/// The failures that an output folder records, in the natural order of their names.
pub fn failures(output: &Path) -> Vec<Failure> {
    let folder = output.join(FAILED);
    let failure = |name| read(&folder.join(format!("{name}.json"))).ok().flatten();
    names_in(&folder).unwrap_or_default().into_iter().filter_map(failure).collect()
}

/// The names of the JSON files in a folder without that ending, in natural order.
pub fn names_in(folder: &Path) -> io::Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(folder)? {
        let file = entry?.file_name().to_string_lossy().into_owned();
        // Copies from macOS come with hidden companions such as `._cfg.1.json`.
        names.extend(file.strip_suffix(".json").filter(|n| !n.starts_with("._")).map(String::from));
    }
    names.sort_by(|a, b| natord::compare(a, b));
    Ok(names)
}
