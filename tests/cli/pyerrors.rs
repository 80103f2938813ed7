//! Runs `tests/pyerrors_reads.py`, which holds the real pyerrors against our files.

use std::env;
use std::process::Command;

use serde_json::Value;

use crate::harness::{Scratch, skip};

/// What the script prints. Without pyerrors, says that `test` is skipped, or fails if `CI` is set.
pub fn pyerrors(test: &str, scratch: &Scratch, arguments: &[&str]) -> Option<Value> {
    let python = env::var_os("LATQCD_TEST_PYTHON").unwrap_or("python3".into());
    let probe = "import importlib.metadata as m; m.version('pyerrors')";
    if !Command::new(&python).args(["-c", probe]).output().is_ok_and(|run| run.status.success()) {
        let why = format!("{} lacks pyerrors; see tests/requirements.txt", python.display());
        assert!(env::var_os("CI").is_none(), "{why}");
        skip(&format!("{test}: {why}"));
        return None;
    }
    let (verb, rest) = arguments.split_first().unwrap();
    let mut command = Command::new(python);
    command.args(["-c", include_str!("../pyerrors_reads.py"), verb]).arg(scratch.path("out"));
    let run = command.args(rest).env("MPLBACKEND", "agg").output().unwrap();
    assert!(run.status.success(), "{}", String::from_utf8_lossy(&run.stderr));
    Some(serde_json::from_slice(&run.stdout).unwrap())
}
