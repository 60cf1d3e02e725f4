//! The link cache: the results of steps, by a digest of everything that they read.
//!
//! The cache can only cost time. Entries are checked when read, and a damaged, full or unwritable
//! cache means a miss, so nothing here returns an error to a link. It takes no locks, which network
//! file systems may lack, and relies on atomic renames and exclusive creation alone.

mod claim;
mod digests;
mod entry;
mod evict;
mod key;
mod own_files;
mod stamps;
mod stats;
mod store;
mod tools;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

pub(crate) use self::claim::{Claim, Watch};
pub(crate) use self::entry::Entry;
pub use self::key::{Key, Part};
pub(crate) use self::stamps::Stamps;
pub use self::stats::Stats;
use self::store::{Store, Unusable};
pub(crate) use self::tools::{ToolIdentity, environment};

/// Where a cache is, and how it may be used.
#[derive(Clone, Debug)]
pub struct CacheSettings {
    /// Its folder.
    pub folder: PathBuf,
    /// The most bytes that it may hold.
    pub size_limit: u64,
    /// Whether nothing may be written to it.
    pub read_only: bool,
}

/// The entries that some result was made from.
#[derive(Debug, Default)]
pub struct Entries {
    pub(crate) names: Vec<blake3::Hash>,
    /// Whether any was there before this link.
    pub has_hits: bool,
}

impl Entries {
    /// The one entry of `key`, which was a hit.
    pub fn of_hit(key: &Key) -> Self {
        Self { names: vec![key.digest()], has_hits: true }
    }
}

/// The cache, as one link uses it.
pub struct Cache {
    store: Store,
    size_limit: u64,
    /// What is being linked. A miss is explained against the last link of the same thing.
    subjects: Vec<PathBuf>,
    stats: Mutex<Stats>,
    added_bytes: AtomicU64,
    /// What this process has learnt of tools and libraries, also where the store must not have it.
    facts: Mutex<HashMap<blake3::Hash, Vec<u8>>>,
}

impl Cache {
    /// Opens the cache for the link that writes `output`. `None` if its folder cannot be used.
    pub fn open(settings: &CacheSettings, output: &Path) -> Option<Self> {
        let store = Store::open(&settings.folder, settings.read_only)
            .inspect_err(|error| {
                tracing::info!(
                    "linking without the cache in {}: {error}",
                    settings.folder.display()
                )
            })
            .ok()?;
        let subjects = [output, Path::new(".")]
            .into_iter()
            .filter_map(|path| std::path::absolute(path).ok())
            .collect();
        Some(Self {
            store,
            size_limit: settings.size_limit,
            subjects,
            stats: Mutex::default(),
            added_bytes: 0.into(),
            facts: Mutex::default(),
        })
    }

    /// The result of work that offlink does itself, from the cache or else from `compute`.
    pub fn get_or_compute<Error>(
        &self,
        key: &Key,
        compute: impl FnOnce() -> Result<Vec<u8>, Error>,
    ) -> Result<Vec<u8>, Error> {
        if let Some(entry) = self.get(key) {
            return Ok(entry.output);
        }
        let start = Instant::now();
        let entry = Entry::new(compute()?, Vec::new(), start.elapsed());
        self.count_miss(key);
        self.put(key, &entry);
        Ok(entry.output)
    }

    /// What [`Self::keep`] has stored. A miss is not counted, as the steps behind it will be.
    pub fn recall(&self, key: &Key) -> Option<Vec<u8>> {
        self.get(key).map(|entry| entry.output)
    }

    /// Stores a result that took `duration` to make.
    pub fn keep(&self, key: &Key, bytes: &[u8], duration: Duration) {
        self.put(key, &Entry::new(bytes.into(), Vec::new(), duration));
    }

    /// Removes entries whose result has turned out to be wrong.
    pub fn discard(&self, entries: &Entries) {
        if !self.store.read_only {
            for name in &entries.names {
                std::fs::remove_file(self.store.path(name)).ok();
            }
        }
    }

    /// Looks `key` up, and counts a hit.
    pub(crate) fn get(&self, key: &Key) -> Option<Entry> {
        let entry = self.store.read(&key.digest()).ok()?;
        tracing::debug!("{}: hit", key.step);
        self.count(|stats| stats.count_hit(entry.duration));
        self.remember(key);
        Some(entry)
    }

    /// Counts a step that has to run, by what has changed since its last link.
    pub(crate) fn count_miss(&self, key: &Key) {
        let previous =
            || self.subjects.iter().find_map(|subject| self.store.read(&key.slot(subject)).ok());
        let (reason, detail) = match self.store.read(&key.digest()) {
            Err(Unusable::Damaged) => ("damaged entry", String::new()),
            _ => previous()
                .map_or(("first link", String::new()), |previous| key.difference(&previous.output)),
        };
        tracing::info!("{}: cache miss: {reason}{detail}", key.step);
        self.count(|stats| *stats.misses.entry(reason.into()).or_default() += 1);
        self.remember(key);
    }

    pub(crate) fn count_uncached(&self, step: &str, reason: &str) {
        tracing::info!("{step}: not cached because of {reason}");
        // An option's value may be private, and would make the list endless.
        let kind = reason.split('=').next().unwrap_or(reason);
        self.count(|stats| *stats.uncached.entry(kind.into()).or_default() += 1);
    }

    pub(crate) fn put(&self, key: &Key, entry: &Entry) {
        self.write(&key.digest(), entry);
    }

    /// Tries to become the one link that does this step. `None` if another is doing it.
    pub(crate) fn claim(&self, key: &Key, watch: &mut Watch) -> Option<Claim> {
        Claim::take(&self.store, &key.digest(), watch)
    }

    /// Records this link's counts, and evicts if the cache has outgrown its limit.
    pub fn finish(&self) {
        let _span = tracing::info_span!("tidy cache").entered();
        let stats =
            self.stats.lock().map(|mut stats| std::mem::take(&mut *stats)).unwrap_or_default();
        stats.append_to(&self.store);
        evict::account(&self.store, self.added_bytes.swap(0, Ordering::Relaxed), self.size_limit);
    }

    fn remember(&self, key: &Key) {
        if self.store.read_only {
            return;
        }
        let listing = key.listing();
        for slot in self.subjects.iter().map(|subject| key.slot(subject)) {
            if !self.store.read(&slot).is_ok_and(|previous| previous.output == listing) {
                self.write(&slot, &Entry::new(listing.clone(), Vec::new(), Duration::ZERO));
            }
        }
    }

    fn write(&self, name: &blake3::Hash, entry: &Entry) {
        // An entry that would push out most others is not worth its place.
        if self.store.read_only || entry.output.len() as u64 > self.size_limit / 2 {
            return;
        }
        match self.store.write(name, entry) {
            Ok(size) => drop(self.added_bytes.fetch_add(size, Ordering::Relaxed)),
            Err(error) => tracing::info!("cannot write to the cache: {error}"),
        }
    }

    fn count(&self, update: impl FnOnce(&mut Stats)) {
        self.stats.lock().map(|mut stats| update(&mut stats)).ok();
    }
}

/// What a cache holds, and how it has served.
#[derive(Debug, Default)]
pub struct Summary {
    /// The counts of all links since it was cleared.
    pub stats: Stats,
    /// The number of files.
    pub files: usize,
    /// The disk space that they take.
    pub bytes: u64,
}

impl CacheSettings {
    /// Reads the whole cache.
    pub fn summary(&self) -> Summary {
        let Ok(store) = Store::open(&self.folder, true) else { return Summary::default() };
        let files = store.files();
        Summary {
            stats: Stats::read(&store),
            files: files.len(),
            bytes: files.iter().map(|file| file.size).sum(),
        }
    }

    /// Removes all entries and counts, and nothing else in the folder.
    pub fn clear(&self) -> std::io::Result<()> {
        own_files::clear(&self.folder)
    }
}
