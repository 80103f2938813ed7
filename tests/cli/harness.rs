//! Runs the program in a scratch directory and reads what it wrote.

mod running;
mod stand_in;

use std::io::Write;
use std::path::{self, Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use num_complex::Complex64;
use serde_json::Value;
use tempfile::TempDir;

pub use self::running::Running;
pub use self::stand_in::Cluster;

/// Generates the configuration `cfg.1`.
pub const CHAIN: &str = include_str!("decks/chain.toml");
/// Measures correlators; it lacks a `[gauge]` table.
pub const MESONS: &str = include_str!("decks/mesons.toml");
/// Measures correlators on the configuration `cold`.
pub const FREE: &str = include_str!("decks/free.toml");

/// The rank grid of a run without a launcher.
pub const ONE_RANK: [usize; 4] = [1; 4];

/// The program under test.
pub fn binary() -> PathBuf {
    let named = env::var_os("LATQCD_TEST_BINARY");
    path::absolute(named.unwrap_or(env!("CARGO_BIN_EXE_latqcd").into())).unwrap()
}

/// The back end under test.
pub fn backend() -> String {
    env::var("LATQCD_TEST_BACKEND").unwrap_or_else(|_| "cpu".into())
}

/// Says that something is skipped, and why.
pub fn skip(what: &str) {
    // Written directly, because the test runner hides what `eprintln!` prints.
    std::io::stderr().write_all(format!("skipped {what}\n").as_bytes()).unwrap();
}

/// The folder of reference data and its `expected.json`.
pub fn reference_data() -> (PathBuf, Value) {
    let default = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/data");
    let folder = path::absolute(env::var_os("LATQCD_TEST_DATA").unwrap_or(default.into())).unwrap();
    let expected = read_json(&folder.join("expected.json"));
    (folder, expected)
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

    /// The program in this directory, under `mpirun` for more than one rank.
    pub fn command(&self, ranks: usize) -> Command {
        let mut command = Command::new(if ranks > 1 { "mpirun".into() } else { binary() });
        if ranks > 1 {
            command.arg("-n").arg(ranks.to_string()).arg(binary());
        }
        command.current_dir(self.0.path());
        command
    }

    /// Starts any command in this directory, which also gets its `stdout` and `stderr`.
    pub fn spawn(&self, command: &mut Command) -> Running {
        Running::start(command, self.0.path())
    }

    /// Runs `latqcd ARGUMENTS`.
    pub fn latqcd(&self, ranks: usize, arguments: &[&str]) -> Outcome {
        self.spawn(self.command(ranks).args(arguments)).finish()
    }

    /// Saves a deck, and returns the arguments that run it with these `--set` overrides, on one
    /// thread unless they say otherwise.
    pub fn arguments(&self, deck: &str, settings: &[&str]) -> Vec<String> {
        fs::write(self.path("deck.toml"), deck).unwrap();
        let backend = format!("run.backend={}", backend());
        let mut settings = [&[backend.as_str()], settings].concat();
        if !settings.iter().any(|setting| setting.starts_with("run.threads=")) {
            settings.push("run.threads=1");
        }
        let overrides = settings.into_iter().flat_map(|setting| ["--set", setting]);
        ["deck.toml"].into_iter().chain(overrides).map(String::from).collect()
    }

    /// Starts a deck with these overrides.
    pub fn start(&self, ranks: usize, deck: &str, settings: &[&str]) -> Running {
        self.spawn(self.command(ranks).args(self.arguments(deck, settings)))
    }

    /// Runs a deck with these overrides.
    pub fn run(&self, ranks: usize, deck: &str, settings: &[&str]) -> Outcome {
        self.start(ranks, deck, settings).finish()
    }

    /// Runs a deck that must succeed on this rank grid, and returns the result called `name`.
    #[track_caller]
    pub fn measure(&self, grid: [usize; 4], deck: &str, settings: &[&str], name: &str) -> Value {
        let ranks = format!("lattice.ranks={grid:?}");
        self.run(grid.iter().product(), deck, &[settings, &[&ranks]].concat()).ends_with(0);
        let result = self.result(name);
        assert_eq!(result["run"]["ranks"], Value::from(grid));
        assert_eq!(result["run"]["backend"], backend());
        result
    }

    pub fn result_path(&self, name: &str) -> PathBuf {
        self.path(&format!("out/results/{name}.json"))
    }

    /// The result called `name`.
    pub fn result(&self, name: &str) -> Value {
        read_json(&self.result_path(name))
    }

    /// Runs `latqcd report out`, which must succeed, and returns the report.
    #[track_caller]
    pub fn report(&self) -> Value {
        self.latqcd(1, &["report", "out"]).ends_with(0);
        read_json(&self.path("out/report.json"))
    }

    /// The bytes of the configuration that [`CHAIN`] saved.
    pub fn saved_configuration(&self) -> Vec<u8> {
        fs::read(self.path("out/configurations/cfg.1")).unwrap()
    }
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

/// The iterations of a result's first solve.
#[track_caller]
pub fn iterations(result: &Value) -> f64 {
    real(&result["solves"][0]["iterations"])
}

/// Where a text first appears in a file.
#[track_caller]
pub fn offset_of(file: &[u8], text: &str) -> usize {
    file.windows(text.len()).position(|window| window == text.as_bytes()).unwrap()
}

/// The one meson or baryon of a result that has these values.
#[track_caller]
pub fn find(result: &Value, wanted: &[(&str, &Value)]) -> Vec<Complex64> {
    let all = ["mesons", "baryons"].into_iter().filter_map(|key| result[key].as_array()).flatten();
    let found: Vec<_> =
        all.filter(|c| wanted.iter().all(|&(key, value)| c[key] == *value)).collect();
    assert_eq!(found.len(), 1, "correlators with {wanted:?}");
    let slices = real(&result["configuration"]["lattice"][3]) as usize;
    assert_eq!(["re", "im"].map(|part| list(&found[0][part]).len()), [slices; 2]);
    values(found[0])
}

pub fn values(correlator: &Value) -> Vec<Complex64> {
    let parts = reals(&correlator["re"]).into_iter().zip(reals(&correlator["im"]));
    parts.map(|(re, im)| Complex64::new(re, im)).collect()
}

#[track_caller]
pub fn correlator(result: &Value, channel: &str, momentum: &Value) -> Vec<Complex64> {
    find(result, &[("channel", &channel.into()), ("momentum", momentum)])
}

/// Two parts of results are present and hold the same bits: unlike `==`, text tells 0 from −0.
#[track_caller]
pub fn assert_same(got: &Value, expected: &Value, what: &str) {
    assert!(!expected.is_null(), "{what} is absent");
    assert_eq!(got.to_string(), expected.to_string(), "{what} differs");
}
