//! A relocatable object under construction, in ELF's terms, and its bytes as ELF.
//!
//! The `object` crate's own builder wants each section as one buffer. Here a section is a list of
//! borrowed parts, so that images of any size go from their mappings straight to the file.

use std::fmt;

use indexmap::IndexMap;
use object::LittleEndian;
use object::elf::{self, RelocationType, SectionFlags, SectionType, SymbolInfo, SymbolOther};
use object::write::elf::{Encoder, FileHeader, Rel, SectionHeader, Sym};
use offlink_formats::elf::lay_out;
use offlink_formats::{Chunks, Result};

use crate::Host;

/// An index into the object's sections.
pub(crate) type SectionId = usize;

#[derive(Clone, Copy, Debug)]
pub(crate) enum SymbolId {
    Local(usize),
    External(usize),
}

#[derive(Debug)]
pub(crate) struct Section<'data> {
    pub name: String,
    pub kind: SectionType,
    pub flags: u64,
    pub alignment: u64,
    pub contents: Chunks<'data>,
    pub relocations: Vec<Relocation>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Relocation {
    pub offset: u64,
    pub kind: RelocationType,
    pub symbol: SymbolId,
    pub addend: i64,
}

/// A symbol that the object defines for itself.
#[derive(Debug)]
pub(crate) struct Local {
    pub name: String,
    pub info: SymbolInfo,
    pub other: SymbolOther,
    pub section: SectionId,
    pub value: u64,
    pub size: u64,
}

impl Local {
    pub fn label(name: String, section: SectionId, value: u64) -> Self {
        Self {
            name,
            info: elf::STB_LOCAL | elf::STT_OBJECT,
            other: SymbolOther(0),
            section,
            value,
            size: 0,
        }
    }
}

/// How the object refers to a symbol of another file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reference {
    Ordinary,
    /// It is in the same program or library, which keeps each one's tables its own.
    Hidden,
    /// Likewise, but it takes no archive member and may stay undefined.
    WeakHidden,
    /// The object defines it, for the same program or library, as another name for a local symbol.
    Alias(usize),
}

/// The registration object.
#[derive(Debug)]
pub struct ObjectFile<'data> {
    pub(crate) host: &'static Host,
    pub(crate) sections: Vec<Section<'data>>,
    pub(crate) locals: Vec<Local>,
    pub(crate) externals: IndexMap<Vec<u8>, Reference>,
}

impl<'data> ObjectFile<'data> {
    pub(crate) fn new(host: &'static Host) -> Self {
        Self { host, sections: Vec::new(), locals: Vec::new(), externals: IndexMap::new() }
    }

    pub(crate) fn add_section(
        &mut self,
        name: &str,
        kind: SectionType,
        flags: u64,
        alignment: u64,
    ) -> SectionId {
        let (contents, relocations) = Default::default();
        self.sections.push(Section {
            name: name.into(),
            kind,
            flags,
            alignment,
            contents,
            relocations,
        });
        self.sections.len() - 1
    }

    pub(crate) fn add_local(&mut self, local: Local) -> SymbolId {
        self.locals.push(local);
        SymbolId::Local(self.locals.len() - 1)
    }

    /// A name for the present end of `section`.
    pub(crate) fn label(&mut self, section: SectionId, name: String) -> SymbolId {
        self.add_local(Local::label(name, section, self.sections[section].contents.size()))
    }

    pub(crate) fn external(&mut self, name: &[u8], reference: Reference) -> SymbolId {
        SymbolId::External(self.externals.insert_full(name.into(), reference).0)
    }

    /// Lets the program's other objects refer to the local `symbol` as `name`.
    pub(crate) fn export(&mut self, name: &[u8], symbol: SymbolId) {
        let SymbolId::Local(local) = symbol else { unreachable!("only definitions are exported") };
        self.external(name, Reference::Alias(local));
    }

    /// The last local symbol of this name.
    pub(crate) fn local(&self, name: &str) -> Option<SymbolId> {
        self.locals.iter().rposition(|local| local.name == name).map(SymbolId::Local)
    }

    /// Appends the address of `symbol` plus `offset`.
    pub(crate) fn push_pointer(&mut self, section: SectionId, symbol: SymbolId, offset: u64) {
        let Section { contents, relocations, .. } = &mut self.sections[section];
        let kind = self.host.pointer_relocation;
        relocations.push(Relocation {
            offset: contents.size(),
            kind,
            symbol,
            addend: offset as i64,
        });
        contents.push(&[0; 8]);
    }

    pub(crate) fn push_words(&mut self, section: SectionId, words: &[u32]) {
        self.sections[section]
            .contents
            .push(Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes())));
    }

    /// The object's bytes.
    pub fn encode(self) -> Result<Chunks<'data>> {
        if self.host.is_coff {
            return crate::coff::encode(self);
        }
        let encoder = Encoder::new(LittleEndian, true, self.host.machine);
        let mut strings = vec![0];
        let mut string = |text: &[u8]| {
            let offset = strings.len() as u32;
            strings.extend(text.iter().chain(&[0]));
            offset
        };
        let symbols = self.encode_symbols(encoder, &mut string);
        let first_external = 1 + self.locals.len() as u32;
        let symbols_index = 1 + self.sections.len() as u32;

        let (mut parts, mut relocation_parts) = (Vec::new(), Vec::new());
        for (index, section) in self.sections.into_iter().enumerate() {
            let header = SectionHeader {
                sh_name: string(section.name.as_bytes()),
                sh_type: section.kind,
                sh_flags: SectionFlags(section.flags),
                sh_addralign: section.alignment,
                ..SectionHeader::default()
            };
            parts.push((header, section.contents));
            let mut encoded = Vec::new();
            for &Relocation { offset, kind, symbol, addend } in &section.relocations {
                let r_sym = match symbol {
                    SymbolId::Local(index) => 1 + index as u32,
                    SymbolId::External(index) => first_external + index as u32,
                };
                encoder.relocation(
                    &mut encoded,
                    true,
                    &Rel { r_offset: offset, r_sym, r_type: kind, r_addend: addend },
                );
            }
            if !encoded.is_empty() {
                let header = SectionHeader {
                    sh_name: string(format!(".rela{}", section.name).as_bytes()),
                    sh_flags: elf::SHF_INFO_LINK,
                    sh_link: symbols_index,
                    sh_info: 1 + index as u32,
                    ..encoder.relocation_section_header(true)
                };
                relocation_parts.push((header, encoded.into()));
            }
        }
        let header = encoder.symtab_section_header(symbols_index + 1, first_external);
        parts.push((SectionHeader { sh_name: string(b".symtab"), ..header }, symbols.into()));
        let header =
            SectionHeader { sh_name: string(b".strtab"), ..encoder.strtab_section_header() };
        parts.push((header, strings.into()));
        parts.extend(relocation_parts);

        // GNU ld obeys SHF_GNU_RETAIN only under this OS ABI.
        let header = FileHeader {
            os_abi: elf::ELFOSABI_GNU,
            e_type: elf::ET_REL,
            e_machine: self.host.machine,
            e_flags: elf::FileFlags(self.host.file_flags),
            ..FileHeader::default()
        };
        lay_out(&header, parts, symbols_index + 1)
    }

    fn encode_symbols(
        &self,
        encoder: Encoder<LittleEndian>,
        string: &mut impl FnMut(&[u8]) -> u32,
    ) -> Vec<u8> {
        let mut encoded = Vec::new();
        encoder.null_symbol(&mut encoded);
        let defined = |local: &Local, st_name| Sym {
            section: Some(1 + local.section as u32),
            st_name,
            st_info: local.info,
            st_other: local.other,
            st_value: local.value,
            st_size: local.size,
            st_shndx: elf::SHN_UNDEF,
        };
        for local in &self.locals {
            encoder.symbol(&mut encoded, &defined(local, string(local.name.as_bytes())));
        }
        for (name, &reference) in &self.externals {
            let mut symbol = match reference {
                Reference::Alias(local) => defined(&self.locals[local], string(name)),
                _ => Sym {
                    st_name: string(name),
                    ..Sym::from_raw(LittleEndian, &elf::Sym64::default(), None)
                },
            };
            let binding =
                if reference == Reference::WeakHidden { elf::STB_WEAK } else { elf::STB_GLOBAL };
            symbol.st_info = binding | symbol.st_info.st_type();
            if reference != Reference::Ordinary {
                symbol.st_other.0 |= SymbolOther::from(elf::STV_HIDDEN).0;
            }
            encoder.symbol(&mut encoded, &symbol);
        }
        encoded
    }
}

/// Lists the sections and symbols.
impl fmt::Display for ObjectFile<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (index, section) in self.sections.iter().enumerate() {
            writeln!(
                f,
                "section {} ({} bytes, aligned to {})",
                section.name,
                section.contents.size(),
                section.alignment
            )?;
            for local in
                self.locals.iter().filter(|local| local.section == index && !local.name.is_empty())
            {
                writeln!(f, "  defines {} at {}", local.name, local.value)?;
            }
        }
        self.externals.iter().try_for_each(|(name, reference)| {
            let verb =
                if matches!(reference, Reference::Alias(_)) { "exports" } else { "refers to" };
            writeln!(f, "{verb} {}", String::from_utf8_lossy(name))
        })
    }
}
