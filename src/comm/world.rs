//! Starting and ending the ranks of a process.
//!
//! MPI is initialised only under a launcher: on its own it is slow to start and may need ssh.

use super::launcher::Task;
use super::mpi::{self, MAX_MESSAGE, Session};
use super::{Comm, end_on_panic, single};

/// Why the ranks could not be started.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages document the variants")]
pub enum StartError {
    #[error(
        "the ranks were already started in this process, or MPI has been finalised; it cannot be started twice"
    )]
    Twice,
    #[error(
        "the MPI library ({library}) does not support MPI_THREAD_SERIALIZED; use one that was \
         built with thread support"
    )]
    #[non_exhaustive]
    Threads { library: String },
    #[error(
        "the launcher started {tasks} tasks or more, but the MPI library of this binary \
         ({library}) sees each alone, so the launcher is another MPI's; use this library's mpirun, \
         build latqcd with the launcher's library, or for srun set SLURM_MPI_TYPE to pmix for \
         Open MPI and to pmi2 for MPICH"
    )]
    #[non_exhaustive]
    Unconnected { tasks: usize, library: String },
}

/// The ranks of this job. Dropping it finalises MPI, which is collective.
pub struct World {
    session: Option<Session>,
}

impl World {
    /// Joins the ranks that a launcher started, or else runs as one rank.
    ///
    /// MPI that another library has initialised is joined, and left for that library to finalise.
    /// Under MPI, a panic on any thread from now on ends all ranks with status 1.
    pub fn start() -> Result<Self, StartError> {
        let Some(task) = Task::of_this_process() else { return Ok(Self { session: None }) };
        let session = Session::start(MAX_MESSAGE)?;
        if task.tasks() > 1 && session.comm().size() == 1 {
            let library = super::library_version();
            return Err(StartError::Unconnected { tasks: task.tasks(), library });
        }
        end_on_panic(session.comm());
        Ok(Self { session: Some(session) })
    }

    /// Whether a launcher has started this process, so that [`World::start`] would start or join MPI.
    pub fn is_launched() -> bool {
        Task::of_this_process().is_some()
    }

    /// Ends all ranks at once with this status, if any library of this process has MPI running.
    pub fn abort_if_running(status: u8) {
        if mpi::is_running() {
            mpi::abort(status);
        }
    }

    /// All ranks. Collective work on them panics once the world is dropped.
    pub fn ranks(&self) -> Ranks {
        Ranks(self.comm())
    }

    pub(crate) fn comm(&self) -> Comm {
        self.session.as_ref().map_or_else(single, Session::comm)
    }
}

/// A shared handle to the ranks of a job, over which lattices and vectors are split.
#[derive(Clone)]
pub struct Ranks(pub(crate) Comm);

impl Ranks {
    /// This rank's number, from 0.
    pub fn rank(&self) -> usize {
        self.0.rank()
    }

    /// The number of ranks.
    pub fn size(&self) -> usize {
        self.0.size()
    }

    /// Whether they can still communicate, which they cannot once any library has finalised MPI.
    pub fn is_alive(&self) -> bool {
        !self.0.is_mpi() || mpi::is_running()
    }

    /// Replaces each value by its maximum over all ranks. Collective.
    pub fn max(&self, values: &mut [i64]) {
        self.0.max(values);
    }

    /// Every rank's bytes, in the order of the ranks. Collective.
    pub fn all_gather(&self, bytes: &[u8]) -> Vec<Vec<u8>> {
        self.0.all_gather(bytes)
    }
}

impl std::fmt::Debug for Ranks {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "rank {} of {}", self.rank(), self.size())
    }
}
