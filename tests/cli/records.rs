//! Runs a deck on the links that a record of the reference data names.

use serde_json::{Map, Value, json};

use crate::harness::{ONE_RANK, Scratch, assert_same, backend, reals, reference_data, skip};
use crate::structure::SECTIONS;

/// Runs a deck on a record's links, on one rank and on two of a CPU, which must give the same bits.
pub fn measure(record: &Value, mut deck: Value) -> Value {
    fn drop_nulls(value: &mut Value) {
        value.as_object_mut().into_iter().for_each(|keys| keys.retain(|_, value| !value.is_null()));
        value.as_object_mut().into_iter().flat_map(Map::values_mut).for_each(drop_nulls);
        value.as_array_mut().into_iter().flatten().for_each(drop_nulls);
    }
    let name = record["file"].as_str().unwrap();
    deck["gauge"] = json!({"file": reference_data().0.join(name), "reunitarise": false});
    deck["lattice"] =
        json!({"time_boundary": if name == "oqcd_obc_r1n3" { "open" } else { "periodic" }});
    drop_nulls(&mut deck);
    let text = toml::to_string(&deck).unwrap();
    let one = Scratch::new().measure(ONE_RANK, &text, &[], name);
    // Ranks that share a card take turns at every halo, which would take hours.
    if backend() == "gpu" {
        skip(&format!("{} on two ranks of one GPU", record["id"]));
        return one;
    }
    let size = reals(&one["configuration"]["lattice"]);
    // The names of the records spread the cuts over the axes. An extent of 6 has no even halves.
    let first = record["id"].as_str().unwrap().len();
    let axis = (first..first + 4).map(|n| n % 4).find(|&mu| size[mu] % 4.0 == 0.0);
    let grid = axis.map_or([1, 1, 1, 3], |axis| [0, 1, 2, 3].map(|mu| 1 + usize::from(mu == axis)));
    let two = Scratch::new().measure(grid, &text, &[], name);
    let [a, b] = [&one, &two].map(|result| json!(SECTIONS.map(|key| &result[key])));
    assert_same(&b, &a, &format!("{} on {grid:?}", record["id"]));
    one
}
