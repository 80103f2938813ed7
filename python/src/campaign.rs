//! Decks, the command, and the analysis of output folders.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::mpsc::{self, RecvTimeoutError};

use latqcd::{Backend, EnsembleReport, JobError, Listing, MachineOptions, Program};
use pyo3::prelude::*;
use toml::{Table, Value};

use crate::engine::{PATIENCE, exception, fault, together};
use crate::keys::Keys;

/// The `latqcd` command. It returns the exit status.
#[pyfunction]
pub fn command(py: Python, arguments: Vec<OsString>) -> u8 {
    py.detach(|| Program::default().main_with(arguments))
}

/// Runs the deck at `path`, or else the one that `deck` holds.
#[pyfunction]
pub fn run(py: Python, path: Option<PathBuf>, deck: Keys, overrides: Keys) -> PyResult<()> {
    together(py, &format!("run {path:?} {deck} {overrides}"), None, |engine| {
        let (text, name) = match &path {
            Some(path) => (Program::deck_text(path, &engine.ranks)?, path.display().to_string()),
            None => (deck.to_string(), "deck".into()),
        };
        let defaults = engine.options.as_ref().map(|options| defaults(options, &text));
        let overrides = [defaults.unwrap_or_default(), overrides.overrides()].concat();
        let outcome = Program::default().run(&text, &name, &overrides, &engine.ranks);
        // The script may read the results, or end, only when rank 0 has written them.
        if matches!(outcome, Ok(()) | Err(JobError::Stopped(_))) {
            engine.roll_call("the end of run")?;
        }
        outcome
    })
}

/// The choices of `init` as overrides, where the deck of this `text` makes none.
fn defaults(options: &MachineOptions, text: &str) -> Vec<String> {
    // The deck's reader says what is wrong with a text that is no TOML.
    let deck: Table = text.trim_start_matches('\u{feff}').parse().unwrap_or_default();
    let has_lattice = deck.contains_key("lattice") || deck.contains_key("gauge");
    let number = |number: usize| Value::Integer(number as i64);
    let word = |word: String| Value::String(word);
    let choices = [
        (
            "run",
            "backend",
            (options.backend != Backend::Auto).then(|| word(options.backend.to_string())),
        ),
        ("run", "threads", (options.threads > 0).then(|| number(options.threads))),
        ("run", "gpu_memory", options.gpu_memory.map(number)),
        ("run", "transport", options.transport.map(|transport| word(transport.to_string()))),
        (
            "lattice",
            "ranks",
            options.ranks.filter(|_| has_lattice).map(|grid| grid.map(number).to_vec().into()),
        ),
    ];
    let missing = |(table, key, value): (&str, &str, Option<Value>)| {
        let is_stated = deck.get(table).is_some_and(|table| table.get(key).is_some());
        value.filter(|_| !is_stated).map(|value| format!("{table}.{key}={value}"))
    };
    choices.into_iter().filter_map(missing).collect()
}

/// The replicas and the result files of some folders, as JSON.
#[pyfunction]
pub fn listing(py: Python, folders: Vec<PathBuf>, keys: Keys) -> PyResult<String> {
    let options = keys.parse()?;
    let listing = py.detach(|| Listing::of(&folders, &options)).map_err(exception)?;
    serde_json::to_string(&listing).map_err(|error| exception(JobError::Input(error.to_string())))
}

/// The text of `report.json`.
#[pyfunction]
pub fn report(py: Python, folders: Vec<PathBuf>, keys: Keys, write: bool) -> PyResult<String> {
    let options = keys.parse()?;
    let (sender, receiver) = mpsc::channel();
    let sources = folders.clone();
    // Ctrl-C leaves this thread to end unheard.
    std::thread::spawn(move || sender.send(EnsembleReport::of(&sources, &options)).is_ok());
    let receiver = Mutex::new(receiver);
    let report = loop {
        match py.detach(|| receiver.lock().expect("only this thread waits").recv_timeout(PATIENCE))
        {
            Ok(report) => break report.map_err(exception)?,
            Err(RecvTimeoutError::Timeout) => py.check_signals()?,
            Err(RecvTimeoutError::Disconnected) => return Err(fault()),
        }
    };
    py.detach(|| write.then(|| report.write(&folders)).transpose().map(|_| report.json()))
        .map_err(exception)
}
