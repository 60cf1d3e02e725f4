//! Command lines: the wrapper's, the host linker's, and the files that extend them.
//!
//! Arguments stay `OsString`s from start to end, and the host linker's are never respelled.
//!
//! Invariant: nothing here knows an object format, and only response files are read from disk.

mod coff_options;
mod error;
mod input;
mod linker;
mod linker_collection;
mod linker_options;
mod nvcc;
mod nvcc_options;
pub mod response;
pub mod script;
mod setting;
mod tool;
mod wrapper;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

pub use error::{BadValue, Error, ResponseFileProblem, ToolOptionProblem};
pub use input::{Assignment, Input, InputName, Item, State};
pub use linker::LinkerLine;
pub use linker_collection::Collection;
pub use linker_options::Meaning;
pub use nvcc::{NvccLine, NvccPhase};
pub use setting::{Setting, settings_help};
pub use tool::{ToolLine, ToolOption};
pub use wrapper::{CommandLine, WrapperOptions, options_help};

/// Bytes as an argument of a command line.
pub fn os(bytes: &[u8]) -> &OsStr {
    OsStr::from_bytes(bytes)
}
