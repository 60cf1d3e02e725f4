//! As much of the type table as it takes to number values: the shapes of functions.

use crate::module::Module;
use crate::stream::Record;
use crate::{Error, Result};

const TYPES_BLOCK: u64 = 17;
const ENTRY_COUNT: u64 = 1;
const VOID: u64 = 2;
const LABEL: u64 = 5;
const METADATA: u64 = 16;
const STRUCT_NAME: u64 = 19;
const FUNCTION: u64 = 21;
const LAST_KNOWN: u64 = 26;

/// The code and, for a function, the operands of each type's record.
pub(super) struct Types(Vec<(u64, Vec<u64>)>);

pub(super) struct Signature<'types> {
    pub returns_value: bool,
    pub parameters: &'types [u64],
}

impl Types {
    pub fn read(module: &Module) -> Result<Self> {
        let (mut types, mut record) = (Vec::new(), Record::default());
        for mut cursor in module.cursors(TYPES_BLOCK) {
            while cursor.next_record(&mut record)? {
                match record.code {
                    ENTRY_COUNT | STRUCT_NAME => {}
                    FUNCTION => types.push((FUNCTION, record.operands.clone())),
                    code @ ..=LAST_KNOWN => types.push((code, Vec::new())),
                    _ => return Err(Error("it has a type that offlink does not know")),
                }
            }
        }
        Ok(Self(types))
    }

    pub fn signature(&self, id: u64) -> Result<Signature<'_>> {
        match self.0.get(id as usize).map(|(code, operands)| (*code, &operands[..])) {
            Some((FUNCTION, [_is_variadic, result, parameters @ ..])) => {
                Ok(Signature { returns_value: self.code(*result) != Some(VOID), parameters })
            }
            _ => Err(Error("a function has another type")),
        }
    }

    /// Whether an operand of this type is numbered among the values.
    pub fn is_value(&self, id: u64) -> bool {
        !matches!(self.code(id), Some(LABEL | METADATA))
    }

    fn code(&self, id: u64) -> Option<u64> {
        self.0.get(id as usize).map(|entry| entry.0)
    }
}
