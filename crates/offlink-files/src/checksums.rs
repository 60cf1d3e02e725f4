//! Tells large files apart about as fast as they can be read.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use rayon::prelude::*;
use twox_hash::XxHash3_128;

/// It stays in the processor's cache between the read and the hash.
const BLOCK_SIZE: usize = 128 << 10;
/// A thread reads at least this many blocks in a row, so that the kernel reads ahead.
const BLOCKS_IN_A_ROW: usize = 32;

/// The 128-bit XXH3 of each block of a file. They catch any accident, but not a forgery.
pub fn block_checksums(path: &Path) -> io::Result<Vec<[u8; 16]>> {
    let file = File::open(path)?;
    let size = file.metadata()?.len() as usize;
    let checksum = |buffer: &mut Vec<u8>, start: usize| {
        let block = &mut buffer[..BLOCK_SIZE.min(size - start)];
        file.read_exact_at(block, start as u64)?;
        Ok(XxHash3_128::oneshot(block).to_le_bytes())
    };
    let starts = (0..size).into_par_iter().step_by(BLOCK_SIZE).with_min_len(BLOCKS_IN_A_ROW);
    starts.map_init(|| vec![0; BLOCK_SIZE], checksum).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn every_block_counts_to_its_last_byte() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut seen = HashSet::new();
        let mut is_new = || seen.insert(block_checksums(file.path()).unwrap());
        let block = BLOCK_SIZE as u64;
        for size in [0, 1, block, block + 1, 70 * block + 5] {
            file.as_file().set_len(size).unwrap();
            assert!(is_new() && !is_new(), "{size}");
        }
        for offset in [0, block - 1, block, 35 * block, 70 * block + 4] {
            file.as_file().write_all_at(b"x", offset).unwrap();
            assert!(is_new(), "{offset}");
        }
    }
}
