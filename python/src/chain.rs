//! A Markov chain in memory.

use std::sync::{Mutex, PoisonError};

use latqcd::params::{As, Count, Named, Positive, count};
use latqcd::{GaugeAction, GaugeCoefficients, HmcOptions, MarkovChain, Quark};
use pyo3::prelude::*;
use serde::Deserialize;

use crate::engine::{call, refusal, serial};
use crate::field::{Field, Seed, Value};
use crate::keys::Keys;

#[pyclass(frozen, module = "latqcd._native")]
pub struct Chain {
    chain: Mutex<MarkovChain>,
    serial: u64,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Algorithm {
    Heatbath,
    Hmc,
}

/// The keys of `[generate]` that define an update, and the quarks that its sea names.
#[derive(Deserialize)]
struct Update {
    algorithm: Option<Algorithm>,
    action: Option<GaugeAction>,
    c1: Option<f64>,
    cg: Option<f64>,
    #[serde(with = "As::<Positive>")]
    beta: f64,
    #[serde(default = "count::<4>", with = "As::<Count<0, 1000>>")]
    overrelaxation: usize,
    hmc: Option<HmcOptions>,
    #[serde(default)]
    quark: Named<Quark>,
}

#[derive(Deserialize)]
struct Thermalisation {
    #[serde(with = "As::<Count<1>>")]
    trajectories: usize,
}

#[pymethods]
impl Chain {
    #[new]
    fn new(py: Python, start: &Field, keys: Keys, seed: Keys) -> PyResult<Self> {
        let (update, Seed { seed }): (Update, _) = (keys.parse()?, seed.parse()?);
        let is_hmc = update.hmc.is_some();
        if update.algorithm.is_some_and(|algorithm| is_hmc != (algorithm == Algorithm::Hmc)) {
            return Err(refusal("algorithm=\"hmc\" and the keyword hmc go together"));
        }
        if !is_hmc && !update.quark.is_empty() {
            return Err(refusal("the heatbath has no sea quarks; name them in the `sea` of hmc"));
        }
        if update.action.is_some() && update.c1.is_some() {
            return Err(refusal("give action or c1, not both"));
        }
        let c1 = update.c1.or(update.action.map(GaugeAction::c1)).unwrap_or(0.0);
        let action = GaugeCoefficients { c1, cg: update.cg.unwrap_or(1.0) };
        let beta = update.beta;
        let links = start.links()?;
        call(py, &format!("Chain from {start} with seed {seed} {keys}"), |_| {
            let (links, seed) = (links.duplicate()?, seed as u64);
            let quarks = Vec::from_iter(update.quark.iter().map(|(name, q)| (name, q.clone())));
            let chain = match &update.hmc {
                Some(hmc) => MarkovChain::hmc(links, (action, beta), hmc, &quarks, seed)?,
                None => MarkovChain::heatbath(links, action, beta, seed)?
                    .with_overrelaxation(update.overrelaxation),
            };
            Ok(Self { chain: Mutex::new(chain), serial: serial() })
        })
    }

    fn links(&self, py: Python) -> PyResult<Field> {
        call(py, &format!("links of the chain of call {}", self.serial), |_| {
            let chain = self.chain.lock().unwrap_or_else(PoisonError::into_inner);
            Ok(Field::of(Value::Gauge(chain.links().clone())))
        })
    }

    fn tune(&self, py: Python, keys: Keys) -> PyResult<String> {
        let Thermalisation { trajectories } = keys.parse()?;
        call(py, &format!("tuning of the chain of call {} {keys}", self.serial), |_| {
            self.chain.lock().unwrap_or_else(PoisonError::into_inner).tune(trajectories)
        })
    }

    /// The plaquette after it, whether it was accepted, and ΔH.
    fn update(&self, py: Python) -> PyResult<(f64, bool, Option<f64>)> {
        call(py, &format!("update of the chain of call {}", self.serial), |_| {
            let update = self.chain.lock().unwrap_or_else(PoisonError::into_inner).update()?;
            Ok((update.plaquette, update.accepted, update.delta_h))
        })
    }
}
