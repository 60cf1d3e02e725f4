//! The mark by which a finished program shows that offlink did its device link.
//!
//! It is a section that names the runtimes, each with a NUL behind it. The registration object has
//! it, so that the images can stay the same as upstream's. Where another tool writes that object, as
//! clang's old HIP driver does, the image has it.

use bstr::ByteSlice;
use object::read::elf::{FileHeader, SectionHeader};
use object::{LittleEndian as LE, Object, ObjectSection, elf, pod};

use crate::elf::Elf;
use crate::{Chunks, OffloadKind, Result};

/// Short enough for a Windows program to keep the whole name.
pub const SECTION: &str = ".offlink";

/// Follows the runtimes if nvlink was let drop what nvcc's host code does not name.
pub const UNUSED_DROPPED: &str = "unused-dropped";

/// Whether the program `data` has that word in a mark.
pub fn has_unused_dropped(data: &[u8]) -> bool {
    let Ok(file) = object::File::parse(data) else { return false };
    let mut marks = file.sections().filter(|section| section.name() == Ok(SECTION));
    marks.any(|section| section.data().is_ok_and(|text| text.contains_str(UNUSED_DROPPED)))
}

/// The contents of the section for one runtime.
pub fn text(kind: OffloadKind) -> Vec<u8> {
    [kind.name().as_bytes(), b"\0"].concat()
}

/// The runtimes that the marks of a program or an image name.
pub(crate) fn kinds(file: &object::File) -> Result<Vec<OffloadKind>> {
    let mut kinds = Vec::new();
    for section in file.sections().filter(|section| section.name() == Ok(SECTION)) {
        kinds.extend(section.data()?.split_str("\0").filter_map(OffloadKind::from_name));
    }
    Ok(kinds)
}

/// A linked ELF `image` with the mark. Nothing that is loaded moves: the mark and new tables of
/// sections and of their names are appended.
pub fn add_to_image(image: &[u8], kind: OffloadKind) -> Result<Chunks<'_>> {
    let file = Elf::parse(image)?;
    let names_index = file.header.section_strings_index(LE, image)?;
    let old_names = file.sections.section(names_index)?;
    let names = [old_names.data(LE, image)?, SECTION.as_bytes(), b"\0"].concat();
    let mut sections: Vec<_> = file.sections.iter().copied().collect();
    let mut tail = Chunks::default();
    let mut place = |mut section: crate::elf::Section, contents: Vec<u8>| {
        section.sh_offset.set(LE, image.len() as u64 + tail.size());
        section.sh_size.set(LE, contents.len() as u64);
        tail.push(contents);
        section
    };
    let mut mark = *old_names;
    mark.sh_name.set(LE, old_names.sh_size(LE) as u32);
    mark.sh_type.set(LE, elf::SHT_PROGBITS);
    sections.push(place(mark, text(kind)));
    sections[names_index.0] = place(*old_names, names);

    let mut header = *file.header;
    let table_offset = (image.len() as u64 + tail.size()).next_multiple_of(8);
    header.e_shoff.set(LE, table_offset);
    if sections.len() < crate::elf::SHN_LORESERVE.into() {
        header.e_shnum.set(LE, sections.len() as u16);
    } else {
        let count = sections.len() as u64;
        header.e_shnum.set(LE, 0);
        sections[0].sh_size.set(LE, count);
    }
    let mut marked = Chunks::from(pod::bytes_of(&header).to_vec());
    marked.push(&image[size_of_val(&header)..]);
    marked.append(tail);
    marked.align(8);
    marked.push(pod::bytes_of_slice(&sections).to_vec());
    Ok(marked)
}
