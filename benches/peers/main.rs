//! `make bench`: latqcd's speed beside QUDA's on a GPU and Grid's on two CPU cores.
//!
//! It runs the `latqcd` binary as a user would, on decks in a scratch folder under `TMPDIR`, and
//! needs neither cargo nor the source tree. `LATQCD_BENCH_BINARY` names another binary than the one
//! built with it. Arguments, or else `ROWS`, pick the rows whose names contain one of their
//! comma-separated parts. The status is 1 if a run or a check fails; a missed target is no failure.

mod cpu;
mod cpu_jobs;
mod files;
mod flow;
mod gpu;
mod hmc;
mod job;
mod multigrid;
mod operator;
mod peak;
mod program;
mod small;
mod staggered;
mod structure;
mod table;

use std::process::ExitCode;
use std::time::Instant;

use program::Program;
use table::Table;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const QUDA_CARD: &str = "H100 80GB HBM3";

fn main() -> ExitCode {
    bench().map(|()| ExitCode::SUCCESS).unwrap_or_else(|error| {
        eprintln!("error: {error}");
        ExitCode::FAILURE
    })
}

fn bench() -> Result<()> {
    let start = Instant::now();
    // Cargo adds `--bench`.
    let words: Vec<_> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    let rows = std::env::var("ROWS").unwrap_or_default();
    let mut table = Table::new(&if words.is_empty() { rows } else { words.join(",") });
    let program = Program::new()?;
    let info = program.info()?;
    let field = |key| info.lines().find_map(|line| line.strip_prefix(key)).map(str::trim);
    let (card, (processor, is_zen_5)) = (field("GPU 0"), cpu::model());

    println!("```text\n{info}CPU    {processor}\n```\n");
    println!(
        "The peers' figures were taken in another run: QUDA (develop of 2024-10-23, CUDA 13.0) on \
         an {QUDA_CARD}, and Grid (2024-10-11) on two AMD Zen 5 cores with AVX-512. A ratio above \
         1 means that latqcd is faster. The floor is the time of the least bytes (each spinor read \
         once, links in 12 numbers and the clover term in 56, both shared between columns) at the \
         bandwidth measured in this run.\n"
    );
    if card.is_some_and(|card| !card.contains(QUDA_CARD)) {
        println!("Warning: this card is no {QUDA_CARD}, so ratios to QUDA compare cards too.\n");
    }
    if !is_zen_5 {
        println!(
            "Warning: this processor is no Zen 5, so ratios to Grid compare processors too.\n"
        );
    }

    if card.is_some() {
        gpu::operators(&program, &mut table);
        flow::step(&program, &mut table);
        job::jobs(&program, &mut table);
        small::boxes(&program, &mut table);
        staggered::solves(&program, &mut table);
        multigrid::GPU.run(&program, &mut table);
        structure::GPU.run(&program, &mut table);
        hmc::trajectories(&program, &mut table);
        hmc::three_flavours(&program, &mut table);
    } else {
        table.skip("the gpu rows", field("GPU").unwrap_or("latqcd info lists no GPU"));
    }
    match field("cores") {
        Some("1") => table.skip("the cpu rows", "they need two cores, and there is one"),
        _ => {
            cpu::operators(&program, &mut table);
            cpu::other_quarks(&program, &mut table);
            cpu_jobs::jobs(&program, &mut table);
            multigrid::CPU.run(&program, &mut table);
            structure::CPU.run(&program, &mut table);
            files::reading(&program, &mut table);
        }
    }
    table.finish(start.elapsed())
}
