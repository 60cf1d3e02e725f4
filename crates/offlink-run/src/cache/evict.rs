//! Keeps the cache within its size, by removing what has gone unused the longest.
//!
//! Listing a large cache takes long, so each link only appends what it added to a ledger. The cache
//! is listed when the ledger's sum passes the limit, and then trimmed well below it.

use std::fs;
use std::io::Write;
use std::time::Duration;

use super::store::Store;

const LEDGER: &str = "sizes";
/// A ledger of this size is started afresh, which also corrects any records lost on NFS.
const MAX_LEDGER_SIZE: u64 = 64 << 10;
/// A claim or a half-written entry that is this old was left by a killed link.
const LEFT_OVER: Duration = Duration::from_secs(3600);

pub(super) fn account(store: &Store, added: u64, limit: u64) {
    if added == 0 {
        return;
    }
    let ledger = store.journal(LEDGER);
    let is_new = !ledger.exists();
    let size = store.append(&ledger, &added.to_le_bytes()).unwrap_or(u64::MAX);
    let records = fs::read(&ledger).unwrap_or_default();
    let total =
        records.as_chunks().0.iter().copied().map(u64::from_le_bytes).fold(0, u64::saturating_add);
    if is_new || total > limit || size > MAX_LEDGER_SIZE || !size.is_multiple_of(8) {
        // Records that arrive during the listing are kept, and may count twice until the next one.
        store.replace(&ledger, |file| file.write_all(&[0; 8])).ok();
        let remaining = trim(store, limit);
        store.append(&ledger, &remaining.to_le_bytes()).ok();
    }
}

/// Returns the size of what is left.
fn trim(store: &Store, limit: u64) -> u64 {
    let mut files = store.files();
    files.sort_by_key(|file| file.used);
    let mut total: u64 = files.iter().map(|file| file.size).sum();
    let goal = if total > limit / 10 * 9 { limit / 10 * 8 } else { total };
    for file in files {
        let is_entry = file.path.extension().is_none();
        let is_doomed = if is_entry {
            total > goal
        } else {
            file.used.elapsed().is_ok_and(|age| age > LEFT_OVER)
        };
        if is_doomed && (fs::remove_file(&file.path).is_ok() || !file.path.exists()) {
            total -= file.size;
        }
    }
    total
}
