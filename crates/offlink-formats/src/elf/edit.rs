//! Writes object files, new or edited, with the layout that `llvm-objcopy` gives them.

use std::borrow::Cow;

use object::LittleEndian as LE;
use object::elf::{self, Sym64};
use object::read::elf::FileHeader as _;
use object::write::elf::{Encoder, FileHeader, FileHeaderLayout, SectionHeader};

use super::Elf;
use crate::strings::StringTable;
use crate::{Chunks, Error, Result};

/// No reader needs more of an offset in the file, whatever a section asks of its address.
const MAX_ALIGNMENT: u64 = 1 << 16;

/// A section of an [`Editor`].
pub struct EditedSection<'data> {
    /// Its name.
    pub name: Cow<'data, [u8]>,
    /// Its header. The offset gives only the order in the file.
    pub header: SectionHeader,
    /// Its contents.
    pub contents: Chunks<'data>,
}

impl EditedSection<'_> {
    /// Leaves an empty section that linkers drop. Removing it would renumber all that follow.
    pub fn discard(&mut self) {
        (self.name, self.contents) = (b".offlink.discarded".into(), Chunks::default());
        (self.header.sh_type, self.header.sh_flags) = (elf::SHT_PROGBITS, elf::SHF_EXCLUDE);
    }
}

/// An object file whose sections and symbols keep their numbers, and may change otherwise.
pub struct Editor<'data> {
    header: FileHeader,
    /// The sections after the null one. More may be appended.
    pub sections: Vec<EditedSection<'data>>,
    /// The symbols, with their names.
    pub symbols: Vec<(Cow<'data, [u8]>, Sym64<LE>)>,
    /// The numbers of the sections with the sections' names, the symbols, and their names.
    tables: [usize; 3],
}

impl<'data> Editor<'data> {
    /// Starts with `file` as it is.
    pub fn new(file: &Elf<'data>) -> Result<Self> {
        let mut sections = Vec::new();
        for section in file.sections.iter().skip(1) {
            let (name, contents) = (file.name(section)?.into(), file.contents(section)?.into());
            let header = SectionHeader::from_raw(LE, section);
            sections.push(EditedSection { name, header, contents });
        }
        let table = file.symbols(elf::SHT_SYMTAB)?;
        let symbols =
            table.iter().map(|symbol| Ok((table.symbol_name(LE, symbol)?.into(), *symbol)));
        let names = file.header.shstrndx(LE, file.data)? as usize;
        Ok(Self {
            header: FileHeader::from_raw(LE, file.header),
            sections,
            symbols: symbols.collect::<Result<_>>()?,
            tables: [names, table.section().0, table.string_section().0],
        })
    }

    /// Removes the sections that `unwanted` accepts.
    pub fn remove_sections(&mut self, unwanted: impl Fn(&EditedSection) -> bool) {
        let of_symbols = self.symbols.iter().map(|(_, symbol)| symbol.st_shndx.get(LE).0);
        let last_in_use = of_symbols.filter(|&number| number < 0xff00).max().unwrap_or(0);
        while self.sections.len() > last_in_use.into()
            && self.sections.last().is_some_and(&unwanted)
        {
            self.sections.pop();
        }
        self.sections
            .iter_mut()
            .filter(|section| unwanted(section))
            .for_each(EditedSection::discard);
    }

    /// The edited file.
    pub fn finish(self) -> Result<Chunks<'data>> {
        let Self { header, sections, symbols, tables: [names, symbol_table, symbol_names] } = self;
        let (section_names, mut sections): (Vec<_>, Vec<_>) =
            sections.into_iter().map(|s| (s.name, (s.header, s.contents))).unzip();
        let mut set = |number: usize, bytes: Vec<u8>| {
            if let Some(section) = number.checked_sub(1).and_then(|at| sections.get_mut(at)) {
                section.1 = bytes.into();
            }
        };
        // LLVM keeps both kinds of name in one table, and GNU in two.
        let table = |number| {
            let of_sections = section_names.iter().filter(|_| number == names);
            let of_symbols =
                symbols.iter().map(|symbol| &symbol.0).filter(|_| number == symbol_names);
            StringTable::new(of_sections.chain(of_symbols).map(AsRef::as_ref))
        };
        let (first, second) = (table(names), (symbol_names != names).then(|| table(symbol_names)));
        let renamed = symbols.iter().map(|(name, symbol)| {
            let mut symbol = *symbol;
            symbol.st_name.set(LE, second.as_ref().unwrap_or(&first).offset(name) as u32);
            symbol
        });
        set(symbol_table, object::pod::bytes_of_slice(&Vec::from_iter(renamed)).into());
        set(symbol_names, second.map(|table| table.bytes).unwrap_or_default());
        set(names, first.bytes.clone());
        for (name, (header, _)) in section_names.iter().zip(&mut sections) {
            header.sh_name = first.offset(name) as u32;
        }
        lay_out(&header, sections, names as u32)
    }
}

/// An object file with these sections after the null one, which fills in their offsets and sizes.
/// Their contents keep the order of the offsets that they come with.
pub fn lay_out<'data>(
    header: &FileHeader,
    mut sections: Vec<(SectionHeader, Chunks<'data>)>,
    names_index: u32,
) -> Result<Chunks<'data>> {
    let encoder = Encoder::new(LE, true, header.e_machine);
    let mut in_file_order = Vec::from_iter(&mut sections);
    in_file_order.sort_by_key(|section| section.0.sh_offset);
    let (mut body, start) = (Chunks::default(), encoder.file_header_size());
    for (section, contents) in in_file_order {
        let end = start + body.size();
        section.sh_offset = end.next_multiple_of(section.sh_addralign.clamp(1, MAX_ALIGNMENT));
        body.push_zeros(section.sh_offset - end);
        if section.sh_type != elf::SHT_NOBITS || section.sh_size == 0 {
            section.sh_size = contents.size();
        }
        if section.sh_type != elf::SHT_NOBITS {
            body.append(std::mem::take(contents));
        }
    }
    body.align(8);
    let layout = FileHeaderLayout {
        section_num: 1 + sections.len() as u32,
        shstrtab_index: names_index,
        e_shoff: start + body.size(),
        ..Default::default()
    };
    let (mut head, mut headers) = (Vec::new(), Vec::new());
    encoder.file_header(&mut head, header, &layout).map_err(|error| Error(error.to_string()))?;
    encoder.null_section_header(&mut headers, &layout);
    sections.iter().for_each(|(section, _)| encoder.section_header(&mut headers, section));
    let mut file = Chunks::from(head);
    file.append(body);
    file.push(headers);
    Ok(file)
}
