//! The compressed form of a bundle, and bounded decompression for all containers.

use std::io::{self, Read, Write};
use std::thread;

use md5::{Digest, Md5};
use rustix::mm::{Advice, madvise};

use crate::bytes::{Field, Fields};
use crate::{Chunks, Error, Result, magic};

/// How a compressed bundle starts.
pub const MAGIC: &[u8] = magic::COMPRESSED_BUNDLE;
/// The zstd level that LLVM uses unless told otherwise.
pub const DEFAULT_LEVEL: i32 = 3;
/// The version of the header that every runtime reads which reads compressed bundles at all.
pub const DEFAULT_VERSION: u16 = 2;
/// The most that one compressed image may claim to hold.
pub const MAX_DECOMPRESSED_SIZE: u64 = 16 << 30;

// The fields that every version of the header has in the same place.
const VERSION: Field = Field::u16(4);
const METHOD: Field = Field::u16(6);
/// The header ends in this many bytes of an MD5 digest.
const HASH_SIZE: usize = 8;
const LARGEST_HEADER_SIZE: u64 = 32;

const ZLIB: u64 = 0;
const ZSTD: u64 = 1;
/// From this size on, threads pay. zstd then writes the same bytes with any number of them.
const SMALLEST_THREADED: u64 = 4 << 20;
/// zstd gives no worker less than this.
const SMALLEST_JOB: u64 = 2 << 20;
/// How much of the input is read before `done_with` hears of it.
const STRIDE: usize = 8 << 20;
/// A zstd block of 128 KiB takes four bytes at least.
const MAX_ZSTD_RATIO: u64 = 32 << 10;
const MAX_LZ4_RATIO: u64 = 255;

/// Compresses a whole bundle with zstd, behind a header of `version`, or of version 3 if the sizes
/// need its wider fields. `done_with` is called with each stretch of the input once it is read.
pub fn compress(
    bundle: &Chunks,
    level: i32,
    version: u16,
    done_with: fn(&[u8]),
) -> io::Result<Chunks<'static>> {
    let stretches = || bundle.parts().flat_map(|part| part.chunks(STRIDE));
    let digest = || {
        let mut digest = Md5::new();
        for stretch in stretches() {
            digest.update(stretch);
            done_with(stretch);
        }
        digest.finalize()
    };
    let pack = |workers: u32| {
        let mut encoder = zstd::Encoder::new(Vec::new(), level)?;
        encoder.set_pledged_src_size(Some(bundle.size()))?;
        // The same kernels, for different processors, lie far apart.
        encoder.long_distance_matching(true)?;
        encoder.multithread(workers)?;
        for stretch in stretches() {
            encoder.write_all(stretch)?;
            done_with(stretch);
        }
        encoder.finish()
    };
    let (data, digest) = if bundle.size() < SMALLEST_THREADED {
        (pack(0)?, digest())
    } else {
        let workers = (offlink_threads::allowed() as u64).min(bundle.size() / SMALLEST_JOB) as u32;
        // The hash is a third of the work, and cannot be shared out.
        let in_parallel = || {
            thread::scope(|scope| {
                let hashing = thread::Builder::new().spawn_scoped(scope, digest)?;
                io::Result::Ok((pack(workers)?, hashing.join().expect("hashing does not panic")))
            })
        };
        if workers > 1
            && let Ok(results) = in_parallel()
        {
            results
        } else {
            // Without any worker zstd writes other bytes, so that is the last resort.
            (pack(1).or_else(|_| pack(0))?, digest())
        }
    };

    let largest = bundle.size().max(data.len() as u64 + LARGEST_HEADER_SIZE);
    let (version, width) = if largest > u32::MAX.into() || version == 3 {
        (3u16, size_of::<u64>())
    } else {
        (2, size_of::<u32>())
    };
    let mut head = [MAGIC, &version.to_le_bytes(), &(ZSTD as u16).to_le_bytes()].concat();
    let header_size = head.len() + 2 * width + HASH_SIZE;
    for size in [(header_size + data.len()) as u64, bundle.size()] {
        head.extend(&size.to_le_bytes()[..width]);
    }
    head.extend(&digest[..HASH_SIZE]);
    let mut chunks = Chunks::from(head);
    chunks.push(data);
    Ok(chunks)
}

/// Changes whenever [`compress`] may come to write other bytes.
pub fn method() -> String {
    format!(
        "offlink {}, zstd {}, threaded",
        env!("CARGO_PKG_VERSION"),
        zstd::zstd_safe::version_number()
    )
}

/// The hash that a header has of `plain`.
pub fn hash(plain: &[u8]) -> u64 {
    u64::from_le_bytes(*Md5::digest(plain).first_chunk().expect("a digest has 16 bytes"))
}

/// A compressed bundle.
#[derive(Clone, Copy, Debug)]
pub struct Compressed<'data> {
    /// The version of its header.
    pub version: u64,
    /// `zlib` or `zstd`.
    pub method: &'static str,
    /// Its size with the header.
    pub total_size: u64,
    /// The size of the bundle inside.
    pub plain_size: u64,
    /// See [`hash`].
    pub hash: u64,
    /// What follows the header.
    pub packed: &'data [u8],
}

impl<'data> Compressed<'data> {
    /// Reads the one at the start of `data`.
    pub fn parse(data: &'data [u8]) -> Result<Self> {
        let header = Fields { data, format: "a compressed bundle" };
        let version = header.number(VERSION)?;
        // The sizes with and without compression, and the hash. Version 1 takes the rest of `data`.
        let (total_size, plain_size, hash) = match version {
            1 => (None, Field::u32(8), Field::u64(12)),
            2 => (Some(Field::u32(8)), Field::u32(12), Field::u64(16)),
            3 => (Some(Field::u64(8)), Field::u64(16), Field::u64(24)),
            _ => return Err(header.error(format!("has version {version}; offlink reads 1 to 3"))),
        };
        let total_size = match total_size {
            Some(field) => header.number(field)?,
            None => data.len() as u64,
        };
        let plain_size = header.number(plain_size)?;
        let method = match header.number(METHOD)? {
            ZLIB => "zlib",
            ZSTD => "zstd",
            method => return Err(header.error(format!("uses the unknown method {method}"))),
        };
        let header_size = hash.end();
        let hash = header.number(hash)?;
        let packed = header.bytes(header_size, total_size.saturating_sub(header_size))?;
        Ok(Self { version, method, total_size, plain_size, hash, packed })
    }

    /// The bundle inside.
    pub fn decompress(&self) -> Result<Vec<u8>> {
        match self.method {
            "zlib" => read_claimed(flate2::read::ZlibDecoder::new(self.packed), self.plain_size),
            _ => unzstd(self.packed, self.plain_size),
        }
    }
}

pub(crate) fn unzstd(packed: &[u8], claimed: u64) -> Result<Vec<u8>> {
    // Only what really comes out is touched.
    check_claim(claimed, MAX_DECOMPRESSED_SIZE.min(packed.len() as u64 * MAX_ZSTD_RATIO))?;
    let mut plain = Vec::new();
    plain.try_reserve_exact(claimed as usize).map_err(damaged)?;
    prefer_huge_pages(&mut plain);
    let described = |code| damaged(zstd::zstd_safe::get_error_name(code));
    let frame = zstd::zstd_safe::find_frame_compressed_size(packed).map_err(described)?;
    zstd::zstd_safe::decompress(&mut plain, &packed[..frame]).map_err(described)?;
    check_size(plain, claimed)
}

/// Faulting in small pages takes longer than decompressing into them.
fn prefer_huge_pages(buffer: &mut Vec<u8>) {
    const HUGE_PAGE: usize = 2 << 20;
    let spare = buffer.spare_capacity_mut();
    let start = spare.as_ptr().align_offset(HUGE_PAGE);
    if let Some(pages) = spare.get_mut(start..).filter(|pages| pages.len() >= HUGE_PAGE) {
        let size = pages.len() - pages.len() % HUGE_PAGE;
        // SAFETY: the range is the buffer's own, and this advice changes no contents.
        unsafe { madvise(pages.as_mut_ptr().cast(), size, Advice::LinuxHugepage) }.ok();
    }
}

pub(crate) fn unlz4(packed: &[u8], claimed: u64) -> Result<Vec<u8>> {
    // This decoder allocates first, so hold the claim to what the format can achieve.
    check_claim(claimed, MAX_DECOMPRESSED_SIZE.min(packed.len() as u64 * MAX_LZ4_RATIO))?;
    lz4_flex::block::decompress(packed, claimed as usize).map_err(damaged)
}

/// Memory grows with what really comes out, never with what the header claims.
fn read_claimed(decoder: impl Read, claimed: u64) -> Result<Vec<u8>> {
    check_claim(claimed, MAX_DECOMPRESSED_SIZE)?;
    let mut plain = Vec::new();
    decoder.take(claimed + 1).read_to_end(&mut plain).map_err(damaged)?;
    check_size(plain, claimed)
}

fn check_size(plain: Vec<u8>, claimed: u64) -> Result<Vec<u8>> {
    if plain.len() as u64 != claimed {
        return Err(Error::WrongDecompressedSize { claimed });
    }
    Ok(plain)
}

fn check_claim(claimed: u64, limit: u64) -> Result<()> {
    if claimed > limit {
        return Err(Error::DecompressedSizeTooLarge { claimed, limit });
    }
    Ok(())
}

fn damaged(error: impl std::fmt::Display) -> Error {
    Error::BadCompression(error.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bundle_comes_back_unless_its_size_is_false() {
        let plain = b"kernel ".repeat(1000);
        let decompress = |data: &[u8]| Compressed::parse(data)?.decompress();
        let mut packed = compress(&Chunks::from(&plain), DEFAULT_LEVEL, DEFAULT_VERSION, |_| {})
            .unwrap()
            .to_vec();
        assert_eq!(decompress(&packed), Ok(plain));
        packed[12..16].fill(0xff);
        assert!(decompress(&packed).unwrap_err().to_string().contains("4294967295 bytes"));
    }
}
