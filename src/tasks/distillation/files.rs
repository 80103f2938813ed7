//! The vectors, elementals and perambulators as HDF5. Each file has one array of complex numbers.

use std::path::Path;

use hdf5_pure::{AttrValue, CompoundTypeBuilder, FileBuilder};
use num_complex::Complex64;
use serde::Serialize;

use super::products::{FindVectors, MakeElementals, MakePerambulator};
use crate::comm::on_rank_0;
use crate::error::{JobError, Result};
use crate::io::write_atomically;
use crate::params::in_file_name;
use crate::tasks::definitions::Definitions;
use crate::tasks::footprint::{Bytes, COLOUR_VECTOR, Footprint, Sizing};
use crate::tasks::rows::{RowId, Rows, Saved, Section};
use crate::tasks::store::Store;
use crate::tasks::task::{Product, Task, Tasks};

/// Their folder within the output folder.
pub const FOLDER: &str = "distillation";

const FILES: Section =
    Section { name: "distillation.files", labels: &["content", "quark", "time", "momentum"] };

/// The labels of a file. Its array has the name of the `content`.
#[derive(Default, Serialize)]
struct File<'a> {
    content: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    quark: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    time: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    momentum: Option<[i32; 3]>,
}

#[derive(Serialize)]
struct Row<'a> {
    #[serde(flatten)]
    labels: &'a File<'a>,
    path: String,
    #[serde(flatten)]
    saved: Saved,
}

impl File<'_> {
    fn id(&self) -> RowId {
        FILES.row((self.content, self.quark, self.time, self.momentum))
    }

    fn name(&self) -> String {
        let quark = self.quark.map(in_file_name);
        let time = self.time.map(|t| format!("t{t}"));
        let momentum = self.momentum.map(|[x, y, z]| format!("p{x}_{y}_{z}"));
        Vec::from_iter(
            [Some(self.content.into()), quark, time, momentum, Some("h5".into())]
                .into_iter()
                .flatten(),
        )
        .join(".")
    }

    /// Writes rank 0's `numbers`, whose `axes` have these names and extents, and records the file. Collective.
    fn save(
        &self,
        axes: &[(&str, usize)],
        numbers: impl Iterator<Item = Complex64>,
        store: &mut Store,
    ) -> Result<()> {
        let configuration = store.context.name;
        let bytes = || {
            // With these names, h5py gives an array of complex numbers.
            let complex = CompoundTypeBuilder::new().f64_field("r").f64_field("i").build()?;
            let (names, shape): (Vec<_>, Vec<_>) =
                axes.iter().map(|&(name, extent)| (name, extent as u64)).unzip();
            let mut file = FileBuilder::new();
            file.set_attr("configuration", AttrValue::String(configuration.into()));
            file.set_attr("axes", AttrValue::String(names.join(", ")));
            let bytes = numbers.flat_map(|z| [z.re, z.im]).flat_map(f64::to_le_bytes).collect();
            file.create_dataset(self.content)
                .with_compound_data(complex, bytes, shape.iter().product())
                .with_shape(&shape);
            file.finish()
        };
        let (path, saved) =
            store.save(Path::new(FOLDER).join(configuration).join(self.name()), |path| {
                let write = || {
                    let bytes = bytes()
                        .map_err(|error| format!("cannot write {}: {error}", path.display()))?;
                    write_atomically(path, &bytes).map_err(|error| error.to_string())
                };
                on_rank_0(store.links().lattice().comm(), write).map(drop).map_err(JobError::Failed)
            })?;
        let path = path.display().to_string();
        store.summarise(FILES, || format!("wrote {path}"));
        store.record(FILES, &Row { labels: self, path, saved })
    }
}

/// A file for each time slice, so that no rank holds all.
#[derive(Debug)]
pub struct SaveVectors(pub FindVectors);

impl SaveVectors {
    fn file(t: usize) -> File<'static> {
        File { content: "vectors", time: Some(t), ..File::default() }
    }
}

impl Task for SaveVectors {
    fn stage(&self) -> Option<String> {
        Some("saving the eigenvectors".into())
    }

    fn inputs(&self, _: &Definitions) -> Tasks {
        vec![Box::new(self.0)]
    }

    /// Those of the other slices follow it, since their number is not known here.
    fn rows(&self) -> Vec<RowId> {
        vec![Self::file(0).id()]
    }

    fn is_done(&self, stored: &Rows) -> bool {
        #[derive(serde::Deserialize)]
        struct Slices {
            eigenvalues: Vec<serde::de::IgnoredAny>,
        }
        let slices = stored.get::<Slices>(&super::VECTORS.whole()).map(|row| row.eigenvalues.len());
        slices.is_some_and(|slices| (0..slices).all(|t| stored.has(&Self::file(t).id())))
    }

    fn run(&self, store: &mut Store) -> Result<()> {
        let basis = self.0.get(store);
        let [x, y, z, slices] = store.links().lattice().geometry().size();
        let axes = [("vector", self.0.count), ("z", z), ("y", y), ("x", x), ("colour", 3)];
        (0..slices)
            .try_for_each(|t| Self::file(t).save(&axes, basis.vectors_on(t)?.into_iter(), store))
    }

    fn footprint(&self, _: &Definitions, sizing: &Sizing) -> Footprint {
        let slice = self.0.count * COLOUR_VECTOR * sizing.volume() / sizing.size[3];
        let mirrored = Bytes::with_halo(self.0.count * COLOUR_VECTOR);
        Footprint { mirrored, heap: sizing.in_all(3 * slice), ..Footprint::default() }
    }
}

#[derive(Debug)]
pub struct SaveElementals(pub MakeElementals);

impl SaveElementals {
    fn file(&self) -> File<'_> {
        File { content: "elementals", momentum: Some(self.0.momentum), ..File::default() }
    }
}

impl Task for SaveElementals {
    fn stage(&self) -> Option<String> {
        None
    }

    fn inputs(&self, _: &Definitions) -> Tasks {
        vec![Box::new(self.0)]
    }

    fn rows(&self) -> Vec<RowId> {
        vec![self.file().id()]
    }

    fn run(&self, store: &mut Store) -> Result<()> {
        let count = self.0.basis.count;
        let slices = store.links().lattice().geometry().size()[3];
        self.file().save(
            &[("t", slices), ("row", count), ("column", count)],
            self.0.get(store).numbers(),
            store,
        )
    }
}

#[derive(Debug)]
pub struct SavePerambulator(pub MakePerambulator);

impl SavePerambulator {
    fn file(&self) -> File<'_> {
        File {
            content: "perambulator",
            quark: Some(&self.0.quark),
            time: Some(self.0.time),
            momentum: None,
        }
    }
}

impl Task for SavePerambulator {
    fn stage(&self) -> Option<String> {
        None
    }

    fn inputs(&self, _: &Definitions) -> Tasks {
        vec![Box::new(self.0.clone())]
    }

    fn rows(&self) -> Vec<RowId> {
        vec![self.file().id()]
    }

    fn run(&self, store: &mut Store) -> Result<()> {
        let count = self.0.basis.count;
        let slices = store.links().lattice().geometry().size()[3];
        let axes = [
            ("t", slices),
            ("sink spin", 4),
            ("source spin", 4),
            ("sink vector", count),
            ("source vector", count),
        ];
        self.file().save(&axes, self.0.get(store).numbers(), store)
    }
}
