//! Specialises and launches `kernels/fused.cu`.

use super::{Launch, Program, Step};
use crate::dirac::{Precision, SPINOR_CUDA};
use crate::runtime::cuda::{EXACT, Gpu};
use crate::runtime::driver::Grid;
use crate::runtime::reduction::copies_for;
use crate::runtime::{Access, Result, Totals};

const FUSED: &str = include_str!("../../../kernels/fused.cu");

fn source(program: &Program, factors: usize) -> String {
    let slots = || {
        program
            .slots
            .iter()
            .enumerate()
            .map(|(slot, &(precision, access))| (slot, precision.cuda_name(), access))
    };
    let loads = slots().filter_map(|(slot, precision, access)| match access {
        Access::Read => Some(format!("LOAD({slot}, {precision}, REUSED) ")),
        Access::Write => Some(format!("LOAD({slot}, {precision}, UPDATED) ")),
        Access::Overwrite => None,
    });
    let steps = program.steps.iter().map(|step| match step {
        Step::Axpy { z, factor, x, y } => format!("AXPY({z}, {factor}, {x}, {y}) "),
        Step::Scale { z, factor, x } => format!("SCALE({z}, {factor}, {x}) "),
        Step::Dot { sum, part, x, y } => format!("DOT({sum}, {part}, {x}, {y}) "),
    });
    let written = slots().filter(|&(_, _, access)| access != Access::Read);
    let stores = written.map(|(slot, precision, _)| format!("STORE({slot}, {precision}) "));
    format!(
        "{EXACT}{SPINOR_CUDA}typedef {} Real;\nconstexpr int SLOTS = {}, FACTORS = {}, SUMS = {};\n\
         #define PROGRAM {}\n{FUSED}",
        if program.arithmetic() == Precision::Double { "double" } else { "float" },
        program.slots.len(),
        factors.max(1),
        program.sums,
        loads.chain(steps).chain(stores).collect::<String>(),
    )
}

/// # Safety
/// The launch's fields are open spinors of its lattice.
pub unsafe fn run(gpu: &Gpu, launch: &Launch) -> Result<Totals> {
    let Launch { lattice, program, columns, fields, factors } = launch;
    let kernel = gpu.kernel("fused", program, || source(program, factors.len()))?;
    let (sites, slots) = (lattice.half_volume(), columns * program.sums);
    let grid = Grid { blocks: sites.div_ceil(128) * columns, threads: 128 };
    let mut totals = gpu.reduce(lattice.stream(), slots, copies_for(slots), |accumulators| {
        let mut arguments = [accumulators, [sites as u64, *columns as u64]].concat();
        arguments.extend(fields.as_flattened().iter().map(|&address| address as u64));
        let (length, arithmetic) =
            (arguments.len() + 24 * factors.len().max(1), program.arithmetic());
        arguments.extend(
            factors
                .as_flattened()
                .iter()
                .flat_map(|z| [z.re, z.im].map(|x| arithmetic.cuda_word(x))),
        );
        arguments.resize(length, 0);
        // SAFETY: these are the `Arguments` of `fused.cu`, and the caller vouches for the fields.
        unsafe { gpu.launch(lattice.stream(), kernel, grid, &arguments) }
    })?;
    totals.maxima.clear();
    Ok(totals)
}
