//! The device code of one host object, and what its host code registers.

use crate::entries::{Layout, OffloadEntry, Table};
use crate::{Hook, Image, OffloadKind, Origin, Result, SymbolState};

/// The device code of one object, and what its host code registers.
#[derive(Clone, Debug, Default)]
pub struct DeviceCode<'data> {
    /// The images that are still to be linked.
    pub images: Vec<Image<'data>>,
    /// The kernels and variables that it lists for registration.
    pub entries: Vec<OffloadEntry<'data>>,
    /// The sections that list them.
    pub tables: Vec<Table>,
    /// The global symbols in those sections, by which they can be kept from garbage collection.
    pub entry_symbols: Vec<&'data [u8]>,
    /// The managed variables whose entries are incomplete, as LLVM 19 writes them.
    pub managed: Vec<ManagedVariable<'data>>,
    /// What it needs from the device link, if it registers its kernels itself.
    pub hooks: Vec<Hook<'data>>,
    /// How many static constructors it has.
    pub constructors: u64,
    /// Whether it has device code that is linked already, as without `-fgpu-rdc`.
    pub has_finished_code: bool,
    /// The object of an earlier device link that had its relocatable code, and that code.
    pub linked_before: Option<(Origin, Vec<Image<'data>>)>,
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
    pub(crate) fn named(
        initial_value: &'data [u8],
        alignment: u64,
        is_static: bool,
    ) -> Option<Self> {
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

    pub(crate) fn has_llvm_19_table(&self) -> bool {
        self.tables.iter().any(|table| table.layout == Layout::Llvm19)
    }

    /// Whether the program will look up any kernel or variable on its behalf.
    pub fn registers_anything(&self) -> bool {
        // SYCL's runtime takes the names of the kernels from the image.
        let has_sycl = || self.images.iter().any(|image| image.kind == Some(OffloadKind::Sycl));
        !self.entries.is_empty() || !self.hooks.is_empty() || has_sycl()
    }

    /// Whether it is cudadevrt, which kernels need to launch kernels.
    pub fn is_cuda_device_runtime(&self) -> bool {
        self.hooks.iter().any(Hook::is_from_cuda_device_runtime)
    }

    /// The hook of its first module, if nvcc compiled it.
    pub fn nvcc_hook(&self) -> Option<&Hook<'data>> {
        self.hooks.iter().find(|hook| hook.is_from_nvcc())
    }

    /// Whether no other compiler's device code is in it, as may be after `ld -r`.
    pub fn is_only_from_nvcc(&self) -> bool {
        self.tables.is_empty() && self.hooks.iter().all(Hook::is_from_nvcc)
    }

    /// Whether it has static constructors besides those that call its hooks.
    pub fn has_own_constructors(&self) -> bool {
        self.constructors > self.hooks.len() as u64
    }

    /// The kernels and variables that it registers by its own calls, as one of its images shows them.
    pub fn self_registered(&self, image: &Image<'data>) -> Result<Vec<OffloadEntry<'data>>> {
        let is_sycl = image.kind == Some(OffloadKind::Sycl);
        if !is_sycl && (self.hooks.is_empty() || !image.is_foreign) {
            return Ok(Vec::new());
        }
        let entry = |name, is_kernel| OffloadEntry::new(name, image.kind, Some(is_kernel));
        let symbols = image.symbols()?;
        let mut entries = Vec::new();
        for kernel in image.kernels()? {
            entries.push(entry(kernel.name, true));
        }
        if !is_sycl {
            for symbol in symbols {
                if symbol.state == SymbolState::Defined
                    && !(symbol.function || symbol.hidden || symbol.weak)
                {
                    entries.push(entry(symbol.name, false));
                }
            }
        }
        Ok(entries)
    }
}
