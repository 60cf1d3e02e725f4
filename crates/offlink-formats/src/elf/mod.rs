//! A thin view over the `object` crate for the ELF files that offlink reads: 64-bit, little-endian.

mod edit;
mod metadata_note;
mod placeholders;
mod pointers;
mod twins;

use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, SectionHeader64};
use object::read::elf::{FileHeader, SectionHeader, SectionTable, SymbolTable};

pub use self::edit::{EditedSection, Editor, lay_out};
pub use self::placeholders::{FillError, Placeholders};
pub(crate) use self::pointers::Pointers;
pub use self::twins::{Twin, with_twins};
use crate::Result;

/// From here on, the number of a section has a special meaning.
pub(crate) const SHN_LORESERVE: u16 = 0xff00;

/// The header of a section.
pub type Section = SectionHeader64<LE>;

/// An ELF file with its section headers.
pub struct Elf<'data> {
    /// The whole file.
    pub data: &'data [u8],
    /// Its header.
    pub header: &'data FileHeader64<LE>,
    /// Its section headers.
    pub sections: SectionTable<'data, FileHeader64<LE>>,
}

impl<'data> Elf<'data> {
    /// Reads the headers.
    pub fn parse(data: &'data [u8]) -> Result<Self> {
        let header = FileHeader64::<LE>::parse(data)?;
        Ok(Self { data, header, sections: header.sections(header.endian()?, data)? })
    }

    /// Whether it is an object file, and no program or shared library.
    pub fn is_relocatable(&self) -> bool {
        self.header.e_type(LE) == elf::ET_REL
    }

    /// The processor that it is for.
    pub fn machine(&self) -> elf::Machine {
        self.header.e_machine(LE)
    }

    /// The name of a section.
    pub fn name(&self, section: &Section) -> Result<&'data [u8]> {
        Ok(self.sections.section_name(LE, section)?)
    }

    /// The contents of a section.
    pub fn contents(&self, section: &Section) -> Result<&'data [u8]> {
        Ok(section.data(LE, self.data)?)
    }

    /// The contents of the first section of this name, if it can be read.
    pub fn contents_by_name(&self, name: &str) -> Option<&'data [u8]> {
        let (_, section) = self.sections.section_by_name(LE, name.as_bytes())?;
        self.contents(section).ok()
    }

    /// The name that a shared library records for itself.
    pub fn soname(&self) -> Option<&'data [u8]> {
        let table = self.sections.dynamic_table(LE, self.data).ok()?;
        table.string(table.iter().find(|entry| entry.tag == elf::DT_SONAME)?).ok()
    }

    /// The symbol table of the given type; empty if there is none.
    pub fn symbols(&self, table: elf::SectionType) -> Result<SymbolTable<'data, FileHeader64<LE>>> {
        Ok(self.sections.symbols(LE, self.data, table)?)
    }
}

/// Whether a section is part of the running program.
pub fn is_allocated(section: &Section) -> bool {
    section.sh_flags(LE).0 & elf::SHF_ALLOC.0 != 0
}

/// The first bytes of an ELF file of any class and byte order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity {
    /// Whether [`Elf`] can read it.
    pub is_64_little: bool,
    /// Whether it is a shared library.
    pub is_shared: bool,
    /// The processor that it is for.
    pub machine: elf::Machine,
}

impl Identity {
    /// Whether it is a GPU's code.
    pub fn is_gpu(self) -> bool {
        matches!(self.machine, elf::EM_AMDGPU | elf::EM_CUDA)
    }

    /// `None` if `data` is not ELF.
    pub fn of(data: &[u8]) -> Option<Self> {
        // Where these fields are does not depend on the class.
        const EI_CLASS: usize = 4;
        const EI_DATA: usize = 5;
        const E_TYPE: usize = 16;
        const E_MACHINE: usize = 18;

        let start = data.first_chunk::<{ E_MACHINE + 2 }>()?;
        if !start.starts_with(&elf::ELFMAG) {
            return None;
        }
        let little = start[EI_DATA] == elf::ELFDATA2LSB.0;
        let decode = if little { u16::from_le_bytes } else { u16::from_be_bytes };
        let half_word = |at: usize| decode([start[at], start[at + 1]]);
        Some(Self {
            is_64_little: little && start[EI_CLASS] == elf::ELFCLASS64.0,
            is_shared: half_word(E_TYPE) == elf::ET_DYN.0,
            machine: elf::Machine(half_word(E_MACHINE)),
        })
    }
}
