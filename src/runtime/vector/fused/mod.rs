//! Fused passes: several updates and inner products of columns, in one pass over memory.
//!
//! A *column* is one right-hand side of a solve: a field, or a [`Vector`](super::Vector). It has any
//! number of reals on a site, which pair up as complex numbers. If that number is odd, the column
//! is real, and takes only real factors.
//!
//! Every operand has one column for each of the pass, or one that all share, and every column has
//! its own factors and sums. Operands may differ in precision; the arithmetic is double if any of
//! them is. A site's inner products are taken in a fixed order, and the sites are added exactly.

mod column;
mod cpu;
mod gpu;
mod program;
mod recurrence;
mod scalars;

use num_complex::Complex64;

pub use self::column::{Column, ColumnFormat};
pub(crate) use self::gpu::Epilogue;
use self::program::{Factor, Launch, Program, Step};
use self::scalars::{Accumulators, MAX_SUMS};
pub(crate) use self::scalars::{MAX_REPORTS, Row, Scalar, Scalars};
use super::Precision;
use crate::runtime::cuda::Gpu;
use crate::runtime::{Access, Buffer, Result, Totals};

/// The most columns that a kernel takes at once.
pub const MAX_COLUMNS: usize = 12;

/// The most operands of a pass.
pub const MAX_SLOTS: usize = 14;

/// An operand of a pass. Any may be changed; only those opened for writing are stored.
#[derive(Clone, Copy, Debug, Hash)]
pub struct Slot(usize);

/// An inner product of a pass.
#[derive(Clone, Copy)]
pub struct Dot(usize);

/// A squared norm of a pass.
#[derive(Clone, Copy)]
pub struct Norm2(usize);

enum Operand<'a, C> {
    Read(&'a [C]),
    Written(&'a mut [C]),
}

impl<C> Operand<'_, C> {
    fn columns(&self) -> &[C] {
        match self {
            Self::Read(columns) => columns,
            Self::Written(columns) => columns,
        }
    }
}

/// A pass over fields or vectors, in preparation: name its operands, list its steps, and run it.
///
/// It takes up to fourteen operands. They have the same sites and the same number of reals on each;
/// naming any other panics.
pub struct Fused<'a, C> {
    columns: usize,
    operands: Vec<Operand<'a, C>>,
    program: Program,
    given: Vec<[f64; MAX_COLUMNS]>,
    scalars: Option<&'a mut Scalars>,
}

impl<'a, C: Column> Fused<'a, C> {
    /// An empty pass.
    ///
    /// # Panics
    /// Unless there are 1 to 12 columns.
    pub fn new(columns: usize) -> Self {
        assert!((1..=MAX_COLUMNS).contains(&columns), "a pass has 1 to 12 columns");
        Self {
            columns,
            operands: Vec::new(),
            program: Program::default(),
            given: Vec::new(),
            scalars: None,
        }
    }

    /// An empty pass on the columns of `scalars`. Its sums wait there for the next recurrence.
    pub(crate) fn with(scalars: &'a mut Scalars) -> Self {
        let mut pass = Self::new(scalars.columns);
        pass.program.first_sum = Some(scalars.sums);
        Self { scalars: Some(scalars), ..pass }
    }

    /// The columns of the first operand, for an operator to fill before the pass.
    ///
    /// # Panics
    /// Unless that operand is written.
    pub fn product(&mut self) -> &mut [C] {
        match self.operands.first_mut() {
            Some(Operand::Written(columns)) => columns,
            _ => panic!("the first operand of a pass that follows an operator is written"),
        }
    }

    /// An operand to read: one for each column, or one that all share.
    pub fn read(&mut self, columns: &'a [C]) -> Slot {
        assert!(columns.len() == self.columns || columns.len() == 1, "an operand lacks columns");
        self.operand(Operand::Read(columns), Access::Read)
    }

    /// An operand to read and to store.
    pub fn update(&mut self, columns: &'a mut [C]) -> Slot {
        self.written(columns, Access::Write)
    }

    /// An operand to store, which a step sets before any step reads it.
    pub fn overwrite(&mut self, columns: &'a mut [C]) -> Slot {
        self.written(columns, Access::Overwrite)
    }

    /// z ← a x + y, with `a` a function of the column.
    pub fn axpy<A: Into<Complex64>>(&mut self, z: Slot, a: impl Fn(usize) -> A, x: Slot, y: Slot) {
        let re = self.give(&|column| a(column).into().re);
        let im = self.give(&|column| a(column).into().im);
        let is_complex = self.given[self.given.len() - 1].iter().any(|im| im.abs() > 0.0);
        assert!(
            self.program.reals.is_multiple_of(2) || !is_complex,
            "a column with an odd number of reals on a site is real, and takes real factors"
        );
        self.program.steps.push(Step::Axpy { z: z.0, re, im, x: x.0, y: y.0 });
    }

    /// The same for a real `a`, in half the operations.
    pub(crate) fn real_axpy(&mut self, z: Slot, a: impl Fn(usize) -> f64, x: Slot, y: Slot) {
        let factor = self.give(&a);
        self.program.steps.push(Step::RealAxpy { z: z.0, factor, x: x.0, y: y.0 });
    }

    /// z ← a x + y, with `a` one of the pass's scalars.
    pub(crate) fn axpy_with(&mut self, z: Slot, a: Scalar, x: Slot, y: Slot) {
        assert!(self.scalars.is_some(), "the pass has no scalars");
        let [re, im] = [a.index, a.index + 1].map(Factor::Stored);
        self.program.steps.push(if a.is_complex {
            Step::Axpy { z: z.0, re, im, x: x.0, y: y.0 }
        } else {
            Step::RealAxpy { z: z.0, factor: re, x: x.0, y: y.0 }
        });
    }

    /// z ← a x, with `a` a function of the column.
    pub fn scale(&mut self, z: Slot, a: impl Fn(usize) -> f64, x: Slot) {
        let factor = self.give(&a);
        self.program.steps.push(Step::Scale { z: z.0, factor, x: x.0 });
    }

    /// x† y, of the operands as they are after the steps so far.
    pub fn dot(&mut self, x: Slot, y: Slot) -> Dot {
        Dot(self.sum(true, x, y))
    }

    /// Re x† y, which is read as a squared norm is.
    pub(crate) fn real_dot(&mut self, x: Slot, y: Slot) -> Norm2 {
        Norm2(self.sum(false, x, y))
    }

    /// x† x.
    pub fn norm2(&mut self, x: Slot) -> Norm2 {
        Norm2(self.sum(false, x, x))
    }

    /// Runs the steps. Collective if there are sums, which it waits for.
    pub fn run(mut self) -> Result<Sums> {
        let runs = self.model().format().runs;
        // SAFETY: `launch_each` lends launches whose fields are open.
        let mut totals = self.launch_each(runs, &mut |launch| unsafe { launch.run() })?;
        let per_column = self.program.sums;
        match (&mut self.scalars, self.program.first_sum) {
            (Some(Scalars { accumulators: Accumulators::Cpu(all), .. }), Some(first)) => {
                for (slot, sum) in totals.sums.drain(..).enumerate() {
                    all.sums[slot / per_column * MAX_SUMS + first + slot % per_column] = sum;
                }
            }
            _ => {
                if let Some(comm) = self.model().comm() {
                    totals = totals.over_ranks(comm);
                }
            }
        }
        Ok(Sums { totals, per_column })
    }

    /// Whether it can end a GPU's kernel that computes the first operand in this precision.
    pub(crate) fn can_be_epilogue(&self, precision: Precision) -> bool {
        self.scalars.is_some()
            && self.model().stream().device().is_gpu()
            && self.program.arithmetic() == precision.at_least_single()
    }

    /// Leaves it to `queue` to launch such a kernel, once on every site of every run. A product in 16 bits
    /// then enters the pass unrounded, so the choice of an epilogue must not depend on a rank's box.
    pub(crate) fn run_as_epilogue(
        mut self,
        queue: &mut dyn FnMut(Epilogue) -> Result<()>,
    ) -> Result<()> {
        self.program.slots[0].1 = Access::Overwrite;
        self.launch_each(1, &mut |launch| queue(Epilogue(launch)).map(|()| Totals::new(0, false)))
            .map(drop)
    }

    /// Opens the operands, and returns the totals of a launch from the start of each of the first `runs`.
    fn launch_each(
        &mut self,
        runs: usize,
        run: &mut dyn FnMut(&Launch) -> Result<Totals>,
    ) -> Result<Totals> {
        self.check_steps();
        let formats: Vec<_> = self.operands.iter().map(|x| x.columns()[0].format()).collect();
        let stream = self.model().stream().clone();

        let mut views = Vec::new();
        for (operand, &(_, access)) in self.operands.iter_mut().zip(&self.program.slots) {
            let buffers: Vec<&Buffer> = match operand {
                Operand::Read(columns) => columns.iter().map(C::buffer).collect(),
                Operand::Written(columns) => columns.iter_mut().map(|x| &*x.buffer_mut()).collect(),
            };
            let open = buffers.into_iter().map(|buffer| buffer.open_device(access, &stream));
            views.push(open.collect::<Result<Vec<_>>>()?);
        }
        let mut rows = None;
        let mut words = None;
        if let Some(scalars) = &mut self.scalars {
            scalars.count(self.program.sums, self.program.arithmetic());
            let shape = scalars.shape();
            let offset = scalars.offset();
            rows = Some((scalars.rows.device(&stream)?, offset));
            if let Accumulators::Gpu(buffer) = &mut scalars.accumulators {
                words = Some((buffer.device_mut(&stream)?, shape));
            }
        }

        let mut totals = Vec::new();
        for number in 0..runs {
            let starts = views.iter().zip(&formats).map(|(views, format)| {
                std::array::from_fn(|column| {
                    views[column.min(views.len() - 1)].address() + format.offset(number)
                })
            });
            totals.push(run(&Launch {
                stream: &stream,
                program: &self.program,
                columns: self.columns,
                sites: formats[0].sites,
                fields: starts.collect(),
                given: &self.given,
                scalars: rows.as_ref().map_or(0, |(rows, offset)| rows.address() + offset),
                accumulators: words
                    .as_ref()
                    .map(|(words, shape)| Gpu::accumulators(words.address(), *shape)),
            })?);
        }
        Ok(Totals::merged(totals))
    }

    /// The column that all others must be like.
    fn model(&self) -> &C {
        &self.operands.first().expect("a pass has an operand").columns()[0]
    }

    /// A slot of another pass would point past this one's operands.
    fn check_steps(&self) {
        let last_slot = |step: &Step| match *step {
            Step::Axpy { z, x, y, .. } | Step::RealAxpy { z, x, y, .. } => z.max(x).max(y),
            Step::Scale { z, x, .. } => z.max(x),
            Step::Dot { x, y, .. } => x.max(y),
        };
        let is_own = |step| last_slot(step) < self.operands.len();
        assert!(self.program.steps.iter().all(is_own), "a slot is used outside its pass");
    }

    fn written(&mut self, columns: &'a mut [C], access: Access) -> Slot {
        assert_eq!(columns.len(), self.columns, "each column writes to a place of its own");
        self.operand(Operand::Written(columns), access)
    }

    fn operand(&mut self, operand: Operand<'a, C>, access: Access) -> Slot {
        assert!(self.operands.len() < MAX_SLOTS, "a pass has at most {MAX_SLOTS} operands");
        let precision = operand.columns()[0].format().precision;
        let slot = self.operands.len();
        self.operands.push(operand);

        let model = self.model();
        let format = ColumnFormat { precision, ..model.format() };
        let fits = |column: &C| column.has_sites_of(model) && column.format() == format;
        assert!(
            self.operands[slot].columns().iter().all(fits),
            "the operands of a pass have the same sites and reals, and each has one precision"
        );
        self.program.reals = format.reals;
        self.program.slots.push((precision, access));
        Slot(slot)
    }

    fn give(&mut self, real: &dyn Fn(usize) -> f64) -> Factor {
        self.given.push(std::array::from_fn(|column| {
            if column < self.columns { real(column) } else { 0.0 }
        }));
        self.program.given += 1;
        Factor::Given(self.given.len() - 1)
    }

    fn sum(&mut self, is_complex: bool, x: Slot, y: Slot) -> usize {
        let sum = self.program.sums;
        self.program.steps.push(Step::Dot { sum, is_complex, x: x.0, y: y.0 });
        self.program.sums += 1 + usize::from(is_complex);
        self.program.first_sum.unwrap_or(0) + sum
    }
}

/// The sums of a pass, over all ranks.
pub struct Sums {
    totals: Totals,
    per_column: usize,
}

impl Sums {
    /// An inner product in one column.
    pub fn dot(&self, dot: Dot, column: usize) -> Complex64 {
        let first = column * self.per_column + dot.0;
        Complex64::new(self.totals.sum(first), self.totals.sum(first + 1))
    }

    /// A squared norm in one column.
    pub fn norm2(&self, norm: Norm2, column: usize) -> f64 {
        self.totals.sum(column * self.per_column + norm.0)
    }
}

/// Copies each column of `from`, or its only one, into the precision of `to`.
pub fn convert<C: Column>(to: &mut [C], from: &[C]) -> Result<()> {
    let mut pass = Fused::new(to.len());
    let from = pass.read(from);
    let to = pass.overwrite(to);
    pass.scale(to, |_| 1.0, from);
    pass.run().map(drop)
}
