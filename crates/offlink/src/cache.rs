//! `offlink cache`.

use std::collections::BTreeMap;

use bytesize::ByteSize;
use offlink_link::diagnostic::{Result, printable};
use offlink_run::{CacheSettings, Error, Summary};
use serde::Serialize;

use crate::terminal::{print, print_json};

/// What `offlink cache stats` shows. `docs/json.md` describes it.
#[derive(Serialize)]
struct Report {
    bytes: u64,
    files: usize,
    #[serde(rename = "folder")]
    directory: String,
    hits: u64,
    limit_bytes: u64,
    miss_reasons: BTreeMap<String, u64>,
    misses: u64,
    seconds_saved: f64,
    uncached: u64,
    uncached_reasons: BTreeMap<String, u64>,
}

pub fn clear(settings: &CacheSettings) -> Result<()> {
    Ok(settings.clear().map_err(Error::io("cannot clear the cache in", &settings.directory))?)
}

pub fn print_stats(settings: &CacheSettings, as_json: bool) {
    let Summary { stats, files, bytes } = settings.summary();
    let report = Report {
        bytes,
        files,
        directory: settings.directory.to_string_lossy().into(),
        hits: stats.hits,
        limit_bytes: settings.size_limit,
        misses: stats.misses.values().sum(),
        miss_reasons: stats.misses,
        seconds_saved: stats.time_saved.as_secs_f64(),
        uncached: stats.uncached.values().sum(),
        uncached_reasons: stats.uncached,
    };
    if as_json {
        print_json(&report);
    } else {
        print(to_text(&report));
    }
}

fn to_text(report: &Report) -> String {
    let (size, limit) = (ByteSize(report.bytes), ByteSize(report.limit_bytes));
    let mut lines = vec![
        format!("directory   {}", report.directory),
        format!("size        {size} of {limit}, in {} files", report.files),
        format!("time saved  {:.1} s", report.seconds_saved),
        format!("hits        {}", report.hits),
    ];
    for (title, total, reasons) in [
        ("misses", report.misses, &report.miss_reasons),
        ("not cached", report.uncached, &report.uncached_reasons),
    ] {
        lines.push(format!("{title:11} {total}"));
        for (reason, count) in reasons {
            lines.push(format!("  {count:>9} {reason}"));
        }
    }
    lines.iter().map(|line| printable(line) + "\n").collect()
}
