//! Finds the calls in AArch64 code, and follows constants into their arguments.

use super::Call;

/// The bits that say what an instruction is, and their value.
type Pattern = (u32, u32);

const ADR: Pattern = (0x9f00_0000, 0x1000_0000);
const ADRP: Pattern = (0x9f00_0000, 0x9000_0000);
const ADD_IMMEDIATE: Pattern = (0xffc0_0000, 0x9100_0000);
const MOV_REGISTER: Pattern = (0x7fe0_ffe0, 0x2a00_03e0);
const MOVZ: Pattern = (0x7fe0_0000, 0x5280_0000);
const MOVN: Pattern = (0x7fe0_0000, 0x1280_0000);
const B: Pattern = (0xfc00_0000, 0x1400_0000);
const BL: Pattern = (0xfc00_0000, 0x9400_0000);
const BLR: Pattern = (0xffff_fc1f, 0xd63f_0000);
/// Computing with an immediate, computing with registers, and loading a general register.
const WRITE_A_REGISTER: [Pattern; 3] =
    [(0x1c00_0000, 0x1000_0000), (0x0e00_0000, 0x0a00_0000), (0x0e40_0000, 0x0840_0000)];

/// x0 to x18.
const LOST_IN_CALL: usize = 19;
/// This number means zero to a move, and the stack pointer to an addition.
const ZERO: usize = 31;
const PAGE_BITS: u32 = 12;

/// Goes through `code` once, from top to bottom, as the calls that matter are in straight code.
pub(super) fn for_each_call(code: &[u8], start: u64, visit: &mut impl FnMut(Call)) {
    let mut registers = [None; 32];
    for (index, bytes) in code.as_chunks().0.iter().enumerate() {
        let (word, address) = (u32::from_le_bytes(*bytes), start.wrapping_add(4 * index as u64));
        let is = |(mask, value): Pattern| word & mask == value;
        let field = |lowest: u32, width: u32| u64::from(word >> lowest & ((1 << width) - 1));
        let signed = |lowest: u32, width: u32| {
            i64::from((word << (32 - lowest - width)) as i32 >> (32 - width)) as u64
        };
        if is(B) || is(BL) || is(BLR) {
            let arguments = [2, 3, 4, 5].map(|number| registers[number]);
            // A jump may be the last call of a constructor.
            if is(BL) || is(B) && arguments[0].is_some() {
                visit(Call { callee: address.wrapping_add(signed(0, 26) << 2), arguments });
            }
            registers[..LOST_IN_CALL].fill(None);
            continue;
        }
        let distance = signed(5, 19) << 2 | field(29, 2);
        let value = if is(ADR) {
            Some(address.wrapping_add(distance))
        } else if is(ADRP) {
            Some((address >> PAGE_BITS).wrapping_add(distance) << PAGE_BITS)
        } else if is(ADD_IMMEDIATE) {
            registers[field(5, 5) as usize].map(|base: u64| base.wrapping_add(field(10, 12)))
        } else if is(MOV_REGISTER) {
            match field(16, 5) as usize {
                ZERO => Some(0),
                source => registers[source],
            }
        } else if is(MOVZ) {
            Some(field(5, 16))
        } else if is(MOVN) {
            Some(!field(5, 16))
        } else if WRITE_A_REGISTER.into_iter().any(is) {
            None
        } else {
            continue;
        };
        registers[field(0, 5) as usize] = value;
    }
}
