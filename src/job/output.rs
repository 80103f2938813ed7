//! The output folder. Without `run.overwrite`, no result and no saved links are ever lost.
//!
//! Rank 0 looks at the files and tells the others, so every method is collective.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::chain;
use super::error::{JobError, Result};
use super::finished::Wanted;
use crate::comm::{Communicator, agree};
use crate::deck::{Generate, Run};
use crate::gauge::Gauge;
use crate::io::{self, Format, GaugeFile};

pub const RESULTS: &str = "results";
pub const CONFIGURATIONS: &str = "configurations";

pub struct Output<'a> {
    pub run: &'a Run,
    pub comm: &'a dyn Communicator,
}

impl Output<'_> {
    /// Makes a folder within the output folder, or with "" that itself, and tries writing there.
    pub fn prepare(&self, folder: &str) -> Result<()> {
        let path = self.run.output.join(folder);
        let attempt = || {
            fs::create_dir_all(&path).and_then(|()| tempfile::tempfile_in(&path)).map_err(|error| {
                format!("cannot write in {}: {error}; choose another run.output", path.display())
            })
        };
        self.on_rank_0(attempt).map(drop).map_err(JobError::Failed)
    }

    pub fn result_path(&self, name: &str) -> PathBuf {
        self.run.output.join(RESULTS).join(format!("{name}.json"))
    }

    /// Whether the result called `name` is there already. Another in its place is an error.
    pub fn is_finished(&self, name: &str, wanted: Wanted) -> Result<bool> {
        let found = self.on_rank_0(|| self.look_at(name, wanted)).map_err(JobError::Input)?;
        Ok(self.on_any_rank(found == Some(true)))
    }

    /// Refuses, before any update, the stored results of a chain that another deck made.
    pub fn check_chain(&self, chain: &Generate, wanted: Wanted) -> Result<()> {
        let check = || {
            let number = |entry: fs::DirEntry| {
                let name = entry.file_name().into_string().ok()?;
                name.strip_prefix(&chain.name)?
                    .strip_prefix('.')?
                    .strip_suffix(".json")?
                    .parse()
                    .ok()
            };
            // A folder that cannot be listed only delays the refusal.
            let entries =
                fs::read_dir(self.run.output.join(RESULTS)).into_iter().flatten().flatten();
            let mut numbers: Vec<usize> = entries.filter_map(number).collect();
            numbers.retain(|number| (1..=chain.configurations).contains(number));
            numbers.sort_unstable();
            numbers.into_iter().try_for_each(|number| {
                self.look_at(&chain::name(chain, number), Wanted { number, ..wanted }).map(drop)
            })
        };
        self.on_rank_0(check).map(drop).map_err(JobError::Input)
    }

    fn look_at(&self, name: &str, wanted: Wanted) -> Result<bool, String> {
        if self.run.overwrite {
            return Ok(false);
        }
        let path = self.result_path(name);
        match fs::read(&path) {
            Ok(bytes) => {
                wanted.compare(&bytes).map(|()| true).map_err(|how| in_the_way(&path, &how))
            }
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            Err(error) => Err(in_the_way(&path, &format!("cannot be read ({error})"))),
        }
    }

    /// Saves a chain's links, unless the file holds them already. Returns the path if it was written.
    pub fn save(&self, name: &str, format: Format, gauge: &Gauge) -> Result<Option<PathBuf>> {
        let path = self.run.output.join(CONFIGURATIONS).join(name);
        if !self.run.overwrite && self.on_any_rank(self.comm.rank() == 0 && path.exists()) {
            let refusal = |how: &str| JobError::Input(in_the_way(&path, how));
            let unreadable = |error: io::ReadError| {
                refusal(&format!("does not hold these links ({})", error.cause))
            };
            let file = GaugeFile::open(&path, None, None, self.comm).map_err(unreadable)?;
            let holds = file.holds(gauge).map_err(|failure| match failure {
                io::Failure::Read(error) => unreadable(error),
                other => other.into(),
            });
            if !holds? {
                return Err(refusal("holds other links"));
            }
            if file.format() == format {
                return Ok(None);
            }
        }
        io::write_gauge(&path, format, gauge)?;
        Ok(Some(path))
    }

    /// Writes rank 0's `content`, whole or not at all.
    pub fn write_json(&self, path: &Path, content: &impl Serialize) -> Result<()> {
        let write = || {
            let json = serde_json::to_string_pretty(content).expect("results convert to JSON");
            io::write_atomically(path, (json + "\n").as_bytes())
        };
        Ok(self.on_rank_0(write).map(drop)?)
    }

    /// The value on rank 0 alone, or the error on all ranks.
    fn on_rank_0<T, E>(&self, work: impl FnOnce() -> Result<T, E>) -> Result<Option<T>, E>
    where
        E: Serialize + serde::de::DeserializeOwned,
    {
        agree(self.comm, (self.comm.rank() == 0).then(work).transpose())
    }

    fn on_any_rank(&self, condition: bool) -> bool {
        let mut any = [i64::from(condition)];
        self.comm.max(&mut any);
        any == [1]
    }
}

fn in_the_way(path: &Path, how: &str) -> String {
    format!(
        "{} {how}; choose another run.output, or replace it with --set run.overwrite=true",
        path.display()
    )
}
