//! The table in which the compiler lists each kernel and device variable of a host object.
//!
//! The host linker joins these tables, and the registration object walks the result. LLVM 19,
//! 20 and 21 each changed the entry or its section, so the layout is read from the objects.

use std::fmt;

use object::read::SectionIndex;
use object::read::elf::Crel;

use crate::bytes::{Field, Fields};
use crate::elf::{Elf, Pointers};
use crate::{OffloadKind, Result};

/// How the symbol of each entry starts. The name on the device follows.
pub const SYMBOL_PREFIX: &[u8] = b".offloading.entry.";

/// A program for Windows keeps this many characters of a section's name.
pub(crate) const COFF_SHORT_NAME_SIZE: usize = 8;

// The fields of LLVM 19's `__tgt_offload_entry`.
const SHORT_ADDRESS: Field = Field::u64(0);
const SHORT_NAME: Field = Field::u64(8);
const SHORT_SIZE: Field = Field::u64(16);
const SHORT_FLAGS: Field = Field::u32(24);
// Those of later ones.
const LONG_RESERVED: Field = Field::u64(0);
const LONG_VERSION: Field = Field::u16(8);
const LONG_KIND: Field = Field::u16(10);
const LONG_FLAGS: Field = Field::u32(12);
const LONG_ADDRESS: Field = Field::u64(16);
const LONG_NAME: Field = Field::u64(24);
const LONG_SIZE: Field = Field::u64(32);
const LONG_POINTER: Field = Field::u64(48);

const SHARED_SECTION: &str = "llvm_offload_entries";
const SECTIONS_BY_KIND: [(OffloadKind, &str); 3] = [
    (OffloadKind::OpenMp, "omp_offloading_entries"),
    (OffloadKind::Cuda, "cuda_offloading_entries"),
    (OffloadKind::Hip, "hip_offloading_entries"),
];

/// The three shapes of a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Layout {
    /// Entries of 32 bytes, in a section per kind.
    Llvm19,
    /// Entries of 56 bytes, in a section per kind.
    Llvm20,
    /// Entries of 56 bytes that state their kind, in one section.
    Llvm21,
}

impl Layout {
    /// The LLVM that writes it, if only one does.
    pub(crate) fn llvm_version(self) -> Option<u32> {
        match self {
            Self::Llvm19 => Some(19),
            Self::Llvm20 => Some(20),
            Self::Llvm21 => None,
        }
    }

    /// The size of an entry.
    pub fn entry_size(self) -> u64 {
        if self == Self::Llvm19 { 32 } else { 56 }
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Llvm19 => "LLVM 19",
            Self::Llvm20 => "LLVM 20",
            Self::Llvm21 => "LLVM 21 or later",
        })
    }
}

/// A section of entries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Table {
    /// The section's name.
    pub section: &'static str,
    /// The shape of its entries.
    pub layout: Layout,
}

impl Table {
    /// The one kind that it holds; `None` if it holds any.
    pub fn kind(&self) -> Option<OffloadKind> {
        SECTIONS_BY_KIND.iter().find(|(_, name)| *name == self.section).map(|(kind, _)| *kind)
    }
}

/// What the name of a section of entries says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SectionName {
    base: &'static str,
    /// Whether a relocatable link has registered these entries already, and added a suffix.
    pub sealed: bool,
}

impl SectionName {
    /// `None` if `name` is not that of a section of entries.
    pub fn parse(name: &[u8]) -> Option<Self> {
        Self::bases().find_map(|base| match name.strip_prefix(base.as_bytes())? {
            [] => Some(Self { base, sealed: false }),
            [b'_', ..] => Some(Self { base, sealed: true }),
            _ => None,
        })
    }

    fn bases() -> impl Iterator<Item = &'static str> {
        SECTIONS_BY_KIND.iter().map(|(_, name)| *name).chain([SHARED_SECTION])
    }

    /// The same on Windows, where a program keeps eight characters of a name.
    pub(crate) fn in_coff(name: &[u8]) -> Option<Self> {
        let base = Self::bases().find(|base| {
            base.as_bytes() == name || base.as_bytes()[..COFF_SHORT_NAME_SIZE] == *name
        })?;
        Some(Self { base, sealed: false })
    }

    /// The table whose start or end a linker gives this symbol, unless it is sealed.
    pub fn bounded_by(symbol: &[u8]) -> Option<Self> {
        Self::open(symbol.strip_prefix(b"__start_").or(symbol.strip_prefix(b"__stop_"))?)
    }

    /// As [`Self::parse`], for entries that are still to be registered.
    pub fn open(name: &[u8]) -> Option<Self> {
        Self::parse(name).filter(|name| !name.sealed)
    }

    /// The table, given whether its entries are the short ones, should the name leave that open.
    pub fn table(self, short_entries: bool) -> Table {
        let layout = match (self.base, short_entries) {
            (SHARED_SECTION, _) => Layout::Llvm21,
            (_, true) => Layout::Llvm19,
            (_, false) => Layout::Llvm20,
        };
        Table { section: self.base, layout }
    }
}

/// A kernel or variable that the program will ask the runtime to find in an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct OffloadEntry<'data> {
    /// Its name on the device.
    pub name: &'data [u8],
    /// The runtime that is asked. Host bitcode from LLVM 21 on does not show it cheaply.
    pub kind: Option<OffloadKind>,
    /// Whether it is a kernel; `None` for host bitcode.
    pub is_kernel: Option<bool>,
    /// Whether a table shows that it is a variable for which the file holds no initial value.
    pub is_uninitialized: bool,
}

impl<'data> OffloadEntry<'data> {
    /// One of which no more is known.
    pub fn new(name: &'data [u8], kind: Option<OffloadKind>, is_kernel: Option<bool>) -> Self {
        Self { name, kind, is_kernel, is_uninitialized: false }
    }

    /// What to call it in a message.
    pub fn noun(&self) -> &'static str {
        match self.is_kernel {
            Some(true) => "kernel",
            Some(false) => "variable",
            None => "symbol",
        }
    }

    /// False for the record of an OpenMP `requires` directive, which names nothing.
    pub(crate) fn names_a_symbol(&self) -> bool {
        !self.name.is_empty() && !self.name.starts_with(b".requires")
    }
}

/// An entry of an ELF object, with the host addresses that it states.
pub struct Placed<'data> {
    /// Its name on the device.
    pub name: &'data [u8],
    /// Whether it is an ordinary kernel, which runs only when host code passes its address to the runtime.
    pub is_launched_by_handle: bool,
    /// The relocation of that address, and that of a managed variable's pointer.
    pub addresses: [Option<Crel>; 2],
}

impl Placed<'_> {
    /// The relocation of a kernel's handle.
    pub fn handle(&self) -> Option<&Crel> {
        self.addresses[0].as_ref().filter(|_| self.is_launched_by_handle)
    }
}

/// Reads one section of entries, of an ELF object or of a linked file.
pub(crate) fn read<'data>(
    file: &Elf<'data>,
    index: SectionIndex,
    name: SectionName,
) -> Result<(Table, Vec<OffloadEntry<'data>>)> {
    let section = file.sections.section(index)?;
    let pointers = Pointers::of(file, index, section)?;
    let is_relocated = |at| pointers.relocation(at).is_some();
    let follow = |at, stored| pointers.follow(at, stored);
    parse(file.contents(section)?, name, is_relocated, follow)
}

/// Reads one section of entries of an ELF object, for their addresses.
pub fn read_placed<'data>(
    file: &Elf<'data>,
    index: SectionIndex,
    name: SectionName,
) -> Result<Vec<Placed<'data>>> {
    let section = file.sections.section(index)?;
    let pointers = Pointers::of(file, index, section)?;
    let is_relocated = |at| pointers.relocation(at).is_some();
    let follow = |at, stored| pointers.follow(at, stored);
    let (table, rows) = rows(file.contents(section)?, name, is_relocated, follow)?;
    let is_short = table.layout == Layout::Llvm19;
    let place = |Row { start, flags, entry }| {
        let relocation = |field: Field| pointers.relocation(start + field.offset);
        let addresses = if is_short {
            [relocation(SHORT_ADDRESS), None]
        } else {
            [relocation(LONG_ADDRESS), relocation(LONG_POINTER)]
        };
        // SYCL's runtime finds kernels by name, and OpenMP's has run those with flags by itself.
        let is_launched_by_handle = entry.is_kernel == Some(true)
            && flags == 0
            && entry.kind.is_some_and(|kind| kind != OffloadKind::Sycl);
        Placed { name: entry.name, is_launched_by_handle, addresses }
    };
    Ok(rows.into_iter().map(place).collect())
}

/// As [`read`], for any format. `follow` gives what the pointer at an offset, with these bytes, leads to.
pub(crate) fn parse<'data>(
    data: &[u8],
    name: SectionName,
    is_relocated: impl Fn(u64) -> bool,
    follow: impl Fn(u64, u64) -> Result<&'data [u8]>,
) -> Result<(Table, Vec<OffloadEntry<'data>>)> {
    let (table, rows) = rows(data, name, is_relocated, follow)?;
    Ok((table, rows.into_iter().map(|row| row.entry).collect()))
}

/// An entry, and where it is in its section.
struct Row<'data> {
    start: u64,
    flags: u64,
    entry: OffloadEntry<'data>,
}

fn rows<'data>(
    data: &[u8],
    name: SectionName,
    is_relocated: impl Fn(u64) -> bool,
    follow: impl Fn(u64, u64) -> Result<&'data [u8]>,
) -> Result<(Table, Vec<Row<'data>>)> {
    let bytes = Fields { data, format: "the table of kernels" };
    // Where a short entry has the address of its name, a long one has the version number 1.
    let is_long = !is_relocated(SHORT_NAME.offset)
        && bytes.number(LONG_RESERVED) == Ok(0)
        && bytes.number(LONG_VERSION) == Ok(1);
    let table = name.table(!is_long);
    let size = table.layout.entry_size();
    let (address_field, name_field, size_field, flags_field) = if table.layout == Layout::Llvm19 {
        (SHORT_ADDRESS, SHORT_NAME, SHORT_SIZE, SHORT_FLAGS)
    } else {
        (LONG_ADDRESS, LONG_NAME, LONG_SIZE, LONG_FLAGS)
    };

    let mut rows = Vec::new();
    for at in (0..bytes.data.len() as u64).step_by(size as usize) {
        let fields = bytes.part(at, size)?;
        let name = follow(at + name_field.offset, fields.number(name_field)?)?;
        let is_kernel = fields.number(size_field)? == 0;
        let address = fields.number(address_field)?;
        let has_contents =
            || follow(at + address_field.offset, address).is_ok_and(|it| !it.is_empty());
        let entry = OffloadEntry {
            name: Fields { data: name, format: "the name of a kernel" }.c_string(0)?,
            kind: table.kind().or(OffloadKind::from_number(fields.number(LONG_KIND)?)),
            is_kernel: Some(is_kernel),
            is_uninitialized: !is_kernel && !has_contents(),
        };
        if entry.names_a_symbol() {
            rows.push(Row { start: at, flags: fields.number(flags_field)?, entry });
        }
    }
    Ok((table, rows))
}
