//! Bundles that are host objects, with a section for each entry. The host's holds one zero byte.

use object::write::elf::SectionHeader;
use object::{Object, ObjectSection, elf};

use super::{BundleEntry, Id, MAGIC};
use crate::elf::{EditedSection, Editor, Elf};
use crate::{Chunks, Result};

/// What the host's section holds.
pub const HOST_PLACEHOLDER: &[u8] = &[0];

/// Whether `data` is an object file, which is bundled in this way.
pub fn is_object(data: &[u8]) -> bool {
    object::FileKind::parse(data).is_ok_and(|kind| kind != object::FileKind::Archive)
}

/// Whether [`add`] and [`remove`] can edit `data`.
pub fn is_editable(data: &[u8]) -> bool {
    Elf::parse(data).is_ok_and(|file| file.is_relocatable())
}

/// The entries of an object file.
pub fn read(data: &[u8]) -> Result<Vec<BundleEntry<'_>>> {
    let mut entries = Vec::new();
    for section in object::File::parse(data)?.sections() {
        if let Some(id) = section.name_bytes()?.strip_prefix(MAGIC) {
            entries.push(BundleEntry { id: id.into(), bytes: section.data()? });
        }
    }
    Ok(entries)
}

/// `host` with a section for each of `entries`.
pub fn add<'data>(host: &'data [u8], entries: &[BundleEntry<'data>]) -> Result<Chunks<'data>> {
    let mut editor = Editor::new(&Elf::parse(host)?)?;
    editor.sections.extend(entries.iter().map(|BundleEntry { id, bytes }| EditedSection {
        name: [MAGIC, id].concat().into(),
        header: SectionHeader {
            sh_type: elf::SHT_PROGBITS,
            sh_flags: elf::SHF_EXCLUDE,
            sh_offset: u64::MAX,
            sh_addralign: 1,
            ..SectionHeader::default()
        },
        contents: if Id::parse(id).is_host() { HOST_PLACEHOLDER } else { bytes }.into(),
    }));
    editor.finish()
}

/// The host object inside `bundle`.
pub fn remove(bundle: &[u8]) -> Result<Chunks<'_>> {
    let mut editor = Editor::new(&Elf::parse(bundle)?)?;
    editor.remove_sections(|section| section.name.starts_with(MAGIC));
    editor.finish()
}
