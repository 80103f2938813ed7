//! A quark's operator and multigrid, and the near-null vectors that quarks of one family share.

use std::cell::{Cell, OnceCell};
use std::time::{Duration, Instant};

use tracing::info;

use super::definitions::Definitions;
use super::footprint::{Bytes, Footprint, MATRIX, SPINOR, Sizing};
use super::links::SmearLinks;
use super::store::{Context, Store};
use super::task::{Product, Task, Tasks};
use crate::action::QuarkOperator;
use crate::error::Result;
use crate::lattice::Domain;
use crate::measure::COLUMNS;
use crate::params::table_name;
use crate::progress::timed;
use crate::quarks::{FlavourBlock, Inverter, Quark, build_multigrid, choose_multigrid};
use crate::solver::multigrid::{Multigrid, Subspaces};
use crate::solver::{Deflation, Fermion};

/// The operator of a `quark`, for a task that has its smeared links among its inputs.
pub fn operator_of(quark: &Quark, store: &Store) -> Result<QuarkOperator> {
    Ok(QuarkOperator::new(&SmearLinks::links(quark.links, store), &quark.action())?)
}

/// Sets up the operator of the quark of this name.
#[derive(Debug)]
pub struct BuildOperator(String);

/// Something that has been set up.
pub struct Built<T> {
    value: T,
    /// The time that it took, until its first user has reported that.
    seconds: Cell<f64>,
}

impl<T> Built<T> {
    /// It waits for the device.
    fn since(start: Instant, value: T, store: &Store) -> Result<Self> {
        store.links().lattice().device().stream().synchronize()?;
        Ok(Self { value, seconds: start.elapsed().as_secs_f64().into() })
    }
}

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
        Self::of(quark).get(store).value.with_block(FlavourBlock::in_name(quark))
    }

    /// The seconds of its set-up, for the first solve that asks.
    pub fn take_seconds(quark: &str, store: &Store) -> f64 {
        Self::of(quark).get(store).seconds.take()
    }

    /// A doublet's blocks share one.
    fn of(quark: &str) -> Self {
        Self(table_name(quark).into())
    }

    /// What the operator refers to, and so keeps alive.
    fn parts(&self, definitions: &Definitions) -> Tasks {
        let mut parts = SmearLinks::inputs_for(definitions.quarks[&self.0].links);
        parts.push(Box::new(self.near_null_vectors(definitions)));
        parts.extend(SharedLinks::of(&self.0, definitions).map(|links| Box::new(links) as _));
        parts
    }

    fn near_null_vectors(&self, definitions: &Definitions) -> NearNullVectors {
        // The usage is not known while it is being found.
        let lightest = definitions.usage.lightest.get(&self.0).unwrap_or(&self.0);
        NearNullVectors { of: lightest.clone(), first: self.0.clone() }
    }

    /// The quark's multigrid, if it is to have one.
    fn multigrid(&self, fermion: &dyn Fermion, store: &Store) -> Result<Option<Multigrid>> {
        let name = &self.0;
        let Definitions { quarks, usage, .. } = store.definitions;
        let Context { links, multigrid_shortage: shortage, poll, .. } = store.context;
        let quark = &quarks[name];
        let plan = choose_multigrid(name, quark, fermion, usage.propagators[name], shortage, poll)?;
        let Some(plan) = plan else { return Ok(None) };
        let shared = self.near_null_vectors(&store.definitions);
        let (vectors, lightest) = (shared.get(store), &shared.of);
        if vectors.get().is_none() {
            info!("the multigrid of {lightest} has {plan}");
            let find = || {
                let other = (lightest != name).then(|| operator_of(&quarks[lightest], store));
                let other = other.transpose()?;
                let fermion = other.as_ref().map_or(fermion, QuarkOperator::fermion);
                build_multigrid(fermion, &quarks[lightest], &plan, None, poll)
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
        let mut start = Instant::now();
        let quark = &store.definitions.quarks[&self.0];
        let operator = match SharedLinks::of(&self.0, &store.definitions) {
            Some(links) => {
                let shared = links.get(store);
                start -= Duration::from_secs_f64(shared.seconds.take());
                shared.value.with_mass(quark.m0())
            }
            None => operator_of(quark, store)?,
        };
        let multigrid = self.multigrid(operator.fermion(), store)?;
        let inverter = Inverter::of_parts(store.links(), quark.clone(), operator, multigrid);
        let inverter = inverter.deflated(store.context.poll)?;
        self.put(store, Built::since(start, inverter, store)?);
        Ok(())
    }

    fn footprint(&self, definitions: &Definitions, sizing: &Sizing) -> Footprint {
        let multigrid = sizing.multigrids.get(&self.0);
        let operators = multigrid.map_or(0, |bytes| bytes.operators);
        let quark = &definitions.quarks[&self.0];
        let deflation =
            |count| Deflation::bytes_per_site(count, sizing.of_operator(quark), sizing.volume());
        let [modes, search] = quark.solver.deflation.map_or([0; 2], deflation);
        let operator = if quark.action().shares_links() {
            0
        } else {
            operator_bytes(&self.0, definitions, sizing) + operators
        };
        let of_block = |count| match quark.is_staggered() {
            true => sizing.of_colour_vectors(2 * count + COLUMNS, Domain::Lattice),
            false => sizing.of_spinors(2 * count + COLUMNS),
        };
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
    type Output = Built<Inverter>;
}

/// The bytes on each site of the operator of the quark of this name.
pub fn operator_bytes(quark: &str, definitions: &Definitions, sizing: &Sizing) -> usize {
    sizing.of_operator(&definitions.quarks[quark]).exact_bytes
}

/// What a solve of twelve columns takes on each site, its solutions included.
pub fn solver_bytes(name: &str, definitions: &Definitions, sizing: &Sizing) -> usize {
    solver_bytes_for(COLUMNS, name, definitions, sizing)
}

/// The same for up to twelve.
pub fn solver_bytes_for(
    count: usize,
    name: &str,
    definitions: &Definitions,
    sizing: &Sizing,
) -> usize {
    let quark = &definitions.quarks[name];
    let columns = sizing.columns.min(count);
    let settings = quark.solver.settings();
    let sizes = sizing.of_operator(quark);
    // Twelve flavours of a doublet hop together, through two more fields than one flavour needs.
    let mixing = usize::from(quark.is_doublet()) * (2 * columns).min(COLUMNS) * SPINOR;
    let of_twelve = match sizing.multigrids.get(table_name(name)) {
        Some(bytes) => settings.bytes_with(sizes, bytes.column, columns),
        None => {
            let settings = settings.without_multigrid(quark.action().suits_bicgstab());
            settings.bytes_per_site(sizing.on_gpu, sizes, columns) + mixing
        }
    };
    of_twelve - (COLUMNS - count) * sizes.column_bytes
}

/// Makes the links that quarks of any masses share, as the operator of the `first` of them.
#[derive(Debug)]
struct SharedLinks {
    first: String,
    /// All that they depend on.
    family: String,
}

impl SharedLinks {
    fn of(name: &str, definitions: &Definitions) -> Option<Self> {
        let quark = &definitions.quarks[name];
        quark.action().shares_links().then(|| Self { first: name.into(), family: quark.family() })
    }
}

impl Task for SharedLinks {
    fn stage(&self) -> Option<String> {
        Some(format!("making the links of {}", self.first))
    }

    fn identity(&self) -> String {
        self.family.clone()
    }

    fn inputs(&self, definitions: &Definitions) -> Tasks {
        SmearLinks::inputs_for(definitions.quarks[&self.first].links)
    }

    fn run(&self, store: &mut Store) -> Result<()> {
        let start = Instant::now();
        let operator = operator_of(&store.definitions.quarks[&self.first], store)?;
        self.put(store, Built::since(start, operator, store)?);
        Ok(())
    }

    fn footprint(&self, definitions: &Definitions, sizing: &Sizing) -> Footprint {
        let links = operator_bytes(&self.first, definitions, sizing);
        let kept = Bytes::on_sites(links);
        let operands = Bytes::on_sites(links / 2) + Bytes::with_deep_halo(8 * MATRIX);
        let peak =
            kept + Bytes::with_halo(definitions.quarks[&self.first].action().building_bytes());
        Footprint { peak, kept, operands, ..Footprint::default() }
    }
}

impl Product for SharedLinks {
    type Output = Built<QuarkOperator>;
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
        let copies = if self.of == self.first { 1 } else { 2 };
        let operators = copies * operator_bytes(&self.first, definitions, sizing) + bytes.operators;
        let work = bytes.set_up + COLUMNS * bytes.pooled;
        let kept = Bytes::on_sites(bytes.subspaces);
        Footprint { peak: kept + Bytes::on_sites(operators + work), kept, ..Footprint::default() }
    }
}

impl Product for NearNullVectors {
    type Output = OnceCell<Subspaces>;
}
