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
}

impl Listing {
    /// Of the options, only those count that choose and number configurations.
    pub fn of(folders: &[PathBuf], options: &ReportOptions) -> Result<Self, JobError> {
        let options = checked(options, ReportOptions::settle)?;
        let (ensemble, _, mut notes) =
            Ensemble::read(folders, &options).map_err(JobError::Input)?;
        let chains_agree = ensemble.chains_agree(&mut notes);
        let chains = ensemble.chains.list.iter().map(|chain| {
            let configuration = |&index: &usize| {
                let (number, files) = ensemble.files[index].clone();
                ListedConfiguration { name: ensemble.names[index].clone(), number, files }
            };
            ListedChain {
                name: chain.name.clone(),
                configurations: chain.members.iter().map(configuration).collect(),
            }
        });
        Ok(Self { chains: chains.collect(), chains_agree, notes })
    }
}
