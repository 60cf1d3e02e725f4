//! LLVM's offload binary: one image with a few strings that say what it is for.
//!
//! Clang puts these end to end in the section `.llvm.offloading` of a host object. LLVM 19 to 22
//! write version 1; version 2, from 23, can hold several images.

use bstr::ByteSlice;

use crate::bytes::{Fields, for_each_container};
use crate::{Chunks, Content, Image, OffloadKind, Result, Target};

pub(crate) const MAGIC: &[u8] = b"\x10\xff\x10\xad";
/// The name of the section that holds offload binaries.
pub const SECTION: &str = ".llvm.offloading";
/// The type of that section.
pub const SHT_LLVM_OFFLOADING: object::elf::SectionType = object::elf::SectionType(0x6fff_4c0b);

const HEADER_SIZE: u64 = 32;
const ENTRY_SIZE: u64 = 40;
const ALIGNMENT: u64 = 8;
/// Clang writes three. Entries may share strings, so without a limit the work could be quadratic.
const MAX_STRINGS: u64 = 1024;

/// The images of all offload binaries in `data`.
pub fn read(data: &[u8]) -> Result<Vec<Image<'_>>> {
    let mut images = Vec::new();
    for_each_container(data, |data| {
        let stream = Fields { data, format: "the embedded device code" };
        if stream.bytes(0, 4)? != MAGIC {
            return Err(stream.error("is not an offload binary"));
        }
        let (version, size) = (stream.number(4, 4)?, stream.number(8, 8)?);
        let count = match version {
            1 => 1,
            2 => stream.number(24, 8)?,
            _ => return Err(stream.error(format!("has version {version}; offlink reads 1 and 2"))),
        };
        let binary = stream.part(0, size)?;
        let entries = binary.part(binary.number(16, 8)?, count.saturating_mul(ENTRY_SIZE))?;
        for index in 0..count {
            images.extend(read_entry(
                binary,
                entries.part(index * ENTRY_SIZE, ENTRY_SIZE)?,
                version,
            )?);
        }
        Ok(size)
    })?;
    Ok(images)
}

fn read_entry<'data>(
    binary: Fields<'data>,
    entry: Fields,
    version: u64,
) -> Result<Option<Image<'data>>> {
    let metadata_only = version == 2 && entry.number(4, 4)? & 1 == 1;
    if metadata_only {
        return Ok(None);
    }
    let (count, record_size) = (entry.number(16, 8)?, if version == 1 { 16 } else { 24 });
    if count > MAX_STRINGS {
        return Err(binary.error(format!("claims {count} strings; the limit is {MAX_STRINGS}")));
    }
    let records = binary.part(entry.number(8, 8)?, count * record_size)?;
    let value_of = |key: &str| -> Result<&'data [u8]> {
        for at in (0..count).map(|index| index * record_size) {
            if binary.c_string(records.number(at, 8)?)? == key.as_bytes() {
                return binary.c_string(records.number(at + 8, 8)?);
            }
        }
        Ok(b"")
    };
    let target =
        Target::parse(&value_of("triple")?.to_str_lossy(), &value_of("arch")?.to_str_lossy())?;
    let kind = match entry.number(2, 2)? {
        0 => None,
        number => Some(
            OffloadKind::from_number(number)
                .ok_or_else(|| binary.error(format!("is for the unknown offload kind {number}")))?,
        ),
    };
    let bytes = binary.bytes(entry.number(24, 8)?, entry.number(32, 8)?)?;
    let mut image = Image::new(kind, target, bytes);
    image.features = value_of("feature")?;
    Ok(Some(image))
}

/// Wraps `image` in version 1, which every LLVM reads. Also returns the offset of the image.
pub fn write<'data>(
    kind: OffloadKind,
    target: &Target,
    image: &'data [u8],
) -> (Chunks<'data>, u64) {
    let arch = target.arch.to_string();
    let pairs = [["triple", target.triple.as_str()], ["arch", &arch]];
    let records_at = HEADER_SIZE + ENTRY_SIZE;
    let strings_at = records_at + 16 * pairs.len() as u64;
    let (mut records, mut strings) = (Vec::new(), vec![0]);
    for text in pairs.as_flattened() {
        records.extend((strings_at + strings.len() as u64).to_le_bytes());
        strings.extend(text.bytes().chain([0]));
    }
    let image_at = (strings_at + strings.len() as u64).next_multiple_of(ALIGNMENT);
    let size = (image_at + image.len() as u64).next_multiple_of(ALIGNMENT);
    let image_kind: u16 = if Content::of(image) == Content::Bitcode { 2 } else { 1 };

    let mut head = MAGIC.to_vec();
    head.extend(1u32.to_le_bytes());
    head.extend([size, HEADER_SIZE, ENTRY_SIZE].map(u64::to_le_bytes).as_flattened());
    head.extend([image_kind, kind.number(), 0, 0].map(u16::to_le_bytes).as_flattened());
    let entry = [records_at, pairs.len() as u64, image_at, image.len() as u64];
    head.extend(entry.map(u64::to_le_bytes).as_flattened());
    let mut chunks = Chunks::from([head, records, strings].concat());
    chunks.align(ALIGNMENT);
    chunks.push(image);
    chunks.align(ALIGNMENT);
    (chunks, image_at)
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn binaries_read_back_and_no_prefix_does(images in vec(vec(any::<u8>(), 0..40), 1..4)) {
            let target = Target::parse("amdgcn-amd-amdhsa", "gfx90a:xnack+")?;
            let binaries: Vec<_> =
                images.iter().map(|image| write(OffloadKind::Hip, &target, image).0.to_vec()).collect();
            let stream = binaries.concat();
            let found = read(&stream)?;
            prop_assert_eq!(found.iter().map(|image| image.bytes).collect::<Vec<_>>(), images);
            prop_assert!(found.iter().all(|i| i.target == target && i.kind == Some(OffloadKind::Hip)));
            for length in 1..binaries[0].len() {
                prop_assert!(read(&stream[..length]).is_err());
            }
        }
    }
}
