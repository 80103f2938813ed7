//! Solves on a box of 16⁴, which is what each card of a large job holds.

use crate::Result;
use crate::job::quenched;
use crate::program::{Program, number};
use crate::table::{Figures, Table};

const HALOS: &str = "lattice.force_halos = ['x', 'y', 'z', 't']";

/// The method, the columns, whether there are halos, and the target: µs for each iteration and column
/// of BiCGStab, or ms for multigrid's propagator.
const CASES: [(&str, usize, bool, f64); 6] = [
    ("bicgstab", 1, false, 50.0),
    ("bicgstab", 1, true, 85.0),
    ("bicgstab", 12, false, 29.0),
    ("bicgstab", 12, true, 37.0),
    ("multigrid", 12, false, 35.0),
    ("multigrid", 12, true, 50.0),
];

fn name(&(method, columns, has_halos, _): &(&str, usize, bool, f64)) -> String {
    format!("gpu box 16^4 {method} {columns} rhs{}", if has_halos { " with halos" } else { "" })
}

pub fn boxes(program: &Program, table: &mut Table) {
    let cases: Vec<_> = CASES.iter().filter(|case| table.wants(&name(case))).collect();
    if cases.is_empty() {
        return;
    }
    table.attempt("gpu box", |table| {
        let (_file, links) = quenched(program, "gpu", [16; 4], 200)?;
        let mut pions = Vec::new();
        for case @ &(method, columns, has_halos, target) in cases {
            let deck = format!(
                "{links}{}\nsource.origin = {{}}\n\
                 mesons = [{{ quarks = ['light', 'light'], source = 'origin' }}]\n\
                 quark.light = {{ kappa = 0.1342, csw = 1.769, solver = {{ method = '{method}', columns = {columns} }} }}",
                if has_halos { HALOS } else { "" }
            );
            let (time, unit, pion) = solve(program, &deck, method)?;
            if pions.iter().any(|(other, earlier)| *other == method && *earlier != pion) {
                return Err("columns or halos have changed the pion's bits".into());
            }
            pions.push((method, pion));
            let (ours, met) = (format!("{time:.1} {unit}"), time <= target);
            table.row(&name(case), Figures { ours, target: format!("≤ {target} {unit}"), met, ..Figures::default() });
        }
        Ok(())
    });
}

/// The time of a second run, whose kernels are cached, with its unit and the pion.
fn solve(program: &Program, deck: &str, method: &str) -> Result<(f64, &'static str, String)> {
    program.run(deck, None)?;
    let result = program.run(deck, None)?.json("results/cfg.1.json")?;
    let seconds = number(&result, "/solves/0/seconds")?;
    let pion = result["mesons"][0]["re"].to_string();
    Ok(match method {
        "multigrid" => (1e3 * seconds, "ms", pion),
        _ => (1e6 * seconds / (12.0 * number(&result, "/solves/0/iterations")?), "µs", pion),
    })
}
