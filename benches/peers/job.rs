//! Whole jobs on a GPU: a quenched chain at β = 6.0, and a clover propagator at κ = 0.1342.
//!
//! A first run thermalises 32³×64 with an empty cache of kernels and saves the links. Timings come
//! from later runs on those links.

use std::path::Path;
use std::time::Instant;

use serde_json::{Value, json};

use crate::Result;
use crate::operator::{Size, volume};
use crate::program::{Program, Run, number};
use crate::table::{Figures, Table};

const RUN: &str = "run = { backend = 'gpu', seed = 1 }\n";
pub const SMALL: Size = [32, 32, 32, 64];
const LARGE: Size = [48, 48, 48, 64];
const THERMALIZE: usize = 300;
const TIMED_UPDATES: usize = 50;
const TOLERANCE: f64 = 1e-10;
const COLUMNS: f64 = 12.0;

/// The mean plaquette at β = 6.0. On these volumes one configuration scatters by under 10⁻⁴, and
/// the band leaves room for what remains of the cold start after 100 updates.
const PLAQUETTE: f64 = 0.5937;
const PLAQUETTE_BAND: f64 = 1e-3;

const ITERATION: &str = "gpu job 32^3x64 bicgstab iteration, per column";
const PROPAGATOR: &str = "gpu job 32^3x64 propagator";
const MEMORY: &str = "gpu job 32^3x64 memory";
const HEATBATH: &str = "gpu job 32^3x64 heatbath update";
const COMPILING: &str = "gpu job 32^3x64 compiling and tuning";
const FIRST_RUN: &str = "gpu job 32^3x64 first run, 300 updates, bicgstab and multigrid";
const LOADING: &str = "gpu job 32^3x64 loading cached kernels";
const ITERATIONS: &str = "gpu job 32^3x64 iterations against double";
const CONTRACTIONS: &str = "gpu job 32^3x64 contractions, 256 mesons and 3 baryons at 27 momenta";
const LARGE_TIME: &str = "gpu job 48^3x64 time per site and iteration";
const LARGE_MEMORY: &str = "gpu job 48^3x64 memory";

pub fn jobs(program: &Program, table: &mut Table) {
    let names = [
        ITERATION,
        PROPAGATOR,
        MEMORY,
        HEATBATH,
        COMPILING,
        FIRST_RUN,
        LOADING,
        ITERATIONS,
        CONTRACTIONS,
        LARGE_TIME,
        LARGE_MEMORY,
    ];
    if names.iter().any(|name| table.wants(name)) {
        table.attempt("gpu job", |table| {
            Jobs { program, cache: tempfile::tempdir()?.path() }.measure(table)
        });
    }
}

struct Jobs<'a> {
    program: &'a Program,
    cache: &'a Path,
}

/// A run whose propagator has reached the tolerance.
struct Solved {
    run: Run,
    result: Value,
    iterations: f64,
    seconds: f64,
}

impl Jobs<'_> {
    fn measure(&self, table: &mut Table) -> Result<()> {
        let links = start("cold", SMALL) + &chain(THERMALIZE, "ildg");
        let first = self.solve(&links, "cfg.1", "auto")?;
        check_plaquette(&first.result)?;
        let file = json!(first.run.path("configurations/cfg.1"));
        let saved = format!("gauge = {{ file = {file}, reunitarise = false }}\n");
        let cached = self.solve(&saved, "cfg.1", "auto")?;
        if cached.result["mesons"] != first.result["mesons"] {
            return Err("an empty and a filled cache gave different correlators".into());
        }
        let iteration = 1e3 * cached.seconds / (cached.iterations * COLUMNS);
        table.row(ITERATION, timed(1e3 * iteration, "µs", 1280.0, 600.0));
        // QUDA solves one column in 0.49 s.
        table.row(PROPAGATOR, timed(cached.seconds, "s", COLUMNS * 0.49, 3.5));
        table.row(MEMORY, memory(&cached.result, SMALL)?);
        let compiling = timed(first.run.seconds("preparing kernels")?, "s", 60.0, 20.0);
        table.row(COMPILING, Figures { peer: Some("over 60 s".into()), ..compiling });
        let loading = timed(cached.run.seconds("preparing kernels")?, "s", 1.0, 1.0);
        table.row(LOADING, Figures { peer: None, ratio: None, ..loading });

        if table.wants(FIRST_RUN) {
            table.row(FIRST_RUN, self.first_run()?);
        }
        if table.wants(HEATBATH) {
            let run = self.run(&(saved.clone() + &chain(TIMED_UPDATES, "none")))?;
            check_plaquette(&run.json("results/cfg.1.json")?)?;
            let update = run.seconds("updating to cfg.1")? / TIMED_UPDATES as f64;
            table.row(HEATBATH, timed(1e3 * update, "ms", 390.0, 40.0));
        }
        if table.wants(ITERATIONS) {
            let double = self.solve(&saved, "cfg.1", "double")?.iterations;
            let figures = Figures {
                ours: format!("{}, and {double} in double", cached.iterations),
                target: "≤ 1.1 × double".into(),
                met: cached.iterations <= 1.1 * double,
                ..Figures::default()
            };
            table.row(ITERATIONS, figures);
        }
        if table.wants(CONTRACTIONS) {
            table.row(CONTRACTIONS, self.contractions(&saved, &cached)?);
        }
        if table.wants(LARGE_TIME) || table.wants(LARGE_MEMORY) {
            self.large(table, &cached)?;
        }
        Ok(())
    }

    /// The whole process, with a cache of its own.
    fn first_run(&self) -> Result<Figures> {
        const TARGET: f64 = 20.0;
        let deck = format!(
            "{RUN}{}{}source.origin = {{}}\n\
             mesons = [{{ quarks = ['light', 'same'], source = 'origin' }}]\n\
             quark.same = {{ kappa = 0.1342, csw = 1.769, solver.method = 'multigrid' }}\n{}",
            start("cold", SMALL),
            chain(THERMALIZE, "none"),
            quark("auto")
        );
        let began = Instant::now();
        let run = self.program.run(&deck, Some(tempfile::tempdir()?.path()))?;
        let (seconds, preparing) =
            (began.elapsed().as_secs_f64(), run.seconds("preparing kernels")?);
        check_plaquette(&run.json("results/cfg.1.json")?)?;
        Ok(Figures {
            ours: format!("{seconds:.1} s, of which {preparing:.1} prepare kernels"),
            target: format!("≤ {TARGET} s"),
            met: seconds <= TARGET,
            ..Figures::default()
        })
    }

    fn contractions(&self, links: &str, pion: &Solved) -> Result<Figures> {
        let momenta: Vec<_> = (0..27).map(|n| [n % 3 - 1, n / 3 % 3 - 1, n / 9 - 1]).collect();
        let entry = format!("source = 'origin', momenta = {momenta:?}");
        let deck = format!(
            "{links}source.origin.type = 'point'\n\
             mesons = [{{ quarks = ['light', 'light'], channels = ['all'], {entry} }}]\n\
             baryons = [{{ quarks = ['light', 'light', 'light'], \
             channels = ['nucleon', 'nucleon_up', 'delta'], {entry} }}]\n{}",
            quark("auto")
        );
        // The first run compiles the baryons' kernel.
        self.run(&deck)?;
        let run = self.run(&deck)?;
        let result = run.json("results/cfg.1.json")?;
        let is_pion = |m: &&Value| m["channel"] == "g5/g5" && m["momentum"] == json!([0, 0, 0]);
        let among_all = result["mesons"].as_array().and_then(|all| all.iter().find(is_pion));
        if among_all.is_none_or(|found| found["re"] != pion.result["mesons"][0]["re"]) {
            return Err("the pion among all channels differs from the pion alone".into());
        }
        let mesons = run.seconds("contracting light-light from")?;
        let baryons = run.seconds("contracting light-light-light from")?;
        let share = 100.0 * (mesons + baryons) / pion.seconds;
        Ok(Figures {
            ours: format!("{mesons:.2} + {baryons:.2} s, {share:.0}% of the propagator"),
            target: "< 20%".into(),
            met: share < 20.0,
            ..Figures::default()
        })
    }

    fn large(&self, table: &mut Table, small: &Solved) -> Result<()> {
        let large = self.solve(&(start("cold", LARGE) + &chain(100, "none")), "cfg.1", "auto")?;
        check_plaquette(&large.result)?;
        let cost = |solved: &Solved, size| solved.seconds / (solved.iterations * volume(size));
        let (ours, factor) = (cost(&large, LARGE), cost(&large, LARGE) / cost(small, SMALL));
        let figures = Figures {
            ours: format!("{:.2} ns, {factor:.2} × 32^3x64", 1e9 * ours),
            target: "≤ 1.15 ×".into(),
            met: factor <= 1.15,
            ..Figures::default()
        };
        table.row(LARGE_TIME, figures);
        table.row(LARGE_MEMORY, memory(&large.result, LARGE)?);
        Ok(())
    }

    fn run(&self, deck: &str) -> Result<Run> {
        self.program.run(&format!("{RUN}{deck}"), Some(self.cache))
    }

    /// Measures the pion on `links`, whose configuration is called `name`.
    fn solve(&self, links: &str, name: &str, precision: &str) -> Result<Solved> {
        let run = self.run(&format!(
            "{links}source.origin.type = 'point'\n\
             mesons = [{{ quarks = ['light', 'light'], source = 'origin' }}]\n{}",
            quark(precision)
        ))?;
        let result = run.json(&format!("results/{name}.json"))?;
        let residual = number(&result, "/solves/0/residual")?;
        if residual > TOLERANCE {
            return Err(format!("the residual {residual:e} is above {TOLERANCE:e}").into());
        }
        let iterations = number(&result, "/solves/0/iterations")?;
        let seconds = number(&result, "/solves/0/seconds")?;
        Ok(Solved { run, result, iterations, seconds })
    }
}

fn quark(precision: &str) -> String {
    format!(
        "[quark.light]\nkappa = 0.1342\ncsw = 1.769\n\
         solver = {{ method = 'bicgstab', precision = '{precision}', tolerance = {TOLERANCE:e} }}\n"
    )
}

/// A field after `updates` from a cold start: the run that holds its file, and the first lines of a
/// deck that reads it.
pub fn quenched(
    program: &Program,
    backend: &str,
    size: Size,
    updates: usize,
) -> Result<(Run, String)> {
    let head = run_table(backend);
    let run =
        program.run(&[&head[..], &start("cold", size), &chain(updates, "ildg")].concat(), None)?;
    let links = format!("{head}gauge.file = {}\n", json!(run.path("configurations/cfg.1")));
    Ok((run, links))
}

/// A deck's first line. The CPU's rows take two threads.
pub fn run_table(backend: &str) -> String {
    let threads = if backend == "cpu" { 2 } else { 0 };
    format!("run = {{ backend = '{backend}', threads = {threads}, seed = 1 }}\n")
}

pub fn start(kind: &str, size: Size) -> String {
    format!("lattice.size = {size:?}\ngauge.start = '{kind}'\n")
}

pub fn chain(updates: usize, save: &str) -> String {
    format!(
        "generate = {{ beta = 6.0, thermalize = {updates}, separation = 50, configurations = 1, \
         save = '{save}' }}\n"
    )
}

fn check_plaquette(result: &Value) -> Result<()> {
    let plaquette = number(result, "/configuration/plaquette")?;
    if (plaquette - PLAQUETTE).abs() > PLAQUETTE_BAND {
        let expected = format!("{PLAQUETTE} ± {PLAQUETTE_BAND}");
        return Err(format!("the chain's plaquette is {plaquette}, not {expected}").into());
    }
    Ok(())
}

pub fn timed(ours: f64, unit: &str, quda: f64, target: f64) -> Figures {
    Figures {
        ours: format!("{ours:.2} {unit}"),
        peer: Some(format!("{quda:.2} {unit}")),
        ratio: (ours > 0.0).then_some(quda / ours),
        target: format!("≤ {target} {unit}"),
        met: ours <= target,
        of_floor: None,
    }
}

fn memory(result: &Value, size: Size) -> Result<Figures> {
    let per_site = |pointer| number(result, pointer).map(|bytes| 1e-3 * bytes / volume(size));
    let (device, host) = (per_site("/run/peak_gpu_bytes")?, per_site("/run/peak_host_bytes")?);
    let evictions = number(result, "/run/evictions")?;
    Ok(Figures {
        ours: format!(
            "{device:.2} kB a site on the GPU, {host:.2} on the host, {evictions} evicted"
        ),
        target: "≤ 10 kB, none evicted".into(),
        met: device.max(host) <= 10.0 && evictions == 0.0,
        ..Figures::default()
    })
}
