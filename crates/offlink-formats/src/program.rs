//! The device side of a finished program or library, whoever linked it.

use object::LittleEndian as LE;
use object::read::elf::SectionHeader;

use crate::elf::{Elf, is_allocated};
use crate::entries::{self, Entry, SectionName};
use crate::offload_binary::{self, SHT_LLVM_OFFLOADING};
use crate::{Image, Result, bundle, fatbin};

/// The entries of a linked file.
#[derive(Debug, Default)]
pub struct Registered<'data> {
    /// Those that the file's own link had to register.
    pub own: Vec<Entry<'data>>,
    /// Those that an earlier relocatable link registered.
    pub sealed: Vec<Entry<'data>>,
}

/// What the tables of `file` list.
pub fn registered<'data>(file: &Elf<'data>) -> Result<Registered<'data>> {
    let mut found = Registered::default();
    for (index, section) in file.sections.enumerate() {
        if let Some(name) = SectionName::parse(file.name(section)?) {
            let list = if name.sealed { &mut found.sealed } else { &mut found.own };
            list.extend(entries::read(file, index, name)?.1);
        }
    }
    Ok(found)
}

/// The images that `file` hands to runtimes. `keep` stores what has to be decompressed.
pub fn images<'data>(
    file: &Elf<'data>,
    keep: &dyn Fn(Vec<u8>) -> &'data [u8],
) -> Result<Vec<Image<'data>>> {
    let mut images = Vec::new();
    for section in file.sections.iter().filter(|section| is_allocated(section)) {
        let name = file.name(section)?;
        images.extend(match name {
            b".hip_fatbin" => bundle::read_images(file.contents(section)?, keep)?,
            b".nv_fatbin" => fatbin::read_images(file.contents(section)?, keep)?,
            // Some linkers change the type of a section that they do not know.
            _ if section.sh_type(LE) == SHT_LLVM_OFFLOADING
                || name.starts_with(offload_binary::SECTION.as_bytes()) =>
            {
                offload_binary::read(file.contents(section)?)?
            }
            _ => continue,
        });
    }
    Ok(images)
}
