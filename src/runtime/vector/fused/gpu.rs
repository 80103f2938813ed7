//! Specialises `kernels/pass.cuh`, and launches it as `kernels/fused.cu`.

use std::hash::Hash;

use super::scalars::{MAX_SUMS, ROW};
use super::{Factor, Launch, MAX_COLUMNS, Program, Step};
use crate::runtime::cuda::{EXACT, Gpu, Kept};
use crate::runtime::driver::{Address, Grid};
use crate::runtime::reduction::copies_for;
use crate::runtime::{Access, Precision, Result, Totals};

const PASS: &str = include_str!("../../../../kernels/pass.cuh");
const FUSED: &str = include_str!("../../../../kernels/fused.cu");

/// The sites of a block of threads.
const THREADS: usize = 128;

/// A pass as the end of another kernel, which has the first operand in registers.
pub struct Epilogue<'a>(pub(super) &'a Launch<'a>);

impl Epilogue<'_> {
    /// The other operand that has these columns, if there is one, given the address of each of their `layers`.
    pub fn slot_of(&self, columns: &[Address], layers: usize) -> Option<usize> {
        let is_it = |fields: &[Address]| fields.iter().eq(columns.iter().step_by(layers));
        (1..self.0.fields.len()).find(|&slot| is_it(&self.0.fields[slot][..self.0.columns]))
    }

    /// All that [`Epilogue::source`] depends on, but for its argument.
    pub fn variant(&self) -> &impl Hash {
        self.0.program
    }

    /// The namespace `pass`, to follow `kernels/sites.cuh`. The kernel has the operand `added` in registers too.
    pub fn source(&self, added: Option<usize>) -> String {
        source(self.0.program, &[Some(0), added])
    }

    /// The words of `pass::Arguments`.
    pub fn arguments(&self) -> Vec<u64> {
        arguments(self.0, self.0.accumulators.expect("an epilogue has scalars"))
    }

    /// The columns of the first operand.
    pub fn product(&self) -> &[Address] {
        &self.0.fields[0][..self.0.columns]
    }
}

/// `taken` are the slots of the product and of what was added, if a kernel has them.
fn source(program: &Program, taken: &[Option<usize>]) -> String {
    let mut loads = String::new();
    let mut stores = String::new();
    for (slot, &(precision, access)) in program.slots.iter().enumerate() {
        let precision = precision.cuda_name();
        let register = taken.iter().position(|&taken| taken == Some(slot));
        match (register, access) {
            (Some(k), _) => loads += &format!("TAKE({slot}, {}) ", ["product", "added"][k]),
            (None, Access::Read) => loads += &format!("LOAD({slot}, {precision}, REUSED) "),
            (None, Access::Write) => loads += &format!("LOAD({slot}, {precision}, UPDATED) "),
            (None, Access::Overwrite) => {}
        }
        if access != Access::Read {
            stores += &format!("STORE({slot}, {precision}) ");
        }
    }
    let real = |factor: Factor| match factor {
        Factor::Given(row) => format!("GIVEN({row})"),
        Factor::Stored(index) => format!("STORED({index})"),
    };
    let steps = program.steps.iter().map(|&step| match step {
        Step::Axpy { z, re, im, x, y } => {
            format!("AXPY({z}, {}, {}, {x}, {y}) ", real(re), real(im))
        }
        Step::RealAxpy { z, factor, x, y } => {
            format!("REAL_AXPY({z}, {}, {x}, {y}) ", real(factor))
        }
        Step::Scale { z, factor, x } => format!("SCALE({z}, {}, {x}) ", real(factor)),
        Step::Dot { sum, is_complex: false, x, y } => format!("DOT({sum}, 0, {x}, {y}) "),
        Step::Dot { sum, x, y, .. } => {
            format!("DOT({sum}, 0, {x}, {y}) DOT({sum} + 1, 1, {x}, {y}) ")
        }
    });
    let steps: String = steps.collect();
    let real = if program.arithmetic() == Precision::Double { "double" } else { "float" };
    let Program { reals, sums, given, first_sum, .. } = *program;
    let slots = program.slots.len();
    let given = given.max(1);
    let (first_sum, per_column) = first_sum.map_or((0, sums), |first| (first, MAX_SUMS));
    format!(
        "{EXACT}namespace pass {{\ntypedef {real} Real;\n\
         constexpr int REALS = {reals}, SLOTS = {slots}, FACTORS = {given}, ROW = {ROW};\n\
         constexpr int SUMS = {sums}, FIRST_SUM = {first_sum}, SUMS_PER_COLUMN = {per_column};\n\
         #define PROGRAM {loads}{steps}{stores}\n{PASS}}}\n"
    )
}

/// # Safety
/// As for [`Launch::run`].
pub unsafe fn run(gpu: &Gpu, launch: &Launch) -> Result<Totals> {
    let &Launch { stream, program, columns, sites, .. } = launch;
    let kept = Kept::of(sites * columns);
    let source = || format!("{}{}{FUSED}", kept.sites(), source(program, &[]));
    let kernel = gpu.kernel("fused", &(program, kept), source);
    let grid = Grid::new(sites.div_ceil(THREADS) * columns, THREADS);
    let queue = |accumulators| {
        let words = [arguments(launch, accumulators), vec![sites as u64, columns as u64]];
        // SAFETY: these are the `Arguments` of `fused.cu`, and the caller vouches for the fields.
        unsafe { gpu.launch(stream, kernel, grid, &words.concat()) }
    };
    if let Some(accumulators) = launch.accumulators {
        return queue(accumulators).map(|()| Totals::new(0, false));
    }
    let slots = columns * program.sums;
    let mut totals = gpu.reduce(stream, slots, copies_for(slots), queue)?;
    totals.maxima.clear();
    Ok(totals)
}

/// The words of `pass::Arguments`, whose arrays are as long as this program needs, and never empty.
fn arguments(launch: &Launch, accumulators: [u64; 2]) -> Vec<u64> {
    let mut words = accumulators.to_vec();
    words.push(launch.scalars as u64);
    words.extend(launch.fields.as_flattened().iter().map(|&address| address as u64));
    let end = words.len() + MAX_COLUMNS * launch.given.len().max(1);
    let arithmetic = launch.program.arithmetic();
    words.extend(launch.given.as_flattened().iter().map(|&x| arithmetic.cuda_word(x)));
    words.resize(end, 0);
    words
}
