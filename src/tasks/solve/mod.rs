//! Propagators, as an input of other tasks.

mod shared;

use serde::{Deserialize, Serialize};

use self::shared::{SolveDoublet, SolveMasses};
use super::definitions::{Definitions, Member, POINT_SINK};
use super::footprint::{Bytes, Footprint, SPINOR, Sizing, propagator_bytes, source_bytes};
use super::links::SmearLinks;
use super::loading::Loading;
use super::operator::{BuildOperator, operator_bytes, operator_of, solver_bytes_for};
use super::rows::{RowId, Section};
use super::store::Store;
use super::task::{Product, Task, Tasks};
use crate::error::Result;
use crate::progress::timed;
use crate::quarks::{FlavourBlock, Inverter, Propagator, Smear, SolveStatistics};
use crate::runtime::Precision;

const SOLVES: Section =
    Section { name: "solves", labels: &["quark", "source", "source_index", "reversed"] };

/// A row of `solves`.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SolveRow {
    pub quark: String,
    pub source: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source_index: Option<usize>,
    /// Set if the source was smeared with the opposite momentum.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reversed: Option<bool>,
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
    /// Whether the source's smearing has a momentum, and this quark gets the opposite.
    pub(super) is_reversed: bool,
}

impl Solve {
    /// By the deck's names. The sink `"point"` always exists.
    pub fn new(definitions: &Definitions, quark: &str, source: &Member, sink: &str) -> Self {
        let smear = definitions.sink(sink).smear;
        let is_loaded = definitions.usage.loads.contains_key(&(quark.into(), source.name.clone()));
        Self {
            quark: quark.into(),
            source: source.clone(),
            sink: sink.into(),
            smear,
            is_loaded,
            is_reversed: false,
        }
    }

    /// The same for the second quark of a meson, whose smearings have the opposite momenta.
    pub fn of_antiquark(
        definitions: &Definitions,
        quark: &str,
        source: &Member,
        sink: &str,
    ) -> Self {
        let plain = Self::new(definitions, quark, source, sink);
        let at_source = definitions.sources.get(&source.name).and_then(|source| source.smear);
        let is_reversed = at_source.is_some_and(|smear| smear.momentum.is_some());
        let smear = plain.smear.map(|smear| smear.reversed_if(true));
        Self { smear, is_reversed, is_loaded: plain.is_loaded && !is_reversed, ..plain }
    }

    /// Those of a hadron of two or three `quarks`.
    pub(super) fn of_hadron(
        definitions: &Definitions,
        quarks: &[String],
        source: &Member,
        sink: &str,
    ) -> Vec<Self> {
        let solve = |(n, quark): (usize, &String)| match (n, quarks.len()) {
            (1, 2) => Self::of_antiquark(definitions, quark, source, sink),
            _ => Self::new(definitions, quark, source, sink),
        };
        quarks.iter().enumerate().map(solve).collect()
    }

    pub(super) fn unsmeared(&self) -> Self {
        Self { sink: POINT_SINK.into(), smear: None, ..self.clone() }
    }

    /// The file that it is loaded from, if it is not solved.
    fn loading<'a>(&self, definitions: &Definitions<'a>) -> Option<&'a Loading> {
        let from = definitions.usage.loads.get(&(self.quark.clone(), self.source.name.clone()));
        from.filter(|_| self.is_loaded)
    }

    fn load(&self, from: &Loading, store: &mut Store) -> Result<Propagator> {
        let quark = &store.definitions.quarks[&self.quark];
        let source = store.source(&self.source);
        let path = from.path(store.context.name, &self.quark, &self.source.name, self.source.index);
        let load = || {
            let operator = operator_of(quark, store)?;
            let inverter = Inverter::of_parts(store.links(), quark.clone(), operator, None);
            inverter.load_propagator(&path, &source, from.convention, from.verify)
        };
        let stage = format!("reading {}", path.display());
        let (propagator, _) = timed(store.links().lattice().device(), &stage, load)?;
        self.record(propagator.statistics().clone(), store).map(|()| propagator)
    }

    /// The propagator to each flavour at the sink.
    fn solve(&self, store: &mut Store) -> Result<Vec<Propagator>> {
        let poll = store.context.poll;
        let source = store.source(&self.source).reversed_if(self.is_reversed);
        let smear = store.definitions.sources[&self.source.name].smear;
        let links = SmearLinks::links(smear.and_then(|smear| smear.links), store);
        let field = || source.field_on(&links, poll);
        let inverter = BuildOperator::inverter(&self.quark, store);
        let stage = self.solving();
        let guess = SolveMasses::of(self, &store.definitions).map(|shared| {
            let place = shared.quarks.iter().position(|quark| *quark == self.quark);
            shared.get(store)[place.expect("it is one of them")].duplicate()
        });
        inverter.solve_to_each_flavour(&source, &field, guess.transpose()?, &stage, poll)
    }

    /// Its own propagator, from its own solve or from that which a doublet's blocks share.
    fn solved(&self, store: &mut Store) -> Result<Propagator> {
        let shared = SolveDoublet(self.clone());
        let propagator = match FlavourBlock::in_name(&self.quark) {
            None => self.solve(store)?.remove(0),
            Some(FlavourBlock { sink, .. }) => match shared.take(store) {
                Some(mut both) => both.swap_remove(sink),
                None => shared.get(store)[sink].duplicate()?,
            },
        };
        let mut statistics = propagator.statistics().clone();
        statistics.setup_seconds += BuildOperator::take_seconds(&self.quark, store);
        self.record(statistics, store).map(|()| propagator)
    }

    fn solving(&self) -> String {
        let reversed = if self.is_reversed { " with the opposite momentum" } else { "" };
        format!("solving {} from {}{reversed}", self.quark, self.source)
    }

    fn inputs_of_solve(&self, definitions: &Definitions) -> Tasks {
        let mut inputs = BuildOperator::inputs_for(&self.quark, definitions);
        let smear = definitions.sources[&self.source.name].smear;
        inputs.extend(SmearLinks::inputs_for(smear.and_then(|smear| smear.links)));
        inputs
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
        let reversed = self.is_reversed.then_some(true);
        store.record(
            SOLVES,
            &SolveRow { quark, source: source.name.clone(), source_index, reversed, statistics },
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
        match smear {
            Some(_) => Some(format!("smearing {quark} from {source} for the sink {sink}")),
            None if self.is_loaded => Some(format!("loading {quark} from {source}")),
            None => FlavourBlock::in_name(quark).is_none().then(|| self.solving()),
        }
    }

    fn times_itself(&self) -> bool {
        self.smear.is_none()
    }

    fn identity(&self) -> String {
        let sink = self.smear.map(|smear| (&self.sink, smear.momentum));
        format!("{:?}", (&self.quark, &self.source, self.is_reversed, sink))
    }

    fn inputs(&self, definitions: &Definitions) -> Tasks {
        let mut inputs = Tasks::new();
        if let Some(smear) = self.smear {
            inputs.push(Box::new(self.unsmeared()));
            inputs.extend(SmearLinks::inputs_for(smear.links));
        } else if self.is_loaded {
            inputs.extend(SmearLinks::inputs_for(definitions.quarks[&self.quark].links));
        } else {
            inputs.extend(self.inputs_of_solve(definitions));
            inputs.extend(SolveMasses::of(self, definitions).map(|shared| Box::new(shared) as _));
            inputs.extend(
                FlavourBlock::in_name(&self.quark)
                    .map(|_| Box::new(SolveDoublet(self.clone())) as _),
            );
        }
        inputs
    }

    fn rows(&self) -> Vec<RowId> {
        let labels =
            (&self.quark, &self.source.name, self.source.label(), self.is_reversed.then_some(true));
        self.smear.is_none().then(|| SOLVES.row(labels)).into_iter().collect()
    }

    fn run(&self, store: &mut Store) -> Result<()> {
        let propagator = match (self.smear, self.loading(&store.definitions)) {
            (Some(smear), _) => self.smear(smear, store)?,
            (None, Some(from)) => self.load(from, store)?,
            (None, None) => self.solved(store)?,
        };
        self.put(store, propagator);
        Ok(())
    }

    fn footprint(&self, definitions: &Definitions, sizing: &Sizing) -> Footprint {
        let quark = &definitions.quarks[&self.quark];
        let kept = Bytes::on_sites(propagator_bytes(quark));
        if self.smear.is_some() {
            let peak = kept + Bytes::with_halo(2 * 8 * quark.reals());
            return Footprint { peak, kept, works_in_place: true, ..Footprint::default() };
        }
        if self.is_loaded {
            let solver = if quark.is_domain_wall() {
                solver_bytes_for(1, &self.quark, definitions, sizing)
            } else {
                0
            };
            let checking = Bytes::on_sites(
                operator_bytes(&self.quark, definitions, sizing) + solver + 3 * SPINOR,
            );
            let peak = kept + checking + source_bytes(definitions, &self.source);
            return Footprint { peak, kept, mirrored: kept, heap: kept, ..Footprint::default() };
        }
        if FlavourBlock::in_name(&self.quark).is_some() {
            return Footprint { peak: kept, kept, ..Footprint::default() };
        }
        let solver = solver_bytes_for(quark.columns(), &self.quark, definitions, sizing);
        // No pass of a solver takes more fields of one column.
        let operands = Bytes::on_sites(5 * sizing.of_operator(quark).half_field(Precision::Double));
        Footprint { peak: Bytes::on_sites(SPINOR + solver), kept, operands, ..Footprint::default() }
    }
}

impl Product for Solve {
    type Output = Propagator;
}
