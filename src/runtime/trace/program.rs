//! The record of a kernel's operations, and the recorder that builds it.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use rustc_hash::FxHashMap;

use crate::runtime::Layout;

/// Names a traced value. The lowest bit negates a real, so that negation, conjugation and
/// multiplication by i cost nothing.
///
/// In a kernel's body, the top byte is the recorder's mark, which exposes nearly any value of
/// another kernel; one that slips through is a wrong number, but no danger to memory. In a program
/// the byte is 0, so that equal traces are equal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Id(pub(super) u32);

/// Where the mark starts in an [`Id`].
const MARK_SHIFT: u32 = 24;

impl Id {
    pub(super) fn new(index: usize) -> Self {
        Self((index as u32) << 1)
    }

    fn unmarked(self) -> Self {
        Self(self.0 % (1 << MARK_SHIFT))
    }

    #[inline(always)]
    pub(super) fn index(self) -> usize {
        self.0 as usize >> 1
    }

    #[inline(always)]
    pub(super) fn is_negated(self) -> bool {
        self.0 & 1 == 1
    }

    pub(super) fn negated(self) -> Self {
        Self(self.0 ^ 1)
    }

    pub(super) fn negated_if(self, condition: bool) -> Self {
        Self(self.0 ^ u32::from(condition))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Real,
    /// 32 bits that wrap around. A flag is 0 or 1.
    Int,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum IntOp {
    Add,
    Sub,
    Mul,
    Div,
    Rem,
    And,
    Or,
    Xor,
    Shl,
    Shr,
    Less,
    Equal,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Code {
    /// The bits of a real or an integer.
    Constant(u64),
    /// A word of the launch's parameters.
    Parameter(usize),
    Thread,
    Add,
    Mul,
    Div,
    MulAdd,
    Sqrt,
    Abs,
    Round,
    Less,
    LessOrEqual,
    Equal,
    /// Flag, value if set, value if not.
    Select(Kind),
    Int(IntOp),
    ToReal,
    ToInt,
    Exponent,
    PowerOfTwo,
    /// Σ aᵢbᵢ of complex numbers, four inputs to a term, after an optional pair to start from.
    ComplexDot,
    /// Four words of counter, two of key.
    Philox,
    /// Member and item; the outputs are the components from `first` on.
    Load {
        operand: usize,
        first: usize,
    },
    /// Member, item, and the components from `first` on.
    Store {
        operand: usize,
        first: usize,
    },
    /// Slot and term.
    Sum,
    /// Slot and candidate.
    Maximum,
    /// A value that `Assign` may change.
    Variable(Kind),
    /// Variable and new value.
    Assign(Kind),
    /// Runs to the matching `End` this many times; the output counts from 0.
    Loop(u32),
    /// Leaves the innermost loop, at the earliest when this thread's flag is set.
    ExitIf,
    End,
    /// The run of machine code with this number. No trace has one.
    Run(usize),
}

impl Code {
    /// Whether the value is the same in every thread and at every point of the kernel.
    pub fn is_invariant(self) -> bool {
        matches!(self, Self::Constant(_) | Self::Parameter(_))
    }

    pub fn has_effect(self) -> bool {
        use Code::*;
        matches!(self, Store { .. } | Sum | Maximum | Assign(_) | Loop(_) | ExitIf | End)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Op {
    pub code: Code,
    /// In [`Program::inputs`].
    pub inputs: Range<usize>,
    /// The indices of the values that it defines.
    pub outputs: Range<usize>,
}

/// An operation on its own, whose outputs may be any values.
pub struct Statement {
    pub code: Code,
    pub inputs: Vec<Id>,
    pub outputs: Vec<usize>,
}

/// Buffers of one layout and length, among which a kernel may choose as it runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Operand {
    pub layout: Layout,
    pub members: usize,
    /// Where the parameters hold the length, followed by each member's address.
    pub parameter: usize,
}

/// A traced kernel: all that decides its code, and nothing that varies between launches.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Program {
    pub ops: Vec<Op>,
    pub inputs: Vec<Id>,
    /// The kind of each value.
    pub kinds: Vec<Kind>,
    pub operands: Vec<Operand>,
    pub parameters: usize,
}

impl Program {
    pub fn inputs(&self, op: &Op) -> &[Id] {
        &self.inputs[op.inputs.clone()]
    }

    pub fn statement(&self, op: &Op) -> Statement {
        let outputs = op.outputs.clone().collect();
        Statement { code: op.code, inputs: self.inputs(op).to_vec(), outputs }
    }

    /// The operations that affect the result, and for each value whether any of them reads it.
    pub fn live(&self) -> (Vec<&Op>, Vec<bool>) {
        let mut used = vec![false; self.kinds.len()];
        let mut ops = Vec::new();
        for op in self.ops.iter().rev() {
            if op.code.has_effect() || used[op.outputs.clone()].contains(&true) {
                self.inputs(op).iter().for_each(|id| used[id.index()] = true);
                ops.push(op);
            }
        }
        ops.reverse();
        (ops, used)
    }

    /// The bits of each value that is a constant.
    pub fn constants(&self) -> FxHashMap<usize, u64> {
        let constant = |op: &Op| match op.code {
            Code::Constant(bits) => Some((op.outputs.start, bits)),
            _ => None,
        };
        self.ops.iter().filter_map(constant).collect()
    }
}

/// A program in the making.
#[derive(Default)]
pub struct Recorder {
    /// No two kernels of a process share it.
    pub serial: u64,
    /// Counts the kernels of a thread, and wraps around.
    mark: u8,
    pub program: Program,
    pub parameters: Vec<u64>,
    /// How many loops that threads leave at different times are open.
    pub divergent: usize,
    constants: FxHashMap<(Kind, u64), Id>,
}

thread_local! {
    static MARK: Cell<u8> = const { Cell::new(0) };
    static RECORDER: RefCell<Option<Recorder>> = const { RefCell::new(None) };
}

impl Recorder {
    pub fn new() -> Self {
        static SERIAL: AtomicU64 = AtomicU64::new(1);
        let mark = MARK.replace(MARK.get().wrapping_add(1));
        Self { serial: SERIAL.fetch_add(1, Ordering::Relaxed), mark, ..Self::default() }
    }

    /// Records what `body` does on this thread.
    pub fn record(self, body: impl FnOnce()) -> Self {
        let serial = self.serial;
        RECORDER.set(Some(self));
        body();
        let recorder = RECORDER.take().filter(|recorder| recorder.serial == serial);
        recorder.expect("a kernel's body launches no other kernel")
    }

    pub fn with<T>(work: impl FnOnce(&mut Self) -> T) -> T {
        RECORDER.with_borrow_mut(|recorder| {
            work(recorder.as_mut().expect("traced numbers exist only in the body of a kernel"))
        })
    }

    /// Appends an operation with `count` outputs, and returns them.
    fn push(
        &mut self,
        code: Code,
        inputs: &[Id],
        kind: Kind,
        count: usize,
    ) -> impl Iterator<Item = Id> + use<> {
        inputs.iter().for_each(|&id| self.check(id));
        let Program { ops, inputs: pool, kinds, .. } = &mut self.program;
        // A kernel checks its indices against upper bounds only.
        let indices = match code {
            Code::Load { .. } | Code::Store { .. } => &inputs[..2],
            Code::Sum | Code::Maximum => &inputs[..1],
            _ => &[],
        };
        assert!(
            indices.iter().all(|id| kinds[id.unmarked().index()] == Kind::Int),
            "an index is an integer"
        );
        let writes = matches!(code, Code::Store { .. } | Code::Sum | Code::Maximum);
        assert!(!writes || self.divergent == 0, "repeat_until cannot store or reduce");
        let outputs = kinds.len()..kinds.len() + count;
        assert!(outputs.end < 1 << (MARK_SHIFT - 1), "a kernel has under 2^23 values; use repeat");
        ops.push(Op {
            code,
            inputs: pool.len()..pool.len() + inputs.len(),
            outputs: outputs.clone(),
        });
        pool.extend(inputs.iter().map(|id| id.unmarked()));
        kinds.resize(outputs.end, kind);
        let mark = u32::from(self.mark) << MARK_SHIFT;
        outputs.map(move |index| Id(Id::new(index).0 | mark))
    }

    fn check(&self, id: Id) {
        let known = id.0 >> MARK_SHIFT == u32::from(self.mark)
            && id.unmarked().index() < self.program.kinds.len();
        assert!(known, "a traced number is used outside the kernel that made it");
    }
}

/// Records an operation with one output.
pub fn emit(code: Code, inputs: &[Id], kind: Kind) -> Id {
    emit_many(code, inputs, kind, 1).next().expect("one output")
}

/// Records an operation with several outputs, or none.
pub fn emit_many(
    code: Code,
    inputs: &[Id],
    kind: Kind,
    count: usize,
) -> impl Iterator<Item = Id> + use<> {
    Recorder::with(|recorder| recorder.push(code, inputs, kind, count))
}

/// Records an operation without outputs.
pub fn effect(code: Code, inputs: &[Id]) {
    let _ = emit_many(code, inputs, Kind::Int, 0);
}

pub fn constant(kind: Kind, bits: u64) -> Id {
    Recorder::with(|recorder| {
        if let Some(&id) = recorder.constants.get(&(kind, bits)) {
            return id;
        }
        let id = recorder.push(Code::Constant(bits), &[], kind, 1).next().expect("one output");
        recorder.constants.insert((kind, bits), id);
        id
    })
}

pub fn parameter(kind: Kind, bits: u64) -> Id {
    let index = Recorder::with(|recorder| {
        recorder.parameters.push(bits);
        recorder.parameters.len() - 1
    });
    emit(Code::Parameter(index), &[], kind)
}

pub fn kind_of(id: Id) -> Kind {
    Recorder::with(|recorder| {
        recorder.check(id);
        recorder.program.kinds[id.unmarked().index()]
    })
}
