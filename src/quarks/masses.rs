//! Several masses of a staggered quark by one multi-shift solve. Everything here is collective.
//!
//! That solve gives each mass a guess. Its own CG then checks the true residual and every time slice, and
//! seldom needs an iteration.

use super::inverter::Inverter;
use super::placed::PlacedSource;
use super::polling::polled;
use super::propagator::Propagator;
use super::quark::Quark;
use super::source::Source;
use crate::error::{JobError, Poll, Result, interruptible};
use crate::lattice::Field;
use crate::measure;
use crate::params::checked;
use crate::progress::{Progress, timed};
use crate::solver::Method;

/// The iterations of CG fall as 1/m, but those of a multi-shift solve are mostly in double precision. So `auto`
/// takes that if all masses together would need this many times the iterations of the lightest.
const BREAK_EVEN: f64 = 1.5;

/// What a multi-shift solve leaves for one mass.
pub struct Guess {
    /// Of each column.
    pub even_parts: Vec<Field>,
    pub iterations: usize,
    /// Its share of the time.
    pub seconds: f64,
}

impl Guess {
    pub fn duplicate(&self) -> Result<Self> {
        Ok(Self {
            even_parts: self.even_parts.iter().map(Field::duplicate).collect::<Result<_, _>>()?,
            ..*self
        })
    }
}

/// Whether quarks that share their links, and differ from this one only in these rising `masses`, share a
/// solve too.
pub fn shares_a_solve(quark: &Quark, masses: &[f64]) -> bool {
    let pays = masses.iter().map(|mass| masses[0] / mass).sum::<f64>() >= BREAK_EVEN;
    match quark.solver.method {
        Method::Auto => quark.solver.deflation.is_none() && pays,
        method => method == Method::MultiShift && masses.len() > 1,
    }
}

impl Inverter {
    /// For a staggered quark, the propagators from one source with each of these `masses` in the place of its
    /// own, by one multi-shift solve.
    pub fn propagators_of_masses(
        &self,
        masses: &[f64],
        source: &PlacedSource,
    ) -> Result<Vec<Propagator>> {
        let action = self.quark().action;
        let poll = &interruptible(self.links().lattice());
        if !self.quark().action().shares_links() {
            return Err(JobError::Input(format!(
                "only staggered quarks share a solve between masses, not {action} ones"
            )));
        }
        Source::suits(source.kind(), self.quark())?;
        let heavier = |&mass: &f64| {
            checked(&Quark { mass: Some(mass), ..self.quark().clone() }, Quark::settle)
        };
        let quarks = masses.iter().map(heavier).collect::<Result<Vec<_>, _>>()?;
        let (mut rising, field) = (masses.to_vec(), || source.field(self.links()));
        rising.sort_by(f64::total_cmp);
        if rising.is_empty() {
            return Ok(Vec::new());
        }
        let guesses = self.guesses_of_masses(&rising, &field()?, "solving for all masses", poll)?;
        let solve = |quark: Quark| {
            let guess = guesses[rising.partition_point(|&mass| mass < quark.m0())].duplicate()?;
            let inverter = self.with_mass_of(quark);
            Ok(inverter
                .solve_to_each_flavour(source, &field, Some(guess), "solving", poll)?
                .remove(0))
        };
        quarks.into_iter().map(solve).collect()
    }

    /// The multi-shift solve of a staggered quark for these rising `masses`. The log calls the work `stage`.
    pub(crate) fn guesses_of_masses(
        &self,
        masses: &[f64],
        source: &measure::Source,
        stage: &str,
        poll: Poll,
    ) -> Result<Vec<Guess>> {
        let quark = self.quark();
        let sources = (0..quark.columns()).map(|n| source.column_of(quark.reals(), n));
        let sources = sources.collect::<Result<Vec<_>, _>>()?;
        let mut progress = Progress::new(stage.into(), sources.len());
        let show = &mut |iteration, residual: f64| {
            progress.report(0, format_args!("iteration {iteration}, residual {residual:.1e}"))
        };
        let ((parts, report), seconds) = timed(self.links().lattice().device(), stage, || {
            polled(poll, show, |progress| {
                self.operator().even_parts_of_masses(
                    masses,
                    &sources,
                    quark.solver.settings(),
                    progress,
                )
            })
        })?;
        let iterations = report.iterations;
        let seconds = seconds / masses.len() as f64;
        Ok(parts.into_iter().map(|even_parts| Guess { even_parts, iterations, seconds }).collect())
    }
}
