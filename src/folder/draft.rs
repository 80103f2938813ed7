//! A result in the making. It is the work of rank 0.
//!
//! The rows of each finished task are appended to a *journal*, so a stop or a kill loses only the task
//! in hand. The lock on the journal is also a job's claim to the configuration.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;
use tracing::warn;

use super::lock::Held;
use super::output::PARTIAL;
use crate::export::stored::{self, FORMAT, Stored, Unreadable};
use crate::tasks::{Row, RowId, Rows, Section};

const ENDING: &str = ".jsonl";

/// A line of a journal.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Line {
    /// The author of the lines that follow.
    Job(Author),
    /// Those of one task, each after its section.
    Rows(Vec<(String, Box<RawValue>)>),
}

/// What the rows of one job belong to.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Author {
    pub format: u32,
    pub deck: String,
    pub fingerprint: String,
    /// With the seed, it selects the random numbers of the sources.
    pub random_key: String,
    pub overwrite: Option<String>,
}

/// What an earlier result says of itself.
pub struct Base {
    pub run: stored::Run,
    pub fingerprint: Option<String>,
    pub has_wrong_slices: bool,
}

pub struct Draft {
    journal: Held,
    /// The result that it adds to, if any.
    pub base: Option<Base>,
    pub rows: Rows,
    /// Until it has been written.
    author: Option<Author>,
    /// Whether the journal has rows that this job does not ask for, and a later one may.
    has_spare_rows: bool,
}

impl Draft {
    /// Claims a configuration, unless a live job has. If it `extends` the configuration's result, and
    /// that is sound, the draft begins with its rows, of which the `known` sections can be added to.
    pub fn claim(
        output: &Path,
        name: &str,
        extends: bool,
        known: &[Section],
    ) -> io::Result<Option<Self>> {
        let Some(mut journal) = Held::try_take(&journal_path(output, name))? else {
            return Ok(None);
        };
        journal.stays = journal.file.metadata()?.len() > 0;
        // Opening a folder makes an NFS client see what other nodes have put there.
        drop(File::open(output.join(stored::RESULTS)));
        let path = stored::path(output, name);
        let found = if extends { read_base(&path, known) } else { Ok(None) };
        let (base, rows) = match found {
            Err(Unreadable::Damaged(_)) => (None, None),
            Err(fault) => return Err(io::Error::other(format!("{} {fault}", path.display()))),
            Ok(found) => found.unzip(),
        };
        let rows = rows.unwrap_or_default();
        Ok(Some(Self { journal, base, rows, author: None, has_spare_rows: false }))
    }

    /// Takes over the `wanted` rows that earlier jobs have left of the same links, if their decks
    /// `agree` with that of this `author`.
    pub fn resume(
        &mut self,
        author: Author,
        wanted: &[RowId],
        agree: impl Fn(&str) -> Result<(), String>,
    ) -> io::Result<()> {
        let wanted: HashSet<_> = wanted.iter().collect();
        let sections = Section::all_of(wanted.iter().copied());
        let path = self.journal.path.display();
        let mut reader = BufReader::new(&self.journal.file);
        let mut text = Vec::new();
        let mut end = 0;
        let mut counts = false;
        // A job that was killed may have left a last line that is not whole.
        while reader.read_until(b'\n', &mut text)? > 0 && text.ends_with(b"\n") {
            match serde_json::from_slice(&text) {
                Ok(Line::Job(other)) => {
                    let is_alike = Author { deck: author.deck.clone(), ..other.clone() } == author;
                    let contradiction = is_alike.then(|| agree(&other.deck).err()).flatten();
                    counts = is_alike && contradiction.is_none();
                    if let Some(how) = contradiction {
                        warn!(
                            "a part of {path} {how}; it is not used, and stays until you delete it"
                        );
                        self.has_spare_rows = true;
                    }
                }
                Ok(Line::Rows(rows)) if counts => {
                    let parse = |(name, json): (String, _)| {
                        Row::parse(*sections.iter().find(|section| section.name == name)?, json)
                            .ok()
                    };
                    for row in rows.into_iter().map(parse) {
                        match row {
                            Some(row) if wanted.contains(&row.id) => self.rows.add(row),
                            Some(row) if self.rows.has(&row.id) => {}
                            _ => self.has_spare_rows = true,
                        }
                    }
                }
                Ok(Line::Rows(_)) => {}
                Err(error) => {
                    warn!("{path} is damaged ({error}); the rest of it is computed again");
                    break;
                }
            }
            end += std::mem::take(&mut text).len() as u64;
        }
        self.journal.file.set_len(end)?;
        self.journal.file.seek(SeekFrom::End(0))?;
        self.author = Some(author);
        Ok(())
    }

    /// Adds the rows of a task.
    pub fn add(&mut self, rows: Vec<Row>) -> io::Result<()> {
        let named = rows.iter().map(|row| (row.id.section.name.into(), row.json.clone()));
        let author = self.author.take().map(Line::Job);
        let mut text = Vec::new();
        for line in author.into_iter().chain([Line::Rows(named.collect())]) {
            serde_json::to_writer(&mut text, &line)?;
            text.push(b'\n');
        }
        self.journal.file.write_all(&text)?;
        self.journal.stays = true;
        rows.into_iter().for_each(|row| self.rows.add(row));
        Ok(())
    }

    /// The journal's file.
    pub fn path(&self) -> &Path {
        &self.journal.path
    }

    /// Gives up the claim, once the result is written.
    pub fn finish(mut self) {
        self.journal.stays = self.has_spare_rows;
    }
}

fn read_base(path: &Path, known: &[Section]) -> Result<Option<(Base, Rows)>, Unreadable> {
    let Some(result) = Stored::load(path)? else { return Ok(None) };
    let has_wrong_slices = result.has_wrong_slices();
    let Stored { run, configuration, .. } = result;
    let base = Base { run, fingerprint: configuration.fingerprint, has_wrong_slices };
    Ok(Some((base, stored::rows(path, known)?)))
}

impl Author {
    pub fn new(
        deck: String,
        fingerprint: &str,
        random_key: &str,
        overwrite: Option<String>,
    ) -> Self {
        let (fingerprint, random_key) = (fingerprint.into(), random_key.into());
        Self { format: FORMAT, deck, fingerprint, random_key, overwrite }
    }
}

fn journal_path(output: &Path, name: &str) -> PathBuf {
    output.join(PARTIAL).join(format!("{name}{ENDING}"))
}

/// Removes the journals of jobs that were killed before their first row, or after their result. No job
/// may be measuring.
pub fn remove_spent_journals(output: &Path) {
    for entry in fs::read_dir(output.join(PARTIAL)).into_iter().flatten().flatten() {
        let file = entry.file_name().to_string_lossy().into_owned();
        let Some(name) = file.strip_suffix(ENDING) else { continue };
        let result = stored::load(&stored::path(output, name)).ok().flatten().unwrap_or_default();
        if fs::read(entry.path()).is_ok_and(|journal| is_taken_in(&journal, &result)) {
            // What cannot be removed only takes room.
            let _ = fs::remove_file(entry.path());
        }
    }
}

/// Whether a `result` has all rows of a `journal` but its solves, of which it keeps the first.
fn is_taken_in(journal: &[u8], result: &Value) -> bool {
    let mut sections: HashMap<String, Vec<Value>> = HashMap::new();
    for line in journal.split(|&byte| byte == b'\n') {
        let rows = match serde_json::from_slice(line) {
            Ok(Line::Rows(rows)) => rows,
            // An overwrite may well find the numbers of the result that it has yet to replace.
            Ok(Line::Job(Author { overwrite: Some(name), .. }))
                if result["run"]["overwrite"] != name =>
            {
                return false;
            }
            _ => continue,
        };
        for (section, row) in rows.into_iter().filter(|(section, _)| section != "solves") {
            sections.entry(section).or_default().extend(serde_json::from_str::<Value>(row.get()));
        }
    }
    sections.iter().all(|(section, rows)| {
        match section.split('.').fold(result, |outer, key| &outer[key]) {
            Value::Array(kept) => HashSet::<_>::from_iter(rows).is_subset(&kept.iter().collect()),
            // Other sections may lie within it.
            whole => (rows.last().and_then(Value::as_object))
                .is_some_and(|row| row.iter().all(|(key, value)| whole[key] == *value)),
        }
    })
}
