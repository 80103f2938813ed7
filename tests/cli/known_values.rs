//! The values of `expected.json`, from Chroma, tmLQCD and an independent implementation.

use std::path::Path;

use num_complex::Complex64;
use serde_json::Value;

use crate::harness::{ONE_RANK, Scratch, correlator, list, real, reals, reference_data};

const MESON_CHANNELS: [&str; 6] = ["pion", "rho_x", "rho_y", "rho_z", "scalar", "a4p"];

/// The deck of a case. Its numbers and lists are written as JSON, which TOML reads alike.
fn deck(case: &Value, data: &Path, momenta: &[Value]) -> String {
    assert!(case["link_smearing"].is_null() && case["open_bc"] == false);
    let gauge = match case["file"].as_str().unwrap() {
        "unit" => "start = 'cold'\n[lattice]\nsize = [4, 4, 4, 8]".into(),
        file => format!("file = {}", Value::from(data.join(file).to_str())),
    };
    let anisotropy = if real(&case["xi_0"]) == 1.0 {
        String::new()
    } else {
        let [xi0, nu, csw_t] = ["xi_0", "nu", "csw_t"].map(|key| &case[key]);
        format!("anisotropy = {{ xi0 = {xi0}, nu = {nu}, csw_t = {csw_t} }}")
    };
    let smear = match &case["quark_smearing"] {
        Value::Null => String::new(),
        smear => {
            assert!(smear["sink"] == false && smear["link_smearing"].is_null());
            format!("smear = {{ width = {}, steps = {} }}", smear["width"], smear["steps"])
        }
    };
    let [kappa, csw, boundary, twist, site] =
        ["kappa", "csw", "boundary", "twist", "site"].map(|key| &case[key]);
    let momenta = Value::from(momenta);
    format!(
        "[gauge]
         reunitarise = false
         {gauge}

         [quark.q]
         kappa = {kappa}
         csw = {csw}
         boundary = {boundary}
         twist = {twist}
         {anisotropy}
         solver = {{ tolerance = 1e-12 }}

         [source.s]
         type = 'point'
         position = {site}
         {smear}

         [[mesons]]
         quarks = ['q', 'q']
         source = 's'
         channels = {MESON_CHANNELS:?}
         momenta = {momenta}"
    )
}

/// Compares a result with one record of a case, which is an average over momenta.
fn compare(result: &Value, case: &Value, record: &Value) {
    let (channel, momenta) = (record["channel"].as_str().unwrap(), list(&record["momenta"]));
    let correlators: Vec<_> = momenta.iter().map(|p| correlator(result, channel, p)).collect();
    let (re, im, scale) = (reals(&record["re"]), reals(&record["im"]), reals(&case["scale"]));
    assert_eq!(correlators[0].len(), re.len());
    for t in 0..re.len() {
        let got = correlators.iter().map(|c| c[t]).sum::<Complex64>() / momenta.len() as f64;
        // Some sources publish no imaginary part.
        let expected = Complex64::new(re[t], im.get(t).copied().unwrap_or(got.im));
        assert!(
            (got - expected).norm() <= real(&case["tol"]) * scale[t],
            "{channel} at {} and t = {t} on the grid {} is {got}, not {expected}",
            record["momenta"],
            result["run"]["ranks"],
        );
    }
}

/// Runs a case on one rank, and on these grids of two and four.
fn check(id: &str, two: [usize; 4], four: [usize; 4]) {
    let Some((data, expected)) = reference_data(id) else { return };
    let case = list(&expected["correlators"]).iter().find(|case| case["id"] == id).unwrap();
    let is_meson = |record: &&Value| MESON_CHANNELS.iter().any(|&name| record["channel"] == name);
    let records: Vec<_> = list(&case["channels"]).iter().filter(is_meson).collect();
    assert!(!records.is_empty());
    let mut momenta: Vec<_> = records.iter().flat_map(|r| list(&r["momenta"])).cloned().collect();
    momenta.sort_by_key(Value::to_string);
    momenta.dedup();

    let deck = deck(case, &data, &momenta);
    let name = case["file"].as_str().filter(|&file| file != "unit").unwrap_or("cold");
    for grid in [ONE_RANK, two, four] {
        let result = Scratch::new().measure(grid, &deck, &[], name);
        assert!(real(&result["solves"][0]["residual"]) <= 1e-12);
        records.iter().for_each(|record| compare(&result, case, record));
    }
}

#[test]
fn chroma_wilson_aniso() {
    check("chroma_wilson_aniso", [1, 1, 1, 2], [1, 1, 2, 2]);
}

#[test]
fn chroma_clover_aniso() {
    check("chroma_clover_aniso", [1, 1, 2, 1], [2, 1, 1, 2]);
}

#[test]
fn chroma_twisted_free() {
    check("chroma_twisted_free", [1, 2, 1, 1], [2, 2, 1, 1]);
}

#[test]
fn weak_wilson() {
    check("weak_wilson", [2, 1, 1, 1], [1, 2, 2, 1]);
}

#[test]
fn weak_clover() {
    check("weak_clover", [1, 1, 1, 2], [2, 2, 1, 1]);
}

#[test]
fn weak_twisted() {
    check("weak_twisted", [2, 1, 1, 1], [1, 1, 1, 4]);
}

#[test]
fn weak_aniso() {
    check("weak_aniso", [1, 2, 1, 1], [1, 2, 1, 2]);
}

#[test]
fn inspect_finds_the_gauge_observables_of_ildg_and_scidac_files() {
    let Some((data, expected)) = reference_data("the gauge observables of files") else { return };
    let is_lime = |file: &&Value| file["format"] == "ildg" || file["format"] == "scidac";
    let files: Vec<_> = list(&expected["files"]).iter().filter(is_lime).collect();
    let paths: Vec<_> = files.iter().map(|f| data.join(f["file"].as_str().unwrap())).collect();
    let mut arguments = vec!["inspect", "--json"];
    arguments.extend(paths.iter().map(|path| path.to_str().unwrap()));
    let outcome = Scratch::new().latqcd(1, &arguments);
    outcome.ends_with(0).require(outcome.stdout.lines().count() == files.len(), "a line per file");

    for (file, line) in files.into_iter().zip(outcome.stdout.lines()) {
        let found: Value = serde_json::from_str(line).unwrap();
        assert_eq!(found["name"], file["file"]);
        assert_eq!(found["format"], file["format"]);
        assert_eq!(found["lattice"], file["lattice"]);
        let of_file = |r: &&Value| r["file"] == file["file"] && r["smearing"].is_null();
        let mut compared = 0;
        for record in list(&expected["gauge"]).iter().filter(of_file) {
            let values = |keys: &[&str]| keys.iter().map(|&key| real(&found[key])).collect();
            let got: Vec<f64> = match record["observable"].as_str().unwrap() {
                "plaquettes" => values(&["plaquette", "plaquette_spatial", "plaquette_temporal"]),
                "spatial_plaquette" => values(&["plaquette_spatial"]),
                key @ ("plaquette" | "link_trace") => values(&[key]),
                "polyakov" => reals(&found["polyakov"]),
                _ => continue,
            };
            let (published, tol) = (reals(&record["values"]), real(&record["tol"]));
            assert_eq!(got.len(), published.len());
            let close = got.iter().zip(published).all(|(got, value)| (got - value).abs() <= tol);
            assert!(close, "{got:?} misses {record}");
            compared += 1;
        }
        assert!(compared >= 3, "{} lacks expected values", file["file"]);
    }
}
