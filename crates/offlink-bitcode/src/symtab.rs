//! The table of symbols that LLVM stores for linkers, so that they need not read the IR.

use std::slice::ChunksExact;

use crate::Result;
use crate::bits::{WORD_SIZE, slice, word};
use crate::codes::*;
use crate::global::{Global, GlobalKind, Linkage, Visibility};

/// A global symbol of a bitcode file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Symbol<'data> {
    /// The name that a linker sees.
    pub name: &'data [u8],
    /// Whether it is only referred to.
    pub undefined: bool,
    /// Whether it is weak or link-once.
    pub weak: bool,
    /// Whether it is a tentative definition.
    pub common: bool,
    /// Whether it is hidden from other programs and libraries.
    pub hidden: bool,
    /// Whether it is code.
    pub function: bool,
    /// Whether a linker may drop it although it is visible, as with an inline function.
    pub omittable: bool,
    /// Whether it is in a COMDAT group, of which a linker keeps one copy.
    pub grouped: bool,
}

impl<'data> Symbol<'data> {
    pub(crate) fn of_global(global: &Global<'data>) -> Option<Self> {
        let linkage = global.linkage();
        if linkage.is_local() || global.name.starts_with(b"llvm.") {
            return None;
        }
        Some(Self {
            // A leading 1 marks a name from an `asm` label.
            name: global.name.trim_prefix(b"\x01"),
            undefined: !global.is_definition() || linkage == Linkage::AvailableExternally,
            weak: linkage.is_weak(),
            common: linkage == Linkage::Common,
            hidden: global.visibility() == Visibility::Hidden,
            function: global.kind == GlobalKind::Function,
            omittable: global.is_omittable(),
            grouped: global.comdat().is_some(),
        })
    }
}

pub(crate) struct SymbolTable<'data> {
    table: &'data [u8],
    strings: &'data [u8],
    /// The words in a record of rare properties, whose last two name the section.
    uncommon_words: u64,
}

impl<'data> SymbolTable<'data> {
    // Where the header holds its version, and the offset and count of each array, in words.
    const VERSION: u64 = 0;
    const SYMBOLS: u64 = 7;
    const UNCOMMONS: u64 = 9;
    const DEPENDENT_LIBRARIES: u64 = 17;

    // The record of a symbol, in words.
    const SYMBOL_NAME: u64 = 0;
    const SYMBOL_COMDAT: u64 = 4;
    const SYMBOL_FLAGS: u64 = 5;
    const SYMBOL_WORDS: u64 = 6;
    const VISIBILITY_MASK: u64 = 0b11;
    const NO_COMDAT: u64 = u32::MAX as u64;

    /// A string is an offset into the string table and a length.
    const STRING_WORDS: u64 = 2;

    /// `None` if there is no table, or its version is unknown.
    pub fn new(table: &'data [u8], strings: &'data [u8]) -> Option<Self> {
        let uncommon_words = match word(table, Self::VERSION).ok()? {
            3 => 6,
            4 => 7, // LLVM 23 widened the size of a common symbol
            _ => return None,
        };
        Some(Self { table, strings, uncommon_words })
    }

    pub fn symbols(&self) -> Result<Vec<Symbol<'data>>> {
        let records = self.array(Self::SYMBOLS, Self::SYMBOL_WORDS)?;
        let mut symbols = Vec::with_capacity(records.len());
        for record in records {
            let flags = word(record, Self::SYMBOL_FLAGS)?;
            let flag = |bit: u64| flags & (1 << bit) != 0;
            if flag(FB_global) && !flag(FB_format_specific) {
                symbols.push(Symbol {
                    name: self.string(record, Self::SYMBOL_NAME)?,
                    hidden: flags & Self::VISIBILITY_MASK == Visibility::Hidden as u64,
                    undefined: flag(FB_undefined),
                    weak: flag(FB_weak),
                    common: flag(FB_common),
                    omittable: flag(FB_may_omit),
                    function: flag(FB_executable),
                    grouped: word(record, Self::SYMBOL_COMDAT)? != Self::NO_COMDAT,
                });
            }
        }
        Ok(symbols)
    }

    pub fn section_names(&self) -> Result<Vec<&'data [u8]>> {
        let records = self.array(Self::UNCOMMONS, self.uncommon_words)?;
        records
            .map(|record| self.string(record, self.uncommon_words - Self::STRING_WORDS))
            .collect()
    }

    pub fn dependent_libraries(&self) -> Result<Vec<&'data [u8]>> {
        self.array(Self::DEPENDENT_LIBRARIES, Self::STRING_WORDS)?
            .map(|record| self.string(record, 0))
            .collect()
    }

    fn array(&self, at: u64, record_words: u64) -> Result<ChunksExact<'data, u8>> {
        let (offset, count) = (word(self.table, at)?, word(self.table, at + 1)?);
        let record_size = record_words * WORD_SIZE;
        Ok(slice(self.table, offset, count * record_size)?.chunks_exact(record_size as usize))
    }

    fn string(&self, record: &[u8], at: u64) -> Result<&'data [u8]> {
        slice(self.strings, word(record, at)?, word(record, at + 1)?)
    }
}
