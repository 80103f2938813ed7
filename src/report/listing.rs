//! Which result files make up an ensemble, for programs that do their own analysis.

use std::path::PathBuf;

use serde::Serialize;

use super::ensemble::Ensemble;
use super::options::ReportOptions;
use crate::error::JobError;
use crate::params::checked;

/// The results of some output folders, sorted and checked as a [report](super::Report) does it.
#[derive(Debug, Serialize)]
pub struct Listing {
    /// The replicas.
    pub chains: Vec<ListedChain>,
    /// If they do not, they are no samples of one ensemble.
    pub chains_agree: bool,
    /// What is missing or doubtful.
    pub notes: Vec<String>,
    /// Those of the notes that say that weights are missing or scatter widely.
    pub weight_notes: Vec<String>,
}

/// One replica.
#[derive(Debug, Serialize)]
pub struct ListedChain {
    /// With its folder, if there are several.
    pub name: String,
    /// In their order.
    pub configurations: Vec<ListedConfiguration>,
}

/// One gauge field.
#[derive(Clone, Debug, Serialize)]
pub struct ListedConfiguration {
    /// With its folder, if there are several.
    pub name: String,
    /// Its number in the replica, if its name has one.
    pub number: Option<u64>,
    /// Its results, of which each folder may have one.
    pub files: Vec<PathBuf>,
    /// Its weight over the mean weight, unless all are equal.
    pub weight: Option<f64>,
}

impl Listing {
    /// Of the options, only those count that choose, number and weigh configurations.
    pub fn of(folders: &[PathBuf], options: &ReportOptions) -> Result<Self, JobError> {
        let options = checked(options, ReportOptions::settle)?;
        let (ensemble, _, mut notes) =
            Ensemble::read(folders, &options).map_err(JobError::Input)?;
        let chains_agree = ensemble.chains_agree(&mut notes);
        let chains = ensemble.chains.list.iter().map(|chain| {
            let configuration = |&index: &usize| ListedConfiguration {
                name: ensemble.names[index].clone(),
                number: ensemble.numbers[index],
                files: ensemble.files[index].clone(),
                weight: ensemble.chains.weights.as_ref().map(|weights| weights[index]),
            };
            ListedChain {
                name: chain.name.clone(),
                configurations: chain.members.iter().map(configuration).collect(),
            }
        });
        Ok(Self {
            chains: chains.collect(),
            chains_agree,
            notes,
            weight_notes: ensemble.weight_notes.clone(),
        })
    }
}
