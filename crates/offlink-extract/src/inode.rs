//! The identity of a file.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// Which file a path leads to, however it is spelled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Inode {
    device: u64,
    number: u64,
}

impl Inode {
    /// `None` unless `path` is a regular file. Reading a pipe would take its bytes from the linker.
    pub fn of(path: &Path) -> Option<Self> {
        let metadata = fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
        Some(Self { device: metadata.dev(), number: metadata.ino() })
    }
}
