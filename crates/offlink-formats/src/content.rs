//! Tells by its first bytes what a file or an image holds.

use object::FileKind;

use crate::{magic, ptx};

const BY_MAGIC: [(&[u8], Content); 8] = [
    (&object::elf::ELFMAG, Content::Elf),
    (&object::archive::MAGIC, Content::Archive),
    (&object::archive::THIN_MAGIC, Content::Archive),
    (magic::OFFLOAD_BINARY, Content::OffloadBinary),
    (magic::BUNDLE, Content::Bundle),
    (magic::COMPRESSED_BUNDLE, Content::Bundle),
    (magic::FATBIN, Content::Fatbin),
    (magic::SPIRV, Content::Spirv),
];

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
        if let Some(&(_, content)) = BY_MAGIC.iter().find(|(magic, _)| data.starts_with(magic)) {
            content
        } else if data.is_empty() {
            Self::Empty
        } else if offlink_bitcode::is_bitcode(data) {
            Self::Bitcode
        } else if matches!(FileKind::parse(data), Ok(FileKind::Coff | FileKind::CoffBig)) {
            // For any processor: its device code has to be seen to be refused.
            Self::Coff
        } else if ptx::is_ptx(data) {
            Self::Ptx
        } else {
            Self::Other
        }
    }
}
