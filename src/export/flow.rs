//! The flow as openQCD's `.ms.dat`.

use std::collections::BTreeMap;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use super::stored::Stored;
use super::{ExportError, failure, numbered_files, read};
use crate::io::{commit, temporary_for};
use crate::tasks::FlowHistory;

/// The files of all replicas that an output folder holds.
pub fn listed(output: &Path) -> Vec<PathBuf> {
    numbered_files(output, "flowr", &[".ms.dat"])
}

/// Measurement k = 0 … `last` is at the flow time k · `every` · `step`.
#[derive(Clone, Copy, PartialEq)]
struct Header {
    every: i32,
    last: usize,
    slices: usize,
    step: f64,
}

impl Header {
    /// With at most the measurements up to `limit`.
    fn of(result: &Stored, flow: &FlowHistory, limit: usize) -> Option<Self> {
        let table = |deck: &str| deck.parse::<toml::Table>().ok()?.remove("flow");
        let table = result.run.decks().find_map(table)?;
        let step = table.get("step")?.as_float()?;
        let every = table.get("every")?.as_integer()?.try_into().ok()?;
        // A last measurement between two of the grid has no place in the layout.
        let on_grid =
            |(k, t): &(usize, &f64)| (*t / step - *k as f64 * f64::from(every)).abs() < 1e-3;
        let last = flow.t.iter().enumerate().take_while(on_grid).count().checked_sub(1)?.min(limit);
        let whole = flow.tables().iter().all(|rows| !rows.is_empty());
        whole.then_some(Self { every, last, slices: result.configuration.lattice[3], step })
    }

    fn bytes(self) -> Vec<u8> {
        let counts = [self.every, self.last as i32, self.slices as i32];
        counts.into_iter().flat_map(i32::to_le_bytes).chain(self.step.to_le_bytes()).collect()
    }
}

/// Writes the file of the `replica`, counted from 1, if any of these results has a flow. Only one
/// is in memory at a time. While some flows are longer than others, all end with the shortest.
pub fn write(
    output: &Path,
    names: &BTreeMap<i32, &str>,
    replica: usize,
) -> Result<Option<PathBuf>, ExportError> {
    // pyerrors takes what precedes the first r as the ensemble.
    let path = output.join(format!("flowr{replica}.ms.dat"));
    Ok(write_up_to(usize::MAX, output, names, &path)?.then_some(path))
}

/// With at most the measurements up to `limit`. Says whether there was a flow.
fn write_up_to(
    limit: usize,
    output: &Path,
    names: &BTreeMap<i32, &str>,
    path: &Path,
) -> Result<bool, ExportError> {
    let failed = |error: std::io::Error| failure(path, error);
    let mut file = BufWriter::new(temporary_for(path).map_err(failed)?);
    let mut first: Option<(Header, &str)> = None;
    for (number, name) in names {
        let result = read(output, name)?;
        let Some(flow) = &result.flow else { continue };
        let refuse = |why: String| {
            ExportError::Unsuitable(format!(
                "cannot export {}: the result {name} {why}",
                path.display()
            ))
        };
        let header = Header::of(&result, flow, first.map_or(limit, |(first, _)| first.last))
            .ok_or_else(|| refuse("lacks the step or the time slices of its flow".into()))?;
        let mut bytes = if first.is_none() { header.bytes() } else { Vec::new() };
        let (expected, other) = *first.get_or_insert((header, name));
        if header.last < expected.last {
            return write_up_to(header.last, output, names, path);
        }
        if header != expected {
            return Err(refuse(format!("has other flow times or time slices than {other}")));
        }
        bytes.extend(number.to_le_bytes());
        // openQCD's directions are t, x, y, z, so its charge is minus ours.
        for (rows, sign) in flow.tables().into_iter().zip([1.0, 1.0, -1.0]) {
            bytes.extend(
                rows[..=header.last].iter().flatten().flat_map(|x| (sign * x).to_le_bytes()),
            );
        }
        file.write_all(&bytes).map_err(failed)?;
    }
    if first.is_none() {
        return Ok(false);
    }
    let temporary = file.into_inner().map_err(|error| failed(error.into_error()))?;
    commit(temporary, path).map_err(failed)?;
    Ok(true)
}
