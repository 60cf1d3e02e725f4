//! One module: its globals, and the few things that are read from its inner blocks.

use std::collections::BTreeSet;

use crate::global::Global;
use crate::stream::{Block, BlockInfo, Cursor, Item, Record};
use crate::{Error, Result};

const VERSION: u64 = 1;
const TRIPLE: u64 = 2;
const DATA_LAYOUT: u64 = 3;
const ASSEMBLY: u64 = 4;
const SECTION_NAME: u64 = 5;

const ATTRIBUTE_GROUPS_BLOCK: u64 = 10;
pub(crate) const CONSTANTS_BLOCK: u64 = 11;
pub(crate) const FUNCTION_BLOCK: u64 = 12;
pub(crate) const METADATA_BLOCK: u64 = 15;
pub(crate) const THIN_SUMMARY_BLOCK: u64 = 20;

const SET_TYPE: u64 = 1;
const STRING: u64 = 8;
const C_STRING: u64 = 9;
pub(crate) const INLINE_ASSEMBLY: u64 = 30;
const COUNT_OF_BLOCKS: u64 = 1;

/// The outer records of a module. Function bodies and metadata stay unread.
pub struct Module<'data> {
    /// The target triple.
    pub triple: Vec<u8>,
    /// The data layout.
    pub data_layout: Vec<u8>,
    /// Its top-level assembly code.
    pub assembly: Vec<u8>,
    /// The globals, in the order of their value numbers. Empty for files from before LLVM 5.
    pub globals: Vec<Global<'data>>,
    section_names: Vec<Vec<u8>>,
    blocks: Vec<Block<'data>>,
    pub(crate) info: BlockInfo,
}

impl<'data> Module<'data> {
    pub(crate) fn read(block: Block<'data>, strings: &'data [u8]) -> Result<Self> {
        let mut module = Self {
            triple: Vec::new(),
            data_layout: Vec::new(),
            assembly: Vec::new(),
            globals: Vec::new(),
            section_names: Vec::new(),
            blocks: Vec::new(),
            info: BlockInfo::default(),
        };
        let mut cursor = Cursor::new(block, &module.info);
        let (mut record, mut has_string_table) = (Record::default(), false);
        while let Some(item) = cursor.next()? {
            match item {
                Item::Block(inner) if inner.id == BlockInfo::BLOCK => {
                    module.info = BlockInfo::read(inner)?;
                }
                Item::Block(inner) => module.blocks.push(inner),
                Item::Abbreviation => {}
                Item::Record(abbreviation) => {
                    cursor.read(abbreviation, &mut record)?;
                    match record.code {
                        VERSION => has_string_table = record.operand(0)? >= 2,
                        TRIPLE => module.triple = record.text(),
                        DATA_LAYOUT => module.data_layout = record.text(),
                        ASSEMBLY => module.assembly = record.text(),
                        SECTION_NAME => module.section_names.push(record.text()),
                        _ if has_string_table => {
                            module.globals.extend(Global::read(&record, strings)?);
                        }
                        _ => {}
                    }
                }
            }
        }
        Ok(module)
    }

    /// Whether it was compiled for ThinLTO.
    pub fn is_thin(&self) -> bool {
        self.blocks.iter().any(|block| block.id == THIN_SUMMARY_BLOCK)
    }

    /// Whether assembly code, at the top or in a function, may have the assembler read a file.
    pub fn includes_a_file(&self) -> Result<bool> {
        let includes = |text: &[u8]| {
            let text = String::from_utf8_lossy(text).to_lowercase();
            text.contains(".incbin") || text.contains(".include")
        };
        let mut record = Record::default();
        for body in self.cursors(FUNCTION_BLOCK) {
            let Some(mut constants) = self.constants_of(body)? else { continue };
            while constants.next_record(&mut record)? {
                if record.code == INLINE_ASSEMBLY && includes(&record.text()) {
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
                Some(Item::Block(block)) if block.id == CONSTANTS_BLOCK => {
                    return Ok(Some(Cursor::new(block, &self.info)));
                }
                Some(Item::Record(form)) if body.read_with(form, drop)?.0 != COUNT_OF_BLOCKS => {
                    return Ok(None);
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

    /// The contents of the byte arrays in the section `name`. They start at any bit, so are copied.
    pub fn arrays_in_section(&self, name: &[u8]) -> Result<Vec<Vec<u8>>> {
        let placed = self.globals.iter().filter(|global| self.section_of(global) == Some(name));
        let mut wanted: BTreeSet<u64> = placed.filter_map(Global::initializer).collect();
        let (mut arrays, mut value) = (Vec::new(), self.globals.len() as u64);
        for mut cursor in self.cursors(CONSTANTS_BLOCK) {
            while !wanted.is_empty()
                && let Some(item) = cursor.next()?
            {
                let Item::Record(abbreviation) = item else { continue };
                let mut bytes = Vec::new();
                let (code, _) = match wanted.contains(&value) {
                    true => cursor.read_with(abbreviation, |byte| bytes.push(byte as u8))?,
                    false => cursor.read_with(abbreviation, drop)?,
                };
                if code == SET_TYPE {
                    continue;
                }
                // An empty array is written as a null value, and holds nothing.
                if wanted.remove(&value) && matches!(code, STRING | C_STRING) {
                    bytes.extend((code == C_STRING).then_some(0));
                    arrays.push(bytes);
                }
                value += 1;
            }
        }
        if !wanted.is_empty() {
            return Err(Error("an embedded object has no contents"));
        }
        Ok(arrays)
    }

    /// The values that the string attribute `key`, such as `target-features`, has in any function.
    pub fn attribute_values(&self, key: &[u8]) -> Result<Vec<Vec<u8>>> {
        // A pair is stored as 4, the key, 0, the value, 0, among attributes of other shapes.
        let marker: Vec<u64> = [&[4], key, &[0]].concat().into_iter().map(u64::from).collect();
        let (mut values, mut record) = (Vec::new(), Record::default());
        for mut cursor in self.cursors(ATTRIBUTE_GROUPS_BLOCK) {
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
        const COMPILE_UNIT: u64 = 20;
        const EMISSION_KIND: usize = 8;
        let mut record = Record::default();
        for mut cursor in self.cursors(METADATA_BLOCK) {
            while cursor.next_record(&mut record)? {
                // Full information, or line tables.
                if record.code == COMPILE_UNIT && matches!(record.operand(EMISSION_KIND)?, 1 | 2) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    pub(crate) fn cursors(&self, id: u64) -> impl Iterator<Item = Cursor<'data>> {
        let blocks = self.blocks.iter().filter(move |block| block.id == id);
        blocks.map(|&block| Cursor::new(block, &self.info))
    }
}
