//! Keeps the cache within its size, by removing what has gone unused the longest.
//!
//! Listing a large cache takes long, so each link only appends what it added to a ledger. When the
//! ledger's sum passes the limit, some of the cache's folders are listed. As names are digests, those
//! hold a fair sample, and its oldest part is about as old as the whole cache's.

use std::fs;
use std::io::Write;
use std::time::Duration;

use super::own_files::{self, Kind, LEDGER};
use super::store::{Store, StoredFile};

/// A ledger of this size is started afresh, which also corrects any records lost on NFS.
const MAX_LEDGER_SIZE: u64 = 64 << 10;
const SMALLEST_SAMPLE: usize = 1000;
/// Of 256.
const MAX_SAMPLED_FOLDERS: u8 = 64;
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
        records.as_chunks().0.iter().copied().map(i64::from_le_bytes).fold(0, i64::saturating_add);
    let excess = (total as u64).saturating_sub(limit);
    let is_unsound = is_new || total < 0 || size > MAX_LEDGER_SIZE || !size.is_multiple_of(8);
    if !is_unsound && excess == 0 {
        return;
    }
    let first = blake3::hash(&records).as_bytes()[0];
    match if is_unsound { None } else { sample(store, first, excess) } {
        Some(files) => {
            let before = size_of_all(&files);
            let freed = before - trim(files, before / 5 * 4);
            store.append(&ledger, &(-(freed as i64)).to_le_bytes()).ok();
        }
        None => {
            // Records that arrive during the listing are kept, and may count twice until the next one.
            store.replace(&ledger, |file| file.write_all(&[0; 8])).ok();
            let files = store.files();
            let total = size_of_all(&files);
            let remaining =
                trim(files, if total > limit / 10 * 9 { limit / 10 * 8 } else { total });
            store.append(&ledger, &remaining.to_le_bytes()).ok();
        }
    }
}

/// The files of the folders from `first` on, until a fifth of them covers `excess`. `None` if that
/// takes much of the cache.
fn sample(store: &Store, first: u8, excess: u64) -> Option<Vec<StoredFile>> {
    let mut files = Vec::new();
    for step in 0..MAX_SAMPLED_FOLDERS {
        files.extend(store.files_in(first.wrapping_add(step)));
        if files.len() >= SMALLEST_SAMPLE && size_of_all(&files) / 5 >= excess {
            return Some(files);
        }
    }
    None
}

fn size_of_all(files: &[StoredFile]) -> u64 {
    files.iter().map(|file| file.size).sum()
}

/// Removes the oldest of `files` until they take `goal` bytes, and returns what they then take.
fn trim(mut files: Vec<StoredFile>, goal: u64) -> u64 {
    files.sort_by_key(|file| file.used);
    let mut total = size_of_all(&files);
    for file in files {
        let is_doomed = if file.kind == Kind::Entry {
            total > goal
        } else {
            file.used.elapsed().is_ok_and(|age| age > LEFT_OVER)
        };
        if is_doomed && own_files::remove(&file.path, file.kind).is_ok() {
            total -= file.size;
        }
    }
    total
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;

    #[test]
    fn a_large_cache_loses_the_oldest_of_a_sample() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path(), false).unwrap();
        let path = |number: u64| store.path(&blake3::hash(&number.to_le_bytes()));
        for number in 0..8000 {
            let mut file = store.create(&path(number)).unwrap();
            file.write_all(super::super::entry::MAGIC).unwrap();
            file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(number)).unwrap();
        }
        let limit = size_of_all(&store.files()) - 1;
        store.append(&store.journal(LEDGER), &limit.to_le_bytes()).unwrap();
        account(&store, 1, limit);
        let gone = Vec::from_iter((0..8000).filter(|&number| !path(number).exists()));
        assert!(
            (200..300).contains(&gone.len()) && gone.iter().all(|&number| number < 2400),
            "{gone:?}"
        );
        account(&store, 1, limit);
        assert_eq!(store.files().len(), 8000 - gone.len());
    }
}
