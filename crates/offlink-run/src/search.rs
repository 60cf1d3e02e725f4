//! Looks for programs in directories. None of these ever finds offlink itself.

use std::env;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use crate::recursion::is_offlink;

/// The LLVM versions whose Debian-style directories are looked for.
pub(crate) const LLVM_VERSIONS: RangeInclusive<u32> = 19..=40;

/// The program `name`, unless it is offlink's stand-in for it.
pub(crate) fn in_directory(directory: &Path, name: impl AsRef<Path>) -> Option<PathBuf> {
    let path = std::path::absolute(directory.join(name)).ok()?;
    if !path.is_file() {
        return None;
    }
    which::which(path).ok().filter(|path| !is_offlink(path))
}

pub(crate) fn on_path(name: &str) -> Option<PathBuf> {
    directories_in("PATH").iter().find_map(|directory| in_directory(directory, name))
}

/// The directories that an environment variable lists.
pub(crate) fn directories_in(variable: &str) -> Vec<PathBuf> {
    env::var_os(variable).map_or_default(|list| env::split_paths(&list).collect())
}

/// The directory of `program`, with all symbolic links followed.
pub(crate) fn real_directory(program: &Path) -> Option<PathBuf> {
    Some(program.canonicalize().ok()?.parent()?.into())
}

/// Where Debian would have the programs of this LLVM.
pub(crate) fn debian_directory(version: u32) -> PathBuf {
    format!("/usr/lib/llvm-{version}/bin").into()
}
