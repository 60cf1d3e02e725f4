//! Which files in the cache's directory are offlink's. It removes no others.
//!
//! The directory may be one that the user keeps other things in. So a file is removed only if it is
//! in offlink's own subdirectory, is a regular file, has a name of offlink's making and, if it is
//! named as an entry, starts like one.

use std::ffi::OsStr;
use std::fs::{self, DirEntry, File};
use std::io::{self, ErrorKind, Read};
use std::path::Path;

use super::entry::MAGIC;

/// It changes with [`MAGIC`], whenever the entries of earlier versions must not be believed.
pub(super) const VERSION_DIRECTORY: &str = "offlink-v2";
pub(super) const LEDGER: &str = "sizes";
pub(super) const STATS: &str = "stats";
pub(super) const TEMPORARY_PREFIX: &str = "offlink-new.";
pub(super) const CLAIM_EXTENSION: &str = "claim";

/// Where offlink 0.1 keeps its entries, and how they start.
const V1_DIRECTORY: &str = "v1";
const V1_MAGIC: &[u8] = b"offlink\x01";
/// The digits of a digest, less the two that name its directory.
const NAME_LENGTH: usize = 2 * blake3::OUT_LEN - 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Entry,
    /// A claim, or a file that is being written.
    Transient,
}

/// The regular files in `directory` that have names of offlink's making.
pub(super) fn list(directory: &Path) -> impl Iterator<Item = (DirEntry, Kind)> + use<> {
    fs::read_dir(directory).into_iter().flatten().flatten().filter_map(|file| {
        let kind = kind_by_name(&file.file_name())?;
        if file.file_type().ok()?.is_file() { Some((file, kind)) } else { None }
    })
}

fn kind_by_name(name: &OsStr) -> Option<Kind> {
    let is_digest = |text: &str| {
        text.len() == NAME_LENGTH && text.bytes().all(|c| matches!(c, b'0'..=b'9' | b'a'..=b'f'))
    };
    let name = name.to_str()?;
    match name.split_once('.') {
        None if is_digest(name) => Some(Kind::Entry),
        Some((stem, CLAIM_EXTENSION)) if is_digest(stem) => Some(Kind::Transient),
        _ if name.starts_with(TEMPORARY_PREFIX) => Some(Kind::Transient),
        _ => None,
    }
}

/// Removes a file that [`list`] has given, unless its contents show that it is another's.
pub(super) fn remove(path: &Path, kind: Kind) -> io::Result<()> {
    // A crash of the machine can leave an entry short, or filled with zeros.
    let is_entry = |start: &[u8]| MAGIC.starts_with(start) || start.iter().all(|&byte| byte == 0);
    if kind == Kind::Entry && start_of(path).is_ok_and(|start| !is_entry(&start)) {
        return Ok(());
    }
    remove_if_there(path)
}

/// Removes all of offlink's files below `directory`, and the subdirectories that this empties.
pub(super) fn clear(directory: &Path) -> io::Result<()> {
    let root = directory.join(VERSION_DIRECTORY);
    let old_root = directory.join(V1_DIRECTORY);
    for name in (0..=u8::MAX).map(|byte| format!("{byte:02x}")) {
        for (file, kind) in list(&root.join(&name)) {
            remove(&file.path(), kind)?;
        }
        fs::remove_dir(root.join(&name)).ok();
        for (file, _) in list(&old_root.join(&name)) {
            if start_of(&file.path()).is_ok_and(|start| start == V1_MAGIC) {
                remove_if_there(&file.path())?;
                fs::remove_dir(old_root.join(&name)).ok();
            }
        }
    }
    for (file, kind) in list(&root) {
        remove(&file.path(), kind)?;
    }
    for journal in [LEDGER, STATS].map(|name| root.join(name)) {
        if journal.symlink_metadata().is_ok_and(|metadata| metadata.is_file()) {
            remove_if_there(&journal)?;
        }
    }
    fs::remove_dir(root).ok();
    Ok(())
}

fn start_of(path: &Path) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    File::open(path)?.take(MAGIC.len() as u64).read_to_end(&mut start)?;
    Ok(start)
}

/// Another link may have been quicker.
fn remove_if_there(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        result => result,
    }
}
