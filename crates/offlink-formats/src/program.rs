//! The device side of a finished program or library, whoever linked it.

use crate::containers;
use crate::elf::{Elf, Identity};
use crate::entries::{self, OffloadEntry, SectionName};
use crate::{Image, Keep, Result, coff, magic};

/// The entries of a linked file.
#[derive(Debug, Default)]
pub struct Registered<'data> {
    /// Those that the file's own link had to register.
    pub own: Vec<OffloadEntry<'data>>,
    /// Those that an earlier relocatable link registered.
    pub sealed: Vec<OffloadEntry<'data>>,
}

/// What the tables of `data` list; `None` if it is no ELF or Windows file with sections.
pub fn registered(data: &[u8]) -> Result<Option<Registered<'_>>> {
    let mut found = Registered::default();
    if data.starts_with(magic::WINDOWS_PROGRAM)
        && let Ok(file) = object::File::parse(data)
    {
        for (_, entries) in coff::tables(&file)? {
            found.own.extend(entries);
        }
        return Ok(Some(found));
    }
    if !Identity::of(data).is_some_and(|identity| identity.is_64_little) {
        return Ok(None);
    }
    let file = Elf::parse(data)?;
    if file.sections.is_empty() {
        return Ok(None);
    }
    for (index, section) in file.sections.enumerate() {
        if let Some(name) = SectionName::parse(file.name(section)?) {
            let list = if name.sealed { &mut found.sealed } else { &mut found.own };
            let (_, entries) = entries::read(&file, index, name)?;
            list.extend(entries);
        }
    }
    Ok(Some(found))
}

/// The images that `data` hands to runtimes.
pub fn images<'data>(data: &'data [u8], keep: Keep<'data>) -> Result<Vec<Image<'data>>> {
    let mut images = Vec::new();
    for container in containers::find(data, keep)?.iter().filter(|found| found.is_linked) {
        images.extend(container.images(keep)?);
    }
    Ok(images)
}
