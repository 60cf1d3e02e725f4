//! Clang's offload bundle: a list of ids with their bytes. Its binary form, which is here, is also
//! HIP's fat binary.

mod id;
pub mod sections;
pub mod text;

pub use self::id::Id;
use crate::bytes::{Field, Fields, for_each_container};
use crate::compress::{self, Compressed};
use crate::{Chunks, Content, Image, Keep, Result, Target, magic};

/// The start of a bundle, and of the name of each section of a bundled object.
pub const MAGIC: &[u8] = magic::BUNDLE;
/// The section of the bundles that the HIP runtime is given.
pub const HIP_SECTION: &str = ".hip_fatbin";
/// The HIP runtime uses code objects where they lie, so they start on a page.
pub const HIP_ALIGNMENT: u64 = 4096;

// The header, after the magic string.
const ENTRY_COUNT: Field = Field::u64(MAGIC.len() as u64);
const HEADER_SIZE: u64 = ENTRY_COUNT.end();
// An entry. Its id follows.
const CONTENTS_OFFSET: Field = Field::u64(0);
const CONTENTS_SIZE: Field = Field::u64(8);
const ID_SIZE: Field = Field::u64(16);
const ENTRY_SIZE: u64 = ID_SIZE.end();

/// One part of a bundle.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BundleEntry<'data> {
    /// What it is for, such as `hip-amdgcn-amd-amdhsa--gfx90a`.
    pub id: Vec<u8>,
    /// Its contents.
    pub bytes: &'data [u8],
}

/// A bundle of `entries`, each at a multiple of `alignment`.
pub fn write<'data>(entries: &[BundleEntry<'data>], alignment: u64) -> Chunks<'data> {
    let mut head = [MAGIC, &(entries.len() as u64).to_le_bytes()].concat();
    let mut offset =
        HEADER_SIZE + entries.iter().map(|e| ENTRY_SIZE + e.id.len() as u64).sum::<u64>();
    for BundleEntry { id, bytes } in entries {
        offset = offset.next_multiple_of(alignment);
        head.extend(
            [offset, bytes.len() as u64, id.len() as u64].map(u64::to_le_bytes).as_flattened(),
        );
        head.extend(id);
        offset += bytes.len() as u64;
    }
    let mut chunks = Chunks::from(head);
    for entry in entries {
        chunks.align(alignment);
        chunks.push(entry.bytes);
    }
    chunks
}

/// The fat binary that the HIP runtime is given.
pub fn write_hip<'data>(images: &[(&Target, &'data [u8])]) -> Chunks<'data> {
    // The host's entry is empty, and has this name on every host.
    let mut entries = vec![BundleEntry { id: "host-x86_64-unknown-linux-gnu-".into(), bytes: &[] }];
    for &(Target { triple, arch }, bytes) in images {
        entries.push(BundleEntry { id: format!("hip-{triple}--{arch}").into(), bytes });
    }
    write(&entries, HIP_ALIGNMENT)
}

/// The entries of the uncompressed bundle at the start of `data`, and its size.
pub fn read(data: &[u8]) -> Result<(Vec<BundleEntry<'_>>, u64)> {
    let bundle = Fields { data, format: "an offload bundle" };
    bundle.check_magic(MAGIC, "has the wrong magic number")?;
    let mut entries = Vec::new();
    let (mut at, mut end) = (HEADER_SIZE, HEADER_SIZE);
    for _ in 0..bundle.number(ENTRY_COUNT)? {
        let offset = bundle.number(CONTENTS_OFFSET.at(at))?;
        let size = bundle.number(CONTENTS_SIZE.at(at))?;
        let id = bundle.bytes(at + ENTRY_SIZE, bundle.number(ID_SIZE.at(at))?)?;
        entries.push(BundleEntry { id: id.to_vec(), bytes: bundle.bytes(offset, size)? });
        at += ENTRY_SIZE + id.len() as u64;
        end = end.max(at).max(offset + size);
    }
    Ok((entries, end))
}

/// The entries of all bundles in `data`, compressed or not.
pub fn read_all<'data>(data: &'data [u8], keep: Keep<'data>) -> Result<Vec<BundleEntry<'data>>> {
    let mut all = Vec::new();
    for_each_container(data, |data| {
        let (entries, size) = if data.starts_with(compress::MAGIC) {
            let compressed = Compressed::parse(data)?;
            let (entries, _) = read(keep(compressed.decompress()?))?;
            (entries, compressed.total_size)
        } else {
            read(data)?
        };
        all.extend(entries);
        Ok(size)
    })?;
    Ok(all)
}

/// The host's entry, if `data` is a bundle with an object there, as clang's old driver writes with `-flto`.
pub fn host_object<'data>(data: &'data [u8], keep: Keep<'data>) -> Result<Option<&'data [u8]>> {
    if Content::of(data) != Content::Bundle {
        return Ok(None);
    }
    let host = read_all(data, keep)?.into_iter().find(|entry| Id::parse(&entry.id).is_host());
    Ok(host.map(|entry| entry.bytes).filter(|bytes| Content::of(bytes).is_object()))
}

/// The device images among the entries of all bundles in `data`.
pub fn read_images<'data>(data: &'data [u8], keep: Keep<'data>) -> Result<Vec<Image<'data>>> {
    let mut images = Vec::new();
    for BundleEntry { id, bytes } in read_all(data, keep)? {
        if let Some((kind, target)) = Id::parse(&id).device()? {
            images.push(Image::new(Some(kind), target, bytes));
        }
    }
    Ok(images)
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
        fn bundles_read_back(
            parts in vec((vec(any::<u8>(), 0..9), vec(any::<u8>(), 0..50)), 0..4),
            alignment in 1..70u64,
        ) {
            let entries: Vec<_> = parts.iter().map(|(id, bytes)| BundleEntry { id: id.clone(), bytes }).collect();
            let written = write(&entries, alignment).to_vec();
            prop_assert_eq!(read(&written)?, (entries, written.len() as u64));
        }
    }
}
