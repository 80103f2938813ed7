//! The weight of each configuration, from its results and from openQCD's files.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use indexmap::IndexSet;
use serde::Serialize;

use super::chains::Chains;
use super::ensemble::Ensemble;
use super::missing::listed;
use super::options::ReportOptions;
use super::series::{Estimate, Series};
use super::weighing::{Entry, in_words, merge};
use crate::deck::NeededFactor;
use crate::export::rwms;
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
    /// Gives the chains their weights, if they have any. It is an error if some that they need are missing.
    /// It `notes` what the options have done, and returns its doubts.
    pub fn weigh(
        &mut self,
        options: &ReportOptions,
        notes: &mut Vec<String>,
    ) -> Result<Vec<String>, String> {
        let mut doubts = Vec::new();
        let files = options.weight_files.as_deref().unwrap_or_default();
        let mut needed = Vec::new();
        self.weighings.iter().for_each(|own| merge(&mut needed, &own.needed()));
        if options.unweighted {
            let names = Vec::from_iter(needed.iter().map(in_words));
            let note = || {
                format!("as asked, the averages lack their weights, for {}", names.join(" and "))
            };
            notes.extend((!names.is_empty()).then(note));
            return Ok(doubts);
        }
        // The files take the place of all that is estimated with noise.
        let counts = |factor: Factor| files.is_empty() || factor == Factor::Sign;
        needed.retain(|needed| counts(needed.factor));
        if let Some(stray) = self.weighings.iter().find_map(|own| own.stray()) {
            let what = in_words(stray);
            doubts.push(format!(
                "a weight for {what} is left out, since the links were not made with those numbers"
            ));
        }
        if let Some(rival) = self.weighings.iter().find_map(|own| own.rival()) {
            return Err(format!(
                "the results have two different weights for {}; name only the folders whose [[weights]] have the numbers \
                 that made the links, or measure again with run.overwrite",
                in_words(rival)
            ));
        }
        self.require_factors(&needed, &mut doubts)?;
        let mut logs = self.logarithms_in(files, notes)?;
        if files.is_empty()
            && needed.iter().all(|needed| needed.factor == Factor::Sign)
            && self.weighings.iter().any(|own| own.is_foreign())
        {
            doubts.push(
                "ensembles from openQCD mostly need weights, and these averages have none; give its files as \
                 weight_files, or measure [[weights]], or say unweighted = true"
                    .into(),
            );
        }
        let mut signs = vec![1.0; logs.len()];
        for (index, own) in self.weighings.iter().enumerate() {
            for place in 0..needed.len() {
                let Entry::Found(row) = own.entry(&needed, place) else { continue };
                logs[index] += row.weight.log;
                signs[index] *= f64::from(row.weight.sign);
            }
        }
        let is_found = |n: &usize| {
            self.weighings.iter().any(|own| matches!(own.entry(&needed, *n), Entry::Found(_)))
        };
        let found = (0..needed.len()).filter(is_found).map(|n| in_words(&needed[n]));
        let of_files = files.iter().map(|file| file.display().to_string());
        let factors = Vec::from_iter(of_files.chain(found));
        if !factors.is_empty() {
            self.set_weights(factors, &logs, &signs, &mut doubts)?;
        }
        Ok(doubts)
    }

    /// A sign that was not found is taken to be positive.
    fn require_factors(
        &self,
        needed: &[NeededFactor],
        notes: &mut Vec<String>,
    ) -> Result<(), String> {
        for (n, factor) in needed.iter().enumerate() {
            let lacks =
                |&index: &usize| matches!(self.weighings[index].entry(needed, n), Entry::Missing);
            let names = Vec::from_iter(
                (0..self.names.len()).filter(lacks).map(|index| self.names[index].as_str()),
            );
            if names.is_empty() {
                continue;
            }
            let (what, names) = (in_words(factor), listed(&names));
            if factor.factor != Factor::Sign {
                return Err(format!(
                    "the ensemble needs a weight for {what}, which is missing on {names}; name the folder that has it too, \
                     or run its chain's deck again, or measure [[weights]], or average without weights by \
                     unweighted = true"
                ));
            }
            notes.push(format!(
                "{what} is taken to be positive on {names}, where it was not found; [[weights]] with sign = true finds it"
            ));
        }
        Ok(())
    }

    /// The logarithm of each configuration's weight in these files.
    fn logarithms_in(
        &self,
        files: &[PathBuf],
        notes: &mut Vec<String>,
    ) -> Result<Vec<f64>, String> {
        let (mut logs, mut files_of) = (vec![0.0; self.names.len()], BTreeMap::<_, usize>::new());
        for (place, file) in files.iter().enumerate() {
            if files[..place].contains(file) {
                return Err(format!("weight_files: {} is named twice", file.display()));
            }
            let weights = rwms::logarithms(file)?;
            let Some(number) = self.chain_of(file, files)? else {
                notes.push(format!(
                    "{} is left out, since its replica is not among the results",
                    file.display()
                ));
                continue;
            };
            let chain = &self.chains.list[number];
            for &index in &chain.members {
                let log = self.files[index].0.and_then(|number| weights.get(&number)).ok_or_else(|| {
                    let name = &self.names[index];
                    format!("{} has no weight for {name}; leave that out with `exclude`, or correct its number with `numbering`", file.display())
                })?;
                logs[index] += log;
            }
            *files_of.entry(number).or_default() += 1;
            notes.extend(
                (self.chains.list.len() > 1)
                    .then(|| format!("{} has the weights of {}", chain.name, file.display())),
            );
        }
        let counts =
            Vec::from_iter((0..self.chains.list.len()).map(|number| files_of.get(&number)));
        if !files.is_empty() && counts.iter().any(|&count| count.is_none() || count != counts[0]) {
            return Err(
                "weight_files: each replica needs a file of its own name, and all need as many"
                    .into(),
            );
        }
        Ok(logs)
    }

    /// The replica of one of the `files`: the one whose configurations begin as its name does, and none if they do
    /// so but for digits. Names that resemble no replica's must be as many as the replicas, and in their order.
    fn chain_of(&self, file: &Path, files: &[PathBuf]) -> Result<Option<usize>, String> {
        let run_of = |file: &Path| {
            file.file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .split('.')
                .next()
                .unwrap_or_default()
                .to_owned()
        };
        let (chains, run) = (&self.chains.list, run_of(file));
        let firsts = chains
            .iter()
            .map(|chain| self.names[chain.members[0]].rsplit('/').next().unwrap_or_default());
        let is_digit = |c: char| c.is_ascii_digit();
        let is_its_own =
            |first: &str| first.strip_prefix(&run).is_some_and(|rest| !rest.starts_with(is_digit));
        let own = Vec::from_iter(firsts.clone().enumerate().filter(|(_, first)| is_its_own(first)));
        let is_like =
            |first: &str| first.replace(is_digit, "").starts_with(&run.replace(is_digit, ""));
        let runs = IndexSet::<String>::from_iter(files.iter().map(|file| run_of(file)));
        match own[..] {
            [(number, _)] => Ok(Some(number)),
            [] if run.contains(is_digit) && firsts.clone().any(is_like) => Ok(None),
            _ if runs.len() == chains.len() => Ok(runs.get_index_of(&run)),
            _ => Err(format!(
                "weight_files: the name {run} tells no replica; give one file for each of {}, in that order",
                listed(&Vec::from_iter(chains.iter().map(|chain| chain.name.as_str())))
            )),
        }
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
                "the weights of {} add up to nothing positive, so it has no averages; make it longer, or look at it with unweighted = true",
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
                "the weights scatter so widely that only {effective_configurations:.1} of {count} configurations count, and \
                 errors may be too small"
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
