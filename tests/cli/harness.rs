//! Runs the program in a scratch directory and reads what it wrote.

use std::fs::{self, File};
use std::io::Write;
use std::path::{self, Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{env, thread};

use num_complex::Complex64;
use serde_json::Value;
use tempfile::TempDir;

/// Generates the configuration `cfg.1`.
pub const CHAIN: &str = include_str!("decks/chain.toml");
/// Measures correlators; it lacks a `[gauge]` table.
pub const MESONS: &str = include_str!("decks/mesons.toml");
/// Measures correlators on the configuration `cold`.
pub const FREE: &str = include_str!("decks/free.toml");

/// The rank grid of a run without a launcher.
pub const ONE_RANK: [usize; 4] = [1; 4];

/// A run that takes this long hangs.
const WATCHDOG: Duration = Duration::from_secs(300);

/// Open MPI's settings for tests in a container with few cores; other libraries ignore them.
const OPEN_MPI: [(&str, &str); 6] = [
    ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
    ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
    ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
    ("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe"),
    ("OMPI_MCA_hwloc_base_binding_policy", "none"),
    ("OMPI_MCA_mpi_yield_when_idle", "1"),
];

/// One MPI job at a time: waiting ranks spin, and would starve those of another job.
static LAUNCHER: Mutex<()> = Mutex::new(());

/// The program under test.
pub fn binary() -> PathBuf {
    let named = env::var_os("LATQCD_TEST_BINARY");
    path::absolute(named.unwrap_or(env!("CARGO_BIN_EXE_latqcd").into())).unwrap()
}

/// The back end under test.
pub fn backend() -> String {
    env::var("LATQCD_TEST_BACKEND").unwrap_or_else(|_| "cpu".into())
}

/// The folder of reference data and its `expected.json`. Without them, says that `test` is skipped.
pub fn reference_data(test: &str) -> Option<(PathBuf, Value)> {
    let default = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/data");
    let folder = match env::var_os("LATQCD_TEST_DATA") {
        Some(folder) => path::absolute(folder).unwrap(),
        None if default.exists() => default,
        None => {
            // Written directly, because the test runner hides what `eprintln!` prints.
            let note = format!("skipped {test}: {} is absent\n", default.display());
            std::io::stderr().write_all(note.as_bytes()).unwrap();
            return None;
        }
    };
    let expected = read_json(&folder.join("expected.json"));
    Some((folder, expected))
}

/// A working directory, removed when dropped.
pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Runs `latqcd ARGUMENTS`, under `mpirun` for more than one rank.
    pub fn latqcd(&self, ranks: usize, arguments: &[&str]) -> Outcome {
        let binary = binary();
        let mut command = Command::new(if ranks > 1 { Path::new("mpirun") } else { &binary });
        let _turn = (ranks > 1).then(|| {
            command.envs(OPEN_MPI).arg("-n").arg(ranks.to_string()).arg(&binary);
            LAUNCHER.lock().unwrap_or_else(PoisonError::into_inner)
        });
        let child = command
            .args(arguments)
            .current_dir(self.0.path())
            .stdin(Stdio::null())
            .stdout(File::create(self.path("stdout")).unwrap())
            .stderr(File::create(self.path("stderr")).unwrap())
            .spawn()
            .unwrap_or_else(|error| panic!("{command:?} does not start: {error}"));
        let status = wait(child);
        let outcome = Outcome {
            command: format!("latqcd {arguments:?} on {ranks} rank(s)"),
            status: status.and_then(|status| status.code()),
            stdout: fs::read_to_string(self.path("stdout")).unwrap(),
            stderr: fs::read_to_string(self.path("stderr")).unwrap(),
        };
        outcome.require(status.is_some(), "it hangs");
        outcome
    }

    /// Runs a deck with these `--set` overrides, on one thread unless they say otherwise.
    pub fn run(&self, ranks: usize, deck: &str, settings: &[&str]) -> Outcome {
        fs::write(self.path("deck.toml"), deck).unwrap();
        let backend = format!("run.backend={}", backend());
        let mut settings = [&[backend.as_str()], settings].concat();
        if !settings.iter().any(|setting| setting.starts_with("run.threads=")) {
            settings.push("run.threads=1");
        }
        let overrides = settings.into_iter().flat_map(|setting| ["--set", setting]);
        self.latqcd(ranks, &["deck.toml"].into_iter().chain(overrides).collect::<Vec<_>>())
    }

    /// Runs a deck that must succeed on this rank grid, and returns the result called `name`.
    #[track_caller]
    pub fn measure(&self, grid: [usize; 4], deck: &str, settings: &[&str], name: &str) -> Value {
        let ranks = format!("lattice.ranks={grid:?}");
        self.run(grid.iter().product(), deck, &[settings, &[&ranks]].concat()).ends_with(0);
        let result = read_json(&self.result_path(name));
        assert_eq!(result["run"]["ranks"], Value::from(grid));
        assert_eq!(result["run"]["backend"], backend());
        result
    }

    pub fn result_path(&self, name: &str) -> PathBuf {
        self.path(&format!("out/results/{name}.json"))
    }

    /// The bytes of the configuration that [`CHAIN`] saved.
    pub fn saved_configuration(&self) -> Vec<u8> {
        fs::read(self.path("out/configurations/cfg.1")).unwrap()
    }
}

/// The exit status, or `None` if the watchdog ended the child.
fn wait(mut child: Child) -> Option<ExitStatus> {
    let mut wait_for = |limit: Duration| {
        let start = Instant::now();
        while child.try_wait().unwrap().is_none() && start.elapsed() < limit {
            thread::sleep(Duration::from_millis(5));
        }
        (child.try_wait().unwrap(), child.id())
    };
    let (status, id) = wait_for(WATCHDOG);
    if status.is_none() {
        // A killed mpirun would leave its ranks behind, so ask first.
        // SAFETY: `kill` touches no memory, and the id is still that of our unreaped child.
        unsafe { libc::kill(id as libc::pid_t, libc::SIGTERM) };
        wait_for(Duration::from_secs(10));
        child.kill().unwrap();
        child.wait().unwrap();
    }
    status
}

/// How a run ended.
pub struct Outcome {
    command: String,
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// Fails the test, with all that the run printed, unless the condition holds.
    #[track_caller]
    pub fn require(&self, condition: bool, complaint: &str) -> &Self {
        let Self { command, status, stdout, stderr } = self;
        assert!(condition, "{command}: {complaint}\nstatus {status:?}\n{stdout}\n{stderr}");
        self
    }

    #[track_caller]
    pub fn ends_with(&self, status: i32) -> &Self {
        self.require(self.status == Some(status), &format!("the status is not {status}"))
    }

    #[track_caller]
    pub fn says(&self, text: &str) -> &Self {
        self.require(self.stderr.contains(text), &format!("it does not say {text:?}"))
    }

    /// Exactly one line of standard error holds the text, however many ranks there are.
    #[track_caller]
    pub fn says_once(&self, text: &str) -> &Self {
        let lines = self.stderr.lines().filter(|line| line.contains(text)).count();
        self.require(lines == 1, &format!("it says {text:?} on {lines} lines"))
    }
}

pub fn read_json(path: &Path) -> Value {
    let bytes = fs::read(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    serde_json::from_slice(&bytes).unwrap()
}

#[track_caller]
pub fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("{value} is not a list"))
}

#[track_caller]
pub fn real(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))
}

pub fn reals(value: &Value) -> Vec<f64> {
    list(value).iter().map(real).collect()
}

/// The one meson correlator of a result with this channel and momentum.
pub fn correlator(result: &Value, channel: &str, momentum: &Value) -> Vec<Complex64> {
    let wanted = |meson: &&Value| meson["channel"] == channel && meson["momentum"] == *momentum;
    let found: Vec<_> = list(&result["mesons"]).iter().filter(wanted).collect();
    assert_eq!(found.len(), 1, "correlators of {channel} at {momentum}");
    let (re, im) = (reals(&found[0]["re"]), reals(&found[0]["im"]));
    let slices = real(&result["configuration"]["lattice"][3]) as usize;
    assert_eq!([re.len(), im.len()], [slices; 2]);
    re.into_iter().zip(im).map(|(re, im)| Complex64::new(re, im)).collect()
}

/// Two parts of results are present and hold the same bits: unlike `==`, text tells 0 from −0.
#[track_caller]
pub fn assert_same(got: &Value, expected: &Value, what: &str) {
    assert!(!expected.is_null(), "{what} is absent");
    assert_eq!(got.to_string(), expected.to_string(), "{what} differs");
}
