//! How much memory is left: on the machine, and within every control group that offlink is in.

use std::fs;
use std::path::{Path, PathBuf};

use offlink_plan::Step;
use offlink_threads::limits::{GroupVersion, control_groups};
use rustix::process::Pid;

/// Every tool needs this much, and this many bytes more for each byte of code that it compiles.
const BASE_MEMORY: u64 = 48 << 20;
const MEMORY_PER_BYTE: u64 = 40;
const KIB: u64 = 1024;
const OOM_SCORE_ADJ_MAX: &str = "1000";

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

/// A control group that sets a limit.
struct Group {
    directory: PathBuf,
    dialect: &'static Dialect,
    limit: u64,
}

impl Group {
    fn headroom(&self) -> u64 {
        let stat = self.directory.join("memory.stat");
        let page_cache: u64 =
            self.dialect.page_cache.iter().filter_map(|name| field(&stat, name)).sum();
        let usage = field(&self.directory.join(self.dialect.usage), "").unwrap_or(0);
        self.limit.saturating_sub(usage.saturating_sub(page_cache))
    }
}

pub(crate) struct Memory {
    meminfo: PathBuf,
    groups: Vec<Group>,
    /// The least of the machine's memory and those limits.
    pub capacity: u64,
}

impl Memory {
    /// `root` is `/`, except in tests.
    pub fn find(root: &Path) -> Self {
        let meminfo = root.join("proc/meminfo");
        let total = field(&meminfo, "MemTotal:").map_or(u64::MAX, |kibibytes| kibibytes * KIB);
        let mut groups = Vec::new();
        for (directory, version) in control_groups(root, "memory") {
            let dialect = if version == GroupVersion::V1 { &V1 } else { &V2 };
            let limits = dialect.limits.iter().filter_map(|name| field(&directory.join(name), ""));
            if let Some(limit) = limits.min()
                && limit < total
            {
                groups.push(Group { directory, dialect, limit });
            }
        }
        Self {
            meminfo,
            capacity: groups.iter().map(|group| group.limit).fold(total, u64::min),
            groups,
        }
    }

    /// The bytes that can still be used before something is killed.
    pub fn headroom(&self) -> u64 {
        let on_machine =
            field(&self.meminfo, "MemAvailable:").map_or(u64::MAX, |kibibytes| kibibytes * KIB);
        self.groups.iter().map(Group::headroom).fold(on_machine, u64::min)
    }
}

/// The bytes that the tool of `step` is expected to need.
pub(crate) fn estimate(step: &Step) -> u64 {
    BASE_MEMORY + step.weight * MEMORY_PER_BYTE
}

/// The memory that a process has taken for itself.
pub(crate) fn used_by(pid: Pid) -> u64 {
    field(format!("/proc/{}/status", pid.as_raw_nonzero()).as_ref(), "RssAnon:").unwrap_or(0) * KIB
}

/// Has the kernel kill `pid` before any other process, should memory run out.
pub(crate) fn offer_up(pid: Pid) {
    fs::write(format!("/proc/{}/oom_score_adj", pid.as_raw_nonzero()), OOM_SCORE_ADJ_MAX).ok();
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
