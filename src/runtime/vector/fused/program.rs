//! A pass as the back ends get it: its steps, and its operands open on the device.

use super::scalars::ROW;
use super::{MAX_COLUMNS, cpu, gpu};
use crate::runtime::driver::Address;
use crate::runtime::{Access, Precision, Result, Stream, Totals};

/// A real for each column.
#[derive(Clone, Copy, Debug, Hash)]
pub enum Factor {
    /// The row of this number among those that the pass was given.
    Given(usize),
    /// At this place of the [`Scalars`](super::Scalars).
    Stored(usize),
}

#[derive(Clone, Copy, Debug, Hash)]
pub enum Step {
    /// z = (re + i im) x + y.
    Axpy { z: usize, re: Factor, im: Factor, x: usize, y: usize },
    /// z = factor · x + y.
    RealAxpy { z: usize, factor: Factor, x: usize, y: usize },
    /// z = factor · x.
    Scale { z: usize, factor: Factor, x: usize },
    /// The real part of x† y, and if it `is_complex`, the imaginary one as the next sum.
    Dot { sum: usize, is_complex: bool, x: usize, y: usize },
}

/// All that decides a pass's code.
#[derive(Default, Hash)]
pub struct Program {
    /// On each site of every operand.
    pub reals: usize,
    pub slots: Vec<(Precision, Access)>,
    pub steps: Vec<Step>,
    /// The rows of given factors.
    pub given: usize,
    pub sums: usize,
    /// If its sums go to [`Scalars`](super::Scalars), the number of the first of them there.
    pub first_sum: Option<usize>,
}

impl Program {
    pub fn arithmetic(&self) -> Precision {
        let any_double = self.slots.iter().any(|&(precision, _)| precision == Precision::Double);
        if any_double { Precision::Double } else { Precision::Single }
    }
}

/// A pass over one run of sites, with its operands open on the device.
pub struct Launch<'a> {
    pub stream: &'a Stream,
    pub program: &'a Program,
    pub columns: usize,
    pub sites: usize,
    /// For each slot and column, where the run starts.
    pub fields: Vec<[Address; MAX_COLUMNS]>,
    pub given: &'a [[f64; MAX_COLUMNS]],
    /// The rows of the [`Scalars`](super::Scalars), if it has them, and on a GPU their accumulators.
    pub scalars: Address,
    pub accumulators: Option<[u64; 2]>,
}

impl Launch<'_> {
    /// # Safety
    /// The scalars, if it has any, are open in host memory.
    #[inline(always)]
    pub unsafe fn factor(&self, factor: Factor, column: usize) -> f64 {
        match factor {
            Factor::Given(row) => self.given[row][column],
            // SAFETY: the caller vouches for the rows, and a scalar's place is within one.
            Factor::Stored(index) => unsafe {
                *(self.scalars as *const f64).add(column * ROW + index)
            },
        }
    }

    /// This rank's totals.
    ///
    /// # Safety
    /// The fields are open, and hold whole blocks of the sites in the program's precisions.
    pub unsafe fn run(&self) -> Result<Totals> {
        // SAFETY: the caller vouches for the fields.
        unsafe {
            match self.stream.device().cuda() {
                Some(gpu) => gpu::run(gpu, self),
                None => Ok(cpu::run(self)),
            }
        }
    }
}
