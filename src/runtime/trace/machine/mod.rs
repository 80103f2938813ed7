//! Machine code for a program's arithmetic, made at its first launch in about a millisecond.
//!
//! `cut` parts a program into *runs* of real arithmetic, and the statements between them that stay
//! with the interpreter: integers, loops and sums. A run becomes straight code for one SIMD register
//! of threads. `allocate` gives its values the processor's registers, and `x86` or `neon` encodes
//! the result. Every instruction rounds as the interpreter's step does, so the bits are the same.
//!
//! The code checks no index. It reaches fields through pointers that the interpreter has checked.

mod allocate;
mod cut;
#[cfg(target_arch = "aarch64")]
mod neon;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::ops::Range;

use memmap2::{Mmap, MmapMut};

pub use self::cut::{Cut, cut};
use super::program::Id;
use crate::math::simd::Level;

/// An operation on whole SIMD registers of doubles.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operation {
    Unary(Unary),
    Binary(Binary),
    /// Its third input is also where the instruction leaves the result.
    Update(Update),
    Load {
        transfer: usize,
        component: usize,
    },
    Store {
        transfer: usize,
        component: usize,
    },
    /// Sets its first input, a loop's variable, to the second.
    Assign,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unary {
    Copy,
    Sqrt,
    Round,
    /// To single precision, in the lower half of the register.
    Narrow,
}

/// A comparison gives a mask: all bits of a lane, or none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    Div,
    Xor,
    /// The bits of the second input that the first lacks.
    AndNot,
    Less,
    LessOrEqual,
    Equal,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Update {
    /// ±ab ± c, rounded once.
    MulAdd { negates_product: bool, negates_addend: bool },
    /// b where the mask a is set, else c.
    Select,
}

/// One operation of a run. Values are numbered as in the program, and have no sign.
pub struct Node {
    pub operation: Operation,
    pub inputs: Vec<usize>,
    pub output: Option<usize>,
}

/// The components of an item that a run loads, or that it stores.
#[derive(Clone)]
pub struct Transfer {
    pub operand: usize,
    /// The member and the item.
    pub place: [Id; 2],
    pub components: Range<usize>,
    pub stores: bool,
    pub is_single: bool,
}

/// Arithmetic that nothing interrupts.
#[derive(Default)]
pub struct Run {
    pub nodes: Vec<Node>,
    pub transfers: Vec<Transfer>,
}

/// Where a run's code finds memory.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Base {
    /// The interpreter's registers.
    Registers,
    Spills,
    /// The one of [`POINTERS`] integer registers that [`Instruction::Point`] has set.
    Pointer(usize),
}

/// The integer registers that hold the pointers of transfers.
const POINTERS: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq)]
struct Memory {
    base: Base,
    offset: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Source {
    Register(usize),
    Memory(Memory),
}

/// What every instruction set provides. The result comes first.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Instruction {
    Point {
        pointer: usize,
        transfer: usize,
    },
    Unary(Unary, usize, Source),
    Binary(Binary, usize, usize, Source),
    Update(Update, usize, usize, Source),
    /// Loads half a register of floats as doubles.
    Widen(usize, Memory),
    Store(Memory, usize),
    StoreLowerHalf(Memory, usize),
}

/// A run, for one SIMD register of threads. It takes where their lanes start in the interpreter's
/// first register, a pointer to the first component of each transfer, and room for its spills.
pub type Entry = unsafe extern "C" fn(*mut u8, *const usize, *mut u8);

/// Encodes a function, unless an offset is too large for the instruction set.
type Encode = fn(&[Instruction], &mut Vec<u8>) -> Option<()>;

/// An instruction set for which there is an encoder.
#[derive(Clone, Copy)]
pub struct Target {
    /// Of a SIMD register.
    bytes: usize,
    registers: usize,
    encode: Encode,
}

impl Target {
    pub fn of(level: Level) -> Option<Self> {
        match level.bytes() {
            #[cfg(target_arch = "x86_64")]
            32 => Some(Self { bytes: 32, registers: 16, encode: x86::encode::<false> }),
            #[cfg(target_arch = "x86_64")]
            64 => Some(Self { bytes: 64, registers: 32, encode: x86::encode::<true> }),
            #[cfg(target_arch = "aarch64")]
            16 => Some(Self { bytes: 16, registers: neon::REGISTERS, encode: neon::encode }),
            _ => None,
        }
    }
}

/// The runs of one program, in executable memory.
pub struct MachineCode {
    memory: Mmap,
    starts: Vec<usize>,
    /// The most SIMD registers that a run spills.
    pub spills: usize,
}

impl MachineCode {
    /// `home` gives the offset of a value among the interpreter's registers, if it enters or leaves
    /// a run. `None` where the system forbids making memory executable.
    pub fn new(
        target: Target,
        runs: &[Run],
        home: &dyn Fn(usize) -> Option<usize>,
    ) -> Option<Self> {
        let mut bytes = Vec::new();
        let mut starts = Vec::new();
        let mut spills = 0;
        for run in runs {
            let (instructions, slots) = allocate::instructions(target, run, home);
            bytes.resize(bytes.len().next_multiple_of(64), 0);
            starts.push(bytes.len());
            (target.encode)(&instructions, &mut bytes)?;
            spills = slots.max(spills);
        }
        let mut memory = MmapMut::map_anon(bytes.len()).ok()?;
        memory.copy_from_slice(&bytes);
        #[cfg(target_arch = "aarch64")]
        neon::publish(&mut memory);
        Some(Self { memory: memory.make_exec().ok()?, starts, spills })
    }

    #[inline(always)]
    pub fn entry(&self, run: usize) -> Entry {
        // SAFETY: a function with this signature starts there.
        unsafe { std::mem::transmute(self.memory.as_ptr().add(self.starts[run])) }
    }
}
