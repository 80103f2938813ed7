//! Starting and ending the ranks of a process.
//!
//! MPI is initialised only under a launcher: on its own it is slow to start and may need ssh.

use super::mpi::{MAX_MESSAGE, Session};
use super::{Comm, end_on_panic, single};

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
    #[non_exhaustive]
    Threads { library: String },
    #[error(
        "the launcher started {tasks} tasks, but the MPI library of this binary ({library}) sees \
         each alone, so the launcher is another MPI's; use this library's mpirun, or srun with \
         --mpi=pmix for Open MPI and --mpi=pmi2 for MPICH"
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
    /// Under MPI, a panic on any thread from now on ends all ranks with status 1.
    pub fn start() -> Result<Self, StartError> {
        let Some(task) = Task::of_this_process() else { return Ok(Self { session: None }) };
        let session = Session::start(MAX_MESSAGE)?;
        if task.of > 1 && session.comm().size() == 1 {
            let library = super::library_version();
            return Err(StartError::Unconnected { tasks: task.of, library });
        }
        end_on_panic(session.comm());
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

/// Whether no launcher started this process, or it is the launcher's first. This needs no MPI.
pub fn is_first_task() -> bool {
    Task::of_this_process().is_none_or(|task| task.number == 0)
}

/// The variables in which launchers give a task its number and the count of tasks. The one that
/// runs inside another comes first.
const LAUNCHERS: [(&str, Option<&str>); 7] = [
    ("OMPI_COMM_WORLD_RANK", Some("OMPI_COMM_WORLD_SIZE")),
    ("MV2_COMM_WORLD_RANK", Some("MV2_COMM_WORLD_SIZE")),
    ("PMI_RANK", Some("PMI_SIZE")),
    ("PMI_ID", None),
    ("PALS_RANKID", None),
    // A batch script has SLURM_PROCID too; only srun sets the step's count.
    ("SLURM_PROCID", Some(SLURM_TASKS)),
    ("PMIX_RANK", None),
];
const SLURM_TASKS: &str = "SLURM_STEP_NUM_TASKS";

/// A process's place among those that a launcher started.
#[derive(Debug, PartialEq)]
struct Task {
    number: usize,
    /// At least so many were started.
    of: usize,
}

impl Task {
    fn of_this_process() -> Option<Self> {
        Self::from_variables(|name| std::env::var(name).ok()?.parse().ok())
    }

    fn from_variables(variable: impl Fn(&str) -> Option<usize>) -> Option<Self> {
        LAUNCHERS.into_iter().find_map(|(number, count)| {
            let number = variable(number)?;
            let of = count.and_then(&variable).unwrap_or(number.saturating_add(1));
            // A lone task of srun, such as an interactive shell, may have no MPI to join.
            (count != Some(SLURM_TASKS) || of > 1).then_some(Self { number, of })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn launchers_are_told_from_batch_scripts() {
        let task = |set: &[(&str, usize)]| {
            let variable = |name: &str| set.iter().find(|pair| pair.0 == name).map(|pair| pair.1);
            Task::from_variables(variable).map(|task| [task.number, task.of])
        };
        assert_eq!(task(&[]), None);
        assert_eq!(task(&[("SLURM_PROCID", 0), ("SLURM_NTASKS", 8)]), None);
        assert_eq!(task(&[("SLURM_PROCID", 0), (SLURM_TASKS, 1)]), None);
        let step = [("SLURM_PROCID", 1), (SLURM_TASKS, 8)];
        assert_eq!(task(&step), Some([1, 8]));
        let inside = [("OMPI_COMM_WORLD_RANK", 0), ("OMPI_COMM_WORLD_SIZE", 1)];
        assert_eq!(task(&[step, inside].concat()), Some([0, 1]));
        assert_eq!(task(&[("PMI_RANK", 2), ("PMI_SIZE", 4)]), Some([2, 4]));
        assert_eq!(task(&[("PMIX_RANK", 3)]), Some([3, 4]));
    }
}
