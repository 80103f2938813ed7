//! Why a job ends early, and its exit status.
//!
//! A rank may return an error that the others know nothing of, and they are then ended by force.
//! So nothing collective may run on the way up from one, except from a stop.

use crate::comm::STOPPED;
use crate::deck::DeckError;
use crate::export::ExportError;
use crate::io::{Failure, ReadError, WriteError};
use crate::lattice::GeometryError;
use crate::runtime;

#[derive(Debug, thiserror::Error)]
pub enum JobError {
    /// The deck, the command line or a gauge file is refused.
    #[error("{0}")]
    Input(String),
    /// The run failed.
    #[error("{0}")]
    Failed(String),
    /// The wall time is over or a signal came, and the same command continues. Every rank knows.
    #[error("{0}")]
    Stopped(String),
    /// This rank's device failed.
    #[error(transparent)]
    Device(#[from] runtime::Error),
}

pub type Result<T, E = JobError> = std::result::Result<T, E>;

impl JobError {
    pub fn status(&self) -> u8 {
        match self {
            Self::Input(_) | Self::Device(runtime::Error::Capacity { .. }) => 2,
            Self::Failed(_) | Self::Device(_) => 1,
            Self::Stopped(_) => STOPPED,
        }
    }
}

impl From<DeckError> for JobError {
    fn from(error: DeckError) -> Self {
        Self::Input(error.to_string().trim_start_matches("error: ").into())
    }
}

impl From<GeometryError> for JobError {
    fn from(error: GeometryError) -> Self {
        Self::Input(error.to_string())
    }
}

impl From<ReadError> for JobError {
    fn from(error: ReadError) -> Self {
        Self::Input(error.to_string())
    }
}

impl From<WriteError> for JobError {
    fn from(error: WriteError) -> Self {
        Self::Failed(error.to_string())
    }
}

impl From<ExportError> for JobError {
    fn from(error: ExportError) -> Self {
        match error {
            ExportError::Unsuitable(why) => Self::Input(why),
            ExportError::Write(error) => error.into(),
        }
    }
}

impl From<Failure> for JobError {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Read(error) => error.into(),
            Failure::Write(error) => error.into(),
            Failure::Device(error) => error.into(),
        }
    }
}
