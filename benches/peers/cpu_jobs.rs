//! Trajectories and the flow on one thread of a CPU, on 8³×16.
//!
//! All start from one quenched field, which is smooth enough for the quarks to be of middling mass.

use serde_json::json;

use crate::Result;
use crate::hmc::{Trajectory, with_third_flavour};
use crate::program::Program;
use crate::table::{Figures, Table};

const RUN: &str = "run = { backend = 'cpu', threads = 1, seed = 1 }\n";

const START: &str = "
    lattice.size = [8, 8, 8, 16]
    gauge.start = 'cold'
    generate = { beta = 5.6, thermalize = 30, separation = 1, configurations = 1 }";

const ONE_TRAJECTORY: &str = "
    [generate]
    algorithm = 'hmc'
    thermalize = 1
    separation = 1
    configurations = 1
    save = 'none'";

const TWO_FLAVOURS: &str = "
    beta = 5.2
    hmc = { steps = 4, sea = [{ quark = 'light', flavours = 2, hasenbusch = [0.03, 0.25] }] }
    [quark.light]
    kappa = 0.1355
    csw = 2.0171";

const FLOW_STEPS: usize = 50;

const ROWS: [&str; 4] = [
    "cpu job 8^3x16 flow step",
    "cpu job 8^3x16 pure-gauge trajectory",
    "cpu job 8^3x16 two flavours",
    "cpu job 8^3x16 2 + 1 flavours",
];

pub fn jobs(program: &Program, table: &mut Table) {
    if ROWS.iter().any(|row| table.wants(row)) {
        table.attempt("cpu job", |table| measure(program, table));
    }
}

fn measure(program: &Program, table: &mut Table) -> Result<()> {
    let start = program.run(&format!("{RUN}{START}"), None)?;
    let links = format!("{RUN}gauge.file = {}\n", json!(start.path("configurations/cfg.1")));
    let row = |ours| Figures { ours, ..Figures::default() };
    if table.wants(ROWS[0]) {
        let flow = format!("flow = {{ step = 0.02, time = 1.0, every = {FLOW_STEPS} }}");
        let seconds = program.run(&(links.clone() + &flow), None)?.seconds("flowing")?;
        table.row(ROWS[0], row(format!("{:.1} ms", 1e3 * seconds / FLOW_STEPS as f64)));
    }
    let pure = format!("{links}{ONE_TRAJECTORY}\naction = 'symanzik'\nbeta = 4.4\nhmc.steps = 10");
    let two = format!("{links}{ONE_TRAJECTORY}{TWO_FLAVOURS}");
    // This range takes 11 poles.
    let three = with_third_flavour(two.parse()?, Some([0.1, 7.0]))?.to_string();
    for (name, deck) in ROWS[1..].iter().zip([pure, two, three]) {
        if table.wants(name) {
            let result = program.run(&deck, None)?.json("results/cfg.1.json")?;
            table.row(name, row(Trajectory::mean_of(&[result])?.to_string()));
        }
    }
    Ok(())
}
