//! Whether a file that a tool has written is all there.
//!
//! NVIDIA's tools exit with 0 when a full disk takes the end of their output. Readers skip what
//! they do not need, such as a cubin's program headers, so reading a file does not show that.

use object::Endianness;
use object::elf::{self, FileHeader32, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};
use offlink_bitcode::Bitcode;

use crate::{Content, Error, Result, fatbin, offload_binary, ptx, spirv};

/// Bitcode and SPIR-V are streams of words of this size.
const WORD_SIZE: usize = 4;

impl Content {
    /// Fails if `data`, which is of this kind, lacks a part that it says it has.
    pub fn check_complete(self, data: &[u8]) -> Result<()> {
        match self {
            Self::Elf if FileHeader32::<Endianness>::parse(data).is_ok() => {
                check_elf::<FileHeader32<Endianness>>(data)
            }
            Self::Elf => check_elf::<FileHeader64<Endianness>>(data),
            Self::Bitcode | Self::Spirv if !data.len().is_multiple_of(WORD_SIZE) => {
                Err(Error::EndsInside("a word"))
            }
            // The names are in the last block.
            Self::Bitcode => Ok(Bitcode::parse(data)?.modules().map(drop)?),
            Self::Spirv => spirv::symbols(data).map(drop),
            Self::Fatbin => fatbin::read_images(data, &|_| &[]).map(drop),
            Self::OffloadBinary => offload_binary::read_raw(data).map(drop),
            Self::Ptx if !ptx::ends_between_statements(data) => {
                Err(Error::EndsInside("a statement"))
            }
            _ => Ok(()),
        }
    }
}

fn check_elf<Header: FileHeader<Endian = Endianness>>(data: &[u8]) -> Result<()> {
    let header = Header::parse(data)?;
    let endian = header.endian()?;
    let sections = header.sections(endian, data)?;
    for section in sections.iter() {
        // Some of NVIDIA's own types take no room in the file, whatever their size. A cubin's
        // section headers follow all contents.
        let is_nvidias = header.e_machine(endian) == elf::EM_CUDA
            && section.sh_type(endian).0 >= elf::SHT_LOPROC;
        if !is_nvidias {
            section.data(endian, data)?;
        }
    }
    for segment in header.program_headers(endian, data)? {
        if segment.data(endian, data).is_err() {
            return Err(Error::SegmentOutsideFile);
        }
    }
    Ok(())
}
