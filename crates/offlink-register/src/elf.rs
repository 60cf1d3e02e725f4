//! The registration object as ELF.

use object::LittleEndian;
use object::elf::{self, SectionFlags, SymbolOther};
use object::write::elf::{Encoder, FileHeader, Rel, SectionHeader, Sym};
use offlink_formats::elf::lay_out;
use offlink_formats::{Chunks, Result};

use crate::object_file::{Local, ObjectFile, Reference, Relocation, SymbolId};

const IS_64: bool = true;
const IS_RELA: bool = true;

/// The sections are the null one, the object's own, the symbols, the names, and the relocations.
/// The symbols are the null one, the locals, and the externals.
pub(crate) fn encode(object: ObjectFile) -> Result<Chunks> {
    let encoder = Encoder::new(LittleEndian, IS_64, object.host.machine);
    let mut names = Names(vec![0]);
    let symbols = encode_symbols(&object, encoder, &mut names);
    let first_external = 1 + object.locals.len() as u32;
    let symtab_index = 1 + object.sections.len() as u32;
    let strtab_index = symtab_index + 1;

    let mut sections = Vec::new();
    let mut relocation_sections = Vec::new();
    for (index, section) in object.sections.into_iter().enumerate() {
        let header = SectionHeader {
            sh_name: names.add(section.name.as_bytes()),
            sh_type: section.kind,
            sh_flags: SectionFlags(section.flags),
            sh_addralign: section.alignment,
            ..SectionHeader::default()
        };
        sections.push((header, section.contents));
        if !section.relocations.is_empty() {
            let header = SectionHeader {
                sh_name: names.add(format!(".rela{}", section.name).as_bytes()),
                sh_flags: elf::SHF_INFO_LINK,
                sh_link: symtab_index,
                sh_info: 1 + index as u32,
                ..encoder.relocation_section_header(IS_RELA)
            };
            let relocations = encode_relocations(&section.relocations, encoder, first_external);
            relocation_sections.push((header, relocations.into()));
        }
    }
    let symtab = encoder.symtab_section_header(strtab_index, first_external);
    sections.push((SectionHeader { sh_name: names.add(b".symtab"), ..symtab }, symbols.into()));
    let strtab =
        SectionHeader { sh_name: names.add(b".strtab"), ..encoder.strtab_section_header() };
    sections.push((strtab, names.0.into()));
    sections.extend(relocation_sections);

    let header = FileHeader {
        // GNU ld obeys SHF_GNU_RETAIN only under this OS ABI.
        os_abi: elf::ELFOSABI_GNU,
        e_type: elf::ET_REL,
        e_machine: object.host.machine,
        e_flags: elf::FileFlags(object.host.file_flags),
        ..FileHeader::default()
    };
    lay_out(&header, sections, strtab_index)
}

/// The one table of the names of symbols and sections.
struct Names(Vec<u8>);

impl Names {
    /// Returns the offset of `name`.
    fn add(&mut self, name: &[u8]) -> u32 {
        let offset = self.0.len() as u32;
        self.0.extend(name);
        self.0.push(0);
        offset
    }
}

fn encode_relocations(
    relocations: &[Relocation],
    encoder: Encoder<LittleEndian>,
    first_external: u32,
) -> Vec<u8> {
    let mut encoded = Vec::new();
    for &Relocation { offset, kind, symbol, addend } in relocations {
        let r_sym = match symbol {
            SymbolId::Local(local) => 1 + usize::from(local) as u32,
            SymbolId::External(index) => first_external + index as u32,
        };
        let relocation = Rel { r_offset: offset, r_sym, r_type: kind, r_addend: addend };
        encoder.relocation(&mut encoded, IS_RELA, &relocation);
    }
    encoded
}

fn encode_symbols(
    object: &ObjectFile,
    encoder: Encoder<LittleEndian>,
    names: &mut Names,
) -> Vec<u8> {
    let mut encoded = Vec::new();
    encoder.null_symbol(&mut encoded);
    for local in &object.locals {
        let st_name = names.add(local.name.as_bytes());
        encoder.symbol(&mut encoded, &definition(local, st_name));
    }
    for (name, &reference) in &object.externals {
        let st_name = names.add(name);
        let mut symbol = match reference {
            Reference::Alias(local) => definition(&object.locals[local], st_name),
            _ => Sym { st_name, ..Sym::from_raw(LittleEndian, &elf::Sym64::default(), None) },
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

fn definition(local: &Local, st_name: u32) -> Sym {
    Sym {
        section: Some(1 + usize::from(local.section) as u32),
        st_name,
        st_info: local.info,
        st_other: local.other,
        st_value: local.value,
        st_size: local.size,
        st_shndx: elf::SHN_UNDEF,
    }
}
