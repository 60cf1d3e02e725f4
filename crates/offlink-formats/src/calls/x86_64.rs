//! Finds the calls in x86-64 code, and follows constants into their arguments.

use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic, OpKind, Register};

use super::Call;

const ARGUMENTS: [Register; 4] = [Register::RDX, Register::RCX, Register::R8, Register::R9];
const LOST_IN_CALL: [Register; 9] = [
    Register::RAX,
    Register::RCX,
    Register::RDX,
    Register::RSI,
    Register::RDI,
    Register::R8,
    Register::R9,
    Register::R10,
    Register::R11,
];

/// What each general register is known to hold. A pointer that was loaded from a known address counts
/// as that address, which is enough to tell one callee from another.
#[derive(Default)]
struct Registers([Option<u64>; 16]);

/// Goes through `code` once, from top to bottom, as the calls that matter are in straight code.
pub(super) fn for_each_call(code: &[u8], address: u64, visit: &mut impl FnMut(Call)) {
    let mut registers = Registers::default();
    for instruction in Decoder::with_ip(64, code, address, DecoderOptions::NONE) {
        let operand = |number| registers.operand(&instruction, number);
        let value = match instruction.mnemonic() {
            Mnemonic::Call => {
                if let Some(callee) = operand(0) {
                    visit(Call { callee, arguments: ARGUMENTS.map(|it| registers.get(it)) });
                }
                for register in LOST_IN_CALL {
                    registers.set(register, None);
                }
                continue;
            }
            Mnemonic::Ret => {
                registers = Registers::default();
                continue;
            }
            Mnemonic::Push | Mnemonic::Cmp | Mnemonic::Test => continue,
            Mnemonic::Mov | Mnemonic::Lea => operand(1),
            // The large code model adds offsets to the address of the GOT.
            Mnemonic::Add => operand(0).zip(operand(1)).map(|(a, b)| a.wrapping_add(b)),
            Mnemonic::Xor if instruction.op0_register() == instruction.op1_register() => Some(0),
            _ => None,
        };
        if instruction.op0_kind() == OpKind::Register {
            registers.set(instruction.op0_register(), value);
        }
    }
}

impl Registers {
    fn get(&self, register: Register) -> Option<u64> {
        if register.is_segment_register() {
            return Some(0);
        }
        if !register.is_gpr() {
            return None;
        }
        self.0[register.full_register().number()]
    }

    fn set(&mut self, register: Register, value: Option<u64>) {
        if register.is_gpr() {
            self.0[register.full_register().number()] = value;
        }
    }

    fn operand(&self, instruction: &Instruction, number: u32) -> Option<u64> {
        match instruction.op_kind(number) {
            OpKind::Register => self.get(instruction.op_register(number)),
            OpKind::Memory => instruction.virtual_address(number, 0, |it, _, _| self.get(it)),
            OpKind::NearBranch64 => Some(instruction.near_branch_target()),
            _ => instruction.try_immediate(number).ok(),
        }
    }
}
