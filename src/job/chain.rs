//! The Markov chain of `[generate]`.
//!
//! Updates are numbered from 1, and configuration n follows update thermalize + (n − 1) separation.
//! The number selects an update's random numbers, so a chain does not depend on where it is cut.

use std::ops::RangeInclusive;

use serde::Serialize;

use super::error::{JobError, Result};
use super::progress::Progress;
use crate::deck::Generate;
use crate::gauge::{Gauge, GaugeAction};
use crate::math::random::Key;
use crate::update::Heatbath;

/// The `chain` object of a result file.
#[derive(Default, Serialize)]
pub struct History {
    update: Vec<usize>,
    plaquette: Vec<f64>,
}

/// The name of configuration `number`.
pub fn name(chain: &Generate, number: usize) -> String {
    format!("{}.{number}", chain.name)
}

/// The updates from the previous configuration to configuration `number`.
pub fn updates(chain: &Generate, number: usize) -> RangeInclusive<usize> {
    let last = chain.thermalize + (number - 1) * chain.separation;
    if number == 1 { 1..=last } else { last - chain.separation + 1..=last }
}

/// Takes the links from the previous configuration to configuration `number`. Collective.
pub fn advance(chain: &Generate, seed: u64, gauge: &mut Gauge, number: usize) -> Result<History> {
    let key = Key::new(seed, "heatbath", &chain.name);
    let heatbath = Heatbath {
        action: GaugeAction::Wilson,
        beta: chain.beta,
        overrelaxation: chain.overrelaxation,
        key,
    };
    let updates = updates(chain, number);
    let title = format!("updating to {}", name(chain, number));
    let (mut progress, mut history) =
        (Progress::new(title, updates.clone().count()), History::default());
    for update in updates {
        heatbath.update(gauge, u32::try_from(update).expect("the deck limits the updates"))?;
        let plaquette = gauge.plaquette()?.total;
        if !plaquette.is_finite() {
            return Err(JobError::Failed(format!(
                "the links are not finite after update {update} at generate.beta = {:?}",
                chain.beta
            )));
        }
        history.update.push(update);
        history.plaquette.push(plaquette);
        progress.report(history.update.len(), format_args!("plaquette {plaquette:.6}"));
    }
    Ok(history)
}
