//! What the splitter has worked out about a file, kept for this build of offlink alone.

use std::time::Duration;

use blake3::{Hash, Hasher};
use offlink_plan::split::Memo;

use super::Cache;
use super::entry::CacheEntry;

struct Notes<'a> {
    cache: &'a Cache,
    offlink: Hash,
}

impl Cache {
    /// `None` if offlink cannot tell which build it is.
    pub fn memo(&self) -> Option<impl Memo> {
        Some(Notes { cache: self, offlink: self.digest_of_offlink()? })
    }

    pub(crate) fn digest_of_offlink(&self) -> Option<Hash> {
        self.code_digest("/proc/self/exe".as_ref())
    }
}

impl Notes<'_> {
    fn entry_name(&self, name: &Hash) -> Hash {
        Hasher::new_keyed(self.offlink.as_bytes()).update(name.as_bytes()).finalize()
    }
}

impl Memo for Notes<'_> {
    fn recall(&self, name: &Hash) -> Option<&'static [u8]> {
        let entry = self.cache.store.read(&self.entry_name(name)).ok()?;
        Some(offlink_files::keep(entry.output))
    }

    fn keep(&self, name: &Hash, bytes: Vec<u8>) {
        let entry = CacheEntry::new(bytes, Vec::new(), Duration::ZERO);
        self.cache.write(&self.entry_name(name), &entry);
    }
}
