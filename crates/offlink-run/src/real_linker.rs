//! Finds the linker that offlink stands in for.

use std::iter::once_with;
use std::path::{Path, PathBuf};

use crate::process_tree::{ancestors, calling_driver};
use crate::recursion::was_tried;
pub use crate::recursion::{is_below_offlink, is_offlink, mark};
use crate::search::{LLVM_VERSIONS, debian_directory, directories_in, in_directory};

/// The first program called `name` that a link driver would find, and that is not offlink.
/// `target` is the triple of a cross link, whose GNU linker has it in its name.
pub fn find(name: &Path, target: Option<&str>) -> Option<PathBuf> {
    if name.components().count() > 1 {
        return in_directory(".".as_ref(), name).filter(|path| !was_tried(path));
    }
    if let Some(target) = target
        && let Some(path) = find_as_a_driver_would(format!("{target}-{}", name.display()).as_ref())
    {
        return Some(path);
    }
    find_as_a_driver_would(name)
}

fn find_as_a_driver_would(name: &Path) -> Option<PathBuf> {
    // GCC passes on its own directories. Clang looks beside itself.
    let beside_driver = || Some(calling_driver()?.parent()?.to_owned());
    directories_in("COMPILER_PATH")
        .into_iter()
        .chain(once_with(beside_driver).flatten())
        .chain(directories_in("PATH"))
        .chain(LLVM_VERSIONS.rev().map(debian_directory))
        .filter_map(|directory| in_directory(&directory, name))
        .find(|path| !was_tried(path))
}

/// Whether LLVM's own wrapper has seen to the device code, or is running this link as a device link.
pub fn is_below_upstream() -> bool {
    ancestors(3).any(|program| program.to_string_lossy().contains("clang-linker-wrapper"))
}
