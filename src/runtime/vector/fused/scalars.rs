//! The scalars of an iteration, which stay on the device.
//!
//! Each column has a row of them. Passes take their factors from it, and leave their sums unrounded.
//! A *recurrence* rounds those, over all ranks, and computes the next factors. So on one GPU the host
//! waits for nothing. It only receives a *report* of each iteration, and may do so later.

use std::collections::VecDeque;

use num_complex::Complex64;

use super::recurrence::Recurrence;
use super::{Column, Dot, MAX_COLUMNS, Norm2};
use crate::comm::Communicator;
use crate::math::exact::{FLOAT_LIMBS, LIMBS};
use crate::runtime::driver::Mark;
use crate::runtime::reduction::SLOT_WORDS;
use crate::runtime::stream::Mailbox;
use crate::runtime::trace::{Array, Complex, Int, Real, Routine, Value};
use crate::runtime::{Buffer, Layout, Precision, Result, Storage, Stream, Totals};

/// A row holds a method's own scalars, the count of its reports, and the rounded sums.
pub(super) const ROW: usize = 32;
const REPORTS_MADE: usize = 19;
pub(super) const FIRST_SUM: usize = 20;

/// The most sums that the passes between two recurrences take.
pub(super) const MAX_SUMS: usize = ROW - FIRST_SUM;

/// The copies of a GPU's accumulators. More would keep atomics apart, but take longer to add up.
const COPIES: usize = 8;

/// The most reports that may be on their way.
pub const MAX_REPORTS: usize = 12;

/// What an iteration tells the host of one column.
pub type Report = [f64; 4];

/// A place in each row.
#[derive(Clone, Copy)]
pub struct Scalar {
    pub(super) index: usize,
    pub(super) is_complex: bool,
}

impl Scalar {
    pub const fn real(index: usize) -> Self {
        assert!(index < REPORTS_MADE, "a row has no such place");
        Self { index, is_complex: false }
    }

    /// It takes the next place too.
    pub const fn complex(index: usize) -> Self {
        assert!(index + 1 < REPORTS_MADE, "a row has no such place");
        Self { index, is_complex: true }
    }
}

/// One column's row, in a recurrence.
pub struct Row {
    /// As they were before the recurrence.
    reals: Vec<Real>,
    column: Int,
    rows: Array,
    reports: Array,
}

impl Row {
    pub fn real(&self, scalar: Scalar) -> Real {
        self.reals[scalar.index]
    }

    pub fn complex(&self, scalar: Scalar) -> Complex {
        Complex::new(self.reals[scalar.index], self.reals[scalar.index + 1])
    }

    pub fn dot(&self, dot: Dot) -> Complex {
        Complex::new(self.reals[FIRST_SUM + dot.0], self.reals[FIRST_SUM + dot.0 + 1])
    }

    pub fn norm2(&self, norm: Norm2) -> Real {
        self.reals[FIRST_SUM + norm.0]
    }

    pub fn set<V: Value>(&self, scalar: Scalar, value: V) {
        assert_eq!(V::REALS, 1 + usize::from(scalar.is_complex), "a scalar is of another type");
        self.rows.store(self.column, scalar.index, &value.reals());
    }

    /// Makes the iteration's one report, which [`Scalars::post`] must follow.
    pub fn report(&self, reals: &[Real]) {
        let made = self.reals[REPORTS_MADE];
        let turn = made.to_int() % MAX_REPORTS as u32;
        self.reports.store(turn * MAX_COLUMNS as u32 + self.column, 0, reals);
        self.rows.store(self.column, REPORTS_MADE, &[(turn + 1).to_real()]);
    }
}

/// Where passes add their sums.
pub(super) enum Accumulators {
    Cpu(Totals),
    Gpu(Buffer),
}

pub struct Scalars {
    stream: Stream,
    /// The number of the columns that passes and recurrences now work on, and the first of them.
    pub(super) columns: usize,
    first: usize,
    pub(super) rows: Buffer,
    pub(super) accumulators: Accumulators,
    /// The columns that the accumulators were made for.
    room: usize,
    /// The sums of a column since the last recurrence, and the precision of their terms.
    pub(super) sums: usize,
    terms: Precision,
    recurrences: Vec<(&'static str, Routine)>,
    reports: Mailbox,
    /// The end of each iteration whose report has not been received.
    posted: VecDeque<Mark>,
    received: usize,
}

impl Scalars {
    /// Those of a GPU's accumulators, for this many columns.
    pub fn gpu_bytes(columns: usize) -> usize {
        8 * COPIES * columns * MAX_SUMS * SLOT_WORDS
    }

    /// Zeros, for each of these columns.
    pub fn new<C: Column>(columns: &[C]) -> Result<Self> {
        let stream = columns[0].stream().clone();
        let accumulators = if stream.device().is_gpu() {
            Accumulators::Gpu(Buffer::new(stream.device(), Self::gpu_bytes(columns.len())))
        } else {
            Accumulators::Cpu(Totals::new(columns.len() * MAX_SUMS, false))
        };
        Ok(Self {
            columns: columns.len(),
            first: 0,
            rows: Buffer::new(stream.device(), 8 * ROW * MAX_COLUMNS),
            accumulators,
            room: columns.len(),
            sums: 0,
            terms: Precision::Single,
            recurrences: Vec::new(),
            reports: stream.mailbox(MAX_REPORTS * MAX_COLUMNS * size_of::<Report>())?,
            posted: VecDeque::new(),
            received: 0,
            stream,
        })
    }

    /// Changes one scalar on the host, which waits for the device.
    pub fn change(
        &mut self,
        column: usize,
        scalar: Scalar,
        new: impl FnOnce(Complex64) -> Complex64,
    ) -> Result<()> {
        let mut rows = self.rows.host_mut()?;
        let reals =
            &mut bytemuck::cast_slice_mut::<u8, f64>(&mut rows)[column * ROW + scalar.index..];
        let value = new(Complex64::new(reals[0], if scalar.is_complex { reals[1] } else { 0.0 }));
        reals[0] = value.re;
        if scalar.is_complex {
            reals[1] = value.im;
        }
        Ok(())
    }

    pub fn set(&mut self, column: usize, scalar: Scalar, value: f64) -> Result<()> {
        self.change(column, scalar, |_| value.into())
    }

    /// Lets `work`, which makes no report, have one column as if it were the only one.
    pub fn of_column(
        &mut self,
        column: usize,
        work: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        assert!(column < self.columns, "there is no such column");
        let all = std::mem::replace(&mut self.columns, 1);
        self.first = column;
        let result = work(self);
        (self.first, self.columns) = (0, all);
        result
    }

    /// Where the first of the present columns starts in the rows.
    pub(super) fn offset(&self) -> usize {
        8 * ROW * self.first
    }

    /// Drops a column, while no report is on its way.
    pub fn remove(&mut self, column: usize) -> Result<()> {
        assert!(self.posted.is_empty(), "a column leaves while its iteration is running");
        self.columns -= 1;
        if column < self.columns {
            self.rows.host_mut()?.copy_within(8 * ROW * (column + 1).., 8 * ROW * column);
        }
        Ok(())
    }

    /// Runs a recurrence on every row, with the sums since the last. It is traced once for each
    /// `name`. Collective among `ranks`.
    pub fn advance(
        &mut self,
        ranks: &dyn Communicator,
        name: &'static str,
        recurrence: impl FnOnce(&Row),
    ) -> Result<()> {
        let known = self.recurrences.iter().position(|&(known, _)| known == name);
        let number = known.unwrap_or_else(|| {
            self.recurrences.push((name, routine(recurrence)));
            self.recurrences.len() - 1
        });

        let shape = self.shape();
        let offset = self.offset();
        let sums = std::mem::take(&mut self.sums);
        let terms = std::mem::replace(&mut self.terms, Precision::Single);
        let Self { stream, columns, rows, accumulators, recurrences, reports, .. } = self;
        let rows = rows.device_mut(stream)?;
        let tables =
            [*columns, rows.address() + offset, MAX_REPORTS * MAX_COLUMNS, reports.address()];
        let launch = Recurrence {
            stream,
            routine: &recurrences[number].1,
            tables: tables.map(|word| word as u64),
            columns: *columns,
            sums,
            limbs: if terms == Precision::Double { 0..LIMBS } else { FLOAT_LIMBS },
        };
        match (accumulators, stream.device().cuda()) {
            (Accumulators::Gpu(words), Some(gpu)) => {
                let words = words.device_mut(stream)?;
                // SAFETY: the rows and the accumulators are open, and the reports are this stream's.
                unsafe { launch.on_gpu(gpu, ranks, words.address(), shape) }
            }
            (Accumulators::Cpu(totals), _) => {
                // SAFETY: the rows are open, in host memory, and the reports are this stream's.
                unsafe { launch.on_cpu(totals, ranks) };
                Ok(())
            }
            (Accumulators::Gpu(_), None) => unreachable!("they were made for this device"),
        }
    }

    /// Ends an iteration that has made a report.
    pub fn post(&mut self) -> Result<()> {
        assert!(self.posted.len() < MAX_REPORTS, "too many reports are on their way");
        self.posted.push_back(self.stream.mark()?);
        Ok(())
    }

    /// Waits for the oldest iteration that was posted, and returns the report of each column.
    pub fn receive(&mut self) -> Result<Vec<Report>> {
        self.posted.pop_front().expect("an iteration was posted")()?;
        let first = self.received % MAX_REPORTS * MAX_COLUMNS;
        self.received += 1;
        let reports = self.reports.address() as *const Report;
        // SAFETY: the iteration has ended, and those after it write to other places.
        Ok(unsafe { std::slice::from_raw_parts(reports.add(first), self.columns) }.to_vec())
    }

    /// Notes that a pass adds this many sums, of terms in this precision.
    pub(super) fn count(&mut self, sums: usize, terms: Precision) {
        self.sums += sums;
        assert!(self.sums <= MAX_SUMS, "a recurrence takes at most {MAX_SUMS} sums");
        if sums > 0 && terms == Precision::Double {
            self.terms = terms;
        }
    }

    /// The slots and the copies of a GPU's accumulators.
    pub(super) fn shape(&self) -> [usize; 2] {
        [self.room * MAX_SUMS, COPIES]
    }
}

fn routine(recurrence: impl FnOnce(&Row)) -> Routine {
    let layouts = [ROW, size_of::<Report>() / 8].map(|reals| Layout::flat(Storage::F64, reals));
    Routine::new(layouts, |column, [rows, reports]| {
        recurrence(&Row { reals: rows.load_reals(column, 0..ROW), column, rows, reports });
    })
}
