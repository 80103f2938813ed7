//! The log: standard error of rank 0, with the seconds since the start on each line.

use std::time::Instant;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::fmt::{format::Writer, time::FormatTime};

use crate::comm::{Communicator, agree};
use crate::error::JobError;

struct Clock(Instant);

impl FormatTime for Clock {
    fn format_time(&self, line: &mut Writer<'_>) -> std::fmt::Result {
        write!(line, "{:8.2} s", self.0.elapsed().as_secs_f64())
    }
}

/// Starts logging at the level that `LATQCD_LOG` names, or else `default`. Collective.
pub fn start(default: &str, comm: &dyn Communicator) -> Result<(), JobError> {
    let (what, word) = match std::env::var_os("LATQCD_LOG").filter(|word| !word.is_empty()) {
        None => ("the log's level", default.into()),
        Some(word) => ("LATQCD_LOG", word),
    };
    let level = word.to_string_lossy().parse::<LevelFilter>().map_err(|_| {
        format!("{what} is {word:?}, but the levels are off, error, warn, info and debug")
    });
    let level = agree(comm, level).map_err(JobError::Input)?;
    if comm.rank() == 0 {
        let format = tracing_subscriber::fmt().with_timer(Clock(Instant::now())).with_target(false);
        // Its own errors would go to the stream that has just failed, and panic.
        let log = format.with_max_level(level).log_internal_errors(false);
        // A program that calls `main` may have a subscriber already, which then keeps the log.
        let _ = log.with_writer(std::io::stderr).try_init();
    }
    Ok(())
}
