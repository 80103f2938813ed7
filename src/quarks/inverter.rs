//! A quark's operator on given links, with its solver. Everything here is collective.

use std::sync::Arc;

use tracing::warn;

use super::columns::{Column, ColumnSolver};
use super::flavours::FlavourBlock;
use super::masses::Guess;
use super::multigrid::{build_multigrid, choose_multigrid};
use super::placed::PlacedSource;
use super::polling::polled;
use super::propagator::{Origin, Propagator, SolveStatistics, require_field};
use super::quark::Quark;
use super::source::{Source, quark_slices};
use crate::action::QuarkOperator;
use crate::dirac::{HopOptions, Spinor};
use crate::error::{JobError, Poll, Result, interruptible};
use crate::gauge::Gauge;
use crate::lattice::Parity;
use crate::measure::{self, OperatorLinks, Transport};
use crate::params::{Fault, checked, quote};
use crate::progress::timed;
use crate::runtime::cuda::Gpu;
use crate::solver::multigrid::Multigrid;
use crate::solver::{Deflation, Method, Report, Solver, Sources};

/// A slice of a propagator with a smaller norm earns a warning: its correlators underflow.
const SMALLEST_SLICE: f64 = 1e-130;

/// Solves the Dirac equation of one quark on one gauge field. Its copies share their memory.
#[derive(Clone)]
pub struct Inverter {
    quark: Quark,
    /// The configuration's own, however those of the quark are smeared.
    links: Arc<Gauge>,
    operator: QuarkOperator,
    /// The part of a doublet's inverse that it stands for.
    block: Option<FlavourBlock>,
    multigrid: Option<Arc<Multigrid>>,
    deflation: Option<Arc<Deflation>>,
    /// It tells links apart, also in two gauges. A job, which has only one set, does without.
    link_trace: Option<f64>,
}

impl Inverter {
    /// Builds the operator, and its multigrid if the quark's method takes one. `auto` decides as for
    /// one propagator.
    pub fn new(links: &Arc<Gauge>, quark: &Quark) -> Result<Self> {
        let geometry = links.lattice().geometry();
        let quark = checked(quark, |quark| {
            quark.settle().and_then(|()| quark.fits(Some(geometry.size()), links.is_open()))
        })?;
        let poll = &interruptible(links.lattice());
        let fat = quark.links.map(|smearing| links.smeared(&smearing, poll)).transpose()?;
        let operator =
            QuarkOperator::new(&fat.map_or_else(|| links.clone(), Arc::new), &quark.action())?;
        let plan = choose_multigrid("the quark", &quark, operator.fermion(), 1, None, poll)?;
        let multigrid =
            plan.map(|plan| build_multigrid(operator.fermion(), &quark, &plan, None, poll));
        let multigrid = multigrid.transpose()?;
        let link_trace = Some(links.link_trace()?);
        Self { link_trace, ..Self::of_parts(links, quark, operator, multigrid) }.deflated(poll)
    }

    pub(crate) fn of_parts(
        links: &Arc<Gauge>,
        quark: Quark,
        operator: QuarkOperator,
        multigrid: Option<Multigrid>,
    ) -> Self {
        let (links, multigrid) = (links.clone(), multigrid.map(Arc::new));
        Self { quark, links, operator, block: None, multigrid, deflation: None, link_trace: None }
    }

    /// For a doublet, the inverter that gives one `block` of its inverse, such as `"01"` for the flavour 0
    /// at the sink and 1 at the source. Only such a one solves.
    pub fn block(&self, block: &str) -> Result<Self> {
        let refusal = match (self.quark.is_doublet(), FlavourBlock::parse(block)) {
            (true, block @ Some(_)) => return Ok(self.with_block(block)),
            (true, None) => {
                format!("a doublet has the blocks 00, 01, 10 and 11, not {}", quote(block))
            }
            (false, _) => "only a doublet has blocks".into(),
        };
        Err(JobError::Input(refusal))
    }

    pub(crate) fn with_block(&self, block: Option<FlavourBlock>) -> Self {
        Self { block, ..self.clone() }
    }

    /// That of a `quark` that differs from its own only in the mass, and shares its links.
    pub(super) fn with_mass_of(&self, quark: Quark) -> Self {
        let operator = self.operator.with_mass(quark.m0());
        Self { quark, operator, deflation: None, ..self.clone() }
    }

    /// The inverter whose solutions are those of γ₅ S† γ₅, where S is this one's.
    pub(super) fn conjugate(&self, poll: Poll) -> Result<Self> {
        match self.operator.of_conjugate_propagator(&self.quark.action())? {
            Some(operator) => self.with_nearby(operator, poll),
            None => Ok(self.with_block(self.block.map(FlavourBlock::conjugate))),
        }
    }

    /// That of an operator which is so near to this one that its near-null vectors serve.
    pub(super) fn with_nearby(&self, operator: QuarkOperator, poll: Poll) -> Result<Self> {
        let multigrid = |known: &Arc<Multigrid>| {
            let plan = self.quark.multigrid_on(self.links.lattice().geometry());
            let plan = plan.expect("the quark has a multigrid");
            build_multigrid(operator.fermion(), &self.quark, &plan, Some(&known.subspaces()), poll)
                .map(Arc::new)
        };
        let multigrid = self.multigrid.as_ref().map(multigrid).transpose()?;
        Ok(Self { operator, multigrid, deflation: None, ..self.clone() })
    }

    /// Refuses `what` if it was made on links with another trace.
    pub(crate) fn require_links_of(&self, what: &str, link_trace: Option<f64>) -> Result<()> {
        if self.link_trace.zip(link_trace).is_some_and(|(own, other)| own != other) {
            return Err(JobError::Input(format!(
                "{what} and the quark are on different links, or in two gauges"
            )));
        }
        Ok(())
    }

    /// The same with the modes that its solver is to deflate, if any.
    pub(crate) fn deflated(self, poll: Poll) -> Result<Self> {
        let Some(count) = self.quark.solver.deflation else { return Ok(self) };
        let find = || {
            polled(poll, &mut |_, _| (), |progress| {
                Deflation::new(self.operator.fermion(), count, progress)
            })
        };
        let (modes, _) = timed(
            self.links.lattice().device(),
            &format!("finding {count} modes to deflate"),
            find,
        )?;
        Ok(Self { deflation: Some(modes.into()), ..self })
    }

    pub(crate) fn operator(&self) -> &QuarkOperator {
        &self.operator
    }

    /// The links of the quark's operators, of which derivatives and Wilson lines take these `links`, if it has spin.
    pub(super) fn operator_links<'a>(&'a self, links: &'a Gauge) -> Option<OperatorLinks<'a>> {
        let hopping = self.operator.hopping()?;
        let HopOptions { boundary, twist, spatial_factor, .. } = *hopping.options();
        Some(OperatorLinks {
            of_currents: Transport { links: hopping.gauge(), boundary, twist, spatial_factor },
            of_others: Transport { links, boundary, twist, spatial_factor: 1.0 },
        })
    }

    /// The configuration's links, whatever smearing the quark has.
    pub fn links(&self) -> &Arc<Gauge> {
        &self.links
    }

    /// Its parameters, with the defaults that follow from others written out.
    pub fn quark(&self) -> &Quark {
        &self.quark
    }

    /// The x of D x = b, to the quark's tolerance on the whole lattice. For domain-wall quarks, b goes onto the
    /// walls and x is taken from them. The fields of staggered ones have 6 reals a site.
    pub fn solve(&self, b: &Spinor) -> Result<Spinor> {
        Ok(self.solve_each(std::slice::from_ref(b))?.remove(0))
    }

    /// The same for any number of columns, which share each pass over the links.
    pub fn solve_each(&self, columns: &[Spinor]) -> Result<Vec<Spinor>> {
        let lattice = self.links.lattice();
        columns.iter().try_for_each(|b| require_field(b, lattice, self.quark.reals()))?;
        columns.iter().try_for_each(require_a_square)?;
        self.solver()?.solve(columns.len(), &|n| columns[n].duplicate(), &interruptible(lattice))
    }

    /// The solutions for `count` sources, right on every time slice. The log calls the work `stage`.
    pub(super) fn solve_every_slice(
        &self,
        count: usize,
        sources: Sources,
        stage: &str,
        poll: Poll,
    ) -> Result<Vec<Spinor>> {
        let solver = self.solver()?;
        let columns = solver.resolve(count, sources, Vec::new(), stage, poll)?;
        Ok(columns.into_iter().map(|column| solver.own(column.sinks)).collect())
    }

    /// D x.
    pub fn apply(&self, x: &Spinor) -> Result<Spinor> {
        require_field(x, self.links.lattice(), self.quark.reals())?;
        let refuse = |why: &str| Err(JobError::Input(why.into()));
        if self.quark.is_doublet() {
            return refuse("a doublet's operator acts on two flavours, not on one spinor");
        } else if self.quark.is_domain_wall() {
            return refuse("a domain-wall operator acts in five dimensions, not on a spinor");
        }
        let fermion = self.operator.fermion();
        let mut product = Spinor::new(x.lattice(), self.quark.reals());
        for parity in Parity::BOTH {
            let mut scaled = x.on(parity).zeros_like();
            fermion.apply(&mut scaled, x.on(parity), x.on(parity.other()))?;
            product.on_mut(parity).add_multiple(1.0 / fermion.normalisation(), &scaled)?;
        }
        Ok(product)
    }

    /// The propagator from one source, right on every time slice.
    pub fn propagator(&self, source: &Source) -> Result<Propagator> {
        let source = checked(source, |source| match source.count {
            Some(2..) => Err(Fault::at("count", "a set of sources has several propagators")
                .help("take them from Inverter::propagators")),
            _ => Ok(()),
        })?;
        self.propagators(&source, 1)?.next().expect("a set has a source")
    }

    /// The propagators from a set of sources, solved one at a time. Random positions and noise
    /// follow from the `seed` and the links.
    pub fn propagators(
        &self,
        source: &Source,
        seed: u64,
    ) -> Result<impl Iterator<Item = Result<Propagator>> + use<'_>> {
        let placed = source.place(&self.links, seed)?;
        let poll = interruptible(self.links.lattice());
        // The whole set is smeared on one copy of the links.
        let fat = placed[0].fat_links(&self.links, &poll)?;
        Ok(placed.into_iter().map(move |source| {
            let field = || source.field_on(fat.as_ref().unwrap_or(&self.links), &poll);
            self.solve_source(&source, &field, "solving", &poll)
        }))
    }

    /// The propagator from one source that has been [placed](Source::place) on these links.
    pub fn propagator_from(&self, source: &PlacedSource) -> Result<Propagator> {
        let poll = &interruptible(self.links.lattice());
        self.solve_source(source, &|| source.field(&self.links), "solving", poll)
    }

    /// The propagator from a source, given its `field`. The log calls the work `stage`.
    fn solve_source(
        &self,
        source: &PlacedSource,
        field: &dyn Fn() -> Result<measure::Source>,
        stage: &str,
        poll: Poll,
    ) -> Result<Propagator> {
        let mut propagators = self.solve_to_each_flavour(source, field, None, stage, poll)?;
        Ok(propagators.swap_remove(self.block.map_or(0, |block| block.sink)))
    }

    /// The same for each flavour at the sink, since one solve gives both of a doublet's. It may go on from a
    /// `guess`.
    pub(crate) fn solve_to_each_flavour(
        &self,
        source: &PlacedSource,
        field: &dyn Fn() -> Result<measure::Source>,
        mut guess: Option<Guess>,
        stage: &str,
        poll: Poll,
    ) -> Result<Vec<Propagator>> {
        Source::suits(source.kind(), &self.quark)?;
        let (device, count) = (self.links.lattice().device(), self.quark.columns());
        let ((field, solver), setup_seconds) =
            timed(device, "setting up the solver", || Ok((field()?, self.solver()?)))?;
        let preparing = || device.cuda().map_or(0.0, Gpu::seconds_preparing);
        let before = preparing();
        let guesses = guess.as_mut().map(|guess| std::mem::take(&mut guess.even_parts));
        let sources = |n| field.column_of(self.quark.reals(), n);
        let (columns, seconds) = timed(device, stage, || {
            solver.resolve(count, &sources, guesses.unwrap_or_default(), stage, poll)
        })?;
        let compiling = preparing() - before;
        let worst = columns.iter().map(|column| column.report).reduce(Report::merge);
        let Report { method, iterations, residual } = worst.expect("a propagator has columns");
        let mut statistics = SolveStatistics {
            method: method.name().into(),
            columns: count,
            iterations,
            residual,
            seconds: seconds - compiling,
            setup_seconds: setup_seconds + compiling,
            unresolved_slices: self.underflowing_slices(&columns, source.position()[3], stage),
        };
        if let Some(guess) = guess {
            statistics.method = Method::MultiShift.name().into();
            statistics.iterations += guess.iterations;
            statistics.seconds += guess.seconds;
        }
        let mut sinks = Vec::from_iter(columns[0].sinks.iter().map(|_| Vec::new()));
        for column in columns {
            sinks.iter_mut().zip(column.sinks).for_each(|(all, one)| all.push(one));
        }
        let mut midpoint = sinks.split_off(self.quark.flavours()).pop();
        let propagator = |columns| Propagator {
            midpoint: midpoint.take().unwrap_or_default(),
            ..self.propagator_of(columns, source, statistics.clone())
        };
        Ok(sinks.into_iter().map(propagator).collect())
    }

    pub(super) fn propagator_of(
        &self,
        columns: Vec<Spinor>,
        source: &PlacedSource,
        statistics: SolveStatistics,
    ) -> Propagator {
        let origin = Origin {
            quark: self.quark.clone(),
            source: source.clone(),
            link_trace: self.link_trace,
        };
        Propagator {
            columns,
            midpoint: Vec::new(),
            position: source.position(),
            time_boundary: self.quark.boundary[3],
            statistics,
            origin: Some(origin.into()),
            is_sink_smeared: false,
            checksums: Vec::new(),
        }
    }

    pub(super) fn solver(&self) -> Result<ColumnSolver<'_>> {
        if self.quark.is_doublet() && self.block.is_none() {
            let why = "a doublet has four blocks; take one with `block`, such as block(\"01\")";
            return Err(JobError::Input(why.into()));
        }
        let fermion = self.operator.fermion();
        let settings = self.quark.solver.settings();
        let solver = Solver::new(fermion, settings, self.multigrid.as_deref())?;
        Ok(ColumnSolver {
            solver: solver.with_deflation(self.deflation.as_deref()),
            operator: &self.operator,
            block: self.block,
        })
    }

    /// The slices, counted from the source's at `start`, on which a propagator nears the end of the
    /// range of double precision. Warns of them.
    fn underflowing_slices(&self, columns: &[Column], start: usize, stage: &str) -> Vec<usize> {
        let extent = self.links.lattice().geometry().size()[3];
        let underflows = |t: &usize| {
            let slice = (start + t) % extent;
            let norm = columns.iter().map(|column| column.slice_norms[slice]).fold(0.0, f64::hypot);
            quark_slices(extent, self.links.is_open()).contains(&slice) && norm < SMALLEST_SLICE
        };
        let slices: Vec<usize> = (0..extent).filter(underflows).collect();
        if let Some(t) = slices.first() {
            warn!(
                "{stage}: the propagator falls below {SMALLEST_SLICE:e} at t = {t}; correlators on {} \
                 slice(s) may be too small for double precision",
                slices.len(),
            );
        }
        slices
    }
}

/// Refuses a source so small that the squares of its residuals would pass for zero.
fn require_a_square(b: &Spinor) -> Result<()> {
    if b.norm2()? > SMALLEST_SLICE.powi(2) {
        return Ok(());
    }
    for part in &b.0 {
        let mut enlarged = part.zeros_like();
        enlarged.add_multiple(1e250, part)?;
        if enlarged.norm2()? > 0.0 {
            return Err(JobError::Input(format!(
                "the source's norm is below {SMALLEST_SLICE:e}; scale it up"
            )));
        }
    }
    Ok(())
}
