//! LLVM's offload binary: one image with a few strings that say what it is for.
//!
//! Clang puts these end to end in the section `.llvm.offloading` of a host object. LLVM 19 to 22
//! write version 1; version 2, from 23, can hold several images.

use bstr::ByteSlice;

use crate::bytes::{Field, Fields, for_each_container};
use crate::strings::StringTable;
use crate::{Chunks, Content, Error, Image, OffloadKind, Result, Target, magic};

/// The name of the section that holds offload binaries.
pub const SECTION: &str = ".llvm.offloading";
/// Its name in the output of a relocatable link, where it holds finished images.
pub const RELOCATABLE_SECTION: &str = ".llvm.offloading.relocatable";
/// The extension of a file with each kind of image.
pub const EXTENSIONS: [&str; 7] = ["", "o", "bc", "cubin", "fatbin", "s", "spv"];
/// The type of those sections.
pub const SHT_LLVM_OFFLOADING: object::elf::SectionType = object::elf::SectionType(0x6fff_4c0b);

const FORMAT: &str = "the embedded device code";
const ALIGNMENT: u64 = 8;
/// Clang writes three. Entries may share strings, so without a limit the work could be quadratic.
const MAX_STRINGS: u64 = 1024;

// The header.
const VERSION: Field = Field::u32(4);
const TOTAL_SIZE: Field = Field::u64(8);
const ENTRIES_OFFSET: Field = Field::u64(16);
/// In version 1, which has one entry, this is the entry's size.
const ENTRY_COUNT: Field = Field::u64(24);
const HEADER_SIZE: u64 = ENTRY_COUNT.end();

// An entry.
const IMAGE_KIND: Field = Field::u16(0);
const OFFLOAD_KIND: Field = Field::u16(2);
const FLAGS: Field = Field::u32(4);
const STRINGS_OFFSET: Field = Field::u64(8);
const STRING_COUNT: Field = Field::u64(16);
const IMAGE_OFFSET: Field = Field::u64(24);
const IMAGE_SIZE: Field = Field::u64(32);
const ENTRY_SIZE: u64 = IMAGE_SIZE.end();

// The record of a key and its value.
const KEY_OFFSET: Field = Field::u64(0);
const VALUE_OFFSET: Field = Field::u64(8);
/// Only in version 2.
const VALUE_SIZE: Field = Field::u64(16);

const IMG_OBJECT: u16 = 1;
const IMG_BITCODE: u16 = 2;
const OFK_NONE: u16 = 0;
/// The flag of an entry that has no image.
const OIF_METADATA: u64 = 1;

/// What an offload binary says about an image, as it is stored.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Description<'text> {
    /// An index into [`EXTENSIONS`].
    pub image_kind: u16,
    /// See [`OffloadKind::from_number`].
    pub offload_kind: u16,
    /// Each key with its value.
    pub strings: Vec<[&'text [u8]; 2]>,
}

impl<'text> Description<'text> {
    /// The value of `key`; empty if there is none.
    pub fn value(&self, key: impl AsRef<[u8]>) -> &'text [u8] {
        self.strings.iter().find(|[name, _]| *name == key.as_ref()).map_or(b"", |[_, value]| value)
    }

    /// Wraps `image` in version 1, which every LLVM reads. Also returns the offset of the image.
    pub fn wrap<'data>(&self, image: &'data [u8]) -> (Chunks<'data>, u64) {
        let texts = self.strings.as_flattened();
        let table = StringTable::new(texts.iter().copied());
        let records_at = HEADER_SIZE + ENTRY_SIZE;
        let strings_at = records_at + VALUE_OFFSET.end() * self.strings.len() as u64;
        let image_at = (strings_at + table.bytes.len() as u64).next_multiple_of(ALIGNMENT);
        let size = (image_at + image.len() as u64).next_multiple_of(ALIGNMENT);

        let mut head = magic::OFFLOAD_BINARY.to_vec();
        let (version, flags) = (1u32, 0u32);
        head.extend(version.to_le_bytes());
        head.extend([size, HEADER_SIZE, ENTRY_SIZE].map(u64::to_le_bytes).as_flattened());
        head.extend(self.image_kind.to_le_bytes());
        head.extend(self.offload_kind.to_le_bytes());
        head.extend(flags.to_le_bytes());
        let entry = [records_at, self.strings.len() as u64, image_at, image.len() as u64];
        head.extend(entry.map(u64::to_le_bytes).as_flattened());
        head.extend(texts.iter().flat_map(|text| (strings_at + table.offset(text)).to_le_bytes()));
        head.extend(&table.bytes);
        let mut chunks = Chunks::from(head);
        chunks.align(ALIGNMENT);
        chunks.push(image);
        chunks.align(ALIGNMENT);
        (chunks, image_at)
    }
}

/// Wraps a linked `image`. Also returns its offset.
pub fn write<'data>(
    kind: OffloadKind,
    target: &Target,
    image: &'data [u8],
) -> (Chunks<'data>, u64) {
    let arch = target.arch.to_string();
    let strings =
        [["triple", target.triple.as_str()], ["arch", &arch]].map(|pair| pair.map(str::as_bytes));
    let image_kind = if Content::of(image) == Content::Bitcode { IMG_BITCODE } else { IMG_OBJECT };
    Description { image_kind, offload_kind: kind.number(), strings: strings.into() }.wrap(image)
}

/// The images of all offload binaries in `data`.
pub fn read(data: &[u8]) -> Result<Vec<Image<'_>>> {
    let mut images = Vec::new();
    for (description, bytes) in read_raw(data)? {
        let [triple, arch] = ["triple", "arch"].map(|key| description.value(key).to_str_lossy());
        let number = description.offload_kind;
        let kind = OffloadKind::from_number(number.into());
        if kind.is_none() && number != OFK_NONE {
            let problem = format!("is for the unknown offload kind {number}");
            return Err(Error::BadField { format: FORMAT, problem });
        }
        let mut image = Image::new(kind, Target::parse(&triple, &arch)?, bytes);
        image.features = description.value("feature");
        images.push(image);
    }
    Ok(images)
}

/// The same, whatever their strings say.
pub fn read_raw(data: &[u8]) -> Result<Vec<(Description<'_>, &[u8])>> {
    let mut images = Vec::new();
    for_each_container(data, |data| {
        let stream = Fields { data, format: FORMAT };
        stream.check_magic(magic::OFFLOAD_BINARY, "is not an offload binary")?;
        let version = stream.number(VERSION)?;
        let size = stream.number(TOTAL_SIZE)?;
        let count = match version {
            1 => 1,
            2 => stream.number(ENTRY_COUNT)?,
            _ => return Err(stream.error(format!("has version {version}; offlink reads 1 and 2"))),
        };
        let binary = stream.part(0, size)?;
        let entries =
            binary.part(binary.number(ENTRIES_OFFSET)?, count.saturating_mul(ENTRY_SIZE))?;
        for index in 0..count {
            let entry = entries.part(index * ENTRY_SIZE, ENTRY_SIZE)?;
            let metadata_only = version == 2 && entry.number(FLAGS)? & OIF_METADATA != 0;
            if !metadata_only {
                let image = binary.bytes(entry.number(IMAGE_OFFSET)?, entry.number(IMAGE_SIZE)?)?;
                images.push((read_description(binary, entry, version)?, image));
            }
        }
        Ok(size)
    })?;
    Ok(images)
}

fn read_description<'data>(
    binary: Fields<'data>,
    entry: Fields,
    version: u64,
) -> Result<Description<'data>> {
    let count = entry.number(STRING_COUNT)?;
    let record_size = if version == 1 { VALUE_OFFSET.end() } else { VALUE_SIZE.end() };
    if count > MAX_STRINGS {
        return Err(binary.error(format!("claims {count} strings; the limit is {MAX_STRINGS}")));
    }
    let records = binary.part(entry.number(STRINGS_OFFSET)?, count * record_size)?;
    let pair = |at: u64| {
        let key = binary.c_string(records.number(KEY_OFFSET.at(at))?)?;
        let value_at = records.number(VALUE_OFFSET.at(at))?;
        match version {
            1 => Ok([key, binary.c_string(value_at)?]),
            _ => Ok([key, binary.bytes(value_at, records.number(VALUE_SIZE.at(at))?)?]),
        }
    };
    Ok(Description {
        image_kind: entry.number(IMAGE_KIND)? as u16,
        offload_kind: entry.number(OFFLOAD_KIND)? as u16,
        strings: (0..count).map(|index| pair(index * record_size)).collect::<Result<_>>()?,
    })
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
            prop_assert_eq!(found.iter().map(|image| image.bytes()).collect::<Vec<_>>(), images);
            prop_assert!(found.iter().all(|i| i.target == target && i.kind == Some(OffloadKind::Hip)));
            for length in 1..binaries[0].len() {
                prop_assert!(read(&stream[..length]).is_err());
            }
        }
    }
}
