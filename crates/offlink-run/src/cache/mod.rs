//! The link cache: the results of steps, by a digest of everything that they read.
//!
//! The cache can only cost time. Entries are checked when read, and a damaged, full or unwritable
//! cache means a miss, so nothing here returns an error to a link. It takes no locks, which network
//! file systems may lack, and relies on atomic renames and exclusive creation alone.

mod claim;
mod digests;
mod entry;
mod evict;
mod history;
mod key;
mod notes;
mod own_files;
mod stamps;
mod stats;
mod store;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

pub(crate) use self::claim::{Claim, Watch};
pub(crate) use self::entry::CacheEntry;
use self::key::Miss;
pub use self::key::{Key, KeyField};
pub(crate) use self::stamps::Stamps;
pub use self::stats::Stats;
use self::store::{Store, Unusable};
use crate::bypass::Bypass;

/// Where a cache is, and how it may be used.
#[derive(Clone, Debug)]
pub struct CacheSettings {
    /// Its directory.
    pub directory: PathBuf,
    /// The most bytes that it may hold.
    pub size_limit: u64,
    /// Whether nothing may be written to it.
    pub read_only: bool,
}

/// The entries that some result was made from.
#[derive(Debug, Default)]
pub struct UsedEntries {
    pub(crate) names: Vec<blake3::Hash>,
    /// Whether any was there before this link.
    pub has_hits: bool,
}

impl UsedEntries {
    /// The one entry of `key`, which was a hit.
    pub fn of_hit(key: &Key) -> Self {
        Self { names: vec![key.digest()], has_hits: true }
    }
}

/// The cache, as one link uses it.
pub struct Cache {
    store: Store,
    size_limit: u64,
    /// What is being linked. A miss is compared with the last link of the same thing.
    subjects: Vec<PathBuf>,
    stats: Mutex<Stats>,
    added_bytes: AtomicU64,
    /// What this process has learnt of tools and libraries, also where the store must not have it.
    facts: Mutex<HashMap<blake3::Hash, Vec<u8>>>,
}

impl Cache {
    /// Opens the cache for the link that writes `output`. `None` if its directory cannot be used.
    pub fn open(settings: &CacheSettings, output: &Path) -> Option<Self> {
        let store = match Store::open(&settings.directory, settings.read_only) {
            Ok(store) => store,
            Err(error) => {
                let directory = settings.directory.display();
                tracing::info!("linking without the cache in {directory}: {error}");
                return None;
            }
        };
        let subjects = [history::one_spelling(output), std::env::current_dir().ok()];
        Some(Self {
            store,
            size_limit: settings.size_limit,
            subjects: subjects.into_iter().flatten().collect(),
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
        let entry = CacheEntry::new(compute()?, Vec::new(), start.elapsed());
        self.count_miss(key);
        self.put(key, &entry);
        Ok(entry.output)
    }

    /// What [`Self::keep`] has stored. A miss is not counted, as the steps behind it will be.
    pub fn recall(&self, key: &Key) -> Option<Vec<u8>> {
        Some(self.get(key)?.output)
    }

    /// Stores a result that took `duration` to make.
    pub fn keep(&self, key: &Key, bytes: &[u8], duration: Duration) {
        self.put(key, &CacheEntry::new(bytes.into(), Vec::new(), duration));
    }

    /// Removes entries whose result has turned out to be wrong.
    pub fn discard(&self, entries: &UsedEntries) {
        if !self.store.read_only {
            for name in &entries.names {
                std::fs::remove_file(self.store.path(name)).ok();
            }
        }
    }

    /// Looks `key` up, and counts a hit.
    pub(crate) fn get(&self, key: &Key) -> Option<CacheEntry> {
        let entry = self.store.read(&key.digest()).ok()?;
        tracing::debug!("{}: hit", key.step);
        self.count(|stats| stats.count_hit(entry.duration));
        self.remember(key);
        Some(entry)
    }

    /// Counts a step that has to run, by what has changed since its last link. Returns that.
    pub(crate) fn count_miss(&self, key: &Key) -> String {
        let miss = self.explain_miss(key);
        tracing::info!("{}: cache miss: {miss}", key.step);
        self.count(|stats| *stats.misses.entry(miss.category().into()).or_default() += 1);
        self.remember(key);
        miss.to_string()
    }

    fn explain_miss(&self, key: &Key) -> Miss {
        if let Err(Unusable::Damaged) = self.store.read(&key.digest()) {
            return Miss::Damaged;
        }
        for subject in &self.subjects {
            if let Ok(previous) = self.store.read(&key.slot(subject)) {
                return key.difference(&previous.output);
            }
        }
        Miss::FirstLink
    }

    pub(crate) fn count_bypass(&self, step: &str, reason: &Bypass) {
        tracing::info!("{step}: not cached because of {reason}");
        self.count(|stats| *stats.uncached.entry(reason.category()).or_default() += 1);
    }

    pub(crate) fn put(&self, key: &Key, entry: &CacheEntry) {
        self.write(&key.digest(), entry);
    }

    /// Tries to become the one link that does this step. `None` if another is doing it.
    pub(crate) fn claim(&self, key: &Key, watch: &mut Watch) -> Option<Claim> {
        Claim::take(&self.store, &key.digest(), watch)
    }

    /// This link's counts so far.
    pub fn stats(&self) -> Stats {
        self.stats.lock().map_or_default(|stats| stats.clone())
    }

    /// Records this link's counts, and evicts if the cache has outgrown its limit.
    pub fn finish(&self) {
        let _span = tracing::info_span!("tidy cache").entered();
        let stats = match self.stats.lock() {
            Ok(mut stats) => std::mem::take(&mut *stats),
            Err(_) => Stats::default(),
        };
        stats.append_to(&self.store);
        let added_bytes = self.added_bytes.swap(0, Ordering::Relaxed);
        evict::account(&self.store, added_bytes, self.size_limit);
    }

    /// Keeps the listing of `key`, with which the next miss of its step is compared.
    fn remember(&self, key: &Key) {
        if self.store.read_only {
            return;
        }
        let listing = key.listing();
        for slot in self.subjects.iter().map(|subject| key.slot(subject)) {
            if !self.store.read(&slot).is_ok_and(|previous| previous.output == listing) {
                self.write(&slot, &CacheEntry::new(listing.into(), Vec::new(), Duration::ZERO));
            }
        }
    }

    fn write(&self, name: &blake3::Hash, entry: &CacheEntry) {
        // An entry that would push out most others is not worth its place.
        if self.store.read_only || entry.output.len() as u64 > self.size_limit / 2 {
            return;
        }
        match self.store.write(name, entry) {
            Ok(size) => {
                self.added_bytes.fetch_add(size, Ordering::Relaxed);
            }
            Err(error) => tracing::info!("cannot write to the cache: {error}"),
        }
    }

    fn count(&self, update: impl FnOnce(&mut Stats)) {
        if let Ok(mut stats) = self.stats.lock() {
            update(&mut stats);
        }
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
        let Ok(store) = Store::open(&self.directory, true) else { return Summary::default() };
        let files = store.files();
        Summary {
            stats: Stats::read(&store),
            files: files.len(),
            bytes: files.iter().map(|file| file.size).sum(),
        }
    }

    /// Removes all entries and counts, and nothing else in the directory.
    pub fn clear(&self) -> std::io::Result<()> {
        own_files::clear(&self.directory)
    }
}
