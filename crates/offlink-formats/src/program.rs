//! The device side of a finished program or library, whoever linked it.

use object::read::elf::Sym;
use object::{LittleEndian as LE, Object, ObjectSymbol, elf};

use crate::elf::{Elf, Identity};
use crate::entries::{self, OffloadEntry, SectionName};
use crate::{Content, Image, Keep, OffloadKind, Result, calls, coff, containers, magic, mark};

/// Only the object that clang's old driver writes after its device link has this section.
pub const OLD_DRIVER_SECTION: &str = ".hip_gpubin_handle";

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

/// The names that a linked ELF file defines for other files, in any version.
pub fn exports(data: &[u8]) -> Result<Vec<&[u8]>> {
    let symbols = Elf::parse(data)?.symbols(elf::SHT_DYNSYM)?;
    let defined = symbols.iter().filter(|symbol| !symbol.is_undefined(LE));
    defined.map(|symbol| Ok(symbols.symbol_name(LE, symbol)?)).collect()
}

/// The images that `data` hands to runtimes.
pub fn images<'data>(data: &'data [u8], keep: Keep<'data>) -> Result<Vec<Image<'data>>> {
    let mut images = Vec::new();
    for container in containers::find(data, keep)?.iter().filter(|found| found.is_linked) {
        images.extend(container.images(keep)?);
    }
    Ok(images)
}

/// What the code of `data` registers without a table. `images` are its own.
pub fn registered_by_calls<'data>(
    data: &'data [u8],
    images: &[Image<'data>],
) -> Result<Vec<OffloadEntry<'data>>> {
    match Elf::parse(data) {
        Ok(file) if !file.is_relocatable() => calls::registered(&file, images),
        _ => Ok(Vec::new()),
    }
}

/// A device link that has gone into a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DeviceLink {
    /// The runtime that it was for.
    pub kind: OffloadKind,
    /// Who did it.
    pub linker: DeviceLinker,
}

/// The tools that a finished file tells apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum DeviceLinker {
    Offlink,
    Nvcc,
    Other,
}

/// The device links that `data` shows. Code that was compiled without `-fgpu-rdc` has had none.
pub fn device_links(
    data: &[u8],
    images: &[Image],
    registered: &Registered,
) -> Result<Vec<DeviceLink>> {
    let file = object::File::parse(data)?;
    let marked = mark::kinds(&file)?;
    let mut links = Vec::new();
    for kind in OffloadKind::ALL {
        let own = || images.iter().filter(|image| image.kind == Some(kind));
        if own().next().is_none() {
            continue;
        }
        let has_table =
            registered.own.iter().chain(&registered.sealed).any(|entry| entry.kind == Some(kind));
        let mut add = |linker| links.push(DeviceLink { kind, linker });
        if marked.contains(&kind) || has_registration_symbol(&file, kind) {
            add(DeviceLinker::Offlink);
        } else if has_table || matches!(kind, OffloadKind::OpenMp | OffloadKind::Sycl) {
            add(DeviceLinker::Other);
        }
        if kind == OffloadKind::Hip && own().any(is_marked) {
            add(DeviceLinker::Offlink);
        } else if kind == OffloadKind::Hip && file.section_by_name(OLD_DRIVER_SECTION).is_some() {
            add(DeviceLinker::Other);
        }
        if kind == OffloadKind::Cuda
            && Elf::parse(data).is_ok_and(|it| crate::linked_modules::has_any_of_nvcc(&it))
        {
            add(DeviceLinker::Nvcc);
        }
    }
    links.dedup();
    Ok(links)
}

fn is_marked(image: &Image) -> bool {
    image.content() == Content::Elf
        && Elf::parse(image.bytes()).is_ok_and(|it| it.contents_by_name(mark::SECTION).is_some())
}

/// offlink 0.1 left no mark, but its symbols show until the program is stripped.
fn has_registration_symbol(file: &object::File, kind: OffloadKind) -> bool {
    let name = format!("offlink.{}.unit", kind.name());
    file.symbols().any(|symbol| symbol.name() == Ok(&name))
}
