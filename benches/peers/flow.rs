//! A step of the Wilson flow on a GPU, on a short quenched chain of 32³×64.

use crate::Result;
use crate::job::{SMALL, chain, start, timed};
use crate::program::{Program, number};
use crate::table::Table;

const STEP: &str = "gpu flow 32^3x64 step";
const EPSILON: f64 = 0.01;
const STEPS: usize = 500;

pub fn step(program: &Program, table: &mut Table) {
    if table.wants(STEP) {
        table.attempt(STEP, |table| measure(program, table));
    }
}

fn measure(program: &Program, table: &mut Table) -> Result<()> {
    // The first run fills the cache of kernels. The second holds all that happens only once.
    seconds(program, 1)?;
    let (short, long) = (seconds(program, 1)?, seconds(program, 1 + STEPS)?);
    table.row(STEP, timed(1e3 * (long - short) / STEPS as f64, "ms", 9.7, 7.0));
    Ok(())
}

/// The time of a flow of so many steps, which is measured at its start and its end.
fn seconds(program: &Program, steps: usize) -> Result<f64> {
    let (links, time) = (start("cold", SMALL) + &chain(10, "none"), steps as f64 * EPSILON);
    let flow = format!("flow = {{ step = {EPSILON}, time = {time}, every = {steps} }}");
    let run = program.run(&format!("run.backend = 'gpu'\n{links}{flow}"), None)?;
    let result = run.json("results/cfg.1.json")?;
    let [before, after] = [0, 1].map(|n| number(&result, &format!("/flow/e_plaquette/{n}")));
    let (before, after) = (before?, after?);
    let action = 36.0 * (1.0 - number(&result, "/configuration/plaquette")?);
    if (before - action).abs() > 1e-10 || !(0.0..before).contains(&after) {
        return Err(format!("the energy {action} flowed from {before} to {after}").into());
    }
    run.seconds("flowing")
}
