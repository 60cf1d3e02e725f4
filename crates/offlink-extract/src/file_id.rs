//! The identity of a file.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// Which file a path leads to, however it is spelled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct FileId(u64, u64);

impl FileId {
    /// `None` unless `path` is a regular file. Reading a pipe would take its bytes from the linker.
    pub fn of(path: &Path) -> Option<Self> {
        let metadata = fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
        Some(Self(metadata.dev(), metadata.ino()))
    }
}
