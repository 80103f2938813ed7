//! Carrying out the plan on one configuration: operators, solves and contractions.

use std::collections::HashMap;
use std::sync::Arc;

use num_complex::Complex64;
use serde::Serialize;

use super::error::{JobError, Result};
use super::plan::{Propagator, Step, steps};
use super::progress::{Progress, timed};
use crate::deck::{self, Deck, InnerPrecision, Mesons, Quark, Smear};
use crate::dirac::{Action, Dirac, DiracError, Precision, Spinor};
use crate::gauge::Gauge;
use crate::math::gamma::GammaProduct;
use crate::measure::{COLUMNS, Smearing, mesons, point_source};
use crate::solver::{Method, Report, Settings, SolveError, Solver};

/// A slice whose share of the propagator is below this many tolerances earns a warning.
const TAIL_MARGIN: f64 = 1e4;

/// An entry of `solves` in a result file.
#[derive(Serialize)]
pub struct Solve<'a> {
    pub quark: &'a str,
    pub source: &'a str,
    pub method: &'static str,
    columns: usize,
    pub iterations: usize,
    pub residual: f64,
    pub seconds: f64,
    setup_seconds: f64,
}

/// An entry of `mesons` in a result file. Its numbers are finite.
#[derive(Serialize)]
pub struct Meson<'a> {
    pub quarks: &'a [String; 2],
    pub source: &'a str,
    position: [usize; 4],
    pub sink: &'a str,
    pub channel: &'a str,
    pub momentum: [i32; 3],
    pub re: Vec<f64>,
    im: Vec<f64>,
}

/// Both lists are in the order of the deck.
#[derive(Serialize)]
pub struct Measurements<'a> {
    pub solves: Vec<Solve<'a>>,
    pub mesons: Vec<Meson<'a>>,
}

/// Runs the deck's measurements on the configuration called `name`. Collective.
pub fn measure<'a>(deck: &'a Deck, gauge: &Arc<Gauge>, name: &str) -> Result<Measurements<'a>> {
    let (work, device) = (Work { deck, gauge, name }, gauge.lattice().device());
    // With each operator, the seconds of its set-up until a solve has reported them.
    let mut operators: HashMap<&str, (Dirac, f64)> = HashMap::new();
    let mut propagators: HashMap<Propagator, Vec<Spinor>> = HashMap::new();
    let (mut solves, mut correlators) = (HashMap::new(), HashMap::new());
    for step in steps(deck) {
        match step {
            Step::Build(quark) => {
                let stage = format!("setting up the operator of {quark}");
                operators.insert(quark, timed(device, &stage, || work.build(quark))?);
            }
            Step::Solve(wanted) => {
                let (dirac, setup) =
                    operators.get_mut(wanted.quark).expect("the plan has built it");
                let (columns, mut record) = work.solve(dirac, wanted)?;
                record.setup_seconds += std::mem::take(setup);
                propagators.insert(wanted, columns);
                solves.insert(wanted, record);
            }
            Step::Smear(wanted) => {
                let smear = || work.smear_sink(wanted, &propagators[&wanted.unsmeared()]);
                let (columns, _) = timed(device, "smearing a sink", smear)?;
                propagators.insert(wanted, columns);
            }
            Step::Contract(number) => {
                let entry = &deck.mesons[number];
                let pair = Propagator::of(entry, deck).map(|wanted| &propagators[&wanted][..]);
                let stage = format!("contracting {} from {}", entry.quarks.join("-"), entry.source);
                correlators.insert(number, timed(device, &stage, || work.contract(entry, pair))?.0);
            }
            Step::FreeOperator(quark) => drop(operators.remove(quark)),
            Step::FreePropagator(wanted) => drop(propagators.remove(&wanted)),
        }
    }
    let mentioned = deck.mesons.iter().flat_map(|entry| Propagator::of(entry, deck));
    Ok(Measurements {
        solves: mentioned.filter_map(|wanted| solves.remove(&wanted.unsmeared())).collect(),
        mesons: (0..deck.mesons.len()).filter_map(|n| correlators.remove(&n)).flatten().collect(),
    })
}

struct Work<'a, 'b> {
    deck: &'a Deck,
    gauge: &'b Arc<Gauge>,
    name: &'b str,
}

impl<'a> Work<'a, '_> {
    fn build(&self, quark: &str) -> Result<Dirac> {
        let action = action(&self.deck.quarks[quark]);
        Dirac::new(self.gauge.clone(), &action).map_err(|error| match error {
            DiracError::Runtime(error) => error.into(),
            error => JobError::Failed(format!("the quark {quark} on {}: {error}", self.name)),
        })
    }

    /// Sources are made one batch at a time, and dropped after it.
    fn solve(&self, dirac: &Dirac, wanted: Propagator<'a>) -> Result<(Vec<Spinor>, Solve<'a>)> {
        let (Propagator { quark, source, .. }, lattice) = (wanted, self.gauge.lattice());
        let deck::Source { position, smear, .. } = self.deck.sources[source];
        let deck::Position::Site(position) = position else { todo!() };
        check_stability(smear, source);
        let make_solver = || Ok(Solver::new(dirac, settings(&self.deck.quarks[quark].solver))?);
        let (solver, setup_seconds) =
            timed(lattice.device(), "setting up the solver", make_solver)?;

        let stage = format!("solving {quark} from {source}");
        let mut columns = Vec::new();
        let (report, seconds) = timed(lattice.device(), &stage, || {
            let (mut progress, mut reports) = (Progress::new(stage.clone(), COLUMNS), Vec::new());
            for first in (0..COLUMNS).step_by(solver.columns()) {
                let batch = first..COLUMNS.min(first + solver.columns());
                let sources = batch.map(|column| point_source(lattice, position, column));
                let mut sources = sources.collect::<Result<Vec<_>, _>>()?;
                self.smear(smear, &mut sources)?;
                let solved = solver.solve(&sources, &mut |iteration, residual| {
                    progress.report(
                        first,
                        format_args!("iteration {iteration}, residual {residual:.1e}"),
                    );
                });
                let (solutions, report) = solved.map_err(|error| match error {
                    SolveError::Runtime(error) => error.into(),
                    error => JobError::Failed(format!("{stage} on {}: {error}", self.name)),
                })?;
                columns.extend(solutions);
                reports.push(report);
            }
            Ok(reports.into_iter().reduce(Report::merge).expect("a propagator has columns"))
        })?;
        let (method, iterations, residual) =
            (report.method.name(), report.iterations, report.residual);
        let record = Solve {
            quark,
            source,
            method,
            columns: COLUMNS,
            iterations,
            residual,
            seconds,
            setup_seconds,
        };
        Ok((columns, record))
    }

    fn smear_sink(&self, wanted: Propagator, solution: &[Spinor]) -> Result<Vec<Spinor>> {
        let mut copy = solution.iter().map(Spinor::duplicate).collect::<Result<Vec<_>, _>>()?;
        let smear = wanted.sink.and_then(|sink| self.deck.sink(sink).smear);
        check_stability(smear, wanted.sink.unwrap_or_default());
        self.smear(smear, &mut copy)?;
        Ok(copy)
    }

    fn smear(&self, smear: Option<Smear>, columns: &mut [Spinor]) -> Result<()> {
        let apply =
            |Smear { width, steps, .. }| Smearing { width, steps }.apply(self.gauge, columns);
        Ok(smear.map_or(Ok(()), apply)?)
    }

    fn contract(
        &self,
        entry: &'a Mesons,
        [first, second]: [&[Spinor]; 2],
    ) -> Result<Vec<Meson<'a>>> {
        let Mesons { quarks, source, sink, channels, momenta } = entry;
        let deck::Position::Site(position) = self.deck.sources[source.as_str()].position else {
            todo!()
        };
        let product = |gamma: deck::Gamma| GammaProduct {
            index: gamma.index as u8,
            negative: gamma.sign < 0,
        };
        let gammas: Vec<_> = channels.iter().map(|c| [c.sink, c.source].map(product)).collect();
        let mut records = Vec::new();
        for (channel, found) in
            channels.iter().zip(mesons(first, second, position, &gammas, momenta)?)
        {
            let channel = channel.name.as_str();
            for (&momentum, correlator) in momenta.iter().zip(found) {
                if let Some(t) = correlator.iter().position(|value| !value.is_finite()) {
                    return Err(JobError::Failed(format!(
                        "the {channel} correlator of {} from {source} to {sink} on {} is not finite \
                         at t = {t}; if it is smeared, take more steps or a smaller width",
                        quarks.join("-"),
                        self.name
                    )));
                }
                if channel == "pion" && momentum == [0; 3] {
                    self.check_tail(entry, &correlator);
                }
                let (re, im) = correlator.iter().map(|value| (value.re, value.im)).unzip();
                records.push(Meson { quarks, source, position, sink, channel, momentum, re, im });
            }
        }
        Ok(records)
    }

    /// A solve bounds the error of the whole propagator, of which a far slice may be a tiny part.
    fn check_tail(&self, entry: &Mesons, pion: &[Complex64]) {
        let tolerances =
            entry.quarks.iter().map(|quark| self.deck.quarks[quark.as_str()].solver.tolerance);
        let peak = pion.iter().map(|value| value.norm()).fold(0.0, f64::max);
        let resolved = peak * (TAIL_MARGIN * tolerances.fold(0.0, f64::max)).powi(2).min(1e-6);
        if let Some(t) = pion.iter().position(|value| value.norm() < resolved) {
            tracing::warn!(
                "the pion of {} from {} on {} falls below what the solve resolves at t = {t}; such \
                 slices may have fewer than four right digits, so lower the tolerance",
                entry.quarks.join("-"),
                entry.source,
                self.name
            );
        }
    }
}

/// A step multiplies the shortest wave by 1 − 3 width² / steps.
fn check_stability(smear: Option<Smear>, name: &str) {
    let Some(Smear { width, steps, .. }) = smear else { return };
    let needed = (1.5 * width * width).ceil();
    if steps > 0 && (steps as f64) < needed {
        tracing::warn!(
            "the smearing of {name} can amplify short waves: a width of {width} needs {needed} \
             steps, not {steps}"
        );
    }
}

fn action(quark: &Quark) -> Action {
    let deck::Anisotropy { xi0, nu, csw_t } = quark.anisotropy;
    let (boundary, twist) = (quark.boundary.map(f64::from), quark.twist);
    Action { mass: quark.m0(), csw: quark.csw, csw_t, xi0, nu, boundary, twist }
}

fn settings(solver: &deck::Solver) -> Settings {
    let deck::Solver { method, tolerance, max_iterations, precision, columns, .. } = *solver;
    let method = match method {
        deck::Method::Auto => Method::Auto,
        deck::Method::Bicgstab => Method::BiCgStab,
        deck::Method::Cg => Method::Cg,
    };
    let precision = match precision {
        InnerPrecision::Auto => None,
        InnerPrecision::Double => Some(Precision::Double),
        InnerPrecision::Single => Some(Precision::Single),
        InnerPrecision::Half => Some(Precision::Half),
    };
    Settings { method, tolerance, max_iterations, precision, columns }
}
