//! Maps files into memory for the rest of the process.
//!
//! Every phase borrows from the inputs until the link ends, so they are never released: that spares
//! all other code a lifetime, and the kernel unmaps them faster at exit.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use memmap2::{Advice, Mmap, UncheckedAdvice};

/// Below this size, reading costs less than mapping.
const SMALLEST_MAPPING: u64 = 16 << 10;
/// Linux allows a process 65,530 mappings by default.
const MAX_MAPPINGS: usize = 50_000;

const SMALLEST_RELEASED: u64 = 16 << 20;

static LARGE_MAPPINGS: Mutex<Vec<&Mmap>> = Mutex::new(Vec::new());

/// The contents of a regular file. It starts the threads that reading them is worth.
pub fn map_file(path: &Path) -> io::Result<&'static [u8]> {
    let bytes = map_file_in_passing(path)?;
    offlink_threads::expect_file(bytes.len() as u64);
    Ok(bytes)
}

/// The same for a file of which little may be read. It starts no thread.
pub fn map_file_in_passing(path: &Path) -> io::Result<&'static [u8]> {
    static MAPPINGS: AtomicUsize = AtomicUsize::new(0);
    let file = File::open(path)?;
    let size = file.metadata()?.len();
    if size < SMALLEST_MAPPING || MAPPINGS.fetch_add(1, Ordering::Relaxed) >= MAX_MAPPINGS {
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(size as usize)?;
        file.take(size).read_to_end(&mut bytes)?;
        return Ok(keep(bytes));
    }
    // SAFETY: like every linker, offlink relies on nobody changing an input during the link.
    let map = unsafe { Mmap::map(&file) }?;
    let map: &'static Mmap = Box::leak(Box::new(map));
    if size >= SMALLEST_RELEASED
        && let Ok(mut large) = LARGE_MAPPINGS.lock()
    {
        large.push(map);
    }
    Ok(map)
}

/// The contents of any file, such as a pipe. `-` is standard input.
pub fn read_any(path: &Path) -> io::Result<&'static [u8]> {
    let mut bytes = Vec::new();
    if path == "-" {
        io::stdin().read_to_end(&mut bytes)?;
    } else if fs::metadata(path)?.is_file() {
        return map_file(path);
    } else {
        File::open(path)?.read_to_end(&mut bytes)?;
    }
    Ok(keep(bytes))
}

/// A writer that gives back the pages of a large input as it copies them, so that copying takes
/// little memory at any size.
pub(crate) struct Streamed<W>(pub W);

impl<W: Write> Write for Streamed<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let stretch = &bytes[..bytes.len().min(SMALLEST_RELEASED as usize)];
        // The kernel copies twice as fast from pages that are mapped already.
        if let Some((map, offset)) = large_mapping_of(stretch) {
            map.advise_range(Advice::PopulateRead, offset, stretch.len()).ok();
        }
        let written = self.0.write(stretch)?;
        release(&stretch[..written]);
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// As [`release_pages`], for one stretch of bytes.
pub fn release(bytes: &[u8]) {
    if let Some((map, offset)) = large_mapping_of(bytes) {
        // SAFETY: the mapping is of a file and read-only, so its bytes stay the same.
        unsafe { map.unchecked_advise_range(UncheckedAdvice::DontNeed, offset, bytes.len()) }.ok();
    }
}

/// The mapping that `bytes` lie in, and their offset, if that is worth a system call.
fn large_mapping_of(bytes: &[u8]) -> Option<(&'static Mmap, usize)> {
    if (bytes.len() as u64) < SMALLEST_MAPPING {
        return None;
    }
    let large = LARGE_MAPPINGS.lock().ok()?;
    large.iter().find_map(|&map| Some((map, map.subslice_range(bytes)?.start)))
}

/// Lets the kernel take back the pages of large files, which a tool is about to need memory for.
/// They are read again if they are used again.
pub fn release_pages() {
    for map in LARGE_MAPPINGS.lock().iter().flat_map(|large| large.iter()) {
        // SAFETY: the mapping is of a file and read-only, so its bytes stay the same.
        unsafe { map.unchecked_advise(UncheckedAdvice::DontNeed) }.ok();
    }
}

/// Keeps computed bytes as long as the inputs.
pub fn keep(bytes: Vec<u8>) -> &'static [u8] {
    bytes.leak()
}
