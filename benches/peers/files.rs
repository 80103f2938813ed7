//! Reading and verifying gauge files from the page cache, on two CPU threads.
//!
//! The time is that of a whole run which measures nothing else, from its start to its result.
//! Beside it stands the log's time for the file alone.

use std::time::Instant;

use serde_json::json;

use crate::Result;
use crate::program::{Program, number};
use crate::table::{Figures, Table};

const RUN: &str = "run = { backend = 'cpu', threads = 2 }\n";
const ROUNDS: usize = 3;
/// In GB/s.
const TARGET: f64 = 1.0;

/// Formats, with their bits and rows. The last has the fewest bytes for the work of a site.
const KINDS: [[&str; 3]; 8] = [
    ["ildg", "64", "3"],
    ["nersc", "64", "3"],
    ["openqcd", "64", "3"],
    ["ddalphaamg", "64", "3"],
    ["nersc", "64", "2"],
    ["ildg", "32", "3"],
    ["milc", "32", "3"],
    ["nersc", "32", "2"],
];

pub fn reading(program: &Program, table: &mut Table) {
    let name = |[format, bits, rows]: [&str; 3]| {
        format!("cpu file 32^4 {format}, {bits} bits, {rows} rows")
    };
    let kinds: Vec<_> = KINDS.into_iter().filter(|&kind| table.wants(&name(kind))).collect();
    if kinds.is_empty() {
        return;
    }
    table.attempt("cpu file", |table| {
        let source = program.run(
            &format!(
                "{RUN}lattice.size = [32, 32, 32, 32]\ngauge.start = 'cold'\n\
                 [generate]\nbeta = 6\noverrelaxation = 0\nthermalize = 1\nseparation = 1\n\
                 configurations = 1"
            ),
            None,
        )?;
        let plaquette = number(&source.json("results/cfg.1.json")?, "/configuration/plaquette")?;
        let (from, to) = (source.path("configurations/cfg.1"), source.path("links"));
        for kind @ [format, bits, rows] in kinds {
            program.convert(
                &from,
                &to,
                &["--format", format, "--precision", bits, "--rows", rows, "--overwrite"],
            )?;
            let deck = format!("{RUN}gauge = {{ file = {}, reunitarise = false }}", json!(to));
            let mut best = [f64::MAX; 2];
            for _ in 0..ROUNDS {
                let seconds = time(program, &deck, plaquette)?;
                best = [0, 1].map(|i| best[i].min(seconds[i]));
            }
            let gigabytes = 1e-9 * to.metadata()?.len() as f64;
            let [speed, alone] = best.map(|seconds| gigabytes / seconds);
            let ours = format!("{speed:.2} GB/s ({alone:.2} without start-up and exit)");
            let target = format!("≥ {TARGET} GB/s");
            let figures = Figures { ours, target, met: speed >= TARGET, ..Figures::default() };
            table.row(&name(kind), figures);
        }
        Ok(())
    });
}

/// The seconds of a run and of its reading. It must find this plaquette, up to a rounding to 32 bits.
fn time(program: &Program, deck: &str, plaquette: f64) -> Result<[f64; 2]> {
    let start = Instant::now();
    let run = program.run(deck, None)?;
    let seconds = start.elapsed().as_secs_f64();
    let found = number(&run.json("results/links.json")?, "/configuration/plaquette")?;
    if (found - plaquette).abs() > f32::EPSILON.into() {
        return Err(format!("the plaquette is {found}, not {plaquette}").into());
    }
    Ok([seconds, run.seconds("reading")?])
}
