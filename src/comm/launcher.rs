//! What a launcher tells the processes that it starts, before any MPI.

/// Where a task that has started MPI, and may have children, puts the number of its process.
const TASK_PROCESS: &str = "LATQCD_TASK_PROCESS";

/// The variables in which a launcher describes a task.
struct Launcher {
    /// The task's number, from 0.
    number: &'static str,
    /// The count of all tasks or, where the launcher gives no more, of those on the node.
    count: Option<&'static str>,
    /// A scheduler also starts lone tasks, such as interactive shells, that have no MPI to join.
    is_scheduler: bool,
}

const fn mpi(number: &'static str, count: Option<&'static str>) -> Launcher {
    Launcher { number, count, is_scheduler: false }
}

const fn scheduler(number: &'static str, count: &'static str) -> Launcher {
    Launcher { number, count: Some(count), is_scheduler: true }
}

/// A launcher that runs inside another comes first, and so does one that counts all its tasks.
const LAUNCHERS: [Launcher; 12] = [
    // Open MPI.
    mpi("OMPI_COMM_WORLD_RANK", Some("OMPI_COMM_WORLD_SIZE")),
    // MVAPICH.
    mpi("MV2_COMM_WORLD_RANK", Some("MV2_COMM_WORLD_SIZE")),
    // Hydra of MPICH and Intel MPI, and the PMI of Slurm, Flux and PALS.
    mpi("PMI_RANK", Some("PMI_SIZE")),
    // Hydra with -pmi-port.
    mpi("PMI_ID", Some("MPI_LOCALNRANKS")),
    // mpirun_rsh.
    mpi("MPIRUN_RANK", Some("MPIRUN_NPROCS")),
    // IBM's poe and jsrun.
    mpi("MP_CHILD", Some("MP_PROCS")),
    scheduler("JSM_NAMESPACE_RANK", "JSM_NAMESPACE_SIZE"),
    scheduler("FLUX_TASK_RANK", "FLUX_JOB_SIZE"),
    // A batch script has SLURM_PROCID too; only srun sets the step's count.
    scheduler("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
    // Cray's mpiexec and aprun.
    mpi("PALS_RANKID", Some("PALS_LOCAL_SIZE")),
    mpi("ALPS_APP_PE", None),
    mpi("PMIX_RANK", None),
];

/// A process's place among those that a launcher started.
#[derive(Debug, PartialEq)]
pub struct Task {
    number: usize,
    /// What the launcher says, or 1.
    count: usize,
}

impl Task {
    /// `None` without a launcher, and in the children of a task, which inherit its variables.
    pub fn of_this_process() -> Option<Self> {
        if std::env::var(TASK_PROCESS).is_ok_and(|task| task != std::process::id().to_string()) {
            return None;
        }
        Self::from_variables(|name| std::env::var(name).ok()?.parse().ok())
    }

    fn from_variables(variable: impl Fn(&str) -> Option<usize>) -> Option<Self> {
        LAUNCHERS.iter().find_map(|launcher| {
            let number = variable(launcher.number)?;
            let task = Self { number, count: launcher.count.and_then(&variable).unwrap_or(1) };
            (!launcher.is_scheduler || task.tasks() > 1).then_some(task)
        })
    }

    /// The launcher has started at least this many.
    pub fn tasks(&self) -> usize {
        self.count.max(self.number.saturating_add(1))
    }
}

/// Whether this process reports that the ranks could not be started. That falls to task 0, but if
/// the launcher gives no count, task 0 cannot know that there are others, and each of them reports.
pub fn is_first_task() -> bool {
    Task::of_this_process().is_none_or(|task| task.number == 0 || task.count <= 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn launchers_are_told_from_batch_scripts() {
        let task = |set: &[(&str, usize)]| {
            let variable = |name: &str| set.iter().find(|pair| pair.0 == name).map(|pair| pair.1);
            Task::from_variables(variable).map(|task| [task.number, task.tasks()])
        };
        assert_eq!(task(&[]), None);
        assert_eq!(task(&[("SLURM_PROCID", 0), ("SLURM_NTASKS", 8)]), None);
        assert_eq!(task(&[("SLURM_PROCID", 0), ("SLURM_STEP_NUM_TASKS", 1)]), None);
        assert_eq!(task(&[("FLUX_TASK_RANK", 0), ("FLUX_JOB_SIZE", 1)]), None);
        let step = [("SLURM_PROCID", 1), ("SLURM_STEP_NUM_TASKS", 8)];
        assert_eq!(task(&step), Some([1, 8]));
        let inside = [("OMPI_COMM_WORLD_RANK", 0), ("OMPI_COMM_WORLD_SIZE", 1)];
        assert_eq!(task(&[step, inside].concat()), Some([0, 1]));
        let on_a_cray = [("PALS_RANKID", 1), ("ALPS_APP_PE", 1)];
        assert_eq!(task(&[step, on_a_cray].concat()), Some([1, 8]));
        assert_eq!(task(&[("PMI_RANK", 2), ("PMI_SIZE", 4)]), Some([2, 4]));
        assert_eq!(task(&[("PALS_RANKID", 5), ("PALS_LOCAL_SIZE", 4)]), Some([5, 6]));
        assert_eq!(task(&[("ALPS_APP_PE", 0)]), Some([0, 1]));
        assert_eq!(task(&[("PMIX_RANK", 3)]), Some([3, 4]));
    }
}
