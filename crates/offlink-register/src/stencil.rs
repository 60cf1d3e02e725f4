//! Copies a stencil, the compiled form of `stencils/register.c`, into the registration object.

use foldhash::HashMap;
use object::elf::{self, Rela64};
use object::read::elf::{Rela, SectionHeader, Sym};
use object::{
    LittleEndian as LE, Object, ObjectSection, ObjectSymbol, RelocationFlags, RelocationTarget,
    SectionKind,
};
use offlink_formats::elf::{Elf, is_allocated};
use offlink_formats::{OffloadKind, Result};

use crate::object_file::{Local, ObjectFile, Reference, Relocation, SymbolId};

/// The symbol by which the code finds its data.
const UNIT_SYMBOL: &[u8] = b"offlink_unit";

/// Adds the code that registers `unit` with the runtime for `kind`.
pub(crate) fn add_code(object: &mut ObjectFile, kind: OffloadKind, unit: SymbolId) -> Result<()> {
    let stencil = object.host.stencil(kind);
    if object.host.is_coff {
        copy_coff(object, stencil, unit)
    } else {
        copy_elf(object, stencil, unit)
    }
}

fn copy_elf(object: &mut ObjectFile, stencil: &'static [u8], unit: SymbolId) -> Result<()> {
    let file = Elf::parse(stencil)?;
    let mut sections = vec![None; file.sections.len()];
    for (index, section) in file.sections.enumerate() {
        // One note serves the whole object.
        if !is_allocated(section) || section.sh_type(LE) == elf::SHT_NOTE {
            continue;
        }
        let name = String::from_utf8_lossy(file.name(section)?);
        let id = object.add_section(
            &name,
            section.sh_type(LE),
            section.sh_flags(LE).0,
            section.sh_addralign(LE),
        );
        let mut contents = file.contents(section)?.to_vec();
        contents.resize(section.sh_size(LE) as usize, 0);
        object.sections[id].contents.push(contents);
        sections[index.0] = Some(id);
    }

    let table = file.symbols(elf::SHT_SYMTAB)?;
    let mut symbols = Vec::new();
    for (index, symbol) in table.enumerate() {
        let name = table.symbol_name(LE, symbol)?;
        let section = table.symbol_section(LE, symbol, index)?.and_then(|old| sections[old.0]);
        let copied = match section {
            Some(section) => Some(object.add_local(Local {
                name: String::from_utf8_lossy(name).into(),
                info: symbol.st_info(),
                other: symbol.st_other(),
                section,
                value: symbol.st_value(LE),
                size: symbol.st_size(LE),
            })),
            None if name == UNIT_SYMBOL => Some(unit),
            None if symbol.is_local() => None,
            None => Some(object.external(name, Reference::Ordinary)),
        };
        symbols.push(copied);
    }

    for header in file.sections.iter().filter(|header| header.sh_type(LE) == elf::SHT_RELA) {
        let Some(section) = sections[header.info_link(LE).0] else { continue };
        for rela in header.data_as_array::<Rela64<LE>, _>(LE, stencil)? {
            let symbol = symbols[rela.r_sym(LE, false) as usize]
                .expect("code refers only to what is copied");
            object.sections[section].relocations.push(Relocation {
                offset: rela.r_offset(LE),
                kind: rela.r_type(LE, false),
                symbol,
                addend: rela.r_addend(LE),
            });
        }
    }
    Ok(())
}

fn copy_coff(object: &mut ObjectFile, stencil: &'static [u8], unit: SymbolId) -> Result<()> {
    let file = object::File::parse(stencil)?;
    let mut sections = HashMap::default();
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

    let mut symbols = HashMap::default();
    for symbol in file.symbols() {
        let id = match symbol.section_index().and_then(|old| sections.get(&old)) {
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
