//! `latqcd report`.

use std::path::PathBuf;

use crate::comm::{Comm, agree, on_rank_0};
use crate::io::write_atomically;
use crate::job::{self, JobError};
use crate::report::Report;

#[derive(clap::Args)]
pub struct Arguments {
    /// The output folder of a run
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// Leaves out the first N configurations of each chain
    #[arg(long, value_name = "N", default_value_t = 0)]
    skip: usize,
}

/// Rank 0 does the work. Collective.
pub fn run(Arguments { folder, skip }: &Arguments, comm: &Comm) -> Result<(), JobError> {
    let report = on_rank_0(&**comm, || Report::of(folder, *skip)).map_err(JobError::Input)?;
    let [json, page] = ["report.json", "report.html"].map(|name| folder.join(name));
    let written = report.map(|report| {
        write_atomically(&json, report.json().as_bytes())?;
        write_atomically(&page, report.page(&folder.to_string_lossy()).as_bytes()).map(|()| {
            format!("{}wrote {} and {}\n", report.summary(), json.display(), page.display())
        })
    });
    job::print(&**comm, &agree(&**comm, written.transpose())?.unwrap_or_default())
}
