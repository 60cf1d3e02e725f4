//! The registration object for Windows, whose code and data are the same as on ELF.

use object::write::{self, SymbolSection};
use object::{
    Architecture, BinaryFormat, Endianness, RelocationFlags, SectionKind, SymbolFlags, SymbolKind,
    SymbolScope, elf, pe,
};
use offlink_formats::Chunks;
use typed_index_collections::TiVec;

use crate::object_file::{Local, ObjectFile, Reference, Relocation, SymbolId};

pub(crate) fn encode(file: ObjectFile) -> write::Result<Chunks<'static>> {
    let mut object =
        write::Object::new(BinaryFormat::Coff, Architecture::X86_64, Endianness::Little);
    let mut sections = TiVec::new();
    for section in &file.sections {
        let kind = if section.flags & elf::SHF_EXECINSTR.0 != 0 {
            SectionKind::Text
        } else if section.flags & elf::SHF_WRITE.0 != 0 {
            SectionKind::Data
        } else {
            SectionKind::ReadOnlyData
        };
        let id = object.add_section(Vec::new(), section.name.clone().into(), kind);
        object.set_section_data(id, section.contents.to_vec(), section.alignment);
        sections.push(id);
    }

    let mut add_symbol = |name: &[u8], definition: Option<&Local>, scope| {
        let section = definition.map_or(SymbolSection::Undefined, |local| {
            SymbolSection::Section(sections[local.section])
        });
        object.add_symbol(write::Symbol {
            name: name.into(),
            value: definition.map_or(0, |local| local.value),
            size: 0,
            kind: SymbolKind::Data,
            scope,
            weak: false,
            section,
            flags: SymbolFlags::None,
        })
    };
    let mut locals = TiVec::new();
    for local in &file.locals {
        locals.push(add_symbol(local.name.as_bytes(), Some(local), SymbolScope::Compilation));
    }
    let mut externals = Vec::new();
    for (name, &reference) in &file.externals {
        let definition = match reference {
            Reference::Alias(local) => Some(&file.locals[local]),
            _ => None,
        };
        externals.push(add_symbol(name, definition, SymbolScope::Linkage));
    }

    for (section, &id) in file.sections.iter().zip(&sections) {
        for &Relocation { offset, kind, symbol, addend } in &section.relocations {
            let symbol = match symbol {
                SymbolId::Local(local) => locals[local],
                SymbolId::External(index) => externals[index],
            };
            let flags = RelocationFlags::Coff { typ: pe::RelocationType(kind.0 as u16) };
            object.add_relocation(id, write::Relocation { offset, symbol, addend, flags })?;
        }
    }
    Ok(object.write()?.into())
}
