//! Matching openQCD's files of weights to the replicas and their configurations.

use std::path::{Path, PathBuf};

use indexmap::IndexSet;

use super::ensemble::Ensemble;
use super::missing::listed;
use crate::export::rwms;

impl Ensemble {
    /// The logarithm of each configuration's weight in these files.
    pub fn logarithms_in(
        &self,
        files: &[PathBuf],
        notes: &mut Vec<String>,
    ) -> Result<Vec<f64>, String> {
        let chains = &self.chains.list;
        let mut logs = vec![0.0; self.names.len()];
        let mut file_counts = vec![0usize; chains.len()];
        for (place, file) in files.iter().enumerate() {
            let path = file.display();
            if files[..place].contains(file) {
                return Err(format!("weight_files: {path} is named twice"));
            }
            let weights = rwms::logarithms(file)?;
            let Some(replica) = self.chain_of(file, files)? else {
                notes.push(format!(
                    "{path} is left out, since its replica is not among the results"
                ));
                continue;
            };
            for &index in &chains[replica].members {
                let Some(log) = self.numbers[index].and_then(|number| weights.get(&number)) else {
                    return Err(format!(
                        "{path} has no weight for {}; leave that out with `exclude`, or correct \
                         its number with `numbering`",
                        self.names[index]
                    ));
                };
                logs[index] += log;
            }
            file_counts[replica] += 1;
            if chains.len() > 1 {
                notes.push(format!("{} has the weights of {path}", chains[replica].name));
            }
        }
        let is_uneven = file_counts.iter().any(|&count| count == 0 || count != file_counts[0]);
        if !files.is_empty() && is_uneven {
            return Err(
                "weight_files: each replica needs a file of its own name, and all need as many"
                    .into(),
            );
        }
        Ok(logs)
    }

    /// The replica of one of the `files`: the one whose configurations' names begin with the file's
    /// run. If some do so but for their digits, it is of a replica that is not here. Runs that
    /// resemble no replica must be as many as the replicas, and in their order.
    fn chain_of(&self, file: &Path, files: &[PathBuf]) -> Result<Option<usize>, String> {
        let chains = &self.chains.list;
        let run = run_of(file);
        let first_names = chains
            .iter()
            .map(|chain| self.names[chain.members[0]].rsplit('/').next().unwrap_or_default());
        let is_digit = |c: char| c.is_ascii_digit();
        let is_of_run =
            |name: &str| name.strip_prefix(&run).is_some_and(|rest| !rest.starts_with(is_digit));
        let is_like_run =
            |name: &str| name.replace(is_digit, "").starts_with(&run.replace(is_digit, ""));
        let matching =
            Vec::from_iter(first_names.clone().enumerate().filter(|(_, name)| is_of_run(name)));
        let runs = IndexSet::<String>::from_iter(files.iter().map(|file| run_of(file)));
        match matching[..] {
            [(replica, _)] => Ok(Some(replica)),
            [] if run.contains(is_digit) && first_names.clone().any(is_like_run) => Ok(None),
            _ if runs.len() == chains.len() => Ok(runs.get_index_of(&run)),
            _ => Err(format!(
                "weight_files: the name {run} tells no replica; give one file for each of {}, in \
                 that order",
                listed(chains.iter().map(|chain| &chain.name))
            )),
        }
    }
}

/// The name of a file up to its first dot, as `H101r000` of `H101r000.ms1.dat`.
fn run_of(file: &Path) -> String {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    name.split('.').next().unwrap_or_default().to_owned()
}
