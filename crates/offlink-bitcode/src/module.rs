//! One module: its globals, and the few things that are read from its inner blocks.

use std::collections::BTreeSet;

use crate::bits::slice;
use crate::codes::*;
use crate::global::Global;
use crate::stream::{Block, BlockInfo, Cursor, Item, Record};
use crate::{Error, Result};

pub(crate) const FIRST_VERSION_WITH_STRING_TABLE: u64 = 2;
/// The shape of an attribute that has a string for its key and another for its value.
const STRING_ATTRIBUTE_WITH_VALUE: u8 = 4;

/// The outer records of a module. Function bodies and metadata stay unread.
pub struct Module<'data> {
    /// The target triple.
    pub triple: Vec<u8>,
    /// The data layout.
    pub data_layout: Vec<u8>,
    /// The path of the file that it was compiled from.
    pub source_path: Vec<u8>,
    /// Its top-level assembly code.
    pub assembly: Vec<u8>,
    /// The globals, in the order of their value numbers. Empty for files from before LLVM 5.
    pub globals: Vec<Global<'data>>,
    section_names: Vec<Vec<u8>>,
    comdat_names: Vec<&'data [u8]>,
    /// The code of the first record that may be a global of a kind that is missing from `globals`.
    unknown_record: Option<u64>,
    blocks: Vec<Block<'data>>,
    pub(crate) info: BlockInfo,
    /// The block that says which LLVM wrote it.
    pub(crate) identification: Option<Block<'data>>,
}

impl<'data> Module<'data> {
    pub(crate) fn read(block: Block<'data>, strings: &'data [u8]) -> Result<Self> {
        let mut module = Self {
            triple: Vec::new(),
            data_layout: Vec::new(),
            source_path: Vec::new(),
            assembly: Vec::new(),
            globals: Vec::new(),
            section_names: Vec::new(),
            comdat_names: Vec::new(),
            unknown_record: None,
            blocks: Vec::new(),
            info: BlockInfo::default(),
            identification: None,
        };
        let mut cursor = Cursor::new(block, &module.info);
        let (mut record, mut has_string_table) = (Record::default(), false);
        while let Some(item) = cursor.next()? {
            match item {
                Item::Block(inner) if inner.id == BLOCKINFO_BLOCK_ID => {
                    module.info = BlockInfo::read(inner)?;
                }
                Item::Block(inner) => module.blocks.push(inner),
                Item::Abbreviation => {}
                Item::Record(abbreviation) => {
                    cursor.read(abbreviation, &mut record)?;
                    if record.code == MODULE_CODE_VERSION {
                        has_string_table = record.operand(0)? >= FIRST_VERSION_WITH_STRING_TABLE;
                    } else {
                        module.add_record(&record, has_string_table.then_some(strings))?;
                    }
                }
            }
        }
        Ok(module)
    }

    /// Without `strings`, globals have their names elsewhere and are not read.
    fn add_record(&mut self, record: &Record, strings: Option<&'data [u8]>) -> Result<()> {
        match (record.code, strings) {
            (MODULE_CODE_TRIPLE, _) => self.triple = record.text(),
            (MODULE_CODE_DATALAYOUT, _) => self.data_layout = record.text(),
            (MODULE_CODE_SOURCE_FILENAME, _) => self.source_path = record.text(),
            (MODULE_CODE_ASM, _) => self.assembly.extend(record.text()),
            (MODULE_CODE_SECTIONNAME, _) => self.section_names.push(record.text()),
            (
                MODULE_CODE_DEPLIB
                | MODULE_CODE_GCNAME
                | MODULE_CODE_VSTOFFSET
                | MODULE_CODE_HASH
                | MODULE_CODE_ASM_PROPERTY
                | MODULE_CODE_GUIDLIST,
                _,
            )
            | (_, None) => {}
            (MODULE_CODE_COMDAT, Some(strings)) => {
                self.comdat_names.push(slice(strings, record.operand(0)?, record.operand(1)?)?);
            }
            (code, Some(strings)) => match Global::read(record, strings)? {
                Some(global) => self.globals.push(global),
                None => self.unknown_record = self.unknown_record.or(Some(code)),
            },
        }
        Ok(())
    }

    /// Fails if [`Self::globals`] may lack one, which would shift the number of every later value.
    pub fn check_all_globals_known(&self) -> Result<()> {
        match self.unknown_record {
            Some(code) => Err(Error::UnknownRecord { what: "a module", code }),
            None => Ok(()),
        }
    }

    /// Whether it was compiled for ThinLTO.
    pub fn is_thin(&self) -> bool {
        self.blocks.iter().any(|block| block.id == GLOBALVAL_SUMMARY_BLOCK_ID)
    }

    /// Whether it has a summary, for ThinLTO or for full LTO.
    pub fn has_summary(&self) -> bool {
        self.is_thin()
            || self.blocks.iter().any(|block| block.id == FULL_LTO_GLOBALVAL_SUMMARY_BLOCK_ID)
    }

    /// Whether assembly code, at the top or in a function, may have the assembler read a file.
    pub fn includes_a_file(&self) -> Result<bool> {
        let includes = |text: &[u8]| {
            let text = String::from_utf8_lossy(text).to_lowercase();
            text.contains(".incbin") || text.contains(".include")
        };
        let mut record = Record::default();
        for body in self.cursors(FUNCTION_BLOCK_ID) {
            let Some(mut constants) = self.constants_of(body)? else { continue };
            while constants.next_record(&mut record)? {
                if record.code == CST_CODE_INLINEASM && includes(&record.text()) {
                    return Ok(true);
                }
            }
        }
        Ok(includes(&self.assembly))
    }

    /// A function's own constants, which come before its first instruction.
    fn constants_of(&self, mut body: Cursor<'data>) -> Result<Option<Cursor<'data>>> {
        loop {
            match body.next()? {
                Some(Item::Block(block)) if block.id == CONSTANTS_BLOCK_ID => {
                    return Ok(Some(Cursor::new(block, &self.info)));
                }
                Some(Item::Record(abbreviation)) => {
                    let (code, _) = body.read_with(abbreviation, drop)?;
                    if code != FUNC_CODE_DECLAREBLOCKS {
                        return Ok(None);
                    }
                }
                None => return Ok(None),
                Some(_) => {}
            }
        }
    }

    /// The section that `global` is placed in, if it names one.
    pub fn section_of(&self, global: &Global) -> Option<&[u8]> {
        self.section_names.get(global.section()?).map(Vec::as_slice)
    }

    /// The name of the COMDAT group that `global` is in, if any.
    pub fn comdat_of(&self, global: &Global) -> Option<&'data [u8]> {
        self.comdat_names.get(global.comdat()?).copied()
    }

    /// The contents of the byte arrays in the section `name`. They start at any bit, so are copied.
    pub fn arrays_in_section(&self, name: &[u8]) -> Result<Vec<Vec<u8>>> {
        self.check_all_globals_known()?;
        let placed = self.globals.iter().filter(|global| self.section_of(global) == Some(name));
        let mut wanted: BTreeSet<u64> = placed.filter_map(Global::initializer).collect();
        let (mut arrays, mut value) = (Vec::new(), self.globals.len() as u64);
        for mut cursor in self.cursors(CONSTANTS_BLOCK_ID) {
            while !wanted.is_empty()
                && let Some(item) = cursor.next()?
            {
                let Item::Record(abbreviation) = item else { continue };
                let mut bytes = Vec::new();
                let (code, _) = if wanted.contains(&value) {
                    cursor.read_with(abbreviation, |byte| bytes.push(byte as u8))?
                } else {
                    cursor.read_with(abbreviation, drop)?
                };
                if code == CST_CODE_SETTYPE {
                    continue;
                }
                if wanted.remove(&value) {
                    match code {
                        CST_CODE_STRING => arrays.push(bytes),
                        CST_CODE_CSTRING => {
                            bytes.push(0);
                            arrays.push(bytes);
                        }
                        // An array that is empty, or all zeros, holds no object.
                        CST_CODE_NULL | CST_CODE_UNDEF | CST_CODE_POISON => {}
                        _ => {
                            return Err(Error::Malformed(
                                "an embedded object is not an array of bytes",
                            ));
                        }
                    }
                }
                value += 1;
            }
        }
        if !wanted.is_empty() {
            return Err(Error::Malformed("an embedded object has no contents"));
        }
        Ok(arrays)
    }

    /// The values that the string attribute `key`, such as `target-features`, has in any function.
    pub fn attribute_values(&self, key: &[u8]) -> Result<Vec<Vec<u8>>> {
        // A pair is stored as its shape, the key, 0, the value, 0, among attributes of other shapes.
        let marker: Vec<u64> = [&[STRING_ATTRIBUTE_WITH_VALUE], key, &[0]]
            .concat()
            .into_iter()
            .map(u64::from)
            .collect();
        let (mut values, mut record) = (Vec::new(), Record::default());
        for mut cursor in self.cursors(PARAMATTR_GROUP_BLOCK_ID) {
            while cursor.next_record(&mut record)? {
                let mut windows = record.operands.windows(marker.len());
                if let Some(at) = windows.position(|window| window == marker) {
                    let value = record.operands[at + marker.len()..].iter();
                    values.push(value.take_while(|&&c| c != 0).map(|&c| c as u8).collect());
                }
            }
        }
        Ok(values)
    }

    /// Whether a compile unit asks for more debug information than line directives.
    pub fn has_debug_sections(&self) -> Result<bool> {
        const EMISSION_KIND: usize = 8;
        const FULL_DEBUG: u64 = 1;
        const LINE_TABLES_ONLY: u64 = 2;
        let mut record = Record::default();
        for mut cursor in self.cursors(METADATA_BLOCK_ID) {
            while cursor.next_record(&mut record)? {
                if record.code == METADATA_COMPILE_UNIT
                    && matches!(record.operand(EMISSION_KIND)?, FULL_DEBUG | LINE_TABLES_ONLY)
                {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    pub(crate) fn cursors(&self, id: u64) -> impl Iterator<Item = Cursor<'data>> {
        self.blocks(id).map(|block| Cursor::new(block, &self.info))
    }

    pub(crate) fn blocks(&self, id: u64) -> impl Iterator<Item = Block<'data>> {
        self.blocks.iter().copied().filter(move |block| block.id == id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stream::BlockWriter;

    /// A module with one record of `code`, shaped like a global's, and then one embedded object.
    fn embedded_after(code: u64) -> Result<Vec<Vec<u8>>> {
        let is_global =
            [MODULE_CODE_FUNCTION, MODULE_CODE_ALIAS, MODULE_CODE_IFUNC].contains(&code);
        let first_constant = 1 + u64::from(is_global);
        let mut constants = BlockWriter::new(4);
        constants.record(CST_CODE_STRING, &[1, 2, 3]);
        constants.record(CST_CODE_STRING, &[4, 5, 6]);
        let mut module = BlockWriter::new(3);
        module.record(MODULE_CODE_VERSION, &[FIRST_VERSION_WITH_STRING_TABLE]);
        module.record(MODULE_CODE_SECTIONNAME, &[b's'.into()]);
        module.record(code, &[0; 8]);
        module.record(MODULE_CODE_GLOBALVAR, &[0, 0, 0, 0, first_constant + 1, 0, 0, 1]);
        module.block(Block { id: CONSTANTS_BLOCK_ID, width: 4, body: &constants.end() });
        let block = Block { id: MODULE_BLOCK_ID, width: 3, body: &module.end() };
        Module::read(block, b"")?.arrays_in_section(b"s")
    }

    #[test]
    fn a_record_is_counted_as_a_value_or_known_to_be_none_or_refused() {
        for code in MODULE_CODE_TRIPLE..64 {
            let is_known = ![9, 10, 15].contains(&code) && code <= MODULE_CODE_GUIDLIST;
            if !is_known {
                assert_eq!(
                    embedded_after(code),
                    Err(Error::UnknownRecord { what: "a module", code })
                );
            } else if code != MODULE_CODE_GLOBALVAR {
                assert_eq!(embedded_after(code), Ok(vec![vec![1, 2, 3]]), "{code}");
            }
        }
    }
}
