//! `[distillation]`

mod files;
mod products;

use std::rc::Rc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

pub use self::files::FOLDER;
use self::files::{SaveElementals, SavePerambulator, SaveVectors};
use self::products::{FindVectors, MakeElementals, MakePerambulator, matrix_bytes};
use super::definitions::Definitions;
use super::footprint::{Footprint, Sizing};
use super::measurement::Measurement;
use super::momenta::{Momenta, at_rest};
use super::rows::{RowId, Section};
use super::store::Store;
use super::task::{Product, Task, Tasks};
use crate::error::Result;
use crate::gauge::LinkSmearing;
use crate::lattice::MAX_EXTENT;
use crate::params::{As, Checked, Count, Each, OneOrMore, QuarkName, keep_distinct};
use crate::quarks::{Channel, Channels, Distillation};
use crate::solver::eigen::MAX_EIGENPAIRS;

const VECTORS: Section = Section { name: "distillation", labels: &[] };
const MESONS: Section =
    Section { name: "distillation.mesons", labels: &["quarks", "time", "channel", "momentum"] };

/// Mesons within the lowest modes of each time slice's Laplacian.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DistillationTable {
    /// The modes of each slice.
    #[serde(with = "As::<Count<1, MAX_EIGENPAIRS>>")]
    pub vectors: usize,
    /// Two names, of which the second is conjugated, or a list of such pairs; without them, nothing is solved.
    #[serde(default, with = "As::<Option<Each<[QuarkName; 2]>>>")]
    quarks: Option<Vec<[String; 2]>>,
    /// Smears the links of the Laplacian.
    pub links: Option<LinkSmearing>,
    /// The slices that the quarks start on.
    #[serde(default = "first_slice", with = "As::<OneOrMore<Count<0, MAX_EXTENT>>>")]
    times: Vec<usize>,
    /// As for [[mesons]].
    #[serde(default = "Channel::pion", with = "As::<Channels>")]
    channels: Vec<Channel>,
    /// In units of 2 pi / L: a list, or { max_squared = N }.
    #[serde(default = "at_rest", with = "As::<Momenta>")]
    momenta: Vec<[i32; 3]>,
    /// Keeps the vectors, the elementals and the perambulators as HDF5.
    #[serde(default)]
    save: bool,
}

fn first_slice() -> Vec<usize> {
    vec![0]
}

impl DistillationTable {
    fn basis(&self) -> FindVectors {
        FindVectors { count: self.vectors, links: self.links }
    }

    fn pairs(&self) -> &[[String; 2]] {
        self.quarks.as_deref().unwrap_or_default()
    }

    /// Each quark once.
    fn flavours(&self) -> Vec<&String> {
        let mut names = Vec::from_iter(self.pairs().iter().flatten());
        keep_distinct(&mut names);
        names
    }

    fn elementals(&self) -> impl Iterator<Item = MakeElementals> {
        self.momenta.iter().map(|&momentum| MakeElementals { basis: self.basis(), momentum })
    }

    fn perambulator(&self, quark: &str, time: usize) -> MakePerambulator {
        MakePerambulator { basis: self.basis(), quark: quark.into(), time }
    }
}

impl Measurement for DistillationTable {
    const TABLE: &str = "distillation";
    const EXTENT: &[&str] = &["quarks", "times", "channels", "momenta", "save"];

    fn tasks(&self, _: &Definitions) -> Tasks {
        let table = Rc::new(self.clone());
        let mut tasks: Tasks = vec![Box::new(RecordEigenvalues(self.basis()))];
        if self.save {
            tasks.push(Box::new(SaveVectors(self.basis())));
            tasks.extend(
                self.elementals().map(|elementals| Box::new(SaveElementals(elementals)) as _),
            );
        }
        for &time in &self.times {
            let saved = self.flavours().into_iter().filter(|_| self.save);
            tasks.extend(
                saved.map(|quark| Box::new(SavePerambulator(self.perambulator(quark, time))) as _),
            );
            let contract = |quarks: &[String; 2]| Contract {
                table: table.clone(),
                quarks: quarks.clone(),
                time,
            };
            tasks.extend(self.pairs().iter().map(|quarks| Box::new(contract(quarks)) as _));
        }
        tasks
    }

    fn settle(&mut self, definitions: &Definitions) -> Checked<()> {
        self.quarks.iter_mut().for_each(keep_distinct);
        keep_distinct(&mut self.times);
        LinkSmearing::settle(&mut self.links)?;
        self.channels
            .iter()
            .try_for_each(Channel::require_spins)
            .map_err(|f| f.within("channels"))?;
        self.flavours()
            .into_iter()
            .try_for_each(|name| definitions.require_spin(name, "perambulators"))
            .map_err(|f| f.within("quarks"))
    }

    fn fits_with(&self, definitions: &Definitions, size: [usize; 4]) -> Checked<()> {
        Distillation::check_vectors(self.vectors, size)?;
        let mut times = self.times.iter().filter(|_| self.quarks.is_some());
        times
            .try_for_each(|&time| Distillation::check_time(time, size[3], definitions.is_open))
            .map_err(|f| f.within("times"))
    }

    fn task_count(&self, _: &Definitions) -> usize {
        self.times.len() * 3 * self.pairs().len() + self.momenta.len()
    }

    fn numbers(&self, _: &Definitions, slices: usize) -> usize {
        let mesons =
            [self.pairs().len(), self.times.len(), self.channels.len(), self.momenta.len()];
        mesons
            .into_iter()
            .fold(2 * slices, usize::saturating_mul)
            .saturating_add(slices * self.vectors)
    }
}

#[derive(Debug)]
struct RecordEigenvalues(FindVectors);

impl Task for RecordEigenvalues {
    fn stage(&self) -> Option<String> {
        None
    }

    fn inputs(&self, _: &Definitions) -> Tasks {
        vec![Box::new(self.0)]
    }

    fn rows(&self) -> Vec<RowId> {
        vec![VECTORS.whole()]
    }

    fn run(&self, store: &mut Store) -> Result<()> {
        let basis = self.0.get(store);
        let values = basis.eigenvalues();
        let residual = basis.residuals().concat().into_iter().fold(0.0, f64::max);
        store.summarise(VECTORS, || {
            format!(
                "the Laplacian's eigenvalues at t = 0: from {:.6} to {:.6}",
                values[0][0],
                values[0][self.0.count - 1]
            )
        });
        store.record(VECTORS, &json!({"eigenvalues": values, "residual": residual}))
    }
}

/// The mesons of one pair of quarks from one slice.
#[derive(Debug)]
struct Contract {
    table: Rc<DistillationTable>,
    quarks: [String; 2],
    time: usize,
}

impl Contract {
    fn perambulators(&self) -> [MakePerambulator; 2] {
        self.quarks.each_ref().map(|quark| self.table.perambulator(quark, self.time))
    }
}

impl Task for Contract {
    fn stage(&self) -> Option<String> {
        Some(format!("contracting the distilled {} from t = {}", self.quarks.join("-"), self.time))
    }

    fn inputs(&self, _: &Definitions) -> Tasks {
        let mut inputs: Tasks = vec![Box::new(self.table.basis())];
        inputs.extend(self.table.elementals().map(|elementals| Box::new(elementals) as _));
        inputs.extend(self.perambulators().map(|perambulator| Box::new(perambulator) as _));
        inputs
    }

    fn rows(&self) -> Vec<RowId> {
        let of_momentum = |p| {
            self.table
                .channels
                .iter()
                .map(move |channel| MESONS.row((&self.quarks, self.time, &channel.name, p)))
        };
        self.table.momenta.iter().flat_map(of_momentum).collect()
    }

    fn run(&self, store: &mut Store) -> Result<()> {
        let Self { table, quarks, time } = self;
        let basis = table.basis().get(store);
        let [first, second] = self.perambulators().map(|task| task.get(store));
        for elementals in table.elementals() {
            let found =
                basis.contract([&first, &second], &elementals.get(store), &table.channels)?;
            for (Channel { name, .. }, values) in table.channels.iter().zip(found) {
                let momentum = elementals.momentum;
                let (re, im) = values.iter().map(|z| (z.re, z.im)).collect::<(Vec<_>, Vec<_>)>();
                store.summarise(MESONS, || {
                    format!(
                        "distilled {name} {} from t = {time} {momentum:?}: {:.5e} {:.5e} ...",
                        quarks.join("-"),
                        re[0],
                        re[1]
                    )
                });
                let row = json!({"quarks": quarks, "time": time, "channel": name, "momentum": momentum, "re": re, "im": im});
                store.record(MESONS, &row)?;
            }
            store.poll()?;
        }
        Ok(())
    }

    /// The small matrices of all tasks lie on the host, and are counted here. Saving one takes two copies.
    fn footprint(&self, _: &Definitions, sizing: &Sizing) -> Footprint {
        let table = &self.table;
        let perambulators = table.flavours().len() + if table.save { 2 } else { 0 };
        let heap = sizing.in_all(
            (table.momenta.len() + 16 * perambulators) * matrix_bytes(table.vectors, sizing),
        );
        Footprint { heap, ..Footprint::default() }
    }
}
