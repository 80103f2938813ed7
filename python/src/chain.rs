//! A Markov chain in memory.

use std::sync::{Mutex, PoisonError};

use latqcd::params::{As, Count, Named, Positive, count};
use latqcd::{GaugeAction, HmcOptions, MarkovChain, Quark};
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
    #[serde(with = "As::<Positive>")]
    beta: f64,
    #[serde(default = "count::<4>", with = "As::<Count<0, 1000>>")]
    overrelaxation: usize,
    hmc: Option<HmcOptions>,
    #[serde(default)]
    quark: Named<Quark>,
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
        let links = start.links()?;
        call(py, &format!("Chain from {start} with seed {seed} {keys}"), |_| {
            let (links, seed) = (links.duplicate()?, seed as u64);
            let (action, beta) = (update.action.unwrap_or(GaugeAction::Wilson), update.beta);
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

    /// The plaquette after it, whether it was accepted, and ΔH.
    fn update(&self, py: Python) -> PyResult<(f64, bool, Option<f64>)> {
        call(py, &format!("update of the chain of call {}", self.serial), |_| {
            let update = self.chain.lock().unwrap_or_else(PoisonError::into_inner).update()?;
            Ok((update.plaquette, update.accepted, update.delta_h))
        })
    }
}
