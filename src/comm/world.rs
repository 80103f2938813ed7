//! Starting and ending the ranks of a process.
//!
//! MPI is initialised only under a launcher: on its own it is slow to start and may need ssh.

use super::mpi::{MAX_MESSAGE, Session};
use super::{Comm, single};

/// Why the ranks could not be started.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages document the variants")]
pub enum StartError {
    #[error("MPI was already initialised in this process, and cannot be started twice")]
    Twice,
    #[error(
        "the MPI library ({library}) does not support MPI_THREAD_SERIALIZED; use one that was \
         built with thread support"
    )]
    Threads { library: String },
    #[error(
        "the launcher started {tasks} tasks, but the MPI library ({library}) sees each alone; use \
         that library's mpirun, or srun with --mpi=pmix or --mpi=pmi2"
    )]
    Unconnected { tasks: usize, library: String },
}

/// The ranks of this job. Dropping it finalises MPI, which is collective.
pub struct World {
    session: Option<Session>,
}

impl World {
    /// Joins the ranks that a launcher started, or else runs as one rank.
    ///
    /// Under MPI, a panic on any thread from now on ends all ranks with status 1.
    pub fn start() -> Result<Self, StartError> {
        let Some(tasks) = launched_tasks(|name| std::env::var(name).ok()) else {
            return Ok(Self { session: None });
        };
        let session = Session::start(MAX_MESSAGE)?;
        if tasks > 1 && session.comm().size() == 1 {
            return Err(StartError::Unconnected { tasks, library: super::library_version() });
        }
        Ok(Self { session: Some(session) })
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
}

/// Under a launcher, the number of tasks that it is known to have started at least.
fn launched_tasks(variable: impl Fn(&str) -> Option<String>) -> Option<usize> {
    let count = |name| variable(name)?.parse::<usize>().ok();
    // A batch script has SLURM_NTASKS and SLURM_PROCID too; only srun sets the step's count.
    count("OMPI_COMM_WORLD_SIZE")
        .or_else(|| count("PMI_SIZE"))
        .or_else(|| count("SLURM_STEP_NUM_TASKS").filter(|&tasks| tasks > 1))
        .or_else(|| variable("PMIX_RANK").or_else(|| variable("PMI_RANK")).map(|_| 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn launchers_are_told_from_batch_scripts() {
        let tasks = |set: &[(&str, &str)]| {
            launched_tasks(|name| set.iter().find(|pair| pair.0 == name).map(|pair| pair.1.into()))
        };
        assert_eq!(tasks(&[]), None);
        assert_eq!(tasks(&[("SLURM_NTASKS", "8"), ("SLURM_PROCID", "0")]), None);
        assert_eq!(tasks(&[("SLURM_STEP_NUM_TASKS", "1")]), None);
        assert_eq!(tasks(&[("SLURM_STEP_NUM_TASKS", "8")]), Some(8));
        assert_eq!(tasks(&[("SLURM_STEP_NUM_TASKS", "2"), ("OMPI_COMM_WORLD_SIZE", "1")]), Some(1));
        assert_eq!(tasks(&[("PMI_SIZE", "4")]), Some(4));
        assert_eq!(tasks(&[("PMIX_RANK", "3")]), Some(1));
    }
}
