//! A relocatable object under construction, in ELF's terms.
//!
//! The `object` crate's own builder wants each section as one buffer. Here a section is a list of
//! borrowed parts, so that images of any size go from their mappings straight to the file.

use std::borrow::Cow;
use std::fmt;

use indexmap::IndexMap;
use object::elf::{self, RelocationType, SectionType, SymbolInfo, SymbolOther};
use offlink_formats::{Chunks, define_id};
use typed_index_collections::TiVec;

use crate::host::Host;

/// All hosts have 64 bits.
pub(crate) const POINTER_SIZE: u64 = 8;

define_id! {
    /// The place of a section in [`ObjectFile::sections`].
    pub(crate) struct SectionId;

    /// The place of a symbol in [`ObjectFile::locals`].
    pub(crate) struct LocalId;
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum SymbolId {
    Local(LocalId),
    /// Its place in [`ObjectFile::externals`].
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
    Alias(LocalId),
}

/// The registration object.
#[derive(Debug)]
pub struct ObjectFile<'data> {
    pub(crate) host: &'static Host,
    pub(crate) sections: TiVec<SectionId, Section<'data>>,
    pub(crate) locals: TiVec<LocalId, Local>,
    pub(crate) externals: IndexMap<Vec<u8>, Reference>,
}

impl<'data> ObjectFile<'data> {
    pub(crate) fn new(host: &'static Host) -> Self {
        Self { host, sections: TiVec::new(), locals: TiVec::new(), externals: IndexMap::new() }
    }

    pub(crate) fn add_section(
        &mut self,
        name: &str,
        kind: SectionType,
        flags: u64,
        alignment: u64,
    ) -> SectionId {
        self.sections.push_and_get_key(Section {
            name: name.into(),
            kind,
            flags,
            alignment,
            contents: Chunks::default(),
            relocations: Vec::new(),
        })
    }

    pub(crate) fn add_local(&mut self, local: Local) -> SymbolId {
        SymbolId::Local(self.locals.push_and_get_key(local))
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
        self.locals.rposition(|local| local.name == name).map(SymbolId::Local)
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
        self.push_null(section);
    }

    pub(crate) fn push_null(&mut self, section: SectionId) {
        self.push_bytes(section, &[0; POINTER_SIZE as usize]);
    }

    pub(crate) fn push_u8(&mut self, section: SectionId, value: u8) {
        self.push_bytes(section, vec![value]);
    }

    pub(crate) fn push_u16(&mut self, section: SectionId, value: u16) {
        self.push_bytes(section, value.to_le_bytes().to_vec());
    }

    pub(crate) fn push_u32(&mut self, section: SectionId, value: u32) {
        self.push_bytes(section, value.to_le_bytes().to_vec());
    }

    pub(crate) fn push_u64(&mut self, section: SectionId, value: u64) {
        self.push_bytes(section, value.to_le_bytes().to_vec());
    }

    pub(crate) fn push_bytes(&mut self, section: SectionId, bytes: impl Into<Cow<'data, [u8]>>) {
        self.sections[section].contents.push(bytes);
    }

    /// Appends the padding that C puts before a pointer.
    pub(crate) fn align_for_pointer(&mut self, section: SectionId) {
        self.sections[section].contents.align(POINTER_SIZE);
    }
}

/// Lists the sections and symbols.
impl fmt::Display for ObjectFile<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (id, section) in self.sections.iter_enumerated() {
            writeln!(
                f,
                "section {} ({} bytes, aligned to {})",
                section.name,
                section.contents.size(),
                section.alignment
            )?;
            for local in
                self.locals.iter().filter(|local| local.section == id && !local.name.is_empty())
            {
                writeln!(f, "  defines {} at {}", local.name, local.value)?;
            }
        }
        for (name, reference) in &self.externals {
            let verb =
                if matches!(reference, Reference::Alias(_)) { "exports" } else { "refers to" };
            writeln!(f, "{verb} {}", String::from_utf8_lossy(name))?;
        }
        Ok(())
    }
}
