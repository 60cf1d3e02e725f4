//! Writes a copy of a bitcode file in which only the records of globals differ.
//!
//! Instructions are never encoded again, so a definition has to stay one.
//! Whatever holds file offsets or repeats the globals' properties is left out: LLVM does without it
//! or builds it again. That includes the summary, so the copy always takes part in full LTO, also if
//! the original was compiled for ThinLTO.

use crate::Result;
use crate::codes::*;
use crate::file::{Bitcode, MAGIC, TOP_LEVEL_WIDTH};
use crate::global::Global;
use crate::stream::{Block, BlockInfo, BlockWriter, Cursor, Item, Record};

impl<'data> Bitcode<'data> {
    /// A copy of the file after `edit` has seen each global, in order.
    pub fn rewrite(&self, mut edit: impl FnMut(&mut Global<'data>)) -> Result<Vec<u8>> {
        let mut file = BlockWriter::new(TOP_LEVEL_WIDTH);
        file.bits.aligned_bytes(MAGIC);
        let mut strings = self.strings.to_vec();
        for &block in &self.blocks {
            match block.id {
                SYMTAB_BLOCK_ID => {}
                // Before LLVM 5, as in CUDA's libdevice, the names are in the value table.
                _ if self.strings.is_empty() => file.block(block),
                MODULE_BLOCK_ID => {
                    let body = self.rewrite_module(block, &mut edit, &mut strings)?;
                    file.block(Block { body: &body, ..block });
                }
                STRTAB_BLOCK_ID => {
                    file.nested(STRTAB_BLOCK_ID, |table| {
                        table.only_blob(STRTAB_BLOB, &[], &strings)
                    });
                }
                _ => file.block(block),
            }
        }
        Ok(file.bits.finish())
    }

    fn rewrite_module(
        &self,
        module: Block<'data>,
        edit: &mut impl FnMut(&mut Global<'data>),
        strings: &mut Vec<u8>,
    ) -> Result<Vec<u8>> {
        let mut cursor = Cursor::new(module, &BlockInfo::default());
        let (mut out, mut record) = (BlockWriter::new(module.width), Record::default());
        loop {
            let start = cursor.position();
            match cursor.next()? {
                None => return Ok(out.end()),
                Some(Item::Abbreviation) => out.bits.copy(module.body, start..cursor.position())?,
                Some(Item::Block(block)) => match block.id {
                    VALUE_SYMTAB_BLOCK_ID
                    | USELIST_BLOCK_ID
                    | GLOBALVAL_SUMMARY_BLOCK_ID
                    | FULL_LTO_GLOBALVAL_SUMMARY_BLOCK_ID => {}
                    _ => out.block(block),
                },
                Some(Item::Record(abbreviation)) => {
                    cursor.read(abbreviation, &mut record)?;
                    if let Some(mut global) = Global::read(&record, self.strings)? {
                        edit(&mut global);
                        global.store_new_name(strings);
                        out.record(global.kind.code(), &global.fields);
                    } else if !matches!(record.code, MODULE_CODE_VSTOFFSET | MODULE_CODE_HASH) {
                        out.record(record.code, &record.operands);
                    }
                }
            }
        }
    }
}
