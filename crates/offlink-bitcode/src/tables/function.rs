//! The body of one function, decoded.

use std::ops::Range;

use super::Tables;
use super::constants::{self, Constant};
use super::instruction::{self, Operand};
use super::metadata::MetadataTable;
use crate::codes::*;
use crate::stream::{BlockInfo, Cursor, Item, Record};
use crate::{Error, Result};

#[derive(Default)]
pub struct Function<'data> {
    pub parameters: usize,
    /// The constants that only it uses.
    pub constants: Vec<Constant>,
    /// The same for metadata.
    pub metadata: MetadataTable<'data>,
    /// The records that attach metadata to it and its instructions.
    pub attachments: Vec<Vec<u64>>,
    statements: Vec<Stored>,
    operands: Vec<Operand>,
}

struct Stored {
    code: u64,
    yields: bool,
    operands: Range<usize>,
}

/// An instruction, or a record that says something of the one before or after it.
#[derive(Clone, Copy)]
pub struct Statement<'a> {
    pub code: u64,
    /// Whether it has a result, which takes the next number.
    pub yields: bool,
    pub operands: &'a [Operand],
}

impl<'data> Function<'data> {
    /// The names of local values and the order of use lists are passed over: they change no code.
    pub fn read(
        mut cursor: Cursor<'data>,
        own_type: u64,
        tables: &Tables,
        info: &BlockInfo,
    ) -> Result<Self> {
        let parameters = tables.types.signature(own_type)?.parameters.len();
        let mut function = Self { parameters, ..Self::default() };
        let before_constants = tables.globals + tables.constants.len() + parameters;
        let (mut record, mut results) = (Record::default(), 0);
        while let Some(item) = cursor.next()? {
            match item {
                Item::Abbreviation => {}
                Item::Block(block) => function.read_block(block.id, Cursor::new(block, info))?,
                Item::Record(abbreviation) => {
                    cursor.read(abbreviation, &mut record)?;
                    let next_value = (before_constants + function.constants.len() + results) as u32;
                    let (start, operands) = (function.operands.len(), &mut function.operands);
                    let yields = instruction::decode(&record, next_value, &tables.types, operands)?;
                    let operands = start..operands.len();
                    function.statements.push(Stored { code: record.code, yields, operands });
                    results += usize::from(yields);
                }
            }
        }
        Ok(function)
    }

    fn read_block(&mut self, id: u64, mut cursor: Cursor<'data>) -> Result<()> {
        match id {
            // Only the count of basic blocks comes before them.
            CONSTANTS_BLOCK_ID if self.statements.len() > 1 => {
                return Err(Error::Malformed("constants follow instructions"));
            }
            CONSTANTS_BLOCK_ID => constants::read(cursor, &mut self.constants)?,
            METADATA_BLOCK_ID => self.metadata.read(cursor)?,
            METADATA_ATTACHMENT_ID => {
                let mut record = Record::default();
                while cursor.next_record(&mut record)? {
                    self.attachments.push(record.operands.clone());
                }
            }
            VALUE_SYMTAB_BLOCK_ID | USELIST_BLOCK_ID => {}
            _ => return Err(Error::Unsupported("an unknown block in a function")),
        }
        Ok(())
    }

    pub fn statements(&self) -> impl Iterator<Item = Statement<'_>> {
        self.statements.iter().map(|stored| Statement {
            code: stored.code,
            yields: stored.yields,
            operands: &self.operands[stored.operands.clone()],
        })
    }
}
