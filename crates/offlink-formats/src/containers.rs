//! Finds the containers of device code in any one file, linked or not.

use bstr::ByteSlice;
use object::LittleEndian as LE;
use object::read::elf::SectionHeader;
use object::{Object, ObjectSection};
use offlink_bitcode::{Bitcode, Module};

use crate::bundle::{self, Id};
use crate::bytes::{Field, Fields};
use crate::elf::{Elf, Identity, Pointers, Section, is_allocated};
use crate::entries::COFF_SHORT_NAME_SIZE;
use crate::offload_binary::SHT_LLVM_OFFLOADING;
use crate::{
    Content, Error, Family, Image, Keep, Result, Triple, coff, fatbin, label, offload_binary,
};

/// Very large containers have to lie in a section that other data shares. This one then holds the
/// address and the size of each.
pub const LARGE_INDEX: &str = ".offlink.large";

const LARGE_ADDRESS: Field = Field::u64(0);
const LARGE_SIZE: Field = Field::u64(8);

/// The sections of device code that have a fixed name, and whether it is linked already.
const SECTIONS: [(&str, Format, bool); 5] = [
    (offload_binary::SECTION, Format::OffloadBinary, false),
    (offload_binary::RELOCATABLE_SECTION, Format::OffloadBinary, true),
    (fatbin::RELOCATABLE_SECTION, Format::Fatbin, false),
    (fatbin::SECTION, Format::Fatbin, true),
    (bundle::HIP_SECTION, Format::Bundle, true),
];

/// How a container holds its images.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// As any number of LLVM's offload binaries.
    OffloadBinary,
    /// As any number of clang's binary bundles.
    Bundle,
    /// As any number of NVIDIA's fat binaries.
    Fatbin,
    /// It is one image, whose section's name says what it is for.
    BundleSection,
    /// It is one image, whose header says what it is for.
    Bare,
}

/// A section, or a whole file, with device code.
#[derive(Clone, Copy, Debug)]
pub struct Container<'data> {
    /// The name of its section; empty if it is the whole file.
    pub section: &'data [u8],
    /// Its format.
    pub format: Format,
    /// Its contents.
    pub bytes: &'data [u8],
    /// Whether a runtime is given it, and no linker.
    pub is_linked: bool,
}

impl<'data> Container<'data> {
    /// The container that a section is, if it is one.
    pub(crate) fn of_section(section: &'data [u8], bytes: &'data [u8]) -> Option<Self> {
        for (name, format, is_linked) in SECTIONS {
            if section == name.as_bytes() {
                return Some(Self { section, format, bytes, is_linked });
            }
            // Only a finished program for Windows has a name cut short.
            if *section == name.as_bytes()[..COFF_SHORT_NAME_SIZE] {
                return Some(Self { section, format, bytes, is_linked: true });
            }
        }
        if section.starts_with(bundle::MAGIC) {
            return Some(Self { section, format: Format::BundleSection, bytes, is_linked: false });
        }
        None
    }

    pub(crate) fn of_elf_section(file: &Elf<'data>, section: &Section) -> Result<Option<Self>> {
        let mut container = Self::of_section(file.name(section)?, b"");
        if container.is_none() && section.sh_type(LE) == SHT_LLVM_OFFLOADING {
            container = Self::of_section(offload_binary::SECTION.as_bytes(), b"");
        }
        let Some(mut container) = container else { return Ok(None) };
        container.bytes = file.contents(section)?;
        container.is_linked |= container.format == Format::OffloadBinary && is_allocated(section);
        Ok(Some(container))
    }

    pub(crate) fn in_module(module: &Module<'data>, keep: Keep<'data>) -> Result<Vec<Self>> {
        let mut found = Vec::new();
        for (name, ..) in SECTIONS {
            for array in module.arrays_in_section(name.as_bytes())? {
                found.extend(Self::of_section(name.as_bytes(), keep(array)));
            }
        }
        Ok(found)
    }

    /// The container that `bytes` are by their magic number, if they are one.
    pub(crate) fn of_bytes(bytes: &'data [u8]) -> Option<Self> {
        let format = match Content::of(bytes) {
            Content::OffloadBinary => Format::OffloadBinary,
            Content::Bundle => Format::Bundle,
            Content::Fatbin => Format::Fatbin,
            Content::Ptx | Content::Spirv => Format::Bare,
            Content::Elf if Identity::of(bytes)?.is_gpu() => Format::Bare,
            _ => return None,
        };
        Some(Self::whole(format, bytes))
    }

    fn whole(format: Format, bytes: &'data [u8]) -> Self {
        Self { section: b"", format, bytes, is_linked: false }
    }

    /// Its images.
    pub fn images(&self, keep: Keep<'data>) -> Result<Vec<Image<'data>>> {
        match self.format {
            Format::OffloadBinary => offload_binary::read(self.bytes),
            Format::Bundle => bundle::read_images(self.bytes, keep),
            Format::Fatbin => fatbin::read_images(self.bytes, keep),
            Format::BundleSection => {
                let id = Id::parse(self.section.trim_prefix(bundle::MAGIC));
                let Some((kind, target)) = id.device()? else { return Ok(Vec::new()) };
                Ok(vec![Image::new(Some(kind), target, self.bytes)])
            }
            Format::Bare => {
                let Some(target) = label::target_of_any(self.bytes)? else { return Ok(Vec::new()) };
                Ok(vec![Image::new(None, target, self.bytes)])
            }
        }
    }
}

/// The containers in `data`, which is not an archive. A file of an unknown format has none.
pub fn find<'data>(data: &'data [u8], keep: Keep<'data>) -> Result<Vec<Container<'data>>> {
    if let Some(whole) = Container::of_bytes(data) {
        return Ok(vec![whole]);
    }
    let mut found = Vec::new();
    if Content::of(data) == Content::Bitcode {
        for module in Bitcode::parse(data)?.modules()? {
            if matches!(
                Triple::new(&module.triple.to_str_lossy()).family(),
                Family::Amdgpu | Family::Nvptx
            ) {
                return Ok(vec![Container::whole(Format::Bare, data)]);
            }
            found.extend(Container::in_module(&module, keep)?);
        }
    } else if Identity::of(data).is_some_and(|identity| identity.is_64_little) {
        let file = Elf::parse(data)?;
        if file.sections.is_empty() {
            return Err(Error::NoSectionHeaders);
        }
        for section in file.sections.iter() {
            found.extend(Container::of_elf_section(&file, section)?);
        }
        found.extend(large_containers(&file)?);
    } else if bundle::sections::is_object(data) {
        for section in object::File::parse(data)?.sections() {
            found.extend(Container::of_section(coff::section_name(&section)?, section.data()?));
        }
    }
    Ok(found)
}

/// The containers that [`LARGE_INDEX`] lists.
fn large_containers<'data>(file: &Elf<'data>) -> Result<Vec<Container<'data>>> {
    let Some((index, section)) = file.sections.section_by_name(LE, LARGE_INDEX.as_bytes()) else {
        return Ok(Vec::new());
    };
    let list = Fields { data: file.contents(section)?, format: "the list of large images" };
    let pointers = Pointers::of(file, index, section)?;
    let mut found = Vec::new();
    for at in (0..list.data.len() as u64).step_by(LARGE_SIZE.end() as usize) {
        let data = pointers.follow(at, list.number(LARGE_ADDRESS.at(at))?)?;
        let size = list.number(LARGE_SIZE.at(at))?;
        let bytes = Fields { data, format: "a large image" }.bytes(0, size)?;
        if let Some(container) = Container::of_bytes(bytes) {
            found.push(Container { section: LARGE_INDEX.as_bytes(), is_linked: true, ..container });
        }
    }
    Ok(found)
}
