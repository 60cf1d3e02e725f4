//! What a link leaves for later ones, and for `offlink explain`. No result depends on it.
//!
//! Each is an entry that is named after the link's output, and that the next link of that output replaces.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use blake3::{Hash, Hasher};

use super::entry::CacheEntry;
use super::store::Store;
use super::{Cache, CacheSettings};

const RECORD: &str = "record";

impl Cache {
    /// What the last link of this output has left about `topic`.
    pub(crate) fn history(&self, topic: &str) -> Option<Vec<u8>> {
        Some(self.store.read(&entry_name(self.subjects.first()?, topic)).ok()?.output)
    }

    pub(crate) fn set_history(&self, topic: &str, bytes: Vec<u8>) {
        if let Some(output) = self.subjects.first() {
            self.overwrite(&entry_name(output, topic), bytes);
        }
    }

    /// The record of the last link of this output.
    pub fn record(&self) -> Option<Vec<u8>> {
        self.history(RECORD)
    }

    /// Keeps the record of this link, which becomes its user's last.
    pub fn set_record(&self, bytes: Vec<u8>) {
        self.set_history(RECORD, bytes);
        let Some(output) = self.subjects.first() else { return };
        if last_output(&self.store).as_ref() != Some(output) {
            self.overwrite(&name_of_last_output(), output.as_os_str().as_bytes().into());
        }
    }

    /// A warm link does this too, so it has to be quick, and must not fill the ledger.
    fn overwrite(&self, name: &Hash, bytes: Vec<u8>) {
        let entry = CacheEntry::new(bytes, Vec::new(), Duration::ZERO);
        if !self.store.read_only && self.store.write_in_place(name, &entry).is_err() {
            self.write(name, &entry);
        }
    }
}

impl CacheSettings {
    /// The record of the last link of `output`, or else of this user's last link.
    pub fn record(&self, output: Option<&Path>) -> Option<Vec<u8>> {
        let store = Store::open(&self.directory, true).ok()?;
        let output = output.map(Path::to_owned).or_else(|| last_output(&store))?;
        Some(store.read(&entry_name(&one_spelling(&output)?, RECORD)).ok()?.output)
    }
}

/// A path that is the same from each working directory. The file itself need not exist.
pub(super) fn one_spelling(path: &Path) -> Option<PathBuf> {
    let path = std::path::absolute(path).ok()?;
    let real = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    real().or(Some(path))
}

fn last_output(store: &Store) -> Option<PathBuf> {
    Some(OsStr::from_bytes(&store.read(&name_of_last_output()).ok()?.output).into())
}

fn name_of_last_output() -> Hash {
    entry_name("".as_ref(), &format!("last link of {}", rustix::process::geteuid().as_raw()))
}

fn entry_name(output: &Path, topic: &str) -> Hash {
    let mut hasher = Hasher::new_derive_key("offlink history 1");
    hasher.update(output.as_os_str().as_bytes()).update(b"\0").update(topic.as_bytes()).finalize()
}
