//! `latqcd report` on result files whose truth is known, and on those of a real run.

use std::f64::consts::TAU;
use std::fs;

use serde_json::{Value, json};

use crate::harness::{Scratch, list, read_json, real, reals};
use crate::pyerrors::pyerrors;

pub const SLICES: usize = 32;
pub const PION: f64 = 0.41;
const NUCLEON: f64 = 0.82;
const QUARK: f64 = 0.05;

/// The deck that the invented results claim to come from.
pub const DECK: &str = r#"
lattice.size = [8, 8, 8, 32]
gauge.start = "cold"
quark.l.kappa = 0.13
source.a.position = "random"
source.b.position = "random"
sink.wide.smear = { width = 2, steps = 10 }
mesons = [{ quarks = ["l", "l"], source = "a", sink = "wide" }]
"#;

/// Unit normal numbers. Each stream is correlated along the chain, with τ_int = 1.5.
pub struct Noise {
    seed: u32,
    draws: u32,
    streams: Vec<f64>,
    next: usize,
}

impl Noise {
    pub fn draw(&mut self) -> f64 {
        self.draws += 1;
        let [a, b, ..] = rand_philox::philox4x32_10([self.draws, 0, 0, 0], [self.seed, 0]);
        let [u, v] = [a, b].map(|bits| (f64::from(bits) + 0.5) / 2f64.powi(32));
        let fresh = (-2.0 * u.ln()).sqrt() * (TAU * v).cos();
        match self.streams.get_mut(self.next) {
            Some(x) => *x = 0.5 * *x + 0.75f64.sqrt() * fresh,
            None => self.streams.push(fresh),
        }
        self.next += 1;
        self.streams[self.next - 1]
    }

    /// A correlator with this mean, whose neighbouring slices fluctuate together.
    pub fn correlator(&mut self, channel: &str, t0: usize, mean: impl Fn(f64) -> f64) -> Value {
        let mut x = self.draw();
        let slice = |t: usize| {
            x = 0.9 * x + 0.19f64.sqrt() * self.draw();
            mean(t as f64) * (1.0 + 0.1 * x)
        };
        json!({
            "quarks": vec!["l"; if channel == "nucleon" { 3 } else { 2 }], "source": "a",
            "position": [0, 0, 0, t0], "sink": "point", "channel": channel, "momentum": [0, 0, 0],
            "re": (0..SLICES).map(slice).collect::<Vec<_>>(), "im": vec![0.0; SLICES],
        })
    }
}

/// A ground state and an excited one, at this distance from the source.
pub fn decay(mass: f64, t: f64) -> f64 {
    (-mass * t).exp() * (1.0 + 0.8 * (-0.6 * t).exp())
}

/// Writes a chain of results on a periodic lattice, after `edit` has seen each.
pub fn invent(scratch: &Scratch, name: &str, count: usize, edit: impl Fn(&mut Value, &mut Noise)) {
    fs::create_dir_all(scratch.path("out/results")).unwrap();
    let mut noise =
        Noise { seed: name.bytes().map(u32::from).sum(), draws: 0, streams: vec![], next: 0 };
    let times: Vec<_> = (0..=16).map(|k| 0.2 * f64::from(k)).collect();
    let back = |t: f64| SLICES as f64 - t;
    // Each state of the axial current obeys the PCAC relation.
    let axial = |t: f64| {
        let state = |m: f64| -2.0 * QUARK / m.sinh() * (-m * t).exp();
        state(PION) + 0.8 * state(PION + 0.6)
    };
    for n in 1..=count {
        noise.next = 0;
        let name = format!("{name}.{n}");
        let level = noise.draw();
        let slope = noise.draw();
        let energy =
            |t: &f64| (0.05 + 0.001 * level + (0.1 + 0.002 * slope) * t) / (t * t).max(0.04);
        let charge = 3.0 * noise.draw();
        let mut result = json!({
            "format": 1,
            "run": {"deck": DECK},
            "configuration": {
                "name": name, "lattice": [8, 8, 8, SLICES], "plaquette": 0.59 + 1e-3 * noise.draw(),
            },
            "mesons": [
                noise.correlator("pion", 5, |t| decay(PION, t) + decay(PION, back(t))),
                noise.correlator("a4p", 5, |t| axial(t) - axial(back(t))),
            ],
            "baryons": [noise.correlator("nucleon", 5, |t| decay(NUCLEON, t) - decay(1.1, back(t)))],
            "flow": {
                "t": times, "e_clover": times.iter().map(energy).collect::<Vec<_>>(),
                "q": vec![charge; times.len()],
            },
        });
        edit(&mut result, &mut noise);
        fs::write(scratch.result_path(&name), result.to_string()).unwrap();
    }
}

#[track_caller]
pub fn entry<'a>(entries: &'a Value, channel: &str) -> &'a Value {
    let found = list(entries).iter().find(|entry| entry["channel"] == channel);
    found.unwrap_or_else(|| panic!("there is no {channel}"))
}

/// The estimate covers the truth, with an error below this part of it.
#[track_caller]
pub fn assert_covers(estimate: &Value, truth: f64, precision: f64) {
    let (value, error) = (real(&estimate["value"]), real(&estimate["error"]));
    assert!((value - truth).abs() < 3.0 * error, "{value} ± {error} misses {truth}");
    assert!(error < precision * truth, "{value} ± {error} is not precise");
}

#[test]
fn known_values_come_back_within_their_errors() {
    let scratch = Scratch::new();
    invent(&scratch, "a", 250, |_, _| ());
    invent(&scratch, "b", 150, |_, _| ());
    let ours = scratch.report();
    assert_eq!([&ours["configurations"], &ours["chains"]], [400, 2]);
    assert_eq!([&ours["notes"], &ours["unfitted"]], [&json!([]); 2]);
    assert_covers(&ours["plaquette"], 0.59, 2e-4);
    assert_covers(&ours["t0"], 2.5, 0.003);
    assert_covers(&ours["w0"], 3f64.sqrt(), 0.002);
    for (channel, mass) in [("pion", PION), ("a4p", PION), ("nucleon", NUCLEON), ("pcac", QUARK)] {
        let found = entry(&ours["masses"], channel);
        assert_covers(found, mass, 0.01);
        assert!(real(&found["window"][0]) + 2.0 <= real(&found["window"][1]));
    }
    // Taken as independent, the configurations would give 1/√3 of this.
    assert!(
        (real(&ours["plaquette"]["error"]) / (1e-3 * (3.0f64 / 400.0).sqrt()) - 1.0).abs() < 0.3
    );
}

#[test]
fn errors_agree_with_those_of_pyerrors() {
    let scratch = Scratch::new();
    for (chain, count) in [("a", 250), ("b", 150)] {
        invent(&scratch, chain, count, |_, _| ());
        let test = "errors_agree_with_those_of_pyerrors";
        let Some(theirs) = pyerrors(test, &scratch, &["results"]) else { return };
        let ours = scratch.report();
        let effective = &entry(&ours["masses"], "pion")["effective"];
        let points = list(&theirs["effective"]).iter().enumerate().map(|(i, theirs)| {
            (json!({"value": effective["value"][i], "error": effective["error"][i]}), theirs)
        });
        let means =
            ["plaquette", "charge", "t0", "w0"].map(|key| (ours[key].clone(), &theirs[key]));
        for (ours, theirs) in means.into_iter().chain(points) {
            let [ours, theirs] = [&ours, theirs].map(|e| [real(&e["value"]), real(&e["error"])]);
            println!("{chain}: errors differ by {:.1e}", ours[1] / theirs[1] - 1.0);
            assert!((ours[0] - theirs[0]).abs() < 0.01 * theirs[1], "{ours:?}, {theirs:?}");
            assert!((ours[1] / theirs[1] - 1.0).abs() < 0.01, "{ours:?}, {theirs:?}");
        }
    }
}

#[test]
fn open_boundaries_spoil_neither_masses_nor_scales() {
    // From the middle, few slices are clear of both the source and a boundary.
    for (t0, precision) in [(2, 0.03), (29, 0.03), (16, 0.2)] {
        let scratch = Scratch::new();
        invent(&scratch, "cfg", 60, |result, noise| {
            result["run"]["deck"] = json!(format!("lattice.time_boundary = 'open'\n{DECK}"));
            // The state vanishes on the boundary slices 0 and 31.
            let state = |mass: f64, t: f64| {
                let (t0, slice) = (t0 as f64, (t0 as f64 + t) % SLICES as f64);
                let room = if slice < t0 { slice } else { 31.0 - slice };
                decay(mass, (slice - t0).abs()) * (1.0 - (-2.0 * mass * room).exp())
            };
            result["mesons"] = json!([noise.correlator("pion", t0, |t| state(PION, t))]);
            result["baryons"] = json!([noise.correlator("nucleon", t0, |t| state(NUCLEON, t))]);
            let slices = |e: f64| -> Vec<_> {
                (0..SLICES)
                    .map(|t| 512.0 * e * if (4..28).contains(&t) { 1.0 } else { 2.0 })
                    .collect()
            };
            let energies = reals(&result["flow"]["e_clover"]);
            result["flow"]["e_clover_slices"] = energies.iter().map(|&e| slices(e)).collect();
            result["flow"]["e_clover"] = energies.iter().map(|e| 1.25 * e).collect();
        });
        let found = scratch.report();
        assert_covers(&found["t0"], 2.5, 0.01);
        assert_covers(entry(&found["masses"], "pion"), PION, precision);
        match t0 {
            29 => assert!(entry(&found["unfitted"], "nucleon")["reason"].is_string()),
            _ => assert_covers(entry(&found["masses"], "nucleon"), NUCLEON, precision),
        }
    }
}

#[test]
fn equivalent_sources_and_polarisations_are_averaged() {
    let scratch = Scratch::new();
    invent(&scratch, "cfg", 100, |result, noise| {
        let mut rho = |(source, channel)| {
            let mut rho = noise.correlator(channel, 0, |t| decay(0.55, t) + decay(0.55, 32.0 - t));
            rho["source"] = json!(source);
            rho
        };
        let all = ["a", "b"].map(|source| ["rho_x", "rho_y", "rho_z"].map(|c| (source, c)));
        result["mesons"] = all.concat().into_iter().map(&mut rho).collect();
    });
    let found = scratch.report();
    let [mean] = list(&found["averaged_masses"]) else { panic!("there is not one average") };
    assert_eq!([&mean["channel"], &mean["source"]], ["rho", "a+b"]);
    assert_covers(mean, 0.55, 0.005);
    let error = |entry: &Value| real(&entry["correlator"]["error"][8]);
    let gain = error(entry(&found["masses"], "rho_x")) / error(mean);
    assert!((1.5..4.0).contains(&gain), "six independent samples gain {gain}");
}

#[test]
fn what_the_data_cannot_support_is_said_and_not_fitted() {
    let scratch = Scratch::new();
    invent(&scratch, "cfg", 40, |result, noise| {
        for meson in result["mesons"].as_array_mut().unwrap() {
            meson["sink"] = json!("wide");
        }
        let mut scalar = noise.correlator("scalar", 0, |_| 1.0);
        scalar["re"] = (0..SLICES).map(|_| noise.draw()).collect();
        result["mesons"].as_array_mut().unwrap().push(scalar);
        result["baryons"] = json!([noise.correlator("nucleon", 0, |_| 1.0)]);
        result["solves"] =
            json!([{"quark": "l", "source": "a", "unresolved_slices": [14, 15, 16]}]);
        for key in ["t", "e_clover", "q"] {
            result["flow"][key].as_array_mut().unwrap().truncate(14);
        }
        if result["configuration"]["name"] == "cfg.1" {
            result["configuration"]["plaquette"] = json!(0.62);
        }
    });
    let found = scratch.report();
    assert!(real(&entry(&found["masses"], "pion")["window"][1]) < 14.0);
    assert!(found["t0"].is_object() && found["w0"].is_null());
    let page = fs::read_to_string(scratch.path("out/report.html")).unwrap();
    for (channel, why) in [("scalar", "signal"), ("nucleon", ""), ("pcac", "smeared")] {
        let reason = entry(&found["unfitted"], channel)["reason"].as_str().unwrap();
        assert!(reason.contains(why) && page.contains(reason), "{channel}: {reason}");
        assert!(list(&found["masses"]).iter().all(|mass| mass["channel"] != channel));
    }
    assert!(page.contains("raise flow.time") && page.contains("--skip"));

    let outcome = scratch.latqcd(1, &["report", "out", "--skip", "36"]);
    let said = outcome.stdout.contains("fewer than 5") && !outcome.stdout.contains("--skip");
    outcome.ends_with(0).require(said, "it does not refuse to fit four configurations");
}

#[test]
fn a_meson_that_its_boundaries_set_moving_has_an_energy_but_no_pcac_mass() {
    for (quarks, at_rest) in [
        ("quark.l.twist = [1, 0, 0, 0]\nquark.m.twist = [1, 0, 0, 0]", true),
        ("quark.m.twist = [0, 0.5, 0, 0]", false),
        ("quark.m.boundary = [1, 1, -1, -1]", false),
        ("quark.l.boundary = [0, 1, 1, -1]\nquark.m.boundary = [0, 1, 1, -1]", false),
    ] {
        let scratch = Scratch::new();
        invent(&scratch, "cfg", 40, |result, _| {
            result["run"]["deck"] = json!(format!("{DECK}quark.m.kappa = 0.13\n{quarks}"));
            (0..2).for_each(|i| result["mesons"][i]["quarks"][1] = json!("m"));
        });
        let found = scratch.report();
        assert_covers(entry(&found["masses"], "pion"), PION, 0.05);
        let pcac = entry(&found[if at_rest { "masses" } else { "unfitted" }], "pcac");
        assert_eq!(pcac["reason"].to_string().contains("in space"), !at_rest, "{quarks}");
    }
}

#[test]
fn names_stay_text_in_a_page_that_needs_no_other_file() {
    const NAME: &str = "<img src=x>&amp;\u{1b}[2J";
    let scratch = Scratch::new();
    invent(&scratch, NAME, 8, |result, _| {
        result["run"]["deck"] = json!(format!("</pre>{NAME}"));
        if result["configuration"]["name"].as_str().unwrap().ends_with(['1', '2']) {
            result["configuration"]["fingerprint"] = json!("0");
        }
        for key in ["source", "sink", "channel"] {
            result["mesons"][0][key] = json!(NAME);
        }
        result["mesons"][0]["quarks"] = json!([NAME, NAME]);
    });
    fs::rename(scratch.path("out"), scratch.path(NAME)).unwrap();
    let outcome = scratch.latqcd(1, &["report", NAME]);
    outcome.ends_with(0).require(outcome.stdout.contains("same links"), "it misses the copies");
    assert_eq!(outcome.stdout.lines().filter(|line| line.contains('\u{1b}')).count(), 1);
    let page = fs::read_to_string(scratch.path(NAME).join("report.html")).unwrap();
    assert!(page.contains("&lt;img src=x&gt;&amp;amp;") && page.contains("<svg"));
    for markup in ["<img", "<script", "<link", "href", "url(", "NaN"] {
        assert!(!page.contains(markup), "the page holds {markup}");
    }
}

#[test]
fn a_folder_that_is_not_one_ensemble_is_refused_with_the_reason() {
    let scratch = Scratch::new();
    let refused = |why: &str| {
        scratch.latqcd(1, &["report", "out"]).ends_with(2).says(why);
        assert!(!scratch.path("out/report.json").exists());
    };
    refused("out/results");
    invent(&scratch, "a", 0, |_, _| ());
    refused("holds no results");
    invent(&scratch, "a", 2, |_, _| ());
    for (place, value, why) in [
        ("/configuration/lattice/0", json!(4), "its lattice differs from that of a.1"),
        ("/run/deck", json!(DECK.replace("0.13", "0.12")), "its [quark.l] differs"),
        ("/flow/t/5", json!(0.9), "flow times"),
        ("/mesons/0/re", json!([1.0]), "b.1.json: it is damaged"),
        ("/configuration/plaquette", json!(null), "b.1.json: it is damaged"),
        ("/format", json!(2), "newer latqcd"),
    ] {
        invent(&scratch, "b", 1, |result, _| *result.pointer_mut(place).unwrap() = value.clone());
        refused(why);
    }
}

#[test]
fn a_real_run_is_reported_alike_on_any_ranks() {
    let scratch = Scratch::new();
    let deck = "lattice.size = [4, 4, 4, 4]\ngauge.start = 'hot'\n\
                generate = { beta = 5.7, thermalize = 5, separation = 2, configurations = 1 }\n\
                quark.l.kappa = 0.1\nsource.a = {}\nmesons = [{ quarks = ['l', 'l'], source = 'a' }]\n\
                flow.time = 0.05\nwilson_loops.max = [1, 2]";
    scratch.run(1, deck, &[]).ends_with(0);
    let found = scratch.report();
    assert!(found["plaquette"]["error"].is_null() && list(&found["masses"]).is_empty());

    scratch.run(1, deck, &["generate.configurations=6"]).ends_with(0);
    let found = scratch.report();
    let plaquette = |n| real(&scratch.result(&format!("cfg.{n}"))["configuration"]["plaquette"]);
    let plaquettes: Vec<_> = (1..=6).map(plaquette).collect();
    assert_eq!(reals(&found["histories"]["plaquette"]), plaquettes);
    assert!(
        (real(&found["plaquette"]["value"]) - plaquettes.iter().sum::<f64>() / 6.0).abs() < 1e-15
    );
    assert_eq!(
        [&found["histories"]["updates"], &found["wilson_loops"]].map(|v| list(v).len()),
        [15, 2]
    );
    assert!(!found["notes"].to_string().contains("deck"));
    scratch.latqcd(2, &["report", "out"]).ends_with(0);
    assert_eq!(read_json(&scratch.path("out/report.json")), found);
}
