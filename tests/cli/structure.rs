//! Three-point functions, gauge fixing, spectra, loops and distillation.

mod campaigns;
mod identities;
mod records;

use serde_json::Value;

use crate::harness::list;

/// The sections that these measurements fill.
pub const SECTIONS: [&str; 9] = [
    "gauge_fixing",
    "mesons",
    "baryons",
    "three_point",
    "momentum_propagators",
    "vertices",
    "loops",
    "distillation",
    "eigenvalues",
];

/// The one row of a list that has all keys of `labels`, with their values.
#[track_caller]
pub fn row<'a>(rows: &'a Value, labels: &Value) -> &'a Value {
    let has_labels =
        |row: &&Value| labels.as_object().unwrap().iter().all(|(key, value)| row[key] == *value);
    let found = Vec::from_iter(list(rows).iter().filter(has_labels));
    assert_eq!(found.len(), 1, "rows with {labels}");
    found[0]
}
