//! The correlators of `expected.json`, from Chroma, openQCD and an independent implementation.

use std::collections::BTreeSet;
use std::path::Path;

use num_complex::Complex64;
use serde_json::Value;

use crate::harness::{ONE_RANK, Scratch, find, list, real, reals, reference_data};

/// The gauge files of the records. `unit` stands for unit links.
const FILES: [&str; 5] =
    ["unit", "weak_field.lime", "oqcd_pbc_r1n3", "oqcd_obc_r1n3", "8x8x8x8b6.0000id3n1"];

/// The key `links` for a record's smearing, if it has one.
pub fn links(smearing: &Value) -> Option<String> {
    let weights = &smearing["parameters"];
    let weights = match smearing["kind"].as_str()? {
        "stout" => format!("rho = {}", weights[0]),
        "ape" => format!("alpha = {}, projection = {}", weights[0], smearing["projection"]),
        _ => format!("alphas = {weights}, projection = {}", smearing["projection"]),
    };
    let kind = &smearing["kind"];
    let steps = &smearing["steps"];
    let spatial = smearing["dimensions"] == 3;
    Some(format!("links = {{ type = {kind}, {weights}, steps = {steps}, spatial = {spatial} }}"))
}

fn is_baryon(record: &Value) -> bool {
    record["channel"].as_str().unwrap().starts_with("nucleon")
}

/// The tables of a case, all under its own name. Numbers and lists are written as JSON, which TOML
/// reads alike.
fn tables(case: &Value) -> String {
    let [id, kappa, csw, csw_t, xi0, nu, boundary, twist, cf, site] =
        ["id", "kappa", "csw", "csw_t", "xi_0", "nu", "boundary", "twist", "c_f", "site"]
            .map(|key| &case[key]);
    let (of_quark, gaussian) =
        (links(&case["link_smearing"]).unwrap_or_default(), &case["quark_smearing"]);
    let smear = gaussian.as_object().map_or(String::new(), |_| {
        let links =
            links(&gaussian["link_smearing"]).map_or(String::new(), |key| format!(", {key}"));
        format!("smear = {{ width = {}, steps = {}{links} }}", gaussian["width"], gaussian["steps"])
    });
    let of_sink = if gaussian["sink"] == true { &smear } else { "" };
    let mut text = format!(
        "[quark.{id}]
         kappa = {kappa}
         csw = {csw}
         boundary = {boundary}
         twist = {twist}
         cf = {cf}
         anisotropy = {{ xi0 = {xi0}, nu = {nu}, csw_t = {csw_t} }}
         solver = {{ tolerance = 1e-12 }}
         {of_quark}
         [source.{id}]
         position = {site}
         {smear}
         [sink.{id}]
         {of_sink}\n"
    );
    for (table, quarks) in [("mesons", 2), ("baryons", 3)] {
        let records = list(&case["channels"]).iter().filter(|r| is_baryon(r) == (quarks == 3));
        let channels: Vec<_> = records.clone().map(|record| record["channel"].clone()).collect();
        let momenta = records.flat_map(|record| list(&record["momenta"])).cloned().collect();
        if !channels.is_empty() {
            let [quarks, channels, momenta] =
                [vec![id.clone(); quarks], channels, momenta].map(Value::from);
            text += &format!("[[{table}]]\nquarks = {quarks}\nsource = {id}\nsink = {id}\n");
            text += &format!("channels = {channels}\nmomenta = {momenta}\n");
        }
    }
    text
}

/// One deck for all cases of a gauge file.
fn deck(cases: &[&Value], data: &Path) -> String {
    let boundary = if cases[0]["open_bc"] == true { "open" } else { "periodic" };
    let gauge = match cases[0]["file"].as_str().unwrap() {
        "unit" => "gauge.start = 'cold'\nlattice.size = [4, 4, 4, 8]".into(),
        file => format!("gauge.file = {}", Value::from(data.join(file).to_str())),
    };
    let tables: String = cases.iter().map(|case| tables(case)).collect();
    format!("{gauge}\ngauge.reunitarise = false\nlattice.time_boundary = '{boundary}'\n{tables}")
}

/// Compares a result with one record of a case, which is an average over momenta.
fn compare(result: &Value, case: &Value, record: &Value) {
    let id = &case["id"];
    let channel = &record["channel"];
    let momenta = list(&record["momenta"]);
    let at = |p: &Value| find(result, &[("source", id), ("channel", channel), ("momentum", p)]);
    let correlators: Vec<_> = momenta.iter().map(at).collect();
    let (re, im, scale) = (reals(&record["re"]), reals(&record["im"]), reals(&case["scale"]));
    assert_eq!(correlators[0].len(), re.len());
    for t in 0..re.len() {
        let got = correlators.iter().map(|c| c[t]).sum::<Complex64>() / momenta.len() as f64;
        // Some sources publish no imaginary part.
        let expected = Complex64::new(re[t], im.get(t).copied().unwrap_or(got.im));
        let scale = scale[t].powf(if is_baryon(record) { 1.5 } else { 1.0 });
        assert!(
            (got - expected).norm() <= real(&case["tol"]) * scale,
            "{id}: {channel} at {} and t = {t} on the grid {} is {got}, not {expected}",
            record["momenta"],
            result["run"]["ranks"],
        );
    }
}

/// Runs the cases of a gauge file on one rank, and with these settings on other grids.
fn check(file: &str, grids: &[[usize; 4]], settings: &[&str]) {
    let (data, expected) = reference_data();
    let all = list(&expected["correlators"]);
    let files: BTreeSet<_> = all.iter().map(|case| case["file"].as_str().unwrap()).collect();
    assert_eq!(files, FILES.into(), "every file has its test");
    let cases: Vec<_> = all.iter().filter(|case| case["file"] == file).collect();
    let deck = deck(&cases, &data);
    let name = if file == "unit" { "cold" } else { file };
    let split = grids.iter().map(|&grid| (grid, settings));
    for (grid, settings) in [(ONE_RANK, &[][..])].into_iter().chain(split) {
        let result = Scratch::new().measure(grid, &deck, settings, name);
        assert_eq!(list(&result["solves"]).len(), cases.len());
        assert!(list(&result["solves"]).iter().all(|solve| real(&solve["residual"]) <= 1e-12));
        for case in &cases {
            list(&case["channels"]).iter().for_each(|record| compare(&result, case, record));
        }
    }
}

#[test]
#[ignore = "needs the reference data"]
fn data_on_unit_links() {
    check(FILES[0], &[[1, 1, 1, 2], [2, 2, 1, 1]], &[]);
}

#[test]
#[ignore = "needs the reference data"]
fn data_on_the_weak_field() {
    // BiCGStab takes long to give up on this supercritical mass, and one rank has shown that it does.
    check(FILES[1], &[[1, 1, 2, 1], [1, 2, 1, 2]], &["quark.chroma_wilson_aniso.solver.method=cg"]);
}

#[test]
#[ignore = "needs the reference data"]
fn data_on_a_thermalised_field() {
    check(FILES[2], &[[1, 1, 2, 2]], &[]);
}

#[test]
#[ignore = "needs the reference data"]
fn data_with_open_boundaries() {
    check(FILES[3], &[[1, 1, 1, 4]], &[]);
}

#[test]
#[ignore = "long"]
fn long_data_on_a_larger_thermalised_field() {
    check(FILES[4], &[[2, 1, 1, 2]], &[]);
}
