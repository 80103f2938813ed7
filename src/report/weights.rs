//! The weight of each configuration, from its results and from openQCD's files.

use serde::Serialize;

use super::chains::Chains;
use super::ensemble::Ensemble;
use super::missing::listed;
use super::options::ReportOptions;
use super::series::{Estimate, Series};
use super::weighing::{Lookup, Weighing, in_words, merge};
use crate::deck::NeededFactor;
use crate::quarks::Factor;

/// Weights that leave less than this share of the configurations in effect earn a note.
const FEW: f64 = 0.5;

/// `weights` in `report.json`.
#[derive(Serialize)]
pub struct Weights {
    /// In words.
    pub factors: Vec<String>,
    /// The mean of the weights.
    #[serde(flatten)]
    pub mean: Estimate,
    /// (Σw)² / Σw².
    pub effective_configurations: f64,
    /// The configurations of a negative weight.
    pub negative: Vec<String>,
    /// Each configuration's, over their mean, one chain after the other.
    pub history: Vec<f64>,
}

impl Ensemble {
    /// Gives the chains their weights, if they have any. It is an error if some that they need are
    /// missing. It `notes` what the options have done, and returns its doubts.
    pub fn weigh(
        &mut self,
        options: &ReportOptions,
        notes: &mut Vec<String>,
    ) -> Result<Vec<String>, String> {
        let mut doubts = Vec::new();
        let mut needed = Vec::new();
        for factors in self.weighings.iter().flat_map(Weighing::needed) {
            merge(&mut needed, factors);
        }
        if options.unweighted {
            if !needed.is_empty() {
                let names = Vec::from_iter(needed.iter().map(in_words)).join(" and ");
                notes.push(format!("as asked, the averages lack their weights, for {names}"));
            }
            return Ok(doubts);
        }
        let files = options.weight_files.as_deref().unwrap_or_default();
        // The files take the place of all that is estimated with noise.
        needed.retain(|needed| files.is_empty() || needed.factor == Factor::Sign);
        self.check_measured_factors(&mut doubts)?;
        self.require_factors(&needed, &mut doubts)?;
        if files.is_empty()
            && needed.iter().all(|needed| needed.factor == Factor::Sign)
            && self.weighings.iter().any(Weighing::is_foreign)
        {
            doubts.push(
                "ensembles from openQCD mostly need weights, and these averages have none; give its \
                 files as weight_files, or measure [[weights]], or say unweighted = true"
                    .into(),
            );
        }

        let mut logs = self.logarithms_in(files, notes)?;
        let mut signs = vec![1.0; logs.len()];
        let mut factors = Vec::from_iter(files.iter().map(|file| file.display().to_string()));
        for (place, factor) in needed.iter().enumerate() {
            let mut is_found = false;
            for (index, own) in self.weighings.iter().enumerate() {
                let Lookup::Found(row) = own.look_up(&needed, place) else { continue };
                logs[index] += row.weight.log;
                signs[index] *= f64::from(row.weight.sign);
                is_found = true;
            }
            if is_found {
                factors.push(in_words(factor));
            }
        }
        if !factors.is_empty() {
            self.set_weights(factors, &logs, &signs, &mut doubts)?;
        }
        Ok(doubts)
    }

    /// Doubts a factor that the links were not made for, and refuses two that correct one thing.
    fn check_measured_factors(&self, doubts: &mut Vec<String>) -> Result<(), String> {
        if let Some(stray) = self.weighings.iter().find_map(Weighing::stray) {
            let what = in_words(stray);
            doubts.push(format!(
                "a weight for {what} is left out, since the links were not made with those numbers"
            ));
        }
        let Some(rival) = self.weighings.iter().find_map(Weighing::rival) else { return Ok(()) };
        Err(format!(
            "the results have two different weights for {}; name only the folders whose \
             [[weights]] have the numbers that made the links, or measure again with run.overwrite",
            in_words(rival)
        ))
    }

    /// Refuses a factor that is missing. A sign that was not found is taken to be positive.
    fn require_factors(
        &self,
        needed: &[NeededFactor],
        notes: &mut Vec<String>,
    ) -> Result<(), String> {
        for (place, factor) in needed.iter().enumerate() {
            let lacking = self
                .weighings
                .iter()
                .zip(&self.names)
                .filter(|(own, _)| matches!(own.look_up(needed, place), Lookup::Missing));
            let names = Vec::from_iter(lacking.map(|(_, name)| name));
            if names.is_empty() {
                continue;
            }
            let what = in_words(factor);
            let names = listed(names);
            if factor.factor != Factor::Sign {
                return Err(format!(
                    "the ensemble needs a weight for {what}, which is missing on {names}; name the \
                     folder that has it too, or run its chain's deck again, or measure \
                     [[weights]], or average without weights by unweighted = true"
                ));
            }
            notes.push(format!(
                "{what} is taken to be positive on {names}, where it was not found; [[weights]] \
                 with sign = true finds it"
            ));
        }
        Ok(())
    }

    fn set_weights(
        &mut self,
        factors: Vec<String>,
        logs: &[f64],
        signs: &[f64],
        notes: &mut Vec<String>,
    ) -> Result<(), String> {
        let largest = logs.iter().copied().fold(f64::MIN, f64::max);
        let scaled =
            Vec::from_iter(logs.iter().zip(signs).map(|(log, sign)| sign * (log - largest).exp()));
        let sum_over = |members: &[usize]| members.iter().map(|&index| scaled[index]).sum::<f64>();
        if let Some(chain) = self.chains.list.iter().find(|chain| sum_over(&chain.members) <= 0.0) {
            return Err(format!(
                "the weights of {} add up to nothing positive, so it has no averages; make it \
                 longer, or look at it with unweighted = true",
                chain.name
            ));
        }
        let table = scaled.iter().map(|&weight| vec![weight]).enumerate().collect();
        let mean: Series =
            Chains { list: self.chains.list.clone(), weights: None }.columns(&table).remove(0);
        let weights = Vec::from_iter(scaled.iter().map(|weight| weight / mean.value));
        let count = weights.len() as f64;
        let effective_configurations = count * count / weights.iter().map(|w| w * w).sum::<f64>();
        if effective_configurations < FEW * count {
            notes.push(format!(
                "the weights scatter so widely that only {effective_configurations:.1} of {count} \
                 configurations count, and errors may be too small"
            ));
        }
        let Estimate { value, error, tau_int } = mean.estimate();
        let mean = Estimate {
            value: value * largest.exp(),
            error: error.map(|error| error * largest.exp()),
            tau_int,
        };
        let negative = self
            .chains
            .members()
            .filter(|&index| signs[index] < 0.0)
            .map(|index| self.names[index].clone())
            .collect();
        let history = self.chains.members().map(|index| weights[index]).collect();
        self.weights = Some(Weights { factors, mean, effective_configurations, negative, history });
        // Equal weights must not change a digit.
        self.chains.weights = scaled.iter().any(|&weight| weight != 1.0).then(|| weights.into());
        Ok(())
    }
}

impl Weights {
    /// A sentence for the summary and the page.
    pub fn sentence(&self) -> String {
        format!(
            "weighted for {}: the mean weight is {}, {} are negative, and {:.1} configurations count",
            self.factors.join(" and "),
            self.mean,
            self.negative.len(),
            self.effective_configurations
        )
    }
}
