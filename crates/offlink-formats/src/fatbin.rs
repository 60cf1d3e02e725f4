//! Reads NVIDIA's fat binary, and joins several. The format is undocumented, so only `fatbinary`
//! writes its entries.

use crate::bytes::{Fields, for_each_container};
use crate::image::Packing;
use crate::{Chunks, Content, Image, Keep, OffloadKind, Result, Target, compress};

pub(crate) const MAGIC: &[u8] = b"\x50\xed\x55\xba";
/// The section of the fat binaries that the runtime is given.
pub const SECTION: &str = ".nv_fatbin";
/// The section of those that `nvcc -dc` writes for a later device link.
pub(crate) const RELOCATABLE_SECTION: &str = "__nv_relfatbin";

const LZ4: u64 = 0x2000;
const ZSTD: u64 = 0x8000;
const SUFFIX_A: u64 = 0x10_0000;
const SUFFIX_F: u64 = 0x20_0000;
const ENTRY_HEADER_SIZE: u64 = 64;
const PTX: u64 = 1;
const CUBIN: u64 = 2;
const LTO_IR: u64 = 8;

/// The header and the entries of the fat binary at the start of `data`.
fn split(data: &[u8]) -> Result<(&[u8], Fields<'_>)> {
    let stream = Fields { data, format: "a CUDA fat binary" };
    if stream.bytes(0, 4)? != MAGIC {
        return Err(stream.error("has the wrong magic number"));
    }
    let header = stream.part(0, stream.number(6, 2)?)?;
    Ok((header.data, stream.part(header.data.len() as u64, header.number(8, 8)?)?))
}

/// One fat binary with the entries of all `parts`, as `fatbinary` writes it for all their images.
pub fn join<'data>(parts: &[&'data [u8]]) -> Result<Chunks<'data>> {
    let (mut header, mut entries) = (Vec::new(), Chunks::default());
    for part in parts {
        let (own_header, own_entries) = split(part)?;
        entries.push(own_entries.data);
        header = own_header.into();
        header[8..16].copy_from_slice(&entries.size().to_le_bytes());
    }
    let mut joined = Chunks::from(header);
    joined.append(entries);
    Ok(joined)
}

/// The images of all fat binaries in `data`. None is decompressed until it is used.
pub fn read_images<'data>(data: &'data [u8], keep: Keep<'data>) -> Result<Vec<Image<'data>>> {
    let (mut images, mut modules) = (Vec::new(), 1..);
    for_each_container(data, |data| {
        let ((start, entries), module) = (split(data)?, modules.next().unwrap_or_default());
        let mut at = 0;
        while at < entries.data.len() as u64 {
            let header = entries.part(at, entries.number(at + 4, 4)?)?;
            header.bytes(0, ENTRY_HEADER_SIZE)?;
            at += header.data.len() as u64;
            let payload = entries.part(at, header.number(8, 8)?)?;
            at += payload.data.len() as u64;
            let mut image = read_entry(header, payload, keep)?;
            image.module = module;
            images.push(image);
        }
        Ok(start.len() as u64 + at)
    })?;
    Ok(images)
}

fn read_entry<'data>(
    header: Fields<'data>,
    payload: Fields<'data>,
    keep: Keep<'data>,
) -> Result<Image<'data>> {
    let flags = header.number(40, 8)?;
    let suffix = [(SUFFIX_A, "a"), (SUFFIX_F, "f")].into_iter().find(|(bit, _)| flags & bit != 0);
    let arch = format!("sm_{}{}", header.number(28, 4)?, suffix.map_or("", |(_, suffix)| suffix));
    let content = match header.number(0, 2)? {
        PTX => Content::Ptx,
        CUBIN => Content::Elf,
        LTO_IR => Content::NvidiaIr,
        _ => Content::Other,
    };
    // NVIDIA's IR is scrambled, and stays as it is.
    let is_readable = matches!(content, Content::Ptx | Content::Elf);
    let (stored, packing) = if is_readable && flags & (LZ4 | ZSTD) != 0 {
        let decompress = if flags & LZ4 != 0 { compress::unlz4 } else { compress::unzstd };
        let packing = Packing { decompress, size: header.number(56, 8)?, keep };
        (payload.bytes(0, header.number(16, 4)?)?, Some(packing))
    } else {
        (payload.data, None)
    };
    let target = Target::parse("nvptx64", &arch)?;
    let mut image = Image::new(Some(OffloadKind::Cuda), target, stored).stored_as(content, packing);
    if content == Content::Ptx {
        image.ptxas_options = recorded_options(header)?;
    }
    Ok(image)
}

/// An entry's header may point to the offset and the length of a command line, further on in it.
fn recorded_options<'data>(header: Fields<'data>) -> Result<&'data [u8]> {
    match header.number(20, 4)? {
        0 => Ok(b""),
        at => header.bytes(header.number(at, 4)?, header.number(at + 4, 4)?),
    }
}
