//! The top level of a bitcode file: its modules, string table and symbol table.

use crate::bits::{slice, word};
use crate::codes::*;
use crate::module::Module;
use crate::stream::{Block, BlockInfo, Cursor, Item, Record};
use crate::symtab::{Symbol, SymbolTable};
use crate::{Error, Result};

pub(crate) const MAGIC: &[u8] = b"BC\xc0\xde";
const DARWIN_MAGIC: &[u8] = b"\xde\xc0\x17\x0b";
/// The words of Darwin's wrapper that say where the bitcode is.
const DARWIN_OFFSET: u64 = 2;
const DARWIN_SIZE: u64 = 3;
pub(crate) const TOP_LEVEL_WIDTH: u32 = 2;
const BLOCK_HEADER_BITS: u64 = 64;

/// Whether `data` starts like bitcode.
pub fn is_bitcode(data: &[u8]) -> bool {
    data.starts_with(MAGIC) || data.starts_with(DARWIN_MAGIC)
}

/// A bitcode file. Parsing it reads only the lengths of its outer blocks.
pub struct Bitcode<'data> {
    pub(crate) blocks: Vec<Block<'data>>,
    pub(crate) strings: &'data [u8],
    symbol_table: Option<SymbolTable<'data>>,
}

impl<'data> Bitcode<'data> {
    /// Splits `data` into its outer blocks.
    pub fn parse(mut data: &'data [u8]) -> Result<Self> {
        if data.starts_with(DARWIN_MAGIC) {
            data = slice(data, word(data, DARWIN_OFFSET)?, word(data, DARWIN_SIZE)?)?;
        }
        let body =
            data.strip_prefix(MAGIC).ok_or(Error::Malformed("it does not start with 'BC'"))?;
        let top = Block { id: u64::MAX, width: TOP_LEVEL_WIDTH, body };
        let mut cursor = Cursor::new(top, &BlockInfo::default());
        let mut blocks = Vec::new();
        // Archivers may pad the file.
        while cursor.remaining_bits() >= BLOCK_HEADER_BITS {
            match cursor.next()? {
                Some(Item::Block(block)) => blocks.push(block),
                None => break,
                Some(_) => return Err(Error::Malformed("it has a record outside any block")),
            }
        }
        if !blocks.iter().any(|block| block.id == MODULE_BLOCK_ID) {
            return Err(Error::Malformed("it has no module"));
        }
        let strings = first_record(&blocks, STRTAB_BLOCK_ID)?.blob;
        let table = first_record(&blocks, SYMTAB_BLOCK_ID)?.blob;
        Ok(Self { blocks, strings, symbol_table: SymbolTable::new(table, strings) })
    }

    /// The major version of the LLVM that wrote the file, if it says.
    pub fn llvm_version(&self) -> Option<u32> {
        let producer = first_record(&self.blocks, IDENTIFICATION_BLOCK_ID).ok()?.text();
        let version = str::from_utf8(producer.strip_prefix(b"LLVM")?).ok()?;
        version.split('.').next()?.parse().ok()
    }

    /// The modules. There are two under `-fsplit-lto-unit`, else one.
    pub fn modules(&self) -> Result<Vec<Module<'data>>> {
        let blocks = self.blocks.iter().filter(|block| block.id == MODULE_BLOCK_ID);
        let identification = self.blocks.iter().find(|block| block.id == IDENTIFICATION_BLOCK_ID);
        let mut modules = Vec::new();
        for &block in blocks {
            let mut module = Module::read(block, self.strings)?;
            module.identification = identification.copied();
            modules.push(module);
        }
        Ok(modules)
    }

    /// The symbols as a linker sees them. Some tools write no table; then the modules are read.
    pub fn symbols(&self) -> Result<Vec<Symbol<'data>>> {
        if let Some(table) = &self.symbol_table {
            return table.symbols();
        }
        let modules = self.modules()?;
        for module in &modules {
            module.check_all_globals_known()?;
        }
        Ok(modules.iter().flat_map(|m| &m.globals).filter_map(Symbol::of_global).collect())
    }

    /// False if the symbol table shows, cheaply, that nothing is in a section that `wanted` accepts.
    pub fn may_have_section(&self, wanted: impl Fn(&[u8]) -> bool) -> Result<bool> {
        match &self.symbol_table {
            Some(table) => Ok(table.section_names()?.into_iter().any(wanted)),
            None => Ok(true),
        }
    }

    /// The libraries that `#pragma comment(lib, ...)` names.
    pub fn dependent_libraries(&self) -> Result<Vec<&'data [u8]>> {
        self.symbol_table.as_ref().map_or(Ok(Vec::new()), SymbolTable::dependent_libraries)
    }
}

/// The first record of the first block of kind `id`; an empty one if there is none.
fn first_record<'data>(blocks: &[Block<'data>], id: u64) -> Result<Record<'data>> {
    let mut record = Record::default();
    if let Some(&block) = blocks.iter().find(|block| block.id == id) {
        Cursor::new(block, &BlockInfo::default()).next_record(&mut record)?;
    }
    Ok(record)
}
