//! Counts of hits and misses. Each link appends one line of JSON to a journal.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::time::Duration;

use bstr::ByteSlice;
use serde_json::json;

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
        type Line = (u32, u64, BTreeMap<String, u32>, BTreeMap<String, u32>);
        let mut total = Self::default();
        for line in fs::read(path).unwrap_or_default().lines() {
            let Ok((hits, saved, misses, uncached)) = serde_json::from_slice::<Line>(line) else {
                continue;
            };
            total.hits += u64::from(hits);
            total.time_saved += Duration::from_micros(saved);
            for (sums, counts) in [(&mut total.misses, misses), (&mut total.uncached, uncached)] {
                counts.into_iter().for_each(|(reason, count)| {
                    *sums.entry(reason).or_default() += u64::from(count)
                });
            }
        }
        total
    }

    pub(super) fn append_to(&self, store: &Store) {
        let journal = store.journal(STATS);
        let append = |stats: &Self| {
            let line = json!([
                stats.hits,
                stats.time_saved.as_micros() as u64,
                stats.misses,
                stats.uncached
            ]);
            store.append(&journal, format!("{line}\n").as_bytes())
        };
        if store.read_only
            || *self == Self::default()
            || !append(self).is_ok_and(|size| size > MAX_JOURNAL_SIZE)
        {
            return;
        }
        // Only one link wins the rename, so no line is counted twice.
        let aside = store.journal(&format!("{TEMPORARY_PREFIX}{}", std::process::id()));
        if fs::rename(&journal, &aside).is_ok() {
            append(&Self::read_journal(&aside)).ok();
            fs::remove_file(aside).ok();
        }
    }
}
