//! The processes above and below offlink, as `/proc` shows them.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;

use bstr::ByteSlice;
use offlink_args::os;
use rustix::io::Errno;
use rustix::process::{self, Pid};

/// The programs of offlink's parent, its parent, and so on, for `count` generations.
pub(crate) fn ancestors(count: usize) -> impl Iterator<Item = PathBuf> {
    lineage(count).map(|(_, program)| program)
}

fn lineage(count: usize) -> impl Iterator<Item = (Pid, PathBuf)> {
    let pids = std::iter::successors(process::getppid(), |&pid| parent_if_running(pid));
    let program = |pid: Pid| fs::read_link(format!("/proc/{}/exe", pid.as_raw_nonzero())).ok();
    pids.take(count).filter_map(move |pid| Some((pid, program(pid)?)))
}

/// The compiler driver that ran offlink, perhaps through a script.
pub(crate) fn calling_driver() -> Option<PathBuf> {
    Some(driver()?.1)
}

/// The arguments of that driver, as it was given them. None if there is no such driver.
pub fn driver_arguments() -> Vec<OsString> {
    driver().map_or_default(|(pid, _)| arguments(pid))
}

/// The nvcc whose host link this is, with its arguments.
pub fn calling_nvcc() -> Option<(PathBuf, Vec<OsString>)> {
    /// Between them are a shell, the host compiler, and scripts such as MPI's.
    const MOST_GENERATIONS: usize = 8;
    // nvcc sets this for all that it runs.
    std::env::var_os("_NVVM_BRANCH_")?;
    let (pid, program) = lineage(MOST_GENERATIONS).find(|(_, program)| {
        program.file_name().is_some_and(|name| name.as_encoded_bytes().contains_str("nvcc"))
    })?;
    Some((program, arguments(pid)))
}

fn arguments(pid: Pid) -> Vec<OsString> {
    let line = fs::read(format!("/proc/{}/cmdline", pid.as_raw_nonzero())).unwrap_or_default();
    line.trim_suffix(b"\0").split_str("\0").skip(1).map(|argument| os(argument).into()).collect()
}

fn driver() -> Option<(Pid, PathBuf)> {
    lineage(2).find(|(_, program)| {
        let name = program.file_name().unwrap_or_default().to_string_lossy();
        name.starts_with("clang") || name.starts_with("flang") || name == "llvm"
    })
}

/// Whether a process is there and has not ended. `/proc` may hide those of other users.
pub(crate) fn is_running(pid: Pid) -> bool {
    parent_if_running(pid).is_some() || process::test_kill_process(pid) == Err(Errno::PERM)
}

/// The running processes below `roots`. This reads all of `/proc`.
pub(crate) fn descendants(roots: &[Pid]) -> Vec<Pid> {
    let Ok(entries) = fs::read_dir("/proc") else { return Vec::new() };
    let mut children: HashMap<Pid, Vec<Pid>> = HashMap::new();
    for entry in entries.flatten() {
        if let Some(pid) = parse_pid(entry.file_name().as_encoded_bytes())
            && let Some(parent) = parent_if_running(pid)
        {
            children.entry(parent).or_default().push(pid);
        }
    }
    let mut found = Vec::from_iter(roots.iter().filter_map(|root| children.remove(root)).flatten());
    let mut next = 0;
    while let Some(pid) = found.get(next) {
        found.extend(children.remove(pid).unwrap_or_default());
        next += 1;
    }
    found
}

pub(crate) fn parse_pid(digits: &[u8]) -> Option<Pid> {
    Pid::from_raw(digits.to_str().ok()?.parse().ok()?)
}

fn parent_if_running(pid: Pid) -> Option<Pid> {
    const ZOMBIE: &[u8] = b"Z";
    let stat = fs::read(format!("/proc/{}/stat", pid.as_raw_nonzero())).ok()?;
    // The state and the parent follow the program's name, which may hold anything.
    let (_, after_name) = stat.rsplit_once_str(") ")?;
    let mut fields = after_name.split_str(" ");
    let state = fields.next()?;
    if state == ZOMBIE {
        return None;
    }
    parse_pid(fields.next()?)
}
