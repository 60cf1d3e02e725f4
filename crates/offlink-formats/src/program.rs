//! The device side of a finished program or library, whoever linked it.

use object::LittleEndian as LE;

use crate::bytes::Fields;
use crate::containers::{self, Container};
use crate::elf::{Elf, Identity, Pointers};
use crate::entries::{self, Entry, SectionName};
use crate::{Image, Keep, Result, coff};

/// Very large containers have to lie in a section that other data shares. This one then holds the
/// address and the size of each.
pub const LARGE_INDEX: &str = ".offlink.large";

/// The entries of a linked file.
#[derive(Debug, Default)]
pub struct Registered<'data> {
    /// Those that the file's own link had to register.
    pub own: Vec<Entry<'data>>,
    /// Those that an earlier relocatable link registered.
    pub sealed: Vec<Entry<'data>>,
}

/// What the tables of `data` list; `None` if it is no ELF or Windows file with sections.
pub fn registered(data: &[u8]) -> Result<Option<Registered<'_>>> {
    let mut found = Registered::default();
    if data.starts_with(b"MZ")
        && let Ok(file) = object::File::parse(data)
    {
        found.own.extend(coff::tables(&file)?.into_iter().flat_map(|table| table.1));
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
            list.extend(entries::read(&file, index, name)?.1);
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

/// The containers that [`LARGE_INDEX`] lists.
pub(crate) fn large_containers<'data>(file: &Elf<'data>) -> Result<Vec<Container<'data>>> {
    let Some((index, section)) = file.sections.section_by_name(LE, LARGE_INDEX.as_bytes()) else {
        return Ok(Vec::new());
    };
    let list = Fields { data: file.contents(section)?, format: "the list of large images" };
    let (pointers, mut found) = (Pointers::of(file, index, section)?, Vec::new());
    for at in (0..list.data.len() as u64).step_by(16) {
        let rest =
            Fields { data: pointers.follow(at, list.number(at, 8)?)?, format: "a large image" };
        found.extend(Container::of_bytes(rest.bytes(0, list.number(at + 8, 8)?)?));
    }
    let section = LARGE_INDEX.as_bytes();
    Ok(found
        .into_iter()
        .map(|container| Container { section, is_linked: true, ..container })
        .collect())
}
