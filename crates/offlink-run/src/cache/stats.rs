//! Counts of hits and misses. Each link appends one line of JSON to a journal.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;
use std::{fs, io};

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use super::own_files::{STATS, TEMPORARY_PREFIX};
use super::store::Store;

/// A journal of this size is summed into one line.
const MAX_JOURNAL_SIZE: u64 = 32 << 10;

/// How the steps of some links were served.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Stats {
    /// Steps that came from the cache.
    pub hits: u64,
    /// What those steps took when they ran.
    pub time_saved: Duration,
    /// Steps that had to run, by reason.
    pub misses: BTreeMap<String, u64>,
    /// Steps that cannot be cached, by reason.
    pub uncached: BTreeMap<String, u64>,
}

/// One line of the journal. Counts are read as `u32`, so that a damaged one cannot overflow a sum.
#[derive(Serialize, Deserialize)]
struct JournalLine<Count> {
    hits: Count,
    microseconds_saved: u64,
    misses: BTreeMap<String, Count>,
    uncached: BTreeMap<String, Count>,
}

impl Stats {
    pub(super) fn count_hit(&mut self, duration: Duration) {
        self.hits += 1;
        self.time_saved += duration;
    }

    pub(super) fn read(store: &Store) -> Self {
        Self::read_journal(&store.journal(STATS))
    }

    /// A damaged line is left out.
    fn read_journal(path: &Path) -> Self {
        let mut total = Self::default();
        for line in fs::read(path).unwrap_or_default().lines() {
            let Ok(line) = serde_json::from_slice::<JournalLine<u32>>(line) else { continue };
            total.hits += u64::from(line.hits);
            total.time_saved += Duration::from_micros(line.microseconds_saved);
            add_counts(&mut total.misses, line.misses);
            add_counts(&mut total.uncached, line.uncached);
        }
        total
    }

    pub(super) fn append_to(self, store: &Store) {
        if store.read_only || self == Self::default() {
            return;
        }
        let journal = store.journal(STATS);
        let Ok(size) = self.append_line(store, &journal) else { return };
        if size <= MAX_JOURNAL_SIZE {
            return;
        }
        // Only one link wins the rename, so no line is counted twice.
        let aside = store.journal(&format!("{TEMPORARY_PREFIX}{}", std::process::id()));
        if fs::rename(&journal, &aside).is_ok() {
            Self::read_journal(&aside).append_line(store, &journal).ok();
            fs::remove_file(aside).ok();
        }
    }

    /// Returns the journal's new size.
    fn append_line(self, store: &Store, journal: &Path) -> io::Result<u64> {
        let mut line = serde_json::to_vec(&JournalLine {
            hits: self.hits,
            microseconds_saved: self.time_saved.as_micros() as u64,
            misses: self.misses,
            uncached: self.uncached,
        })?;
        line.push(b'\n');
        store.append(journal, &line)
    }
}

fn add_counts(sums: &mut BTreeMap<String, u64>, counts: BTreeMap<String, u32>) {
    for (reason, count) in counts {
        *sums.entry(reason).or_default() += u64::from(count);
    }
}
