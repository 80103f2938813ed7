//! `[[vertices]]`

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::definitions::{Definitions, Member, POINT_SINK};
use super::footprint::{Bytes, Footprint, PROPAGATOR, SPINOR, Sizing};
use super::measurement::Measurement;
use super::rows::{RowId, Section};
use super::solve::Solve;
use super::store::Store;
use super::task::{Product, Task, Tasks};
use crate::error::Result;
use crate::lattice::Domain;
use crate::params::{As, Checked, Each, Fault, Name, QuarkName, keep_distinct};
use crate::quarks::vertices::COPIED;
use crate::quarks::{SpinColourMatrix, gammas, vertices};

const PROPAGATORS: Section = Section { name: "momentum_propagators", labels: &["quark", "source"] };
const VERTICES: Section =
    Section { name: "vertices", labels: &["quark", "source", "outgoing", "operator"] };

/// The propagator and the sixteen bilinear vertices in momentum space. Lists give every combination.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Vertices {
    /// The name of a quark, or a list.
    #[serde(with = "As::<Each<QuarkName>>")]
    quark: Vec<String>,
    /// The momentum source of the incoming quark, or a list.
    #[serde(with = "As::<Each<Name>>")]
    source: Vec<String>,
    /// That of the outgoing quark; without it, the same.
    #[serde(default, with = "As::<Option<Name>>")]
    outgoing: Option<String>,
}

impl Vertices {
    fn check_source(&self, name: &str, definitions: &Definitions) -> Checked<()> {
        definitions.require_source(name)?;
        let source = &definitions.sources[name];
        let Some(momentum) = source.momentum else {
            return Err(Fault::new(format!("{name} is a {} source", source.kind))
                .help("vertices need one with type = \"momentum\" and a `momentum` such as [2, 2, 2, 2.5]"));
        };
        if source.smear.is_some() {
            return Err(Fault::new(format!(
                "{name} is smeared, and vertices are those of plane waves"
            ))
            .help("remove its `smear`"));
        }
        self.quark.iter().try_for_each(|quark| {
            let refusal = |why| {
                Fault::new(format!("the momentum of {name} does not fit the quark {quark}: {why}"))
            };
            definitions.quarks[quark].allows(momentum).map_err(refusal)
        })
    }
}

impl Measurement for Vertices {
    const TABLE: &str = "vertices";
    const IS_ARRAY: bool = true;

    fn tasks(&self, definitions: &Definitions) -> Tasks {
        let mut tasks = Tasks::new();
        for quark in &self.quark {
            let leg = |name: &String| {
                Solve::new(definitions, quark, &Member { name: name.clone(), index: 0 }, POINT_SINK)
            };
            for source in &self.source {
                tasks.push(Box::new(Vertex {
                    incoming: leg(source),
                    outgoing: leg(self.outgoing.as_ref().unwrap_or(source)),
                }));
            }
        }
        tasks
    }

    fn settle(&mut self, definitions: &Definitions) -> Checked<()> {
        keep_distinct(&mut self.quark);
        keep_distinct(&mut self.source);
        self.quark
            .iter()
            .try_for_each(|name| definitions.require_spin(name, "vertices"))
            .map_err(|f| f.within("quark"))?;
        self.source
            .iter()
            .try_for_each(|name| self.check_source(name, definitions))
            .map_err(|f| f.within("source"))?;
        self.outgoing
            .iter()
            .try_for_each(|name| self.check_source(name, definitions))
            .map_err(|f| f.within("outgoing"))
    }

    fn task_count(&self, _: &Definitions) -> usize {
        self.quark.len() * self.source.len()
    }

    fn numbers(&self, definitions: &Definitions, _: usize) -> usize {
        17 * 2 * 144 * self.task_count(definitions)
    }
}

/// A row with these `labels`, and the parts of a matrix.
fn row(mut labels: Value, matrix: SpinColourMatrix) -> Value {
    labels["re"] = json!(matrix.map(|row| row.map(|z| z.re)));
    labels["im"] = json!(matrix.map(|row| row.map(|z| z.im)));
    labels
}

/// The momentum of a solve's quark, in lattice units.
fn momentum(solve: &Solve, store: &Store) -> Option<[f64; 4]> {
    let Definitions { quarks, sources, .. } = store.definitions;
    let size = store.links().lattice().geometry().size();
    sources[&solve.source.name]
        .momentum
        .map(|momentum| quarks[&solve.quark].momentum(momentum, size))
}

/// Records S(p). As an input, it runs once however many vertices have this leg.
#[derive(Debug)]
struct Leg(Solve);

impl Task for Leg {
    fn stage(&self) -> Option<String> {
        None
    }

    fn inputs(&self, _: &Definitions) -> Tasks {
        vec![Box::new(self.0.clone())]
    }

    fn rows(&self) -> Vec<RowId> {
        vec![PROPAGATORS.row((&self.0.quark, &self.0.source.name))]
    }

    fn run(&self, store: &mut Store) -> Result<()> {
        let labels = json!({"quark": self.0.quark, "source": self.0.source.name, "momentum": momentum(&self.0, store)});
        let matrix = self.0.get(store).in_momentum_space()?;
        store.record(PROPAGATORS, &row(labels, matrix))
    }
}

#[derive(Debug)]
struct Vertex {
    incoming: Solve,
    outgoing: Solve,
}

impl Task for Vertex {
    fn stage(&self) -> Option<String> {
        Some(format!(
            "contracting the vertices of {} from {} to {}",
            self.incoming.quark, self.incoming.source, self.outgoing.source
        ))
    }

    fn source(&self) -> Option<&Member> {
        Some(&self.incoming.source)
    }

    fn inputs(&self, _: &Definitions) -> Tasks {
        let of_leg = |solve: &Solve| -> [Box<dyn Task>; 2] {
            [Box::new(solve.clone()), Box::new(Leg(solve.clone()))]
        };
        [&self.incoming, &self.outgoing].into_iter().flat_map(of_leg).collect()
    }

    fn rows(&self) -> Vec<RowId> {
        let Self { incoming, outgoing } = self;
        gammas()
            .map(|(name, _)| {
                VERTICES.row((&incoming.quark, &incoming.source.name, &outgoing.source.name, name))
            })
            .collect()
    }

    fn run(&self, store: &mut Store) -> Result<()> {
        let Self { incoming, outgoing } = self;
        for (operator, matrix) in vertices(&outgoing.get(store), &incoming.get(store))? {
            let labels = json!({
                "quark": incoming.quark,
                "source": incoming.source.name,
                "outgoing": outgoing.source.name,
                "operator": operator,
                "momentum": momentum(incoming, store),
                "outgoing_momentum": momentum(outgoing, store),
            });
            store.record(VERTICES, &row(labels, matrix))?;
        }
        Ok(())
    }

    fn footprint(&self, _: &Definitions, sizing: &Sizing) -> Footprint {
        let [scratch, operands] = sizing.of_colour_vectors(4 * COPIED, Domain::Lattice);
        Footprint {
            peak: Bytes::on_sites(PROPAGATOR + COPIED * SPINOR) + scratch,
            operands,
            ..Footprint::default()
        }
    }
}
