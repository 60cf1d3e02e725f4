//! Digests of files outside the link, remembered against their metadata.
//!
//! LLVM's library alone is over 100 MB, so it is hashed once and not at each link. A file counts as
//! unchanged while its device, inode, size, modification time and change time are. No program can
//! set the last, but it has a coarse clock, so a file that changed a moment ago is not remembered.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use blake3::{Hash, Hasher};

use super::{Cache, Entry};

const SETTLED: Duration = Duration::from_secs(2);
/// Below this, hashing a file costs no more than reading what is remembered of it.
const SMALLEST_REMEMBERED: u64 = 32 << 10;

/// The metadata of some paths, present or not, at one moment.
#[derive(Clone, Debug, Default)]
pub struct Stamps {
    paths: Vec<PathBuf>,
    stamps: Vec<Option<[i64; 7]>>,
}

impl Stamps {
    pub fn of(paths: Vec<PathBuf>) -> Self {
        Self { stamps: paths.iter().map(|path| stamp(path)).collect(), paths }
    }

    pub fn are_current(&self) -> bool {
        self.paths.iter().zip(&self.stamps).all(|(path, before)| stamp(path) == *before)
    }

    pub fn total_size(&self) -> u64 {
        self.stamps.iter().flatten().map(|stamp| stamp[2] as u64).sum()
    }

    pub(super) fn digest(&self) -> Hash {
        let numbers = self.stamps.iter().flat_map(|stamp| stamp.unwrap_or_default());
        blake3::hash(&numbers.flat_map(i64::to_le_bytes).collect::<Vec<_>>())
    }

    /// Whether a further change to any of them would be sure to show.
    pub(super) fn are_settled(&self) -> bool {
        let limit = (SystemTime::now() - SETTLED)
            .duration_since(SystemTime::UNIX_EPOCH)
            .unwrap_or_default();
        self.stamps.iter().flatten().all(|stamp| stamp[5] < limit.as_secs() as i64)
    }
}

fn stamp(path: &Path) -> Option<[i64; 7]> {
    let m = fs::metadata(path).ok()?;
    Some([
        m.dev() as i64,
        m.ino() as i64,
        m.size() as i64,
        m.mtime(),
        m.mtime_nsec(),
        m.ctime(),
        m.ctime_nsec(),
    ])
}

impl Cache {
    /// The digest of a regular file's contents.
    pub(crate) fn file_digest(&self, path: &Path) -> Option<Hash> {
        let stamps = Stamps::of(vec![Some(path).filter(|path| path.is_file())?.into()]);
        let compute = || Some(Hasher::new().update_mmap_rayon(path).ok()?.finalize());
        if stamps.total_size() < SMALLEST_REMEMBERED {
            return compute();
        }
        let name = blake3::derive_key("offlink file digest 1", stamps.digest().as_bytes()).into();
        if let Ok(entry) = self.store.read(&name) {
            return Hash::from_slice(&entry.output).ok();
        }
        let digest = compute()?;
        self.remember_while(&stamps, &name, digest.as_bytes().into());
        Some(digest)
    }

    /// Stores `fact` under `name`, if the files that it was learnt from have stood still.
    pub(super) fn remember_while(&self, stamps: &Stamps, name: &Hash, fact: Vec<u8>) {
        if stamps.are_settled() && stamps.are_current() {
            self.write(name, &Entry::new(fact, Vec::new(), Duration::ZERO));
        }
    }
}
