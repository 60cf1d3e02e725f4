//! What one host object, in ELF or bitcode, brings to the device link.

use bstr::ByteSlice;
use object::LittleEndian as LE;
use object::elf;
use object::read::elf::{SectionHeader, Sym};
use offlink_bitcode::Bitcode;

use crate::elf::{Elf, Identity, is_allocated};
use crate::entries::{self, Entry, Layout, SYMBOL_PREFIX, SectionName, Table};
use crate::offload_binary::{self, SHT_LLVM_OFFLOADING};
use crate::{Content, Error, Image, OffloadKind, Result, bundle};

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
    /// Set if it has relocatable device code in another compiler's form.
    pub foreign: Option<Foreign>,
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

/// Relocatable device code that is not in an offload binary.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Foreign {
    /// From clang's old driver with `-fgpu-rdc`, or its old OpenMP driver.
    Bundled,
    /// From `nvcc -dc`, or clang's old CUDA driver.
    Nvcc,
}

impl DeviceCode<'_> {
    /// Whether it matters to the device link if the host linker takes this object.
    pub fn matters(&self) -> bool {
        !self.images.is_empty() || !self.tables.is_empty() || self.foreign.is_some()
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

    /// Notes what the name of a section says. Returns it if it holds entries to register.
    fn note_section(&mut self, name: &[u8]) -> Option<SectionName> {
        match name {
            b"__nv_relfatbin" => self.foreign = Some(Foreign::Nvcc),
            b".nv_fatbin" | b".hip_fatbin" => self.has_finished_code = true,
            _ if name.starts_with(bundle::MAGIC) => self.foreign = Some(Foreign::Bundled),
            _ => {}
        }
        SectionName::parse(name).filter(|name| !name.sealed)
    }

    fn has_llvm_19_table(&self) -> bool {
        self.tables.iter().any(|table| table.layout == Layout::Llvm19)
    }
}

impl<'data> HostObject<'data> {
    /// Scans `data`. Any other format than an object's holds nothing, which is no error.
    /// `keep` stores the images of host bitcode, which cannot be borrowed.
    pub fn scan(data: &'data [u8], keep: &dyn Fn(Vec<u8>) -> &'data [u8]) -> Result<Self> {
        let mut object = Self::default();
        match Content::of(data) {
            Content::Elf if Identity::of(data).is_none_or(|id| id.is_64_little) => {
                object.scan_elf(&Elf::parse(data)?)?
            }
            Content::Elf if data.contains_str(offload_binary::SECTION) => {
                return Err(Error("only 64-bit little-endian hosts can have device code".into()));
            }
            Content::Bitcode => object.scan_bitcode(&Bitcode::parse(data)?, keep)?,
            Content::OffloadBinary => object.code.images = offload_binary::read(data)?,
            Content::Bundle => object.code.foreign = Some(Foreign::Bundled),
            _ => {}
        }
        Ok(object)
    }

    fn scan_elf(&mut self, file: &Elf<'data>) -> Result<()> {
        if !file.is_relocatable() {
            return Ok(());
        }
        let code = &mut self.code;
        let mut entry_sections = Vec::new();
        for (index, section) in file.sections.enumerate() {
            match section.sh_type(LE) {
                // An allocated one holds what an earlier relocatable link has finished.
                SHT_LLVM_OFFLOADING if is_allocated(section) => code.has_finished_code = true,
                SHT_LLVM_OFFLOADING => {
                    code.images.extend(offload_binary::read(file.contents(section)?)?)
                }
                elf::SHT_LLVM_DEPENDENT_LIBRARIES => {
                    let names = file.contents(section)?.split_str("\0");
                    self.dependent_libraries.extend(names.filter(|name| !name.is_empty()));
                }
                // Most sections of a C++ object are code in groups; their names are not worth reading.
                elf::SHT_PROGBITS if section.sh_flags(LE).0 & elf::SHF_EXECINSTR.0 == 0 => {
                    let name = file.name(section)?;
                    if name == offload_binary::SECTION.as_bytes() && !is_allocated(section) {
                        // `objcopy --add-section` cannot set the type.
                        code.images.extend(offload_binary::read(file.contents(section)?)?);
                    } else if let Some(name) =
                        code.note_section(name).filter(|_| section.sh_size(LE) > 0)
                    {
                        let (table, entries) = entries::read(file, index, name)?;
                        code.tables.push(table);
                        code.entries.extend(entries);
                        entry_sections.push(index);
                    }
                }
                _ => {}
            }
        }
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

    fn scan_bitcode(
        &mut self,
        file: &Bitcode<'data>,
        keep: &dyn Fn(Vec<u8>) -> &'data [u8],
    ) -> Result<()> {
        self.dependent_libraries = file.dependent_libraries()?;
        let code = &mut self.code;
        let is_ours = |name: &[u8]| name.contains_str("offload") || name.ends_with(b"fatbin");
        if !file.may_have_section(is_ours)? {
            return Ok(());
        }
        let short_entries = file.llvm_version().is_some_and(|version| version < 20);
        for module in file.modules()? {
            for array in module.arrays_in_section(offload_binary::SECTION.as_bytes())? {
                code.images.extend(offload_binary::read(keep(array))?);
            }
            for global in module.globals.iter().filter(|global| global.is_definition()) {
                let Some(section) =
                    module.section_of(global).and_then(|name| code.note_section(name))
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
