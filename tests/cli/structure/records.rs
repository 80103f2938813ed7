//! The records of `expected_structure.json`, from Chroma, LALIBE, MILC, GLU and an independent implementation.

use num_complex::Complex64;
use serde_json::{Value, json};

use super::row;
use crate::harness::{list, read_json, real, reals, reference_data, values};
use crate::records::measure;

/// The records of a topic, of which there is at least one, that `picks` by their names.
fn records(topic: &str, picks: impl Fn(&str) -> bool) -> Vec<Value> {
    let all = read_json(&reference_data().0.join("expected_structure.json"));
    let picked = Vec::from_iter(
        list(&all[topic]).iter().filter(|record| picks(record["id"].as_str().unwrap())).cloned(),
    );
    assert!(!picked.is_empty());
    picked
}

/// The table `[quark]`, in which equal quarks have one name, and the name of each.
fn quarks(tables: &[Value]) -> (Value, Vec<String>) {
    let name = |quark| format!("q{}", tables.iter().position(|other| other == quark).unwrap());
    let solved = |quark: &Value| {
        let mut quark = quark.clone();
        quark["solver"] = json!({"tolerance": 1e-12});
        quark
    };
    (
        Value::Object(tables.iter().map(|quark| (name(quark), solved(quark))).collect()),
        tables.iter().map(name).collect(),
    )
}

/// The values that a label has among a record's, each once.
fn distinct(record: &Value, label: &str) -> Vec<Value> {
    let mut all = Vec::new();
    for value in
        list(&record["values"]).iter().map(|value| &value[label]).filter(|label| !label.is_null())
    {
        all.extend((!all.contains(value)).then(|| value.clone()));
    }
    all
}

/// The `keys` of a value.
fn labels(value: &Value, keys: &[&str]) -> Value {
    Value::Object(keys.iter().map(|&key| (key.into(), value[key].clone())).collect())
}

#[track_caller]
fn assert_meets(found: &[Complex64], value: &Value, record: &Value) {
    let expected = if value["im"].is_null() { complex(&value["re"]) } else { values(value) };
    let is_close = found.len() == expected.len()
        && found.iter().zip(expected).all(|(a, b)| (a - b).norm() <= real(&value["tol"]));
    assert!(is_close, "{}: {found:?} misses {value}", record["id"]);
}

fn complex(list: &Value) -> Vec<Complex64> {
    reals(list).into_iter().map(Complex64::from).collect()
}

#[test]
#[ignore = "needs the reference data"]
fn data_three_point_functions_meet_their_records() {
    for record in records("three_point", |_| true) {
        let to = Some(&record["to"]).filter(|to| !to.is_null());
        let (tables, mut names) =
            quarks(&[list(&record["quarks"]), &Vec::from_iter(to.cloned())].concat());
        let to = to.and_then(|_| names.pop());
        let table = json!({
            "quarks": names, "to": to, "source": "s", "sink": "k", "separations": record["separation"],
            "momentum": record["momentum"], "diquark": record["diquark"], "links": record["links"],
            "channels": distinct(&record, "channel"), "insertions": distinct(&record, "insertion"),
            "operators": distinct(&record, "operator"), "transfers": distinct(&record, "transfer"),
        });
        let source =
            json!({"s": {"position": record["position"], "smear": record["source_smear"]}});
        let deck = json!({"quark": tables, "source": source, "sink": {"k": {"smear": record["sink_smear"]}}, "three_point": [table]});
        let rows = &measure(&record, deck)["three_point"];
        for value in list(&record["values"]) {
            if value["insertion"].is_null() {
                for found in list(rows).iter().filter(|row| row["channel"] == value["channel"]) {
                    assert_meets(
                        &[Complex64::new(
                            real(&found["two_point"][0]),
                            real(&found["two_point"][1]),
                        )],
                        value,
                        &record,
                    );
                }
            } else {
                assert_meets(
                    &values(row(
                        rows,
                        &labels(value, &["channel", "insertion", "operator", "transfer"]),
                    )),
                    value,
                    &record,
                );
            }
        }
    }
}

#[test]
#[ignore = "needs the reference data"]
fn data_boosted_hadrons_and_fixed_walls_meet_their_records() {
    for record in records("two_point", |_| true) {
        let hadrons = |quarks: usize| {
            let mut channels = distinct(&record, "channel");
            channels.retain(|channel| (channel == "nucleon") == (quarks == 3));
            json!([{"quarks": vec!["q0"; quarks], "source": "s", "sink": "k", "channels": channels, "momenta": distinct(&record, "momentum")}])
        };
        let deck = json!({
            "quark": quarks(std::slice::from_ref(&record["quark"])).0,
            "source": {"s": {"type": record["type"], "position": record["position"], "smear": record["source_smear"]}},
            "sink": {"k": {"smear": record["sink_smear"]}},
            "gauge_fixing": record["gauge"].as_str().map(|gauge| json!({"gauge": gauge, "tolerance": 1e-21})),
            "mesons": hadrons(2),
            "baryons": hadrons(3),
        });
        let result = measure(&record, deck);
        for value in list(&record["values"]) {
            let rows = &result[if value["channel"] == "nucleon" { "baryons" } else { "mesons" }];
            assert_meets(
                &values(row(rows, &labels(value, &["channel", "momentum"]))),
                value,
                &record,
            );
        }
    }
}

#[test]
#[ignore = "needs the reference data"]
fn data_fixed_gauges_meet_their_records() {
    // Those with a number of sweeps belong to one algorithm.
    for record in records("gauge_fixing", |id| !id.starts_with("chroma")) {
        let result = measure(
            &record,
            json!({"gauge_fixing": {"gauge": record["gauge"], "tolerance": 1e-21}}),
        );
        assert!(real(&result["gauge_fixing"]["theta"]) <= 1e-21);
        assert_meets(
            &[real(&result["gauge_fixing"]["functional"]).into()],
            &record["values"][0],
            &record,
        );
    }
}

#[test]
#[ignore = "needs the reference data"]
fn data_exact_loops_meet_their_record() {
    for record in records("loops", |_| true) {
        let table = json!({
            "quark": "q0", "noise": 1, "dilution": ["spin", "colour", "time"], "spacing": [4, 4, 4, 1],
            "operators": distinct(&record, "operator"), "transfers": distinct(&record, "transfer"), "links": record["links"],
        });
        let result = measure(
            &record,
            json!({"quark": quarks(std::slice::from_ref(&record["quark"])).0, "loops": [table]}),
        );
        for value in list(&record["values"]) {
            let found = row(&result["loops"], &labels(value, &["operator", "transfer"]));
            assert_meets(&values(found), value, &record);
            assert_eq!(reals(&found["re_error"]), [0.0; 4]);
        }
    }
}

#[test]
#[ignore = "needs the reference data"]
fn data_distilled_mesons_meet_their_records() {
    for record in records("distillation", |_| true) {
        let (tables, names) = quarks(list(&record["quarks"]));
        let table = json!({
            "vectors": record["vectors"], "quarks": names, "links": record["links"], "times": record["time"],
            "channels": distinct(&record, "channel")[1..], "momenta": distinct(&record, "momentum"),
        });
        let found =
            &measure(&record, json!({"quark": tables, "distillation": table}))["distillation"];
        let [laplacian, mesons @ ..] = list(&record["values"]) else { panic!("{record}") };
        assert_meets(
            &Vec::from_iter(list(&found["eigenvalues"]).iter().flat_map(complex)),
            laplacian,
            &record,
        );
        for value in mesons {
            assert_meets(
                &values(row(&found["mesons"], &labels(value, &["channel", "momentum"]))),
                value,
                &record,
            );
        }
    }
}

fn check_spectra(topic: &str, picks: impl Fn(&str) -> bool) {
    for record in records(topic, picks) {
        let table = json!({"quark": "q", "count": record["count"].as_u64().unwrap_or(1), "sign": topic == "determinant"});
        let found = &measure(
            &record,
            json!({"quark": {"q": record["quark"]}, "eigenvalues": [table]}),
        )["eigenvalues"][0];
        assert!(reals(&found["residuals"]).iter().all(|&residual| residual <= 1e-10));
        let numbers =
            if topic == "determinant" { json!([found["sign"]]) } else { found["values"].clone() };
        assert_meets(&complex(&numbers), &record["values"][0], &record);
    }
}

fn is_quick(id: &str) -> bool {
    !id.contains("GF_555") && !id.contains("crossing") && !id.contains("random_-2")
}

#[test]
#[ignore = "needs the reference data"]
fn data_eigenvalues_meet_their_records() {
    check_spectra("eigenvalues", is_quick);
}

#[test]
#[ignore = "needs the reference data"]
fn data_signs_of_determinants_meet_their_records() {
    check_spectra("determinant", is_quick);
}

#[test]
#[ignore = "is slow, and needs the reference data"]
fn long_data_dense_spectra_meet_their_records() {
    check_spectra("eigenvalues", |id| !is_quick(id));
}

#[test]
#[ignore = "is slow, and needs the reference data"]
fn long_data_signs_near_and_past_crossings_meet_their_records() {
    check_spectra("determinant", |id| !is_quick(id));
}
