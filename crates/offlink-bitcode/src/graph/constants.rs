//! The numbered values of a module and of the function being read. Only constants lead to globals.

use foldhash::HashSet;

use super::digest::Digest;
use super::node::Use;
use super::types::Types;
use crate::codes::*;
use crate::stream::{Cursor, Record};
use crate::{Error, Result};

pub(super) enum Value {
    Global,
    /// The function's parameter at this position.
    Parameter(usize),
    Constant(Constant),
}

pub(super) struct Constant {
    /// Of its type, and of all operands but `parts`.
    pub digest: u128,
    /// The values that it is made of.
    pub parts: Vec<u64>,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// The number as bitcode has it.
    Integer(u64),
    Assembly,
    /// A pointer into the same object as its first part.
    Pointer,
    Other,
}

pub(super) struct Values {
    values: Vec<Value>,
    /// The text of each assembly statement that has been read.
    pub assembly: Vec<Vec<u8>>,
    /// Bounds the work on constants that many globals share.
    budget: u64,
}

impl Values {
    const BUDGET_PER_VALUE: u64 = 10_000;

    pub fn new(globals: usize) -> Self {
        let values = (0..globals).map(|_| Value::Global).collect();
        Self { values, assembly: Vec::new(), budget: 0 }
    }

    pub fn count(&self) -> usize {
        self.values.len()
    }

    /// `None` for the result of an instruction.
    pub fn get(&self, value: u64) -> Option<&Value> {
        self.values.get(value as usize)
    }

    pub fn add_parameters(&mut self, count: usize) {
        self.values.extend((0..count).map(Value::Parameter));
    }

    /// Forgets a function's values.
    pub fn truncate(&mut self, count: usize) {
        self.values.truncate(count);
    }

    pub fn read_constants(&mut self, mut cursor: Cursor, types: &Types) -> Result<()> {
        let (mut record, mut current_type) = (Record::default(), 0);
        while cursor.next_record(&mut record)? {
            if record.code == CST_CODE_SETTYPE {
                current_type = types.digest(record.operand(0)?)?;
                continue;
            }
            if record.code == CST_CODE_INLINEASM {
                // Its type and flags come first, then the length of the text.
                let text = record.operands.iter().skip(3).take(record.operand(2)? as usize);
                self.assembly.push(text.map(|&character| character as u8).collect());
            }
            self.values.push(Value::Constant(read_constant(&record, current_type, types)?));
            self.budget += Self::BUDGET_PER_VALUE + record.operands.len() as u64;
        }
        Ok(())
    }

    pub fn is_global(&self, value: u64) -> bool {
        matches!(self.get(value), Some(Value::Global))
    }

    fn kind(&self, value: u64) -> Option<Kind> {
        match self.get(value)? {
            Value::Constant(constant) => Some(constant.kind),
            Value::Global | Value::Parameter(_) => None,
        }
    }

    pub fn is_assembly(&self, value: u64) -> bool {
        self.kind(value) == Some(Kind::Assembly)
    }

    /// The value as bitcode has it: equal integers give equal numbers.
    pub fn integer(&self, value: u64) -> Option<u64> {
        match self.kind(value)? {
            Kind::Integer(number) => Some(number),
            _ => None,
        }
    }

    /// The digest of a constant that has no parts, such as an array of numbers.
    pub fn digest_of_data(&self, value: u64) -> Option<u128> {
        match self.get(value)? {
            Value::Constant(constant) if constant.parts.is_empty() => Some(constant.digest),
            _ => None,
        }
    }

    /// Adds the globals that `value` is or holds to `uses`, and returns the one that it points into.
    /// That one is used as `how` says; any other has its address taken.
    #[inline]
    pub fn add_uses(
        &mut self,
        value: u64,
        how: Use,
        uses: &mut Vec<(u32, Use)>,
    ) -> Result<Option<u32>> {
        match self.get(value) {
            Some(Value::Global) => {
                uses.push((value as u32, how));
                Ok(Some(value as u32))
            }
            Some(Value::Constant(constant)) if !constant.parts.is_empty() => {
                self.add_uses_of_parts(value, how, uses)
            }
            _ => Ok(None),
        }
    }

    fn add_uses_of_parts(
        &mut self,
        value: u64,
        how: Use,
        uses: &mut Vec<(u32, Use)>,
    ) -> Result<Option<u32>> {
        let (mut pending, mut seen) = (vec![(value, true)], HashSet::default());
        let mut pointee = None;
        while let Some((value, is_base)) = pending.pop() {
            self.budget =
                self.budget.checked_sub(1).ok_or(Error::Unsupported("too entangled constants"))?;
            match self.get(value) {
                Some(Value::Global) if is_base => {
                    uses.push((value as u32, how));
                    pointee = Some(value as u32);
                }
                Some(Value::Global) => uses.push((value as u32, Use::Address)),
                Some(Value::Constant(constant)) if seen.insert((value, is_base)) => {
                    for (position, &part) in constant.parts.iter().enumerate() {
                        pending.push((
                            part,
                            is_base && position == 0 && constant.kind == Kind::Pointer,
                        ));
                    }
                }
                _ => {}
            }
        }
        Ok(pointee)
    }
}

/// What one operand of a constant's record is.
#[derive(Clone, Copy)]
enum Field {
    Literal,
    Type,
    Part,
}

fn read_constant(record: &Record, own_type: u128, types: &Types) -> Result<Constant> {
    use Field::*;
    // The operands that lead the record, and those that repeat to its end.
    let (kind, leading, repeated): (Kind, &[Field], &[Field]) = match record.code {
        CST_CODE_NULL => (Kind::Integer(0), &[], &[Literal]),
        CST_CODE_INTEGER => (Kind::Integer(record.operand(0)?), &[], &[Literal]),
        CST_CODE_UNDEF
        | CST_CODE_POISON
        | CST_CODE_WIDE_INTEGER
        | CST_CODE_FLOAT
        | CST_CODE_STRING
        | CST_CODE_CSTRING
        | CST_CODE_DATA => (Kind::Other, &[], &[Literal]),
        CST_CODE_INLINEASM => (Kind::Assembly, &[Type], &[Literal]),
        CST_CODE_AGGREGATE => (Kind::Other, &[], &[Part]),
        CST_CODE_CE_BINOP => (Kind::Other, &[Literal, Part, Part], &[Literal]),
        CST_CODE_CE_CAST if record.operand(0)? == CAST_ADDRSPACECAST => {
            (Kind::Pointer, &[Literal, Type, Part], &[Literal])
        }
        CST_CODE_CE_CAST => (Kind::Other, &[Literal, Type, Part], &[Literal]),
        CST_CODE_CE_GEP => (Kind::Pointer, &[Type, Literal], &[Type, Part]),
        // After the flags come the width of a range and, up to 64 bits, one operand for each bound.
        CST_CODE_CE_GEP_WITH_INRANGE if record.operand(2)? <= 64 => {
            (Kind::Pointer, &[Type, Literal, Literal, Literal, Literal], &[Type, Part])
        }
        code => return Err(Error::UnknownRecord { what: "a constant", code }),
    };
    let (mut digest, mut parts) = (Digest::of_code(record.code), Vec::new());
    digest.add_digest(own_type);
    digest.add_number(record.operands.len() as u64);
    for (field, &operand) in leading.iter().chain(repeated.iter().cycle()).zip(&record.operands) {
        match field {
            Literal => digest.add_number(operand),
            Type => digest.add_digest(types.digest(operand)?),
            Part => parts.push(operand),
        }
    }
    Ok(Constant { digest: digest.finish(), parts, kind })
}
