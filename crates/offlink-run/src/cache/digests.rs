//! Digests of files outside the link, remembered against their [`Stamps`].
//!
//! LLVM's library alone is over 100 MB, so it is hashed once and not at each link.

use std::path::Path;
use std::time::Duration;

use blake3::{Hash, Hasher};
use offlink_files::block_checksums;

use super::Cache;
use super::entry::CacheEntry;
use super::stamps::{Identity, Stamps};

/// Below this, hashing a file costs no more than reading what is remembered of it.
const SMALLEST_REMEMBERED: u64 = 32 << 10;

/// What a file is to a step, which decides how it is hashed.
#[derive(Clone, Copy)]
enum Role {
    Input,
    Code,
}

impl Cache {
    /// The digest of the contents of a regular file that a tool reads.
    pub(crate) fn input_digest(&self, path: &Path) -> Option<Hash> {
        self.file_digest(path, Role::Input)
    }

    /// The same for a program or a library that it loads, by a hash that is several times as fast. It
    /// need not withstand a forger: a forged tool could write to the cache itself.
    pub(crate) fn code_digest(&self, path: &Path) -> Option<Hash> {
        self.file_digest(path, Role::Code)
    }

    fn file_digest(&self, path: &Path, role: Role) -> Option<Hash> {
        if !path.is_file() {
            return None;
        }
        let stamps = Stamps::of(vec![path.into()]);
        let compute = || match role {
            Role::Input => Some(Hasher::new().update_mmap_rayon(path).ok()?.finalize()),
            Role::Code => Some(blake3::hash(block_checksums(path).ok()?.as_flattened())),
        };
        if stamps.total_size() < SMALLEST_REMEMBERED {
            return compute();
        }
        let identity = stamps.identity();
        let name = blake3::keyed_hash(identity.digest.as_bytes(), &[role as u8]);
        if let Some(digest) = self.recall_fact(&name) {
            return Hash::from_slice(&digest).ok();
        }
        tracing::debug!("hashing {}", path.display());
        offlink_threads::expect_file(stamps.total_size());
        let digest = compute()?;
        self.remember_fact(&stamps, &identity, &name, digest.as_bytes().into());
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
