//! The compressed form of a bundle, and bounded decompression for all containers.

use std::io::{self, Read, Write};

use md5::{Digest, Md5};

use crate::bytes::Fields;
use crate::{Chunks, Error, Result};

pub(crate) const MAGIC: &[u8] = b"CCOB";
/// The zstd level that LLVM uses unless told otherwise.
pub const DEFAULT_LEVEL: i32 = 3;
/// The most that one compressed image may claim to hold.
pub const MAX_DECOMPRESSED_SIZE: u64 = 16 << 30;

const ZLIB: u64 = 0;
const ZSTD: u64 = 1;

/// Compresses a whole bundle with zstd.
///
/// Version 2 of the header is read by every runtime that reads compressed bundles, so version 3
/// is written only for sizes that need its wider fields.
pub fn compress(bundle: &Chunks, level: i32) -> io::Result<Vec<u8>> {
    let mut encoder = zstd::Encoder::new(Vec::new(), level)?;
    encoder.set_pledged_src_size(Some(bundle.size()))?;
    // The same kernels, for different processors, lie far apart.
    encoder.long_distance_matching(true)?;
    let mut digest = Md5::new();
    for part in bundle.parts() {
        digest.update(part);
        encoder.write_all(part)?;
    }
    let data = encoder.finish()?;

    let largest = bundle.size().max(data.len() as u64 + 32);
    let (version, width) = if largest > u32::MAX.into() { (3u16, 8) } else { (2, 4) };
    let mut head = [MAGIC, &version.to_le_bytes(), &(ZSTD as u16).to_le_bytes()].concat();
    for size in [(16 + 2 * width + data.len()) as u64, bundle.size()] {
        head.extend(&size.to_le_bytes()[..width]);
    }
    head.extend(&digest.finalize()[..8]);
    Ok([head, data].concat())
}

/// Changes whenever [`compress`] may come to write other bytes.
pub fn method() -> String {
    format!("offlink {}, zstd {}", env!("CARGO_PKG_VERSION"), zstd::zstd_safe::version_number())
}

/// The bundle inside the compressed one at the start of `data`, and the compressed size.
pub fn decompress(data: &[u8]) -> Result<(Vec<u8>, u64)> {
    let header = Fields { data, format: "a compressed bundle" };
    let (total, claimed, start) = match header.number(4, 2)? {
        1 => (data.len() as u64, header.number(8, 4)?, 20),
        2 => (header.number(8, 4)?, header.number(12, 4)?, 24),
        3 => (header.number(8, 8)?, header.number(16, 8)?, 32),
        version => return Err(header.error(format!("has version {version}; offlink reads 1 to 3"))),
    };
    let packed = header.bytes(start, total.saturating_sub(start))?;
    let plain = match header.number(6, 2)? {
        ZLIB => read_claimed(flate2::read::ZlibDecoder::new(packed), claimed)?,
        ZSTD => unzstd(packed, claimed)?,
        method => return Err(header.error(format!("uses the unknown method {method}"))),
    };
    Ok((plain, total))
}

pub(crate) fn unzstd(packed: &[u8], claimed: u64) -> Result<Vec<u8>> {
    let mut decoder = zstd::Decoder::with_buffer(packed).map_err(damaged)?.single_frame();
    decoder.window_log_max(31).map_err(damaged)?;
    read_claimed(decoder, claimed)
}

pub(crate) fn unlz4(packed: &[u8], claimed: u64) -> Result<Vec<u8>> {
    // This decoder allocates first, so hold the claim to what the format can achieve.
    check_claim(claimed, MAX_DECOMPRESSED_SIZE.min(packed.len() as u64 * 255))?;
    lz4_flex::block::decompress(packed, claimed as usize).map_err(damaged)
}

/// Memory grows with what really comes out, never with what the header claims.
fn read_claimed(decoder: impl Read, claimed: u64) -> Result<Vec<u8>> {
    check_claim(claimed, MAX_DECOMPRESSED_SIZE)?;
    let mut plain = Vec::new();
    decoder.take(claimed + 1).read_to_end(&mut plain).map_err(damaged)?;
    if plain.len() as u64 != claimed {
        return Err(Error(format!(
            "a compressed image does not hold the {claimed} bytes that it claims"
        )));
    }
    Ok(plain)
}

fn check_claim(claimed: u64, limit: u64) -> Result<()> {
    if claimed > limit {
        return Err(Error(format!(
            "a compressed image claims {claimed} bytes; the limit is {limit}"
        )));
    }
    Ok(())
}

fn damaged(error: impl std::fmt::Display) -> Error {
    Error(format!("a compressed image is damaged ({error})"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bundle_comes_back_unless_its_size_is_false() {
        let plain = b"kernel ".repeat(1000);
        let mut packed = compress(&Chunks::from(&plain), DEFAULT_LEVEL).unwrap();
        assert_eq!(decompress(&packed), Ok((plain, packed.len() as u64)));
        packed[12..16].fill(0xff);
        assert!(decompress(&packed).unwrap_err().0.contains("4294967295 bytes"));
    }
}
