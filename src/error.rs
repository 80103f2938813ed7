//! Why a job ends early, and its exit status.
//!
//! A rank may return an error that the others know nothing of, and they are then ended by force.
//! So nothing collective may run on the way up from one, except from a stop.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use crate::comm::STOPPED;
use crate::dirac::DiracError;
use crate::gauge::NotFixed;
use crate::io::{Failure, ReadError, WriteError};
use crate::lattice::{GeometryError, Lattice, LatticeError};
use crate::params::{DeckError, Fault};
use crate::runtime;

/// Why a job, or a call of the physics, has failed.
#[derive(Debug, thiserror::Error)]
pub enum JobError {
    /// The deck, a parameter, the command line or a gauge file is refused.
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

/// Long work calls this between its steps, and passes the error on. It is collective.
pub type Poll<'a> = &'a dyn Fn() -> Result<()>;

/// The signal that has asked this process to stop, or 0.
pub static SIGNAL: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);

/// Asks the library's work in this process to stop, or takes the request back. While any rank asks,
/// solves, smearings, contractions, trajectories and jobs soon fail with [`JobError::Stopped`] on all.
pub fn interrupt(is_requested: bool) {
    SIGNAL.store(if is_requested { libc::SIGINT as usize } else { 0 }, Ordering::Relaxed);
}

/// The [`Poll`] of the library's work on this lattice.
pub fn interruptible(lattice: &Lattice) -> impl Fn() -> Result<()> {
    || {
        let mut signal = [SIGNAL.load(Ordering::Relaxed) as i64];
        lattice.comm().max(&mut signal);
        if signal == [0] {
            Ok(())
        } else {
            Err(JobError::Stopped("the work was interrupted".into()))
        }
    }
}

impl From<NotFixed> for JobError {
    fn from(error: NotFixed) -> Self {
        Self::Failed(error.to_string())
    }
}

impl JobError {
    /// The exit status that it calls for.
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

/// For a parameter that has no text to underline.
impl From<Fault> for JobError {
    fn from(fault: Fault) -> Self {
        Self::Input(fault.to_string())
    }
}

impl From<DiracError> for JobError {
    fn from(error: DiracError) -> Self {
        match error {
            DiracError::Runtime(error) => error.into(),
            error => Self::Failed(error.to_string()),
        }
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

impl From<LatticeError> for JobError {
    fn from(error: LatticeError) -> Self {
        match error {
            LatticeError::Geometry(error) => error.into(),
            LatticeError::Runtime(error) => error.into(),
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
