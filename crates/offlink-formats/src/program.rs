//! The device side of a finished program or library, whoever linked it.

use object::LittleEndian as LE;

use crate::bytes::Fields;
use crate::containers::{self, Container};
use crate::elf::{Elf, Pointers};
use crate::entries::{self, Entry, SectionName};
use crate::{Image, Keep, Result};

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

/// The images that `file` hands to runtimes.
pub fn images<'data>(file: &Elf<'data>, keep: Keep<'data>) -> Result<Vec<Image<'data>>> {
    let mut images = Vec::new();
    for container in containers::find(file.data, keep)?.iter().filter(|found| found.is_linked) {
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
