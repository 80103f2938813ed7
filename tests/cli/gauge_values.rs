//! Plaquettes, loops, smeared links and the flow against known values, and on any ranks.

use std::path::Path;

use serde_json::{Value, json};

use crate::harness::{
    CHAIN, ONE_RANK, Scratch, assert_same, list, read_json, real, reals, reference_data,
};
use crate::known_values::links;

/// Four ranks, with corners in space and with time.
const GRIDS: [[usize; 4]; 3] = [[1, 1, 2, 2], [2, 2, 1, 1], [1, 2, 1, 2]];

/// A choice of reference files, by name.
type Files = fn(&Value) -> bool;
const ALL: Files = |_| true;
const SMALL: Files = |file| file != "8x8x8x8b6.0000id3n1";

/// Measures `tables` on a reference file as it is stored: on one rank, and on four if `grid` says
/// how, which must give the same bits.
fn measure(data: &Path, file: &Value, tables: &str, grid: Option<[usize; 4]>) -> Value {
    let name = file["file"].as_str().unwrap();
    let boundary = if file["open_bc"] == true { "open" } else { "periodic" };
    let deck = format!(
        "gauge = {{ file = {}, reunitarise = false }}\nlattice.time_boundary = '{boundary}'\n{tables}",
        json!(data.join(name))
    );
    let result = Scratch::new().measure(ONE_RANK, &deck, &[], name);
    // An extent of 6 has no even halves. A deck then runs 6⁴ on three ranks, and `inspect` on four.
    let size = reals(&file["lattice"]);
    let fits = |grid: &[usize; 4]| (0..4).all(|mu| size[mu] % (2 * grid[mu]) as f64 == 0.0);
    if let Some(wish) = grid {
        let grid = [wish, GRIDS[0], [1, 1, 1, 3]].into_iter().find(fits).unwrap();
        let split = Scratch::new().measure(grid, &deck, &[], name);
        let sections = ["configuration", "flow", "wilson_loops", "wilson_loops_links"];
        let [one, four] = [&result, &split].map(|result| json!(sections.map(|key| &result[key])));
        assert_same(&four, &one, &format!("{name} on {grid:?}"));
        if grid.iter().product::<usize>() < 4 {
            let path = data.join(name).display().to_string();
            let outcome = Scratch::new().latqcd(4, &["inspect", "--json", &path]);
            let inspected = serde_json::from_str(&outcome.ends_with(0).stdout).unwrap();
            assert_same(&inspected, &result["configuration"], &format!("{name} on four ranks"));
        }
    }
    result
}

fn compare_gauge(result: &Value, record: &Value) {
    let is_smeared = !record["smearing"].is_null();
    let links = &result[if is_smeared { "wilson_loops_links" } else { "configuration" }];
    let values = |keys: &[&str]| keys.iter().map(|&key| real(&links[key])).collect();
    let found: Vec<f64> = match record["observable"].as_str().unwrap() {
        "plaquettes" => values(&["plaquette", "plaquette_spatial", "plaquette_temporal"]),
        "spatial_plaquette" => values(&["plaquette_spatial"]),
        "polyakov" => reals(&links["polyakov"]),
        "wilson_loops" => {
            let value = |(n, found): (u64, &Value)| {
                assert_eq!([&found["r"], &found["t"]], [n / 4 + 1, n % 4 + 1]);
                real(&found["value"])
            };
            (0..).zip(list(&result["wilson_loops"])).map(value).collect()
        }
        key => values(&[key]),
    };
    let expected = reals(&record["values"]);
    let tolerance = real(&record["tol"]);
    assert_eq!(found.len(), expected.len());
    let is_close = found.iter().zip(expected).all(|(a, b)| (a - b).abs() <= tolerance);
    assert!(is_close, "{found:?} misses {record}");
}

/// Checks the `gauge` records of the files that `picks` on one rank, and with `split` on four too.
fn check_gauge_records(picks: Files, split: Files) {
    let (data, expected) = reference_data();
    let mut left: Vec<&Value> =
        list(&expected["gauge"]).iter().filter(|record| picks(&record["file"])).collect();
    assert!(!left.is_empty());
    let mut grids = GRIDS.into_iter().cycle();
    while let Some(&first) = left.first() {
        let file = list(&expected["files"]).iter().find(|f| f["file"] == first["file"]).unwrap();
        let grid = grids.next().filter(|_| split(&file["file"]));
        let links = links(&first["smearing"]).unwrap_or_default();
        let result = measure(&data, file, &format!("[wilson_loops]\nmax = [4, 4]\n{links}"), grid);
        let is_of_run = |r: &mut &Value| ["file", "smearing"].iter().all(|&k| r[k] == first[k]);
        left.extract_if(.., is_of_run).for_each(|record| compare_gauge(&result, record));
    }
}

#[test]
#[ignore = "needs the reference data"]
fn data_plaquettes_loops_and_smeared_links_are_the_known_ones() {
    let split: Files = |file| file == "lat.sample.l4444" || file == "GF_555_6.1";
    check_gauge_records(SMALL, split);
}

#[test]
#[ignore = "it starts four ranks 45 times"]
fn long_data_every_known_gauge_observable_is_met_on_one_and_four_ranks() {
    check_gauge_records(ALL, ALL);
}

/// The flow of a record's file, at the record's times.
fn flow(data: &Path, expected: &Value, record: &Value, grid: Option<[usize; 4]>) -> Value {
    let file = list(&expected["files"]).iter().find(|f| f["file"] == record["file"]).unwrap();
    let (step, times) = (real(&record["eps"]), reals(&record["t"]));
    let (time, every) = (times.last().unwrap(), (times[1] / step).round());
    let table = format!("flow = {{ step = {step}, time = {time}, every = {every} }}");
    measure(data, file, &table, grid)["flow"].take()
}

#[track_caller]
fn assert_near(found: &[f64], expected: &[f64], tolerance: f64, what: &str) {
    assert_eq!(found.len(), expected.len(), "{what}");
    for (found, expected) in found.iter().zip(expected) {
        let allowed = tolerance * expected.abs().max(1.0);
        assert!((found - expected).abs() <= allowed, "{what} is {found}, not {expected}");
    }
}

/// Compares each time slice with what openQCD measured on its trajectory 104, the third record.
fn compare_slices(flow: &Value, measurements: &Path) {
    let bytes = std::fs::read(measurements).unwrap();
    let count = 6 * 8;
    let (number, slices) = bytes[20..].chunks(4 + 3 * 8 * count).nth(2).unwrap().split_at(4);
    assert_eq!(number, 104i32.to_le_bytes());
    let slices: Vec<f64> = slices.as_chunks().0.iter().map(|&x| f64::from_le_bytes(x)).collect();
    let keys = [("e_plaquette_slices", 1.0), ("e_clover_slices", 1.0), ("q_slices", -1.0)];
    for ((key, sign), expected) in keys.into_iter().zip(slices.chunks(count)) {
        let found: Vec<f64> = list(&flow[key]).iter().flat_map(reals).map(|x| sign * x).collect();
        assert_near(&found, expected, 1e-10, key);
    }
}

/// As [`check_gauge_records`], for the `flow` records.
fn check_flow_records(picks: Files, split: Files) {
    let (data, expected) = reference_data();
    let mut slices_compared = 0;
    let records = list(&expected["flow"]).iter().filter(|record| picks(&record["file"]));
    for (record, grid) in records.zip(GRIDS.into_iter().cycle()) {
        let grid = split(&record["file"]).then_some(grid);
        let flow = flow(&data, &expected, record, grid);
        let name = record["file"].as_str().unwrap();
        for (ours, theirs) in [
            ("t", "t"),
            ("e_plaquette", "e_plaquette"),
            ("e_clover", "e_clover"),
            ("q", "q_clover"),
        ] {
            // Not every source gives every observable.
            if !list(&record[theirs]).is_empty() {
                let found = reals(&flow[ours]);
                let what = format!("{ours} of {name}");
                assert_near(&found, &reals(&record[theirs]), real(&record["tol"]), &what);
            }
        }
        if record["source"] == "published by openQCD" {
            compare_slices(&flow, &data.join(name.replace("n3", ".ms.dat")));
            slices_compared += 1;
        }
    }
    assert_eq!(slices_compared, 2);
}

#[test]
#[ignore = "needs the reference data"]
fn data_the_flow_is_the_known_one() {
    check_flow_records(SMALL, |file| file == "oqcd_obc_r1n3");
}

#[test]
#[ignore = "it flows 8⁴ twice"]
fn long_data_every_known_flow_is_met_on_one_and_four_ranks() {
    check_flow_records(ALL, ALL);
}

#[test]
fn links_written_on_one_grid_flow_on_another_as_on_one_rank() {
    let tables = "\n[flow]\ntime = 0.03\nevery = 2\n\
                  [wilson_loops]\nmax = [3, 3]\nlinks = { type = 'hyp', alphas = [0.75, 0.6, 0.3] }";
    let open = "lattice.time_boundary=open";
    let chain = [open, "lattice.size=[4, 4, 4, 8]", "generate.action=symanzik"];
    let expected = Scratch::new().measure(ONE_RANK, &format!("{CHAIN}{tables}"), &chain, "cfg.1");

    let writer = Scratch::new();
    writer.measure([2, 2, 1, 1], CHAIN, &chain, "cfg.1");
    let deck = format!("gauge.file = {}{tables}", json!(writer.path("out/configurations/cfg.1")));
    let found = Scratch::new().measure([1, 1, 2, 2], &deck, &[open], "cfg.1");
    for section in ["flow", "wilson_loops", "wilson_loops_links"] {
        assert_same(&found[section], &expected[section], section);
    }
}

#[test]
#[ignore = "needs the reference data"]
fn data_the_symanzik_and_zeuthen_flows_meet_their_known_values_on_one_and_four_ranks() {
    let (data, known) = reference_data();
    for record in list(&read_json(&data.join("expected_structure.json"))["flow"]) {
        let file =
            list(&known["files"]).iter().find(|file| file["file"] == record["file"]).unwrap();
        let time = real(&record["step"]) * real(&record["steps"]);
        let [action, step, every] = ["action", "step", "every"].map(|key| &record[key]);
        let table = format!(
            "flow = {{ action = {action}, step = {step}, time = {time}, every = {every} }}"
        );
        let flow = measure(&data, file, &table, Some(GRIDS[1]))["flow"].take();
        assert_eq!(flow["action"], *action);
        for value in list(&record["values"]) {
            let (found, expected) =
                (reals(&flow[value["name"].as_str().unwrap()]), reals(&value["re"]));
            let mut misses = found.iter().zip(&expected).map(|(a, b)| (a - b).abs());
            let is_met =
                found.len() == expected.len() && misses.all(|miss| miss <= real(&value["tol"]));
            assert!(is_met, "{}: {found:?} against {value}", record["id"]);
        }
    }
}

#[test]
fn the_improved_flows_smooth_an_open_lattice_with_the_same_bits_on_any_ranks() {
    for action in ["symanzik", "zeuthen"] {
        let flow = format!("flow={{action='{action}',step=0.09,time=3.6,every=1}}");
        let settings = ["lattice.size=[4,4,4,8]", "lattice.time_boundary=open", &flow];
        let [one, four] = [ONE_RANK, [1, 1, 1, 4]]
            .map(|grid| Scratch::new().measure(grid, CHAIN, &settings, "cfg.1"));
        assert_same(&four["flow"], &one["flow"], action);
        // An unstable step would make the shortest waves grow.
        assert!(reals(&one["flow"]["e_plaquette"]).is_sorted_by(|a, b| a > b), "{}", one["flow"]);
    }
}
