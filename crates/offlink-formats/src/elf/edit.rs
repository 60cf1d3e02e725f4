//! Writes object files, new or edited, with the layout that `llvm-objcopy` gives them.

use std::borrow::Cow;

use object::LittleEndian as LE;
use object::elf::{self, Sym64};
use object::read::elf::FileHeader as _;
use object::write::elf::{Encoder, FileHeader, FileHeaderLayout, SectionHeader};

use super::{Elf, SHN_LORESERVE};
use crate::strings::StringTable;
use crate::{Chunks, Result};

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
        self.name = b".offlink.discarded".into();
        self.contents = Chunks::default();
        self.header.sh_type = elf::SHT_PROGBITS;
        self.header.sh_flags = elf::SHF_EXCLUDE;
    }
}

/// An object file whose sections and symbols keep their numbers, and may change otherwise.
pub struct Editor<'data> {
    header: FileHeader,
    /// The sections after the null one. More may be appended.
    pub sections: Vec<EditedSection<'data>>,
    /// The symbols, with their names.
    pub symbols: Vec<(Cow<'data, [u8]>, Sym64<LE>)>,
    /// The number of the section with the sections' names.
    shstrtab: usize,
    /// That of the symbol table, or 0.
    symtab: usize,
    /// That of the symbols' names, or 0.
    strtab: usize,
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
        let shstrtab = file.header.shstrndx(LE, file.data)? as usize;
        Ok(Self {
            header: FileHeader::from_raw(LE, file.header),
            sections,
            symbols: symbols.collect::<Result<_>>()?,
            shstrtab,
            symtab: table.section().0,
            strtab: table.string_section().0,
        })
    }

    /// Removes the sections that `unwanted` accepts.
    pub fn remove_sections(&mut self, unwanted: impl Fn(&EditedSection) -> bool) {
        let of_symbols = self.symbols.iter().map(|(_, symbol)| symbol.st_shndx.get(LE).0);
        let last_in_use = of_symbols.filter(|&number| number < SHN_LORESERVE).max().unwrap_or(0);
        while self.sections.len() > last_in_use.into()
            && self.sections.last().is_some_and(&unwanted)
        {
            self.sections.pop();
        }
        for section in &mut self.sections {
            if unwanted(section) {
                section.discard();
            }
        }
    }

    /// The edited file.
    pub fn finish(mut self) -> Result<Chunks<'data>> {
        // LLVM keeps both kinds of name in one table, and GNU in two.
        let has_one_table = self.strtab == self.shstrtab;
        let of_sections = self.sections.iter().map(|section| &*section.name);
        let of_symbols = self.symbols.iter().map(|(name, _)| &**name);
        let (section_names, separate_symbol_names) = if has_one_table {
            (StringTable::new(of_sections.chain(of_symbols)), None)
        } else {
            (StringTable::new(of_sections), Some(StringTable::new(of_symbols)))
        };
        let symbol_names = separate_symbol_names.as_ref().unwrap_or(&section_names);

        let mut symbols = Vec::with_capacity(self.symbols.len());
        for (name, symbol) in &self.symbols {
            let mut symbol = *symbol;
            symbol.st_name.set(LE, symbol_names.offset(name) as u32);
            symbols.push(symbol);
        }
        let name_offsets: Vec<_> = self
            .sections
            .iter()
            .map(|section| section_names.offset(&section.name) as u32)
            .collect();
        let separate_symbol_names = separate_symbol_names.map(|table| table.bytes);
        let section_names = section_names.bytes;

        self.set_contents(self.symtab, object::pod::bytes_of_slice(&symbols).into());
        if let Some(bytes) = separate_symbol_names {
            self.set_contents(self.strtab, bytes);
        }
        self.set_contents(self.shstrtab, section_names);
        let mut sections = Vec::with_capacity(self.sections.len());
        for (section, sh_name) in self.sections.into_iter().zip(name_offsets) {
            sections.push((SectionHeader { sh_name, ..section.header }, section.contents));
        }
        lay_out(&self.header, sections, self.shstrtab as u32)
    }

    /// Replaces the contents of the section with this number, if there is one.
    fn set_contents(&mut self, number: usize, bytes: Vec<u8>) {
        if number > 0
            && let Some(section) = self.sections.get_mut(number - 1)
        {
            section.contents = bytes.into();
        }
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
    in_file_order.sort_by_key(|(section, _)| section.sh_offset);
    let mut body = Chunks::default();
    let start = encoder.file_header_size();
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
    encoder.file_header(&mut head, header, &layout)?;
    encoder.null_section_header(&mut headers, &layout);
    for (section, _) in &sections {
        encoder.section_header(&mut headers, section);
    }
    let mut file = Chunks::from(head);
    file.append(body);
    file.push(headers);
    Ok(file)
}
