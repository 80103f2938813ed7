//! Runs the `latqcd` binary on a deck, and reads what it wrote.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::Result;

pub struct Program {
    binary: PathBuf,
    log_level: &'static str,
}

/// A run that ended with status 0. Its folder goes with it.
pub struct Run {
    folder: TempDir,
    log: String,
}

impl Program {
    pub fn new() -> Result<Self> {
        let binary = std::env::var_os("LATQCD_BENCH_BINARY")
            .or(option_env!("CARGO_BIN_EXE_latqcd").map(Into::into))
            .ok_or("set LATQCD_BENCH_BINARY to the path of latqcd")?;
        Ok(Self { binary: binary.into(), log_level: "info" })
    }

    /// The same with the debugging log.
    pub fn verbose(&self) -> Self {
        Self { binary: self.binary.clone(), log_level: "debug" }
    }

    pub fn info(&self) -> Result<String> {
        Ok(self.output(Command::new(&self.binary).arg("info"))?.0)
    }

    pub fn convert(&self, from: &Path, to: &Path, options: &[&str]) -> Result<()> {
        self.output(Command::new(&self.binary).arg("convert").args([from, to]).args(options))
            .map(drop)
    }

    /// Runs a deck, with the user's cache of kernels unless `cache` names another.
    pub fn run(&self, deck: &str, cache: Option<&Path>) -> Result<Run> {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("deck.toml");
        std::fs::write(&path, deck)?;
        let mut command = Command::new(&self.binary);
        command.arg(path).arg("--set").arg(format!("run.output={}", folder.path().display()));
        command.env("LATQCD_LOG", self.log_level).envs(cache.map(|cache| ("LATQCD_CACHE", cache)));
        Ok(Run { log: self.output(&mut command)?.1, folder })
    }

    /// Standard output and standard error.
    fn output(&self, command: &mut Command) -> Result<(String, String)> {
        let binary = self.binary.display();
        let output = command.output().map_err(|error| format!("cannot run {binary}: {error}"))?;
        let [out, log] = [output.stdout, output.stderr].map(|x| String::from_utf8_lossy(&x).into());
        if !output.status.success() {
            return Err(format!("{binary} ended with {}\n{out}{log}", output.status).into());
        }
        Ok((out, log))
    }
}

impl Run {
    pub fn path(&self, file: &str) -> PathBuf {
        self.folder.path().join(file)
    }

    pub fn json(&self, file: &str) -> Result<Value> {
        let text = std::fs::read(self.path(file)).map_err(|error| format!("{file}: {error}"))?;
        Ok(serde_json::from_slice(&text)?)
    }

    /// The number after the first place in the log that has this `text`.
    pub fn number_after(&self, text: &str) -> Result<f64> {
        let word = self.log.split_once(text).and_then(|(_, rest)| rest.split_whitespace().next());
        Ok(word.ok_or_else(|| format!("the log has no `{text}`:\n{}", self.log))?.parse()?)
    }

    /// The seconds of the first stage in the log whose name contains `stage`.
    pub fn seconds(&self, stage: &str) -> Result<f64> {
        Ok(self.all_seconds(stage)?[0])
    }

    /// Those of all such stages, of which there is at least one.
    pub fn all_seconds(&self, stage: &str) -> Result<Vec<f64>> {
        let stages = self.log.lines().filter_map(|line| line.split_once(" took "));
        let times = stages
            .filter(|(name, _)| name.contains(stage))
            .map(|(_, time)| time.trim_end_matches(" s").parse());
        let times: Vec<f64> = times.collect::<std::result::Result<_, _>>()?;
        if times.is_empty() {
            return Err(format!("the log has no time for `{stage}`:\n{}", self.log).into());
        }
        Ok(times)
    }
}

/// The number at a JSON pointer such as `/solves/0/seconds`.
pub fn number(value: &Value, pointer: &str) -> Result<f64> {
    let found = value.pointer(pointer).and_then(Value::as_f64);
    Ok(found.ok_or_else(|| format!("latqcd wrote no number at {pointer}"))?)
}
