//! Makes the output of a relocatable link a finished unit.
//!
//! Its device code is linked and it registers itself, so a later link must neither link those images
//! again nor join its entries with the rest of the program's. The unlinked images are emptied, and
//! the sections of entries, with the symbols at their ends, get a suffix that is unique to the file.
//! Sections and symbols keep their numbers, so nothing else changes.

use object::LittleEndian as LE;
use object::elf::{self, Sym64};
use object::read::elf::{FileHeader as _, Sym};
use object::write::elf::{FileHeader, SectionHeader};
use offlink_formats::elf::{Elf, is_allocated};
use offlink_formats::entries::SectionName;
use offlink_formats::offload_binary;
use offlink_formats::{Chunks, Error, Result};

use crate::object_file::lay_out;

/// The sealed form of the object file `data`.
pub fn seal(data: &[u8]) -> Result<Chunks<'_>> {
    let file = Elf::parse(data)?;
    let suffix = format!("_{}", &blake3::hash(data).to_hex()[..16]);
    let mut sections = Vec::new();
    for section in file.sections.iter().skip(1) {
        sections
            .push((SectionHeader::from_raw(LE, section), Chunks::from(file.contents(section)?)));
    }
    let names_index = file.header.shstrndx(LE, data)?;
    let add_string = |sections: &mut Vec<(SectionHeader, Chunks)>, table: usize, text: &[&[u8]]| {
        let strings = &mut sections[table - 1].1;
        let offset = strings.size() as u32;
        strings.push([text, &[b"\0"]].concat().concat());
        offset
    };
    let is_open_table = |name: &[u8]| SectionName::parse(name).is_some_and(|name| !name.sealed);

    for (index, section) in file.sections.enumerate().skip(1) {
        let (name, at) = (file.name(section)?, index.0 - 1);
        if is_open_table(name) {
            sections[at].0.sh_name =
                add_string(&mut sections, names_index as usize, &[name, suffix.as_bytes()]);
        } else if name == offload_binary::SECTION.as_bytes() && !is_allocated(section) {
            let sh_name = add_string(&mut sections, names_index as usize, &[b".offlink.linked"]);
            let header = SectionHeader {
                sh_name,
                sh_type: elf::SHT_PROGBITS,
                sh_flags: elf::SHF_EXCLUDE,
                ..sections[at].0
            };
            sections[at] = (header, Chunks::default());
        }
    }

    let table = file.symbols(elf::SHT_SYMTAB)?;
    let mut symbols: Vec<Sym64<LE>> = table.symbols().to_vec();
    for symbol in &mut symbols {
        let name = table.symbol_name(LE, symbol)?;
        if name
            .strip_prefix(b"__start_")
            .or(name.strip_prefix(b"__stop_"))
            .is_some_and(is_open_table)
            && symbol.is_undefined(LE)
        {
            symbol.st_name.set(
                LE,
                add_string(&mut sections, table.string_section().0, &[name, suffix.as_bytes()]),
            );
        }
    }
    if !symbols.is_empty() {
        sections[table.section().0 - 1].1 = object::pod::bytes_of_slice(&symbols).to_vec().into();
    }
    lay_out(&FileHeader::from_raw(LE, file.header), sections, names_index)
        .map_err(|error| Error(error.to_string()))
}
