//! Hybrid Monte Carlo (Duane, Kennedy, Pendleton and Roweth, 1987).
//!
//! The action is a sum of `monomial`s: the gauge action, which is number 0, and a `pseudofermion`
//! for each factor of a `sea` quark's determinant. A trajectory draws momenta and pseudofermions,
//! moves a copy of the links (`dynamics`, `integrator`), and accepts that copy with the probability
//! exp(−ΔH). So a chain has no state but its links and the number of the update, and a trajectory
//! that fails or is broken off leaves the links as they were.

mod dynamics;
mod integrator;
mod inverse;
mod monomial;
mod operators;
mod pseudofermion;
mod rational;
mod sea;
mod statistics;
#[cfg(test)]
mod tests;
mod tuning;
mod two_flavours;

use std::rc::Rc;
use std::sync::Arc;

use dynamics::MolecularDynamics;
pub use integrator::{Integrator, Level};
use monomial::{GaugeMonomial, Monomial};
use operators::Operators;
use pseudofermion::Pseudofermion;
pub use sea::{Flavours, Regulator, SeaQuark, Splitting, Stout, TwistedMass, factor_count};
use serde::{Deserialize, Serialize};
use statistics::Statistics;
pub use statistics::{Poll, Seconds, TermRecord};
pub use tuning::{FEWEST_TO_TUNE, Trial, Tuner, Tuning};

use crate::gauge::{Gauge, GaugeCoefficients, Tangent};
use crate::math::random::Key;
use crate::math::rational::WIDEST;
use crate::runtime::{self, Precision};
use crate::solver::Method;

/// The ΔH that is recorded if the true one is larger, or no number. Its square is still finite.
const LARGEST_DELTA_H: f64 = 1e100;

/// Why a trajectory has failed. All but `Runtime` arise on every rank alike.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages document the variants")]
pub enum HmcError {
    #[error(transparent)]
    Runtime(#[from] runtime::Error),
    #[error("the sea quark {quark}: {cause}")]
    Quark { quark: String, cause: String },
    /// The operator does not exist on these links.
    #[error("the sea quark {quark}: {cause}")]
    Operator { quark: String, cause: String },
    #[error(
        "the spectrum of the sea quark {quark} has left the range of its rational approximation: \
         the measured bounds are [{:.4e}, {:.4e}], and the range is {range:?}; give its entry of \
         generate.hmc.sea a wider one, such as range = [{:.1e}, {:.1e}], and run again to continue",
        .measured[0], .measured[1],
        .range[0].min(WIDEST[0].max(0.25 * .measured[0])), .range[1].max(1.25 * .measured[1])
    )]
    Range { quark: String, measured: [f64; 2], range: [f64; 2] },
    #[error("a force or the energy is not finite at the trajectory's start; check the action")]
    NotFinite,
    /// [`Hmc::update`] does not return this, but rejects the trajectory.
    #[error("the trajectory has run away")]
    RanAway,
    #[error("the trajectory was broken off")]
    Interrupted,
}

/// A chain's action and integrator.
#[derive(Clone, Debug)]
pub struct Hmc {
    /// The lattice must be wide enough for it: see [`GaugeCoefficients::smallest_extent`].
    pub action: GaugeCoefficients,
    /// Its coupling.
    pub beta: f64,
    /// The molecular-dynamics time of a trajectory.
    pub length: f64,
    /// The outermost first. The gauge force acts on the last.
    pub levels: Vec<Level>,
    /// Empty for a quenched chain.
    pub sea: Vec<SeaQuark>,
    /// Selects the random numbers, with the key.
    pub seed: u64,
    /// Tells this chain's random numbers from those of others with the same seed.
    pub key: String,
    /// Whether the force of rectangles shares their products, which is faster and rounds differently.
    /// A chain must keep its choice to repeat its trajectories.
    pub shares_staples: bool,
    /// If thermalisation is to choose the levels, the shifts and the ranges.
    pub tuner: Option<Tuner>,
}

/// What became of a trajectory. It is the same on any ranks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trajectory {
    /// The change of the energy H.
    pub delta_h: f64,
    /// Whether the links have changed.
    pub accepted: bool,
    /// Whether it was rejected before its end. `delta_h` is then the kinetic energy gained so far.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ran_away: bool,
    /// Of the outermost level.
    pub steps: usize,
    /// In the order of [`Hmc::term_names`].
    pub terms: Vec<TermRecord>,
    /// For each sea quark with a rational function, the extreme singular values afterwards.
    pub spectra: Vec<[f64; 2]>,
    /// What it has tried, if it was one of those that tune the chain.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trial: Option<Trial>,
}

impl Hmc {
    /// The terms of the action.
    fn monomials(&self) -> Vec<Box<dyn Monomial>> {
        let level = self.levels.len() - 1;
        let mut monomials: Vec<Box<dyn Monomial>> = vec![Box::new(GaugeMonomial {
            action: self.action,
            beta: self.beta,
            shares_staples: self.shares_staples,
            level,
        })];
        for (number, quark) in self.sea.iter().enumerate() {
            for pseudofermion in Pseudofermion::of_quark(quark, number) {
                monomials.push(Box::new(pseudofermion));
            }
        }
        monomials
    }

    /// The monomials' names: "gauge", and then each sea quark's name for each of its factors.
    /// Those of one name are numbered from 0 if there are several.
    pub fn term_names(&self) -> Vec<String> {
        let of_quarks = self.sea.iter().flat_map(|quark| quark.levels.iter().map(|_| &*quark.name));
        let names: Vec<&str> = ["gauge"].into_iter().chain(of_quarks).collect();
        let count =
            |among: &[&str], name: &str| among.iter().filter(|&&other| other == name).count();
        let numbered = |(place, &name): (usize, &&str)| match count(&names, name) {
            1 => name.to_string(),
            _ => format!("{name}/{}", count(&names[..place], name)),
        };
        names.iter().enumerate().map(numbered).collect()
    }

    /// Leaves a multigrid only to the quarks that ask for one, and says whether any other had one.
    pub fn drop_optional_multigrids(&mut self) -> bool {
        let mut has_changed = false;
        for quark in self.sea.iter_mut().filter(|quark| quark.solver.method != Method::Multigrid) {
            has_changed |= quark.multigrid.take().is_some();
        }
        has_changed
    }

    /// One trajectory, with `refinement` times the outermost level's steps. Each of a chain needs a
    /// `number` of its own, which selects the random numbers. Collective.
    pub fn update(
        &self,
        gauge: &mut Arc<Gauge>,
        number: u32,
        refinement: usize,
        poll: Poll,
    ) -> Result<(Trajectory, Seconds), HmcError> {
        let outcome = self.trajectory(gauge, number, refinement, poll);
        // Near a singular clover term, D̂ has a condition number beyond single precision.
        let (Err(error @ HmcError::Quark { .. }), Some(exact)) = (&outcome, self.in_double())
        else {
            return outcome;
        };
        tracing::debug!("trajectory {number} is repeated with solves in double precision: {error}");
        exact.trajectory(gauge, number, refinement, poll)
    }

    /// This HMC without mixed precision, if it has any that the user has not asked for.
    fn in_double(&self) -> Option<Self> {
        let mut exact = self.clone();
        let mut has_changed = false;
        for quark in &mut exact.sea {
            if matches!(quark.flavours, Flavours::Two) && quark.solver.precision.is_none() {
                quark.solver.precision = Some(Precision::Double);
                has_changed = true;
            }
        }
        has_changed.then_some(exact)
    }

    fn trajectory(
        &self,
        gauge: &mut Arc<Gauge>,
        number: u32,
        refinement: usize,
        poll: Poll,
    ) -> Result<(Trajectory, Seconds), HmcError> {
        let mut system = self.start(gauge, number, poll)?;
        let mut spectra = self.spectra(&mut system)?;
        let before = self.refresh(&mut system, number)?;
        let mut levels = self.levels.clone();
        levels[0].steps *= refinement;
        let (delta_h, ran_away) = match system.evolve(&levels, self.length, &before) {
            Ok(delta_h) => (delta_h, false),
            Err(error) if system.has_run_away(&error) => {
                ((system.momenta.energy()? - before[0]).abs().min(LARGEST_DELTA_H), true)
            }
            Err(error) => return Err(error),
        };
        let threshold = self.key(&format!("acceptance {number}")).uniform().ln();
        let accepted = !ran_away && threshold < -delta_h;
        if accepted {
            spectra = self.spectra(&mut system)?;
        }
        let (terms, seconds) = system.statistics.finish()?;
        if accepted {
            *gauge = system.gauge;
        }
        let steps = levels[0].steps;
        Ok((
            Trajectory { delta_h, accepted, ran_away, steps, terms, spectra, trial: None },
            seconds,
        ))
    }

    /// A copy of the links with fresh momenta, and as yet no pseudofermions.
    fn start<'a>(
        &self,
        gauge: &Gauge,
        number: u32,
        poll: Poll<'a>,
    ) -> Result<MolecularDynamics<'a>, HmcError> {
        let monomials = self.monomials();
        let statistics = Statistics::new(gauge.lattice(), monomials.len(), poll)?;
        let gauge = self.action.working_copy(gauge)?;
        let momenta = Tangent::gaussian(&gauge, self.key("momenta"), number)?;
        Ok(MolecularDynamics::new(gauge, momenta, monomials, statistics))
    }

    /// Draws the pseudofermions, and returns the parts of H.
    fn refresh(&self, system: &mut MolecularDynamics, number: u32) -> Result<Vec<f64>, HmcError> {
        system.refresh(&|monomial| self.key(&format!("pseudofermion {monomial}")), number)
    }

    /// The checked spectrum of each sea quark with a rational function.
    fn spectra(&self, system: &mut MolecularDynamics) -> Result<Vec<[f64; 2]>, HmcError> {
        let mut spectra = Vec::new();
        for quark in &self.sea {
            let Some(approximation) = quark.approximation() else { continue };
            let on = Operators::new(Rc::new(quark.clone()), &system.gauge, &mut system.statistics)?;
            spectra.push(on.spectrum(approximation, &mut system.statistics)?);
        }
        Ok(spectra)
    }

    fn key(&self, purpose: &str) -> Key {
        Key::new(self.seed, purpose, &self.key)
    }
}
