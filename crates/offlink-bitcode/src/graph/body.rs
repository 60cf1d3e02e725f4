//! Finds the operands of each instruction in a function's body.

use super::constants::Values;
use super::types::Types;
use super::{Node, Use};
use crate::global::Global;
use crate::module::CONSTANTS_BLOCK;
use crate::stream::{BlockInfo, Cursor, Item, Record};
use crate::{Error, Result};

const PHI: u64 = 16;
const INVOKE: u64 = 13;
const CALL: u64 = 34;
const OPERAND_BUNDLE: u64 = 55;
/// In a call's second operand: fast-math flags follow.
const HAS_FLAGS: u64 = 1 << 17;
/// In an operand bundle: the number of some metadata follows.
const METADATA_MARK: u64 = 0x8000_0000;

/// The leading operands of a plain instruction, and whether it yields a value.
///
/// `T` is a value that is followed by its type if it is defined later, `V` a value without, and `-`
/// is no value. `*` repeats the pattern after it up to the end of the record.
fn shape(code: u64) -> Option<(&'static str, bool)> {
    Some(match code {
        2 | 28 => ("TV", true),                    // binary operator, comparison
        3 | 20 | 26 | 41 | 56 | 58 => ("T", true), // cast, loads, extractvalue, negation, freeze
        6 | 27 | 59 => ("TT", true),               // extractelement, insertvalue, atomicrmw
        7 | 8 | 29 => ("TVT", true),               // insertelement, shufflevector, select
        46 => ("TTV", true),                       // cmpxchg
        43 => ("--*T", true),                      // getelementptr
        47 => ("---*-T", true),                    // landingpad
        23 => ("-V", true),                        // va_arg
        19 => ("", true),                          // alloca, whose size holds no address
        10 | 39 => ("*T", false),                  // ret, resume
        11 => ("*--V", false),                     // br
        12 => ("-V", false),                       // switch, whose cases are integers
        44 | 45 => ("TT", false),                  // stores
        15 | 36 => ("", false),                    // unreachable, fence
        _ => return None,
    })
}

/// The count of basic blocks, and the records of debug information.
fn is_no_instruction(code: u64) -> bool {
    matches!(code, 1 | 33 | 35 | 61..=65)
}

struct Body<'a> {
    types: &'a Types,
    values: &'a mut Values,
    node: Node,
    /// The number of the next value.
    next: u32,
}

type Operands<'a> = std::iter::Copied<std::slice::Iter<'a, u64>>;

pub(super) fn read(
    mut cursor: Cursor,
    function: &Global,
    types: &Types,
    values: &mut Values,
    info: &BlockInfo,
) -> Result<Node> {
    let outer_count = values.count();
    values.add_plain(types.signature(function.value_type())?.parameters.len());
    let mut body = Body { types, next: values.count() as u32, values, node: Node::default() };
    let mut record = Record::default();
    while let Some(item) = cursor.next()? {
        match item {
            Item::Block(block) if block.id == CONSTANTS_BLOCK && body.node.instructions == 0 => {
                body.values.read_constants(Cursor::new(block, info))?;
                body.next = body.values.count() as u32;
            }
            Item::Block(block) if block.id == CONSTANTS_BLOCK => {
                return Err(Error("constants follow instructions"));
            }
            Item::Block(_) | Item::Abbreviation => {}
            Item::Record(abbreviation) => {
                cursor.read(abbreviation, &mut record)?;
                if !is_no_instruction(record.code) {
                    let yields = body.instruction(record.code, record.operands.iter().copied())?;
                    body.next = body.next.wrapping_add(yields.into());
                    body.node.instructions += 1;
                }
            }
        }
    }
    body.values.truncate(outer_count);
    Ok(body.node)
}

impl Body<'_> {
    /// Returns whether the instruction yields a value.
    fn instruction(&mut self, code: u64, mut operands: Operands) -> Result<bool> {
        match code {
            CALL | INVOKE => self.call(code, operands),
            PHI => {
                // Pairs of a signed value and a block follow the type; flags may be left over.
                let pairs = operands.len().saturating_sub(1) / 2;
                for value in operands.skip(1).step_by(2).take(pairs).filter(|value| value & 1 == 0)
                {
                    self.visit(self.absolute(value >> 1), Use::Address)?;
                }
                Ok(true)
            }
            OPERAND_BUNDLE => {
                operands.next();
                while let Some(first) = operands.clone().next() {
                    match first {
                        METADATA_MARK => drop(operands.nth(1)),
                        _ => self.walk("T", &mut operands, Use::Address)?,
                    }
                }
                Ok(false)
            }
            _ => {
                let (pattern, yields) =
                    shape(code).ok_or(Error("it has an instruction that offlink does not know"))?;
                self.walk(pattern, &mut operands, Use::Address)?;
                Ok(yields)
            }
        }
    }

    fn call(&mut self, code: u64, mut operands: Operands) -> Result<bool> {
        let short = || Error("a call is too short");
        let convention = operands.nth(1).ok_or_else(short)?;
        let skipped = if code == INVOKE { 2 } else { usize::from(convention & HAS_FLAGS != 0) };
        let signature = self.types.signature(operands.nth(skipped).ok_or_else(short)?)?;
        let callee = self.absolute(operands.clone().next().ok_or_else(short)?);
        let is_direct = self.values.is_global(callee.into());
        self.node.calls_indirectly |= !is_direct && !self.values.is_assembly(callee.into());
        self.walk("T", &mut operands, if is_direct { Use::Call } else { Use::Address })?;
        let how = if is_direct { Use::ArgumentOf(callee) } else { Use::Address };
        for &parameter in signature.parameters {
            self.walk(if self.types.is_value(parameter) { "V" } else { "-" }, &mut operands, how)?;
        }
        self.walk("*T", &mut operands, how)?;
        Ok(signature.returns_value)
    }

    fn walk(&mut self, pattern: &str, operands: &mut Operands, how: Use) -> Result<()> {
        let (once, repeated) = pattern.split_once('*').unwrap_or((pattern, ""));
        for (position, kind) in once.bytes().chain(repeated.bytes().cycle()).enumerate() {
            let Some(operand) = operands.next() else {
                return if position < once.len() {
                    Err(Error("an instruction is too short"))
                } else {
                    Ok(())
                };
            };
            let value = self.absolute(operand);
            match kind {
                b'-' => {}
                b'T' if value >= self.next => drop(operands.next()),
                _ => self.visit(value, how)?,
            }
        }
        Ok(())
    }

    /// A value that is defined later wraps around.
    fn absolute(&self, relative: u64) -> u32 {
        self.next.wrapping_sub(relative as u32)
    }

    fn visit(&mut self, value: u32, how: Use) -> Result<()> {
        self.values.visit(value.into(), how, &mut self.node.uses)
    }
}
