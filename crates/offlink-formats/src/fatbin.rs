//! Reads NVIDIA's fat binary, and joins several. The format is undocumented, so only `fatbinary`
//! writes the entries that a GPU's driver gets.

use crate::bytes::{Field, Fields, for_each_container};
use crate::image::Packing;
use crate::{Chunks, Content, Image, Keep, OffloadKind, Result, Sm, Target, compress, magic};

/// The section of the fat binaries that the runtime is given.
pub const SECTION: &str = ".nv_fatbin";
/// The section of those that `nvcc -dc` writes for a later device link.
pub const RELOCATABLE_SECTION: &str = "__nv_relfatbin";

// The header of a fat binary.
const VERSION: Field = Field::u16(4);
const HEADER_SIZE: Field = Field::u16(6);
const ENTRIES_SIZE: Field = Field::u64(8);

// The header of an entry. Its payload follows.
const KIND: Field = Field::u16(0);
const ENTRY_VERSION: Field = Field::u16(2);
const ENTRY_HEADER_SIZE: Field = Field::u32(4);
const PAYLOAD_SIZE: Field = Field::u64(8);
const COMPRESSED_SIZE: Field = Field::u32(16);
const OPTIONS_RECORD: Field = Field::u32(20);
const SM_NUMBER: Field = Field::u32(28);
const FLAGS: Field = Field::u64(40);
const DECOMPRESSED_SIZE: Field = Field::u64(56);
const SMALLEST_ENTRY_HEADER: u64 = DECOMPRESSED_SIZE.end();

// What `OPTIONS_RECORD` points to.
const OPTIONS_OFFSET: Field = Field::u32(0);
const OPTIONS_SIZE: Field = Field::u32(4);

// The values of `KIND`.
const PTX: u64 = 1;
const CUBIN: u64 = 2;
const LTO_IR: u64 = 8;

// The bits of `FLAGS`.
const FOR_64_BIT_LINUX: u64 = 0x11;
const DEBUG: u64 = 0x2;
const LZ4: u64 = 0x2000;
const ZSTD: u64 = 0x8000;
const SUFFIX_A: u64 = 0x10_0000;
const SUFFIX_F: u64 = 0x20_0000;

/// The header and the entries of the fat binary at the start of `data`.
fn split(data: &[u8]) -> Result<(&[u8], Fields<'_>)> {
    let stream = Fields { data, format: "a CUDA fat binary" };
    stream.check_magic(magic::FATBIN, "has the wrong magic number")?;
    let header = stream.part(0, stream.number(HEADER_SIZE)?)?;
    Ok((header.data, stream.part(header.data.len() as u64, header.number(ENTRIES_SIZE)?)?))
}

/// One fat binary with the entries of all `parts`, as `fatbinary` writes it for all their images. Each
/// part has one entry, which `for_debugger` marks as its `-g` does.
pub fn join<'data>(parts: &[&'data [u8]], for_debugger: bool) -> Result<Chunks<'data>> {
    let (mut header, mut entries) = (Vec::new(), Chunks::default());
    for part in parts {
        let (own_header, own_entries) = split(part)?;
        let mut start = own_entries.bytes(0, FLAGS.end())?.to_vec();
        if for_debugger {
            set(&mut start, FLAGS, own_entries.number(FLAGS)? | DEBUG);
        }
        entries.push(start);
        entries.push(&own_entries.data[FLAGS.end() as usize..]);
        header = own_header.into();
        set(&mut header, ENTRIES_SIZE, entries.size());
    }
    let mut joined = Chunks::from(header);
    joined.append(entries);
    Ok(joined)
}

/// A fat binary with only `cubin`, for a run of nvlink for `sm`. No driver gets it.
pub fn for_nvlink(cubin: &[u8], sm: Sm) -> Vec<u8> {
    let (start, payload_size) = (ENTRIES_SIZE.end(), (cubin.len() as u64).next_multiple_of(8));
    let suffix = match sm.suffix {
        Some('a') => SUFFIX_A,
        Some(_) => SUFFIX_F,
        None => 0,
    };
    let mut bytes = magic::FATBIN.to_vec();
    bytes.resize((start + SMALLEST_ENTRY_HEADER) as usize, 0);
    for (field, value) in [
        (VERSION, 1),
        (HEADER_SIZE, start),
        (ENTRIES_SIZE, SMALLEST_ENTRY_HEADER + payload_size),
        (KIND.at(start), CUBIN),
        (ENTRY_VERSION.at(start), 0x101),
        (ENTRY_HEADER_SIZE.at(start), SMALLEST_ENTRY_HEADER),
        (PAYLOAD_SIZE.at(start), payload_size),
        (SM_NUMBER.at(start), sm.number.into()),
        (FLAGS.at(start), FOR_64_BIT_LINUX | suffix),
    ] {
        set(&mut bytes, field, value);
    }
    bytes.extend_from_slice(cubin);
    bytes.resize((start + SMALLEST_ENTRY_HEADER + payload_size) as usize, 0);
    bytes
}

fn set(bytes: &mut [u8], field: Field, value: u64) {
    let place = &mut bytes[field.offset as usize..field.end() as usize];
    place.copy_from_slice(&value.to_le_bytes()[..place.len()]);
}

/// The images of all fat binaries in `data`. None is decompressed until it is used.
pub fn read_images<'data>(data: &'data [u8], keep: Keep<'data>) -> Result<Vec<Image<'data>>> {
    let mut images = Vec::new();
    let mut number = 0;
    for_each_container(data, |data| {
        let (start, entries) = split(data)?;
        let mut at = 0;
        while at < entries.data.len() as u64 {
            let header = entries.part(at, entries.number(ENTRY_HEADER_SIZE.at(at))?)?;
            header.bytes(0, SMALLEST_ENTRY_HEADER)?;
            at += header.data.len() as u64;
            let payload = entries.part(at, header.number(PAYLOAD_SIZE)?)?;
            at += payload.data.len() as u64;
            let mut image = read_entry(header, payload, keep)?;
            image.fat_binary = Some(number);
            image.whole_fat_binary = &data[..start.len() + entries.data.len()];
            images.push(image);
        }
        number += 1;
        Ok(start.len() as u64 + at)
    })?;
    Ok(images)
}

fn read_entry<'data>(
    header: Fields<'data>,
    payload: Fields<'data>,
    keep: Keep<'data>,
) -> Result<Image<'data>> {
    let flags = header.number(FLAGS)?;
    let suffix = if flags & SUFFIX_A != 0 {
        "a"
    } else if flags & SUFFIX_F != 0 {
        "f"
    } else {
        ""
    };
    let arch = format!("sm_{}{suffix}", header.number(SM_NUMBER)?);
    let content = match header.number(KIND)? {
        PTX => Content::Ptx,
        CUBIN => Content::Elf,
        LTO_IR => Content::NvidiaIr,
        _ => Content::Other,
    };
    // NVIDIA's IR is scrambled, and stays as it is.
    let is_readable = matches!(content, Content::Ptx | Content::Elf);
    let (stored, packing) = if is_readable && flags & (LZ4 | ZSTD) != 0 {
        let decompress = if flags & LZ4 != 0 { compress::unlz4 } else { compress::unzstd };
        let packing = Packing { decompress, size: header.number(DECOMPRESSED_SIZE)?, keep };
        (payload.bytes(0, header.number(COMPRESSED_SIZE)?)?, Some(packing))
    } else {
        (payload.data, None)
    };
    let target = Target::parse("nvptx64", &arch)?;
    let mut image = Image::new(Some(OffloadKind::Cuda), target, stored).stored_as(content, packing);
    image.is_marked_for_debugger = flags & DEBUG != 0;
    if content == Content::Ptx {
        image.ptxas_options = recorded_options(header)?;
    } else if content == Content::NvidiaIr {
        image.nvvm_options = recorded_options(header)?;
    }
    Ok(image)
}

/// An entry's header may point to the offset and the length of a command line, further on in it.
fn recorded_options<'data>(header: Fields<'data>) -> Result<&'data [u8]> {
    match header.number(OPTIONS_RECORD)? {
        0 => Ok(b""),
        at => {
            header.bytes(header.number(OPTIONS_OFFSET.at(at))?, header.number(OPTIONS_SIZE.at(at))?)
        }
    }
}
