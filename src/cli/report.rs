//! `latqcd report`.

use std::path::PathBuf;

use crate::comm::{Comm, agree, on_rank_0};
use crate::deck::Numbering;
use crate::error::JobError;
use crate::params::MAX_COUNT;
use crate::report::{Report, ReportOptions};

#[derive(clap::Args)]
pub struct Arguments {
    /// The output folders of one ensemble; the report is written into the first
    #[arg(required = true, value_name = "DIR")]
    folders: Vec<PathBuf>,
    /// A TOML file of choices: windows, channels, c_a, sqrt_t0_fm and more
    #[arg(long, value_name = "FILE")]
    options: Option<PathBuf>,
    /// Sets a key of that file, as in --set c_a=-0.083; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Leaves out the first N configurations of each chain
    #[arg(long, value_name = "N")]
    skip: Option<usize>,
    /// Leaves out the configurations of these names or patterns
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    exclude: Vec<String>,
    /// Analyses only these channels
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    channels: Vec<String>,
    /// Where the names of the configurations count, as in 'conf.{number}_r{replica}'
    #[arg(long, value_name = "PATTERN")]
    numbering: Option<Numbering>,
}

impl Arguments {
    /// Those of the file, and then of the flags.
    fn options(&self) -> Result<ReportOptions, JobError> {
        let mut options = ReportOptions::read(self.options.as_deref(), &self.set)?;
        options.skip = self.skip.unwrap_or(options.skip).min(MAX_COUNT);
        options.numbering = self.numbering.clone().or(options.numbering);
        if !self.exclude.is_empty() {
            options.exclude.get_or_insert_default().extend_from_slice(&self.exclude);
        }
        if !self.channels.is_empty() {
            options.channels = Some(self.channels.clone());
        }
        Ok(options)
    }
}

/// Rank 0 does the work. Collective.
pub fn run(arguments: &Arguments, comm: &Comm) -> Result<(), JobError> {
    let folders = &arguments.folders;
    let analyse = || arguments.options().and_then(|options| Report::of(folders, &options));
    let report = on_rank_0(&**comm, || analyse().map_err(|error| error.to_string()))
        .map_err(JobError::Input)?;
    let written = report.map(|report| {
        let [json, page] = report.write(folders).map_err(|error| error.to_string())?;
        Ok(format!("{}wrote {} and {}\n", report.summary(), json.display(), page.display()))
    });
    let text = agree(&**comm, written.transpose()).map_err(JobError::Failed)?;
    crate::progress::print(&**comm, &text.unwrap_or_default())
}
