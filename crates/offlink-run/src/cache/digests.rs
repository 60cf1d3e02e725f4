//! Digests of files outside the link, remembered against their [`Stamps`].
//!
//! LLVM's library alone is over 100 MB, so it is hashed once and not at each link.

use std::path::Path;
use std::time::Duration;

use blake3::{Hash, Hasher};

use super::Cache;
use super::entry::CacheEntry;
use super::stamps::{Identity, Stamps};

/// Below this, hashing a file costs no more than reading what is remembered of it.
const SMALLEST_REMEMBERED: u64 = 32 << 10;

impl Cache {
    /// The digest of a regular file's contents.
    pub(crate) fn file_digest(&self, path: &Path) -> Option<Hash> {
        if !path.is_file() {
            return None;
        }
        let stamps = Stamps::of(vec![path.into()]);
        let compute = || Some(Hasher::new().update_mmap_rayon(path).ok()?.finalize());
        if stamps.total_size() < SMALLEST_REMEMBERED {
            return compute();
        }
        let identity = stamps.identity();
        if let Some(digest) = self.recall_fact(&identity.digest) {
            return Hash::from_slice(&digest).ok();
        }
        tracing::debug!("hashing {}", path.display());
        offlink_threads::expect_file(stamps.total_size());
        let digest = compute()?;
        self.remember_fact(&stamps, &identity, &identity.digest, digest.as_bytes().into());
        Some(digest)
    }

    pub(crate) fn recall_fact(&self, name: &Hash) -> Option<Vec<u8>> {
        if let Ok(facts) = self.facts.lock()
            && let Some(fact) = facts.get(name)
        {
            return Some(fact.clone());
        }
        Some(self.store.read(name).ok()?.output)
    }

    /// Keeps `fact` under `name`, if the files that it was learnt from have stood still. `identity`
    /// is that of `stamps` before they were read.
    pub(crate) fn remember_fact(
        &self,
        stamps: &Stamps,
        identity: &Identity,
        name: &Hash,
        fact: Vec<u8>,
    ) {
        if !stamps.are_settled() || !stamps.are_current() {
            return;
        }
        if let Ok(mut facts) = self.facts.lock() {
            facts.insert(*name, fact.clone());
        }
        if identity.is_lasting {
            self.write(name, &CacheEntry::new(fact, Vec::new(), Duration::ZERO));
        }
    }
}
