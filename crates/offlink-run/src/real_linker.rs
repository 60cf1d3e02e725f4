//! Finds the linker that offlink stands in for, and keeps offlink from running itself.
//!
//! A link to offlink is known by where it leads. A copy, or a script that calls `ld` again, is known
//! only once it has come back: each offlink tells those below it which programs it has tried.

use std::env;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use bstr::ByteSlice;
use offlink_args::os;

use crate::toolchain::{ancestors, calling_driver, debian_folders, in_folder};

/// Holds the programs that offlinks further up have run, one to a line.
const TRIED: &str = "OFFLINK_TRIED";

/// The first program called `name` that a link driver would find, and that is not offlink.
/// `target` is the triple of a cross link, whose GNU linker has it in its name.
pub fn find(name: &Path, target: Option<&str>) -> Option<PathBuf> {
    let tried = env::var_os(TRIED).unwrap_or_default();
    let is_new = |path: &PathBuf| !tried.as_bytes().lines().any(|line| os(line) == path);
    if name.components().count() > 1 {
        return in_folder(".".as_ref(), name).filter(is_new);
    }
    let listed = |variable| Vec::from_iter(env::var_os(variable).iter().flat_map(env::split_paths));
    let names = target
        .map(|target| format!("{target}-{}", name.display()).into())
        .into_iter()
        .chain([name.to_owned()]);
    // GCC passes on its own folders. Clang looks beside itself.
    let beside_driver = || calling_driver().and_then(|driver| Some(driver.parent()?.into()));
    names.into_iter().find_map(|name: PathBuf| {
        let folders = listed("COMPILER_PATH")
            .into_iter()
            .chain(std::iter::once_with(beside_driver).flatten());
        let folders = folders.chain(listed("PATH")).chain(debian_folders());
        folders.filter_map(|folder| in_folder(&folder, &name)).find(is_new)
    })
}

/// Has `command`, which runs `program`, tell any offlink that it starts not to link again.
pub fn mark<'a>(command: &'a mut Command, program: &Path) -> &'a mut Command {
    let before = env::var_os(TRIED).unwrap_or_default();
    command.env(TRIED, OsString::from_iter([&before, program.as_os_str(), "\n".as_ref()]))
}

/// Whether another offlink has seen to the device code.
pub fn is_below_offlink() -> bool {
    env::var_os(TRIED).is_some()
}

/// Whether LLVM's own wrapper has, or is running this link as a device link.
pub fn is_below_upstream() -> bool {
    ancestors(3).any(|program| program.to_string_lossy().contains("clang-linker-wrapper"))
}

/// Whether `program` is offlink under another name.
pub fn is_offlink(program: &Path) -> bool {
    let is_self = |real: PathBuf| {
        real.ends_with("offlink") || env::current_exe().is_ok_and(|own| own == real)
    };
    program.canonicalize().is_ok_and(is_self)
}
