//! The solves that give several propagators at once.

use super::Solve;
use crate::error::Result;
use crate::params::table_name;
use crate::quarks::{FlavourBlock, Guess, Propagator, SourceKind};
use crate::solver::OperatorSizes;
use crate::solver::multishift::MultiShift;
use crate::tasks::definitions::{Definitions, Member, POINT_SINK};
use crate::tasks::footprint::{Bytes, Footprint, PROPAGATOR, SPINOR, Sizing, propagator_bytes};
use crate::tasks::links::SmearLinks;
use crate::tasks::operator::{BuildOperator, solver_bytes};
use crate::tasks::store::Store;
use crate::tasks::task::{Product, Task, Tasks};

/// The solve that gives a doublet's two blocks of one flavour at the source.
#[derive(Debug)]
pub struct SolveDoublet(pub Solve);

impl Task for SolveDoublet {
    fn stage(&self) -> Option<String> {
        Some(self.0.solving())
    }

    fn times_itself(&self) -> bool {
        true
    }

    fn identity(&self) -> String {
        let Solve { quark, source, is_reversed, .. } = &self.0;
        let flavour = FlavourBlock::in_name(quark).map(|block| block.source);
        format!("both blocks of {:?}", (table_name(quark), flavour, source, is_reversed))
    }

    fn inputs(&self, definitions: &Definitions) -> Tasks {
        self.0.inputs_of_solve(definitions)
    }

    fn run(&self, store: &mut Store) -> Result<()> {
        self.0.solve(store).map(|both| self.put(store, both))
    }

    fn footprint(&self, definitions: &Definitions, sizing: &Sizing) -> Footprint {
        // The flavours are parted into fields of another size, which cannot take the solutions' memory.
        let kept = Bytes::on_sites(2 * PROPAGATOR);
        let solver = Bytes::on_sites(SPINOR + solver_bytes(&self.0.quark, definitions, sizing));
        Footprint { peak: solver + kept, kept, ..Footprint::default() }
    }
}

impl Product for SolveDoublet {
    type Output = Vec<Propagator>;
}

/// The multi-shift solve that staggered quarks of several masses share.
#[derive(Debug)]
pub struct SolveMasses {
    /// The lightest first.
    pub quarks: Vec<String>,
    source: Member,
}

impl SolveMasses {
    pub fn of(solve: &Solve, definitions: &Definitions) -> Option<Self> {
        let quarks =
            definitions.usage.masses.get(&(solve.quark.clone(), solve.source.name.clone()))?;
        (!solve.is_reversed).then(|| Self { quarks: quarks.clone(), source: solve.source.clone() })
    }

    fn solving(&self) -> String {
        format!("solving {} together from {}", self.quarks.join(", "), self.source)
    }
}

impl Task for SolveMasses {
    fn stage(&self) -> Option<String> {
        Some(self.solving())
    }

    fn times_itself(&self) -> bool {
        true
    }

    fn inputs(&self, definitions: &Definitions) -> Tasks {
        Solve::new(definitions, &self.quarks[0], &self.source, POINT_SINK)
            .inputs_of_solve(definitions)
    }

    fn run(&self, store: &mut Store) -> Result<()> {
        let Definitions { quarks, sources, .. } = store.definitions;
        let poll = store.context.poll;
        let links = SmearLinks::links(
            sources[&self.source.name].smear.and_then(|smear| smear.links),
            store,
        );
        let field = store.source(&self.source).field_on(&links, poll)?;
        let masses = Vec::from_iter(self.quarks.iter().map(|name| quarks[name].m0()));
        let inverter = BuildOperator::inverter(&self.quarks[0], store);
        inverter
            .guesses_of_masses(&masses, &field, &self.solving(), poll)
            .map(|all| self.put(store, all))
    }

    fn footprint(&self, definitions: &Definitions, sizing: &Sizing) -> Footprint {
        let quark = &definitions.quarks[&self.quarks[0]];
        let source = &definitions.sources[&self.source.name];
        let is_on_one_parity = source.smear.is_none()
            && matches!(source.kind, SourceKind::Point | SourceKind::CornerWall);
        let sizes = OperatorSizes {
            layers: if is_on_one_parity { 3 } else { 6 },
            ..sizing.of_operator(quark)
        };
        let (masses, settings) = (self.quarks.len(), quark.solver.settings());
        let kept = Bytes::on_sites(masses * propagator_bytes(quark) / 2);
        let solver = MultiShift::bytes_per_site(&settings, sizing.on_gpu, sizes, masses);
        let peak = Bytes::on_sites(2 * propagator_bytes(quark) + solver);
        Footprint {
            peak,
            kept,
            operands: Bytes::on_sites(MultiShift::operands_per_site(sizes, masses)),
            ..Footprint::default()
        }
    }
}

impl Product for SolveMasses {
    type Output = Vec<Guess>;
}
