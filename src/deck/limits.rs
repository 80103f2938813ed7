//! The stated limits of a deck, and the parts of the format that this version refuses.

use super::error::{Checked, quote};
use super::tree::{Node, Value};

/// The most bytes in a deck, and in all its overrides together.
pub const MAX_BYTES: usize = 1 << 20;
/// The most tables and lists inside one another.
pub const MAX_DEPTH: usize = 8;
/// The most keys in a table, and tables in an array of them.
pub const MAX_ENTRIES: usize = 4096;
/// The most values in a list, such as one of files.
pub const MAX_ITEMS: usize = 100_000;
/// The most numbers that are measured on one configuration. As JSON they take 3 GB.
pub const MAX_RESULT_NUMBERS: usize = 100_000_000;
/// The most threads of a rank.
pub const MAX_THREADS: usize = 4096;
/// The most bytes in a key or name.
pub const MAX_NAME: usize = 64;
/// The most combinations of one kind of test.
pub const MAX_CASES: usize = 10_000;
/// The largest count of updates, iterations or repeats. It fits in 31 bits.
pub const MAX_COUNT: usize = 1_000_000_000;
/// The most steps of one smearing.
pub const MAX_SMEARING_STEPS: usize = 100_000;
/// The most levels of an integrator, and steps of each.
pub const MAX_HMC_LEVELS: usize = 6;
pub const MAX_HMC_STEPS: usize = 100_000;
/// The most entries of the sea, and shifts of the mass in each.
pub const MAX_SEA_ENTRIES: usize = 32;
pub const MAX_SHIFTS: usize = 16;
/// The widest range of a rational approximation.
pub const RATIONAL_RANGE: [f64; 2] = [1e-7, 1e3];
/// The most measurements along a flow, after the first.
pub const MAX_FLOW_POINTS: usize = 100_000;
/// The longest wall time.
pub const MAX_WALL_DAYS: usize = 1000;

/// Keys that are reserved but not built, or with values, only those values of them.
/// `*` stands for any name.
const UNSUPPORTED: &[(&str, &[&str])] =
    &[("quark.*.solver.method", &["multigrid"]), ("quark.*.solver.multigrid", &[])];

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
