//! The schema and the manual say what the parser does.

use serde_json::{Value, json};

use super::*;

/// Every table, with only the keys that it needs.
const BARE: &str = r#"
run = {}
lattice = {}
gauge = { file = "cfg" }
generate = { beta = 6, thermalize = 0, separation = 1, configurations = 1 }
quark.a = { kappa = 0.1, anisotropy = {}, solver.multigrid = {}, links = { type = "ape", alpha = 0.5 } }
source.a.smear = { width = 1, steps = 2, links = { type = "stout", rho = 0.1 } }
sink.a.smear = { width = 1, steps = 2, links = { type = "hyp", alphas = [0.7, 0.6, 0.3] } }
mesons = [{ quarks = ["a", "a"], source = "a" }]
baryons = [{ quarks = ["a", "a", "a"], source = "a" }]
flow = { time = 1 }
wilson_loops = { max = [1, 1], links = { type = "ape", alpha = 0.5 } }
dslash_test = [{}]
coherency_test = {}
vector_test = {}
fill_test = {}
scratch_test = {}
"#;

/// [`BARE`], with the HMC in place of the heatbath if that is needed to have a table at `place`.
fn bare(place: &str) -> String {
    let hmc = "algorithm = 'hmc', hmc = { inner = [{}], sea = [{ quark = 'b', flavours = 1 }] }";
    match place.starts_with("/generate/hmc") {
        true => BARE.replace("beta = 6", &format!("beta = 6, {hmc}")) + "quark.b.kappa = 0.1",
        false => BARE.into(),
    }
}

fn as_json(text: &str) -> Value {
    json!(text.parse::<toml::Table>().unwrap())
}

/// [`BARE`] with a key of the table at `place` set or removed.
fn changed(place: &str, key: &str, value: Option<&Value>) -> Result<Deck, String> {
    let mut bare = as_json(&bare(place));
    let table = bare.pointer_mut(place).unwrap_or_else(|| panic!("no {place}"));
    match value {
        Some(value) => table[key] = value.clone(),
        None => drop(table.as_object_mut().unwrap().remove(key)),
    }
    parse(&toml::to_string(&bare).unwrap(), &[]).map_err(|error| error.to_string())
}

/// The schemas of all tables with fixed keys, and their places in [`BARE`].
fn tables(schema: &Value, place: String) -> Vec<(String, Value)> {
    match (&schema["properties"], &schema["additionalProperties"], &schema["items"]) {
        (Value::Object(keys), ..) => {
            let inner =
                keys.iter().flat_map(|(key, inner)| tables(inner, format!("{place}/{key}")));
            inner.chain([(place.clone(), schema.clone())]).collect()
        }
        (_, named @ Value::Object(_), _) => tables(named, place + "/a"),
        (.., item @ Value::Object(_)) => tables(item, place + "/0"),
        _ => Vec::new(),
    }
}

/// The place, the name and the schema of each key that holds no table.
fn keys() -> Vec<(String, String, Value)> {
    let mut all = Vec::new();
    for (place, table) in tables(&schema(), String::new()) {
        let keys = table["properties"].as_object().unwrap().clone().into_iter();
        let plain = keys.filter(|(_, shape)| tables(shape, String::new()).is_empty());
        all.extend(plain.map(|(key, shape)| (place.clone(), key, shape)));
    }
    all
}

/// Values at the edges of what a schema allows, and values just beyond.
fn edges(shape: &Value) -> [Vec<Value>; 2] {
    let (mut inside, mut outside) = (Vec::new(), vec![json!({"a": 1})]);
    for choice in shape["anyOf"].as_array().into_iter().flatten() {
        let [good, bad] = edges(choice);
        inside.extend(good);
        // What one choice refuses by its type, another may take.
        let is_same_kind = |value: &Value| match choice["type"].as_str() {
            Some("array") => {
                value.is_array() && value[0].is_array() == choice["items"]["items"].is_object()
            }
            _ => value.is_number(),
        };
        outside.extend(bad.into_iter().filter(is_same_kind));
    }
    if let Some(words) = shape["enum"].as_array() {
        inside.extend(words.iter().cloned());
        outside.push(json!("nonsense"));
    }
    match shape["type"].as_str() {
        Some("integer") => {
            let [least, most] = ["minimum", "maximum"].map(|key| shape[key].as_i64().unwrap());
            let step = shape["multipleOf"].as_i64().unwrap_or(1);
            inside.extend([least, least + step, most].map(Value::from));
            let beyond =
                [Some(least - step), most.checked_add(step), (step > 1).then_some(least + 1)];
            outside.extend(beyond.into_iter().flatten().map(Value::from).chain([json!(1.5)]));
        }
        Some("number") => {
            let bound = |key: &str| shape[key].as_f64();
            let least = bound("minimum").or(bound("exclusiveMinimum").map(|x| x + 1e-9));
            let most = bound("maximum").or(bound("exclusiveMaximum").map(|x| x - 1e-9));
            inside.extend([least.unwrap_or(-1e9), most.unwrap_or(1e9)].map(Value::from));
            let below = bound("exclusiveMinimum").or(bound("minimum").map(|x| x - 1e-9));
            let above = bound("exclusiveMaximum").or(bound("maximum").map(|x| x + 1e-9));
            outside.extend(below.into_iter().chain(above).map(Value::from).chain([json!("1")]));
        }
        Some("boolean") => {
            inside.extend([json!(true), json!(false)]);
            outside.push(json!("true"));
        }
        Some("string") => {
            inside.extend(shape["examples"].as_array().into_iter().flatten().cloned());
            outside.push(json!(true));
        }
        Some("array") => {
            let [good, bad] = edges(&shape["items"]);
            let least = shape["minItems"].as_u64().unwrap_or(0) as usize;
            let list = |item: &Value, length: usize| json!(vec![item; length]);
            inside.extend(good.iter().map(|item| list(item, least.max(1))));
            outside.extend(bad.iter().map(|item| list(item, least.max(1))));
            let most = shape["maxItems"].as_u64().map(|most| most as usize + 1);
            outside.extend(least.checked_sub(1).into_iter().chain(most).map(|n| list(&good[0], n)));
        }
        _ => {}
    }
    [inside, outside]
}

#[test]
fn every_table_has_the_keys_of_the_parser() {
    let tables = tables(&schema(), String::new());
    assert_eq!(tables.len(), 29);
    for (place, table) in tables {
        let message = changed(&place, "0123456789", Some(&json!(1))).unwrap_err();
        let (_, choices) = message.split_once("the choices are ").expect(&message);
        let mut known: Vec<_> = choices.split(", ").map(|key| key.trim_matches('`')).collect();
        let keys = table["properties"].as_object().unwrap();
        let mut listed: Vec<_> = keys.keys().collect();
        known.sort_unstable();
        listed.sort_unstable();
        assert_eq!(listed, known, "{place}");
        assert!(keys.values().all(|key| key["description"].is_string()), "{place}");

        let groups = table["oneOf"].as_array().into_iter().flatten().chain([&table]);
        let needed: Vec<_> = groups.flat_map(|one| one["required"].as_array()).flatten().collect();
        let bare = as_json(&bare(&place));
        for key in keys.keys().filter(|&key| bare.pointer(&format!("{place}/{key}")).is_some()) {
            let is_missed = changed(&place, key, None)
                .is_err_and(|error| error.contains("is missing") || error.contains("` is needed"));
            assert_eq!(is_missed, needed.contains(&&json!(key)), "{place}/{key}");
        }
    }
}

#[test]
fn every_key_has_the_default_of_the_parser() {
    for (place, key, shape) in keys() {
        let (bare, typed) = (deck(&bare(&place), &[]), as_json(&bare(&place)));
        let as_run = as_json(&bare.as_run());
        let pointer = format!("{place}/{key}");
        match shape.get("default") {
            Some(default) => assert_eq!(changed(&place, &key, Some(default)).as_ref(), Ok(&bare)),
            // It follows csw.
            None if key == "csw_t" => {}
            None => {
                assert_eq!(as_run.pointer(&pointer).is_some(), typed.pointer(&pointer).is_some())
            }
        }
    }
}

#[test]
fn every_key_has_the_bounds_and_choices_of_the_parser() {
    for (place, key, shape) in keys() {
        // Keys that contradict each other are refused in other words.
        let is_bad_alone = |value: &Value| {
            let words = ["expected ", "unknown value", "unknown channel", "is empty", "cannot "];
            let refusal = changed(&place, &key, Some(value)).err().unwrap_or_default();
            words.iter().any(|word| refusal.lines().next().unwrap_or("").contains(word))
        };
        let [inside, outside] = edges(&shape);
        assert!(!inside.is_empty(), "{place}/{key}");
        for value in inside {
            assert!(!is_bad_alone(&value), "{place}/{key} = {value} is refused");
        }
        for value in outside {
            assert!(is_bad_alone(&value), "{place}/{key} = {value} is accepted");
        }
    }
}

#[test]
fn the_manual_has_every_key() {
    let manual =
        [include_str!("../../../docs/deck.md"), include_str!("../../../docs/selftests.md")];
    for (place, key, _) in keys() {
        let rows = [
            format!("\n| `{key}` |"),
            format!("\n| `{}.{key}` |", place.rsplit('/').next().unwrap()),
        ];
        assert!(rows.iter().any(|row| manual.concat().contains(row)), "{place}/{key}");
    }
}
