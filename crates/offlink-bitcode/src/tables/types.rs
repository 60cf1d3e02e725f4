//! The type table: each type's record, size and digest.

use std::ops::Range;

use super::digest::Digest;
use crate::codes::*;
use crate::module::Module;
use crate::stream::Record;
use crate::{Error, Result};

pub struct Types(Vec<Type>);

pub struct Type {
    pub code: u64,
    pub operands: Vec<u64>,
    /// The positions of the operands that are types.
    pub inner_types: Range<usize>,
    /// The name of a target's own type.
    pub name: Vec<u8>,
    /// Of its structure. The name of a struct changes no code.
    digest: u128,
    scalars: u64,
}

pub struct Signature<'types> {
    pub returns_value: bool,
    pub is_variadic: bool,
    pub parameters: &'types [u64],
}

impl Types {
    pub fn read(module: &Module) -> Result<Self> {
        let (mut types, mut record, mut name) = (Self(Vec::new()), Record::default(), Vec::new());
        for mut cursor in module.cursors(TYPE_BLOCK_ID_NEW) {
            while cursor.next_record(&mut record)? {
                match record.code {
                    TYPE_CODE_NUMENTRY => {}
                    TYPE_CODE_STRUCT_NAME => name = record.text(),
                    _ => types.add(&record, std::mem::take(&mut name))?,
                }
            }
        }
        Ok(types)
    }

    /// Pointers are opaque, so each type follows those that it is made of.
    fn add(&mut self, record: &Record, mut name: Vec<u8>) -> Result<()> {
        let (code, count) = (record.code, record.operands.len());
        if code != TYPE_CODE_TARGET_TYPE {
            name = Vec::new();
        }
        let mut digest = Digest::of_code(code);
        digest.add_bytes(&name);
        let (inner_types, copies) = match code {
            TYPE_CODE_ARRAY | TYPE_CODE_VECTOR => (1..2, record.operand(0)?),
            TYPE_CODE_STRUCT_ANON | TYPE_CODE_STRUCT_NAMED | TYPE_CODE_FUNCTION => (1..count, 1),
            TYPE_CODE_TARGET_TYPE => (1..(record.operand(0)? as usize).saturating_add(1), 1),
            TYPE_CODE_VOID
            | TYPE_CODE_FLOAT
            | TYPE_CODE_DOUBLE
            | TYPE_CODE_LABEL
            | TYPE_CODE_OPAQUE
            | TYPE_CODE_INTEGER
            | TYPE_CODE_HALF
            | TYPE_CODE_X86_FP80
            | TYPE_CODE_FP128
            | TYPE_CODE_PPC_FP128
            | TYPE_CODE_METADATA
            | TYPE_CODE_X86_MMX
            | TYPE_CODE_TOKEN
            | TYPE_CODE_BFLOAT
            | TYPE_CODE_X86_AMX
            | TYPE_CODE_OPAQUE_POINTER => (0..0, 1),
            _ => return Err(Error::UnknownRecord { what: "a type", code }),
        };
        let mut scalars = u64::from(inner_types.is_empty());
        for (position, &operand) in record.operands.iter().enumerate() {
            if inner_types.contains(&position) {
                let inner = self.get(operand)?;
                digest.add_digest(inner.digest);
                scalars = scalars.saturating_add(inner.scalars.saturating_mul(copies));
            } else {
                digest.add_number(operand);
            }
        }
        let operands = record.operands.clone();
        self.0.push(Type { code, operands, inner_types, name, digest: digest.finish(), scalars });
        Ok(())
    }

    pub fn get(&self, id: u64) -> Result<&Type> {
        self.0.get(id as usize).ok_or(Error::Malformed("a type is not defined"))
    }

    pub fn digest(&self, id: u64) -> Result<u128> {
        Ok(self.get(id)?.digest)
    }

    pub fn scalars(&self, id: u64) -> Result<u64> {
        Ok(self.get(id)?.scalars)
    }

    pub fn code(&self, id: u64) -> Result<u64> {
        Ok(self.get(id)?.code)
    }

    pub fn signature(&self, id: u64) -> Result<Signature<'_>> {
        let function = self.get(id)?;
        let (TYPE_CODE_FUNCTION, [is_variadic, result, parameters @ ..]) =
            (function.code, &function.operands[..])
        else {
            return Err(Error::Malformed("a function has another type"));
        };
        let returns_value = self.code(*result)? != TYPE_CODE_VOID;
        Ok(Signature { returns_value, is_variadic: *is_variadic != 0, parameters })
    }
}
