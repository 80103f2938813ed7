//! What the tasks of one configuration work with, and leave for each other and for the result.

use std::any::Any;
use std::cell::OnceCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use indexmap::IndexMap;
use rayon::prelude::*;
use serde::Serialize;
use serde_json::Value;

use super::definitions::{Definitions, Member};
use super::rows::{Row, Saved, Section};
use crate::comm::on_rank_0;
use crate::error::{JobError, Poll, Result};
use crate::gauge::Gauge;
use crate::math::random::Key;
use crate::quarks::PlacedSource;

/// The lines of each section that the summary shows.
const LINES_SHOWN: usize = 4;

/// A configuration, and the job that measures it.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub links: &'a Arc<Gauge>,
    pub name: &'a str,
    /// Makes a folder within the output folder, and returns its path. Collective.
    pub folder: &'a dyn Fn(&Path) -> Result<PathBuf>,
    pub seed: u64,
    /// With the seed, it selects the random numbers of the sources.
    pub stream: &'a str,
    /// Why the memory would not do for multigrid, so that `auto` takes none.
    pub multigrid_shortage: Option<&'a str>,
    pub poll: Poll<'a>,
}

/// A task's view of the configuration that is being measured.
pub struct Store<'a> {
    /// The deck's quarks, sources and sinks.
    pub definitions: Definitions<'a>,
    pub(crate) context: Context<'a>,
    /// The place for links that replace the configuration's.
    replaced: &'a OnceCell<Arc<Gauge>>,
    /// By the identity of the tasks that made them.
    pub(super) products: HashMap<String, Rc<dyn Any>>,
    /// The products that no task needs after the one in hand.
    pub(super) last_used: Vec<String>,
    /// Those that have not been handed on yet.
    pub(super) rows: Vec<Row>,
    /// For each section, its first lines and the number of all.
    lines: IndexMap<&'static str, (Vec<String>, usize)>,
    /// By the names of the sources that draw them.
    positions: HashMap<String, Vec<[usize; 4]>>,
}

impl<'a> Store<'a> {
    pub(super) fn new(
        definitions: Definitions<'a>,
        context: Context<'a>,
        replaced: &'a OnceCell<Arc<Gauge>>,
    ) -> Self {
        Self {
            definitions,
            context,
            replaced,
            products: HashMap::new(),
            last_used: Vec::new(),
            rows: Vec::new(),
            lines: IndexMap::new(),
            positions: HashMap::new(),
        }
    }

    /// The configuration's links.
    pub fn links(&self) -> &'a Arc<Gauge> {
        self.context.links
    }

    /// Gives all later tasks these links in their place.
    ///
    /// # Panics
    /// If they have been replaced before.
    pub fn replace_links(&mut self, links: Gauge) {
        assert!(self.replaced.get().is_none(), "only one task replaces the links");
        self.context.links = self.replaced.get_or_init(|| Arc::new(links));
    }

    /// Random numbers for this `purpose`, which follow from the deck's seed and the configuration.
    pub fn key(&self, purpose: &str) -> Key {
        Key::new(self.context.seed, purpose, self.context.stream)
    }

    /// Fails if the job must stop. Long work calls this every few seconds, and passes the error on.
    /// Collective.
    pub fn poll(&self) -> Result<()> {
        (self.context.poll)()
    }

    /// Where a source lies on this configuration.
    pub fn position(&mut self, member: &Member) -> [usize; 4] {
        let (name, source) = self.definitions.placer(&member.name);
        let Context { links, seed, .. } = self.context;
        let stream = self.stream(name);
        let draw = || source.positions(links, seed, &stream);
        self.positions.entry(name.into()).or_insert_with(draw)[member.index]
    }

    /// The source with its position and its noise.
    pub fn source(&mut self, member: &Member) -> PlacedSource {
        let (position, stream) = (self.position(member), self.stream(&member.name));
        self.definitions.sources[&member.name].at(
            position,
            self.context.seed,
            &stream,
            member.index,
        )
    }

    /// Lets `write` make a `file` within the output folder, given its path. Returns that path, and what
    /// its row must say of it. Collective.
    pub(super) fn save(
        &self,
        file: PathBuf,
        write: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<(PathBuf, Saved)> {
        let (folder, name) = file.parent().zip(file.file_name()).expect("it lies in a folder");
        let path = (self.context.folder)(folder)?.join(name);
        write(&path)?;
        let comm = self.links().lattice().comm();
        let length = || {
            path.metadata()
                .map(|found| found.len())
                .map_err(|error| format!("{}: {error}", path.display()))
        };
        let bytes = on_rank_0(comm, length).map_err(JobError::Failed)?.unwrap_or(0);
        Ok((path, Saved { file, bytes }))
    }

    /// The name of a source's random numbers. That of a source holds no slash.
    fn stream(&self, source: &str) -> String {
        format!("{source}/{}", self.context.stream)
    }

    /// Adds a row to the result. It has the labels of its section among its fields, and is the same
    /// on all ranks. A number that is not finite fails the configuration, and so does a `None`
    /// that is no label and is not skipped.
    pub fn record(&mut self, section: Section, row: &impl Serialize) -> Result<()> {
        self.rows.push(written(section, row).map_err(JobError::Failed)?);
        Ok(())
    }

    /// As [`Store::record`] for each row, on all threads. For thousands of correlators, making the
    /// text takes as long as a GPU's contractions.
    pub(super) fn record_all(
        &mut self,
        section: Section,
        rows: &[impl Serialize + Sync],
    ) -> Result<()> {
        let write = || rows.par_iter().map(|row| written(section, row)).collect();
        let rows: Vec<_> = self.links().lattice().device().install(write);
        for row in rows {
            self.rows.push(row.map_err(JobError::Failed)?);
        }
        Ok(())
    }

    /// Adds a line to the summary on standard output, unless its section has enough.
    pub fn summarise(&mut self, section: Section, line: impl FnOnce() -> String) {
        let (lines, count) = self.lines.entry(section.name).or_default();
        *count += 1;
        if lines.len() < LINES_SHOWN {
            lines.push(line());
        }
    }

    pub(super) fn summary(self) -> Vec<String> {
        let section = |(lines, count): (Vec<String>, usize)| {
            let more = (count > lines.len()).then(|| format!("and {} more", count - lines.len()));
            lines.into_iter().chain(more)
        };
        self.lines.into_values().flat_map(section).collect()
    }
}

/// A row's text, or why it cannot be written.
fn written(section: Section, row: &impl Serialize) -> Result<Row, String> {
    let unfit = |error| format!("a row of {} is no table: {error}", section.name);
    let json = serde_json::value::to_raw_value(row).map_err(unfit)?;
    // JSON has null for numbers that are not finite.
    if json.get().contains("null") {
        let fields = serde_json::json!(row);
        let mut fields = fields.as_object().into_iter().flatten();
        let is_label = |key: &str| section.labels.contains(&key);
        if let Some((key, _)) = fields.find(|(key, value)| !is_label(key) && has_null(value)) {
            return Err(format!("{}.{key} is not finite", section.name));
        }
    }
    Row::parse(section, json).map_err(unfit)
}

fn has_null(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_null),
        Value::Object(fields) => fields.values().any(has_null),
        other => other.is_null(),
    }
}
