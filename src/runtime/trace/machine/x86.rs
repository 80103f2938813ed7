//! Instructions as AVX2 or AVX-512, in a function of the System V convention.

use iced_x86::{Code, Encoder, Instruction as X86, MemoryOperand, Register};

use super::{Base, Binary, Instruction, Memory, POINTERS, Source, Unary, Update};

/// The function's arguments.
const REGISTERS: Register = Register::RDI;
const TRANSFERS: Register = Register::RSI;
const SPILLS: Register = Register::RDX;

/// The other integer registers that a function need not restore.
const POINTER: [Register; POINTERS] =
    [Register::RAX, Register::RCX, Register::R8, Register::R9, Register::R10, Register::R11];

/// The immediate of a rounding to the nearest integer, without an exception.
const NEAREST: u32 = 8;

/// The truth table of `vpternlog` for: the third input where the second is set, else the first.
const SELECT: u32 = 0xb8;

/// An instruction whose last operand, but for an immediate, is a register or memory.
macro_rules! with_source {
    ($with:ident($($before:expr),*; $source:expr $(; $after:expr)?)) => {
        match $source {
            Source::Register(register) => X86::$with($($before,)* vector::<WIDE>(register) $(, $after)?),
            Source::Memory(memory) => X86::$with($($before,)* operand(memory) $(, $after)?),
        }
    };
}

/// `WIDE` is for AVX-512.
pub fn encode<const WIDE: bool>(instructions: &[Instruction], bytes: &mut Vec<u8>) -> Option<()> {
    let mut encoder = Encoder::new(64);
    for &instruction in instructions {
        for x86 in translate::<WIDE>(instruction)?.into_iter().flatten() {
            encoder.encode(&x86, 0).ok()?;
        }
    }
    encoder.encode(&X86::with(Code::Retnq), 0).ok()?;
    bytes.extend(encoder.take_buffer());
    Some(())
}

fn translate<const WIDE: bool>(instruction: Instruction) -> Option<[Option<X86>; 2]> {
    use Code::*;
    let v = vector::<WIDE>;
    let half =
        |register: usize| if WIDE { Register::YMM0 } else { Register::XMM0 } + register as u32;
    let either = |narrow, wide| if WIDE { wide } else { narrow };
    let x86 = match instruction {
        Instruction::Point { pointer, transfer } => {
            let entry = MemoryOperand::with_base_displ(TRANSFERS, 8 * transfer as i64);
            X86::with2(Mov_r64_rm64, POINTER[pointer], entry)
        }
        Instruction::Unary(Unary::Copy, to, a) => {
            with_source!(with2(either(VEX_Vmovupd_ymm_ymmm256, EVEX_Vmovupd_zmm_k1z_zmmm512), v(to); a))
        }
        Instruction::Unary(Unary::Sqrt, to, a) => {
            let code = either(VEX_Vsqrtpd_ymm_ymmm256, EVEX_Vsqrtpd_zmm_k1z_zmmm512b64_er);
            with_source!(with2(code, v(to); a))
        }
        Instruction::Unary(Unary::Round, to, a) => {
            let code =
                either(VEX_Vroundpd_ymm_ymmm256_imm8, EVEX_Vrndscalepd_zmm_k1z_zmmm512b64_imm8_sae);
            with_source!(with3(code, v(to); a; NEAREST))
        }
        Instruction::Unary(Unary::Narrow, to, a) => {
            let code = either(VEX_Vcvtpd2ps_xmm_ymmm256, EVEX_Vcvtpd2ps_ymm_k1z_zmmm512b64_er);
            with_source!(with2(code, half(to); a))
        }
        Instruction::Binary(binary, to, a, b) => match arithmetic(binary) {
            Ok(codes) => with_source!(with3(codes[usize::from(WIDE)], v(to), v(a); b)),
            Err(predicate) if WIDE => {
                let code = EVEX_Vcmppd_kr_k1_zmm_zmmm512b64_imm8_sae;
                let compare = with_source!(with4(code, Register::K1, v(a); b; predicate)).ok()?;
                let spread = X86::with2(EVEX_Vpmovm2q_zmm_kr, v(to), Register::K1).ok()?;
                return Some([Some(compare), Some(spread)]);
            }
            Err(predicate) => {
                with_source!(with4(VEX_Vcmppd_ymm_ymm_ymmm256_imm8, v(to), v(a); b; predicate))
            }
        },
        Instruction::Update(Update::MulAdd { negates_product, negates_addend }, to, a, b) => {
            let code = mul_add(negates_product, negates_addend)[usize::from(WIDE)];
            with_source!(with3(code, v(to), v(a); b))
        }
        Instruction::Update(Update::Select, to, mask, b) if WIDE => {
            with_source!(with4(EVEX_Vpternlogq_zmm_k1z_zmm_zmmm512b64_imm8, v(to), v(mask); b; SELECT))
        }
        Instruction::Update(Update::Select, to, mask, b) => {
            with_source!(with4(VEX_Vblendvpd_ymm_ymm_ymmm256_ymm, v(to), v(to); b; v(mask)))
        }
        Instruction::Widen(to, from) => {
            let code = either(VEX_Vcvtps2pd_ymm_xmmm128, EVEX_Vcvtps2pd_zmm_k1z_ymmm256b32_sae);
            X86::with2(code, v(to), operand(from))
        }
        Instruction::Store(to, from) => {
            let code = either(VEX_Vmovupd_ymmm256_ymm, EVEX_Vmovupd_zmmm512_k1z_zmm);
            X86::with2(code, operand(to), v(from))
        }
        Instruction::StoreLowerHalf(to, from) => {
            let code = either(VEX_Vmovups_xmmm128_xmm, EVEX_Vmovups_ymmm256_k1z_ymm);
            X86::with2(code, operand(to), half(from))
        }
    };
    Some([Some(x86.ok()?), None])
}

/// The instruction in each width, or else the predicate of a comparison.
fn arithmetic(binary: Binary) -> Result<[Code; 2], u32> {
    use Code::*;
    match binary {
        Binary::Add => Ok([VEX_Vaddpd_ymm_ymm_ymmm256, EVEX_Vaddpd_zmm_k1z_zmm_zmmm512b64_er]),
        Binary::Sub => Ok([VEX_Vsubpd_ymm_ymm_ymmm256, EVEX_Vsubpd_zmm_k1z_zmm_zmmm512b64_er]),
        Binary::Mul => Ok([VEX_Vmulpd_ymm_ymm_ymmm256, EVEX_Vmulpd_zmm_k1z_zmm_zmmm512b64_er]),
        Binary::Div => Ok([VEX_Vdivpd_ymm_ymm_ymmm256, EVEX_Vdivpd_zmm_k1z_zmm_zmmm512b64_er]),
        Binary::Xor => Ok([VEX_Vxorpd_ymm_ymm_ymmm256, EVEX_Vxorpd_zmm_k1z_zmm_zmmm512b64]),
        Binary::AndNot => Ok([VEX_Vandnpd_ymm_ymm_ymmm256, EVEX_Vandnpd_zmm_k1z_zmm_zmmm512b64]),
        Binary::Equal => Err(0),
        Binary::Less => Err(1),
        Binary::LessOrEqual => Err(2),
    }
}

fn mul_add(negates_product: bool, negates_addend: bool) -> [Code; 2] {
    use Code::*;
    match (negates_product, negates_addend) {
        (false, false) => {
            [VEX_Vfmadd231pd_ymm_ymm_ymmm256, EVEX_Vfmadd231pd_zmm_k1z_zmm_zmmm512b64_er]
        }
        (false, true) => {
            [VEX_Vfmsub231pd_ymm_ymm_ymmm256, EVEX_Vfmsub231pd_zmm_k1z_zmm_zmmm512b64_er]
        }
        (true, false) => {
            [VEX_Vfnmadd231pd_ymm_ymm_ymmm256, EVEX_Vfnmadd231pd_zmm_k1z_zmm_zmmm512b64_er]
        }
        (true, true) => {
            [VEX_Vfnmsub231pd_ymm_ymm_ymmm256, EVEX_Vfnmsub231pd_zmm_k1z_zmm_zmmm512b64_er]
        }
    }
}

fn vector<const WIDE: bool>(register: usize) -> Register {
    (if WIDE { Register::ZMM0 } else { Register::YMM0 }) + register as u32
}

fn operand(Memory { base, offset }: Memory) -> MemoryOperand {
    let base = match base {
        Base::Registers => REGISTERS,
        Base::Spills => SPILLS,
        Base::Pointer(pointer) => POINTER[pointer],
    };
    MemoryOperand::with_base_displ(base, offset as i64)
}
