//! Results in the layouts of other programs.
//!
//! Exports are made from result files alone and mirror them: a job adds what is missing, and removes
//! what belongs to no result. Nothing here is collective: one rank does the work.

mod flow;
mod hadrons;
pub mod names;
pub mod rwms;
mod series;
pub mod stored;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use self::hadrons::{Stem, check_stems};
pub use self::series::Series;
use self::stored::Stored;
use crate::error::JobError;
use crate::io::WriteError;

/// The folder of HDF5 files within the output folder.
pub const HDF5: &str = "hdf5";

/// Begins the name of a replica's folder in it. Other folders there are the user's.
const REPLICA: &str = "replica.";

/// Why an export was not made.
#[derive(Debug, Serialize, Deserialize, thiserror::Error)]
pub enum ExportError {
    /// Bad input: the names or the stored results do not suit the layout.
    #[error("{0}")]
    Unsuitable(String),
    /// A file could not be written.
    #[error(transparent)]
    Write(#[from] WriteError),
}

impl From<ExportError> for JobError {
    fn from(error: ExportError) -> Self {
        match error {
            ExportError::Unsuitable(why) => Self::Input(why),
            ExportError::Write(error) => error.into(),
        }
    }
}

/// Which layouts are meant.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Layouts {
    pub hdf5: bool,
    pub openqcd: bool,
}

impl Layouts {
    /// Those that an output folder has files of.
    pub fn found_in(output: &Path) -> Self {
        Self { hdf5: !hdf5_files(output).is_empty(), openqcd: !openqcd_files(output).is_empty() }
    }

    pub fn any(self) -> bool {
        self.hdf5 || self.openqcd
    }
}

/// The exports of one output folder.
pub struct Exports {
    output: PathBuf,
    layouts: Layouts,
    series: Series,
    /// The results that are exported.
    current: BTreeSet<String>,
    /// The HDF5 files that earlier jobs left of these, until they have been checked.
    unchecked: HashMap<String, Vec<PathBuf>>,
}

impl Exports {
    /// Takes up the exports of the `current` results, and removes all others. The layouts are those
    /// `asked` for, and any that the folder has, which would else fall behind; but a job that
    /// `replaces_results` takes their exports with them.
    pub fn open(
        output: &Path,
        asked: Layouts,
        series: Series,
        current: BTreeSet<String>,
        replaces_results: bool,
    ) -> Result<Self, ExportError> {
        let mut files = hdf5_files(output);
        let mut unchecked = HashMap::new();
        for name in &current {
            let Some((_, number)) = series.place(name) else { continue };
            if let Some(paths) = files.remove(&(series.hdf5_folder(output, name), number)) {
                unchecked.insert(name.clone(), paths);
            }
        }
        // Files that a second replica has displaced will be written again in their new folder.
        let had_hdf5 = !unchecked.is_empty() || (!files.is_empty() && !replaces_results);
        remove(files.into_values().flatten())?;
        for folder in series_folders(output).skip(1) {
            // Only an empty folder goes.
            let _ = fs::remove_dir(folder);
        }
        let flows = openqcd_files(output);
        let replaces_all = replaces_results && current.is_empty();
        let had_flow = !flows.is_empty() && !replaces_all;
        if replaces_results {
            remove(flows)?;
        }
        let layouts = Layouts { hdf5: asked.hdf5 || had_hdf5, openqcd: asked.openqcd || had_flow };
        Ok(Self { output: output.into(), layouts, series, current, unchecked })
    }

    /// Adds to the exports of a folder in which other jobs are at work, and removes nothing.
    pub fn join(output: &Path, asked: Layouts, series: Series) -> Self {
        let found = Layouts::found_in(output);
        let layouts =
            Layouts { hdf5: asked.hdf5 || found.hdf5, openqcd: asked.openqcd || found.openqcd };
        Self {
            output: output.into(),
            layouts,
            series,
            current: BTreeSet::new(),
            unchecked: HashMap::new(),
        }
    }

    /// Removes the HDF5 files of the result called `name`, which is about to change.
    pub fn withdraw(&mut self, name: &str) -> Result<(), ExportError> {
        let Some((_, number)) = self.series.place(name).filter(|_| self.layouts.hdf5) else {
            return Ok(());
        };
        self.unchecked.remove(name);
        let folder = self.series.hdf5_folder(&self.output, name);
        remove(hadrons::files_of(&folder, &read(&self.output, name)?, number).into_keys())
    }

    pub fn layouts(&self) -> Layouts {
        self.layouts
    }

    /// Brings the HDF5 files of the result called `name` up to date, and says if that took work.
    pub fn configuration(&mut self, name: &str) -> Result<bool, ExportError> {
        self.current.insert(name.into());
        let Some((_, number)) = self.series.place(name).filter(|_| self.layouts.hdf5) else {
            return Ok(false);
        };
        let mut present = self.unchecked.remove(name).unwrap_or_default();
        // A job without exports may have added to the result.
        let time = |path: &Path| path.metadata().and_then(|file| file.modified()).ok();
        let is_stale = |path: &PathBuf| {
            !hadrons::belongs_to(path, name) || time(path) < time(&stored::path(&self.output, name))
        };
        if present.first().is_some_and(is_stale) {
            // The file that tells goes last, in case this job is killed.
            remove(present.drain(..).rev())?;
        }
        let present = HashSet::from_iter(present);
        let folder = self.series.hdf5_folder(&self.output, name);
        let wanted = hadrons::write(&folder, &read(&self.output, name)?, number, &present)?;
        remove(present.difference(&wanted).cloned())?;
        Ok(!wanted.is_subset(&present))
    }

    /// Writes the flow and the weights of each replica, and returns a line about each file. This
    /// reads all results, so call it once, when the job ends or stops.
    pub fn finish(&self) -> Result<Vec<String>, ExportError> {
        if !self.layouts.openqcd {
            return Ok(Vec::new());
        }
        let mut lines = Vec::new();
        let mut written = Vec::new();
        let mut members: HashMap<_, BTreeMap<_, _>> = HashMap::new();
        for name in &self.current {
            let Some((replica, number)) = self.series.place(name) else { continue };
            members.entry(replica).or_default().insert(number, name.as_str());
        }
        let several = self.series.replicas().len() > 1;
        // Only the replicas that have a file are counted.
        let mut ordinal = 1;
        for replica in self.series.replicas() {
            let names = members.remove(replica.as_str()).unwrap_or_default();
            let mut paths = Vec::from_iter(flow::write(&self.output, &names, ordinal)?);
            paths.extend(rwms::write(&self.output, &names, ordinal)?);
            let whose = if several { format!(" for the replica {replica}") } else { "".into() };
            lines.extend(paths.iter().map(|path| format!("wrote {}{whose}", path.display())));
            ordinal += usize::from(!paths.is_empty());
            written.extend(paths);
        }
        remove(openqcd_files(&self.output).into_iter().filter(|path| !written.contains(path)))?;
        Ok(lines)
    }
}

/// The folder of HDF5 files, and then those of the replicas in it.
pub fn series_folders(output: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(output.join(HDF5)).into_iter().flatten().flatten();
    let inner = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    let replicas = inner.filter(|entry| entry.file_name().to_string_lossy().starts_with(REPLICA));
    [output.join(HDF5)].into_iter().chain(replicas.map(|entry| entry.path()))
}

fn openqcd_files(output: &Path) -> Vec<PathBuf> {
    [flow::listed(output), rwms::listed(output)].concat()
}

/// The files of an output folder whose names are a `start`, a number and one of the `endings`.
fn numbered_files(output: &Path, start: &str, endings: &[&str]) -> Vec<PathBuf> {
    let is_ours = |name: &str| {
        let number =
            |ending: &&str| name.strip_prefix(start)?.strip_suffix(ending)?.parse::<usize>().ok();
        endings.iter().any(|ending| number(ending).is_some())
    };
    let entries = fs::read_dir(output).into_iter().flatten().flatten();
    entries.filter(|e| e.file_name().to_str().is_some_and(is_ours)).map(|e| e.path()).collect()
}

/// All HDF5 files of an output folder, by their folder and their number.
fn hdf5_files(output: &Path) -> HashMap<(PathBuf, i32), Vec<PathBuf>> {
    let mut files = HashMap::new();
    for folder in series_folders(output) {
        for (number, mut paths) in hadrons::listed(&folder) {
            paths.sort();
            files.insert((folder.clone(), number), paths);
        }
    }
    files
}

fn remove(paths: impl IntoIterator<Item = PathBuf>) -> Result<(), ExportError> {
    paths.into_iter().try_for_each(|path| match fs::remove_file(&path) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(failure(&path, error)),
        _ => Ok(()),
    })
}

fn read(output: &Path, name: &str) -> Result<Stored, ExportError> {
    let path = stored::path(output, name);
    Stored::read(&path)
        .map_err(|why| ExportError::Unsuitable(format!("cannot export {}: {why}", path.display())))
}

fn failure(path: &Path, cause: impl ToString) -> ExportError {
    WriteError::new(path, cause).into()
}
