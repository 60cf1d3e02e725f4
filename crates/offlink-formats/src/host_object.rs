//! What one host object, in ELF, COFF or bitcode, brings to the device link.

use bstr::ByteSlice;
use object::LittleEndian as LE;
use object::read::elf::{SectionHeader, Sym};
use object::{AddressSize, Object, elf};
use offlink_bitcode::Bitcode;

use crate::containers::{self, Container, Format};
use crate::elf::{Elf, Identity};
use crate::entries::{self, Entry, Layout, SYMBOL_PREFIX, SectionName, Table};
use crate::offload_binary::{self, SHT_LLVM_OFFLOADING};
use crate::{Content, Error, Hook, Image, Keep, OffloadKind, Result, coff, program};

const NARROW_HOST: &str = "only 64-bit little-endian hosts can have device code";

/// The result of scanning one object.
#[derive(Clone, Debug, Default)]
pub struct HostObject<'data> {
    /// Its part in offloading.
    pub code: DeviceCode<'data>,
    /// The libraries that `#pragma comment(lib, ...)` names, which lld adds to the link.
    pub dependent_libraries: Vec<&'data [u8]>,
}

/// The device code of one object, and what its host code registers.
#[derive(Clone, Debug, Default)]
pub struct DeviceCode<'data> {
    /// The images that are still to be linked.
    pub images: Vec<Image<'data>>,
    /// The kernels and variables that it lists for registration.
    pub entries: Vec<Entry<'data>>,
    /// The sections that list them.
    pub tables: Vec<Table>,
    /// The global symbols in those sections, by which they can be kept from garbage collection.
    pub entry_symbols: Vec<&'data [u8]>,
    /// The managed variables whose entries are incomplete, as LLVM 19 writes them.
    pub managed: Vec<ManagedVariable<'data>>,
    /// What it needs from the device link, if it registers its kernels itself.
    pub hooks: Vec<Hook<'data>>,
    /// The whole object, if it has hooks. nvlink's LTO takes the code in no other form.
    pub object: &'data [u8],
    /// How many static constructors it has.
    pub constructors: u64,
    /// Whether it has device code that is linked already, as without `-fgpu-rdc`.
    pub has_finished_code: bool,
}

/// A `__managed__` variable: the pointer that host code uses, and the initial value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ManagedVariable<'data> {
    /// The symbol of the pointer.
    pub pointer: &'data [u8],
    /// The symbol of the initial value.
    pub initial_value: &'data [u8],
    /// The variable's alignment.
    pub alignment: u64,
    /// Whether the symbols are local, so that no other object can refer to them.
    pub is_static: bool,
}

impl<'data> ManagedVariable<'data> {
    fn named(initial_value: &'data [u8], alignment: u64, is_static: bool) -> Option<Self> {
        let pointer = initial_value.strip_suffix(b".managed")?;
        Some(Self { pointer, initial_value, alignment, is_static })
    }
}

impl<'data> DeviceCode<'data> {
    /// The code of a file that has `image` and no host side.
    pub fn of_image(image: Image<'data>) -> Self {
        Self { images: vec![image], ..Self::default() }
    }

    /// Whether it matters to the device link if the host linker takes this object.
    pub fn matters(&self) -> bool {
        !self.images.is_empty() || !self.tables.is_empty()
    }

    /// The major version of the LLVM that compiled it, where that shows.
    pub fn producer(&self) -> Option<u32> {
        let by_layout = || self.tables.iter().find_map(|table| table.layout.llvm_version());
        self.images.first()?.llvm_version().or_else(by_layout)
    }

    /// Its tables, each with every runtime that it may have entries for.
    pub fn tables_by_kind(&self) -> impl Iterator<Item = (OffloadKind, Table)> {
        let is_used = |kind| {
            self.images.iter().any(|image| image.kind == Some(kind))
                || self.entries.iter().any(|entry| {
                    entry.kind.is_none() && self.images.is_empty() || entry.kind == Some(kind)
                })
        };
        let pairs =
            self.tables.iter().flat_map(|&table| OffloadKind::ALL.map(|kind| (kind, table)));
        pairs.filter(move |(kind, table)| {
            table.kind().map_or_else(|| is_used(*kind), |only| only == *kind)
        })
    }

    fn has_llvm_19_table(&self) -> bool {
        self.tables.iter().any(|table| table.layout == Layout::Llvm19)
    }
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
                return Err(Error(NARROW_HOST.into()));
            }
            Content::Coff => object.scan_coff(data, keep)?,
            Content::Bitcode => object.scan_bitcode(&Bitcode::parse(data)?, keep)?,
            Content::OffloadBinary => object.code.images = offload_binary::read(data)?,
            Content::Bundle => {
                return Err(Error(
                    "it is a bundle that no host linker reads, as clang's old driver writes with -flto; \
                     compile it without -flto, or with --offload-new-driver"
                        .into(),
                ));
            }
            _ => {}
        }
        if object.code.images.iter().any(|image| image.is_foreign) {
            object.code.hooks = Hook::needed_by(data)?;
            object.code.object = data;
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
        images
            .iter_mut()
            .for_each(|image| image.is_foreign = container.format != Format::OffloadBinary);
        // Each object has one byte for the host.
        if container.format == Format::BundleSection
            && images.is_empty()
            && container.bytes.len() > 1
        {
            return Err(Error(
                "a relocatable link has run together the device code of several objects from clang's old \
                 driver; link those objects, or an archive of them"
                    .into(),
            ));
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
                elf::SHT_INIT_ARRAY => self.code.constructors += section.sh_size(LE) / 8,
                // Most sections of a C++ object are code in groups; their names are not worth reading.
                elf::SHT_PROGBITS | SHT_LLVM_OFFLOADING
                    if section.sh_flags(LE).0 & elf::SHF_EXECINSTR.0 == 0 =>
                {
                    if let Some(container) = Container::of_elf_section(file, section)? {
                        self.add_container(container, keep)?;
                    } else if file.name(section)? == program::LARGE_INDEX.as_bytes() {
                        self.code.has_finished_code = true;
                    } else if let Some(name) =
                        SectionName::open(file.name(section)?).filter(|_| section.sh_size(LE) > 0)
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
        let code = &mut self.code;
        if entry_sections.is_empty() {
            return Ok(());
        }
        let symbols = file.symbols(elf::SHT_SYMTAB)?;
        let find_managed = code.has_llvm_19_table();
        for (index, symbol) in symbols.enumerate() {
            let Some(home) = symbols.symbol_section(LE, symbol, index)? else { continue };
            if !symbol.is_local() && entry_sections.binary_search_by_key(&home.0, |s| s.0).is_ok() {
                code.entry_symbols.push(symbols.symbol_name(LE, symbol)?);
            } else if find_managed && symbol.st_type() == elf::STT_OBJECT {
                // ELF does not record a symbol's alignment; its place has at least that.
                let place =
                    symbol.st_value(LE) | file.sections.section(home)?.sh_addralign(LE).max(1);
                let (name, alignment) =
                    (symbols.symbol_name(LE, symbol)?, 1 << place.trailing_zeros());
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
            return Err(Error(NARROW_HOST.into()));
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
                    .and_then(|name| SectionName::open(name.strip_suffix(b"$OE").unwrap_or(name)))
                else {
                    continue;
                };
                let table = section.table(short_entries);
                if !code.tables.contains(&table) {
                    code.tables.push(table);
                }
                if let Some(name) = global.name.strip_prefix(SYMBOL_PREFIX) {
                    let entry = Entry { name, kind: table.kind(), is_kernel: None };
                    code.entries.extend(Some(entry).filter(Entry::names_a_symbol));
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
