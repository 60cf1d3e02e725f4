//! `offlink cache`.

use bytesize::ByteSize;
use offlink_link::diagnostic::{Result, printable};
use offlink_run::{CacheSettings, Error, Summary};
use serde_json::json;

use crate::terminal::print;

pub fn clear(settings: &CacheSettings) -> Result<()> {
    Ok(settings.clear().map_err(Error::io("cannot clear the cache in", &settings.directory))?)
}

pub fn print_stats(settings: &CacheSettings, as_json: bool) {
    let Summary { stats, files, bytes } = settings.summary();
    let [misses, uncached] =
        [&stats.misses, &stats.uncached].map(|reasons| reasons.values().sum::<u64>());
    if as_json {
        let report = json!({
            "folder": settings.directory.to_string_lossy(), "files": files, "bytes": bytes, "limit_bytes": settings.size_limit,
            "hits": stats.hits, "seconds_saved": stats.time_saved.as_secs_f64(),
            "misses": misses, "miss_reasons": stats.misses, "uncached": uncached, "uncached_reasons": stats.uncached,
        });
        return print(format!("{report:#}\n"));
    }
    let mut lines = vec![
        format!("folder      {}", settings.directory.display()),
        format!(
            "size        {} of {}, in {files} files",
            ByteSize(bytes),
            ByteSize(settings.size_limit)
        ),
        format!("time saved  {:.1} s", stats.time_saved.as_secs_f64()),
        format!("hits        {}", stats.hits),
    ];
    for (title, total, reasons) in
        [("misses", misses, &stats.misses), ("not cached", uncached, &stats.uncached)]
    {
        lines.push(format!("{title:11} {total}"));
        lines.extend(reasons.iter().map(|(reason, count)| format!("  {count:>9} {reason}")));
    }
    print(lines.iter().map(|line| printable(line) + "\n").collect::<String>());
}
