//! Finds the containers of device code in any one file, linked or not.

use bstr::ByteSlice;
use object::LittleEndian as LE;
use object::read::elf::SectionHeader;
use object::{Object, ObjectSection};
use offlink_bitcode::{Bitcode, Module};

use crate::bundle::{self, Id};
use crate::elf::{Elf, Identity, Section, is_allocated};
use crate::offload_binary::SHT_LLVM_OFFLOADING;
use crate::{
    Content, Error, Family, Image, Keep, Result, Triple, coff, fatbin, label, offload_binary,
    program,
};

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
        // Programs for Windows keep eight characters of a name.
        let is_named = |name: &str| name.as_bytes() == section || name.as_bytes()[..8] == *section;
        let (format, is_linked) = match SECTIONS.iter().find(|known| is_named(known.0)) {
            Some(&(_, format, is_linked)) => (format, is_linked || section.len() == 8),
            None => section.starts_with(bundle::MAGIC).then_some((Format::BundleSection, false))?,
        };
        Some(Self { section, format, bytes, is_linked })
    }

    pub(crate) fn of_elf_section(file: &Elf<'data>, section: &Section) -> Result<Option<Self>> {
        let by_type = || {
            Self::of_section(offload_binary::SECTION.as_bytes(), b"")
                .filter(|_| section.sh_type(LE) == SHT_LLVM_OFFLOADING)
        };
        let Some(mut container) = Self::of_section(file.name(section)?, b"").or_else(by_type)
        else {
            return Ok(None);
        };
        container.bytes = file.contents(section)?;
        container.is_linked |= container.format == Format::OffloadBinary && is_allocated(section);
        Ok(Some(container))
    }

    pub(crate) fn in_module(module: &Module<'data>, keep: Keep<'data>) -> Result<Vec<Self>> {
        let mut found = Vec::new();
        for name in SECTIONS.map(|section| section.0.as_bytes()) {
            let arrays = module.arrays_in_section(name)?.into_iter();
            found.extend(arrays.filter_map(|array| Self::of_section(name, keep(array))));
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
        let one = |kind, target| Image::new(kind, target, self.bytes);
        match self.format {
            Format::OffloadBinary => offload_binary::read(self.bytes),
            Format::Bundle => bundle::read_images(self.bytes, keep),
            Format::Fatbin => fatbin::read_images(self.bytes, keep),
            Format::BundleSection => {
                let device = Id::parse(&self.section[bundle::MAGIC.len()..]).device()?;
                Ok(Vec::from_iter(device.map(|(kind, target)| one(Some(kind), target))))
            }
            Format::Bare => Ok(Vec::from_iter(
                label::target_of_any(self.bytes)?.map(|target| one(None, target)),
            )),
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
            return Err(Error("it has no section headers, so its kernels cannot be found".into()));
        }
        for section in file.sections.iter() {
            found.extend(Container::of_elf_section(&file, section)?);
        }
        found.extend(program::large_containers(&file)?);
    } else if bundle::sections::is_object(data) {
        for section in object::File::parse(data)?.sections() {
            found.extend(Container::of_section(coff::section_name(&section)?, section.data()?));
        }
    }
    Ok(found)
}
