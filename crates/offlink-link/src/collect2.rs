//! offlink as GCC's `collect2`, which takes a linker's line and picks the linker.
//!
//! A GCC that was built `--with-ld`, as Spack's is, never looks for `ld` in a `-B` folder, and rustc
//! puts its own folder first. Each does find `collect2` there, so offlink runs the real one as its
//! host linker.

use std::env;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;

/// Its file name.
pub const NAME: &str = "collect2";
const CHOICE: &[u8] = b"-fuse-ld=";

/// Whether `program` has that name.
pub fn is(program: &Path) -> bool {
    program.ends_with(NAME)
}

/// The words by which it picks the linker.
pub fn choice(words: &[OsString]) -> Vec<OsString> {
    words.iter().filter(|word| word.as_bytes().starts_with(CHOICE)).cloned().collect()
}

/// The line that it would give to the linker.
pub fn linker_words(mut words: Vec<OsString>) -> Vec<OsString> {
    let own = [CHOICE, b"-flto", b"-fno-lto"];
    words.retain(|word| !own.iter().any(|start| word.as_bytes().starts_with(start)));
    words
}

/// Spares the real one, in `command`, a second start of offlink as `ld` from beside `shim`.
pub fn skip_folder_of(shim: &Path, command: &mut Command) {
    let listed = env::var_os("COMPILER_PATH").unwrap_or_default();
    let others = env::split_paths(&listed).filter(|folder| Some(&**folder) != shim.parent());
    command.envs(env::join_paths(others).map(|others| ("COMPILER_PATH", others)));
}
