//! What a link has to register: the input of this crate.

use offlink_formats::entries::Table;
use offlink_formats::{Chunks, Hook, ManagedVariable, OffloadKind, Target};

use crate::host::Host;

/// Code reaches its data with offsets of 32 bits, and the program needs its share of that range.
const SMALLEST_LARGE: u64 = 1 << 30;

/// Everything that a registration object says.
#[derive(Debug)]
pub struct Registration<'data> {
    /// The processor that the program runs on.
    pub host: &'static Host,
    /// What each runtime is given.
    pub payloads: Vec<Payload<'data>>,
    /// The sections that the program's objects list their kernels in, for each runtime.
    pub tables: Vec<(OffloadKind, Table)>,
    /// The symbols in those sections.
    pub entry_symbols: Vec<&'data [u8]>,
    /// The managed variables of objects from LLVM 19.
    pub managed: Vec<ManagedVariable<'data>>,
    /// The symbols that objects which register themselves leave to the device link.
    pub hooks: Vec<Hook<'data>>,
    /// Whether the host linker is to be made to take each of those objects that is counted.
    pub needs_modules: bool,
    /// Whether the CUDA images lack what nvcc's objects register and never use.
    pub drops_unused: bool,
    /// Whether the host link is a relocatable one.
    pub relocatable: bool,
    /// Where the images go; set if they [`are_large`].
    pub large_section: Option<LargeSection>,
}

/// A section that a linker puts before or after everything that code reaches by an offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LargeSection {
    /// The ABI's own, for GNU ld and lld.
    ReadOnly,
    /// gold crashes on that one.
    Writable,
    /// mold puts every section between some code and its unwind tables or data.
    Unavailable,
}

/// The device code for one runtime.
#[derive(Debug)]
pub enum Payload<'data> {
    /// OpenMP takes the images one by one.
    OpenMp(Vec<(&'data Target, &'data [u8])>),
    /// CUDA and HIP take one fat binary.
    FatBinary(OffloadKind, Chunks<'data>),
    /// SYCL takes what its linker writes.
    Sycl {
        /// The offload binaries.
        binaries: Vec<&'data [u8]>,
        /// Whether the runtime wants a descriptor of them, as that of LLVM 22 does.
        described: bool,
    },
}

impl Payload<'_> {
    fn size(&self) -> u64 {
        match self {
            Self::OpenMp(images) => images.iter().map(|(_, image)| image.len() as u64).sum(),
            Self::FatBinary(_, contents) => contents.size(),
            Self::Sycl { binaries, .. } => binaries.iter().map(|bytes| bytes.len() as u64).sum(),
        }
    }

    /// The runtime that it is for.
    pub fn kind(&self) -> OffloadKind {
        match self {
            Self::OpenMp(_) => OffloadKind::OpenMp,
            Self::FatBinary(kind, _) => *kind,
            Self::Sycl { .. } => OffloadKind::Sycl,
        }
    }
}

/// Whether `payloads` are too large to lie between the code and its data.
pub fn are_large(payloads: &[Payload]) -> bool {
    total_size(payloads) >= SMALLEST_LARGE
}

pub(crate) fn total_size(payloads: &[Payload]) -> u64 {
    payloads.iter().map(Payload::size).sum()
}
