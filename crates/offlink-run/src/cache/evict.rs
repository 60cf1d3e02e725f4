//! Keeps the cache within its size, by removing what has gone unused the longest.
//!
//! Listing a large cache takes long, so each link only appends what it added to a ledger. When the
//! ledger's sum passes the limit, some of the cache's directories are listed. As names are digests, those
//! hold a fair sample, and its oldest part is about as old as the whole cache's.

use std::fs;
use std::io::Write;
use std::time::Duration;

use super::own_files::{self, Kind, LEDGER};
use super::store::{Store, StoredFile};

/// A record of the ledger is a little-endian `i64`: the bytes that were added or freed.
const RECORD_SIZE: usize = size_of::<i64>();
/// Trimming a sample removes one part in this many.
const SAMPLE_PARTS: u64 = 5;

/// A ledger of this size is started afresh, which also corrects any records lost on NFS.
const MAX_LEDGER_SIZE: u64 = 64 << 10;
const SMALLEST_SAMPLE: usize = 1000;
/// Of 256.
const MAX_SAMPLED_DIRECTORIES: u8 = 64;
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
    let (whole_records, _) = records.as_chunks::<RECORD_SIZE>();
    let total = whole_records.iter().copied().map(i64::from_le_bytes).fold(0, i64::saturating_add);
    let is_unsound =
        is_new || total < 0 || size > MAX_LEDGER_SIZE || !size.is_multiple_of(RECORD_SIZE as u64);
    if is_unsound {
        trim_all(store, limit);
        return;
    }
    let excess = (total as u64).saturating_sub(limit);
    if excess == 0 {
        return;
    }
    let [random_directory, ..] = *blake3::hash(&records).as_bytes();
    match sample(store, random_directory, excess) {
        Some(files) => trim_sample(store, files),
        None => trim_all(store, limit),
    }
}

fn trim_sample(store: &Store, files: Vec<StoredFile>) {
    let before = size_of_all(&files);
    let after = trim(files, before / SAMPLE_PARTS * (SAMPLE_PARTS - 1));
    let change = after as i64 - before as i64;
    store.append(&store.journal(LEDGER), &change.to_le_bytes()).ok();
}

/// Lists the whole cache and starts the ledger afresh. Past 90% of `limit`, it is trimmed to 80%.
fn trim_all(store: &Store, limit: u64) {
    let ledger = store.journal(LEDGER);
    // Records that arrive during the listing are kept, and may count twice until the next one.
    store.replace(&ledger, |file| file.write_all(&[0; RECORD_SIZE])).ok();
    let files = store.files();
    let total = size_of_all(&files);
    let tenth = limit / 10;
    let goal = if total > 9 * tenth { 8 * tenth } else { total };
    let remaining = trim(files, goal);
    store.append(&ledger, &remaining.to_le_bytes()).ok();
}

/// The files of the directories from `first` on, until a fifth of them covers `excess`. `None` if that
/// takes much of the cache.
fn sample(store: &Store, first: u8, excess: u64) -> Option<Vec<StoredFile>> {
    let mut files = Vec::new();
    for offset in 0..MAX_SAMPLED_DIRECTORIES {
        files.extend(store.files_in(first.wrapping_add(offset)));
        if files.len() >= SMALLEST_SAMPLE && size_of_all(&files) / SAMPLE_PARTS >= excess {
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
        let is_wanted = match file.kind {
            Kind::Entry => total <= goal,
            Kind::Transient => file.used.elapsed().unwrap_or_default() <= LEFT_OVER,
        };
        if is_wanted {
            continue;
        }
        if own_files::remove(&file.path, file.kind).is_ok() {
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
        let directory = tempfile::tempdir().unwrap();
        let store = Store::open(directory.path(), false).unwrap();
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
