//! The table in which the compiler lists each kernel and device variable of a host object.
//!
//! The host linker joins these tables, and the registration object walks the result. LLVM 19,
//! 20 and 21 each changed the entry or its section, so the layout is read from the objects.

use std::fmt;

use foldhash::HashMap;
use object::LittleEndian as LE;
use object::elf::{self, Rela64};
use object::read::SectionIndex;
use object::read::elf::{Rela, SectionHeader, Sym};

use crate::bytes::Fields;
use crate::elf::{Elf, Section, is_allocated};
use crate::{OffloadKind, Result};

/// How the symbol of each entry starts. The name on the device follows.
pub const SYMBOL_PREFIX: &[u8] = b".offloading.entry.";

const SHARED_SECTION: &str = "llvm_offload_entries";
const SECTIONS_BY_KIND: [(OffloadKind, &str); 3] = [
    (OffloadKind::OpenMp, "omp_offloading_entries"),
    (OffloadKind::Cuda, "cuda_offloading_entries"),
    (OffloadKind::Hip, "hip_offloading_entries"),
];

/// The three shapes of a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Layout {
    /// Entries of 32 bytes, in a section per kind.
    Llvm19,
    /// Entries of 56 bytes, in a section per kind.
    Llvm20,
    /// Entries of 56 bytes that state their kind, in one section.
    Llvm21,
}

impl Layout {
    /// The size of an entry.
    pub fn entry_size(self) -> u64 {
        if self == Self::Llvm19 { 32 } else { 56 }
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(["LLVM 19", "LLVM 20", "LLVM 21 or later"][*self as usize])
    }
}

/// A section of entries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Table {
    /// The section's name.
    pub section: &'static str,
    /// The shape of its entries.
    pub layout: Layout,
}

impl Table {
    /// The one kind that it holds; `None` if it holds any.
    pub fn kind(&self) -> Option<OffloadKind> {
        SECTIONS_BY_KIND.iter().find(|(_, name)| *name == self.section).map(|(kind, _)| *kind)
    }
}

/// What the name of a section of entries says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SectionName {
    base: &'static str,
    /// Whether a relocatable link has registered these entries already, and added a suffix.
    pub sealed: bool,
}

impl SectionName {
    /// `None` if `name` is not that of a section of entries.
    pub fn parse(name: &[u8]) -> Option<Self> {
        let mut bases = SECTIONS_BY_KIND.iter().map(|(_, name)| *name).chain([SHARED_SECTION]);
        bases.find_map(|base| match name.strip_prefix(base.as_bytes())? {
            [] => Some(Self { base, sealed: false }),
            [b'_', ..] => Some(Self { base, sealed: true }),
            _ => None,
        })
    }

    /// The table, given whether its entries are the short ones, should the name leave that open.
    pub fn table(self, short_entries: bool) -> Table {
        let layout = match (self.base, short_entries) {
            (SHARED_SECTION, _) => Layout::Llvm21,
            (_, true) => Layout::Llvm19,
            (_, false) => Layout::Llvm20,
        };
        Table { section: self.base, layout }
    }
}

/// A kernel or variable that the program will ask the runtime to find in an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Entry<'data> {
    /// Its name on the device.
    pub name: &'data [u8],
    /// The runtime that is asked. Host bitcode from LLVM 21 on does not show it cheaply.
    pub kind: Option<OffloadKind>,
    /// Whether it is a kernel; `None` for host bitcode.
    pub is_kernel: Option<bool>,
}

impl Entry<'_> {
    /// What to call it in a message.
    pub fn noun(&self) -> &'static str {
        match self.is_kernel {
            Some(true) => "kernel",
            Some(false) => "variable",
            None => "symbol",
        }
    }

    /// False for the record of an OpenMP `requires` directive, which names nothing.
    pub(crate) fn names_a_symbol(&self) -> bool {
        !self.name.is_empty() && !self.name.starts_with(b".requires")
    }
}

/// Reads one section of entries, of an object or of a linked file.
pub(crate) fn read<'data>(
    file: &Elf<'data>,
    index: SectionIndex,
    name: SectionName,
) -> Result<(Table, Vec<Entry<'data>>)> {
    let section = file.sections.section(index)?;
    let bytes = Fields { data: file.contents(section)?, format: "the table of kernels" };
    let pointers = Pointers::of(file, index, section)?;
    // Where a short entry has the address of its name, a long one has the version number 1.
    let is_long = !pointers.relocations.contains_key(&8)
        && bytes.number(0, 8) == Ok(0)
        && bytes.number(8, 2) == Ok(1);
    let table = name.table(!is_long);
    let size = table.layout.entry_size();
    let (name_at, size_at) = if table.layout == Layout::Llvm19 { (8, 16) } else { (24, 32) };

    let mut entries = Vec::new();
    for at in (0..bytes.data.len() as u64).step_by(size as usize) {
        let fields = bytes.part(at, size)?;
        let entry = Entry {
            name: pointers.string(at + name_at, fields.number(name_at, 8)?)?,
            kind: table.kind().or(OffloadKind::from_number(fields.number(10, 2)?)),
            is_kernel: Some(fields.number(size_at, 8)? == 0),
        };
        entries.extend(Some(entry).filter(Entry::names_a_symbol));
    }
    Ok((table, entries))
}

/// Follows the pointers in one section, as a linker or the loader would.
struct Pointers<'file, 'data> {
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
    fn of(file: &'file Elf<'data>, index: SectionIndex, section: &Section) -> Result<Self> {
        let (start, size) = (section.sh_addr(LE), section.sh_size(LE));
        let mut relocations = HashMap::default();
        let mut add = |address: u64, symbol: u32, addend| {
            let offset = address.wrapping_sub(start);
            if offset < size {
                relocations.insert(offset, Relocation { symbol: symbol as usize, addend });
            }
        };
        for table in file.sections.iter() {
            let applies = match file.is_relocatable() {
                true => table.info_link(LE) == index,
                false => is_allocated(table),
            };
            if applies && table.sh_type(LE) == elf::SHT_RELA {
                for rela in table.data_as_array::<Rela64<LE>, _>(LE, file.data)? {
                    add(rela.r_offset(LE), rela.r_sym(LE, false), rela.r_addend(LE));
                }
            } else if applies && let Some((compact, _)) = table.crel(LE, file.data)? {
                for crel in compact {
                    crel.map(|crel| add(crel.r_offset, crel.r_sym, crel.r_addend))?;
                }
            }
        }
        let table = if file.is_relocatable() { elf::SHT_SYMTAB } else { elf::SHT_DYNSYM };
        Ok(Self { file, relocations, symbols: file.symbols(table)? })
    }

    /// The string that the pointer at `offset`, whose bytes are `stored`, leads to.
    fn string(&self, offset: u64, stored: u64) -> Result<&'data [u8]> {
        let (mut address, mut home) = (stored, None);
        if let Some(&Relocation { symbol, addend }) = self.relocations.get(&offset) {
            address = addend as u64;
            if symbol != 0 {
                let index = object::read::SymbolIndex(symbol);
                let symbol = self.symbols.symbol(index)?;
                address = address.wrapping_add(symbol.st_value(LE));
                home = self.symbols.symbol_section(LE, symbol, index)?;
            }
        }
        let holds = |s: &&Section| {
            is_allocated(s)
                && s.sh_type(LE) != elf::SHT_NOBITS
                && address.wrapping_sub(s.sh_addr(LE)) < s.sh_size(LE)
        };
        let section = match home {
            Some(index) => Some(self.file.sections.section(index)?),
            None if self.file.is_relocatable() => None,
            None => self.file.sections.iter().find(holds),
        };
        let strings = |data| Fields { data, format: "the name of a kernel" };
        let section = section.ok_or_else(|| strings(&[]).error("lies outside the file"))?;
        strings(self.file.contents(section)?).c_string(address.wrapping_sub(section.sh_addr(LE)))
    }
}
