//! Solves of HISQ quarks on a GPU, on a quenched 32⁴ field.

use serde_json::{Value, json};

use crate::Result;
use crate::job::quenched;
use crate::operator::{Size, volume};
use crate::program::{Program, number};
use crate::table::{Figures, Table};

const SIZE: Size = [32; 4];
const CG: &str = "gpu staggered cg 32^4 12 rhs";
const SHIFTS: &str = "gpu staggered ten shifts 32^4 3 rhs";

const LIGHTEST: f64 = 0.01;
const MASSES: i32 = 10;

/// The operations of an iteration for each site of the lattice and each column, as MILC counts them.
const CG_FLOPS: f64 = 1187.0;
const MULTI_SHIFT_FLOPS: f64 = 1205.0 + 15.0 * MASSES as f64;

pub fn solves(program: &Program, table: &mut Table) {
    if !table.wants(CG) && !table.wants(SHIFTS) {
        return;
    }
    table.attempt("gpu staggered", |table| {
        let (_file, links) = quenched(program, "gpu", SIZE, 100)?;
        if table.wants(CG) {
            table.row(CG, twelve_columns(program, &links)?);
        }
        if table.wants(SHIFTS) {
            table.row(SHIFTS, ten_shifts(program, &links)?);
        }
        Ok(())
    });
}

/// The time is that of a second run, whose kernels are cached, and includes the loops' contractions.
fn twelve_columns(program: &Program, links: &str) -> Result<Figures> {
    let deck = format!(
        "{links}quark.light = {{ action = 'hisq', mass = {LIGHTEST} }}\n\
         loops = [{{ quark = 'light', noise = 12 }}]"
    );
    program.run(&deck, None)?;
    let run = program.verbose().run(&deck, None)?;
    let iterations = run.number_after("12 column(s) needed")?;
    Ok(figures(run.seconds("estimating the loops")?, iterations, 12.0 * CG_FLOPS, 8.0))
}

/// Each mass is 1.2 times the last, and the time includes checking each by CG.
fn ten_shifts(program: &Program, links: &str) -> Result<Figures> {
    let quark = |n| {
        let mass = LIGHTEST * 1.2f64.powi(n);
        format!("quark.m{n} = {{ action = 'hisq', mass = {mass}, solver.method = 'multishift' }}\n")
    };
    let quarks: String = (0..MASSES).map(quark).collect();
    let pairs: Value = (0..MASSES).map(|n| json!([format!("m{n}"), format!("m{n}")])).collect();
    let deck = format!(
        "{links}{quarks}source.origin = {{}}\nmesons = [{{ quarks = {pairs}, source = 'origin' }}]"
    );
    program.run(&deck, None)?;
    let result = program.run(&deck, None)?.json("results/cfg.1.json")?;
    let seconds = (0..MASSES).map(|n| number(&result, &format!("/solves/{n}/seconds")));
    let iterations = number(&result, "/solves/0/iterations")?;
    Ok(figures(seconds.sum::<Result<f64>>()?, iterations, 3.0 * MULTI_SHIFT_FLOPS, 4.0))
}

/// Given the `flops` of an iteration on each site, and the TFLOP/s to reach.
fn figures(seconds: f64, iterations: f64, flops: f64, target: f64) -> Figures {
    let tflops = 1e-12 * iterations * flops * volume(SIZE) / seconds;
    Figures {
        ours: format!("{seconds:.2} s, {iterations} iterations, {tflops:.1} TFLOP/s"),
        target: format!("≥ {target} TFLOP/s"),
        met: tflops >= target,
        ..Figures::default()
    }
}
