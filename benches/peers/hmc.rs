//! Trajectories on a GPU: the two flavours of `input/wilson_sea_16x32.toml`.
//!
//! A hot start would take hundreds of trajectories to reach the ensemble, so the chain starts from a
//! quenched field that has about its plaquette and its t₀.

use serde_json::{Value, json};

use crate::Result;
use crate::program::{Program, number};
use crate::table::{Figures, Table};

const DECK: &str = include_str!("../../input/wilson_sea_16x32.toml");
const NAME: &str = "gpu hmc 16^3x32";
const ROWS: [&str; 5] = ["trajectory", "solvers", "acceptance", "pion mass", "host traffic"];

const START: &str = "
    run.backend = 'gpu'
    lattice.size = [16, 16, 16, 32]
    gauge.start = 'cold'
    generate = { beta = 5.82, overrelaxation = 0, thermalize = 55, separation = 1, configurations = 1 }
";

const THERMALIZE: usize = 16;
const SEPARATION: usize = 3;
/// Those after the first, whose trajectories are timed.
const CONFIGURATIONS: usize = 9;

pub fn trajectories(program: &Program, table: &mut Table) {
    if ROWS.iter().any(|row| table.wants(&format!("{NAME} {row}"))) {
        table.attempt(NAME, |table| {
            let rows = ROWS.iter().zip(measure(program)?);
            rows.for_each(|(row, figures)| table.row(&format!("{NAME} {row}"), figures));
            Ok(())
        });
    }
}

fn measure(program: &Program) -> Result<[Figures; 5]> {
    let mut deck: toml::Table = DECK.parse()?;
    let chain = deck["generate"].as_table_mut().ok_or("the deck has no chain")?;
    let lengths = [
        ("thermalize", THERMALIZE),
        ("separation", SEPARATION),
        ("configurations", CONFIGURATIONS + 1),
    ];
    chain.extend(lengths.map(|(key, n)| (key.into(), (n as i64).into())));
    chain.insert("save".into(), "none".into());
    let start = program.run(START, None)?;
    let file = json!(start.path("configurations/cfg.1"));
    deck.retain(|table, _| !["run", "gauge"].contains(&table));
    let run = program.run(&format!("run.backend = 'gpu'\ngauge.file = {file}\n{deck}"), None)?;
    let results = (2..CONFIGURATIONS + 2).map(|n| run.json(&format!("results/cfg.{n}.json")));
    let results = results.collect::<Result<Vec<Value>>>()?;
    let sum =
        |pointer: &str| results.iter().map(|result| number(result, pointer)).sum::<Result<f64>>();

    let count = sum("/run/hmc/trajectories")?;
    let part = |name: &str| sum(&format!("/run/hmc/seconds/{name}")).map(|seconds| seconds / count);
    let parts = [part("solvers")?, part("operators")?, part("quark_forces")?, part("gauge")?];
    let ([solvers, operators, forces, gauge], total) = (parts, parts.iter().sum::<f64>());
    let verdicts =
        results.iter().flat_map(|result| result["chain"]["accepted"].as_array()).flatten();
    let acceptance = verdicts.filter(|&accepted| accepted == true).count() as f64 / count;
    // C(t) ∝ cosh m (t − 16), between t = 8 and the middle.
    let pion = |t: usize| sum(&format!("/mesons/0/re/{t}"));
    let mass = (0.5 * (pion(8)? + pion(24)?) / pion(16)?).acosh() / 8.0;
    let bytes = sum("/run/hmc/transferred_bytes")?;

    let row = |ours: String, target: &str, met| Figures {
        ours,
        target: target.into(),
        met,
        ..Figures::default()
    };
    let breakdown = format!(
        "{total:.2} s: solvers {solvers:.2}, operators {operators:.2}, quark forces {forces:.2}, \
         gauge {gauge:.2}"
    );
    Ok([
        row(breakdown, "–", true),
        row(
            format!("{:.0}% of the time", 100.0 * solvers / total),
            "≥ 70%",
            solvers >= 0.7 * total,
        ),
        row(format!("{:.0}% of {count}", 100.0 * acceptance), "≥ 75%", acceptance >= 0.75),
        row(format!("{mass:.3}"), "≤ 0.35", mass <= 0.35),
        row(format!("{bytes} bytes"), "0", bytes == 0.0),
    ])
}
