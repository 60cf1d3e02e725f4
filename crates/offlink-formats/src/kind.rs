//! Which runtime some code is for, and what a run of bytes holds.

mod complete;

use std::fmt;

use crate::{bundle, coff, compress, fatbin, offload_binary, ptx, spirv};

/// The programming model, and so the runtime, that device code is registered with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(missing_docs)]
pub enum OffloadKind {
    OpenMp,
    Cuda,
    Hip,
    Sycl,
}

impl OffloadKind {
    /// Every kind.
    pub const ALL: [Self; 4] = [Self::OpenMp, Self::Cuda, Self::Hip, Self::Sycl];

    /// HIP's number up to LLVM 20.
    pub const OLD_HIP_NUMBER: u16 = 3;

    /// The kind that a file of any LLVM calls `number`.
    pub fn from_number(number: u64) -> Option<Self> {
        match number {
            _ if number == Self::OLD_HIP_NUMBER.into() => Some(Self::Hip),
            _ => Self::ALL.into_iter().find(|kind| u64::from(kind.number()) == number),
        }
    }

    /// Its number from LLVM 21 on.
    pub fn number(self) -> u16 {
        1 << self as u16
    }

    /// Its name on command lines.
    pub fn name(self) -> &'static str {
        ["openmp", "cuda", "hip", "sycl"][self as usize]
    }

    /// The kind that command lines call `name`.
    pub fn from_name(name: &[u8]) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name().as_bytes() == name)
    }
}

impl fmt::Display for OffloadKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(["OpenMP", "CUDA", "HIP", "SYCL"][*self as usize])
    }
}

/// What some bytes are, judged by the bytes alone: clang often calls bitcode `.o`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Content {
    Elf,
    Coff,
    Bitcode,
    Archive,
    OffloadBinary,
    Bundle,
    Fatbin,
    Ptx,
    Spirv,
    /// What `nvcc -dlto` writes. Only its fat binary tells.
    NvidiaIr,
    Empty,
    Other,
}

impl Content {
    /// Whether a linker takes it as an object, and an archive's index lists its symbols.
    pub fn is_object(self) -> bool {
        matches!(self, Self::Elf | Self::Coff | Self::Bitcode)
    }

    /// Identifies `data`.
    pub fn of(data: &[u8]) -> Self {
        let starts = |magic: &[u8]| data.starts_with(magic);
        match () {
            () if data.is_empty() => Self::Empty,
            () if starts(&object::elf::ELFMAG) => Self::Elf,
            () if offlink_bitcode::is_bitcode(data) => Self::Bitcode,
            () if starts(&object::archive::MAGIC) => Self::Archive,
            () if starts(&object::archive::THIN_MAGIC) => Self::Archive,
            () if starts(offload_binary::MAGIC) => Self::OffloadBinary,
            () if starts(bundle::MAGIC) || starts(compress::MAGIC) => Self::Bundle,
            () if starts(fatbin::MAGIC) => Self::Fatbin,
            () if starts(spirv::MAGIC) => Self::Spirv,
            () if coff::is_object(data) => Self::Coff,
            () if ptx::is_ptx(data) => Self::Ptx,
            () => Self::Other,
        }
    }
}
