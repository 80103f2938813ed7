//! Runs a deck on the links that a record of the reference data names.

use num_complex::Complex64;
use serde_json::{Map, Value, json};

use crate::harness::{
    ONE_RANK, Scratch, assert_same, backend, list, read_json, real, reals, reference_data, skip,
    values,
};
use crate::structure::{SECTIONS, row};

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

/// Meets the records of `expected_actions.json` with a quark that this `picks`, of which there are `count`.
pub fn meet_records_of_actions(count: usize, picks: impl Fn(&Value) -> bool) {
    let all = read_json(&reference_data().0.join("expected_actions.json"));
    let records = list(&all["correlators"])
        .iter()
        .filter(|r| r["quarks"].as_object().unwrap().values().any(&picks));
    assert_eq!(records.clone().count(), count);
    // A record may give a sum of channels.
    let channels = |wanted: &Value| {
        Vec::from_iter(wanted["channel"].as_str().unwrap().split('+').map(String::from))
    };
    let section =
        |wanted: &Value| if list(&wanted["quarks"]).len() == 2 { "mesons" } else { "baryons" };
    for record in records {
        let mut quarks = record["quarks"].clone();
        let tolerance = real(&record["tol"]);
        for quark in quarks.as_object_mut().unwrap().values_mut() {
            quark["solver"] = json!({"tolerance": tolerance / 1000.0});
        }
        let mut deck = json!({"quark": quarks, "source": {"s": record["quark_source"]}, "mesons": [], "baryons": []});
        for wanted in list(&record["channels"]) {
            let table = json!({"quarks": wanted["quarks"], "source": "s", "channels": channels(wanted), "momenta": wanted["momentum"]});
            deck[section(wanted)].as_array_mut().unwrap().push(table);
        }
        let result = measure(record, deck);
        for wanted in list(&record["channels"]) {
            let labels = |channel| json!({"quarks": wanted["quarks"], "channel": channel, "momentum": wanted["momentum"]});
            let terms = Vec::from_iter(
                channels(wanted)
                    .into_iter()
                    .map(|channel| values(row(&result[section(wanted)], &labels(channel)))),
            );
            let [re, im, scale] = ["re", "im", "scale"].map(|key| reals(&wanted[key]));
            for (t, scale) in scale.into_iter().enumerate() {
                let got: Complex64 = terms.iter().map(|term| term[t]).sum();
                let miss = got - Complex64::new(re[t], im.get(t).copied().unwrap_or(got.im));
                assert!(
                    miss.norm() <= tolerance * scale,
                    "{} {} at {t}: {got}",
                    record["id"],
                    wanted["channel"]
                );
            }
        }
    }
}
