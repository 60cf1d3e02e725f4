//! Gives each operand of an instruction's record its meaning.

use super::types::Types;
use crate::codes::*;
use crate::stream::Record;
use crate::{Error, Result};

/// One operand. Values and metadata have their absolute numbers.
#[derive(Clone, Copy)]
pub enum Operand {
    Value(u32, Role, Counted),
    Type(u64),
    Attributes(u64),
    Scope(u64),
    BundleTag(u64),
    Metadata(u32, Counted),
    /// The statement of the source that an instruction belongs to. Only equality counts, and 0 is none.
    AtomGroup(u64),
    /// An opcode, flags, an alignment, an index or a basic block: the same in any module.
    Literal(u64),
}

/// How a record holds the number of a value or of metadata.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Counted {
    /// Back from the next value, which wraps around for one that is defined later.
    Back,
    /// The same, with a sign in the lowest bit.
    BackWithSign,
    FromZero,
    /// Zero stands for none.
    FromOne,
}

impl Counted {
    pub fn decode(self, stored: u64, next_value: u32) -> u32 {
        match self {
            Self::Back => next_value.wrapping_sub(stored as u32),
            Self::BackWithSign if stored & 1 == 0 => next_value.wrapping_sub((stored >> 1) as u32),
            Self::BackWithSign => next_value.wrapping_add((stored >> 1) as u32),
            Self::FromZero => stored as u32,
            Self::FromOne => (stored as u32).wrapping_sub(1),
        }
    }

    pub fn encode(self, number: u32, next_value: u32) -> u64 {
        match self {
            Self::Back => next_value.wrapping_sub(number).into(),
            Self::BackWithSign if number <= next_value => u64::from(next_value - number) << 1,
            Self::BackWithSign => u64::from(number - next_value) << 1 | 1,
            Self::FromZero => number.into(),
            Self::FromOne => u64::from(number) + 1,
        }
    }
}

/// What an instruction does with a value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// It reads the memory that the value points to.
    Loaded,
    /// Its result points into the same object.
    Base,
    Callee,
    Argument(u32),
    Other,
}

/// How a record holds an operand.
#[derive(Clone, Copy)]
enum Field {
    /// A value, counted back from the next one, and followed by its type if it is defined later.
    Typed(Role),
    /// A value whose type follows from the rest.
    Untyped(Role),
    /// A value that is counted back with a sign.
    Signed,
    /// A constant, by its own number.
    Absolute,
    Type,
    Attributes,
    Scope,
    BundleTag,
    Metadata(Counted),
    AtomGroup,
    Literal,
}

const TYPED: Field = Field::Typed(Role::Other);
const UNTYPED: Field = Field::Untyped(Role::Other);
const TOO_SHORT: Error = Error::Malformed("an instruction is too short");

/// Whether a record of a function only says where in the source something is.
pub fn is_debug_record(code: u64) -> bool {
    matches!(
        code,
        FUNC_CODE_DEBUG_LOC | FUNC_CODE_DEBUG_LOC_AGAIN | FUNC_CODE_DEBUG_RECORD_VALUE
            ..=FUNC_CODE_DEBUG_RECORD_DECLARE_VALUE
    )
}

/// Appends to `operands`, and returns whether the instruction yields a value, whose number is `next_value`.
pub fn decode(
    record: &Record,
    next_value: u32,
    types: &Types,
    operands: &mut Vec<Operand>,
) -> Result<bool> {
    let mut decoder = Decoder { rest: &record.operands, next_value, operands };
    match record.code {
        FUNC_CODE_INST_CALL | FUNC_CODE_INST_INVOKE => decoder.call(record.code, types),
        FUNC_CODE_OPERAND_BUNDLE => decoder.bundle().map(|()| false),
        _ => decoder.plain(record.code),
    }
}

struct Decoder<'a> {
    rest: &'a [u64],
    next_value: u32,
    operands: &'a mut Vec<Operand>,
}

impl Decoder<'_> {
    fn plain(&mut self, code: u64) -> Result<bool> {
        use Field::*;
        const LOADED: Field = Typed(Role::Loaded);
        const BASE: Field = Typed(Role::Base);
        const NODE: Field = Metadata(Counted::FromZero);
        const OPTIONAL_NODE: Field = Metadata(Counted::FromOne);
        // The fields that lead the record, those that then repeat, and whether it yields a value.
        let (leading, repeated, yields): (&[Field], &[Field], bool) = match code {
            FUNC_CODE_INST_BINOP | FUNC_CODE_INST_CMP2 => (&[TYPED, UNTYPED], &[], true),
            // Such a cast has no flags, so its opcode is last.
            FUNC_CODE_INST_CAST if self.rest.last() == Some(&CAST_ADDRSPACECAST) => {
                (&[BASE, Type], &[], true)
            }
            FUNC_CODE_INST_CAST => (&[TYPED, Type], &[], true),
            FUNC_CODE_INST_GEP => (&[Literal, Type, BASE], &[TYPED], true),
            FUNC_CODE_INST_LOAD => (&[LOADED, Type], &[], true),
            FUNC_CODE_INST_LOADATOMIC => {
                (&[LOADED, Type, Literal, Literal, Literal, Scope], &[], true)
            }
            FUNC_CODE_INST_STORE => (&[TYPED, TYPED], &[], false),
            FUNC_CODE_INST_STOREATOMIC => {
                (&[TYPED, TYPED, Literal, Literal, Literal, Scope], &[], false)
            }
            FUNC_CODE_INST_ATOMICRMW => {
                (&[TYPED, TYPED, Literal, Literal, Literal, Scope], &[], true)
            }
            FUNC_CODE_INST_CMPXCHG => {
                (&[TYPED, TYPED, UNTYPED, Literal, Literal, Scope], &[], true)
            }
            FUNC_CODE_INST_FENCE => (&[Literal, Scope], &[], false),
            FUNC_CODE_INST_EXTRACTVAL | FUNC_CODE_INST_UNOP | FUNC_CODE_INST_FREEZE => {
                (&[TYPED], &[], true)
            }
            FUNC_CODE_INST_EXTRACTELT | FUNC_CODE_INST_INSERTVAL => (&[TYPED, TYPED], &[], true),
            FUNC_CODE_INST_INSERTELT | FUNC_CODE_INST_SHUFFLEVEC | FUNC_CODE_INST_VSELECT => {
                (&[TYPED, UNTYPED, TYPED], &[], true)
            }
            FUNC_CODE_INST_PHI => (&[Type], &[Signed, Literal], true),
            FUNC_CODE_INST_ALLOCA => (&[Type, Type, Absolute], &[], true),
            FUNC_CODE_INST_VAARG => (&[Type, UNTYPED, Type], &[], true),
            FUNC_CODE_INST_LANDINGPAD => (&[Type, Literal, Literal], &[Literal, TYPED], true),
            FUNC_CODE_INST_RET | FUNC_CODE_INST_RESUME => (&[], &[TYPED], false),
            FUNC_CODE_INST_BR => (&[Literal], &[Literal, UNTYPED], false),
            FUNC_CODE_INST_SWITCH => (&[Type, UNTYPED, Literal], &[Absolute, Literal], false),
            FUNC_CODE_INST_UNREACHABLE | FUNC_CODE_DECLAREBLOCKS => (&[], &[], false),
            FUNC_CODE_DEBUG_LOC_AGAIN => (&[], &[], false),
            FUNC_CODE_DEBUG_LOC => {
                (&[Literal, Literal, OPTIONAL_NODE, OPTIONAL_NODE], &[Literal, AtomGroup], false)
            }
            FUNC_CODE_DEBUG_RECORD_VALUE_SIMPLE => (&[NODE, NODE, NODE, UNTYPED], &[], false),
            FUNC_CODE_DEBUG_RECORD_VALUE..=FUNC_CODE_DEBUG_RECORD_DECLARE_VALUE => {
                (&[], &[NODE], false)
            }
            _ => return Err(Error::UnknownRecord { what: "an instruction", code }),
        };
        self.fields(leading)?;
        while !repeated.is_empty() && self.rest.len() >= repeated.len() {
            self.fields(repeated)?;
        }
        // What is left are flags, opcodes, alignments and indices.
        self.operands.extend(self.rest.iter().map(|&number| Operand::Literal(number)));
        Ok(yields)
    }

    fn call(&mut self, code: u64, types: &Types) -> Result<bool> {
        self.field(Field::Attributes)?;
        let convention = self.field(Field::Literal)?;
        if code == FUNC_CODE_INST_INVOKE {
            // The blocks that follow it.
            self.fields(&[Field::Literal, Field::Literal])?;
        } else if convention >> CALL_FMF & 1 == 1 {
            self.field(Field::Literal)?;
        }
        let signature = types.signature(self.field(Field::Type)?)?;
        self.field(Field::Typed(Role::Callee))?;
        let mut position = 0;
        for &parameter in signature.parameters {
            self.field(match types.code(parameter)? {
                TYPE_CODE_LABEL => Field::Literal,
                TYPE_CODE_METADATA => Field::Metadata(Counted::Back),
                _ => Field::Untyped(Role::Argument(position)),
            })?;
            position += 1;
        }
        while !self.rest.is_empty() {
            self.field(Field::Typed(Role::Argument(position)))?;
            position += 1;
        }
        Ok(signature.returns_value)
    }

    fn bundle(&mut self) -> Result<()> {
        self.field(Field::BundleTag)?;
        while let Some(&first) = self.rest.first() {
            if first == OB_METADATA {
                self.fields(&[Field::Literal, Field::Metadata(Counted::Back)])?;
            } else {
                self.field(TYPED)?;
            }
        }
        Ok(())
    }

    fn fields(&mut self, fields: &[Field]) -> Result<()> {
        for &field in fields {
            self.field(field)?;
        }
        Ok(())
    }

    /// Decodes one field, and returns its number as the record has it.
    #[inline]
    fn field(&mut self, field: Field) -> Result<u64> {
        let number = *self.rest.split_off_first().ok_or(TOO_SHORT)?;
        let next_value = self.next_value;
        let value = |role, how: Counted| Operand::Value(how.decode(number, next_value), role, how);
        self.operands.push(match field {
            Field::Typed(role) | Field::Untyped(role) => value(role, Counted::Back),
            Field::Signed => value(Role::Other, Counted::BackWithSign),
            Field::Absolute => value(Role::Other, Counted::FromZero),
            Field::Type => Operand::Type(number),
            Field::Attributes => Operand::Attributes(number),
            Field::Scope => Operand::Scope(number),
            Field::BundleTag => Operand::BundleTag(number),
            Field::Metadata(Counted::FromOne) if number == 0 => Operand::Literal(0),
            Field::Metadata(how) => Operand::Metadata(how.decode(number, next_value), how),
            Field::AtomGroup => Operand::AtomGroup(number),
            Field::Literal => Operand::Literal(number),
        });
        if matches!(field, Field::Typed(_))
            && Counted::Back.decode(number, next_value) >= next_value
        {
            self.field(Field::Type)?;
        }
        Ok(number)
    }
}
