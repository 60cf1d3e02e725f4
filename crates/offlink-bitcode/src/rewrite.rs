//! Writes a copy of a bitcode file in which only the records of globals differ.
//!
//! Instructions are never encoded again; the body of a function that becomes a declaration is left
//! out. So is whatever holds file offsets or repeats the globals' properties: LLVM does without it
//! or builds it again. That includes the summary, so the copy always takes part in full LTO, also if
//! the original was compiled for ThinLTO.

use std::collections::VecDeque;

use crate::Result;
use crate::codes::*;
use crate::file::{Bitcode, MAGIC, TOP_LEVEL_WIDTH};
use crate::global::{Global, GlobalKind};
use crate::stream::{Block, BlockInfo, BlockWriter, Cursor, Item, Record};

/// As LLVM writes it.
const STRTAB_WIDTH: u32 = 3;

/// Which entries of one list of named metadata to keep.
#[derive(Clone, Copy, Debug)]
pub struct ListFilter<'a> {
    /// The list's name.
    pub name: &'a str,
    /// For each entry, whether it stays.
    pub keep: &'a [bool],
}

impl<'data> Bitcode<'data> {
    /// A copy of the file after `edit` has seen each global, in order.
    pub fn rewrite(&self, edit: impl FnMut(&mut Global<'data>)) -> Result<Vec<u8>> {
        self.rewrite_filtered(edit, None)
    }

    /// The same, with entries taken out of a list of metadata.
    pub fn rewrite_filtered(
        &self,
        mut edit: impl FnMut(&mut Global<'data>),
        filter: Option<ListFilter>,
    ) -> Result<Vec<u8>> {
        let mut file = BlockWriter::new(TOP_LEVEL_WIDTH);
        file.bits.aligned_bytes(MAGIC);
        let mut strings = self.strings.to_vec();
        for &block in &self.blocks {
            match block.id {
                SYMTAB_BLOCK_ID => {}
                // Before LLVM 5, as in CUDA's libdevice, the names are in the value table.
                _ if self.strings.is_empty() => file.block(block),
                MODULE_BLOCK_ID => {
                    let body = self.rewrite_module(block, &mut edit, filter, &mut strings)?;
                    file.block(Block { body: &body, ..block });
                }
                STRTAB_BLOCK_ID => {
                    let mut table = BlockWriter::new(STRTAB_WIDTH);
                    table.only_blob(STRTAB_BLOB, &strings);
                    file.block(Block { body: &table.end(), width: STRTAB_WIDTH, ..block });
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
        filter: Option<ListFilter>,
        strings: &mut Vec<u8>,
    ) -> Result<Vec<u8>> {
        let mut cursor = Cursor::new(module, &BlockInfo::default());
        let (mut out, mut record) = (BlockWriter::new(module.width), Record::default());
        // For each body to come, whether it stays.
        let mut bodies = VecDeque::new();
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
                    FUNCTION_BLOCK_ID => {
                        let stays = bodies.pop_front().unwrap_or(true);
                        if stays {
                            out.block(block);
                        }
                    }
                    METADATA_BLOCK_ID if let Some(filter) = filter => {
                        out.block(Block { body: &filtered(block, filter)?, ..block })
                    }
                    _ => out.block(block),
                },
                Some(Item::Record(abbreviation)) => {
                    cursor.read(abbreviation, &mut record)?;
                    if let Some(mut global) = Global::read(&record, self.strings)? {
                        let had_body =
                            global.kind == GlobalKind::Function && global.is_definition();
                        edit(&mut global);
                        if had_body {
                            bodies.push_back(global.is_definition());
                        }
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

/// The lists follow all blobs and the index, so everything that counts bits keeps its place.
fn filtered(block: Block, filter: ListFilter) -> Result<Vec<u8>> {
    let mut cursor = Cursor::new(block, &BlockInfo::default());
    let mut out = BlockWriter::new(block.width);
    let mut record = Record::default();
    // A list's record follows that of its name.
    let mut is_wanted = false;
    let mut start = 0;
    while cursor.next_record(&mut record)? {
        if record.code == METADATA_NAMED_NODE && is_wanted {
            let mut kept = Vec::new();
            for (&node, &stays) in record.operands.iter().zip(filter.keep) {
                if stays {
                    kept.push(node);
                }
            }
            out.record(METADATA_NAMED_NODE, &kept);
        } else {
            out.bits.copy(block.body, start..cursor.position())?;
        }
        is_wanted = record.code == METADATA_NAME && record.text() == filter.name.as_bytes();
        start = cursor.position();
    }
    Ok(out.end())
}
