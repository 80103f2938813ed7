//! A run in progress, which a test can wait for, signal or kill.

use std::fs::{self, File};
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use libc::{SIGKILL, c_int, pid_t};
use tempfile::TempDir;

use super::{Outcome, binary};

/// A run that takes this long hangs.
const WATCHDOG: Duration = Duration::from_secs(900);

/// Open MPI's settings for tests in a container with few cores; other libraries ignore them.
const OPEN_MPI: [(&str, &str); 11] = [
    ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
    ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
    ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
    ("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe"),
    ("OMPI_MCA_hwloc_base_binding_policy", "none"),
    ("OMPI_MCA_mpi_yield_when_idle", "1"),
    // Looking for networks and devices would take half of the start-up.
    ("OMPI_MCA_pml", "ob1"),
    ("OMPI_MCA_btl", "self,vader"),
    ("HWLOC_PLUGINS_PATH", ""),
    ("HWLOC_COMPONENTS", "-x86"),
    // mpirun would sleep for a second after every status but 0.
    ("OMPI_MCA_odls_base_sigkill_timeout", "0"),
];

/// Its processes are killed when it is dropped.
pub struct Running {
    command: String,
    child: Child,
    folder: PathBuf,
    printed: [File; 2],
    /// For MPI's files, which launchers would otherwise share and killed ones leave behind.
    session: TempDir,
}

impl Running {
    pub(super) fn start(command: &mut Command, folder: &Path) -> Self {
        let printed = ["stdout", "stderr"].map(|name| {
            // An earlier run may still be writing to its own.
            let _ = fs::remove_file(folder.join(name));
            File::options().read(true).append(true).create(true).open(folder.join(name)).unwrap()
        });
        let text = format!("{command:?}");
        let session = TempDir::new_in("/dev/shm").unwrap();
        for (name, value) in OPEN_MPI {
            if !command.get_envs().any(|(set, _)| set == name) {
                command.env(name, value);
            }
        }
        let child = command
            .envs(["TMPDIR", "OMPI_MCA_btl_vader_backing_directory"].map(|v| (v, session.path())))
            .current_dir(folder)
            .stdin(Stdio::null())
            .stdout(printed[0].try_clone().unwrap())
            .stderr(printed[1].try_clone().unwrap())
            .spawn()
            .unwrap_or_else(|error| panic!("{text} does not start: {error}"));
        Self { command: text, child, folder: folder.into(), printed, session }
    }

    /// Waits for the condition, which must come true before the run ends.
    #[track_caller]
    pub fn until(&mut self, condition: impl Fn() -> bool) -> &mut Self {
        self.wait(&condition);
        if !condition() {
            self.outcome().require(false, "what the test waits for does not happen");
        }
        self
    }

    /// Waits until standard error holds the text.
    #[track_caller]
    pub fn until_it_says(&mut self, text: &str) -> &mut Self {
        let log = self.folder.join("stderr");
        self.until(|| String::from_utf8_lossy(&fs::read(&log).unwrap()).contains(text))
    }

    /// Signals the process that was started: the launcher, or the only rank.
    pub fn signal(&mut self, signal: c_int) {
        if self.child.try_wait().unwrap().is_none() {
            send(self.child.id() as pid_t, signal);
        }
    }

    /// Signals one rank, past the launcher.
    pub fn signal_rank(&self, rank: usize, signal: c_int) {
        send(self.ranks()[rank], signal);
    }

    /// From now on one rank cannot write past so many bytes of any file, as on a full disk.
    pub fn limit_files(&self, rank: usize, bytes: u64) {
        let process = self.ranks()[rank];
        let old = std::ptr::null_mut();
        let limit = libc::rlimit { rlim_cur: bytes, rlim_max: bytes };
        // SAFETY: the new limit is read, and the old one is not asked for.
        assert_eq!(unsafe { libc::prlimit(process, libc::RLIMIT_FSIZE, &limit, old) }, 0);
    }

    /// The process ids of the living ranks, in their order.
    pub fn ranks(&self) -> Vec<pid_t> {
        let binary = binary().canonicalize().unwrap();
        let ours = self.session.path().display();
        let rank = |id: pid_t| {
            fs::read_link(format!("/proc/{id}/exe")).ok().filter(|exe| *exe == binary)?;
            let variables = fs::read_to_string(format!("/proc/{id}/environ")).ok()?;
            let value = |name| variables.split('\0').find_map(|pair| pair.strip_prefix(name));
            value("TMPDIR=").filter(|folder| *folder == ours.to_string())?;
            let rank = value("OMPI_COMM_WORLD_RANK=").or(value("PMI_RANK="));
            Some((rank.map_or(0, |rank| rank.parse::<usize>().unwrap()), id))
        };
        let id = |entry: fs::DirEntry| entry.file_name().to_str()?.parse().ok();
        let all = fs::read_dir("/proc").unwrap().flatten().filter_map(id);
        let mut ranks: Vec<_> = all.filter_map(rank).collect();
        ranks.sort_unstable();
        ranks.into_iter().map(|(_, id)| id).collect()
    }

    /// Ends the launcher and every rank with SIGKILL, and waits until they are gone.
    pub fn kill(&mut self) {
        self.signal(SIGKILL);
        self.child.wait().unwrap();
        while let ranks @ [_, ..] = &self.ranks()[..] {
            ranks.iter().for_each(|&id| send(id, SIGKILL));
            thread::sleep(Duration::from_millis(2));
        }
    }

    /// Waits for the end of the run.
    #[track_caller]
    pub fn finish(&mut self) -> Outcome {
        self.wait(&|| false);
        let ended = self.child.try_wait().unwrap().is_some();
        let outcome = self.outcome();
        outcome.require(ended, "it hangs");
        outcome
    }

    fn wait(&mut self, condition: &dyn Fn() -> bool) {
        let start = Instant::now();
        while !condition() && self.child.try_wait().unwrap().is_none() && start.elapsed() < WATCHDOG
        {
            thread::sleep(Duration::from_millis(3));
        }
    }

    fn outcome(&mut self) -> Outcome {
        let [stdout, stderr] = self.printed.each_mut().map(|file| {
            let mut bytes = Vec::new();
            file.rewind().and_then(|()| file.read_to_end(&mut bytes)).unwrap();
            String::from_utf8_lossy(&bytes).into_owned()
        });
        let status = self.child.try_wait().unwrap().and_then(|status| status.code());
        Outcome { command: self.command.clone(), status, stdout, stderr }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.kill();
    }
}

fn send(process: pid_t, signal: c_int) {
    // SAFETY: `kill` touches no memory.
    unsafe { libc::kill(process, signal) };
}
