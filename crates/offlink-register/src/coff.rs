//! The registration object for Windows, whose code and data are the same as on ELF.

use object::write::{self, SymbolSection};
use object::{
    Architecture, BinaryFormat, Endianness, Object, ObjectSection, ObjectSymbol, RelocationFlags,
    RelocationTarget, SectionKind, SymbolFlags, SymbolKind, SymbolScope, elf, pe,
};
use offlink_formats::{Chunks, Error, Result};

use crate::object_file::{Local, ObjectFile, Reference, Relocation, SymbolId};
use crate::stencil::UNIT_SYMBOL;

/// Adds the code and data of `stencil`.
pub(crate) fn copy(object: &mut ObjectFile, stencil: &'static [u8], unit: SymbolId) -> Result<()> {
    let file = object::File::parse(stencil)?;
    let (mut sections, mut symbols) = (foldhash::HashMap::default(), foldhash::HashMap::default());
    for section in file.sections() {
        let flags = match section.kind() {
            SectionKind::Text => elf::SHF_EXECINSTR.0,
            SectionKind::Data | SectionKind::UninitializedData => elf::SHF_WRITE.0,
            SectionKind::ReadOnlyData => 0,
            _ => continue,
        };
        let id = object.add_section(section.name()?, elf::SHT_PROGBITS, flags, section.align());
        let mut contents = section.data()?.to_vec();
        contents.resize(section.size() as usize, 0);
        object.sections[id].contents.push(contents);
        sections.insert(section.index(), id);
    }
    for symbol in file.symbols() {
        let id = match symbol.section_index().and_then(|home| sections.get(&home)) {
            Some(&section) => {
                object.add_local(Local::label(symbol.name()?.into(), section, symbol.address()))
            }
            None if symbol.name_bytes()? == UNIT_SYMBOL => unit,
            None if symbol.is_undefined() => {
                object.external(symbol.name_bytes()?, Reference::Ordinary)
            }
            None => continue,
        };
        symbols.insert(symbol.index(), id);
    }
    for section in file.sections().filter(|section| sections.contains_key(&section.index())) {
        for (offset, relocation) in section.relocations() {
            if let (RelocationTarget::Symbol(symbol), RelocationFlags::Coff { typ }) =
                (relocation.target(), relocation.flags())
            {
                let (kind, addend) = (elf::RelocationType(typ.0.into()), relocation.addend());
                let copied = Relocation { offset, kind, symbol: symbols[&symbol], addend };
                object.sections[sections[&section.index()]].relocations.push(copied);
            }
        }
    }
    Ok(())
}

pub(crate) fn encode(file: ObjectFile) -> Result<Chunks<'static>> {
    let failed =
        |error: write::Error| Error(format!("cannot write the registration object: {error}"));
    let mut object =
        write::Object::new(BinaryFormat::Coff, Architecture::X86_64, Endianness::Little);
    let mut sections = Vec::new();
    for section in &file.sections {
        let kind = match section.flags {
            flags if flags & elf::SHF_EXECINSTR.0 != 0 => SectionKind::Text,
            flags if flags & elf::SHF_WRITE.0 != 0 => SectionKind::Data,
            _ => SectionKind::ReadOnlyData,
        };
        let id = object.add_section(Vec::new(), section.name.clone().into(), kind);
        object.set_section_data(id, section.contents.to_vec(), section.alignment);
        sections.push(id);
    }
    let mut add_symbol = |name: &[u8], definition: Option<&Local>, scope| {
        let section = definition.map_or(SymbolSection::Undefined, |local| {
            SymbolSection::Section(sections[local.section])
        });
        let (name, value) = (name.into(), definition.map_or(0, |local| local.value));
        let (kind, flags) = (SymbolKind::Data, SymbolFlags::None);
        object.add_symbol(write::Symbol {
            name,
            value,
            size: 0,
            kind,
            scope,
            weak: false,
            section,
            flags,
        })
    };
    let locals = Vec::from_iter(
        file.locals
            .iter()
            .map(|local| add_symbol(local.name.as_bytes(), Some(local), SymbolScope::Compilation)),
    );
    let externals =
        Vec::from_iter(file.externals.iter().map(|(name, reference)| match reference {
            Reference::Alias(local) => {
                add_symbol(name, Some(&file.locals[*local]), SymbolScope::Linkage)
            }
            _ => add_symbol(name, None, SymbolScope::Linkage),
        }));
    for (section, &id) in file.sections.iter().zip(&sections) {
        for &Relocation { offset, kind, symbol, addend } in &section.relocations {
            let symbol = match symbol {
                SymbolId::Local(index) => locals[index],
                SymbolId::External(index) => externals[index],
            };
            let flags = RelocationFlags::Coff { typ: pe::RelocationType(kind.0 as u16) };
            object
                .add_relocation(id, write::Relocation { offset, symbol, addend, flags })
                .map_err(failed)?;
        }
    }
    Ok(object.write().map_err(failed)?.into())
}
