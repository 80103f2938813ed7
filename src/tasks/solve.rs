//! Propagators, as an input of other tasks.

use serde::{Deserialize, Serialize};

use super::definitions::{Definitions, Member, POINT_SINK};
use super::footprint::{Bytes, Footprint, PROPAGATOR, SPINOR, Sizing, source_bytes};
use super::links::SmearLinks;
use super::loading::Loading;
use super::operator::{BuildOperator, Built, dirac_bytes};
use super::rows::{RowId, Section};
use super::store::Store;
use super::task::{Product, Task, Tasks};
use crate::error::Result;
use crate::progress::timed;
use crate::quarks::{Inverter, Propagator, Smear, SolveStatistics, build_dirac};

const SOLVES: Section = Section { name: "solves", labels: &["quark", "source", "source_index"] };

/// A row of `solves`.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SolveRow {
    pub quark: String,
    pub source: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source_index: Option<usize>,
    #[serde(flatten)]
    pub statistics: SolveStatistics,
}

/// Makes the propagator of a quark from a source to a sink.
#[derive(Clone, Debug)]
pub struct Solve {
    pub(super) quark: String,
    pub(super) source: Member,
    pub(super) sink: String,
    /// Of the sink. Sinks without it share the solution itself.
    smear: Option<Smear>,
    /// Whether a file takes the place of the solve.
    is_loaded: bool,
}

impl Solve {
    /// By the deck's names. The sink `"point"` always exists.
    pub fn new(definitions: &Definitions, quark: &str, source: &Member, sink: &str) -> Self {
        let smear = definitions.sink(sink).smear;
        let is_loaded = definitions.usage.loads.contains_key(&(quark.into(), source.name.clone()));
        Self { quark: quark.into(), source: source.clone(), sink: sink.into(), smear, is_loaded }
    }

    fn unsmeared(&self) -> Self {
        Self { sink: POINT_SINK.into(), smear: None, ..self.clone() }
    }

    /// The file that it is loaded from, if it is not solved.
    fn loading<'a>(&self, definitions: &Definitions<'a>) -> Option<&'a Loading> {
        definitions.usage.loads.get(&(self.quark.clone(), self.source.name.clone()))
    }

    fn load(&self, from: &Loading, store: &mut Store) -> Result<Propagator> {
        let (quark, source) = (&store.definitions.quarks[&self.quark], store.source(&self.source));
        let path = from.path(store.context.name, &self.quark, &self.source.name, self.source.index);
        let load = || {
            let dirac = build_dirac(&SmearLinks::links(quark.links, store), quark)?;
            let inverter = Inverter::of_parts(store.links(), quark.clone(), dirac, None);
            inverter.load_propagator(&path, &source, from.convention, from.verify)
        };
        let stage = format!("reading {}", path.display());
        let (propagator, _) = timed(store.links().lattice().device(), &stage, load)?;
        self.record(propagator.statistics().clone(), store).map(|()| propagator)
    }

    fn solve(&self, store: &mut Store) -> Result<Propagator> {
        let (poll, source) = (store.context.poll, store.source(&self.source));
        let smear = store.definitions.sources[&self.source.name].smear;
        let links = SmearLinks::links(smear.and_then(|smear| smear.links), store);
        let field = || source.field_on(&links, poll);

        let Built(inverter, operator_seconds) = &*BuildOperator(self.quark.clone()).get(store);
        let stage = self.stage().unwrap_or_default();
        let propagator = inverter.solve_source(&source, &field, &stage, poll)?;
        let mut statistics = propagator.statistics().clone();
        statistics.setup_seconds += operator_seconds.take();
        self.record(statistics, store).map(|()| propagator)
    }

    fn record(&self, statistics: SolveStatistics, store: &mut Store) -> Result<()> {
        let Self { quark, source, .. } = self;
        let SolveStatistics { method, iterations, residual, seconds, .. } = &statistics;
        store.summarise(SOLVES, || {
            format!(
                "{quark} from {source}: {method}, {iterations} iterations, residual {residual:.1e}, \
                 {seconds:.2} s"
            )
        });
        let (quark, source_index) = (quark.clone(), source.label());
        store.record(
            SOLVES,
            &SolveRow { quark, source: source.name.clone(), source_index, statistics },
        )
    }

    fn smear(&self, smear: Smear, store: &mut Store) -> Result<Propagator> {
        let solution = self.unsmeared();
        let solution = solution.take(store).map_or_else(|| solution.get(store).duplicate(), Ok)?;
        solution.smeared_on(&SmearLinks::links(smear.links, store), smear, store.context.poll)
    }
}

impl Task for Solve {
    fn stage(&self) -> Option<String> {
        let Self { quark, source, sink, smear, .. } = self;
        Some(match smear {
            Some(_) => format!("smearing {quark} from {source} for the sink {sink}"),
            None if self.is_loaded => format!("loading {quark} from {source}"),
            None => format!("solving {quark} from {source}"),
        })
    }

    fn times_itself(&self) -> bool {
        self.smear.is_none()
    }

    fn identity(&self) -> String {
        format!("{:?}", (&self.quark, &self.source, self.smear.map(|_| &self.sink)))
    }

    fn inputs(&self, definitions: &Definitions) -> Tasks {
        let mut inputs = Tasks::new();
        if let Some(smear) = self.smear {
            inputs.push(Box::new(self.unsmeared()));
            inputs.extend(SmearLinks::inputs_for(smear.links));
        } else if self.is_loaded {
            inputs.extend(SmearLinks::inputs_for(definitions.quarks[&self.quark].links));
        } else {
            let operator = BuildOperator(self.quark.clone());
            inputs.extend(operator.parts(definitions));
            inputs.push(Box::new(operator));
            let smear = definitions.sources[&self.source.name].smear;
            inputs.extend(SmearLinks::inputs_for(smear.and_then(|smear| smear.links)));
        }
        inputs
    }

    fn rows(&self) -> Vec<RowId> {
        let labels = (&self.quark, &self.source.name, self.source.label());
        self.smear.is_none().then(|| SOLVES.row(labels)).into_iter().collect()
    }

    fn run(&self, store: &mut Store) -> Result<()> {
        let propagator = match (self.smear, self.loading(&store.definitions)) {
            (Some(smear), _) => self.smear(smear, store)?,
            (None, Some(from)) => self.load(from, store)?,
            (None, None) => self.solve(store)?,
        };
        self.put(store, propagator);
        Ok(())
    }

    fn footprint(&self, definitions: &Definitions, sizing: &Sizing) -> Footprint {
        let kept = Bytes::on_sites(PROPAGATOR);
        if self.smear.is_some() {
            let peak = kept + Bytes::with_halo(2 * SPINOR);
            return Footprint { peak, kept, works_in_place: true, ..Footprint::default() };
        }
        if self.is_loaded {
            let checking =
                Bytes::on_sites(dirac_bytes(&self.quark, definitions, sizing) + 3 * SPINOR);
            let peak = kept + checking + source_bytes(definitions, &self.source);
            return Footprint { peak, kept, mirrored: kept, heap: kept, ..Footprint::default() };
        }
        let quark = &definitions.quarks[&self.quark];
        let (settings, sizes) = (quark.solver.settings(), quark.action().sizes());
        let solver = match sizing.multigrids.get(&self.quark) {
            Some(bytes) => settings.bytes_with(sizes, bytes.column, sizing.columns),
            None => settings.bytes_per_site(sizing.on_gpu, sizes, sizing.columns),
        };
        Footprint { peak: Bytes::on_sites(SPINOR + solver), kept, ..Footprint::default() }
    }
}

impl Product for Solve {
    type Output = Propagator;
}
