//! The stated limits of a deck, and the parts of the format that this version refuses.

use super::error::{Checked, quote};
use super::tree::{Node, Value};

/// The most bytes in a deck, and in all its overrides together.
pub const MAX_BYTES: usize = 1 << 20;
/// The most tables and lists inside one another.
pub const MAX_DEPTH: usize = 8;
/// The most entries in a list or table.
pub const MAX_ENTRIES: usize = 4096;
/// The most bytes in a key or name.
pub const MAX_NAME: usize = 64;
/// The most combinations of one kind of test.
pub const MAX_CASES: usize = 10_000;
/// The largest count of updates, iterations or repeats. It fits in 31 bits.
pub const MAX_COUNT: usize = 1_000_000_000;

/// Keys that are reserved but not built, or with values, only those values of them.
/// `*` stands for any name.
const UNSUPPORTED: &[(&str, &[&str])] = &[
    ("run.formats", &["hdf5", "openqcd"]),
    ("run.wall_time", &[]),
    ("lattice.time_boundary", &["open"]),
    ("gauge.files", &[]),
    ("gauge.format", &["nersc", "milc", "openqcd", "ddalphaamg"]),
    ("generate.algorithm", &["hmc"]),
    ("generate.action", &["symanzik", "iwasaki"]),
    ("generate.save", &["nersc", "milc", "openqcd"]),
    ("generate.hmc", &[]),
    ("quark.*.cf", &[]),
    ("quark.*.links", &[]),
    ("quark.*.solver.method", &["multigrid"]),
    ("quark.*.solver.multigrid", &[]),
    ("quark.*.solver.time_slice_tolerance", &[]),
    ("source.*.type", &["wall", "z2"]),
    ("source.*.position", &["random"]),
    ("source.*.smear.links", &[]),
    ("sink.*.smear.links", &[]),
    ("baryons", &[]),
    ("flow", &[]),
    ("wilson_loops", &[]),
];

/// Refuses the first thing in the deck that [`UNSUPPORTED`] lists.
pub(super) fn refuse_unsupported(root: &Node) -> Checked<()> {
    UNSUPPORTED.iter().try_for_each(|(path, values)| refuse(root, path, values))
}

fn refuse(table: &Node, path: &str, values: &[&str]) -> Checked<()> {
    let Value::Table(entries) = &table.value else { return Ok(()) };
    let (head, rest) = path.split_once('.').unwrap_or((path, ""));
    for entry in entries.iter().filter(|entry| head == "*" || head == entry.key) {
        let verdict = if !rest.is_empty() {
            refuse(&entry.node, rest, values)
        } else if values.is_empty() {
            Err(entry.span.problem("this version of latqcd does not support this key"))
        } else {
            entry.node.items().iter().try_for_each(|item| match &item.value {
                Value::Text(word) if values.contains(&word.as_str()) => Err(item
                    .problem(format!("this version of latqcd does not support {}", quote(word)))),
                _ => Ok(()),
            })
        };
        verdict.map_err(|problem| problem.within(&entry.key))?;
    }
    Ok(())
}
