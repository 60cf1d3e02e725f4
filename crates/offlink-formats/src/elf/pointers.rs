//! Follows the pointers in one section, as a linker or the loader would.

use foldhash::HashMap;
use object::LittleEndian as LE;
use object::elf;
use object::read::SectionIndex;
use object::read::elf::{Crel, SectionHeader, Sym};

use super::{Elf, Section, is_allocated};
use crate::{Error, Result};

pub(crate) struct Pointers<'file, 'data> {
    file: &'file Elf<'data>,
    /// By offset in the section.
    relocations: HashMap<u64, Crel>,
    symbols: object::read::elf::SymbolTable<'data, elf::FileHeader64<LE>>,
}

impl Elf<'_> {
    /// Appends the relocations in `table`, if it is a section of relocations with addends.
    pub fn read_relocations(&self, table: &Section, relocations: &mut Vec<Crel>) -> Result<()> {
        if let Some((plain, _)) = table.rela(LE, self.data)? {
            relocations.extend(plain.iter().map(|rela| Crel::from_rela(rela, LE, false)));
        } else if let Some((compact, _)) = table.crel(LE, self.data)? {
            for relocation in compact {
                relocations.push(relocation?);
            }
        }
        Ok(())
    }
}

impl<'file, 'data> Pointers<'file, 'data> {
    pub fn of(file: &'file Elf<'data>, index: SectionIndex, section: &Section) -> Result<Self> {
        let (start, size) = (section.sh_addr(LE), section.sh_size(LE));
        let mut listed = Vec::new();
        for table in file.sections.iter() {
            let applies = if file.is_relocatable() {
                table.info_link(LE) == index
            } else {
                is_allocated(table)
            };
            if applies {
                file.read_relocations(table, &mut listed)?;
            }
        }
        let by_offset = listed.into_iter().map(|it| (it.r_offset.wrapping_sub(start), it));
        let relocations = by_offset.filter(|&(offset, _)| offset < size).collect();
        let table = if file.is_relocatable() { elf::SHT_SYMTAB } else { elf::SHT_DYNSYM };
        Ok(Self { file, relocations, symbols: file.symbols(table)? })
    }

    pub fn relocation(&self, offset: u64) -> Option<Crel> {
        self.relocations.get(&offset).copied()
    }

    /// What the pointer at `offset`, whose bytes are `stored`, leads to, up to its section's end.
    pub fn follow(&self, offset: u64, stored: u64) -> Result<&'data [u8]> {
        let mut address = stored;
        let mut section_index = None;
        if let Some(Crel { r_sym: symbol, r_addend: addend, .. }) = self.relocation(offset) {
            address = addend as u64;
            if symbol != 0 {
                let index = object::read::SymbolIndex(symbol as usize);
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
