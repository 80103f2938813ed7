//! A quark's operator and multigrid, and the near-null vectors that quarks of one family share.

use std::cell::{Cell, OnceCell};
use std::time::Instant;

use tracing::info;

use super::definitions::Definitions;
use super::footprint::{Bytes, Footprint, SPINOR, Sizing};
use super::links::SmearLinks;
use super::store::{Context, Store};
use super::task::{Product, Task, Tasks};
use crate::dirac::{Dirac, QuarkOperator};
use crate::error::Result;
use crate::measure::COLUMNS;
use crate::params::table_name;
use crate::progress::timed;
use crate::quarks::{
    FlavourBlock, Inverter, auto_takes_multigrid, build_multigrid, build_operator,
};
use crate::solver::multigrid::{Multigrid, Subspaces};
use crate::solver::{Deflation, Fermion, Method};

/// Sets up the operator of the quark of this name.
#[derive(Debug)]
pub struct BuildOperator(String);

/// An inverter, and the seconds of its set-up until a solve has reported them.
pub struct Built(Inverter, Cell<f64>);

impl BuildOperator {
    /// The inputs of a task that solves with the operator of this quark.
    pub fn inputs_for(quark: &str, definitions: &Definitions) -> Tasks {
        let operator = Self::of(quark);
        let mut inputs = operator.parts(definitions);
        inputs.push(Box::new(operator));
        inputs
    }

    /// For a task with those inputs, the inverter of a quark or of a doublet's block.
    pub fn inverter(quark: &str, store: &Store) -> Inverter {
        Self::of(quark).get(store).0.with_block(FlavourBlock::in_name(quark))
    }

    /// The seconds of its set-up, for the first solve that asks.
    pub fn take_seconds(quark: &str, store: &Store) -> f64 {
        Self::of(quark).get(store).1.take()
    }

    /// A doublet's blocks share one.
    fn of(quark: &str) -> Self {
        Self(table_name(quark).into())
    }

    /// What the operator refers to, and so keeps alive.
    fn parts(&self, definitions: &Definitions) -> Tasks {
        let mut parts = SmearLinks::inputs_for(definitions.quarks[&self.0].links);
        parts.push(Box::new(self.near_null_vectors(definitions)));
        parts
    }

    fn near_null_vectors(&self, definitions: &Definitions) -> NearNullVectors {
        // The usage is not known while it is being found.
        let lightest = definitions.usage.lightest.get(&self.0).unwrap_or(&self.0);
        NearNullVectors { of: lightest.clone(), first: self.0.clone() }
    }

    /// The quark's multigrid, if it is to have one.
    fn multigrid(&self, fermion: &dyn Fermion, store: &Store) -> Result<Option<Multigrid>> {
        let (name, Definitions { quarks, usage, .. }) = (&self.0, store.definitions);
        let Context { links, multigrid_shortage: shortage, poll, .. } = store.context;
        let quark = &quarks[name];
        let propagators = usage.propagators[name];
        if quark.solver.method == Method::Auto
            && !auto_takes_multigrid(name, quark, fermion, propagators, shortage, poll)?
        {
            return Ok(None);
        }
        let Some(plan) = quark.multigrid_on(links.lattice().geometry()) else { return Ok(None) };
        let shared = self.near_null_vectors(&store.definitions);
        let (vectors, lightest) = (shared.get(store), &shared.of);
        if vectors.get().is_none() {
            info!("the multigrid of {lightest} has {plan}");
            let find = || {
                let build =
                    || build_operator(&SmearLinks::links(quark.links, store), &quarks[lightest]);
                let other = (lightest != name).then(build).transpose()?;
                build_multigrid(
                    other.as_ref().map_or(fermion, QuarkOperator::fermion),
                    &quarks[lightest],
                    &plan,
                    None,
                    poll,
                )
            };
            let stage = format!("finding the near-null vectors of {lightest}");
            let (multigrid, _) = timed(links.lattice().device(), &stage, find)?;
            vectors.get_or_init(|| multigrid.subspaces());
            if lightest == name {
                return Ok(Some(multigrid));
            }
        }
        build_multigrid(fermion, quark, &plan, vectors.get(), poll).map(Some)
    }
}

impl Task for BuildOperator {
    fn stage(&self) -> Option<String> {
        Some(format!("setting up the operator of {}", self.0))
    }

    fn inputs(&self, definitions: &Definitions) -> Tasks {
        self.parts(definitions)
    }

    fn run(&self, store: &mut Store) -> Result<()> {
        let start = Instant::now();
        let quark = &store.definitions.quarks[&self.0];
        let operator = build_operator(&SmearLinks::links(quark.links, store), quark)?;
        let multigrid = self.multigrid(operator.fermion(), store)?;
        let inverter = Inverter::of_parts(store.links(), quark.clone(), operator, multigrid);
        let inverter = inverter.deflated(store.context.poll)?;
        store.links().lattice().device().stream().synchronize()?;
        self.put(store, Built(inverter, start.elapsed().as_secs_f64().into()));
        Ok(())
    }

    fn footprint(&self, definitions: &Definitions, sizing: &Sizing) -> Footprint {
        let multigrid = sizing.multigrids.get(&self.0);
        let operators = multigrid.map_or(0, |bytes| bytes.operators);
        let quark = &definitions.quarks[&self.0];
        let deflation =
            |count| Deflation::bytes_per_site(count, quark.action().sizes(), sizing.volume());
        let [modes, search] = quark.solver.deflation.map_or([0; 2], deflation);
        let operator = dirac_bytes(&self.0, definitions, sizing) + operators;
        let of_block = |count| sizing.of_spinors(2 * count + COLUMNS);
        let [scratch, operands] = quark.solver.deflation.map(of_block).unwrap_or_default();
        Footprint {
            peak: Bytes::on_sites(operator + search) + scratch,
            kept: Bytes::on_sites(operator + modes),
            operands: Bytes::on_sites(multigrid.map_or(0, |bytes| bytes.operands)) + operands,
            ..Footprint::default()
        }
    }
}

impl Product for BuildOperator {
    type Output = Built;
}

pub fn dirac_bytes(quark: &str, definitions: &Definitions, sizing: &Sizing) -> usize {
    Dirac::bytes_per_site(sizing.compression, definitions.quarks[quark].action().has_clover())
}

/// What a solve of twelve columns takes on each site, its solutions included.
pub fn solver_bytes(name: &str, definitions: &Definitions, sizing: &Sizing) -> usize {
    let quark = &definitions.quarks[name];
    let (settings, sizes) = (quark.solver.settings(), quark.action().sizes());
    // Twelve flavours of a doublet hop together, through two more fields than one flavour needs.
    let mixing = usize::from(quark.is_doublet()) * (2 * sizing.columns).min(COLUMNS) * SPINOR;
    match sizing.multigrids.get(table_name(name)) {
        Some(bytes) => settings.bytes_with(sizes, bytes.column, sizing.columns),
        None => {
            let settings = settings.without_multigrid(!quark.is_twisted());
            settings.bytes_per_site(sizing.on_gpu, sizes, sizing.columns) + mixing
        }
    }
}

/// What the multigrid of a nearby operator adds, such as that of the opposite twisted mass.
pub fn nearby_multigrid_bytes(name: &str, sizing: &Sizing) -> usize {
    sizing.multigrids.get(table_name(name)).map_or(0, |bytes| bytes.operators + bytes.set_up)
}

/// The place for the near-null vectors `of` a quark. The `first` operator that takes multigrid
/// finds them, and so has the memory of their set-up.
#[derive(Debug)]
struct NearNullVectors {
    of: String,
    first: String,
}

impl Task for NearNullVectors {
    fn stage(&self) -> Option<String> {
        None
    }

    fn identity(&self) -> String {
        format!("the near-null vectors of {}", self.of)
    }

    fn run(&self, store: &mut Store) -> Result<()> {
        self.put(store, OnceCell::new());
        Ok(())
    }

    fn footprint(&self, definitions: &Definitions, sizing: &Sizing) -> Footprint {
        let Some(bytes) = sizing.multigrids.get(&self.first) else { return Footprint::default() };
        let diracs = if self.of == self.first { 1 } else { 2 };
        let operators = diracs * dirac_bytes(&self.first, definitions, sizing) + bytes.operators;
        let work = bytes.set_up + COLUMNS * bytes.pooled;
        let kept = Bytes::on_sites(bytes.subspaces);
        Footprint { peak: kept + Bytes::on_sites(operators + work), kept, ..Footprint::default() }
    }
}

impl Product for NearNullVectors {
    type Output = OnceCell<Subspaces>;
}
