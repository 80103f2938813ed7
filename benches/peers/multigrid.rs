//! Multigrid beside BiCGStab, against the quark mass, on quenched fields at β = 6.0.

use serde_json::{Value, json};

use crate::Result;
use crate::job::{SMALL, run_table, start};
use crate::operator::Size;
use crate::program::{Program, number};
use crate::table::{Figures, Table};

const TOLERANCE: f64 = 1e-10;

/// Fields from a cold start with seed 1, and the masses to solve for on each.
pub struct Series {
    backend: &'static str,
    size: Size,
    thermalize: usize,
    fields: usize,
    kappas: &'static [f64],
    /// At the last κ: how much faster than BiCGStab it is to be, without and with its set-up.
    targets: [f64; 2],
}

pub const GPU: Series = Series {
    backend: "gpu",
    size: SMALL,
    thermalize: 300,
    fields: 3,
    kappas: &[0.1342, 0.1350],
    targets: [10.0, 3.0],
};

pub const CPU: Series = Series {
    backend: "cpu",
    size: [16; 4],
    thermalize: 80,
    fields: 1,
    kappas: &[0.1342, 0.1350, 0.1356],
    targets: [3.0, 0.0],
};

/// A propagator that has reached the tolerance.
struct Solved {
    iterations: f64,
    seconds: f64,
    set_up: f64,
    pion: Vec<f64>,
}

impl Series {
    pub fn run(&self, program: &Program, table: &mut Table) {
        let cases = (1..=self.fields)
            .flat_map(|field| self.kappas.iter().map(move |&kappa| (field, kappa)));
        let cases: Vec<_> = cases.filter(|&case| table.wants(&self.name(case))).collect();
        let Some(&(fields, _)) = cases.last() else { return };
        table.attempt(&format!("{} multigrid", self.backend), |table| {
            let chain = format!("generate = {{ beta = 6.0, thermalize = {}, separation = 50, configurations = {fields} }}", self.thermalize);
            let generated = program.run(&[run_table(self.backend), start("cold", self.size), chain].concat(), None)?;
            for (field, kappa) in cases {
                let (file, name) = (json!(generated.path(&format!("configurations/cfg.{field}"))), self.name((field, kappa)));
                table.attempt(&name, |table| {
                    let solve = |method| self.solve(program, &file, field, kappa, method);
                    table.row(&name, self.compare(&solve("multigrid")?, &solve("bicgstab")?, kappa)?);
                    Ok(())
                });
            }
            Ok(())
        });
    }

    fn name(&self, (field, kappa): (usize, f64)) -> String {
        let (backend, [space, .., time]) = (self.backend, self.size);
        format!("{backend} multigrid {space}^3x{time} field {field} kappa {kappa:.4}")
    }

    fn solve(
        &self,
        program: &Program,
        file: &Value,
        field: usize,
        kappa: f64,
        method: &str,
    ) -> Result<Solved> {
        let deck = format!(
            "{}gauge.file = {file}\nsource.origin = {{}}\n\
             mesons = [{{ quarks = ['light', 'light'], source = 'origin' }}]\n\
             quark.light = {{ kappa = {kappa}, csw = 1.769, solver.method = '{method}' }}",
            run_table(self.backend)
        );
        let mut run = program.run(&deck, None)?;
        // The set-up's time includes that of compiling its kernels.
        if method == "multigrid"
            && run.seconds("preparing kernels").is_ok_and(|seconds| seconds > 0.5)
        {
            run = program.run(&deck, None)?;
        }
        let result = run.json(&format!("results/cfg.{field}.json"))?;
        let of_solve = |key| number(&result, &format!("/solves/0/{key}"));
        if of_solve("residual")? > TOLERANCE {
            return Err(format!("the residual of {method} is above {TOLERANCE:e}").into());
        }
        Ok(Solved {
            iterations: of_solve("iterations")?,
            seconds: of_solve("seconds")?,
            set_up: of_solve("setup_seconds")?,
            pion: serde_json::from_value(result["mesons"][0]["re"].clone())?,
        })
    }

    fn compare(&self, ours: &Solved, plain: &Solved, kappa: f64) -> Result<Figures> {
        // An error is the tolerance times a condition number, of up to 10⁴ here, and the pion falls by
        // less than 10⁴ in norm.
        if ours.pion.iter().zip(&plain.pion).any(|(a, b)| (a / b - 1.0).abs() > 1e4 * TOLERANCE) {
            return Err(format!("the pions differ: {:?} and {:?}", ours.pion, plain.pion).into());
        }
        let [alone, in_all] =
            [ours.seconds, ours.seconds + ours.set_up].map(|ours| plain.seconds / ours);
        let solves = (ours.set_up / (plain.seconds - ours.seconds)).ceil();
        let pays = if alone > 1.0 { format!("from solve {solves} on") } else { "never".into() };
        let targets = if self.kappas.last() == Some(&kappa) { self.targets } else { [0.0; 2] };
        Ok(Figures {
            ours: format!(
                "{:.2} s in {} iterations; set-up {:.2} s, with it {in_all:.2} ×, pays {pays}",
                ours.seconds, ours.iterations, ours.set_up
            ),
            peer: Some(format!("our BiCGStab: {:.2} s in {}", plain.seconds, plain.iterations)),
            ratio: Some(alone),
            target: match targets {
                [0.0, _] => String::new(),
                [alone, 0.0] => format!("{alone} ×"),
                [alone, in_all] => format!("{alone} ×, and {in_all} × with the set-up"),
            },
            met: alone >= targets[0] && in_all >= targets[1],
            of_floor: None,
        })
    }
}
