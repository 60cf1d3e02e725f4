//! How much memory is left: on the machine, and within every control group that offlink is in.

use std::fs;
use std::path::{Path, PathBuf};

use offlink_threads::limits::{GroupVersion, control_groups};
use rustix::process::Pid;

/// The names of a group's limit and usage, and of its page cache in `memory.stat`, which the kernel
/// takes back before it kills.
struct Dialect {
    limits: &'static [&'static str],
    usage: &'static str,
    page_cache: [&'static str; 2],
}

const V1: Dialect = Dialect {
    limits: &["memory.limit_in_bytes"],
    usage: "memory.usage_in_bytes",
    page_cache: ["total_active_file ", "total_inactive_file "],
};
const V2: Dialect = Dialect {
    limits: &["memory.max", "memory.high"],
    usage: "memory.current",
    page_cache: ["active_file ", "inactive_file "],
};

pub(crate) struct Memory {
    meminfo: PathBuf,
    /// The groups that set a limit, with that limit.
    groups: Vec<(PathBuf, &'static Dialect, u64)>,
    /// The least of the machine's memory and those limits.
    pub capacity: u64,
}

impl Memory {
    /// `root` is `/`, except in tests.
    pub fn find(root: &Path) -> Self {
        let meminfo = root.join("proc/meminfo");
        let total = field(&meminfo, "MemTotal:").map_or(u64::MAX, |kibibytes| kibibytes << 10);
        let mut groups = Vec::new();
        for (directory, version) in control_groups(root, "memory") {
            let dialect = if version == GroupVersion::V1 { &V1 } else { &V2 };
            let limits = dialect.limits.iter().filter_map(|name| field(&directory.join(name), ""));
            if let Some(limit) = limits.min()
                && limit < total
            {
                groups.push((directory, dialect, limit));
            }
        }
        Self { meminfo, capacity: groups.iter().map(|group| group.2).fold(total, u64::min), groups }
    }

    /// The bytes that can still be used before something is killed.
    pub fn headroom(&self) -> u64 {
        let in_group = |(folder, dialect, limit): &(PathBuf, &Dialect, u64)| {
            let page_cache: u64 = dialect
                .page_cache
                .iter()
                .filter_map(|name| field(&folder.join("memory.stat"), name))
                .sum();
            limit.saturating_sub(
                field(&folder.join(dialect.usage), "").unwrap_or(0).saturating_sub(page_cache),
            )
        };
        let on_machine =
            field(&self.meminfo, "MemAvailable:").map_or(u64::MAX, |kibibytes| kibibytes << 10);
        self.groups.iter().map(in_group).fold(on_machine, u64::min)
    }
}

/// The memory that a process has taken for itself.
pub(crate) fn used_by(pid: Pid) -> u64 {
    field(format!("/proc/{}/status", pid.as_raw_nonzero()).as_ref(), "RssAnon:").unwrap_or(0) << 10
}

/// Has the kernel kill `pid` before any other process, should memory run out.
pub(crate) fn offer_up(pid: Pid) {
    fs::write(format!("/proc/{}/oom_score_adj", pid.as_raw_nonzero()), "1000").ok();
}

/// The number on the line of `file` that starts with `label`.
fn field(file: &Path, label: &str) -> Option<u64> {
    fs::read_to_string(file)
        .ok()?
        .lines()
        .find_map(|line| line.strip_prefix(label))?
        .split_whitespace()
        .next()?
        .parse()
        .ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headroom(files: &[(&str, &str)]) -> u64 {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in
            [("proc/meminfo", "MemTotal: 100 kB\nMemAvailable: 50 kB")].iter().chain(files)
        {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap())
                .and_then(|()| fs::write(path, text))
                .unwrap();
        }
        Memory::find(root.path()).headroom()
    }

    #[test]
    fn the_tightest_group_counts_and_its_page_cache_is_free() {
        assert_eq!(headroom(&[]), 50 << 10);
        let v2 = [
            ("proc/self/cgroup", "0::/job/step"),
            ("sys/fs/cgroup/job/step/memory.max", "max"),
            ("sys/fs/cgroup/job/memory.max", "9000"),
            ("sys/fs/cgroup/job/memory.current", "8000"),
            ("sys/fs/cgroup/job/memory.stat", "anon 5\ninactive_file 200\nactive_file 30"),
        ];
        assert_eq!(headroom(&v2), 1230);
        let v1_in_a_container = [
            ("proc/self/cgroup", "4:memory:/docker/abc\n0::/"),
            ("sys/fs/cgroup/memory/memory.limit_in_bytes", "9000"),
            ("sys/fs/cgroup/memory/memory.usage_in_bytes", "2000"),
        ];
        assert_eq!(headroom(&v1_in_a_container), 7000);
    }
}
