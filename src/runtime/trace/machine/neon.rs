//! Instructions as NEON, in a function of Arm's 64-bit convention.

use super::{Base, Binary, Instruction, Memory, Source, Unary, Update};

/// v0 to v7 and v16 to v30. A function must restore v8 to v15.
pub const REGISTERS: usize = 23;

/// The vector register that takes an operand from memory.
const LOADED: u32 = 31;

/// The integer registers: x0 to x2 are the arguments, and the pointers follow.
const INTERPRETER: u32 = 0;
const TRANSFERS: u32 = 1;
const SPILLS: u32 = 2;
const FIRST_POINTER: u32 = 3;
const FAR_ADDRESS: u32 = 16;

/// Loads and stores with an unsigned offset, and the bytes that they move.
const LOAD_X: (u32, u32) = (0xf940_0000, 8);
const LOAD_D: (u32, u32) = (0xfd40_0000, 8);
const STORE_D: (u32, u32) = (0xfd00_0000, 8);
const LOAD_Q: (u32, u32) = (0x3dc0_0000, 16);
const STORE_Q: (u32, u32) = (0x3d80_0000, 16);

const ADD_PAGES: u32 = 0x9140_0000;
const RET: u32 = 0xd65f_03c0;

/// On two doubles, or on their bits.
const FADD: u32 = 0x4e60_d400;
const FSUB: u32 = 0x4ee0_d400;
const FMUL: u32 = 0x6e60_dc00;
const FDIV: u32 = 0x6e60_fc00;
const FMLA: u32 = 0x4e60_cc00;
const FMLS: u32 = 0x4ee0_cc00;
const FCMEQ: u32 = 0x4e60_e400;
const FCMGE: u32 = 0x6e60_e400;
const FCMGT: u32 = 0x6ee0_e400;
const FNEG: u32 = 0x6ee0_f800;
const FSQRT: u32 = 0x6ee1_f800;
const FRINTN: u32 = 0x4e61_8800;
const FCVTN: u32 = 0x0e61_6800;
const FCVTL: u32 = 0x0e61_7800;
const ORR: u32 = 0x4ea0_1c00;
const EOR: u32 = 0x6e20_1c00;
const BIC: u32 = 0x4e60_1c00;
const BIT: u32 = 0x6ea0_1c00;

pub fn encode(instructions: &[Instruction], bytes: &mut Vec<u8>) -> Option<()> {
    let mut assembler = Assembler(Vec::new());
    instructions.iter().try_for_each(|&instruction| assembler.take(instruction))?;
    bytes.extend(assembler.0.into_iter().chain([RET]).flat_map(u32::to_le_bytes));
    Some(())
}

/// Arm's instruction cache does not see what was stored as data until it is told.
pub fn publish(code: &mut [u8]) {
    unsafe extern "C" {
        fn __clear_cache(start: *mut u8, end: *mut u8);
    }
    let range = code.as_mut_ptr_range();
    // SAFETY: the compiler's runtime library has this function, and the range is mapped.
    unsafe { __clear_cache(range.start, range.end) }
}

struct Assembler(Vec<u32>);

impl Assembler {
    fn take(&mut self, instruction: Instruction) -> Option<()> {
        match instruction {
            Instruction::Point { pointer, transfer } => {
                self.access(LOAD_X, FIRST_POINTER + pointer as u32, TRANSFERS, 8 * transfer)?;
            }
            Instruction::Unary(Unary::Copy, to, Source::Memory(from)) => {
                self.memory(LOAD_Q, vector(to), from)?;
            }
            Instruction::Unary(unary, to, a) => {
                let a = self.source(a)?;
                match unary {
                    Unary::Copy => self.push(ORR, vector(to), a, a),
                    Unary::Sqrt => self.push(FSQRT, vector(to), a, 0),
                    Unary::Round => self.push(FRINTN, vector(to), a, 0),
                    Unary::Narrow => self.push(FCVTN, vector(to), a, 0),
                }
            }
            Instruction::Binary(binary, to, a, b) => {
                let (to, a, b) = (vector(to), vector(a), self.source(b)?);
                match binary {
                    Binary::Add => self.push(FADD, to, a, b),
                    Binary::Sub => self.push(FSUB, to, a, b),
                    Binary::Mul => self.push(FMUL, to, a, b),
                    Binary::Div => self.push(FDIV, to, a, b),
                    Binary::Xor => self.push(EOR, to, a, b),
                    Binary::Equal => self.push(FCMEQ, to, a, b),
                    Binary::AndNot => self.push(BIC, to, b, a),
                    Binary::Less => self.push(FCMGT, to, b, a),
                    Binary::LessOrEqual => self.push(FCMGE, to, b, a),
                }
            }
            Instruction::Update(update, to, a, b) => {
                let (to, a, b) = (vector(to), vector(a), self.source(b)?);
                match update {
                    Update::MulAdd { negates_product, negates_addend } => {
                        if negates_addend {
                            self.push(FNEG, to, to, 0);
                        }
                        self.push(if negates_product { FMLS } else { FMLA }, to, a, b);
                    }
                    Update::Select => self.push(BIT, to, b, a),
                }
            }
            Instruction::Widen(to, from) => {
                self.memory(LOAD_D, vector(to), from)?;
                self.push(FCVTL, vector(to), vector(to), 0);
            }
            Instruction::Store(to, from) => self.memory(STORE_Q, vector(from), to)?,
            Instruction::StoreLowerHalf(to, from) => self.memory(STORE_D, vector(from), to)?,
        }
        Some(())
    }

    fn push(&mut self, code: u32, to: u32, a: u32, b: u32) {
        self.0.push(code | b << 16 | a << 5 | to);
    }

    fn source(&mut self, source: Source) -> Option<u32> {
        match source {
            Source::Register(register) => Some(vector(register)),
            Source::Memory(memory) => self.memory(LOAD_Q, LOADED, memory).map(|()| LOADED),
        }
    }

    fn memory(&mut self, code: (u32, u32), register: u32, memory: Memory) -> Option<()> {
        let base = match memory.base {
            Base::Registers => INTERPRETER,
            Base::Spills => SPILLS,
            Base::Pointer(pointer) => FIRST_POINTER + pointer as u32,
        };
        self.access(code, register, base, memory.offset)
    }

    /// An offset has twelve bits, in units of what is moved. An addition gives twelve more.
    fn access(
        &mut self,
        (code, bytes): (u32, u32),
        register: u32,
        base: u32,
        offset: usize,
    ) -> Option<()> {
        let (mut base, mut offset) = (base, u32::try_from(offset).ok().filter(|&n| n < 1 << 24)?);
        if offset / bytes >= 1 << 12 {
            self.0.push(ADD_PAGES | (offset >> 12) << 10 | base << 5 | FAR_ADDRESS);
            (base, offset) = (FAR_ADDRESS, offset % (1 << 12));
        }
        self.0.push(code | (offset / bytes) << 10 | base << 5 | register);
        Some(())
    }
}

fn vector(register: usize) -> u32 {
    register as u32 + if register < 8 { 0 } else { 8 }
}
