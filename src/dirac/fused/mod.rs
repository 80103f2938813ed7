//! The solvers' linear algebra: several updates and inner products of spinors in one pass.
//!
//! Every operand has one field for each column, or one for all, and every column has its own
//! factors and sums. Operands may differ in precision; the arithmetic is double if any of them is.
//! A site's inner products are taken in a fixed order, and the sites are added exactly.

mod cpu;
mod gpu;

use std::slice::{from_mut, from_ref};

use num_complex::Complex64;

use super::{MAX_COLUMNS, Precision, SPINOR_REALS};
use crate::lattice::{Field, Lattice};
use crate::runtime::driver::Address;
use crate::runtime::{Access, Result, Totals};

/// The most operands of a pass.
pub const MAX_SLOTS: usize = 6;

/// An operand of a pass. Any may be changed; only those opened for writing are stored.
#[derive(Clone, Copy, Debug, Hash)]
pub struct Slot(usize);

/// An inner product of a pass.
#[derive(Clone, Copy)]
pub struct Dot(usize);

/// A squared norm of a pass.
#[derive(Clone, Copy)]
pub struct Norm2(usize);

#[derive(Clone, Copy, Debug, Hash)]
enum Step {
    /// z = factor · x + y.
    Axpy { z: usize, factor: usize, x: usize, y: usize },
    /// z = Re factor · x.
    Scale { z: usize, factor: usize, x: usize },
    /// The real part, or the imaginary one, of x† y.
    Dot { sum: usize, part: usize, x: usize, y: usize },
}

/// All that decides a pass's code.
#[derive(Default, Hash)]
struct Program {
    slots: Vec<(Precision, Access)>,
    steps: Vec<Step>,
    sums: usize,
}

impl Program {
    fn arithmetic(&self) -> Precision {
        let any_double = self.slots.iter().any(|&(precision, _)| precision == Precision::Double);
        if any_double { Precision::Double } else { Precision::Single }
    }
}

enum Operand<'a> {
    Read(&'a [Field]),
    Written(&'a mut [Field]),
}

/// A pass in preparation: name its operands, list its steps, and run it.
pub struct Fused<'a> {
    columns: usize,
    operands: Vec<Operand<'a>>,
    program: Program,
    factors: Vec<[Complex64; MAX_COLUMNS]>,
}

/// A pass with its fields open on the device.
struct Launch<'a> {
    lattice: &'a Lattice,
    program: &'a Program,
    columns: usize,
    fields: Vec<[Address; MAX_COLUMNS]>,
    factors: &'a [[Complex64; MAX_COLUMNS]],
}

impl<'a> Fused<'a> {
    pub fn new(columns: usize) -> Self {
        assert!((1..=MAX_COLUMNS).contains(&columns), "a pass has 1 to 12 columns");
        Self { columns, operands: Vec::new(), program: Program::default(), factors: Vec::new() }
    }

    /// One field for each column, or one that all share.
    pub fn read(&mut self, fields: &'a [Field]) -> Slot {
        assert!(fields.len() == self.columns || fields.len() == 1, "an operand lacks columns");
        self.operand(Operand::Read(fields), Access::Read)
    }

    pub fn update(&mut self, fields: &'a mut [Field]) -> Slot {
        self.operand(Operand::Written(fields), Access::Write)
    }

    /// Fields that a step sets before any step reads them.
    pub fn overwrite(&mut self, fields: &'a mut [Field]) -> Slot {
        self.operand(Operand::Written(fields), Access::Overwrite)
    }

    /// z ← a x + y, with `a` a function of the column.
    pub fn axpy<A: Into<Complex64>>(&mut self, z: Slot, a: impl Fn(usize) -> A, x: Slot, y: Slot) {
        let factor = self.factor(&|column| a(column).into());
        self.program.steps.push(Step::Axpy { z: z.0, factor, x: x.0, y: y.0 });
    }

    /// z ← a x, with `a` a function of the column.
    pub fn scale(&mut self, z: Slot, a: impl Fn(usize) -> f64, x: Slot) {
        let factor = self.factor(&|column| a(column).into());
        self.program.steps.push(Step::Scale { z: z.0, factor, x: x.0 });
    }

    /// x† y, of the operands as they are after the steps so far.
    pub fn dot(&mut self, x: Slot, y: Slot) -> Dot {
        let real = self.sum(0, x, y);
        self.sum(1, x, y);
        Dot(real)
    }

    /// x† x.
    pub fn norm2(&mut self, x: Slot) -> Norm2 {
        Norm2(self.sum(0, x, x))
    }

    /// Collective if there are sums, which it waits for.
    pub fn run(self) -> Result<Sums> {
        let Self { columns, operands, program, factors } = self;
        let lattice =
            operands.first().expect("a pass has an operand").fields()[0].lattice().clone();
        let (mut views, mut fields) = (Vec::new(), Vec::new());
        for (operand, &(_, access)) in operands.into_iter().zip(&program.slots) {
            let (first, stream) = (views.len(), lattice.stream());
            match operand {
                Operand::Read(fields) => {
                    for field in fields {
                        views.push(field.buffer().device(stream)?);
                    }
                }
                Operand::Written(fields) => {
                    assert_eq!(fields.len(), columns, "each column writes a field of its own");
                    for buffer in fields.iter_mut().map(Field::buffer_mut) {
                        let overwrites = access == Access::Overwrite;
                        views.push(if overwrites {
                            buffer.device_overwrite(stream)
                        } else {
                            buffer.device_mut(stream)
                        }?);
                    }
                }
            }
            fields.push(std::array::from_fn(|column| {
                views[(first + column).min(views.len() - 1)].address()
            }));
        }
        let launch =
            Launch { lattice: &lattice, program: &program, columns, fields, factors: &factors };
        // SAFETY: `operand` checked that the fields are spinors of one lattice, and they are open.
        let totals = unsafe {
            match lattice.device().cuda() {
                Some(gpu) => gpu::run(gpu, &launch)?,
                None => cpu::run(&launch),
            }
        };
        Ok(Sums { totals: totals.over_ranks(lattice.comm()), per_column: program.sums })
    }

    fn operand(&mut self, operand: Operand<'a>, access: Access) -> Slot {
        let (model, encoding) = (
            &self.operands.first().unwrap_or(&operand).fields()[0],
            operand.fields()[0].encoding(),
        );
        let fits = |field: &Field| {
            field.lattice().is(model.lattice())
                && (field.sites(), field.components(), field.encoding())
                    == (model.sites(), SPINOR_REALS, encoding)
        };
        assert!(operand.fields().iter().all(fits), "the operands are spinors on the same sites");
        assert!(self.operands.len() < MAX_SLOTS, "a pass has at most {MAX_SLOTS} operands");
        self.program.slots.push((Precision::of(encoding), access));
        self.operands.push(operand);
        Slot(self.operands.len() - 1)
    }

    fn factor(&mut self, factor: &dyn Fn(usize) -> Complex64) -> usize {
        let factor = |column| if column < self.columns { factor(column) } else { Complex64::ZERO };
        self.factors.push(std::array::from_fn(factor));
        self.factors.len() - 1
    }

    fn sum(&mut self, part: usize, x: Slot, y: Slot) -> usize {
        let sum = self.program.sums;
        self.program.steps.push(Step::Dot { sum, part, x: x.0, y: y.0 });
        self.program.sums += 1;
        sum
    }
}

impl Operand<'_> {
    fn fields(&self) -> &[Field] {
        match self {
            Self::Read(fields) => fields,
            Self::Written(fields) => fields,
        }
    }
}

/// The sums of a pass, over all ranks.
pub struct Sums {
    totals: Totals,
    per_column: usize,
}

impl Sums {
    pub fn dot(&self, dot: Dot, column: usize) -> Complex64 {
        let first = column * self.per_column + dot.0;
        Complex64::new(self.totals.sum(first), self.totals.sum(first + 1))
    }

    pub fn norm2(&self, norm: Norm2, column: usize) -> f64 {
        self.totals.sum(column * self.per_column + norm.0)
    }
}

/// x†x. Collective.
pub fn norm2(x: &Field) -> Result<f64> {
    let mut pass = Fused::new(1);
    let x = pass.read(from_ref(x));
    let norm = pass.norm2(x);
    Ok(pass.run()?.norm2(norm, 0))
}

/// y ← y + a x.
pub fn add(y: &mut Field, a: impl Into<Complex64> + Copy, x: &Field) -> Result<()> {
    let mut pass = Fused::new(1);
    let (x, y) = (pass.read(from_ref(x)), pass.update(from_mut(y)));
    pass.axpy(y, |_| a, x, y);
    pass.run().map(drop)
}

/// A copy of x.
pub fn copy(x: &Field) -> Result<Field> {
    let mut copy = x.zeros_like();
    convert(from_mut(&mut copy), from_ref(x)).map(|()| copy)
}

/// Copies columns into another precision.
pub fn convert(to: &mut [Field], from: &[Field]) -> Result<()> {
    let mut pass = Fused::new(to.len());
    let (from, to) = (pass.read(from), pass.overwrite(to));
    pass.scale(to, |_| 1.0, from);
    pass.run().map(drop)
}
