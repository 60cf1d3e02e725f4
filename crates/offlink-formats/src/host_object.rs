//! What one host object, in ELF, COFF or bitcode, brings to the device link.

use bstr::ByteSlice;
use object::LittleEndian as LE;
use object::read::elf::{SectionHeader, Sym};
use object::{AddressSize, Object, SectionIndex, elf};
use offlink_bitcode::Bitcode;

use crate::containers::{self, Container, Format, LARGE_INDEX};
use crate::elf::{Elf, Identity};
use crate::entries::{self, OffloadEntry, SYMBOL_PREFIX, SectionName};
use crate::offload_binary::{self, SHT_LLVM_OFFLOADING};
use crate::{Content, DeviceCode, Error, Hook, Keep, ManagedVariable, Result, bundle, coff};

const POINTER_SIZE: u64 = 8;

/// The result of scanning one object.
#[derive(Clone, Debug, Default)]
pub struct HostObject<'data> {
    /// Its part in offloading.
    pub code: DeviceCode<'data>,
    /// The libraries that `#pragma comment(lib, ...)` names, which lld adds to the link.
    pub dependent_libraries: Vec<&'data [u8]>,
    /// Its host code, if it is a bundle of that and its device code.
    pub unbundled: Option<&'data [u8]>,
}

impl<'data> HostObject<'data> {
    /// Scans `data`. Any other format than an object's holds nothing, which is no error.
    pub fn scan(data: &'data [u8], keep: Keep<'data>) -> Result<Self> {
        let mut object = Self::default();
        match Content::of(data) {
            Content::Elf if Identity::of(data).is_none_or(|id| id.is_64_little) => {
                object.scan_elf(&Elf::parse(data)?, keep)?
            }
            Content::Elf if data.contains_str(offload_binary::SECTION) => {
                return Err(Error::UnsupportedHost);
            }
            Content::Coff => object.scan_coff(data, keep)?,
            Content::Bitcode => object.scan_bitcode(&Bitcode::parse(data)?, keep)?,
            Content::OffloadBinary => object.code.images = offload_binary::read(data)?,
            Content::Bundle => {
                let host = bundle::host_object(data, keep)?.ok_or(Error::BundleAsObject)?;
                object = Self { unbundled: Some(host), ..Self::scan(host, keep)? };
                for mut image in bundle::read_images(data, keep)? {
                    image.is_foreign = true;
                    object.code.images.push(image);
                }
            }
            _ => {}
        }
        if object.code.images.iter().any(|image| image.is_foreign) {
            object.code.hooks = Hook::needed_by(object.unbundled.unwrap_or(data))?;
        }
        Ok(object)
    }

    fn add_container(&mut self, container: Container<'data>, keep: Keep<'data>) -> Result<()> {
        let code = &mut self.code;
        if container.is_linked {
            code.has_finished_code = true;
            return Ok(());
        }
        let mut images = container.images(keep)?;
        for image in &mut images {
            image.is_foreign = container.format != Format::OffloadBinary;
        }
        // Each object has one byte for the host.
        if container.format == Format::BundleSection
            && images.is_empty()
            && container.bytes.len() > 1
        {
            return Err(Error::ConcatenatedBundles);
        }
        code.images.extend(images);
        Ok(())
    }

    fn scan_elf(&mut self, file: &Elf<'data>, keep: Keep<'data>) -> Result<()> {
        if !file.is_relocatable() {
            return Ok(());
        }
        let mut entry_sections = Vec::new();
        for (index, section) in file.sections.enumerate() {
            match section.sh_type(LE) {
                elf::SHT_LLVM_DEPENDENT_LIBRARIES => {
                    let names = file.contents(section)?.split_str("\0");
                    self.dependent_libraries.extend(names.filter(|name| !name.is_empty()));
                }
                elf::SHT_INIT_ARRAY => self.code.constructors += section.sh_size(LE) / POINTER_SIZE,
                // Most sections of a C++ object are code in groups; their names are not worth reading.
                elf::SHT_PROGBITS | SHT_LLVM_OFFLOADING
                    if section.sh_flags(LE).0 & elf::SHF_EXECINSTR.0 == 0 =>
                {
                    if let Some(container) = Container::of_elf_section(file, section)? {
                        self.add_container(container, keep)?;
                    } else if file.name(section)? == LARGE_INDEX.as_bytes() {
                        self.code.has_finished_code = true;
                    } else if let Some(name) = SectionName::open(file.name(section)?)
                        && section.sh_size(LE) > 0
                    {
                        let (table, entries) = entries::read(file, index, name)?;
                        self.code.tables.push(table);
                        self.code.entries.extend(entries);
                        entry_sections.push(index);
                    }
                }
                _ => {}
            }
        }
        if entry_sections.is_empty() {
            return Ok(());
        }
        self.scan_elf_symbols(file, &entry_sections)
    }

    /// Finds the symbols in `entry_sections`, which are in order, and the managed variables.
    fn scan_elf_symbols(
        &mut self,
        file: &Elf<'data>,
        entry_sections: &[SectionIndex],
    ) -> Result<()> {
        let code = &mut self.code;
        let symbols = file.symbols(elf::SHT_SYMTAB)?;
        let find_managed = code.has_llvm_19_table();
        for (index, symbol) in symbols.enumerate() {
            let Some(section) = symbols.symbol_section(LE, symbol, index)? else { continue };
            if !symbol.is_local()
                && entry_sections.binary_search_by_key(&section.0, |s| s.0).is_ok()
            {
                code.entry_symbols.push(symbols.symbol_name(LE, symbol)?);
            } else if find_managed && symbol.st_type() == elf::STT_OBJECT {
                // ELF does not record a symbol's alignment; its place has at least that.
                let place =
                    symbol.st_value(LE) | file.sections.section(section)?.sh_addralign(LE).max(1);
                let alignment = 1 << place.trailing_zeros();
                let name = symbols.symbol_name(LE, symbol)?;
                code.managed.extend(ManagedVariable::named(name, alignment, symbol.is_local()));
            }
        }
        Ok(())
    }

    fn scan_coff(&mut self, data: &'data [u8], keep: Keep<'data>) -> Result<()> {
        let file = object::File::parse(data)?;
        self.dependent_libraries = coff::default_libraries(&file);
        for container in containers::find(data, keep)? {
            self.add_container(container, keep)?;
        }
        if self.code.matters() && file.architecture().address_size() != Some(AddressSize::U64) {
            return Err(Error::UnsupportedHost);
        }
        for (table, entries) in coff::tables(&file)? {
            self.code.tables.push(table);
            self.code.entries.extend(entries);
        }
        Ok(())
    }

    fn scan_bitcode(&mut self, file: &Bitcode<'data>, keep: Keep<'data>) -> Result<()> {
        self.dependent_libraries = file.dependent_libraries()?;
        let is_ours = |name: &[u8]| name.contains_str("offload") || name.ends_with(b"fatbin");
        if !file.may_have_section(is_ours)? {
            return Ok(());
        }
        let short_entries = file.llvm_version().is_some_and(|version| version < 20);
        for module in file.modules()? {
            for container in Container::in_module(&module, keep)? {
                self.add_container(container, keep)?;
            }
            let code = &mut self.code;
            for global in module.globals.iter().filter(|global| global.is_definition()) {
                let Some(section) = module
                    .section_of(global)
                    .and_then(|name| SectionName::open(name.trim_suffix(b"$OE")))
                else {
                    continue;
                };
                let table = section.table(short_entries);
                if !code.tables.contains(&table) {
                    code.tables.push(table);
                }
                if let Some(name) = global.name.strip_prefix(SYMBOL_PREFIX) {
                    let entry = OffloadEntry::new(name, table.kind(), None);
                    if entry.names_a_symbol() {
                        code.entries.push(entry);
                    }
                    code.entry_symbols.push(global.name);
                }
            }
            if code.has_llvm_19_table() {
                let defined = module.globals.iter().filter(|global| global.is_definition());
                code.managed.extend(defined.filter_map(|global| {
                    let alignment = global.alignment().unwrap_or(1);
                    ManagedVariable::named(global.name, alignment, global.linkage().is_local())
                }));
            }
        }
        Ok(())
    }
}
