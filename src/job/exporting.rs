//! A job's exports. Rank 0 makes them, and every method is collective.

use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tracing::debug;

use super::check;
use super::context::Job;
use crate::comm::on_rank_0;
use crate::error::Result;
use crate::export::{ExportError, Exports, Layouts, Series};
use crate::folder::earlier::Earlier;
use crate::folder::output::{HDF5, from_rank_0};

pub struct Exporting<'a> {
    job: &'a Job<'a>,
    /// On rank 0.
    exports: Option<Exports>,
    layouts: Layouts,
}

impl<'a> Exporting<'a> {
    /// Takes up the exports of these `earlier` results, in the `series` that rank 0 has. A job that
    /// `is_alone` in its folder removes those that belong to no result.
    pub fn open(
        job: &'a Job<'a>,
        earlier: &Earlier,
        series: Option<Series>,
        is_alone: bool,
    ) -> Result<Self> {
        let (output, comm) = (&job.deck.run.output, &**job.comm);
        let exports = on_rank_0(comm, || {
            let series = series.expect("rank 0 has the series");
            let asked = check::layouts(job.deck);
            let current = earlier.current.clone();
            match is_alone {
                true => Exports::open(output, asked, series, current, !earlier.outdated.is_empty()),
                false => Ok(Exports::join(output, asked, series)),
            }
        })?;
        let layouts = from_rank_0(comm, || exports.as_ref().map(Exports::layouts));
        let layouts = layouts.expect("rank 0 has the exports");
        if layouts.hdf5 {
            job.output.prepare(HDF5)?;
        }
        Ok(Self { job, exports, layouts })
    }

    /// Makes the files that earlier results lack.
    pub fn catch_up(&mut self, earlier: &Earlier) -> Result<()> {
        let is_wanted = self.layouts.hdf5;
        for name in earlier.current.iter().filter(|_| is_wanted) {
            if self.on_rank_0(|exports| exports.configuration(name))? {
                self.job.stop.note_progress();
                self.job.stop.poll()?;
            }
        }
        Ok(())
    }

    /// Removes the files of a result that is about to grow.
    pub fn withdraw(&mut self, name: &str) -> Result<()> {
        self.on_rank_0(|exports| exports.withdraw(name))
    }

    /// Exports a result that has just been written.
    pub fn add(&mut self, name: &str) -> Result<()> {
        self.on_rank_0(|exports| exports.configuration(name)).map(drop)
    }

    /// The files of the flow are made from all results whenever a job ends, which takes this long.
    pub fn reserve_for_reading(&self, time: Duration) {
        if self.layouts.openqcd {
            self.job.stop.reserve(time);
        }
    }

    /// Writes the files of the flow, and returns a line about each.
    pub fn finish(&mut self) -> Result<Vec<String>> {
        self.on_rank_0(|exports| exports.finish())
    }

    /// The same after a failure, which is what the user must hear of. Not collective.
    pub fn salvage(&self) {
        if let Some(Err(error)) = self.exports.as_ref().map(Exports::finish) {
            debug!("the flow was not exported after the failure: {error}");
        }
    }

    fn on_rank_0<T: Serialize + DeserializeOwned>(
        &mut self,
        work: impl FnOnce(&mut Exports) -> Result<T, ExportError>,
    ) -> Result<T> {
        let exports = self.exports.as_mut();
        Ok(from_rank_0(&**self.job.comm, || work(exports.expect("rank 0 has the exports")))?)
    }
}
