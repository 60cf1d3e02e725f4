//! Reads NVIDIA's fat binary. The format is undocumented, so only `fatbinary` writes it.

use crate::bytes::{Fields, for_each_container};
use crate::{Image, OffloadKind, Result, Target, compress};

pub(crate) const MAGIC: &[u8] = b"\x50\xed\x55\xba";

const LZ4: u64 = 0x2000;
const ZSTD: u64 = 0x8000;
const SUFFIX_A: u64 = 0x10_0000;
const SUFFIX_F: u64 = 0x20_0000;
const ENTRY_HEADER_SIZE: u64 = 64;
const PTX: u64 = 1;
const CUBIN: u64 = 2;

/// The images of all fat binaries in `data`. `keep` stores what has to be decompressed.
pub fn read_images<'data>(
    data: &'data [u8],
    keep: &dyn Fn(Vec<u8>) -> &'data [u8],
) -> Result<Vec<Image<'data>>> {
    let mut images = Vec::new();
    for_each_container(data, |data| {
        let stream = Fields { data, format: "a CUDA fat binary" };
        if stream.bytes(0, 4)? != MAGIC {
            return Err(stream.error("has the wrong magic number"));
        }
        let start = stream.number(6, 2)?;
        let entries = stream.part(start, stream.number(8, 8)?)?;
        let mut at = 0;
        while at < entries.data.len() as u64 {
            let header = entries.part(at, entries.number(at + 4, 4)?)?;
            header.bytes(0, ENTRY_HEADER_SIZE)?;
            at += header.data.len() as u64;
            let payload = entries.part(at, header.number(8, 8)?)?;
            at += payload.data.len() as u64;
            images.push(read_entry(header, payload, keep)?);
        }
        Ok(start + at)
    })?;
    Ok(images)
}

fn read_entry<'data>(
    header: Fields,
    payload: Fields<'data>,
    keep: &dyn Fn(Vec<u8>) -> &'data [u8],
) -> Result<Image<'data>> {
    let flags = header.number(40, 8)?;
    let suffix = [(SUFFIX_A, "a"), (SUFFIX_F, "f")].into_iter().find(|(bit, _)| flags & bit != 0);
    let arch = format!("sm_{}{}", header.number(28, 4)?, suffix.map_or("", |(_, suffix)| suffix));
    // Other kinds, such as NVIDIA's LTO IR, are scrambled and stay as they are.
    let readable = matches!(header.number(0, 2)?, PTX | CUBIN);
    let bytes = if readable && flags & (LZ4 | ZSTD) != 0 {
        let decompress = if flags & LZ4 != 0 { compress::unlz4 } else { compress::unzstd };
        keep(decompress(payload.bytes(0, header.number(16, 4)?)?, header.number(56, 8)?)?)
    } else {
        payload.data
    };
    Ok(Image::new(Some(OffloadKind::Cuda), Target::parse("nvptx64", &arch)?, bytes))
}
