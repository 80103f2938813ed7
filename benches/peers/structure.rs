//! The tasks of hadron structure on a quenched field at β = 6.0, each beside the solves that it needs.
//!
//! Where a stage runs twice, the second counts, since the first may wait for its kernels.

use serde_json::Value;

use crate::Result;
use crate::job::{SMALL, quenched};
use crate::operator::Size;
use crate::program::{Program, Run, number};
use crate::table::{Figures, Table};

/// Runs a deck of these tables, with a quark `l` that has this method and a source `s`.
type Runner<'a> = &'a dyn Fn(&str, &str) -> Result<(Run, Value)>;
type Task = (&'static str, fn(Runner) -> Result<Figures>);

pub struct Tasks {
    backend: &'static str,
    size: Size,
    tasks: &'static [Task],
}

pub const GPU: Tasks = Tasks {
    backend: "gpu",
    size: SMALL,
    tasks: &[
        ("three-point", three_point),
        ("landau gauge", |run| gauge_fixing(run, "landau")),
        ("coulomb gauge", |run| gauge_fixing(run, "coulomb")),
        ("vertices", vertices),
        ("loops", loops),
        ("distillation", distillation),
        ("eigenvalues", eigenvalues),
        ("sign", sign),
        ("deflation", deflation),
    ],
};

pub const CPU: Tasks = Tasks {
    backend: "cpu",
    size: [16; 4],
    tasks: &[("landau gauge", |run| gauge_fixing(run, "landau"))],
};

impl Tasks {
    pub fn run(&self, program: &Program, table: &mut Table) {
        let (backend, [space, .., time]) = (self.backend, self.size);
        let name = |task: &str| format!("{backend} structure {space}^3x{time} {task}");
        let wanted = Vec::from_iter(self.tasks.iter().filter(|(task, _)| table.wants(&name(task))));
        if wanted.is_empty() {
            return;
        }
        table.attempt(&name(""), |table| {
            let (_file, links) = quenched(program, backend, self.size, 100)?;
            let run = |method: &str, tables: &str| {
                let quark = format!(
                    "quark.l = {{ kappa = 0.1333, csw = 1.769, solver = {{ method = {method} }} }}"
                );
                let run =
                    program.run(&format!("{links}{quark}\nsource.s = {{}}\n{tables}"), None)?;
                run.json("results/cfg.1.json").map(|result| (run, result))
            };
            for (task, measure) in wanted {
                table.attempt(&name(task), |table| {
                    measure(&run).map(|figures| table.row(&name(task), figures))
                });
            }
            Ok(())
        });
    }
}

fn untargeted(ours: String) -> Result<Figures> {
    Ok(Figures { ours, ..Figures::default() })
}

/// A nucleon's sixteen local currents at 33 transfers, beside its two sequential solves.
fn three_point(run: Runner) -> Result<Figures> {
    let table = |separation: usize, operators: &str| {
        format!(
            "[[three_point]]\nquarks = ['l', 'l', 'l']\nsource = 's'\nseparations = {separation}\n\
             transfers = {{ max_squared = 4 }}\noperators = '{operators}'\n"
        )
    };
    let (run, result) = run("'bicgstab'", &(table(8, "conserved_t") + &table(10, "local")))?;
    let jump = number(&result, "/three_point/0/re/4")? - number(&result, "/three_point/0/re/20")?;
    if (jump / number(&result, "/three_point/0/two_point/0")? - 2.0).abs() > 1e-5 {
        return Err("the conserved current does not count two u quarks".into());
    }
    let [solves, contractions] = ["solving through", "inserting"]
        .map(|stage| run.all_seconds(stage).map(|all| all[2..].iter().sum::<f64>()));
    let (solves, contractions) = (solves?, contractions?);
    let ours = format!("{contractions:.2} s beside solves of {solves:.2} s");
    Ok(Figures {
        ours,
        target: "≤ 10%".into(),
        met: contractions <= 0.1 * solves,
        ..Figures::default()
    })
}

fn gauge_fixing(run: Runner, gauge: &str) -> Result<Figures> {
    run("'auto'", &format!("gauge_fixing = {{ gauge = '{gauge}', tolerance = 0.1 }}"))?;
    let (run, result) = run("'auto'", &format!("gauge_fixing.gauge = '{gauge}'"))?;
    untargeted(format!(
        "{:.2} s, {} iterations",
        run.seconds("fixing")?,
        result["gauge_fixing"]["iterations"]
    ))
}

fn vertices(run: Runner) -> Result<Figures> {
    let sources = [4, 5]
        .map(|n| format!("source.p{n} = {{ type = 'momentum', momentum = [{n}, 4, 4, 8.5] }}\n"));
    let (run, result) = run(
        "'multigrid'",
        &(sources.concat() + "vertices = [{ quark = 'l', source = ['p4', 'p5'] }]"),
    )?;
    let (seconds, solve) =
        (run.all_seconds("the vertices")?[1], number(&result, "/solves/1/seconds")?);
    untargeted(format!("{seconds:.2} s beside a solve of {solve:.2} s"))
}

fn loops(run: Runner) -> Result<Figures> {
    let table = |noise: usize| {
        format!("[[loops]]\nquark = 'l'\nnoise = {noise}\ntransfers = {{ max_squared = 4 }}\n")
    };
    let pion = "mesons = [{ quarks = ['l', 'l'], source = 's' }]\n";
    let (run, result) = run("'multigrid'", &[pion, &table(12), &table(24)].concat())?;
    let (seconds, solves) =
        (run.all_seconds("estimating")?[1], 2.0 * number(&result, "/solves/0/seconds")?);
    untargeted(format!(
        "24 samples in {seconds:.2} s; as many columns of propagators take {solves:.2} s"
    ))
}

fn distillation(run: Runner) -> Result<Figures> {
    let table = "[distillation]\nvectors = 48\nquarks = ['l', 'l']\nmomenta = [[0, 0, 0], [1, 0, 0]]\nchannels = 'all'\n\
                 links = { type = 'stout', rho = 0.14, steps = 8, spatial = true }";
    let (run, _) = run("'multigrid'", table)?;
    untargeted(format!(
        "48 vectors in {:.1} s, a perambulator in {:.1} s; for each momentum, elementals in {:.2} s and 256 mesons in {:.2} s",
        run.seconds("of the Laplacian")?,
        run.seconds("the perambulator")?,
        run.all_seconds("the elementals")?[1],
        run.seconds("the distilled")? / 2.0,
    ))
}

fn eigenvalues(run: Runner) -> Result<Figures> {
    let (run, result) =
        run("'auto'", "eigenvalues = [{ quark = 'l', count = 10, tolerance = 1e-6 }]")?;
    let highest = number(&result, "/eigenvalues/0/values/9")?.abs();
    untargeted(format!("ten up to {highest:.4} in {:.1} s", run.seconds("eigenvalue(s)")?))
}

fn sign(run: Runner) -> Result<Figures> {
    let (run, _) =
        run("'auto'", "eigenvalues = [{ quark = 'l', count = 1, tolerance = 0.1, sign = true }]")?;
    untargeted(format!("{:.1} s", run.seconds("following")?))
}

fn deflation(run: Runner) -> Result<Figures> {
    let pion = "mesons = [{ quarks = ['l', 'l'], source = 's' }]";
    let [(_, plain), (run, deflated)] = [run("'cg'", pion)?, run("'cg', deflation = 22", pion)?];
    let solve = |result: &Value| -> Result<String> {
        Ok(format!(
            "{:.2} s, {} iterations",
            number(result, "/solves/0/seconds")?,
            result["solves"][0]["iterations"]
        ))
    };
    untargeted(format!(
        "22 modes in {:.1} s; CG then takes {}, and without them {}",
        run.seconds("to deflate")?,
        solve(&deflated)?,
        solve(&plain)?
    ))
}
