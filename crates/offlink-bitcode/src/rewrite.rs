//! Writes a copy of a bitcode file in which only the records of globals differ.
//!
//! Instructions are never encoded again. Whatever holds file offsets or repeats the globals'
//! properties is left out: LLVM does without it or builds it again. That includes the summary, so
//! the copy always takes part in full LTO, also if the original was compiled for ThinLTO.

use crate::Result;
use crate::file::{Bitcode, MAGIC, MODULE_BLOCK, SYMBOL_TABLE_BLOCK, TOP_LEVEL_WIDTH};
use crate::global::Global;
use crate::module::THIN_SUMMARY_BLOCK;
use crate::stream::{Block, BlockInfo, BlockWriter, Cursor, Item, Record};

const VALUE_TABLE_OFFSET: u64 = 13;
const HASH: u64 = 17;
const VALUE_TABLE_BLOCK: u64 = 14;
const FULL_SUMMARY_BLOCK: u64 = 24;

impl<'data> Bitcode<'data> {
    /// A copy of the file after `edit` has seen each global.
    pub fn rewrite(&self, mut edit: impl FnMut(&mut Global<'data>)) -> Result<Vec<u8>> {
        let mut file = BlockWriter::new(TOP_LEVEL_WIDTH);
        file.bits.aligned_bytes(MAGIC);
        for &block in &self.blocks {
            match block.id {
                SYMBOL_TABLE_BLOCK => {}
                // Before LLVM 5, as in CUDA's libdevice, the names are in the value table.
                MODULE_BLOCK if self.strings.is_empty() => file.block(block),
                MODULE_BLOCK => {
                    let body = self.rewrite_module(block, &mut edit)?;
                    file.block(Block { body: &body, ..block });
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
    ) -> Result<Vec<u8>> {
        let mut cursor = Cursor::new(module, &BlockInfo::default());
        let (mut out, mut record) = (BlockWriter::new(module.width), Record::default());
        loop {
            let start = cursor.position();
            match cursor.next()? {
                None => return Ok(out.end()),
                Some(Item::Abbreviation) => out.bits.copy(module.body, start..cursor.position())?,
                Some(Item::Block(block)) => match block.id {
                    VALUE_TABLE_BLOCK | THIN_SUMMARY_BLOCK | FULL_SUMMARY_BLOCK => {}
                    _ => out.block(block),
                },
                Some(Item::Record(abbreviation)) => {
                    cursor.read(abbreviation, &mut record)?;
                    if let Some(mut global) = Global::read(&record, self.strings)? {
                        edit(&mut global);
                        out.record(record.code, &global.fields);
                    } else if !matches!(record.code, VALUE_TABLE_OFFSET | HASH) {
                        out.record(record.code, &record.operands);
                    }
                }
            }
        }
    }
}
