//! Follows the pointers in one section, as a linker or the loader would.

use foldhash::HashMap;
use object::LittleEndian as LE;
use object::elf::{self, Rela64};
use object::read::SectionIndex;
use object::read::elf::{Rela, SectionHeader, Sym};

use super::{Elf, Section, is_allocated};
use crate::{Error, Result};

pub(crate) struct Pointers<'file, 'data> {
    file: &'file Elf<'data>,
    /// By offset in the section.
    relocations: HashMap<u64, Relocation>,
    symbols: object::read::elf::SymbolTable<'data, elf::FileHeader64<LE>>,
}

#[derive(Clone, Copy)]
struct Relocation {
    symbol: usize,
    addend: i64,
}

impl<'file, 'data> Pointers<'file, 'data> {
    pub fn of(file: &'file Elf<'data>, index: SectionIndex, section: &Section) -> Result<Self> {
        let (start, size) = (section.sh_addr(LE), section.sh_size(LE));
        let mut relocations = HashMap::default();
        let mut add = |address: u64, symbol: u32, addend| {
            let offset = address.wrapping_sub(start);
            if offset < size {
                relocations.insert(offset, Relocation { symbol: symbol as usize, addend });
            }
        };
        for table in file.sections.iter() {
            let applies = if file.is_relocatable() {
                table.info_link(LE) == index
            } else {
                is_allocated(table)
            };
            if !applies {
                continue;
            }
            if table.sh_type(LE) == elf::SHT_RELA {
                for rela in table.data_as_array::<Rela64<LE>, _>(LE, file.data)? {
                    add(rela.r_offset(LE), rela.r_sym(LE, false), rela.r_addend(LE));
                }
            } else if let Some((compact, _)) = table.crel(LE, file.data)? {
                for crel in compact {
                    let crel = crel?;
                    add(crel.r_offset, crel.r_sym, crel.r_addend);
                }
            }
        }
        let table = if file.is_relocatable() { elf::SHT_SYMTAB } else { elf::SHT_DYNSYM };
        Ok(Self { file, relocations, symbols: file.symbols(table)? })
    }

    pub fn is_relocated(&self, offset: u64) -> bool {
        self.relocations.contains_key(&offset)
    }

    /// What the pointer at `offset`, whose bytes are `stored`, leads to, up to its section's end.
    pub fn follow(&self, offset: u64, stored: u64) -> Result<&'data [u8]> {
        let mut address = stored;
        let mut section_index = None;
        if let Some(&Relocation { symbol, addend }) = self.relocations.get(&offset) {
            address = addend as u64;
            if symbol != 0 {
                let index = object::read::SymbolIndex(symbol);
                let symbol = self.symbols.symbol(index)?;
                address = address.wrapping_add(symbol.st_value(LE));
                section_index = self.symbols.symbol_section(LE, symbol, index)?;
            }
        }
        let holds = |s: &&Section| {
            is_allocated(s)
                && s.sh_type(LE) != elf::SHT_NOBITS
                && address.wrapping_sub(s.sh_addr(LE)) < s.sh_size(LE)
        };
        let section = match section_index {
            Some(index) => Some(self.file.sections.section(index)?),
            None if self.file.is_relocatable() => None,
            None => self.file.sections.iter().find(holds),
        };
        let section = section.ok_or(Error::PointerOutsideFile)?;
        let offset = address.wrapping_sub(section.sh_addr(LE));
        self.file.contents(section)?.get(offset as usize..).ok_or(Error::PointerOutsideFile)
    }
}
