//! Keeps offlink from running itself in place of a tool.
//!
//! A link to offlink is known by where it leads. A copy, or a script that calls `ld` again, is known
//! only once it has come back: each offlink tells those below it which programs it has tried.

use std::env;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;

use bstr::ByteSlice;
use offlink_args::os;

/// Holds the programs that offlinks further up have run, one to a line.
const TRIED: &str = "OFFLINK_TRIED";

/// Has `command`, which runs `program`, tell any offlink that it starts not to link again.
pub fn mark<'a>(command: &'a mut Command, program: &Path) -> &'a mut Command {
    let mut tried = env::var_os(TRIED).unwrap_or_default();
    tried.push(program);
    tried.push("\n");
    command.env(TRIED, tried)
}

/// Whether running `program` has led to this offlink.
pub(crate) fn was_tried(program: &Path) -> bool {
    let tried = env::var_os(TRIED).unwrap_or_default();
    tried.as_bytes().lines().any(|line| os(line) == program)
}

/// Whether another offlink has seen to the device code.
pub fn is_below_offlink() -> bool {
    env::var_os(TRIED).is_some()
}

/// Whether `program` is offlink under another name.
pub fn is_offlink(program: &Path) -> bool {
    let Ok(real) = program.canonicalize() else { return false };
    real.ends_with("offlink") || env::current_exe().is_ok_and(|own| own == real)
}
