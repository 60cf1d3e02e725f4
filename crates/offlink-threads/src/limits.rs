//! What the machine allows. Login nodes have many cores, and tight limits for each user.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Threads count as processes. Those of one program get this part of the limit at most, since the
/// tools, the rest of the build and the user's shell need their share.
const TASKS_PER_THREAD: u64 = 16;
/// A thread reserves up to 8 MiB for its stack and 64 MiB for a heap of its own. One thread for each
/// of these leaves most of a limited address space to the data.
const ADDRESS_SPACE_PER_THREAD: u64 = 512 << 20;

/// The files that offlink may have open besides those of its threads and its tools.
const OWN_FILES: u64 = 16;
/// A thread has one or two files open. Together they get a quarter of the limit at most.
const FILES_PER_THREAD: u64 = 8;
/// For a running tool, offlink holds its claim in the cache, its output and its messages.
const FILES_PER_TOOL: u64 = 3;

/// The usable cores, within CPU affinity and the control group's quota.
pub fn cores() -> usize {
    static CORES: LazyLock<usize> =
        LazyLock::new(|| std::thread::available_parallelism().map_or(1, Into::into));
    *CORES
}

/// The most threads that offlink, or one of its tools, should have. It is at least 1.
pub fn threads_per_process() -> usize {
    let by_address_space = address_space().unwrap_or(u64::MAX) / ADDRESS_SPACE_PER_THREAD;
    (tasks() / TASKS_PER_THREAD).min(by_address_space).max(1) as usize
}

/// How many more processes and threads there may be at most. The user's others are not counted
/// against `RLIMIT_NPROC`, as that would mean reading all of `/proc`.
pub fn tasks() -> u64 {
    static TASKS: LazyLock<u64> = LazyLock::new(|| {
        getrlimit(Resource::Nproc).current.unwrap_or(u64::MAX).min(free_in_groups("/".as_ref()))
    });
    *TASKS
}

/// The most threads that the limit on open files leaves offlink. It is at least 1.
pub(crate) fn threads_by_open_files() -> usize {
    static THREADS: LazyLock<u64> =
        LazyLock::new(|| (open_files().saturating_sub(OWN_FILES) / FILES_PER_THREAD).max(1));
    *THREADS as usize
}

/// For how many of `wanted` tools offlink can keep files open. The usual soft limit of 1,024 is too
/// low for a large machine, so it is raised as far as they need.
pub fn make_room_for_tools(wanted: usize) -> usize {
    let reserved = OWN_FILES + 2 * crate::allowed().min(crate::MAX_THREADS) as u64;
    let needed = (wanted as u64).saturating_mul(FILES_PER_TOOL).saturating_add(reserved);
    if open_files() < needed {
        let maximum = getrlimit(Resource::Nofile).maximum;
        let current = Some(needed.min(maximum.unwrap_or(u64::MAX)));
        setrlimit(Resource::Nofile, Rlimit { current, maximum }).ok();
    }
    wanted.min((open_files().saturating_sub(reserved) / FILES_PER_TOOL) as usize)
}

fn open_files() -> u64 {
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

/// The limit on each process's address space, if there is one.
pub fn address_space() -> Option<u64> {
    static BYTES: LazyLock<Option<u64>> = LazyLock::new(|| {
        [Resource::As, Resource::Data]
            .into_iter()
            .filter_map(|limit| getrlimit(limit).current)
            .min()
    });
    *BYTES
}

/// glibc would reserve 64 MiB of address space for each thread, and never give it back.
pub(crate) fn share_one_heap_if_limited() {
    #[cfg(target_env = "gnu")]
    if address_space().is_some() {
        // SAFETY: it takes two plain numbers, and no other thread runs yet.
        unsafe { libc::mallopt(libc::M_ARENA_MAX, 1) };
    }
}

/// The version of the interface of a control group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GroupVersion {
    /// Each controller has a tree of its own.
    V1,
    /// One tree has them all.
    V2,
}

/// The directories of this process's control groups for `controller`, and of all groups around
/// them. `root` is `/`, except in tests.
pub fn control_groups(root: &Path, controller: &str) -> Vec<(PathBuf, GroupVersion)> {
    let mut groups = Vec::new();
    for line in fs::read_to_string(root.join("proc/self/cgroup")).unwrap_or_default().lines() {
        let (version, mount, group) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => (GroupVersion::V2, "", group),
            [_, names, group] if names.split(',').any(|name| name == controller) => {
                (GroupVersion::V1, controller, group)
            }
            _ => continue,
        };
        // In a container the mount may start below the named group; then only its root is found.
        for ancestor in Path::new(group.trim_start_matches('/')).ancestors() {
            groups.push((root.join("sys/fs/cgroup").join(mount).join(ancestor), version));
        }
    }
    groups
}

fn free_in_groups(root: &Path) -> u64 {
    let number = |file: PathBuf| fs::read_to_string(file).ok()?.trim().parse::<u64>().ok();
    let free = |(directory, _): (PathBuf, GroupVersion)| {
        let limit = number(directory.join("pids.max"))?;
        Some(limit.saturating_sub(number(directory.join("pids.current"))?))
    };
    control_groups(root, "pids").into_iter().filter_map(free).min().unwrap_or(u64::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_group_with_the_fewest_free_tasks_counts() {
        let root = tempfile::tempdir().unwrap();
        assert_eq!(free_in_groups(root.path()), u64::MAX);
        for (name, text) in [
            ("proc/self/cgroup", "0::/user/shell\n"),
            ("sys/fs/cgroup/user/shell/pids.max", "max\n"),
            ("sys/fs/cgroup/user/pids.max", "512\n"),
            ("sys/fs/cgroup/user/pids.current", "500\n"),
            ("sys/fs/cgroup/pids.max", "100\n"),
            ("sys/fs/cgroup/pids.current", "1\n"),
        ] {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        assert_eq!(free_in_groups(root.path()), 12);
    }
}
