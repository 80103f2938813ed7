//! Signs that an error is too small: few independent configurations, a start that is not thermalised,
//! frozen topology, and a configuration that outweighs the others.

use super::chains::{Chains, Table};
use super::effective::has_signal;
use super::missing::listed;
use super::series::Series;

/// With fewer independent configurations, an error is itself uncertain by over a third.
const FEW_INDEPENDENT: f64 = 15.0;
/// The Γ method finds too small a τ_int in a chain that is not this many times as long. That matters
/// where τ_int is at least `CORRELATED`.
const LONG_ENOUGH: f64 = 50.0;
const CORRELATED: f64 = 1.0;

/// A chain of fewer configurations may stay in one sector by chance.
const LEAST_TO_FREEZE: usize = 6;
/// The flowed charge lies somewhat below an integer, so a sector is also any range this narrow.
const SECTOR_WIDTH: f64 = 0.6;

/// An exceptional configuration supplies this share of a slice, ...
const EXCEPTIONAL_SHARE: f64 = 1.0 / 3.0;
/// ... and this many times as much as the median one.
const EXCEPTIONAL_FACTOR: f64 = 10.0;
/// Fewer configurations do not tell what is usual.
const LEAST_TO_COMPARE: usize = 5;

/// The number of independent configurations, if it is too small to trust the error.
fn too_few(series: &Series) -> Option<f64> {
    let count = series.len() as f64;
    let tau = series.estimate().tau_int?;
    let independent = count / (2.0 * tau);
    let is_short = tau >= CORRELATED && count < LONG_ENOUGH * tau;
    (independent < FEW_INDEPENDENT || is_short).then_some(independent)
}

/// Why the error of an average may not be trusted.
pub fn of_average(name: &str, series: &Series) -> Option<String> {
    if series.starts_far_off() {
        return Some(format!(
            "{name} starts far from where it settles, so the first configurations may not be \
             thermalised; leave them out with --skip"
        ));
    }
    of_autocorrelation(name, series)
}

pub fn of_autocorrelation(name: &str, series: &Series) -> Option<String> {
    let independent = too_few(series)?;
    Some(format!(
        "{name} has only about {independent:.0} independent configurations, so its error is rough \
         and may be too small"
    ))
}

/// One note for all named observables of a `kind`, such as "Wilson loops", that have too few.
pub fn of_many<'a>(
    kind: &str,
    all: impl Iterator<Item = (String, &'a [Series])>,
) -> Option<String> {
    let fewest = |(name, series): (String, &[Series])| {
        Some((name, series.iter().filter_map(too_few).reduce(f64::min)?))
    };
    let doubted: Vec<_> = all.filter_map(fewest).collect();
    let (worst, independent) = doubted.iter().min_by(|a, b| a.1.total_cmp(&b.1))?;
    Some(format!(
        "too few independent configurations make the errors of {} of the {kind} rough, and perhaps \
         too small; {worst} has only about {independent:.0}",
        doubted.len()
    ))
}

/// A note on the chains whose charge never leaves its sector.
pub fn frozen_topology(chains: &Chains, charge: &Table) -> Option<String> {
    let frozen = chains.list.iter().filter_map(|chain| {
        let charges = chain.column(charge, 0);
        let least = charges.iter().copied().reduce(f64::min)?;
        let most = charges.iter().copied().reduce(f64::max)?;
        let is_one_sector = least.round() == most.round() || most - least < SECTOR_WIDTH;
        // Adding 0 turns −0 into 0.
        let sector = ((least + most) / 2.0).round() + 0.0;
        (is_one_sector && charges.len() >= LEAST_TO_FREEZE)
            .then(|| format!("Q = {sector} in {}", chain.name))
    });
    let frozen: Vec<_> = frozen.collect();
    (!frozen.is_empty()).then(|| {
        format!(
            "topology is frozen: the charge never leaves its sector ({}), so the errors of Q and Q² \
             mean nothing, and other values may be biased",
            listed(frozen)
        )
    })
}

/// A configuration that outweighs the others on a slice of a correlator.
#[derive(Clone, Copy)]
pub struct Exceptional {
    pub index: usize,
    pub slice: usize,
    /// Of the sum of the moduli.
    pub share: f64,
}

/// The largest such share, on slices where the other configurations have a signal. `indices` are those
/// of the samples.
pub fn exceptional(slices: &[Series], indices: impl Iterator<Item = usize>) -> Option<Exceptional> {
    let indices: Vec<_> = indices.collect();
    let on_slice = |(slice, series): (usize, &Series)| {
        let mut samples: Vec<_> = series.samples().collect();
        let mut sizes: Vec<_> = samples.iter().map(|sample| sample.abs()).collect();
        let largest = (0..sizes.len()).max_by(|&a, &b| sizes[a].total_cmp(&sizes[b]))?;
        let size = samples.remove(largest).abs();
        let share = size / sizes.iter().sum::<f64>();
        let median = *sizes.select_nth_unstable_by(samples.len() / 2, f64::total_cmp).1;
        let stands_out = share > EXCEPTIONAL_SHARE && size > EXCEPTIONAL_FACTOR * median;
        (series.len() >= LEAST_TO_COMPARE && stands_out && has_signal(&Series::of_chain(&samples)))
            .then(|| Exceptional { index: indices[largest], slice, share })
    };
    slices.iter().enumerate().filter_map(on_slice).max_by(|a, b| a.share.total_cmp(&b.share))
}
