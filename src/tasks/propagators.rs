//! `[[propagators]]`

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::definitions::{Definitions, Member, POINT_SINK};
use super::footprint::{Bytes, Footprint, PROPAGATOR, SPINOR, Sizing, source_bytes};
use super::loading::Loading;
use super::measurement::Measurement;
use super::rows::{RowId, Saved, Section};
use super::solve::Solve;
use super::store::Store;
use super::task::{Product, Task, Tasks};
use crate::error::Result;
use crate::params::{
    As, Checked, Each, Fault, FilePath, Name, QuarkName, in_file_name, keep_distinct, one_of,
};
use crate::quarks::{Bits, Convention, PropagatorFile, PropagatorFormat, Source};

/// The folder of saved propagators within the output folder.
pub const FOLDER: &str = "propagators";

const FILES: Section = Section {
    name: "propagators",
    labels: &["quark", "source", "source_index", "save", "load", "precision", "convention"],
};

/// Saves propagators, or takes them from files in place of solves. Lists give every combination.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("oneOf" = [{"required": ["save"]}, {"required": ["load"]}]))]
pub struct Propagators {
    /// The name of a quark, or a list.
    #[serde(with = "As::<Each<QuarkName>>")]
    pub quark: Vec<String>,
    /// The name of a source, or a list.
    #[serde(with = "As::<Each<Name>>")]
    pub source: Vec<String>,
    /// The layout in which they are saved.
    pub save: Option<PropagatorFormat>,
    /// The file to load, in which {name}, {quark}, {source} and {index} are filled in.
    #[serde(default, with = "As::<Option<FilePath>>")]
    pub load: Option<PathBuf>,
    /// The bits of a saved real.
    #[serde(default = "double", with = "As::<Bits>")]
    pub precision: usize,
    /// What the numbers of the file are.
    #[serde(default = "chroma")]
    pub convention: Convention,
    /// Whether a loaded file must solve the quark's Dirac equation.
    #[serde(default = "yes")]
    pub verify: bool,
}

fn double() -> usize {
    PropagatorFile::default().precision
}

fn chroma() -> Convention {
    PropagatorFile::default().convention
}

fn yes() -> bool {
    true
}

/// A row of `propagators`.
#[derive(Clone, Debug, Serialize)]
struct FileRow {
    quark: String,
    source: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    source_index: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    save: Option<PropagatorFormat>,
    #[serde(skip_serializing_if = "Option::is_none")]
    load: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    precision: Option<usize>,
    convention: Convention,
    path: String,
    #[serde(flatten)]
    saved: Option<Saved>,
    checksums: Vec<String>,
}

impl FileRow {
    fn of(solve: &Solve, convention: Convention) -> Self {
        Self {
            quark: solve.quark.clone(),
            source: solve.source.name.clone(),
            source_index: solve.source.label(),
            save: None,
            load: None,
            precision: None,
            convention,
            path: String::new(),
            saved: None,
            checksums: Vec::new(),
        }
    }

    fn id(&self) -> RowId {
        let Self { quark, source, source_index, save, load, precision, convention, .. } = self;
        FILES.row((quark, source, source_index, save, load, precision, convention))
    }

    fn record(self, path: &Path, checksums: Vec<String>, store: &mut Store) -> Result<()> {
        let row = Self { path: path.display().to_string(), checksums, ..self };
        let verb = if row.save.is_some() { "wrote" } else { "read" };
        store.summarise(FILES, || format!("{verb} {}", row.path));
        store.record(FILES, &row)
    }
}

impl Propagators {
    fn loading(&self) -> Option<Loading> {
        let pattern = self.load.as_ref()?.to_string_lossy().into_owned();
        Some(Loading { pattern, convention: self.convention, verify: self.verify })
    }

    /// Whether nothing would notice that all configurations load one file.
    pub(crate) fn ignores_the_links(&self) -> bool {
        self.loading().is_some_and(|from| !from.verify && !from.pattern.contains("{name}"))
    }

    /// Refuses a pattern that would name one file for several propagators.
    fn check_pattern(&self, pattern: &str, definitions: &Definitions) -> Checked<()> {
        let is_set = |name: &String| definitions.count(name) > 1;
        let needs = [
            ("{quark}", "quarks", self.quark.len() > 1),
            ("{source}", "sources", self.source.len() > 1),
            ("{index}", "sources of a set", self.source.iter().any(is_set)),
        ];
        match needs.into_iter().find(|&(key, _, is_needed)| is_needed && !pattern.contains(key)) {
            Some((key, what, _)) => {
                Err(Fault::at("load", format!("several {what} would load one file"))
                    .help(format!("put {key} into the path")))
            }
            None => Ok(()),
        }
    }
}

impl Measurement for Propagators {
    const TABLE: &str = "propagators";
    const IS_ARRAY: bool = true;

    fn tasks(&self, definitions: &Definitions) -> Tasks {
        let mut tasks = Tasks::new();
        for quark in &self.quark {
            for source in self.source.iter().flat_map(|name| definitions.members(name)) {
                let solve = Solve::new(definitions, quark, &source, POINT_SINK);
                let Self { precision, convention, .. } = *self;
                tasks.extend(self.save.map(|format| {
                    let file = PropagatorFile { format, precision, convention };
                    Box::new(Save { solve: solve.clone(), file }) as Box<dyn Task>
                }));
                tasks.extend(
                    self.loading().map(|from| Box::new(Load { solve, from }) as Box<dyn Task>),
                );
            }
        }
        tasks
    }

    fn settle(&mut self, definitions: &Definitions) -> Checked<()> {
        one_of(&[("save", self.save.is_some()), ("load", self.load.is_some())])?;
        keep_distinct(&mut self.quark);
        keep_distinct(&mut self.source);
        let mut quarks = self.quark.iter();
        quarks
            .try_for_each(|name| definitions.require_quark(name))
            .map_err(|f| f.within("quark"))?;
        let mut sources = self.source.iter();
        sources
            .try_for_each(|name| definitions.require_source(name))
            .map_err(|f| f.within("source"))?;
        for quark in self.quark.iter().map(|name| &definitions.quarks[name]) {
            self.convention.suits(quark).map_err(|f| f.within("quark"))?;
            let mut kinds = self.source.iter().map(|name| definitions.sources[name].kind);
            kinds
                .try_for_each(|kind| Source::suits(kind, quark))
                .map_err(|f| f.within("source"))?;
        }
        let mut doublets = self.quark.iter().filter(|name| definitions.quarks[name].is_doublet());
        if let Some(name) = doublets.next().filter(|_| self.load.is_some()) {
            let message =
                format!("{name} is a block, which solves no equation that could verify a file");
            return Err(Fault::at("load", message).help("let the job solve for this doublet"));
        }
        self.loading().map_or(Ok(()), |from| self.check_pattern(&from.pattern, definitions))
    }

    /// A file that nothing verifies defines its propagator.
    fn defining_keys(&self, has_own_links: bool) -> Vec<(String, Value)> {
        let Some(from) = self.loading().filter(|from| !(from.verify && has_own_links)) else {
            return Vec::new();
        };
        let key = |source: &String, quark: &String| {
            (
                format!("source.{source}.unverified_file_of_{quark}"),
                json!([from.pattern, from.convention]),
            )
        };
        self.source
            .iter()
            .flat_map(|source| self.quark.iter().map(move |quark| key(source, quark)))
            .collect()
    }

    fn task_count(&self, definitions: &Definitions) -> usize {
        self.quark.len() * self.source.iter().map(|name| definitions.count(name)).sum::<usize>()
    }
}

#[derive(Debug)]
struct Save {
    solve: Solve,
    file: PropagatorFile,
}

impl Save {
    fn labels(&self) -> FileRow {
        let PropagatorFile { format, precision, convention } = self.file;
        FileRow {
            save: Some(format),
            precision: Some(precision),
            ..FileRow::of(&self.solve, convention)
        }
    }
}

impl Task for Save {
    fn stage(&self) -> Option<String> {
        Some(format!("saving {} from {}", self.solve.quark, self.solve.source))
    }

    fn source(&self) -> Option<&Member> {
        Some(&self.solve.source)
    }

    fn inputs(&self, _: &Definitions) -> Tasks {
        vec![Box::new(self.solve.clone())]
    }

    fn rows(&self) -> Vec<RowId> {
        vec![self.labels().id()]
    }

    fn run(&self, store: &mut Store) -> Result<()> {
        let Solve { quark, source, .. } = &self.solve;
        let PropagatorFile { format, precision, convention } = self.file;
        let milc = if convention == Convention::Milc { "milc." } else { "" };
        let bits = if precision == 32 { "32" } else { "" };
        let name = format!("{}.{}.{milc}{format}{bits}", store.context.name, source.index);
        let file = Path::new(FOLDER).join(in_file_name(quark)).join(&source.name).join(name);
        let mut checksums = Vec::new();
        let (path, saved) = store.save(file, |path| {
            let written = self.solve.get(store).save(path, self.file, Some(store.links()));
            written.map(|found| checksums = found)
        })?;
        FileRow { saved: Some(saved), ..self.labels() }.record(&path, checksums, store)
    }

    fn footprint(&self, definitions: &Definitions, _: &Sizing) -> Footprint {
        let source = match self.file.format {
            PropagatorFormat::Usqcd => source_bytes(definitions, &self.solve.source),
            PropagatorFormat::Scidac => Bytes::default(),
        };
        Footprint {
            peak: source,
            mirrored: Bytes::on_sites(PROPAGATOR + SPINOR),
            ..Footprint::default()
        }
    }
}

/// Has a propagator loaded even if nothing is measured on it, and records its file. The loading itself
/// is the work of [`Solve`], which finds it in the deck's usage.
#[derive(Debug)]
pub(super) struct Load {
    pub solve: Solve,
    pub from: Loading,
}

impl Load {
    fn labels(&self) -> FileRow {
        FileRow {
            load: Some(self.from.pattern.clone()),
            ..FileRow::of(&self.solve, self.from.convention)
        }
    }
}

impl Task for Load {
    fn stage(&self) -> Option<String> {
        None
    }

    fn source(&self) -> Option<&Member> {
        Some(&self.solve.source)
    }

    fn inputs(&self, _: &Definitions) -> Tasks {
        vec![Box::new(self.solve.clone())]
    }

    fn rows(&self) -> Vec<RowId> {
        vec![self.labels().id()]
    }

    fn run(&self, store: &mut Store) -> Result<()> {
        let Solve { quark, source, .. } = &self.solve;
        let path = self.from.path(store.context.name, quark, &source.name, source.index);
        let checksums = self.solve.get(store).checksums().to_vec();
        self.labels().record(&path, checksums, store)
    }
}
