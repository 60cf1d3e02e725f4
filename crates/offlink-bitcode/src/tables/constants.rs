//! The records of constants. Only they lead from an instruction to a global.

use std::sync::OnceLock;

use super::digest::Digest;
use super::types::Types;
use crate::codes::*;
use crate::stream::{Cursor, Item};
use crate::{Error, Result};

const TOO_SHORT: Error = Error::Malformed("a constant is too short");

pub struct Constant {
    pub own_type: u64,
    pub code: u64,
    operands: Vec<u64>,
    /// A string's characters, which would take eight times the memory as operands.
    pub text: Vec<u8>,
    layout: Layout,
    digest: OnceLock<u128>,
}

/// What one operand of a constant's record is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Field {
    Literal,
    Type,
    /// A value that it is made of.
    Part,
}

/// The operands that lead a record, and those that repeat to its end.
type Layout = (&'static [Field], &'static [Field]);

pub fn read(mut cursor: Cursor, constants: &mut Vec<Constant>) -> Result<()> {
    let mut current_type = None;
    while let Some(item) = cursor.next()? {
        let Item::Record(abbreviation) = item else { continue };
        let (mut operands, mut text) = (Vec::new(), Vec::new());
        let (code, _) = match cursor.peek_code(abbreviation)? {
            CST_CODE_STRING | CST_CODE_CSTRING => {
                cursor.read_with(abbreviation, |character| text.push(character as u8))?
            }
            _ => cursor.read_with(abbreviation, |operand| operands.push(operand))?,
        };
        if code == CST_CODE_SETTYPE {
            current_type = operands.first().copied();
            continue;
        }
        constants.push(Constant {
            own_type: current_type.ok_or(Error::Malformed("a constant has no type"))?,
            code,
            layout: layout(code, &operands)?,
            operands,
            text,
            digest: OnceLock::new(),
        });
    }
    Ok(())
}

fn layout(code: u64, operands: &[u64]) -> Result<Layout> {
    use Field::*;
    Ok(match code {
        CST_CODE_NULL
        | CST_CODE_INTEGER
        | CST_CODE_UNDEF
        | CST_CODE_POISON
        | CST_CODE_WIDE_INTEGER
        | CST_CODE_FLOAT
        | CST_CODE_STRING
        | CST_CODE_CSTRING
        | CST_CODE_DATA => (&[], &[Literal]),
        CST_CODE_INLINEASM => (&[Type], &[Literal]),
        CST_CODE_AGGREGATE => (&[], &[Part]),
        CST_CODE_CE_BINOP => (&[Literal, Part, Part], &[Literal]),
        CST_CODE_CE_CAST => (&[Literal, Type, Part], &[Literal]),
        CST_CODE_CE_GEP => (&[Type, Literal], &[Type, Part]),
        // After the flags come the width of a range and, up to 64 bits, one operand for each bound.
        CST_CODE_CE_GEP_WITH_INRANGE if *operands.get(2).ok_or(TOO_SHORT)? <= 64 => {
            (&[Type, Literal, Literal, Literal, Literal], &[Type, Part])
        }
        code => return Err(Error::UnknownRecord { what: "a constant", code }),
    })
}

impl Constant {
    pub fn fields(&self) -> impl Iterator<Item = (Field, u64)> {
        let (leading, repeated) = self.layout;
        leading.iter().chain(repeated.iter().cycle()).copied().zip(self.operands.iter().copied())
    }

    pub fn has_parts(&self) -> bool {
        let (leading, repeated) = self.layout;
        leading.contains(&Field::Part) || repeated.contains(&Field::Part)
    }

    pub fn parts(&self) -> impl Iterator<Item = u64> {
        let fields = self.fields().take(if self.has_parts() { usize::MAX } else { 0 });
        fields.filter(|&(field, _)| field == Field::Part).map(|(_, value)| value)
    }

    /// Whether it points into the same object as its first part.
    pub fn is_derived_pointer(&self) -> bool {
        match self.code {
            CST_CODE_CE_GEP | CST_CODE_CE_GEP_WITH_INRANGE => true,
            CST_CODE_CE_CAST => self.operands.first() == Some(&CAST_ADDRSPACECAST),
            _ => false,
        }
    }

    /// The value as bitcode has it: equal integers give equal numbers.
    pub fn integer(&self) -> Option<u64> {
        match self.code {
            CST_CODE_NULL => Some(0),
            CST_CODE_INTEGER => self.operands.first().copied(),
            _ => None,
        }
    }

    /// The text of an assembly statement.
    pub fn assembly(&self) -> Option<Vec<u8>> {
        match (self.code, &self.operands[..]) {
            (CST_CODE_INLINEASM, [_type, _flags, length, rest @ ..]) => {
                Some(rest.iter().take(*length as usize).map(|&character| character as u8).collect())
            }
            _ => None,
        }
    }

    /// Of its type, and of all operands but its parts.
    pub fn digest(&self, types: &Types) -> Result<u128> {
        if let Some(&digest) = self.digest.get() {
            return Ok(digest);
        }
        let mut digest = Digest::of_code(self.code);
        digest.add_digest(types.digest(self.own_type)?);
        digest.add_bytes(&self.text);
        digest.add_number(self.operands.len() as u64);
        for (field, operand) in self.fields() {
            match field {
                Field::Literal => digest.add_number(operand),
                Field::Type => digest.add_digest(types.digest(operand)?),
                Field::Part => {}
            }
        }
        Ok(*self.digest.get_or_init(|| digest.finish()))
    }
}
