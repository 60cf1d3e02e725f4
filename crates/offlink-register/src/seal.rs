//! Makes the output of a relocatable link a finished object.
//!
//! Its device code is linked and it registers itself, so a later link must neither link those images
//! again nor join its entries with the rest of the program's. The unlinked images are removed, and
//! the sections of entries, with the symbols at their ends, get a suffix that is unique to the file.
//! So do those by which nvlink would find nvcc's code, which stays for the GPU driver's JIT.

use object::LittleEndian as LE;
use object::elf::SHF_ALLOC;
use offlink_formats::elf::{Editor, Elf};
use offlink_formats::entries::SectionName;
use offlink_formats::{Chunks, Result, bundle, fatbin, linked_modules, offload_binary};

/// How many hexadecimal digits of the file's hash make up the suffix.
const SUFFIX_DIGITS: usize = 16;

/// The sealed form of the object file `data`.
pub fn seal(data: &[u8]) -> Result<Chunks<'_>> {
    let mut editor = Editor::new(&Elf::parse(data)?)?;
    let suffix = format!("_{}", &blake3::hash(data).to_hex()[..SUFFIX_DIGITS]);
    for section in &mut editor.sections {
        let holds_images = *section.name == *offload_binary::SECTION.as_bytes()
            || section.name.starts_with(bundle::MAGIC);
        let is_for_nvlink = [fatbin::RELOCATABLE_SECTION, linked_modules::SECTION]
            .iter()
            .any(|name| *section.name == *name.as_bytes());
        if is_for_nvlink || SectionName::open(&section.name).is_some() {
            section.name.to_mut().extend(suffix.bytes());
        } else if holds_images && section.header.sh_flags.0 & SHF_ALLOC.0 == 0 {
            section.discard();
        }
    }
    for (name, symbol) in &mut editor.symbols {
        if SectionName::bounded_by(name).is_some()
            && symbol.st_shndx.get(LE) == object::elf::SHN_UNDEF
        {
            name.to_mut().extend(suffix.bytes());
        }
    }
    editor.finish()
}
